//! GitHub's webhooks. Anybody can send one, so nothing of it is parsed until its signature is right, and all that are
//! still unchecked share a fixed amount of memory.

use std::sync::Arc;

use aws_lc_rs::hmac::{Context, HMAC_SHA256, Key};
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::routing::post;
use axum::{Extension, Router};
use futures::StreamExt;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::buffer::{SMALL_BYTES, in_time};
use super::{auth, body};
use crate::config::MB;
use crate::jobs::{Arrival, Services};
use crate::report::{Code, Error, Result};
use crate::runtime::Caller;
use crate::text::json;
use crate::watch::{Hint, News};

/// GitHub sends no larger payload.
const MAX_PAYLOAD_MB: u64 = 25;
/// A form is up to this many times as long as its payload.
const FORM_GROWTH: u64 = 3;
/// Beyond the first `SMALL_BYTES` of each. A body that finds no room is checked without being kept.
const MAX_KEPT_BYTES: usize = 32 << 20;
/// Access is doubted for all repositories anyway. Naming one only keeps it from being served as `stale`.
const MAX_REPOS: usize = 1000;

const THREAD_EVENTS: [&str; 7] = [
    "issues",
    "issue_comment",
    "pull_request",
    "pull_request_review",
    "pull_request_review_comment",
    "discussion",
    "discussion_comment",
];
const ACCESS_EVENTS: [&str; 9] = [
    "repository",
    "installation",
    "installation_repositories",
    "public",
    "member",
    "membership",
    "organization",
    "team",
    "github_app_authorization",
];

/// All that is read of a payload.
#[derive(Default, Deserialize)]
struct Payload {
    #[serde(rename = "ref")]
    git_ref: Option<String>,
    repository: Option<Repository>,
    repositories: Option<Vec<Repository>>,
    repositories_removed: Option<Vec<Repository>>,
    issue: Option<Thread>,
    pull_request: Option<Thread>,
    discussion: Option<Thread>,
}

#[derive(Deserialize)]
struct Repository {
    id: Option<u64>,
    full_name: Option<String>,
    private: Option<bool>,
    default_branch: Option<String>,
}

#[derive(Deserialize)]
struct Thread {
    number: Option<u64>,
}

/// A body, with the room that it takes.
type Kept<'a> = (Vec<u8>, SemaphorePermit<'a>);

pub fn routes() -> Router<Arc<Services>> {
    Router::new().route("/webhooks/github", post(receive)).layer(Extension(Arc::new(Semaphore::new(MAX_KEPT_BYTES))))
}

async fn receive(
    State(services): State<Arc<Services>>,
    Extension(room): Extension<Arc<Semaphore>>,
    headers: HeaderMap,
    body: Body,
) -> Result<StatusCode> {
    let secret = services.settings.github.webhook_secret.as_ref();
    let secret = secret.ok_or_else(|| Error::not_found("webhooks are off; set `github.webhook_secret`"))?;
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let claimed = header("x-hub-signature-256").strip_prefix("sha256=").and_then(|digits| hex::decode(digits).ok());
    let Some(claimed) = claimed else { return Err(auth::refuse(body, unsigned()).await) };
    let is_form = header("content-type").starts_with("application/x-www-form-urlencoded");
    let max_bytes = MAX_PAYLOAD_MB * MB * if is_form { FORM_GROWTH } else { 1 };
    let mut signature = Context::with_key(&Key::new(HMAC_SHA256, secret.expose().as_bytes()));
    let kept = in_time(&services.settings.server, read(body, max_bytes, &mut signature, &room)).await?;
    if !bool::from(signature.sign().as_ref().ct_eq(&claimed[..])) {
        return Err(unsigned());
    }
    let payload = match kept {
        Some((bytes, _room)) => body::read(&services, &Arrival::now(Caller::operator()), bytes.into(), parse).await,
        None => Ok(Payload::default()),
    };
    // A full `cpu` gate must not lose the event.
    let payload = payload.or_else(|error| if error.is_outage() { Ok(Payload::default()) } else { Err(error) })?;
    let is_private = payload.repository.as_ref().is_none_or(|repo| repo.private != Some(false));
    services.watcher.hear(hints(header("x-github-event"), payload), is_private).await;
    Ok(StatusCode::ACCEPTED)
}

fn unsigned() -> Error {
    let detail = "`X-Hub-Signature-256` is missing or wrong; give GitHub the secret in `github.webhook_secret`";
    Error::new(Code::Unauthorized, detail)
}

async fn read<'a>(
    body: Body,
    max_bytes: u64,
    signature: &mut Context,
    room: &'a Semaphore,
) -> Result<Option<Kept<'a>>> {
    let too_large =
        || Error::new(Code::TooLarge, format!("the body is over the {MAX_PAYLOAD_MB} MB that GitHub sends"));
    if body.size_hint().lower() > max_bytes {
        return Err(too_large());
    }
    let (mut chunks, mut size, mut kept) =
        (body.into_data_stream(), 0, room.try_acquire_many(0).ok().map(|held| (Vec::new(), held)));
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Error::invalid("the request's body broke off"))?;
        size += chunk.len();
        if size as u64 > max_bytes {
            return Err(too_large());
        }
        signature.update(&chunk);
        kept = kept.and_then(|(mut bytes, mut held)| {
            held.merge(room.try_acquire_many(size.saturating_sub(SMALL_BYTES).min(chunk.len()) as u32).ok()?);
            bytes.extend_from_slice(&chunk);
            Some((bytes, held))
        });
    }
    Ok(kept)
}

/// GitHub's default is a form, with the JSON in its field `payload`.
fn parse(bytes: &[u8]) -> Result<Payload> {
    let parsed = match bytes.trim_ascii_start().starts_with(b"{") {
        true => json::parse(bytes),
        false => {
            let field = url::form_urlencoded::parse(bytes).find(|(name, _)| name == "payload");
            json::parse(field.map(|(_, text)| text).unwrap_or_default().as_bytes())
        }
    };
    match parsed {
        Err(json::JsonError::TooDense) => Ok(Payload::default()),
        parsed => parsed.map_err(|cause| Error::invalid(format!("the body is not a payload of GitHub's: {cause}"))),
    }
}

fn hints(event: &str, payload: Payload) -> Vec<Hint> {
    let Payload { git_ref, repository, repositories, repositories_removed, issue, pull_request, discussion } = payload;
    let news = if event == "push" {
        let branch = repository.as_ref().and_then(|repo| repo.default_branch.as_ref());
        let is_other = git_ref.zip(branch).is_some_and(|(git_ref, branch)| git_ref != format!("refs/heads/{branch}"));
        News::Push { is_to_default_branch: !is_other }
    } else if THREAD_EVENTS.contains(&event) {
        News::Threads(issue.or(pull_request).or(discussion).and_then(|thread| thread.number))
    } else if ACCESS_EVENTS.contains(&event) {
        News::Access
    } else {
        return Vec::new();
    };
    let repos = repository.into_iter().chain([repositories, repositories_removed].into_iter().flatten().flatten());
    let hints: Vec<_> = repos.take(MAX_REPOS).map(|repo| Hint { news, id: repo.id, name: repo.full_name }).collect();
    if hints.is_empty() { vec![Hint { news, id: None, name: None }] } else { hints }
}
