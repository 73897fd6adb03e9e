//! One index over all watched repositories and their threads. `docs/company.md` describes it.
//!
//! An engine only stores and finds: tantivy under `cache.dir`, or OpenSearch.

mod code;
mod draft;
mod embedded;
mod engine;
mod generation;
mod opensearch;
mod threads;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use code::{Begun, Files, Picked, Shortlist, Watching};
pub use draft::Draft;
use embedded::Embedded;
use engine::Engine;
pub use engine::{Document, Found, Query, Reader};
pub use generation::{Collection, Entry, Generation, Part, Totals, stamp};
use opensearch::OpenSearch;
use sha2::{Digest, Sha256};
use strum::IntoEnumIterator;
pub use threads::{FoundThreads, Standing, Sweep, ThreadDraft};

use crate::config::Settings;
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::{self, Snapshots};
use crate::upstream::Upstream;

/// Raise it with any change to what a document or a generation holds.
const FORMAT: u32 = 3;

#[derive(Clone)]
pub struct Index {
    engine: Arc<dyn Engine>,
    is_shared: bool,
    cpu: Cpu,
}

impl Index {
    /// Touches neither the disk nor the network.
    pub fn new(settings: &Settings, upstream: &Upstream, snapshots: &Snapshots, cpu: &Cpu) -> Self {
        // A repository's id means something on one GitHub only, and the limit on a file's size decides what is held.
        let host = hex::encode(&Sha256::digest(settings.github.instance())[..6]);
        let kind = format!("v{FORMAT}.{}-{host}-{}mb", snapshot::FORMAT, settings.snapshot.max_file_mb);
        let engine: Arc<dyn Engine> = match &settings.index.url {
            None => Arc::new(Embedded::new(settings.cache.dir().join("index").join(kind), snapshots, cpu)),
            Some(url) => Arc::new(OpenSearch::new(&settings.index, url, &kind, &upstream.pool, cpu)),
        };
        Self { engine, is_shared: settings.index.url.is_some(), cpu: cpu.clone() }
    }

    /// Whether it is OpenSearch, which serves a whole fleet and holds the files' text.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// It checks no access: give it only collections that the caller is proved to see.
    pub async fn read(&self, cx: &RequestContext, collections: &[Collection]) -> Result<Box<dyn Reader>> {
        self.engine.read(cx, collections).await
    }

    /// Fails with `Code::Indexing` while another replica writes the collection.
    pub async fn draft(&self, cx: &RequestContext, collection: Collection) -> Result<Draft> {
        self.engine.write(cx, collection).await.map(Draft::new)
    }

    /// Those of which it holds anything.
    pub async fn repositories(&self, cx: &RequestContext) -> Result<BTreeSet<u64>> {
        Ok(self.engine.collections(cx).await?.into_iter().map(|collection| collection.repo).collect())
    }

    /// Writes a document, finds it and deletes it. `None` for the embedded index.
    pub async fn probe(&self, cx: &RequestContext) -> Option<Result<String>> {
        if !self.is_shared {
            return None;
        }
        // No repository has such an id.
        let (collection, term) = (Collection { repo: u64::MAX, part: Part::Code }, "probe");
        let probing = async {
            let mut draft = self.draft(cx, collection).await?;
            let (entry, terms) = (Entry::default(), vec![(term.into(), 2)]);
            draft.put(cx, vec![Document { entry, terms, marks: String::new(), body: term.into() }]).await?;
            draft.switch(cx, Vec::new()).await?;
            let reader = self.read(cx, &[collection]).await?;
            let found =
                reader.best(cx, Query { terms: vec![(term.into(), 1.0)], limit: 1, ..Query::default() }).await?;
            let bodies = reader.fetch(cx, &found).await?;
            self.engine.write(cx, collection).await?.switch(cx, None).await?;
            let lost = || Error::new(Code::IndexUnavailable, "OpenSearch did not find a document that it had stored");
            (bodies == [term]).then(|| "OpenSearch stores, finds and deletes".into()).ok_or_else(lost)
        };
        Some(probing.await)
    }

    /// Deletes every part of a repository.
    pub async fn remove(&self, cx: &RequestContext, repo: u64) -> Result<()> {
        for part in Part::iter() {
            self.engine.write(cx, Collection { repo, part }).await?.switch(cx, None).await?;
        }
        Ok(())
    }
}
