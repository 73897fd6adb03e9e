//! What one replica knows of one bucket of quota, and the rules by which it spends it without Redis.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;
use uuid::Uuid;

use crate::runtime::Grant;

/// GitHub's servers disagree a little on when a window ends.
const SAME_WINDOW_SECS: u64 = 2;
const UNMETERED: u64 = 1 << 40;

/// What one reply said about its bucket.
#[derive(Debug, Clone, Copy)]
pub struct Reading {
    pub limit: u64,
    pub remaining: u64,
    /// Names the window; a later window has a greater one.
    pub reset_epoch: u64,
    pub ends_in: Duration,
}

impl Reading {
    /// For a server that sends no limits, as GitHub Enterprise Server does by default.
    pub const UNMETERED: Self =
        Self { limit: UNMETERED, remaining: UNMETERED, reset_epoch: 0, ends_in: Duration::from_secs(3600) };
}

pub enum Verdict {
    Go,
    /// Calls on their way may take what is left; their replies will tell.
    Unsure,
    Spent(Duration),
}

/// What became of a reserved call.
#[derive(Clone, Copy, Default)]
pub struct Ending {
    /// A call that was sent and then abandoned probably was.
    pub charged: bool,
    /// Beyond the one that was reserved.
    pub more_points: u64,
    pub reading: Option<Reading>,
}

pub struct Books {
    pub name: String,
    window: Duration,
    counts: Mutex<Counts>,
}

pub struct Counts {
    reading: Reading,
    ends: Instant,
    /// Whether a reply has told of this window, or its count is only assumed.
    pub is_confirmed: bool,
    pub on_their_way: HashSet<Uuid>,
    /// This replica's calls in this window, by API key.
    pub spent: HashMap<String, u64>,
}

impl Books {
    pub fn new(name: String, limit: u64, window: Duration) -> Self {
        let reading = Reading { limit, remaining: limit, reset_epoch: 0, ends_in: window };
        let (on_their_way, spent) = Default::default();
        let counts = Counts { reading, ends: Instant::now(), is_confirmed: false, on_their_way, spent };
        Self { name, window, counts: Mutex::new(counts) }
    }

    /// Of the present window.
    pub fn counts(&self) -> MutexGuard<'_, Counts> {
        let mut counts = self.counts.lock().expect("no holder panics");
        if counts.ends <= Instant::now() {
            counts.reading.remaining = counts.reading.limit;
            counts.ends = Instant::now() + self.window;
            counts.is_confirmed = false;
            counts.spent.clear();
        }
        counts
    }
}

impl Counts {
    pub fn now(&self) -> Reading {
        Reading { ends_in: self.ends.saturating_duration_since(Instant::now()), ..self.reading }
    }

    pub fn decide(&mut self, shared: Option<Verdict>, id: Uuid, grant: &Grant, replicas: u64) -> Verdict {
        let verdict = shared.unwrap_or_else(|| self.decide_alone(grant, replicas));
        if matches!(verdict, Verdict::Go) {
            self.on_their_way.insert(id);
            *self.spent.entry(grant.name.clone()).or_default() += 1;
        }
        verdict
    }

    fn decide_alone(&self, grant: &Grant, replicas: u64) -> Verdict {
        let Reading { limit, remaining, ends_in, .. } = self.now();
        let ours = (limit / replicas).max(1);
        let over_replica_share = replicas > 1 && self.spent.values().sum::<u64>() >= ours;
        let theirs = ((ours as f64 * grant.share) as u64).max(1);
        let over_key_share = grant.share < 1.0 && self.spent.get(&grant.name).is_some_and(|&spent| spent >= theirs);
        let limit_is_a_guess = self.reading.reset_epoch == 0 && !self.on_their_way.is_empty();
        if remaining == 0 || ((over_replica_share || over_key_share) && !limit_is_a_guess) {
            Verdict::Spent(ends_in)
        } else if remaining <= self.on_their_way.len() as u64 * replicas || over_replica_share || over_key_share {
            Verdict::Unsure
        } else {
            Verdict::Go
        }
    }

    pub fn close(&mut self, id: Uuid, grant: &Grant, Ending { charged, more_points, reading }: Ending) {
        self.on_their_way.remove(&id);
        if let Some(spent) = self.spent.get_mut(&grant.name) {
            *spent = if charged { *spent + more_points } else { spent.saturating_sub(1) };
        }
        match reading {
            Some(reading) => self.correct(reading),
            None if charged && self.reading.reset_epoch > 0 => {
                self.reading.remaining = self.reading.remaining.saturating_sub(1);
            }
            None => {}
        }
    }

    /// Replies can overtake each other, so only a later window, a lower count or an empty bucket is news.
    fn correct(&mut self, mut reading: Reading) {
        let known = self.reading;
        if reading.reset_epoch + SAME_WINDOW_SECS < known.reset_epoch && reading.remaining > 0 {
            return;
        }
        let is_new_window = reading.reset_epoch > known.reset_epoch + SAME_WINDOW_SECS;
        if is_new_window && self.is_confirmed {
            self.spent.clear();
        } else if !is_new_window && reading.limit == known.limit {
            reading.remaining = reading.remaining.min(known.remaining);
        }
        (self.reading, self.ends, self.is_confirmed) = (reading, Instant::now() + reading.ends_in, true);
    }
}
