//! The inbound concurrency limit, as a tower layer.
//!
//! tower's own limit would become one semaphore for each route, queue without bound, show no depth, and end before a
//! streamed body does. This one reads the body first, so that slow senders hold no permit and the gate knows the
//! deadline. Then it gives the handler its [`Job`].

use std::collections::HashMap;
use std::convert::Infallible;
use std::error::Error as _;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use futures::future::BoxFuture;
use http_body_util::{BodyExt, LengthLimitError};
use prometheus::IntCounterVec;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tower::{Layer, Service, ServiceExt};

use super::server::last_call;
use super::{body, problem};
use crate::caller::Caller;
use crate::config::{MB, ServerSettings};
use crate::error::{Code, Error, Result};
use crate::fields::within;
use crate::gate::{Gate, Permit, Share};
use crate::job::Job;
use crate::services::Services;

/// The part of the gate that answers and analyses may fill.
const MODEL_SHARE: f64 = 0.5;
/// A body this small needs no room in the buffer, so large uploads cannot keep ordinary requests out.
const SMALL_BODY_BYTES: usize = 16 << 10;
/// Jobs watch their own deadline and say what they were waiting for. This is the backstop.
const GRACE: Duration = Duration::from_millis(250);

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
    buffer: Arc<Semaphore>,
    settings: ServerSettings,
    draining: CancellationToken,
    key_usage: IntCounterVec,
}

/// Lives until the reply's last byte has been taken, or the caller has gone.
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
    params: Option<ToolCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolCall {
    name: String,
}

impl AdmissionLayer {
    pub fn new(services: &Services) -> Self {
        let settings = services.settings.server.clone();
        let gate = Gate::new("inbound", settings.max_concurrent, settings.max_queued, &services.metrics);
        let keys = services.settings.auth.keys.iter().map(|key| (key.name.clone(), gate.share(key.share)));
        Self(Arc::new(Door {
            model_jobs: gate.share(MODEL_SHARE),
            keys: keys.collect(),
            buffer: Arc::new(Semaphore::new((settings.max_buffered_mb * MB) as usize)),
            key_usage: services.metrics.key_usage.clone(),
            draining: services.draining.clone(),
            settings,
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
        let (bytes, _room) = self.read(body).await?;

        // A body that cannot be read here is the handler's to explain.
        let peek: Peek = body::json(&bytes).unwrap_or_default();
        let name = peek.params.as_ref().map_or(head.uri.path().trim_start_matches("/v1/"), |call| &call.name);
        let uses_model = matches!(name, "answer" | "analyze");
        let job = Job::since(arrived, caller, self.time_limit(peek.deadline_ms, uses_model)?);

        let shares = self.keys.get(&job.caller.grant.name).into_iter().chain(uses_model.then_some(&self.model_jobs));
        let permit = self.gate.admit_within(&shares.collect::<Vec<_>>(), job.deadline).await?;
        job.costs.queue_ms.add(permit.waited.as_millis() as u64);
        let backstop = job.deadline + GRACE;
        head.extensions.insert(job.clone());
        let visit = Visit { _permit: permit, job, key_usage: self.key_usage.clone() };

        let Ok(response) = tokio::select! {
            biased;
            response = inner.oneshot(Request::from_parts(head, bytes.into())) => response,
            () = sleep_until(backstop) => return Err(Error::deadline("the job to finish")),
            () = self.out_of_drain_time() => return Err(Error::new(Code::Draining, "this replica shut down; try again")),
        };
        // `map_err` keeps the body's length known, and its closure lives exactly as long as the body.
        Ok(response.map(|body| {
            Body::new(body.map_err(move |error| {
                let _ = &visit;
                error
            }))
        }))
    }

    /// Long jobs get half of the last call to return what they have. The other half is for telling the rest why not.
    async fn out_of_drain_time(&self) {
        self.draining.cancelled().await;
        sleep(last_call(&self.settings) / 2).await;
    }

    fn time_limit(&self, asked_ms: Option<u64>, uses_model: bool) -> Result<Duration> {
        let ServerSettings { deadline_ms, model_deadline_ms, max_deadline_ms, .. } = self.settings;
        let asked_ms = asked_ms.map(|ms| within("`deadline_ms`", ms, 1..=max_deadline_ms)).transpose()?;
        Ok(Duration::from_millis(asked_ms.unwrap_or(if uses_model { model_deadline_ms } else { deadline_ms })))
    }

    async fn read(&self, body: Body) -> Result<(Bytes, OwnedSemaphorePermit)> {
        let reading = async {
            let (mut chunks, mut bytes, mut room) = (body.into_data_stream(), BytesMut::new(), self.room_for(0)?);
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| self.unreadable(&error))?;
                if bytes.len() + chunk.len() > SMALL_BODY_BYTES {
                    room.merge(self.room_for(chunk.len())?);
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok((bytes.freeze(), room))
        };
        let limit_ms = self.settings.read_timeout_ms;
        let late = |_| Error::new(Code::RequestTimeout, format!("the request's body did not arrive in {limit_ms} ms"));
        timeout(Duration::from_millis(limit_ms), reading).await.map_err(late)?
    }

    fn room_for(&self, bytes: usize) -> Result<OwnedSemaphorePermit> {
        let full = |_| Error::new(Code::Overloaded, "too many large requests are waiting; try again shortly");
        self.buffer.clone().try_acquire_many_owned(bytes as u32).map_err(full)
    }

    fn unreadable(&self, error: &axum::Error) -> Error {
        if std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<LengthLimitError>()) {
            return problem::body_too_large(self.settings.max_body_mb);
        }
        Error::invalid("the request's body broke off")
    }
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
