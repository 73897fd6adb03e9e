//! What every wait has, whatever it is for: a deadline, gauges, and a place in the request's `usage`.

use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use prometheus::{Histogram, IntCounter, IntGauge};
use tokio::time::{Instant, timeout_at};

use crate::report::{Error, Result};
use crate::runtime::RequestContext;
use crate::runtime::telemetry::Metrics;
use crate::runtime::waits::State;

#[derive(Clone)]
pub struct Queue {
    pub(super) name: &'static str,
    depth: IntGauge,
    waited: Histogram,
    shed_full: IntCounter,
    shed_expired: IntCounter,
}

/// How long a newcomer would wait in a queue.
pub struct Wait {
    pub(super) queue: Queue,
    pub time: Duration,
}

/// Raises a gauge for as long as it lives.
pub struct Counted(IntGauge);

impl Queue {
    pub fn new(name: &'static str, metrics: &Metrics) -> Self {
        Self {
            name,
            depth: metrics.queue_depth.with_label_values(&[name]),
            waited: metrics.queue_wait.with_label_values(&[name]),
            shed_full: metrics.shed.with_label_values(&[name, "queue_full"]),
            shed_expired: metrics.shed.with_label_values(&[name, "deadline"]),
        }
    }

    /// Counts as waiting for as long as `turn` is not ready.
    pub async fn wait<T>(&self, cx: &RequestContext, turn: impl Future<Output = Result<T>>) -> Result<T> {
        let (arrived, mut turn) = (Instant::now(), pin!(turn));
        if arrived >= cx.deadline {
            return Err(cx.out_of_time("the job's earlier steps"));
        }
        let value = match futures::poll!(&mut turn) {
            Poll::Ready(result) => result?,
            Poll::Pending => {
                let _waiting = (Counted::new(&self.depth), cx.waits.step(self.name, State::Waiting));
                let mut span = cx.trace.span("wait");
                span.set("sluice.gate", self.name);
                // A ready turn beats an elapsed timer, so look at the clock again.
                let in_time = timeout_at(cx.deadline, turn).await.ok().filter(|_| Instant::now() < cx.deadline);
                in_time.ok_or_else(|| self.expired(cx))??
            }
        };
        self.waited.observe(arrived.elapsed().as_secs_f64());
        Ok(value)
    }

    pub(super) fn full(&self, is_own_share: bool) -> Error {
        self.shed_full.inc();
        let whose = if is_own_share { "this key's share of " } else { "" };
        Error::overloaded(format!("{whose}the {} queue is full; try again shortly", self.name))
    }

    pub(super) fn too_long(&self, wait: Duration) -> Error {
        self.shed_expired.inc();
        let cause = format!("the {} queue is too long: this job would wait about {} ms", self.name, wait.as_millis());
        Error::overloaded(format!("{cause}; try again shortly, or raise `deadline_ms`"))
    }

    fn expired(&self, cx: &RequestContext) -> Error {
        self.shed_expired.inc();
        cx.out_of_time(&format!("a turn at the {} gate", self.name))
    }
}

impl Wait {
    pub fn times(self, turns: f32) -> Self {
        Self { time: self.time.mul_f32(turns), ..self }
    }

    /// Sheds a job that would wait for `total`, most of it here.
    pub fn refuse(&self, total: Duration) -> Error {
        self.queue.too_long(total)
    }
}

impl Counted {
    pub fn new(gauge: &IntGauge) -> Self {
        gauge.inc();
        Self(gauge.clone())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.dec();
    }
}
