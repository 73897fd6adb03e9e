//! `--server`: the commands ask a shared service, and print what they would have printed alone.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::fake::model::{FakeModel, say};
use crate::fake::pulls::{FakePull, NUMBER, REPO};
use crate::fake::world::files;
use crate::harness::{Sluice, folder, shop};
use crate::terminal::run;

const KEYS: &str = r#"[{"name": "ann", "key": "the-key-of-ann"}]"#;

fn variables(service: &Sluice) -> [(&str, &str); 2] {
    [("SLUICE_SERVER", &service.url), ("SLUICE_KEY", "the-key-of-ann")]
}

#[tokio::test]
async fn each_command_prints_the_same_and_asks_nobody_else() {
    let (github, unused) = (shop().await, FakeGitHub::start().await);
    FakePull::open(
        &github,
        files(&[("a.py", "def coupon():\n    pass\n")]),
        files(&[("a.py", "def coupon(a):\n    pass\n")]),
    );
    let finding =
        json!({"start_line": 1, "end_line": 1, "rule_id": "r", "message": "m", "severity": "high", "confidence": 1});
    let model = FakeModel::start(move |_| say(json!({"findings": [finding]}))).await;
    let service = model.sluice(&github, &[("auth.keys", KEYS)]).await;
    let pull = format!("{REPO}#{NUMBER}");
    let commands: [&[&str]; 7] = [
        &["ask", "coupon", "--repo", REPO, "--source", "code", "--explain"],
        &["ask", "xyzzy", "--repo", REPO],
        &["symbol", REPO, "coupon"],
        &["outline", REPO],
        &["pr", &pull, "--related-code"],
        &["pr", &pull, "--max-tokens", "2000", "--diff"],
        &["analyze", "--pr", &pull, "--preset", "quality", "--format", "sarif"],
    ];
    for arguments in commands {
        let alone = run(&github, &model.settings(&[]), arguments, b"").await;
        let shared = run(&unused, &variables(&service), arguments, b"").await;
        assert!(alone.code == 1 || (alone.code == 0 && !alone.out.is_empty()), "{arguments:?}: {}", alone.err);
        assert_eq!((shared.code, shared.out), (alone.code, alone.out), "{arguments:?}: {}", shared.err);
    }
    assert!(unused.take_calls().is_empty());
}

#[tokio::test]
async fn repos_lists_what_the_service_has() {
    let (github, demo) = (shop().await, folder(&[("a.py", "coupon = 1\n")]));
    let service = Sluice::start(&github, &[("local.demo", demo.path().to_str().unwrap())]).await;
    assert!(run(&github, &variables(&service), &["repos"], b"").await.out.starts_with("local:demo "));
    let none = run(&github, &variables(&service), &["repos", "zeppelin"], b"").await;
    assert!(none.code == 1 && none.err.contains("none has that in its name"), "{}", none.err);
}

#[tokio::test]
async fn what_goes_wrong_is_named() {
    let (github, demo) = (shop().await, folder(&[("a.py", "coupon = 1\n")]));
    let (service, demo) = (Sluice::start(&github, &[("auth.keys", KEYS)]).await, demo.path().to_str().unwrap());
    let (pasted, ask) = (format!("{}/mcp/", service.url), ["ask", "coupon", "--repo", "acme/shop"]);
    for (key, more, code, cause) in [
        ("the-key-of-ann", &["--server", &pasted][..], 0, ""),
        ("", &[], 2, "SLUICE_KEY"),
        ("the-wrong-key", &[], 2, "not known"),
        ("the-key-of-ann", &["--repo", "acme/none"], 2, "acme/none"),
        ("", &["--server", "localhost:8080"], 2, "http://"),
        ("", &["--server", &github.url], 3, "404"),
        ("", &["--server", "http://127.0.0.1:1"], 3, "connection"),
        ("", &["--server", &service.url, "--local", demo], 2, "this machine's folders"),
        ("", &["--local", demo], 0, "runs here"),
    ] {
        let variables = [("SLUICE_SERVER", service.url.as_str()), ("SLUICE_KEY", key)];
        let ended = run(&github, &variables, &[&ask, more].concat(), b"").await;
        assert!(ended.code == code && ended.err.contains(cause), "{more:?}: {} {}", ended.code, ended.err);
    }
}

#[tokio::test]
async fn mcp_gives_the_tools_of_the_service() {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let (github, unused, scratch) = (shop().await, FakeGitHub::start().await, tempfile::TempDir::new().unwrap());
    let service = Sluice::start(&github, &[("auth.keys", KEYS)]).await;
    let mut command = crate::harness::command(&unused, scratch.path(), &variables(&service));
    let piped = std::process::Stdio::piped;
    let mut process = command.arg("mcp").stdin(piped()).stdout(piped()).spawn().unwrap();
    let (mut input, mut output) =
        (process.stdin.take().unwrap(), BufReader::new(process.stdout.take().unwrap()).lines());
    let client =
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    let grep = |repo| json!({"name": "grep", "arguments": {"repo": repo, "pattern": "coupon"}});
    let calls = [("tools/list", json!({})), ("tools/call", grep("acme/shop")), ("tools/call", grep("acme/none"))];
    for (method, params) in
        [("initialize", client)].into_iter().chain(calls).chain([("tools/call", json!({"name": "x"}))])
    {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
        let relayed: Value = serde_json::from_str(&output.next_line().await.unwrap().unwrap()).unwrap();
        if method != "initialize" {
            let direct = service.post_with(&[("authorization", "the-key-of-ann")], "/mcp", message).await.body;
            let gist = |it: &Value| {
                json!([it["result"]["tools"], it["result"]["content"], it["result"]["isError"], it["error"]])
            };
            assert_eq!(gist(&relayed), gist(&direct));
            assert_ne!(gist(&direct), gist(&Value::Null));
        }
    }
    assert!(unused.take_calls().is_empty());
}
