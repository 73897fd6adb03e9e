//! What GitHub's searches are told, and what a reply says of the hits that it did not see.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::harness::{SERVICE_TOKEN, Sluice, each, shop};
use crate::open_questions::ask_until_in_time;

/// The searches since the last look, through REST or GraphQL.
pub fn searches(github: &FakeGitHub) -> Vec<String> {
    let sent = github.take_calls().into_iter().flat_map(|call| {
        let batched = (0..).map_while(|i| Some(call.body["variables"][format!("q{i}")].as_str()?.to_owned()));
        batched.chain(call.query.get("q").cloned()).collect::<Vec<_>>()
    });
    sent.collect()
}

#[tokio::test]
async fn filters_places_and_the_keys_owners_go_into_the_search() {
    let github = shop().await;
    let keys = json!([{"name": "a", "key": "all"}, {"name": "b", "key": "some", "repos": ["acme/api-*", "beta/one"]}]);
    let sluice = Sluice::start(&github, &[("auth.keys", &keys.to_string())]).await;
    for (key, query, paths, expected) in [
        ("all", "httpx org:acme", "requirements.txt", &["httpx user:acme filename:requirements.txt"][..]),
        ("all", "repo:acme/shop httpx", "src/**/*.py", &["httpx repo:acme/shop path:src extension:py"]),
        ("some", "httpx", "src", &["httpx repo:beta/one user:acme"]),
        ("some", "httpx org:beta", "src", &["httpx repo:beta/one"]),
        ("some", "httpx org:gamma repo:acme/shop", "src", &[]),
    ] {
        let question = json!({"query": query, "paths": [paths], "sources": "code"});
        sluice.post_with(&[("authorization", key)], "/v1/retrieve", question).await.ok();
        assert_eq!(searches(&github), expected, "{query}");
    }
}

#[tokio::test]
async fn a_questions_place_binds_the_snapshots_that_stand_in_for_code_search() {
    let github = shop().await;
    github.push("beta/shop", &[("a.py", "coupon = 1\n")]);
    github.fail("/search/code", usize::MAX, Fault::Status(410));
    let sluice = Sluice::start(&github, &[]).await;
    sluice.post("/v1/retrieve", crate::retrieve::code_in("beta/shop", "coupon")).await.ok();
    let reply = ask_until_in_time(&sluice, json!({"query": "coupon repo:acme/shop", "sources": "code"})).await.ok();
    assert_eq!(each(&reply["sources"]["code"]["snapshots"], "repo"), ["acme/shop"]);
}

#[tokio::test]
async fn dropped_hits_are_a_gap_if_more_were_to_come() {
    for (private, paths, total, outcome) in [
        (true, "**", 1, "no_hit"),
        (true, "**", 500, "partial"),
        (false, "lib", 500, "partial"),
        (false, "lib", 1, "no_hit"),
    ] {
        let github = shop().await;
        let repo = json!({"id": 9, "full_name": "acme/vault", "private": private, "html_url": ""});
        let page: Value = json!({"total_count": total, "incomplete_results": false,
                                 "items": [{"repository": repo, "path": "a.py", "sha": "0", "html_url": ""}]});
        github.route(move |_, call| (call.path == "/search/code").then(|| Json(page.clone()).into_response()));
        let question = json!({"query": "httpx", "paths": [paths], "sources": "code"});
        let reply = Sluice::start(&github, &[]).await.post("/v1/retrieve", question).await;
        assert!(reply.body["outcome"] == outcome && !reply.text.contains("vault"), "{}", reply.text);
    }
}

