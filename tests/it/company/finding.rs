//! What a pattern finds, by each way in.

use serde_json::{Value, json};

use super::{Engine, NEEDS, PAY, acme, ask, places, until_searched};
use crate::harness::{CART, Sluice, each, eventually};
use crate::meaning;

on_both_engines!(
    a_question_is_answered_from_every_repository,
    a_word_is_found_with_another_ending,
    copies_take_one_place_and_are_all_named,
    grep_finds_what_it_finds_in_each_repository,
    a_name_is_followed_across_repositories,
    the_other_ways_in_take_patterns,
    meaning_finds_what_words_miss,
);

async fn a_question_is_answered_from_every_repository(engine: Engine) {
    let github = acme().await;
    let same = |name: &str| format!("def refresh_token():\n    return '{name}'\n");
    github.push("acme/alpha", &[("auth.py", same("a"))]);
    github.push("acme/kiosk", &[("auth.py", same("b")), ("README.md", "Nothing here yet.\n".into())]);
    github.push("acme/zulu", &[("auth.py", same("c"))]);
    github.edit("acme/zulu", |repo| repo.description = Some("The warehouse's scanners".into()));
    let sluice = engine.indexed(&github, 6).await;

    let reply = ask(&sluice, "where is a declined payment retried?").await;
    let commit = github.edit("acme/billing", |repo| repo.refs["main"].clone());
    let best = &reply["contexts"][0];
    assert_eq!((&best["repo"], &best["commit"]), (&json!("acme/billing"), &json!(commit)));
    assert!(best["url"].as_str().unwrap().contains(&format!("acme/billing/blob/{commit}/pay/charge.py#L")));
    assert!(best["context"].as_str().unwrap().contains("def charge_card"));
    assert_eq!(reply["sources"]["code"]["coverage"], json!({"repos": 6, "searched": 6}));
    assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!("ok"), &json!(0)));

    // A name and a description tell equal code apart, and alone they find the README.
    assert_eq!(places(&ask(&sluice, "refresh token in the kiosk").await["contexts"])[0], "acme/kiosk auth.py");
    assert_eq!(places(&ask(&sluice, "refresh token of a scanner").await["contexts"])[0], "acme/zulu auth.py");
    assert_eq!(places(&ask(&sluice, "kiosk").await["contexts"]), ["acme/kiosk README.md"]);
    let trace = "File \"/srv/app/src/cart.py\", line 5, in add_item\nTypeError: oops";
    assert_eq!(places(&ask(&sluice, trace).await["contexts"])[0], "acme/shop src/cart.py");
    assert_eq!(ask(&sluice, "zeppelin").await["outcome"], "no_hit");

    let with = async |repos: Value, paths: Value| {
        sluice
            .post("/v1/retrieve", json!({"query": "charge_card", "repos": repos, "paths": paths, "sources": "code"}))
            .await
    };
    assert_eq!(places(&with(json!("ACME/w*"), json!([])).await.ok()["contexts"]), ["acme/web till.py"]);
    assert_eq!(places(&with(json!("acme/*"), json!("!pay")).await.ok()["contexts"]), ["acme/web till.py"]);
    let nowhere = with(json!("acme/*"), json!("nowhere")).await.ok();
    assert!(nowhere["detail"].as_str().unwrap().contains("`paths`"), "{nowhere}");
    let mixed = with(json!(["acme/b*", "acme/*ing", "rival/billing"]), json!([])).await.ok();
    assert_eq!(mixed["sources"]["code"]["coverage"], json!({"repos": 1, "searched": 1}));
    assert_eq!(mixed["contexts"][0]["copies"].as_array().unwrap().len(), 1);
    assert!(with(json!("rival/*"), json!([])).await.problem(404, "not_found").contains("watched"));
}

