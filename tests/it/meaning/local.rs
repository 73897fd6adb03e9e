//! The model in the process: its download, its faults, and the commands that wait for it.

use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use http::{StatusCode, Uri};
use prost::encoding::{encode_varint, uint64};
use sha2::{Digest, Sha256};
use sluice::internal::{Caller, RequestContext, Vector};
use tempfile::TempDir;

use super::*;
use crate::fake::serve;
use crate::harness::{command, folder};

/// Each word, with the subject that it is about.
fn vocabulary() -> Vec<(&'static str, Option<usize>)> {
    let words = (0..).zip(SUBJECTS).flat_map(|(subject, words)| words.iter().map(move |word| (*word, Some(subject))));
    ["[UNK]", "[CLS]", "[SEP]"].map(|mark| (mark, None)).into_iter().chain(words).collect()
}

fn tokenizer() -> Vec<u8> {
    let vocab: serde_json::Map<_, _> =
        (0..).zip(vocabulary()).map(|(id, (word, _))| (word.into(), json!(id))).collect();
    json!({"normalizer": {"lowercase": true}, "model": {"type": "WordPiece", "vocab": vocab}}).to_string().into()
}

/// An ONNX graph of one step, which looks up each token's vector.
fn weights() -> Vec<u8> {
    let field = |tag: u64, bytes: &[u8]| {
        let mut start = Vec::new();
        [(tag << 3) | 2, bytes.len() as u64].into_iter().for_each(|number| encode_varint(number, &mut start));
        [&start, bytes].concat()
    };
    let number = |tag, value: usize| {
        let mut bytes = Vec::new();
        uint64::encode(tag, &(value as u64), &mut bytes);
        bytes
    };
    let rows = vocabulary().into_iter().flat_map(|(_, subject)| (0..4).map(move |at| f32::from(subject == Some(at))));
    let rows: Vec<_> = rows.flat_map(f32::to_le_bytes).collect();
    let table = [number(1, vocabulary().len()), number(1, 4), number(2, 1), field(8, b"table"), field(9, &rows)];
    let step = [field(1, b"table"), field(1, b"input_ids"), field(2, b"states"), field(4, b"Gather")];
    let ends = [field(11, &field(1, b"input_ids")), field(12, &field(1, b"states"))];
    let graph = [field(1, &step.concat()), field(5, &table.concat()), ends.concat()];
    [number(1, 8), field(8, &number(2, 13)), field(7, &graph.concat())].concat()
}

