//! How close an analysis comes to the ideal time: 200 batches through `/v1/analyze`, to a model with a fixed latency.
//!
//! `cargo bench --bench batches` prints each cap's time as a ratio to the ideal, and fails if a ratio is over 1.1 or a
//! cap is exceeded.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use axum::{Json, Router};
use serde_json::{Value, json};
use sluice::internal::{Server, Services, load, tokens};

const BATCHES: usize = 200;
const CAPS: [usize; 3] = [1, 10, 20];
const LATENCY: Duration = Duration::from_millis(300);
const WORST_RATIO: f64 = 1.1;

#[derive(Default)]
struct Load {
    calls: AtomicUsize,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

#[tokio::main]
async fn main() {
    tokens::load();
    println!("{BATCHES} batches, {LATENCY:?} a call\ncap  peak  ideal s  actual s  ratio");
    let mut worst = 0.0_f64;
    for cap in CAPS {
        let load = Arc::<Load>::default();
        let actual = analyze(cap, &serve_model(load.clone()).await).await.as_secs_f64();
        let (ideal, peak) = (LATENCY.as_secs_f64() * BATCHES.div_ceil(cap) as f64, load.peak.load(SeqCst));
        println!("{cap:3}  {peak:4}  {ideal:7.2}  {actual:8.2}  {:5.3}", actual / ideal);
        assert_eq!((peak, load.calls.load(SeqCst)), (cap, BATCHES));
        worst = worst.max(actual / ideal);
    }
    assert!(worst <= WORST_RATIO, "an analysis took {worst:.3} times the ideal");
}

async fn serve_model(load: Arc<Load>) -> String {
    let complete = move |_: Json<Value>| async move {
        load.calls.fetch_add(1, SeqCst);
        load.peak.fetch_max(load.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        tokio::time::sleep(LATENCY).await;
        load.in_flight.fetch_sub(1, SeqCst);
        Json(json!({"choices": [{"message": {"content": r#"{"findings": []}"#}, "finish_reason": "stop"}]}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async move { axum::serve(listener, Router::new().fallback(complete)).await });
    url
}

/// The job asks for all its batches at once, so that only the service's cap holds it back.
async fn analyze(cap: usize, model_url: &str) -> Duration {
    let cache = tempfile::tempdir().unwrap();
    let settings = [
        ("server.listen", "127.0.0.1:0"),
        ("cache.dir", cache.path().to_str().unwrap()),
        ("github.api_url", model_url),
        ("llm.provider", "compatible"),
        ("llm.model", "fixed-latency"),
        ("llm.base_url", model_url),
        ("llm.max_concurrent", &cap.to_string()),
    ]
    .map(|(key, value)| (key.to_owned(), value.to_owned()));
    let services = Services::start(load(None, [], &settings).unwrap()).await.unwrap();
    let server = Server::bind(services).unwrap();
    let url = format!("http://{}/v1/analyze", server.address());
    tokio::spawn(server.run(std::future::pending()));

    let file =
        |n| json!({"path": format!("{n}.py"), "content": format!("def f(x):\n    return x + {n}\n\n").repeat(10)});
    let files: Vec<_> = (0..BATCHES).map(file).collect();
    let request = json!({"prompt": "Find bugs.", "files": files, "max_concurrency": BATCHES});
    let request = reqwest::Client::builder().no_proxy().build().unwrap().post(url).json(&request);
    let began = Instant::now();
    let reply: Value = request.send().await.unwrap().json().await.unwrap();
    assert_eq!(reply["outcome"], "ok", "{}", reply["detail"]);
    began.elapsed()
}
