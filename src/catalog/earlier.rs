//! What is served while a newer snapshot is being built, or cannot be.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use moka::sync::Cache;
use tokio::time::Instant;

use super::{Catalog, Located, Origin, Reference};
use crate::config::Settings;
use crate::github::{Readable, Target};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::snapshot::Snapshot;

const MAX_REFERENCES: u64 = 10_000;
/// How long a new commit's build is waited for, from its start, when the commit before is at hand.
const MAX_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Earlier {
    heads: Cache<String, Arc<Mutex<Head>>>,
    max_age: Duration,
    is_watching: Arc<AtomicBool>,
}

/// Where a ref or a folder has been.
#[derive(Default)]
struct Head {
    /// With the last time that it was known to be there.
    version: Option<(String, Instant)>,
    /// The commit whose build was begun last.
    begun: Option<String>,
}

impl Earlier {
    pub fn new(settings: &Settings) -> Self {
        let max_age = Duration::from_secs(settings.github.max_stale_secs);
        Self { heads: Cache::new(MAX_REFERENCES), max_age, is_watching: Arc::default() }
    }

    /// Whether what other processes left on disk counts too. A command that ends with its reply would never finish the
    /// build that it did not wait for, and so would be stale for ever.
    fn is_lasting(&self) -> bool {
        self.is_watching.load(Relaxed) && !self.max_age.is_zero()
    }

    fn head(&self, origin: &Origin, git_ref: &str) -> Arc<Mutex<Head>> {
        let key = match origin {
            Origin::GitHub { repo, .. } => format!("{} {git_ref}", repo.id),
            Origin::Local(_) => origin.name(),
        };
        self.heads.get_with(key, Arc::default)
    }

    fn note(&self, origin: &Origin, git_ref: &str, snapshot: &Snapshot) {
        locked(&self.head(origin, git_ref)).version = Some((snapshot.version().into(), Instant::now()));
    }
}

impl Catalog {
    /// Builds the commit that a watched `target` is at, if need be, and keeps it from eviction in place of the
    /// repository's last. One that would not fit is `TooLarge`, and the last one stays.
    pub async fn pin(
        &self,
        cx: &RequestContext,
        repo: Readable,
        target: &Target,
        commit: &str,
    ) -> Result<Arc<Snapshot>> {
        self.earlier.is_watching.store(true, Relaxed);
        let (git_ref, origin) = (git_ref(target, ""), Origin::GitHub { repo: repo.clone(), commit: commit.into() });
        let download = self.download(repo, commit.into(), self.before(&origin, &git_ref));
        let snapshot = self.snapshots.pin(cx, download.key(), &git_ref, download).await?;
        self.earlier.note(&origin, &git_ref, &snapshot);
        Ok(snapshot)
    }

    pub async fn unpin(&self, repo_id: u64) -> Result<()> {
        self.snapshots.unpin(repo_id).await
    }

    /// Unpins the repositories that are not watched, also those that were before a restart. The pins of other
    /// processes that still run stay.
    pub async fn keep_pins(&self, is_watched: impl Fn(u64) -> bool + Send + 'static) -> Result<()> {
        self.earlier.is_watching.store(true, Relaxed);
        self.snapshots.keep_pins(is_watched).await
    }

