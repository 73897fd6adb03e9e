//! `sluice mcp`.

use std::io::IsTerminal;

use super::{Backend, Exit, Setup, Stop, terminal};
use crate::api::mcp;

/// Give a coding agent Sluice's tools, over MCP on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add sluice -- sluice mcp
  claude mcp add sluice -- sluice mcp --local app=/path/to/app
  claude mcp add sluice --env SLUICE_KEY=... -- sluice mcp --server https://sluice.example.com

A client that speaks HTTP can be given a shared service's /mcp address instead.")]
pub struct Args {}

pub async fn run(_: Args, setup: Setup) -> Result<Exit, Stop> {
    let backend = Backend::new(&setup).await?;
    if std::io::stdin().is_terminal() {
        terminal::note("this waits for an MCP client, which normally starts it; `sluice mcp --help` shows how");
    }
    match backend {
        Backend::Here(services) => {
            services.watcher.start();
            mcp::serve_stdio(services).await?;
        }
        Backend::Shared(client, _) => mcp::relay_stdio(*client).await?,
    }
    Ok(Exit::Done)
}
