//! The conversation, the checks, the commits and the related issues.

use serde_json::{Value, json};

use super::{NO_TOKEN, Scene, section};
use crate::fake::github::Fault;
use crate::fake::pulls::{NUMBER, REPO, post, with};
use crate::harness::{SERVICE_TOKEN, each};

fn inline(minute: u64, path: &str, body: &str, reply_to: Option<u64>) -> Value {
    let place = json!({"path": path, "line": 3, "side": "RIGHT", "diff_hunk": "@@ -0,0 +1 @@\n+quoted",
                       "pull_request_review_id": 1002, "in_reply_to_id": reply_to});
    with(post(minute, Some("ada"), body), place)
}

fn review(minute: u64, state: &str, body: &str) -> Value {
    let post = post(minute, Some("ada"), body);
    with(post.clone(), json!({"state": state, "submitted_at": post["created_at"], "created_at": null}))
}

#[tokio::test]
async fn missing_users_bodies_and_forks_are_ordinary() {
    for settings in [&[], NO_TOKEN] {
        let scene = Scene::small(settings).await;
        scene
            .github
            .edit(REPO, |repo| ["1", "2", "3", "Totals are off"].map(|title| repo.open_issue(title, None, &[])));
        scene.pull.edit().comments = vec![post(1, None, "See https://github.com/acme/shop/issues/4")];
        let reply = scene.whole().await;
        assert_eq!(reply["outcome"], "ok");
        assert!(["description", "author", "head_repo"].iter().all(|field| reply["pr_metadata"][field].is_null()));
        assert!(reply["interactions"][0]["author"].is_null() && reply["interactions"][0]["comment_id"] == 1001);
        assert_eq!(
            (&reply["related_issues"][0]["issue_number"], each(&reply["related_issues"], "title")),
            (&json!(4), vec!["Totals are off"])
        );
        assert_eq!(
            (section(&reply, "ci_cd_results"), &reply["ci_cd_results"]["state"]),
            (("no_hit", ""), &json!(null))
        );
    }
}

#[tokio::test]
async fn comments_reviews_and_threads_come_in_time_order_without_drafts_or_secrets() {
    for settings in [&[], NO_TOKEN] {
        let scene = Scene::small(settings).await;
        let token = format!("ghp_{}", "a".repeat(36));
        scene.pull.edit().comments = vec![post(1, Some("bo"), &token), post(4, Some("bo"), "later")];
        scene.pull.edit().reviews = vec![review(2, "CHANGES_REQUESTED", "no"), review(9, "PENDING", "draft")];
        scene.pull.edit().inline = vec![
            inline(3, "cart.py", "why?", None),
            inline(5, "cart.py", "because", Some(1003)),
            inline(6, ".env", "oops", None),
        ];
        let all = &scene.whole().await["interactions"];
        assert_eq!(each(all, "content"), ["[REDACTED]", "no", "why?", "later", "because", "oops"]);
        assert_eq!(each(all, "type")[..3], ["pr_comment", "review", "inline_comment"]);
        let answer = ["in_reply_to_id", "review_id", "side", "resolved"].map(|field| all[4][field].clone());
        assert_eq!(json!(answer), json!([1003, 1002, "RIGHT", settings.is_empty().then_some(true)]));
        assert!(all[0]["redacted"] == true && all[5]["redacted"] == true && all[5]["diff_hunk"].is_null());
    }
}

#[tokio::test]
async fn long_lists_are_read_to_their_end_or_to_a_cap_that_is_reported() {
    let scene = Scene::small(&[]).await;
    scene.pull.edit().comments = (0..230).map(|minute| post(minute, None, "more")).collect();
    scene.pull.edit().runs =
        (0..120).map(|n| json!({"name": n.to_string(), "status": "completed", "conclusion": "success"})).collect();
    scene.pull.edit().commits = 260;
    let reply = scene.whole().await;
    let lists = [&reply["interactions"], &reply["ci_cd_results"]["check_runs"], &reply["commits"]];
    assert_eq!(lists.map(|list| list.as_array().unwrap().len()), [230, 120, 250]);
    assert_eq!([section(&reply, "interactions"), section(&reply, "commits")], [("ok", ""), ("partial", "list_capped")]);
}

#[tokio::test]
async fn the_state_covers_both_statuses_and_check_runs() {
    for settings in [&[], NO_TOKEN] {
        let scene = Scene::small(settings).await;
        scene.pull.edit().statuses = vec![json!({"context": "docs", "state": "success"})];
        scene.pull.edit().runs = vec![json!({"name": "test", "status": "completed", "conclusion": "failure"})];
        let checks = &scene.whole().await["ci_cd_results"];
        assert_eq!(
            (each(&checks["statuses"], "context"), each(&checks["check_runs"], "name")),
            (vec!["docs"], vec!["test"])
        );
        assert_eq!(checks["state"], "failure");
    }
}

