//! The `web` source and its providers.

use axum::Json;
use axum::response::IntoResponse;
use regex::Regex;
use serde_json::{Map, Value, json};

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::model::FakeModel;
use crate::fake::web::FakeWeb;
use crate::harness::{CART, Reply, Sluice, each, shop};
use crate::professional::adviser;
use crate::retrieve::assert_cites_its_lines;

const BLOG: &str = "https://blog.example.test/coupons";
pub const FILE: &str = "https://github.com/acme/shop/blob/team/cart/src/cart.py";

pub async fn start(github: &FakeGitHub, provider: &str, web: &FakeWeb, more: &[(&str, &str)]) -> Sluice {
    Sluice::start(github, &[&[("web.provider", provider), ("web.url", &web.url), ("web.api_key", "k")], more].concat())
        .await
}

async fn search(sluice: &Sluice) -> Reply {
    sluice.post("/v1/retrieve", json!({"query": "!g coupon discount", "sources": "web", "top_n": 20})).await
}

pub async fn jina(urls: &[&str]) -> FakeWeb {
    let page = |url| json!({"title": "Page", "url": url, "content": format!("The engine's coupon discount at {url}")});
    FakeWeb::saying(200, json!({"data": urls.iter().map(page).collect::<Vec<_>>()})).await
}

/// The shop, with a branch whose name has a slash, and able to answer the query that follows links.
pub async fn linked_shop() -> FakeGitHub {
    let github = shop().await;
    github.edit("acme/shop", |repo| repo.refs.insert("team/cart".into(), repo.refs["main"].clone()));
    let pattern = |source| Regex::new(source).unwrap();
    let (link, revision) = (pattern(r"^\w+: \$(\w+), name: \$(\w+)"), pattern(r"(c\d): object\(expression: \$(\w+)"));
    github.route(move |world, call| {
        let query = call.body["query"].as_str().filter(|query| query.starts_with("query Links"))?;
        let variable = |name: &str| call.body["variables"][name].as_str().unwrap();
        let nodes = query.split("repository(").skip(1).enumerate().map(|(i, field)| {
            let named = link.captures(field).unwrap();
            let node = world.repo(call, &format!("{}/{}", variable(&named[1]), variable(&named[2]))).map(|repo| {
                let mut node = json!({"databaseId": repo.id, "nameWithOwner": repo.name, "url": repo.url(),
                                      "isPrivate": repo.readers.is_some(), "md": {"text": "Its coupon README."}});
                for asked in revision.captures_iter(field) {
                    node[&asked[1]] = json!(repo.commit(variable(&asked[2])).map(|(sha, _)| json!({"oid": sha})));
                }
                node["thread"] = crate::fake::pulls::linked(world, call, &repo.name, 1);
                node
            });
            (format!("l{i}"), json!(node))
        });
        Some(Json(json!({"data": nodes.collect::<Map<_, _>>()})).into_response())
    });
    github
}

#[tokio::test]
async fn each_provider_is_asked_in_its_own_way() {
    let hits = json!([{"title": "Coupons", "url": BLOG, "description": "A coupon.", "extra_snippets": ["A discount."]},
                      {"title": "Coupons", "url": "javascript:alert(1)", "description": "coupon discount"}]);
    let body = json!({"data": hits, "web": {"results": hits}, "results": hits});
    for (provider, path, header, query, calls) in [
        ("jina", "/", "authorization", "!g coupon discount", 1),
        ("brave", "/res/v1/web/search", "x-subscription-token", "!g coupon discount", 2),
        ("searxng", "/search", "accept", "g coupon discount", 1),
    ] {
        let web = FakeWeb::saying(200, body.clone()).await;
        let sluice = start(&shop().await, provider, &web, &[]).await;
        for _ in 0..2 {
            let contexts = search(&sluice).await.ok()["contexts"].take();
            assert_eq!([each(&contexts, "url"), each(&contexts, "context")], [[BLOG], ["A coupon.\nA discount."]]);
        }
        let sent = web.take_calls();
        assert_eq!((sent.len(), sent[0].path.as_str()), (calls, path), "only Brave's results are not kept");
        assert_eq!(sent[0].query.get("q").map_or(sent[0].body["q"].as_str(), |q| Some(q)), Some(query));
        assert!(sent[0].headers.contains_key(header));
    }
}

#[tokio::test]
async fn an_empty_search_and_a_failed_one_differ() {
    for (provider, status, body, expected) in [
        ("jina", 422, json!({"message": "No search results available for query"}), "no_hit"),
        ("jina", 422, json!({"message": "Invalid parameter"}), "upstream_error"),
        ("jina", 402, Value::Null, "account_exhausted"),
        ("jina", 200, json!({"hello": "world"}), "upstream_error"),
        ("brave", 200, json!({"type": "search"}), "no_hit"),
        ("brave", 429, Value::Null, "rate_limited"),
        ("searxng", 403, Value::Null, "permission_denied"),
        ("searxng", 200, json!({"results": [], "unresponsive_engines": [["x", "timeout"]]}), "partial"),
    ] {
        let sluice = start(&shop().await, provider, &FakeWeb::saying(status, body).await, &[]).await;
        let reply = search(&sluice).await.body;
        assert_eq!(reply.get("outcome").unwrap_or(&reply["code"]), expected, "{provider} {status}");
    }
    let reply = search(&Sluice::start(&shop().await, &[]).await).await;
    assert!(reply.problem(501, "not_configured").contains("`web.provider`"));
}

