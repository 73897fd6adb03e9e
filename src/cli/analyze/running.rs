//! Runs an analysis behind a progress bar, which shows only on a terminal.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::api::Client;
use crate::cli::serve::shutdown_signal;
use crate::cli::terminal::safe_line;
use crate::cli::{Stop, backend, progress};
use crate::jobs::analyze::{Analysis, Request};
use crate::jobs::{Call, Services, submit};
use crate::report::Result;
use crate::runtime::Progress;

/// An interrupted run reports what is done.
pub async fn here(services: &Arc<Services>, request: Request, limit_ms: u64) -> Result<Analysis, Stop> {
    let (stop, draining) = (shutdown_signal()?, services.draining.clone());
    tokio::spawn(async move {
        stop.await;
        draining.cancel();
    });
    let (started, time_limit) = (CancellationToken::new(), Some(Duration::from_millis(limit_ms)));
    let (bar, progress) = bar(started.clone());
    let mut job = submit(services, Call { time_limit, progress, ..backend::call(services, request) });
    let reply = match progress::during(services, "reading", started.run_until_cancelled(&mut job)).await {
        Some(reply) => reply,
        None => job.await,
    };
    bar.finish_and_clear();
    Ok(reply?.analysis)
}

/// As a stream, which no proxy takes for an idle connection.
pub async fn there(client: &Client, request: Request, limit_ms: u64) -> Result<Analysis> {
    let mut fields = json!(request);
    (fields["stream"], fields["deadline_ms"]) = (true.into(), limit_ms.into());
    let (bar, progress) = bar(CancellationToken::new());
    let analysis = client.post::<Analysis>("/v1/analyze", &fields, progress).await;
    bar.finish_and_clear();
    Ok(analysis?.answering(&request))
}

fn bar(started: CancellationToken) -> (ProgressBar, Progress) {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} batches, {eta} left  {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("a valid template"));
    let shown = bar.clone();
    let progress = Progress::to(move |event, data| {
        let data: Value = serde_json::from_str(&data).unwrap_or_default();
        if event == "start" {
            started.cancel();
            shown.set_length(data["batches"].as_u64().unwrap_or_default());
        } else {
            shown.set_message(safe_line(data["path"].as_str().unwrap_or_default()));
            shown.inc(1);
        }
    });
    (bar, progress)
}
