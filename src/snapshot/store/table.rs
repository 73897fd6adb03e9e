//! What a process knows of the snapshots on disk: their labels, the room that they take, and the order of eviction.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::snapshot::Key;
use crate::snapshot::disk::LABEL;

/// A snapshot's folder is named `ORIGIN-VERSION`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    /// A repository's id, or a local folder's identity.
    pub origin: String,
    pub version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Label {
    /// `None` for a local folder.
    pub key: Option<Key>,
    pub is_whole: bool,
    /// The processes that keep it from eviction, each with the ref that it follows.
    pub pins: BTreeMap<String, String>,
    /// Its ref has moved on.
    pub is_superseded: bool,
    /// The room that each of its segments takes, by name, and that of all the rest.
    pub segments: HashMap<String, u64>,
    pub own_bytes: u64,
}

#[derive(Clone)]
pub struct Held {
    pub label: Label,
    pub used_at: SystemTime,
    /// The label's modification time.
    pub touched_at: SystemTime,
}

/// What some snapshots take together. A segment that they share counts once.
#[derive(Default)]
pub struct Room {
    users: HashMap<String, usize>,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Table {
    held: BTreeMap<Name, Held>,
    by_use: BTreeSet<(SystemTime, Name)>,
    /// Those without a pin: the superseded first, and then the least recently used.
    to_evict: BTreeSet<(bool, SystemTime, Name)>,
    pub all: Room,
    pub pinned: Room,
}

impl Name {
    /// `None` if either could not safely be part of a folder's name.
    pub fn new(origin: &str, version: &str) -> Option<Self> {
        let is_safe = |part: &str| (1..=64).contains(&part.len()) && part.bytes().all(|it| it.is_ascii_alphanumeric());
        (is_safe(origin) && is_safe(version)).then(|| Self { origin: origin.into(), version: version.into() })
    }

    pub fn parse(folder: &str) -> Option<Self> {
        folder.split_once('-').and_then(|(origin, version)| Self::new(origin, version))
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}-{}", self.origin, self.version)
    }
}

impl Label {
    pub fn bytes(&self) -> u64 {
        self.own_bytes + self.segments.values().sum::<u64>()
    }

    pub fn is_pinned(&self) -> bool {
        !self.pins.is_empty()
    }

    pub fn write(&self, folder: &Path, used_at: SystemTime) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().set_modified(used_at)?;
        file.persist(folder.join(LABEL)).map(drop).map_err(|failure| failure.error)
    }
}

impl Held {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let touched_at = fs::metadata(folder.join(LABEL))?.modified()?;
        Ok(Self { label: serde_json::from_slice(&fs::read(folder.join(LABEL))?)?, used_at: touched_at, touched_at })
    }
}

impl Room {
    /// How much more it would be with this one.
    pub fn growth(&self, label: &Label) -> u64 {
        let new = label.segments.iter().filter(|(segment, _)| !self.users.contains_key(*segment));
        label.own_bytes + new.map(|(_, bytes)| bytes).sum::<u64>()
    }

    pub fn add(&mut self, label: &Label) {
        self.bytes += self.growth(label);
        label.segments.keys().for_each(|segment| *self.users.entry(segment.clone()).or_default() += 1);
    }

    fn take(&mut self, label: &Label) {
        for segment in label.segments.keys() {
            if let Some(users @ 2..) = self.users.remove(segment) {
                self.users.insert(segment.clone(), users - 1);
            }
        }
        self.bytes = self.bytes.saturating_sub(self.growth(label));
    }
}

impl Table {
    pub fn get(&self, name: &Name) -> Option<&Held> {
        self.held.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Held)> {
        self.held.iter()
    }

    pub fn of(&self, origin: &str) -> impl Iterator<Item = (&Name, &Held)> {
        let first = Name { origin: origin.into(), version: String::new() };
        self.held.range(first..).take_while(move |(name, _)| name.origin == origin)
    }

    pub fn most_recent(&self) -> impl Iterator<Item = &Held> {
        self.by_use.iter().rev().filter_map(|(_, name)| self.held.get(name))
    }

    /// With its last use.
    pub fn next_to_evict(&self, keep: Option<&Name>) -> Option<(Name, SystemTime)> {
        self.to_evict.iter().find(|(.., name)| Some(name) != keep).map(|(_, used_at, name)| (name.clone(), *used_at))
    }

    /// A later use that only this process knows of is kept.
    pub fn insert(&mut self, name: &Name, mut held: Held) {
        held.used_at = self.remove(name).map_or(held.used_at, |known| known.used_at.max(held.used_at));
        self.all.add(&held.label);
        if held.label.is_pinned() {
            self.pinned.add(&held.label);
        } else {
            self.to_evict.insert((!held.label.is_superseded, held.used_at, name.clone()));
        }
        self.by_use.insert((held.used_at, name.clone()));
        self.held.insert(name.clone(), held);
    }

    pub fn note_use(&mut self, name: &Name) -> Option<&mut Held> {
        let (held, now) = (self.held.get_mut(name)?, SystemTime::now());
        let (is_current, before) = (!held.label.is_superseded, std::mem::replace(&mut held.used_at, now));
        self.by_use.remove(&(before, name.clone()));
        self.by_use.insert((now, name.clone()));
        if self.to_evict.remove(&(is_current, before, name.clone())) {
            self.to_evict.insert((is_current, now, name.clone()));
        }
        Some(held)
    }

    pub fn remove(&mut self, name: &Name) -> Option<Held> {
        let held = self.held.remove(name)?;
        self.by_use.remove(&(held.used_at, name.clone()));
        self.to_evict.remove(&(!held.label.is_superseded, held.used_at, name.clone()));
        self.all.take(&held.label);
        if held.label.is_pinned() {
            self.pinned.take(&held.label);
        }
        Some(held)
    }
}
