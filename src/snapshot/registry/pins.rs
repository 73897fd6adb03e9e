//! The commits of watched repositories, which are kept from eviction.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::{Snapshots, claim, indexing};
use crate::report::{Code, Result};
use crate::runtime::RequestContext;
use crate::snapshot::disk::unwritable;
use crate::snapshot::remote::Remote;
use crate::snapshot::store::{Claim, Store};
use crate::snapshot::{Key, Snapshot};

impl Snapshots {
    /// As `commit`, and keeps it from eviction in place of the repository's last pinned commit, also for other
    /// processes and after a restart. One that would not fit is `TooLarge`, and the last one stays.
    pub async fn pin(
        &self,
        cx: &RequestContext,
        key: Key,
        git_ref: &str,
        remote: Arc<impl Remote>,
    ) -> Result<Arc<Snapshot>> {
        let (claim, repo_id) = (Claim { pin: Some(git_ref.into()), ..claim(key.clone(), &*remote)? }, key.repo_id);
        let pinning = async {
            // A caller's build has less room than this one would.
            self.wait_for_builds(cx, |name| *name == claim.name).await;
            // It may be evicted before it is pinned, but not after it is built for that.
            for _ in 0..2 {
                let snapshot = self.obtain_commit(cx, &claim, remote.clone()).await?;
                let (pinned, git_ref) = (claim.clone(), git_ref.to_owned());
                if self.change_pins(move |store| store.pin(&pinned, &git_ref)).await? {
                    return Ok(snapshot);
                }
                self.0.loader.open.close(&claim.name);
            }
            Err(indexing(&key.name, Duration::ZERO))
        };
        let result = pinning.await;
        if result.as_ref().is_err_and(|error| error.code == Code::TooLarge) && self.0.loader.store.has_too_many_pins() {
            self.unpin(repo_id).await?;
        }
        result
    }

    pub async fn unpin(&self, repo_id: u64) -> Result<()> {
        self.change_pins(move |store| store.unpin(&repo_id.to_string()).map_err(unwritable)).await
    }

    /// Unpins the other repositories, except for other processes that still run.
    pub async fn keep_pins(&self, is_watched: impl Fn(u64) -> bool + Send + 'static) -> Result<()> {
        self.change_pins(move |store| store.keep_pins(|id| id.parse().is_ok_and(&is_watched)).map_err(unwritable)).await
    }

    /// The commit that is pinned for this ref.
    pub fn pinned(&self, repo_id: u64, git_ref: &str) -> Option<String> {
        self.0.loader.store.pinned(&repo_id.to_string(), git_ref)
    }

    /// The embedded index shares the snapshots' room, and takes this much of it now.
    pub fn note_index(&self, bytes: u64) {
        self.0.loader.store.index_bytes.store(bytes, Relaxed);
    }

    /// `TooLarge` if that index may not grow.
    pub fn check_index_room(&self) -> Result<()> {
        self.0.loader.store.check_index_room()
    }

    async fn change_pins<T: Send + 'static>(
        &self,
        change: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.loader.on_disk(move |loader| change(&loader.store).inspect(|_| loader.tidy())).await?
    }
}
