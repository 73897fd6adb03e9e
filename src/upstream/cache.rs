//! Replies from outside services, in memory and, with Redis, across the fleet.
//!
//! The cache does not know who asks. Whoever makes a [`Key`] puts the identity in it, or reads it only with a proof
//! that GitHub lets the asker read that content.

use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use prometheus::IntCounterVec;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Fleet;
use crate::config::{CacheSettings, MB};
use crate::runtime::telemetry::Metrics;

/// Bodies hold only the fields that one release reads, so another release's entries must miss. The number is raised when
/// what an entry holds, or who may have it, changes.
const FORMAT: &str = concat!(env!("CARGO_PKG_VERSION"), " 3");
/// The memory that an entry takes beyond its body.
const OVERHEAD_BYTES: usize = 256;

/// A digest, so that no question or token is kept in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key {
    /// The `cache` label in the metrics.
    cache: &'static str,
    digest: [u8; 32],
}

impl Key {
    pub fn new(cache: &'static str, parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        for part in [FORMAT, cache].iter().chain(parts) {
            hasher.update((part.len() as u64).to_le_bytes());
            hasher.update(part);
        }
        Self { cache, digest: hasher.finalize().into() }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}:{}", self.cache, hex::encode(self.digest))
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Cached {
    pub status: u16,
    pub etag: Option<String>,
    pub body: Bytes,
    stored: SystemTime,
    keep_for: Duration,
}

impl Cached {
    pub fn new(body: impl Into<Bytes>, keep_for: Duration) -> Self {
        // The cache weighs a body by its length, and a buffer that grew can take twice that.
        let body = Vec::from(body.into()).into_boxed_slice().into();
        Self { status: 200, etag: None, body, stored: SystemTime::now(), keep_for }
    }

    pub fn with(self, status: u16, etag: Option<String>) -> Self {
        Self { status, etag, ..self }
    }

    /// For a reply that may tell of things as they were when its call began.
    pub fn dated(self, stored: SystemTime) -> Self {
        Self { stored, ..self }
    }

    pub fn age(&self) -> Duration {
        self.stored.elapsed().unwrap_or_default()
    }
}

#[derive(Clone)]
pub struct Cache {
    memory: moka::sync::Cache<Key, Cached>,
    fleet: Fleet,
    requests: IntCounterVec,
}

impl Cache {
    /// Replies get three eighths of `cache.max_memory_mb`; diffs and open snapshots get the rest.
    pub(super) fn new(settings: &CacheSettings, fleet: Fleet, metrics: &Metrics) -> Self {
        let memory = moka::sync::Cache::builder()
            .max_capacity(settings.max_memory_mb * MB / 8 * 3)
            .weigher(|_, entry: &Cached| u32::try_from(entry.body.len() + OVERHEAD_BYTES).unwrap_or(u32::MAX))
            .expire_after(KeepFor)
            .build();
        Self { memory, fleet, requests: metrics.cache_requests.clone() }
    }

    /// The newest entry there is. One older than `fresh_for` is only good for its ETag.
    pub async fn newest(&self, key: Key, fresh_for: Duration) -> Option<Cached> {
        let mut entry = self.memory.get(&key);
        let mut hit = "hit";
        if entry.as_ref().is_none_or(|entry| entry.age() >= fresh_for)
            && let Some(shared) = self.shared(key).await
            && entry.as_ref().is_none_or(|entry| entry.stored < shared.stored)
        {
            self.memory.insert(key, shared.clone());
            (entry, hit) = (Some(shared), "shared_hit");
        }
        let result = entry.as_ref().map_or("miss", |entry| if entry.age() < fresh_for { hit } else { "stale" });
        self.requests.with_label_values(&[key.cache, result]).inc();
        entry
    }

    /// For entries that are good for as long as they are kept.
    pub async fn get(&self, key: Key) -> Option<Cached> {
        self.newest(key, Duration::MAX).await
    }

    /// A `private` entry stays out of Redis unless `cache.share_private` is set.
    pub fn put(&self, key: Key, entry: Cached, private: bool) {
        if entry.keep_for.is_zero() {
            return;
        }
        if self.fleet.shares(private)
            && let Ok(bytes) = postcard::to_stdvec(&entry)
        {
            self.fleet.store_later(key.to_string(), bytes, entry.keep_for);
        }
        self.memory.insert(key, entry);
    }

    async fn shared(&self, key: Key) -> Option<Cached> {
        postcard::from_bytes(&self.fleet.load(key).await?).ok()
    }
}

struct KeepFor;

impl moka::Expiry<Key, Cached> for KeepFor {
    fn expire_after_create(&self, _: &Key, entry: &Cached, _: Instant) -> Option<Duration> {
        Some(entry.keep_for.saturating_sub(entry.age()))
    }

    fn expire_after_update(&self, key: &Key, entry: &Cached, now: Instant, _: Option<Duration>) -> Option<Duration> {
        self.expire_after_create(key, entry, now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_takes_no_more_memory_than_it_weighs() {
        let mut body = Vec::with_capacity(1 << 20);
        body.extend(b"reply");
        assert_eq!(Vec::from(Cached::new(body, Duration::MAX).body).capacity(), 5);
    }
}
