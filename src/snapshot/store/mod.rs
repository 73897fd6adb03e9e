//! Which snapshots are on disk, how much room they take, and which go first.
//!
//! A snapshot is drafted in a folder of its own and appears by one rename. Nothing in it changes afterwards but its
//! label, and a process that has it mapped is not disturbed when another deletes it.

mod journal;
mod pins;
mod table;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use journal::{Journal, Turn};
use pins::Pins;
pub use table::Name;
use table::{Held, Label, Table};

use super::Key;
use super::disk::{Disk, Draft, LABEL, is_damage, locked, unwritable, used_bytes};
use super::segment::Damaged;
use crate::config::{MB, Settings};
use crate::report::{Code, Error, Result};

/// How far the time of last use on disk may lag behind.
const TOUCH_EVERY: Duration = Duration::from_secs(10);
/// A label's own block, and its folder's name.
const LABEL_BYTES: u64 = 4096 + 128;
/// Of one repository. They serve the cursors that were given out before a push.
const MAX_SUPERSEDED: usize = 4;

/// What a snapshot is filed under.
#[derive(Clone)]
pub struct Claim {
    pub name: Name,
    /// `None` for a local folder.
    pub key: Option<Key>,
    /// The snapshot that its ref was at before.
    pub before: Option<Name>,
    /// Set, to that ref, if it is to be kept from eviction.
    pub pin: Option<String>,
}

/// Only the methods that say so touch no disk.
pub struct Store {
    pub disk: Disk,
    pub damaged: Damaged,
    /// For snapshots and the embedded index together.
    max_bytes: u64,
    pub index_bytes: AtomicU64,
    table: Mutex<Table>,
    journal: Journal,
    pins: Mutex<Pins>,
    /// Those that have gone, and may still be open.
    removed: Mutex<Vec<Name>>,
}

impl Store {
    pub fn open(settings: &Settings) -> Result<Self> {
        // The other twentieth is for model results.
        let max_bytes = settings.cache.max_disk_mb.saturating_mul(MB) / 20 * 19 - settings.max_vector_bytes();
        let disk = Disk::new(settings);
        // They may be what fills the disk.
        disk.clear_other_formats();
        let (damaged, index_bytes, table, pins, removed) = Default::default();
        let journal = Journal::new(&disk.root);
        let store = Self { journal, disk, damaged, max_bytes, index_bytes, table, pins, removed };
        store.sweep(None, 0).map_err(|cause| {
            let detail = format!("cannot keep snapshots in {}: {cause}; set `cache.dir`", store.disk.root.display());
            Error::new(Code::Internal, detail)
        })?;
        Ok(store)
    }

    /// It touches no disk.
    pub fn folder(&self, name: &Name) -> PathBuf {
        self.disk.root.join(name.to_string())
    }

    /// It touches no disk.
    pub fn contains(&self, name: &Name) -> bool {
        locked(&self.table).get(name).is_some()
    }

    /// The snapshot that a new one is likely to share most with. It touches no disk.
    pub fn nearest(&self, claim: &Claim) -> Option<Name> {
        let table = locked(&self.table);
        let nearness = |(name, held): &(&Name, &Held)| {
            (claim.before.as_ref() == Some(*name), held.label.is_pinned(), held.used_at)
        };
        table.of(&claim.name.origin).max_by_key(nearness).map(|(name, _)| name.clone())
    }

    /// The most recently used repositories, each as it was last asked for. It touches no disk.
    pub fn repositories(&self, count: usize, is_wanted: impl Fn(&Key) -> bool) -> Vec<Key> {
        let (table, mut seen) = (locked(&self.table), HashSet::new());
        let keys = table.most_recent().filter_map(|held| held.label.key.as_ref());
        keys.filter(|key| seen.insert(key.repo_id) && is_wanted(key)).take(count).cloned().collect()
    }

