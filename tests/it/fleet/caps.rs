//! The fleet's caps while Redis is well: who goes next, and how those who wait are shown.

use std::sync::Arc;

use futures::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::Redis;
use crate::analyze::{NOTHING, job};
use crate::fake::github::Fault;
use crate::fake::model::{FakeModel, say};
use crate::harness::{Reply, Sluice, eventually, shop};
use crate::shares::{KEYS, ask, why};

/// A model whose calls end only when they are given a permit.
pub async fn held_model() -> (FakeModel, Arc<Semaphore>) {
    let model = FakeModel::start(|call| say(if call.has("Why") { "See [1]." } else { NOTHING })).await;
    let ends = Arc::new(Semaphore::new(0));
    model.desk().turns = Some(ends.clone());
    (model, ends)
}

pub fn answers(replicas: &[Sluice], key: &str, numbers: std::ops::Range<usize>) -> JoinSet<Reply> {
    numbers.map(|n| ask(&replicas[n % replicas.len()], key, "/v1/answer", why(n))).collect()
}

pub async fn all_ok(replies: JoinSet<Reply>) {
    assert!(!replies.is_empty());
    replies.join_all().await.into_iter().for_each(|reply| assert_eq!(reply.ok()["outcome"], "ok"));
}

/// Waits until, over all replicas, this many run at a gate and this many wait there.
pub async fn until_at(replicas: &[Sluice], gate: &str, counts: [usize; 2]) {
    let sum = async |name| {
        let sample = format!("sluice_{name}{{gate=\"{gate}\"}}");
        join_all(replicas.iter().map(|replica| replica.metric(&sample))).await.iter().sum::<f64>() as usize
    };
    let holds = async || [sum("in_flight").await, sum("queue_depth").await] == counts;
    eventually(&format!("{gate} has {counts:?}"), holds).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_keys_share_of_the_model_is_the_fleets_and_those_who_wait_are_not_in_flight() {
    let (redis, (model, ends)) = (Redis::start().await, held_model().await);
    let replicas = redis.replicas(&shop().await, &model.settings(&[KEYS])).await;
    let limited = answers(&replicas, "half", 0..15);
    until_at(&replicas, "llm", [5, 10]).await;
    let others = answers(&replicas, "whole", 15..30);
    until_at(&replicas, "llm", [10, 20]).await;
    model.until_in_flight(10).await;
    ends.add_permits(30);
    tokio::join!(all_ok(limited), all_ok(others));
    assert_eq!(model.desk().peak_concurrency, 10);
    redis.until_in_line(0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_answer_goes_before_other_replicas_batches() {
    let (redis, (model, ends)) = (Redis::start().await, held_model().await);
    let replicas = redis.replicas(&shop().await, &model.settings(&[KEYS, ("llm.max_concurrent", "2")])).await;
    let _scans: JoinSet<_> =
        (0..2).map(|n| ask(&replicas[n], "whole", "/v1/analyze", job(&format!("s{n}x"), 5))).collect();
    redis.until_in_line(4).await;
    let _answer = answers(&replicas[2..], "whole", 0..1);
    redis.until_in_line(5).await;
    model.until_in_flight(2).await;
    ends.add_permits(1);
    eventually("a third call begins", async || model.desk().calls.len() == 3).await;
    assert!(model.take_calls()[2].has("Why"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn leases_of_the_last_release_count_and_get_their_turn() {
    let (redis, (model, ends)) = (Redis::start().await, held_model().await);
    let replicas = redis.replicas(&shop().await, &model.settings(&[KEYS, ("llm.max_concurrent", "2")])).await;
    let join = async |id| {
        let (secs, micros): (u64, u64) = redis.ask(&["TIME"]).await;
        let now = secs * 1000 + micros / 1000 + 1;
        redis.ask::<()>(&["ZADD", "sluice:1:line:llm", &now.to_string(), id]).await;
        redis.ask::<()>(&["ZADD", "sluice:1:leases:llm", &(now + 600_000).to_string(), id]).await;
    };
    join("first").await;
    let ours = answers(&replicas, "whole", 0..3);
    redis.until_in_line(4).await;
    join("second").await;
    ends.add_permits(3);
    all_ok(ours).await;
    assert_eq!(model.desk().peak_concurrency, 1);
    redis.until_in_line(2).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn waits_for_a_quota_and_for_a_pause_are_queues() {
    for gate in ["quota", "pause"] {
        let (github, redis) = (shop().await, Redis::start().await);
        match gate {
            "quota" => drop(github.world().quota.insert("core", 1)),
            _ => github.fail("/", 1, Fault::Wait(403, 600)),
        }
        let replicas = redis.replicas(&github, &[]).await;
        let issue = |n: usize, ms: u64| {
            let body = json!({"repo": format!("acme/shop{n}"), "number": 1, "deadline_ms": ms});
            ask(&replicas[n % 3], "", "/v1/issue", body)
        };
        issue(0, 5000).await;
        let waiting: JoinSet<_> = (1..=9).map(|n| issue(n, 3_000_000)).collect();
        until_at(&replicas, gate, [0, 9]).await;
        until_at(&replicas, "github", [0, 0]).await;
        drop(waiting);
        until_at(&replicas, gate, [0, 0]).await;
    }
}
