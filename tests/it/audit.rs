//! The audit log, and the traces: each tells of every job, and neither holds what was asked or found.

use std::sync::{Arc, Mutex};

use axum::routing::post;
use bytes::Bytes;
use http::HeaderMap;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use prost::Message;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fake::model::{FakeModel, say};
use crate::harness::{SERVICE_TOKEN, Sluice, command, eventually, shop};

const KEYS: &str = r#"[{"name": "bot", "key": "the-key-of-the-bot"}]"#;
const KEY: (&str, &str) = ("authorization", "Bearer the-key-of-the-bot");

/// The one line with this value. A reply waits for its line, but not for long.
async fn line_with(field: &str, value: &str, path: &std::path::Path) -> Value {
    let found = || {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        Vec::from_iter(lines.filter(|line| line[field] == value))
    };
    eventually("its line is written", async || !found().is_empty()).await;
    assert_eq!(found().len(), 1);
    found().remove(0)
}

#[tokio::test]
async fn every_way_in_leaves_a_line_with_no_question_or_token() {
    let (github, scratch) = (shop().await, TempDir::new().unwrap());
    let path = scratch.path().join("audit.jsonl");
    let sluice = Sluice::start(&github, &[("auth.keys", KEYS), ("audit.path", path.to_str().unwrap())]).await;
    let call = json!({"name": "grep", "arguments": {"repo": "acme/shop@main", "pattern": "coupon"}});
    let asked = [
        ("/v1/retrieve", json!({"query": "coupon", "repos": ["acme/shop"]}), "retrieve", "acme/shop", 200),
        ("/v1/retrieve", json!({"query": "coupon discount"}), "retrieve", "acme/shop", 200),
        ("/v1/file", json!({"repo": "acme/none", "path": "coupon.py"}), "file", "acme/none", 404),
        ("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}), "grep", "acme/shop", 200),
        ("/dify/retrieval", json!({"knowledge_id": "acme/shop", "query": "coupon"}), "retrieve", "acme/shop", 200),
    ];
    for (route, body, job, repo, status) in asked {
        let reply = sluice.post_with(&[KEY], route, body).await;
        let line = line_with("request_id", reply.headers["x-request-id"].to_str().unwrap(), &path).await;
        let told = ["version", "key", "job", "repos", "status"].map(|field| &line[field]);
        assert_eq!(json!(told), json!([1, "bot", job, [repo], status]), "{route}");
        line["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    }
    let odd = json!({"query": "x", "repos": ["where is the coupon?", "local:a coupon", "https://u:coupon@h/o/n"]});
    sluice.post_with(&[KEY, ("x-request-id", "odd")], "/v1/retrieve", odd).await;
    line_with("request_id", "odd", &path).await;
    let text = std::fs::read_to_string(&path).unwrap();
    assert!(text.lines().count() == 6 && !text.contains("coupon") && !text.contains("the-key"), "{text}");

    // As logrotate does it.
    std::fs::rename(&path, scratch.path().join("audit.1")).unwrap();
    sluice.post_with(&[KEY], "/v1/tree", json!({"repo": "acme/shop"})).await.ok();
    assert_eq!(line_with("key", "bot", &path).await["job"], "tree");
}

#[tokio::test]
async fn a_pattern_is_on_record_with_the_repositories_that_it_gave() {
    let (github, scratch) = (shop().await, TempDir::new().unwrap());
    github.push("acme/air", &[("a.py", "def zeppelin():\n    pass\n")]);
    github.push("acme/port", &[("b.py", "from a import zeppelin\n\nzeppelin()\n")]);
    let path = scratch.path().join("audit.jsonl");
    let sluice = crate::watching::watch(&github, &[("audit.path", path.to_str().unwrap())]).await;
    let asked = [("grep", "repo", "pattern"), ("symbol", "repo", "name"), ("retrieve", "repos", "query")];
    for (job, repo, words) in asked {
        sluice.post(&format!("/v1/{job}"), json!({repo: "acme/*", words: "zeppelin"})).await.ok();
        assert_eq!(line_with("job", job, &path).await["repos"], json!(["acme/*", "acme/air", "acme/port"]));
    }
}

#[tokio::test]
async fn a_caller_who_hangs_up_on_a_stream_is_still_on_record() {
    let (github, model, scratch) = (shop().await, FakeModel::start(|_| say("Yes [1].")).await, TempDir::new().unwrap());
    model.desk().latency = std::time::Duration::from_secs(3600);
    let path = scratch.path().join("audit.jsonl");
    let sluice = model.sluice(&github, &[("audit.path", path.to_str().unwrap())]).await;
    let stream = sluice.request("/v1/answer").json(&json!({"query": "coupon discount", "stream": true})).send().await;
    drop(stream.unwrap());
    let line = line_with("job", "answer", &path).await;
    assert_eq!(json!([line["status"], line["repos"]]), json!([499, ["acme/shop"]]));
}

#[tokio::test]
async fn a_line_that_the_file_cannot_take_goes_to_the_log() {
    let (github, scratch) = (shop().await, TempDir::new().unwrap());
    let path = scratch.path().join("logs/audit.jsonl");
    let settings = [("audit.path", path.to_str().unwrap())];
    let refused = command(&github, scratch.path(), &settings).arg("serve").output().await.unwrap();
    assert!(refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains("audit.path"));

    std::fs::create_dir(path.parent().unwrap()).unwrap();
    let sluice = Sluice::spawn(&github, &settings).await;
    std::fs::remove_dir_all(path.parent().unwrap()).unwrap();
    sluice.post("/v1/tree", json!({"repo": "acme/shop"})).await.ok();
    eventually("it is logged", async || sluice.log().contains(r#""repos":["acme/shop"]"#)).await;
    assert_eq!(sluice.metric(r#"sluice_unsent_total{kind="audit"}"#).await, 1.0);
}

#[tokio::test]
async fn traces_follow_the_caller_and_hold_no_text() {
    let (github, model) = (shop().await, FakeModel::start(|_| say("It rounds with floor [1].")).await);
    let received = Arc::new(Mutex::new(Vec::new()));
    let keep = received.clone();
    let receive = async move |headers: HeaderMap, body: Bytes| keep.lock().unwrap().push((headers, body));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let collector = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/v1/traces", post(receive))).into_future());
    let variables = [("OTEL_EXPORTER_OTLP_ENDPOINT", &*collector), ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=a%20b")];
    let mut sluice = Sluice::spawn(&github, &model.settings(&variables)).await;

    let [sampled, unsampled, parent] = ["ab".repeat(16), "cd".repeat(16), "12".repeat(8)];
    let question = json!({"query": "how is a coupon rounded?", "repos": ["acme/shop"]});
    for (trace, flags) in [(&sampled, "01"), (&unsampled, "00")] {
        let headers = [("traceparent", &*format!("00-{trace}-{parent}-{flags}")), ("tracestate", "a=coupon")];
        sluice.post_with(&headers, "/v1/answer", question.clone()).await.ok();
    }
    sluice.post("/v1/file", json!({"repo": "acme/shop", "path": "coupon.py"})).await.problem(404, "not_found");
    // What is still queued goes out before the end.
    sluice.signal("TERM").await;
    assert_eq!(sluice.exit_code().await, Some(0));

    let mut spans = Vec::new();
    for (headers, body) in received.lock().unwrap().iter() {
        assert_eq!([&headers["content-type"], &headers["x-team"]], ["application/x-protobuf", "a b"]);
        let text = String::from_utf8_lossy(body);
        assert!(["coupon", "floor", "acme", SERVICE_TOKEN].iter().all(|secret| !text.contains(secret)), "{text}");
        let request = ExportTraceServiceRequest::decode(body.clone()).unwrap();
        spans.extend(request.resource_spans.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans));
    }
    let named = |name: &str| spans.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no {name}"));
    let [request, job] = ["POST /v1/answer", "answer"].map(named);
    assert_eq!([hex::encode(&request.trace_id), hex::encode(&request.parent_span_id)], [sampled, parent]);
    assert_eq!(job.parent_span_id, request.span_id);
    assert_eq!(["github", "cpu", "llm"].map(|name| &named(name).parent_span_id), [&job.span_id; 3]);
    assert!(spans.iter().all(|span| hex::encode(&span.trace_id) != unsampled));
    assert_eq!(named("file").status.as_ref().unwrap().code, 2);
}
