//! A span, a log line and a timing for each request. They name the route, never the address that was asked for.

use std::sync::Arc;

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::{HeaderValue, header};
use opentelemetry::trace::SpanKind;
use opentelemetry_sdk::trace::SdkTracer;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tower_http::classify::{ServerErrorsAsFailures, SharedClassifier};
use tower_http::trace::TraceLayer;
use tracing::Span;
use tracing::field::Empty;

use crate::jobs::Services;
use crate::report::{Code, Error};
use crate::runtime::telemetry::Trace;

pub const REQUEST_ID: &str = "x-request-id";
const MAX_REQUEST_ID: usize = 128;

type Spans = TraceLayer<SharedClassifier<ServerErrorsAsFailures>, fn(&Request) -> Span, (), (), (), (), ()>;

/// A caller's own id is kept, so that they can follow it through the logs, unless it could deface them.
pub fn drop_odd_request_id(mut request: Request) -> Request {
    let is_plain = |id: &HeaderValue| {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_.:=".contains(byte);
        (1..=MAX_REQUEST_ID).contains(&id.len()) && id.as_bytes().iter().all(allowed)
    };
    if !request.headers().get(REQUEST_ID).is_some_and(is_plain) {
        request.headers_mut().remove(REQUEST_ID);
    }
    request
}

pub fn spans() -> Spans {
    let span: fn(&Request) -> Span = |request| {
        let id = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok());
        // At this level, so that warnings and errors keep their request's id when the log is quiet.
        tracing::error_span!("request", id, route = route(request), job = Empty, outcome = Empty, reason = Empty)
    };
    TraceLayer::new_for_http()
        .make_span_with(span)
        .on_request(())
        .on_response(())
        .on_body_chunk(())
        .on_eos(())
        .on_failure(())
}

pub async fn record(
    State((services, closing)): State<(Arc<Services>, Arc<CancellationToken>)>,
    request: Request,
    next: Next,
) -> Response {
    let (started, route, is_job) = (Instant::now(), route(&request).to_owned(), !request.method().is_safe());
    let mut response = next.run(request).await;
    let (status, elapsed) = (response.status(), started.elapsed());
    services.metrics.request_duration.with_label_values(&[&route, status.as_str()]).observe(elapsed.as_secs_f64());
    let code = response.extensions().get::<Error>().map(|error| error.code);
    // Refusals are counted. A line for each would take the time that the admitted jobs are short of.
    let (is_shed, code) = (code == Some(Code::Overloaded), code.map(tracing::field::display));
    let (status, latency_ms) = (status.as_u16(), elapsed.as_millis() as u64);
    if is_job && !is_shed {
        tracing::info!(status, code, latency_ms, "answered");
    } else {
        tracing::debug!(status, code, latency_ms, "answered");
    }
    // Moves callers to other replicas between requests, before the listener closes under one.
    if closing.is_cancelled() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

/// Only jobs are traced: probes and scrapes would be most of the spans.
pub async fn trace(State(tracer): State<SdkTracer>, mut request: Request, next: Next) -> Response {
    let (headers, method, route) = (request.headers(), request.method().to_string(), route(&request).to_owned());
    let [parent, id] = ["traceparent", REQUEST_ID].map(|name| headers.get(name).and_then(|value| value.to_str().ok()));
    // A method can be any word of the caller's.
    let method = if matches!(method.as_str(), "GET" | "POST") { method } else { "_OTHER".into() };
    let mut span = Trace::following(&tracer, parent).span_of(SpanKind::Server, format!("{method} {route}"));
    span.set("http.request.method", method).set("http.route", route);
    span.set("sluice.request_id", id.unwrap_or_default().to_owned());
    request.extensions_mut().insert(span.inside());
    let response = next.run(request).await;
    span.set("http.response.status_code", i64::from(response.status().as_u16()));
    if response.status().is_server_error() {
        span.fail(response.status().as_str());
    }
    response
}

fn route(request: &Request) -> &str {
    request.extensions().get::<MatchedPath>().map_or("unmatched", MatchedPath::as_str)
}
