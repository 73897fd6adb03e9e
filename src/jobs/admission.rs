//! The one way in: the inbound concurrency limit, as a tower layer between every handler and every job.
//!
//! tower's own limit would queue without bound, show no depth, and know nothing of deadlines or keys.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::{sleep, sleep_until};
use tower::layer::layer_fn;
use tower::{Service, ServiceBuilder, ServiceExt};

use super::Services;
use super::forecast::Kind;
use super::job::{Arrival, Call, Job};
use super::record::Record;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

/// Jobs watch their own deadline and say what they were waiting for. This is the backstop.
const GRACE: Duration = Duration::from_millis(250);
/// A request that is over these is refused by its job.
const MAX_AUDITED_NAMES: usize = 100;
const MAX_AUDITED_BYTES: usize = 32 << 10;

/// Runs a job when the inbound gate has room for it. Dropping the future ends the work.
pub fn submit<J: Job>(services: &Arc<Services>, call: Call<J>) -> BoxFuture<'static, Result<J::Reply>> {
    let running = services.clone();
    let run = move |(job, cx): (J, RequestContext)| {
        let services = running.clone();
        // A job's state is large, and one that is refused should not pay for it.
        async move { job.run(&services, &cx).await }.boxed()
    };
    let admission = layer_fn(|inner| Admission { services: services.clone(), inner });
    ServiceBuilder::new().layer(admission).service_fn(run).call(call)
}

#[derive(Clone)]
struct Admission<S> {
    services: Arc<Services>,
    inner: S,
}

impl<J: Job, S> Service<Call<J>> for Admission<S>
where
    S: Service<(J, RequestContext), Response = J::Reply, Error = Error, Future: Send> + Clone + Send + 'static,
{
    type Response = J::Reply;
    type Error = Error;
    type Future = BoxFuture<'static, Result<J::Reply>>;

    /// Waiting happens in the gate's queue, where it is bounded and counted.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, Call { job, arrival, time_limit, progress }: Call<J>) -> Self::Future {
        let Arrival { caller, at, request_id, trace } = arrival;
        let Self { services, inner } = self.clone();
        let time_limit = time_limit.unwrap_or_else(|| job.default_deadline(&services.settings.server));
        let mut cx = RequestContext::since(at, caller, time_limit);
        let span = trace.span(J::NAME);
        (cx.progress, cx.trace) = (progress, span.inside());
        if services.audit.is_some() {
            let named = job.repos().take(MAX_AUDITED_NAMES).filter(|text| text.len() <= MAX_AUDITED_BYTES);
            cx.repos.note(named.filter_map(|text| services.catalog.parse(text).ok()?.name()));
        }
        let cx = if J::IS_BATCH { cx.batch() } else { cx };
        let kind = Kind { key: cx.caller.grant.name.clone(), job: J::NAME, cost: job.cost() };
        Box::pin(async move {
            let record = Record::begin(J::NAME, request_id, span, &cx, &services);
            let ended = async {
                let _permit = services.forecast.admit(&cx, &kind).await?;
                let ended = tokio::select! {
                    biased;
                    reply = inner.oneshot((job, cx.clone())) => reply,
                    error = overdue(&services, &cx) => Err(error),
                };
                services.forecast.learn(&cx, kind, ended.as_ref().map(J::report));
                ended
            };
            let ended = ended.await;
            let report = ended.as_ref().map(J::report);
            record.end(report).await;
            ended
        })
    }
}

/// Long jobs get half of the last call to return what they have. The other half is for telling the rest why not.
async fn overdue(services: &Services, cx: &RequestContext) -> Error {
    let out_of_drain_time = async {
        services.draining.cancelled().await;
        sleep(services.settings.server.last_call() / 2).await;
    };
    tokio::select! {
        () = sleep_until(cx.deadline + GRACE) => cx.out_of_time("the job to finish"),
        () = out_of_drain_time => Error::new(Code::Draining, "this replica shut down; try again"),
    }
}
