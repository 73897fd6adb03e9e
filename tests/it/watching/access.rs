//! Who sees which watched repositories, and what a caller's own token is used for.

use serde_json::{Value, json};

use super::{Headers, add, list, watch};
use crate::fake::github::{FakeGitHub, Fault};
use crate::harness::{SERVICE_TOKEN, Sluice, each, eventually, shop};

const INSIDER: Headers = &[("x-github-token", "insider")];
const OUTSIDER: Headers = &[("x-github-token", "outsider")];

async fn with_vault() -> FakeGitHub {
    let github = shop().await;
    add(&github, "acme/vault");
    github.edit("acme/vault", |repo| repo.open_issue("Secret", None, &[]));
    github.make_private("acme/vault", &[SERVICE_TOKEN, "insider", "only-issues", "only-metadata"]);
    let refused = ["code", "issues", "pulls", "discussions"].map(|part| ("only-metadata", part));
    github.edit("acme/vault", |repo| repo.refusals.extend(refused.into_iter().chain([("only-issues", "code")])));
    github
}

async fn names(sluice: &Sluice, headers: Headers<'_>) -> String {
    each(&list(sluice, headers).await["repos"], "repo").join(" ")
}

fn calls_by(github: &FakeGitHub, token: &str) -> usize {
    github.world().calls.iter().filter(|call| call.token.as_deref() == Some(token)).count()
}

#[tokio::test]
async fn an_outsider_gets_the_reply_that_there_would_be_without_the_hidden_ones() {
    let (hidden, absent) = (with_vault().await, shop().await);
    hidden.edit("acme/empty", |repo| repo.readers = Some(vec![SERVICE_TOKEN.into()]));
    let keys =
        json!([{"name": "all", "key": "all", "repos": "*"}, {"name": "some", "key": "some", "repos": "acme/s*"}]);
    let keys = keys.to_string();
    let settings =
        [("auth.allowed_repos", ""), ("auth.open", "true"), ("auth.keys", &keys), ("repos", "acme/*,acme/vault")];
    let (with, without) = (watch(&hidden, &settings).await, watch(&absent, &settings).await);
    assert_eq!(names(&with, &[("authorization", "all")]).await, "acme/empty acme/shop acme/vault");
    assert_eq!(names(&with, INSIDER).await, "acme/shop acme/vault");

    let timeless = |mut reply: Value| {
        reply["repos"][0]["checked_at"].take();
        json!([reply["usage"].take()["github_calls"], reply])
    };
    for caller in [&[], OUTSIDER, &[("authorization", "some")]] {
        assert_eq!(timeless(list(&with, caller).await), timeless(list(&without, caller).await));
    }
    assert_eq!(names(&with, &[("authorization", "some"), INSIDER[0]]).await, "acme/shop");
    let by_callers: Vec<_> =
        hidden.take_calls().into_iter().filter(|it| it.token.as_deref() != Some(SERVICE_TOKEN)).collect();
    assert!(by_callers.len() >= 3 && by_callers.iter().all(|call| !format!("{call:?}").contains("vault")));
    with.post_with(&[("x-github-token", "bad")], "/v1/repos", json!({})).await.problem(401, "unauthorized");
}

#[tokio::test]
async fn an_outsider_cannot_tell_whether_an_owner_is_watched() {
    let github = shop().await;
    ["rival/deal", "shut/deal"].iter().for_each(|name| drop(add(&github, name)));
    github.make_private("rival/deal", &[SERVICE_TOKEN]);
    github.route(|_, call| {
        let is_refused = call.path == "/orgs/shut/repos" && call.token.as_deref() == Some(SERVICE_TOKEN);
        is_refused.then(|| crate::fake::github::complaint(403, "Resource not accessible"))
    });
    let mut seen = Vec::new();
    for repos in ["acme/*", "acme/*,rival/*,shut/*"] {
        let (sluice, mut replies) = (watch(&github, &[("auth.allowed_repos", ""), ("repos", repos)]).await, Vec::new());
        for caller in [&[], OUTSIDER, &[("x-github-token", "bad")]] {
            for repo in ["rival/*", "shut/*"] {
                let reply = sluice.post_with(caller, "/v1/grep", json!({"repo": repo, "pattern": "coupon"})).await;
                replies.push(json!([reply.status, reply.body["detail"]]));
            }
        }
        assert_eq!(list(&sluice, &[("x-github-token", "another")]).await["usage"]["github_calls"], 0);
        seen.push(replies);
    }
    assert_eq!(seen[0], seen[1]);
    assert_eq!(Vec::from_iter(seen[0].iter().map(|reply| &reply[0])), [404, 404, 404, 404, 401, 401]);
}

#[tokio::test]
async fn being_listed_is_no_right_to_content() {
    let sluice = watch(&with_vault().await, &[]).await;
    assert_eq!(names(&sluice, &[("x-github-token", "only-metadata")]).await, "acme/shop");
    for (token, has_code) in [("only-issues", false), ("insider", true)] {
        let vault = list(&sluice, &[("x-github-token", token)]).await["repos"][1].take();
        assert_eq!(
            [vault["commit"].is_string(), vault["files"] == 1, vault["threads"].is_u64()],
            [has_code, has_code, true]
        );
    }
}

