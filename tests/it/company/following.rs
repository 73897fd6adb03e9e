//! A change appears whole, and what is deleted is gone.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Engine, PAY, acme, ask, grep, places, until_searched};
use crate::fake::threads::Thread;
use crate::harness::{each, eventually};

on_both_engines!(
    no_reply_mixes_two_commits,
    what_is_deleted_is_gone,
    what_was_replaced_moves_no_score,
    a_cursor_outlives_a_push_elsewhere,
    a_repository_that_is_also_named_has_one_commit,
    an_edited_thread_is_found_while_its_old_text_is_kept
);

async fn no_reply_mixes_two_commits(engine: Engine) {
    let github = acme().await;
    let push = |edition: u32| {
        let files: Vec<_> =
            (0..30).map(|file| (format!("f{file}.txt"), format!("edition {edition}\nof {file}\n"))).collect();
        github.push("acme/web", &files.iter().map(|(path, text)| (path.as_str(), text)).collect::<Vec<_>>())
    };
    let mut commits = vec![push(0)];
    let sluice = engine.indexed(&github, 3).await;
    for edition in 1..3 {
        commits.push(push(edition));
        eventually("the push shows", async || {
            let found =
                sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": "edition"})).await.ok()["matches"].take();
            let seen = BTreeSet::from_iter(each(&found, "commit").into_iter().zip(each(&found, "text")));
            let number = commits.iter().position(|commit| commit == seen.first().unwrap().0).unwrap();
            assert_eq!(Vec::from_iter(seen), [(commits[number].as_str(), format!("edition {number}").as_str())]);
            assert_eq!(places(&found).len(), 30);
            number == edition as usize
        })
        .await;
    }
}

async fn a_repository_that_is_also_named_has_one_commit(engine: Engine) {
    let github = acme().await;
    let old = github.push("acme/web", &[("a.py", "def charge_card(old): pass\n")]);
    github.push("acme/web", &[("b.py", "def charge_card(new): pass\n")]);
    github.rename("acme/web", "acme/site");
    github.rename("acme/site", "acme/web");
    let sluice = engine.indexed(&github, 3).await;
    for (pattern, name, count) in [("acme/*", "ACME/Web", 3), ("acme/w*", "ACME/Web", 1), ("acme/*", "acme/site", 3)] {
        let question = json!({"query": "charge_card", "repos": [pattern, format!("{name}@{old}")], "sources": "code"});
        let reply = sluice.post("/v1/retrieve", question).await.ok();
        let mut found = places(&reply["contexts"]);
        assert_eq!(found.contains(&"acme/billing pay/charge.py".into()), count == 3);
        found.retain(|place| place.starts_with("acme/web"));
        assert_eq!((found, &reply["outcome"]), (vec!["acme/web a.py".into()], &json!("ok")));
        assert_eq!(reply["sources"]["code"]["coverage"], json!({"repos": count, "searched": count}));
    }
}

async fn an_edited_thread_is_found_while_its_old_text_is_kept(engine: Engine) {
    let github = acme().await;
    let sluice = engine.indexed(&github, 3).await;
    for title in ["Zeppelin lands", "Zeppelin leaves"] {
        let thread = Thread { updated: jiff::Timestamp::now(), ..Thread::new("issues", title, &[]) };
        github.edit("acme/web", |repo| repo.threads.insert(1, thread));
        eventually("the change shows", async || {
            let question = json!({"query": "zeppelin", "repos": "acme/*", "sources": "issues"});
            each(&sluice.post("/v1/retrieve", question).await.ok()["contexts"], "title") == [title]
        })
        .await;
    }
}

async fn what_is_deleted_is_gone(engine: Engine) {
    let github = acme().await;
    let sluice = engine.indexed(&github, 3).await;
    github.push("acme/billing", &[("moved/charge.py", PAY)]);
    eventually("the move shows", async || grep(&sluice, "def charge_card").await == ["acme/billing moved/charge.py"])
        .await;
    assert_eq!(grep(&sluice, "pydantic").await, ["acme/shop deploy/requirements.txt"]);
    let found = ask(&sluice, "declined twice").await["contexts"].take();
    assert_eq!((places(&found), found[0].get("copies")), (vec!["acme/billing moved/charge.py".into()], None));

    github.edit("acme/billing", |repo| repo.name = "acme/ledger".into());
    eventually("the new name shows", async || {
        grep(&sluice, "def charge_card").await == ["acme/ledger moved/charge.py"]
    })
    .await;
    github.make_private("acme/ledger", &[]);
    until_searched(&sluice, &[], 2).await;
    assert_eq!(ask(&sluice, "declined twice").await["outcome"], "no_hit");
}

async fn what_was_replaced_moves_no_score(engine: Engine) {
    let github = acme().await;
    github.push("acme/web", &[("a.txt", "nothing yet\n")]);
    let sluice = engine.indexed(&github, 3).await;
    let best = async || ask(&sluice, "declined payment gateway").await["contexts"][0]["score"].as_f64().unwrap();
    let before = best().await;
    for text in ["declined again", "nothing yet"] {
        github.push("acme/web", &[("a.txt", format!("{text}\n"))]);
        eventually("the push shows", async || grep(&sluice, text).await.len() == 1).await;
    }
    assert_eq!(best().await, before);
}

async fn a_cursor_outlives_a_push_elsewhere(engine: Engine) {
    let github = acme().await;
    let sluice = engine.indexed(&github, 3).await;
    let page = async |cursor| {
        sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": "httpx", "limit": 3, "cursor": cursor})).await
    };
    let cursor = page(json!(null)).await.ok()["next_cursor"].take();
    github.push("acme/billing", &[("new.txt", "httpx, httpx\n")]);
    eventually("the push shows", async || grep(&sluice, "httpx, httpx").await.len() == 1).await;
    assert_eq!(places(&page(cursor.clone()).await.ok()["matches"]), ["acme/shop deploy/requirements.txt"]);

    github.push("acme/shop", &[("new.txt", "httpx, httpx\n")]);
    eventually("the push shows", async || grep(&sluice, "httpx, httpx").await.len() == 2).await;
    assert!(page(cursor).await.problem(409, "conflict").contains("acme/shop"));
}
