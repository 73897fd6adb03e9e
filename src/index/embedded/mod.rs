//! The engine that needs nothing started: one tantivy index under `cache.dir`.

mod search;
mod state;
mod store;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use futures::FutureExt;

use self::search::Scope;
use self::store::Store;
use super::engine::{Document, Engine, Pending, Reader, Writer, busy};
use super::generation::{Collection, Generation};
use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::Snapshots;

pub struct Embedded {
    root: PathBuf,
    cpu: Cpu,
    /// With which it shares `cache.max_disk_mb`.
    snapshots: Snapshots,
    store: tokio::sync::Mutex<Option<Arc<Store>>>,
    claimed: Arc<Mutex<HashSet<Collection>>>,
}

struct Writing {
    store: Arc<Store>,
    cpu: Cpu,
    snapshots: Snapshots,
    current: Option<Arc<Generation>>,
    /// Shared with the blocking work, which goes on when its caller has gone.
    claim: Arc<Claim>,
}

struct Claim {
    collection: Collection,
    claimed: Arc<Mutex<HashSet<Collection>>>,
}

impl Embedded {
    pub fn new(root: PathBuf, snapshots: &Snapshots, cpu: &Cpu) -> Self {
        Self {
            root,
            cpu: cpu.clone(),
            snapshots: snapshots.clone(),
            store: Default::default(),
            claimed: Arc::default(),
        }
    }

    /// After a write has failed, the last state is still read, and the next writer opens the index again.
    async fn store(&self, cx: &RequestContext, to_write: bool) -> Result<Arc<Store>> {
        let mut held = self.store.lock().await;
        if let Some(store) = held.as_ref().filter(|store| !to_write || !store.has_failed()) {
            return Ok(store.clone());
        }
        let root = self.root.clone();
        let store = self.cpu.run_slow(cx, move || Store::open(&root)).await?.map_err(unwritable)?;
        self.snapshots.note_index(store.state().bytes());
        Ok(held.insert(Arc::new(store)).clone())
    }
}

impl Engine for Embedded {
    fn read<'a>(&'a self, cx: &'a RequestContext, collections: &'a [Collection]) -> Pending<'a, Box<dyn Reader>> {
        async move { Ok(Scope::reader(self.store(cx, false).await?.state(), collections, &self.cpu)) }.boxed()
    }

    fn write<'a>(&'a self, cx: &'a RequestContext, collection: Collection) -> Pending<'a, Box<dyn Writer>> {
        Box::pin(async move {
            let store = self.store(cx, true).await?;
            if !self.claimed.lock().expect("no holder panics").insert(collection) {
                return Err(busy());
            }
            let claim = Arc::new(Claim { collection, claimed: self.claimed.clone() });
            let current = store.state().held.get(&collection).map(|held| held.generation.clone());
            let (cpu, snapshots) = (self.cpu.clone(), self.snapshots.clone());
            Ok(Box::new(Writing { store, cpu, snapshots, current, claim }) as Box<dyn Writer>)
        })
    }

    fn collections<'a>(&'a self, cx: &'a RequestContext) -> Pending<'a, Vec<Collection>> {
        async move { Ok(self.store(cx, false).await?.state().held.keys().copied().collect()) }.boxed()
    }
}

impl Writer for Writing {
    fn current(&self) -> Option<&Arc<Generation>> {
        self.current.as_ref()
    }

    fn put<'a>(&'a mut self, cx: &'a RequestContext, documents: Vec<Document>) -> Pending<'a, ()> {
        let (store, claim) = (self.store.clone(), self.claim.clone());
        let put = move || store.put(claim.collection, documents).map_err(unwritable);
        Box::pin(async move {
            self.snapshots.check_index_room()?;
            self.cpu.run_slow(cx, put).await?
        })
    }

    fn switch<'a>(self: Box<Self>, cx: &'a RequestContext, next: Option<Generation>) -> Pending<'a, ()> {
        let Self { store, cpu, snapshots, claim, .. } = *self;
        let switch = move || {
            store.switch(claim.collection, next).map_err(unwritable)?;
            snapshots.note_index(store.state().bytes());
            Ok(())
        };
        async move { cpu.run_slow(cx, switch).await? }.boxed()
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.claimed.lock().expect("no holder panics").remove(&self.collection);
    }
}

fn unwritable(cause: tantivy::TantivyError) -> Error {
    match cause {
        tantivy::TantivyError::IoError(cause) => {
            Error::unwritable("the index", std::io::Error::new(cause.kind(), cause))
        }
        cause => Error::internal("write the index under `cache.dir`", cause),
    }
}
