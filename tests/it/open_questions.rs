//! Questions to all of GitHub.

use serde_json::{Value, json};

use crate::fake::github::Fault;
use crate::fake::model::FakeModel;
use crate::fake::world::files;
use crate::harness::{CART, Reply, Sluice, each, shop};
use crate::professional::adviser;
use crate::retrieve::{assert_cites_its_lines, code_in};
use crate::web;

/// The snapshots that stand in for code search get only a few seconds, so on a busy machine it takes another try.
pub async fn ask_until_in_time(sluice: &Sluice, question: Value) -> Reply {
    for _ in 0..20 {
        let reply = sluice.post("/v1/retrieve", question.clone()).await;
        if !reply.text.contains(r#""indexing""#) && !reply.text.contains(r#""deadline_exceeded""#) {
            return reply;
        }
        sluice.until_idle().await;
    }
    panic!("the snapshots were never ready in time");
}

#[tokio::test]
async fn three_sources_cost_four_calls_and_a_repeat_costs_none() {
    let github = shop().await;
    github.push("fork/shop", &[("cart.py", CART)]);
    let sluice = Sluice::start(&github, &[]).await;
    let question = json!({"query": "How is the coupon discount done?", "top_n": 10});
    let reply = sluice.post("/v1/retrieve", question.clone()).await.ok();
    assert_eq!(
        reply["sources"],
        json!({"code": {"outcome": "ok"}, "issues": {"outcome": "ok"}, "repos": {"outcome": "ok"}})
    );
    assert_eq!((&reply["usage"]["github_calls"], github.take_calls().len()), (&json!(4), 4));
    let carts: Vec<_> =
        reply["contexts"].as_array().unwrap().iter().filter(|c| c["context"].to_string().contains("def ")).collect();
    assert_eq!(carts.len(), 1, "the fork's copy is no context of its own");
    assert_eq!(each(&carts[0]["copies"], "repo"), ["fork/shop"]);
    assert_cites_its_lines(carts[0], CART);

    assert_eq!(sluice.post("/v1/retrieve", question).await.ok()["contexts"], reply["contexts"]);
    assert!(github.take_calls().is_empty());
}

#[tokio::test]
async fn loosened_searches_long_threads_and_the_web_fit_six_calls_or_eight_with_a_model() {
    let github = web::linked_shop().await;
    github.push("encode/httpx", &[("client.py", "def send(): pass\n")]);
    github.push("some/app", &[("app.py", "import httpx\ncoupon = discount()\n")]);
    let comments = [&["Me too."; 250][..], &["With httpx, the coupon discount hangs."]].concat();
    github.edit("some/app", |repo| (0..4).for_each(|_| repo.open_issue("It hangs", None, &comments)));
    let (model, provider) = (FakeModel::start(adviser("")).await, web::jina(&[web::FILE]).await);
    // The project that the second question names has nothing, so both of its searches are made again outside it.
    for (query, mode, calls) in [
        ("coupon discount", "simple", [5, 6]),
        ("coupon discount", "professional", [7, 7]),
        ("coupon discount in httpx", "simple", [6, 6]),
        ("coupon discount in httpx", "professional", [8, 8]),
    ] {
        for (sources, calls) in [&["code", "issues", "repos"][..], &[]].into_iter().zip(calls) {
            let sluice = web::start(&github, "jina", &provider, &model.settings(&[])).await;
            let question = json!({"query": query, "mode": mode, "sources": sources, "top_n": 20});
            let reply = sluice.post("/v1/retrieve", question).await.ok();
            assert_eq!(github.take_calls().len(), calls, "{query}, {mode}, {sources:?}");
            assert_eq!(each(&reply["contexts"], "path").iter().filter(|path| **path == "app.py").count(), 1, "{reply}");
            assert_eq!(reply["sources"]["issues"]["reason"], "truncated", "what was not read is a gap: {reply}");
        }
    }
}