#[tokio::test]
async fn an_issue_found_by_a_late_comment_shows_that_comment() {
    let log = "A line of a pasted log.\n".repeat(400);
    for (place, filler, token) in [(15, "Me too.", "t"), (15, &log, "t"), (250, "Me too.", "t"), (150, "Me too.", "")] {
        let github = shop().await;
        let mut comments = vec![filler; place + 5];
        comments[place - 1] = "Set the zeppelin flag.";
        github.edit("acme/shop", |repo| repo.open_issue("It hangs", None, &comments));
        let sluice = Sluice::start(&github, &[("github.token", token)]).await;
        let reply = sluice.post("/v1/retrieve", json!({"query": "zeppelin", "sources": "issues"})).await.ok();
        assert_eq!(reply["outcome"], "ok", "{place}");
        assert!(each(&reply["contexts"], "context")[0].contains("Set the zeppelin flag."));
    }
}

#[tokio::test]
async fn the_issues_of_each_named_repository_are_searched() {
    for count in [2, 7] {
        let github = FakeGitHub::start().await;
        let repos: Vec<_> = (0..count).map(|n| format!("acme/r{n}")).collect();
        for name in &repos {
            github.edit(name, |repo| repo.open_issue(&format!("Coupon in {name}"), None, &[]));
        }
        let question = json!({"query": "coupon", "repos": repos, "sources": "issues", "top_n": 10});
        let reply = Sluice::start(&github, &[]).await.post("/v1/retrieve", question).await.ok();
        let mut found = each(&reply["contexts"], "repo");
        found.sort();
        assert_eq!(found, repos);
    }
}

#[tokio::test]
async fn a_question_that_names_a_hidden_repository_learns_nothing_of_it() {
    let github = shop().await;
    github.push("acme/vault", &[("a.py", "coupon = 1\n")]);
    github.make_private("acme/vault", &[SERVICE_TOKEN]);
    let sluice = Sluice::start(&github, &[]).await;
    for beside in ["", "repo:acme/shop", "org:beta"] {
        let ask = async |name: &str| {
            let reply = sluice.post("/v1/retrieve", json!({"query": format!("coupon repo:acme/{name} {beside}")}));
            reply.await.ok()["sources"].to_string().replace(name, "NAME")
        };
        let hidden = ask("vault").await;
        assert_eq!(hidden, ask("voids").await);
        assert!(hidden.contains("acme/NAME does not exist") && !hidden.contains("no_hit"), "{hidden}");
        let sent = searches(&github);
        assert!(sent.is_empty() == beside.is_empty() && !sent.concat().contains("vault"), "{sent:?}");
    }
}

#[tokio::test]
async fn a_caller_who_sees_only_public_repositories_searches_only_those() {
    let github = shop().await;
    for (allowed, token, is_limited) in
        [("", "", true), ("Local:*", "", true), ("acme/*", "", false), ("", "alice", false)]
    {
        let sluice = Sluice::start(&github, &[("auth.allowed_repos", allowed)]).await;
        let question = json!({"query": "coupon", "sources": ["issues", "repos"]});
        sluice.post_with(&[("x-github-token", token)], "/v1/retrieve", question).await.ok();
        let limited: Vec<_> = searches(&github).iter().map(|sent| sent.ends_with("is:public")).collect();
        assert_eq!(limited, [is_limited; 2], "{allowed} {token}");
    }
}

#[tokio::test]
async fn a_repository_that_is_there_and_cannot_be_searched_is_a_gap() {
    let github = shop().await;
    github.fail("/graphql", usize::MAX, Fault::Status(502));
    github.route_first(|_, call| {
        call.path.starts_with("/search/").then(|| complaint(422, "The listed repositories cannot be searched"))
    });
    let sluice = Sluice::start(&github, &[]).await;
    for (question, reason) in [
        (json!({"query": "coupon", "repos": "acme/shop", "sources": "issues"}), json!("permission_denied")),
        (json!({"query": "coupon repo:acme/shop", "sources": "code"}), json!("permission_denied")),
        (json!({"query": "coupon org:nobody", "sources": "issues"}), Value::Null),
    ] {
        assert_eq!(sluice.post("/v1/retrieve", question).await.ok()["reason"], reason);
    }
}
