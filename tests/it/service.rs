//! What every route has in common: errors, limits, forgiving input, and the guards against web pages.

use std::collections::BTreeSet;

use serde_json::json;

use crate::fake::github::Fault;
use crate::harness::{Sluice, send, shop};
use crate::retrieve::code_in;

#[tokio::test]
async fn bad_input_is_refused_by_name_before_github_is_asked() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[]).await;
    for (body, named) in [
        (json!({}), "query"),
        (json!({"query": " "}), "query"),
        (json!({"query": "x".repeat(32_769)}), "32768"),
        (json!({"query": "x", "repo": "a/b"}), "`repo`"),
        (json!({"query": "x", "repos": vec!["a/b"; 21]}), "repos"),
        (json!({"query": "x", "repos": ["flask"]}), "flask"),
        (json!({"query": "x", "repos": ["https://example.com/a/b"]}), "example.com"),
        (json!({"query": "x", "top_n": 0}), "top_n"),
        (json!({"query": "x", "top_n": 101}), "top_n"),
        (json!({"query": "x", "top_n": "4"}), "top_n"),
        (json!({"query": "x", "max_tokens": 0}), "max_tokens"),
        (json!({"query": "x", "sources": ["docs"]}), "docs"),
        (json!({"query": "x", "languages": ["klingon"]}), "klingon"),
        (json!({"query": "x", "paths": ["a[b"]}), "a[b"),
        (json!({"query": "x", "paths": vec!["a"; 101]}), "paths"),
        (json!({"query": "x", "deadline_ms": 0}), "deadline_ms"),
        (json!({"query": "x", "deadline_ms": u64::MAX}), "deadline_ms"),
        (json!(["x"]), "object"),
    ] {
        let reply = sluice.post("/v1/retrieve", body).await;
        assert!(reply.problem(400, "invalid_request").contains(named), "{named}: {}", reply.text);
    }
    assert!(
        send(sluice.request("/v1/retrieve").body("{query: x}"))
            .await
            .problem(400, "invalid_request")
            .contains("column 2")
    );
    assert!(
        send(sluice.request("/v1/retrieve").body(&b"\"\xe9\""[..]))
            .await
            .problem(400, "invalid_request")
            .contains("UTF-8")
    );
    assert!(github.take_calls().is_empty());
}

#[tokio::test]
async fn a_body_as_people_send_it_gives_the_clean_result() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    let clean = sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok();
    let text =
        "\u{feff}{\r\n\"query\": \" coupon\\n\", \"repos\": \"ACME/shop\", \"sources\": \"code\", \"paths\": null}\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        let request = sluice.request("/v1/retrieve").header("content-type", "application/x-www-form-urlencoded");
        assert_eq!(send(request.body(bytes)).await.ok()["contexts"], clean["contexts"]);
    }
    let list = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/list"});
    assert_eq!(
        send(sluice.request("/mcp").body(format!("\u{feff}{list}"))).await.ok()["result"]["tools"][0]["name"],
        "retrieve"
    );
    assert!(send(sluice.request("/v1/repos").body("\r\n")).await.problem(400, "invalid_request").contains("is empty"));
}

#[tokio::test]
async fn refusals_from_the_frameworks_are_problems_too() {
    let sluice = Sluice::start(&shop().await, &[("server.max_body_mb", "1")]).await;
    sluice.get("/v1/nothing").await.problem(404, "not_found");
    let wrong_method = sluice.get("/v1/retrieve").await;
    wrong_method.problem(405, "method_not_allowed");
    assert_eq!(wrong_method.headers["allow"], "POST");

    let over = vec![b' '; (1 << 20) + 1];
    let in_chunks = reqwest::Body::wrap_stream(futures::stream::iter([Ok::<_, std::io::Error>(over.clone())]));
    for body in [over.into(), in_chunks] {
        assert!(
            send(sluice.request("/v1/retrieve").body(body)).await.problem(413, "too_large").contains("max_body_mb")
        );
    }
}

#[tokio::test]
async fn other_sites_pages_and_names_are_kept_out() {
    let sluice = Sluice::start(&shop().await, &[("server.allowed_origins", "https://tools.example.test/")]).await;
    let ask = async |name, value| sluice.post_with(&[(name, value)], "/v1/tree", json!({"repo": "acme/shop"})).await;
    for origin in ["https://evil.example.test", "null", "http://127.0.0.1:1"] {
        assert!(ask("origin", origin).await.problem(403, "forbidden").contains("Origin"));
    }
    assert!(ask("host", "evil.example.test").await.problem(403, "forbidden").contains("Host"));
    ask("origin", &sluice.url).await.ok();
    ask("host", "localhost:9").await.ok();
    let listed = ask("origin", "https://tools.example.test").await;
    assert_eq!(
        (listed.status, &listed.headers["access-control-allow-origin"]),
        (200, &"https://tools.example.test".parse().unwrap())
    );
}

