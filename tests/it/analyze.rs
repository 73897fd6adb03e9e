//! `POST /v1/analyze`: its inputs, its outputs, and what becomes of the model's replies.

use serde_json::{Value, json};

use crate::fake::model::{Call, FakeModel, Say, say};
use crate::fake::pulls::{FakePull, NUMBER};
use crate::fake::world::{File, files};
use crate::harness::{each, shop};

pub const NOTHING: &str = r#"{"findings": []}"#;

pub fn finding(line: u64) -> Value {
    json!({"start_line": line, "end_line": line, "rule_id": "eval", "severity": "high",
           "message": "Input is evaluated.", "confidence": 0.9})
}

/// Reports each line with `eval(` in it, by the number that it was shown.
pub fn reviewer(call: &Call) -> Say {
    let lines = call.message(1).lines().filter(|line| line.contains("eval("));
    let numbers = lines.filter_map(|line| line.split('|').next()?.parse().ok());
    say(json!({"findings": numbers.map(finding).collect::<Vec<_>>()}))
}

/// `count` one-line files, named from `{prefix}0.py`.
pub fn job(prefix: &str, count: usize) -> Value {
    let file = |n| json!({"path": format!("{prefix}{n}.py"), "content": format!("x = {n}\n")});
    json!({"prompt": "Find bugs.", "files": (0..count).map(file).collect::<Vec<_>>()})
}

pub fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

pub fn lines_of(findings: &Value) -> Vec<u64> {
    findings.as_array().unwrap().iter().map(|finding| finding["start_line"].as_u64().unwrap()).collect()
}

#[tokio::test]
async fn findings_have_true_lines_and_no_duplicates_from_overlap() {
    let model = FakeModel::start(reviewer).await;
    let sluice = model.sluice(&shop().await, &[]).await;
    let content = format!("def f(x):\r\n{}", "    eval(x)\r\n    x += 1\r\n".repeat(200));
    let request = json!({"preset": "security", "files": [{"path": "a.py", "content": content}], "batch_tokens": 1500});
    let reply = sluice.post("/v1/analyze", request).await.ok();
    assert_eq!(lines_of(&reply["findings"]), Vec::from_iter((2..=400).step_by(2)));
    let reported: usize =
        reply["batches"].as_array().unwrap().iter().map(|batch| lines_of(&batch["result"]).len()).sum();
    assert!((201..220).contains(&reported), "batches overlap a little: {reported}");
    let calls = model.take_calls();
    assert_eq!(calls.len(), reply["batches"].as_array().unwrap().len());
    assert!(calls.iter().all(|call| call.message(0).contains("sql-injection") && !call.message(0).contains("eval(")));
}

#[tokio::test]
async fn one_huge_line_is_split_and_no_request_is_over_the_limit() {
    let (github, model) = (shop().await, FakeModel::start(|_| say(NOTHING)).await);
    let mut tree = files(&[("web/app.js", "function render(view){return template(view)};".repeat(20_000))]);
    tree.extend((0..10).map(|n| (format!("web/m{n}.js"), File::new(format!("let n = {n};\n")))));
    github.edit("acme/shop", |repo| repo.push("main", tree));
    let sluice = model.sluice(&github, &[("analyze.batch_tokens", "2000")]).await;
    let reply = sluice.post("/v1/analyze", json!({"prompt": "Find bugs.", "repo": "acme/shop"})).await.ok();
    let paths = each(&reply["batches"], "path");
    assert_eq!(
        (reply["outcome"].as_str(), paths.iter().filter(|path| **path != "web/app.js").count()),
        (Some("ok"), 10)
    );
    let calls = model.take_calls();
    assert!(paths.len() > 80 && calls.len() > 10 && calls.iter().all(|call| call.tokens() <= 2000));
}

