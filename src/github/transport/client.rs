//! Answers a [`Request`] from the cache, from an equal call in flight, or from GitHub.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::stream::{Buffered, Iter};
use futures::{StreamExt, TryFutureExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::attempt::{Call, Common, Reply};
use super::doubts::Doubts;
use super::identity::{Credential, Identities, Identity};
use super::refusal::{Meaning, Refusal};
use super::request::{Bucket, Completeness, Keep, Read, Reader, Request, join};
use crate::config::{GitHubSettings, SettingsError};
use crate::github::repository::Visibility;
use crate::report::{Error, Result};
use crate::runtime::gate::Wait;
use crate::runtime::{Cpu, RequestContext};
use crate::text::json;
use crate::upstream::{Allowance, Cached, Failure, Key, Merger, Service, Upstream, compute};

/// GitHub meters server time, so one request keeps few calls going.
const CALLS_AT_ONCE: usize = 4;
const MAX_REDIRECTS: usize = 3;
const MAX_BARRED: u64 = 10_000;
/// Each access check renews it, so it only has to last for one job.
const BARRED_FOR: Duration = Duration::from_secs(60);
/// There are ten a minute, and snapshots can stand in for them.
const MAX_CODE_SEARCH_ATTEMPTS: usize = 2;

/// The fields that Sluice reads of a reply. Only they are cached, which is a small part of what GitHub sends.
pub trait Wire: Serialize + DeserializeOwned + Send + 'static {}

impl<T: Serialize + DeserializeOwned + Send + 'static> Wire for T {}

/// Clones share everything.
#[derive(Clone)]
pub struct Transport(Arc<Inner>);

struct Inner {
    common: Arc<Common>,
    identities: Identities,
    api_url: Url,
    graphql_url: Url,
    merger: Merger<Cached>,
    doubts: Doubts,
    /// The identities and repositories that were just read without the token.
    barred: moka::sync::Cache<(String, String), ()>,
}

impl Transport {
    pub fn new(settings: &GitHubSettings, upstream: &Upstream, cpu: &Cpu) -> Result<Self, SettingsError> {
        let freshness = Duration::from_secs(settings.freshness_secs);
        Ok(Self(Arc::new(Inner {
            common: Arc::new(Common { upstream: upstream.clone(), cpu: cpu.clone(), freshness }),
            identities: Identities::new(settings, upstream)?,
            api_url: settings.api_url.clone(),
            graphql_url: settings.graphql_url.clone().unwrap_or_else(|| graphql_beside(&settings.api_url)),
            merger: Merger::new("GitHub"),
            doubts: Doubts::new(freshness),
            barred: moka::sync::Cache::builder().max_capacity(MAX_BARRED).time_to_live(BARRED_FOR).build(),
        })))
    }

    pub fn renew_credential(&self, settings: &GitHubSettings) -> Result<(), SettingsError> {
        self.0.identities.renew(settings)
    }

    /// Picks how much to ask for. Without a token there are only sixty calls an hour.
    pub fn by_quota<T>(&self, cx: &RequestContext, with_token: T, without: T) -> T {
        if self.has_token(cx) { with_token } else { without }
    }

    pub fn has_token(&self, cx: &RequestContext) -> bool {
        !matches!(self.0.identities.of(&cx.caller).credential, Credential::None)
    }

    /// An App's, whether Sluice made the token or was given it.
    pub fn is_installation(&self, cx: &RequestContext) -> bool {
        match &self.0.identities.of(&cx.caller).credential {
            Credential::Token(token) => token.expose().starts_with("ghs_"),
            credential => matches!(credential, Credential::App(_)),
        }
    }

    pub fn allowances(&self, cx: &RequestContext) -> [Allowance; 4] {
        let identity = self.0.identities.of(&cx.caller);
        Bucket::ALL.map(|bucket| identity.quota(bucket).allowance(&cx.caller.grant))
    }

    pub fn doubt(&self, repo: Option<&str>) {
        self.0.doubts.add(repo);
    }

    /// From 0 to 1, of the asking identity's quota.
    pub fn part_left(&self, cx: &RequestContext, bucket: Bucket) -> f64 {
        self.0.identities.of(&cx.caller).quota(bucket).part_left()
    }

    pub fn expected_wait(&self, cx: &RequestContext) -> Wait {
        self.0.identities.of(&cx.caller).gate.expected_wait(cx, false)
    }

    /// Whether a repository that has passed its access check is public, and its organization refuses the token.
    pub fn is_barred_from(&self, cx: &RequestContext, repo: &str) -> bool {
        self.0.barred.contains_key(&(self.identity(cx), repo.to_lowercase()))
    }

    /// A digest that names whom GitHub sees.
    pub fn identity(&self, cx: &RequestContext) -> String {
        self.0.identities.of(&cx.caller).name.clone()
    }

    /// Does work on this many bytes, off the async threads unless they are few.
    pub async fn compute<T: Send + 'static>(
        &self,
        cx: &RequestContext,
        bytes: usize,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        compute(&self.0.common.cpu, cx, bytes, work).await
    }

    /// 404, 410 and 451 are `NotFound`, 409 is `Conflict` and 422 is `InvalidRequest`.
    pub async fn bytes(&self, cx: &RequestContext, request: Request) -> Result<Bytes> {
        self.checked(cx, request, Some).await
    }

    /// A body that `check` turns down is asked for again.
    pub async fn checked(
        &self,
        cx: &RequestContext,
        request: Request,
        check: fn(Bytes) -> Option<Bytes>,
    ) -> Result<Bytes> {
        let visibility = request.visibility;
        let read = move |body| Some(Read { body: check(body)?, visibility, completeness: Completeness::Whole });
        self.answer(cx, &request, &Reader { name: "", read: Arc::new(read) }).await
    }

    pub async fn json<T: Wire>(&self, cx: &RequestContext, request: Request) -> Result<T> {
        let visibility = request.visibility;
        self.judged(cx, request, move |_: &T| (visibility, Completeness::Whole)).await
    }

    /// For a reply that itself tells whether it is public, or whole.
    pub async fn judged<T: Wire>(
        &self,
        cx: &RequestContext,
        request: Request,
        judge: impl Fn(&T) -> (Visibility, Completeness) + Send + Sync + 'static,
    ) -> Result<T> {
        let read = move |body: Bytes| {
            let value: T = json::parse(&body).ok()?;
            let (visibility, completeness) = judge(&value);
            Some(Read { body: serde_json::to_vec(&value).ok()?.into(), visibility, completeness })
        };
        let reader = Reader { name: std::any::type_name::<T>(), read: Arc::new(read) };
        let body = self.answer(cx, &request, &reader).await?;
        self.compute(cx, body.len(), move || read_cached(&body)).await?
    }

    async fn answer(&self, cx: &RequestContext, request: &Request, reader: &Reader) -> Result<Bytes> {
        let Inner { identities, barred, .. } = &*self.0;
        let identity = if request.is_anonymous { identities.anonymous() } else { identities.of(&cx.caller) };
        let refusal = match self.answer_as(cx, identity.clone(), request, reader).await? {
            Ok(body) => return Ok(body),
            Err(refusal) => refusal,
        };
        let error = |refusal: &Refusal| refusal.to_error(cx.caller.github_token.is_some(), request.permission());
        if refusal.meaning != Meaning::Barred {
            return Err(error(&refusal));
        }
        if let Some(repo) = request.repo().filter(|_| self.has_token(cx)) {
            let is_public = request.visibility == Visibility::Public;
            match Box::pin(self.answer_as(cx, identities.anonymous(), request, reader)).await {
                Ok(Ok(body)) => {
                    barred.insert((identity.name.clone(), repo), ());
                    return Ok(body);
                }
                Ok(Err(other)) if is_public && !other.is_denial() => return Err(error(&other)),
                Err(failure) if failure.is_outage() && (is_public || !request.conceals_barring) => {
                    let detail = format!("{}; and without the token, {failure}", error(&refusal));
                    return Err(Error { detail, ..failure });
                }
                _ => {}
            }
        }
        Err(if request.conceals_barring { Error::not_found("GitHub does not show it") } else { error(&refusal) })
    }

    async fn answer_as(
        &self,
        cx: &RequestContext,
        identity: Arc<Identity>,
        request: &Request,
        reader: &Reader,
    ) -> Result<Result<Bytes, Refusal>> {
        let (Inner { common, merger, doubts, .. }, url) = (&*self.0, self.url(request));
        let doubted_at = doubts.latest(request.repo());
        let body = str::from_utf8(request.graphql.as_deref().unwrap_or_default()).unwrap_or_default();
        let key = |owner: &str| Key::new("github", &[owner, url.as_str(), request.accept, reader.name, body]);
        let (cache_key, fresh_for) = match request.keep {
            Keep::ForGood { repo_id } => (key(&repo_id.to_string()), Duration::MAX),
            Keep::WhileFresh => (key(&identity.name), common.freshness.min(doubted_at.elapsed().unwrap_or_default())),
            Keep::Recheck | Keep::Not => (key(&identity.name), Duration::ZERO),
        };
        let cached = match request.keep {
            Keep::Not => None,
            _ => common.upstream.cache.newest(cache_key, fresh_for).await,
        };
        let entry = match cached {
            Some(entry) if entry.age() < fresh_for => entry,
            old => {
                // A recheck must not join a call that began before whatever prompted it.
                let flight = key(&format!("{} {} {doubted_at:?}", identity.name, request.keep == Keep::Recheck));
                let (request, reader) = (request.clone(), reader.clone());
                let call = Call { common: common.clone(), cx: cx.clone(), identity, request, reader, old };
                merger.run(cx, flight, || fetch(call.clone(), url.clone(), cache_key)).await?
            }
        };
        Ok(if entry.status < 400 { Ok(entry.body) } else { Err(read_cached(&entry.body)?) })
    }

    fn url(&self, request: &Request) -> Url {
        if request.graphql.is_some() {
            return self.0.graphql_url.clone();
        }
        let mut url = join(&self.0.api_url, request.segments.iter().map(String::as_str));
        if !request.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&request.query);
        }
        url
    }
}