#[tokio::test]
async fn a_plain_request_id_is_kept_and_an_odd_one_replaced() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    for (id, kept) in [("job-17", true), ("a\" level=ERROR", false)] {
        let reply = sluice.post_with(&[("x-request-id", id)], "/v1/tree", json!({})).await;
        assert_eq!(reply.headers["x-request-id"] == id, kept);
    }
}

#[tokio::test]
async fn json_logs_give_each_upstream_calls_latency_and_retries() {
    let github = shop().await;
    github.fail("/graphql", 1, Fault::Status(502));
    let sluice = Sluice::spawn(&github, &[("log.format", "json")]).await;
    sluice
        .post_with(&[("x-request-id", "r1")], "/v1/retrieve", json!({"query": "coupon", "sources": "issues"}))
        .await
        .ok();
    let lines: Vec<serde_json::Value> = sluice.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let call = lines.iter().find(|line| line["service"] == "github").unwrap();
    assert!(call["retries"] == 1 && call["latency_ms"].is_u64() && call["span"]["id"] == "r1", "{call}");
}

/// Dashboards and alerts are written against these names and labels.
#[tokio::test]
async fn metrics_keep_their_names() {
    let github = shop().await;
    github.fail("/graphql", 1, Fault::Status(502));
    let sluice = Sluice::start(&github, &[]).await;
    for gate in ["inbound", "build", "github", "llm", "http", "cpu"] {
        assert!(sluice.get("/metrics").await.text.contains(&format!("sluice_queue_depth{{gate=\"{gate}\"}} 0")));
    }
    sluice.post("/v1/retrieve", json!({"query": "coupon"})).await.ok();
    let (text, value) = (sluice.get("/metrics").await.text, regex::Regex::new(r#"="[^"]*"| .*"#).unwrap());
    let names = text.lines().filter(|line| line.starts_with("sluice_")).map(|line| value.replace_all(line, ""));
    insta::assert_snapshot!(Vec::from_iter(BTreeSet::from_iter(names)).join("\n"));
}

#[tokio::test]
async fn long_replies_are_compressed_and_refusals_are_not() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    let client = reqwest::Client::builder().no_proxy().no_gzip().tls_certs_only([]).build().unwrap();
    for (path, is_compressed) in [("/openapi.json", true), ("/nowhere", false)] {
        let reply = send(client.get(format!("{}{path}", sluice.url)).header("accept-encoding", "gzip")).await;
        assert_eq!(reply.headers.contains_key("content-encoding"), is_compressed, "{path}");
    }
}

#[tokio::test]
async fn every_jobs_end_is_counted_and_logged_whichever_way_it_came() {
    let github = shop().await;
    github.fail("/graphql", usize::MAX, Fault::Status(502));
    github.fail("/search", usize::MAX, Fault::Status(502));
    let sluice = Sluice::spawn(&github, &[]).await;
    let partial = r#"sluice_outcomes_total{job="retrieve",outcome="partial",reason="upstream_error"}"#;
    assert!(sluice.get("/metrics").await.text.contains(&format!("{partial} 0")));

    let question = json!({"query": "coupon", "repos": "acme/shop"});
    let params = json!({"name": "retrieve", "arguments": question});
    sluice.post("/v1/retrieve", question).await.ok();
    sluice.post("/mcp", json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})).await.ok();
    sluice.post("/dify/retrieval", json!({"knowledge_id": "acme/shop", "query": "coupon"})).await.ok();
    assert_eq!(sluice.metric(partial).await, 3.0);
    assert_eq!(sluice.log().matches(r#"outcome="partial""#).count(), 3, "{}", sluice.log());
}

#[tokio::test]
async fn a_whole_number_with_a_point_is_a_deadline_and_errors_quote_little() {
    let github = shop().await;
    github.fail("/repos", usize::MAX, Fault::Hang);
    let sluice = Sluice::start(&github, &[("server.deadline_ms", "600000")]).await;
    sluice.post("/v1/tree", json!({"repo": "acme/shop", "deadline_ms": 300.0})).await.problem(504, "deadline_exceeded");
    let long = "x".repeat(1 << 20);
    for body in [json!({&long: 1}), json!({"depth": long}), json!({"repo": format!("local:{}", &long[..2000])})] {
        let reply = sluice.post("/v1/tree", body).await;
        assert!([400, 404].contains(&reply.status) && reply.text.len() < 2200, "{}", reply.text.len());
    }
    let dense = format!(r#"{{"repo": [{}0]}}"#, r#"{"":0},"#.repeat(100_000));
    for route in ["/v1/tree", "/mcp", "/dify/retrieval"] {
        assert_eq!(send(sluice.request(route).body(dense.clone())).await.status, 413, "{route}");
    }
}
