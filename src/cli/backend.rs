//! Where a command's job runs: in this process, or on a shared service.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::{Setup, Stop, terminal};
use crate::api::Client;
use crate::jobs::{Job, Services, fields, submit};
use crate::report::{Code, Result};
use crate::runtime::Progress;

const USUAL_PAUSE_SECS: u64 = 1;

pub enum Backend {
    Here(Arc<Services>),
    /// With how long to wait for a repository to be indexed there.
    Shared(Box<Client>, Duration),
}

impl Backend {
    /// `given` are the fields of the job's route. `doing` is shown meanwhile.
    pub async fn ask<J>(&self, doing: &str, given: Value) -> Result<J::Reply, Stop>
    where
        J: Job<Reply: DeserializeOwned> + DeserializeOwned,
    {
        let reply = match self {
            Self::Here(services) => {
                let request: J = fields::parse(given.as_object().cloned().unwrap_or_default())?;
                Setup::index_patterns(services, &Vec::from_iter(request.repos().cloned())).await?;
                terminal::with_progress(services, doing, submit(services, Setup::call(services, request))).await
            }
            Self::Shared(client, patience) => {
                let path = format!("/v1/{}", J::NAME.replace('_', "-"));
                let asking = until_indexed::<J, _>(*patience, || client.post(&path, &given, Progress::default()));
                terminal::with_spinner(|| doing.into(), asking).await
            }
        };
        Ok(reply?)
    }
}

/// A person at a terminal would rather wait for a build than be told to come back.
async fn until_indexed<J: Job, F>(patience: Duration, ask: impl Fn() -> F) -> Result<J::Reply>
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