/// The results of a request's calls, in order. Those that are not taken from the stream are not made.
pub fn few_at_once<F: Future>(calls: impl IntoIterator<Item = F>) -> Buffered<Iter<std::vec::IntoIter<F>>> {
    futures::stream::iter(Vec::from_iter(calls)).buffered(CALLS_AT_ONCE)
}

async fn fetch(call: Call, mut url: Url, key: Key) -> Result<Cached> {
    let (upstream, began, mut attempts) = (&call.common.upstream, SystemTime::now(), 0);
    for _ in 0..=MAX_REDIRECTS {
        let attempt = || {
            attempts += 1;
            let is_last = call.request.bucket == Bucket::CodeSearch && attempts >= MAX_CODE_SEARCH_ATTEMPTS;
            call.attempt(&url).map_err(move |failure| Failure { transient: failure.transient && !is_last, ..failure })
        };
        match upstream.pool.retry(&call.cx, Service::GitHub, attempt).await? {
            Reply::Moved(location) if location.origin() == url.origin() => url = location,
            Reply::Moved(_) => return Err(Error::upstream("GitHub redirected to another host")),
            Reply::Passing(entry) => return Ok(entry),
            Reply::Lasting(entry, visibility) => {
                upstream.cache.put(key, entry.clone().dated(began), visibility == Visibility::Private);
                return Ok(entry);
            }
        }
    }
    Err(Error::upstream("GitHub redirected too many times"))
}

fn read_cached<T: DeserializeOwned>(body: &[u8]) -> Result<T> {
    serde_json::from_slice(body)
        .map_err(|cause| Error::internal("read a cached reply", format!("{:?}", cause.classify())))
}

/// `/graphql` on github.com, and `/api/graphql` beside an Enterprise Server's `/api/v3`.
fn graphql_beside(api_url: &Url) -> Url {
    let mut url = api_url.clone();
    url.set_path(&format!("{}/graphql", api_url.path().trim_end_matches('/').trim_end_matches("/v3")));
    url
}
