//! Builds a snapshot in short slices of CPU: one reads, many analyse, and one writes, all at the same time.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::analyse::{Analysed, Known, analyse};
use super::disk::{Draft, unwritable};
use super::manifest::{Manifest, Place};
use super::segment::{Damaged, Segment, SegmentWriter};
use super::shortfall::Shortfall;
use super::source::{Item, Source};
use super::store::{Claim, Store};
use super::{Entry, EntryKind, Snapshot};
use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext};

/// About 25 ms of parsing.
const SLICE_BYTES: u64 = 128 << 10;
/// What an entry costs besides its bytes, in the same measure.
const ENTRY_BYTES: u64 = 256;
const SLICE_TIME: std::time::Duration = std::time::Duration::from_millis(25);
/// A segment's index is in memory until it has this much text.
const SEGMENT_BYTES: usize = 16 << 20;
/// Each commit adds a small segment, and each segment slows a search. Past this many, their files are indexed again.
const MAX_SMALL_SEGMENTS: usize = 8;
const SMALL_SEGMENT_BYTES: usize = 1 << 20;

pub struct Build {
    pub store: Arc<Store>,
    pub cpu: Cpu,
    pub cx: RequestContext,
    pub claim: Claim,
    /// The snapshot that it is likely to share most with.
    pub earlier: Option<Arc<Snapshot>>,
    pub files_done: Arc<AtomicUsize>,
}

impl Build {
    /// When it returns, nothing reads the source or writes the draft any more.
    pub async fn run(self, mut source: impl Source) -> Result<Snapshot> {
        let Self { store, cpu, cx, claim, earlier, files_done } = self;
        let start = {
            let (store, claim) = (store.clone(), claim.clone());
            move || {
                Writer::new(store, claim, earlier.as_deref()).map(|writer| (Arc::new(writer.known(earlier)), writer))
            }
        };
        let (known, mut writer) = cpu.run_slow(&cx, start).await?.map_err(unwritable)?;

        let (sender, slices) = mpsc::channel(cpu.cores() + 1);
        let reading = async {
            let sender = sender;
            loop {
                let (items, has_more);
                let read = {
                    let known = known.clone();
                    move || read_slice(&mut source, &known).map(|slice| (slice, source))
                };
                ((items, has_more), source) = cpu.run_slow(&cx, read).await??;
                let task = {
                    let (cpu, cx, known) = (cpu.clone(), cx.clone(), known.clone());
                    let work = move || items.into_iter().map(|item| analyse(item, &known)).collect::<Result<Vec<_>>>();
                    AbortOnDropHandle::new(tokio::spawn(async move { cpu.run_slow(&cx, work).await? }))
                };
                // The receiver only goes away with an error of its own.
                if sender.send(task).await.is_err() || !(has_more || source.refill(&cx).await) {
                    return Ok::<_, Error>(source);
                }
            }
        };
        let writing = async {
            let mut slices = slices;
            while let Some(task) = slices.recv().await {
                let slice = task.await.map_err(|cause| Error::internal("analyse a file", cause))??;
                files_done.fetch_add(slice.len(), Relaxed);
                writer = cpu.run_slow(&cx, move || writer.add(slice).map(|()| writer)).await??;
            }
            Ok::<_, Error>(writer)
        };
        let (source, writer) = tokio::join!(reading, writing);
        let (writer, source) = (writer?, source?);

        let finish = move || {
            let (draft, manifest, segments) = writer.finish(source.end()).map_err(unwritable)?;
            store.publish(draft, &claim, manifest.shortfall.is_none())?;
            Snapshot::new(store.folder(&claim.name), manifest, segments).ok_or_else(Damaged::error)
        };
        cpu.run_slow(&cx, finish).await?
    }
}

/// With whether the source has more at hand.
fn read_slice(source: &mut impl Source, known: &Known) -> Result<(Vec<Item>, bool)> {
    let (mut items, mut bytes, began) = (Vec::new(), 0, std::time::Instant::now());
    while bytes < SLICE_BYTES && began.elapsed() < SLICE_TIME {
        let before = items.len();
        if !source.step(&mut items)? {
            return Ok((items, false));
        }
        bytes += items[before..].iter().map(|item| known.work(item) + ENTRY_BYTES).sum::<u64>();
    }
    Ok((items, true))
}

struct Writer {
    store: Arc<Store>,
    claim: Claim,
    draft: Draft,
    segments: Vec<Arc<Segment>>,
    /// It will be the next of `segments`.
    open: Option<SegmentWriter>,
    entries: BTreeMap<String, (Entry, Place)>,
    written_bytes: usize,
}

