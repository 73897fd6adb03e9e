use futures::future::{BoxFuture, join_all};
use futures::{FutureExt, poll};
use tokio::time::{Instant, advance};

use super::*;
use crate::report::Code;
use crate::runtime::{Caller, Grant};

const SECOND: Duration = Duration::from_secs(1);

fn gate(running: usize, queued: usize) -> Gate {
    Gate::new("llm", running, queued, &Metrics::new())
}

fn job(key: &str, share: f64) -> RequestContext {
    let mut grant = Grant::operator();
    (grant.name, grant.share) = (key.into(), share);
    RequestContext::new(Caller { grant: Arc::new(grant), ..Caller::operator() }, 60 * SECOND)
}

async fn waiter<'a>(gate: &'a Gate, cx: &RequestContext) -> BoxFuture<'a, Result<Permit>> {
    let cx = cx.clone();
    let mut waiter = async move { gate.admit(&cx).await }.boxed();
    assert!(poll!(&mut waiter).is_pending());
    waiter
}

/// The order in which one slot goes to these calls, which arrive while it is taken.
async fn order(calls: &[(char, &RequestContext)]) -> String {
    let (gate, order) = (&gate(1, 100), &Mutex::new(String::new()));
    let busy = gate.admit(&job("other", 1.0)).await.unwrap();
    let mut all = Box::pin(join_all(calls.iter().map(|(name, cx)| async move {
        let _permit = gate.admit(cx).await.unwrap();
        order.lock().unwrap().push(*name);
    })));
    assert!(poll!(&mut all).is_pending());
    drop(busy);
    all.await;
    assert!(lock(&gate.lines).ceilings.is_empty());
    order.lock().unwrap().clone()
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_refuses_at_once_and_a_leaver_frees_their_seat_or_their_slot() {
    let metrics = Metrics::new();
    let (gate, cx) = (Gate::new("llm", 1, 1, &metrics), job("a", 1.0));
    let gauges = || [&metrics.queue_depth, &metrics.in_flight].map(|gauge| gauge.with_label_values(&["llm"]).get());
    let busy = gate.admit(&cx).await.unwrap();
    let first = waiter(&gate, &cx).await;
    assert_eq!(gate.admit(&cx).await.err().unwrap().code, Code::Overloaded);
    assert_eq!(gauges(), [1, 1]);

    drop(first);
    let second = waiter(&gate, &cx).await;
    drop((busy, second));
    assert!(gauges() == [0, 0] && lock(&gate.lines).ceilings.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_at_the_deadline_and_later_steps_name_the_gate_where_the_time_went() {
    let (gate, cx) = (gate(1, 1), job("a", 1.0));
    let _busy = gate.admit(&job("b", 1.0)).await.unwrap();
    assert_eq!(gate.admit(&cx).await.err().unwrap().code, Code::DeadlineExceeded);
    assert_eq!((Instant::now(), cx.usage().queue_ms), (cx.deadline, 60_000));

    let late = Gate::new("cpu", 1, 1, &Metrics::new()).admit(&cx).await.err().unwrap();
    assert!(late.detail.contains("llm") && !late.detail.contains("cpu"), "{late}");
}

#[tokio::test(start_paused = true)]
async fn waiting_for_ones_own_calls_is_not_queue_time() {
    let (gate, cx) = (gate(1, 1), job("a", 1.0));
    let (_first, _second) = (gate.admit(&cx).await.unwrap(), waiter(&gate, &cx).await);
    advance(SECOND).await;
    assert_eq!(cx.usage().queue_ms, 0);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_held_to_its_latest_share_of_slots_and_seats() {
    let (gate, noisy) = (gate(10, 10), job("noisy", 0.1));
    let (_running, waiting) = (gate.admit(&noisy).await.unwrap(), waiter(&gate, &noisy).await);
    assert!(gate.admit(&noisy).await.err().unwrap().detail.contains("this key's share"));
    assert!(gate.admit(&job("quiet", 0.1)).now_or_never().unwrap().is_ok());

    let _raised = gate.admit(&job("noisy", 0.3)).await.unwrap();
    assert!(waiting.now_or_never().unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_share_holds_within_the_slow_part_and_batches_leave_room_there() {
    let gate = gate(16, 0).slow_share(0.5).batch_share(0.375);
    let mut held = Vec::new();
    let mut fill = |cx: RequestContext| {
        let before = held.len();
        held.extend(std::iter::from_fn(|| gate.admit_as(&cx, true).now_or_never()?.ok()));
        held.len() - before
    };
    let taken = [job("a", 0.5).batch(), job("a", 0.5), job("b", 1.0).batch(), job("b", 1.0)].map(&mut fill);
    assert_eq!(taken, [3, 1, 3, 1]);
    assert!(gate.admit(&job("a", 0.5)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn keys_take_turns_and_a_keys_jobs_keep_their_order() {
    let [a, b, c, x, y] = ["one", "one", "one", "two", "two"].map(|key| job(key, 1.0));
    assert_eq!(order(&[('a', &a), ('b', &b), ('c', &c), ('x', &x), ('y', &y)]).await, "axbyc");
}

#[tokio::test(start_paused = true)]
async fn a_reply_is_written_before_its_keys_other_jobs_but_in_its_keys_turn() {
    let [x, a, b, mut reply] = ["two", "one", "one", "one"].map(|key| job(key, 1.0));
    reply.is_reply = true;
    assert_eq!(order(&[('x', &x), ('a', &a), ('b', &b), ('r', &reply)]).await, "xrab");
}

#[tokio::test(start_paused = true)]
async fn jobs_take_turns_but_the_one_that_is_due_is_finished_first() {
    for (is_batch, turns) in [(false, "aabacbcbc"), (true, "abcabacbc")] {
        let kind = |cx: RequestContext| if is_batch { cx.batch() } else { cx };
        let [a, b, c] = [1, 2, 3].map(|secs| kind(job("one", 1.0)).within(secs * SECOND));
        assert_eq!(order(&[[('a', &a); 3], [('b', &b); 3], [('c', &c); 3]].concat()).await, turns);
    }
}

#[tokio::test(start_paused = true)]
async fn somebody_who_waits_goes_before_batches_which_still_get_one_turn_in_four() {
    let (scan, asker) = (job("one", 1.0).batch(), job("one", 1.0));
    assert_eq!(order(&[&[('s', &scan); 3][..], &[('a', &asker); 7]].concat()).await, "aaasaaasas");
}

#[tokio::test(start_paused = true)]
async fn a_long_line_is_forecast_for_its_own_key_and_its_far_end_is_refused_early() {
    let (gate, started) = (&gate(1, 1000), Instant::now());
    let crowd = join_all((0..200).map(|_| async {
        let _permit = gate.admit_in_time(&job("noisy", 1.0)).await.map_err(|error| (error.code, started.elapsed()))?;
        sleep(SECOND).await;
        Ok::<_, (Code, Duration)>(())
    }));
    let forecasts = async {
        sleep(20 * SECOND + SECOND / 2).await;
        ["noisy", "quiet"].map(|key| gate.expected_wait(&job(key, 1.0), false).time.as_secs())
    };
    let (ends, [noisy, quiet]) = tokio::join!(crowd, forecasts);
    assert!(noisy > 20 && quiet == 1, "{noisy} {quiet}");
    let refusals: Vec<_> = ends.into_iter().filter_map(Result::err).collect();
    assert!((140..160).contains(&refusals.len()), "{}", refusals.len());
    assert!(refusals.iter().all(|&(code, when)| code == Code::Overloaded && when < 17 * SECOND));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_forecast_from_how_long_slots_were_held_before_it() {
    let gate = gate(10, 1000);
    for secs in [1; 15].into_iter().chain([50]) {
        let _permit = gate.admit(&job("calm", 1.0)).await.unwrap();
        sleep(secs * SECOND).await;
    }
    for (share, slots, secs) in [(1.0, 10, 4), (0.2, 2, 20)] {
        let _running = join_all((0..slots).map(|_| async { gate.admit(&job("burst", share)).await.unwrap() })).await;
        let crowd = [(); 40].map(|()| job("burst", share));
        let _waiting = join_all(crowd.iter().map(|cx| waiter(&gate, cx))).await;
        let wait = |key| gate.expected_wait(&job(key, share), false).time;
        assert_eq!((wait("burst"), wait("other")), (secs * SECOND, Duration::ZERO));
        sleep(SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_far_end_of_a_line_is_refused_before_the_line_has_moved() {
    let (gate, started) = (&gate(1, 1000), Instant::now());
    let _slow = gate.admit(&job("a", 1.0)).await.unwrap();
    let refusal =
        |_| async { gate.admit_in_time(&job("a", 1.0)).await.err().map(|error| (error.code, started.elapsed())) };
    let refusals = join_all((0..100).map(refusal)).await;
    assert_eq!(refusals[0], Some((Code::DeadlineExceeded, 60 * SECOND)));
    assert!(refusals[50..].iter().all(|end| matches!(end, Some((Code::Overloaded, when)) if *when <= SECOND)));
}

#[tokio::test(start_paused = true)]
async fn at_five_times_capacity_whoever_is_let_in_has_time_for_a_whole_turn() {
    let gate = &gate(20, 1000);
    let is_in_time = async |number: u32| {
        sleep(SECOND * number / 10).await;
        let cx = job("a", 1.0).within(25 * SECOND);
        let _permit = gate.admit_in_time(&cx).await.ok()?;
        sleep(10 * SECOND).await;
        Some(!cx.remaining().is_zero())
    };
    let ends = join_all((0..2000).map(is_in_time)).await;
    let admitted: Vec<_> = ends[1000..].iter().flatten().collect();
    assert!(admitted.len() >= 180 && !admitted.contains(&&false), "{admitted:?}");
}
