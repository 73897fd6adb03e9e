//! Everything that outlives a request, made once at start-up.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::audit::Audit;
use super::forecast::Forecast;
use super::memo::Memo;
use crate::catalog::Catalog;
use crate::config::{Settings, SettingsError};
use crate::github::GitHub;
use crate::index::Index;
use crate::providers::embed::Embedder;
use crate::providers::llm::Llm;
use crate::providers::rerank::Reranker;
use crate::providers::web::Web;
use crate::runtime::gate::{Gate, INNER_QUEUE};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Cpu, Usage};
use crate::snapshot::{Snapshots, Vectors};
use crate::upstream::{DiskCache, Upstream};
use crate::watch::Watcher;

/// The part of the inbound gate that jobs which wait for a model may fill.
const MODEL_SHARE: f64 = 0.5;
/// Three quarters of that, so that scans cannot keep an answer out.
const BATCH_SHARE: f64 = 0.375;

pub struct Services {
    pub settings: Settings,
    pub metrics: Metrics,
    pub cpu: Cpu,
    pub memo: Memo,
    pub upstream: Upstream,
    pub github: Arc<GitHub>,
    pub catalog: Catalog,
    pub index: Index,
    pub watcher: Watcher,
    pub llm: Option<Llm>,
    pub vectors: Option<Vectors>,
    pub web: Option<Web>,
    pub reranker: Option<Reranker>,
    /// Where large analyses wait to be measured.
    pub planning: Gate,
    pub results: DiskCache,
    /// Cancelled when the drain time is nearly over: long jobs then return what they have.
    pub draining: CancellationToken,
    pub(super) forecast: Forecast,
    pub(super) audit: Option<Audit>,
    /// For open questions about code, which make many calls within short time limits. They wait here, before those
    /// limits begin, and not between their calls.
    pub(super) github_search: Gate,
}

impl Services {
    pub async fn start(settings: Settings) -> Result<Arc<Self>, SettingsError> {
        let metrics = Metrics::new();
        let cpu = Cpu::new(&metrics);
        let upstream = Upstream::new(&settings, &metrics).await?;
        let github = Arc::new(GitHub::new(&settings, &upstream, &cpu)?);
        let snapshots = Snapshots::new(&settings, cpu.clone(), &metrics)
            .map_err(|cause| SettingsError::value("cache.dir", cause))?;
        let embedder = Embedder::new(&settings, &upstream, &cpu)?;
        let vectors = embedder.map(|embedder| Vectors::new(&settings, embedder, &snapshots, &cpu, &metrics));
        let inbound = Gate::new("inbound", settings.server.max_concurrent, settings.server.max_queued, &metrics);
        let inbound = inbound.slow_share(MODEL_SHARE).batch_share(BATCH_SHARE);
        let llm = Llm::new(&settings, &upstream, &cpu)?;
        let index = Index::new(&settings, &upstream, &snapshots, &cpu);
        let catalog = Catalog::new(&settings, &github, snapshots, &cpu)?;
        settings.auth.keys.iter().for_each(|key| metrics.count_usage(&key.name, 0, Usage::default()));
        Ok(Arc::new(Self {
            forecast: Forecast::new(inbound, &cpu, &github, llm.as_ref()),
            audit: Audit::new(&settings.audit, &metrics)?,
            github_search: Gate::new("github_search", settings.github.max_concurrent, INNER_QUEUE, &metrics),
            memo: Memo::new(&settings.cache, &cpu),
            watcher: Watcher::new(&settings, &github, &upstream, &catalog, &index, vectors.as_ref(), &cpu),
            index,
            catalog,
            llm,
            vectors,
            web: Web::new(&settings, &upstream, &cpu)?,
            reranker: Reranker::new(&settings, &upstream, &cpu)?,
            planning: Gate::new("plan", cpu.cores(), INNER_QUEUE, &metrics),
            results: DiskCache::new(&settings),
            draining: CancellationToken::new(),
            settings,
            metrics,
            cpu,
            upstream,
            github,
        }))
    }
}
