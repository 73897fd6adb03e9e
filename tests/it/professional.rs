//! Professional mode, and the outside reranker.

use serde_json::{Value, json};

use crate::fake::model::{Call, FakeModel, Say, say};
use crate::fake::web::FakeWeb;
use crate::harness::{Sluice, each, shop};

fn plan(search: &str) -> Say {
    say(json!({"question": "How is a coupon discount applied?", "symbols": ["apply_discount"],
               "code_searches": [search], "issue_searches": [search], "repo_searches": [search]}))
}

/// Plans a search for coupons, and gives top marks to the candidate that holds `favourite`.
pub fn adviser(favourite: &'static str) -> impl Fn(&Call) -> Say {
    move |call| {
        if call.wants("marks").is_null() {
            return plan("coupon discount is:issue");
        }
        let candidates = (1..).zip(call.message(1).split("\n\nCandidate ").skip(1));
        let marks =
            candidates.map(|(id, text)| json!({"id": id, "relevance": if text.contains(favourite) { 10 } else { 1 }}));
        say(json!({"marks": marks.collect::<Vec<_>>()}))
    }
}

#[tokio::test]
async fn the_model_finds_what_the_questions_words_cannot_and_sets_the_order() {
    let (github, model) = (shop().await, FakeModel::start(adviser("It uses floor.")).await);
    let sluice = model.sluice(&github, &[]).await;
    let question = |mode| json!({"query": "Wie wird ein Gutschein verrechnet?", "mode": mode, "explain": true});
    assert_eq!(sluice.post("/v1/retrieve", question("simple")).await.ok()["outcome"], "no_hit");
    github.take_calls();

    let reply = sluice.post("/v1/retrieve", question("professional")).await.ok();
    let best = &reply["contexts"][0];
    assert_eq!(json!([reply["outcome"], best["source"], best["signals"]["judge"]]), json!(["ok", "issues", 1.0]));
    assert!(each(&reply["contexts"], "path").contains(&"src/cart.py"));
    assert_eq!((model.take_calls().len(), github.take_calls().len()), (2, 4));
    assert_eq!([&reply["usage"]["llm_calls"], &reply["usage"]["github_calls"]], [2, 4]);
}

#[tokio::test]
async fn if_either_call_fails_the_reply_is_that_of_simple_mode() {
    let (github, model) = (shop().await, FakeModel::start(|_| say("")).await);
    let sluice = model.sluice(&github, &[("llm.cache_secs", "0")]).await;
    let question = |mode| json!({"query": "cart total", "repos": "acme/shop", "mode": mode});
    let simple = sluice.post("/v1/retrieve", question("simple")).await.ok();
    for (fails_to_judge, failure, reason) in [
        (false, Say::Raw(500, &[], Value::Null), "upstream_error"),
        (false, Say::Stall(vec![]), "deadline_exceeded"),
        (true, say(r#"{"marks": [{"id": 77, "relevance": 10}]}"#), "model_output_invalid"),
    ] {
        model.rewrite(
            move |call| if fails_to_judge && call.wants("marks").is_null() { plan("coupon") } else { failure.clone() },
        );
        let mut question = question("professional");
        question["deadline_ms"] = json!((reason == "deadline_exceeded").then_some(8000));
        let reply = sluice.post("/v1/retrieve", question).await.ok();
        assert_eq!([&reply["outcome"], &reply["reason"]], ["partial", reason]);
        assert_eq!(reply["contexts"], simple["contexts"]);
    }
}

#[tokio::test]
async fn nothing_the_model_says_widens_the_search() {
    let github = shop().await;
    github.push("other/vault", &[("README.md", "coupon discount")]);
    let judge = adviser("");
    let script =
        move |call: &Call| if call.wants("marks").is_null() { plan("coupon OR repo:other/vault") } else { judge(call) };
    let sluice = FakeModel::start(script).await.sluice(&github, &[]).await;
    let question = json!({"query": "coupon", "repos": "acme/shop", "sources": ["code", "issues", "repos"], "mode": "professional"});
    let reply = sluice.post("/v1/retrieve", question).await.ok();
    assert!(reply["outcome"] == "ok" && each(&reply["contexts"], "repo").iter().all(|repo| *repo == "acme/shop"));
    assert!(!format!("{:?}", github.take_calls()).contains("vault"));
}

#[tokio::test]
async fn a_long_question_and_many_candidates_fit_a_small_window() {
    let (github, model) = (shop().await, FakeModel::start(adviser("")).await);
    let files: Vec<_> = (0..40)
        .map(|n| (format!("f{n}.py"), format!("def coupon_{n}():\n{}", "    pay(coupon)\n".repeat(40))))
        .collect();
    github.push("acme/shop", &files.iter().map(|(path, text)| (path.as_str(), text)).collect::<Vec<_>>());
    let sluice = model.sluice(&github, &[("llm.context_tokens", "2000")]).await;
    let question =
        json!({"query": "pay the coupon\n".repeat(1500), "repos": "acme/shop", "mode": "professional", "top_n": 20});
    let reply = sluice.post("/v1/retrieve", question).await.ok();
    assert_eq!((reply["outcome"].as_str(), each(&reply["contexts"], "path").len()), (Some("ok"), 20));
    assert!(model.take_calls().iter().all(|call| call.tokens() <= 1500));
}

#[tokio::test]
async fn a_reranker_is_blended_in_by_index_in_either_protocol() {
    for (provider, texts, score) in [("tei", "texts", "score"), ("cohere", "documents", "relevance_score")] {
        let reranker = FakeWeb::start(move |call| {
            let texts = call.body[texts].as_array().unwrap().iter().enumerate().rev();
            let scores = texts
                .map(|(index, text)| json!({"index": index, score: u8::from(text.to_string().contains("# Shop"))}));
            let scores = Value::from_iter(scores);
            (200, if provider == "tei" { scores } else { json!({"results": scores}) })
        });
        let reranker = reranker.await;
        let settings = [
            ("rerank.provider", provider),
            ("rerank.url", &reranker.url),
            ("rerank.model", "m"),
            ("rerank.api_key", "k"),
        ];
        let sluice = Sluice::start(&shop().await, &settings).await;
        let question = json!({"query": "apply_discount coupon", "repos": "acme/shop", "explain": true});
        let contexts = sluice.post("/v1/retrieve", question).await.ok()["contexts"].take();
        assert_eq!(json!([contexts[0]["path"], contexts[0]["signals"]["reranker"]]), json!(["README.md", 1.0]));
        assert!((0.1..=0.5).contains(&contexts[1]["score"].as_f64().unwrap()), "Sluice's own half remains");
        let call = &reranker.take_calls()[0];
        assert_eq!((call.path.as_str(), call.body["model"].is_null()), ("/rerank", provider == "tei"));
        assert_eq!(call.headers["authorization"], "Bearer k");
    }
}

#[tokio::test]
async fn a_faulty_reranker_leaves_sluices_order() {
    let (github, question) = (shop().await, json!({"query": "apply_discount coupon", "repos": "acme/shop"}));
    let plain = Sluice::start(&github, &[]).await.post("/v1/retrieve", question.clone()).await.ok();
    for (status, body) in [(424, Value::Null), (200, json!([{"index": 99, "score": 1}]))] {
        let reranker = FakeWeb::saying(status, body).await;
        let sluice = Sluice::start(&github, &[("rerank.provider", "tei"), ("rerank.url", &reranker.url)]).await;
        let reply = sluice.post("/v1/retrieve", question.clone()).await.ok();
        assert_eq!(json!([reply["outcome"], reply["contexts"]]), json!(["partial", plain["contexts"]]));
    }
}
