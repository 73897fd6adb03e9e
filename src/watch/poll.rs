//! When to ask GitHub what has moved, and what follows from the answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::hints::{Hint, News};
use super::survey::Survey;
use super::{Inner, shared};
use crate::catalog::Facts;
use crate::report::Error;
use crate::upstream::Allowance;

const POLL_TIME: Duration = Duration::from_secs(300);
/// How often a replica makes sure that the fleet has a poller.
const TICK: Duration = Duration::from_secs(1);
/// Between two polls, however many events ask for one.
const MIN_REST: Duration = Duration::from_millis(250);

/// The last poll, this replica's or the fleet's.
#[derive(Clone, Copy)]
struct Last {
    at: Instant,
    interval: Duration,
    failures: u32,
}

impl Inner {
    pub(super) async fn keep_polling(self: Arc<Self>) {
        let (mut last, mut adopted) =
            (Last { at: Instant::now(), interval: Duration::ZERO, failures: 0 }, String::new());
        loop {
            if self.watched.table().selection.is_empty() {
                self.watched.change(|table| table.is_polled = true);
                self.poller.notified().await;
                continue;
            }
            let name = self.name_in_fleet();
            let leads = self.upstream.fleet.lead(&name, POLL_TIME).await;
            if !leads
                && self.watched.table().is_polled
                && let Some(poll) = shared::newer(&self.upstream.fleet, &name, &mut adopted).await
            {
                last = Last {
                    at: Instant::now() - poll.age().min(last.at.elapsed()),
                    interval: poll.interval,
                    failures: 0,
                };
                self.adopt(poll).await;
            }
            // A poller whose polls do not arrive is as good as none.
            let due = last.at + if leads { last.interval } else { 2 * last.interval + 2 * TICK };
            let is_first = !self.watched.table().is_polled;
            if self.must_poll.swap(false, Relaxed) || is_first || due <= Instant::now() {
                last = self.poll(&name, leads || (!is_first && due <= Instant::now()), last.failures).await;
                sleep(MIN_REST).await;
            } else {
                let _ = timeout_at(due.min(Instant::now() + TICK), self.poller.notified()).await;
            }
        }
    }

    async fn poll(&self, name: &str, is_for_the_fleet: bool, failures: u32) -> Last {
        let (cx, at) = (self.background.poll(POLL_TIME), Instant::now());
        let before = self.github.allowances(&cx);
        let survey = Survey::new(&self.github, &cx, &self.watched.table());
        let mut survey = survey.of_all(&self.settings).await;
        let has_failed = survey.missing.values().any(Error::is_outage);
        let failures = if has_failed { failures + 1 } else { 0 };
        if !survey.is_of(&self.watched.table()) {
            return Last { at, interval: Duration::ZERO, failures };
        }
        self.learn(survey.found.drain().map(|(_, facts)| facts).collect(), &survey.gone).await;
        self.note_missing(std::mem::take(&mut survey.missing));
        let usual = self.usual_interval(at.elapsed());
        let paced = |usual: Duration| {
            let now = self.github.allowances(&cx);
            before.iter().zip(now).map(|(before, now)| pace(before, &now)).fold(usual, Duration::max)
        };
        if is_for_the_fleet {
            self.publish(name, paced(usual)).await;
            let repos: Vec<_> = self.watched.table().all().cloned().collect();
            let moved = self.threads.find_moved(&cx.within(usual.max(20 * TICK)), &repos).await;
            let hint = |id| Hint { news: News::Threads(None), id: Some(id), name: None };
            self.tell_all(moved.into_iter().map(hint).collect(), false).await;
        }
        let retry = if has_failed { at.elapsed() + TICK * 2_u32.saturating_pow(failures) } else { usual };
        Last { at, interval: paced(usual.min(retry)), failures }
    }

    /// A poll that is meant to keep access fresh begins early enough to have ended in time.
    fn usual_interval(&self, took: Duration) -> Duration {
        let [wanted, freshness] =
            [self.settings.watch.poll_secs, self.settings.github.freshness_secs].map(Duration::from_secs);
        let in_time = freshness.saturating_sub((2 * took).max(freshness / 20));
        if wanted <= freshness { in_time.clamp(wanted / 2, wanted) } else { wanted }
    }

    /// What is cached of a repository that has changed is asked for again, by every identity.
    pub(super) async fn learn(&self, found: Vec<Facts>, gone: &[u64]) {
        let (mut changed, mut hidden, mut regranted) = (Vec::new(), Vec::new(), Vec::new());
        self.watched.change(|table| {
            let ids: Vec<_> = found.iter().map(Facts::id).chain(gone.iter().copied()).collect();
            let known: Vec<_> = ids.into_iter().filter_map(|id| table.get(id).cloned()).collect();
            gone.iter().for_each(|id| table.remove(*id));
            found.into_iter().for_each(|facts| table.learn(facts));
            for old in known {
                let new = table.get(old.id);
                hidden.extend((!old.private && new.is_none_or(|new| new.private)).then_some(old.id));
                regranted.extend(new.filter(|new| new.proofs() != old.proofs()).map(|new| new.id));
                changed.extend(new.is_none_or(|new| new.changes != old.changes).then_some(old));
            }
        });
        changed.iter().for_each(|repo| self.github.doubt(Some(&repo.full_name)));
        // No thread's time tells that the service has gained or lost the right to read it.
        regranted.into_iter().for_each(|id| self.threads.moved(id, None));
        for id in &hidden {
            self.github.repos.forget(*id).await;
        }
        if !hidden.is_empty() {
            self.save().await;
        }
    }

    pub(super) async fn look_at(&self, ids: &[u64]) {
        let cx = self.background.poll(POLL_TIME);
        let survey = Survey::new(&self.github, &cx, &self.watched.table());
        let Survey { found, gone, .. } = survey.of_these(ids).await;
        self.learn(found.into_values().collect(), &gone).await;
    }

    fn note_missing(&self, missing: BTreeMap<String, Error>) {
        self.watched.change(|table| {
            let is_new =
                |(name, error): &(&String, &Error)| table.missing.get(*name).is_none_or(|old| old.code != error.code);
            missing.iter().filter(is_new).for_each(|(repo, error)| tracing::warn!(repo, %error, "cannot watch"));
            (table.missing, table.is_polled) = (missing, true);
        });
    }
}

/// The time between polls of this cost at which the rest of the share lasts. The first half may go as fast as it likes.
fn pace(before: &Allowance, now: &Allowance) -> Duration {
    let (cost, left) = (now.spent.saturating_sub(before.spent), now.most.saturating_sub(now.spent));
    if cost == 0 || left > now.most / 2 {
        Duration::ZERO
    } else {
        now.ends_in.mul_f64(cost as f64 / (left + cost) as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn polls_that_cost_too_much_are_spread_over_the_window_within_the_share() {
        let (mut left, mut spent, mut waits) = (Duration::from_secs(3600), 0, Vec::new());
        while !left.is_zero() {
            let at = |spent| Allowance { spent, most: 1000, ends_in: left };
            let wait = pace(&at(spent), &at(spent + 10)).max(Duration::from_secs(10));
            (left, spent) = (left.saturating_sub(wait), spent + 10);
            waits.push(wait.as_secs());
        }
        assert_eq!((spent, waits[0], waits.iter().max()), (1000, 10, Some(&60)));
    }
}
