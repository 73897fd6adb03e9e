//! One bucket of a metered service's quota: reserved before each call, and corrected from each reply.
//!
//! A call may go when the lowest count that the service has reported in this window exceeds the calls still on their
//! way. With Redis the fleet applies that rule together (`fleet/quota.lua`). Each replica also keeps its own books, and
//! goes on with its part of the limit when Redis is gone.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::Fleet;
use super::books::{Books, Ending, Reading, Verdict};
use crate::report::{Error, Result};
use crate::runtime::{Grant, RequestContext};

const LOOK_AGAIN: Duration = Duration::from_millis(20);

/// What a bucket is assumed to hold until a reply says.
#[derive(Debug, Clone, Copy)]
pub struct Budget {
    pub limit: u64,
    pub window: Duration,
}

/// A key's share of the present window, and what it has spent on this replica.
pub struct Allowance {
    pub spent: u64,
    pub most: u64,
    pub ends_in: Duration,
}

pub struct Quota {
    books: Arc<Books>,
    fleet: Fleet,
}

/// A call on its way.
pub struct Reservation<'a> {
    quota: &'a Quota,
    id: Uuid,
    grant: Arc<Grant>,
    ending: Ending,
}

impl Quota {
    pub fn new(name: String, Budget { limit, window }: Budget, fleet: &Fleet) -> Self {
        Self { books: Arc::new(Books::new(name, limit, window)), fleet: fleet.clone() }
    }

    pub fn allowance(&self, grant: &Grant) -> Allowance {
        let counts = self.books.counts();
        let (Reading { limit, ends_in, .. }, spent) = (counts.now(), counts.spent.get(&grant.name).copied());
        Allowance { spent: spent.unwrap_or_default(), most: (limit as f64 * grant.share) as u64, ends_in }
    }

    /// The lowest count that replies have given in this window.
    pub fn remaining(&self) -> u64 {
        self.books.counts().now().remaining
    }

    /// From 0 to 1, as far as this replica knows, and without what the calls on their way will take.
    pub fn part_left(&self) -> f64 {
        let counts = self.books.counts();
        let Reading { limit, remaining, .. } = counts.now();
        remaining.saturating_sub(counts.on_their_way.len() as u64) as f64 / limit.max(1) as f64
    }

    /// Waits if the job can. Otherwise `spent` is told how long the wait would be.
    pub async fn reserve(&self, cx: &RequestContext, spent: impl Fn(Duration) -> Error) -> Result<Reservation<'_>> {
        let (grant, id, started) = (&cx.caller.grant, Uuid::new_v4(), Instant::now());
        let turn = async {
            loop {
                let shared = self.fleet.reserve(&self.books, id, grant).await;
                let verdict = self.books.counts().decide(shared, id, grant, self.fleet.replicas() as u64);
                let known = self.books.counts().now();
                // Only a limit that a reply has named can be said to be taken. Behind an assumed one, the calls on
                // their way are slow, and it is time that runs out.
                let is_taken = known.reset_epoch > 0 && !cx.would_wait(started.elapsed());
                match verdict {
                    Verdict::Go => {
                        return Ok(Reservation { quota: self, id, grant: grant.clone(), ending: Ending::default() });
                    }
                    Verdict::Unsure if is_taken => return Err(spent(known.ends_in)),
                    Verdict::Unsure => sleep(LOOK_AGAIN).await,
                    Verdict::Spent(wait) if cx.can_wait(wait) => sleep(wait + LOOK_AGAIN).await,
                    Verdict::Spent(wait) => return Err(spent(wait)),
                }
            }
        };
        self.fleet.queues.quota.wait(cx, turn).await
    }
}

impl Reservation<'_> {
    pub fn sending(&mut self, points: usize) {
        self.ending = Ending { charged: true, more_points: points.saturating_sub(1) as u64, reading: None };
    }

    pub fn settle(mut self, charged: bool, reading: Option<Reading>) {
        self.ending = Ending { charged, reading, ..self.ending };
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.quota.books.counts().close(self.id, &self.grant, self.ending);
        self.quota.fleet.settle(&self.quota.books, self.id, &self.grant, self.ending);
    }
}

