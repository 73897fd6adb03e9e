//! Open questions that name a project, and the quota that searches leave to reads.

use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::web::FakeWeb;
use crate::fake::world::files;
use crate::harness::{SERVICE_TOKEN, Sluice, each, shop};
use crate::open_questions::ask_until_in_time;
use crate::retrieve::code_in;
use crate::searches::searches;

const SESSION: &str = "def close(session):\n    warn('Unclosed client session warning')\n";

/// Every repository has the same words, so only its name can choose it.
async fn libraries() -> FakeGitHub {
    let github = FakeGitHub::start().await;
    for (name, stars) in [
        ("aio/aiohttp", 15_000),
        ("copy/aiohttp", 3),
        ("aio/aiohttp-session", 200),
        ("encode/httpx", 5),
        ("psf/requests", 6_000),
        ("web/flask", 60_000),
        ("js/session", 6_000),
        ("js/async", 28_000),
        ("js/unclosed", 2),
        ("all/python", 190_000),
    ] {
        github.push(name, &[("client.py", format!("# {name}\n{SESSION}"))]);
        github.edit(name, |repo| {
            repo.stars = stars;
            repo.open_issue("Unclosed client session warning", Some(name), &[]);
        });
    }
    github
}

fn projects(reply: &Value) -> String {
    let listed = reply["sources"]["code"]["projects"].as_array().into_iter().flatten();
    listed.map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_word_is_a_project_if_it_stands_as_a_name_and_is_known_enough() {
    let github = libraries().await;
    for token in [SERVICE_TOKEN, ""] {
        let sluice = Sluice::start(&github, &[("github.token", token)]).await;
        for (query, expected) in [
            ("aiohttp Unclosed client session warning, how to fix it?", "aio/aiohttp"),
            ("What is the difference between requests and httpx for async?", "encode/httpx psf/requests"),
            ("How does Flask close a session?", "web/flask"),
            ("[flask] session warning", "web/flask"),
            ("flask’s session warning", "web/flask"),
            ("flask如何关闭session warning", "web/flask"),
            ("Flaskでsession warningを消す方法", "web/flask"),
            ("why does `aiohttp.ClientSession` warn", "aio/aiohttp"),
            ("session warning in copy/aiohttp", "copy/aiohttp"),
            ("session warning, see https://github.com/encode/httpx/issues/1.", "encode/httpx"),
            ("File \"/v/site-packages/httpx/a.py\", line 3, in close\nValueError: bad session", "encode/httpx"),
            ("Unclosed client session warning in Python", ""),
            ("how are requests closed with the session and/or client", ""),
        ] {
            let reply = sluice.post("/v1/retrieve", json!({"query": query})).await.ok();
            assert_eq!(projects(&reply), expected, "{query}");
        }
    }
}

#[tokio::test]
async fn a_trace_is_found_in_its_project_by_a_function_if_its_error_is_not_there() {
    let sluice = Sluice::start(&libraries().await, &[]).await;
    let trace = "File \"/v/site-packages/flask/client.py\", line 2, in close\nTypeError: bad key";
    let reply = sluice.post("/v1/retrieve", json!({"query": trace, "sources": "code"})).await.ok();
    assert_eq!(each(&reply["contexts"], "repo"), ["web/flask"]);
}

#[tokio::test]
async fn a_link_to_some_lines_is_read_at_its_own_commit() {
    let github = libraries().await;
    let old = github.edit("web/flask", |repo| repo.push("v1", files(&[("client.py", "def shut():\n    pass\n")])));
    let sluice = Sluice::start(&github, &[]).await;
    let link = "https://github.com/web/flask/blob/v1/client.py#L2";
    for (query, repos, is_old) in [
        (link.to_owned(), json!([]), true),
        (format!("What does [this]({link}) do?"), json!(["Web/Flask"]), true),
        (link.to_owned(), json!(["web/flask@main"]), false),
        (format!("session {}", link.replace("v1", "gone")), json!(["web/flask"]), false),
        (format!("session {}", link.replace("web/", "nobody/")), json!([]), false),
        (format!("session repo:encode/httpx {link}"), json!([]), false),
        (format!("{} {link}", "The session is unclosed. ".repeat(6)), json!(["web/flask"]), false),
    ] {
        let reply = sluice.post("/v1/retrieve", json!({"query": query, "repos": repos, "sources": "code"})).await.ok();
        assert_eq!(reply["contexts"][0]["commit"] == old, is_old, "{query} {reply}");
    }
}

#[tokio::test]
async fn a_project_is_searched_by_repo_until_it_is_held_and_then_in_its_snapshot() {
    let github = libraries().await;
    let sluice = Sluice::start(&github, &[]).await;
    let question = |words: &str| json!({"query": format!("aiohttp Unclosed {words}"), "explain": true, "top_n": 20});
    let reply = sluice.post("/v1/retrieve", question("session")).await.ok();
    assert_eq!(reply["sources"]["code"]["searches"], json!(["unclosed session repo:aio/aiohttp"]));
    assert_eq!((&reply["usage"]["github_calls"], github.count("/tarball/")), (&json!(4), 0));
    let told = reply["sources"].to_string();
    assert!(searches(&github).iter().all(|sent| told.contains(sent)), "{told}");
    assert_eq!(each(&reply["contexts"], "repo"), ["aio/aiohttp"; 3]);

    for held in ["aio/aiohttp", "copy/aiohttp", "js/session"] {
        sluice.post("/v1/retrieve", code_in(held, "close")).await.ok();
    }
    let reply = sluice.post("/v1/retrieve", question("client")).await.ok();
    assert_eq!(each(&reply["sources"]["code"]["snapshots"], "repo"), ["aio/aiohttp"]);
    assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!("ok"), &json!(2)));

    github.push("aio/aiohttp", &[("client.py", SESSION)]);
    assert_eq!(sluice.post("/v1/retrieve", question("warning")).await.ok()["reason"], "stale");
}

