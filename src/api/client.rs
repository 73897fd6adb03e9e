//! A client of a shared Sluice, for the commands and for MCP on standard input.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::config::{MB, Secret, Settings, SettingsError};
use crate::report::{Code, Error, Result};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Caller, Progress, RequestContext};
use crate::text::json;
use crate::upstream::{Event, Events, Exchange, Failure, Headers, Pool, Refusal, Service, body};

const MAX_REPLY_BYTES: usize = 512 * MB as usize;
/// The service keeps the deadline, and says what it was waiting for. This is for one that has vanished.
const GRACE: Duration = Duration::from_secs(30);

pub struct Client {
    base: Url,
    headers: Headers,
    pool: Pool,
    max_time: Duration,
}

#[derive(Deserialize)]
struct Problem {
    code: Code,
    detail: String,
    retry_after_secs: Option<u64>,
}

impl Client {
    pub fn new(address: &str, key: Option<&Secret>, settings: &Settings) -> Result<Self, SettingsError> {
        let base = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut base =
            base.ok_or_else(|| SettingsError::value("--server", "it must start with http:// or https://"))?;
        // People paste the address that they gave an agent or a program.
        let path = base.path().trim_end_matches('/').trim_end_matches("/mcp").trim_end_matches("/v1").to_owned();
        base.set_path(&path);
        let mut headers = Headers::default();
        headers.add(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        if let Some(key) = key {
            headers.add_secret(AUTHORIZATION, "Bearer ", key).map_err(|bad| SettingsError::value("SLUICE_KEY", bad))?;
        }
        let max_time = Duration::from_millis(settings.server.max_deadline_ms) + GRACE;
        Ok(Self { base, headers, pool: Pool::new(&settings.http, &Metrics::new())?, max_time })
    }

    /// If the reply is a stream, `progress` hears its events, and the last one is the reply.
    pub async fn post<T: DeserializeOwned>(&self, path: &str, fields: &Value, progress: Progress) -> Result<T> {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let cx = RequestContext::new(Caller::operator(), self.max_time).impatient();
        let attempt = || async {
            let request = self.pool.request(Method::POST, url.clone()).headers(self.headers.now()).json(fields);
            let reply = self.pool.send(&cx, Service::Sluice, request).await?;
            if !reply.status().is_success() {
                return Err(refused(Refusal::read(reply, &self.headers.now()).await));
            }
            match reply.headers().get(CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"text/event-stream")) {
                true => Ok(last_event(reply, &progress).await?),
                false => body(reply, MAX_REPLY_BYTES).await,
            }
        };
        let bytes = self.pool.retry(&cx, Service::Sluice, attempt).await?;
        json::parse(&bytes).map_err(|cause| {
            let origin = self.base.origin().ascii_serialization();
            Error::upstream(format!("{origin} is not Sluice, or is a release that this one cannot read: {cause}"))
        })
    }
}

impl From<Problem> for Error {
    fn from(Problem { code, detail, retry_after_secs }: Problem) -> Self {
        Self { retry_after: retry_after_secs.map(Duration::from_secs), ..Self::new(code, detail) }
    }
}

fn refused(refusal: Refusal) -> Failure {
    let error = match Problem::deserialize(&refusal.body) {
        _ if refusal.status == StatusCode::UNAUTHORIZED => {
            refusal.error(Code::Unauthorized, "the service needs one of its API keys in SLUICE_KEY")
        }
        Ok(problem) => problem.into(),
        Err(_) => {
            refusal.error(Code::UpstreamError, &format!("the address of the service answered {}", refusal.status))
        }
    };
    Failure { transient: refusal.status == StatusCode::SERVICE_UNAVAILABLE && error.code != Code::Indexing, error }
}

/// A stream that broke is not asked for again: its job has been paid for in part.
async fn last_event(reply: Exchange, progress: &Progress) -> Result<Bytes> {
    let mut events = Events::new(reply, MAX_REPLY_BYTES, MAX_REPLY_BYTES);
    while let Some(Event { name, data }) = events.next().await.map_err(|failure| failure.error)? {
        match &name[..] {
            // MCP's events have no name, and it sends no other to a client that asks for no progress.
            b"done" | b"" => return Ok(data),
            b"error" => return Err(json::parse::<Problem>(&data).map_or_else(|_| cut_short(), Into::into)),
            b"start" => progress.send("start", json::parse::<Value>(&data).unwrap_or_default()),
            b"batch" => progress.send("batch", json::parse::<Value>(&data).unwrap_or_default()),
            _ => {}
        }
    }
    Err(cut_short())
}

fn cut_short() -> Error {
    Error::upstream("the service's reply broke off; try again")
}
