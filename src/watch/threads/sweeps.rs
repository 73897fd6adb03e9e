//! Reads every thread: for the first time, and then in each `watch.sweep_secs`, to find what no time or event tells of.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::agenda::Task;
use super::{TURN_TIME, Threads, note_failure};
use crate::catalog::WatchedRepo;
use crate::github::ThreadKind;
use crate::index::Standing;
use crate::report::{Code, Result};

/// The part of `watch.sweep_secs` that a sweep has to end in. It begins that much early.
const LEAD: f64 = 0.25;
/// Threads are `stale` when their sweep has failed this many times in a row, or fails when it should have ended.
const MAX_QUIET_FAILURES: u32 = 3;

impl Threads {
    pub(super) async fn do_sweeps(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            for (id, task) in self.sweeps.take(1).await {
                let Some(repo) = self.watched.table().get(id).cloned() else { continue };
                let Err(error) = self.sweep(&repo, task.failures + 1 >= MAX_QUIET_FAILURES).await else {
                    failures = 0;
                    continue;
                };
                let again = Task { failures: task.failures + 1, ..task };
                self.sweeps.add(id, Instant::now() + self.pause(&error, task.failures), again);
                // The next repository would most likely meet the same failing GitHub.
                if error.code == Code::UpstreamError {
                    sleep(self.pause(&error, failures)).await;
                    failures += 1;
                }
            }
        }
    }

    pub(super) fn plan_sweep(&self, id: u64, standings: &[Standing]) {
        if let Some(wait) = standings.iter().filter_map(|standing| self.until_sweep(id, standing)).min() {
            self.sweeps.add(id, Instant::now() + wait, Task::default());
        }
    }

    /// One turn for each kind that is due. One that fails holds up no other.
    async fn sweep(&self, repo: &WatchedRepo, keeps_failing: bool) -> Result<()> {
        let (standings, mut result) = (self.index.standings(&self.background.sweep(TURN_TIME), repo.id).await?, Ok(()));
        for (kind, standing) in ThreadKind::ALL.into_iter().zip(standings) {
            let Some(standing) = standing else { continue };
            let has_ended = self.sweep_kind(repo, kind, &standing).await;
            let is_late = standing.sweep.is_some() && since_sweep(&standing) > self.sweep_every.mul_f64(LEAD);
            self.watched.note_threads(repo.id, |threads| {
                let failure = &mut threads[kind as usize].sweep_failure;
                match &has_ended {
                    Ok(has_ended) if *has_ended || !standing.is_whole => *failure = None,
                    Err(error) if keeps_failing || is_late || !standing.is_whole => note_failure(failure, error),
                    _ => {}
                }
            });
            result = result.and(has_ended.map(drop));
        }
        let standings = self.note_counts(repo.id).await?;
        result.map(|()| self.plan_sweep(repo.id, &standings))
    }

    /// Whether its sweep has ended.
    async fn sweep_kind(&self, repo: &WatchedRepo, kind: ThreadKind, standing: &Standing) -> Result<bool> {
        let is_due = |standing: &Standing| self.until_sweep(repo.id, standing) == Some(Duration::ZERO);
        if !is_due(standing) {
            return Ok(true);
        }
        let Some(_lock) = self.lock(repo.id).await else { return Ok(true) };
        let cx = &if standing.is_whole { self.background.sweep(TURN_TIME) } else { self.background.first(TURN_TIME) };
        let mut turn = self.turn(cx, repo, kind).await?;
        if turn.draft.standing.sweep.is_none() && is_due(&turn.draft.standing) {
            turn.begin_sweep();
        }
        turn.sweep().await
    }

    /// The id spreads them, so that they do not all begin at once.
    fn until_sweep(&self, id: u64, standing: &Standing) -> Option<Duration> {
        let period = self.sweep_every.mul_f64(1.0 - LEAD + (id % 100) as f64 * 0.0015);
        match standing.sweep {
            Some(_) => Some(Duration::ZERO),
            None => (standing.count > 0).then(|| period.saturating_sub(since_sweep(standing))),
        }
    }
}

fn since_sweep(standing: &Standing) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(standing.swept_at)).unwrap_or_default()
}
