//! This replica's connection to Redis, whether it may be relied on, and what Redis must be told if it has forgotten.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisError, RedisResult, Script, ScriptInvocation};
use tokio::sync::{Notify, Semaphore, broadcast, watch};
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::line::Line;
use crate::config::CacheSettings;
use crate::runtime::telemetry::Metrics;
use crate::upstream::books::Books;

/// The version in it makes entries of another format invisible.
const PREFIX: &str = "sluice:1:";
/// How long a killed replica is still counted, and keeps its leases.
pub const LIFETIME_MS: u64 = 5000;
/// Writes that would wait beyond this are dropped: they only save another replica a call.
const MAX_PENDING_WRITE_BYTES: usize = 32 << 20;
const MAX_UNHEARD_NEWS: usize = 1024;

pub struct Link {
    pub id: Uuid,
    pub state: watch::Sender<State>,
    /// The count when Redis last answered.
    pub replicas: AtomicUsize,
    /// Tells the heartbeat that something is due.
    pub wake: Arc<Notify>,
    pub lines: Mutex<HashMap<String, Line>>,
    pub quotas: Mutex<HashMap<String, Weak<Books>>>,
    /// When each one that this replica began ends.
    pub timers: Mutex<HashMap<String, Instant>>,
    pub rates: Mutex<HashMap<String, Vec<Spent>>>,
    pub pending_writes: Arc<Semaphore>,
    pub news: broadcast::Sender<Option<String>>,
    pub settings: CacheSettings,
    pub metrics: Metrics,
}

#[derive(Clone)]
pub enum State {
    /// Each replica keeps to its part of every limit.
    Alone,
    /// Redis answers, but may not know all that is running or spent. Nothing new starts.
    Rejoining(Connections),
    Joined(Connections),
}

/// Two, so that a lease never queues behind an archive.
#[derive(Clone)]
pub struct Connections {
    pub control: MultiplexedConnection,
    pub content: MultiplexedConnection,
}

/// A call's part of a rate.
#[derive(Clone, Copy)]
pub struct Spent {
    /// When it stops counting.
    pub until: Instant,
    /// Requests and tokens.
    pub amounts: [u64; 2],
}

impl Link {
    pub fn new(settings: &CacheSettings, metrics: &Metrics) -> Self {
        Self {
            id: Uuid::new_v4(),
            state: watch::Sender::new(State::Alone),
            replicas: AtomicUsize::new(1),
            wake: Arc::default(),
            lines: Mutex::default(),
            quotas: Mutex::default(),
            timers: Mutex::default(),
            rates: Mutex::default(),
            pending_writes: Arc::new(Semaphore::new(MAX_PENDING_WRITE_BYTES)),
            news: broadcast::Sender::new(MAX_UNHEARD_NEWS),
            settings: settings.clone(),
            metrics: metrics.clone(),
        }
    }

    pub fn connections(&self) -> Option<Connections> {
        match &*self.state.borrow() {
            State::Alone => None,
            State::Rejoining(connections) | State::Joined(connections) => Some(connections.clone()),
        }
    }

    pub async fn run<T: FromRedisValue>(&self, script: &ScriptInvocation<'_>) -> Option<T> {
        self.or_lose(self.try_run(&self.connections()?, script).await)
    }

    pub async fn try_run<T: FromRedisValue>(&self, to: &Connections, script: &ScriptInvocation<'_>) -> RedisResult<T> {
        self.in_time(1, script.invoke_async(&mut to.control.clone())).await
    }

    pub async fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> Option<T> {
        let mut control = self.connections()?.control;
        self.or_lose(self.in_time(1, command.query_async(&mut control)).await)
    }

    /// Allows `times` the usual time for a command.
    pub async fn in_time<T>(&self, times: u32, command: impl Future<Output = RedisResult<T>>) -> RedisResult<T> {
        let (limit, mut command) = (Duration::from_millis(self.settings.redis_timeout_ms) * times, pin!(command));
        loop {
            let began = Instant::now();
            match timeout(limit, &mut command).await {
                // It was this process that stood still, and the reply may be waiting for it.
                Err(_) if began.elapsed() > 2 * limit => {}
                ended => return ended.map_err(std::io::Error::from)?,
            }
        }
    }

    pub fn or_lose<T>(&self, result: RedisResult<T>) -> Option<T> {
        result.inspect_err(|cause| self.lose(cause)).ok()
    }

    pub fn lose(&self, cause: &RedisError) {
        self.metrics.fleet_errors.inc();
        self.metrics.fleet_degraded.set(1);
        if matches!(self.state.send_replace(State::Alone), State::Joined(_)) {
            tracing::warn!(%cause, replicas = self.replicas.load(Relaxed), "lost Redis; going on alone");
        }
    }

    /// For when Redis does not list this replica: it has lost its data, or the replica has been silent for too long.
    pub fn forgotten(&self) {
        self.state.send_modify(|state| {
            if let State::Joined(connections) = state {
                *state = State::Rejoining(connections.clone());
            }
        });
        self.wake.notify_one();
    }
}

/// For clean-up in `Drop`, which cannot wait. What it misses expires by itself.
pub fn in_background(link: &Arc<Link>, script: ScriptInvocation<'static>) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        let link = link.clone();
        runtime.spawn(async move { link.run::<()>(&script).await });
    }
}

pub fn script(source: &str) -> Script {
    Script::new(&format!("{}{source}", include_str!("prelude.lua")))
}

pub fn key(name: impl std::fmt::Display) -> String {
    format!("{PREFIX}{name}")
}

pub fn millis(length: Duration) -> u64 {
    (length.as_millis() as u64).max(1)
}
