//! How an analysis's batches run: caps, turns, failures, deadlines and shutdown.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use sluice::{
    Analyzer, Baseline, Batch, Code, Error, Finding, Model, ModelOptions, estimate_batches, run_batches, to_sarif,
    verify_findings,
};
use tokio::sync::Semaphore;

use crate::analyze::{NOTHING, job, reviewer, with};
use crate::fake::model::{Call, FakeModel, Say, events_in, say};
use crate::harness::{Sluice, each, eventually, send, shop};

const LLM_QUEUE: &str = r#"sluice_queue_depth{gate="llm"}"#;

fn stalls_on(path: &'static str) -> impl Fn(&Call) -> Say {
    move |call| if call.has(path) { Say::Stall(vec![]) } else { say(NOTHING) }
}

#[tokio::test]
async fn the_cap_holds_across_callers_and_retries() {
    let mut count = 0;
    let model = FakeModel::start(move |_| {
        count += 1;
        if matches!(count, 3 | 11 | 23) { Say::Raw(503, &[], Value::Null) } else { say(NOTHING) }
    });
    let model = model.await;
    model.desk().latency = Duration::from_millis(30);
    let sluice = model.sluice(&shop().await, &[("llm.max_concurrent", "2"), ("http.attempts", "4")]).await;
    for reply in join_all(["a", "b", "c"].map(|prefix| sluice.post("/v1/analyze", job(prefix, 10)))).await {
        assert_eq!(each(&reply.ok()["batches"], "outcome"), ["ok"; 10]);
    }
    assert_eq!((model.take_calls().len(), model.desk().peak_concurrency), (33, 2));
}

#[tokio::test]
async fn a_lone_job_fills_the_cap_and_a_newcomer_is_next_but_one() {
    let (model, turns) = (FakeModel::start(|_| say(NOTHING)).await, Arc::new(Semaphore::new(0)));
    model.desk().turns = Some(turns.clone());
    let sluice = model.sluice(&shop().await, &[("llm.max_concurrent", "4")]).await;
    let submit = |request| tokio::spawn(send(sluice.request("/v1/analyze").json(&request)));
    let large = submit(with(job("large", 100), json!({"max_concurrency": 100})));
    model.until_in_flight(4).await;
    eventually("the rest are queued", async || sluice.metric(LLM_QUEUE).await == 96.0).await;
    let small = submit(job("small", 1));
    eventually("the newcomer is queued", async || sluice.metric(LLM_QUEUE).await == 97.0).await;

    turns.add_permits(2);
    eventually("two more calls begin", async || model.desk().calls.len() == 6).await;
    assert!(model.take_calls().iter().any(|call| call.has("small0.py")));
    turns.add_permits(1000);
    assert_eq!([large.await.unwrap().ok()["outcome"].take(), small.await.unwrap().ok()["outcome"].take()], ["ok"; 2]);
}

#[tokio::test]
async fn a_job_stays_within_its_own_limit_and_its_keys_share() {
    let keys = r#"[{"name": "bot", "key": "bot-key", "share": 0.5}]"#;
    for (max_concurrency, most) in [(3, 3), (50, 5)] {
        let model = FakeModel::start(|_| Say::Stall(vec![])).await;
        let sluice = model.sluice(&shop().await, &[("auth.keys", keys)]).await;
        let request = with(job("a", 20), json!({"max_concurrency": max_concurrency}));
        let caller = tokio::spawn(send(sluice.request("/v1/analyze").bearer_auth("bot-key").json(&request)));
        model.until_in_flight(most).await;
        tokio::time::sleep(Duration::from_millis(100)).await;
        caller.abort();
        model.until_in_flight(0).await;
        assert_eq!(model.take_calls().len(), most);
    }
}

