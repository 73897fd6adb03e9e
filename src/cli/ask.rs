//! `sluice ask`.

use std::io::Write;

use super::{Exit, Setup, Stop};
use crate::retrieve::{Request, retrieve};

/// Ask one question, with no server running
#[derive(clap::Args)]
pub struct Args {
    /// A question, a symbol, an error message or a stack trace
    query: String,
    /// owner/name, owner/name@ref or a GitHub link
    #[arg(long, value_name = "REPO")]
    repo: Vec<String>,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let services = setup.start().await?;
    let repos = args.repo.into_iter().chain(setup.local.iter().map(|(name, _)| format!("local:{name}"))).collect();
    let reply =
        retrieve(&services, &Setup::job(&services), Request { query: args.query, repos, ..Request::default() }).await?;
    let mut out = std::io::stdout();
    if args.json {
        writeln!(out, "{:#}", serde_json::json!(reply))?;
    } else {
        for context in &reply.contexts {
            writeln!(
                out,
                "{}\n{}\n",
                context.url.as_ref().or(context.path.as_ref()).map_or("", String::as_str),
                context.context
            )?;
        }
    }
    Ok(match (reply.contexts.is_empty(), reply.report.is_complete()) {
        (false, _) => Exit::Done,
        (true, true) => Exit::Negative,
        (true, false) => Exit::Incomplete,
    })
}
