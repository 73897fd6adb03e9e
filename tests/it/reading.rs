//! Files, trees, grep and issues, in repositories as they really are.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::fake::world::{File, files};
use crate::harness::{CART, Sluice, each, folder, shop};
use crate::retrieve::code_in;

const PINNED: &str = "1111111111111111111111111111111111111111";

fn token() -> String {
    format!("ghp_{}", "a1B2".repeat(9))
}

async fn odd_repository() -> FakeGitHub {
    let notebook = json!({"nbformat": 4, "metadata": {}, "cells": [
        {"cell_type": "markdown", "source": ["# Plots"]},
        {"cell_type": "code", "source": ["def draw_curve(xs):\n", "    return plot(xs)\n"],
         "outputs": [{"data": {"image/png": "iVBORw0K".repeat(50_000)}}]},
    ]});
    let utf16: Vec<u8> = "\u{feff}# x\r\nsettleInvoice 2\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let mut all = files(&[
        ("a.java", b"// \x90\xbf\x8b\x81\nint settleInvoice = 1;\n".to_vec()),
        ("b.ps1", utf16),
        ("c.cs", b"\xef\xbb\xbf// x\nint settleInvoice = 3;\n".to_vec()),
        ("plot.ipynb", notebook.to_string().into()),
        ("web/app.js", "var a=1;".repeat(112_500).into()),
        ("data.csv", b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 52428800\n".to_vec()),
        ("big.sql", "INSERT INTO t VALUES (1, 'abcd');\n".repeat(45_000).into()),
        ("huge.txt", vec![b'x'; (2 << 20) + 1]),
        ("logo.png", b"\x89PNG\0".to_vec()),
        (".env", b"PASSWORD=hunter2marker\n".to_vec()),
        ("deploy.py", format!("# deploy\nTOKEN = \"{}\"\n", token()).into()),
        (".gitmodules", b"[submodule \"lib\"]\r\n\tpath = vendor/lib\r\n".to_vec()),
        ("vendor/sibling.py", b"def neighbour():\n    pass\n".to_vec()),
    ]);
    all.insert("docs/x.md".into(), File::symlink("../../outside.txt"));
    all.insert("loop".into(), File::symlink("."));
    all.insert("vendor/lib".into(), File::submodule(PINNED));
    let github = FakeGitHub::start().await;
    github.edit("acme/odd", |repo| repo.push("main", all));
    github
}

#[tokio::test]
async fn every_kind_of_file_reads_the_same_alone_and_from_a_snapshot() {
    let github = odd_repository().await;
    let expected = [
        ("a.java", json!({"kind": "text", "lossy": true})),
        ("b.ps1", json!({"kind": "text", "lossy": false, "content": "# x\r\nsettleInvoice 2\r\n"})),
        ("c.cs", json!({"content": "// x\nint settleInvoice = 3;\n"})),
        ("data.csv", json!({"kind": "lfs", "size": 52_428_800, "content": null})),
        ("big.sql", json!({"kind": "text", "total_lines": 45_000})),
        ("huge.txt", json!({"kind": "too_large", "content": null})),
        ("logo.png", json!({"kind": "binary", "size": 5})),
        (".env", json!({"kind": "withheld", "content": null})),
        ("deploy.py", json!({"content": "# deploy\nTOKEN = \"[REDACTED]\"\n", "redacted": true})),
        ("docs/x.md", json!({"kind": "symlink", "target": "../../outside.txt"})),
        ("loop", json!({"kind": "symlink", "target": "."})),
        ("vendor/lib", json!({"kind": "submodule", "target": PINNED})),
        ("./vendor/", json!({"kind": "directory"})),
    ];
    for (token, indexed) in [("service-token", false), ("", false), ("service-token", true)] {
        let sluice = Sluice::start(&github, &[("github.token", token)]).await;
        if indexed {
            sluice.post("/v1/retrieve", code_in("acme/odd", "x")).await.ok();
        }
        github.take_calls();
        for (path, fields) in &expected {
            let reply = sluice.post("/v1/file", json!({"repo": "acme/odd", "path": path})).await.ok();
            for (field, value) in fields.as_object().unwrap() {
                assert_eq!(&reply[field], value, "{path} {field}, indexed: {indexed}");
            }
        }
        for missing in ["nothing.py", "loop/a.java", "no/such/file"] {
            sluice.post("/v1/file", json!({"repo": "acme/odd", "path": missing})).await.problem(404, "not_found");
        }
        sluice.post("/v1/file", json!({"repo": "acme/odd", "path": "../x"})).await.problem(400, "invalid_request");
        assert_eq!(github.count(if indexed { "/" } else { "/tarball/" }), 0);
    }
}