#[tokio::test]
async fn a_questions_text_adds_no_qualifier() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[]).await;
    sluice.post("/v1/retrieve", json!({"query": "-repo:other/x OR \"coupon\" language:c (NOT y) org:a/b"})).await.ok();
    let searches = crate::searches::searches(&github);
    assert!(["is:issue", "in:name", "coupon"].iter().all(|part| searches.concat().contains(part)), "{searches:?}");
    for sent in searches {
        let terms = sent.replace("is:issue", "").replace("is:public", "").replace("in:name,description,readme", "");
        assert!(terms.replace("in:name", "").chars().all(|c| c.is_lowercase() || c == ' '), "{sent}");
    }
}

#[tokio::test]
async fn without_a_token_rest_is_used_and_code_comes_from_the_best_repository() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[("github.token", "")]).await;
    let reply = ask_until_in_time(&sluice, json!({"query": "coupon discount", "top_n": 10})).await.ok();
    assert_eq!((&reply["outcome"], &reply["sources"]["code"]["reason"]), (&json!("partial"), &json!("not_configured")));
    assert!(each(&reply["contexts"], "path").contains(&"src/cart.py"));
    assert!(each(&reply["contexts"], "context").concat().contains("It uses floor."));
    assert_eq!((github.count("/graphql"), github.count("/search/code")), (0, 0));
}

#[tokio::test]
async fn with_code_search_spent_held_snapshots_answer_and_github_is_not_asked() {
    let github = shop().await;
    github.push("acme/post", &[("mail.py", "def frank_parcel(weight):\n    pass\n")]);
    github.world().quota.insert("code_search", 1);
    github.edit("acme/post", |repo| repo.push("unmerged", files(&[("bad.py", "frank_parcel = None\n")])));
    let sluice = Sluice::start(&github, &[]).await;
    for held in ["acme/post", "acme/post@unmerged"] {
        sluice.post("/v1/retrieve", code_in(held, "frank")).await.ok();
    }
    let ask = async |query: &str| ask_until_in_time(&sluice, json!({"query": query, "sources": "code"})).await;
    assert_eq!(ask("coupon").await.ok()["outcome"], "ok");

    let reply = ask("frank_parcel").await.ok();
    let code = &reply["sources"]["code"];
    assert_eq!((&code["outcome"], &code["reason"]), (&json!("partial"), &json!("rate_limited")));
    assert_eq!(
        (each(&code["snapshots"], "repo"), each(&reply["contexts"], "path")),
        (vec!["acme/post"], vec!["mail.py"])
    );
    ask("zeppelin").await.problem(429, "rate_limited");
    assert_eq!(github.count("/search/code"), 1);
    assert_eq!(github.world().refusals, 0);
}

#[tokio::test]
async fn a_retired_code_search_is_not_a_404() {
    let github = shop().await;
    github.fail("/search/code", usize::MAX, Fault::Status(410));
    let sluice = Sluice::start(&github, &[]).await;
    let reply = ask_until_in_time(&sluice, json!({"query": "coupon discount", "sources": "code"})).await.ok();
    assert_eq!(reply["sources"]["code"]["reason"], "retired");
    assert!(each(&reply["contexts"], "path").contains(&"src/cart.py"));
}

#[tokio::test]
async fn a_flood_draws_no_refusal() {
    let github = shop().await;
    github.world().quota.insert("code_search", 10);
    github.world().latency = std::time::Duration::from_millis(30);
    let sluice = Sluice::start(&github, &[]).await;
    let questions = (0..40).map(|n| sluice.post("/v1/retrieve", json!({"query": format!("word{n}")})));
    futures::future::join_all(questions).await;
    assert_eq!(github.count("/search/code"), 10);
    assert_eq!(github.world().refusals, 0);
    assert_eq!(sluice.metric(r#"sluice_github_quota_remaining{resource="code_search"}"#).await, 0.0);
}
