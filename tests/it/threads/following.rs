//! How the index of threads is filled, and kept up to date.

use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use super::{ask, put};
use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::fake::threads::Thread;
use crate::harness::{SERVICE_TOKEN, Sluice, each, eventually, shop};
use crate::watching::webhooks::{BY_EVENTS, about_shop, deliver};
use crate::watching::{WATCHING, add, list, until_indexed, watch};

async fn until_found(sluice: &Sluice, repo: &str, query: &str, titles: &[&str]) {
    let is_so = async || each(&ask(sluice, &[], repo, query).await["contexts"], "title") == titles;
    eventually(&format!("{query} finds {titles:?}"), is_so).await;
}

fn change(github: &FakeGitHub, number: usize, change: impl FnOnce(&mut Thread)) {
    github.edit("acme/shop", |repo| change(repo.threads.get_mut(&number).unwrap()));
}

/// The names of the queries for threads since the last look, with the cursor of each that has one.
fn queries(github: &FakeGitHub) -> Vec<String> {
    let queries = github.take_calls().into_iter().filter_map(|call| {
        let name = call.body["query"].as_str()?.strip_prefix("query ")?.split('(').next()?;
        name.contains("Thread").then(|| format!("{name}{}", call.body["variables"]["a0"].as_str().unwrap_or_default()))
    });
    queries.collect()
}

#[tokio::test]
async fn a_poll_brings_changes_and_an_idle_one_takes_one_call_for_an_owner() {
    for (others, idle) in [(0, "ThreadGlances"), (34, "UpdatedThreads")] {
        let github = shop().await;
        // They are empty, so that the test builds nothing.
        (0..others).for_each(|n| github.edit(&format!("acme/r{n}"), |_| ()));
        (2..150).for_each(|n| put(&github, "acme/shop", n, Thread::new("discussions", "Old", &[])));
        let sluice = watch(&github, &[]).await;
        let updated = Timestamp::now() - jiff::SignedDuration::from_secs(10);
        put(&github, "acme/shop", 200, Thread { updated, ..Thread::new("pullRequests", "Moor it", &[]) });
        change(&github, 70, |thread| (thread.title, thread.updated) = ("Zeppelin".into(), updated));
        until_found(&sluice, "acme/shop", "zeppelin", &["Zeppelin"]).await;
        until_found(&sluice, "acme/shop", "moor", &["Moor it"]).await;

        // The first few polls may still meet the last of that work.
        let (mut made, mut rounds) = (Vec::new(), 0..5);
        while !((1..=3).contains(&made.len()) && made.iter().all(|query| query == idle)) {
            assert!(rounds.next().is_some(), "{made:?}");
            github.take_calls();
            eventually("it has polled", async || github.count("/orgs/") >= 2).await;
            made = queries(&github);
        }
    }
}

#[tokio::test]
async fn a_reply_is_stale_while_many_changes_are_being_read() {
    let github = shop().await;
    let sluice = watch(&github, &[]).await;
    github.world().heaviest_page = Some(100);
    github.route_first(|world, call| {
        let is_later_page = call.body["variables"]["a0"].is_string();
        (is_later_page && world.heaviest_page.is_some()).then(|| complaint(500, "Not yet"))
    });
    let thread = Thread { updated: Timestamp::now(), ..Thread::new("pullRequests", "Relabelled", &[]) };
    github.edit("acme/shop", |repo| repo.threads.extend((2..40).map(|number| (number, thread.clone()))));
    let is_told =
        async || ask(&sluice, &[], "acme/*", "zeppelin").await.to_string().contains("changes are still being");
    eventually("it is stale", is_told).await;
    github.world().heaviest_page = None;
    eventually("it is fresh", async || ask(&sluice, &[], "acme/*", "zeppelin").await["outcome"] == "no_hit").await;
}

#[tokio::test]
async fn an_event_brings_what_no_time_tells_of() {
    let github = shop().await;
    put(&github, "acme/shop", 2, Thread::new("issues", "Airship", &["zeppelin"]));
    let sluice = watch(&github, &BY_EVENTS).await;
    let tell = async |number: usize| {
        let mut payload = about_shop("edited");
        payload["issue"] = json!({"number": number, "title": "zanzibar"});
        deliver(&sluice, "issue_comment", payload).await;
    };
    change(&github, 2, |thread| thread.comments.clear());
    tell(2).await;
    until_found(&sluice, "acme/shop", "zeppelin", &[]).await;
    put(&github, "acme/shop", 3, Thread { updated: Timestamp::now(), ..Thread::new("issues", "Balloon", &[]) });
    github.edit("acme/shop", |repo| repo.threads.remove(&2));
    for number in [2, 3, 2, 999] {
        tell(number).await;
    }
    until_found(&sluice, "acme/shop", "airship balloon zanzibar", &["Balloon"]).await;
    eventually("it is counted", async || list(&sluice, &[]).await["repos"][0]["threads"] == 2).await;
}

#[tokio::test]
async fn a_change_that_an_event_has_named_is_missed_openly_while_github_hangs() {
    let github = shop().await;
    let sluice = watch(&github, &BY_EVENTS).await;
    github.fail("/graphql", usize::MAX, Fault::Hang);
    let mut payload = about_shop("edited");
    payload["issue"] = json!({"number": 1});
    deliver(&sluice, "issue_comment", payload).await;
    let is_told = async || ask(&sluice, &[], "acme/*", "okapi").await.to_string().contains("change is not indexed yet");
    eventually("it is stale", is_told).await;
}

