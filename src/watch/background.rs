//! The contexts of background work. They let callers go first at every gate, and hold it to its part of every quota.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::config::WatchSettings;
use crate::runtime::{Caller, Grant, RequestContext};

/// Of a quota, for all background work during the first indexing.
const FIRST_SHARE: f64 = 0.8;
/// Of `watch.quota_share`. The rest is left to polls, which keep questions free.
const FETCHING_PART: f64 = 0.8;
/// Less again, so that a sweep of threads leaves room for changes.
const SWEEPING_PART: f64 = 0.5;

/// Clones share everything. Past its share a call fails as `RateLimited`, with the time to wait.
#[derive(Clone)]
pub struct Background {
    polls: Arc<Grant>,
    changes: Arc<Grant>,
    sweeps: Arc<Grant>,
    first: Arc<Grant>,
    is_first_done: Arc<AtomicBool>,
}

impl Background {
    pub fn new(&WatchSettings { quota_share, .. }: &WatchSettings) -> Self {
        let [polls, changes, sweeps] =
            [1.0, FETCHING_PART, SWEEPING_PART].map(|part| Arc::new(Grant::background("(watch)", quota_share * part)));
        // On an account of its own, or what it spent would stop the polls for the rest of the hour.
        let first = Arc::new(Grant::background("(first indexing)", FIRST_SHARE - quota_share));
        let first = if first.share > changes.share { first } else { changes.clone() };
        Self { polls, changes, sweeps, first, is_first_done: Arc::default() }
    }

    /// For asking what has moved.
    pub fn poll(&self, limit: Duration) -> RequestContext {
        context(&self.polls, limit)
    }

    /// For fetching what has moved.
    pub fn change(&self, limit: Duration) -> RequestContext {
        context(&self.changes, limit)
    }

    /// For reading again what is not known to have moved.
    pub fn sweep(&self, limit: Duration) -> RequestContext {
        context(&self.sweeps, limit)
    }

    /// For fetching what was never indexed.
    pub fn first(&self, limit: Duration) -> RequestContext {
        context(if self.is_first_done.load(Relaxed) { &self.changes } else { &self.first }, limit)
    }

    pub(super) fn set_first_done(&self, is_done: bool) {
        self.is_first_done.store(is_done, Relaxed);
    }
}

fn context(grant: &Arc<Grant>, limit: Duration) -> RequestContext {
    RequestContext::new(Caller { grant: grant.clone(), github_token: None }, limit).batch().impatient()
}