    /// Puts the draft in place, and makes room for it.
    pub fn publish(&self, draft: Draft, claim: &Claim, is_whole: bool) -> Result<()> {
        let bytes = used_bytes(draft.path()).map_err(unwritable)? + LABEL_BYTES;
        let folders = fs::read_dir(draft.path()).map_err(unwritable)?.flatten().filter(|part| part.path().is_dir());
        let segments = folders.map(|part| Ok((part.file_name().to_string_lossy().into(), used_bytes(&part.path())?)));
        let segments: HashMap<String, u64> = segments.collect::<io::Result<_>>().map_err(unwritable)?;
        let (own_bytes, key) = (bytes.saturating_sub(segments.values().sum()), claim.key.clone());
        let label = Label { key, is_whole, pins: BTreeMap::new(), is_superseded: false, segments, own_bytes };
        let (mut turn, claim) = (self.turn().map_err(unwritable)?, self.with_own_pin(claim));
        let growth = locked(&self.table).pinned.growth(&label);
        self.check_room(&claim, if claim.pin.is_some() { bytes } else { growth })?;
        self.place(&mut turn, draft, label, &claim).map_err(unwritable)
    }

    fn place(&self, turn: &mut Turn, draft: Draft, mut label: Label, claim: &Claim) -> io::Result<()> {
        let (name, folder) = (&claim.name, self.folder(&claim.name));
        let present = Held::read(&folder).ok().map(|held| held.label);
        // If another process was quicker with a whole one, that is as good as this.
        if present.as_ref().is_none_or(|label| !label.is_whole) {
            label.pins = present.map(|label| label.pins).unwrap_or_default();
            label.write(draft.path(), SystemTime::now())?;
            self.remove(turn, name);
            fs::rename(draft.path(), &folder)?;
        }
        self.reread(name)?;
        if let Some(git_ref) = &claim.pin {
            self.move_pin(turn, name, git_ref)?;
        }
        if let Some(before) = claim.before.as_ref().filter(|before| *before != name) {
            let _ = self.relabel(turn, before, |label| label.is_superseded = true);
        }
        self.drop_superseded(turn, claim);
        self.evict_to(turn, self.max_snapshot_bytes(), Some(name));
        Ok(())
    }

    /// With the snapshots that share a segment with it, or the next build would take the damage over.
    pub fn remove_damaged(&self, name: &Name) -> io::Result<()> {
        let mut turn = self.turn()?;
        let table = locked(&self.table);
        let is_shared = |segment| table.get(name).is_some_and(|held| held.label.segments.contains_key(segment));
        let sharing = table.of(&name.origin).filter(|(_, held)| held.label.segments.keys().any(is_shared));
        let damaged: HashSet<_> = sharing.map(|(name, _)| name).chain([name]).cloned().collect();
        drop(table);
        damaged.iter().for_each(|name| self.remove(&mut turn, name));
        Ok(())
    }

    /// Those that have gone since the last call. It touches no disk.
    pub fn take_removed(&self) -> Vec<Name> {
        let removed = std::mem::take(&mut *locked(&self.removed));
        removed.into_iter().filter(|name| !self.contains(name)).collect()
    }

    /// Notes a use, and the repository's present name and visibility. A failure here only makes eviction less apt.
    pub fn touch(&self, Claim { name, key, .. }: &Claim) {
        if !self.contains(name) {
            let _ = self.reread(name);
        }
        let mut table = locked(&self.table);
        let Some(held) = table.note_use(name) else { return };
        let (is_renamed, now) = (held.label.key != *key, held.used_at);
        if is_renamed || held.touched_at + TOUCH_EVERY < now {
            (held.label.key, held.touched_at) = (key.clone(), now);
            drop(table);
            let _ = File::options().write(true).open(self.folder(name).join(LABEL)).and_then(|it| it.set_modified(now));
        }
        if is_renamed {
            let _ = self.turn().and_then(|mut turn| self.relabel(&mut turn, name, |label| label.key = key.clone()));
        }
    }

