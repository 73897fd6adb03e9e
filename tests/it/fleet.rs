//! Replicas that share one Redis.

mod address;
mod caps;
mod outage;
mod server;
mod watching;

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use self::server::Redis;
use crate::enterprise::Installation;
use crate::fake::github::Fault;
use crate::fake::model::{FakeModel, say};
use crate::harness::{Sluice, eventually, shop, signal};
use crate::retrieve::code_in;

async fn until_all(replicas: &[Sluice], metric: &str, value: f64) {
    for replica in replicas {
        eventually(metric, async || replica.metric(metric).await == value).await;
    }
}

/// Spreads requests over the replicas, and gives their statuses.
async fn flood(replicas: &[Sluice], count: usize, body: impl Fn(usize) -> Value) -> Vec<u16> {
    let requests = (0..count).map(|n| replicas[n % replicas.len()].post("/v1/retrieve", body(n)));
    join_all(requests).await.iter().map(|reply| reply.status).collect()
}

fn search(source: &str, word: &str, n: usize) -> Value {
    json!({"query": format!("{word}{n}"), "sources": source})
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cold_repository_is_downloaded_once_and_a_reply_is_shared() {
    let (github, redis) = (shop().await, Redis::start().await);
    let replicas = redis.replicas(&github, &[]).await;
    assert_eq!(flood(&replicas, 30, |_| code_in("acme/shop", "coupon")).await, [200; 30]);
    assert_eq!(github.count("/codeload/"), 1);

    replicas[0].post("/v1/retrieve", json!({"query": "coupon", "sources": "issues"})).await.ok();
    eventually("it is stored", async || String::from_utf8_lossy(&redis.contents().await).contains("a cent short"))
        .await;
    let second = replicas[1].post("/v1/retrieve", json!({"query": "coupon", "sources": "issues"})).await.ok();
    assert_eq!((&second["outcome"], &second["usage"]["github_calls"]), (&json!("ok"), &json!(0)));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_presets_batches_on_a_public_repository_serve_every_replica_and_a_callers_own_do_not() {
    let (github, redis) = (shop().await, Redis::start().await);
    let model = FakeModel::start(|_| say(r#"{"findings": [], "mark": "judged"}"#)).await;
    let replicas = redis.replicas(&github, &model.settings(&[])).await;
    let own = json!({"prompt": "Find bugs.", "repo": "acme/shop", "paths": "src"});
    let stock = |paths| json!({"preset": "quality", "repo": "acme/shop", "paths": paths});
    for request in [own.clone(), stock("src/cart.py")] {
        replicas[0].post("/v1/analyze", request).await.ok();
    }
    eventually("the result is shared", async || String::from_utf8_lossy(&redis.contents().await).contains("judged"))
        .await;
    for (request, calls) in [(stock("src"), 1), (own, 2)] {
        assert_eq!(replicas[1].post("/v1/analyze", request).await.ok()["usage"]["llm_calls"], calls);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn quota_caps_and_pauses_hold_across_replicas() {
    let (github, redis) = (shop().await, Redis::start().await);
    github.world().quota.insert("code_search", 10);
    github.world().latency = Duration::from_millis(40);
    github.world().gathers = 4;
    let replicas = redis.replicas(&github, &[("github.max_concurrent", "4")]).await;
    let statuses = flood(&replicas, 45, |n| search("code", "word", n)).await;
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 10, "{statuses:?}");
    assert_eq!(github.world().refusals, 0);
    assert_eq!(github.world().peak_concurrency, 4);

    github.fail("/", 1, Fault::Wait(403, 600));
    flood(&replicas, 1, |n| search("issues", "first", n)).await;
    github.take_calls();
    assert_eq!(flood(&replicas, 3, |n| search("issues", "second", n)).await, [429; 3]);
    assert!(github.take_calls().is_empty());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_killed_replicas_lease_expires() {
    let (github, redis) = (shop().await, Redis::start().await);
    let settings = redis.settings(&[("github.max_concurrent", "1"), ("http.timeout_ms", "600000")]);
    let (doomed, survivor) = (Sluice::spawn(&github, &settings).await, Sluice::start(&github, &settings).await);
    github.fail("/", 1, Fault::Hang);
    let _stuck = tokio::spawn(doomed.request("/v1/retrieve").json(&search("issues", "word", 1)).send());
    eventually("the lease is taken", async || github.count("/") == 1).await;
    let hasty = json!({"query": "coupon", "sources": "issues", "deadline_ms": 300});
    survivor.post("/v1/retrieve", hasty).await.problem(504, "deadline_exceeded");

    doomed.signal("KILL").await;
    survivor.post("/v1/retrieve", search("issues", "word", 2)).await.ok();
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn without_redis_each_replica_keeps_to_its_part_and_then_rejoins() {
    let (github, mut redis) = (shop().await, Redis::start().await);
    github.world().quota.insert("code_search", 9);
    github.world().latency = Duration::from_millis(40);
    github.world().gathers = 6;
    let replicas = redis.replicas(&github, &[("github.max_concurrent", "6")]).await;
    redis.process.kill().await.unwrap();
    assert_eq!(flood(&replicas, 30, |n| search("issues", "word", n)).await, [200; 30]);
    flood(&replicas, 30, |n| search("code", "word", n)).await;
    until_all(&replicas, "sluice_fleet_degraded", 1.0).await;
    assert_eq!(github.count("/search/code"), 9);
    assert_eq!(github.world().peak_concurrency, 6);

    redis.restart().await;
    until_all(&replicas, "sluice_fleet_degraded", 0.0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_frozen_redis_fails_no_request() {
    let (github, redis) = (shop().await, Redis::start().await);
    let sluice = Sluice::start(&github, &[("cache.redis_url", &redis.url)]).await;
    signal(&redis.process, "STOP").await;
    assert_eq!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["outcome"], "ok");
    assert_eq!(sluice.metric("sluice_fleet_degraded").await, 1.0);
    signal(&redis.process, "CONT").await;
    until_all(&[sluice], "sluice_fleet_degraded", 0.0).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn redis_holds_no_token_and_private_content_only_if_allowed() {
    for share_private in [false, true] {
        let (github, redis) = (shop().await, Redis::start().await);
        github.make_private("acme/shop", &["alices-token"]);
        let sluice =
            Sluice::start(&github, &redis.settings(&[("cache.share_private", &share_private.to_string())])).await;
        for body in [json!({"query": "coupon"}), code_in("acme/shop", "coupon")] {
            sluice.post_with(&[("x-github-token", "alices-token")], "/v1/retrieve", body).await.ok();
        }
        // Replies are stored in the background, in order, so this public one comes after them.
        github.push("acme/last", &[("a.py", "x = 1\n")]);
        sluice.post("/v1/tree", json!({"repo": "acme/last"})).await.ok();
        let stored = async || String::from_utf8_lossy(&redis.contents().await).into_owned();
        eventually("all is stored", async || stored().await.contains("acme/last")).await;
        let stored = stored().await;
        assert!(!stored.contains("alices-token"));
        for content in ["acme/shop", "apply_discount", "a cent short", "archive:"] {
            assert_eq!(stored.contains(content), share_private, "{content}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn shared_content_stays_within_its_budget_and_spares_the_quota() {
    let (github, redis) = (shop().await, Redis::start().await);
    let sluice = Sluice::start(&github, &redis.settings(&[("cache.shared_max_mb", "1")])).await;
    let mut random = fastrand::Rng::with_seed(1);
    for name in ["acme/a", "acme/b", "acme/c", "acme/d"] {
        github.push(name, &[("noise.bin", (0..400_000).map(|_| random.u8(..)).collect::<Vec<_>>())]);
        sluice.post("/v1/retrieve", code_in(name, "x")).await.ok();
    }
    let stored = redis.contents().await;
    assert!((400_000..1 << 20).contains(&stored.len()) && String::from_utf8_lossy(&stored).contains("quota:"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_fleet_mints_one_app_token_that_redis_cannot_read() {
    let (github, redis) = (shop().await, Redis::start().await);
    let installation = Installation::on(&github, 0);
    let replicas = redis.replicas(&github, &Installation::settings()).await;
    assert_eq!(flood(&replicas, 12, |n| search("issues", "word", n)).await, [200; 12]);
    assert_eq!(installation.minted(), 1);
    let stored = String::from_utf8_lossy(&redis.contents().await).into_owned();
    assert!(stored.contains("app-token") && !stored.contains("installation-1"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_password_in_githubs_address_stays_out_of_redis() {
    let (github, redis) = (shop().await, Redis::start().await);
    let address = github.url.replace("://", "://proxy:Kettle9Rd@");
    let sluice = Sluice::start(&github, &redis.settings(&[("github.api_url", &address), ("github.token", "")])).await;
    sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok();
    let stored = String::from_utf8_lossy(&redis.contents().await).into_owned();
    assert!(stored.contains("archive:") && !stored.contains("Kettle9Rd"));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_models_limits_by_the_minute_hold_for_the_fleet_and_are_declared_again() {
    // The fake counts 107 tokens for a call, and 1,000 and the prompt are set aside for one.
    for (limit, most) in [(("llm.requests_per_minute", "4"), 4..=4), (("llm.tokens_per_minute", "8000"), 55..=74)] {
        let (github, redis, model) = (shop().await, Redis::start().await, FakeModel::start(|_| say("So.")).await);
        let replicas = redis.replicas(&github, &model.settings(&[limit])).await;
        let ask = |n: usize| json!({"query": format!("Why {n}?"), "contexts": ["x"], "deadline_ms": 20_000});
        for n in 0..most.end() + 5 {
            replicas[n % 3].post("/v1/answer", ask(n)).await;
        }
        let calls = model.take_calls().len();
        assert!(most.contains(&calls), "{calls}");

        if calls == 4 {
            redis.ask::<()>(&["FLUSHALL"]).await;
            join_all((100..104).map(|n| replicas[0].post("/v1/answer", ask(n)))).await;
            assert_eq!(model.take_calls().len(), 0, "each replica declared the calls that it had made");
        }
    }
}
