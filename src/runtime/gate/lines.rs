//! Who goes next at a gate. Each key has a line for each kind of work; lines take turns, and so do the jobs in a line.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::oneshot::Sender;
use tokio::time::Instant;

use super::ceilings::{ALL, Ceilings, Class, Place};
use super::pace::{Holds, Pace};

/// After this many turns that it could have taken, batch work gets one.
const MAX_PASSED_OVER: u32 = 3;

pub struct Lines {
    pub ceilings: Ceilings,
    /// The one that was served last is at the back. None is empty.
    lines: VecDeque<Line>,
    passed_over: u32,
    pace: Pace,
    /// Of other work, and of slow work.
    holds: [Holds; 2],
    last_id: u64,
}

struct Line {
    class: Class,
    jobs: VecDeque<Job>,
    /// Every second turn goes to the begun job that is due first. With turns alone, a crowd of long jobs would all
    /// get half-way.
    is_for_finishing: bool,
    pace: Pace,
    since: Instant,
}

pub struct Job {
    pub id: usize,
    pub deadline: Instant,
    /// Whether it has had a turn at this gate.
    pub has_begun: bool,
    pub calls: VecDeque<(u64, Sender<()>)>,
}

impl Lines {
    pub fn new(ceilings: Ceilings) -> Self {
        Self {
            ceilings,
            lines: VecDeque::new(),
            passed_over: 0,
            pace: Pace::default(),
            holds: Default::default(),
            last_id: 0,
        }
    }

    /// For a call that has taken a seat. Gives its number.
    pub fn join(&mut self, class: &Class, job: Job, goes_first: bool, wake: Sender<()>) -> u64 {
        let at = self.lines.iter().position(|line| line.class == *class).unwrap_or_else(|| {
            let (jobs, pace) = Default::default();
            let since = Instant::now();
            self.lines.push_back(Line { class: class.clone(), jobs, is_for_finishing: false, pace, since });
            self.lines.len() - 1
        });
        let jobs = &mut self.lines[at].jobs;
        let at = jobs.iter().rposition(|known| known.id == job.id).unwrap_or_else(|| {
            let at = if goes_first { 0 } else { jobs.len() };
            jobs.insert(at, job);
            at
        });
        self.last_id += 1;
        jobs[at].calls.push_back((self.last_id, wake));
        self.last_id
    }

    /// `None` if the call is not waiting, because it has been given a slot.
    pub fn leave(&mut self, class: &Class, job: usize, call: u64) -> Option<()> {
        let line = self.lines.iter().position(|line| line.class == *class)?;
        let jobs = &mut self.lines[line].jobs;
        let job = jobs.iter().position(|known| known.id == job)?;
        let calls = &mut jobs[job].calls;
        calls.remove(calls.binary_search_by_key(&call, |(id, _)| *id).ok()?);
        if calls.is_empty() {
            jobs.remove(job);
        }
        if jobs.is_empty() {
            self.lines.remove(line);
        }
        self.ceilings.give_back(class, Place::Seat);
        self.forget_pace_if_idle();
        Some(())
    }

    /// `held` is `None` for a slot that no work used.
    pub fn give_back_slot(&mut self, class: &Class, held: Option<Duration>) {
        if let Some(held) = held {
            self.holds[usize::from(class.is_slow)].count(held);
        }
        self.ceilings.give_back(class, Place::Slot);
        self.fill_free_slots();
    }

    pub fn fill_free_slots(&mut self) {
        let slots = self.ceilings.most[ALL][Place::Slot as usize];
        while let Some(mut line) = self.next().and_then(|at| self.lines.remove(at)) {
            self.ceilings.trade_seat_for_slot(&line.class);
            line.wake_next();
            line.pace.count_turn(slots);
            self.pace.count_turn(slots);
            if !line.jobs.is_empty() {
                self.lines.push_back(line);
            }
        }
        self.forget_pace_if_idle();
    }

    /// For one turn of `job`, or of a newcomer. A line moves at its pace, and no faster than slots come free.
    pub fn expected_wait(&self, class: &Class, job: Option<usize>) -> Duration {
        if self.ceilings.has_room(class, Place::Slot) {
            return Duration::ZERO;
        }
        let own = self.lines.iter().find(|line| line.class == *class);
        let ahead = own.map_or(0, |line| job.map_or(line.jobs.len(), |job| line.ahead_of(job)));
        let by_all_lines = || self.pace.time_for(self.lines.iter().map(|line| line.jobs.len().min(ahead + 1)).sum());
        let by_pace = own.and_then(|line| line.pace.time_for(ahead)).or_else(by_all_lines).unwrap_or_default();
        by_pace.max(self.usual_turn(class) * ahead as u32 / self.ceilings.slots_for(class) as u32)
    }

    /// For a line too new to have a pace: its wait if all that run were to finish now, and later rounds took as long.
    pub fn least_wait(&self, class: &Class, job: usize) -> Duration {
        let slots = self.ceilings.most[ALL][Place::Slot as usize];
        let own = self.lines.iter().find(|line| line.class == *class && line.pace.turns() < slots);
        own.map_or(Duration::ZERO, |line| {
            line.since.elapsed() * line.ahead_of(job) as u32 / (line.pace.turns() + slots) as u32
        })
    }

    /// How long a slot is usually held. Zero while that is not known.
    pub fn usual_turn(&self, class: &Class) -> Duration {
        self.holds[usize::from(class.is_slow)].usual()
    }

    fn next(&mut self) -> Option<usize> {
        let [awaited, batch] = [false, true].map(|is_batch| {
            let may_go = |class: &Class| class.is_batch == is_batch && self.ceilings.has_room(class, Place::Slot);
            self.lines.iter().position(|line| may_go(&line.class))
        });
        if batch.is_some() && (awaited.is_none() || self.passed_over == MAX_PASSED_OVER) {
            self.passed_over = 0;
            return batch;
        }
        self.passed_over += u32::from(batch.is_some());
        awaited
    }

    fn forget_pace_if_idle(&mut self) {
        if self.lines.is_empty() {
            self.pace = Pace::default();
        }
    }
}

impl Line {
    fn ahead_of(&self, job: usize) -> usize {
        self.jobs.iter().take_while(|other| other.id != job).count()
    }

    fn wake_next(&mut self) {
        let finishing = self.is_for_finishing;
        self.is_for_finishing ^= true;
        // The last had the turn before. Batch jobs are long, so none gets two in a row while another waits.
        let rivals = self.jobs.len() - usize::from(self.class.is_batch);
        let begun = || self.jobs.iter().take(rivals).enumerate().filter(|(_, job)| job.has_begun);
        let due = finishing.then(|| begun().min_by_key(|(_, job)| job.deadline)).flatten();
        let mut job = self.jobs.remove(due.map_or(0, |(at, _)| at)).expect("no line is empty");
        if let Some((_, wake)) = job.calls.pop_front() {
            // A waiter that is just leaving finds that it has the slot, and gives it back.
            let _ = wake.send(());
        }
        if !job.calls.is_empty() {
            self.jobs.push_back(Job { has_begun: true, ..job });
        }
    }
}
