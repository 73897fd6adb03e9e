//! Patterns such as `acme/*`. What `on_both_engines!` names runs on tantivy, and with `.ci/opensearch` on a real OpenSearch.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::harness::{CART, Sluice, eventually};

macro_rules! on_both_engines {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn embedded() {
                super::$test(crate::company::Engine::Embedded).await;
            }

            #[tokio::test]
            #[ignore = "needs OpenSearch: run it under .ci/opensearch"]
            async fn opensearch() {
                super::$test(crate::company::Engine::opensearch()).await;
            }
        }
    )*};
}

mod embedded;
mod finding;
mod following;
mod isolation;
mod opensearch;

const PAY: &str = "import httpx\n\n\ndef charge_card(card, amount):\n    \"\"\"Retry a declined payment twice.\"\"\"\n    \
    return httpx.post(card.gateway, amount)\n";
const NEEDS: &str = "httpx==0.27\npydantic==2.9\n";

#[derive(Clone)]
pub enum Engine {
    Embedded,
    OpenSearch { url: String, name: String },
}

impl Engine {
    /// With an index of its own.
    fn opensearch() -> Self {
        let url = std::env::var("TEST_OPENSEARCH_URL").expect("run this test under .ci/opensearch");
        Self::OpenSearch { url, name: format!("test-{}", uuid::Uuid::new_v4().simple()) }
    }

    fn settings<'a>(&'a self, overrides: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        let mut settings = vec![("repos", "acme/*"), ("watch.poll_secs", "1"), ("auth.allowed_repos", "*")];
        if let Self::OpenSearch { url, name } = self {
            settings.extend([("index.url", url.as_str()), ("index.name", name)]);
        }
        [&settings, overrides].concat()
    }

    /// It watches `acme/*`, and polls every second.
    async fn start(&self, github: &FakeGitHub, overrides: &[(&str, &str)]) -> Sluice {
        Sluice::start(github, &self.settings(overrides)).await
    }

    async fn indexed(&self, github: &FakeGitHub, repos: usize) -> Sluice {
        let sluice = self.start(github, &[]).await;
        until_searched(&sluice, &[], repos).await;
        sluice
    }
}

/// Three repositories of one owner, two of which have the same requirements, and one of another.
async fn acme() -> FakeGitHub {
    let github = FakeGitHub::start().await;
    let readme = "# Billing\n\nRun it with make.\n";
    github.push("acme/billing", &[("pay/charge.py", PAY), ("requirements.txt", NEEDS), ("README.md", readme)]);
    github.push("acme/shop", &[("src/cart.py", CART), ("deploy/requirements.txt", NEEDS)]);
    github.push(
        "acme/web",
        &[("till.py", "from pay import charge_card\n\n\ndef buy(card):\n    charge_card(card, 5)\n")],
    );
    github.push("rival/billing", &[("pay/charge.py", PAY)]);
    github
}

async fn until_searched(sluice: &Sluice, headers: &[(&str, &str)], repos: usize) {
    eventually("every repository is searched", async || {
        let reply =
            sluice.post_with(headers, "/v1/grep", json!({"repo": "acme/*", "pattern": "unheard of"})).await.body;
        reply["coverage"] == json!({"repos": repos, "searched": repos}) && reply["outcome"] == "no_hit"
    })
    .await;
}

async fn ask(sluice: &Sluice, query: &str) -> Value {
    sluice.post("/v1/retrieve", json!({"query": query, "repos": ["acme/*"], "sources": ["code"]})).await.ok()
}

/// The places of the lines that hold it. A failure has none.
async fn grep(sluice: &Sluice, text: &str) -> Vec<String> {
    let reply = sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": text})).await;
    if reply.status == 200 { places(&reply.body["matches"]) } else { Vec::new() }
}

/// Each as `REPO PATH`.
fn places(list: &Value) -> Vec<String> {
    let place = |it: &Value| format!("{} {}", it["repo"].as_str().unwrap(), it["path"].as_str().unwrap());
    list.as_array().unwrap().iter().map(place).collect()
}