impl Writer {
    fn new(store: Arc<Store>, claim: Claim, earlier: Option<&Snapshot>) -> io::Result<Self> {
        let (draft, mut segments) = (store.disk.draft()?, Vec::new());
        if let Some(earlier) = earlier {
            for segment in worth_keeping(earlier) {
                match segment.link(&earlier.folder, draft.path()) {
                    Ok(()) => segments.push(segment.clone()),
                    // It was just evicted, and its files are indexed again.
                    Err(_) => drop(std::fs::remove_dir_all(draft.path().join(&segment.id.name))),
                }
            }
        }
        Ok(Self { store, claim, draft, segments, open: None, entries: BTreeMap::new(), written_bytes: 0 })
    }

    fn known(&self, earlier: Option<Arc<Snapshot>>) -> Known {
        let number = |old: &Arc<Segment>| self.segments.iter().position(|kept| Arc::ptr_eq(kept, old));
        Known { kept: earlier.iter().flat_map(|earlier| &earlier.segments).map(number).collect(), earlier }
    }

    fn add(&mut self, slice: Vec<Analysed>) -> Result<()> {
        slice.into_iter().try_for_each(|analysed| self.add_one(analysed)).map_err(unwritable)?;
        if self.open.as_ref().is_some_and(|open| open.text_bytes() >= SEGMENT_BYTES) {
            self.close_segment().map_err(unwritable)?;
        }
        self.store.check_room(&self.claim, self.written_bytes as u64)
    }

    fn add_one(&mut self, analysed: Analysed) -> io::Result<()> {
        let (entry, place) = match analysed {
            Analysed::Placed(entry, place) => (entry, place),
            Analysed::New(entry, prepared) => {
                self.written_bytes += prepared.text.len();
                let open = match &mut self.open {
                    Some(open) => open,
                    none => none.insert(SegmentWriter::create(self.draft.path())?),
                };
                (entry, Place::Stored { segment: self.segments.len(), file: open.add(*prepared)? })
            }
        };
        self.entries.insert(entry.path.clone(), (entry, place));
        Ok(())
    }

    fn close_segment(&mut self) -> io::Result<()> {
        if let Some(open) = self.open.take() {
            self.segments.push(Arc::new(Segment::open(self.draft.path(), &open.finish()?, &self.store.damaged)?));
        }
        Ok(())
    }

    /// Drops the segments that no entry uses, and writes the manifest.
    fn finish(mut self, shortfall: Option<Shortfall>) -> io::Result<(Draft, Manifest, Vec<Arc<Segment>>)> {
        self.close_segment()?;
        let (entries, mut places): (Vec<_>, Vec<_>) = self.entries.into_values().unzip();
        let mut used: Vec<(usize, usize)> = Vec::new();
        for place in &mut places {
            let Place::Stored { segment, file } = place else { continue };
            let number = used.iter().position(|(old, _)| old == segment).unwrap_or_else(|| {
                used.push((*segment, 0));
                used.len() - 1
            });
            used[number].1 += self.segments[*segment].files[*file].text.len();
            *segment = number;
        }
        let mut unused: Vec<_> = self.segments.into_iter().map(Some).collect();
        let segments: Vec<_> = used.iter().filter_map(|(old, _)| unused[*old].take()).collect();
        for segment in unused.into_iter().flatten() {
            std::fs::remove_dir_all(self.draft.path().join(&segment.id.name))?;
        }
        let ids = segments.iter().zip(used).map(|(segment, (_, live_bytes))| segment.id.with_live_bytes(live_bytes));
        let mut left_out = BTreeMap::new();
        for entry in entries.iter().filter(|entry| entry.kind != EntryKind::Text) {
            *left_out.entry(entry.kind).or_default() += 1;
        }
        let version = self.claim.name.version;
        let manifest = Manifest { version, entries, places, left_out, segments: ids.collect(), shortfall };
        manifest.write(self.draft.path())?;
        Ok((self.draft, manifest, segments))
    }
}

/// Leaves out segments that are mostly replaced files, and small ones once there are too many.
fn worth_keeping(earlier: &Snapshot) -> impl Iterator<Item = &Arc<Segment>> {
    let mut segments: Vec<_> = earlier.manifest.segments.iter().zip(&earlier.segments).collect();
    segments.retain(|(id, _)| id.live_bytes >= id.text_bytes / 3);
    segments.sort_by_key(|(id, _)| Reverse(id.live_bytes));
    let large = segments.iter().filter(|(id, _)| id.live_bytes >= SMALL_SEGMENT_BYTES).count().max(1);
    if segments.len() >= large + MAX_SMALL_SEGMENTS {
        segments.truncate(large);
    }
    segments.into_iter().map(|(_, segment)| segment)
}
