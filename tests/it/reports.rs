//! Questions that are more than their words: whole issues, a tool's output, links, and words that name kinds of file.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::fake::model::FakeModel;
use crate::fake::web::{Call, FakeWeb};
use crate::harness::{Sluice, each};
use crate::professional::adviser;

/// A function of 30 lines, too long to share a chunk.
fn function(name: &str, body: &str) -> String {
    format!("def {name}():\n    {body}\n{}", "    total = total + weigh(parcel, scale)\n".repeat(28))
}

async fn serving(files: &[(&str, &str)]) -> (FakeGitHub, Sluice) {
    let github = FakeGitHub::start().await;
    github.push("acme/shop", files);
    let sluice = Sluice::start(&github, &[]).await;
    (github, sluice)
}

async fn ask(sluice: &Sluice, repo: &str, query: &str) -> Value {
    let request = json!({"query": query, "repos": repo, "sources": "code", "explain": true});
    sluice.post("/v1/retrieve", request).await.ok()["contexts"].take()
}

#[tokio::test]
async fn an_issue_is_read_by_its_parts() {
    let template = "### Describe the bug\n<!-- Read the docs and the changelog before you report -->\n\
        ### Expected behavior\n### Environment\n- Python version: 3.12.1\n- numpy version: 2.0.1\n";
    let (_github, sluice) = serving(&[
        (".github/ISSUE_TEMPLATE/bug.md", template),
        ("CHANGELOG.md", "# Version 2\nRefunds are rounded. Python and numpy versions are checked.\n"),
        ("docs/refunds.md", "# Refunds\nA refund is rounded to the cent.\n"),
        ("shop/refunds.py", &function("refund", "return round_down(amount)")),
        ("shop/money.py", &function("round_down", "return floor(value)")),
        ("shop/log.py", &function("emit", "raise ValueError(line)")),
        ("shop/versions.py", &function("python_version", "return numpy.version")),
    ])
    .await;
    let issue = format!(
        "Refunds are rounded the wrong way\n{template}A refund of a half cent loses the customer money, and the docs at \
         https://example.test/docs/refunds say that the amount of a refund is never less than was paid.\n```\n\
         Traceback (most recent call last):\n  File \"/srv/shop/log.py\", line 2, in emit\nValueError: odd\n```"
    );
    let found = ask(&sluice, "acme/shop", &issue).await;
    assert_eq!(found[0]["path"], "shop/refunds.py", "{found}");
    let signal = |path: &str, name: &str| {
        found.as_array().unwrap().iter().find(|it| it["path"] == path).and_then(|it| it["signals"][name].as_f64())
    };
    assert!(signal("shop/log.py", "trace") > Some(0.0) && signal("shop/money.py", "linked") > Some(0.0), "{found}");
}

#[tokio::test]
async fn a_file_and_line_give_the_definition_there() {
    let ledger = ["open_books", "post", "close_books"].map(|name| function(name, "pass")).concat();
    let (_github, sluice) = serving(&[("src/ledger.py", &ledger), ("src/errors.py", "TS2322 = 'type error'\n")]).await;
    for query in [
        "src/ledger.py:40",
        "ledger.py(40,3): error TS2322: Type 'string' is not assignable to type 'number'.",
        "why does this fail?\n/home/ann/shop/src/ledger.py:40:3: E501 line too long",
        "https://github.com/acme/shop/blob/main/src/ledger.py#L40",
    ] {
        let first = &ask(&sluice, "acme/shop", query).await[0];
        assert_eq!(json!([first["path"], first["start_line"]]), json!(["src/ledger.py", 31]), "{query}");
    }
}

#[tokio::test]
async fn a_links_folder_comes_first_and_the_rest_is_still_searched() {
    let files = ["admin", "web", "web-tests"]
        .map(|name| (format!("packages/{name}/price.py"), function("show_price", &format!("return {}", name.len()))));
    let (_github, sluice) = serving(&files.each_ref().map(|(path, text)| (path.as_str(), text.as_str()))).await;
    for (path, _) in &files {
        let link = format!("https://github.com/acme/shop/tree/main/{}", path.trim_end_matches("/price.py"));
        let found = ask(&sluice, &link, "show_price").await;
        assert_eq!((each(&found, "path")[0], each(&found, "path").len()), (path.as_str(), 3));
    }
}

#[tokio::test]
async fn words_find_the_kind_of_file_and_the_form_that_is_meant() {
    let (_github, sluice) = serving(&[
        ("CONTRIBUTING.md", "# Contributing\nBuild with `make`, and run `make check` before you send a patch.\n"),
        ("CHANGELOG.md", "# Release 2\nThe lock is released sooner.\n"),
        ("docs/notices.md", "# Notices\nTo greet a visitor once, call `flash_once()`.\n"),
        ("tests/test_client.py", "def test_client():\n    assert client.build().run()  # run the tests\n"),
        ("shop/client.py", "def client():\n    'A client to test with.'\n"),
        ("shop/lock.py", "def release():\n    lock.free()\n"),
        ("shop/session.py", "def flash_once(text):\n    queue.append(text)\n"),
        ("shop/ru.py", "# Стоимость доставки заказа\nx = 1\n"),
        ("shop/de.py", "# Prüft alle Bestellungen\ny = 1\n"),
    ])
    .await;
    for (query, first) in [
        ("how do I build and run the tests", &["CONTRIBUTING.md"][..]),
        ("what command runs the tests?", &["CONTRIBUTING.md"]),
        ("running the tests locally", &["CONTRIBUTING.md"]),
        ("where is the test client", &["shop/client.py"]),
        ("tests for the client", &["tests/test_client.py"]),
        ("release the lock", &["shop/lock.py"]),
        ("greet a visitor", &["docs/notices.md", "shop/session.py"]),
        ("доставка заказов", &["shop/ru.py"]),
        ("Bestellung", &["shop/de.py"]),
    ] {
        let found = ask(&sluice, "acme/shop", query).await;
        assert!(each(&found, "path").starts_with(first), "{query}: {found}");
    }
}

#[tokio::test]
async fn a_reranker_and_the_judge_get_as_many_candidates_as_they_take() {
    let github = FakeGitHub::start().await;
    let files: Vec<_> = (0..50).map(|n| (format!("shop/part{n}.py"), format!("coupon = {n}\n"))).collect();
    github.push("acme/shop", &files.iter().map(|(path, text)| (path.as_str(), text.as_str())).collect::<Vec<_>>());
    let scores = |call: &Call| {
        let count = call.body["texts"].as_array().unwrap().len();
        (200, (0..count).map(|index| json!({"index": index, "score": 0.5})).collect::<Value>())
    };
    let (reranker, model) = (FakeWeb::start(scores).await, FakeModel::start(adviser("")).await);
    let sluice = model.sluice(&github, &[("rerank.provider", "tei"), ("rerank.url", &reranker.url)]).await;
    let question = |mode| json!({"query": "coupon", "repos": "acme/shop", "sources": "code", "mode": mode});
    sluice.post("/v1/retrieve", question("simple")).await.ok();
    let sent = reranker.take_calls().iter().map(|call| call.body["texts"].as_array().unwrap().len()).sum::<usize>();
    sluice.post("/v1/retrieve", question("professional")).await.ok();
    assert_eq!((sent, model.take_calls()[1].message(1).matches("\n\nCandidate ").count()), (32, 30));
}
