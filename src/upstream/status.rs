//! Reads the replies of the services that use statuses and JSON in the usual way.

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Attempt, Exchange, Failure, Service, retry_after};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::text::json::{self, JsonError};
use crate::text::{Masked, decode};

const MAX_JSON_BYTES: usize = 16 << 20;
/// Reading this much takes less time than handing it to another thread.
pub const MAX_INLINE_BYTES: usize = 32 << 10;
const MAX_QUOTED_CHARS: usize = 500;
/// Replacing a shorter header value would only garble the message.
const MIN_SECRET_BYTES: usize = 6;
/// Where services put their message, most exact first.
const MESSAGES: [&str; 7] =
    ["/error/metadata/raw", "/error/message", "/error/detail", "/message", "/error", "/detail", "/errors"];

/// A reply that says no.
pub struct Refusal {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Value,
    /// The service's own words, masked and cut short.
    pub said: String,
}

impl Refusal {
    /// `sent` are the request's headers, whose secrets the service may quote.
    pub async fn read(reply: Exchange, sent: &HeaderMap) -> Self {
        let (status, headers) = (reply.status(), reply.headers().clone());
        let bytes = reply.bytes(MAX_INLINE_BYTES).await.unwrap_or_default();
        let body = json::parse(&bytes).unwrap_or_else(|_| {
            // Of a proxy's page, only the title is worth quoting.
            let text = decode(&bytes).text;
            let title = text.split_once("<title>").and_then(|(_, rest)| Some(rest.split_once('<')?.0));
            if text.trim_start().starts_with('<') { title.into() } else { text.as_ref().into() }
        });
        Self { headers, ..Self::of(status, body, sent) }
    }

    pub fn of(status: StatusCode, mut body: Value, sent: &HeaderMap) -> Self {
        // Google wraps its error in a list.
        if let Some(first) = body.get_mut(0) {
            body = first.take();
        }
        let message = MESSAGES.iter().find_map(|place| body.pointer(place).filter(|found| !found.is_null()));
        let said = match message.unwrap_or(&body) {
            Value::String(text) => quote(text, sent),
            other if other.as_object().map_or(!other.is_array(), |fields| fields.is_empty()) => String::new(),
            other => quote(&other.to_string(), sent),
        };
        Self { status, headers: HeaderMap::new(), body, said }
    }

    /// Whether its message holds one of these, which are in lower case.
    pub fn mentions(&self, signs: &[&str]) -> bool {
        let said = self.said.to_lowercase();
        signs.iter().any(|sign| said.contains(sign))
    }

    /// What Sluice makes of it, and then what it said.
    pub fn error(&self, code: Code, meaning: &str) -> Error {
        let detail = if self.said.is_empty() { meaning.into() } else { format!("{meaning}. It said: {}", self.said) };
        Error { retry_after: retry_after(&self.headers), ..Error::new(code, detail) }
    }

    /// By its status alone.
    pub fn failure(&self, service: Service) -> Failure {
        let (name, section, status) = (service.name(), service.label(), self.status.as_u16());
        let (code, guess) = match status {
            401 | 403 => (Code::PermissionDenied, format!("; check `{section}.api_key`")),
            402 => (Code::AccountExhausted, "; its account has no credit left".into()),
            429 => (Code::RateLimited, "; it is being called too often".into()),
            408 | 409 | 500.. => (Code::UpstreamError, "; try again later".into()),
            _ => (Code::UpstreamError, format!("; check the `{section}` settings")),
        };
        let guess = if self.said.is_empty() || status == 401 { &guess } else { "" };
        let transient = matches!(status, 408 | 409 | 429 | 500 | 502..);
        Failure { error: self.error(code, &format!("{name} answered {status}{guess}")), transient }
    }
}

/// Another party's words, fit for an error: on one line, without credentials, and short.
pub fn quote(text: &str, sent: &HeaderMap) -> String {
    let secrets = sent.values().filter(|value| value.is_sensitive()).filter_map(|value| value.to_str().ok());
    let secrets = secrets.filter_map(|value| value.rsplit(' ').next()).filter(|key| key.len() >= MIN_SECRET_BYTES);
    let text = Masked::new(secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "(key)")));
    let words: Vec<_> = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|w| !w.is_empty()).collect();
    format!("{:.MAX_QUOTED_CHARS$}", words.join(" "))
}

/// Does work on this many bytes: at once if they are few, and otherwise behind the `cpu` gate.
pub async fn compute<T: Send + 'static>(
    cpu: &Cpu,
    cx: &RequestContext,
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T> {
    if bytes <= MAX_INLINE_BYTES { Ok(work()) } else { cpu.run(cx, work).await }
}

/// The same, for reading a reply.
pub async fn read_bytes<T: Send + 'static>(
    cpu: &Cpu,
    cx: &RequestContext,
    bytes: Bytes,
    read: impl FnOnce(&[u8]) -> T + Send + 'static,
) -> Result<T> {
    compute(cpu, cx, bytes.len(), move || read(&bytes)).await
}

/// A successful reply's body.
pub async fn body(reply: Exchange, max_bytes: usize) -> Attempt<Bytes> {
    reply.bytes(max_bytes).await.map_err(|failure| match failure.error.code {
        // It was not the caller who sent too much.
        Code::TooLarge => Error::upstream(failure.error.detail).into(),
        _ => failure,
    })
}

/// What `take` makes of a successful reply's JSON.
pub async fn read_json<T: DeserializeOwned, U: Send + 'static>(
    cpu: &Cpu,
    cx: &RequestContext,
    service: Service,
    reply: Exchange,
    take: impl FnOnce(T) -> U + Send + 'static,
) -> Attempt<U> {
    let read = read_bytes(cpu, cx, body(reply, MAX_JSON_BYTES).await?, |bytes| json::parse(bytes).map(take));
    Ok(read.await?.map_err(|fault| unreadable(service, &fault))?)
}

pub fn unreadable(service: Service, fault: &JsonError) -> Error {
    let (name, section) = (service.name(), service.label());
    Error::upstream(match fault {
        JsonError::Malformed(_) => format!("{name} sent a reply of the wrong form; check the `{section}` settings"),
        _ => format!("{name} sent a reply that was not read: {fault}"),
    })
}
