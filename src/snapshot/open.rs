//! The snapshots that are open, within a bound on memory.
//!
//! One that is closed is let go of at once, which a general cache does not promise. Only then is its disk space free.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use super::Snapshot;
use super::disk::locked;
use super::store::Name;

pub struct Open {
    max_bytes: usize,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    /// The number of each one's last use.
    last_use: HashMap<Name, u64>,
    by_use: BTreeMap<u64, Slot>,
    bytes: usize,
}

struct Slot {
    name: Name,
    snapshot: Arc<Snapshot>,
    bytes: usize,
}

impl Open {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, slots: Mutex::default() }
    }

    pub fn contains(&self, name: &Name) -> bool {
        locked(&self.slots).last_use.contains_key(name)
    }

    pub fn get(&self, name: &Name) -> Option<Arc<Snapshot>> {
        let mut slots = locked(&self.slots);
        let slot = slots.take(name)?;
        let snapshot = slot.snapshot.clone();
        slots.push(slot);
        Some(snapshot)
    }

    /// Closes the least recently used to make room. One that is larger than the whole allowance stays open, alone.
    pub fn insert(&self, name: Name, snapshot: Arc<Snapshot>) {
        let slot = Slot { name, bytes: snapshot.heap_bytes(), snapshot };
        let mut slots = locked(&self.slots);
        let mut closed = Vec::from_iter(slots.take(&slot.name));
        while slots.bytes + slot.bytes > self.max_bytes
            && let Some(oldest) = slots.by_use.values().next().map(|oldest| oldest.name.clone())
        {
            closed.extend(slots.take(&oldest));
        }
        slots.push(slot);
        // Unmapping takes time, and nobody need wait for it.
        drop(slots);
    }

    /// Whether it was open.
    pub fn close(&self, name: &Name) -> bool {
        let closed = locked(&self.slots).take(name);
        closed.is_some()
    }
}

impl Slots {
    fn take(&mut self, name: &Name) -> Option<Slot> {
        let slot = self.by_use.remove(&self.last_use.remove(name)?)?;
        self.bytes -= slot.bytes;
        Some(slot)
    }

    fn push(&mut self, slot: Slot) {
        let number = self.by_use.last_key_value().map_or(0, |(last, _)| last + 1);
        self.bytes += slot.bytes;
        self.last_use.insert(slot.name.clone(), number);
        self.by_use.insert(number, slot);
    }
}
