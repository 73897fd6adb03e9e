//! The real binary with its default limits, a GitHub that answers in 80 ms, and a model that answers in 300.

use std::process::Stdio;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::{StreamExt, stream};
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

use crate::fake::github::FakeGitHub;
use crate::fake::model::{FakeModel, say};
use crate::fake::pulls::FakePull;
use crate::fake::world::{Files, files};
use crate::harness::{command, eventually, sum_of};
use crate::load::Answer;
use crate::number;
use crate::process::{Process, output, run_on};
use crate::work::{Body, LARGE, NEW_REPOS, SMALL_REPOS, Work, new, readme, small, source};

const KEYS: &str = r#"[{"name": "noisy", "key": "noisy", "share": 0.1}, {"name": "quiet", "key": "quiet"},
    {"name": "whole", "key": "whole"}]"#;
const MAX_WAIT: Duration = Duration::from_secs(600);

static CORES: LazyLock<usize> = LazyLock::new(|| std::thread::available_parallelism().unwrap().get());

pub struct Scene {
    pub github: FakeGitHub,
    model: FakeModel,
    client: Client,
    /// For the quiet key and the probes. A connection is served by the thread that opened it.
    quiet_client: Client,
    url: String,
    pub process: Process,
    asked: AtomicUsize,
    folder: TempDir,
}

/// Those that the service may use. The load has the rest, or shares them all.
#[derive(Clone, Copy, PartialEq)]
pub enum Cores {
    All,
    Half,
}

fn project(seed: usize, count: usize, functions: usize) -> Files {
    let texts: Vec<_> = (0..count).map(|n| (format!("src/m{n}.py"), source(seed * 100_000 + n, functions))).collect();
    let texts = texts.iter().map(|(path, text)| (path.as_str(), text.clone()));
    files(&texts.chain([("README.md", readme())]).collect::<Vec<_>>())
}

impl Scene {
    /// With the large and the small repositories indexed.
    pub async fn start(cores: Cores, overrides: &[(&str, &str)]) -> Self {
        let (scene, size) = (Self::cold(cores, overrides).await, number("FILES", 1500));
        let mut repos = vec![(LARGE.to_owned(), size)];
        repos.extend((0..SMALL_REPOS).map(|n| (small(n), size / 100)));
        for (seed, (name, size)) in repos.into_iter().enumerate() {
            scene.github.edit(&name, |repo| repo.push("main", project(seed, size, 80)));
            let grep = serde_json::json!({"repo": name, "pattern": "x", "deadline_ms": MAX_WAIT.as_millis() as u64});
            assert!(answer(scene.request("whole", "/v1/grep").json(&grep)).await.is_whole());
        }
        for n in 0..NEW_REPOS {
            // With no README, so that no open question finds it.
            scene.github.push(&new(n), &[("a.py", source(n, size))]);
        }
        FakePull::open(&scene.github, project(30, size / 25, 20), project(31, size / 25, 20));
        scene
    }

    pub async fn cold(cores: Cores, overrides: &[(&str, &str)]) -> Self {
        let github = FakeGitHub::start().await;
        github.edit("acme/found", |repo| repo.push("main", project(40, 5, 20)));
        github.world().latency = Duration::from_millis(80);
        Self::on(github, cores, overrides).await
    }

