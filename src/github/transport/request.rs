//! A description of one call: what to send, and how long and for whom to believe the reply.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use url::Url;

use crate::github::repository::{Readable, Repository, Visibility};

pub(super) const API_VERSION: (&str, &str) = ("x-github-api-version", "2022-11-28");
/// The media type for a file's bytes.
pub const RAW: &str = "application/vnd.github.raw+json";

#[derive(Clone)]
pub struct Request {
    pub(super) segments: Vec<String>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) accept: &'static str,
    pub(super) graphql: Option<Bytes>,
    pub(super) bucket: Bucket,
    pub(super) points: usize,
    pub(super) keep: Keep,
    pub(super) visibility: Visibility,
    pub(super) wants_link: bool,
    pub(super) conceals_barring: bool,
    pub(super) is_anonymous: bool,
}

/// What GitHub meters apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bucket {
    Core,
    Search,
    CodeSearch,
    GraphQl,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// For the asking identity: trusted for `github.freshness_secs`, then checked by ETag.
    WhileFresh,
    /// As `WhileFresh`, but what is cached now is checked first.
    Recheck,
    /// Named by SHA, so good for everybody who may read this repository's code.
    ForGood {
        repo_id: u64,
    },
    Not,
}

/// How much a successful reply holds of what was asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Completeness {
    Whole,
    /// All that this identity may have.
    AllAllowed,
    /// The next call may do better, so it is not kept.
    Cut,
}

/// Checks a successful body. `None` makes the attempt a failure.
#[derive(Clone)]
pub(super) struct Reader {
    /// What is kept depends on the reader, so two readers of one address do not share an entry.
    pub name: &'static str,
    pub read: Arc<dyn Fn(Bytes) -> Option<Read> + Send + Sync>,
}

/// What is worth keeping of a body.
pub(super) struct Read {
    pub body: Bytes,
    pub visibility: Visibility,
    pub completeness: Completeness,
}

impl Bucket {
    pub const ALL: [Self; 4] = [Self::Core, Self::Search, Self::CodeSearch, Self::GraphQl];

    /// GitHub's name for it.
    pub fn name(self) -> &'static str {
        ["core", "search", "code_search", "graphql"][self as usize]
    }
}

impl Request {
    /// `GET /{segments}`. Each is escaped, so a caller's text cannot leave its place in the path.
    pub fn rest<'a>(segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            segments: segments.into_iter().map(Into::into).collect(),
            query: Vec::new(),
            accept: "application/vnd.github+json",
            graphql: None,
            bucket: Bucket::Core,
            points: 1,
            keep: Keep::WhileFresh,
            visibility: Visibility::Private,
            wants_link: false,
            conceals_barring: false,
            is_anonymous: false,
        }
    }

    /// `GET /repos/{owner}/{name}/{segments}`.
    pub fn under<'a>(repo: &'a Repository, segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::named(&repo.full_name, segments).visibility(repo.visibility())
    }

    /// The same, for a repository of which only the name is known.
    pub fn named<'a>(repo: &'a str, segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::rest(["repos"].into_iter().chain(repo.split('/')).chain(segments))
    }

    /// Callers' text goes in `variables`, never in `query`.
    pub fn graphql(query: &str, variables: Value) -> Self {
        let body = json!({"query": query, "variables": variables}).to_string();
        Self { graphql: Some(body.into()), bucket: Bucket::GraphQl, ..Self::rest([]) }
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn bucket(self, bucket: Bucket) -> Self {
        Self { bucket, ..self }
    }

    /// For a GraphQL query of more than one point, so that a share of the quota counts all of them.
    pub fn costing(self, points: usize) -> Self {
        Self { points, ..self }
    }

    pub fn visibility(self, visibility: Visibility) -> Self {
        Self { visibility, ..self }
    }

    /// Says that the reply can never change, because the request names everything by SHA. It is then kept for everybody.
    pub fn immutable(self, repo: &Readable) -> Self {
        Self { keep: Keep::ForGood { repo_id: repo.id }, ..self }
    }

    /// Asks GitHub even if a cached reply is still fresh.
    pub fn recheck(self, recheck: bool) -> Self {
        if recheck && self.keep == Keep::WhileFresh { Self { keep: Keep::Recheck, ..self } } else { self }
    }

    pub fn uncached(self) -> Self {
        Self { keep: Keep::Not, ..self }
    }

    /// A 302 is the answer, not something to follow.
    pub fn for_link(self) -> Self {
        Self { wants_link: true, ..self.uncached() }
    }

    /// An organization's refusal of the token tells that something exists. Concealed, it is `NotFound`.
    pub fn concealing_barring(self, conceals_barring: bool) -> Self {
        Self { conceals_barring, ..self }
    }

    pub fn anonymous(self, is_anonymous: bool) -> Self {
        Self { is_anonymous, ..self }
    }

    /// The name of the repository that it is under, in lower case.
    pub(super) fn repo(&self) -> Option<String> {
        let [route, owner, name, ..] = &self.segments[..] else { return None };
        (route == "repos").then(|| format!("{owner}/{name}").to_lowercase())
    }

    /// The permission that a fine-grained token or an App needs for it, as GitHub's settings page names it.
    pub(super) fn permission(&self) -> Option<&'static str> {
        let segments: Vec<_> = self.segments.iter().map(String::as_str).collect();
        let ["repos", _, _, route @ ..] = &segments[..] else { return None };
        Some(match route {
            [] => "Metadata",
            ["issues", ..] => "Issues",
            ["pulls", ..] => "Pull requests",
            ["commits", _, "check-runs"] => "Checks",
            ["commits", _, "status"] => "Commit statuses",
            _ => "Contents",
        })
    }

    pub(super) fn is_for_one_identity(&self) -> bool {
        matches!(self.keep, Keep::WhileFresh | Keep::Recheck)
    }

    pub(super) fn keep_for(&self, freshness: Duration) -> Duration {
        const DAY: Duration = Duration::from_secs(24 * 3600);
        match self.keep {
            Keep::Not => Duration::ZERO,
            Keep::ForGood { .. } => DAY,
            // Only the core API has ETags that make an old reply worth keeping.
            _ if self.bucket == Bucket::Core => DAY,
            _ => freshness,
        }
    }
}

/// Appends escaped path segments.
pub(super) fn join<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}