#[tokio::test]
async fn search_finds_odd_files_at_their_lines_and_shows_no_secret() {
    let sluice = Sluice::start(&odd_repository().await, &[]).await;
    let ask = async |query: &str| sluice.post("/v1/retrieve", code_in("acme/odd", query)).await.ok();

    let reply = ask("settleInvoice").await;
    for path in ["a.java", "b.ps1", "c.cs"] {
        let context = reply["contexts"].as_array().unwrap().iter().find(|context| context["path"] == path).unwrap();
        let text = context["context"].as_str().unwrap();
        assert!(text.lines().last().unwrap().contains("settleInvoice") && !text.contains(['\0', '\u{feff}']));
        assert_eq!((&context["end_line"], context["lossy"] == true), (&json!(2), path == "a.java"));
    }
    let left_out = json!({"binary": 1, "symlink": 2, "submodule": 1, "lfs": 1, "too_large": 1, "withheld": 1});
    assert_eq!(reply["sources"]["code"]["snapshots"][0]["left_out"], left_out);

    let cell = &ask("draw_curve").await["contexts"][0];
    assert_eq!(cell["context"], "def draw_curve(xs):\n    return plot(xs)");
    assert!(cell["cell"].is_u64());
    assert_eq!(ask("neighbour").await["contexts"][0]["path"], "vendor/sibling.py");
    let masked = &ask("deploy TOKEN").await["contexts"][0];
    assert!(masked["redacted"] == true && !masked.to_string().contains(&token()));
    for secret in ["hunter2marker", &token()] {
        assert_eq!(sluice.post("/v1/grep", json!({"repo": "acme/odd", "pattern": secret})).await.ok()["total"], 0);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_local_symlink_is_never_followed() {
    let outer = folder(&[("outside.txt", "zanzibar"), ("code/docs/a.md", "# A\n")]);
    let code = outer.path().join("code");
    std::os::unix::fs::symlink("../../outside.txt", code.join("docs/x.md")).unwrap();
    std::os::unix::fs::symlink(".", code.join("loop")).unwrap();
    let sluice = Sluice::start(&shop().await, &[("local.demo", code.to_str().unwrap())]).await;
    assert_eq!(sluice.post("/v1/retrieve", code_in("local:demo", "zanzibar")).await.ok()["outcome"], "no_hit");
    let link = sluice.post("/v1/file", json!({"repo": "local:demo", "path": "docs/x.md"})).await.ok();
    assert_eq!([&link["kind"], &link["target"]], ["symlink", "../../outside.txt"]);
    let tree = sluice.post("/v1/tree", json!({"repo": "local:demo", "depth": 2})).await.ok();
    assert_eq!(each(&tree["entries"], "path"), ["docs", "docs/a.md", "docs/x.md", "loop"]);
    assert_eq!(each(&tree["entries"], "kind"), ["directory", "file", "symlink", "symlink"]);
}

#[tokio::test]
async fn a_link_names_a_branch_with_a_slash_and_its_lines() {
    let github = shop().await;
    let commit = github.edit("acme/shop", |repo| repo.push("team/cart", files(&[("src/a.py", "one\r\ntwo\r\nthree")])));
    let sluice = Sluice::start(&github, &[]).await;
    let url = "https://github.com/acme/shop/blob/team/cart/src/a.py";
    let reply = sluice.post("/v1/file", json!({"url": format!("{url}#L2-L9")})).await.ok();
    assert_eq!([&reply["commit"], &reply["path"], &reply["content"]], [&commit, "src/a.py", "two\r\nthree"]);
    assert_eq!(reply["url"], format!("https://github.com/acme/shop/blob/{commit}/src/a.py#L2-L3"));
    let beyond = sluice.post("/v1/file", json!({"url": url, "start_line": 4})).await;
    assert!(beyond.problem(400, "invalid_request").contains("3 lines"));
}

#[tokio::test]
async fn a_tree_lists_each_folder_once_whatever_is_named_like_it() {
    let code = folder(&["a-b/c", "a.txt", "a/b/c", "a/b/d", "a/bc", "a/c/d/e", "ab/c"].map(|path| (path, "x")));
    let sluice = Sluice::start(&shop().await, &[("local.demo", code.path().to_str().unwrap())]).await;
    let tree = sluice.post("/v1/tree", json!({"repo": "local:demo", "depth": 2})).await.ok();
    assert_eq!(each(&tree["entries"], "path"), ["a", "a-b", "a-b/c", "a.txt", "a/b", "a/bc", "a/c", "ab", "ab/c"]);
}

#[tokio::test]
async fn a_tree_lists_a_submodule_with_its_commit() {
    let sluice = Sluice::start(&odd_repository().await, &[]).await;
    let reply = sluice.post("/v1/tree", json!({"url": "https://github.com/acme/odd/tree/main/vendor"})).await.ok();
    let submodule = json!({"path": "vendor/lib", "kind": "submodule", "size": null, "target": PINNED});
    assert_eq!(reply["entries"], json!([submodule, {"path": "vendor/sibling.py", "kind": "file", "size": 26}]));
    sluice.post("/v1/tree", json!({"repo": "acme/odd", "path": "nowhere"})).await.problem(404, "not_found");
}

#[tokio::test]
async fn grep_pages_through_every_match_of_one_commit() {
    let github = FakeGitHub::start().await;
    github.push(
        "acme/shop",
        &[("a.py", "pay(1)\n".repeat(130)), ("b.py", "x\npay(2)\npayment\n".into()), ("c.py", CART.into())],
    );
    let sluice = Sluice::start(&github, &[("github.freshness_secs", "0")]).await;
    let grep = async |extra: Value| {
        let mut request = json!({"repo": "acme/shop", "pattern": "pay("});
        request.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        sluice.post("/v1/grep", request).await
    };
    let first = grep(json!({})).await.ok();
    assert_eq!((&first["total"], each(&first["matches"], "path").len()), (&json!(131), 100));
    let found = grep(json!({"pattern": r"^pay\(\d\)$", "regex": true, "paths": "b.py", "context_lines": 1})).await.ok();
    let only = &found["matches"][0];
    assert_eq!(json!([found["total"], only["line"], only["before"], only["after"]]), json!([1, 2, ["x"], ["payment"]]));

    github.push("acme/shop", &[("a.py", "gone\n")]);
    let last = grep(json!({"cursor": first["next_cursor"]})).await.ok();
    assert_eq!((&last["commit"], &last["next_cursor"]), (&first["commit"], &Value::Null));
    assert_eq!((&last["matches"][0]["line"], each(&last["matches"], "path").len()), (&json!(101), 31));
    for bad in
        [json!({"regex": true}), json!({"cursor": "x"}), json!({"pattern": "other", "cursor": first["next_cursor"]})]
    {
        grep(bad).await.problem(400, "invalid_request");
    }
}

#[tokio::test]
async fn an_issue_comes_with_all_its_comments() {
    let github = shop().await;
    let leak = format!("use {}", token());
    github.edit("acme/shop", |repo| repo.open_issue("Long", None, &[&["again"; 120][..], &[leak.as_str()]].concat()));
    let sluice = Sluice::start(&github, &[]).await;
    let reply =
        sluice.post("/v1/issue", json!({"url": "https://github.com/acme/shop/issues/2#issuecomment-1"})).await.ok();
    assert_eq!([&reply["outcome"], &reply["title"], &reply["body"], &reply["state"]], ["ok", "Long", "", "open"]);
    assert_eq!(each(&reply["comments"], "body")[119..], ["again", "use [REDACTED]"]);
    sluice.post("/v1/issue", json!({"repo": "acme/shop", "number": 9})).await.problem(404, "not_found");
    let two = sluice.post("/v1/issue", json!({"url": "acme/shop#2", "number": 1})).await;
    assert!(two.problem(400, "invalid_request").contains("name different issues"));
}