#[tokio::test]
async fn a_token_finds_a_private_repositorys_first_thread_as_soon_as_it_is_indexed() {
    let github = shop().await;
    github.make_private("acme/shop", &[SERVICE_TOKEN, "insider"]);
    let (sluice, insider) = (watch(&github, &BY_EVENTS).await, [("x-github-token", "insider")]);
    for repo in ["acme/shop", "acme/*"] {
        assert_eq!(ask(&sluice, &insider, repo, "okapi").await["outcome"], "no_hit");
    }
    put(&github, "acme/shop", 2, Thread { updated: Timestamp::now(), ..Thread::new("discussions", "Okapi", &[]) });
    let mut payload = about_shop("created");
    payload["discussion"] = json!({"number": 2});
    deliver(&sluice, "discussion", payload).await;
    eventually("it is counted", async || list(&sluice, &[]).await["repos"][0]["threads"] == 2).await;
    for repo in ["acme/shop", "acme/*"] {
        assert_eq!(each(&ask(&sluice, &insider, repo, "okapi").await["contexts"], "title"), ["Okapi"], "{repo}");
    }
}

#[tokio::test]
async fn a_sweep_finds_edits_deletions_and_transfers() {
    let github = shop().await;
    add(&github, "acme/store");
    (2..80).for_each(|n| put(&github, "acme/shop", n, Thread::new("issues", &format!("Case k{n}"), &[])));
    let sluice = watch(&github, &[&BY_EVENTS[..], &[("watch.sweep_secs", "1")]].concat()).await;
    change(&github, 5, |thread| thread.comments.push("zeppelin".into()));
    let moved = github.edit("acme/shop", |repo| repo.threads.remove(&6).and(repo.threads.remove(&60)).unwrap());
    put(&github, "acme/store", 1, moved);
    until_found(&sluice, "acme/shop", "zeppelin k6 k60", &["Case k5"]).await;
    until_found(&sluice, "acme/store", "k60", &["Case k60"]).await;
}

#[tokio::test]
async fn threads_are_stale_while_their_sweep_keeps_failing() {
    let github = shop().await;
    let sluice = watch(&github, &[&BY_EVENTS[..], &[("watch.sweep_secs", "1")]].concat()).await;
    for (heaviest_page, field, value) in [(Some(0), "reason", "stale"), (None, "outcome", "ok")] {
        github.world().heaviest_page = heaviest_page;
        for repo in ["acme/shop", "acme/*"] {
            eventually(value, async || ask(&sluice, &[], repo, "coupon").await[field] == value).await;
        }
    }
}

#[tokio::test]
async fn a_permission_that_the_service_gains_is_used_though_no_thread_has_moved() {
    let github = shop().await;
    // So many that the owner is searched, and empty, so that the test builds nothing.
    (0..34).for_each(|n| github.edit(&format!("acme/r{n}"), |_| ()));
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    github.edit("acme/shop", |repo| repo.refusals = vec![(SERVICE_TOKEN, "discussions")]);
    put(&github, "acme/shop", 2, Thread::new("discussions", "Zeppelin", &[]));
    let sluice = watch(&github, &[("github.freshness_secs", "2")]).await;
    github.edit("acme/shop", |repo| repo.refusals.clear());
    until_found(&sluice, "acme/*", "zeppelin", &["Zeppelin"]).await;
}

#[tokio::test]
async fn a_first_load_shrinks_its_pages_and_goes_on_after_a_kill() {
    let (github, cache) = (shop().await, TempDir::new().unwrap());
    (2..=300).for_each(|n| put(&github, "acme/shop", n, Thread::new("issues", &format!("Case k{n}"), &[])));
    github.world().heaviest_page = Some(20);
    github.route_first(|world, call| {
        let after: usize = call.body["variables"]["a0"].as_str()?.parse().ok()?;
        (after > 100 && world.heaviest_page.is_some()).then(|| complaint(500, "Not yet"))
    });
    let settings = [&WATCHING[..], &[("cache.dir", cache.path().to_str().unwrap())]].concat();
    let mut sluice = Sluice::spawn(&github, &settings).await;
    let cursor = |query: &String| query.strip_prefix("ThreadPage").map(|after| after.parse::<usize>().unwrap_or(0));
    let is_past = |after: &str| after.parse::<usize>().unwrap() > 100;
    let stuck =
        || github.world().calls.iter().filter(|it| it.body["variables"]["a0"].as_str().is_some_and(is_past)).count();
    // More than one call's retries, so the turn that got there has ended.
    eventually("it has read a part", async || stuck() > 5).await;
    sluice.signal("KILL").await;
    sluice.exit_code().await;

    github.world().heaviest_page = None;
    github.take_calls();
    let sluice = Sluice::spawn(&github, &settings).await;
    until_indexed(&sluice).await;
    assert_eq!(list(&sluice, &[]).await["repos"][0]["threads"], 300);
    assert!(queries(&github).iter().filter_map(cursor).min() > Some(100));
}

#[tokio::test]
async fn a_first_load_keeps_to_its_share_and_is_no_failure_for_that() {
    let github = shop().await;
    (2..1300).for_each(|n| put(&github, "acme/shop", n, Thread::new("issues", "Case", &[])));
    github.world().quota.insert("graphql", 30);
    let sluice = Sluice::start(&github, &[&WATCHING[..], &BY_EVENTS].concat()).await;
    let pages = || github.world().calls.iter().filter(|call| call.body.to_string().contains("ThreadPage")).count();
    eventually("it has had its share", async || pages() >= 18).await;
    crate::watching::until_states(&sluice, &["acme/shop indexing rate_limited"]).await;
    sluice.until_idle().await;
    assert_eq!(pages(), 18);
    assert_eq!(ask(&sluice, &[], "acme/shop", "coupon").await["outcome"], "ok");
}
