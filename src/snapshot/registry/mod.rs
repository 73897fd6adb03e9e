//! Finds a snapshot in memory, or has it opened or built, once for all who ask.

mod local;
mod pins;

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use moka::sync::Cache;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::Instrument;

use super::commit::Commit;
use super::disk::locked;
use super::folder::Folder;
use super::load::{Loader, Wanted};
use super::remote::Remote;
use super::shortfall::Shortfall;
use super::source::Supplier;
use super::store::{Claim, Name};
use super::{Key, Snapshot};
use crate::config::{Settings, SnapshotSettings};
use crate::report::{Code, Error, Result};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Cpu, Portion, RequestContext};

/// How long a failure waits for somebody to hear of it, and a repository that is too large is not tried again.
const FAILURE_MEMORY: Duration = Duration::from_secs(600);
const MAX_FAILURES: u64 = 1024;
/// How long a caller waits for the rest of a snapshot that can already answer.
const MAX_COMPLETION_WAIT: Duration = Duration::from_secs(3);
/// Longer than any [`Shortfall`] waits.
const FAILED_COMPLETION_MEMORY: Duration = Duration::from_secs(2 * 3600);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Progress {
    pub name: String,
    pub stage: Stage,
    pub files_done: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Downloading,
    Indexing,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Snapshots(Arc<Inner>);

struct Inner {
    limits: SnapshotSettings,
    loader: Arc<Loader>,
    folders: BTreeMap<String, Folder>,
    pending: Mutex<HashMap<Name, Pending>>,
    failures: Cache<Name, Error>,
    /// A try that fails leaves the snapshot as it was, so the time of the next is kept here.
    failed_completions: Cache<Name, Shortfall>,
}

#[derive(Clone)]
struct Pending {
    wanted: Arc<Wanted>,
    cx: RequestContext,
    result: Shared<BoxFuture<'static, Result<Arc<Snapshot>>>>,
}

impl Snapshots {
    pub fn new(settings: &Settings, cpu: Cpu, metrics: &Metrics) -> Result<Self> {
        let shared = Arc::new(settings.clone());
        let folders = settings.local.iter().map(|(name, root)| (name.clone(), Folder::new(name, root, shared.clone())));
        Ok(Self(Arc::new(Inner {
            limits: settings.snapshot.clone(),
            loader: Arc::new(Loader::new(settings, cpu, metrics)?),
            folders: folders.collect(),
            pending: Mutex::default(),
            failures: Cache::builder().max_capacity(MAX_FAILURES).time_to_live(FAILURE_MEMORY).build(),
            failed_completions: Cache::builder()
                .max_capacity(MAX_FAILURES)
                .time_to_live(FAILED_COMPLETION_MEMORY)
                .build(),
        })))
    }

    /// `remote` is asked only if the snapshot has to be built, or lacks files that are due for another try.
    pub async fn commit(&self, cx: &RequestContext, key: Key, remote: Arc<impl Remote>) -> Result<Arc<Snapshot>> {
        self.obtain_commit(cx, &claim(key, &*remote)?, remote).await
    }

    async fn obtain_commit(
        &self,
        cx: &RequestContext,
        claim: &Claim,
        remote: Arc<impl Remote>,
    ) -> Result<Arc<Snapshot>> {
        let (name, title) = (&claim.name, claim.key.as_ref().map_or("", |key| &key.name));
        let wanted = || Wanted::new(claim.clone(), title.into());
        let commit = || Commit::new(remote.clone(), &name.version, &self.0.limits, &self.0.loader.cpu);
        let snapshot = self.obtain(cx, wanted(), commit()).await?;
        let is_due = |shortfall: &Shortfall| shortfall.is_due(remote.has_token(cx));
        if !snapshot.manifest.shortfall.as_ref().is_some_and(is_due)
            || !self.0.failed_completions.get(name).as_ref().is_none_or(is_due)
        {
            return Ok(snapshot);
        }
        let completing = self.join_or_start(cx, Wanted { is_completing: true, ..wanted() }, commit()).result;
        let patience = Portion::FirstTry.of(cx.remaining()).min(MAX_COMPLETION_WAIT);
        Ok(timeout(patience, completing).await.ok().and_then(Result::ok).unwrap_or(snapshot))
    }

    /// Until the deadline at most. It tells when the first of them began.
    async fn wait_for_builds(&self, cx: &RequestContext, is_meant: impl Fn(&Name) -> bool) -> Instant {
        let builds: Vec<_> =
            locked(&self.0.pending).values().filter(|it| is_meant(&it.wanted.claim.name)).cloned().collect();
        let since = builds.iter().map(|build| build.wanted.since).min().unwrap_or_else(Instant::now);
        for build in builds {
            cx.lend_turns_to(&build.cx);
            let _ = build.wait(cx).await;
        }
        since
    }

    pub(super) fn loader(&self) -> Arc<Loader> {
        self.0.loader.clone()
    }

    /// The most recently used repositories on disk, each as it was last asked for.
    pub fn held(&self, count: usize, is_wanted: impl Fn(&Key) -> bool) -> Vec<Key> {
        self.0.loader.store.repositories(count, is_wanted)
    }

    pub fn building_since(&self, repo_id: u64, sha: &str) -> Option<Instant> {
        locked(&self.0.pending).get(&commit_name(repo_id, sha)?).map(|pending| pending.wanted.since)
    }

    pub fn is_held(&self, repo_id: u64, sha: &str) -> bool {
        let Loader { open, store, .. } = &*self.0.loader;
        commit_name(repo_id, sha).is_some_and(|name| open.contains(&name) || store.contains(&name))
    }

    /// What is being built, oldest first.
    pub fn progress(&self) -> Vec<Progress> {
        let mut wanted: Vec<_> = locked(&self.0.pending).values().map(|pending| pending.wanted.clone()).collect();
        wanted.sort_by_key(|wanted| wanted.since);
        let progress = |wanted: Arc<Wanted>| Progress {
            name: wanted.title.clone(),
            stage: if wanted.is_downloading.load(Relaxed) { Stage::Downloading } else { Stage::Indexing },
            files_done: wanted.files_done.load(Relaxed),
        };
        wanted.into_iter().map(progress).collect()
    }

    async fn obtain(&self, cx: &RequestContext, wanted: Wanted, supplier: impl Supplier) -> Result<Arc<Snapshot>> {
        let (inner, name) = (&self.0, wanted.claim.name.clone());
        if let Some(snapshot) = inner.loader.ready(cx, &wanted).await? {
            inner.loader.hits.inc();
            return Ok(snapshot);
        }
        let result = match inner.failures.get(&name).filter(|_| wanted.claim.pin.is_none()) {
            Some(failure) => Err(failure),
            None => self.join_or_start(cx, wanted, supplier).wait(cx).await,
        };
        // Now that somebody has heard of it, the next caller may try again.
        if result.as_ref().is_err_and(|failure| !matches!(failure.code, Code::TooLarge | Code::Indexing)) {
            inner.failures.invalidate(&name);
        }
        result
    }

    fn join_or_start(&self, cx: &RequestContext, wanted: Wanted, supplier: impl Supplier) -> Pending {
        let mut pending = locked(&self.0.pending);
        if let Some(running) = pending.get(&wanted.claim.name) {
            self.0.loader.misses.inc();
            cx.lend_turns_to(&running.cx);
            return running.clone();
        }
        let (inner, wanted) = (self.0.clone(), Arc::new(wanted));
        let cx = cx.detached(Duration::from_secs(inner.limits.timeout_secs));
        let work = {
            let (wanted, cx) = (wanted.clone(), cx.clone());
            async move {
                let loading = std::panic::AssertUnwindSafe(inner.loader.load(&cx, &wanted, supplier)).catch_unwind();
                let result = match timeout_at(cx.deadline, loading).await {
                    Ok(Ok(Err(_))) | Err(_) if cx.remaining().is_zero() => Err(inner.timed_out(&wanted.title)),
                    Ok(Ok(result)) => result,
                    _ => Err(Error::internal("build a snapshot", "it panicked")),
                };
                let name = &wanted.claim.name;
                match &result {
                    Ok(_) => inner.failures.invalidate(name),
                    Err(failure) if wanted.is_completing => {
                        let last = inner.failed_completions.get(name);
                        let next = Shortfall::new(failure, true, last.as_ref());
                        inner.failed_completions.insert(name.clone(), next);
                    }
                    // Whoever pins waits for the end, and has other room than callers.
                    Err(_) if wanted.claim.pin.is_some() => {}
                    Err(failure) => inner.failures.insert(name.clone(), failure.clone()),
                }
                locked(&inner.pending).remove(name);
                result
            }
        };
        let stopped = |_| Err(Error::new(Code::Draining, "the service is shutting down"));
        let result =
            tokio::spawn(work.in_current_span()).map(move |ended| ended.unwrap_or_else(stopped)).boxed().shared();
        pending.entry(wanted.claim.name.clone()).or_insert(Pending { wanted, cx, result }).clone()
    }
}

impl Pending {
    async fn wait(self, cx: &RequestContext) -> Result<Arc<Snapshot>> {
        let Self { wanted, result, .. } = self;
        timeout_at(cx.deadline, result).await.map_err(|_| indexing(&wanted.title, wanted.since.elapsed()))?
    }
}

impl Inner {
    fn timed_out(&self, title: &str) -> Error {
        let detail =
            format!("`{title}` was not indexed within {} s (`snapshot.timeout_secs`)", self.limits.timeout_secs);
        Error::new(Code::DeadlineExceeded, detail)
    }
}

fn commit_name(repo_id: u64, sha: &str) -> Option<Name> {
    Name::new(&repo_id.to_string(), sha)
}

fn claim(key: Key, remote: &impl Remote) -> Result<Claim> {
    let name =
        commit_name(key.repo_id, &key.sha).ok_or_else(|| Error::upstream("GitHub named a commit that is no SHA"))?;
    let before = remote.before().and_then(|sha| commit_name(key.repo_id, sha));
    Ok(Claim { name, key: Some(key), before, pin: None })
}

/// A build that has taken long will probably take long yet.
fn indexing(title: &str, so_far: Duration) -> Error {
    let wait = (so_far / 2).clamp(Duration::from_secs(1), Duration::from_secs(15));
    Error::new(Code::Indexing, format!("`{title}` is still being indexed; ask again shortly")).retry_after(wait)
}

impl std::fmt::Display for Stage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Downloading => "downloading",
            Self::Indexing => "indexing",
        })
    }
}
