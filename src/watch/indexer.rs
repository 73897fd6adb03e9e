//! Brings each watched repository to the commit that the table has for it, a few at a time. After a restart
//! every repository comes again, so what is up to date should cost little.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::Inner;
use super::schedule::{Lane, MAX_OUTAGE_WAIT, Schedule, Task, is_a_pause, is_passing, lacks_room};
use crate::catalog::{Origin, WatchedRepo};
use crate::github::{Content, Proof};
use crate::index::Begun;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;
use crate::snapshot::EntryKind;

const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// A repository is `failed` when an outage has stopped it this many times in a row.
const MAX_QUIET_FAILURES: u32 = 3;

impl Inner {
    pub(super) async fn keep_indexing(self: Arc<Self>) {
        if !self.keeps_unselected() {
            self.unpin_unwatched().await;
        }
        let mut schedule = Schedule::new(self.settings.snapshot.max_concurrent);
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
            if let Some(task) = schedule.running.remove(&id) {
                self.after(task, result, &mut schedule);
            }
        }
    }

    fn after(&self, task: Task, result: Result<bool>, schedule: &mut Schedule) {
        if let Some(repo) = task.repo.as_ref().filter(|repo| schedule.is_first_try(repo)) {
            self.threads.heard_of(repo);
        }
        let is_lasting = schedule.note(&task, &result) >= MAX_QUIET_FAILURES;
        match (task.repo, result) {
            (_, Err(error)) if is_a_pause(&error) => {
                if let Some(wait) = error.retry_after.filter(|wait| *wait > MAX_OUTAGE_WAIT) {
                    self.quota_returns.send_replace(Instant::now() + wait);
                }
            }
            (None, Ok(_)) => self.watched.change(|table| {
                table.gone.remove(&task.id);
                schedule.forget(task.id, table);
            }),
            (None, Err(error)) => tracing::warn!(%error, "could not delete what is kept of a repository"),
            (Some(repo), Err(error)) if is_lasting || !is_passing(&error) => self.note_failure(&repo, error),
            (Some(_), _) => {}
        }
    }

    /// Whether all of it is done.
    async fn run(self: Arc<Self>, id: u64, repo: Option<Arc<WatchedRepo>>, lane: Lane) -> Result<bool> {
        // Longer than a build, so that one which runs out of time can say so.
        let limit = 2 * self.build_time();
        let cx = if lane == Lane::First { self.background.first(limit) } else { self.background.change(limit) };
        let Some(repo) = repo else { return self.delete(&cx, id).await.map(|()| true) };
        match self.index_head(&cx, &repo).await {
            Err(error) if lacks_room(&error) && self.keeps_unselected() => {
                self.delete_unwatched(&cx).await?;
                self.index_head(&cx, &repo).await
            }
            indexed => indexed,
        }
    }

    async fn index_head(&self, cx: &RequestContext, repo: &WatchedRepo) -> Result<bool> {
        let commit = self.head(cx, repo).await?;
        let (files, is_whole) = match self.index.begin(cx, repo.watching(&commit)).await? {
            Begun::Held(files) => (files, true),
            Begun::Needed(update) => {
                let origin = Origin::GitHub { repo: repo.readable(), commit: commit.clone() };
                let snapshot = match self.needs_snapshots() {
                    true => self.catalog.pin(cx, repo.readable(), &repo.target, &commit).await?,
                    false => self.catalog.snapshot(cx, &origin).await?,
                };
                self.begin_embedding(&snapshot);
                update.finish(cx, &snapshot).await?;
                let is_whole = snapshot.is_listed() && !snapshot.left_out().contains_key(&EntryKind::Unavailable);
                (snapshot.entries().len(), is_whole)
            }
        };
        if repo.commit.as_ref().is_some_and(|old| *old != commit) {
            tracing::info!(repo = repo.full_name, commit, "indexed a push");
        }
        let note = |repo: &mut WatchedRepo| {
            (repo.commit, repo.files, repo.failure, repo.behind_since) = (Some(commit), files, None, None);
        };
        self.watched.change(|table| table.update(repo.id, note));
        Ok(is_whole)
    }

    /// Whether watched snapshots have to stay on this replica's disk.
    fn needs_snapshots(&self) -> bool {
        !self.index.is_shared()
    }

    async fn unpin_unwatched(&self) {
        let (watched, is_pinning) = (self.watched.clone(), self.needs_snapshots());
        if let Err(error) = self.catalog.keep_pins(move |id| is_pinning && watched.table().get(id).is_some()).await {
            tracing::warn!(%error, "could not release the snapshots that are no longer watched");
        }
    }

    async fn delete_unwatched(&self, cx: &RequestContext) -> Result<()> {
        self.unpin_unwatched().await;
        let mut held = self.index.repositories(cx).await?;
        held.retain(|id| self.watched.table().get(*id).is_none());
        for id in held {
            self.delete(cx, id).await?;
        }
        Ok(())
    }

    /// For one that was deleted, hidden from the service or taken out of `repos`.
    async fn delete(&self, cx: &RequestContext, id: u64) -> Result<()> {
        self.catalog.unpin(id).await?;
        self.threads.let_go(id).await;
        if let Some(vectors) = &self.vectors {
            vectors.forget(cx, id).await?;
        }
        self.index.remove(cx, id).await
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
}
