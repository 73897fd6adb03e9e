//! Search by meaning, against a server whose model knows a few synonyms.

mod local;
mod storage;

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::web::{Call, FakeWeb};
use crate::harness::{CART, Sluice, each, eventually, shop};
use crate::open_questions::ask_until_in_time;

/// A text's vector counts its words of each.
const SUBJECTS: [&[&str]; 4] = [
    &["discount", "coupon", "cheaper", "voucher"],
    &["ship", "parcel", "courier"],
    &["request", "failed"],
    &["zeppelin", "airborne"],
];
/// Shares no word with the shop.
pub const PLAIN: &str = "make it cheaper using a voucher";

fn inputs(call: &Call) -> Vec<String> {
    serde_json::from_value(call.body["input"].clone()).unwrap()
}

/// In reverse, because only `index` says which is which.
fn embeddings(call: &Call, subjects: [&[&str]; 4]) -> (u16, Value) {
    let vector = |text: &str| subjects.map(|words| words.iter().map(|word| text.matches(word).count()).sum::<usize>());
    let data =
        inputs(call).into_iter().enumerate().map(|(index, text)| json!({"index": index, "embedding": vector(&text)}));
    (200, json!({"data": data.rev().collect::<Value>()}))
}

pub async fn server() -> FakeWeb {
    FakeWeb::start(|call| embeddings(call, SUBJECTS)).await
}

async fn start(github: &FakeGitHub, server: &FakeWeb, more: &[(&str, &str)]) -> Sluice {
    Sluice::start(github, &[&[("embed.provider", "compatible"), ("embed.base_url", &server.url)], more].concat()).await
}

async fn ask_of(sluice: &Sluice, repos: &[&str], query: &str) -> Value {
    sluice
        .post("/v1/retrieve", json!({"query": query, "repos": repos, "sources": ["code"], "explain": true}))
        .await
        .ok()
}

async fn ask(sluice: &Sluice, query: &str) -> Value {
    ask_of(sluice, &["acme/shop"], query).await
}

fn share(reply: &Value) -> Option<f64> {
    reply["sources"]["code"]["snapshots"][0]["embedded"].as_f64()
}

async fn until_embedded(sluice: &Sluice, repo: &str) {
    eventually("it is embedded", async || share(&ask_of(sluice, &[repo], "some_name").await) == Some(1.0)).await;
}

/// The first line of each passage that was sent since the last look.
fn headings(server: &FakeWeb) -> Vec<String> {
    let texts = server.take_calls().into_iter().flat_map(|call| inputs(&call));
    texts.filter_map(|text| Some(text.split_once('\n')?.0.to_owned())).collect()
}

#[tokio::test]
async fn without_a_model_a_poor_match_names_the_flag() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    let reply = ask(&sluice, PLAIN).await;
    assert_eq!((reply["outcome"].as_str(), share(&reply)), (Some("no_hit"), None));
    assert!(reply["detail"].as_str().unwrap().contains("--embed"));
    assert!(ask(&sluice, &format!("Too dear\n\n{PLAIN}")).await["detail"].as_str().unwrap().contains("--embed"));
    for query in ["apply_discount", "no_such_name"] {
        assert_eq!(ask(&sluice, query).await["detail"], Value::Null);
    }
}

#[tokio::test]
async fn without_code_search_meaning_offers_no_unrelated_snapshot() {
    let (github, server) = (shop().await, server().await);
    github.push("some/band", &[("README.md", "We need a xylophonist.\n")]);
    github.fail("/search/code", usize::MAX, Fault::Status(410));
    let (sluice, query) = (start(&github, &server, &[]).await, "make the xylophonist cheaper using a voucher");
    until_embedded(&sluice, "acme/shop").await;
    assert!(
        each(&ask_of(&sluice, &["acme/shop", "some/band"], query).await["contexts"], "repo").contains(&"acme/shop")
    );
    let reply = ask_until_in_time(&sluice, json!({"query": query, "sources": "code"})).await.ok();
    assert_eq!(each(&reply["contexts"], "repo"), ["some/band"]);
}

