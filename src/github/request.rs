//! A description of one call: what to send, how to read the reply, and how long to believe it.

use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Repository;
use super::identity::Bucket;

#[derive(Clone)]
pub struct Request {
    pub(super) segments: Vec<String>,
    pub(super) query: Vec<(&'static str, String)>,
    pub(super) accept: &'static str,
    pub(super) graphql: Option<Bytes>,
    pub(super) bucket: Bucket,
    pub(super) keep: Keep,
    pub(super) privacy: Privacy,
    /// Checks a successful body, and gives what is worth keeping of it. `None` makes the attempt a failure.
    pub(super) read: fn(Bytes) -> Option<Bytes>,
    pub(super) reader: &'static str,
    /// A 302 is the answer, not something to follow.
    pub(super) wants_link: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Keep {
    /// For the asking identity: trusted for `github.freshness_secs`, then checked by ETag.
    WhileFresh,
    /// As `WhileFresh`, but what is cached now is checked first.
    Recheck,
    /// Named by SHA, so good for everybody who passes this repository's access check.
    ForGood {
        repo_id: u64,
    },
    Not,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Privacy {
    Public,
    Private,
    /// Private if the reply marks any repository so.
    AsMarked,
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
            keep: Keep::WhileFresh,
            privacy: Privacy::Private,
            read: Some,
            reader: "",
            wants_link: false,
        }
    }

    /// `GET /repos/{owner}/{name}/{segments}`.
    pub fn under<'a>(repo: &'a Repository, segments: impl IntoIterator<Item = &'a str>) -> Self {
        Self::rest(["repos"].into_iter().chain(repo.full_name.split('/')).chain(segments)).about(repo)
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

    /// Says that the reply holds nothing but this repository's content, so it may be shared if that is public.
    pub fn about(self, repo: &Repository) -> Self {
        Self { privacy: if repo.private { Privacy::Private } else { Privacy::Public }, ..self }
    }

    /// Says that the reply can never change, because the request names everything by SHA.
    pub fn immutable(self, repo: &Repository) -> Self {
        Self { keep: Keep::ForGood { repo_id: repo.id }, ..self }
    }

    /// Asks GitHub even if a cached reply is still fresh.
    pub fn recheck(self, recheck: bool) -> Self {
        if recheck && self.keep == Keep::WhileFresh { Self { keep: Keep::Recheck, ..self } } else { self }
    }

    pub(super) fn uncached(self) -> Self {
        Self { keep: Keep::Not, ..self }
    }

    /// For a reply that carries `private` or `isPrivate` for each repository in it.
    pub fn marks_privacy(self) -> Self {
        Self { privacy: Privacy::AsMarked, ..self }
    }

    /// Only the fields of `T` are kept, which is a small part of what GitHub sends.
    pub(super) fn reading<T: Serialize + DeserializeOwned>(self) -> Self {
        let read = |body: Bytes| Some(serde_json::to_vec(&serde_json::from_slice::<T>(&body).ok()?).ok()?.into());
        Self { read, reader: std::any::type_name::<T>(), ..self }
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
