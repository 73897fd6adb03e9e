//! A pattern's reply is whole when nothing that the caller may see was missed, and only then.

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Headers, WATCHING, add, list, until_states, watch};
use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::harness::{SERVICE_TOKEN, Sluice, command, each, eventually, shop};

const RARELY: (&str, &str) = ("watch.poll_secs", "3600");

async fn grep(sluice: &Sluice, headers: Headers<'_>) -> Value {
    sluice.post_with(headers, "/v1/grep", json!({"repo": "acme/*", "pattern": "coupon"})).await.body
}

#[tokio::test]
async fn an_empty_repository_is_no_gap() {
    let github = shop().await;
    github.edit("acme/empty", |_| ());
    github.route(|world, call| {
        let is_empty = call.path == "/repos/acme/empty/commits/HEAD" && world.repos[1].commits.is_empty();
        is_empty.then(|| complaint(409, "Git Repository is empty."))
    });
    let sluice = watch(&github, &[]).await;
    until_states(&sluice, &["acme/empty failed empty", "acme/shop ready"]).await;
    let reply = grep(&sluice, &[]).await;
    assert_eq!((&reply["outcome"], &reply["coverage"]), (&json!("ok"), &json!({"repos": 1, "searched": 1})));
    let alone = sluice.post("/v1/grep", json!({"repo": "acme/e*", "pattern": "coupon"})).await.ok();
    assert_eq!(alone["outcome"], "no_hit");

    add(&github, "acme/empty");
    eventually("its first commit is searched", async || grep(&sluice, &[]).await["coverage"]["searched"] == 2).await;
}

#[tokio::test]
async fn a_pattern_is_partial_until_its_owner_has_been_listed() {
    for (path, fault, reason) in
        [("/graphql", Fault::Hang, "indexing"), ("/orgs/", Fault::Status(502), "upstream_error")]
    {
        let github = shop().await;
        add(&github, "acme/web");
        let settings = [&WATCHING[..], &[("repos", "acme/shop"), RARELY]].concat();
        let (sluice, services) = Sluice::start_with_services(&github, &settings).await;
        until_states(&sluice, &["acme/shop ready"]).await;
        github.fail(path, usize::MAX, fault);
        services.watcher.select(&["acme/*".into(), "acme/shop".into()]).unwrap();
        assert_eq!(grep(&sluice, &[]).await["outcome"], "partial");
        eventually("it says why", async || grep(&sluice, &[]).await["reason"] == reason).await;
    }
}

#[tokio::test]
async fn a_repository_that_is_named_in_place_of_its_pattern_stays_indexed() {
    let github = shop().await;
    let (sluice, services) = Sluice::start_with_services(&github, &[&WATCHING[..], &[RARELY]].concat()).await;
    until_states(&sluice, &["acme/shop ready"]).await;
    github.fail("/", usize::MAX, Fault::Status(502));
    services.watcher.select(&["ACME/shop".into()]).unwrap();
    // It turns `stale` as soon as its threads could not be asked for.
    assert_eq!(each(&list(&sluice, &[]).await["repos"], "state"), ["ready"]);
}

#[tokio::test]
async fn what_a_listing_lacks_is_asked_for_by_name() {
    let github = shop().await;
    add(&github, "stranger/lib");
    github.edit("stranger/lib", |repo| repo.is_unlisted = true);
    let sluice = watch(&github, &[("repos", "*,stranger/lib"), RARELY, ("github.freshness_secs", "0")]).await;
    for caller in [&[][..], &[("x-github-token", "outsider")]] {
        assert_eq!(each(&list(&sluice, caller).await["repos"], "repo"), ["acme/shop", "stranger/lib"]);
    }
}

#[tokio::test]
async fn a_token_finds_a_first_commit_though_its_turn_to_be_proved_is_far_off() {
    let github = FakeGitHub::start().await;
    for name in (0..110).map(|n| format!("acme/r{n}")) {
        github.edit(&name, |repo| repo.readers = Some(vec![SERVICE_TOKEN.into(), "insider".into()]));
    }
    github.route(|world, call| {
        let repo = world.repo(call, call.path.strip_prefix("/repos/")?.strip_suffix("/commits/HEAD")?)?;
        repo.commits.is_empty().then(|| complaint(409, "Git Repository is empty."))
    });
    let sluice = watch(&github, &[("github.freshness_secs", "0")]).await;
    let insider = &[("x-github-token", "insider")];
    assert_eq!(grep(&sluice, insider).await["code"], "not_found");
    add(&github, "acme/r0");
    eventually("it is indexed", async || grep(&sluice, &[]).await["coverage"]["searched"] == 1).await;
    assert_eq!(each(&grep(&sluice, insider).await["matches"], "repo"), ["acme/r0"]);
}

#[tokio::test]
async fn a_command_does_not_replace_what_a_fleet_has_indexed() {
    let (github, cache) = (shop().await, TempDir::new().unwrap());
    let mut run = command(&github, cache.path(), &[("index.url", &github.url)]);
    let output = run.args(["repos", "--repo", "acme/*"]).output().await.unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("would delete") && !output.status.success());
}