    /// What evicting all but `keep` would free. It touches no disk.
    pub fn evictable_bytes(&self, keep: Option<&Name>) -> u64 {
        let table = locked(&self.table);
        let kept = keep.and_then(|name| table.get(name)).filter(|held| !held.label.is_pinned());
        table.all.bytes.saturating_sub(table.pinned.bytes + kept.map_or(0, |held| table.pinned.growth(&held.label)))
    }

    /// Reads the whole store, and evicts until the rest fit and `to_free` bytes are gone.
    pub fn sweep(&self, keep: Option<&Name>, to_free: u64) -> io::Result<()> {
        self.journal.list_at_next_turn();
        let mut turn = self.turn()?;
        let most = self.max_snapshot_bytes().min(locked(&self.table).all.bytes.saturating_sub(to_free));
        self.evict_to(&mut turn, most, keep);
        Ok(())
    }

    fn max_snapshot_bytes(&self) -> u64 {
        self.max_bytes.saturating_sub(self.index_bytes.load(Relaxed))
    }

    /// It brings the table in line with the disk.
    fn turn(&self) -> io::Result<Turn<'_>> {
        self.disk.claim()?;
        let (turn, changed) = self.journal.turn()?;
        let mut names: HashSet<_> = changed.iter().flatten().cloned().collect();
        if changed.is_none() {
            self.disk.clear_other_formats();
            names.extend(self.disk.list()?.iter().filter_map(|folder| Name::parse(folder)));
            names.extend(locked(&self.table).iter().map(|(name, _)| name.clone()));
        }
        for name in &names {
            if self.reread(name).is_err_and(|cause| is_damage(&cause)) {
                self.delete(name);
            }
        }
        Ok(turn)
    }

    /// Nobody can ask for a local folder's earlier states, so none of those stays.
    fn drop_superseded(&self, turn: &mut Turn, claim: &Claim) {
        let (table, is_local) = (locked(&self.table), claim.key.is_none());
        let is_old = |label: &Label| is_local || (label.is_superseded && !label.is_pinned());
        let old = table.of(&claim.name.origin).filter(|(name, held)| **name != claim.name && is_old(&held.label));
        let mut old: Vec<_> = old.map(|(name, held)| (held.used_at, name.clone())).collect();
        drop(table);
        old.sort();
        old.iter().rev().skip(if is_local { 0 } else { MAX_SUPERSEDED }).for_each(|(_, name)| self.remove(turn, name));
    }

    fn evict_to(&self, turn: &mut Turn, most: u64, keep: Option<&Name>) {
        let next = || Some(locked(&self.table)).filter(|table| table.all.bytes > most)?.next_to_evict(keep);
        while let Some((name, used_at)) = next() {
            // Another process may have used it since its label was read.
            match Held::read(&self.folder(&name)) {
                Ok(held) if held.used_at > used_at || held.label.is_pinned() => locked(&self.table).insert(&name, held),
                _ => self.remove(turn, &name),
            }
        }
    }

    fn relabel(&self, turn: &mut Turn, name: &Name, change: impl FnOnce(&mut Label)) -> io::Result<()> {
        let mut held = Held::read(&self.folder(name))?;
        change(&mut held.label);
        turn.note(name);
        held.label.write(&self.folder(name), held.used_at)?;
        locked(&self.table).insert(name, held);
        Ok(())
    }

    fn remove(&self, turn: &mut Turn, name: &Name) {
        turn.note(name);
        self.delete(name);
    }

    fn delete(&self, name: &Name) {
        locked(&self.table).remove(name);
        locked(&self.removed).push(name.clone());
        self.disk.delete(&self.folder(name));
    }

    fn reread(&self, name: &Name) -> io::Result<()> {
        Held::read(&self.folder(name)).map(|held| locked(&self.table).insert(name, held))
    }
}
