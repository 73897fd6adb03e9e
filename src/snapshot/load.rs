//! Opens a snapshot from the disk or builds it, and makes room when the disk is full.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::IntCounter;
use tokio::time::Instant;

use super::Snapshot;
use super::build::Build;
use super::disk::{is_damage, locked, unwritable};
use super::manifest::{Manifest, damaged};
use super::open::Open;
use super::segment::{Damaged, Segment};
use super::source::Supplier;
use super::store::{Claim, Name, Store};
use crate::config::{MB, Settings};
use crate::report::{Code, Error, Result};
use crate::runtime::gate::Gate;
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Cpu, RequestContext};

/// What is evicted before each further try on a full disk, as a multiple of the snapshot's text.
const ROOM_FACTORS: [u64; 2] = [3, 12];
const MIN_ROOM_BYTES: u64 = 128 << 10;
/// How long a repository that did not fit is left alone, unless the disk gains room.
const MIN_FULL_WAIT: Duration = Duration::from_secs(60);

pub struct Loader {
    pub store: Arc<Store>,
    pub open: Open,
    pub cpu: Cpu,
    gate: Gate,
    /// By origin, so that a push brings no new download either.
    no_room: Mutex<HashMap<String, NoRoom>>,
    pub hits: IntCounter,
    pub misses: IntCounter,
    disk_full: IntCounter,
}

/// A snapshot that is being opened or built.
pub struct Wanted {
    pub claim: Claim,
    /// What people call it.
    pub title: String,
    /// It is held, but short of its commit.
    pub is_completing: bool,
    pub since: Instant,
    pub is_downloading: AtomicBool,
    pub files_done: Arc<AtomicUsize>,
}

#[derive(Clone)]
struct NoRoom {
    error: Error,
    until: Instant,
    until_free_bytes: u64,
}

impl Wanted {
    pub fn new(claim: Claim, title: String) -> Self {
        let (is_downloading, files_done) = Default::default();
        Self { claim, title, is_completing: false, since: Instant::now(), is_downloading, files_done }
    }
}

impl Loader {
    pub fn new(settings: &Settings, cpu: Cpu, metrics: &Metrics) -> Result<Self> {
        Ok(Self {
            store: Arc::new(Store::open(settings)?),
            open: Open::new(settings.cache.max_memory_mb.saturating_mul(MB / 2).try_into().unwrap_or(usize::MAX)),
            cpu,
            gate: Gate::new("build", settings.snapshot.max_concurrent, settings.snapshot.max_queued, metrics),
            no_room: Mutex::default(),
            hits: metrics.cache_requests.with_label_values(&["snapshot", "hit"]),
            misses: metrics.cache_requests.with_label_values(&["snapshot", "miss"]),
            disk_full: metrics.disk_full.clone(),
        })
    }

    /// The snapshot if it is open and nobody has written to its files, which counts as a use of it.
    pub async fn ready(&self, cx: &RequestContext, wanted: &Wanted) -> Result<Option<Arc<Snapshot>>> {
        let Some(snapshot) = self.open.get(&wanted.claim.name) else { return Ok(None) };
        let (store, claim) = (self.store.clone(), wanted.claim.clone());
        let check = move || {
            store.touch(&claim);
            snapshot.is_intact().then_some(snapshot)
        };
        // Every warm request comes here. Outside the gate, each would take a thread, unseen by the forecast.
        self.cpu.run(cx, check).await
    }

    pub async fn load(
        self: &Arc<Self>,
        cx: &RequestContext,
        wanted: &Wanted,
        supplier: impl Supplier,
    ) -> Result<Arc<Snapshot>> {
        let held = if wanted.is_completing { None } else { self.held(cx, &wanted.claim.name).await? };
        let snapshot = match held {
            Some(snapshot) => {
                self.hits.inc();
                snapshot
            }
            None => {
                self.misses.inc();
                Arc::new(self.build(cx, wanted, supplier).await?)
            }
        };
        let claim = wanted.claim.clone();
        self.on_disk(move |this| {
            this.store.touch(&claim);
            // Most watched repositories are never asked for by name, and need take no memory.
            let was_in_use = claim.before.as_ref().is_some_and(|before| this.open.close(before));
            if claim.pin.is_none() || was_in_use || this.open.contains(&claim.name) {
                this.open.insert(claim.name, snapshot.clone());
            }
            snapshot
        })
        .await
    }

