//! GitHub failing in each of its ways. Failure never looks like an empty result.

use std::time::Duration;

use futures::future::join_all;
use serde_json::json;

use crate::fake::github::Fault;
use crate::harness::{SERVICE_TOKEN, Sluice, each, eventually, shop};
use crate::open_questions::ask_until_in_time;
use crate::retrieve::code_in;

const FAULTS: [(Fault, u16, &str); 7] = [
    (Fault::Status(500), 502, "upstream_error"),
    (Fault::Status(502), 502, "upstream_error"),
    (Fault::Truncate, 502, "upstream_error"),
    (Fault::Malformed, 502, "upstream_error"),
    (Fault::Hang, 504, "deadline_exceeded"),
    (Fault::Wait(429, 600), 429, "rate_limited"),
    (Fault::Wait(403, 600), 429, "rate_limited"),
];

#[tokio::test]
async fn a_lasting_fault_gets_an_honest_status_at_every_step() {
    let steps = ["/", "/repos/acme/shop/commits/", "/codeload/"];
    // All are started first, because a start keeps this thread from the calls that are under way.
    let mut cases = Vec::new();
    for (step, (fault, status, code)) in FAULTS.into_iter().flat_map(|fault| steps.map(|step| (step, fault))) {
        let github = shop().await;
        github.fail(step, usize::MAX, fault);
        let timeout_ms = if matches!(fault, Fault::Hang) { "1000" } else { "60000" };
        let settings = [("http.timeout_ms", timeout_ms), ("server.deadline_ms", "120000")];
        cases.push((Sluice::start(&github, &settings).await, step, status, code));
    }
    join_all(cases.into_iter().map(|(sluice, step, status, code)| async move {
        sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.problem(status, code);
        let open = json!({"query": "coupon"});
        if step == "/" && status == 504 {
            sluice.post("/v1/retrieve", open).await.problem(status, code);
        } else if step == "/" {
            ask_until_in_time(&sluice, open).await.problem(status, code);
        }
        sluice.until_idle().await;
    }))
    .await;
}

#[tokio::test]
async fn a_passing_fault_is_retried_and_nothing_damaged_is_kept() {
    for fault in [Fault::Status(502), Fault::Truncate, Fault::Malformed] {
        let github = shop().await;
        github.fail("/repos/acme/shop/commits/", 2, fault);
        github.fail("/codeload/", 2, fault);
        let sluice = Sluice::start(&github, &[]).await;
        assert_eq!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["outcome"], "ok");
        assert_eq!(sluice.metric("sluice_upstream_retries_total").await, 4.0, "{fault:?}");
    }
}

#[tokio::test]
async fn with_one_source_down_the_others_answer() {
    for (fault, reason) in [(Fault::Status(502), "upstream_error"), (Fault::Hang, "deadline_exceeded")] {
        let github = shop().await;
        github.fail("/search/code", usize::MAX, fault);
        let sluice = Sluice::start(&github, &[]).await;
        sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok();
        let question = json!({"query": "coupon discount", "deadline_ms": 8000});
        let reply = sluice.post_until_deadline("/v1/retrieve", question).await.ok();
        let code = &reply["sources"]["code"];
        assert_eq!([&reply["outcome"], &code["reason"]], ["partial", reason]);
        assert!(each(&reply["contexts"], "source").contains(&"issues"));
    }
}

#[tokio::test]
async fn a_secondary_limit_is_sat_out_and_a_denial_is_not_retried() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[]).await;
    let ask = async |query: &str| sluice.post("/v1/retrieve", json!({"query": query, "sources": "issues"})).await;

    github.fail("/graphql", 1, Fault::Wait(403, 2));
    let meanwhile = async {
        let told = async || {
            sluice.metric(r#"sluice_upstream_duration_seconds_count{service="github",status="403"}"#).await > 0.0
        };
        eventually("GitHub has asked for a pause", told).await;
        ask("discount").await
    };
    let (first, second) = tokio::join!(ask("coupon"), meanwhile);
    assert_eq!([&first.ok()["outcome"], &second.ok()["outcome"]], ["ok", "ok"]);
    let calls = github.take_calls();
    assert!(calls.len() == 3 && calls[1..].iter().all(|call| call.at >= calls[0].at + Duration::from_secs(2)));

    github.fail("/", 2, Fault::Status(403));
    assert!(ask("rounded").await.problem(502, "permission_denied").contains("Resource not accessible"));
    assert_eq!([github.count("/graphql"), github.count("/search/issues")], [1, 1]);
}

