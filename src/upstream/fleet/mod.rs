//! The state that replicas share through Valkey or Redis.
//!
//! Nothing here can fail a request. A command that errs or is slow marks the link as down and gives `None`; later ones
//! give `None` at once, and callers go on alone. The heartbeat brings the link back.

mod address;
mod heartbeat;
mod lease;
mod line;
mod link;
mod news;
mod quota;
mod rate;
mod store;
mod timer;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use lease::Lease;
pub use link::Spent;
use redis::RedisResult;
use uuid::Uuid;

use self::address::Address;
use self::heartbeat::Heartbeat;
use self::link::{Link, key, millis};
use super::books::{Books, Ending, Verdict};
use crate::config::{Settings, SettingsError};
use crate::report::Result;
use crate::runtime::gate::{Gate, Permit, Queue};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Grant, RequestContext};

/// With no Redis, it is a fleet of one.
#[derive(Clone)]
pub struct Fleet {
    link: Option<Arc<Link>>,
    /// How the first attempt to join went.
    joined: RedisResult<()>,
    pub queues: Arc<Queues>,
}

/// The waits that are not for a slot of a gate.
pub struct Queues {
    pub quota: Queue,
    pub pause: Queue,
    lease: Queue,
}

impl Fleet {
    pub(super) async fn join(settings: &Settings, metrics: &Metrics) -> Result<Self, SettingsError> {
        metrics.fleet_replicas.set(1);
        let Some(url) = &settings.cache.redis_url else { return Ok(Self::alone(metrics)) };
        let mut heartbeat = Heartbeat::new(Address::parse(url.expose(), &settings.http)?);
        let link = Arc::new(Link::new(&settings.cache, metrics));
        let joined = heartbeat.beat(&link).await;
        if let Err(cause) = &joined {
            address::refusal(cause).map_or(Ok(()), Err)?;
            link.lose(cause);
            tracing::warn!(%cause, "cannot reach Redis; going on alone");
        }
        tokio::spawn(heartbeat.keep_beating(Arc::downgrade(&link)));
        Ok(Self { link: Some(link), joined, ..Self::alone(metrics) })
    }

    fn alone(metrics: &Metrics) -> Self {
        let [quota, pause, lease] = ["quota", "pause", "lease"].map(|name| Queue::new(name, metrics));
        Self { link: None, joined: Ok(()), queues: Arc::new(Queues { quota, pause, lease }) }
    }

    /// The count when Redis last answered.
    pub fn replicas(&self) -> usize {
        self.link.as_ref().map_or(1, |link| link.replicas.load(Relaxed))
    }

    /// For `sluice check`.
    pub async fn probe(&self) -> Option<RedisResult<String>> {
        self.link.as_ref().map(|_| self.joined.clone().map(|()| format!("{} other replicas", self.replicas() - 1)))
    }

    /// A turn at a gate whose slots are the whole fleet's, under this name.
    pub async fn admit(&self, cx: &RequestContext, gate: &Gate, name: &str) -> Result<(Lease, Permit)> {
        gate.admit_after(cx, false, Lease::take(self.link.as_ref(), cx, name, gate.capacity())).await
    }

    /// The same, for a call that then waits for something `more`.
    pub async fn admit_after<T>(
        &self,
        cx: &RequestContext,
        gate: &Gate,
        name: &str,
        more: impl Future<Output = T>,
    ) -> Result<(T, (Lease, Permit))> {
        let both = async { (Lease::take(self.link.as_ref(), cx, name, gate.capacity()).await, more.await) };
        let ((lease, more), permit) = gate.admit_after(cx, false, both).await?;
        Ok((more, (lease, permit)))
    }

    /// Waits until fewer than `cap` leases of this name are out. With no Redis configured, it never waits.
    pub async fn lease(&self, cx: &RequestContext, name: &str, cap: usize) -> Result<Lease> {
        self.queues.lease.wait(cx, async { Ok(Lease::take(self.link.as_ref(), cx, name, cap).await) }).await
    }

    pub(super) async fn reserve(&self, books: &Arc<Books>, id: Uuid, grant: &Grant) -> Option<Verdict> {
        self.link.as_ref()?.reserve(books, id, grant).await
    }

    pub(super) fn settle(&self, books: &Books, id: Uuid, grant: &Grant, ending: Ending) {
        self.link.iter().for_each(|link| link.settle(books, id, grant, ending));
    }

    /// Declares all that this replica has spent of a rate. With a call and the limits, gives the wait until that call
    /// fits, and counts it if there is none.
    pub(super) async fn spend(&self, name: &str, spent: &[Spent], call: Option<(Spent, [u64; 2])>) -> Option<Duration> {
        self.link.as_ref()?.spend(name, spent, call).await
    }

    /// Starts a timer that every replica can read, or lengthens it.
    pub(super) async fn set_timer(&self, name: &str, length: Duration) -> Option<()> {
        self.link.as_ref()?.set_timer(name, length).await
    }

    pub(super) async fn timer(&self, name: &str) -> Option<Duration> {
        self.link.as_ref()?.timer(name).await
    }

    /// A small value that content never pushes out.
    pub async fn note(&self, name: &str) -> Option<String> {
        self.link.as_ref()?.query(redis::cmd("GET").arg(key(name))).await?
    }

    pub async fn set_note(&self, name: &str, value: &str, keep_for: Duration) -> Option<()> {
        self.link.as_ref()?.query(redis::cmd("SET").arg(key(name)).arg(value).arg("PX").arg(millis(keep_for))).await
    }
}

#[cfg(test)]
impl Default for Fleet {
    fn default() -> Self {
        Self::alone(&Metrics::new())
    }
}
