//! The snapshot of a local folder as it is now.

use std::sync::Arc;

use tokio::time::timeout_at;

use super::{Snapshots, indexing};
use crate::report::{Error, Result};
use crate::runtime::RequestContext;
use crate::snapshot::Snapshot;
use crate::snapshot::folder::{Folder, Scan};
use crate::snapshot::load::Wanted;
use crate::snapshot::store::{Claim, Name};

impl Snapshots {
    /// It has every change that was made before this call.
    pub async fn local(&self, cx: &RequestContext, name: &str) -> Result<Arc<Snapshot>> {
        let folder =
            self.0.folders.get(name).ok_or_else(|| Error::not_found(format!("`local:{name}` was not found")))?;
        let scan = self.scan(cx, folder).await?;
        let snapshot = self.obtain(cx, folder.wanted(&scan.version), scan).await?;
        if snapshot.manifest.shortfall.is_none() {
            return Ok(snapshot);
        }
        // Its files changed as they were read, and may even have changed back.
        let scan = self.scan(cx, folder).await?;
        let wanted = Wanted { is_completing: scan.version == snapshot.version(), ..folder.wanted(&scan.version) };
        self.join_or_start(cx, wanted, scan).wait(cx).await
    }

    /// An earlier state of a local folder, if it is still open.
    pub async fn local_at(&self, cx: &RequestContext, name: &str, version: &str) -> Option<Arc<Snapshot>> {
        self.0.loader.ready(cx, &self.0.folders.get(name)?.wanted(version)).await.ok()?
    }

    /// A build that is under way ends first, so that the next has only to add to it.
    async fn scan(&self, cx: &RequestContext, folder: &Folder) -> Result<Scan> {
        let since = self.wait_for_builds(cx, |name| name.origin == folder.identity).await;
        let scan = timeout_at(cx.deadline, folder.scan(cx, &self.0.loader.cpu)).await;
        scan.map_err(|_| indexing(&folder.title, since.elapsed()))?
    }

    pub fn local_names(&self) -> Vec<String> {
        self.0.folders.keys().cloned().collect()
    }
}

impl Folder {
    fn wanted(&self, version: &str) -> Wanted {
        let name = Name { origin: self.identity.clone(), version: version.into() };
        Wanted::new(Claim { name, key: None, before: None, pin: None }, self.title.clone())
    }
}
