//! Retrieval from named repositories and local folders.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault};
use crate::harness::{CART, Sluice, each, eventually, folder, shop};

pub fn code_in(repo: &str, query: &str) -> Value {
    json!({"query": query, "repos": [repo], "sources": ["code"]})
}

#[track_caller]
pub fn assert_cites_its_lines(context: &Value, file: &str) {
    let [start, end] = ["start_line", "end_line"].map(|field| context[field].as_u64().unwrap() as usize);
    assert_eq!(context["context"], file.split('\n').collect::<Vec<_>>()[start - 1..end].join("\n"));
    let (repo, commit, path) = (&context["repo"], &context["commit"], &context["path"]);
    let url = format!("https://github.com/{repo}/blob/{commit}/{path}#L{start}-L{end}").replace('"', "");
    assert_eq!(context["url"], url);
}

#[tokio::test]
async fn a_named_repository_gives_cited_code_and_its_issues() {
    let github = shop().await;
    github.edit("other/shop", |repo| repo.open_issue("Coupon discount elsewhere", None, &[]));
    let sluice = Sluice::start(&github, &[]).await;
    let reply = sluice.post("/v1/retrieve", json!({"query": "apply_discount coupon", "repos": "acme/shop"})).await.ok();
    assert_eq!((&reply["outcome"], &reply["contexts"][0]["path"]), (&json!("ok"), &json!("src/cart.py")));
    assert_cites_its_lines(&reply["contexts"][0], CART);

    let reply = sluice.post("/v1/retrieve", json!({"query": "coupon discount", "repos": "acme/shop"})).await.ok();
    assert!(each(&reply["contexts"], "title").contains(&"Coupon discount is rounded down"), "{reply}");
    assert!(each(&reply["contexts"], "repo").iter().all(|repo| *repo == "acme/shop"));

    let reply = sluice.post("/v1/retrieve", json!({"query": "zeppelin", "repos": "acme/shop"})).await.ok();
    assert_eq!((&reply["outcome"], &reply["contexts"]), (&json!("no_hit"), &json!([])));
}

#[tokio::test]
async fn fifty_callers_on_a_cold_repository_cause_one_download() {
    let github = shop().await;
    github.world().latency = Duration::from_millis(30);
    let sluice = Sluice::start(&github, &[]).await;
    for reply in
        join_all((0..50).map(|n| sluice.post("/v1/retrieve", code_in("acme/shop", &format!("coupon {n}"))))).await
    {
        assert_eq!(reply.ok()["outcome"], "ok");
    }
    assert_eq!((github.count("/codeload/"), github.take_calls().len()), (1, 5));

    let later = sluice.post("/v1/retrieve", code_in("acme/shop", "ship")).await.ok();
    assert_eq!((&later["usage"]["github_calls"], github.take_calls().len()), (&json!(0), 0));
}

#[tokio::test]
async fn every_spelling_of_a_repository_shares_one_cache_entry() {
    let github = FakeGitHub::start().await;
    github.push("acme/acme.github.io", &[("cart.py", CART)]);
    let sluice = Sluice::start(&github, &[]).await;
    for spelling in [
        "acme/acme.github.io",
        "Acme/Acme.GitHub.io",
        "https://github.com/acme/acme.github.io/",
        "https://github.com/acme/acme.github.io?tab=readme",
        "https://github.com/acme/acme.github.io.git",
        "git@github.com:acme/acme.github.io.git",
    ] {
        let reply = sluice.post("/v1/retrieve", code_in(spelling, "coupon")).await.ok();
        assert_eq!(reply["contexts"][0]["repo"], "acme/acme.github.io");
    }
    assert_eq!(github.take_calls().len(), 5);
}

