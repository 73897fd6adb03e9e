//! One watched repository: what GitHub last said of it, and how far its indexing has come.

use std::time::{Instant, SystemTime};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::github::{Content, Inspection, Listed, Proofs, Readable, Repository, Revision, Target};
use crate::index::Watching;
use crate::report::{Code, Error, Gap, Reason};
use crate::text::Masked;

/// It never changes: the table puts a new one in its place. It derefs to its id, name and privacy.
#[derive(Debug, Clone)]
pub struct WatchedRepo {
    pub facts: Facts,
    /// The branch that it follows.
    pub target: Target,
    /// The one that is indexed.
    pub commit: Option<String>,
    pub files: usize,
    /// How many are indexed, once all are.
    pub threads: Option<usize>,
    /// Why its code cannot be indexed.
    pub failure: Option<Error>,
    pub thread_failure: Option<Error>,
    /// When it came into the table.
    pub since: Instant,
    /// Counts the changes that indexing has to follow.
    pub changes: u64,
    /// When its branch was first known to have left `commit`.
    pub behind_since: Option<SystemTime>,
    /// When an event last said that it may have been hidden.
    pub doubted_at: Option<SystemTime>,
}

/// What GitHub has told the service's identity. Each time is that at which the call began.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Facts {
    pub listed: Listed,
    /// Its name in `repos`, which may be a former one.
    pub named_as: Option<String>,
    /// The last listing lacked it, though it is there.
    pub is_unlisted: bool,
    /// Where its branch points, if that is known.
    pub head: Option<String>,
    pub inspection: Option<Inspection>,
    pub checked_at: SystemTime,
    /// When `head` was read, or ceased to be known.
    pub read_at: SystemTime,
    /// When the inspection's proofs were last found to hold.
    pub proved_at: SystemTime,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RepoState)]
pub enum State {
    /// Its code and its threads are searchable.
    Ready,
    Indexing,
    Failed,
}

impl WatchedRepo {
    pub fn new(facts: Facts, target: Target) -> Self {
        let (commit, files, threads, failure, thread_failure, changes, behind_since, doubted_at) = Default::default();
        let since = Instant::now();
        Self {
            facts,
            target,
            since,
            commit,
            files,
            threads,
            failure,
            thread_failure,
            changes,
            behind_since,
            doubted_at,
        }
    }

    pub fn description(&self) -> Masked {
        Masked::new(self.facts.listed.description.as_deref().unwrap_or_default())
    }

    /// For background work, and for a caller who has this repository from `covered`, for its code.
    pub fn readable(&self) -> Readable {
        Readable::watched(self.facts.listed.repo.clone())
    }

    /// As the index should have it.
    pub fn watching(&self, commit: &str) -> Watching {
        let name = self.full_name.rsplit('/').next().unwrap_or_default();
        let about = Masked::join([Masked::new(name), self.description()], " ");
        Watching { repo: self.id, commit: commit.into(), about, as_of: self.facts.read_at.max(self.facts.checked_at) }
    }

    pub fn state(&self) -> State {
        // A spent quota or a failing GitHub only delays its threads.
        match (&self.failure, self.thread_failure.as_ref().filter(|error| !error.is_outage())) {
            (None, None) if self.commit.is_some() && self.threads.is_some() => State::Ready,
            (None, None) => State::Indexing,
            _ => State::Failed,
        }
    }

    /// It has no commit, so a search misses nothing in it.
    pub(super) fn is_empty(&self) -> bool {
        self.commit.is_none() && self.facts.head.is_none() && self.failure.as_ref().is_some_and(|error| error.is_empty)
    }

    pub(super) fn is_indexed(&self, content: Content) -> bool {
        if content == Content::Code { self.commit.is_some() } else { self.threads.is_some() }
    }

    /// What a search of the index would miss here.
    pub fn gap(&self, content: Content) -> Option<Gap> {
        let (name, is_code) = (&self.full_name, content == Content::Code);
        let gap = match (self.is_indexed(content), if is_code { &self.failure } else { &self.thread_failure }) {
            (false, Some(error)) => Gap::from(error),
            (false, None) => Gap::new(Code::Indexing, format!("`{name}` is still being indexed; ask again shortly")),
            (true, Some(error)) => Gap::new(Reason::Stale, format!("{name} was read as last indexed, because {error}")),
            (true, None) if is_code && self.behind_since.is_some() => {
                Gap::new(Reason::Stale, format!("{name} was read as last indexed, because a push is not indexed yet"))
            }
            (true, None) => return None,
        };
        Some(gap.in_repo(name))
    }

    /// Of the service's identity.
    pub(super) fn proofs(&self) -> Option<Proofs> {
        if self.private { Some(self.facts.inspection.as_ref()?.proofs.of_the_fetcher()) } else { Some(Proofs::PUBLIC) }
    }

    /// Since when GitHub has not been asked whether the service may read it.
    pub(super) fn confirmed_at(&self) -> SystemTime {
        if self.private { self.facts.checked_at.min(self.facts.proved_at) } else { self.facts.checked_at }
    }

    pub fn is_doubted(&self) -> bool {
        self.doubted_at.is_some_and(|doubted_at| doubted_at >= self.confirmed_at())
    }

    /// `commit` as the meaning of `target`, if that is the followed branch or the commit itself.
    pub(super) fn revision(&self, target: &Target, commit: &str) -> Option<Revision> {
        let branch = match &self.target {
            Target::DefaultBranch => self.facts.listed.default_branch.as_ref(),
            Target::Ref(name) => Some(name),
            _ => None,
        };
        let is_ours = |git_ref: &String| git_ref == commit || Some(git_ref) == branch;
        let path = match target {
            Target::DefaultBranch if self.target == *target => String::new(),
            Target::Ref(name) if is_ours(name) => String::new(),
            Target::RefAndPath { segments, .. } if is_ours(&segments[0]) => segments[1..].join("/"),
            _ => return None,
        };
        Some(Revision { repo: self.readable(), commit: commit.into(), path })
    }
}

impl std::ops::Deref for WatchedRepo {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.facts.listed.repo
    }
}

impl State {
    pub const ALL: [Self; 3] = [Self::Ready, Self::Indexing, Self::Failed];
}

impl std::fmt::Display for State {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(["ready", "indexing", "failed"][*self as usize])
    }
}