/// Redirects to the weights, as Hugging Face does. Their first download is cut, and their second is damaged.
async fn hub(downloads: Arc<AtomicUsize>) -> String {
    let answer = move |uri: Uri| async move {
        let tag = |bytes: &[u8]| format!("\"{}\"", hex::encode(Sha256::digest(bytes)));
        match uri.path().trim_start_matches("/mirror/Xenova/all-MiniLM-L6-v2/resolve/main/") {
            "tokenizer.json" => tokenizer().into_response(),
            "onnx/model.onnx" => {
                (StatusCode::FOUND, [("location", "/store".into()), ("x-linked-etag", tag(&weights()))]).into_response()
            }
            "/store" => match downloads.fetch_add(1, Relaxed) {
                0 => {
                    let parts = [Ok(weights()[..50].to_vec()), Err(std::io::Error::other("cut"))];
                    Response::new(Body::from_stream(futures::stream::iter(parts)))
                }
                1 => weights()[..50].to_vec().into_response(),
                _ => ([("etag", tag(b"the store's own"))], weights()).into_response(),
            },
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    };
    serve(axum::Router::new().fallback(answer)).await + "/mirror"
}

/// The exit code, and all that was printed.
async fn run(scratch: &Path, variables: &[(&str, &str)], arguments: &[&str]) -> (i32, String) {
    let ended = command(&shop().await, scratch, variables).args(arguments).output().await.unwrap();
    (ended.status.code().unwrap(), String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap())
}

const ASK: [&str; 7] = ["ask", PLAIN, "--embed", "-r", "acme/shop", "--source", "code"];

#[tokio::test]
async fn the_flag_downloads_a_whole_model_once_and_waits_for_it() {
    let (scratch, downloads) = (TempDir::new().unwrap(), Arc::<AtomicUsize>::default());
    let hub = hub(downloads.clone()).await;
    let (_, printed) = run(scratch.path(), &[("HF_ENDPOINT", &hub), ("http.attempts", "1")], &ASK).await;
    assert!(printed.contains("meaning is missing") && printed.contains("Hugging Face"), "{printed}");

    for name in ["", "sentence-transformers/all-MiniLM-L6-v2"] {
        let (code, printed) = run(scratch.path(), &[("HF_ENDPOINT", &hub), ("embed.model", name)], &ASK).await;
        assert!(code == 0 && printed.starts_with("[1] src/cart.py") && !printed.contains("note:"), "{printed}");
        assert_eq!(downloads.load(Relaxed), 3);
    }
}

#[tokio::test]
async fn check_names_what_is_wrong_with_a_model() {
    let (scratch, hub, server) = (TempDir::new().unwrap(), hub(Arc::default()).await, server().await);
    let whole = folder(&[("model.onnx", weights()), ("tokenizer.json", tokenizer())]);
    let cut = folder(&[("model.onnx", weights()[..50].to_vec()), ("tokenizer.json", tokenizer())]);
    let other = folder(&[("model.safetensors", ""), ("tokenizer.json", "")]);
    let [whole, cut, other] = [&whole, &cut, &other].map(|folder| folder.path().to_str().unwrap());
    for (model, words) in [
        (whole, "ok    embeddings: it gives vectors of 4 dimensions"),
        (cut, "FAIL  embeddings: `embed.model` cannot be used: `model.onnx`"),
        (other, "it has no `model.onnx`"),
        ("acme/none", "shows no `acme/none`"),
        ("./nowhere", "neither a folder nor a name"),
    ] {
        let ended = run(scratch.path(), &[("HF_ENDPOINT", &hub), ("embed.model", model)], &["check", "--embed"]).await;
        assert!(ended.1.contains(words), "{ended:?}");
    }
    let compatible = [("embed.provider", "compatible"), ("embed.base_url", &server.url)];
    assert!(run(scratch.path(), &compatible, &["check"]).await.1.contains("vectors of 4 dimensions"));
}

/// The reference is the model's own weights, in 32-bit floats, with sentence-transformers' tokens and pooling.
#[tokio::test]
#[ignore = "downloads the default model, from HF_ENDPOINT if that is set"]
async fn the_default_model_agrees_with_its_reference() {
    let hub = std::env::var("HF_ENDPOINT").unwrap_or_default();
    let settings = [("embed.provider", "local"), ("HF_ENDPOINT", &hub), ("http.timeout_ms", "300000")];
    let (sluice, services) = Sluice::start_with_services(&shop().await, &settings).await;
    let embedder = services.vectors.as_ref().unwrap().embedder();
    embedder.ready().await.unwrap();
    let references: Vec<(String, Vec<f32>)> = serde_json::from_str(include_str!("../../fixtures/minilm.json")).unwrap();
    let mut cosines = Vec::new();
    for (text, reference) in references {
        let cx = RequestContext::new(Caller::operator(), Duration::from_secs(60));
        let vector = embedder.question(&cx, &text.as_str().into()).await.unwrap();
        cosines.push(vector.similarity(Vector::of(&reference).unwrap().bytes()));
    }
    // The default's weights have 8 bits, which costs about 0.01.
    assert!(cosines.iter().all(|it| *it >= 0.98) && cosines.iter().sum::<f32>() / 3.0 >= 0.99, "{cosines:?}");
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(each(&ask(&sluice, "send packages through the post").await["contexts"], "path")[0], "src/ship.py");
}
