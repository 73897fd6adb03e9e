//! One index over all watched repositories and their threads. `docs/company.md` describes it.
//!
//! An engine only stores and finds: tantivy under `cache.dir`, or OpenSearch.

mod draft;
mod embedded;
mod engine;
mod generation;
mod opensearch;

use std::sync::Arc;

pub use draft::Draft;
use embedded::Embedded;
use engine::Engine;
pub use engine::{Document, Found, Need, Query, Reader};
pub use generation::{Collection, Entry, Generation, Part, Totals, stamp};
use opensearch::OpenSearch;
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;

use crate::config::{Settings, SettingsError};
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot;
use crate::upstream::Upstream;

/// Raise it with any change to what a document or a generation holds.
const FORMAT: u32 = 1;

#[derive(Clone)]
pub struct Index {
    engine: Arc<dyn Engine>,
}

impl Index {
    /// Touches neither the disk nor the network.
    pub fn new(settings: &Settings, upstream: &Upstream, cpu: &Cpu) -> Result<Self, SettingsError> {
        // A repository's id means something on one GitHub only.
        let host = hex::encode(&Sha256::digest(settings.github.instance())[..6]);
        let kind = format!("v{FORMAT}.{}-{host}", snapshot::FORMAT);
        let engine: Arc<dyn Engine> = match &settings.index.url {
            None => Arc::new(Embedded::new(settings.cache.dir().join("index").join(kind), cpu)),
            Some(url) => Arc::new(OpenSearch::new(&settings.index, url, &kind, &upstream.pool, cpu)?),
        };
        Ok(Self { engine })
    }

    /// It checks no access: give it only collections that the caller is proved to see.
    pub async fn read(&self, cx: &RequestContext, collections: &[Collection]) -> Result<Box<dyn Reader>> {
        self.engine.read(cx, collections).await
    }

    /// Fails with `Code::Indexing` while another replica writes the collection.
    pub async fn draft(&self, cx: &RequestContext, collection: Collection) -> Result<Draft> {
        self.engine.write(cx, collection).await.map(Draft::new)
    }

    /// Deletes every part of a repository.
    pub async fn remove(&self, cx: &RequestContext, repo: u64) -> Result<()> {
        for part in Part::iter() {
            self.engine.write(cx, Collection { repo, part }).await?.switch(cx, None).await?;
        }
        Ok(())
    }
}