#[tokio::test]
async fn a_token_is_checked_in_the_background_and_loses_what_github_takes_away() {
    let github = with_vault().await;
    let sluice = watch(&github, &[("github.freshness_secs", "2")]).await;
    assert_eq!(names(&sluice, INSIDER).await, "acme/shop acme/vault");
    let listings =
        || github.world().calls.iter().filter(|it| it.token.as_deref() == Some("insider") && it.body.is_null()).count();
    eventually("it is renewed with no request", async || listings() >= 2).await;

    github.edit("acme/vault", |repo| repo.refusals.push(("insider", "code")));
    let is_hidden = async || list(&sluice, INSIDER).await["repos"][1].get("commit") == Some(&Value::Null);
    eventually("the code is hidden", is_hidden).await;
    github.make_private("acme/vault", &[SERVICE_TOKEN]);
    eventually("all of it is hidden", async || names(&sluice, INSIDER).await == "acme/shop").await;
}

#[tokio::test]
async fn a_repository_made_private_is_hidden_within_the_freshness_however_seldom_it_is_polled() {
    let github = shop().await;
    let settings = [("auth.allowed_repos", ""), ("watch.poll_secs", "3600"), ("github.freshness_secs", "1")];
    let sluice = watch(&github, &settings).await;
    assert_eq!(names(&sluice, &[]).await, "acme/shop");
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert_eq!([names(&sluice, &[]).await, names(&sluice, OUTSIDER).await], ["", ""]);
    sluice.post("/v1/tree", json!({"repo": "acme/shop"})).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_permission_that_the_service_loses_takes_the_code_away() {
    let github = with_vault().await;
    let sluice = watch(&github, &[("github.freshness_secs", "2")]).await;
    let read = async || sluice.post("/v1/file", json!({"repo": "acme/vault", "path": "a.py"})).await;
    assert!(read().await.text.contains("coupon"));
    github.edit("acme/vault", |repo| repo.refusals.push((SERVICE_TOKEN, "code")));
    github.fail("/repos/acme/vault/", usize::MAX, Fault::Status(403));
    eventually("it is refused", async || read().await.body["code"] == "permission_denied").await;
    super::until_states(&sluice, &["acme/shop ready", "acme/vault failed permission_denied"]).await;
}

#[tokio::test]
async fn an_owner_is_not_listed_for_the_few_of_its_repositories_that_are_named() {
    let github = with_vault().await;
    let settings = [("repos", "acme/shop,acme/vault"), ("watch.poll_secs", "3600"), ("github.freshness_secs", "0")];
    let sluice = watch(&github, &settings).await;
    for (caller, seen) in
        [(&[][..], "acme/shop acme/vault"), (INSIDER, "acme/shop acme/vault"), (OUTSIDER, "acme/shop")]
    {
        assert_eq!(names(&sluice, caller).await, seen);
    }
    assert_eq!(github.count("/orgs/"), 0);
    let named_it: Vec<_> =
        github.take_calls().into_iter().filter(|call| format!("{call:?}").contains("vault")).collect();
    assert!(!named_it.is_empty() && named_it.iter().all(|call| call.token.as_deref() == Some(SERVICE_TOKEN)));
}

#[tokio::test]
async fn a_permission_is_lost_at_once_though_other_owners_fill_the_call() {
    let github = FakeGitHub::start().await;
    for name in ["acme/a".into(), "acme/b".into()].into_iter().chain((0..160).map(|n| format!("big/r{n}"))) {
        add(&github, &name);
        github.make_private(&name, &[SERVICE_TOKEN, "insider"]);
    }
    // So that the test builds nothing.
    github.fail("/repos/", usize::MAX, Fault::Hang);
    let settings = [("repos", "*"), ("watch.poll_secs", "3600"), ("github.freshness_secs", "0")];
    let sluice = Sluice::start(&github, &settings).await;
    eventually("they are listed", async || sluice.metric("sluice_watched_repos{state=\"indexing\"}").await > 0.0).await;
    assert!(names(&sluice, INSIDER).await.starts_with("acme/a acme/b big/"));
    let refuse =
        |parts: &[_]| ["acme/a", "acme/b"].iter().for_each(|name| github.edit(name, |it| it.refusals = parts.to_vec()));
    refuse(&[("insider", "code")]);
    assert!(names(&sluice, INSIDER).await.starts_with("big/"));
    refuse(&[]);
    assert!(names(&sluice, INSIDER).await.starts_with("acme/a acme/b big/"));
    // While threads are still being indexed, each repository that got its own is proved afresh.
    let calls = async || {
        github.take_calls();
        list(&sluice, INSIDER).await;
        calls_by(&github, "insider")
    };
    eventually("two pages and one proof are all that it takes", async || calls().await == 3).await;
}

#[tokio::test]
async fn a_token_loses_a_repository_as_soon_as_a_poll_finds_it_private() {
    let github = shop().await;
    let sluice = watch(&github, &[("github.freshness_secs", "3600")]).await;
    assert_eq!([names(&sluice, INSIDER).await, names(&sluice, OUTSIDER).await], ["acme/shop"; 2]);
    github.make_private("acme/shop", &[SERVICE_TOKEN, "insider"]);
    super::until_at(&sluice, &add(&github, "acme/shop")).await;
    assert_eq!([names(&sluice, INSIDER).await, names(&sluice, OUTSIDER).await], ["acme/shop", ""]);
}
