//! Keeps what `repos` selects indexed, so that quota is spent on changes and not on questions. `docs/watching.md`
//! describes it.
//!
//! A `poll` takes a `survey` of GitHub, or the fleet's (`shared`), and `hints` bring news sooner. Both only change the
//! catalog's table. The `indexer`, `threads` and `embedding` bring the index to the table; `saved` and `status` report it.

mod background;
mod embedding;
mod hints;
mod indexer;
mod poll;
mod saved;
mod schedule;
mod shared;
mod status;
mod survey;
mod threads;
mod upkeep;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Once};
use std::time::{Duration, SystemTime};

pub use hints::{Hint, News};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use self::background::Background;
use self::saved::Saving;
use self::threads::Threads;
use crate::catalog::{Catalog, Reference, Selection, Watched};
use crate::config::{Settings, SettingsError};
use crate::github::GitHub;
use crate::index::Index;
use crate::runtime::Cpu;
use crate::snapshot::{Snapshot, Vectors};
use crate::upstream::Upstream;

/// Clones share everything. It does nothing until it is started.
#[derive(Clone)]
pub struct Watcher(Arc<Inner>);

struct Inner {
    settings: Settings,
    github: Arc<GitHub>,
    upstream: Upstream,
    catalog: Catalog,
    watched: Watched,
    background: Background,
    index: Index,
    threads: Arc<Threads>,
    vectors: Option<Vectors>,
    /// This replica has to poll now, whoever does for the fleet.
    must_poll: AtomicBool,
    poller: Notify,
    /// The selection is one command's, so what else `cache.dir` holds is kept until its room is needed.
    keeps_unselected: AtomicBool,
    /// When indexing can go on, after it has spent its part of the hour's quota.
    quota_returns: watch::Sender<Instant>,
    /// `None` until what was saved has been read.
    saving: tokio::sync::Mutex<Option<Saving>>,
    start: Once,
}

impl Watcher {
    pub fn new(
        settings: &Settings,
        github: &Arc<GitHub>,
        upstream: &Upstream,
        catalog: &Catalog,
        index: &Index,
        vectors: Option<&Vectors>,
        cpu: &Cpu,
    ) -> Self {
        let background = Background::new(&settings.watch);
        Self(Arc::new(Inner {
            settings: settings.clone(),
            github: github.clone(),
            upstream: upstream.clone(),
            catalog: catalog.clone(),
            watched: catalog.watched.clone(),
            index: index.clone(),
            threads: Threads::new(&settings.watch, github, index, &catalog.watched, &background, cpu),
            vectors: vectors.cloned(),
            background,
            must_poll: AtomicBool::new(false),
            poller: Notify::new(),
            keeps_unselected: AtomicBool::new(false),
            quota_returns: watch::Sender::new(Instant::now()),
            saving: Default::default(),
            start: Once::new(),
        }))
    }

    pub fn start(&self) {
        self.0.start.call_once(|| {
            let inner = self.0.clone();
            tokio::spawn(inner.clone().keep_listening());
            tokio::spawn(inner.clone().warm_folders());
            tokio::spawn(async move {
                inner.restore().await;
                tokio::spawn(inner.clone().warm_other_refs());
                tokio::spawn(inner.clone().keep_polling());
                tokio::spawn(inner.clone().keep_indexing());
                tokio::spawn(inner.clone().keep_up_index());
                tokio::spawn(inner.clone().keep_embedding());
                tokio::spawn(inner.clone().keep_saving());
                inner.keep_reporting().await;
            });
        });
    }

    /// Takes the place of the `repos` setting for one command, at once. A list with a fault changes nothing.
    pub fn select(&self, repos: &[String]) -> Result<(), SettingsError> {
        self.set_selection(Selection::new(repos, &self.0.settings.watch, &self.0.github.site)?);
        self.0.keeps_unselected.store(true, Relaxed);
        Ok(())
    }

    pub fn set_selection(&self, selection: Selection) {
        if selection.written != self.0.watched.table().selection.written {
            self.0.watched.change(|table| table.select(selection));
            self.0.background.set_first_done(false);
            self.0.poll_now();
            if self.0.start.is_completed() {
                tokio::spawn(self.0.clone().warm_other_refs());
            }
        }
    }

    /// For when the service has another credential: what the last one was shown, or had spent, no longer counts.
    pub fn renew_access(&self) {
        self.0.watched.change(|table| table.doubted_at = SystemTime::now());
        self.0.quota_returns.send_replace(Instant::now());
        let ids: Vec<_> = self.0.watched.table().all().map(|repo| repo.id).collect();
        ids.into_iter().for_each(|id| self.0.threads.moved(id, None));
        self.0.poll_now();
    }
}

impl Inner {
    fn poll_now(&self) {
        self.must_poll.store(true, Relaxed);
        self.poller.notify_one();
    }

    fn keeps_unselected(&self) -> bool {
        self.keeps_unselected.load(Relaxed)
    }

    fn build_time(&self) -> Duration {
        Duration::from_secs(self.settings.snapshot.timeout_secs)
    }

    fn begin_embedding(&self, snapshot: &Arc<Snapshot>) {
        if let Some(vectors) = &self.vectors {
            drop(vectors.follow(snapshot));
        }
    }

    async fn warm_folders(self: Arc<Self>) {
        self.warm(self.settings.local.keys().cloned().map(Reference::Local).collect()).await;
    }

    async fn warm_other_refs(self: Arc<Self>) {
        let links = self.watched.table().selection.other_refs.clone();
        self.warm(links.into_iter().map(Reference::GitHub).collect()).await;
    }

    async fn warm(&self, references: Vec<Reference>) {
        for reference in references {
            match self.catalog.open(&self.background.first(self.build_time()), &reference).await {
                Ok((located, snapshot)) => {
                    tracing::info!(repo = located.origin.name(), "warmed");
                    self.begin_embedding(&snapshot);
                }
                Err(error) => tracing::warn!(%error, "could not warm a repository"),
            }
        }
    }
}
