//! Starts Sluice, in this process or as the real binary, and calls it over HTTP.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use reqwest::RequestBuilder;
use serde_json::Value;
use sluice::internal::{Server, Services, Settings, load};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use crate::fake::github::FakeGitHub;

/// The service's own GitHub token, unless a test takes it away.
pub const SERVICE_TOKEN: &str = "service-token";

pub struct Sluice {
    pub url: String,
    client: reqwest::Client,
    folder: TempDir,
    process: Option<Child>,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the text is not JSON.
    pub body: Value,
}

/// Loopback only, a cache of its own, quick retries and time for a busy machine. An empty value unsets a variable.
fn environment(github: &FakeGitHub, folder: &Path, overrides: &[(&str, &str)]) -> HashMap<String, String> {
    let cache = folder.join("cache").display().to_string();
    let usual = [
        ("server.listen", "127.0.0.1:0"),
        ("server.deadline_ms", "60000"),
        ("github.api_url", &github.url),
        ("github.token", SERVICE_TOKEN),
        ("http.retry_delay_ms", "5"),
        ("cache.dir", &cache),
    ];
    let variable = |key: &str| {
        let is_setting = key.starts_with(char::is_lowercase);
        if is_setting { format!("SLUICE_{}", key.replace('.', "__").to_uppercase()) } else { key.to_owned() }
    };
    usual.iter().chain(overrides).map(|(key, value)| (variable(key), value.to_string())).collect()
}

/// `overrides` are settings by their dotted keys, or other variables by their upper-case names.
pub fn settings(github: &FakeGitHub, folder: &Path, overrides: &[(&str, &str)]) -> Settings {
    load(None, environment(github, folder, overrides), &[]).unwrap()
}

/// The real binary, with nothing of this machine's environment.
pub fn command(github: &FakeGitHub, folder: &Path, overrides: &[(&str, &str)]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_sluice"));
    command.env_clear().envs(environment(github, folder, overrides)).stdin(Stdio::null()).kill_on_drop(true);
    command
}

impl Sluice {
    pub async fn start(github: &FakeGitHub, overrides: &[(&str, &str)]) -> Self {
        Self::start_with_services(github, overrides).await.0
    }

    pub async fn start_with_services(github: &FakeGitHub, overrides: &[(&str, &str)]) -> (Self, Arc<Services>) {
        // As `serve` does. Tests of overload hold hundreds of connections each.
        rlimit::increase_nofile_limit(u64::MAX).unwrap();
        let folder = TempDir::new().unwrap();
        let services = Services::start(settings(github, folder.path(), overrides)).await.unwrap();
        // As `serve` does, so that no request's deadline pays for it.
        tokio::task::spawn_blocking(sluice::internal::tokens::load).await.unwrap();
        if !services.settings.repos.is_empty() {
            services.watcher.start();
        }
        let server = Server::bind(services.clone()).unwrap();
        let url = format!("http://{}", server.address());
        tokio::spawn(server.run(std::future::pending()));
        (Self::at(url, folder, None), services)
    }

    /// As a process of its own, for tests of signals, logs and proxy variables.
    pub async fn spawn(github: &FakeGitHub, overrides: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        Self::spawn_as(command(github, folder.path(), overrides), folder).await
    }

    /// Any command that becomes the binary, such as a shell that sets limits first.
    pub async fn spawn_as(mut command: Command, folder: TempDir) -> Self {
        let log = std::fs::File::create(folder.path().join("log")).unwrap();
        let process = command.arg("serve").stderr(log).spawn().unwrap();
        let mut sluice = Self::at(String::new(), folder, Some(process));
        let address = regex::Regex::new(r"listening on (http://[0-9.:]+)").unwrap();
        eventually("it listens", async || address.is_match(&sluice.log())).await;
        sluice.url = address.captures(&sluice.log()).unwrap()[1].into();
        sluice
    }

