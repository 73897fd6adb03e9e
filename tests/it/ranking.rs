//! What comes first. The fixtures' questions and answers are model-labelled.

use std::path::PathBuf;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use sluice::internal::{Analysis, Field, Filter, Masked, Statistics, Texts, lookups, search};
use sluice::internal::{Document, Hit, Prose, Question, best_lines, documents, prose, tokens};
use unicode_normalization::char::is_combining_mark;

use crate::fake::github::FakeGitHub;
use crate::harness::{Sluice, command, each, folder};

fn fixture(path: &str) -> String {
    PathBuf::from_iter([env!("CARGO_MANIFEST_DIR"), "tests/fixtures/ranking", path]).display().to_string()
}

fn ranked(question: &str, files: &[(&str, &str)]) -> Vec<Hit> {
    let document =
        |(path, text): &(&str, &str)| Document { path: path.to_string(), text: Arc::from(*text), lossy: false };
    let found = documents(&Question::new(&question.into()), &files.iter().map(document).collect::<Vec<_>>(), 10);
    found.into_iter().map(|(_, hit)| hit).collect()
}

/// A Python function of `lines` lines, too long to share a chunk.
fn function(name: &str, lines: usize) -> String {
    format!("def {name}():\n{}", "    total = total + weigh(parcel, scale)\n".repeat(lines - 1))
}