#[tokio::test]
async fn a_failed_batch_is_named_and_a_repeat_pays_only_for_it() {
    let refused = || Say::Raw(429, &[], json!({"error": {"message": "Request too large for this model"}}));
    let model = FakeModel::start(move |call| if call.has("a2.py") { refused() } else { say(NOTHING) }).await;
    let sluice = model.sluice(&shop().await, &[]).await;
    let reply = sluice.post("/v1/analyze", job("a", 4)).await.ok();
    assert_eq!([&reply["outcome"], &reply["reason"]], ["partial", "rate_limited"]);
    assert!(reply["detail"].as_str().unwrap().contains("a2.py:1-1"));
    assert_eq!((each(&reply["batches"], "outcome"), model.take_calls().len()), (vec!["ok", "ok", "error", "ok"], 4));

    model.rewrite(|_| say(NOTHING));
    let reply = sluice.post("/v1/analyze", job("a", 4)).await.ok();
    assert_eq!((reply["outcome"].as_str(), model.take_calls().len()), (Some("ok"), 1));
}

#[tokio::test]
async fn an_exhausted_account_is_not_asked_again_and_a_job_with_nothing_fails() {
    let model = FakeModel::start(|_| Say::Raw(429, &[], json!({"error": {"type": "insufficient_quota"}}))).await;
    let sluice = model.sluice(&shop().await, &[]).await;
    sluice
        .post("/v1/analyze", with(job("a", 50), json!({"max_concurrency": 2})))
        .await
        .problem(502, "account_exhausted");
    assert_eq!(model.take_calls().len(), 2);
}

#[tokio::test]
async fn batches_stream_as_they_finish_and_the_deadline_names_the_rest() {
    let sluice = FakeModel::start(stalls_on("a0.py")).await.sluice(&shop().await, &[]).await;
    let request = with(job("a", 4), json!({"max_concurrency": 2, "deadline_ms": 8000}));
    let streaming = with(request.clone(), json!({"stream": true}));
    let (whole, streamed) = tokio::join!(sluice.post("/v1/analyze", request), sluice.post("/v1/analyze", streaming));
    let [("start", start), batches @ .., ("done", done)] = &events_in(&streamed.text)[..] else {
        panic!("{}", streamed.text)
    };
    assert_eq!(
        json!([start["batches"], batches.iter().map(|(_, batch)| &batch["index"]).collect::<Vec<_>>()]),
        json!([4, [1, 2, 3, 0]])
    );
    for reply in [done, &whole.ok()] {
        assert_eq!(
            (reply["outcome"].as_str(), each(&reply["batches"], "reason")),
            (Some("partial"), vec!["deadline_exceeded", "", "", ""])
        );
    }
}

#[tokio::test]
async fn at_shutdown_a_job_returns_what_it_has() {
    let model = FakeModel::start(stalls_on("a1.py")).await;
    let mut sluice = Sluice::spawn(&shop().await, &model.settings(&[("server.drain_ms", "2000")])).await;
    let caller =
        tokio::spawn(send(sluice.request("/v1/analyze").json(&with(job("a", 3), json!({"max_concurrency": 1})))));
    eventually("the second batch has begun", async || model.desk().calls.len() == 2).await;
    sluice.signal("TERM").await;
    assert_eq!(each(&caller.await.unwrap().ok()["batches"], "reason"), ["", "draining", "draining"]);
    assert_eq!(sluice.exit_code().await, Some(0));
}

struct Count;

impl Analyzer for Count {
    type Output = u32;

    fn prompt(&self, batch: &Batch) -> String {
        format!("Count the names from line {}.", batch.start_line())
    }

    fn parse(&self, _: &Batch, reply: &str) -> Result<u32, Error> {
        reply.parse().map_err(|_| Error::new(Code::ModelOutputInvalid, "write it in digits"))
    }
}

