//! What a command shows on standard error while it waits.

use std::pin::pin;
use std::time::Duration;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish};

use crate::jobs::Services;
use crate::providers::embed::Download;
use crate::snapshot::{Progress, Stage};

/// Work that ends sooner shows no spinner, which would only flicker.
const QUIET_START: Duration = Duration::from_millis(200);
const TICK: Duration = Duration::from_millis(80);
const BAR_WIDTH: usize = 30;

/// Awaits `work`. If standard error is a terminal, it shows `doing`, or what is being built or embedded.
pub async fn during<T>(services: &Services, doing: &str, work: impl Future<Output = T>) -> T {
    spinner(|| activity(services, doing), work).await
}

/// Waits for the watched repositories, and shows how many are in each state.
pub async fn until_indexed(services: &Services) {
    services.watcher.start();
    let message = || format!("{} ({})", services.watcher.status(), activity(services, "indexing"));
    spinner(message, services.watcher.until_indexed()).await;
}

pub async fn spinner<T>(message: impl Fn() -> String, work: impl Future<Output = T>) -> T {
    let mut work = pin!(work);
    let mut ticks = tokio::time::interval_at(tokio::time::Instant::now() + QUIET_START, TICK);
    let shown = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    loop {
        tokio::select! {
            result = &mut work => return result,
            _ = ticks.tick() => {
                shown.set_message(message());
                shown.tick();
            }
        }
    }
}

fn activity(services: &Services, otherwise: &str) -> String {
    describe(&embedding(services).unwrap_or(otherwise.into()), &services.catalog.progress())
}

fn embedding(services: &Services) -> Option<String> {
    let vectors = services.vectors.as_ref()?;
    Some(match vectors.embedder().download() {
        Some(Download { bytes, of_bytes }) => {
            let bar = of_bytes.map(|all| bar(bytes, all)).unwrap_or_default();
            format!("downloading the model {bar} {}", HumanBytes(bytes))
        }
        None => {
            let (done, all) = vectors.progress()?;
            format!("embedding {} {done} of {all} chunks", bar(done as u64, all as u64))
        }
    })
}

fn bar(done: u64, all: u64) -> String {
    format!("[{:BAR_WIDTH$}]", "#".repeat((done.min(all) * BAR_WIDTH as u64 / all.max(1)) as usize))
}

fn describe(doing: &str, builds: &[Progress]) -> String {
    let build = |Progress { name, stage, files_done }: &Progress| match stage {
        Stage::Downloading => format!("downloading {name}"),
        Stage::Indexing => format!("indexing {name}: {files_done} files"),
    };
    if builds.is_empty() { doing.into() } else { builds.iter().map(build).collect::<Vec<_>>().join(", ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn progress_names_each_build() {
        let build = |name: &str, stage| Progress { name: name.into(), stage, files_done: 12 };
        let builds = [build("a/b", Stage::Indexing), build("c/d", Stage::Downloading)];
        assert_eq!(describe("searching", &builds), "indexing a/b: 12 files, downloading c/d");
        assert_eq!(describe("searching", &[]), "searching");
    }
}
