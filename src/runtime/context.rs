//! What every step of one request carries: who asks, until when, who listens, and what it has cost.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::SetOnce;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::telemetry::Trace;
use super::waits::{Turns, Waits};
use super::{Caller, Grant};
use crate::report::{Code, Error};

const SHORT_PAUSE: Duration = Duration::from_secs(2);

/// Clones add to the same costs.
#[derive(Clone)]
pub struct RequestContext {
    pub caller: Caller,
    pub deadline: Instant,
    pub costs: Arc<Costs>,
    pub progress: Progress,
    pub trace: Trace,
    pub repos: Repos,
    pub(super) waits: Waits,
    pub(super) turns: Arc<Turns>,
    /// The key whose turns shared work takes, in place of its beginner's.
    pub(super) lender: Arc<SetOnce<Arc<Grant>>>,
    /// Only a finished job's reply is left to write, so it stands first in its key's line.
    pub(super) is_reply: bool,
    patient: bool,
    is_batch: bool,
    arrived: Instant,
}

/// How much of the time that is left a step may take, by what must still happen after it.
#[derive(Clone, Copy)]
pub enum Portion {
    /// If it fails, another way is tried, which needs as long.
    FirstTry,
    /// Its result, whole or not, is the input of more outside calls or more waiting.
    Gathering,
    /// Only the reply is left to put together.
    LastStep,
}

/// Where a job's events go while it runs. By default nobody listens.
#[derive(Clone, Default)]
pub struct Progress(Option<Arc<Listener>>);

/// Hears an event's name, and its data as JSON.
type Listener = dyn Fn(&'static str, String) + Send + Sync;

/// For the audit log: the repositories that a request named, and those that its reply draws on.
#[derive(Clone, Default)]
pub struct Repos(Arc<Mutex<BTreeSet<String>>>);

#[derive(Default)]
pub struct Costs {
    pub github_calls: Tally,
    pub llm_calls: Tally,
    pub llm_input_tokens: Tally,
    pub llm_output_tokens: Tally,
}

#[derive(Default)]
pub struct Tally(AtomicU64);

/// What a request cost. A call that several requests shared counts for the one that began it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub github_calls: u64,
    pub llm_calls: u64,
    pub llm_input_tokens: u64,
    pub llm_output_tokens: u64,
    /// Time spent in queues: to be admitted, and for any turn, quota or pause after that.
    pub queue_ms: u64,
    pub total_ms: u64,
}

impl RequestContext {
    pub fn new(caller: Caller, limit: Duration) -> Self {
        Self::since(Instant::now(), caller, limit)
    }

    pub fn since(arrived: Instant, caller: Caller, limit: Duration) -> Self {
        Self {
            caller,
            deadline: arrived + limit,
            patient: true,
            is_batch: false,
            costs: Arc::default(),
            progress: Progress::default(),
            trace: Trace::default(),
            repos: Repos::default(),
            waits: Waits::default(),
            turns: Arc::default(),
            lender: Arc::default(),
            is_reply: false,
            arrived,
        }
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    /// For a step that must end within `limit`.
    pub fn within(&self, limit: Duration) -> Self {
        Self { deadline: self.deadline.min(Instant::now() + limit), ..self.clone() }
    }

    /// For a step that must leave time for what follows it.
    pub fn portion(&self, portion: Portion) -> Self {
        self.within(portion.of(self.remaining()))
    }

    /// For a step that may run out of time, ending early enough to still send what there is.
    pub fn leaving_time_to_reply(&self) -> Self {
        let remaining = self.remaining();
        self.within(remaining - (remaining / 10).min(Duration::from_millis(500)))
    }

    /// For a step with an alternative, which should not sit out a spent quota.
    pub fn impatient(&self) -> Self {
        Self { patient: false, ..self.clone() }
    }

    /// For work that nobody is watching. At every gate it lets others go first.
    pub fn batch(&self) -> Self {
        Self { is_batch: true, ..self.clone() }
    }

    pub fn is_batch(&self) -> bool {
        self.is_batch
    }

    /// The error of a step whose deadline has passed.
    pub fn out_of_time(&self, waiting_for: &str) -> Error {
        self.restate(Error::deadline(waiting_for))
    }

    /// If the deadline has passed with a third of the time gone in one queue, the cause is that and not the last step.
    pub fn restate(&self, error: Error) -> Error {
        let is_late = error.code == Code::DeadlineExceeded && self.remaining().is_zero();
        match self.waits.longest().filter(|(_, time)| is_late && *time > self.arrived.elapsed() / 3) {
            Some((gate, time)) => Error::deadline(&format!("a turn at the {gate} gate ({} ms)", time.as_millis())),
            None => error,
        }
    }

    /// Those of detached work do not count.
    pub fn turns_at(&self, gate: &'static str, is_slow: bool) -> u32 {
        self.turns.at(gate, is_slow)
    }

    pub(super) fn job_id(&self) -> usize {
        Arc::as_ptr(&self.turns).addr()
    }

    pub fn can_wait(&self, pause: Duration) -> bool {
        pause < self.remaining() && self.would_wait(pause)
    }

    /// Whatever the deadline.
    pub fn would_wait(&self, pause: Duration) -> bool {
        self.patient || pause <= SHORT_PAUSE
    }

    /// For shared work that outlives this request, under a time limit of its own.
    pub fn detached(&self, limit: Duration) -> Self {
        let (progress, turns, lender) = Default::default();
        Self { deadline: Instant::now() + limit, patient: true, progress, turns, lender, ..self.clone() }
    }

    /// For a request that waits for detached `work`. If a limited key began it, it moves to this key's lines.
    pub fn lend_turns_to(&self, work: &Self) {
        let (own, theirs) = (&self.caller.grant, &work.caller.grant);
        if theirs.share < 1.0 && own.share >= theirs.share && own.name != theirs.name {
            let _ = work.lender.set(own.clone());
        }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            github_calls: self.costs.github_calls.get(),
            llm_calls: self.costs.llm_calls.get(),
            llm_input_tokens: self.costs.llm_input_tokens.get(),
            llm_output_tokens: self.costs.llm_output_tokens.get(),
            queue_ms: self.waits.total().as_millis() as u64,
            total_ms: self.arrived.elapsed().as_millis() as u64,
        }
    }
}

impl Portion {
    pub fn of(self, time: Duration) -> Duration {
        match self {
            Self::FirstTry => time / 2,
            Self::Gathering => time * 2 / 3,
            Self::LastStep => time * 3 / 4,
        }
    }
}

impl Progress {
    /// The listener must not wait: it runs in the middle of the job.
    pub fn to(listener: impl Fn(&'static str, String) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(listener)))
    }

    pub fn is_heard(&self) -> bool {
        self.0.is_some()
    }

    /// A job sends its first event only when nothing can refuse the request any more.
    pub fn send(&self, event: &'static str, data: impl Serialize) {
        if let Some(listener) = &self.0 {
            listener(event, serde_json::to_string(&data).expect("events have only text keys"));
        }
    }
}

impl Repos {
    pub fn note(&self, names: impl IntoIterator<Item = impl ToString>) {
        self.0.lock().expect("no holder panics").extend(names.into_iter().map(|name| name.to_string()));
    }

    pub fn take(&self) -> BTreeSet<String> {
        std::mem::take(&mut self.0.lock().expect("no holder panics"))
    }
}

impl Tally {
    pub fn add(&self, amount: u64) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}
