//! The only place that repeats a call: a few attempts, from a shared budget, inside the deadline.

use std::time::Duration;

use strum::EnumCount;
use tokio::time::{Instant, sleep};
use tower::retry::budget::{Budget, TpsBudget};

use super::{Pool, Service};
use crate::config::HttpSettings;
use crate::report::{Error, Result};
use crate::runtime::RequestContext;

/// The result of one attempt. `?` on a plain [`Error`] makes it final.
pub type Attempt<T> = Result<T, Failure>;

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    pub transient: bool,
}

impl Failure {
    /// Worth another attempt, no sooner than the error's `retry_after`.
    pub fn transient(error: Error) -> Self {
        Self { error, transient: true }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, transient: false }
    }
}

pub(super) struct Policy {
    attempts: u32,
    first_delay: Duration,
    /// One for each service, so that a failing model does not use up GitHub's retries.
    budgets: [TpsBudget; Service::COUNT],
}

impl Policy {
    pub(super) fn new(settings: &HttpSettings) -> Self {
        // In an outage, retries add ten calls a second and a fifth of the load, instead of tripling it.
        let budgets = std::array::from_fn(|_| TpsBudget::new(Duration::from_secs(10), 10, 0.2));
        Self { attempts: settings.attempts, first_delay: Duration::from_millis(settings.retry_delay_ms), budgets }
    }

    fn pause(&self, cx: &RequestContext, service: Service, retries: u32, failure: &Failure) -> Option<Duration> {
        let backoff = (self.first_delay * (1 << retries.min(10))).mul_f64(0.75 + fastrand::f64() / 2.0);
        let pause = backoff.max(failure.error.retry_after.unwrap_or_default());
        // The budget comes last: asking it spends a token.
        let allowed = failure.transient && retries + 1 < self.attempts && cx.can_wait(pause);
        (allowed && self.budgets[service as usize].withdraw()).then_some(pause)
    }
}

impl Pool {
    /// Each attempt takes its own permits, so none is held through a pause.
    pub async fn retry<T, F>(&self, cx: &RequestContext, service: Service, mut attempt: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Attempt<T>>,
    {
        let (started, mut retries) = (Instant::now(), 0);
        self.policy.budgets[service as usize].deposit();
        let result = loop {
            let failure = match attempt().await {
                Ok(value) => break Ok(value),
                Err(failure) => failure,
            };
            let Some(pause) = self.policy.pause(cx, service, retries, &failure) else {
                break Err(cx.restate(failure.error));
            };
            sleep(pause).await;
            retries += 1;
            self.metrics.upstream_retries.with_label_values(&[service.label()]).inc();
        };
        let (service, latency_ms) = (service.label(), started.elapsed().as_millis() as u64);
        match &result {
            Ok(_) if cx.caller.grant.is_background() => tracing::debug!(service, latency_ms, retries, "upstream call"),
            Ok(_) => tracing::info!(service, latency_ms, retries, "upstream call"),
            // The detail can quote the other side, which can quote the question.
            Err(error) => tracing::warn!(service, latency_ms, retries, code = %error.code, "upstream call failed"),
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::Caller;
    use crate::runtime::telemetry::Metrics;

    /// When each attempt began, in milliseconds.
    async fn attempts(pool: &Pool, limit_ms: u64, failure: impl Fn() -> Failure) -> Vec<u128> {
        let cx = RequestContext::new(Caller::operator(), Duration::from_millis(limit_ms));
        let (started, mut times) = (Instant::now(), Vec::new());
        let attempt = || {
            times.push(started.elapsed().as_millis());
            std::future::ready(Err::<(), _>(failure()))
        };
        pool.retry(&cx, Service::GitHub, attempt).await.unwrap_err();
        times
    }

    #[tokio::test(start_paused = true)]
    async fn pauses_double_obey_the_other_side_and_stay_inside_the_deadline() {
        let pool = Pool::new(&HttpSettings::default(), &Metrics::new()).unwrap();
        let down = || Error::upstream("down");
        let told_to_wait = || Failure::transient(down().retry_after(Duration::from_secs(2)));

        let times = attempts(&pool, 5000, || Failure::transient(down())).await;
        assert!(matches!(times[..], [0, 150..=251, 450..=752]), "{times:?}");
        assert_eq!(attempts(&pool, 3000, told_to_wait).await, [0, 2000]);
        assert_eq!(attempts(&pool, 5000, || down().into()).await, [0]);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_does_not_triple_the_load() {
        let pool = Pool::new(&HttpSettings::default(), &Metrics::new()).unwrap();
        let calls = (0..1000).map(|_| attempts(&pool, 5000, || Failure::transient(Error::upstream("down"))));
        let total: usize = futures::future::join_all(calls).await.iter().map(Vec::len).sum();
        assert!((1100..=1300).contains(&total), "{total}");
    }
}