#[tokio::test]
async fn secrets_and_pictures_never_reach_the_model_and_every_file_is_accounted_for() {
    let (github, model) = (shop().await, FakeModel::start(reviewer).await);
    let (token, picture) = (format!("ghp_{}", "a1B2".repeat(9)), "iVBORw0K".repeat(50_000));
    let notebook =
        format!("{{\"cells\": [{{\"outputs\": [\n{{\"image/png\": \"{picture}\"}}\n],\n\"source\": [\"eval(x)\"]}}]}}");
    let texts = [
        (".env", "PASSWORD=hunter2"),
        ("a.py", &token),
        ("empty.py", ""),
        ("logo.png", "\0"),
        ("plot.ipynb", &notebook),
    ];
    let mut tree = files(&texts);
    tree.insert("link".into(), File::symlink("../outside"));
    let commit = github.edit("acme/shop", |repo| repo.push("main", tree));
    let sluice = model.sluice(&github, &[]).await;

    let whole = json!({"prompt": "Find bugs.", "repo": "acme/shop"});
    let reply = sluice.post("/v1/analyze", whole.clone()).await.ok();
    assert_eq!(each(&reply["batches"], "reason"), ["withheld", "", "empty", "symlink", "binary", ""]);
    assert_eq!([&reply["outcome"], &reply["reason"], &reply["commit"]], ["partial", "withheld", &commit]);
    assert_eq!(lines_of(&reply["findings"]), [4]);
    let inline = texts.map(|(path, content)| json!({"path": format!("app\\{path}"), "content": content}));
    sluice.post("/v1/analyze", json!({"prompt": "Find bugs.", "files": inline})).await.ok();
    let calls = model.take_calls();
    assert_eq!(calls.len(), 4);
    assert!(calls.iter().all(|call| !call.has("hunter2") && !call.has(&token) && !call.has("iVBOR")));

    assert_eq!(sluice.post("/v1/analyze", with(whole.clone(), json!({"paths": "!.env"}))).await.ok()["outcome"], "ok");
    assert_eq!(sluice.post("/v1/analyze", with(whole, json!({"paths": "*.go"}))).await.ok()["outcome"], "no_hit");
}

#[tokio::test]
async fn a_link_to_a_folder_analyses_that_folder() {
    let sluice = FakeModel::start(|_| say("It sells.")).await.sluice(&shop().await, &[]).await;
    let request = json!({"prompt": "Sum up.", "output": "text", "repo": "https://github.com/acme/shop/tree/main/src"});
    let batches = sluice.post("/v1/analyze", request).await.ok()["batches"].take();
    assert_eq!([each(&batches, "path"), each(&batches, "result")], [["src/cart.py", "src/ship.py"], ["It sells."; 2]]);
}

#[tokio::test]
async fn a_pull_requests_changed_files_are_analysed_at_its_head_however_it_is_named() {
    let github = shop().await;
    let base = files(&[("same.py", "eval(a)\n"), ("gone.py", "eval(b)\n"), ("edited.py", "c\n")]);
    let pull = FakePull::open(&github, base, files(&[("same.py", "eval(a)\n"), ("edited.py", "c\neval(c)\n")]));
    let (sluice, head) = (FakeModel::start(reviewer).await.sluice(&github, &[]).await, pull.edit().head.clone());
    for named in [
        json!({"pull_request": format!("https://github.com/acme/shop/pull/{NUMBER}/files")}),
        json!({"pull_request": {"repo": "acme/shop", "number": NUMBER}}),
        json!({"pull_request": NUMBER, "repo": "https://github.com/acme/shop.git"}),
    ] {
        let reply = sluice.post("/v1/analyze", with(named, json!({"preset": "security"}))).await.ok();
        assert_eq!((each(&reply["batches"], "path"), lines_of(&reply["findings"])), (vec!["edited.py"], vec![2]));
        assert_eq!(reply["commit"], head);
    }
}

#[tokio::test]
async fn a_fence_or_a_draft_in_a_thought_needs_no_second_call() {
    let real = json!({"findings": [finding(1)]});
    for said in
        [format!("Here is what I found:\n```json\n{real:#}\n```"), format!("<think>Maybe {NOTHING}</think>\n{real}")]
    {
        let model = FakeModel::start(move |_| say(&said)).await;
        let reply = model.sluice(&shop().await, &[]).await.post("/v1/analyze", job("a", 1)).await;
        assert!(!reply.text.contains("Maybe"));
        assert_eq!((lines_of(&reply.ok()["findings"]), model.take_calls().len()), (vec![1], 1));
    }
}

