//! Calls to OpenSearch, through the one pool.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use url::Url;

use crate::config::{IndexSettings, Secret};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::text::json;
use crate::upstream::{Attempt, Failure, Pool, Refusal, Service, body, quote, read_bytes, secret_header, unreadable};

const MAX_REPLY_BYTES: usize = 256 << 20;

pub struct Client {
    base: Url,
    login: Option<(String, Secret)>,
    pool: Pool,
    pub cpu: Cpu,
}

/// An answer that is no failure.
pub enum Answer<T> {
    Done(T),
    /// There is no such index or document.
    Missing,
    /// Somebody else wrote it first.
    Conflict,
}

/// What a search or a refresh says of its shards, in a reply of 200.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shards {
    pub total: u32,
    pub successful: u32,
    /// A shard that is on no node is not among them.
    pub failed: u32,
}

impl Client {
    pub fn new(settings: &IndexSettings, url: &Url, pool: &Pool, cpu: &Cpu) -> Self {
        let mut base = url.clone();
        base.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        let login = settings.username.clone().zip(settings.password.clone());
        Self { base, login, pool: pool.clone(), cpu: cpu.clone() }
    }

    /// For each call, because a reload can change the password.
    fn headers(&self) -> HeaderMap {
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some((name, password)) = &self.login {
            let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{}", password.expose())));
            headers.insert(AUTHORIZATION, secret_header(&basic).expect("Base64 fits a header"));
        }
        headers
    }

    pub async fn send<T: DeserializeOwned + Send + 'static>(
        &self,
        cx: &RequestContext,
        method: Method,
        path: &str,
        request: Value,
    ) -> Result<Answer<T>> {
        let request = if request.is_null() { String::new() } else { request.to_string() };
        self.send_checked(cx, method, path, request.into(), |_| Ok(())).await
    }

    /// `check` looks for a failure inside a reply of 200. Every call must be safe to repeat.
    pub async fn send_checked<T: DeserializeOwned + Send + 'static>(
        &self,
        cx: &RequestContext,
        method: Method,
        path: &str,
        request: Bytes,
        check: impl Fn(&T) -> Attempt<()>,
    ) -> Result<Answer<T>> {
        let url = self.base.join(path).map_err(|cause| Error::internal("address OpenSearch", cause))?;
        let attempt = || async {
            let call = self.pool.request(method.clone(), url.clone()).headers(self.headers());
            let reply = self.pool.send(cx, Service::Index, call.body(request.clone())).await?;
            if !reply.status().is_success() {
                return self.refused(Refusal::read(reply, &self.headers()).await);
            }
            let read = read_bytes(&self.cpu, cx, body(reply, MAX_REPLY_BYTES).await?, json::parse::<T>).await?;
            let read = read.map_err(|fault| unreadable(Service::Index, &fault))?;
            check(&read).map(|()| Answer::Done(read))
        };
        self.pool.retry(cx, Service::Index, attempt).await.map_err(|error| match error.code {
            Code::Overloaded | Code::Internal => error,
            Code::DeadlineExceeded if cx.remaining().is_zero() => error,
            _ => Error { code: Code::IndexUnavailable, ..error },
        })
    }

    /// For a call whose answer does not matter.
    pub async fn tell(&self, cx: &RequestContext, method: Method, path: &str, request: Value) -> Result<()> {
        self.send::<IgnoredAny>(cx, method, path, request).await.map(drop)
    }

    /// What OpenSearch said of one item, fit for an error.
    pub fn quote(&self, error: &Value) -> String {
        quote(&error["reason"].as_str().map_or_else(|| error.to_string(), Into::into), &self.headers())
    }

    fn refused<T>(&self, mut refusal: Refusal) -> Attempt<Answer<T>> {
        let kind = refusal.body["error"]["type"].as_str().unwrap_or_default();
        // A proxy's 404 says nothing of what the index holds.
        let is_missing = kind == "index_not_found_exception" || refusal.body.get("_id").is_some();
        if refusal.status == StatusCode::NOT_FOUND && is_missing {
            return Ok(Answer::Missing);
        }
        if matches!(kind, "version_conflict_engine_exception" | "resource_already_exists_exception") {
            return Ok(Answer::Conflict);
        }
        if let Some(cause) = refusal.body.pointer("/error/root_cause/0") {
            refusal.said = self.quote(cause);
        }
        if matches!(refusal.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            let meaning = "OpenSearch refused the call; check `index.username` and `index.password`";
            return Err(Failure::from(refusal.error(Code::PermissionDenied, meaning)));
        }
        Err(refusal.failure(Service::Index))
    }
}

impl<T> Answer<T> {
    pub fn done(self) -> Result<T> {
        match self {
            Self::Done(value) => Ok(value),
            _ => Err(unavailable("the index has gone from OpenSearch, and will be built again")),
        }
    }
}

pub fn unavailable(detail: impl Into<String>) -> Error {
    Error::new(Code::IndexUnavailable, detail)
}

/// OpenSearch would keep base64 as it is, and could hardly compress it.
pub fn pack(bytes: &[u8]) -> String {
    let mut packed = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::new(3));
    let written = std::io::Write::write_all(&mut packed, bytes).and_then(|()| packed.finish());
    BASE64_STANDARD.encode(written.expect("writing to memory cannot fail"))
}

pub fn unpack(text: &str) -> Result<Vec<u8>> {
    let (packed, mut bytes) = (BASE64_STANDARD.decode(text).unwrap_or_default(), Vec::new());
    std::io::Read::read_to_end(&mut flate2::read::ZlibDecoder::new(&packed[..]), &mut bytes).map_err(|_| damaged())?;
    Ok(bytes)
}

pub fn damaged() -> Error {
    unavailable("OpenSearch holds a document that cannot be read; delete the index to have it built again")
}
