//! Keeps one commit of each watched repository from eviction, and refuses what would not fit.
//!
//! A pin is in its snapshot's label, under the name of the process that set it. Every process honours every pin. Those
//! of a process that has ended stay until one that watches takes them over or lets them go.

use std::collections::HashMap;
use std::io;

use super::journal::Turn;
use super::table::Room;
use super::{Claim, Name, Store};
use crate::config::MB;
use crate::report::{Code, Error, Result};
use crate::snapshot::disk::{Draft, is_locked, locked, unwritable};

#[derive(Default)]
pub struct Pins {
    /// An empty draft. Its name stands for this process, and its lock shows that the process lives.
    mark: Option<Draft>,
    /// By origin, each with its ref, so that a snapshot which is built again is pinned again.
    own: HashMap<String, (Name, String)>,
    /// By origin, so that a repository which proved too large is not downloaded again at each push.
    forecasts: HashMap<String, Forecast>,
}

#[derive(Clone, Copy)]
struct Forecast {
    text_bytes: u64,
    bytes: u64,
}

impl Store {
    /// Refuses a snapshot that takes at least this much, if no eviction would make room for it. It touches no disk.
    pub fn check_room(&self, claim: &Claim, bytes: u64) -> Result<()> {
        let origin = &claim.name.origin;
        let table = locked(&self.table);
        // A new pin has the room of the one that it replaces.
        let mut replaced = Room::default();
        for (_, held) in table.of(origin).filter(|(_, held)| claim.pin.is_some() && held.label.is_pinned()) {
            replaced.add(&held.label);
        }
        let taken = table.pinned.bytes.saturating_sub(replaced.bytes).min(self.max_pinned_bytes());
        drop(table);
        let most = if claim.pin.is_some() { self.max_pinned_bytes() } else { self.max_snapshot_bytes() };
        let room = most.saturating_sub(taken);
        if bytes <= room {
            return Ok(());
        }
        locked(&self.pins).forecasts.entry(origin.clone()).and_modify(|it| it.bytes = it.bytes.max(bytes));
        let why = if taken > 0 { " that watched repositories leave" } else { " that there is room for" };
        let detail = format!("the repository's snapshot takes more than the {} MB{why}", room.div_ceil(MB));
        Err(Error::new(Code::TooLarge, format!("{detail}; raise `cache.max_disk_mb`")))
    }

    /// The same before a download, for a commit that has at least this much text.
    pub fn check_forecast(&self, claim: &Claim, text_bytes: u64) -> Result<()> {
        let (mut pins, text_bytes) = (locked(&self.pins), text_bytes.max(1));
        let last = pins.forecasts.get(&claim.name.origin);
        let bytes = last.map_or(text_bytes, |last| last.bytes.saturating_mul(text_bytes) / last.text_bytes);
        pins.forecasts.insert(claim.name.origin.clone(), Forecast { text_bytes, bytes });
        drop(pins);
        self.check_room(claim, bytes)
    }

    /// Refuses more for an index that has taken all but a twentieth of what the pins leave. It touches no disk.
    pub fn check_index_room(&self) -> Result<()> {
        if locked(&self.table).pinned.bytes + self.max_bytes / 20 <= self.max_snapshot_bytes() {
            return Ok(());
        }
        Err(Error::new(Code::TooLarge, "the index of the watched repositories is full; raise `cache.max_disk_mb`"))
    }

    /// Moves this process's pin to a snapshot on disk. False if it is there no longer.
    pub fn pin(&self, claim: &Claim, git_ref: &str) -> Result<bool> {
        let mut turn = self.turn().map_err(unwritable)?;
        let Some(bytes) = locked(&self.table).get(&claim.name).map(|held| held.label.bytes()) else { return Ok(false) };
        self.check_room(claim, bytes)?;
        self.move_pin(&mut turn, &claim.name, git_ref).map_err(unwritable)?;
        self.drop_superseded(&mut turn, claim);
        Ok(true)
    }

    pub fn unpin(&self, origin: &str) -> io::Result<()> {
        let mut turn = self.turn()?;
        self.release(&mut turn, origin, None)?;
        self.evict_to(&mut turn, self.max_snapshot_bytes(), None);
        Ok(())
    }