    async fn build(
        self: &Arc<Self>,
        cx: &RequestContext,
        wanted: &Wanted,
        mut supplier: impl Supplier,
    ) -> Result<Snapshot> {
        let (claim, origin) = (&wanted.claim, &wanted.claim.name.origin);
        self.check_for_room(origin).await?;
        // The watcher bounds its own builds, so that no caller's waits behind them.
        let _permit = if cx.caller.grant.is_background() { None } else { Some(self.gate.admit(cx).await?) };
        if claim.pin.is_some() {
            self.store.check_forecast(claim, supplier.least_bytes(cx).await?)?;
        }
        let nearest = if wanted.is_completing { Some(claim.name.clone()) } else { self.store.nearest(claim) };
        let mut earlier = match &nearest {
            Some(name) => self.held(cx, name).await?,
            None => None,
        };
        let (began, mut factors) = (Instant::now(), ROOM_FACTORS.into_iter());
        let result = loop {
            let result = self.try_build(cx, wanted, &mut supplier, earlier.clone()).await;
            let has_damage = |earlier: &mut Arc<Snapshot>| earlier.segments.iter().any(|it| it.text.is_damaged());
            if let (Some(_), Some(name)) = (earlier.take_if(has_damage), &nearest) {
                // That removes it, with all that took the damage over.
                self.held(cx, name).await?;
                continue;
            }
            if !result.as_ref().is_err_and(|error| error.code == Code::DiskFull) {
                break result;
            }
            self.disk_full.inc();
            let Some(factor) = factors.next() else { break result };
            let (text_bytes, keep) = (supplier.text_bytes(), nearest.clone());
            // Beside an earlier snapshot, it may need little more than its archive.
            let least = if earlier.is_some() { text_bytes / 8 } else { text_bytes };
            let room = text_bytes.max(MIN_ROOM_BYTES).saturating_mul(factor);
            if !self.on_disk(move |this| this.make_room(least, room, keep.as_ref())).await? {
                break result;
            }
        };
        let clean_up = move |this: &Self| {
            let more = (supplier.text_bytes() / 4).max(MIN_ROOM_BYTES);
            // Closing an archive frees its blocks, which takes time.
            drop(supplier);
            this.tidy();
            this.store.disk.free_bytes() + more
        };
        let until_free_bytes = self.on_disk(clean_up).await?;
        result.map_err(|error| match error.code {
            Code::DiskFull => self.note_no_room(origin, error, began.elapsed(), until_free_bytes),
            _ => error,
        })
    }

    fn note_no_room(&self, origin: &str, error: Error, wasted: Duration, until_free_bytes: u64) -> Error {
        let (now, wait) = (Instant::now(), MIN_FULL_WAIT.max(wasted * 10));
        let mut no_room = locked(&self.no_room);
        no_room.retain(|_, it| it.until > now);
        no_room.insert(origin.into(), NoRoom { error: error.clone(), until: now + wait, until_free_bytes });
        error.retry_after(wait)
    }

    async fn try_build(
        &self,
        cx: &RequestContext,
        wanted: &Wanted,
        supplier: &mut impl Supplier,
        earlier: Option<Arc<Snapshot>>,
    ) -> Result<Snapshot> {
        let Wanted { claim, files_done, is_downloading, .. } = wanted;
        files_done.store(0, Relaxed);
        is_downloading.store(claim.key.is_some(), Relaxed);
        let source = supplier.start(cx, earlier.clone()).await?;
        is_downloading.store(false, Relaxed);
        let (store, cpu, cx) = (self.store.clone(), self.cpu.clone(), cx.clone());
        let (claim, files_done) = (claim.clone(), files_done.clone());
        let is_background = cx.caller.grant.is_background();
        let snapshot = Build { store, cpu, cx, claim, earlier, files_done }.run(source).await?;
        let (files, ms) = (snapshot.entries().len(), wanted.since.elapsed().as_millis() as u64);
        if !is_background {
            tracing::info!(files, ms, "built a snapshot");
        }
        Ok(snapshot)
    }

