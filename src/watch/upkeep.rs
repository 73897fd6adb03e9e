//! Holds the index to the table. It is disposable and may be shared, so it can lose what this replica has indexed, and
//! hold what this replica has never heard of.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Inner;
use crate::catalog::WatchedRepo;
use crate::github::ThreadKind;
use crate::report::{Code, Result};
use crate::runtime::RequestContext;

const TIME_LIMIT: Duration = Duration::from_secs(60);

impl Inner {
    pub(super) async fn keep_up_index(self: Arc<Self>) {
        let mut is_cleared = self.keeps_unselected();
        loop {
            sleep(Duration::from_secs(self.settings.watch.poll_secs)).await;
            if self.watched.table().selection.is_empty() {
                continue;
            }
            // A failure is in the log already, and the next round tries again.
            let cx = self.background.poll(TIME_LIMIT);
            let _ = self.index_again(&cx).await;
            // Only once, or two replicas that differ during a change of `repos` would undo each other without end.
            is_cleared = is_cleared || self.clear_unwatched(&cx).await.unwrap_or(false);
        }
    }

    async fn index_again(&self, cx: &RequestContext) -> Result<()> {
        let is_settled = |repo: &&Arc<WatchedRepo>| repo.behind_since.is_none() && repo.failure.is_none();
        let settled: Vec<_> = self.watched.table().all().filter(is_settled).cloned().collect();
        let indexed = settled.iter().filter_map(|repo| Some(repo.watching(repo.commit.as_ref()?))).collect();
        for (id, is_searchable) in self.index.outdated(cx, indexed).await? {
            let note = |repo: &mut WatchedRepo| {
                repo.changes += 1;
                repo.commit.take_if(|_| !is_searchable);
            };
            self.watched.change(|table| table.update(id, note));
            self.threads.moved(id, None);
        }
        let with_threads = |repo: &Arc<WatchedRepo>| {
            let counts = ThreadKind::ALL.into_iter().zip(repo.threads.each_ref().map(|it| it.count));
            Vec::from_iter(counts.filter(|(_, count)| *count > Some(0)).map(|(kind, _)| (repo.id, kind)))
        };
        let kinds = Vec::from_iter(self.watched.table().all().flat_map(with_threads));
        self.index.lacking(cx, &kinds).await?.into_iter().for_each(|id| self.threads.moved(id, None));
        Ok(())
    }

    /// False if GitHub has not yet said what is watched.
    async fn clear_unwatched(&self, cx: &RequestContext) -> Result<bool> {
        let (mut held, mut is_known) = (self.index.repositories(cx).await?, false);
        self.watched.change(|table| {
            is_known = table.is_polled && table.missing.values().all(|error| error.code == Code::NotFound);
            held.retain(|id| is_known && table.get(*id).is_none());
            table.gone.extend(held);
        });
        Ok(is_known)
    }
}
