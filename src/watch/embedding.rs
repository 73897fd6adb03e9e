//! Brings the index's vectors after its files. Embedding takes far longer than indexing, so nothing waits for it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::Inner;
use crate::catalog::{Origin, WatchedRepo};
use crate::report::{Code, Result};
use crate::snapshot::Vectors;

const MIN_REST: Duration = Duration::from_millis(250);
/// What is embedded by then is stored, and other repositories get their turns.
const MAX_TURN: Duration = Duration::from_secs(300);
/// For a repository that has failed, or whose snapshot another replica is likely to have.
const PATIENCE: Duration = Duration::from_secs(60);

impl Inner {
    pub(super) async fn keep_embedding(self: Arc<Self>) {
        let Some(vectors) = &self.vectors else { return };
        let (mut changes, mut not_before) = (self.watched.changes(), HashMap::new());
        loop {
            let indexed = changes
                .borrow_and_update()
                .all()
                .filter(|repo| repo.commit.is_some())
                .map(|repo| repo.id)
                .collect::<Vec<_>>();
            let cx = self.background.poll(PATIENCE);
            let behind =
                if indexed.is_empty() { Ok(indexed) } else { self.index.unembedded(&cx, &indexed, vectors).await };
            let behind = behind.unwrap_or_default();
            not_before.retain(|id, _| behind.contains(id));
            for id in &behind {
                let Some(repo) = self.watched.table().get(*id).cloned() else { continue };
                let origin = Origin::GitHub { repo: repo.readable(), commit: repo.commit.clone().unwrap_or_default() };
                let wait = if self.catalog.is_held(&origin) { Duration::ZERO } else { PATIENCE };
                if *not_before.entry(*id).or_insert(Instant::now() + wait) <= Instant::now()
                    && self.embed(&repo, vectors).await.is_err_and(|error| error.code != Code::Indexing)
                {
                    not_before.insert(*id, Instant::now() + PATIENCE);
                }
            }
            sleep(MIN_REST).await;
            let _ = timeout(if behind.is_empty() { PATIENCE } else { 4 * MIN_REST }, changes.changed()).await;
        }
    }

    async fn embed(&self, repo: &WatchedRepo, vectors: &Vectors) -> Result<()> {
        let cx = self.background.first(2 * self.build_time() + MAX_TURN);
        let Some(embedding) = self.index.embed(&cx, repo.id, vectors).await? else { return Ok(()) };
        let origin = Origin::GitHub { repo: repo.readable(), commit: embedding.commit().into() };
        let snapshot = self.catalog.snapshot(&cx, &origin).await?;
        let _ = timeout(MAX_TURN, vectors.follow(&snapshot)).await;
        embedding.finish(&cx, vectors, &snapshot).await
    }
}
