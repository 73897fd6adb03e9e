//! What a job is, and one call of it.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Cost, Services, fields};
use crate::config::ServerSettings;
use crate::report::{Report, Result, within};
use crate::runtime::telemetry::Trace;
use crate::runtime::{Caller, Progress, RequestContext};

/// A request that knows how to answer itself. Keys, shares, deadlines and metrics come from [`submit`](super::submit).
pub trait Job: Send + 'static {
    /// In metrics, in logs, and as its operation in OpenAPI.
    const NAME: &'static str;

    /// Whether it lets other jobs go first at every gate.
    const IS_BATCH: bool = false;

    type Reply: Send + 'static;

    /// Its fields that name a repository, as they were written. For the audit log, a job that finds others by itself
    /// notes them in `cx.repos`.
    fn repos(&self) -> impl Iterator<Item = &String>;

    fn cost(&self) -> Cost {
        Cost::default()
    }

    fn default_deadline(&self, settings: &ServerSettings) -> Duration {
        Duration::from_millis(if self.cost().model > 0 { settings.model_deadline_ms } else { settings.deadline_ms })
    }

    /// Whether the caller asked to hear the events that it sends to `cx.progress`.
    fn streams(&self) -> bool {
        false
    }

    fn run(self, services: &Services, cx: &RequestContext) -> impl Future<Output = Result<Self::Reply>> + Send;

    fn report(reply: &Self::Reply) -> &Report;
}

/// Who sent a request, and when. Its deadline counts from then.
#[derive(Clone)]
pub struct Arrival {
    pub caller: Caller,
    pub at: Instant,
    /// `None` for one that did not come over HTTP.
    pub request_id: Option<Arc<str>>,
    pub trace: Trace,
}

/// A job on its way to the inbound gate.
pub struct Call<J> {
    pub job: J,
    pub arrival: Arrival,
    /// In place of the job's default deadline.
    pub time_limit: Option<Duration>,
    pub progress: Progress,
}

/// The fields that every request has.
#[derive(Deserialize, ToSchema)]
pub struct CommonFields {
    /// Counted from arrival, queueing included.
    #[schema(minimum = 1)]
    deadline_ms: Option<u64>,
}

impl Arrival {
    pub fn now(caller: Caller) -> Self {
        Self { caller, at: Instant::now(), request_id: None, trace: Trace::default() }
    }
}

impl<J> Call<J> {
    pub fn new(job: J, arrival: Arrival) -> Self {
        Self { job, arrival, time_limit: None, progress: Progress::default() }
    }
}

impl<J: DeserializeOwned> Call<J> {
    /// Reads a request's fields, which are the job's own and the common ones.
    pub fn parse(mut own: Map<String, Value>, arrival: Arrival, settings: &ServerSettings) -> Result<Self> {
        let CommonFields { deadline_ms } = fields::parse(own.remove_entry("deadline_ms").into_iter().collect())?;
        let deadline_ms =
            deadline_ms.map(|ms| within("`deadline_ms`", ms, 1..=settings.max_deadline_ms)).transpose()?;
        Ok(Self { time_limit: deadline_ms.map(Duration::from_millis), ..Self::new(fields::parse(own)?, arrival) })
    }
}
