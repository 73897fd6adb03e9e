//! `sluice repos`.

use std::io::{self, Write};
use std::sync::Arc;

use serde_json::json;

use super::terminal::{self, DIM};
use super::{Backend, Exit, Setup, Stop, backend, progress};
use crate::api::Client;
use crate::catalog::State;
use crate::jobs::repos::{Item, Reply, Request};
use crate::jobs::{Services, submit};
use crate::report::{Error, Result};
use crate::runtime::Progress;

/// Index the watched repositories, and show the state of each
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice repos --config sluice.toml
  sluice repos --repo 'acme/*' --repo '!acme/legacy'

Exits 0 if none has failed, 1 if there are none, and 3 if one has failed or the list is not whole.")]
pub struct Args {
    /// Only those with this in their name or description
    contains: Option<String>,
    /// What to watch in place of the `repos` setting: a repository, a pattern or an exclusion; repeat it for more
    #[arg(short, long, value_name = "REPO")]
    repo: Vec<String>,
    /// Print the reply of GET /v1/repos, with all of its pages
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let reply = match Backend::new(&setup).await? {
        Backend::Here(services) => index(&services, &args.repo, args.contains.clone()).await?,
        Backend::Shared(client, _) if args.repo.is_empty() => all_pages(&client, args.contains.clone()).await?,
        Backend::Shared(..) => {
            return Err(Error::invalid("a shared service watches its own `repos`; leave --repo out").into());
        }
    };
    if args.json { terminal::print_json(&reply) } else { print(&reply.repos) }?;
    terminal::note_gaps(&reply.report);
    Ok(if !reply.report.is_complete() || reply.repos.iter().any(|item| item.state == State::Failed) {
        Exit::Incomplete
    } else if reply.repos.is_empty() {
        terminal::note(match args.contains {
            Some(_) => "none has that in its name or description",
            None => "there are none; name them in the `repos` setting, or with --repo 'acme/*'",
        });
        Exit::Negative
    } else {
        Exit::Done
    })
}

async fn index(services: &Arc<Services>, repos: &[String], contains: Option<String>) -> Result<Reply, Stop> {
    if !repos.is_empty() {
        if services.index.is_shared() {
            let detail = "--repo would delete every other repository from the index at `index.url`; leave it out";
            return Err(Error::invalid(detail).into());
        }
        services.watcher.select(repos)?;
    }
    progress::until_indexed(services).await;
    Ok(submit(services, backend::call(services, Request { contains, cursor: None, is_unpaged: true })).await?)
}

async fn all_pages(client: &Client, contains: Option<String>) -> Result<Reply> {
    let page = async |cursor: Option<String>| {
        client.post::<Reply>("/v1/repos", &json!({"contains": contains, "cursor": cursor}), Progress::default()).await
    };
    let mut whole = page(None).await?;
    while whole.next_cursor.is_some() {
        let Reply { report, repos, next_cursor, .. } = page(whole.next_cursor).await?;
        whole.repos.extend(repos);
        (whole.report, whole.next_cursor) = (whole.report.with(report.gaps), next_cursor);
    }
    Ok(whole)
}

fn print(repos: &[Item]) -> io::Result<()> {
    let (mut out, width) = (anstream::stdout().lock(), repos.iter().map(|item| item.repo.len()).max().unwrap_or(0));
    for Item { repo, state, commit, files, threads, detail, .. } in repos {
        let counts =
            [(files, "files"), (threads, "threads")].map(|(count, of)| count.map(|count| format!("{count} {of}")));
        let commit = commit.as_ref().map(|commit| format!("{commit:.7}"));
        let facts: Vec<_> = [commit].into_iter().chain(counts).chain([detail.clone()]).flatten().collect();
        let (repo, facts) = (terminal::safe_line(repo), terminal::safe_line(&facts.join(", ")));
        writeln!(out, "{repo:width$}  {state:8}  {DIM}{facts}{DIM:#}")?;
    }
    Ok(())
}
