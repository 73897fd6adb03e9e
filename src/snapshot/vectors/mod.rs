//! A vector for each chunk of the snapshots that are asked about or watched, made in the background.
//!
//! Vectors are kept by the digest of their text, for each repository apart. So a new commit costs what it changed, and
//! how quickly one repository is embedded says nothing of another's text.

mod backlog;
mod files;
mod passages;
mod worker;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use backlog::Backlog;
use files::Files;
pub(super) use passages::Passages;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout_at};
use worker::Worker;

use super::disk::locked;
use super::store::Name;
use super::{Snapshot, Snapshots};
use crate::config::Settings;
use crate::providers::embed::{Embedder, Vector};
use crate::report::{Error, Result};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Cpu, RequestContext};

const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// Clones share everything.
#[derive(Clone)]
pub struct Vectors(Arc<Worker>);

/// How far a snapshot is.
#[derive(Debug, Clone, Default)]
pub struct Embedded {
    /// From 0 to 1, and 1 only when it is done.
    pub share: f32,
    /// What keeps the rest from being embedded.
    pub failure: Option<Error>,
}

impl Vectors {
    pub fn new(settings: &Settings, embedder: Embedder, snapshots: &Snapshots, cpu: &Cpu, metrics: &Metrics) -> Self {
        Self(Arc::new(Worker {
            files: Arc::new(Files::new(settings, embedder.name())),
            embedder,
            loader: snapshots.loader(),
            cpu: cpu.clone(),
            metrics: metrics.clone(),
            backlog: Mutex::new(Backlog::default()),
            news: Notify::new(),
            is_awaited: AtomicBool::new(false),
            progress: Mutex::default(),
        }))
    }

    pub fn embedder(&self) -> &Embedder {
        &self.0.embedder
    }

    /// For a command that does one job. From now on embedding takes every core, and questions wait for it.
    pub fn await_all(&self) {
        self.0.is_awaited.store(true, Relaxed);
    }

    pub fn is_awaited(&self) -> bool {
        self.0.is_awaited.load(Relaxed)
    }

    /// Of the snapshot that is being embedded: how many of its passages are done, and how many it has.
    pub fn progress(&self) -> Option<(usize, usize)> {
        *locked(&self.0.progress)
    }

    /// Has the snapshot that a repository is now at embedded. The future, which need not be awaited and keeps nothing
    /// open, ends when that is done or given up, as it is for a newer one.
    pub fn follow(&self, snapshot: &Arc<Snapshot>) -> impl Future<Output = ()> + use<> {
        self.0.add(name(snapshot), snapshot, false, true).cancelled_owned()
    }

    /// Deletes a repository's vectors.
    pub async fn forget(&self, cx: &RequestContext, repo_id: u64) -> Result<()> {
        let (files, origin) = (self.0.files.clone(), repo_id.to_string());
        locked(&self.0.backlog).remove_origin(&origin);
        self.0.cpu.run_slow(cx, move || files.remove(&origin)).await
    }

    /// Has the rest embedded, before snapshots that nobody has asked about. One that is done costs nothing.
    pub async fn embedded(&self, cx: &RequestContext, snapshot: &Arc<Snapshot>) -> Embedded {
        match timeout_at(cx.deadline, self.0.passages(cx, &name(snapshot), snapshot)).await {
            Ok(Err(error)) if !error.is_outage() => return Embedded { share: 0.0, failure: Some(error) },
            // If this took too long, the worker does it.
            _ => {}
        }
        loop {
            let embedded = snapshot.passages.get().map(|passages| embedded(passages)).unwrap_or_default();
            if embedded.share == 1.0 {
                return embedded;
            }
            let name = name(snapshot);
            let is_folder = name.origin.parse::<u64>().is_err();
            self.0.add(name, snapshot, true, is_folder);
            if !self.is_awaited() || embedded.failure.is_some() || cx.remaining() <= LOOK_AGAIN {
                return embedded;
            }
            sleep(LOOK_AGAIN).await;
        }
    }