    pub(super) async fn open_at(
        &self,
        cx: &RequestContext,
        reference: &Reference,
        now: Located,
    ) -> Result<(Located, Arc<Snapshot>)> {
        let git_ref =
            if let Reference::GitHub(link) = reference { git_ref(&link.target, &now.path) } else { "".into() };
        if let Reference::GitHub(link) = reference
            && self.earlier.is_lasting()
            && !self.is_held(&now.origin)
            && let Some(commit) = self.last_held(cx, link).and_then(|held| held.origin.commit())
        {
            locked(&self.earlier.head(&now.origin, &git_ref)).version.get_or_insert((commit, Instant::now()));
        }
        let error = match self.follow(cx, &now.origin, &git_ref).await {
            Ok(snapshot) => {
                self.earlier.note(&now.origin, &git_ref, &snapshot);
                return Ok((now, snapshot));
            }
            Err(error) => error,
        };
        let (before, is_full) = (self.before(&now.origin, &git_ref), error.code == Code::DiskFull);
        let may_pass = is_full || error.is_outage() || error.code == Code::Indexing;
        let located = match (&now.origin, before, reference) {
            (Origin::Local(name), Some(version), _) if is_full => {
                let snapshot = self.snapshots.local_at(cx, name, &version).await.ok_or_else(|| error.clone())?;
                return Ok((Located { stale: Some(stale(&now.origin, &error)), ..now }, snapshot));
            }
            // The caller's access was proved for `now`, so this serves a private repository too.
            (Origin::GitHub { repo, .. }, Some(commit), _) if may_pass => {
                let origin = Origin::GitHub { repo: repo.clone(), commit };
                Located { stale: Some(stale(&origin, &error)), origin, path: now.path }
            }
            (_, _, Reference::GitHub(link)) if is_full => {
                let held = self.last_held(cx, link).ok_or_else(|| error.clone())?;
                Located { stale: Some(stale(&held.origin, &error)), ..held }
            }
            (_, _, Reference::GitHub(link)) => self.stale_instead(cx, link, error)?,
            _ => return Err(error),
        };
        self.snapshot(cx, &located.origin).await.map(|snapshot| (located, snapshot))
    }

    /// A ref has one build at a time, so that pushes which come faster than builds end do not pile up.
    async fn follow(&self, cx: &RequestContext, now: &Origin, git_ref: &str) -> Result<Arc<Snapshot>> {
        let Origin::GitHub { repo, commit } = now else { return self.snapshot(cx, now).await };
        let (head, mut give_up_at) = (self.earlier.head(now, git_ref), None::<Instant>);
        while !self.is_held(now) {
            let before = self.before(now, git_ref);
            let next = {
                let begun = &mut locked(&head).begun;
                begun.take_if(|begun| self.snapshots.building_since(repo.id, begun).is_none());
                begun.get_or_insert_with(|| commit.clone()).clone()
            };
            let mut waiting = cx.clone();
            if before.is_some() {
                let began = self.snapshots.building_since(repo.id, &next).unwrap_or_else(Instant::now);
                let end = (began + MAX_WAIT).min(Instant::now() + Portion::FirstTry.of(cx.remaining()));
                waiting.deadline = *give_up_at.get_or_insert(end);
            }
            match self.commit(&waiting, self.download(repo.clone(), next.clone(), before)).await {
                result if next == *commit => return result,
                Err(error) if error.code == Code::Indexing => return Err(error),
                _ => {}
            }
        }
        self.snapshot(cx, now).await
    }

    /// The version that the ref or folder was at before `now`, if it is held.
    fn before(&self, now: &Origin, git_ref: &str) -> Option<String> {
        let (head, max_age) = (self.earlier.head(now, git_ref), self.earlier.max_age);
        let mut head = locked(&head);
        let recent = |head: &Head| head.version.clone().filter(|(_, at)| at.elapsed() < max_age).map(|(it, _)| it);
        let Origin::GitHub { repo, commit } = now else { return recent(&head) };
        if let Some(built) = head.begun.take_if(|begun| self.snapshots.is_held(repo.id, begun)) {
            head.version = Some((built, Instant::now()));
        }
        let pinned = self.snapshots.pinned(repo.id, git_ref).filter(|_| self.earlier.is_lasting());
        recent(&head).into_iter().chain(pinned).find(|it| it != commit && self.snapshots.is_held(repo.id, it))
    }
}

/// `path` is the part of a link that turned out not to be its ref.
fn git_ref(target: &Target, path: &str) -> String {
    let reading = target.readings().into_iter().find(|(_, rest)| rest == path);
    reading.map_or_else(|| format!("{target:?}"), |(git_ref, _)| git_ref)
}

fn stale(origin: &Origin, error: &Error) -> Gap {
    let why = if error.code == Code::Indexing { "its newest commit is still being indexed" } else { &error.detail };
    let detail = format!("{} was read as it was last indexed, because {why}", origin.name());
    Gap { retry_after_secs: error.retry_after_secs(), ..Gap::new(Reason::Stale, detail).in_repo(origin.name()) }
}

fn locked(head: &Mutex<Head>) -> MutexGuard<'_, Head> {
    head.lock().unwrap_or_else(PoisonError::into_inner)
}
