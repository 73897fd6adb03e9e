//! `POST /v1/diff`.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::json;

use crate::fake::github::FakeGitHub;
use crate::fake::world::Files;
use crate::harness::{Sluice, each, folder};

/// Checks that `git apply` turns the ordinary files of `base` into those of `head`, and leaves no others.
#[track_caller]
pub fn assert_applies(patch: &str, base: &Files, head: &Files) {
    let work = folder(&base.iter().map(|(path, file)| (path.as_str(), &file.bytes)).collect::<Vec<_>>());
    let saved = folder(&[("patch", patch)]);
    let mut git = Command::new("git");
    git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_DIR", "/dev/null")]);
    let output =
        git.current_dir(&work).arg("apply").arg(saved.path().join("patch")).output().expect("git is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for path in base.keys().chain(head.keys()) {
        let read =
            |path| Some((std::fs::read(&path).ok()?, std::fs::metadata(&path).ok()?.permissions().mode() & 0o100 != 0));
        let expected = head.get(path).map(|file| (file.bytes.clone(), file.mode == "100755"));
        assert!(read(work.path().join(path)) == expected, "{path} differs");
    }
}

async fn start() -> Sluice {
    Sluice::start(&FakeGitHub::start().await, &[]).await
}

#[tokio::test]
async fn a_diff_names_what_changed_in_the_code() {
    let base = "import os\n\n\nclass Cart:\n    def total(self):\n        return 0\n";
    let head = "import math\n\n\nclass Cart:\n    def total(self):\n        return 1\n\n\ndef empty():\n    pass\n";
    let reply = start()
        .await
        .post("/v1/diff", json!({"path": "./cart.py", "base": base, "head": head, "context_lines": 1}))
        .await
        .ok();
    let hunks: Vec<_> = reply["diff"].as_str().unwrap().lines().filter(|line| line.starts_with(['d', '@'])).collect();
    assert_eq!(hunks, ["diff --git a/cart.py b/cart.py", "@@ -1,2 +1,2 @@", "@@ -5,2 +5,6 @@ def total(self):"]);
    assert_eq!((&reply["additions"], &reply["deletions"]), (&json!(6), &json!(2)));
    assert_eq!(reply["symbols"]["changed"], json!([{"name": "total", "kind": "method", "parent": "Cart", "line": 5}]));
    assert_eq!(each(&reply["symbols"]["added"], "name"), ["empty"]);
    assert_eq!(reply["imports"], json!({"added": ["math"], "removed": ["os"]}));
    assert_eq!(
        reply["change_categories"],
        json!(["function_added", "function_changed", "import_added", "import_removed"])
    );
}

#[tokio::test]
async fn the_callers_own_texts_apply_byte_for_byte() {
    let (sluice, token) = (start().await, format!("TOKEN=ghp_{}\n", "a".repeat(36)));
    let texts = [None, Some(""), Some("\u{feff}a\r\nb\r\n"), Some("a\nb"), Some("\0\u{1}"), Some(token.as_str())];
    for (base, head) in texts.iter().flat_map(|base| texts.iter().map(move |head| (base, head))).filter(|(a, b)| a != b)
    {
        let reply = sluice.post("/v1/diff", json!({"path": "é x/.env", "base": base, "head": head})).await.ok();
        let [base, head] =
            [base, head].map(|text| crate::fake::world::files(text.map(|text| ("é x/.env", text)).as_slice()));
        assert_applies(reply["diff"].as_str().unwrap(), &base, &head);
    }
    assert_eq!(sluice.post("/v1/diff", json!({"path": "a", "base": "x", "head": "x"})).await.ok()["diff"], "");
}

#[tokio::test]
async fn a_hard_input_ends_with_a_coarser_diff_that_still_applies() {
    let mut random = fastrand::Rng::with_seed(3);
    let [base, head] = [(); 2].map(|()| (0..300_000).map(|_| format!("{}\n", random.u8(..))).collect::<String>());
    let reply = start().await.post("/v1/diff", json!({"path": "a.py", "base": base, "head": head})).await.ok();
    assert_eq!(reply["analysis_skipped"], "too_large");
    let [base, head] = [base, head].map(|text| crate::fake::world::files(&[("a.py", text)]));
    assert_applies(reply["diff"].as_str().unwrap(), &base, &head);
}

#[tokio::test]
async fn a_bad_request_names_its_field() {
    let sluice = start().await;
    for (request, field) in [
        (json!({"path": "a"}), "`base`"),
        (json!({"path": "", "head": "x"}), "`path`"),
        (json!({"path": "../a", "head": "x"}), "`path`"),
        (json!({"path": "/a", "head": "x"}), "`path`"),
        (json!({"path": "a", "head": "x", "context_lines": 1_000_000}), "`context_lines`"),
    ] {
        assert!(sluice.post("/v1/diff", request).await.problem(400, "invalid_request").contains(field));
    }
}
