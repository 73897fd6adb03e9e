//! The inbound concurrency limit, as a tower layer.
//!
//! tower's own limit would become one semaphore for each route, queue without bound, show no depth, and end before a
//! streamed body does. This one reads the body first, so that slow senders hold no permit and the gate knows the
//! deadline. Then it gives the handler its [`Job`].

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use futures::future::BoxFuture;
use http_body_util::BodyExt;
use prometheus::IntCounterVec;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until};
use tower::{Layer, Service, ServiceExt};

use super::buffer::Buffer;
use super::server::last_call;
use super::{body, forecast};
use crate::caller::Caller;
use crate::config::ServerSettings;
use crate::error::{Code, Error, Result};
use crate::fields::within;
use crate::gate::{Gate, Permit, Share};
use crate::job::Job;
use crate::services::Services;

/// The part of the gate that jobs which wait for a model may fill.
const MODEL_SHARE: f64 = 0.5;
/// Jobs watch their own deadline and say what they were waiting for. This is the backstop.
pub const GRACE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct AdmissionLayer(Arc<Door>);

#[derive(Clone)]
pub struct Admission<S> {
    door: Arc<Door>,
    inner: S,
}

struct Door {
    gate: Gate,
    model_jobs: Share,
    keys: HashMap<String, Share>,
    buffer: Buffer,
    services: Arc<Services>,
}

/// Lives until the work is done, or the caller has gone.
struct Visit {
    _permit: Permit,
    job: Job,
    key_usage: IntCounterVec,
}

/// The few fields that the door needs, from a job's body or from an MCP tool call.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Peek {
    deadline_ms: Option<u64>,
    mode: Option<String>,
    params: Option<ToolCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolCall {
    name: String,
    arguments: Option<Box<Peek>>,
}

impl AdmissionLayer {
    pub fn new(services: &Arc<Services>) -> Self {
        let settings = &services.settings.server;
        let gate = Gate::new("inbound", settings.max_concurrent, settings.max_queued, &services.metrics);
        let keys = services.settings.auth.keys.iter().map(|key| (key.name.clone(), gate.share(key.share)));
        Self(Arc::new(Door {
            model_jobs: gate.share(MODEL_SHARE),
            keys: keys.collect(),
            buffer: Buffer::new(settings),
            services: services.clone(),
            gate,
        }))
    }
}

impl<S> Layer<S> for AdmissionLayer {
    type Service = Admission<S>;

    fn layer(&self, inner: S) -> Admission<S> {
        Admission { door: self.0.clone(), inner }
    }
}

impl<S> Service<Request> for Admission<S>
where
    S: Service<Request, Response = Response, Error = Infallible, Future: Send> + Clone + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    /// Waiting happens in the gate's queue, where it is bounded and counted.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let Self { door, inner } = self.clone();
        Box::pin(async move { Ok(door.serve(request, inner).await.into_response()) })
    }
}

impl Door {
    async fn serve<S>(&self, request: Request, inner: S) -> Result<Response>
    where
        S: Service<Request, Response = Response, Error = Infallible>,
    {
        let (arrived, (mut head, body)) = (Instant::now(), request.into_parts());
        let caller =
            head.extensions.remove::<Caller>().ok_or_else(|| Error::internal("admit", "no caller is named"))?;
        let (bytes, room) = self.buffer.read_request(body).await?;

        // A body that cannot be read here is the handler's to explain.
        let peek: Peek = body::json(&bytes).unwrap_or_default();
        let (name, fields) = match peek.params {
            Some(ToolCall { name, arguments }) => (name, *arguments.unwrap_or_default()),
            None => (head.uri.path().trim_start_matches("/v1/").to_owned(), peek),
        };
        let uses_model = uses_model(&name, fields.mode.as_deref());
        let limit = time_limit(&self.services.settings.server, fields.deadline_ms, uses_model)?;
        let job = Job::since(arrived, caller, limit);

        let shares = self.keys.get(&job.caller.grant.name).into_iter().chain(uses_model.then_some(&self.model_jobs));
        let shares: Vec<_> = shares.collect();
        let forecast = |inbound| forecast::check(&self.services, &job, &name, uses_model, inbound);
        forecast(Some(self.gate.expected_wait(&shares)))?;
        let permit = self.gate.admit_within(&shares, job.deadline).await?;
        // The wait may have been longer than its forecast.
        forecast(None)?;
        job.costs.queue_ms.add(permit.waited.as_millis() as u64);
        let backstop = job.deadline + GRACE;
        head.extensions.insert(job.clone());
        let visit = Visit { _permit: permit, job, key_usage: self.services.metrics.key_usage.clone() };

        let Ok(response) = tokio::select! {
            biased;
            response = inner.oneshot(Request::from_parts(head, bytes.into())) => response,
            () = sleep_until(backstop) => return Err(Error::deadline("the job to finish")),
            () = self.out_of_drain_time() => return Err(Error::new(Code::Draining, "this replica shut down; try again")),
        };
        drop(room);
        let (head, body) = response.into_parts();
        if body.size_hint().exact().is_some() {
            return Ok(Response::from_parts(head, self.buffer.hold_reply(body).await?));
        }
        // A stream is still at work, so it keeps its permit: the closure lives exactly as long as the body.
        let stream = body.map_frame(move |frame| {
            let _ = &visit;
            frame
        });
        Ok(Response::from_parts(head, Body::new(stream)))
    }

    /// Long jobs get half of the last call to return what they have. The other half is for telling the rest why not.
    async fn out_of_drain_time(&self) {
        self.services.draining.cancelled().await;
        sleep(last_call(&self.services.settings.server) / 2).await;
    }
}

/// `job` is the name of a route or of a tool.
pub fn uses_model(job: &str, mode: Option<&str>) -> bool {
    matches!(job, "answer" | "analyze") || mode == Some("professional")
}

pub fn time_limit(settings: &ServerSettings, asked_ms: Option<u64>, uses_model: bool) -> Result<Duration> {
    let ServerSettings { deadline_ms, model_deadline_ms, max_deadline_ms, .. } = *settings;
    let asked_ms = asked_ms.map(|ms| within("`deadline_ms`", ms, 1..=max_deadline_ms)).transpose()?;
    Ok(Duration::from_millis(asked_ms.unwrap_or(if uses_model { model_deadline_ms } else { deadline_ms })))
}

impl Drop for Visit {
    fn drop(&mut self) {
        let usage = self.job.usage();
        let tokens = usage.llm_input_tokens + usage.llm_output_tokens;
        let used = [
            ("requests", 1),
            ("github_calls", usage.github_calls),
            ("llm_calls", usage.llm_calls),
            ("llm_tokens", tokens),
        ];
        for (resource, amount) in used {
            self.key_usage.with_label_values(&[self.job.caller.grant.name.as_str(), resource]).inc_by(amount);
        }
    }
}