    /// Lets go of this process's pins on repositories that are not watched. Those of processes that have ended, it takes
    /// over or lets go likewise.
    pub fn keep_pins(&self, is_watched: impl Fn(&str) -> bool) -> io::Result<()> {
        let mut turn = self.turn()?;
        let table = locked(&self.table);
        let mut pinned: Vec<_> =
            table.iter().map(|(name, held)| (held.used_at, name.clone(), held.label.pins.clone())).collect();
        drop(table);
        pinned.retain(|(.., pins)| !pins.is_empty());
        pinned.sort();
        for (_, name, pins) in pinned.iter().rev() {
            if !is_watched(&name.origin) {
                self.release(&mut turn, &name.origin, None)?;
            } else if !locked(&self.pins).own.contains_key(&name.origin)
                && let Some((_, git_ref)) = pins.iter().find(|(process, _)| !self.lives(process))
            {
                self.move_pin(&mut turn, name, git_ref)?;
            }
        }
        self.evict_to(&mut turn, self.max_snapshot_bytes(), None);
        Ok(())
    }

    /// Whether the pins take more than their room, as they can once the setting was lowered. It touches no disk.
    pub fn has_too_many_pins(&self) -> bool {
        locked(&self.table).pinned.bytes > self.max_pinned_bytes()
    }

    /// The version that any process has pinned for this ref. It touches no disk.
    pub fn pinned(&self, origin: &str, git_ref: &str) -> Option<String> {
        let table = locked(&self.table);
        let pinned = table.of(origin).filter(|(_, held)| held.label.pins.values().any(|it| it == git_ref));
        pinned.max_by_key(|(_, held)| held.used_at).map(|(name, _)| name.version.clone())
    }

    pub(super) fn with_own_pin(&self, claim: &Claim) -> Claim {
        let own = locked(&self.pins).own.get(&claim.name.origin).filter(|(name, _)| *name == claim.name).cloned();
        Claim { pin: claim.pin.clone().or(own.map(|(_, git_ref)| git_ref)), ..claim.clone() }
    }

    /// The new pin is set before the old one goes, so that a process which dies in between leaves both.
    pub(super) fn move_pin(&self, turn: &mut Turn, name: &Name, git_ref: &str) -> io::Result<()> {
        let own = self.own_name()?;
        let pins = locked(&self.table).get(name).map(|held| held.label.pins.clone()).unwrap_or_default();
        if pins.get(&own).is_none_or(|it| it != git_ref) {
            self.relabel(turn, name, |label| {
                label.pins.retain(|process, _| self.lives(process));
                label.pins.insert(own, git_ref.into());
                label.is_superseded = false;
            })?;
        }
        self.release(turn, &name.origin, Some(name))?;
        locked(&self.pins).own.insert(name.origin.clone(), (name.clone(), git_ref.into()));
        Ok(())
    }

    /// Leaves only the pins of other processes that live.
    fn release(&self, turn: &mut Turn, origin: &str, except: Option<&Name>) -> io::Result<()> {
        let mut pins = locked(&self.pins);
        pins.own.remove(origin);
        pins.forecasts.remove(origin);
        let own = pins.mark.as_ref().map(Draft::name);
        drop(pins);
        let stays = |process: &String| own.as_ref() != Some(process) && self.lives(process);
        let table = locked(&self.table);
        let others = table.of(origin).filter(|(name, _)| Some(*name) != except);
        let others: Vec<_> = others.map(|(name, held)| (name.clone(), held.label.pins.clone())).collect();
        drop(table);
        for (name, _) in others.iter().filter(|(_, pins)| !pins.keys().all(stays)) {
            self.relabel(turn, name, |label| {
                label.pins.retain(|process, _| stays(process));
                label.is_superseded = true;
            })?;
        }
        Ok(())
    }

    fn lives(&self, process: &str) -> bool {
        is_locked(&self.disk.root.join(process))
    }

    fn own_name(&self) -> io::Result<String> {
        let mark = locked(&self.pins).mark.take().filter(|mark| mark.path().exists());
        let mark = mark.map_or_else(|| self.disk.draft(), Ok)?;
        Ok(locked(&self.pins).mark.insert(mark).name())
    }

    /// The rest is for their index, which takes over half as much again, and for what callers name.
    fn max_pinned_bytes(&self) -> u64 {
        self.max_bytes / 20 * 11
    }
}
