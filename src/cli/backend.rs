//! Where a command's job runs: in this process, or on a shared service.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Setup, Stop, progress, terminal};
use crate::api::Client;
use crate::config::{self, LogLevel, Secret, Settings, SettingsError};
use crate::jobs::{Arrival, Call, Job, Services, fields, submit};
use crate::report::{Code, Result};
use crate::runtime::telemetry::logs;
use crate::runtime::{Caller, Progress};
use crate::snapshot::Vectors;
use crate::text::tokens;

const USUAL_PAUSE_SECS: u64 = 1;

pub enum Backend {
    Here(Arc<Services>),
    /// With this machine's settings, which say how long to wait.
    Shared(Box<Client>, Box<Settings>),
}

impl Backend {
    pub async fn new(setup: &Setup) -> Result<Self, SettingsError> {
        if !setup.local.is_empty() {
            return Self::for_folders(setup).await;
        }
        let settings = setup.settings(&[])?;
        let Some(address) = setup.server.clone().or_else(|| variable("SLUICE_SERVER")) else {
            return start(settings).await.map(Self::Here);
        };
        if setup.embed {
            terminal::note("--embed does nothing here: the service searches by meaning if it has a model of its own");
        }
        let key = variable("SLUICE_KEY").map(|key| Secret::new(&key));
        Ok(Self::Shared(Client::new(&address, key.as_ref(), &settings)?.into(), settings.into()))
    }

    /// For a job that reads this machine's folders.
    pub async fn for_folders(setup: &Setup) -> Result<Self, SettingsError> {
        let cause = "the service cannot read this machine's folders";
        if setup.server.is_some() {
            return Err(SettingsError::value("--server", format!("{cause}; name one of its own, as local:NAME")));
        }
        if variable("SLUICE_SERVER").is_some() {
            terminal::note(&format!("this runs here and not on SLUICE_SERVER, because {cause}"));
        }
        start(setup.settings(&[])?).await.map(Self::Here)
    }

    pub fn settings(&self) -> &Settings {
        match self {
            Self::Here(services) => &services.settings,
            Self::Shared(_, settings) => settings,
        }
    }

    /// Patterns cover what is watched, so a command that takes them has that indexed first. With no `repos`, the patterns
    /// themselves are watched, unless the index is a fleet's, from which that would delete the rest.
    pub async fn index_patterns(&self, repos: &[String]) -> Result<(), SettingsError> {
        let Self::Here(services) = self else { return Ok(()) };
        let is_pattern = |repo: &&String| services.catalog.parse(repo).is_ok_and(|it| it.pattern().is_some());
        let patterns: Vec<_> = repos.iter().filter(is_pattern).cloned().collect();
        if patterns.is_empty() {
            return Ok(());
        }
        if services.settings.repos.is_empty() && !services.index.is_shared() {
            services.watcher.select(&patterns)?;
        }
        progress::until_indexed(services).await;
        Ok(())
    }

    /// `given` are the fields of the job's route. `doing` is shown meanwhile.
    pub async fn ask<J>(&self, doing: &str, given: Value) -> Result<J::Reply, Stop>
    where
        J: Job<Reply: DeserializeOwned> + DeserializeOwned,
    {
        let reply = match self {
            Self::Here(services) => {
                let request: J = fields::parse(given.as_object().cloned().unwrap_or_default())?;
                progress::during(services, doing, submit(services, call(services, request))).await
            }
            Self::Shared(client, settings) => {
                let path = format!("/v1/{}", J::NAME.replace('_', "-"));
                let ask = || client.post(&path, &given, Progress::default());
                progress::spinner(|| doing.into(), again_while_indexing::<J, _>(patience(settings), ask)).await
            }
        };
        Ok(reply?)
    }
}

/// For a command that does one job. Its output is its own, so it logs only errors unless the settings ask for more.
pub async fn start(settings: Settings) -> Result<Arc<Services>, SettingsError> {
    let level = if settings.log.level == LogLevel::Info { LogLevel::Error } else { settings.log.level };
    logs::start(level, settings.log.format);
    std::thread::spawn(tokens::load);
    Services::start(settings).await
}

/// The operator's call of a job, which waits for vectors too.
pub fn call<J>(services: &Services, job: J) -> Call<J> {
    services.vectors.iter().for_each(Vectors::await_all);
    Call { time_limit: Some(patience(&services.settings)), ..Call::new(job, Arrival::now(Caller::operator())) }
}

/// A person at a terminal would rather wait for a build than be told to come back.
fn patience(settings: &Settings) -> Duration {
    Duration::from_secs(settings.snapshot.timeout_secs)
}

fn variable(name: &str) -> Option<String> {
    Some(config::unquoted(&std::env::var(name).ok()?).to_owned()).filter(|value| !value.is_empty())
}

async fn again_while_indexing<J: Job, F>(patience: Duration, ask: impl Fn() -> F) -> Result<J::Reply>
where
    F: Future<Output = Result<J::Reply>>,
{
    let give_up = Instant::now() + patience;
    loop {
        let ended = ask().await;
        let pause = match ended.as_ref().map(J::report) {
            Ok(report) => {
                report.gaps.iter().find(|gap| gap.reason == Code::Indexing.into()).map(|gap| gap.retry_after_secs)
            }
            Err(error) => (error.code == Code::Indexing).then(|| error.retry_after_secs()),
        };
        match pause.map(|secs| Duration::from_secs(secs.unwrap_or(USUAL_PAUSE_SECS))) {
            Some(pause) if Instant::now() + pause < give_up => sleep(pause).await,
            _ => return ended,
        }
    }
}