async fn score(arguments: &[&str]) -> (Option<i32>, String) {
    let (github, home) = (FakeGitHub::start().await, folder::<&str>(&[]));
    let mut command = command(&github, home.path(), &[]);
    let output = command.args(["score", "--local", &fixture("ferry")]).args(arguments).output().await.unwrap();
    (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn the_suite_keeps_its_score_in_every_kind() {
    let (exit, printed) = score(&["--json", &fixture("suite.jsonl")]).await;
    assert_eq!(exit, Some(0), "{printed}");
    let scores: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(scores["overall"]["n"], 24);
    for (kind, figures) in scores["kinds"].as_object().unwrap() {
        assert!(figures["ndcg@10"].as_f64().unwrap() > 0.95, "{kind}: {}", scores["cases"]);
    }
}

#[tokio::test]
async fn scoring_tells_a_low_score_from_a_failure_and_from_a_bad_suite() {
    let case = |repo| json!({"repo": repo, "query": "refunds", "relevant": ["README.md"]}).to_string();
    let suites = folder(&[
        ("low", format!("\u{feff}{}\r\n\r\n", case("local:ferry"))),
        ("failing", case("acme/gone")),
        ("bad", format!("{}\n{{\"repo\": \"a/b\"}}", case("local:ferry"))),
    ]);
    for (name, exit, words) in [("low", 1, "overall"), ("failing", 3, "acme/gone"), ("bad", 2, "line 2: missing field")]
    {
        let (code, printed) = score(&["--min", "0.5", suites.path().join(name).to_str().unwrap()]).await;
        assert!(code == Some(exit) && printed.contains(words), "{name}: {code:?} {printed}");
    }
}

#[tokio::test]
async fn a_trace_gives_its_innermost_frame_here_whatever_the_folder() {
    let sluice = Sluice::start(&FakeGitHub::start().await, &[("local.ferry", &fixture("ferry"))]).await;
    for (trace, expected) in [
        (
            "Traceback (most recent call last):\n  File \"C:\\app\\ferry\\refunds.py\", line 6, in amount_due\n  \
             File \"C:\\app\\ferry\\booking.py\", line 14, in reserve_seat\n  \
             File \"C:\\env\\site-packages\\other\\log.py\", line 2, in emit\nOSError: disk is full",
            &["ferry/booking.py", "ferry/refunds.py"][..],
        ),
        (
            "TypeError: no\n    at Array.reduce (<anonymous>)\n    at basketTotal (/srv/shop/src/basket.js:2:9)",
            &["shop/src/basket.ts"],
        ),
        (
            "java.lang.Error: no\n\tat java.base/java.lang.Math.abs(Math.java:1)\n\t\
             at com.example.pay.GatewayClient.retryDelay(GatewayClient.java:7)",
            &["payments/src/main/java/com/example/pay/GatewayClient.java"],
        ),
        (
            "panic: nil map\n\ngoroutine 1 [running]:\nx.test/gate.(*Scanner).Admit(...)\n\t/go/pkg/mod/x.test/gate@v1.2.0/scanner.go:9 +0x1d",
            &["gate/scanner.go"],
        ),
        ("java.lang.Error: no\n\tat other.pay.GatewayClient.retryDelay(GatewayClient.java:7)", &[]),
        ("thread 'main' panicked at src/tariff.rs:9:36:\nattempt to multiply with overflow", &["fares/src/tariff.rs"]),
    ] {
        let reply =
            sluice.post("/v1/retrieve", json!({"query": trace, "repos": ["local:ferry"], "explain": true})).await.ok();
        let at_frames =
            reply["contexts"].as_array().unwrap().iter().take_while(|it| it["signals"]["frame"].is_number());
        assert_eq!(each(&reply["contexts"], "path")[..at_frames.count()], *expected, "{trace}");
    }
}

#[test]
fn a_frame_gives_its_own_file_among_those_named_like_it() {
    let text: String = (0..60).map(|n| format!("function step{n}() {{\n  return {n}\n}}\n\n")).collect();
    let paths =
        ["app/page.tsx", "app/[slug]/page.tsx", "app/(doc)/page.tsx", "a/api.ts", "a/api.js", "My App/order book.ts"];
    let files = Vec::from_iter(paths.iter().chain(&["bin/deploy"]).map(|path| (*path, text.as_str())));
    for (path, place) in paths
        .map(|path| (path, format!("{path}:202:3")))
        .into_iter()
        .chain([("bin/deploy", "./bin/deploy: line 202: failed".into())])
    {
        let hit = &ranked(&place, &files)[0];
        assert!(hit.path == path && (hit.start_line..=hit.end_line).contains(&202), "{place}: {hit:?}");
    }
}

#[test]
fn a_frame_gives_its_whole_function_even_if_the_lines_have_moved() {
    let text = [function("load", 30), function("sort", 120), function("send", 30)].concat();
    for (line, name, lines) in [(140, "sort", (31, 150)), (5, "send", (151, 180))] {
        let trace = format!("File \"/opt/post/van.py\", line {line}, in {name}\nKeyError: 'scale'");
        let hit = &ranked(&trace, &[("post/van.py", &text)])[0];
        assert_eq!((hit.start_line, hit.end_line), lines);
    }
}

#[test]
fn a_message_finds_where_it_is_written_and_not_what_it_is_about() {
    let hits = ranked(
        "the parcel scale must be calibrated before use (scale 7)",
        &[
            ("parcel_scale.py", "def calibrate_scale(parcel, scale):\n    scale.use(parcel)\n"),
            (
                "checks.py",
                "def check(n):\n    raise Fault(f'the parcel scale must be calibrated before use (scale {n})')\n",
            ),
        ],
    );
    assert_eq!(hits[0].path, "checks.py");
}

#[test]
fn neighbours_that_both_match_are_one_hit() {
    let text = ["load", "stamp_letter", "stamp_card", "send"].map(|name| function(name, 25)).concat();
    let hits = ranked("stamp", &[("van.py", &text)]);
    assert_eq!(hits.iter().map(|hit| (hit.start_line, hit.end_line)).collect::<Vec<_>>(), [(26, 75)]);
}

#[test]
fn a_score_says_how_much_of_the_question_is_answered() {
    let best = |question| ranked(question, &[("van.py", &function("load_van", 5))])[0].score;
    assert!(best("how is the van loaded") > 0.7);
    assert!(best("banana bread recipe with walnuts on a kitchen scale") < 0.3);
}

#[test]
fn each_thread_gives_one_passage_and_a_title_is_enough() {
    let filler = "Some words about nothing much. ".repeat(20);
    let thread = |title: &str, text: String| Prose { title: title.into(), text: text.into() };
    let threads = [
        thread(
            "Slow start",
            format!("# One\n{filler}\n# Two\nThe proxy drops cookies. {filler}\n# Three\n{filler}\n# Four\nA proxy."),
        ),
        thread("Unrelated", filler.clone()),
        thread("Proxy drops cookies", String::new()),
    ];
    let mut found: Vec<_> = prose(&Question::new(&"proxy drops cookies".into()), &threads, 5)
        .into_iter()
        .map(|(at, hit)| (at, hit.start_line))
        .collect();
    found.sort();
    assert_eq!(found, [(0, 3), (2, 1)]);
}

#[test]
fn a_few_files_are_ranked_by_what_is_rare_among_all() {
    let question = Question::new(&"parcel stamp".into());
    assert!(lookups(&question).iter().any(|it| it.field == Field::Body && it.term == "stamp"));
    for (rare, common, best) in [("parcel", "stamp", "a.py"), ("stamp", "parcel", "b.py")] {
        let files_with = [(rare.into(), 2), (common.into(), 900)].into();
        let mut corpus = Texts::among(Statistics {
            files: 1000,
            chunks: 5000,
            body_terms: 400_000,
            files_with,
            ..Statistics::default()
        });
        for (path, text) in [("a.py", "print(parcel)"), ("b.py", "print(stamp)")] {
            let text = Masked::new(text);
            corpus.add(path, "", text.clone(), Analysis::of(path, &text, true));
        }
        assert_eq!(search(&corpus, &question, &Filter::default(), 1).unwrap()[0].1.path, best);
    }
}

fn any_text() -> impl Strategy<Value = String> {
    let fragments = "\n|\r\n| |.|:|::|(|)|`|_|\"|\\n|é|İ|请求|van|loadVan|def van():\n|Error: |panic: |Caused by: |\
        File \"van.py\", line |, in van|at a.B.c(B.java:|at f (van.js:1:1)|panicked at van.rs:|\t/van.go:|0|7|99999999999";
    let fragment = prop::sample::select(fragments.split('|').collect::<Vec<_>>()).prop_map(String::from);
    prop::collection::vec(prop_oneof![6 => fragment, 1 => ".{0,12}"], 0..40).prop_map(|fragments| fragments.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_question_gives_plain_search_terms_and_true_sorted_hits(question in any_text(), text in any_text()) {
        for term in Question::new(&question.as_str().into()).search_terms() {
            prop_assert!(!term.is_empty() && term.chars().all(|it| it.is_alphanumeric() || it == '_' || is_combining_mark(it)));
        }
        let text = text.repeat(20);
        let (hits, lines) = (ranked(&question, &[("van.py", &text), ("van.md", &text)]), text.split('\n').collect::<Vec<_>>());
        prop_assert!(hits.is_sorted_by(|a, b| a.score >= b.score));
        for hit in hits {
            let cited = lines[hit.start_line as usize - 1..hit.end_line as usize].join("\n");
            prop_assert!((0.0..=1.0).contains(&hit.score));
            prop_assert!(*hit.text == cited || (hit.start_line == hit.end_line && cited.contains(&*hit.text)));
        }
    }

    #[test]
    fn the_best_lines_keep_to_their_budget_and_their_place(question in any_text(), text in any_text(), budget in 0..60_usize) {
        match best_lines(&Question::new(&question.as_str().into()), &text.as_str().into(), budget) {
            Some((skipped, part)) => {
                prop_assert!(!part.is_empty() && tokens::count(&part) <= budget);
                let cited: String = text.split_inclusive('\n').skip(skipped).take(part.split('\n').count()).collect();
                prop_assert!(cited.contains(&*part));
            }
            // One character can take four tokens.
            None => prop_assert!(budget < 4 || text.trim().is_empty()),
        }
    }
}
