//! Questions to several named repositories, and what a search of them could not see.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::harness::{CART, Sluice, each, shop};

fn code_in(repos: &[&str], query: &str) -> Value {
    json!({"query": query, "repos": repos, "sources": "code"})
}

/// The shop, and beside it repositories that cannot be searched, each in its own way.
pub async fn troubled() -> FakeGitHub {
    let github = shop().await;
    github.edit("acme/empty", |_| ());
    github.route(|_, call| {
        let is_content =
            ["/repos/acme/empty/commits", "/repos/acme/empty/git"].iter().any(|it| call.path.starts_with(it));
        is_content.then(|| complaint(409, "Git Repository is empty.").into_response())
    });
    for name in ["acme/down", "acme/slow", "acme/vault"] {
        github.push(name, &[("a.py", "coupon = 1\n")]);
    }
    github.make_private("acme/vault", &["insider"]);
    github.fail("/repos/acme/down", usize::MAX, Fault::Status(502));
    github.fail("/repos/acme/slow/tarball", usize::MAX, Fault::Hang);
    github
}

#[tokio::test]
async fn each_repository_that_cannot_be_searched_is_a_gap_and_the_others_answer() {
    let sluice = Sluice::start(&troubled().await, &[]).await;
    sluice.post("/v1/retrieve", code_in(&["acme/shop"], "coupon")).await.ok();
    let repos = ["acme/empty", "acme/shop", "acme/down", "acme/slow"];
    let question = json!({"query": "coupon", "repos": repos, "deadline_ms": 8000});
    let reply = sluice.post_until_deadline("/v1/retrieve", question).await.ok();
    assert_eq!([&reply["outcome"], &reply["reason"]], ["partial", "empty"]);
    let gaps = &reply["sources"]["code"]["gaps"];
    assert_eq!(each(gaps, "repo"), ["acme/empty", "acme/down", "acme/slow"]);
    assert_eq!(each(gaps, "reason"), ["empty", "upstream_error", "indexing"]);
    assert!(each(gaps, "detail")[1].starts_with("acme/down: ") && gaps[2]["retry_after_secs"].is_u64());
    assert_eq!(each(&reply["sources"]["issues"]["gaps"], "repo"), ["acme/down"]);
    assert!(gaps.as_array().unwrap().iter().all(|gap| reply["gaps"].as_array().unwrap().contains(gap)));
    let sources = each(&reply["contexts"], "source");
    assert!(sources.contains(&"code") && sources.contains(&"issues"), "{reply}");
}

#[tokio::test]
async fn a_repository_that_is_missing_or_hidden_is_still_a_404_and_every_failure_is_told() {
    let github = troubled().await;
    let sluice = Sluice::start(&github, &[]).await;
    let ask = async |repos: &[&str]| sluice.post("/v1/retrieve", code_in(repos, "coupon")).await;
    for repos in [["acme/shop", "acme/nowhere"], ["acme/empty", "acme/vault"], ["acme/shop", "acme/shop@v9"]] {
        ask(&repos).await.problem(404, "not_found");
    }
    assert!(ask(&["acme/empty"]).await.problem(404, "not_found").contains("no commits"));
    let failed = ask(&["acme/empty", "acme/down"]).await;
    let detail = failed.problem(502, "upstream_error");
    assert!(detail.contains("acme/empty has") && detail.contains("acme/down: "), "{detail}");

    github.take_calls();
    let issues = json!({"query": "coupon", "repos": "acme/down", "sources": "issues"});
    sluice.post("/v1/retrieve", issues).await.problem(502, "upstream_error");
    assert_eq!(github.count("/graphql") + github.count("/search"), 0, "it did not become an open question");
}

