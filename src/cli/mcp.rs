//! `sluice mcp`.

use std::io::IsTerminal;

use super::{Exit, Setup, Stop, terminal};
use crate::api::mcp;

/// Give a coding agent Sluice's tools, over MCP on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add sluice -- sluice mcp
  claude mcp add sluice -- sluice mcp --local app=/path/to/app

To share one cache and quota between agents, run `sluice serve` and give them its /mcp address instead.")]
pub struct Args {}

pub async fn run(_: Args, setup: Setup) -> Result<Exit, Stop> {
    let services = setup.start().await?;
    if std::io::stdin().is_terminal() {
        terminal::note("this waits for an MCP client, which normally starts it; `sluice mcp --help` shows how");
    }
    services.watcher.start();
    mcp::serve_stdio(services).await?;
    Ok(Exit::Done)
}