    pub async fn on(github: FakeGitHub, cores: Cores, overrides: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let model =
            FakeModel::start(|call| say(if call.has("Why") { "See [1]." } else { r#"{"findings": []}"# })).await;
        model.desk().latency = Duration::from_millis(300);
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let settings =
            model.settings(&[&[("server.listen", address.as_str()), ("auth.keys", KEYS)], overrides].concat());
        let mut serve = command(&github, folder.path(), &settings);
        let half = if cores == Cores::Half { *CORES / 2 } else { 0 };
        // The service inherits the first choice.
        run_on(0..if half > 0 { half } else { *CORES });
        let process = Process(serve.arg("serve").stderr(Stdio::null()).spawn().unwrap());
        run_on(half..*CORES);
        // The service closes a connection that has been idle for ten seconds.
        let client = || Client::builder().no_proxy().tls_certs_only([]).pool_idle_timeout(Duration::from_secs(2));
        let [client, quiet_client] = [client(), client()].map(|client| client.build().unwrap());
        let (url, asked) = (format!("http://{address}"), AtomicUsize::new(0));
        let scene = Self { github, model, client, quiet_client, url, process, asked, folder };
        eventually("it listens", async || scene.probe().await.is_whole()).await;
        scene
    }

    pub fn push_to_small(&self, number: usize) {
        self.github.edit(&small(0), |repo| repo.push("main", project(50 + number, 15, 80)));
    }

    pub fn ask(&self, key: &str, work: &Work, deadline: Option<Duration>) -> impl Future<Output = Answer> + use<> {
        let (request, n) = (self.request(key, work.path), self.asked.fetch_add(1, Relaxed));
        answer(match work.body {
            Body::Json(make) => {
                let mut body = make(n);
                body["deadline_ms"] = deadline.map(|deadline| deadline.as_millis() as u64).into();
                request.json(&body)
            }
            Body::Same(bytes) => request.body(Bytes::clone(bytes)),
            Body::Abandoned(make) => request.json(&make(n)).timeout(Duration::from_secs(1)),
            Body::Stalled => {
                let start = stream::iter([std::io::Result::Ok(vec![b' '; 1 << 20])]);
                request.body(reqwest::Body::wrap_stream(start.chain(stream::pending())))
            }
        })
    }

    pub fn probe(&self) -> impl Future<Output = Answer> + use<> {
        answer(self.quiet_client.get(format!("{}/healthz", self.url)).timeout(MAX_WAIT))
    }

    /// Gives how long it took until every gauge of a gate was 0.
    pub async fn until_idle(&self) -> Duration {
        let began = Instant::now();
        loop {
            let text = self.metrics().await;
            let is_gauge = |line: &&str| line.starts_with("sluice_in_flight") || line.starts_with("sluice_queue_depth");
            let busy: Vec<_> = text.lines().filter(is_gauge).filter(|line| !line.ends_with(" 0")).collect();
            if busy.is_empty() {
                drop((self.github.take_calls(), self.model.take_calls()));
                return began.elapsed();
            }
            assert!(began.elapsed() < MAX_WAIT, "{busy:?}");
            sleep(Duration::from_millis(100)).await;
        }
    }

    pub async fn metric(&self, start: &str) -> f64 {
        sum_of(&self.metrics().await, start)
    }

    pub fn disk_bytes(&self) -> f64 {
        let du = output(std::process::Command::new("du").arg("-sB1").arg(self.folder.path()));
        du.split_whitespace().next().unwrap().parse().unwrap()
    }

    async fn metrics(&self) -> String {
        let reply = self.client.get(format!("{}/metrics", self.url)).send().await.expect("the service lives");
        reply.text().await.unwrap()
    }

    pub fn request(&self, key: &str, path: &str) -> RequestBuilder {
        let client = if key == "quiet" { &self.quiet_client } else { &self.client };
        client.post(format!("{}{path}", self.url)).bearer_auth(key).timeout(MAX_WAIT)
    }
}

/// What is read of a reply or a context. Reading it all would take the load more CPU than the service took to write it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Verdict {
    outcome: Value,
    reason: Value,
    code: Value,
    error: Value,
    source: Value,
    contexts: Vec<Verdict>,
}

async fn answer(request: RequestBuilder) -> Answer {
    let began = Instant::now();
    let bytes = async { request.send().await?.bytes().await }.await;
    let ended = Instant::now();
    let body: Verdict = serde_json::from_slice(bytes.as_deref().unwrap_or_default()).unwrap_or_default();
    let words = [&body.outcome, &body.reason, &body.code, &body.error["data"]["code"]];
    let end = match (&bytes, words.into_iter().filter_map(Value::as_str).collect::<Vec<_>>()) {
        (Err(_), _) => "no reply".into(),
        (Ok(bytes), words) if words.is_empty() => String::from_utf8_lossy(&bytes[..bytes.len().min(40)]).trim().into(),
        (_, words) => words.join(" "),
    };
    let has_code = body.contexts.iter().any(|context| context.source == "code");
    Answer { end, has_code, began, ended }
}
