//! The OpenAPI document: that it changes only on purpose, and that the service does what it says.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::fake::pulls::{FakePull, NUMBER, REPO, post};
use crate::fake::world::files;
use crate::harness::{CART, Sluice, shop};

async fn start(github: &FakeGitHub) -> (Sluice, Value) {
    let sluice = Sluice::start(github, &[]).await;
    let document = sluice.get("/openapi.json").await.ok();
    (sluice, document)
}

/// `part` is a schema somewhere in the document.
#[track_caller]
fn assert_matches(document: &Value, part: &Value, value: &Value) {
    let schema = json!({"allOf": [part], "components": document["components"]});
    jsonschema::validator_for(&schema).unwrap().validate(value).unwrap();
}

#[tokio::test]
async fn the_document_is_as_reviewed() {
    let (_, mut document) = start(&shop().await).await;
    document["info"]["version"].take();
    insta::assert_snapshot!(format!("{document:#}"));
}

#[tokio::test]
async fn every_job_has_an_example_that_it_accepts() {
    let (sluice, document) = start(&shop().await).await;
    let jobs = document["paths"].as_object().unwrap().iter().filter_map(|(path, item)| Some((path, item.get("post")?)));
    assert!(jobs.clone().count() > 10);
    for (path, job) in jobs {
        let body = &job["requestBody"]["content"]["application/json"];
        assert_matches(&document, &body["schema"], &body["example"]);
        // The examples name a repository that this GitHub lacks, and there is no model.
        let reply = sluice.post(path, body["example"].clone()).await;
        assert!(matches!(reply.status, 200 | 404 | 501), "{path}: {}", reply.text);
        if let Some(example) = job["responses"]["200"]["content"]["application/json"].get("example") {
            assert_matches(&document, &job["responses"]["200"]["content"]["application/json"]["schema"], example);
        }
    }
}

#[tokio::test]
async fn replies_match_their_schemas() {
    let github = shop().await;
    let pull = FakePull::open(
        &github,
        files(&[("src/cart.py", CART)]),
        files(&[("src/cart.py", CART.replace("floor", "ceil"))]),
    );
    pull.edit().comments.push(post(1, None, "Fine."));
    let (sluice, document) = start(&github).await;
    for (path, body) in [
        ("/v1/retrieve", json!({"query": "coupon", "repos": REPO, "explain": true})),
        ("/v1/grep", json!({"repo": REPO, "pattern": "cart", "context_lines": 1})),
        ("/v1/file", json!({"repo": REPO, "path": "src/cart.py", "url": "", "end_line": 2.0})),
        ("/v1/tree", json!({"repo": REPO})),
        ("/v1/symbol", json!({"repo": REPO, "name": "floor"})),
        ("/v1/symbol", json!({"repo": REPO, "name": "add_item"})),
        ("/v1/outline", json!({"repo": REPO})),
        ("/v1/repos", json!({})),
        ("/v1/issue", json!({"repo": REPO, "number": 1})),
        ("/v1/pull-request", json!({"repo": REPO, "number": NUMBER, "related_code": true})),
        ("/dify/retrieval", json!({"knowledge_id": REPO, "query": "coupon"})),
    ] {
        let schema = &document["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"];
        assert_matches(&document, schema, &sluice.post(path, body).await.ok());
    }
    let problem = &document["components"]["responses"]["InvalidRequest"]["content"]["application/problem+json"];
    assert_matches(&document, &problem["schema"], &sluice.post("/v1/tree", json!({})).await.body);
}