async fn a_word_is_found_with_another_ending(engine: Engine) {
    let github = acme().await;
    github.push("acme/laden", &[("a.py", "# Alle Bestellungen\n")]);
    github.edit("acme/laden", |repo| repo.open_issue("Bestellungen fehlen", None, &[]));
    let sluice = engine.indexed(&github, 4).await;
    assert_eq!(places(&ask(&sluice, "Bestellung").await["contexts"]), ["acme/laden a.py"]);
    let question = json!({"query": "Bestellung", "repos": "acme/*", "sources": "issues"});
    let is_found = async || sluice.post("/v1/retrieve", question.clone()).await.text.contains("Bestellungen fehlen");
    crate::harness::eventually("the issue is found", is_found).await;
}

async fn copies_take_one_place_and_are_all_named(engine: Engine) {
    let github = acme().await;
    let many: Vec<_> = (0..150).map(|number| format!("services/s{number}/requirements.txt")).collect();
    github.push("acme/fleet", &many.iter().map(|path| (path.as_str(), NEEDS)).collect::<Vec<_>>());
    let contexts = ask(&engine.indexed(&github, 4).await, "httpx pydantic requirements").await["contexts"].take();
    assert_eq!(each(&contexts, "context").len(), 2, "{contexts}");
    assert_eq!(places(&contexts)[1], "acme/billing pay/charge.py");
    let mut all = [places(&contexts)[..1].to_vec(), places(&contexts[0]["copies"])].concat();
    all.sort();
    all.dedup();
    assert_eq!((all.len(), all[151].as_str()), (152, "acme/shop deploy/requirements.txt"));
}

/// Every page's matches.
async fn all_matches(sluice: &Sluice, mut request: Value) -> Vec<Value> {
    let (mut all, mut totals) = (Vec::new(), Vec::new());
    loop {
        let page = sluice.post("/v1/grep", request.clone()).await.ok();
        for found in page["matches"].as_array().unwrap() {
            all.push(json!([found["url"], found["text"], found["before"], found["after"], found["redacted"]]));
        }
        totals.push(page["total"].clone());
        if page["next_cursor"].is_null() {
            assert!(totals.iter().all(|total| *total == all.len()), "{request}: {totals:?}");
            return all;
        }
        request["cursor"] = page["next_cursor"].clone();
    }
}

async fn grep_finds_what_it_finds_in_each_repository(engine: Engine) {
    let github = acme().await;
    let odd = format!(
        "Доставка card\r\nre\u{301}sume\u{301}\r\nTA\u{17f}\u{212a} card card\ncard\ntoken = ghp_{}\n",
        "a1B2".repeat(9)
    );
    github.push("acme/odd", &[("a.txt", odd.as_str()), ("b.py", PAY), ("empty", ""), ("c.png", "\0\0\0card")]);
    let sluice = engine.indexed(&github, 4).await;
    let literals = ["card", "httpx", "==", "(", "résumé", "token = "].map(|it| json!({"pattern": it}));
    let regexes = [r"charge_\w+\(", r"^\w+$", "(cart|card)[.,]", "(?i)task|доставка", r"h[a-z]{3}x", r"card|[^\s\S]"];
    let others = [json!({"pattern": "ДОСТАВКА", "ignore_case": true}), json!({"pattern": "httpx", "paths": "*.txt"})];
    for mut request in literals.into_iter().chain(regexes.map(|it| json!({"pattern": it, "regex": true}))).chain(others)
    {
        request["context_lines"] = 1.into();
        let mut expected = Vec::new();
        for repo in ["acme/billing", "acme/odd", "acme/shop", "acme/web"] {
            request["repo"] = repo.into();
            expected.extend(all_matches(&sluice, request.clone()).await);
        }
        (request["repo"], request["limit"]) = ("acme/*".into(), 2.into());
        assert!(!expected.is_empty(), "{request}");
        assert_eq!(all_matches(&sluice, request.clone()).await, expected, "{request}");
    }
    let secret = sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": "a1B2a1B2"})).await.ok();
    assert_eq!((&secret["outcome"], &secret["left_out"]), (&json!("no_hit"), &json!({"binary": 1})));

    let impossible = sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": r"[^\s\S]", "regex": true})).await;
    assert_eq!(impossible.ok()["outcome"], "no_hit");

    // What could not be read is told, as for one repository.
    github.push("acme/odd", &[("old.txt", b"Geb\xfchr\n")]);
    let missed = async || sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": "Gebühr"})).await.ok();
    eventually("the push is indexed", async || missed().await["reason"] == "not_utf8").await;
    assert!(missed().await["detail"].as_str().unwrap().contains("acme/odd/old.txt"));
}

