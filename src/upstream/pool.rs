//! The process's one reqwest client, behind the `http` gate. It sends single attempts; `retry` repeats them.

use std::error::Error as _;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Method, StatusCode};
use opentelemetry::trace::SpanKind;
use reqwest::{Certificate, Client, RequestBuilder, Response, redirect};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::dns::CachedDns;
use super::retry::{Attempt, Failure, Policy};
use crate::config::{HttpSettings, SettingsError};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;
use crate::runtime::gate::{Gate, INNER_QUEUE, Permit};
use crate::runtime::telemetry::{Metrics, Span};

/// The part of the gate that downloads, web searches and models may fill. The rest is kept for GitHub's API.
const SLOW_SHARE: f64 = 0.75;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumCount)]
pub enum Service {
    GitHub,
    Download,
    Web,
    Llm,
    Embed,
    Hub,
    Rerank,
    Index,
    Traces,
    /// A shared one, for a command.
    Sluice,
}

impl Service {
    pub(super) fn label(self) -> &'static str {
        self.words().0
    }

    /// As it reads in a sentence.
    pub fn name(self) -> &'static str {
        self.words().1
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::GitHub => ("github", "GitHub"),
            Self::Download => ("github_download", "GitHub's archive host"),
            Self::Web => ("web", "the web search provider"),
            Self::Llm => ("llm", "the model"),
            Self::Embed => ("embed", "the embedding server"),
            Self::Hub => ("embed_download", "Hugging Face"),
            Self::Rerank => ("rerank", "the reranker"),
            Self::Index => ("index", "OpenSearch"),
            Self::Traces => ("traces", "the trace collector"),
            Self::Sluice => ("sluice", "the service"),
        }
    }
}

#[derive(Clone)]
pub struct Pool {
    client: Client,
    gate: Gate,
    timeout: Duration,
    pub(super) policy: Arc<Policy>,
    pub(super) metrics: Metrics,
}

impl Pool {
    pub fn new(settings: &HttpSettings, metrics: &Metrics) -> Result<Self, SettingsError> {
        let bad_ca = |cause: &dyn ToString| SettingsError::value("http.ca_file", cause.to_string());
        let mut builder = Client::builder()
            .user_agent(concat!("sluice/", env!("CARGO_PKG_VERSION")))
            // A followed redirect would carry custom key headers to any host. The GitHub client follows its own.
            .redirect(redirect::Policy::none())
            .retry(reqwest::retry::never())
            .pool_max_idle_per_host(100)
            .connect_timeout(CONNECT_TIMEOUT)
            .dns_resolver(CachedDns::new());
        if let Some(path) = &settings.ca_file {
            let pem = std::fs::read(path).map_err(|cause| bad_ca(&format!("{}: {cause}", path.display())))?;
            let certificates = Certificate::from_pem_bundle(&pem).ok().filter(|found| !found.is_empty());
            builder = builder.tls_certs_merge(certificates.ok_or_else(|| bad_ca(&"it holds no PEM certificate"))?);
        }
        let gate = Gate::new("http", settings.max_concurrent, INNER_QUEUE, metrics).slow_share(SLOW_SHARE);
        Ok(Self {
            client: builder.build().map_err(|cause| bad_ca(&causes(&cause)))?,
            gate,
            timeout: Duration::from_millis(settings.timeout_ms),
            policy: Arc::new(Policy::new(settings)),
            metrics: metrics.clone(),
        })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// Waits for a turn at the `http` gate.
    pub async fn slot(&self, cx: &RequestContext, service: Service) -> Result<Slot> {
        let permit = self.gate.admit_as(cx, service != Service::GitHub).await?;
        let clock = match service {
            // A model may think in silence for as long as the caller will wait.
            Service::Llm | Service::Embed | Service::Sluice => Clock::Deadline,
            Service::Download | Service::Hub => Clock::EachRead(self.timeout),
            _ => Clock::Whole(Instant::now() + self.timeout),
        };
        let span = cx.trace.span_of(SpanKind::Client, service.label());
        Ok(Slot { _permit: permit, span, service, clock, deadline: cx.deadline, metrics: self.metrics.clone() })
    }

    pub async fn send(&self, cx: &RequestContext, service: Service, request: RequestBuilder) -> Attempt<Exchange> {
        self.slot(cx, service).await?.send(request).await
    }
}

/// When one attempt is given up, if that is before the job's deadline.
enum Clock {
    Deadline,
    Whole(Instant),
    EachRead(Duration),
}

/// The right to make one attempt.
pub struct Slot {
    _permit: Permit,
    span: Span,
    service: Service,
    clock: Clock,
    deadline: Instant,
    metrics: Metrics,
}

impl Slot {
    pub async fn send(mut self, request: RequestBuilder) -> Attempt<Exchange> {
        let started = Instant::now();
        let sent = self.wait_for(request.send()).await;
        let status = sent.as_ref().map(Response::status).ok();
        let labels = [self.service.label(), status.as_ref().map_or("none", StatusCode::as_str)];
        self.metrics.upstream_duration.with_label_values(&labels).observe(started.elapsed().as_secs_f64());
        if let Some(status) = status {
            self.span.set("http.response.status_code", i64::from(status.as_u16()));
        }
        if status.is_none_or(|status| status.as_u16() >= 400) {
            self.span.fail(labels[1]);
        }
        Ok(Exchange { response: sent?, slot: self })
    }

