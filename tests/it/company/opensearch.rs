//! A fleet on a real OpenSearch, with a proxy in front of that to count its calls and to spoil them.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{Engine, NEEDS, PAY, acme, ask, grep, places, until_searched};
use crate::harness::{self, each, eventually};

#[derive(Clone)]
struct Proxy {
    behind: String,
    name: String,
    client: reqwest::Client,
    state: Arc<Mutex<Spoiling>>,
}

#[derive(Default)]
struct Spoiling {
    fault: Option<Fault>,
    /// How many documents with the n-grams of a file were sent, and how many calls were spoilt.
    files: usize,
    spoilt: usize,
    /// The numbers of the heads that were sent, and whether one has been stored.
    heads: BTreeSet<u64>,
    is_won: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Status(u16),
    /// A bulk's first document is not passed on. The reply says so, or it does not.
    LoseDocument {
        is_told: bool,
    },
    /// In the replies to searches for documents.
    FailShard,
    /// The same for a shard that is on no node, which OpenSearch does not call failed.
    LoseShard,
    /// Every replica is told that its claim holds. When two have sent a head, the one that began first wins, and
    /// searches do not show that at once.
    GrantClaims,
    /// Only the first fetch of documents is answered.
    StallFetches,
}

impl Proxy {
    async fn start() -> (Self, Engine) {
        let Engine::OpenSearch { url: behind, name } = Engine::opensearch() else { unreachable!() };
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        let proxy = Self { behind, name: name.clone(), client, state: Arc::default() };
        let url = crate::fake::serve(axum::Router::new().fallback(forward).with_state(proxy.clone())).await;
        (proxy, Engine::OpenSearch { url, name })
    }

    fn set(&self, fault: Option<Fault>) {
        *self.state.lock().unwrap() = Spoiling { fault, ..Spoiling::default() };
    }

    async fn until_spoilt(&self, calls: usize) {
        eventually("calls have failed", async || self.state.lock().unwrap().spoilt >= calls).await;
    }

