//! `sluice serve`.

use super::{Exit, Setup, Stop};
use crate::api::Server;
use crate::jobs::Services;
use crate::runtime::telemetry::logs;
use crate::text::tokens;

/// Run the HTTP service
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice serve --local demo=.
  GITHUB_TOKEN=... sluice serve --repo 'acme/*' --repo '!acme/legacy'
  GITHUB_TOKEN=... sluice serve --config sluice.toml --listen 127.0.0.1:9000

SIGHUP reads `auth`, `repos` and the secret files again.")]
pub struct Args {
    /// The address to listen on [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// What to keep indexed in place of the `repos` setting: a repository, a pattern or an exclusion; repeat it for more
    #[arg(short, long, value_name = "REPO")]
    repo: Vec<String>,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let flags = [("server.listen", args.listen), ("repos", (!args.repo.is_empty()).then(|| args.repo.join(",")))];
    let flags: Vec<_> = flags.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    let settings = setup.settings(&flags)?;
    logs::start(settings.log.level, settings.log.format);
    // The usual limit of 1,024 descriptors is below `server.max_connections`.
    let _ = rlimit::increase_nofile_limit(u64::MAX);
    let shutdown = shutdown_signal()?;
    #[cfg(unix)]
    let mut hangups = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    let services = Services::start(settings).await?;
    services.watcher.start();
    tokens::load();
    let server = Server::bind(services)?;
    #[cfg(unix)]
    tokio::spawn({
        let reloader = server.reloader.clone();
        async move {
            while hangups.recv().await.is_some() {
                tokio::task::block_in_place(|| reloader.take(setup.settings(&flags)));
            }
        }
    });
    tracing::info!("listening on http://{}", server.address());
    server.run(shutdown).await;
    Ok(Exit::Done)
}

#[cfg(unix)]
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
pub fn shutdown_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
