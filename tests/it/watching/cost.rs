//! What watching takes of GitHub's quota, and of callers' time.

use serde_json::json;

use super::{WATCHING, add, list, states, until_states, watch};
use crate::fake::github::{FakeGitHub, Fault};
use crate::harness::{SERVICE_TOKEN, Sluice, each, eventually, shop};
use crate::retrieve::code_in;

#[tokio::test]
async fn a_thousand_idle_repositories_take_ten_conditional_calls_and_fill_one_page() {
    let github = FakeGitHub::start().await;
    (0..1000).for_each(|n| drop(add(&github, &format!("acme/r{n:03}"))));
    // So that the test builds nothing.
    github.fail("/repos/", usize::MAX, Fault::Hang);
    let folder = crate::harness::folder(&[("a", "x")]);
    let sluice =
        Sluice::start(&github, &[&WATCHING[..], &[("local.demo", folder.path().to_str().unwrap())]].concat()).await;
    eventually("they are listed", async || list(&sluice, &[]).await["outcome"] == "ok").await;
    let first = list(&sluice, &[]).await;
    let second = sluice.get(&format!("/v1/repos?cursor={}", first["next_cursor"].as_str().unwrap())).await.ok();
    assert_eq!((each(&first["repos"], "repo").len(), each(&second["repos"], "repo")), (1000, vec!["local:demo"]));
    assert!(second["next_cursor"].is_null());

    github.take_calls();
    eventually("it has polled again", async || github.count("/orgs/") >= 20).await;
    let calls = github.take_calls();
    let pages: Vec<_> = calls.iter().filter(|call| call.path.starts_with("/orgs/")).collect();
    assert!(pages.iter().all(|call| call.headers.contains_key("if-none-match") && call.query["page"] != "11"));
    assert!(calls.iter().all(|call| !call.body.to_string().contains("Inspect")));
}

#[tokio::test]
async fn many_names_are_polled_in_one_call_and_a_page_that_skips_one_does_not_drop_it() {
    let github = FakeGitHub::start().await;
    let names = ["a/a", "b/b", "c/c", "d/d", "acme/shop"];
    names.iter().for_each(|name| drop(add(&github, name)));
    let sluice = watch(&github, &[("repos", "a/a, b/b, c/c, d/d, acme/*")]).await;
    github.take_calls();
    github.edit("acme/shop", |repo| repo.is_unlisted = true);
    eventually("it is looked up", async || github.count("/repos/acme/shop") > 0).await;
    github.edit("acme/shop", |repo| repo.is_unlisted = false);
    assert_eq!((states(&sluice).await.len(), github.count("/repos/")), (5, 1));
}

#[tokio::test]
async fn a_question_makes_no_call_however_it_names_the_followed_branch() {
    let github = shop().await;
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    let sluice = watch(&github, &[]).await;
    let pinned = format!("acme/shop@{}", list(&sluice, &[]).await["repos"][0]["commit"].as_str().unwrap());
    for repo in ["ACME/shop", "acme/shop@main", "https://github.com/acme/shop/tree/main/src", &pinned] {
        for (path, body) in [("/v1/retrieve", code_in(repo, "coupon")), ("/v1/tree", json!({"repo": repo}))] {
            let reply = sluice.post(path, body).await.ok();
            assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!("ok"), &json!(0)), "{repo}");
        }
    }
}

#[tokio::test]
async fn background_work_keeps_to_its_share_of_the_quota() {
    let github = shop().await;
    (0..20).for_each(|n| drop(add(&github, &format!("many/r{n}"))));
    github.world().quota.insert("core", 30);
    let sluice =
        Sluice::start(&github, &[&WATCHING[..], &[("repos", "many/*"), ("watch.poll_secs", "3600")]].concat()).await;
    let spent = || github.count("/repos/");
    eventually("the first indexing has had its part", async || spent() >= 18).await;
    sluice.until_idle().await;
    assert_eq!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["outcome"], "ok");
    assert_eq!(github.count("/repos/many/"), 18);
    assert_eq!(github.world().refusals, 0);
    assert!(states(&sluice).await.iter().all(|state| !state.contains("failed")));
}

#[tokio::test]
async fn a_callers_build_and_a_push_wait_for_no_first_indexing() {
    let github = shop().await;
    add(&github, "other/lib");
    let sluice = watch(&github, &[("snapshot.max_concurrent", "1")]).await;
    github.fail("/repos/acme/slow", usize::MAX, Fault::Hang);
    ["acme/slow1", "acme/slow2"].iter().for_each(|name| drop(add(&github, name)));
    until_states(&sluice, &["acme/shop ready", "acme/slow1 indexing", "acme/slow2 indexing"]).await;
    assert_eq!(sluice.post("/v1/retrieve", code_in("other/lib", "coupon")).await.ok()["outcome"], "ok");
    super::until_at(&sluice, &add(&github, "acme/shop")).await;
    assert_eq!(sluice.get("/readyz").await.status, 200);
}

#[tokio::test]
async fn what_does_not_fit_the_disk_fails_by_the_settings_name_until_there_is_room() {
    let github = FakeGitHub::start().await;
    let mut random = fastrand::Rng::with_seed(1);
    for n in 0..8 {
        let text: String = (0..60_000).map(|at| if at % 60 == 59 { '\n' } else { random.lowercase() }).collect();
        github.push(&format!("acme/r{n}"), &[("a.txt", text)]);
    }
    let sluice = watch(&github, &[("cache.max_disk_mb", "1")]).await;
    let repos = list(&sluice, &[]).await["repos"].take();
    let (ready, failed): (Vec<_>, Vec<_>) = repos.as_array().unwrap().iter().partition(|it| it["state"] == "ready");
    assert!(!ready.is_empty() && !failed.is_empty(), "{repos}");
    assert!(failed.iter().all(|it| it["detail"].as_str().unwrap().contains("`cache.max_disk_mb`")), "{repos}");
    github.take_calls();
    eventually("it has polled again", async || github.count("/orgs/") >= 2).await;
    assert_eq!(github.count("/repos/"), 0);

    ready.iter().for_each(|it| github.edit(it["repo"].as_str().unwrap(), |repo| repo.is_deleted = true));
    let is_in = async || {
        let now = states(&sluice).await;
        now.len() == failed.len() && now.iter().any(|state| state.ends_with("ready"))
    };
    eventually("another has taken their room", is_in).await;
}