#[cfg(test)]
mod tests {
    use futures::poll;

    use super::*;
    use crate::report::Code;
    use crate::runtime::Caller;

    const MINUTE: Duration = Duration::from_secs(60);

    fn quota(limit: u64) -> (Quota, RequestContext) {
        let cx = RequestContext::new(Caller::operator(), 10 * MINUTE);
        (Quota::new("test".into(), Budget { limit, window: MINUTE }, &Fleet::default()), cx)
    }

    fn spent(wait: Duration) -> Error {
        Error::new(Code::RateLimited, "spent").retry_after(wait)
    }

    #[tokio::test(start_paused = true)]
    async fn time_that_runs_out_behind_slow_calls_is_not_a_spent_quota() {
        let (quota, cx) = quota(1);
        let _slow = quota.reserve(&cx, spent).await.unwrap();
        let error = quota.reserve(&cx.within(MINUTE / 2).impatient(), spent).await.err().unwrap();
        assert_eq!((error.code, cx.usage().queue_ms), (Code::DeadlineExceeded, 30_000));
    }

    fn reading(remaining: u64) -> Option<Reading> {
        Some(Reading { limit: 2, remaining, reset_epoch: 1000, ends_in: MINUTE })
    }

    #[tokio::test(start_paused = true)]
    async fn calls_on_their_way_count_and_a_late_reply_does_not_raise_the_count() {
        let (quota, cx) = quota(2);
        let (first, second) = (quota.reserve(&cx, spent).await.unwrap(), quota.reserve(&cx, spent).await.unwrap());
        assert!(poll!(Box::pin(quota.reserve(&cx, spent))).is_pending());
        second.settle(true, reading(0));
        first.settle(true, reading(1));
        assert_eq!(quota.reserve(&cx.impatient(), spent).await.err(), Some(spent(MINUTE)));

        let asked = Instant::now();
        assert!(quota.reserve(&cx, spent).await.is_ok());
        assert!(asked.elapsed() >= MINUTE);
    }

    #[tokio::test(start_paused = true)]
    async fn an_empty_bucket_is_believed_whatever_window_it_names() {
        let (quota, cx) = quota(2);
        quota.reserve(&cx, spent).await.unwrap().settle(true, reading(1));
        quota.reserve(&cx, spent).await.unwrap().settle(true, reading(0).map(|it| Reading { reset_epoch: 900, ..it }));
        assert_eq!(quota.reserve(&cx.impatient(), spent).await.err(), Some(spent(MINUTE)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_share_is_not_spent_by_free_calls_and_returns_with_each_window() {
        let (quota, other) = quota(2);
        let (mut cx, mut half) = (other.impatient(), Grant::operator());
        (half.share, half.name) = (0.5, "half".into());
        cx.caller.grant = Arc::new(half);
        quota.reserve(&cx, spent).await.unwrap().settle(false, reading(2));
        quota.reserve(&cx, spent).await.unwrap().settle(true, reading(1));
        assert!(quota.reserve(&cx, spent).await.is_err());

        quota
            .reserve(&other, spent)
            .await
            .unwrap()
            .settle(true, reading(1).map(|it| Reading { reset_epoch: 1060, ..it }));
        assert!(quota.reserve(&cx, spent).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_without_limits_lifts_the_assumed_one() {
        let (quota, cx) = quota(1);
        quota.reserve(&cx, spent).await.unwrap().settle(true, Some(Reading::UNMETERED));
        let calls = futures::future::join_all((0..50).map(|_| quota.reserve(&cx, spent))).await;
        assert!(calls.iter().all(Result::is_ok));
    }

    #[tokio::test(start_paused = true)]
    async fn alone_a_replica_spends_its_part_and_a_key_its_share_of_that() {
        let (quota, _) = quota(30);
        let (mut noisy, mut quiet) = (Grant::operator(), Grant::operator());
        (noisy.share, quiet.name) = (0.5, "quiet".into());
        let granted = |grant| {
            (0..30)
                .filter(|_| matches!(quota.books.counts().decide(None, Uuid::new_v4(), grant, 3), Verdict::Go))
                .count()
        };
        assert_eq!((granted(&noisy), granted(&quiet)), (5, 5));
    }
}
