//! One attempt at a call: its permits in order, and what its reply means for the quota and for the next attempt.

use std::sync::{Arc, Once};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode, header};
use reqwest::RequestBuilder;
use tokio::time::Instant;
use url::Url;

use super::identity::{Credential, Identity};
use super::refusal::{Meaning, Refusal, paused, quota_reading};
use super::request::{API_VERSION, Completeness, Read, Reader, Request};
use crate::config::Secret;
use crate::github::repository::Visibility;
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::upstream::{
    Attempt, Cached, Failure, Pause, Reading, Reservation, Service, Upstream, compute, secret_header,
};

const MAX_REPLY_BYTES: usize = 64 << 20;
/// GitHub stops a GraphQL query after ten seconds, and charges extra for it.
pub const TOO_HEAVY: Duration = Duration::from_secs(9);

/// What all calls have in common.
pub(super) struct Common {
    pub upstream: Upstream,
    pub cpu: Cpu,
    pub freshness: Duration,
}

/// A request on its way to GitHub. It owns its parts, because it may outlive the caller who began it.
#[derive(Clone)]
pub(super) struct Call {
    pub common: Arc<Common>,
    pub cx: RequestContext,
    pub identity: Arc<Identity>,
    pub request: Request,
    pub reader: Reader,
    /// The cached reply, to be checked by its ETag.
    pub old: Option<Cached>,
}

/// An entry whose status is 400 or more holds a [`Refusal`].
pub(super) enum Reply {
    /// Worth caching.
    Lasting(Cached, Visibility),
    /// Usable, but the next call may do better.
    Passing(Cached),
    Moved(Url),
}

struct Received {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
    token: Option<Secret>,
}

impl Call {
    pub async fn attempt(&self, url: &Url) -> Attempt<Reply> {
        let mut sent = None;
        let result = async { self.interpret(url, self.send(url, &mut sent).await?).await }.await;
        let too_heavy = self.request.graphql.is_some() && sent.is_some_and(|sent| sent.elapsed() >= TOO_HEAVY);
        result.map_err(|failure| Failure { transient: failure.transient && !too_heavy, ..failure })
    }

    async fn send(&self, url: &Url, sent: &mut Option<Instant>) -> Attempt<Received> {
        let Self { common, cx, identity, request, .. } = self;
        loop {
            identity.pause.sit_out(cx, paused).await?;
            identity.bucket_pause(request.bucket).sit_out(cx, paused).await?;
            let mut reservation = identity.quota(request.bucket).reserve(cx, |wait| self.quota_spent(wait)).await?;
            let _turn = common.upstream.fleet.admit(cx, &identity.gate, &identity.name).await?;
            let token = self.token().await?;
            let slot = common.upstream.pool.slot(cx, Service::GitHub).await?;
            // GitHub may have asked for a pause while this call stood in line.
            if identity.paused_for(request.bucket).await.is_some() {
                continue;
            }
            cx.costs.github_calls.add(1);
            reservation.sending(request.points);
            *sent = Some(Instant::now());
            let exchange = slot.send(self.build(url, token.as_ref())?).await;
            let reply = exchange.as_ref().ok();
            self.settle(reservation, reply.map(|reply| (reply.status(), reply.headers())));
            let exchange = exchange?;
            let (status, headers) = (exchange.status(), exchange.headers().clone());
            return Ok(Received { status, headers, body: exchange.bytes(MAX_REPLY_BYTES).await?, token });
        }
    }

    async fn token(&self) -> Attempt<Option<Secret>> {
        Ok(match &self.identity.credential {
            Credential::None => None,
            Credential::Token(token) => Some(token.clone()),
            Credential::App(app) => Some(app.token(&self.cx).await?),
        })
    }

    fn build(&self, url: &Url, token: Option<&Secret>) -> Result<RequestBuilder> {
        let pool = &self.common.upstream.pool;
        let mut request = match &self.request.graphql {
            Some(body) => pool
                .request(Method::POST, url.clone())
                .header(header::CONTENT_TYPE, "application/json")
                .body(body.clone()),
            None => pool.request(Method::GET, url.clone()),
        };
        if let Some(token) = token {
            request = request.header(header::AUTHORIZATION, secret_header(&format!("Bearer {}", token.expose()))?);
        }
        if let Some(etag) = self.old.as_ref().and_then(|old| old.etag.as_ref()) {
            request = request.header(header::IF_NONE_MATCH, etag);
        }
        Ok(request.header(header::ACCEPT, self.request.accept).header(API_VERSION.0, API_VERSION.1))
    }

    fn settle(&self, reservation: Reservation, reply: Option<(StatusCode, &HeaderMap)>) {
        let Some((status, headers)) = reply else { return reservation.settle(false, None) };
        // A refused token is answered with the anonymous quota.
        let reading = quota_reading(headers).filter(|_| status != StatusCode::UNAUTHORIZED);
        let unmetered = status.is_success().then_some(Reading::UNMETERED);
        reservation.settle(status != StatusCode::NOT_MODIFIED, reading.or(unmetered));
        if reading.is_some() && self.identity.is_the_services {
            let (gauge, bucket) = (&self.common.upstream.metrics.github_quota_remaining, self.request.bucket);
            gauge.with_label_values(&[bucket.name()]).set(self.identity.quota(bucket).remaining() as i64);
        }
    }

