//! How many of a gate's slots and seats are taken, and how many may be: by all, by one kind of work, and by one key.

use std::collections::HashMap;

use crate::runtime::part;

/// The ceilings, by their place in each array.
pub const ALL: usize = 0;
pub const SLOW: usize = 1;
pub const BATCH: usize = 2;

/// Whose work it is, and of what kind.
#[derive(Clone, PartialEq, Eq)]
pub struct Class {
    pub key: String,
    pub is_slow: bool,
    pub is_batch: bool,
}

#[derive(Clone, Copy)]
pub enum Place {
    Slot,
    Seat,
}

/// By [`Place`], under each ceiling.
type Counts = [[usize; 2]; 3];

pub struct Ceilings {
    pub most: Counts,
    taken: Counts,
    /// Only keys that hold something.
    keys: HashMap<String, Key>,
}

struct Key {
    share: f64,
    taken: Counts,
}

impl Ceilings {
    pub fn new(slots: usize, seats: usize) -> Self {
        Self { most: [[slots, seats]; 3], taken: Counts::default(), keys: HashMap::new() }
    }

    /// A key's latest request says what its share is. Gives whether that has changed.
    pub fn set_share(&mut self, key: &str, share: f64) -> bool {
        self.keys.get_mut(key).is_some_and(|key| std::mem::replace(&mut key.share, share) != share)
    }

    pub fn has_room(&self, class: &Class, place: Place) -> bool {
        let at = place as usize;
        let within = |key: &Key| class.ceilings().all(|of| key.taken[of][at] < part(self.most[of][at], key.share));
        !self.is_full(class, place) && self.keys.get(&class.key).is_none_or(within)
    }

    /// The most that this work can have at once.
    pub fn slots_for(&self, class: &Class) -> usize {
        let share = self.keys.get(&class.key).map_or(1.0, |key| key.share);
        class.ceilings().map(|of| part(self.most[of][Place::Slot as usize], share)).fold(usize::MAX, usize::min)
    }

    /// For every key.
    pub fn is_full(&self, class: &Class, place: Place) -> bool {
        class.ceilings().any(|of| self.taken[of][place as usize] >= self.most[of][place as usize])
    }

    pub fn take(&mut self, class: &Class, share: f64, place: Place) {
        self.keys.entry(class.key.clone()).or_insert(Key { share, taken: Counts::default() });
        self.change(class, |counts| counts[place as usize] += 1);
    }

    pub fn give_back(&mut self, class: &Class, place: Place) {
        self.change(class, |counts| counts[place as usize] -= 1);
    }

    pub fn trade_seat_for_slot(&mut self, class: &Class) {
        self.change(class, |[slots, seats]| (*slots, *seats) = (*slots + 1, *seats - 1));
    }

    fn change(&mut self, class: &Class, change: impl Fn(&mut [usize; 2])) {
        let key = self.keys.get_mut(&class.key).expect("a key is listed while it holds anything");
        for of in class.ceilings() {
            change(&mut key.taken[of]);
            change(&mut self.taken[of]);
        }
        if key.taken[ALL] == [0, 0] {
            self.keys.remove(&class.key);
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.taken == Counts::default()
    }
}

impl Class {
    fn ceilings(&self) -> impl Iterator<Item = usize> {
        [Some(ALL), self.is_slow.then_some(SLOW), self.is_batch.then_some(BATCH)].into_iter().flatten()
    }
}
