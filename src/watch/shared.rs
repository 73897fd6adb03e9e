//! One replica's poll, as the others get it through Redis.
//!
//! Without `cache.share_private`, a private repository is there only as its id and a digest. A replica whose own digest
//! differs asks GitHub about that repository itself.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Inner;
use super::hints::{Hint, News};
use crate::catalog::{Facts, Table, WatchedRepo};
use crate::github::Listed;
use crate::upstream::Fleet;

/// Raise it when [`Poll`] or [`Facts`] changes.
const FORMAT: u8 = 2;
const KEEP_FOR: Duration = Duration::from_secs(3600);

#[derive(Serialize, Deserialize)]
pub struct Poll {
    /// Until the next.
    pub interval: Duration,
    at: SystemTime,
    open: Vec<Facts>,
    closed: Vec<Closed>,
    /// A digest of what it could not get.
    missing: String,
}

#[derive(Serialize, Deserialize)]
struct Closed {
    id: u64,
    digest: String,
    checked_at: SystemTime,
    proved_at: SystemTime,
}

impl Poll {
    pub fn age(&self) -> Duration {
        self.at.elapsed().unwrap_or_default()
    }
}

/// The fleet's last poll, unless it is the one that is `adopted` already.
pub async fn newer(fleet: &Fleet, name: &str, adopted: &mut String) -> Option<Poll> {
    *adopted = fleet.note(&format!("{name}:stamp")).await.filter(|stamp| stamp != adopted)?;
    let bytes = fleet.load(format!("{name}:poll")).await?;
    tokio::task::spawn_blocking(move || serde_json::from_slice(&bytes).ok()).await.ok()?
}

impl Inner {
    /// Replicas share a poller if they select the same, as the same identity.
    pub(super) fn name_in_fleet(&self) -> String {
        let identity = self.github.identity(&self.background.poll(Duration::ZERO));
        format!("watch:{}", digest(json!([FORMAT, identity, self.watched.table().selection.written])))
    }

    pub(super) async fn publish(&self, name: &str, interval: Duration) -> Option<()> {
        let (fleet, at) = (&self.upstream.fleet, SystemTime::now());
        let shares_private = fleet.shares(false).then(|| fleet.shares(true))?;
        let (repos, missing) = {
            let table = self.watched.table();
            (Vec::from_iter(table.all().cloned()), missing(&table))
        };
        let write = move || {
            let (open, closed): (Vec<_>, _) = repos.into_iter().partition(|repo| shares_private || !repo.private);
            let close = |facts: &Facts| {
                let Facts { checked_at, proved_at, .. } = *facts;
                Closed { id: facts.id(), digest: digest_of(facts), checked_at, proved_at }
            };
            let open = open.iter().map(|repo| repo.facts.clone()).collect();
            let closed = closed.iter().map(|repo| close(&repo.facts)).collect();
            serde_json::to_vec(&Poll { interval, at, open, closed, missing }).ok()
        };
        let bytes = tokio::task::spawn_blocking(write).await.ok()??;
        fleet.store(format!("{name}:poll"), &bytes, KEEP_FOR).await?;
        fleet.set_note(&format!("{name}:stamp"), &format!("{at:?}"), KEEP_FOR).await?;
        self.announce(&[Hint { news: News::Polled, id: None, name: None }]).await;
        Some(())
    }

    /// What it cannot take from the poll, this replica asks for itself. So it drops no repository on another's word.
    pub(super) async fn adopt(&self, Poll { mut open, closed, missing: theirs, .. }: Poll) {
        let (mut changed, now) = (Vec::new(), SystemTime::now());
        let must_poll = {
            let table = self.watched.table();
            let ids: HashSet<_> = open.iter().map(Facts::id).chain(closed.iter().map(|it| it.id)).collect();
            let mut must_poll = missing(&table) != theirs || table.all().any(|repo| !ids.contains(&repo.id));
            for Closed { id, digest, checked_at, proved_at } in closed {
                match table.get(id).map(|repo| &repo.facts) {
                    Some(own) if digest_of(own) == digest => open.push(Facts { checked_at, proved_at, ..own.clone() }),
                    Some(_) => changed.push(id),
                    None => must_poll = true,
                }
            }
            must_poll
        };
        // Another machine's clock may be ahead.
        for facts in &mut open {
            for time in [&mut facts.checked_at, &mut facts.read_at, &mut facts.proved_at] {
                *time = now.min(*time);
            }
        }
        self.learn(open, &[]).await;
        for id in &changed {
            // One that is known here as public has turned private.
            let doubt =
                |repo: &mut WatchedRepo| repo.doubted_at = if repo.private { repo.doubted_at } else { Some(now) };
            self.watched.change(|table| table.update(*id, doubt));
        }
        if must_poll { self.poll_now() } else { self.look_at(&changed).await }
    }
}

fn digest_of(Facts { listed, head, inspection, .. }: &Facts) -> String {
    // GraphQL names no default branch for an empty repository, and REST does.
    let listed = Listed { default_branch: listed.default_branch.clone().filter(|_| head.is_some()), ..listed.clone() };
    digest(json!([listed, head, inspection.as_ref().map(|inspection| inspection.proofs)]))
}

fn missing(table: &Table) -> String {
    digest(table.missing.iter().map(|(name, error)| json!([name, error.code])).collect())
}

fn digest(value: Value) -> String {
    hex::encode(&Sha256::digest(value.to_string())[..16])
}