#[tokio::test]
async fn a_program_can_run_an_analyzer_of_its_own() {
    let fake = FakeModel::start(|call| say(if call.has("in digits") && call.has("a.py") { "2" } else { "two" })).await;
    let mut options = ModelOptions::new("compatible", "fake");
    assert!(Model::new(options.clone()).await.err().unwrap().detail.contains("base_url"));
    options.base_url = Some(fake.url.clone());
    let (model, files) = (Model::new(options).await.unwrap(), [("a.py", "a = b"), (".env", "A=1"), ("b.py", "c")]);

    let done = tokio::spawn(async move { run_batches(&model, Count, files, 2).await }).await.unwrap().unwrap();
    let done: Vec<_> =
        done.iter().map(|done| (done.batch.path(), done.result.clone().map_err(|error| error.code))).collect();
    assert_eq!(done, [("a.py", Ok(2)), (".env", Err(Code::Forbidden)), ("b.py", Err(Code::ModelOutputInvalid))]);
}

struct Evals;

impl Analyzer for Evals {
    type Output = Vec<Finding>;

    fn prompt(&self, _: &Batch) -> String {
        "Find bugs.".into()
    }

    fn schema(&self, batch: &Batch) -> Option<Value> {
        Some(Finding::schema(batch))
    }

    fn parse(&self, batch: &Batch, reply: &str) -> Result<Vec<Finding>, Error> {
        Finding::parse(batch, reply)
    }
}

#[tokio::test]
async fn a_program_has_estimates_baselines_budgets_and_kept_results() {
    let (fake, cache) = (FakeModel::start(reviewer).await, tempfile::tempdir().unwrap());
    let mut options = ModelOptions::new("compatible", "fake");
    (options.base_url, options.cache_dir) = (Some(fake.url.clone()), Some(cache.path().into()));
    let (model, old) = (Model::new(options.clone()).await.unwrap(), [("a.py", "eval(x)\n")]);
    assert_eq!((estimate_batches(&model, Evals, old).await.unwrap().batches, fake.take_calls().len()), (1, 0));
    let mut baseline = Baseline::default();
    baseline.accept(&run_batches(&model, Evals, old, 1).await.unwrap()[0].result.as_ref().unwrap()[0]);
    let baseline = Baseline::parse(&baseline.to_json()).unwrap();

    let new = [("a.py", "\neval(x)\neval(y)\n")];
    let log = to_sarif(&run_batches(&model, Evals, new, 1).await.unwrap(), |finding| !baseline.contains(finding));
    let [result] = &log["runs"][0]["results"].as_array().unwrap()[..] else { panic!("{log}") };
    assert_eq!(result["locations"][0]["physicalLocation"]["region"]["startLine"], 3);

    options.max_total_tokens = Some(1);
    let done = run_batches(&Model::new(options).await.unwrap(), Evals, [old[0], ("b.py", "x")], 1).await.unwrap();
    let codes: Vec<_> = done.iter().map(|done| done.result.as_ref().err().map(|error| error.code)).collect();
    assert_eq!(codes, [None, Some(Code::BudgetSpent)]);
}

#[tokio::test]
async fn a_program_can_verify_its_findings() {
    let verdict =
        |id, confirmed| json!({"id": id, "confirmed": confirmed, "explanation": "Why.", "remediation": "How."});
    let fake = FakeModel::start(move |call| match call.wants("verdicts") {
        Value::Null => reviewer(call),
        _ => say(json!({"verdicts": [verdict(1, false), verdict(2, true)]})),
    });
    let (fake, mut options) = (fake.await, ModelOptions::new("compatible", "fake"));
    options.base_url = Some(fake.url.clone());
    let model = Model::new(options).await.unwrap();
    let done = run_batches(&model, Evals, [("a.py", "eval('1')\n\neval(x)\n")], 1).await.unwrap().remove(0);
    let verified = verify_findings(&model, &Evals, &done.batch, &done.result.unwrap()).await.unwrap();
    let ([kept], [(dropped, reason)]) = (&verified.confirmed[..], &verified.dropped[..]) else {
        panic!("{verified:?}")
    };
    assert_eq!((kept.start_line, kept.remediation.as_deref()), (3, Some("How.")));
    assert_eq!((dropped.start_line, reason.as_str()), (1, "Why."));
}
