//! Keeps the index of watched repositories' threads up to date. `docs/threads.md` describes it.
//!
//! Changes and sweeps each have an agenda, so that reading a large repository holds up no news.

mod agenda;
mod moved;
mod turn;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep};

use self::agenda::{Agenda, Task};
use self::moved::Seen;
use self::turn::{Turn, is_behind};
use super::Background;
use crate::catalog::{Watched, WatchedRepo};
use crate::config::WatchSettings;
use crate::github::{GitHub, Glance, ThreadKind};
use crate::index::{Index, Standing};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};

/// As many as one call can glance at.
const REPOS_A_BATCH: usize = 49;
const BATCHES_AT_ONCE: usize = 2;
const FOLLOWED_AT_ONCE: usize = 4;
const SWEPT_AT_ONCE: usize = 3;
const TURN_TIME: Duration = Duration::from_secs(300);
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

    pub(super) async fn find_moved(&self, cx: &RequestContext, repos: &[Arc<WatchedRepo>]) -> Vec<u64> {
        if !self.github.thread_feed.is_available(cx) {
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
        if repo.threads.is_none() {
            self.changes.add(repo.id, Instant::now() + GATHERING, Task::default());
        }
    }

    pub(super) fn moved(self: &Arc<Self>, repo: u64, number: Option<u64>) {
        // None is indexed then, and GitHub's search answers.
        if !self.github.thread_feed.is_available(&self.background.change(TURN_TIME)) {
            return self.watched.note_threads(repo, |repo| repo.threads = Some(0));
        }
        self.started.call_once(|| {
            (0..BATCHES_AT_ONCE).for_each(|_| drop(tokio::spawn(self.clone().follow_changes())));
            (0..SWEPT_AT_ONCE).for_each(|_| drop(tokio::spawn(self.clone().do_sweeps())));
        });
        let number = number.and_then(|number| i32::try_from(number).ok()).map(i32::cast_unsigned);
        let task = Task { numbers: number.into_iter().collect(), is_general: number.is_none(), failures: 0 };
        self.changes.add(repo, Instant::now(), task);
    }

    /// For a repository that is no longer watched. When this returns, nothing more of it is written.
    pub(super) async fn let_go(&self, repo: u64) {
        drop(self.lock(repo).await);
        self.locks.lock().expect("no holder panics").remove(&repo);
        self.known.lock().expect("no holder panics").remove(&repo);
    }

    async fn follow_changes(self: Arc<Self>) {
        loop {
            self.follow_batch(self.changes.take(REPOS_A_BATCH).await).await;
        }
    }

    async fn follow_batch(&self, batch: Vec<(u64, Task)>) {
        let (cx, mut tasks) = (self.background.change(TURN_TIME), Vec::new());
        for (id, mut task) in batch {
            let Some(repo) = self.watched.table().get(id).cloned() else { continue };
            let numbers = Vec::from_iter(task.numbers.iter().copied());
            let kinds = self.index.kinds_of(&cx, id, &numbers).await.unwrap_or_default();
            // One that is not held is new, and is found by its time.
            task.is_general |= kinds.is_empty() || kinds.contains(&None) || repo.threads.is_none();
            tasks.push((repo, task, numbers.into_iter().zip(kinds).collect::<Vec<_>>()));
        }
        let general = tasks.iter().filter(|(_, task, _)| task.is_general).map(|(repo, ..)| &repo.facts.listed);
        let general: Vec<_> = general.collect();
        let mut glances = self.github.thread_feed.glances(&cx, &general).await.into_iter();
        let follows = tasks.into_iter().map(|(repo, task, named)| {
            let glances = task.is_general.then(|| glances.next()).flatten();
            async move {
                let result = async { self.follow(&repo, &named, glances.transpose()?).await }.await;
                self.after_changes(repo.id, task, result).await;
            }
        });
        stream::iter(follows.collect::<Vec<_>>()).buffer_unordered(FOLLOWED_AT_ONCE).count().await;
    }

    async fn follow(
        &self,
        repo: &WatchedRepo,
        named: &[(u32, Option<ThreadKind>)],
        glances: Option<Vec<Option<Glance>>>,
    ) -> Result<()> {
        let Some(_lock) = self.lock(repo.id).await else { return Ok(()) };
        let cx = &self.background.change(TURN_TIME);
        for (kind, standing) in ThreadKind::ALL.into_iter().zip(self.index.standings(cx, repo.id).await?) {
            let numbers: Vec<_> = named.iter().filter(|it| it.1 == Some(kind)).map(|it| it.0).collect();
            let glance = glances.as_ref().map(|glances| glances[kind as usize].as_ref());
            let glance = glance.filter(|glance| is_behind(standing.as_ref(), *glance));
            if glance.is_none() && numbers.is_empty() {
                continue;
            }
            let mut turn = self.turn(cx, repo, kind).await?;
            let mut result = Ok(());
            if let Some(glance) = glance {
                result = turn.follow(glance).await;
            }
            if result.is_ok() && !turn.draft.standing.is_refused {
                result = turn.reread(&numbers).await;
            }
            turn.draft.save(&cx.detached(TURN_TIME)).await.and(result)?;
        }
        Ok(())
    }

    async fn after_changes(&self, id: u64, task: Task, result: Result<()>) {
        let standings = self.settle(id).await;
        let now = Instant::now();
        match result.and(standings) {
            Ok(standings) if standings.iter().any(|standing| standing.catching_up.is_some()) => {
                self.changes.add(id, now, Task { is_general: true, ..Task::default() });
            }
            Ok(_) => {
                if task.is_general {
                    self.watched.note_threads(id, |repo| repo.thread_failure = None);
                }
                // A kind that has no threads is not swept, so this is what finds its first if every poll misses it.
                self.changes.add(id, now + self.sweep_every, Task::default());
            }
            Err(error) => {
                let (pause, failures) = (self.pause(&error, task.failures), task.failures + 1);
                self.changes.add(id, now + pause, Task { failures, is_general: true, ..task });
                self.note_failure(id, error);
            }
        }
    }

    async fn do_sweeps(self: Arc<Self>) {
        let mut failures = 0;
        loop {
            for (id, task) in self.sweeps.take(1).await {
                let Some(repo) = self.watched.table().get(id).cloned() else { continue };
                let Err(error) = self.sweep(&repo).await else {
                    failures = 0;
                    if repo.threads.is_none() {
                        self.watched.note_threads(id, |repo| repo.thread_failure = None);
                    }
                    continue;
                };
                let again = Task { failures: task.failures + 1, ..task };
                self.sweeps.add(id, Instant::now() + self.pause(&error, task.failures), again);
                // The next repository would most likely meet the same failing GitHub.
                if error.code == Code::UpstreamError {
                    sleep(self.pause(&error, failures)).await;
                    failures += 1;
                }
                if repo.threads.is_none() {
                    self.note_failure(id, error);
                }
            }
        }
    }

    async fn sweep(&self, repo: &WatchedRepo) -> Result<()> {
        let standings = self.index.standings(&self.background.sweep(TURN_TIME), repo.id).await?;
        for (kind, standing) in ThreadKind::ALL.into_iter().zip(standings) {
            let Some(standing) = standing.filter(|it| self.is_sweep_due(repo.id, it)) else { continue };
            let Some(_lock) = self.lock(repo.id).await else { return Ok(()) };
            let cx =
                &if standing.is_whole { self.background.sweep(TURN_TIME) } else { self.background.first(TURN_TIME) };
            let mut turn = self.turn(cx, repo, kind).await?;
            if turn.draft.standing.sweep.is_none() && self.is_sweep_due(repo.id, &turn.draft.standing) {
                turn.begin_sweep();
            }
            let result = turn.sweep().await;
            turn.draft.save(&cx.detached(TURN_TIME)).await.and(result)?;
        }
        self.settle(repo.id).await.map(drop)
    }

    /// Tells the table how many threads the index has, and puts the next sweep on the agenda.
    async fn settle(&self, id: u64) -> Result<Vec<Standing>> {
        let standings = self.index.standings(&self.background.change(TURN_TIME), id).await?;
        let counts = standings.iter().map(|standing| standing.as_ref().filter(|it| it.is_whole).map(|it| it.count));
        let count: Option<usize> = counts.sum();
        self.watched.note_threads(id, |repo| repo.threads = count);
        let standings: Vec<_> = standings.into_iter().flatten().collect();
        if let Some(wait) = standings.iter().filter_map(|standing| self.until_sweep(id, standing)).min() {
            self.sweeps.add(id, Instant::now() + wait, Task::default());
        }
        Ok(standings)
    }

    /// Sweeps begin early, to have ended in time, and not all at once.
    fn until_sweep(&self, id: u64, standing: &Standing) -> Option<Duration> {
        let period = self.sweep_every.mul_f64(0.75 + (id % 100) as f64 * 0.0015);
        let passed = Duration::try_from(Timestamp::now().duration_since(standing.swept_at)).unwrap_or_default();
        match standing.sweep {
            Some(_) => Some(Duration::ZERO),
            None => (standing.count > 0).then(|| period.saturating_sub(passed)),
        }
    }

    fn is_sweep_due(&self, id: u64, standing: &Standing) -> bool {
        self.until_sweep(id, standing) == Some(Duration::ZERO)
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

    /// That another replica is writing the same threads is no failure.
    fn note_failure(&self, id: u64, error: Error) {
        if error.code != Code::Indexing {
            tracing::debug!(%error, "could not index a repository's threads");
            self.watched.note_threads(id, |repo| repo.thread_failure = Some(error));
        }
    }
}
