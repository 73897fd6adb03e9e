//! The watched repositories, and which of them a caller may see.
//!
//! The watcher fills the [`Table`] as the service's identity. While that is fresh it answers for callers who have no token
//! of their own, with no call. Everybody else, and everybody when it is not, goes by a [`sight`] of their own identity.

mod covered;
mod repo;
mod selection;
mod sight;
mod table;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub use repo::{Facts, State, ThreadProgress, WatchedRepo};
pub use selection::Selection;
pub use table::Table;
use tokio::sync::watch::{Receiver, Ref, Sender};

use self::sight::Sights;
use crate::config::{Settings, SettingsError};
use crate::github::{Content, GitHub, Link, Listed, Proofs, RepoName, Revision};
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};

/// Clones share everything.
#[derive(Clone)]
pub struct Watched {
    table: Sender<Table>,
    sights: Sights,
    github: Arc<GitHub>,
    cpu: Cpu,
    freshness: Duration,
    max_stale: Duration,
    /// A repository that has gone unchecked for this long has missed a poll.
    max_poll_age: Duration,
}

impl Watched {
    pub(super) fn new(settings: &Settings, github: &Arc<GitHub>, cpu: &Cpu) -> Result<Self, SettingsError> {
        let table = Sender::new(Table::new(Selection::new(&settings.repos, &settings.watch, &github.site)?));
        let freshness = Duration::from_secs(settings.github.freshness_secs);
        Ok(Self {
            sights: Sights::new(github, &table, freshness),
            table,
            github: github.clone(),
            cpu: cpu.clone(),
            freshness,
            max_stale: Duration::from_secs(settings.github.max_stale_secs),
            max_poll_age: freshness.max(Duration::from_secs(2 * settings.watch.poll_secs + 2)),
        })
    }

    /// For background work: it holds what no caller may see. It is a lock, to be let go at once.
    pub fn table(&self) -> Ref<'_, Table> {
        self.table.borrow()
    }

    pub fn change(&self, change: impl FnOnce(&mut Table)) {
        self.table.send_modify(change);
    }

    pub fn changes(&self) -> Receiver<Table> {
        self.table.subscribe()
    }

    /// Nobody is woken if they stay as they are.
    pub fn note_threads(&self, id: u64, note: impl FnOnce(&mut [ThreadProgress; 3])) {
        self.table.send_if_modified(|table| {
            let before = table.get(id).cloned();
            table.update(id, |repo| note(&mut repo.threads));
            let Some((now, before)) = table.get(id).zip(before) else { return false };
            // What a caller's token was shown of it would still say that there is nothing to find.
            if now.private && now.has_first_since(&before) {
                self.github.doubt(None);
            }
            now.threads != before.threads
        });
    }

    /// A repository that the caller has named, if it is watched, with what they may read of it: only what is `Shown`. It
    /// fails as `repos.get` does, whether or not the repository is watched.
    pub async fn named(&self, cx: &RequestContext, name: &RepoName) -> Result<Option<(Arc<WatchedRepo>, Proofs)>> {
        if let Some(known) = self.vouched_for(cx, name) {
            return Ok(Some(known));
        }
        let repo = match self.github.repos.get(cx, name).await {
            Err(error) if error.is_outage() => {
                let repo = self.named_public(cx, name).ok_or(error)?;
                return Ok(Some((repo.clone(), repo.switched_on(Proofs::PUBLIC))));
            }
            repo => repo?,
        };
        let Some(watched) = self.table().get(repo.id).cloned() else { return Ok(None) };
        let proofs = match repo.private {
            true => self.github.inspector.one(cx, &Listed { repo, ..watched.facts.listed.clone() }).await?,
            false => Proofs::PUBLIC,
        };
        Ok(Some((watched.clone(), watched.switched_on(proofs))))
    }

    /// Whether the watcher has missed a poll of it, so that the index may lack changes that nobody knows of.
    pub fn is_overdue(&self, repo: &WatchedRepo) -> bool {
        !is_within(repo.facts.checked_at, self.max_poll_age)
    }

    /// What a link means, if the watcher knows.
    pub(super) fn revision(&self, cx: &RequestContext, link: &Link) -> Option<Revision> {
        let (repo, proofs) = self.vouched_for(cx, &link.repo)?;
        repo.revision(&link.target, repo.facts.head.as_ref().filter(|_| proofs.shows(Content::Code))?)
    }

    /// What it meant last, for while GitHub cannot be asked.
    pub(super) fn last_seen_public(&self, cx: &RequestContext, link: &Link) -> Option<Revision> {
        let repo = self.named_public(cx, &link.repo)?;
        repo.revision(&link.target, repo.commit.as_ref().or(repo.facts.head.as_ref())?)
    }

    fn named_public(&self, cx: &RequestContext, name: &RepoName) -> Option<Arc<WatchedRepo>> {
        let repo = self.table().named(name.as_str()).cloned();
        repo.filter(|repo| self.was_public(repo) && cx.caller.may_see(&repo.full_name, false))
    }

    /// For a caller with no token of their own, while the table is fresh.
    fn vouched_for(&self, cx: &RequestContext, name: &RepoName) -> Option<(Arc<WatchedRepo>, Proofs)> {
        let table = self.table();
        let repo = table.named(name.as_str()).filter(|repo| self.is_fresh(repo, table.doubted_at))?;
        let may_see = cx.caller.github_token.is_none() && cx.caller.may_see(&repo.full_name, repo.private);
        Some((repo.clone(), repo.proofs().filter(|_| may_see)?))
    }

    fn is_fresh(&self, repo: &WatchedRepo, all_doubted_at: SystemTime) -> bool {
        repo.confirmed_at() > all_doubted_at && !repo.is_doubted() && is_within(repo.confirmed_at(), self.freshness)
    }

    fn was_public(&self, repo: &WatchedRepo) -> bool {
        let checked_at = repo.facts.checked_at;
        let is_hidden =
            repo.private || repo.is_doubted() || self.github.repos.hidden_at(&repo.full_name) > Some(checked_at);
        !is_hidden && is_within(checked_at, self.max_stale)
    }
}

fn is_within(time: SystemTime, max_age: Duration) -> bool {
    time.elapsed().is_ok_and(|age| age < max_age)
}
