//! The one task that keeps a replica in the fleet: it reports its presence and its leases, and rejoins after a loss.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Weak};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use redis::{RedisResult, Script};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::address::{Address, connect};
use super::link::{Connections, LIFETIME_MS, Link, State, key, script};
use super::news::subscribe;

const BEAT: Duration = Duration::from_millis(250);
/// How long a replica that rejoins waits for the others to declare what they hold.
const MAX_WAIT_FOR_OTHERS: Duration = Duration::from_millis(1500);
const LOOK_AGAIN: Duration = Duration::from_millis(25);
/// Each outside call takes several round trips to Redis, so at this distance it is Redis that sets the rate.
const FAR: Duration = Duration::from_millis(50);
const ROUND_TRIPS: usize = 4;
/// More at once would use up each other's `cache.redis_timeout_ms`.
const MAX_COMMANDS: usize = 64;

static ROLL_CALL: LazyLock<Script> = LazyLock::new(|| script(include_str!("roll_call.lua")));

pub struct Heartbeat {
    address: Address,
    presence: Option<AbortOnDropHandle<()>>,
    round_trips: VecDeque<Duration>,
    was_far: bool,
}

/// Redis's time, the replicas that are present, and those that have reported since the time asked for.
type Roll = (u64, usize, usize);

impl Heartbeat {
    pub fn new(address: Address) -> Self {
        Self { address, presence: None, round_trips: VecDeque::new(), was_far: false }
    }

    pub async fn keep_beating(mut self, weak: Weak<Link>) {
        let (mut next_beat, mut last_cause) = (Instant::now() + BEAT, String::new());
        while let Some(link) = weak.upgrade() {
            let is_rejoining = matches!(*link.state.borrow(), State::Rejoining(_));
            let round = async {
                if Instant::now() >= next_beat || is_rejoining {
                    let beaten = self.beat(&link).await;
                    next_beat = Instant::now() + BEAT;
                    beaten?;
                }
                declare_due_lines(&link).await
            };
            let due = match round.await {
                Ok(due) => due,
                Err(cause) => {
                    // A server that is there but unfit would otherwise be met in silence.
                    if !cause.is_io_error() && last_cause != cause.to_string() {
                        tracing::warn!(%cause, "cannot use Redis");
                        last_cause = cause.to_string();
                    }
                    link.lose(&cause);
                    None
                }
            };
            let wake = link.wake.clone();
            drop(link);
            let _ = timeout_at(due.map_or(next_beat, |due| due.min(next_beat)), wake.notified()).await;
        }
    }

    pub async fn beat(&mut self, link: &Link) -> RedisResult<()> {
        link.lines().retain(|_, line| line.tidy());
        let state = link.state.borrow().clone();
        let connections = match state {
            State::Joined(connections) => match self.roll_call(link, &connections, false, None).await? {
                Some((_, present, _)) => {
                    self.report(link, present);
                    return Ok(());
                }
                None => connections,
            },
            State::Rejoining(connections) => connections,
            State::Alone => {
                let (client, control) = self.address.reach().await?;
                let (content, presence) = tokio::join!(connect(client), subscribe(client, link));
                self.presence = Some(presence);
                Connections { control, content: content? }
            }
        };
        self.rejoin(link, connections).await
    }

    /// A replica is listed only after it has declared what it holds. So once all that were known have reported,
    /// Redis knows everything again.
    async fn rejoin(&mut self, link: &Link, to: Connections) -> RedisResult<()> {
        link.state.send_replace(State::Rejoining(to.clone()));
        let names = link.lines().keys().cloned().collect();
        declare_lines(link, &to, names, true).await?;
        let accounts =
            Vec::from_iter([link.quota_accounts(), link.timer_accounts(), link.rate_accounts()].into_iter().flatten());
        let others = stream::iter(accounts).map(Ok);
        let to = &to;
        others.try_for_each_concurrent(MAX_COMMANDS, |call| async move { link.try_run(to, &call).await }).await?;

        let (known, mut looked, mut waited) = (link.replicas.load(Relaxed), Instant::now(), Duration::ZERO);
        let (since, ..) = self.roll_call(link, to, true, None).await?.unwrap_or_default();
        let present = loop {
            let Some((_, present, reported)) = self.roll_call(link, to, false, Some(since)).await? else {
                // It has lost its data once more.
                return Ok(());
            };
            // If this process stood still, the others may have too.
            waited += std::mem::replace(&mut looked, Instant::now()).elapsed().min(BEAT);
            if reported >= known || waited >= MAX_WAIT_FOR_OTHERS {
                break present;
            }
            sleep(LOOK_AGAIN).await;
        };
        link.state.send_replace(State::Joined(to.clone()));
        self.report(link, present);
        tracing::info!(replicas = present, "joined the fleet");
        Ok(())
    }

    async fn roll_call(
        &mut self,
        link: &Link,
        to: &Connections,
        has_declared: bool,
        since: Option<u64>,
    ) -> RedisResult<Option<Roll>> {
        let (mut call, asked) = (ROLL_CALL.key(key("replicas")), Instant::now());
        call.arg(link.id.to_string()).arg(LIFETIME_MS).arg(has_declared).arg(since);
        let roll = link.try_run(to, &call).await?;
        self.round_trips.truncate(ROUND_TRIPS - 1);
        self.round_trips.push_front(asked.elapsed());
        Ok(roll)
    }

    fn report(&mut self, link: &Link, replicas: usize) {
        link.replicas.store(replicas, Relaxed);
        link.metrics.fleet_replicas.set(replicas as i64);
        let quickest = self.round_trips.iter().min().copied().unwrap_or_default();
        let is_far = quickest > if self.was_far { FAR / 2 } else { FAR };
        link.metrics.fleet_degraded.set(i64::from(is_far || link.connections().is_none()));
        if is_far && !self.was_far {
            tracing::warn!(ms = quickest.as_millis() as u64, "Redis is far away, which slows every outside call");
        }
        self.was_far = is_far;
    }
}

/// Gives when the next one is due.
async fn declare_due_lines(link: &Link) -> RedisResult<Option<Instant>> {
    let State::Joined(to) = link.state.borrow().clone() else { return Ok(None) };
    let now = Instant::now();
    let due = link.lines().iter().filter(|(_, line)| line.due <= now).map(|(name, _)| name.clone()).collect();
    declare_lines(link, &to, due, false).await?;
    Ok(link.lines().values().map(|line| line.due).min())
}

async fn declare_lines(link: &Link, to: &Connections, names: Vec<String>, is_rejoining: bool) -> RedisResult<()> {
    let declare = |name: String| async move { link.declare_line(to, &name, is_rejoining).await };
    stream::iter(names).map(Ok).try_for_each_concurrent(MAX_COMMANDS, declare).await
}
