//! One watched repository: what GitHub last said of it, and how far its indexing has come.

use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::github::{Content, Inspection, Listed, Proof, Proofs, Readable, Repository, Revision, Target};
use crate::index::Watching;
use crate::report::{Code, Error, Gap, Reason};
use crate::text::Masked;

/// Of a thread that an event has named. Telling of it sooner would tell of events in kinds that the caller may not see.
const USUAL_READING: Duration = Duration::from_secs(1);

/// It never changes: the table puts a new one in its place. It derefs to its id, name and privacy.
#[derive(Debug, Clone)]
pub struct WatchedRepo {
    pub facts: Facts,
    /// The branch that it follows.
    pub target: Target,
    /// The one that is indexed.
    pub commit: Option<String>,
    pub files: usize,
    /// Why its code cannot be indexed.
    pub failure: Option<Error>,
    /// For each kind, because each takes a permission of its own.
    pub threads: [ThreadProgress; 3],
    /// When it came into the table.
    pub since: Instant,
    /// Counts the changes that indexing has to follow.
    pub changes: u64,
    /// When its branch was first known to have left `commit`.
    pub behind_since: Option<SystemTime>,
    /// When an event last said that it may have been hidden.
    pub doubted_at: Option<SystemTime>,
}

/// How far one kind of a repository's threads has come.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ThreadProgress {
    /// How many are indexed, once all are.
    pub count: Option<usize>,
    /// Why changes cannot be read.
    pub change_failure: Option<Error>,
    /// Why the reading of all of them does not get on.
    pub sweep_failure: Option<Error>,
    /// When an event told of a change that has not been read yet.
    pub heard_at: Option<Instant>,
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

impl Facts {
    pub fn id(&self) -> u64 {
        self.listed.repo.id
    }
}

impl WatchedRepo {
    pub fn new(facts: Facts, target: Target) -> Self {
        let (commit, files, threads, failure, changes, behind_since, doubted_at) = Default::default();
        Self {
            facts,
            target,
            since: Instant::now(),
            commit,
            files,
            threads,
            failure,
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

    /// Of the parts that `proofs` show. So it is with the next two: a hidden part changes nothing.
    pub fn state(&self, proofs: Proofs) -> State {
        // A spent quota or a failing GitHub only delays its threads.
        let has_failed = self.thread_failures(proofs).any(|(_, error)| !error.is_outage());
        if has_failed || self.code_failure(proofs).is_some() {
            return State::Failed;
        }
        let is_whole = Content::ALL.into_iter().all(|content| !proofs.shows(content) || self.is_indexed(content));
        if is_whole { State::Ready } else { State::Indexing }
    }

    /// Why it has failed, is waiting, or is behind.
    pub fn trouble(&self, proofs: Proofs, is_overdue: bool) -> Option<Gap> {
        let stopping = self.thread_failures(proofs).find(|(kind, error)| !self.is_indexed(*kind) || !error.is_outage());
        let failure = self.code_failure(proofs).as_ref().or(stopping.map(|(_, error)| error)).map(Gap::from);
        let is_behind = is_overdue
            || self.thread_failures(proofs).next().is_some()
            || (proofs.shows(Content::Code) && self.behind_since.is_some());
        failure.or_else(|| is_behind.then(|| Gap::new(Reason::Stale, "its newest changes may not be indexed yet")))
    }

    /// Once all are indexed.
    pub fn thread_count(&self, proofs: Proofs) -> Option<usize> {
        let shown = Content::THREADS.into_iter().zip(&self.threads).filter(|(kind, _)| proofs.shows(*kind));
        shown.map(|(_, progress)| progress.count).sum()
    }

    fn code_failure(&self, proofs: Proofs) -> Option<Error> {
        let failure = self.failure.clone().filter(|error| match proofs.of(Content::Code) {
            Proof::Shown => true,
            Proof::Nothing => error.is_empty,
            Proof::Refused => error.code == Code::PermissionDenied,
        });
        let refused = || Error::new(Code::PermissionDenied, format!("GitHub shows nothing of {}", self.full_name));
        failure.or_else(|| (!proofs.shows_anything()).then(refused))
    }

    fn thread_failures(&self, proofs: Proofs) -> impl Iterator<Item = (Content, &Error)> {
        let shown = Content::THREADS.into_iter().filter(move |kind| proofs.shows(*kind));
        shown.filter_map(|kind| Some((kind, self.failure_of(kind)?)))
    }

    fn failure_of(&self, content: Content) -> Option<&Error> {
        let Some(threads) = self.threads_of(content) else { return self.failure.as_ref() };
        threads.change_failure.as_ref().or(threads.sweep_failure.as_ref())
    }

    /// `None` for code.
    fn threads_of(&self, content: Content) -> Option<&ThreadProgress> {
        Content::THREADS.iter().position(|kind| *kind == content).map(|kind| &self.threads[kind])
    }

    /// It has no commit, so a search misses nothing in it.
    pub(super) fn is_empty(&self) -> bool {
        self.commit.is_none() && self.facts.head.is_none() && self.failure.as_ref().is_some_and(|error| error.is_empty)
    }

    /// Whether it has something in a part that was known to be empty.
    pub(super) fn has_first_since(&self, old: &Self) -> bool {
        (old.is_empty() && !self.is_empty())
            || self.threads.iter().zip(&old.threads).any(|(now, old)| old.count == Some(0) && now.count > Some(0))
    }

    pub(super) fn is_indexed(&self, content: Content) -> bool {
        self.threads_of(content).map_or(self.commit.is_some(), |threads| threads.count.is_some())
    }

    /// What a search of the index would miss here.
    pub fn gap(&self, content: Content) -> Option<Gap> {
        let (name, is_code) = (&self.full_name, content == Content::Code);
        let gap = match (self.is_indexed(content), self.failure_of(content)) {
            (false, Some(error)) => Gap::from(error),
            (false, None) => Gap::new(Code::Indexing, format!("`{name}` is still being indexed; ask again shortly")),
            (true, Some(error)) => Gap::new(Reason::Stale, format!("{name} was read as last indexed, because {error}")),
            (true, None) if is_code && self.behind_since.is_some() => {
                Gap::new(Reason::Stale, format!("{name} was read as last indexed, because a push is not indexed yet"))
            }
            (true, None) if self.threads_of(content)?.heard_at?.elapsed() > USUAL_READING => {
                Gap::new(Reason::Stale, format!("{name} was read as last indexed, because a change is not indexed yet"))
            }
            (true, None) => return None,
        };
        Some(gap.in_repo(name))
    }

    /// Of the service's identity.
    pub fn proofs(&self) -> Option<Proofs> {
        let proofs =
            if self.private { self.facts.inspection.as_ref()?.proofs.of_the_fetcher() } else { Proofs::PUBLIC };
        Some(self.switched_on(proofs))
    }

    pub(super) fn switched_on(&self, proofs: Proofs) -> Proofs {
        proofs.within(self.facts.listed.features)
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
