//! Dify's external knowledge protocol.

use serde_json::{Value, json};

use crate::fake::github::Fault;
use crate::harness::{Reply, Sluice, eventually, send, shop};

const ROUTE: &str = "/dify/retrieval";

fn question(knowledge_id: &str, query: &str) -> Value {
    let setting = json!({"top_k": 5, "score_threshold": 0.0});
    json!({"knowledge_id": knowledge_id, "query": query, "retrieval_setting": setting, "metadata_condition": null})
}

/// With the shop indexed, which a busy machine may not do in Dify's time.
async fn warm() -> Sluice {
    let sluice = Sluice::start(&shop().await, &[]).await;
    sluice.post("/v1/retrieve", json!({"query": "coupon", "repos": "acme/shop", "deadline_ms": 90_000})).await.ok();
    sluice
}

#[track_caller]
fn refusal(reply: &Reply, status: u16, error_code: u16) -> &str {
    assert_eq!((reply.status, &reply.body["error_code"]), (status, &json!(error_code)), "{}", reply.text);
    reply.body["error_msg"].as_str().unwrap()
}

#[tokio::test]
async fn records_are_cited_and_obey_the_settings() {
    let sluice = warm().await;
    let records =
        async |asked: &Value| sluice.post(ROUTE, asked.clone()).await.ok()["records"].as_array().unwrap().clone();
    let mut asked = question("https://github.com/Acme/Shop/", "apply_discount coupon");
    let all = records(&asked).await;
    let best = &all[0];
    assert!(best["title"].as_str().unwrap().starts_with("acme/shop: src/cart.py:"), "{best}");
    assert!(best["content"].as_str().unwrap().contains("def apply_discount"));
    assert_eq!(best["metadata"]["language"], "Python");
    assert!(all.len() > 1 && all.iter().all(|record| record["metadata"]["url"].is_string()));

    asked["retrieval_setting"]["score_threshold"] = best["score"].clone();
    assert_eq!(records(&asked).await, all[..1]);
    asked["retrieval_setting"] = json!({"top_k": 1});
    assert_eq!(records(&asked).await.len(), 1);
    assert!(records(&question("acme/shop", "zeppelin")).await.is_empty());
}

#[tokio::test]
async fn metadata_conditions_filter_or_are_refused() {
    let sluice = warm().await;
    let ask = async |joiner: &str, conditions: &[(&str, &str, Value)]| {
        let condition =
            |(name, operator, value): &_| json!({"name": name, "comparison_operator": operator, "value": value});
        let mut asked = question("acme/shop", "coupon discount");
        asked["metadata_condition"] =
            json!({"logical_operator": joiner, "conditions": Vec::from_iter(conditions.iter().map(condition))});
        sluice.post(ROUTE, asked).await
    };
    let paths = |reply: Reply| {
        let mut paths: Vec<_> =
            reply.ok()["records"].as_array().unwrap().iter().map(|it| it["metadata"]["path"].to_string()).collect();
        paths.sort();
        paths.join(" ")
    };
    let two = [("path", "end with", json!(".MD")), ("path", "empty", Value::Null)];
    assert_eq!(paths(ask("or", &two).await), r#""README.md" null"#);
    assert_eq!(paths(ask("and", &two).await), "");
    assert_eq!(paths(ask("and", &[("language", "in", json!("go, python"))]).await), r#""src/cart.py""#);
    assert!(refusal(&ask("and", &[("author", "is", json!("ada"))]).await, 400, 400).contains("`author`"));
    let endless = vec![("path", "in", json!(vec!["a"; 100])); 100];
    assert!(refusal(&ask("or", &endless).await, 400, 400).contains("`metadata_condition`"));
}

#[tokio::test]
async fn the_probe_passes_and_refusals_have_difys_codes() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[("auth.keys", r#"[{"name": "dify", "key": "k1"}]"#)]).await;
    let with = async |key, body| sluice.post_with(&[("authorization", key)], ROUTE, body).await;
    assert_eq!(with("Bearer k1", question("", "")).await.ok(), json!({"records": []}));
    assert_eq!(send(sluice.request(ROUTE).bearer_auth("k1")).await.ok(), json!({"records": []}));
    assert!(github.take_calls().is_empty());

    refusal(&sluice.post(ROUTE, question("", "")).await, 401, 1001);
    refusal(&with("Basic k1", question("", "")).await, 401, 1001);
    refusal(&with("Bearer k2", question("", "")).await, 401, 1002);
    for unknown in ["acme/nowhere", "acme/shop, acme/nowhere", "my-knowledge", ""] {
        refusal(&with("Bearer k1", question(unknown, "coupon")).await, 404, 2001);
    }
    assert!(refusal(&with("Bearer k1", json!({"knowledgeId": "acme/shop"})).await, 400, 400).contains("knowledge_id"));
}

#[tokio::test]
async fn failure_never_looks_like_no_records() {
    let github = shop().await;
    github.fail("/codeload", usize::MAX, Fault::Hang);
    let sluice = Sluice::start(&github, &[("server.deadline_ms", "600000")]).await;
    let (nothing, an_issue) = tokio::join!(
        sluice.post(ROUTE, question("acme/shop", "zeppelin")),
        sluice.post(ROUTE, question("acme/shop", "coupon"))
    );
    assert!(refusal(&nothing, 424, 503).contains("not everything was searched"));
    assert!(nothing.headers.contains_key("retry-after"));
    assert!(an_issue.ok()["records"][0]["metadata"]["incomplete"].is_string());
}

#[tokio::test]
async fn the_wait_in_the_queue_counts_against_difys_time() {
    let github = shop().await;
    github.fail("/repos", usize::MAX, Fault::Hang);
    let sluice = Sluice::start(&github, &[("server.max_concurrent", "1"), ("server.deadline_ms", "600000")]).await;
    let _stuck = tokio::spawn(sluice.request("/v1/tree").json(&json!({"repo": "acme/shop"})).send());
    eventually("the gate is full", async || github.count("/repos") > 0).await;
    assert!(refusal(&sluice.post(ROUTE, question("acme/shop", "coupon")).await, 424, 504).contains("inbound"));
}
