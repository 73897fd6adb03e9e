//! Replicas that watch the same repositories.

use futures::future::join_all;
use serde_json::json;

use super::server::Redis;
use crate::fake::github::FakeGitHub;
use crate::harness::{SERVICE_TOKEN, Sluice, eventually, shop};
use crate::watching::webhooks::{BY_EVENTS, about_shop, deliver};
use crate::watching::{WATCHING, add, list, until_at, until_states};

/// Each replica calls GitHub with one token, so its polls are told apart by the replicas' own counts of their calls.
async fn poller(github: &FakeGitHub, replicas: &[Sluice]) -> usize {
    let listings = async || {
        let counts = replicas
            .iter()
            .map(|it| it.metric("sluice_upstream_duration_seconds_count{service=\"github\",status=\"304\"}"));
        join_all(counts).await
    };
    // Another steps in for a poller that is late, as one can be on a busy machine.
    for _ in 0..5 {
        let (before, seen) = (listings().await, github.count("/orgs/"));
        eventually("there are more polls", async || github.count("/orgs/") >= seen + 3).await;
        let after = listings().await;
        if let [only] = Vec::from_iter((0..replicas.len()).filter(|at| after[*at] > before[*at]))[..] {
            return only;
        }
    }
    panic!("there is not exactly one poller");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_replica_polls_for_all_another_takes_over_and_nothing_private_is_shared() {
    let (github, redis) = (shop().await, Redis::start().await);
    add(&github, "acme/zanzibar");
    github.make_private("acme/zanzibar", &[SERVICE_TOKEN]);
    let settings = redis.settings(&WATCHING);
    let mut replicas = join_all((0..2).map(|_| Sluice::spawn(&github, &settings))).await;
    for replica in &replicas {
        until_states(replica, &["acme/shop ready", "acme/zanzibar ready"]).await;
    }
    let first = poller(&github, &replicas).await;
    let commits = ["acme/shop", "acme/zanzibar"].map(|name| add(&github, name));
    for (replica, commit) in replicas.iter().flat_map(|replica| commits.iter().map(move |commit| (replica, commit))) {
        until_at(replica, commit).await;
    }
    let shared = async || String::from_utf8_lossy(&redis.contents().await).into_owned();
    eventually("the poll is shared", async || shared().await.contains(&commits[0])).await;
    let shared = shared().await;
    assert!(!shared.contains(&commits[1]) && !shared.contains("zanzibar"));

    replicas.remove(first).signal("KILL").await;
    until_at(&replicas[0], &add(&github, "acme/shop")).await;
    assert_eq!(poller(&github, &replicas).await, 0);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn every_replica_hears_of_an_event_that_one_receives() {
    let (github, redis) = (shop().await, Redis::start().await);
    let replicas = redis.replicas(&github, &[&WATCHING[..], &BY_EVENTS, &[("auth.allowed_repos", "")]].concat()).await;
    for replica in &replicas {
        until_states(replica, &["acme/shop ready"]).await;
    }
    let commit = add(&github, "acme/shop");
    deliver(&replicas[0], "push", about_shop("")).await;
    for replica in &replicas {
        until_at(replica, &commit).await;
    }
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    deliver(&replicas[1], "repository", about_shop("privatized")).await;
    for replica in &replicas {
        eventually("it is hidden", async || list(replica, &[]).await["repos"] == json!([])).await;
        replica.post("/v1/tree", json!({"repo": "acme/shop"})).await.problem(404, "not_found");
    }
}
