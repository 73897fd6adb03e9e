//! Everything that outlives a request, made once at start-up.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::config::{Settings, SettingsError};
use crate::cpu::Cpu;
use crate::github::GitHub;
use crate::llm::Llm;
use crate::repos::Repos;
use crate::rerank::Reranker;
use crate::snapshot::Snapshots;
use crate::telemetry::Metrics;
use crate::upstream::Upstream;
use crate::web::Web;

pub struct Services {
    pub settings: Settings,
    pub metrics: Metrics,
    pub cpu: Cpu,
    pub upstream: Upstream,
    pub github: GitHub,
    pub repos: Repos,
    pub llm: Option<Llm>,
    pub web: Option<Web>,
    pub reranker: Option<Reranker>,
    /// Cancelled when the drain time is nearly over: long jobs then return what they have.
    pub draining: CancellationToken,
}

impl Services {
    pub async fn start(settings: Settings) -> Result<Arc<Self>, SettingsError> {
        let metrics = Metrics::new();
        let cpu = Cpu::new(&metrics);
        let upstream = Upstream::new(&settings, &metrics).await?;
        let github = GitHub::new(&settings, &upstream)?;
        let snapshots = Snapshots::new(&settings, cpu.clone(), &metrics)
            .map_err(|cause| SettingsError::value("cache.dir", cause))?;
        Ok(Arc::new(Self {
            repos: Repos::new(&settings, &github, snapshots, &cpu)?,
            llm: Llm::new(&settings, &upstream)?,
            web: Web::new(&settings, &upstream)?,
            reranker: Reranker::new(&settings, &upstream)?,
            draining: CancellationToken::new(),
            settings,
            metrics,
            cpu,
            upstream,
            github,
        }))
    }
}
