//! A snapshot equals its commit, whatever its archive drops or rewrites, or says what it lacks.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::world::File;
use crate::harness::{Sluice, each, eventually};

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n";

/// With this many tests, which are all `export-ignore`.
async fn library(tests: usize) -> FakeGitHub {
    let github = FakeGitHub::start().await;
    let mut files = vec![("src/Logger.php".to_owned(), "class Logger {}\n// Logger\n".to_owned())];
    files.extend((0..tests).map(|number| (format!("tests/T{number}.php"), format!("class LoggerTest{number} {{}}\n"))));
    github.push("acme/log", &files.iter().map(|(path, text)| (path.as_str(), text)).collect::<Vec<_>>());
    github.edit("acme/log", |repo| repo.exported = files.into_iter().skip(1).map(|(path, _)| (path, None)).collect());
    github
}

async fn grep(sluice: &Sluice, headers: &[(&str, &str)], pattern: &str) -> Value {
    sluice.post_with(headers, "/v1/grep", json!({"repo": "acme/log", "pattern": pattern})).await.ok()
}

#[tokio::test]
async fn what_an_archive_drops_or_rewrites_is_read_as_committed() {
    let changes = [
        ("tests/a.php", "marker\n", None),
        ("empty", "", None),
        ("version.txt", "$Format:%B$\nmarker\n", Some("one\ntwo\nthree\nmarker\n")),
        ("ident.c", "$Id$ marker\n", Some("$Id: 4d7a $ marker\n")),
        ("run.bat", "rem\nmarker\n", Some("rem\r\nmarker\r\n")),
        ("real.bat", "marker\r\n", Some("marker\r\n")),
        ("model.bin", POINTER, Some("marker\n\n\n")),
    ];
    for token in ["service-token", ""] {
        let github = FakeGitHub::start().await;
        let mut files = changes.map(|(path, text, _)| (path, text)).to_vec();
        github.push("acme/log", &files);
        github.edit("acme/log", |repo| {
            repo.exported = changes.map(|(path, _, text)| (path.into(), text.map(File::new))).into()
        });
        let sluice = Sluice::start(&github, &[("github.token", token)]).await;
        let cold = sluice.post("/v1/tree", json!({"repo": "acme/log", "depth": 9})).await.ok();

        let found = grep(&sluice, &[], "marker").await;
        assert_eq!(each(&found["matches"], "path"), ["ident.c", "real.bat", "run.bat", "tests/a.php", "version.txt"]);
        assert_eq!(
            json!([found["outcome"], found["matches"][4]["line"], found["left_out"]]),
            json!(["ok", 2, {"lfs": 1}])
        );
        assert_eq!(github.take_calls().len(), if token.is_empty() { 9 } else { 6 });
        for (path, text, _) in &changes[..6] {
            assert_eq!(sluice.post("/v1/file", json!({"repo": "acme/log", "path": path})).await.ok()["content"], *text);
        }
        assert_eq!(
            sluice.post("/v1/tree", json!({"repo": "acme/log", "depth": 9})).await.ok()["entries"],
            cold["entries"]
        );
        assert_eq!(github.take_calls().len(), 0);

        files.push(("new.txt", "marker"));
        let next = format!("acme/log@{}", github.push("acme/log", &files));
        assert_eq!(sluice.post("/v1/grep", json!({"repo": next, "pattern": "marker"})).await.ok()["total"], 6);
        assert_eq!((github.count("/graphql") + github.count("/blobs/"), github.count("/tarball/")), (1, 0));
    }
}

#[tokio::test]
async fn without_a_token_many_missing_files_are_a_gap_until_somebody_has_one() {
    let github = library(250).await;
    let sluice = Sluice::start(&github, &[("github.token", "")]).await;
    let reply = grep(&sluice, &[], "LoggerTest").await;
    assert_eq!(
        json!([reply["outcome"], reply["reason"], reply["left_out"]]),
        json!(["partial", "no_token", {"unavailable": 250}])
    );
    assert_eq!(github.count("/blobs/"), 0);
    let narrow = json!({"repo": "acme/log", "pattern": "Logger", "paths": "src"});
    assert_eq!(sluice.post("/v1/grep", narrow).await.ok()["outcome"], "ok");
    let file = sluice.post("/v1/file", json!({"repo": "acme/log", "path": "tests/T7.php"})).await.ok();
    assert_eq!(file["content"], "class LoggerTest7 {}\n");

    let page = |cursor: &Value| json!({"repo": "acme/log", "pattern": "Logger", "limit": 1, "cursor": cursor});
    let cursor = sluice.post("/v1/grep", page(&Value::Null)).await.ok()["next_cursor"].clone();

    let token = [("x-github-token", "mine")];
    eventually("it is whole", async || grep(&sluice, &token, "class Logger").await["outcome"] == "ok").await;
    assert_eq!(grep(&sluice, &[], "class Logger").await["total"], 251);
    sluice.post("/v1/grep", page(&cursor)).await.problem(409, "conflict");
    assert_eq!((github.count("/tarball/"), github.count("/graphql")), (1, 2));
}