#[tokio::test]
async fn meaning_finds_what_words_cannot_and_leaves_the_rest_alone() {
    let (github, server) = (shop().await, server().await);
    let (sluice, by_words) = (start(&github, &server, &[]).await, Sluice::start(&github, &[]).await);
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(headings(&server), ["src/cart", "src/ship", "README"], "source goes first");

    let report = format!("{PLAIN}\n\n{}", ('a'..='z').map(|letter| format!("symptom{letter} ")).collect::<String>());
    for query in ["apply_discount", "apply the coupon discount to the cart", "cheaper_voucher", &report] {
        assert_eq!(ask(&sluice, query).await["contexts"], ask(&by_words, query).await["contexts"], "{query}");
    }
    assert_eq!(server.take_calls().len(), 0);

    let reply = ask(&sluice, PLAIN).await;
    assert_eq!(
        (reply["outcome"].as_str(), each(&reply["contexts"], "path")),
        (Some("ok"), vec!["src/cart.py", "README.md"])
    );
    assert!(reply["contexts"][0]["signals"]["meaning"].as_f64().unwrap() > 0.0);
    assert_eq!(each(&ask(&sluice, "courier").await["contexts"], "path"), ["src/ship.py"]);
    assert_eq!(ask(&sluice, "an airborne zeppelin").await["outcome"], "no_hit");
    let filtered = json!({"query": PLAIN, "repos": ["acme/shop"], "sources": ["code"], "paths": ["*.md"]});
    assert_eq!(each(&sluice.post("/v1/retrieve", filtered).await.ok()["contexts"], "path"), ["README.md"]);
}

#[tokio::test]
async fn a_good_match_in_one_repository_closes_the_gate_for_all() {
    let (github, server) = (shop().await, server().await);
    github.push(
        "acme/post",
        &[("voucher.py", "def cheaper_voucher():\n    \"\"\"Make it cheaper using a voucher.\"\"\"\n")],
    );
    let sluice = start(&github, &server, &[]).await;
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(each(&ask_of(&sluice, &["acme/shop", "acme/post"], PLAIN).await["contexts"], "path"), ["voucher.py"]);
}

#[tokio::test]
async fn words_answer_while_the_model_fails_and_the_reply_says_so() {
    let (github, status) = (shop().await, Arc::new(AtomicU16::new(503)));
    let now = status.clone();
    let server = FakeWeb::start(move |call| (now.load(Relaxed), embeddings(call, SUBJECTS).1)).await;
    let sluice = start(&github, &server, &[]).await;
    let is_missing = |reply: &Value| reply["detail"].as_str().is_some_and(|it| it.contains("meaning is missing"));

    let first = ask(&sluice, PLAIN).await;
    assert_eq!((first["outcome"].as_str(), share(&first)), (Some("partial"), Some(0.0)));
    eventually("it is told", async || is_missing(&ask(&sluice, PLAIN).await)).await;
    let reply = ask(&sluice, "apply_discount").await;
    assert!(reply["outcome"] == "ok" && is_missing(&reply), "{reply}");

    status.store(200, Relaxed);
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(ask(&sluice, PLAIN).await["outcome"], "ok");

    status.store(401, Relaxed);
    let reply = ask(&sluice, "could a courier bring my parcel tomorrow morning or later").await;
    assert!(reply["reason"] == "permission_denied" && is_missing(&reply), "{reply}");
    assert_eq!(each(&reply["contexts"], "path"), ["src/ship.py"]);
}

#[tokio::test]
async fn the_server_hears_only_masked_text_within_the_limits_that_it_shows() {
    let (github, token) = (FakeGitHub::start().await, format!("ghp_{}", "a1B2".repeat(9)));
    let long = format!("def coupon():\n{}", "    total = total + 1\n".repeat(60));
    github.push("acme/shop", &[("a.py", format!("key = '{token}'\n")), ("b.py", long), ("c.py", CART.into())]);
    let server = FakeWeb::start(|call| match inputs(call) {
        texts if texts.len() > 2 => (413, json!({"message": "batch size 3 > maximum allowed batch size 2"})),
        texts if texts.iter().any(|text| text.len() > 900) => (500, json!({"error": "input is too large to process"})),
        _ => embeddings(call, SUBJECTS),
    })
    .await;
    let more = [("embed.api_key", "embed-key"), ("embed.model", "small"), ("embed.query_prefix", "query:")];
    let sluice = start(&github, &server, &more).await;
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(ask(&sluice, &format!("{PLAIN} {token}")).await["outcome"], "ok");
    let calls = server.take_calls();
    assert!(inputs(calls.last().unwrap())[0].starts_with("query:make it"));
    for Call { path, headers, body, .. } in calls {
        assert!(path == "/v1/embeddings" && headers["authorization"] == "Bearer embed-key" && body["model"] == "small");
        assert!(!body.to_string().contains("a1B2"), "{body}");
    }
}