#[tokio::test]
async fn the_callers_schema_is_enforced_with_one_repair() {
    let model = FakeModel::start(|call| {
        say(if call.has("unusable") && call.has("a0.py") { r#"{"n": 3}"# } else { r#"{"n": "3"}"# })
    })
    .await;
    let sluice = model.sluice(&shop().await, &[]).await;
    let schema = json!({"type": "object", "properties": {"n": {"type": "integer"}}});
    let batches = sluice.post("/v1/analyze", with(job("a", 2), json!({"schema": schema}))).await.ok()["batches"].take();
    assert_eq!(json!([batches[0]["result"], batches[1]["reason"]]), json!([{"n": 3}, "model_output_invalid"]));
    let calls = model.take_calls();
    assert!(calls.len() == 4 && calls[3].message(3).contains("`/n`"));
    assert_eq!(calls[0].body["response_format"]["json_schema"]["strict"], false, "`n` is optional");
}

#[tokio::test]
async fn the_deepest_reply_is_checked_against_the_deepest_recursive_schema() {
    let model = FakeModel::start(|_| say(format!("{}1{}", "[".repeat(126), "]".repeat(126)))).await;
    let schema = (0..58).fold(json!({"type": "array", "items": {"$ref": "#"}}), |inner, _| json!({"anyOf": [inner]}));
    let sluice = model.sluice(&shop().await, &[]).await;
    let reply = sluice.post("/v1/analyze", with(job("a", 1), json!({"schema": schema}))).await;
    assert!(reply.body.to_string().contains("model_output_invalid"), "{}", reply.body);
}

#[tokio::test]
async fn a_line_that_the_batch_does_not_have_is_never_reported() {
    let model =
        FakeModel::start(|call| say(json!({"findings": [finding(if call.has("unusable") { 1 } else { 70 })]}))).await;
    let reply = model.sluice(&shop().await, &[]).await.post("/v1/analyze", job("a", 1)).await.ok();
    assert_eq!((lines_of(&reply["findings"]), model.take_calls().len()), (vec![1], 2));
}

#[tokio::test]
async fn verifying_drops_or_explains_each_finding_and_loses_none_to_a_failure() {
    let verdict = |id, confirmed| json!({"id": id, "confirmed": confirmed, "explanation": "It runs.", "remediation": "Parse it."});
    let model = FakeModel::start(move |call| match call.wants("verdicts") {
        Value::Null => reviewer(call),
        _ if call.has("a.py") => say(json!({"verdicts": [verdict(2, true), verdict(1, false)]})),
        _ => say(json!({"verdicts": [verdict(1, false), verdict(1, false)]})),
    });
    let sluice = model.await.sluice(&shop().await, &[]).await;
    let files = ["a.py", "b.py"].map(|path| json!({"path": path, "content": "eval('1')\n\neval(x)\n"}));
    let reply = sluice.post("/v1/analyze", json!({"prompt": "Find bugs.", "files": files, "verify": true})).await.ok();
    assert_eq!(
        (lines_of(&reply["findings"]), each(&reply["findings"], "remediation")),
        (vec![3, 1, 3], vec!["Parse it.", "", ""])
    );
    assert_eq!(
        (each(&reply["batches"], "outcome"), reply["outcome"].as_str()),
        (vec!["ok", "partial"], Some("partial"))
    );
    let [dropped] = &reply["dropped"].as_array().unwrap()[..] else { panic!("{reply}") };
    assert_eq!(
        json!([dropped["finding"]["path"], dropped["finding"]["start_line"], dropped["reason"]]),
        json!(["a.py", 1, "It runs."])
    );
}

#[tokio::test]
async fn a_faulty_or_oversized_job_is_refused_by_name_before_it_spends() {
    let model = FakeModel::start(|_| say(NOTHING)).await;
    let sluice = model.sluice(&shop().await, &[("analyze.max_files", "20"), ("analyze.max_tokens", "3000")]).await;
    let twice = json!([{"path": "a", "content": "1"}, {"path": "a", "content": "2"}]);
    for (request, status, named) in [
        (job("a", 21), 413, "`analyze.max_files`"),
        (with(job("a", 20), json!({"stream": true})), 413, "`analyze.max_tokens`"),
        (with(job("a", 1), json!({"batch_tokens": 100})), 413, "`batch_tokens`"),
        (job("a", 0), 400, "`files`"),
        (with(job("a", 1), json!({"files": twice})), 400, "twice"),
        (with(job("a", 1), json!({"prompt": " "})), 400, "`prompt`"),
        (with(job("a", 1), json!({"repo": "acme/shop"})), 400, "exactly one"),
        (with(job("a", 1), json!({"max_concurrency": 0})), 400, "`max_concurrency`"),
        (with(job("a", 1), json!({"schema": {"type": "thing"}})), 400, "`schema`"),
        (with(job("a", 1), json!({"output": "text", "verify": true})), 400, "`verify`"),
        (with(job("a", 1), json!({"output": "text", "format": "sarif"})), 400, "SARIF"),
        (with(job("a", 1), json!({"dry_run": true, "format": "sarif"})), 400, "`dry_run`"),
        (with(job("a", 1), json!({"min_confidence": 80})), 400, "`min_confidence`"),
        (with(job("a", 1), json!({"context": "b.py"})), 400, "`b.py` in `context`"),
    ] {
        let code = if status == 413 { "too_large" } else { "invalid_request" };
        assert!(sluice.post("/v1/analyze", request).await.problem(status, code).contains(named), "{named}");
    }
    assert!(model.take_calls().is_empty());
}
