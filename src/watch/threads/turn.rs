//! A few calls' work on one kind of a repository's threads. What a turn has read is saved even if it fails, so the next
//! goes on from there.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use crate::github::{GitHub, Glance, Listed, Order, Page, ThreadKind};
use crate::index::{Standing, Sweep, ThreadDraft};
use crate::report::{Code, Result};
use crate::runtime::{Cpu, RequestContext};

pub const TURN_TIME: Duration = Duration::from_secs(300);
/// After either, others get a turn. It is also the most that a crash can lose.
const MAX_PAGES: usize = 8;
const MAX_TIME: Duration = Duration::from_secs(5);
/// A change can show in GitHub's lists a little after a later one.
const OVERLAP: SignedDuration = SignedDuration::from_secs(30);
/// So few are swept at once when GitHub's count shows that one has gone.
const MAX_SWEPT_EARLY: usize = 1000;

pub struct Turn<'a> {
    pub github: &'a GitHub,
    pub cpu: &'a Cpu,
    pub cx: &'a RequestContext,
    pub repo: &'a Listed,
    pub kind: ThreadKind,
    pub draft: ThreadDraft,
}

/// The latest time at which nothing more can happen.
pub fn settled() -> Timestamp {
    Timestamp::now() - SignedDuration::from_secs(2)
}

/// Whether there are changes to read. `glance` is `None` for a kind that is refused.
pub fn is_behind(standing: Option<&Standing>, glance: Option<&Glance>) -> bool {
    match (standing, glance) {
        (Some(standing), None) => !standing.is_refused,
        (Some(standing), Some(glance)) if !standing.is_refused => {
            has_changes(standing, glance) || is_miscounted(standing, glance.total)
        }
        _ => true,
    }
}

fn has_changes(standing: &Standing, glance: &Glance) -> bool {
    standing.catching_up.is_some() || glance.times.first() > Some(&standing.mark)
}

/// A deletion or a transfer moves no time.
fn is_miscounted(standing: &Standing, total: usize) -> bool {
    let Standing { count, unlisted, .. } = *standing;
    standing.sweep.is_none() && count <= MAX_SWEPT_EARLY && total as i64 != count as i64 + unlisted
}

impl Turn<'_> {
    /// Reads what has changed, if there is a `glance`, and the threads that events have named: an edited review or a
    /// deleted comment moves no time.
    pub async fn follow(mut self, glance: Option<Option<&Glance>>, mut numbers: &[u32]) -> Result<()> {
        let read = async {
            if let Some(glance) = glance {
                self.read_changes(glance).await?;
            }
            while !numbers.is_empty() && !self.draft.standing.is_refused {
                numbers = &numbers[self.read_numbered(numbers).await?..];
            }
            Ok(())
        };
        let result = read.await;
        self.save().await.and(result)
    }

    /// Goes on reading every thread, and gives whether that has ended.
    pub async fn sweep(mut self) -> Result<bool> {
        let result = self.read_on().await.map(|()| self.draft.standing.sweep.is_none());
        self.save().await.and(result)
    }

    async fn save(self) -> Result<()> {
        self.draft.save(&self.cx.detached(TURN_TIME)).await
    }

    async fn read_changes(&mut self, glance: Option<&Glance>) -> Result<()> {
        let Some(glance) = glance else {
            self.draft.numbers().into_iter().for_each(|number| self.draft.delete(number));
            self.draft.standing = Standing { is_whole: true, is_refused: true, ..Standing::default() };
            return Ok(());
        };
        if self.draft.is_new() || self.draft.standing.is_refused {
            let mark = glance.times.first().copied().unwrap_or_default().min(settled());
            let (is_whole, standing) = (glance.total == 0, &mut self.draft.standing);
            (standing.is_refused, standing.is_whole, standing.mark) = (false, is_whole, mark);
            (standing.sweep, standing.swept_at) = ((!is_whole).then(Sweep::default), Timestamp::now());
            return Ok(());
        }
        let (mut total, mut allowance) = (glance.total, Allowance::new());
        let mut is_behind = has_changes(&self.draft.standing, glance);
        while is_behind && allowance.take() {
            let (Standing { mark, catching_up, .. }, settled) = (self.draft.standing.clone(), settled());
            let after = catching_up.as_ref().map(|(after, _)| after.as_str());
            let page = self.read_page(Order::UpdatedSince(mark - OVERLAP), after).await?;
            let end = catching_up.map_or(page.newest.map_or(mark, |newest| newest.min(settled)), |(_, end)| end);
            (total, is_behind) = (page.total, page.next.is_some());
            self.draft.standing.mark = if is_behind { mark } else { end.max(mark) };
            self.draft.standing.catching_up = page.next.map(|after| (after, end));
        }
        if !is_behind && is_miscounted(&self.draft.standing, total) {
            self.begin_sweep();
        }
        Ok(())
    }

    pub fn begin_sweep(&mut self) {
        self.draft.unseen = self.draft.numbers();
        (self.draft.standing.sweep, self.draft.standing.swept_at) = (Some(Sweep::Beginning), Timestamp::now());
    }

    async fn read_on(&mut self) -> Result<()> {
        let mut allowance = Allowance::new();
        while let Some(sweep) = self.draft.standing.sweep.clone() {
            let after = match &sweep {
                Sweep::Confirming(total) if self.draft.unseen.is_empty() => {
                    let standing = &mut self.draft.standing;
                    (standing.sweep, standing.is_whole) = (None, true);
                    standing.unlisted = *total as i64 - standing.count as i64;
                    break;
                }
                _ if !allowance.take() => break,
                Sweep::Confirming(_) => {
                    self.read_numbered(&Vec::from_iter(self.draft.unseen.iter().copied().take(100))).await?;
                    continue;
                }
                Sweep::Beginning => None,
                Sweep::After(after) => Some(after.as_str()),
            };
            let Page { next, total, .. } = self.read_page(Order::Created, after).await?;
            self.draft.standing.sweep = Some(next.map_or(Sweep::Confirming(total), Sweep::After));
        }
        Ok(())
    }

    /// Its threads are put, and so not in what it gives.
    async fn read_page(&mut self, order: Order, after: Option<&str>) -> Result<Page> {
        let read = |after| self.github.thread_feed.page(self.cx, self.repo, self.kind, order, after);
        let mut page = match read(after).await {
            Err(error) if error.code == Code::Conflict => read(None).await?,
            page => page?,
        };
        self.draft.put(self.cx, self.cpu, std::mem::take(&mut page.threads)).await?;
        Ok(page)
    }

    /// Gives how many of them one call has dealt with.
    async fn read_numbered(&mut self, numbers: &[u32]) -> Result<usize> {
        let (asked, threads) = self.github.thread_feed.numbered(self.cx, self.repo, self.kind, numbers).await?;
        let gone = asked.iter().filter(|number| threads.iter().all(|thread| thread.number != **number));
        gone.for_each(|number| self.draft.delete(*number));
        self.draft.put(self.cx, self.cpu, threads).await?;
        Ok(asked.len())
    }
}

struct Allowance {
    pages: usize,
    until: Instant,
}

impl Allowance {
    fn new() -> Self {
        Self { pages: 0, until: Instant::now() + MAX_TIME }
    }

    fn take(&mut self) -> bool {
        self.pages += 1;
        self.pages <= MAX_PAGES && Instant::now() < self.until
    }
}