#[tokio::test]
async fn failed_checks_neither_lose_the_diff_nor_look_like_success() {
    let scene = Scene::small(&[]).await;
    scene.pull.edit().statuses = vec![json!({"context": "docs", "state": "success"})];
    scene.pull.edit().checks_forbidden = true;
    let reply = scene.whole().await;
    scene.assert_applies(&reply);
    assert_eq!(
        (section(&reply, "ci_cd_results"), &reply["ci_cd_results"]["state"]),
        (("partial", "permission_denied"), &json!(null))
    );

    let scene = Scene::small(&[]).await;
    scene.pull.edit().checks_forbidden = true;
    scene.github.fail(&format!("/repos/{REPO}/commits"), usize::MAX, Fault::Hang);
    let request = json!({"repo": REPO, "number": NUMBER, "deadline_ms": 8000});
    let reply = scene.sluice.post_until_deadline("/v1/pull-request", request).await.ok();
    scene.assert_applies(&reply);
    assert_eq!((&reply["outcome"], section(&reply, "ci_cd_results").1), (&json!("partial"), "deadline_exceeded"));
}

#[tokio::test]
async fn issues_come_from_every_kind_of_reference_once() {
    let scene = Scene::small(&[]).await;
    scene.github.edit(REPO, |repo| {
        ["linked", "fixed", "in code", "said"].map(|title| repo.open_issue(title, Some("why"), &["me too"]))
    });
    scene.github.edit("acme/lib", |repo| repo.open_issue("elsewhere", None, &[]));
    scene.pull.edit().closes = vec![(REPO, 1)];
    scene.pull.edit().body = Some("Fixes #2, not `#3`. See acme/lib#1, Acme/Shop#2, #50 and #999.".into());
    scene.pull.edit().comments = vec![post(1, None, "This also fixes #4")];
    let reply = scene.whole().await;
    let issues = reply["related_issues"].as_array().unwrap();
    assert_eq!(each(&reply["related_issues"], "title"), ["linked", "fixed", "elsewhere", "said"]);
    assert_eq!(Vec::from_iter(issues.iter().map(|issue| &issue["closes"])), [true, true, false, false]);
    assert_eq!(
        (&issues[0]["issue_content"], &reply["outcome"]),
        (&json!("linked\n\nwhy\n\nghost wrote:\nme too"), &json!("ok"))
    );
}

#[tokio::test]
async fn an_issue_the_caller_may_not_see_looks_like_one_that_does_not_exist() {
    let mut replies = Vec::new();
    for exists in [true, false] {
        let scene =
            Scene::small(&[("auth.open", "true"), ("auth.keys", r#"[{"name": "bot", "key": "a-key-for-the-bot"}]"#)])
                .await;
        if exists {
            scene.github.edit("acme/vault", |repo| repo.open_issue("The secret plan", None, &[]));
            scene.github.make_private("acme/vault", &[SERVICE_TOKEN]);
            scene.pull.edit().closes = vec![("acme/vault", 1)];
        }
        scene.pull.edit().body = Some("Fixes acme/vault#1".into());
        let key = [("authorization", "Bearer a-key-for-the-bot")];
        let mut reply =
            scene.sluice.post_with(&key, "/v1/pull-request", json!({"repo": REPO, "number": NUMBER})).await.ok();
        reply["usage"] = reply["usage"]["github_calls"].take();
        replies.push(reply);
    }
    assert_eq!(replies[0], replies[1]);
    assert_eq!(section(&replies[0], "related_issues"), ("no_hit", ""));
}

#[tokio::test]
async fn each_commits_files_come_on_request() {
    let scene = Scene::small(&[]).await;
    assert!(scene.whole().await["commits"][0].get("files").is_none());
    let commit = &scene.ask(json!({"commit_files": true})).await.ok()["commits"][0];
    assert_eq!((&commit["files"], &commit["stats"]["total"]), (&json!(["cart.py"]), &json!(3)));
}

#[tokio::test]
async fn an_inline_comment_does_not_quote_a_key() {
    let scene = Scene::small(&[]).await;
    let rows = json!({"diff_hunk": format!("@@ -5,0 +5 @@\n+{}", "MIIEvQ+/".repeat(8))});
    scene.pull.edit().reviews = vec![review(2, "COMMENTED", "")];
    scene.pull.edit().inline = vec![with(inline(3, "keys.py", "", None), rows), inline(4, "tls.PEM", "", None)];
    let all = &scene.whole().await["interactions"];
    assert_eq!([&all[1]["diff_hunk"], &all[2]["diff_hunk"]], [&json!("@@ -5,0 +5 @@\n+[REDACTED]"), &json!(null)]);
    assert_eq!([&all[1]["redacted"], &all[2]["redacted"]], [true; 2]);
}

#[tokio::test]
async fn closing_references_and_threads_that_are_not_all_there_say_so() {
    let scene = Scene::small(&[]).await;
    scene.pull.edit().closes_fail = true;
    assert_eq!(section(&scene.whole().await, "related_issues"), ("partial", "upstream_error"));

    let scene = Scene::small(&[]).await;
    scene.github.edit(REPO, |repo| (0..26).for_each(|_| repo.open_issue("Wrong", None, &[])));
    scene.pull.edit().closes = (1..=26).map(|number| (REPO, number)).collect();
    scene.pull.edit().reviews = vec![review(2, "COMMENTED", "")];
    scene.pull.edit().inline = (3..104).map(|minute| inline(minute, "cart.py", "why?", None)).collect();
    let reply = scene.whole().await;
    assert_eq!(["related_issues", "interactions"].map(|name| section(&reply, name)), [("partial", "list_capped"); 2]);
}