#[tokio::test]
async fn in_an_outage_a_held_public_repository_is_stale_and_a_private_one_is_closed() {
    for fault in [Fault::Status(502), Fault::Wait(403, 600), Fault::Hang] {
        let github = shop().await;
        github.push("acme/vault", &[("a.py", "coupon = 1\n")]);
        github.make_private("acme/vault", &[SERVICE_TOKEN]);
        let sluice = Sluice::start(&github, &[("github.freshness_secs", "0"), ("auth.allowed_repos", "*")]).await;
        let fresh = sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok();
        sluice.post("/v1/retrieve", code_in("acme/vault", "coupon")).await.ok();

        github.fail("/", usize::MAX, fault);
        let ask = |repo| json!({"query": "coupon", "repos": repo, "sources": "code", "deadline_ms": 8000});
        let (stale, private, file) = tokio::join!(
            sluice.post("/v1/retrieve", ask("acme/shop")),
            sluice.post("/v1/retrieve", ask("acme/vault")),
            sluice.post("/v1/file", json!({"repo": "acme/shop", "path": "README.md"})),
        );
        let stale = stale.ok();
        assert_eq!([&stale["outcome"], &stale["reason"], &file.ok()["reason"]], ["partial", "stale", "stale"]);
        assert_eq!(stale["contexts"], fresh["contexts"]);
        assert!([429, 502, 504].contains(&private.status), "{private:?}");

        if let Fault::Status(_) = fault {
            github.mend();
            assert_eq!(sluice.post("/v1/retrieve", ask("acme/shop")).await.ok()["outcome"], "ok");
        }
    }
}

#[tokio::test]
async fn a_stale_answer_survives_a_restart_and_a_push_that_cannot_be_downloaded() {
    let (github, cache) = (shop().await, tempfile::tempdir().unwrap());
    let settings = [("cache.dir", cache.path().to_str().unwrap()), ("github.freshness_secs", "0")];
    let ask = async |sluice: &Sluice| sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await;
    let first = Sluice::start(&github, &settings).await;
    let held = ask(&first).await.ok();

    github.push("acme/shop", &[("new.py", "coupon = 2\n")]);
    for prefix in ["/graphql", "/repos/acme/shop/git/blobs/", "/codeload/"] {
        github.fail(prefix, usize::MAX, Fault::Status(502));
    }
    let undownloaded = ask(&first).await.ok();
    github.fail("/", usize::MAX, Fault::Status(502));
    let restarted = ask(&Sluice::start(&github, &settings).await).await.ok();
    let by_sha = code_in(&format!("acme/shop@{}", held["contexts"][0]["commit"].as_str().unwrap()), "coupon");
    for stale in [undownloaded, restarted, first.post("/v1/retrieve", by_sha).await.ok()] {
        assert_eq!((&stale["reason"], &stale["contexts"]), (&json!("stale"), &held["contexts"]));
    }
    let strict = Sluice::start(&github, &[settings[0], ("github.max_stale_secs", "0")]).await;
    ask(&strict).await.problem(502, "upstream_error");
}

#[tokio::test]
async fn an_archive_link_to_another_host_is_not_followed() {
    let (github, elsewhere) = (shop().await, shop().await);
    let link = format!("{}/codeload/1/main", elsewhere.url);
    github.route(move |_, call| {
        let redirect = (http::StatusCode::FOUND, [("location", link.clone())]);
        call.path.contains("/tarball/").then(|| axum::response::IntoResponse::into_response(redirect))
    });
    let sluice = Sluice::start(&github, &[]).await;
    let reply = sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await;
    assert!(reply.problem(502, "upstream_error").contains("github.download_hosts"));
    assert!(elsewhere.take_calls().is_empty());
}
