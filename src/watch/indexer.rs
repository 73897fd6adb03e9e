//! Brings each watched repository to the commit that the table has for it, a few at a time.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Inner;
use crate::catalog::{Origin, Table, WatchedRepo};
use crate::github::{Content, Proof};
use crate::index::Begun;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;
use crate::snapshot::EntryKind;

const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A repository is `failed` when an outage has stopped it this many times in a row.
const MAX_QUIET_FAILURES: u32 = 3;
const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// Failed tries take at most one part in this many of the time.
const WASTE: u32 = 10;

/// Each is paused by itself, when its part of the quota is spent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lane {
    Change,
    First,
}

/// How the last try for a repository went.
#[derive(Clone, Copy)]
struct Tried {
    /// The repository's count of them then. `None` if it was gone.
    changes: Option<u64>,
    failures: u32,
    retry_at: Option<Instant>,
    /// Not even for a change.
    not_before: Instant,
}

struct Task {
    id: u64,
    /// `None` if it is gone.
    repo: Option<Arc<WatchedRepo>>,
    lane: Lane,
    began: Instant,
}

struct Schedule {
    tried: HashMap<u64, Tried>,
    running: HashMap<tokio::task::Id, Task>,
    paused_until: [Instant; 2],
    max_first: usize,
}

impl Schedule {
    /// One more may run than `max_first`, so that a push never waits for the first indexing of others.
    fn next(&self, table: &Table) -> Option<Task> {
        let (began, firsts) = (Instant::now(), self.running.values().filter(|task| task.lane == Lane::First).count());
        if self.running.len() > self.max_first {
            return None;
        }
        let lane = |repo: Option<&Arc<WatchedRepo>>| {
            if repo.is_some_and(|repo| repo.commit.is_none()) { Lane::First } else { Lane::Change }
        };
        let is_due = |&(id, repo): &(u64, Option<&Arc<WatchedRepo>>)| {
            let is_wanted = self.tried.get(&id).is_none_or(|tried| {
                let has_changed = tried.changes != repo.map(|repo| repo.changes);
                tried.not_before <= began && (has_changed || tried.retry_at.is_some_and(|at| at <= began))
            });
            let has_room = self.paused_until[lane(repo) as usize] <= began
                && (lane(repo) == Lane::Change || firsts < self.max_first);
            is_wanted && (has_room || repo.is_none()) && self.running.values().all(|task| task.id != id)
        };
        let all = table.gone.iter().map(|id| (*id, None)).chain(table.all().map(|repo| (repo.id, Some(repo))));
        // What has waited longest goes first. Of new repositories, the busiest are the likeliest to be asked about.
        let (id, repo) = all.filter(is_due).min_by_key(|(id, repo)| {
            let (failures, pushed_at) =
                (self.tried.get(id).map(|it| it.failures), repo.and_then(|it| it.facts.listed.pushed_at));
            (lane(*repo) as usize, failures, repo.map(|repo| repo.behind_since), std::cmp::Reverse(pushed_at))
        })?;
        Some(Task { id, repo: repo.cloned(), lane: lane(repo), began })
    }

    /// Gives how often it has failed in a row.
    fn note(&mut self, Task { id, repo, lane, began }: &Task, result: &Result<bool>) -> u32 {
        let (now, changes) = (Instant::now(), repo.as_ref().map(|repo| repo.changes));
        let earlier = self.tried.get(id).map_or(0, |tried| tried.failures);
        let (wasted, doubled) = ((began.elapsed() * WASTE).min(MAX_WAIT), Duration::from_secs(1 << earlier.min(12)));
        let (failures, wait) = match result {
            Ok(true) => (0, None),
            // Some of its files could not be fetched.
            Ok(false) => (earlier + 1, Some((10 * doubled).min(MAX_WAIT))),
            Err(error) if is_a_pause(error) => {
                self.paused_until[*lane as usize] = now + error.retry_after.unwrap_or(doubled).min(MAX_OUTAGE_WAIT);
                (earlier, Some(LOOK_AGAIN))
            }
            // Another replica is at work on it.
            Err(error) if error.code == Code::Indexing && error.retry_after.is_some() => (0, error.retry_after),
            Err(error) if is_passing(error) => (earlier + 1, Some(doubled.min(MAX_OUTAGE_WAIT).max(wasted))),
            // Only a push mends these, or room on the disk.
            Err(error) if error.is_empty || error.code == Code::TooLarge => (earlier + 1, None),
            Err(error) => (earlier + 1, Some(error.retry_after.unwrap_or(10 * doubled).min(MAX_WAIT))),
        };
        let is_too_large = result.as_ref().is_err_and(|error| error.code == Code::TooLarge);
        let not_before = if is_too_large { now + wasted * earlier.min(24) } else { now };
        self.tried.insert(*id, Tried { changes, failures, retry_at: wait.map(|wait| now + wait), not_before });
        failures
    }
}

