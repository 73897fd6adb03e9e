//! Work that would stall an async thread runs here, on blocking threads behind the `cpu` gate.

use std::any::Any;
use std::num::NonZero;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

use crate::report::{Error, Result};
use crate::runtime::gate::{Gate, INNER_QUEUE, Wait};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Caller, RequestContext};

/// What a job found by its deadline is still sent.
const MAX_REPLY_WAIT: Duration = Duration::from_secs(15);
/// How often, and how far apart, work that can wait looks for an idle core.
const SPARE_LOOKS: (u32, Duration) = (20, Duration::from_millis(50));
/// Libraries limit each kind of nesting, but two kinds multiply: TOML's dotted keys by its tables, and a schema's
/// levels by a reply's. Only what is touched becomes resident.
const STACK_BYTES: usize = 64 << 20;

type Work = Box<dyn FnOnce() -> Output + Send>;
type Output = Box<dyn Any + Send>;

#[derive(Clone)]
pub struct Cpu {
    gate: Gate,
    cores: usize,
    threads: Arc<Threads>,
}

/// One for each slot. The main runtime would pass the work around dozens, and each keeps memory and caches of its own.
struct Threads(Option<Runtime>);

/// Tells blocking work when to give up.
#[derive(Clone)]
pub struct Stop {
    gone: CancellationToken,
    deadline: Instant,
}

impl Cpu {
    /// There is one slot more than there are cores. Slow work may use every core, and still never makes a quick
    /// query wait for its turn.
    pub fn new(metrics: &Metrics) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let gate = Gate::new("cpu", cores + 1, INNER_QUEUE, metrics);
        let mut threads = Builder::new_current_thread();
        let threads = threads.max_blocking_threads(cores + 1).thread_name("cpu").thread_stack_size(STACK_BYTES).build();
        let threads = Arc::new(Threads(Some(threads.expect("it opens nothing, and starts no thread yet"))));
        Self { gate: gate.slow_share(cores as f64 / (cores + 1) as f64), cores, threads }
    }

    pub fn cores(&self) -> usize {
        self.cores
    }

    pub fn expected_wait(&self, cx: &RequestContext, is_slow: bool) -> Wait {
        self.gate.expected_wait(cx, is_slow)
    }

    /// Waits until a core is idle, or for a second, so that a busy service still gets on.
    pub async fn until_spare(&self) {
        for _ in (0..SPARE_LOOKS.0).take_while(|_| self.gate.in_flight() >= self.cores) {
            tokio::time::sleep(SPARE_LOOKS.1).await;
        }
    }

    /// For work of a few milliseconds, such as a query.
    pub async fn run<T: Send + 'static>(
        &self,
        cx: &RequestContext,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.run_as(cx, false, work).await
    }

    /// For the reply of a job that has finished. It does not wait behind the key's other jobs.
    pub async fn write_reply<T: Send + 'static>(
        &self,
        caller: Caller,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let mut cx = RequestContext::new(caller, MAX_REPLY_WAIT);
        cx.is_reply = true;
        self.run(&cx, work).await
    }

    /// For a slice of a build, a grep or a large diff.
    pub async fn run_slow<T: Send + 'static>(
        &self,
        cx: &RequestContext,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.run_as(cx, true, work).await
    }

    /// As [`run_slow`](Self::run_slow), for work that can end early.
    pub async fn run_until<T: Send + 'static>(
        &self,
        cx: &RequestContext,
        work: impl FnOnce(&Stop) -> T + Send + 'static,
    ) -> Result<T> {
        let stop = Stop { gone: CancellationToken::new(), deadline: cx.deadline.into_std() };
        let _waiting = stop.gone.clone().drop_guard();
        self.run_slow(cx, move || work(&stop)).await
    }

    async fn run_as<T: Send + 'static>(
        &self,
        cx: &RequestContext,
        is_slow: bool,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let output = self.run_boxed(cx, is_slow, Box::new(move || Box::new(work()))).await?;
        Ok(*output.downcast().expect("it is what the work gave"))
    }

    /// Hundreds of places call it. Without the boxes, each would compile and carry the gate's wait and a task of its own.
    fn run_boxed<'a>(&'a self, cx: &'a RequestContext, is_slow: bool, work: Work) -> BoxFuture<'a, Result<Output>> {
        Box::pin(async move {
            let permit = self.gate.admit_as(cx, is_slow).await?;
            let _span = cx.trace.span("cpu");
            let task = self.threads.0.as_ref().expect("only dropping takes it").spawn_blocking(move || {
                let _permit = permit;
                work()
            });
            // A panic's message can quote the text that was being worked on, so it stays out of the log.
            task.await.map_err(|_| Error::internal("finish a computation", "it panicked"))
        })
    }
}

/// By default it would wait for the threads, which async code may not.
impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

impl Stop {
    /// Whether the caller has gone or the deadline has passed. It is cheap enough to ask for every line of a file.
    pub fn is_due(&self) -> bool {
        self.gone.is_cancelled() || Instant::now() >= self.deadline
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn blocking_work_notices_a_deadline_and_a_hang_up() {
        let (cpu, cx) = (Cpu::new(&Metrics::new()), RequestContext::new(Caller::operator(), Duration::from_secs(3600)));
        let spin = |stop: &Stop| std::iter::repeat_with(std::thread::yield_now).take_while(|()| !stop.is_due()).count();
        cpu.run_until(&cx.within(Duration::from_millis(50)), spin).await.unwrap();

        let (ended, has_ended) = oneshot::channel();
        let mut left = Box::pin(cpu.run_until(&cx, move |stop| ended.send(spin(stop))));
        assert!(futures::poll!(&mut left).is_pending());
        drop(left);
        has_ended.await.unwrap();
    }
}
