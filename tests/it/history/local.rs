//! History from a local checkout.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::fake::github::FakeGitHub;
use crate::fake::pulls::with;
use crate::harness::{CART, Reply, Sluice, command, each, folder};

fn git(root: &Path, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.current_dir(root).env("GIT_CONFIG_GLOBAL", "/dev/null").args([
        "-c",
        "user.name=Ada",
        "-c",
        "user.email=a@b.test",
    ]);
    assert!(git.args(arguments).output().unwrap().status.success(), "{arguments:?}");
}

/// Two commits, of which the second changes the last line of `src/-[cart].py`.
fn checkout() -> TempDir {
    let root = folder(&[("src/-[cart].py", CART), (".env", "A=1\n"), (".gitattributes", "* filter=x diff=x\n")]);
    git(root.path(), &["init"]);
    git(root.path(), &["add", "."]);
    git(root.path(), &["commit", "-m", "Add a cart"]);
    fs::write(root.path().join("src/-[cart].py"), CART.replace("floor", "ceil")).unwrap();
    git(root.path(), &["commit", "-am", "Round up\n\nWe lost a cent on each order."]);
    root
}

async fn ask(root: &Path, more: Value) -> Reply {
    let sluice = Sluice::start(&FakeGitHub::start().await, &[("local.shop", root.to_str().unwrap())]).await;
    sluice.post("/v1/history", with(json!({"repo": "local:shop", "path": "src/-[cart].py"}), more)).await
}

#[tokio::test]
async fn lines_are_those_of_the_working_file_and_nothing_configured_runs() {
    let (root, traps) = (checkout(), TempDir::new().unwrap());
    let edited = format!("# New.\n{}", CART.replace("floor", "ceil").replace("Lower", "Cut")).replace('\n', "\r\n");
    fs::write(root.path().join("src/-[cart].py"), edited).unwrap();
    let (program, mark) = (traps.path().join("program"), traps.path().join("ran"));
    fs::write(&program, format!("#!/bin/sh\ntouch {}\n", mark.display())).unwrap();
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    for key in ["core.fsmonitor", "core.pager", "filter.x.clean", "diff.x.textconv", "blame.ignoreRevsFile"] {
        git(root.path(), &["config", key, program.to_str().unwrap()]);
    }

    let reply = ask(root.path(), json!({"symbol": "apply_discount"})).await.ok();
    assert_eq!((&reply["lines"], &reply["uncommitted"]), (&json!([[9, 11]]), &json!([[10, 10]])), "{reply}");
    let commit = reply["commits"].as_array().unwrap().iter().find(|it| it["subject"] == "Round up").unwrap();
    assert_eq!((&commit["lines"], &commit["excerpt"]), (&json!([[11, 11]]), &json!("We lost a cent on each order.")));
    let reply = ask(&root.path().join("src"), json!({"path": "."})).await.ok();
    assert_eq!(each(&reply["commits"], "subject"), ["Round up", "Add a cart"]);
    assert_eq!(ask(root.path(), json!({"path": ".env"})).await.ok()["reason"], "withheld");
    ask(root.path(), json!({"path": "--all"})).await.problem(404, "not_found");
    assert!(!mark.exists());
}

#[tokio::test]
async fn a_files_list_ends_where_it_got_its_name_and_says_so() {
    let root = checkout();
    fs::remove_file(root.path().join("src/-[cart].py")).unwrap();
    fs::write(root.path().join("basket.py"), format!("# Baskets.\n{CART}")).unwrap();
    git(root.path(), &["add", "."]);
    git(root.path(), &["commit", "-m", "Call it a basket"]);
    let reply = ask(root.path(), json!({"path": "basket.py"})).await.ok();
    assert_eq!(each(&reply["commits"], "subject"), ["Call it a basket"]);
    assert!(reply["detail"].as_str().unwrap().contains("there are earlier ones"));
}

#[tokio::test]
async fn a_history_that_cannot_be_had_says_why() {
    let (root, clone) = (checkout(), TempDir::new().unwrap());
    git(clone.path(), &["clone", "--depth=1", &format!("file://{}", root.path().display()), "."]);
    assert_eq!(ask(clone.path(), json!({"start_line": 1})).await.ok()["reason"], "truncated");
    let plain = folder(&[("src/-[cart].py", CART)]);
    assert!(ask(plain.path(), json!({})).await.problem(404, "not_found").contains("not in a git checkout"));

    let settings = [("local.shop", root.path().to_str().unwrap()), ("PATH", "/nowhere")];
    let output =
        command(&FakeGitHub::start().await, plain.path(), &settings).args(["history", "local:shop"]).output().await;
    assert!(String::from_utf8(output.unwrap().stderr).unwrap().contains("needs the `git` program"));
}
