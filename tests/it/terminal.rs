//! `sluice ask` and the rest of the command line, as a script meets them.

use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::model::{FakeModel, say};
use crate::fake::pulls::{FakePull, NUMBER, REPO};
use crate::fake::world::files;
use crate::harness::{command, folder, shop};

pub struct Ended {
    pub code: i32,
    pub out: String,
    pub err: String,
}

pub async fn run(github: &FakeGitHub, variables: &[(&str, &str)], arguments: &[&str], input: &[u8]) -> Ended {
    let scratch = TempDir::new().unwrap();
    let mut command = command(github, scratch.path(), variables);
    let mut process =
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    process.stdin.take().unwrap().write_all(input).await.unwrap();
    let ended = process.wait_with_output().await.unwrap();
    let [out, err] = [ended.stdout, ended.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ended { code: ended.status.code().unwrap(), out, err }
}

#[tokio::test]
async fn a_pipe_gets_plain_text_and_a_query_can_come_from_one() {
    let github = shop().await;
    let flags = ["--repo", "Acme/Shop", "--source", "Code", "-n", "1", "--language", "python"];
    let typed = run(&github, &[], &[&["ask", "coupon", "discount"], &flags[..]].concat(), b"").await;
    assert_eq!((typed.code, typed.err.as_str()), (0, ""));
    assert!(
        typed.out.starts_with("[1] src/cart.py:") && typed.out.contains("\ndef apply_discount(cart, coupon):\n"),
        "{}",
        typed.out
    );

    // As PowerShell pipes a coloured log.
    let input: Vec<_> =
        "\u{feff}\x1b[31mcoupon\x1b[0m discount\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(run(&github, &[], &[&["ask"], &flags[..]].concat(), &input).await.out, typed.out);
}

#[tokio::test]
async fn colour_is_sluices_own_and_obeys_no_color() {
    let text = "coupon = 1  # \x1b]0;title\x07\u{9b}2J\n";
    let (github, demo) = (shop().await, folder(&[("a\x1b[2J.py", text)]));
    let ask = ["ask", "coupon", "--local", demo.path().to_str().unwrap()];
    let coloured = run(&github, &[("CLICOLOR_FORCE", "1")], &ask, b"").await.out;
    assert!(coloured.contains("\x1b[33mcoupon"), "{coloured:?}");
    let unstyled = regex::Regex::new("\x1b\\[[0-9]+m").unwrap().replace_all(&coloured, "");
    assert!(!unstyled.contains(|c: char| c.is_control() && c != '\n'), "{unstyled:?}");
    assert!(!run(&github, &[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")], &ask, b"").await.out.contains('\x1b'));

    let json = run(&github, &[], &[&ask[..], &["--json"]].concat(), b"").await.out;
    assert!(!json.trim_end().contains(char::is_control));
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["contexts"][0]["context"], text.trim_end());

    FakePull::open(&github, files(&[("a.py", "")]), files(&[("a.py", text)]));
    let json = run(&github, &[], &["pr", &format!("{REPO}#{NUMBER}"), "--json"], b"").await.out;
    assert!(json.contains("\\u009b2J") && !json.trim_end().contains(char::is_control), "{json:?}");
}

#[tokio::test]
async fn a_command_that_takes_no_pattern_indexes_none() {
    let github = shop().await;
    let ended = run(&github, &[], &["history", "acme/*", "src"], b"").await;
    assert!(ended.code == 2 && ended.err.contains("is a pattern"), "{}", ended.err);
    assert!(github.take_calls().is_empty());
}

#[tokio::test]
async fn exit_codes_tell_no_match_from_bad_input_and_from_failure() {
    let github = shop().await;
    let expect = async |arguments: &[&str], code, words| {
        let ended = run(&github, &[], arguments, b"").await;
        assert!(
            ended.code == code && ended.err.contains(words) && ended.out.is_empty(),
            "{}: {}",
            ended.code,
            ended.err
        );
    };
    expect(&["ask", "zeppelin", "-r", "acme/shop"], 1, "nothing matched").await;
    expect(&["ask", "coupon", "-r", "acme/nowhere"], 2, "acme/nowhere").await;
    expect(&["ask"], 2, "standard input is empty").await;
    expect(&["ask", "zeppelin", "acme/nowhere"], 1, "put --repo before it").await;
    let settings = folder(&[("s.toml", "[local]\r\napp = \"C:\\Users\\ada\"\r\n")]);
    expect(&["ask", "x", "--config", settings.path().join("s.toml").to_str().unwrap()], 2, "single quotes").await;
    github.fail("/codeload", usize::MAX, Fault::Status(502));
    expect(&["ask", "zeppelin", "-r", "acme/shop"], 3, "note: code: ").await;
}

#[tokio::test]
async fn help_has_examples_and_completions_know_the_flags() {
    let github = shop().await;
    for command in [&["--help"][..], &["ask", "--help"], &["mcp", "--help"]] {
        assert!(run(&github, &[], command, b"").await.out.contains("Examples:"));
    }
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        assert!(run(&github, &[], &["completions", shell], b"").await.out.contains("top-n"), "{shell}");
    }
}

#[tokio::test]
async fn a_failure_of_the_model_is_noted() {
    let model = FakeModel::start(|_| say("No.")).await;
    let ask = ["ask", "coupon", "-r", "acme/shop", "--mode", "professional"];
    let ended = run(&shop().await, &model.settings(&[]), &ask, b"").await;
    assert!(ended.code == 0 && ended.err.contains("ranking: ") && ended.err.contains("unusable"), "{}", ended.err);
}