    async fn wait_for<T>(&self, step: impl Future<Output = reqwest::Result<T>>) -> Attempt<T> {
        let name = self.service.name();
        let give_up = match self.clock {
            Clock::Deadline => self.deadline,
            Clock::Whole(end) => end,
            Clock::EachRead(limit) => Instant::now() + limit,
        };
        match timeout_at(give_up.min(self.deadline), step).await {
            Ok(Ok(value)) => Ok(value),
            Ok(Err(cause)) => Err(broken(name, cause)),
            Err(_) if give_up >= self.deadline => Err(Error::deadline(name).into()),
            Err(_) => {
                let detail = format!("{name} did not answer within `http.timeout_ms`");
                Err(Failure::transient(Error::new(Code::DeadlineExceeded, detail)))
            }
        }
    }
}

/// A reply whose body is still to be read. It holds its slot until it is dropped.
pub struct Exchange {
    response: Response,
    slot: Slot,
}

impl Exchange {
    pub fn status(&self) -> StatusCode {
        self.response.status()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.response.headers()
    }

    pub async fn chunk(&mut self) -> Attempt<Option<Bytes>> {
        self.slot.wait_for(self.response.chunk()).await
    }

    pub async fn bytes(mut self, max_bytes: usize) -> Attempt<Bytes> {
        let mut body = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > max_bytes {
                let detail = format!("{} sent a reply of over {max_bytes} bytes", self.slot.service.name());
                return Err(Error::new(Code::TooLarge, detail).into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.freeze())
    }
}

/// The `Retry-After` header, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(http::header::RETRY_AFTER)?.to_str().ok()?;
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    let seconds = value.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(seconds.or_else(|| httpdate::parse_http_date(value).ok().map(until))?.min(MAX_RETRY_AFTER))
}

fn broken(name: &str, cause: reqwest::Error) -> Failure {
    let is_certificate = is_certificate_error(&cause);
    // The address can hold a question or a download token.
    let cause = causes(&cause.without_url());
    if is_certificate {
        let hint = "for a private certificate authority, set `http.ca_file`";
        return Error::upstream(format!("the certificate of {name} was refused ({cause}); {hint}")).into();
    }
    Failure::transient(Error::upstream(format!("the connection to {name} failed ({cause})")))
}

fn is_certificate_error(error: &(dyn std::error::Error + 'static)) -> bool {
    // An I/O error's `source` skips the error that it wraps.
    let inner = match error.downcast_ref::<std::io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn std::error::Error + 'static)),
        None => error.source(),
    };
    matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
        || inner.is_some_and(is_certificate_error)
}

fn causes(error: &reqwest::Error) -> String {
    let innermost = std::iter::successors(error.source(), |&cause| cause.source()).last();
    innermost.map_or_else(|| error.to_string(), ToString::to_string)
}
