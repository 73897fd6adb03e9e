//! GitHub's ways to say no, as it really words them, and the way through each.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::enterprise::Installation;
use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::fake::pulls::{FakePull, NUMBER};
use crate::fake::world::files;
use crate::harness::{CART, SERVICE_TOKEN, Sluice, each, folder, shop};
use crate::open_questions::ask_until_in_time;
use crate::retrieve::code_in;

fn answer(github: &FakeGitHub, prefix: &'static str, status: u16, body: Value) {
    let status = http::StatusCode::from_u16(status).unwrap();
    github.route_first(move |_, call| {
        call.path.starts_with(prefix).then(|| (status, Json(body.clone())).into_response())
    });
}

/// Asks for code, issues, a file, an issue and a folder of the shop, and expects all of each.
async fn assert_reads_the_shop(sluice: &Sluice) {
    for (path, body, holds) in [
        ("/v1/file", json!({"repo": "acme/shop", "path": "src/cart.py"}), "apply_discount"),
        ("/v1/retrieve", json!({"query": "coupon floor", "repos": "acme/shop", "top_n": 9}), "It uses floor."),
        ("/v1/issue", json!({"repo": "acme/shop", "number": 1}), "It uses floor."),
        ("/v1/tree", json!({"repo": "acme/shop"}), "README.md"),
    ] {
        let reply = sluice.post(path, body).await;
        assert!(reply.body["outcome"] == "ok" && reply.text.contains(holds), "{path}: {}", reply.text);
    }
}

#[tokio::test]
async fn a_limit_on_code_search_pauses_nothing_else() {
    let github = shop().await;
    answer(&github, "/search/code", 429, json!({"message": "try again in 9m30.5s"}));
    let sluice = Sluice::start(&github, &[]).await;
    for query in ["coupon", "discount"] {
        let code = &ask_until_in_time(&sluice, json!({"query": query})).await.ok()["sources"]["code"];
        assert_eq!([&code["outcome"], &code["reason"]], ["partial", "rate_limited"]);
        assert!((400..=571).contains(&code["retry_after_secs"].as_u64().unwrap()));
    }
    assert_reads_the_shop(&sluice).await;
    assert_eq!(github.count("/search/code"), 1);
}

#[tokio::test]
async fn a_failing_code_search_is_tried_twice_and_then_snapshots_answer() {
    for status in [408, 500, 503] {
        let github = shop().await;
        github.fail("/search/code", usize::MAX, Fault::Status(status));
        let question = json!({"query": "coupon discount", "sources": "code"});
        let sluice = Sluice::start(&github, &[]).await;
        sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok();
        let reply = sluice.post("/v1/retrieve", question).await.ok();
        assert_eq!([&reply["outcome"], &reply["reason"]], ["partial", "upstream_error"]);
        assert!(each(&reply["contexts"], "path").contains(&"src/cart.py"));
        assert_eq!(github.count("/search/code"), 2);
    }
}

#[tokio::test]
async fn rest_brings_everything_when_graphql_does_not() {
    let limited = json!({"errors": [{"type": "RATE_LIMIT", "message": "API rate limit already exceeded"}]});
    let unknown = json!({"errors": [{"message": "Field 'x' doesn't exist"}]});
    for (status, body) in [(200, limited), (200, unknown), (502, json!({})), (404, json!({}))] {
        let github = shop().await;
        let base = github.edit("acme/shop", |repo| repo.commit("main").unwrap().1.clone());
        FakePull::open(&github, base, files(&[("src/cart.py", "total = 1\n")]));
        answer(&github, "/graphql", status, body);
        let sluice = Sluice::start(&github, &[]).await;
        let open = sluice.post("/v1/retrieve", json!({"query": "coupon", "top_n": 9})).await.ok();
        assert_eq!(open["outcome"], "ok", "{open}");
        assert!(["code", "issues"].iter().all(|source| each(&open["contexts"], "source").contains(source)));
        assert_reads_the_shop(&sluice).await;
        let pull = sluice.post("/v1/pull-request", json!({"repo": "acme/shop", "number": NUMBER})).await.ok();
        assert_eq!(pull["sections"]["file_changes"]["outcome"], "ok");
    }
}

#[tokio::test]
async fn an_organization_that_refuses_the_token_is_read_without_it_and_its_private_repositories_stay_unknown() {
    for message in [
        "Resource protected by organization SAML enforcement. You must grant your token access to this organization.",
        "`acme` forbids access via a personal access token (classic).",
    ] {
        let github = shop().await;
        github.push("acme/vault", &[("a.py", CART)]);
        github.make_private("acme/vault", &[SERVICE_TOKEN, "alice"]);
        github.route_first(move |_, call| {
            call.token.as_ref().filter(|_| !call.path.contains("voids")).map(|_| complaint(403, message))
        });
        let sluice = Sluice::start(&github, &[]).await;
        assert_reads_the_shop(&sluice).await;
        sluice.post("/v1/tree", json!({"repo": "acme/shop@v9"})).await.problem(404, "not_found");
        github.take_calls();
        assert_reads_the_shop(&sluice).await;
        assert!(github.take_calls().is_empty());

        let tree = async |headers, repo| sluice.post_with(headers, "/v1/tree", json!({"repo": repo})).await;
        assert!(tree(&[("x-github-token", "alice")], "acme/vault").await.problem(403, "forbidden").contains(message));
        let (hidden, missing) = (tree(&[], "acme/vault").await, tree(&[], "acme/voids").await);
        assert_eq!(hidden.problem(404, "not_found"), missing.problem(404, "not_found").replace("voids", "vault"));
    }
}

