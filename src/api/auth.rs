//! Turns a request's headers into a [`Caller`].

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use http::HeaderMap;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tokio::time::timeout;

use super::observe::REQUEST_ID;
use crate::config::{AuthSettings, Secret, Settings};
use crate::jobs::Arrival;
use crate::report::{Code, Error, Result};
use crate::runtime::{Caller, Grant};

const REFUSED_BODY_WAIT: Duration = Duration::from_millis(250);
const REFUSED_BODY_BYTES: usize = 64 << 10;
/// A proxy that sends one of these says that its caller may be on another machine.
const PROXY_HEADERS: [&str; 5] = ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"];

pub struct Callers {
    /// By digest, so that a comparison takes the same time whatever the keys' lengths.
    keys: Vec<([u8; 32], Arc<Grant>)>,
    /// What a request with no key gets, if it is served at all.
    keyless: Option<Arc<Grant>>,
    is_open: bool,
    asks_for_keys: bool,
    is_on_loopback: bool,
}

impl Callers {
    pub fn new(settings: &Settings) -> Self {
        Self::of(&settings.auth, settings.server.listen.ip().is_loopback())
    }

    fn of(auth: &AuthSettings, is_on_loopback: bool) -> Self {
        let keys =
            auth.keys.iter().map(|key| (digest(key.key.expose()), Arc::new(Grant::for_key(key, &auth.allowed_repos))));
        let (is_open, asks_for_keys) = (auth.is_open(), !auth.keys.is_empty());
        let keyless = match is_open {
            true => Some(Grant::open(&auth.allowed_repos)),
            false => (is_on_loopback && !asks_for_keys).then(|| Grant::loopback(&auth.allowed_repos)),
        };
        Self { keys: keys.collect(), keyless: keyless.map(Arc::new), is_open, asks_for_keys, is_on_loopback }
    }

    /// Taking the last key away, or reading a file that is half written, must not let everybody in.
    pub fn reloaded(&self, auth: &AuthSettings) -> Self {
        let mut new = Self::of(auth, self.is_on_loopback);
        if self.asks_for_keys && !new.asks_for_keys && !auth.open {
            new = Self { keyless: None, is_open: false, asks_for_keys: true, ..new };
        }
        if new.keys.is_empty() && new.keyless.is_none() {
            tracing::warn!("there is no key, so nobody is served; add one, or restart to run without");
        }
        new
    }

    pub(super) fn caller(&self, headers: &HeaderMap) -> Result<Caller> {
        let refuse = |detail| Error::new(Code::Unauthorized, detail);
        if !self.asks_for_keys && !self.is_open && PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
            return Err(refuse("this request came through a proxy, so the service needs `auth.keys` or `auth.open`"));
        }
        // Where no keys are set, one is ignored: some clients cannot be told to send none.
        let grant = match credential(headers, "authorization")?.filter(|_| self.asks_for_keys) {
            Some(key) => self.grant_of(key).ok_or_else(|| refuse("that API key is not known"))?,
            None => self.keyless.as_ref().ok_or_else(|| refuse("send an API key, as `Authorization: Bearer KEY`"))?,
        };
        Ok(Caller { grant: grant.clone(), github_token: credential(headers, "x-github-token")?.map(Secret::new) })
    }

    fn grant_of(&self, key: &str) -> Option<&Arc<Grant>> {
        let offered = digest(key);
        self.keys
            .iter()
            .fold(None, |found, (known, grant)| if known.ct_eq(&offered).into() { Some(grant) } else { found })
    }
}

pub async fn identify(
    State(callers): State<Arc<ArcSwap<Callers>>>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let identified = callers.load().caller(request.headers());
    let caller = match identified {
        Ok(caller) => caller,
        Err(refusal) => return Err(refuse(request.into_body(), refusal).await),
    };
    let request_id = request.headers().get(REQUEST_ID).and_then(|id| id.to_str().ok()).map(Arc::from);
    let trace = request.extensions_mut().remove().unwrap_or_default();
    request.extensions_mut().insert(Arrival { request_id, trace, ..Arrival::now(caller) });
    Ok(next.run(request).await)
}

/// An unread body ends the connection unannounced, and the caller's next request on it is lost.
pub async fn refuse(body: Body, refusal: Error) -> Error {
    let _ = timeout(REFUSED_BODY_WAIT, to_bytes(body, REFUSED_BODY_BYTES)).await;
    refusal
}

/// The header's value without a scheme in front. An empty one is not there.
fn credential<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let value =
        value.to_str().map_err(|_| Error::new(Code::Unauthorized, format!("the `{name}` header is not ASCII")))?;
    let (scheme, rest) = value.split_once(' ').unwrap_or((value, ""));
    let has_scheme = scheme.eq_ignore_ascii_case("bearer") || scheme.eq_ignore_ascii_case("token");
    Ok(Some(if has_scheme { rest } else { value }.trim()).filter(|value| !value.is_empty()))
}

fn digest(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}
