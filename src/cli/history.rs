//! `sluice history`.

use std::collections::HashSet;
use std::io::{self, Write};

use serde_json::json;

use super::terminal::{self, BOLD, DIM, PLAIN, lines, safe_line};
use super::{Backend, Exit, Setup, Stop};
use crate::jobs::history::{Reply, Request};

/// Show the commits behind a file, some of its lines or a definition, with their pull requests and issues
#[derive(clap::Args)]
pub struct Args {
    /// owner/name, owner/name@ref, local:NAME, or a link to a file or its lines
    repo: String,
    /// A file or folder
    path: Option<String>,
    /// One line, or the first and the last
    #[arg(long, short = 'L', value_name = "N[,M]", value_parser = range)]
    lines: Option<(u32, u32)>,
    /// A name defined in the file, such as Cart.pay
    #[arg(long, short, value_name = "NAME", conflicts_with = "lines")]
    symbol: Option<String>,
    /// How many commits [default: 10]
    #[arg(long, short = 'n')]
    limit: Option<usize>,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let Args { repo, path, lines, symbol, limit, json } = args;
    let (start_line, end_line) = lines.unzip();
    let given = json!({
        "repo": repo, "path": path, "start_line": start_line, "end_line": end_line, "symbol": symbol, "limit": limit,
    });
    let reply = Backend::new(&setup).await?.ask::<Request>("reading", given).await?;
    if json { terminal::print_json(&reply) } else { show(&mut anstream::stdout().lock(), &reply) }?;
    terminal::note_gaps(&reply.report);
    if reply.has_more {
        terminal::note("there are older commits; raise --limit");
    }
    Ok(match (reply.report.is_complete(), reply.commits.is_empty()) {
        (true, false) => Exit::Done,
        (true, true) => Exit::Negative,
        (false, _) => Exit::Incomplete,
    })
}

fn show(out: &mut impl Write, reply: &Reply) -> io::Result<()> {
    lines(out, DIM, "", &safe_line(&format!("{}: {}", reply.repo, reply.subject())))?;
    let mut given = HashSet::new();
    for commit in &reply.commits {
        writeln!(out)?;
        for (nth, (heading, text)) in commit.parts(&reply.repo, &mut given).into_iter().enumerate() {
            let (style, lead) = if nth == 0 { (BOLD, "") } else { (PLAIN, "  ") };
            lines(out, style, lead, &safe_line(&heading))?;
            lines(out, DIM, "    ", text)?;
        }
    }
    Ok(())
}

fn range(text: &str) -> Result<(u32, u32), std::num::ParseIntError> {
    let (first, last) = text.split_once([',', '-', ':']).unwrap_or((text, text));
    Ok((first.trim().parse()?, last.trim().parse()?))
}
