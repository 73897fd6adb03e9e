//! The one place that hears what becomes of watched repositories, for all that is made from them. Local folders and
//! repositories that are not watched never come here.
//!
//! `at_snapshot` and `gone` are never under way together for one repository, and are tried again until they succeed.
//! After a restart every repository comes again, so what is up to date should cost little.

use std::sync::Arc;

use super::Threads;
use crate::catalog::WatchedRepo;
use crate::index::{Index, Update};
use crate::report::Result;
use crate::runtime::RequestContext;
use crate::snapshot::{Snapshot, Vectors};

pub struct Followers {
    pub threads: Arc<Threads>,
    pub vectors: Option<Vectors>,
    pub index: Index,
}

impl Followers {
    /// Whether watched snapshots have to stay on this replica's disk.
    pub(super) fn need_snapshots(&self) -> bool {
        !self.index.is_shared()
    }

    /// The repository is now at this snapshot, or has a new name, description or visibility. Callers get the commit
    /// when this has returned.
    pub(super) async fn at_snapshot(
        &self,
        cx: &RequestContext,
        update: Update,
        snapshot: &Arc<Snapshot>,
    ) -> Result<()> {
        self.embed(snapshot);
        update.finish(cx, snapshot).await
    }

    /// In the background. Local folders come here too.
    pub(super) fn embed(&self, snapshot: &Arc<Snapshot>) {
        if let Some(vectors) = &self.vectors {
            drop(vectors.follow(snapshot));
        }
    }

    /// The ids of those whose threads have moved. One replica asks, after its poll, and all hear of it.
    pub(super) async fn find_moved_threads(&self, cx: &RequestContext, repos: &[Arc<WatchedRepo>]) -> Vec<u64> {
        self.threads.find_moved(cx, repos).await
    }

    /// Its threads may have moved: this one, or any. It does not wait.
    pub(super) fn threads_moved(&self, repo: &WatchedRepo, number: Option<u64>) {
        self.threads.moved(repo.id, number);
    }

    /// It was deleted, hidden from the service or taken out of `repos`. No caller gets it any more.
    pub(super) async fn gone(&self, cx: &RequestContext, id: u64) -> Result<()> {
        self.threads.let_go(id).await;
        if let Some(vectors) = &self.vectors {
            vectors.forget(cx, id).await?;
        }
        self.index.remove(cx, id).await
    }
}