#[tokio::test]
async fn a_project_with_nothing_gives_way_to_what_mentions_it_within_six_calls() {
    let github = libraries().await;
    github.push("some/app", &[("app.py", "import httpx\nzeppelin = moor()\n")]);
    github.edit("some/app", |repo| repo.open_issue("httpx cannot moor a zeppelin", None, &[]));
    github.push("other/app", &[("app.py", "zeppelin = moor()\n")]);
    let reply =
        Sluice::start(&github, &[]).await.post("/v1/retrieve", json!({"query": "moor zeppelin in httpx"})).await.ok();
    assert_eq!(each(&reply["contexts"], "repo")[..2], ["some/app"; 2]);
    assert!(!reply.to_string().contains("other/app") && reply["usage"]["github_calls"] == 6, "{reply}");
}

#[tokio::test]
async fn a_project_that_could_not_be_looked_up_is_a_gap() {
    let github = libraries().await;
    for path in ["/graphql", "/search/repositories"] {
        github.fail(path, usize::MAX, Fault::Status(502));
    }
    let question = json!({"query": "aiohttp Unclosed session", "sources": "code"});
    let reply = Sluice::start(&github, &[]).await.post("/v1/retrieve", question).await.ok();
    assert!(reply["outcome"] == "partial" && reply["detail"].to_string().contains("which projects"), "{reply}");
}

#[tokio::test]
async fn without_code_search_no_unrelated_snapshot_answers() {
    let github = libraries().await;
    github.fail("/search/code", usize::MAX, Fault::Status(410));
    let sluice = Sluice::start(&github, &[]).await;
    sluice.post("/v1/retrieve", code_in("encode/httpx", "close")).await.ok();
    let ask = async |query: &str| ask_until_in_time(&sluice, json!({"query": query, "sources": "code"})).await;
    assert_eq!(ask("urllib9 Unclosed client session").await.body["code"], "retired");
    let reply = ask("aiohttp Unclosed client session").await.ok();
    assert_eq!((&reply["outcome"], each(&reply["contexts"], "repo")), (&json!("partial"), vec!["aio/aiohttp"]));
}

#[tokio::test]
async fn a_private_project_is_named_to_no_search_and_to_no_outsider() {
    let (github, web) = (libraries().await, FakeWeb::saying(200, json!({"data": []})).await);
    github.push("acme/ledgerd", &[("client.py", SESSION)]);
    github.make_private("acme/ledgerd", &[SERVICE_TOKEN]);
    let keys = json!([{"name": "in", "key": "inside", "repos": ["acme/*"], "public": true}, {"name": "out", "key": "outside"}]);
    let keys = keys.to_string();
    let settings = [("auth.keys", &*keys), ("web.provider", "jina"), ("web.url", &web.url), ("web.api_key", "k")];
    let sluice = Sluice::start(&github, &settings).await;
    let question = json!({"query": "Unclosed session in ledgerd", "explain": true});
    let ask = async |headers: &[(&str, &str)]| sluice.post_with(headers, "/v1/retrieve", question.clone()).await.ok();
    sluice.post_with(&[("authorization", "inside")], "/v1/retrieve", code_in("acme/ledgerd", "close")).await.ok();
    github.take_calls();

    let reply = ask(&[("authorization", "inside")]).await;
    assert_eq!((projects(&reply), each(&reply["contexts"], "repo")[0]), ("acme/ledgerd".into(), "acme/ledgerd"));
    assert!(reply["sources"]["issues"].to_string().contains("the issues of acme/ledgerd were not searched"));
    assert!(web.take_calls().is_empty() && !searches(&github).concat().contains("acme"));

    // Nor does the web hear of one that is named alone, or whose default branch is not held.
    github.push("acme/payrolld", &[("client.py", SESSION)]);
    github.edit("acme/payrolld", |repo| repo.push("next", files(&[("a.py", SESSION)])));
    github.make_private("acme/payrolld", &[SERVICE_TOKEN]);
    let inside = async |request| sluice.post_with(&[("authorization", "inside")], "/v1/retrieve", request).await.ok();
    inside(code_in("acme/payrolld@next", "close")).await;
    for query in ["ledgerd", "Unclosed session in payrolld"] {
        inside(json!({"query": query})).await;
        assert!(web.take_calls().is_empty(), "{query}");
    }
    github.take_calls();

    for token in ["", "mallory"] {
        let reply = ask(&[("authorization", "outside"), ("x-github-token", token)]).await;
        let heard = format!("{reply} {:?}", github.take_calls());
        assert!(!heard.contains("acme"), "{heard}");
    }
}

#[tokio::test]
async fn searches_leave_a_quarter_of_each_quota_to_reads() {
    let github = shop().await;
    github.world().quota.extend([("graphql", 8), ("core", 4)]);
    let sluice = Sluice::start(&github, &[("github.freshness_secs", "0"), ("auth.allowed_repos", "*")]).await;
    for _ in 0..12 {
        let reply = sluice.post("/v1/retrieve", json!({"query": "coupon", "sources": "issues"})).await.ok();
        assert_eq!(each(&reply["contexts"], "title"), ["Coupon discount is rounded down"]);
    }
    assert_eq!([github.count("/graphql"), github.count("/search/issues"), github.count("/repos/")], [6, 6, 3]);
}
