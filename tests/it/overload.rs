//! Jobs that could not get through the queues in time are refused before they do any work.

use std::time::Duration;

use serde_json::json;
use sluice::internal::{Caller, RequestContext, Services};
use tokio::task::JoinHandle;

use crate::analyze::{NOTHING, job, with};
use crate::concurrency::question;
use crate::fake::github::Fault;
use crate::fake::model::{FakeModel, say};
use crate::harness::{Sluice, eventually, send, shop};

/// Queues more work than the cores can do in twenty seconds.
async fn cpu_backlog(services: &Services, is_slow: bool) -> JoinHandle<()> {
    let (cpu, job) = (services.cpu.clone(), || RequestContext::new(Caller::operator(), Duration::from_secs(600)));
    let backlog = tokio::spawn(async move {
        let cores = cpu.cores() as u32;
        let work = move || std::thread::sleep(Duration::from_millis(30) * cores);
        let task = async |_| if is_slow { cpu.run_slow(&job(), work).await } else { cpu.run(&job(), work).await };
        futures::future::join_all((0..2000).map(task)).await;
    });
    let is_known = async || services.cpu.expected_wait(&job(), is_slow).time > Duration::from_secs(20);
    eventually("the backlog is known", is_known).await;
    backlog
}

#[tokio::test]
async fn a_job_that_would_expire_in_the_cpu_queue_is_refused_at_the_door() {
    for (is_slow, route, field) in [(false, "/v1/file", "path"), (true, "/v1/grep", "pattern")] {
        let github = shop().await;
        let (sluice, services) = Sluice::start_with_services(&github, &[]).await;
        let backlog = cpu_backlog(&services, is_slow).await;
        let reply = sluice.post(route, json!({"repo": "acme/shop", field: "README.md", "deadline_ms": 5000})).await;
        assert!(reply.problem(503, "overloaded").contains("the cpu queue is too long"));
        assert_eq!(sluice.metric(r#"sluice_shed_total{gate="cpu",reason="deadline"}"#).await, 1.0);
        assert_eq!(github.count("/"), 0);
        if is_slow {
            assert_eq!(sluice.post("/v1/retrieve", question(0)).await.ok()["outcome"], "no_hit");
        }
        backlog.abort();
        sluice.until_idle().await;
    }
}

#[tokio::test]
async fn a_job_that_has_waited_for_admission_is_judged_again_before_it_works() {
    let github = shop().await;
    github.fail("/", 1, Fault::Hang);
    let (sluice, services) = Sluice::start_with_services(&github, &[("server.max_concurrent", "1")]).await;
    let busy = tokio::spawn(sluice.request("/v1/retrieve").json(&question(1)).send());
    eventually("the slot is taken", async || github.count("/") == 1).await;
    let waiting = tokio::spawn(send(sluice.request("/v1/tree").json(&json!({"repo": "acme/shop"}))));
    eventually("the job waits", async || sluice.metric(r#"sluice_queue_depth{gate="inbound"}"#).await == 1.0).await;
    let backlog = cpu_backlog(&services, false).await;
    busy.abort();
    let reply = waiting.await.unwrap();
    backlog.abort();
    assert!(reply.problem(503, "overloaded").contains("the cpu queue is too long"));
    assert_eq!(github.count("/"), 1);
}

#[tokio::test]
async fn a_long_queue_for_the_model_refuses_only_the_jobs_that_need_it() {
    // With four inbound slots the callers wait there, and not at the model's gate.
    for (slots, gate) in [("256", "llm"), ("4", "inbound")] {
        let model = FakeModel::start(|_| say("See [1].")).await;
        model.desk().latency = Duration::from_millis(50);
        let sluice =
            model.sluice(&shop().await, &[("llm.max_concurrent", "1"), ("server.max_concurrent", slots)]).await;
        let ask =
            |n: usize, ms: u64| json!({"query": format!("Why {n}?"), "contexts": ["Because."], "deadline_ms": ms});
        let crowd = (0..120).map(|n| sluice.request("/v1/answer").json(&ask(n, 600_000)).send());
        let crowd = tokio::spawn(futures::future::join_all(crowd));
        eventually("the pace is known", async || model.desk().calls.len() >= 24).await;
        let reply = sluice.post("/v1/answer", ask(120, 500)).await;
        assert!(reply.problem(503, "overloaded").contains(&format!("the {gate} queue is too long")));
        assert_eq!(sluice.post("/v1/retrieve", question(0)).await.ok()["outcome"], "no_hit");
        crowd.abort();
        sluice.until_idle().await;
    }
}

#[tokio::test]
async fn a_long_queue_for_github_refuses_at_the_door_those_who_would_call_it() {
    let github = shop().await;
    github.world().latency = Duration::from_millis(50);
    let sluice = Sluice::start(&github, &[("github.max_concurrent", "1")]).await;
    let crowd = (0..150).map(|n| sluice.request("/v1/retrieve").json(&question(n)).send());
    let crowd = tokio::spawn(futures::future::join_all(crowd));
    eventually("the pace is known", async || github.count("/") >= 24).await;
    let reply = sluice.post("/v1/issue", json!({"repo": "acme/shop", "number": 1, "deadline_ms": 2000})).await;
    assert!(reply.problem(503, "overloaded").contains("the github queue is too long"));
    sluice.post("/v1/diff", json!({"path": "a.txt", "head": "a", "deadline_ms": 2000})).await.ok();
    crowd.abort();
    sluice.until_idle().await;
}

#[tokio::test]
async fn time_that_ran_out_behind_a_slow_github_names_that_gate() {
    let github = shop().await;
    github.fail("/", 1, Fault::Hang);
    let sluice = Sluice::start(&github, &[("github.max_concurrent", "1")]).await;
    let _busy = tokio::spawn(sluice.request("/v1/retrieve").json(&question(1)).send());
    eventually("the slot is taken", async || github.count("/") == 1).await;
    let open = |n| sluice.post("/v1/retrieve", json!({"query": format!("word{n}"), "deadline_ms": 3000}));
    let replies = futures::future::join_all((0..15).map(open)).await;
    let (late, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 504);
    assert!(!late.is_empty() && !refused.is_empty());
    for reply in late {
        assert!(reply.problem(504, "deadline_exceeded").contains("a turn at the github"), "{}", reply.text);
    }
    for reply in refused {
        assert!(reply.problem(503, "overloaded").contains("the github_search queue"), "{}", reply.text);
    }
}

#[tokio::test]
async fn an_analysis_that_would_end_half_done_is_refused_before_it_spends() {
    let model = FakeModel::start(|_| say(NOTHING)).await;
    model.desk().latency = Duration::from_millis(50);
    let sluice = model.sluice(&shop().await, &[("llm.max_concurrent", "1")]).await;
    let submit = |n| tokio::spawn(send(sluice.request("/v1/analyze").json(&job(&format!("crowd{n}-"), 50))));
    let crowd: Vec<_> = (0..20).map(submit).collect();
    let queued = async || sluice.metric(r#"sluice_queue_depth{gate="llm"}"#).await;
    eventually("the pace is known", async || queued().await > 150.0 && model.desk().calls.len() > 20).await;
    let reply = sluice.post("/v1/analyze", with(job("late", 10), json!({"deadline_ms": 9000}))).await;
    assert!(reply.problem(503, "overloaded").contains("the llm queue is too long"));
    assert!(model.take_calls().iter().all(|call| !call.has("late0.py")));
    crowd.iter().for_each(JoinHandle::abort);
}
