//! Reads the threads that a poll or an event has told of.

use std::sync::Arc;

use futures::{StreamExt, stream};
use tokio::time::Instant;

use super::agenda::Task;
use super::turn::is_behind;
use super::{TURN_TIME, Threads, note_failure};
use crate::catalog::WatchedRepo;
use crate::github::{Glance, Proofs, ThreadKind};
use crate::report::Result;

/// As many as one call can glance at.
const REPOS_A_BATCH: usize = 49;
const FOLLOWED_AT_ONCE: usize = 4;

/// For each kind. One that fails holds up no other.
type Results = [Result<()>; 3];

impl Threads {
    pub(super) async fn follow_changes(self: Arc<Self>) {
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
            task.is_general |= kinds.is_empty() || kinds.contains(&None) || repo.thread_count(Proofs::PUBLIC).is_none();
            tasks.push((repo, task, numbers.into_iter().zip(kinds).collect::<Vec<_>>()));
        }
        let general = tasks.iter().filter(|(_, task, _)| task.is_general).map(|(repo, ..)| &repo.facts.listed);
        let general: Vec<_> = general.collect();
        let mut glances = self.github.thread_feed.glances(&cx, &general).await.into_iter();
        let follows = tasks.into_iter().map(|(repo, task, named)| {
            let glances = task.is_general.then(|| glances.next()).flatten();
            async move {
                let results = self.follow(&repo, &named, glances).await;
                self.after_changes(repo.id, task, results).await;
            }
        });
        stream::iter(follows.collect::<Vec<_>>()).buffer_unordered(FOLLOWED_AT_ONCE).count().await;
    }

    async fn follow(
        &self,
        repo: &WatchedRepo,
        named: &[(u32, Option<ThreadKind>)],
        glances: Option<Result<Vec<Option<Glance>>>>,
    ) -> Result<Results> {
        let (glances, mut results) = (glances.transpose()?, ThreadKind::ALL.map(|_| Ok(())));
        let Some(_lock) = self.lock(repo.id).await else { return Ok(results) };
        let cx = &self.background.change(TURN_TIME);
        for (kind, standing) in ThreadKind::ALL.into_iter().zip(self.index.standings(cx, repo.id).await?) {
            let numbers: Vec<_> = named.iter().filter(|it| it.1 == Some(kind)).map(|it| it.0).collect();
            let glance = glances.as_ref().map(|glances| glances[kind as usize].as_ref());
            let glance = glance.filter(|glance| is_behind(standing.as_ref(), *glance));
            if glance.is_some() || !numbers.is_empty() {
                let turn = async { self.turn(cx, repo, kind).await?.follow(glance, &numbers).await };
                results[kind as usize] = turn.await;
            }
        }
        Ok(results)
    }

    async fn after_changes(&self, id: u64, task: Task, results: Result<Results>) {
        let standings = self.note_counts(id).await;
        let results =
            standings.clone().and(results).unwrap_or_else(|error| ThreadKind::ALL.map(|_| Err(error.clone())));
        let heard_at = self.changes.names_threads_of(id).then(std::time::Instant::now);
        self.watched.note_threads(id, |threads| {
            for (progress, result) in threads.iter_mut().zip(&results) {
                // A task that names none may end while another reads what an event named.
                if !task.numbers.is_empty() {
                    progress.heard_at = heard_at;
                }
                match result {
                    Ok(()) if task.is_general => progress.change_failure = None,
                    Ok(()) => {}
                    Err(error) => note_failure(&mut progress.change_failure, error),
                }
            }
        });
        let (standings, now) = (standings.unwrap_or_default(), Instant::now());
        self.plan_sweep(id, &standings);
        if let Some(error) = results.into_iter().find_map(Result::err) {
            let (pause, failures) = (self.pause(&error, task.failures), task.failures + 1);
            self.changes.add(id, now + pause, Task { failures, is_general: true, ..task });
        } else if standings.iter().any(|standing| standing.catching_up.is_some()) {
            self.changes.add(id, now, Task { is_general: true, ..Task::default() });
        } else {
            // A kind that has no threads is not swept, so this is what finds its first if every poll misses it.
            self.changes.add(id, now + self.sweep_every, Task::default());
        }
    }
}
