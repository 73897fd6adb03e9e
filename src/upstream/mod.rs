//! What every call to an outside service shares: the one connection pool, retries, caching, merging, quota, and the
//! state that replicas keep together.

mod books;
mod cache;
mod disk;
mod dns;
mod events;
mod fleet;
mod headers;
mod merge;
mod pause;
mod pool;
mod quota;
mod rate;
mod retry;
mod slowdown;
mod status;
mod traces;

pub use books::Reading;
pub use cache::{Cache, Cached, Key};
pub use disk::DiskCache;
pub use events::{Event, Events};
pub use fleet::{Fleet, Lease};
pub use headers::{Headers, secret_header};
pub use merge::Merger;
pub use pause::Pause;
pub use pool::{Exchange, Pool, Service, retry_after};
pub use quota::{Allowance, Budget, Quota, Reservation};
pub use rate::{Charge, Rate};
pub use retry::{Attempt, Failure};
pub use status::{MAX_INLINE_BYTES, Refusal, body, compute, quote, read_bytes, read_json, unreadable};
pub use traces::Exporter;

use crate::config::{Settings, SettingsError};
use crate::runtime::telemetry::Metrics;

/// Made once; each client holds a clone.
#[derive(Clone)]
pub struct Upstream {
    pub pool: Pool,
    pub cache: Cache,
    pub fleet: Fleet,
    pub metrics: Metrics,
}

impl Upstream {
    pub async fn new(settings: &Settings, metrics: &Metrics) -> Result<Self, SettingsError> {
        let fleet = Fleet::join(settings, metrics).await?;
        Ok(Self {
            pool: Pool::new(&settings.http, metrics)?,
            cache: Cache::new(&settings.cache, fleet.clone(), metrics),
            fleet,
            metrics: metrics.clone(),
        })
    }
}