    fn at(url: String, folder: TempDir, process: Option<Child>) -> Self {
        Self { url, client: reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap(), folder, process }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    pub async fn signal(&self, name: &str) {
        signal(self.process.as_ref().unwrap(), name).await;
    }

    pub async fn exit_code(&mut self) -> Option<i32> {
        self.process.as_mut().unwrap().wait().await.unwrap().code()
    }

    pub fn request(&self, path: &str) -> RequestBuilder {
        self.client.post(format!("{}{path}", self.url))
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        self.post_with(&[], path, body).await
    }

    /// For a reply that is cut short by its deadline. Only half a second is kept for it, which a busy machine can take.
    pub async fn post_until_deadline(&self, path: &str, body: Value) -> Reply {
        let first = self.post(path, body.clone()).await;
        if first.status == 504 { self.post(path, body).await } else { first }
    }

    pub async fn post_with(&self, headers: &[(&str, &str)], path: &str, body: Value) -> Reply {
        send(
            headers.iter().fold(self.request(path), |request, (name, value)| request.header(*name, *value)).json(&body),
        )
        .await
    }

    pub async fn get(&self, path: &str) -> Reply {
        send(self.client.get(format!("{}{path}", self.url))).await
    }

    pub async fn metric(&self, start: &str) -> f64 {
        sum_of(&self.get("/metrics").await.text, start)
    }

    pub async fn until_idle(&self) {
        let busy = async || self.metric("sluice_in_flight").await + self.metric("sluice_queue_depth").await;
        eventually("every gauge is 0", async || busy().await == 0.0).await;
    }
}

/// Of the samples that start with this, such as `sluice_in_flight{gate="http"}` or `sluice_in_flight`.
pub fn sum_of(metrics: &str, start: &str) -> f64 {
    let samples = metrics.lines().filter(|line| line.starts_with(start));
    samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

pub async fn signal(process: &Child, name: &str) {
    let kill = format!("kill -{name} {}", process.id().unwrap());
    assert!(Command::new("sh").args(["-c", &kill]).status().await.unwrap().success());
}

pub async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    let text = response.text().await.unwrap();
    Reply { status, headers, body: serde_json::from_str(&text).unwrap_or_default(), text }
}

/// Waits for a state, without assuming how fast the machine is.
pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    for _ in 0..4500 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("gave up waiting until {what}");
}

impl Reply {
    /// The body of a 200.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.body
    }

    /// Checks that it is this problem, and gives its detail.
    #[track_caller]
    pub fn problem(&self, status: u16, code: &str) -> &str {
        assert_eq!((self.status, self.body["code"].as_str()), (status, Some(code)), "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        assert!(self.headers.contains_key("x-request-id"));
        assert!(!matches!(status, 429 | 503) || self.headers.contains_key("retry-after"));
        self.body["detail"].as_str().unwrap()
    }
}

/// One string field of each item of a list.
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap_or_default()).collect()
}

/// A folder with these files in it.
pub fn folder<T: AsRef<[u8]>>(files: &[(&str, T)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (path, bytes) in files {
        let path = folder.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }
    folder
}

pub const CART: &str = "import math\n\n\ndef add_item(cart, item):\n    cart.append(item)\n\n\n\
    def apply_discount(cart, coupon):\n    \"\"\"Lower the total by the coupon's discount.\"\"\"\n    \
    return math.floor(sum(cart) * coupon.rate)\n";

/// A GitHub with one public repository, `acme/shop`, which has code, a README and an issue about discounts.
pub async fn shop() -> FakeGitHub {
    let github = FakeGitHub::start().await;
    let readme = "# Shop\n\nA shopping cart. A coupon gives a discount.\n";
    github.push(
        "acme/shop",
        &[("src/cart.py", CART), ("src/ship.py", "def ship(parcel):\n    pass\n"), ("README.md", readme)],
    );
    github.edit("acme/shop", |repo| {
        repo.open_issue("Coupon discount is rounded down", Some("The total is a cent short."), &["It uses floor."]);
    });
    github
}
