//! The fleet's caps and quota when Redis pauses, dies or forgets, and when a replica stands still.

use std::time::Duration;

use tokio::time::sleep;

use super::caps::{all_ok, answers, held_model, until_at};
use super::{Redis, flood, search, until_all};
use crate::fake::github::Fault;
use crate::harness::{Sluice, eventually, shop, signal};
use crate::shares::KEYS;

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_pause_of_redis_leaves_no_place_behind() {
    let (redis, (model, ends)) = (Redis::start().await, held_model().await);
    let settings = model.settings(&[KEYS, ("llm.max_concurrent", "9"), ("cache.redis_timeout_ms", "250")]);
    let replicas = redis.replicas(&shop().await, &settings).await;
    let first = answers(&replicas, "whole", 0..27);
    redis.until_in_line(27).await;
    signal(&redis.process, "STOP").await;
    until_all(&replicas, "sluice_fleet_degraded", 1.0).await;
    ends.add_permits(27);
    all_ok(first).await;
    signal(&redis.process, "CONT").await;
    until_all(&replicas, "sluice_fleet_degraded", 0.0).await;
    assert_eq!(redis.ask::<usize>(&["ZCARD", "sluice:1:line:llm"]).await, 0);
    let _second = answers(&replicas[..1], "whole", 27..36);
    model.until_in_flight(9).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waiters_keep_their_order_when_redis_is_killed() {
    let (mut redis, (model, ends)) = (Redis::start().await, held_model().await);
    let replicas = redis.replicas(&shop().await, &model.settings(&[KEYS, ("llm.max_concurrent", "5")])).await;
    let elsewhere = answers(&replicas[1..], "whole", 100..105);
    model.until_in_flight(5).await;
    let mut waiting = Vec::new();
    for n in 0..12 {
        if n == 6 {
            redis.process.kill().await.unwrap();
        }
        waiting.push(answers(&replicas[..1], "whole", n..n + 1));
        let admitted =
            async || replicas[0].metric(r#"sluice_queue_depth{gate="llm"}"#).await as usize + model.desk().calls.len();
        eventually("it is in line", async || admitted().await == 6 + n).await;
    }
    ends.add_permits(17);
    for replies in waiting.into_iter().chain([elsewhere]) {
        all_ok(replies).await;
    }
    let calls = model.take_calls();
    assert!((0..12).all(|n| calls[5 + n].has(&format!("Why {n}?"))));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_is_running_is_declared_to_an_empty_redis_before_anything_starts() {
    let (redis, (model, ends)) = (Redis::start().await, held_model().await);
    let replicas = redis.replicas(&shop().await, &model.settings(&[KEYS])).await;
    let running = answers(&replicas[..1], "whole", 0..10);
    model.until_in_flight(10).await;
    redis.ask::<()>(&["FLUSHALL"]).await;
    let waiting = answers(&replicas[1..], "whole", 10..30);
    redis.until_in_line(30).await;
    until_at(&replicas, "llm", [10, 20]).await;
    ends.add_permits(30);
    tokio::join!(all_ok(running), all_ok(waiting));
    assert_eq!(model.desk().peak_concurrency, 10);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn what_is_spent_or_paused_is_declared_to_an_empty_redis() {
    let (github, mut redis) = (shop().await, Redis::start().await);
    github.world().quota.insert("code_search", 10);
    let replicas = redis.replicas(&github, &[]).await;
    assert_eq!(flood(&replicas[..1], 6, |n| search("code", "first", n)).await, [200; 6]);
    redis.ask::<()>(&["FLUSHALL"]).await;
    flood(&replicas[1..], 20, |n| search("code", "second", n)).await;
    assert_eq!((github.count("/search/code"), github.world().refusals), (10, 0));

    github.fail("/", 1, Fault::Wait(403, 600));
    flood(&replicas, 1, |n| search("issues", "first", n)).await;
    redis.restart().await;
    eventually("all are listed", async || redis.ask::<usize>(&["ZCARD", "sluice:1:replicas"]).await == 3).await;
    github.take_calls();
    assert_eq!(flood(&replicas, 3, |n| search("issues", "second", n)).await, [429; 3]);
    assert!(github.take_calls().is_empty());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_replica_keeps_its_running_calls_and_starts_none_unasked() {
    let (github, redis, (model, ends)) = (shop().await, Redis::start().await, held_model().await);
    let settings = redis.settings(&model.settings(&[KEYS]));
    let frozen = [Sluice::spawn(&github, &settings).await];
    let others = [Sluice::start(&github, &settings).await, Sluice::start(&github, &settings).await];
    let own = answers(&frozen, "whole", 0..20);
    let declared = async || redis.ask::<usize>(&["ZCOUNT", "sluice:1:line:llm", "0", "0"]).await == 10;
    eventually("ten are running", declared).await;
    model.until_in_flight(10).await;
    until_all(&others, "sluice_fleet_replicas", 3.0).await;
    frozen[0].signal("STOP").await;
    let waiting = answers(&others, "whole", 20..40);
    until_all(&others, "sluice_fleet_replicas", 2.0).await;
    // Time in which a call could wrongly start. Nothing fails if it is slept through.
    sleep(Duration::from_secs(2)).await;
    frozen[0].signal("CONT").await;
    until_all(&others, "sluice_fleet_replicas", 3.0).await;
    ends.add_permits(40);
    tokio::join!(all_ok(own), all_ok(waiting));
    assert_eq!(model.desk().peak_concurrency, 10);
}
