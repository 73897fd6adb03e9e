//! The snapshots that wait to be embedded. Those that somebody asked about take turns; the others go after them, one
//! at a time.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use tokio_util::sync::{CancellationToken, DropGuard};

use crate::snapshot::Snapshot;
use crate::snapshot::store::Name;

/// One that finds no place comes again with the next question about it.
const MAX_WAITING: usize = 100_000;

#[derive(Default)]
pub struct Backlog {
    waiting: BTreeMap<Name, Waiting>,
    clock: u64,
    pub is_worked_on: bool,
}

struct Waiting {
    turn: Turn,
    since: u64,
    /// Cancelled when it leaves the backlog.
    left: DropGuard,
}

#[derive(Clone)]
pub struct Turn {
    pub name: Name,
    /// Waiting keeps no snapshot open.
    pub snapshot: Weak<Snapshot>,
    pub is_asked: bool,
    /// It is what its repository is now, so vectors that it does not use are probably of no more use.
    pub is_newest: bool,
}

impl Backlog {
    /// The token is cancelled when the snapshot has left the backlog.
    pub fn add(&mut self, name: Name, snapshot: &Arc<Snapshot>, is_asked: bool, is_newest: bool) -> CancellationToken {
        if is_newest {
            let first = Name { origin: name.origin.clone(), version: String::new() };
            let of_origin = self.waiting.range(first..).take_while(|(other, _)| other.origin == name.origin);
            let earlier = of_origin.filter(|(other, waiting)| waiting.turn.is_newest && **other != name);
            for earlier in earlier.map(|(other, _)| other.clone()).collect::<Vec<_>>() {
                self.waiting.remove(&earlier);
            }
        }
        let mut turn = Turn { name: name.clone(), snapshot: Arc::downgrade(snapshot), is_asked, is_newest };
        if let Some(waiting) = self.waiting.get_mut(&name) {
            turn.is_asked |= waiting.turn.is_asked;
            turn.is_newest |= waiting.turn.is_newest;
            waiting.turn = turn;
            return waiting.left.token().clone();
        }
        let left = CancellationToken::new();
        let waiting = Waiting { turn, since: self.tick(), left: left.clone().drop_guard() };
        if self.waiting.len() < MAX_WAITING {
            self.waiting.insert(name, waiting);
        }
        left
    }

    pub fn next(&self) -> Option<Turn> {
        let first = self.waiting.values().min_by_key(|waiting| (!waiting.turn.is_asked, waiting.since));
        first.map(|waiting| waiting.turn.clone())
    }

    /// It had been closed, so nobody has asked about it for a while.
    pub fn note_reopened(&mut self, name: &Name, snapshot: &Arc<Snapshot>) {
        if let Some(Waiting { turn, .. }) = self.waiting.get_mut(name).filter(|it| it.turn.snapshot.strong_count() == 0)
        {
            (turn.snapshot, turn.is_asked) = (Arc::downgrade(snapshot), false);
        }
    }

    /// After a turn that left something to do. One that keeps failing must not hold up the rest.
    pub fn put_back(&mut self, name: &Name, has_failed: bool) {
        let now = self.tick();
        if let Some(waiting) = self.waiting.get_mut(name).filter(|waiting| has_failed || waiting.turn.is_asked) {
            waiting.since = now;
            waiting.turn.is_asked &= !has_failed;
        }
    }

    pub fn remove(&mut self, name: &Name) {
        self.waiting.remove(name);
    }

    pub fn remove_origin(&mut self, origin: &str) {
        self.waiting.retain(|name, _| name.origin != origin);
    }

    pub fn contains(&self, name: &Name) -> bool {
        self.waiting.contains_key(name)
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }
}