#[tokio::test]
async fn what_github_failed_to_give_is_a_gap_and_is_fetched_later() {
    for failing in [&["/repos/acme/log/git/trees"][..], &["/graphql", "/repos/acme/log/git/blobs"]] {
        let github = library(2).await;
        failing.iter().for_each(|prefix| github.fail(prefix, usize::MAX, Fault::Status(502)));
        let sluice = Sluice::start(&github, &[]).await;
        let reply = grep(&sluice, &[], "class Logger").await;
        assert_eq!(json!([reply["outcome"], reply["reason"], reply["total"]]), json!(["partial", "upstream_error", 1]));
        assert!(reply["retry_after_secs"].is_u64());

        github.mend();
        eventually("it is whole", async || grep(&sluice, &[], "class Logger").await["outcome"] == "ok").await;
        assert_eq!(grep(&sluice, &[], "class Logger").await["total"], 3);
        assert_eq!(github.count("/tarball/"), 1);
    }
}

#[tokio::test]
async fn a_tree_that_github_cut_is_listed_folder_by_folder() {
    let github = library(3).await;
    github.route(|world, call| {
        let is_root = world.repos[0].commits.contains_key(call.path.split_once("/git/trees/")?.1);
        (is_root && call.query.contains_key("recursive"))
            .then(|| Json(json!({"tree": [], "truncated": true})).into_response())
    });
    let sluice = Sluice::start(&github, &[("github.freshness_secs", "0")]).await;
    let reply = grep(&sluice, &[], "class Logger").await;
    assert_eq!(json!([reply["outcome"], reply["total"], github.count("/git/trees/")]), json!(["ok", 4, 4]));

    github.take_calls();
    let next = github.edit("acme/log", |repo| {
        let mut files = repo.commit("HEAD").unwrap().1.clone();
        files.insert("src/New.php".into(), File::new("class LoggerNew {}"));
        repo.push("main", files)
    });
    let reply =
        sluice.post("/v1/grep", json!({"repo": format!("acme/log@{next}"), "pattern": "class Logger"})).await.ok();
    assert_eq!(json!([reply["total"], github.count("/git/trees/"), github.count("/tarball/")]), json!([5, 3, 0]));
}

#[tokio::test]
async fn a_cold_repository_with_many_small_missing_files_costs_six_calls() {
    let github = library(150).await;
    assert_eq!(grep(&Sluice::start(&github, &[]).await, &[], "class Logger").await["total"], 151);
    assert_eq!(github.take_calls().len(), 6);
}

#[tokio::test]
async fn a_missing_file_in_utf16_is_read_or_is_a_gap() {
    let utf16: Vec<u8> = "\u{feff}marker\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (count, outcome, total) in [(1, "no_hit", 1), (21, "partial", 20)] {
        let github = FakeGitHub::start().await;
        let paths: Vec<_> = (0..count).map(|number| format!("{number}.reg")).chain(["logo.png".into()]).collect();
        github.push("acme/log", &paths.iter().map(|path| (path.as_str(), &utf16)).collect::<Vec<_>>());
        github.edit("acme/log", |repo| repo.exported = paths.into_iter().map(|path| (path, None)).collect());
        let sluice = Sluice::start(&github, &[]).await;
        let cold = sluice.post("/v1/file", json!({"repo": "acme/log", "path": "0.reg"})).await.ok();
        assert_eq!(cold["content"], "marker\n");
        assert_eq!(grep(&sluice, &[], "marker").await["total"], total);
        assert_eq!(grep(&sluice, &[], "zeppelin").await["outcome"], outcome);
    }
}
