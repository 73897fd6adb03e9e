//! Which repository the indexer takes next, and when it tries one again.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::catalog::{Table, WatchedRepo};
use crate::report::{Code, Error, Result};

pub const MAX_OUTAGE_WAIT: Duration = Duration::from_secs(60);
const MAX_WAIT: Duration = Duration::from_secs(3600);
/// Failed tries take at most one part in this many of the time.
const WASTE: u32 = 10;

/// Each is paused by itself, when its part of the quota is spent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    Change,
    First,
}

/// When a repository came into the table, and its count of changes. `None` if it is gone.
type Version = Option<(std::time::Instant, u64)>;

/// How the last try for a repository went.
#[derive(Clone, Copy)]
struct Tried {
    version: Version,
    failures: u32,
    retry_at: Option<Instant>,
    /// Not even for a change.
    not_before: Instant,
}

pub struct Task {
    pub id: u64,
    /// `None` if it is gone.
    pub repo: Option<Arc<WatchedRepo>>,
    pub lane: Lane,
    began: Instant,
}

pub struct Schedule {
    tried: HashMap<u64, Tried>,
    pub running: HashMap<tokio::task::Id, Task>,
    paused_until: [Instant; 2],
    max_first: usize,
    /// When a repository last gave up its room.
    freed_at: Option<Instant>,
}

impl Schedule {
    pub fn new(max_first: usize) -> Self {
        Self {
            tried: HashMap::new(),
            running: HashMap::new(),
            paused_until: [Instant::now(); 2],
            max_first,
            freed_at: None,
        }
    }

    pub fn is_first_try(&self, repo: &WatchedRepo) -> bool {
        self.tried.get(&repo.id).and_then(|tried| tried.version).is_none_or(|(since, _)| since != repo.since)
    }

    /// For a repository of which nothing is left. Its room may let another in.
    pub fn forget(&mut self, id: u64, table: &Table) {
        self.tried.remove(&id);
        self.freed_at = Some(Instant::now());
        for repo in table.all().filter(|repo| repo.failure.as_ref().is_some_and(lacks_room)) {
            self.tried.entry(repo.id).and_modify(|tried| tried.retry_at = Some(tried.not_before));
        }
    }

    /// One more may run than `max_first`, so that a push never waits for the first indexing of others.
    pub fn next(&self, table: &Table) -> Option<Task> {
        let (began, firsts) = (Instant::now(), self.running.values().filter(|task| task.lane == Lane::First).count());
        if self.running.len() > self.max_first {
            return None;
        }
        let lane = |repo: Option<&Arc<WatchedRepo>>| {
            if repo.is_some_and(|repo| repo.commit.is_none()) { Lane::First } else { Lane::Change }
        };
        let is_due = |&(id, repo): &(u64, Option<&Arc<WatchedRepo>>)| {
            let is_wanted = self.tried.get(&id).is_none_or(|tried| {
                let has_changed = tried.version != version(repo);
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
            (lane(*repo) as usize, failures, repo.map(|repo| repo.behind_since), Reverse(pushed_at))
        })?;
        Some(Task { id, repo: repo.cloned(), lane: lane(repo), began })
    }

    /// Gives how often it has failed in a row.
    pub fn note(&mut self, Task { id, repo, lane, began }: &Task, result: &Result<bool>) -> u32 {
        let (now, version) = (Instant::now(), version(repo.as_ref()));
        let earlier = self.tried.get(id).map_or(0, |tried| tried.failures);
        let (wasted, doubled) = ((began.elapsed() * WASTE).min(MAX_WAIT), Duration::from_secs(1 << earlier.min(12)));
        let (failures, wait) = match result {
            Ok(true) => (0, None),
            // Some of its files could not be fetched.
            Ok(false) => (earlier + 1, Some((10 * doubled).min(MAX_WAIT))),
            Err(error) if is_a_pause(error) => {
                self.paused_until[*lane as usize] = now + error.retry_after.unwrap_or(doubled).min(MAX_OUTAGE_WAIT);
                (earlier, Some(Duration::ZERO))
            }
            // Somebody else is at work on it.
            Err(error) if error.code == Code::Indexing && error.retry_after.is_some() => (0, error.retry_after),
            Err(error) if is_passing(error) => (earlier + 1, Some(doubled.min(MAX_OUTAGE_WAIT).max(wasted))),
            Err(error) if lacks_room(error) && self.freed_at >= Some(*began) => (earlier, Some(Duration::ZERO)),
            // Only a push mends these, or room on the disk.
            Err(error) if error.is_empty || error.code == Code::TooLarge => (earlier + 1, None),
            Err(error) => (earlier + 1, Some(error.retry_after.unwrap_or(10 * doubled).min(MAX_WAIT))),
        };
        let is_too_large = result.as_ref().is_err_and(|error| error.code == Code::TooLarge);
        let not_before = if is_too_large { now + wasted * earlier.min(24) } else { now };
        self.tried.insert(*id, Tried { version, failures, retry_at: wait.map(|wait| now + wait), not_before });
        failures
    }
}

fn version(repo: Option<&Arc<WatchedRepo>>) -> Version {
    repo.map(|repo| (repo.since, repo.changes))
}

/// It says nothing about the repository.
pub fn is_a_pause(error: &Error) -> bool {
    matches!(error.code, Code::RateLimited | Code::Overloaded)
}

pub fn lacks_room(error: &Error) -> bool {
    error.code == Code::TooLarge && error.detail.contains("`cache.max_disk_mb`")
}

pub fn is_passing(error: &Error) -> bool {
    error.is_outage() || matches!(error.code, Code::Internal | Code::Indexing | Code::Draining)
}
