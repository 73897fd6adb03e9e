//! Addresses that are not one plain server nearby.

use std::future::ready;
use std::time::Duration;

use sluice::internal::Services;
use tempfile::TempDir;

use super::{Redis, search, until_all};
use crate::enterprise::under_private_authority;
use crate::harness::{Sluice, eventually, folder, settings, shop};

async fn refusal(url: &str) -> String {
    let folder = TempDir::new().unwrap();
    let started = Services::start(settings(&shop().await, folder.path(), &[("cache.redis_url", url)])).await;
    started.err().unwrap_or_else(|| panic!("{url} was taken")).to_string()
}

#[tokio::test]
async fn the_address_of_a_sentinel_or_a_cluster_is_refused_by_name() {
    for (url, name) in [
        ("redis+sentinel://:hunter2@127.0.0.1:1/primary", "Sentinel is"),
        ("redis-sentinel://127.0.0.1:1,127.0.0.1:2#primary", "Sentinel is"),
        ("rediss+cluster://127.0.0.1:1", "Cluster is"),
        ("redis://:hunter2@127.0.0.1:1,127.0.0.1:2", "list of hosts"),
        ("redis://127.0.0.1:1;redis://127.0.0.1:2", "list of hosts"),
    ] {
        let why = refusal(url).await;
        assert!(why.contains("cache.redis_url") && why.contains(name) && !why.contains("hunter2"), "{why}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_server_that_turns_out_to_be_a_sentinel_or_a_cluster_is_refused_by_name() {
    for (arguments, name) in [(&["--sentinel"][..], "Sentinel"), (&["--cluster-enabled", "yes"], "Cluster")] {
        // Redis can bind over this, and no other test is given the port meanwhile.
        let held = tokio::net::TcpSocket::new_v4().unwrap();
        held.set_reuseaddr(true).unwrap();
        held.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let port = held.local_addr().unwrap().port().to_string();
        let bus = if name == "Cluster" { &["--cluster-port", &port][..] } else { &[] };
        let redis = Redis::start_with(&[arguments, bus].concat()).await;
        assert!(refusal(&redis.url).await.contains(&format!("{name} is not supported")));
        assert!(refusal(&format!("{}?db=2", redis.url)).await.contains(name));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_private_authority_is_trusted_through_the_ca_file() {
    let (tls, authority) = under_private_authority("127.0.0.1");
    let (github, redis, files) = (shop().await, Redis::start().await, folder(&[("ca.pem", authority)]));
    let url = format!("rediss://127.0.0.1:{}", redis.relay(Duration::ZERO, move |stream| tls.accept(stream)).await);

    let distrustful = Sluice::start(&github, &redis.settings(&[("cache.redis_url", &url)])).await;
    assert_eq!(distrustful.metric("sluice_fleet_degraded").await, 1.0);
    let file = files.path().join("ca.pem").display().to_string();
    let sluice = Sluice::start(&github, &redis.settings(&[("cache.redis_url", &url), ("http.ca_file", &file)])).await;
    sluice.post("/v1/retrieve", search("issues", "word", 1)).await.ok();
    assert_eq!(sluice.metric("sluice_fleet_errors_total").await, 0.0);
    assert_eq!(redis.ask::<Vec<String>>(&["KEYS", "*quota*"]).await.len(), 1);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_gauge_says_when_redis_is_far_away() {
    let (github, redis) = (shop().await, Redis::start().await);
    let port = redis.relay(Duration::from_millis(100), |stream| ready(Ok(stream))).await;
    let far =
        [Sluice::start(&github, &redis.settings(&[("cache.redis_url", &format!("redis://127.0.0.1:{port}"))])).await];
    eventually("it has joined", async || redis.ask::<usize>(&["ZCARD", "sluice:1:replicas"]).await == 1).await;
    let errors = far[0].metric("sluice_fleet_errors").await;
    until_all(&far, "sluice_fleet_degraded", 1.0).await;
    far[0].post("/v1/retrieve", search("issues", "word", 1)).await.ok();
    assert_eq!(
        [far[0].metric("sluice_fleet_degraded").await, far[0].metric("sluice_fleet_errors").await],
        [1.0, errors]
    );
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_subscription_that_fails_or_is_lost_is_made_again() {
    let (github, redis) = (shop().await, Redis::start().await);
    redis.ask::<()>(&["ACL", "SETUSER", "default", "resetchannels"]).await;
    let replica = [Sluice::start(&github, &redis.settings(&[])).await];
    until_all(&replica, "sluice_fleet_degraded", 0.0).await;
    for order in [&["ACL", "SETUSER", "default", "allchannels"], &["CLIENT", "KILL", "TYPE", "pubsub"]] {
        redis.ask::<()>(order).await;
        let listeners = async || redis.ask::<(String, usize)>(&["PUBSUB", "NUMSUB", "sluice:1:news"]).await.1;
        eventually("it listens", async || listeners().await == 1).await;
    }
}
