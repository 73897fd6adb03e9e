//! How far the watcher has come, for the metrics, the log and the terminal.

use std::time::{Duration, SystemTime};

use tokio::time::{Instant, sleep};

use super::{Inner, Watcher};
use crate::catalog::{State, Table};
use crate::github::Proofs;

const TICK: Duration = Duration::from_millis(250);
const LOG_EVERY: Duration = Duration::from_secs(5);

/// How many repositories are in each [`State`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    counts: [usize; 3],
    is_polled: bool,
    lacks_quota: bool,
}

impl Status {
    fn of(table: &Table, quota_returns: Instant) -> Self {
        let mut counts = [0; 3];
        table.all().for_each(|repo| counts[repo.state(Proofs::PUBLIC) as usize] += 1);
        counts[State::Failed as usize] += table.never_seen().count();
        Self { counts, is_polled: table.is_polled, lacks_quota: quota_returns > Instant::now() }
    }

    fn is_done(self) -> bool {
        self.is_polled && self.counts[State::Indexing as usize] == 0
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if !self.is_polled {
            return formatter.write_str("listing repositories");
        }
        formatter.write_str(&State::ALL.map(|state| format!("{} {state}", self.counts[state as usize])).join(", "))?;
        formatter.write_str(if self.lacks_quota { "; waiting for GitHub's quota" } else { "" })
    }
}

impl Watcher {
    pub fn status(&self) -> Status {
        Status::of(&self.0.watched.table(), *self.0.quota_returns.borrow())
    }

    /// Until every watched repository has failed, or is ready at the newest commit known, or the hour's quota is spent.
    pub async fn until_indexed(&self) {
        let is_current = |table: &Table| table.all().all(|repo| repo.behind_since.is_none() || repo.failure.is_some());
        let has_ended =
            |status: Status| status.lacks_quota || (status.is_done() && is_current(&self.0.watched.table()));
        while !has_ended(self.status()) {
            sleep(TICK / 5).await;
        }
    }
}

impl Inner {
    pub(super) async fn keep_reporting(&self) {
        let (metrics, mut logged) =
            (&self.upstream.metrics, (Status { is_polled: true, ..Status::default() }, Instant::now()));
        let mut unlisted_since = None;
        loop {
            let (status, unpolled, unindexed) = {
                let table = self.watched.table();
                // What was never listed has no repository to carry the time.
                let is_unlisted = !table.is_polled || table.never_seen().any(|(_, error)| error.is_outage());
                unlisted_since = is_unlisted.then(|| unlisted_since.unwrap_or_else(SystemTime::now));
                let unpolled = table.all().map(|repo| repo.facts.checked_at).chain(unlisted_since).min();
                (
                    Status::of(&table, *self.quota_returns.borrow()),
                    unpolled,
                    table.all().filter_map(|repo| repo.behind_since).min(),
                )
            };
            for state in State::ALL {
                metrics.watched_repos.with_label_values(&[state.to_string()]).set(status.counts[state as usize] as i64);
            }
            for (step, since) in [("poll", unpolled), ("index", unindexed)] {
                let behind = since.and_then(|since| since.elapsed().ok()).unwrap_or_default();
                metrics.watch_behind.with_label_values(&[step]).set(behind.as_secs() as i64);
            }
            if status.is_done() {
                self.background.set_first_done(true);
            }
            if status.is_polled && status != logged.0 && (status.is_done() || logged.1.elapsed() >= LOG_EVERY) {
                tracing::info!("watching: {status}");
                logged = (status, Instant::now());
            }
            sleep(TICK).await;
        }
    }
}
