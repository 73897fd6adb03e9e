//! An outsider's reply is the one that they would get if the private repositories did not exist.

use serde_json::{Value, json};

use super::{Engine, PAY, acme, until_searched};
use crate::fake::model::{FakeModel, say};
use crate::harness::{SERVICE_TOKEN, Sluice, eventually};
use crate::meaning;

on_both_engines!(hidden_repositories_change_nothing);

const HIDDEN: usize = 40;
const KEYS: &str = r#"[{"name": "in", "key": "key-of-an-insider", "repos": ["acme/*"]}, {"name": "out", "key": "key-of-an-outsider"},
    {"name": "team", "key": "key-of-one-team", "repos": ["acme/*", "!acme/a-*"]}]"#;
const INSIDER: [(&str, &str); 1] = [("authorization", "Bearer key-of-an-insider")];

async fn hidden_repositories_change_nothing(engine: Engine) {
    let (without, with, model) = (acme().await, acme().await, FakeModel::start(|_| say("See [1].")).await);
    for number in 0..HIDDEN {
        // Better matches, more of them than the first stage hands on, other lengths, a copy, and a file that is not read.
        let better = |file| {
            format!("def charge_card():\n    '''Retry a declined payment. httpx {number} {file}'''\n").into_bytes()
        };
        let (name, long) = (format!("acme/a-declined-payment-{number}"), "coupon ".repeat(300).into_bytes());
        let files = [
            ("charge_card.py", better(1)),
            ("declined/payment.py", better(2)),
            ("pay/charge.py", PAY.into()),
            ("long.txt", long),
            ("old.txt", b"Geb\xfchr\n".into()),
            ("logo.png", vec![0; 9]),
        ];
        with.push(&name, &files);
        with.make_private(&name, &[SERVICE_TOKEN, "token-of-an-insider"]);
    }
    let embedder = meaning::server().await;
    let own = [
        ("auth.keys", KEYS),
        ("auth.allowed_repos", ""),
        ("embed.provider", "compatible"),
        ("embed.base_url", &embedder.url),
    ];
    let settings = model.settings(&own);
    let (alone, among) = (engine.start(&without, &settings).await, engine.start(&with, &settings).await);
    until_searched(&alone, &INSIDER, 3).await;
    until_searched(&among, &INSIDER, 3 + HIDDEN).await;
    for sluice in [&alone, &among] {
        let question = json!({"repos": ["acme/*"], "query": meaning::PLAIN, "sources": ["code", "issues"]});
        let is_whole =
            async || sluice.post_with(&INSIDER, "/v1/retrieve", question.clone()).await.body["outcome"] == "ok";
        eventually("all is embedded, and the threads are read", is_whole).await;
    }

    let outsider = ("authorization", "Bearer key-of-an-outsider");
    let callers = [
        vec![outsider],
        vec![("authorization", "Bearer key-of-one-team")],
        vec![outsider, ("x-github-token", "token-of-an-outsider")],
        vec![INSIDER[0], ("x-github-token", "token-of-an-outsider")],
    ];
    for headers in &callers {
        let expected = replies(&alone, headers).await;
        assert!(expected.iter().filter(|reply| reply.contains("acme/billing")).count() >= 8, "{expected:#?}");
        for (reply, expected) in replies(&among, headers).await.iter().zip(&expected) {
            assert_eq!(reply, expected, "{headers:?}");
        }
    }
    for insider in [&INSIDER[..], &[outsider, ("x-github-token", "token-of-an-insider")]] {
        assert!(replies(&among, insider).await[0].contains("acme/a-declined-payment-"));
    }
}

/// Of every route that takes a pattern, without what differs between any two calls.
async fn replies(sluice: &Sluice, headers: &[(&str, &str)]) -> Vec<String> {
    let mut replies = Vec::new();
    for repo in ["acme/*", "acme/a-*"] {
        let tool = |name, arguments| json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}});
        let question = |query| json!({"repos": [repo], "query": query, "sources": ["code"]});
        let mut explained = question("retry a declined payment with charge_card");
        explained["explain"] = true.into();
        let requests = [
            ("/v1/retrieve", explained),
            ("/v1/retrieve", question(meaning::PLAIN)),
            ("/v1/retrieve", question("Gebühr")),
            ("/v1/retrieve", json!({"repos": [repo], "query": "payment", "paths": "declined", "sources": ["code"]})),
            ("/v1/answer", question("declined payment")),
            ("/v1/grep", json!({"repo": repo, "pattern": "httpx", "limit": 1})),
            ("/v1/grep", json!({"repo": repo, "pattern": r"\w\(", "regex": true, "limit": 2})),
            ("/v1/symbol", json!({"repo": repo, "name": "charge_card", "limit": 1})),
            ("/v1/symbol", json!({"repo": repo, "name": "chargeCard"})),
            ("/mcp", tool("symbol", json!({"repo": repo, "name": "charge_card"}))),
            ("/dify/retrieval", json!({"knowledge_id": repo, "query": "declined payment"})),
            ("/mcp", tool("retrieve", question("declined payment"))),
            ("/mcp", tool("grep", json!({"repo": repo, "pattern": "httpx"}))),
        ];
        for (path, mut request) in requests {
            loop {
                let headers = [headers, &[("accept", "application/json, text/event-stream")]].concat();
                let mut reply = sluice.post_with(&headers, path, request.clone()).await;
                let usage = reply.body.as_object_mut().and_then(|body| body.remove("usage"));
                let text = usage.map_or(reply.text, |usage| format!("{} {}", usage["github_calls"], reply.body));
                replies.push(format!("{path} {} {text}", reply.status));
                let Value::String(cursor) = reply.body["next_cursor"].take() else { break };
                request["cursor"] = cursor.into();
                if replies.len() > 40 {
                    return replies;
                }
            }
        }
    }
    replies
}