#[tokio::test]
async fn hits_on_github_are_read_from_github_in_two_calls() {
    let (github, issue, wiki) =
        (linked_shop().await, "https://github.com/acme/shop/issues/1", "https://github.com/acme/shop/wiki");
    let web = jina(&[FILE, issue, "https://github.com/acme/shop", wiki, BLOG]).await;
    let contexts = search(&start(&github, "jina", &web, &[]).await).await.ok()["contexts"].take();
    let all = contexts.as_array().unwrap();
    assert_cites_its_lines(all.iter().find(|context| context["path"] == "src/cart.py").unwrap(), CART);
    let text = each(&contexts, "context").concat();
    assert!(text.contains("a cent short") && text.contains("Its coupon README."));
    assert!(text.matches("The engine's").count() == 2 && text.contains(wiki) && text.contains(BLOG));
    assert!(each(&contexts, "source").iter().all(|source| *source == "web"));
    assert_eq!(github.take_calls().len(), 2);

    let anonymous = search(&start(&github, "jina", &web, &[("github.token", "")]).await).await.ok();
    assert!(each(&anonymous["contexts"], "path").contains(&"src/cart.py"));

    github.fail("/graphql", 99, Fault::Status(502));
    let by_rest = search(&start(&github, "jina", &web, &[]).await).await.ok();
    assert!(by_rest["outcome"] == "ok" && each(&by_rest["contexts"], "path").contains(&"src/cart.py"));

    github.fail("/", 99, Fault::Status(502));
    let reply = search(&start(&github, "jina", &web, &[]).await).await.ok();
    assert!(reply["outcome"] == "partial" && each(&reply["contexts"], "url").contains(&FILE));
}

#[tokio::test]
async fn a_page_that_another_source_found_too_is_given_once() {
    let issue = "https://github.com/acme/shop/issues/1";
    let sluice = start(&linked_shop().await, "jina", &jina(&[issue]).await, &[]).await;
    let reply =
        sluice.post("/v1/retrieve", json!({"query": "coupon discount", "sources": ["issues", "web"]})).await.ok();
    assert_eq!(each(&reply["contexts"], "url"), [issue]);
}

#[tokio::test]
async fn a_hit_shows_nothing_that_the_caller_may_not_see() {
    let github = linked_shop().await;
    github.push("acme/vault", &[("a.py", "coupon = 'discount'")]);
    github.make_private("acme/vault", &[crate::harness::SERVICE_TOKEN]);
    let hidden = ["acme/vault/blob/main/a.py", "acme/vault/wiki", "acme/gone", "acme/shop/blob/main/.env"];
    let hidden = hidden.map(|path| format!("https://github.com/{path}"));
    let web = jina(&hidden.each_ref().map(String::as_str)).await;
    let sluice = start(&github, "jina", &web, &[("auth.keys", r#"[{"name": "bot", "key": "bot-key"}]"#)]).await;
    let question = json!({"query": "coupon discount", "sources": "web"});
    let reply = sluice.post_with(&[("authorization", "Bearer bot-key")], "/v1/retrieve", question).await.ok();
    assert_eq!(reply["outcome"], "no_hit");
}

#[tokio::test]
async fn a_professional_question_to_every_source_costs_two_model_calls_and_six_to_github() {
    let (github, model, web) = (linked_shop().await, FakeModel::start(adviser("")).await, jina(&[FILE, BLOG]).await);
    let sluice = start(&github, "jina", &web, &model.settings(&[])).await;
    let reply = sluice.post("/v1/retrieve", json!({"query": "Gutschein?", "mode": "professional"})).await.ok();
    assert_eq!([&reply["outcome"], &reply["sources"]["web"]["outcome"]], ["ok", "ok"]);
    assert_eq!((model.take_calls().len(), github.take_calls().len()), (2, 6));
    assert_eq!(web.take_calls()[0].body["q"], "How is a coupon discount applied?");
}

#[tokio::test]
async fn a_provider_that_asks_for_a_pause_gets_one_from_every_caller() {
    let (github, provider) = (shop().await, FakeGitHub::start().await);
    provider.fail("/", 1, Fault::Wait(429, 600));
    let sluice = Sluice::start(&github, &[("web.provider", "searxng"), ("web.url", &provider.url)]).await;
    for _ in 0..2 {
        search(&sluice).await.problem(429, "rate_limited");
    }
    assert_eq!(provider.take_calls().len(), 1);
}

#[tokio::test]
async fn a_suspended_engine_beside_results_is_no_gap_and_braves_markup_goes() {
    let hit = |field: &str, text: &str| json!([{"title": "Coupons", "url": BLOG, field: text}]);
    let plain = "A coupon's discount is a Vec<u8>, or &amp; in HTML.";
    let marked = "A <strong>coupon</strong>&#x27;s discount is a Vec&lt;u8&gt;, or &amp;amp; in HTML.";
    let suspended = json!({"results": hit("content", plain), "unresponsive_engines": [["x", "Suspended: CAPTCHA"]]});
    for (provider, body) in [("searxng", suspended), ("brave", json!({"web": {"results": hit("description", marked)}}))]
    {
        let web = FakeWeb::saying(200, body).await;
        let sluice = start(&shop().await, provider, &web, &[("web.cache_secs", "60")]).await;
        for _ in 0..2 {
            let reply = search(&sluice).await.ok();
            assert_eq!([&reply["outcome"], &reply["contexts"][0]["context"]], ["ok", plain]);
        }
        assert_eq!(web.take_calls().len(), 1);
    }
    let web = FakeWeb::saying(422, json!({"error": {"detail": "The subscription token is invalid."}})).await;
    assert!(
        search(&start(&shop().await, "brave", &web, &[]).await).await.text.contains("subscription token is invalid")
    );
}
