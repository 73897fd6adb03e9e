//! Tells the metrics, the log, the trace and the audit log how each job ended, even if its caller hung up.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Services;
use super::audit::{Line, VERSION};
use crate::report::{Error, Outcome, Reason, Report};
use crate::runtime::RequestContext;
use crate::runtime::telemetry::{Metrics, Span};

/// The reason of a job whose caller left. No reply can carry it.
const CANCELLED: &str = "cancelled";
/// What proxies log for such a request.
const CANCELLED_STATUS: u16 = 499;
/// A reply waits for its line in the audit log, but not for a disk that hangs.
const MAX_AUDIT_WAIT: Duration = Duration::from_secs(1);

pub struct Record<'a> {
    job: &'static str,
    request_id: Option<Arc<str>>,
    cx: &'a RequestContext,
    services: &'a Services,
    /// The request's own, so that its line in the log has the outcome.
    logged: tracing::Span,
    /// Taken when the job's end is told.
    traced: Option<Span>,
}

/// Starts a job's series at 0, so that a rate sees the first bad outcome too.
pub fn start_series(job: &str, metrics: &Metrics) {
    let start =
        |outcome: Outcome, reason: &str| metrics.outcomes.with_label_values(&[job, &outcome.to_string(), reason]);
    for (outcome, reason) in [(Outcome::Ok, ""), (Outcome::NoHit, ""), (Outcome::Error, CANCELLED)] {
        start(outcome, reason);
    }
    for reason in Reason::all() {
        start(Outcome::Partial, &reason.to_string());
        if let Reason::Failed(code) = reason {
            start(Outcome::Error, &code.to_string());
        }
    }
}

impl<'a> Record<'a> {
    pub fn begin(
        job: &'static str,
        request_id: Option<Arc<str>>,
        span: Span,
        cx: &'a RequestContext,
        services: &'a Services,
    ) -> Self {
        Self { job, request_id, cx, services, logged: tracing::Span::current(), traced: Some(span) }
    }

    pub async fn end(mut self, ended: Result<&Report, &Error>) {
        let (status, outcome, reason) = match ended {
            Ok(report) => (200, report.outcome, report.reason),
            Err(error) => (error.code.status().as_u16(), Outcome::Error, Some(error.code.into())),
        };
        if let Some(writing) = self.tell(status, outcome, &reason.map(|it| it.to_string()).unwrap_or_default()) {
            let _ = timeout(MAX_AUDIT_WAIT, writing).await;
        }
    }

    fn tell(&mut self, status: u16, outcome: Outcome, reason: &str) -> Option<JoinHandle<()>> {
        let (mut span, Self { job, cx, services, .. }) = (self.traced.take()?, &*self);
        let (word, key, usage) = (outcome.to_string(), &cx.caller.grant.name, cx.usage());
        services.metrics.outcomes.with_label_values(&[job, word.as_str(), reason]).inc();
        services.metrics.count_usage(key, 1, usage);
        self.logged.record("job", job).record("outcome", &word);
        span.set("sluice.outcome", word).set("sluice.key", key.clone());
        span.set("sluice.github_calls", usage.github_calls as i64).set("sluice.llm_calls", usage.llm_calls as i64);
        if !reason.is_empty() {
            self.logged.record("reason", reason);
            span.set("sluice.reason", reason.to_owned());
        }
        if outcome == Outcome::Error {
            span.fail(reason);
        }
        let audit = services.audit.as_ref()?;
        let request_id = &self.request_id.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string().into());
        let (time, repos) = (Timestamp::now(), cx.repos.take());
        audit.write(&Line { version: VERSION, time, request_id, key, job, repos, status, outcome })
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        self.tell(CANCELLED_STATUS, Outcome::Error, CANCELLED);
    }
}
