//! Keeps the index of watched repositories' threads up to date. `docs/threads.md` describes it.
//!
//! Changes and sweeps each have an agenda, so that reading a large repository holds up no news.

mod agenda;
mod changes;
mod moved;
mod sweeps;
mod turn;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::Instant;

use self::agenda::{Agenda, Task};
use self::moved::Seen;
use self::turn::{TURN_TIME, Turn};
use super::Background;
use crate::catalog::{Watched, WatchedRepo};
use crate::config::WatchSettings;
use crate::github::{GitHub, Proofs, ThreadKind};
use crate::index::{Index, Standing};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};

const BATCHES_AT_ONCE: usize = 2;
const SWEPT_AT_ONCE: usize = 3;
/// How long a repository that is heard of again waits for others to share its call.
const GATHERING: Duration = Duration::from_secs(300);
const FIRST_PAUSE: Duration = Duration::from_millis(250);

pub struct Threads {
    github: Arc<GitHub>,
    index: Index,
    watched: Watched,
    background: Background,
    cpu: Cpu,
    changes: Agenda,
    sweeps: Agenda,
    seen: tokio::sync::Mutex<Seen>,
    /// One for each repository. Those who wait get it in turn.
    locks: Mutex<HashMap<u64, Arc<tokio::sync::Mutex<()>>>>,
    /// The repositories that have been put on the agenda.
    known: Mutex<HashSet<u64>>,
    started: Once,
    poll_every: Duration,
    sweep_every: Duration,
}

impl Threads {
    pub fn new(
        settings: &WatchSettings,
        github: &Arc<GitHub>,
        index: &Index,
        watched: &Watched,
        background: &Background,
        cpu: &Cpu,
    ) -> Arc<Self> {
        Arc::new(Self {
            github: github.clone(),
            index: index.clone(),
            watched: watched.clone(),
            background: background.clone(),
            cpu: cpu.clone(),
            changes: Agenda::default(),
            sweeps: Agenda::default(),
            seen: Default::default(),
            locks: Mutex::default(),
            known: Mutex::default(),
            started: Once::new(),
            poll_every: Duration::from_secs(settings.poll_secs),
            sweep_every: Duration::from_secs(settings.sweep_secs),
        })
    }

    /// The ids of those whose threads have moved. One replica asks, after its poll, and all hear of it.
    pub(super) async fn find_moved(&self, cx: &RequestContext, repos: &[Arc<WatchedRepo>]) -> Vec<u64> {
        if !self.github.has_token(cx) {
            return Vec::new();
        }
        self.seen.lock().await.find_moved(&self.github, cx, repos).await
    }

    /// Repositories are heard of one by one, as their code is indexed. All that are new go with the first, to share calls.
    pub(super) fn heard_of(self: &Arc<Self>, repo: &WatchedRepo) {
        let mut new: Vec<_> = self.watched.table().all().map(|repo| repo.id).collect();
        let mut known = self.known.lock().expect("no holder panics");
        new.retain(|id| known.insert(*id));
        new.into_iter().for_each(|id| self.moved(id, None));
        // It may have left the table and come back.
        if repo.thread_count(Proofs::PUBLIC).is_none() {
            self.changes.add(repo.id, Instant::now() + GATHERING, Task::default());
        }
    }

    /// Its threads may have moved: this one, or any. It does not wait.
    pub(super) fn moved(self: &Arc<Self>, repo: u64, number: Option<u64>) {
        // None is indexed then, and GitHub's search answers.
        if !self.github.has_token(&self.background.change(TURN_TIME)) {
            return self.watched.note_threads(repo, |threads| threads.iter_mut().for_each(|it| it.count = Some(0)));
        }
        self.started.call_once(|| {
            (0..BATCHES_AT_ONCE).for_each(|_| drop(tokio::spawn(self.clone().follow_changes())));
            (0..SWEPT_AT_ONCE).for_each(|_| drop(tokio::spawn(self.clone().do_sweeps())));
        });
        let number = number.and_then(|number| i32::try_from(number).ok()).map(i32::cast_unsigned);
        if number.is_some() {
            let now = Instant::now().into_std();
            self.watched
                .note_threads(repo, |threads| threads.iter_mut().for_each(|it| _ = it.heard_at.get_or_insert(now)));
        }
        let task = Task { numbers: number.into_iter().collect(), is_general: number.is_none(), failures: 0 };
        self.changes.add(repo, Instant::now(), task);
    }

    /// For a repository that is no longer watched. When this returns, nothing more of it is written.
    pub(super) async fn let_go(&self, repo: u64) {
        drop(self.lock(repo).await);
        self.locks.lock().expect("no holder panics").remove(&repo);
        self.known.lock().expect("no holder panics").remove(&repo);
    }

    /// Tells the table how many threads the index has, and gives the standings of the kinds that it has.
    async fn note_counts(&self, id: u64) -> Result<Vec<Standing>> {
        let standings = self.index.standings(&self.background.change(TURN_TIME), id).await?;
        self.watched.note_threads(id, |threads| {
            for (progress, standing) in threads.iter_mut().zip(&standings) {
                progress.count = standing.as_ref().filter(|it| it.is_whole).map(|it| it.count);
            }
        });
        Ok(standings.into_iter().flatten().collect())
    }

    async fn turn<'a>(&'a self, cx: &'a RequestContext, repo: &'a WatchedRepo, kind: ThreadKind) -> Result<Turn<'a>> {
        let draft = self.index.thread_draft(cx, repo.id, kind).await?;
        Ok(Turn { github: &self.github, cpu: &self.cpu, cx, repo: &repo.facts.listed, kind, draft })
    }

    /// `None` if it is no longer watched.
    async fn lock(&self, id: u64) -> Option<OwnedMutexGuard<()>> {
        let lock = self.locks.lock().expect("no holder panics").entry(id).or_default().clone();
        let held = lock.lock_owned().await;
        self.watched.table().get(id).map(|_| held)
    }

    fn pause(&self, error: &Error, failures: u32) -> Duration {
        error.retry_after.unwrap_or_else(|| (FIRST_PAUSE * 2_u32.pow(failures.min(12))).min(self.poll_every))
    }
}

/// That another replica is writing the same threads is no failure.
fn note_failure(noted: &mut Option<Error>, error: &Error) {
    if error.code != Code::Indexing {
        tracing::debug!(%error, "could not index a repository's threads");
        *noted = Some(error.clone());
    }
}
