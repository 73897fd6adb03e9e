//! How fast a queue is moving, and how fast it can.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Fewer turns than this say nothing of the pace.
const MIN_TURNS: usize = 16;
/// A crowd gets in whenever the pace looks good, so a fast queue is not judged by a lucky moment.
const MIN_WINDOW: Duration = Duration::from_secs(1);
const MAX_TURNS: usize = 4096;

/// The latest turns of those who waited. It is dropped when nobody waits, so that one burst is not judged by another.
#[derive(Default)]
pub struct Pace(VecDeque<Instant>);

/// How long the latest slots were held. They outlast the queue, so they tell of a burst before its line has moved.
#[derive(Default)]
pub struct Holds(VecDeque<Duration>);

impl Holds {
    pub fn count(&mut self, held: Duration) {
        if self.0.len() == MIN_TURNS {
            self.0.pop_front();
        }
        self.0.push_back(held);
    }

    /// The median, since one call that hung says nothing of the next. Zero while too few are known.
    pub fn usual(&self) -> Duration {
        let Ok(mut all) = <[_; MIN_TURNS]>::try_from(Vec::from(self.0.clone())) else { return Duration::ZERO };
        *all.select_nth_unstable(MIN_TURNS / 2 - 1).1
    }
}

impl Pace {
    /// Slots tend to come free together, so the window spans two rounds of them.
    pub fn count_turn(&mut self, slots: usize) {
        let (now, least) = (Instant::now(), 4 * MIN_TURNS + 2 * slots);
        while self.0.len() >= least && (now - self.0[0] > MIN_WINDOW || self.0.len() >= MAX_TURNS) {
            self.0.pop_front();
        }
        self.0.push_back(now);
    }

    pub fn turns(&self) -> usize {
        self.0.len()
    }

    pub fn time_for(&self, turns: usize) -> Option<Duration> {
        let gaps = self.0.len().checked_sub(1).filter(|gaps| gaps + 1 >= MIN_TURNS)?;
        Some((self.0[gaps] - self.0[0]) * turns as u32 / gaps as u32)
    }
}
