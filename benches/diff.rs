//! `POST /v1/diff` against `git diff` on the same files, and `/healthz` while the diffs run.
//!
//! Both sides pay for what a caller would: Sluice for HTTP and JSON, git for starting a process. Runs alternate, so a
//! busy machine slows both. Run it with `cargo bench --bench diff`.

use std::process::Command;
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::future::join_all;
use reqwest::Client;
use serde_json::{Value, json};
use sluice::internal::{Server, Services, load};

const LINES: usize = 20_000;
const RUNS: usize = 15;
const MOST_TIMES_GIT: f64 = 10.0;
const BUSY_CALLERS: usize = 8;
const PROBES: usize = 300;

struct Case {
    name: &'static str,
    base: String,
    head: String,
    /// Whether the benchmark fails if this case is too slow.
    is_bounded: bool,
}

struct Sluice {
    client: Client,
    url: String,
}

fn cases() -> Vec<Case> {
    let text = |line: &mut dyn FnMut(usize) -> String| (0..LINES).map(line).collect::<String>();
    let code = |n: usize, changed: bool| match n % 10 {
        0 => format!("def step_{n}(value):\n"),
        _ => format!("    value = compute(value, {n}) {} 1\n", if changed { '-' } else { '+' }),
    };
    let mut random = fastrand::Rng::with_seed(1);
    let mut noise = || text(&mut |_| format!("x = {}\n", random.u8(..50)));
    let base = text(&mut |n| code(n, false));
    let case = |name, base, head, is_bounded| Case { name, base, head, is_bounded };
    vec![
        case("every second line changed", base.clone(), text(&mut |n| code(n, n % 2 == 1)), true),
        case("every 100th line changed, analysed", base, text(&mut |n| code(n, n % 100 == 1)), false),
        case("unrelated, of 50 distinct lines", noise(), noise(), false),
    ]
}

impl Sluice {
    async fn diff(&self, body: &Bytes) -> Bytes {
        let request = self.client.post(format!("{}/v1/diff", self.url)).header("content-type", "application/json");
        request.body(body.clone()).send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap()
    }

    /// The median and the 99th percentile, in milliseconds.
    async fn health(&self) -> (f64, f64) {
        let mut times = Vec::new();
        for _ in 0..PROBES {
            let started = Instant::now();
            self.client.get(format!("{}/healthz", self.url)).send().await.unwrap().error_for_status().unwrap();
            times.push(started.elapsed());
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        (percentile(&mut times, 50), percentile(&mut times, 99))
    }
}

fn percentile(times: &mut [Duration], percent: usize) -> f64 {
    times.sort();
    times[times.len() * percent / 100].as_secs_f64() * 1000.0
}

fn body(case: &Case) -> Bytes {
    json!({"path": "steps.py", "base": case.base, "head": case.head}).to_string().into()
}

#[tokio::main]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let flags = [("server.listen", "127.0.0.1:0"), ("cache.dir", folder.path().to_str().unwrap())];
    let settings = load(None, [], &flags.map(|(key, value)| (key.to_owned(), value.to_owned()))).unwrap();
    let server = Server::bind(Services::start(settings).await.unwrap()).unwrap();
    let client = Client::builder().no_proxy().no_gzip().build().unwrap();
    let sluice = Sluice { client, url: format!("http://{}", server.address()) };
    tokio::spawn(server.run(std::future::pending()));

    let cases = cases();
    println!(
        "{:<36} {:>9} {:>9} {:>6} {:>12}",
        format!("{LINES} lines"),
        "sluice ms",
        "git ms",
        "ratio",
        "lines added"
    );
    for case in &cases {
        std::fs::write(folder.path().join("base"), &case.base).unwrap();
        std::fs::write(folder.path().join("head"), &case.head).unwrap();
        let (body, mut ours, mut gits) = (body(case), Vec::new(), Vec::new());
        for _ in 0..RUNS {
            let started = Instant::now();
            sluice.diff(&body).await;
            ours.push(started.elapsed());
            let started = Instant::now();
            let git = Command::new("git").current_dir(&folder).args(["diff", "--no-index", "base", "head"]).output();
            gits.push(started.elapsed());
            assert_eq!(git.expect("git is installed").status.code(), Some(1));
        }
        let added = serde_json::from_slice::<Value>(&sluice.diff(&body).await).unwrap()["additions"].to_string();
        let (ours, git) = (percentile(&mut ours, 50), percentile(&mut gits, 50));
        println!("{:<36} {ours:>9.1} {git:>9.1} {:>6.1} {added:>12}", case.name, ours / git);
        assert!(!case.is_bounded || ours / git < MOST_TIMES_GIT);
    }

    let (idle, body) = (sluice.health().await, body(&cases[0]));
    let keep_asking = async |_| loop {
        sluice.diff(&body).await;
    };
    let busy = tokio::select! {
        health = sluice.health() => health,
        _ = join_all((0..BUSY_CALLERS).map(keep_asking)) => unreachable!("they never stop"),
    };
    println!(
        "/healthz ms, median and 99th percentile: idle {idle:.1?}, beside {BUSY_CALLERS} callers' diffs {busy:.1?}"
    );
}