    /// For each of the catalog's chunks, or NaN where it has no vector yet. With how far the snapshot turned out to be.
    pub async fn similarities(
        &self,
        cx: &RequestContext,
        snapshot: &Arc<Snapshot>,
        question: Vector,
    ) -> Result<(Vec<f32>, Embedded)> {
        let (passages, found) = self.each(cx, snapshot, f32::NAN, move |_, vector| question.similarity(vector)).await?;
        let (snapshot, embedded) = (snapshot.clone(), embedded(&passages));
        let by_chunk = move || {
            let (found, mut all) = (&found, Vec::new());
            for (file, places) in passages.of_files.iter().enumerate() {
                let of_chunk = |chunk: usize| places.get(chunk).map_or(f32::NAN, |place| found[*place as usize]);
                all.extend((0..passages::record(&snapshot, file).layout.chunks.len()).map(of_chunk));
            }
            all
        };
        Ok((self.0.cpu.run(cx, by_chunk).await?, embedded))
    }

    /// For each path, its chunks' vectors one after the other, as [`Vector::similarity`] takes each. It is empty unless
    /// the file is embedded whole. It reads all of the repository's vectors, so ask for many at once.
    pub async fn of_files(
        &self,
        cx: &RequestContext,
        snapshot: &Arc<Snapshot>,
        paths: &[String],
    ) -> Result<Vec<Vec<u8>>> {
        let passages = self.0.passages(cx, &name(snapshot), snapshot).await?;
        let (listed, paths) = (snapshot.clone(), paths.to_vec());
        let locate = move || {
            let places = |path: &String| {
                let by_path =
                    |&(segment, file): &(usize, usize)| (*listed.segments[segment].files[file].path).cmp(path);
                listed.stored.binary_search_by(by_path).map_or(Vec::new(), |file| passages.of_files[file].clone())
            };
            let places: Vec<_> = paths.iter().map(places).collect();
            let mut is_wanted = vec![false; passages.list.len()];
            places.iter().flatten().for_each(|place| is_wanted[*place as usize] = true);
            (places, is_wanted)
        };
        let (places, is_wanted) = self.0.cpu.run_slow(cx, locate).await?;
        let keep = move |place: usize, vector: &[u8]| is_wanted[place].then(|| Box::<[u8]>::from(vector));
        let (_, found) = self.each(cx, snapshot, None, keep).await?;
        let join = move || {
            let of_file =
                |places: &Vec<u32>| places.iter().map(|it| found[*it as usize].as_deref()).collect::<Option<Vec<_>>>();
            places.iter().map(|places| of_file(places).unwrap_or_default().concat()).collect()
        };
        self.0.cpu.run_slow(cx, join).await
    }

    /// What `take` makes of each passage's vector, by its place.
    async fn each<T: Clone + Send + 'static>(
        &self,
        cx: &RequestContext,
        snapshot: &Arc<Snapshot>,
        missing: T,
        take: impl Fn(usize, &[u8]) -> T + Send + 'static,
    ) -> Result<(Arc<Passages>, Vec<T>)> {
        let Worker { cpu, files, embedder, .. } = &*self.0;
        let name = name(snapshot);
        let passages = self.0.passages(cx, &name, snapshot).await?;
        let signature = embedder.signature(cx).await?;
        let source = (files.clone(), name.origin.clone());
        let start = vec![missing; passages.list.len()];
        let visit = move |all: &mut Vec<T>, place: usize, vector: &[u8]| all[place] = take(place, vector);
        let (all, coverage) = passages.scan(cpu, cx, source, move |it| signature.is_like(it), start, visit).await?;
        // The file may have been evicted, damaged or written by another model since it was last read.
        let is_short = coverage.count < passages.list.len();
        locked(&passages.state).coverage = coverage;
        if is_short {
            self.0.add(name, snapshot, !cx.is_batch(), false);
        }
        Ok((passages, all))
    }
}

fn embedded(passages: &Passages) -> Embedded {
    let state = locked(&passages.state);
    match (state.coverage.count * 1000).checked_div(passages.list.len()) {
        None | Some(1000) => Embedded { share: 1.0, failure: None },
        Some(thousandths) => Embedded { share: thousandths as f32 / 1000.0, failure: state.failure.clone() },
    }
}

fn name(snapshot: &Snapshot) -> Name {
    let folder = snapshot.folder.file_name().unwrap_or_default().to_string_lossy();
    let origin = folder.rsplit_once('-').unwrap_or_default().0.into();
    Name { origin, version: snapshot.version().into() }
}