impl Inner {
    pub(super) async fn keep_indexing(self: Arc<Self>) {
        let (watched, is_pinning) = (self.watched.clone(), self.followers.need_snapshots());
        if let Err(error) = self.catalog.keep_pins(move |id| is_pinning && watched.table().get(id).is_some()).await {
            tracing::warn!(%error, "could not release the snapshots that are no longer watched");
        }
        let (tried, running) = Default::default();
        let max_first = self.settings.snapshot.max_concurrent;
        let mut schedule = Schedule { tried, running, paused_until: [Instant::now(); 2], max_first };
        let (mut tasks, mut table) = (JoinSet::new(), self.watched.changes());
        loop {
            while let Some(task) = { schedule.next(&table.borrow_and_update()) } {
                let handle = tasks.spawn(self.clone().run(task.id, task.repo.clone(), task.lane));
                schedule.running.insert(handle.id(), task);
            }
            let ended = tokio::select! {
                Some(ended) = tasks.join_next_with_id() => ended,
                _ = table.changed() => continue,
                () = sleep(LOOK_AGAIN) => continue,
            };
            let (id, result) =
                ended.unwrap_or_else(|it| (it.id(), Err(Error::internal("index a repository", "it panicked"))));
            let Some(task) = schedule.running.remove(&id) else { continue };
            let is_new = schedule.tried.get(&task.id).is_none_or(|tried| tried.changes.is_none());
            let failures = schedule.note(&task, &result);
            match (task.repo, result) {
                (None, Ok(_)) => self.after_removal(task.id, &mut schedule),
                (None, Err(error)) => tracing::warn!(%error, "could not delete what is kept of a repository"),
                (Some(repo), result) => {
                    if let Some(error) =
                        result.err().filter(|it| !is_a_pause(it) && (!is_passing(it) || failures >= MAX_QUIET_FAILURES))
                    {
                        self.note_failure(&repo, error);
                    }
                    if is_new {
                        self.followers.threads_moved(&repo, None);
                    }
                }
            }
        }
    }

    /// Whether all of it is done.
    async fn run(self: Arc<Self>, id: u64, repo: Option<Arc<WatchedRepo>>, lane: Lane) -> Result<bool> {
        // Longer than a build, so that one which runs out of time can say so.
        let limit = 2 * self.build_time();
        let cx = if lane == Lane::First { self.background.first(limit) } else { self.background.change(limit) };
        let Some(repo) = repo else {
            self.catalog.unpin(id).await?;
            return self.followers.gone(&cx, id).await.map(|()| true);
        };
        let commit = self.head(&cx, &repo).await?;
        let (files, is_whole) = match self.followers.index.begin(&cx, repo.watching(&commit)).await? {
            Begun::Held(files) => (files, true),
            Begun::Needed(update) => {
                let snapshot = match self.followers.need_snapshots() {
                    true => self.catalog.pin(&cx, repo.readable(), &repo.target, &commit).await?,
                    false => {
                        self.catalog
                            .snapshot(&cx, &Origin::GitHub { repo: repo.readable(), commit: commit.clone() })
                            .await?
                    }
                };
                self.followers.at_snapshot(&cx, update, &snapshot).await?;
                (
                    snapshot.entries().len(),
                    snapshot.is_listed() && !snapshot.left_out().contains_key(&EntryKind::Unavailable),
                )
            }
        };
        tracing::debug!(repo = repo.full_name, commit, "indexed");
        let note = |repo: &mut WatchedRepo| (repo.commit, repo.files, repo.failure) = (Some(commit), files, None);
        self.watched.change(|table| table.update(id, note));
        Ok(is_whole)
    }

    async fn head(&self, cx: &RequestContext, repo: &WatchedRepo) -> Result<String> {
        if let Some(head) = &repo.facts.head {
            return Ok(head.clone());
        }
        if repo.facts.inspection.as_ref().is_some_and(|it| it.proofs.of(Content::Code) == Proof::Refused) {
            let detail = format!("GitHub shows no code of {}; the token needs read access to Contents", repo.full_name);
            return Err(Error::new(Code::PermissionDenied, detail));
        }
        self.github.doubt(Some(&repo.full_name));
        let at = SystemTime::now();
        let head = self.github.repos.resolve(cx, repo, &repo.target).await?.commit;
        let note = |now: &mut WatchedRepo| {
            if now.changes == repo.changes {
                (now.facts.head, now.facts.read_at) = (Some(head.clone()), at);
            }
        };
        self.watched.change(|table| table.update(repo.id, note));
        Ok(head)
    }

    /// What was indexed is still served, unless GitHub now refuses it or no longer has it.
    fn note_failure(&self, repo: &WatchedRepo, error: Error) {
        if repo.failure.as_ref().is_none_or(|old| old.code != error.code) {
            tracing::warn!(repo = repo.full_name, %error, "cannot index a watched repository");
        }
        let note = |repo: &mut WatchedRepo| {
            if matches!(error.code, Code::NotFound | Code::PermissionDenied) && repo.facts.head.is_none() {
                (repo.commit, repo.files) = (None, 0);
            }
            repo.failure = Some(error);
        };
        self.watched.change(|table| table.update(repo.id, note));
    }

    /// Its room may let another in.
    fn after_removal(&self, id: u64, schedule: &mut Schedule) {
        schedule.tried.remove(&id);
        self.watched.change(|table| {
            table.gone.remove(&id);
            let lacks_room =
                |error: &Error| error.code == Code::TooLarge && error.detail.contains("`cache.max_disk_mb`");
            for repo in table.all().filter(|repo| repo.failure.as_ref().is_some_and(lacks_room)) {
                schedule.tried.entry(repo.id).and_modify(|tried| tried.retry_at = Some(tried.not_before));
            }
        });
    }
}

/// It says nothing about the repository.
fn is_a_pause(error: &Error) -> bool {
    matches!(error.code, Code::RateLimited | Code::Overloaded)
}

fn is_passing(error: &Error) -> bool {
    error.is_outage() || matches!(error.code, Code::Internal | Code::Indexing | Code::Draining)
}