#[tokio::test]
async fn issues_that_the_token_may_not_read_are_a_gap_that_names_the_permission() {
    let forbidden = json!([{"type": "FORBIDDEN", "path": ["s1", "issues"], "message": "Resource not accessible"}]);
    for (unread, errors, kept) in
        [(json!([{}]), json!([]), 0), (json!([{}, null]), json!([]), 1), (json!([]), forbidden, 0)]
    {
        let github = shop().await;
        github.route_first(move |world, call| {
            let readable = (0..kept).map(|_| crate::fake::pulls::linked(world, call, "acme/shop", 1));
            let nodes: Vec<_> = unread.as_array()?.iter().cloned().chain(readable).collect();
            (call.path == "/graphql")
                .then(|| Json(json!({"data": {"s0": {"nodes": nodes}}, "errors": errors})).into_response())
        });
        let question = json!({"query": "coupon", "repos": "acme/shop", "sources": "issues"});
        let reply = Sluice::start(&github, &[]).await.post("/v1/retrieve", question).await.ok();
        assert_eq!([&reply["outcome"], &reply["reason"]], ["partial", "permission_denied"]);
        assert!(reply["detail"].as_str().unwrap().ends_with("read access to Issues"));
        assert_eq!(each(&reply["contexts"], "url").len(), kept);
    }
}

#[tokio::test]
async fn a_refused_identity_is_told_what_to_do_in_githubs_words() {
    let suspended = "This installation has been suspended";
    for (settings, status, message, expected) in [
        (&[("github.token", "")][..], 401, "Must authenticate to access this API.", "set `GITHUB_TOKEN`"),
        (&[], 401, "Token expired", "Token expired"),
        (&Installation::settings(), 403, suspended, suspended),
    ] {
        let github = shop().await;
        answer(&github, "/", status, json!({"message": message}));
        let reply = Sluice::start(&github, settings).await.post("/v1/tree", json!({"repo": "acme/shop"})).await;
        assert!(reply.problem(502, "permission_denied").contains(expected), "{}", reply.text);
    }
}

#[tokio::test]
async fn time_that_runs_out_in_the_github_queue_is_not_a_spent_quota() {
    let github = shop().await;
    github.fail("/", usize::MAX, Fault::Hang);
    let sluice = Sluice::start(&github, &[("github.max_concurrent", "1")]).await;
    let ask =
        |n| sluice.post("/v1/retrieve", json!({"query": format!("word{n}"), "sources": "code", "deadline_ms": 3000}));
    for reply in futures::future::join_all((0..14).map(ask)).await {
        assert!(matches!(reply.status, 503 | 504) && !reply.text.contains("spent"), "{}", reply.text);
    }
}

#[tokio::test]
async fn two_hosts_share_nothing_in_one_cache_folder() {
    let cache = folder::<&str>(&[]);
    for text in ["coupon = 'first'", "coupon = 'second'"] {
        // Both give the repository the same id, and the commit the same SHA.
        let github = FakeGitHub::start().await;
        github.push("acme/shop", &[("a.py", text)]);
        let sluice = Sluice::start(&github, &[("cache.dir", cache.path().to_str().unwrap())]).await;
        assert!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.text.contains(text));
    }
}

#[tokio::test]
async fn odd_branches_long_ids_and_links_resolve_to_their_own_commit() {
    let (github, long) = (shop().await, "ab".repeat(32));
    let main = github.edit("acme/shop", |repo| repo.refs["main"].clone());
    let mut expected = vec![(format!("acme/shop@{long}"), long.clone()), ("acme/shop#1".into(), main)];
    github.edit("acme/shop", |repo| repo.commits.insert(long.clone(), files(&[("a.py", "long")])));
    for (git_ref, name) in [
        ("feature/status", "acme/shop@feature/status"),
        ("x/check-runs", "https://github.com/acme/shop/tree/x/check-runs"),
        ("refs/pull/7/head", "acme/shop#7"),
        ("refs/tags/v1.0", "https://github.com/acme/shop/archive/refs/tags/v1.0.zip"),
        ("v2.0", "https://github.com/acme/shop/compare/v1.0...v2.0"),
    ] {
        expected.push((name.into(), github.edit("acme/shop", |repo| repo.push(git_ref, files(&[("a.py", git_ref)])))));
    }
    let sluice = Sluice::start(&github, &[]).await;
    for (name, commit) in expected {
        assert_eq!(sluice.post("/v1/tree", json!({"repo": name})).await.ok()["commit"], commit, "{name}");
    }
    sluice.post("/v1/tree", json!({"repo": "acme/shop#8"})).await.problem(404, "not_found");
    let unknown = json!({"query": "coupon", "repos": "https://github.com/acme/shop/releases/latest"});
    assert!(sluice.post("/v1/retrieve", unknown).await.problem(400, "invalid_request").contains("acme/shop@REF"));
}