    async fn check_for_room(self: &Arc<Self>, origin: &str) -> Result<()> {
        let Some(last) = locked(&self.no_room).get(origin).filter(|it| it.until > Instant::now()).cloned() else {
            return Ok(());
        };
        if self.on_disk(|this| this.store.disk.free_bytes()).await? >= last.until_free_bytes {
            locked(&self.no_room).remove(origin);
            return Ok(());
        }
        self.disk_full.inc();
        Err(last.error.retry_after(last.until.saturating_duration_since(Instant::now())))
    }

    /// Whether another try is worth it. Nothing is evicted for a snapshot that would not fit even then.
    fn make_room(&self, least: u64, wanted: u64, keep: Option<&Name>) -> bool {
        self.tidy();
        let before = self.store.disk.free_bytes();
        let evictable = self.store.sweep(keep, 0).map_or(0, |()| self.store.evictable_bytes(keep));
        let free = self.store.disk.free_bytes();
        let is_worth_it = (evictable > 0 || free > before) && free + evictable >= least;
        // One goes in any case: what others free meanwhile is no room under a quota.
        let to_free = wanted.saturating_sub(free.saturating_sub(before)).max(1);
        if is_worth_it && self.store.sweep(keep, to_free).is_ok() {
            self.tidy();
        }
        is_worth_it
    }

    /// The disk space of an evicted snapshot is free only once it is closed.
    pub fn tidy(&self) {
        self.store.disk.clear_dropped_drafts();
        for name in self.store.take_removed() {
            self.open.close(&name);
        }
    }

    /// From memory or from the disk. `None` if it has to be built.
    pub async fn held(self: &Arc<Self>, cx: &RequestContext, name: &Name) -> Result<Option<Arc<Snapshot>>> {
        let (this, name, folder) = (self.clone(), name.clone(), self.store.folder(name));
        let mut opening: Option<(Manifest, Vec<Arc<Segment>>)> = None;
        let step = move || {
            if opening.is_none() {
                if let Some(snapshot) = this.open.get(&name).filter(|snapshot| snapshot.is_intact()) {
                    return Ok(Some(Some(snapshot)));
                }
                this.open.close(&name);
            }
            match open_step(&folder, &this.store.damaged, &mut opening) {
                Ok(snapshot) => Ok(snapshot.map(|snapshot| Some(Arc::new(snapshot)))),
                Err(_) if !folder.is_dir() => Ok(Some(None)),
                Err(cause) if is_damage(&cause) => {
                    tracing::warn!(%cause, "a snapshot is damaged, and will be built again");
                    this.store.remove_damaged(&name).map_err(unwritable)?;
                    Ok(Some(None))
                }
                Err(cause) => Err(Error::internal("open a snapshot", cause)),
            }
        };
        self.cpu.run_sliced(cx, step).await
    }

    /// For a build's few calls to the file system, which need no turn at the `cpu` gate.
    pub async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> Result<T> {
        let this = self.clone();
        tokio::task::spawn_blocking(move || work(&this))
            .await
            .map_err(|_| Error::internal("use the disk", "it panicked"))
    }
}

/// Reads the manifest, or opens one more segment, or gives the snapshot.
fn open_step(
    folder: &Path,
    known: &Damaged,
    opening: &mut Option<(Manifest, Vec<Arc<Segment>>)>,
) -> io::Result<Option<Snapshot>> {
    let (manifest, mut segments) =
        opening.take().map_or_else(|| Manifest::read(folder).map(|it| (it, Vec::new())), Ok)?;
    let Some(id) = manifest.segments.get(segments.len()) else {
        return Snapshot::new(folder.into(), manifest, segments).map(Some).ok_or_else(damaged);
    };
    segments.push(Arc::new(Segment::open(folder, id, known)?));
    *opening = Some((manifest, segments));
    Ok(None)
}
