//! The one limit on concurrency: slots, with a bounded, deadline-aware queue and its gauges. Each API key is held to
//! its share of both, keys take turns, and somebody who is waiting goes before batch work.
//!
//! Guards keep all the books, so a caller can be dropped at any `.await`.

mod ceilings;
mod lines;
mod pace;
mod queue;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::future::ready;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use prometheus::IntGauge;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use self::ceilings::{ALL, BATCH, Ceilings, Class, Place, SLOW};
use self::lines::{Job, Lines};
pub use self::queue::{Counted, Queue, Wait};
use crate::report::{Error, Result};
use crate::runtime::telemetry::Metrics;
use crate::runtime::waits::{State, Step};
use crate::runtime::{Grant, Portion, RequestContext, part};

/// The queue of a gate behind the inbound one. Admitted requests cannot fill it; it is a backstop.
pub const INNER_QUEUE: usize = 16_384;
const JUDGE_AGAIN: Duration = Duration::from_millis(250);

/// Clones share their slots and their queue.
#[derive(Clone)]
pub struct Gate {
    lines: Arc<Mutex<Lines>>,
    queue: Queue,
    in_flight: IntGauge,
}

/// The right to run. It travels with the work, into a streamed body or a blocking closure.
pub struct Permit {
    _counted: (Counted, Step),
    _ticket: Ticket,
}

/// A seat, and later a slot.
struct Ticket {
    lines: Arc<Mutex<Lines>>,
    class: Class,
    /// The job and the call, until it knows that it has a slot.
    waiting: Option<(usize, u64)>,
    /// When its work began.
    since: Option<Instant>,
}

impl Gate {
    pub fn new(name: &'static str, running: usize, queued: usize, metrics: &Metrics) -> Self {
        Self {
            lines: Arc::new(Mutex::new(Lines::new(Ceilings::new(running, queued)))),
            queue: Queue::new(name, metrics),
            in_flight: metrics.in_flight.with_label_values(&[name]),
        }
    }

    /// Holds slow work to this part of the slots and the queue.
    pub fn slow_share(self, share: f64) -> Self {
        self.ceiling(SLOW, share)
    }

    /// Holds batch work to this part of the slots and the queue.
    pub fn batch_share(self, share: f64) -> Self {
        self.ceiling(BATCH, share)
    }

    pub fn capacity(&self) -> usize {
        lock(&self.lines).ceilings.most[ALL][Place::Slot as usize]
    }

    pub fn in_flight(&self) -> usize {
        self.in_flight.get() as usize
    }

    pub async fn admit(&self, cx: &RequestContext) -> Result<Permit> {
        self.admit_as(cx, false).await
    }

    pub async fn admit_as(&self, cx: &RequestContext, is_slow: bool) -> Result<Permit> {
        Ok(self.admit_after(cx, is_slow, ready(())).await?.1)
    }

    /// For work that needs something more once it has a slot. It counts as waiting until it has both.
    pub async fn admit_after<T>(
        &self,
        cx: &RequestContext,
        is_slow: bool,
        more: impl Future<Output = T>,
    ) -> Result<(T, Permit)> {
        let both = async { Ok((self.slot(cx, is_slow).await?, more.await)) };
        let (mut ticket, more) = self.queue.wait(cx, both).await?;
        ticket.since = Some(Instant::now());
        cx.turns.count(self.queue.name, is_slow);
        let counted = (Counted::new(&self.in_flight), cx.waits.step(self.queue.name, State::Running));
        Ok((more, Permit { _counted: counted, _ticket: ticket }))
    }

    /// For jobs that take about equally long. Refuses as soon as the queue shows that the turn would come too late to be of
    /// use, which is with less than twice that time left.
    pub async fn admit_in_time(&self, cx: &RequestContext) -> Result<Permit> {
        let too_late = async {
            loop {
                let (time, turn) = {
                    let (lines, class, job) = (lock(&self.lines), class(&cx.caller.grant, cx, false), cx.job_id());
                    let time = lines.expected_wait(&class, Some(job)).max(lines.least_wait(&class, job));
                    (time, lines.usual_turn(&class))
                };
                if time > Portion::Gathering.of(cx.remaining()).min(cx.remaining().saturating_sub(2 * turn)) {
                    return self.queue.too_long(time);
                }
                sleep(JUDGE_AGAIN).await;
            }
        };
        tokio::select! { biased; permit = self.admit(cx) => permit, error = too_late => Err::<_, Error>(error) }
    }

    /// For one turn of a job that is not waiting here yet.
    pub fn expected_wait(&self, cx: &RequestContext, is_slow: bool) -> Wait {
        let class = class(&cx.caller.grant, cx, is_slow);
        Wait { queue: self.queue.clone(), time: lock(&self.lines).expected_wait(&class, None) }
    }

    async fn slot(&self, cx: &RequestContext, is_slow: bool) -> Result<Ticket> {
        tokio::select! {
            biased;
            lender = cx.lender.wait() => self.slot_of(lender, cx, is_slow).await,
            ticket = self.slot_of(&cx.caller.grant, cx, is_slow) => ticket,
        }
    }

    async fn slot_of(&self, grant: &Grant, cx: &RequestContext, is_slow: bool) -> Result<Ticket> {
        let (class, share) = (class(grant, cx, is_slow), grant.share);
        let (wake, woken) = oneshot::channel();
        let id = cx.job_id();
        let has_begun = cx.turns.at(self.queue.name, is_slow) > 0;
        let call = {
            let mut lines = lock(&self.lines);
            if lines.ceilings.set_share(&class.key, share) {
                lines.fill_free_slots();
            }
            if lines.ceilings.has_room(&class, Place::Slot) {
                lines.ceilings.take(&class, share, Place::Slot);
                return Ok(Ticket { lines: self.lines.clone(), class, waiting: None, since: None });
            }
            if !lines.ceilings.has_room(&class, Place::Seat) {
                return Err(self.queue.full(!lines.ceilings.is_full(&class, Place::Seat)));
            }
            lines.ceilings.take(&class, share, Place::Seat);
            lines.join(&class, Job { id, deadline: cx.deadline, has_begun, calls: VecDeque::new() }, cx.is_reply, wake)
        };
        let mut ticket = Ticket { lines: self.lines.clone(), class, waiting: Some((id, call)), since: None };
        woken.await.expect("a waiter is taken out of its line only to be woken");
        ticket.waiting = None;
        Ok(ticket)
    }

    fn ceiling(self, of: usize, share: f64) -> Self {
        let mut lines = lock(&self.lines);
        lines.ceilings.most[of] = lines.ceilings.most[ALL].map(|whole| part(whole, share));
        drop(lines);
        self
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut lines = lock(&self.lines);
        if self.waiting.and_then(|(job, call)| lines.leave(&self.class, job, call)).is_none() {
            lines.give_back_slot(&self.class, self.since.map(|since| since.elapsed()));
        }
    }
}

fn class(grant: &Grant, cx: &RequestContext, is_slow: bool) -> Class {
    Class { key: grant.name.clone(), is_slow, is_batch: cx.is_batch() }
}

fn lock(lines: &Mutex<Lines>) -> MutexGuard<'_, Lines> {
    lines.lock().expect("no holder panics")
}
