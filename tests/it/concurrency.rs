//! The gates under a burst, slow and vanishing callers, and shutdown.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::fake::github::Fault;
use crate::harness::{Sluice, eventually, shop};
use crate::retrieve::code_in;

pub fn question(n: usize) -> Value {
    json!({"query": format!("word{n}"), "sources": "issues", "deadline_ms": 60_000})
}

async fn connect(sluice: &Sluice, sending: &str) -> TcpStream {
    let mut stream = TcpStream::connect(sluice.url.trim_start_matches("http://")).await.unwrap();
    stream.write_all(sending.as_bytes()).await.unwrap();
    stream
}

async fn read_to_end(mut stream: TcpStream) -> String {
    let mut text = String::new();
    stream.read_to_string(&mut text).await.unwrap();
    text
}

#[tokio::test]
async fn a_burst_is_queued_then_shed_and_callers_who_hang_up_leave_nothing_behind() {
    let github = shop().await;
    github.fail("/", usize::MAX, Fault::Hang);
    let caps = [("server.max_concurrent", "8"), ("server.max_queued", "16"), ("http.max_concurrent", "3")];
    let sluice = Sluice::start(&github, &caps).await;
    let mut burst: FuturesUnordered<_> = (0..200).map(|n| sluice.post("/v1/retrieve", question(n))).collect();
    for _ in 0..176 {
        burst.next().await.unwrap().problem(503, "overloaded");
    }
    assert_eq!(sluice.metric(r#"sluice_in_flight{gate="inbound"}"#).await, 8.0);
    assert_eq!(sluice.metric(r#"sluice_queue_depth{gate="inbound"}"#).await, 16.0);
    assert_eq!(sluice.metric(r#"sluice_shed_total{gate="inbound",reason="queue_full"}"#).await, 176.0);
    let waiting = async || sluice.metric(r#"sluice_queue_depth{gate="http"}"#).await;
    eventually("three call and five wait", async || waiting().await == 5.0 && github.count("/") >= 3).await;
    assert_eq!(github.world().peak_concurrency, 3);
    // One gate for all routes, and none for the probes.
    sluice.post("/v1/tree", json!({"repo": "acme/shop"})).await.problem(503, "overloaded");
    assert_eq!(sluice.get("/healthz").await.status, 200);

    drop(burst);
    sluice.until_idle().await;
    github.mend();
    assert_eq!(sluice.post("/v1/retrieve", question(0)).await.ok()["outcome"], "no_hit");
}

#[tokio::test]
async fn time_in_the_queue_counts_towards_the_deadline() {
    let github = shop().await;
    github.fail("/", 1, Fault::Hang);
    let sluice = Sluice::start(&github, &[("server.max_concurrent", "1")]).await;
    let _busy = tokio::spawn(sluice.request("/v1/retrieve").json(&question(1)).send());
    eventually("the slot is taken", async || github.count("/") == 1).await;
    let reply = sluice.post("/v1/retrieve", json!({"query": "coupon", "deadline_ms": 100})).await;
    assert!(reply.problem(504, "deadline_exceeded").contains("inbound"));
}

#[tokio::test]
async fn a_slow_sender_holds_no_permit_and_is_cut_off() {
    let sluice =
        Sluice::start(&shop().await, &[("server.max_concurrent", "1"), ("server.read_timeout_ms", "1500")]).await;
    let half_a_body =
        connect(&sluice, "POST /v1/retrieve HTTP/1.1\r\nhost: localhost\r\ncontent-length: 99\r\n\r\n{").await;
    let half_a_header = connect(&sluice, "POST /v1/retr").await;
    assert_eq!(sluice.post("/v1/retrieve", question(1)).await.ok()["usage"]["queue_ms"], 0);
    assert!(read_to_end(half_a_body).await.contains("request_timeout"));
    assert!(!read_to_end(half_a_header).await.contains("200"));
}

#[tokio::test]
async fn slow_readers_hold_no_permit_and_only_so_much_memory() {
    let github = shop().await;
    github.push("acme/big", &[("big.txt", "0123456789\n".repeat(1_100_000))]);
    let limits = [
        ("server.max_concurrent", "1"),
        ("server.max_buffered_mb", "16"),
        ("snapshot.max_file_mb", "16"),
        ("server.write_timeout_ms", "300000"),
    ];
    let sluice = Sluice::start(&github, &limits).await;
    let big = json!({"repo": "acme/big", "path": "big.txt", "deadline_ms": 60_000});
    let head = format!("POST /v1/file HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}", big.to_string().len());
    let mut reader = connect(&sluice, &format!("{head}\r\n\r\n{big}")).await;
    reader.read_u8().await.unwrap();

    sluice.post("/v1/retrieve", question(1)).await.ok();
    assert!(sluice.post("/v1/file", big.clone()).await.problem(503, "overloaded").contains("max_buffered_mb"));
    drop(reader);
    eventually("there is room again", async || sluice.post("/v1/file", big.clone()).await.status == 200).await;
}

#[tokio::test]
async fn one_connection_too_many_is_told_so() {
    let sluice = Sluice::start(&shop().await, &[("server.max_connections", "2")]).await;
    let open = (connect(&sluice, "").await, connect(&sluice, "").await);
    assert!(sluice.get("/healthz").await.problem(503, "overloaded").contains("server.max_connections"));
    drop(open);
    eventually("there is room again", async || sluice.get("/healthz").await.status == 200).await;
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_fails_readiness_lets_admitted_work_finish_and_exits_0() {
    let github = shop().await;
    github.world().latency = Duration::from_millis(1500);
    let mut sluice = Sluice::spawn(&github, &[("server.drain_delay_ms", "4000")]).await;
    let stop = async {
        eventually("the request is admitted", async || github.count("/") > 0).await;
        sluice.signal("TERM").await;
        eventually("readiness fails", async || sluice.get("/readyz").await.status == 503).await;
    };
    let (reply, ()) = tokio::join!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")), stop);
    assert_eq!(reply.ok()["outcome"], "ok");
    assert_eq!(sluice.exit_code().await, Some(0));
}

#[cfg(unix)]
#[tokio::test]
async fn work_that_outlasts_the_drain_time_does_not_hold_up_the_exit() {
    let github = shop().await;
    github.fail("/", usize::MAX, Fault::Hang);
    let mut sluice = Sluice::spawn(&github, &[("server.drain_ms", "2000")]).await;
    let stuck = tokio::spawn(sluice.request("/v1/retrieve").json(&question(1)).send());
    eventually("the request is admitted", async || github.count("/") > 0).await;
    sluice.signal("TERM").await;
    assert_eq!(sluice.exit_code().await, Some(0));
    assert_eq!(stuck.await.unwrap().unwrap().status(), 503);
}
