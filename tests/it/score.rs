//! `sluice score` on suites as people write them.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::harness::{command, folder};

/// The exit code, the overall figures and the messages, for a suite with this as its second line.
async fn score(changes: Value) -> (i32, Value, String) {
    let clean = json!({"id": "one", "repo": "local:demo", "query": "late_fee", "relevant": ["src/a.py"]});
    let mut second = clean.clone();
    second["id"] = "two".into();
    second.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let demo = folder(&[("src/a.py", &b"late_fee = 1\n"[..]), ("old.java", b"// Geb\xfchr\n"), (".env", b"")]);
    let home = folder(&[("suite", format!("{clean}\n{second}\n"))]);
    let mut command =
        command(&FakeGitHub::start().await, home.path(), &[("local.demo", demo.path().to_str().unwrap())]);
    let ended = command.args(["score", "--json"]).arg(home.path().join("suite")).output().await.unwrap();
    let mut scores: Value = serde_json::from_slice(&ended.stdout).unwrap_or_default();
    (ended.status.code().unwrap(), scores["overall"].take(), String::from_utf8(ended.stderr).unwrap())
}

#[tokio::test]
async fn a_suite_as_typed_scores_as_the_clean_one() {
    let (code, overall, said) =
        score(json!({"relevant": ["./src/a.py", "src\\a.py", " /src/a.py"], "note": "x"})).await;
    assert_eq!((code, &overall["ndcg@10"]), (0, &json!(1.0)));
    assert!(said.contains("line 2: the field `note` is not used"), "{said}");
}

#[tokio::test]
async fn what_would_score_wrongly_is_named_by_its_line() {
    for (changes, exit, words) in [
        (json!({"relevant": "SRC/a.py"}), 2, "has no file `SRC/a.py`; the nearest is `src/a.py`"),
        (json!({"relevant": ".env"}), 2, "`.env` of local:demo is never searched"),
        (json!({"comit": "v1"}), 2, "unknown field `comit`"),
        (json!({"ref": "v1"}), 2, "unknown field `ref`"),
        (json!({"lines": [["old.java", 1, 1]]}), 2, "`old.java`, which is not in `relevant`"),
        (json!({"lines": [["src/a.py", 0, 1]]}), 2, "lines count from 1"),
        (json!({"id": "one"}), 2, "the same `id`"),
        (json!({"query": "late_fee Gebühr"}), 3, "not UTF-8"),
    ] {
        let (code, _, said) = score(changes).await;
        assert!(code == exit && said.contains("line 2") && said.contains(words), "{code} {said}");
    }
}

#[tokio::test]
async fn a_suite_made_from_a_fix_is_scored_by_its_lines_and_can_be_fitted() {
    let rest = "def other():\n    return 1\n".repeat(200);
    let fees = |fee| format!("{rest}def late_fee():\n    return {fee}\n");
    let (shop, github) = (folder(&[("fees.py", fees(1)), ("README.md", String::new())]), FakeGitHub::start().await);
    for (fee, message) in [(1, "Start"), (2, "Fix the late fee (#7)\n\nSigned-off-by: Ann"), (3, "Fix a typo in a fee")]
    {
        std::fs::write(shop.path().join("fees.py"), fees(fee)).unwrap();
        for arguments in [&["init"][..], &["add", "."], &["commit", "-m", message]] {
            let mut git = std::process::Command::new("git");
            git.args(["-c", "user.name=Ann", "-c", "user.email=ann@example.test", "-c", "commit.gpgsign=false"]);
            assert!(git.args(arguments).current_dir(&shop).output().unwrap().status.success());
        }
    }
    let home = folder::<&str>(&[]);
    let sluice = || command(&github, home.path(), &[("local.shop", shop.path().to_str().unwrap())]);
    let made = sluice().args(["fixes", "local:shop", "--min-words", "3"]).arg(shop.path()).output().await.unwrap();
    let mut case: Value = serde_json::from_slice(&made.stdout).unwrap();
    assert_eq!(json!([case["query"], case["lines"]]), json!(["Fix the late fee", [["fees.py", 402, 402]]]));

    (case["commit"], case["lines"]) = (Value::Null, json!([["fees.py", 402, 402], ["fees.py", 1, 1]]));
    std::fs::write(home.path().join("suite"), case.to_string()).unwrap();
    let scored = sluice().args(["score", "--fit"]).arg(home.path().join("suite")).output().await.unwrap();
    let printed = String::from_utf8(scored.stdout).unwrap();
    assert!(printed.contains("1.000       0.500       0.500\n") && printed.contains("two repositories"), "{printed}");
}
