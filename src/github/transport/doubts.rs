//! When news last came that cached replies may be out of date, though they are still fresh by their age.

use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use moka::sync::Cache;

const MAX_REPOSITORIES: u64 = 100_000;

pub struct Doubts {
    all: Mutex<SystemTime>,
    /// By lower-case name.
    repos: Cache<String, SystemTime>,
}

impl Doubts {
    pub fn new(freshness: Duration) -> Self {
        let repos = Cache::builder().max_capacity(MAX_REPOSITORIES).time_to_live(freshness).build();
        Self { all: Mutex::new(UNIX_EPOCH), repos }
    }

    pub fn add(&self, repo: Option<&str>) {
        match repo {
            Some(name) => self.repos.insert(name.to_lowercase(), SystemTime::now()),
            None => *self.all.lock().expect("no holder panics") = SystemTime::now(),
        }
    }

    pub fn latest(&self, repo: Option<String>) -> SystemTime {
        let all = *self.all.lock().expect("no holder panics");
        repo.and_then(|name| self.repos.get(&name)).map_or(all, |own| own.max(all))
    }
}
