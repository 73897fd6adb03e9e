//! Brings a repository's files in the index to a snapshot. Only those that differ are written.

use std::sync::Arc;

use super::document::document;
use super::note::{Note, Watching};
use crate::index::generation::{Collection, Generation, Part, stamp};
use crate::index::{Draft, Index};
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::{EntryKind, Mapped, Snapshot};
use crate::text::Filter;
use crate::text::role::Role;

const MAX_BATCH_BYTES: usize = 2 << 20;

pub enum Begun {
    /// The index has the commit already, with this many files, and needs no snapshot.
    Held(usize),
    Needed(Box<Update>),
}

/// While it lives, other replicas leave the repository alone.
pub struct Update {
    draft: Draft,
    watching: Watching,
    is_shared: bool,
    cpu: Cpu,
}

struct Changed {
    /// Among the snapshot's text files.
    number: usize,
    path: String,
    stamp: u64,
    role: Role,
}

struct Differences {
    changed: Vec<Changed>,
    removed: Vec<Box<str>>,
    mapped: Arc<Mapped>,
    note: Vec<u8>,
    is_same: bool,
}

impl Index {
    /// Call it before the snapshot is built. It fails with `Code::Indexing` while another replica is at work on it.
    pub async fn begin(&self, cx: &RequestContext, watching: Watching) -> Result<Begun> {
        let collection = Collection { repo: watching.repo, part: Part::Code };
        let held = |generation: Option<&Arc<Generation>>| {
            let note = Note::of(generation.filter(|_| self.is_shared())?)?;
            (note.is_up_to(&watching) && note.shortfall.is_none()).then_some(Begun::Held(note.files))
        };
        if let Some(held) = held(self.read(cx, &[collection]).await?.generations()[0].as_ref()) {
            return Ok(held);
        }
        let draft = self.draft(cx, collection).await?;
        // Another replica may have finished it meanwhile.
        if let Some(held) = held(draft.current()) {
            return Ok(held);
        }
        Ok(Begun::Needed(Box::new(Update { draft, watching, is_shared: self.is_shared(), cpu: self.cpu.clone() })))
    }

    /// Those that were indexed and have to be again, as after the index was deleted or restored from a backup. Each is
    /// given with whether it can be searched meanwhile.
    pub async fn outdated(&self, cx: &RequestContext, indexed: Vec<Watching>) -> Result<Vec<(u64, bool)>> {
        let collections: Vec<_> = indexed.iter().map(|it| Collection { repo: it.repo, part: Part::Code }).collect();
        let (generations, is_shared) = (self.read(cx, &collections).await?.generations().to_vec(), self.is_shared());
        let judge = move |(watching, held): (Watching, Option<Arc<Generation>>)| {
            let has_text =
                |held: &Arc<Generation>| is_shared || held.mapped.load_full().is_some_and(|it| it.is_intact());
            let held = held.filter(has_text);
            let is_current = held.as_deref().and_then(Note::of).is_some_and(|note| note.is_up_to(&watching));
            (!is_current).then_some((watching.repo, held.is_some()))
        };
        self.cpu.run_slow(cx, move || indexed.into_iter().zip(generations).filter_map(judge).collect()).await
    }
}

impl Update {
    pub async fn finish(self, cx: &RequestContext, snapshot: &Arc<Snapshot>) -> Result<()> {
        let Self { mut draft, watching, is_shared, cpu } = self;
        let (snapshot, current) = (snapshot.clone(), draft.current().cloned());
        let compare = move || Differences::between(current.as_deref(), &snapshot, &watching);
        let Differences { mut changed, removed, mapped, note, is_same } = cpu.run_slow(cx, compare).await??;
        let kept = (!is_shared).then(|| mapped.clone());
        if let Some(current) = draft.current().filter(|_| is_same) {
            current.mapped.store(kept);
            return Ok(());
        }
        while !changed.is_empty() {
            let (mapped, mut batch, mut bytes) = (mapped.clone(), Vec::new(), 0);
            let step = move || {
                let Some(Changed { number, path, stamp, role }) = changed.pop_if(|_| bytes < MAX_BATCH_BYTES) else {
                    return Ok(Some((std::mem::take(&mut batch), std::mem::take(&mut changed))));
                };
                let file = mapped.file(number)?;
                bytes += file.text.len() + path.len();
                batch.push(document(&path, &file, stamp, role, is_shared)?);
                Ok(None)
            };
            let batch;
            (batch, changed) = cpu.run_sliced(cx, step).await?;
            draft.put(cx, batch).await?;
        }
        removed.iter().for_each(|path| draft.delete(path));
        draft.switch_with(cx, note, kept).await
    }
}

impl Differences {
    fn between(current: Option<&Generation>, snapshot: &Snapshot, watching: &Watching) -> Result<Self> {
        let (mapped, mut changed) = (Arc::new(snapshot.mapped()), Vec::new());
        for (number, entry) in snapshot.entries().iter().filter(|entry| entry.kind == EntryKind::Text).enumerate() {
            let stamp = match &entry.object {
                Some(object) => stamp(object.sha.as_bytes()),
                None => stamp(&mapped.file(number)?.text),
            };
            let (role, held) = (snapshot.role(&entry.path), current.and_then(|it| it.entry(&entry.path)));
            if held.is_none_or(|held| (held.stamp, held.class) != (stamp, role as u8)) {
                changed.push(Changed { number, path: entry.path.clone(), stamp, role });
            }
        }
        let is_text = |path: &str| snapshot.entry(path).is_some_and(|entry| entry.kind == EntryKind::Text);
        let held = current.into_iter().flat_map(Generation::entries).map(|entry| &entry.key);
        let removed: Vec<_> = held.filter(|path| !is_text(path)).cloned().collect();

        let (about, missed) = (watching.about(), snapshot.unsearched(&Filter::default(), "").gaps);
        let note = Note {
            commit: &watching.commit,
            about: &about,
            as_of: watching.as_of,
            files: snapshot.entries().len(),
            shortfall: missed.first().map(|gap| &*gap.detail),
            left_out: snapshot.left_out().into_iter().collect(),
            unread: snapshot.unread().collect(),
        };
        let is_noted = current.and_then(Note::of).is_some_and(|old| Note { as_of: note.as_of, ..old } == note);
        let is_same = is_noted && changed.is_empty() && removed.is_empty();
        Ok(Self { changed, removed, mapped, note: postcard::to_stdvec(&note).expect("a note is plain data"), is_same })
    }
}
