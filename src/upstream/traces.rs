//! Sends spans to an OpenTelemetry collector, as OTLP over HTTP, through the one pool.

use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderName, Method};
use opentelemetry::trace::TracerProvider;
use opentelemetry::{Context, Key, KeyValue};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span, SpanData, SpanProcessor};
use percent_encoding::percent_decode_str;
use prometheus::IntCounter;
use prost::Message;
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{Headers, Pool, Refusal, Service};
use crate::config::Secret;
use crate::runtime::{Caller, RequestContext};

const MAX_QUEUED: usize = 16_384;
const MAX_BATCH: usize = 1024;
/// How long a span waits for others to go with.
const GATHERING: Duration = Duration::from_secs(1);
const MAX_EXPORT_TIME: Duration = Duration::from_secs(10);
const MAX_FLUSH_TIME: Duration = Duration::from_secs(2);

pub struct Exporter {
    pub tracer: SdkTracer,
    closing: CancellationToken,
    task: JoinHandle<()>,
}

struct Collector {
    url: Url,
    headers: Headers,
    resource: ResourceAttributesWithSchema,
    pool: Pool,
}

/// A slow collector loses spans, and never holds up a request.
#[derive(Debug)]
struct Enqueue(Sender<SpanData>, IntCounter);

impl Exporter {
    /// As the standard `OTEL_*` variables say. They are often set for a whole cluster, so one that Sluice cannot follow
    /// turns tracing off with a warning, and does not stop the service.
    pub fn start(pool: &Pool) -> Option<Self> {
        let destination = destination(|name| std::env::var(name).ok());
        let (url, headers) = destination.inspect_err(|cause| tracing::warn!("no traces are sent: {cause}")).ok()??;
        let (sender, spans) = channel(MAX_QUEUED);
        let enqueue = Enqueue(sender, pool.metrics.unsent.with_label_values(&["span"]));
        let tracer = SdkTracerProvider::builder().with_span_processor(enqueue).build().tracer("sluice");
        let (collector, closing) =
            (Collector { url, headers, resource: (&resource()).into(), pool: pool.clone() }, CancellationToken::new());
        Some(Self { tracer, task: tokio::spawn(collector.run(spans, closing.clone())), closing })
    }

    /// Sends what is left.
    pub async fn close(self) {
        self.closing.cancel();
        let _ = timeout(MAX_FLUSH_TIME, self.task).await;
    }
}

impl Collector {
    async fn run(self, mut spans: Receiver<SpanData>, closing: CancellationToken) {
        while !(closing.is_cancelled() && spans.is_empty()) {
            if spans.len() < MAX_BATCH {
                closing.run_until_cancelled(sleep(GATHERING)).await;
            }
            let batch: Vec<_> = std::iter::from_fn(|| spans.try_recv().ok()).take(MAX_BATCH).collect();
            if !batch.is_empty() {
                self.send(batch).await;
            }
        }
    }

    async fn send(&self, batch: Vec<SpanData>) {
        let (count, cx) = (batch.len() as u64, RequestContext::new(Caller::operator(), MAX_EXPORT_TIME));
        let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
        let body = Bytes::from(ExportTraceServiceRequest { resource_spans }.encode_to_vec());
        let attempt = || async {
            let request = self.pool.request(Method::POST, self.url.clone()).headers(self.headers.now());
            let request = request.header(CONTENT_TYPE, "application/x-protobuf").body(body.clone());
            let reply = self.pool.send(&cx, Service::Traces, request).await?;
            if !reply.status().is_success() {
                return Err(Refusal::read(reply, &self.headers.now()).await.failure(Service::Traces));
            }
            Ok(())
        };
        if self.pool.retry(&cx, Service::Traces, attempt).await.is_err() {
            self.pool.metrics.unsent.with_label_values(&["span"]).inc_by(count);
        }
    }
}

impl SpanProcessor for Enqueue {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        if span.span_context.is_sampled() && self.0.try_send(span).is_err() {
            self.1.inc();
        }
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

fn resource() -> Resource {
    let resource = || Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
    let name = resource().build().get(&Key::new("service.name"));
    let is_named = name.is_some_and(|name| !name.as_str().starts_with("unknown_service"));
    if is_named { resource() } else { resource().with_service_name("sluice") }.build()
}

fn destination(variable: impl Fn(&str) -> Option<String>) -> Result<Option<(Url, Headers)>, &'static str> {
    let variable = |name: &str| Some(variable(name)?.trim().to_owned()).filter(|value| !value.is_empty());
    let says = |name, word: &str| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
    let [of_traces, of_all] =
        ["TRACES_", ""].map(|signal| move |name: &str| variable(&format!("OTEL_EXPORTER_OTLP_{signal}{name}")));
    let beside_base = |base: String| format!("{}/v1/traces", base.trim_end_matches('/').trim_end_matches("/v1/traces"));
    let Some(url) = of_traces("ENDPOINT").or_else(|| of_all("ENDPOINT").map(beside_base)) else { return Ok(None) };
    if says("OTEL_SDK_DISABLED", "true") || says("OTEL_TRACES_EXPORTER", "none") {
        return Ok(None);
    }
    if of_traces("PROTOCOL").or_else(|| of_all("PROTOCOL")).is_some_and(|it| !it.starts_with("http/")) {
        return Err("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf, which collectors take on port 4318");
    }
    let url = Url::parse(&url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("OTEL_EXPORTER_OTLP_ENDPOINT must start with http:// or https://")?;

    let (mut headers, unfit) =
        (Headers::default(), "OTEL_EXPORTER_OTLP_HEADERS must be NAME=VALUE, with commas between");
    let pairs = of_traces("HEADERS").or_else(|| of_all("HEADERS")).unwrap_or_default();
    for pair in pairs.split(',').filter(|pair| !pair.trim().is_empty()) {
        let (name, value) = pair.split_once('=').ok_or(unfit)?;
        let (name, value) = (HeaderName::try_from(name.trim()), percent_decode_str(value).decode_utf8_lossy());
        headers.add_secret(name.map_err(|_| unfit)?, "", &Secret::new(&value)).map_err(|_| unfit)?;
    }
    Ok(Some((url, headers)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &str) -> Result<Option<(Url, Headers)>, &'static str> {
        let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
        destination(|name| {
            pairs()
                .find(|(short, _)| name.replace("EXPORTER_OTLP_", "") == format!("OTEL_{short}"))
                .map(|it| it.1.into())
        })
    }

    #[test]
    fn the_standard_variables_are_followed() {
        let url = |variables| read(variables).unwrap().map(|(url, _)| url.to_string());
        for variables in ["ENDPOINT=http://c:4318", "ENDPOINT=http://c:4318/", "ENDPOINT=http://c:4318/v1/traces"] {
            assert_eq!(url(variables).unwrap(), "http://c:4318/v1/traces");
        }
        assert_eq!(url("ENDPOINT=http://c TRACES_ENDPOINT=http://d/in").unwrap(), "http://d/in");
        assert_eq!([url("ENDPOINT="), url("ENDPOINT=http://c SDK_DISABLED=TRUE")], [None, None]);
        let (_, headers) = read("ENDPOINT=http://c HEADERS=Authorization=Basic%20YQ==,").unwrap().unwrap();
        assert_eq!(headers.now()["authorization"], "Basic YQ==");
        for (variables, cause) in [("ENDPOINT=c:4317", "http://"), ("ENDPOINT=http://c PROTOCOL=grpc", "4318")] {
            assert!(read(variables).err().unwrap().contains(cause));
        }
    }
}