#[tokio::test]
async fn equal_text_is_one_context_that_names_its_copies() {
    let github = FakeGitHub::start().await;
    let lines = "flask==3.1\nrich==14\nhttpx==0.28\n";
    github.push("acme/api", &[("requirements.txt", lines)]);
    let web = github.push("acme/web", &[("app/requirements.txt", lines.replace('\n', "\r\n"))]);
    let cli = github.push("acme/cli", &[("requirements.txt", lines)]);
    let sluice = Sluice::start(&github, &[]).await;
    let mut question = code_in(&["acme/api", "acme/api@main", "acme/cli", "acme/web"], "httpx");
    question["top_n"] = 1.into();
    let copies = |line| {
        json!([{"repo": "acme/cli", "commit": cli, "path": "requirements.txt", "start_line": line},
               {"repo": "acme/web", "commit": web, "path": "app/requirements.txt", "start_line": line}])
    };
    let reply = sluice.post("/v1/retrieve", question.clone()).await.ok();
    assert_eq!((each(&reply["contexts"], "repo"), &reply["contexts"][0]["copies"]), (vec!["acme/api"], &copies(1)));
    assert_eq!(each(&reply["sources"]["code"]["snapshots"], "ref"), ["", "main", "", ""]);

    question["max_tokens"] = 7.into();
    let cut = sluice.post("/v1/retrieve", question).await.ok()["contexts"][0].take();
    assert_eq!((&cut["context"], &cut["copies"]), (&json!("httpx==0.28"), &copies(3)));

    let open = sluice.post("/v1/retrieve", code_in(&[], "httpx")).await.ok()["contexts"].take();
    assert_eq!((each(&open, "repo").len(), each(&open[0]["copies"], "repo").len()), (1, 2), "{open}");
}

#[tokio::test]
async fn code_that_differs_in_indentation_is_no_copy() {
    let github = FakeGitHub::start().await;
    github.push("acme/old", &[("a.py", "for item in cart:\n    add(item)\n    commit()\n")]);
    github.push("acme/new", &[("a.py", "for item in cart:\n    add(item)\ncommit()\n")]);
    let sluice = Sluice::start(&github, &[]).await;
    let reply = sluice.post("/v1/retrieve", code_in(&["acme/old", "acme/new"], "cart commit")).await.ok();
    assert_eq!(each(&reply["contexts"], "repo"), ["acme/old", "acme/new"]);
}

#[tokio::test]
async fn a_filter_that_matches_no_file_says_so_and_no_issue_passes_for_an_answer() {
    let github = shop().await;
    github.push("acme/post", &[("lib/mail.py", CART)]);
    let sluice = Sluice::start(&github, &[]).await;
    let ask = async |paths: &str| {
        let question = json!({"query": "coupon", "repos": ["acme/shop", "acme/post"], "paths": paths});
        sluice.post("/v1/retrieve", question).await.ok()
    };
    let reply = ask("SRC").await;
    assert_eq!((&reply["outcome"], &reply["contexts"]), (&json!("no_hit"), &json!([])));
    let detail = reply["detail"].as_str().unwrap();
    assert!(detail.contains("acme/shop: no file matches `paths`; the nearest folder is `src`"), "{detail}");

    let reply = ask("src").await;
    assert!(reply["outcome"] == "ok" && reply["detail"].is_null(), "one repository may lack the folder: {reply}");
}

#[tokio::test]
async fn text_that_could_not_match_is_a_gap() {
    let github = shop().await;
    let huge = [b"var only_here;", &vec![b' '; 2 << 20][..]].concat();
    github.push("acme/old", &[("Fee.java", b"// Geb\xfchr\nint fee;\n".to_vec()), ("all.js", huge)]);
    let sluice = Sluice::start(&github, &[]).await;
    for (query, outcome, reason, detail) in [
        ("Gebühr", "partial", Some("not_utf8"), "acme/old: 1 file was not UTF-8"),
        ("only_here", "partial", Some("too_large"), "acme/old: 1 file was not searched"),
        ("coupon", "ok", None, "`all.js`"),
    ] {
        let reply = sluice.post("/v1/retrieve", code_in(&["acme/shop", "acme/old"], query)).await.ok();
        assert_eq!((reply["outcome"].as_str(), reply["reason"].as_str()), (Some(outcome), reason), "{query}");
        assert!(reply["detail"].as_str().unwrap().contains(detail), "{reply}");
    }
}

#[tokio::test]
async fn a_stand_in_for_code_search_that_runs_out_of_time_says_so() {
    let github = shop().await;
    github.world().quota.insert("code_search", 0);
    github.fail("/codeload", usize::MAX, Fault::Hang);
    let sluice = Sluice::start(&github, &[]).await;
    let reply = sluice.post("/v1/retrieve", code_in(&[], "coupon discount")).await;
    let detail = reply.problem(503, "indexing");
    assert!(detail.contains("not ready in time") && !detail.contains("quota"), "{detail}");
}
