//! Chooses what goes on a page. Each choice is tried by writing the whole page and measuring it, so a budget holds
//! exactly, whatever the page is written as.

use super::paged::{Measure, Paged, shorten};
use super::unsent::{Choice, Queue, Unsent};
use crate::report::{Error, Result};
use crate::runtime::Stop;

/// A page with less room than this, beyond what every page holds, could carry next to nothing.
const MIN_ROOM: usize = 150;
/// For the digits that `usage` gains after a page is measured.
const MARGIN: usize = 4;
/// A later page has a longer cursor, and a budget that served the first must serve it too.
const CURSOR_GROWTH: usize = 50;

struct Pager<'a, R: Paged> {
    unsent: Unsent<'a, R>,
    choice: Choice,
    measure: Measure<R>,
    limit: usize,
    stop: &'a Stop,
}

pub fn cut<'a, R: Paged>(
    unsent: Unsent<'a, R>,
    max_tokens: Option<usize>,
    measure: Measure<R>,
    stop: &'a Stop,
) -> Result<R> {
    let whole = unsent.page(&unsent.everything());
    match max_tokens.map(|tokens| tokens.saturating_sub(MARGIN)) {
        Some(limit) if !measure.fits(&whole, limit) => {
            Pager { unsent, choice: Choice::default(), measure, limit, stop }.fill()
        }
        _ => Ok(whole),
    }
}

impl<R: Paged> Pager<'_, R> {
    fn fill(mut self) -> Result<R> {
        if self.size() > self.limit / 2 {
            self.unsent.frame.parts().shorten_sections();
        }
        let frame = self.size();
        let least = frame + MIN_ROOM + MARGIN;
        let too_small = |least: usize| {
            Error::invalid(format!("`max_tokens` must be at least {} for this request", least + CURSOR_GROWTH))
        };
        if self.limit + MARGIN < least + if self.unsent.frame.parts().is_first_page { CURSOR_GROWTH } else { 0 } {
            return Err(too_small(least));
        }
        let room = self.limit - frame;

        self.choice.has_description = true;
        while !self.fits(&self.choice, frame + room / 3)
            && shorten(&mut self.unsent.description, self.unsent.frame.parts().description.1)
        {}
        self.take(Queue::Items, |unsent| unsent.leading(), self.limit);

        // Naming every file that is left out is worth two thirds of a page. If that is too little, a few names will do.
        let (described, paths) = (self.size(), self.unsent.everything().names);
        let left = self.limit.saturating_sub(described);
        let names_all = self.fits(&Choice { names: paths, ..self.choice.clone() }, described + left * 2 / 3);
        self.choice.names = if names_all { paths } else { self.most_names(described + left / 10) };
        self.take_from_both();
        if self.choice.taken.iter().all(|taken| taken.is_empty()) {
            self.choice.names = 0;
            self.take_from_both();
        }
        self.choice.names = self.most_names(self.limit);

        if self.stop.is_due() {
            return Err(Error::deadline("the page to be cut"));
        }
        let mut reply = self.unsent.page(&self.choice);
        let is_empty = self.choice.taken.iter().all(|it| it.is_empty()) && self.unsent.description.is_none();
        if (is_empty && reply.parts().next_cursor.is_some()) || !self.measure.fits(&reply, self.limit) {
            return Err(too_small(self.limit * 2));
        }
        Ok(reply)
    }

    /// The lists get a third of the room. Then come the files that people wrote, the rest of the lists, and bulky files.
    fn take_from_both(&mut self) {
        if self.choice.taken[Queue::Items as usize].end < self.unsent.leading() {
            return;
        }
        let used = self.size();
        self.take(Queue::Items, |unsent| unsent.len(Queue::Items), used + self.limit.saturating_sub(used) / 3);
        self.take(Queue::Pieces, |unsent| unsent.written_by_people(), self.limit);
        self.take(Queue::Items, |unsent| unsent.len(Queue::Items), self.limit);
        self.take(Queue::Pieces, |unsent| unsent.len(Queue::Pieces), self.limit);
    }

    /// Takes a queue's entries, up to `end`, while the page stays within `limit`.
    fn take(&mut self, queue: Queue, end: fn(&Unsent<R>) -> usize, limit: usize) {
        let with = |mut choice: Choice, taken| {
            choice.taken[queue as usize] = taken;
            choice
        };
        loop {
            let (taken, end) = (self.choice.taken[queue as usize].end, end(&self.unsent));
            let next = most(taken, end, |count| self.fits(&with(self.choice.clone(), 0..count), limit));
            self.choice.taken[queue as usize] = 0..next;

            // The next entry waits for another page, unless even an empty one could not hold it.
            let (measure, mut has_shrunk) = (self.measure.clone(), false);
            while next < end
                && !self.fits(&with(Choice::default(), next..next + 1), self.limit)
                && !self.stop.is_due()
                && self.unsent.shrink(queue, next, |page| measure.tokens(page) + MIN_ROOM + CURSOR_GROWTH)
            {
                has_shrunk = true;
            }
            if !has_shrunk {
                return;
            }
        }
    }

    fn most_names(&self, limit: usize) -> usize {
        let fits = |names| self.fits(&Choice { names, ..self.choice.clone() }, limit);
        most(self.choice.names, self.unsent.everything().names, fits)
    }

    fn size(&self) -> usize {
        self.measure.tokens(&self.unsent.page(&self.choice))
    }

    fn fits(&self, choice: &Choice, limit: usize) -> bool {
        !self.stop.is_due() && self.measure.fits(&self.unsent.page(choice), limit)
    }
}

/// The largest count up to `max` that fits, to within a hundredth, given that `known` does. It works upwards, so that no
/// page far larger than the budget is written.
fn most(known: usize, max: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high, mut step) = (known, max + 1, 1);
    while low + 1 + low / 100 < high || (low < max && high > max) {
        let next = if high > max { max.min(low + step) } else { low.midpoint(high) };
        if fits(next) {
            (low, step) = (next, step * 2);
        } else {
            high = next;
        }
    }
    low
}
