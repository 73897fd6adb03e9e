//! `sluice compare`.

use std::io::{self, Write};

use serde_json::json;

use super::changes::{self, show_file};
use super::terminal::{self, BOLD, lines, safe_line, section};
use super::{Backend, Exit, Setup, Stop};
use crate::jobs::compare::{ApiChange, Reply, Request};

/// Show what changed between two commits: the public interface, the changelog, the commits and the diffs
#[derive(clap::Args)]
pub struct Args {
    /// owner/name, or a link to a comparison or a commit
    repo: String,
    /// A tag, branch or commit, or BASE..HEAD
    base: Option<String>,
    /// [default: the default branch]
    head: Option<String>,
    /// Only these files: a path, or a glob such as src/** or !tests
    #[arg(long = "path", value_name = "GLOB")]
    paths: Vec<String>,
    /// Unchanged lines around each change [default: 3]
    #[arg(long, short = 'U', value_name = "LINES")]
    context_lines: Option<usize>,
    /// Keep the reply, as JSON, within this many tokens
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// Go on where the last reply ended
    #[arg(long)]
    cursor: Option<String>,
    /// Print only the patch, for `git apply`
    #[arg(long, conflicts_with = "json")]
    diff: bool,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let Args { repo, base, head, paths, context_lines, max_tokens, cursor, diff, json } = args;
    let given = json!({
        "repo": repo, "base": base, "head": head, "paths": paths,
        "context_lines": context_lines, "max_tokens": max_tokens, "cursor": cursor,
    });
    let reply = Backend::new(&setup).await?.ask::<Request>("comparing", given).await?;
    let mut gaps = Vec::new();
    if json {
        terminal::print_json(&reply)?;
    } else if diff {
        gaps = changes::print_patch(&reply.file_changes)?;
    } else {
        show(&mut anstream::stdout().lock(), &reply)?;
    }
    reply.caution().iter().for_each(|caution| terminal::note(caution));
    Ok(changes::end(gaps, &reply.report, &reply.omitted, reply.next_cursor.as_deref()))
}

fn show(out: &mut impl Write, reply: &Reply) -> io::Result<()> {
    let Reply { repo, base, head, changed_files, .. } = reply;
    lines(out, BOLD, "", &format!("{repo}: {base:.12} to {head:.12}, {changed_files} files differ"))?;
    section(out, "Interface", reply.api_changes.iter().flat_map(ApiChange::lines), |line| safe_line(&line))?;
    let cut = if reply.marks.truncated { " [cut; its diff has the rest]" } else { "" };
    section(out, "Changelog", &reply.changelog, |text| format!("{text}{cut}"))?;
    section(out, "Commits", &reply.commits, |commit| commit.to_string())?;
    reply.file_changes.iter().try_for_each(|file| show_file(out, file))
}
