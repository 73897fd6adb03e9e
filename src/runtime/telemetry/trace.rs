//! A request's OpenTelemetry spans. They hold only what is set here by name, and no event of the log, so no question,
//! token or file text can reach one.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status, TraceContextExt};
use opentelemetry::{Context, KeyValue, Value};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;

/// A build or an analysis takes thousands of turns, and would push every other request's spans out of the queue.
const MAX_SPANS: usize = 500;

/// Where new spans go: under one span of one request. By default nothing is traced, at no cost.
#[derive(Clone, Default)]
pub struct Trace(Option<Arc<Parent>>);

struct Parent {
    tracer: SdkTracer,
    context: Context,
    spans_begun: Arc<AtomicUsize>,
}

/// It ends when it is dropped.
#[derive(Default)]
pub struct Span(Option<Box<(opentelemetry_sdk::trace::Span, Arc<Parent>)>>);

impl Trace {
    /// Goes on with the caller's trace, if they sent a `traceparent`. Their `tracestate` is free text, and is left out.
    pub fn following(tracer: &SdkTracer, traceparent: Option<&str>) -> Self {
        let header: HashMap<String, String> =
            traceparent.iter().map(|it| ("traceparent".into(), it.to_string())).collect();
        let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &header);
        Self(Some(Arc::new(Parent { tracer: tracer.clone(), context, spans_begun: Arc::default() })))
    }

    pub fn span(&self, name: impl Into<Cow<'static, str>>) -> Span {
        self.span_of(SpanKind::Internal, name)
    }

    pub fn span_of(&self, kind: SpanKind, name: impl Into<Cow<'static, str>>) -> Span {
        let parent = self.0.as_ref().filter(|parent| parent.spans_begun.fetch_add(1, Relaxed) < MAX_SPANS);
        Span(parent.map(|parent| {
            let span = SpanBuilder::from_name(name).with_kind(kind).start_with_context(&parent.tracer, &parent.context);
            Box::new((span, parent.clone()))
        }))
    }
}

impl Span {
    /// For the spans inside this one.
    pub fn inside(&self) -> Trace {
        Trace(self.0.as_deref().filter(|(span, _)| span.is_recording()).map(|(span, outer)| {
            let context = Context::new().with_remote_span_context(span.span_context().clone());
            Arc::new(Parent { tracer: outer.tracer.clone(), context, spans_begun: outer.spans_begun.clone() })
        }))
    }

    pub fn set(&mut self, name: &'static str, value: impl Into<Value>) -> &mut Self {
        if let Some((span, _)) = self.0.as_deref_mut() {
            span.set_attribute(KeyValue::new(name, value));
        }
        self
    }

    /// `kind` is one word of a fixed set, since an error's sentence can quote the caller.
    pub fn fail(&mut self, kind: &str) {
        if let Some((span, _)) = self.0.as_deref_mut() {
            span.set_attribute(KeyValue::new("error.type", kind.to_owned()));
            span.set_status(Status::error(""));
        }
    }
}
