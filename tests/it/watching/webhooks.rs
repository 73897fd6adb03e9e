//! GitHub's webhooks, with polls so rare that only an event can explain a change.

use aws_lc_rs::hmac::{HMAC_SHA256, Key, sign};
use serde_json::{Value, json};

use super::{add, list, until_at, until_states, watch};
use crate::fake::github::Fault;
use crate::harness::{Reply, SERVICE_TOKEN, Sluice, eventually, send, shop};

const SECRET: &str = "It's a Secret to Everybody";
pub const BY_EVENTS: [(&str, &str); 3] =
    [("github.webhook_secret", SECRET), ("watch.poll_secs", "3600"), ("github.freshness_secs", "3600")];

async fn post(sluice: &Sluice, event: &str, signature: &str, body: String) -> Reply {
    let request = sluice.request("/webhooks/github").header("x-github-event", event);
    let kind = if body.starts_with("payload=") { "application/x-www-form-urlencoded" } else { "application/json" };
    let request = request.header("content-type", kind);
    send(request.header("x-hub-signature-256", signature).body(body)).await
}

async fn signed(sluice: &Sluice, event: &str, body: String) -> Reply {
    let signature = hex::encode(sign(&Key::new(HMAC_SHA256, SECRET.as_bytes()), body.as_bytes()));
    post(sluice, event, &format!("sha256={signature}"), body).await
}

pub async fn deliver(sluice: &Sluice, event: &str, payload: Value) {
    assert_eq!(signed(sluice, event, payload.to_string()).await.status, 202);
}

pub fn about_shop(action: &str) -> Value {
    json!({"action": action, "ref": "refs/heads/main", "after": "f".repeat(40),
           "repository": {"id": 1, "full_name": "acme/shop", "default_branch": "main", "description": "zanzibar"}})
}

#[tokio::test]
async fn only_a_signed_delivery_is_read_and_it_needs_no_key() {
    let github = shop().await;
    let keys = json!([{"name": "bot", "key": "k"}]).to_string();
    let sluice = Sluice::start(&github, &[BY_EVENTS[0], ("auth.keys", &keys)]).await;
    // GitHub's own example: the signature is right, and the body is no payload.
    let example = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    post(&sluice, "ping", example, "Hello, World!".into()).await.problem(400, "invalid_request");
    for wrong in [example, "", "sha256=", "sha256=zz", &example[..40]] {
        post(&sluice, "push", wrong, "{}".into()).await.problem(401, "unauthorized");
    }
    for event in ["ping", "star", "issues", "installation"] {
        deliver(&sluice, event, json!({"zen": "Keep it simple.", "repository": null})).await;
    }
    let off = Sluice::start(&github, &[]).await;
    assert!(signed(&off, "ping", "{}".into()).await.problem(404, "not_found").contains("github.webhook_secret"));
}

#[tokio::test]
async fn a_push_is_followed_in_any_form_size_or_order() {
    let github = shop().await;
    let sluice = watch(&github, &[&BY_EVENTS[..], &[("server.max_body_mb", "1")]].concat()).await;
    let payload = about_shop("").to_string();
    let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload).finish();
    // The last finds no room to be kept.
    for body in [payload.clone(), form.clone(), payload + &" ".repeat(2 << 20), form + &"+".repeat(33 << 20)] {
        let commit = add(&github, "acme/shop");
        assert_eq!(signed(&sluice, "push", body).await.status, 202);
        until_at(&sluice, &commit).await;
    }
    let commit = add(&github, "acme/shop");
    for (event, action) in [("push", ""), ("repository", "deleted"), ("push", ""), ("repository", "privatized")] {
        deliver(&sluice, event, about_shop(action)).await;
    }
    assert_eq!(sluice.post("/v1/tree", json!({"repo": "acme/shop"})).await.ok()["commit"], commit);
    until_states(&sluice, &["acme/shop ready"]).await;
    assert!(!list(&sluice, &[]).await.to_string().contains("zanzibar"));

    add(&github, "acme/new");
    deliver(&sluice, "installation_repositories", json!({"repositories_removed": []})).await;
    until_states(&sluice, &["acme/new ready", "acme/shop ready"]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn a_repository_made_private_stays_hidden_after_a_kill_with_github_down() {
    let (github, cache) = (shop().await, tempfile::TempDir::new().unwrap());
    add(&github, "acme/lib");
    let settings = [&BY_EVENTS[..], &[("repos", "acme/*"), ("cache.dir", cache.path().to_str().unwrap())]].concat();
    let mut first = Sluice::spawn(&github, &settings).await;
    until_states(&first, &["acme/lib ready", "acme/shop ready"]).await;
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    github.fail("/", usize::MAX, Fault::Status(502));
    deliver(&first, "repository", about_shop("privatized")).await;
    first.signal("KILL").await;
    first.exit_code().await;

    let second = Sluice::spawn(&github, &settings).await;
    let grep = async || second.post("/v1/grep", json!({"repo": "acme/*", "pattern": "coupon"})).await.text;
    eventually("the other is back", async || grep().await.contains("def coupon")).await;
    assert!(!grep().await.contains("acme/shop"));
}

#[tokio::test]
async fn a_repository_made_private_is_hidden_when_its_event_arrives_watched_or_not_and_with_github_down() {
    for (repos, is_down) in [("acme/*", false), ("acme/*", true), ("other/*", false), ("other/*", true)] {
        let github = shop().await;
        add(&github, "other/lib");
        let sluice = watch(&github, &[&BY_EVENTS[..], &[("auth.allowed_repos", ""), ("repos", repos)]].concat()).await;
        let grep = json!({"repo": "acme/shop", "pattern": "coupon"});
        let asked = [("/v1/grep", grep), ("/v1/issue", json!({"repo": "acme/shop#1"})), ("/v1/repos", json!({}))];
        let see = async || {
            let mut seen = Vec::new();
            for caller in [&[][..], &[("x-github-token", "outsider")]] {
                for (path, body) in &asked {
                    let reply = sluice.post_with(caller, path, body.clone()).await;
                    seen.push(reply.status == 200 && reply.text.contains("acme/shop"));
                }
            }
            seen
        };
        assert_eq!(see().await, [true, true, repos == "acme/*"].repeat(2));
        github.make_private("acme/shop", &[SERVICE_TOKEN]);
        github.fail("/", if is_down { usize::MAX } else { 0 }, Fault::Status(502));
        deliver(&sluice, "repository", about_shop("privatized")).await;
        assert_eq!(see().await, [false; 6], "{repos} {is_down}");
    }
}