async fn a_name_is_followed_across_repositories(engine: Engine) {
    let github = acme().await;
    github.push("acme/notes", &[("a.py", "# charge_card is slow\n"), ("b.md", "Call charge_card(card).\n")]);
    let sluice = engine.indexed(&github, 4).await;
    let page = async |cursor| {
        sluice
            .post("/v1/symbol", json!({"repo": "acme/*", "name": "charge_card", "limit": 1, "cursor": cursor}))
            .await
            .ok()
    };
    let first = page(Value::Null).await;
    assert_eq!(
        (&first["outcome"], &first["total"], &first["coverage"]["searched"]),
        (&json!("ok"), &json!(2), &json!(4))
    );
    assert_eq!(places(&first["definitions"]), ["acme/billing pay/charge.py"]);
    assert_eq!(first["definitions"][0]["commit"], github.edit("acme/billing", |repo| repo.refs["main"].clone()));
    assert_eq!(
        (places(&first["references"]), &first["references"][0]["within"]),
        (vec!["acme/web till.py".into()], &json!("buy"))
    );
    let second = page(first["next_cursor"].clone()).await;
    assert_eq!((&second["references"][0]["line"], &second["next_cursor"]), (&json!(1), &Value::Null));
}

async fn the_other_ways_in_take_patterns(engine: Engine) {
    let github = acme().await;
    let sluice = engine.indexed(&github, 3).await;
    // Dify leaves only seconds, and OpenSearch's first search is slow.
    ask(&sluice, "coupon discount").await;
    for id in ["acme/*", "acme/{web,shop}, acme/b*"] {
        let dify = sluice.post("/dify/retrieval", json!({"knowledge_id": id, "query": "coupon discount"})).await.ok();
        assert_eq!(dify["records"][0]["metadata"]["repo"], "acme/shop");
    }

    let tool = async |name: &str, arguments: Value| crate::mcp::call(&sluice, name, arguments).await;
    let lines = tool("grep", json!({"repo": "acme/*", "pattern": "httpx=="})).await;
    let at = |text: &str| lines.find(text).unwrap_or_else(|| panic!("{text} is not in {lines}"));
    assert!(at("# acme/billing@") < at("## requirements.txt") && at("## requirements.txt") < at("# acme/shop@"));
    assert!(at("# acme/shop@") < at("## deploy/requirements.txt"));
    assert!(
        tool("retrieve", json!({"repos": ["acme/*"], "query": "declined payment"})).await.contains("# acme/billing@")
    );

    let mut command = crate::harness::command(&github, tempfile::tempdir().unwrap().path(), &engine.settings(&[]));
    let asked = command.args(["ask", "--repo", "acme/*", "declined payment"]).output().await.unwrap();
    assert!(String::from_utf8_lossy(&asked.stdout).contains("pay/charge.py"), "{asked:?}");
}

async fn meaning_finds_what_words_miss(engine: Engine) {
    let (github, server) = (acme().await, meaning::server().await);
    let sluice = engine.start(&github, &[("embed.provider", "compatible"), ("embed.base_url", &server.url)]).await;
    until_searched(&sluice, &[], 3).await;
    let best = async || {
        let reply = ask(&sluice, meaning::PLAIN).await;
        places(&reply["contexts"]).into_iter().find(|place| place.ends_with(".py")).filter(|_| reply["outcome"] == "ok")
    };
    eventually("it is embedded", async || best().await.as_deref() == Some("acme/shop src/cart.py")).await;
    github.push("acme/shop", &[("src/basket.py", CART)]);
    eventually("the move shows", async || best().await.as_deref() == Some("acme/shop src/basket.py")).await;
}