#[tokio::test]
async fn a_push_is_seen_and_a_missing_tag_is_an_error() {
    let github = FakeGitHub::start().await;
    let old = github.push("acme/shop", &[("a.py", "def old_fn():\n    pass\n")]);
    let sluice = Sluice::start(&github, &[("github.freshness_secs", "0"), ("github.max_stale_secs", "0")]).await;
    let ask = async |repo: &str| sluice.post("/v1/retrieve", code_in(repo, "old_fn new_fn")).await;
    assert_eq!(ask("acme/shop@main").await.ok()["contexts"][0]["commit"], old);

    let new = github.push("acme/shop", &[("a.py", "def new_fn():\n    pass\n")]);
    let reply = ask("acme/shop@main").await.ok();
    assert_eq!(each(&reply["contexts"], "context"), ["def new_fn():\n    pass"]);
    assert_eq!(reply["contexts"][0]["commit"], new);
    assert!(github.take_calls().iter().any(|call| call.headers.contains_key("if-none-match")));

    assert_eq!(ask(&format!("acme/shop@{old}")).await.ok()["contexts"][0]["commit"], old);
    assert!(ask("acme/shop@v9.9.9").await.problem(404, "not_found").contains("v9.9.9"));
}

#[tokio::test]
async fn a_renamed_repository_answers_under_its_new_name() {
    let github = shop().await;
    github.edit("acme/shop", |repo| repo.former_name = Some("acme/store".into()));
    let sluice = Sluice::start(&github, &[]).await;
    assert_eq!(
        sluice.post("/v1/retrieve", code_in("acme/store", "coupon")).await.ok()["contexts"][0]["repo"],
        "acme/shop"
    );
}

#[tokio::test]
async fn a_build_that_outlasts_the_deadline_goes_on() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[("http.retry_delay_ms", "1500")]).await;
    github.fail("/codeload/", 1, Fault::Status(502));
    // The commit is then known, so the short deadline has only to begin the build.
    sluice.post("/v1/tree", json!({"repo": "acme/shop"})).await.ok();
    let mut request = code_in("acme/shop", "coupon");
    request["deadline_ms"] = 700.into();
    sluice.post("/v1/retrieve", request).await.problem(503, "indexing");

    eventually("the build ends", async || sluice.metric(r#"sluice_in_flight{gate="build"}"#).await == 0.0).await;
    assert_eq!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["outcome"], "ok");
    assert_eq!(github.count("/tarball/"), 1);
}

#[tokio::test]
async fn a_tight_budget_gives_the_best_lines_with_their_true_numbers() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    for budget in [12, 20, 40, 80] {
        let mut request = code_in("acme/shop", "math floor rate");
        request["max_tokens"] = budget.into();
        let reply = sluice.post("/v1/retrieve", request).await.ok();
        let texts = each(&reply["contexts"], "context");
        assert!(texts[0].contains("math.floor"), "{reply}");
        assert!(texts.iter().map(|text| sluice::internal::tokens::count(text)).sum::<usize>() <= budget);
        assert_cites_its_lines(&reply["contexts"][0], CART);
    }
}

#[tokio::test]
async fn filters_and_explanations_apply() {
    let sluice = Sluice::start(&shop().await, &[]).await;
    for (field, value, path) in [("paths", "*.md", "README.md"), ("languages", "PYTHON", "src/cart.py")] {
        let request =
            json!({"query": "coupon", "repos": "acme/shop", "sources": "code", "explain": true, field: value});
        let reply = sluice.post("/v1/retrieve", request).await.ok();
        assert_eq!(each(&reply["contexts"], "path"), [path]);
        assert!(!reply["contexts"][0]["signals"].as_object().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_local_folder_respects_gitignore_and_shows_edits_with_no_call_to_github() {
    let (github, code) =
        (shop().await, folder(&[("cart.py", CART), ("junk/cart.py", "coupon = 1"), (".gitignore", "junk/")]));
    let settings = [("local.demo", code.path().to_str().unwrap()), ("github.freshness_secs", "0")];
    let sluice = Sluice::start(&github, &settings).await;
    let ask =
        async |query: &str| sluice.post("/v1/retrieve", json!({"query": query, "repos": "local:demo"})).await.ok();
    let reply = ask("coupon").await;
    assert_eq!((&reply["outcome"], each(&reply["contexts"], "path")), (&json!("ok"), vec!["cart.py"]));

    std::fs::write(code.path().join("new.py"), "def refund(order):\n    pass\n").unwrap();
    assert_eq!(each(&ask("refund").await["contexts"], "path"), ["new.py"]);
    assert!(github.take_calls().is_empty());
    assert!(
        sluice.post("/v1/retrieve", code_in("local:dem", "x")).await.problem(404, "not_found").contains("local:demo")
    );
}