    async fn interpret(&self, url: &Url, Received { status, headers, body, token }: Received) -> Attempt<Reply> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        if let Some(date) = text("sunset") {
            static ONCE: Once = Once::new();
            ONCE.call_once(|| {
                tracing::warn!(resource = self.request.bucket.name(), date, "GitHub plans to retire a route")
            });
        }
        if let Some(refusal) = Refusal::of(status, &headers, &body, self.request.graphql.is_some()) {
            return self.refused(status, refusal, token.as_ref()).await;
        }
        let location = text("location").and_then(|location| url.join(location).ok());
        match (status.as_u16(), location, &self.old) {
            (304, _, Some(old)) => self.read(old.body.clone(), old.etag.as_deref()).await,
            (302, Some(link), _) if self.request.wants_link => {
                Ok(Reply::Passing(Cached::new(link.to_string(), Duration::ZERO)))
            }
            (301 | 302 | 307 | 308, Some(location), _) => Ok(Reply::Moved(location)),
            (200..=299, ..) if !self.request.wants_link => self.read(body, text("etag")).await,
            _ => Err(Failure::transient(Error::upstream(format!("GitHub answered {status}")))),
        }
    }

    async fn read(&self, body: Bytes, etag: Option<&str>) -> Attempt<Reply> {
        let read = self.reader.read.clone();
        let read = compute(&self.common.cpu, &self.cx, body.len(), move || read(body)).await?;
        let unreadable = || Failure::transient(Error::upstream("GitHub sent a reply that could not be read"));
        let Read { body, visibility, completeness } = read.ok_or_else(unreadable)?;
        let entry = Cached::new(body, self.request.keep_for(self.common.freshness)).with(200, etag.map(Into::into));
        Ok(match completeness {
            Completeness::Whole => Reply::Lasting(entry, visibility),
            Completeness::AllAllowed if self.request.is_for_one_identity() => Reply::Lasting(entry, visibility),
            _ => Reply::Passing(entry),
        })
    }

    async fn refused(&self, status: StatusCode, refusal: Refusal, token: Option<&Secret>) -> Attempt<Reply> {
        let Self { identity, request, .. } = self;
        Err(match refusal.meaning {
            Meaning::SecondaryLimit => begin(&identity.pause, refusal.wait).await,
            Meaning::BucketLimit => begin(identity.bucket_pause(request.bucket), refusal.wait).await,
            Meaning::QuotaSpent => Failure::transient(self.quota_spent(refusal.wait.unwrap_or_default())),
            Meaning::BadToken => self.bad_token(&refusal.message, token),
            Meaning::Outage => Failure::transient(refusal.to_error(false, None)),
            meaning => {
                let entry = Cached::new(serde_json::to_vec(&refusal).unwrap_or_default(), self.common.freshness);
                let (entry, visibility) =
                    (entry.with(status.as_u16(), None), Visibility::of(meaning != Meaning::Missing));
                // What one identity is refused says nothing about what is there for another.
                // A permission that has been granted works at once. Checks is one that many tokens can never have.
                let may_be_granted = meaning == Meaning::NoPermission && request.permission() != Some("Checks");
                let lasts = request.is_for_one_identity() && !may_be_granted;
                return Ok(if lasts { Reply::Lasting(entry, visibility) } else { Reply::Passing(entry) });
            }
        })
    }

    fn bad_token(&self, message: &str, token: Option<&Secret>) -> Failure {
        let Some(token) = token else {
            let detail = "this GitHub answers nobody without a token; set `GITHUB_TOKEN`, or send `X-GitHub-Token`";
            return Error::new(Code::PermissionDenied, detail).into();
        };
        if self.cx.caller.github_token.is_some() {
            let detail = format!("GitHub refused the token in `X-GitHub-Token` ({message})");
            return Error::new(Code::Unauthorized, detail).into();
        }
        let detail =
            format!("GitHub refused the service's credentials ({message}); check `github.token` or `github.app`");
        let error = Error::new(Code::PermissionDenied, detail);
        let Credential::App(app) = &self.identity.credential else { return error.into() };
        app.refused(token);
        Failure::transient(error)
    }

    fn quota_spent(&self, wait: Duration) -> Error {
        let hint = match self.identity.credential {
            Credential::None if self.identity.is_the_services => "; set `GITHUB_TOKEN` for a larger one",
            _ if self.cx.caller.grant.is_background() => ", or `watch.quota_share` of it is",
            _ if self.cx.caller.grant.share < 1.0 => ", or this key's share of it is",
            _ => "",
        };
        let detail = format!("GitHub's {} quota is spent{hint}", self.request.bucket.name());
        Error::new(Code::RateLimited, detail).retry_after(wait)
    }
}

async fn begin(pause: &Pause, wait: Option<Duration>) -> Failure {
    Failure::transient(paused(match wait {
        Some(wait) => pause.extend(wait).await,
        None => pause.back_off().await,
    }))
}