    async fn until_turn_of(&self, head: u64) {
        self.state.lock().unwrap().heads.insert(head);
        let is_turn = |state: &Spoiling| state.is_won || (state.heads.len() > 1 && state.heads.first() == Some(&head));
        while !is_turn(&self.state.lock().unwrap()) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    async fn ask(&self, method: Method, path: &str) -> Value {
        harness::send(self.client.request(method, format!("{}/{}-*{path}", self.behind, self.name))).await.ok()
    }

    async fn stored_files(&self) -> Value {
        self.ask(Method::GET, "/_count?q=marks:*").await["count"].take()
    }
}

async fn forward(State(proxy): State<Proxy>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let (mut path, mut body) =
        (head.uri.to_string(), String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap());
    let (fault, spoilt) = {
        let state = &mut *proxy.state.lock().unwrap();
        let fault = state.fault.filter(|fault| match fault {
            Fault::Status(_) => true,
            Fault::LoseDocument { .. } => path.contains("_bulk"),
            Fault::FailShard | Fault::LoseShard => body.contains("_none_"),
            Fault::StallFetches => path.contains("_mget"),
            Fault::GrantClaims => {
                path.contains("/claim-") && path.contains("require_alias") == (head.method == Method::PUT)
            }
        });
        state.files += body.matches(r#""marks":"="#).count() * usize::from(path.contains("_bulk"));
        state.spoilt += usize::from(fault.is_some());
        (fault, state.spoilt)
    };
    // The head of the code of `acme/web`.
    let is_contested = path.contains("/head-3-0?") && proxy.state.lock().unwrap().fault == Some(Fault::GrantClaims);
    if is_contested {
        proxy.until_turn_of(serde_json::from_str::<Value>(&body).unwrap()["number"].as_u64().unwrap()).await;
        path = path.replace("refresh=true", "refresh=false");
    }
    match fault {
        Some(Fault::Status(status)) => return StatusCode::from_u16(status).unwrap().into_response(),
        Some(Fault::GrantClaims) => {
            return axum::Json(json!({"_seq_no": 0, "_primary_term": 1, "_source": {"until": 0}})).into_response();
        }
        Some(Fault::StallFetches) if spoilt > 1 => return std::future::pending().await,
        Some(Fault::LoseDocument { .. }) => body = body.split_inclusive('\n').skip(2).collect(),
        _ => {}
    }
    let passed =
        proxy.client.request(head.method, format!("{}{path}", proxy.behind)).header("content-type", "application/json");
    let mut reply = harness::send(passed.body(body)).await;
    proxy.state.lock().unwrap().is_won |= is_contested;
    match fault {
        Some(Fault::LoseDocument { is_told: true }) => {
            reply.body = json!({"errors": true, "items": [{"index": {"status": 429, "error": {"reason": "rejected execution"}}}]});
        }
        Some(Fault::FailShard) => reply.body["_shards"]["failed"] = 1.into(),
        Some(Fault::LoseShard) => reply.body["_shards"] = json!({"total": 2, "successful": 1, "failed": 0}),
        _ => {}
    }
    (StatusCode::from_u16(reply.status).unwrap(), axum::Json(reply.body)).into_response()
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn a_change_is_indexed_once_and_a_new_replica_downloads_nothing() {
    let (github, (proxy, engine)) = (acme().await, Proxy::start().await);
    let fleet = <[_; 2]>::from(tokio::join!(engine.indexed(&github, 3), engine.indexed(&github, 3)));
    assert_eq!((github.count("/codeload"), proxy.state.lock().unwrap().files), (3, 6));

    proxy.set(None);
    github
        .push("acme/billing", &[("pay/charge.py", PAY), ("requirements.txt", NEEDS), ("README.md", "Use pydantic.\n")]);
    for sluice in &fleet {
        eventually("the push shows", async || grep(sluice, "pydantic").await.len() == 3).await;
    }
    github.take_calls();
    let new = engine.indexed(&github, 3).await;
    assert_eq!(places(&ask(&new, "declined twice").await["contexts"]), ["acme/billing pay/charge.py"]);
    assert_eq!((github.count("/codeload") + github.count("/git/"), proxy.state.lock().unwrap().files), (0, 1));

    // Nothing stays of a repository that is gone, or that a replica finds unwatched when it starts.
    github.make_private("acme/billing", &[]);
    eventually("its files are deleted", async || proxy.stored_files().await == 3).await;
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn what_is_no_longer_watched_is_deleted_by_a_replica_that_never_knew_it() {
    let (github, (proxy, engine)) = (acme().await, Proxy::start().await);
    let mut first = harness::Sluice::spawn(&github, &engine.settings(&[])).await;
    until_searched(&first, &[], 3).await;
    first.signal("TERM").await;
    first.exit_code().await;
    let _second = engine.start(&github, &[("repos", "acme/web")]).await;
    eventually("the others' files are deleted", async || proxy.stored_files().await == 1).await;
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn two_replicas_that_write_at_once_leave_one_whole_generation() {
    let (github, (proxy, engine)) = (acme().await, Proxy::start().await);
    let fleet = <[_; 2]>::from(tokio::join!(engine.indexed(&github, 3), engine.indexed(&github, 3)));
    proxy.set(Some(Fault::GrantClaims));
    github.push("acme/web", &[("a.txt", "pydantic a\n"), ("b.txt", "pydantic b\n")]);
    eventually("both have written", async || proxy.state.lock().unwrap().files >= 4).await;
    for sluice in &fleet {
        eventually("the push shows", async || grep(sluice, "pydantic ").await == ["acme/web a.txt", "acme/web b.txt"])
            .await;
    }
    eventually("what was replaced, and the loser's, are deleted", async || proxy.stored_files().await == 7).await;
    assert_eq!(grep(&fleet[0], "pydantic ").await.len(), 2);
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn an_outage_is_named_and_loses_nothing() {
    let (github, (proxy, engine)) = (acme().await, Proxy::start().await);
    let sluice = engine.indexed(&github, 3).await;
    let question = |repo| json!({"query": "declined payment", "repos": [repo], "sources": ["code"]});
    for status in [503, 429, 404, 401] {
        proxy.set(Some(Fault::Status(status)));
        assert!(
            sluice
                .post("/v1/retrieve", question("acme/*"))
                .await
                .problem(503, "index_unavailable")
                .contains("OpenSearch")
        );
        assert_eq!(sluice.post("/v1/retrieve", question("acme/billing")).await.ok()["outcome"], "ok");
    }
    let check = harness::command(&github, tempfile::tempdir().unwrap().path(), &engine.settings(&[]))
        .arg("check")
        .output()
        .await
        .unwrap();
    assert!(
        String::from_utf8_lossy(&check.stdout)
            .contains("FAIL  index: OpenSearch refused the call; check `index.username`"),
        "{check:?}"
    );

    for fault in [Fault::FailShard, Fault::LoseShard] {
        proxy.set(Some(fault));
        for reply in [
            ask(&sluice, "zeppelin").await,
            sluice.post("/v1/grep", json!({"repo": "acme/*", "pattern": "httpx"})).await.ok(),
        ] {
            assert_eq!((&reply["outcome"], &reply["reason"]), (&json!("partial"), &json!("incomplete")), "{reply}");
        }
    }

    let faults = [Fault::Status(503), Fault::LoseDocument { is_told: true }, Fault::LoseDocument { is_told: false }];
    for (round, fault) in faults.into_iter().enumerate() {
        proxy.set(Some(fault));
        let texts = ["a", "b"].map(|file| format!("round {round} of {file}\n"));
        github.push("acme/web", &[("a.txt", &texts[0]), ("b.txt", &texts[1])]);
        proxy.until_spoilt([12, 3, 2][round]).await;
        assert_eq!(grep(&sluice, &format!("round {round}")).await, [""; 0]);
        proxy.set(None);
        eventually("the push shows whole", async || grep(&sluice, &format!("round {round}")).await.len() == 2).await;
    }

    proxy.ask(Method::DELETE, "").await;
    assert_ne!(sluice.post("/v1/retrieve", question("acme/*")).await.body["outcome"], "no_hit");
    eventually("it is built again", async || grep(&sluice, "pydantic").await.len() == 2).await;
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn a_grep_is_partial_at_its_deadline_and_its_cursor_goes_on() {
    let (github, (proxy, engine)) = (acme().await, Proxy::start().await);
    // More than one fetch takes.
    let paths: Vec<_> = (0..300).map(|number| format!("f{number:03}.txt")).collect();
    github.push("acme/web", &paths.iter().map(|path| (path.as_str(), "@\n")).collect::<Vec<_>>());
    let sluice = engine.indexed(&github, 3).await;
    let mut request = json!({"repo": "acme/w*", "pattern": "@", "limit": 1000});
    let mut first = Value::Null;
    // On a slow machine a short deadline passes before the first fetch has been read.
    for deadline_ms in [1000, 4000, 16_000] {
        proxy.set(Some(Fault::StallFetches));
        request["deadline_ms"] = deadline_ms.into();
        first = sluice.post("/v1/grep", request.clone()).await.body;
        if first["total"].as_u64() > Some(0) {
            break;
        }
    }
    assert!(first["outcome"] == "partial" && first["total"].as_u64() > Some(0), "{first}");
    assert!(first["detail"].as_str().unwrap().contains("`next_cursor` goes on"), "{first}");

    proxy.set(None);
    (request["cursor"], request["deadline_ms"]) = (first["next_cursor"].clone(), 60_000.into());
    let rest = sluice.post("/v1/grep", request).await.ok();
    assert_eq!((&rest["outcome"], &rest["total"], &rest["next_cursor"]), (&json!("ok"), &json!(300), &Value::Null));
    assert_eq!([each(&first["matches"], "path"), each(&rest["matches"], "path")].concat(), paths);
}

#[tokio::test]
#[ignore = "needs OpenSearch: run it under .ci/opensearch"]
async fn a_company_may_be_larger_than_the_disk() {
    let (github, mut random) = (acme().await, fastrand::Rng::with_seed(1));
    for number in 0..21 {
        let mut line = || format!("{:<99}\n", random.u16(..));
        let text = format!("needle\n{}", (0..2500).map(|_| line()).collect::<String>());
        github.push(&format!("acme/bulk-{number}"), &[("data.txt", text)]);
    }
    let sluice =
        Engine::opensearch().start(&github, &[("cache.max_disk_mb", "1"), ("snapshot.max_concurrent", "1")]).await;
    until_searched(&sluice, &[], 24).await;
    assert_eq!(grep(&sluice, "needle").await.len(), 21);
}
