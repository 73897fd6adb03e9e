//! `sluice ask`.

use std::io::{self, IsTerminal, Write};

use serde_json::json;

use super::highlight::Highlighter;
use super::terminal::{self, BOLD, DIM, safe, safe_line};
use super::{Backend, Exit, Setup, Stop};
use crate::github::RepoName;
use crate::jobs::retrieve::{Context, Flat, Place, Reply, Request};

/// Ask one question, here or of a shared service
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice ask 'How is the session cookie signed?' --repo pallets/flask
  sluice ask apply_discount --local . --path '!tests'
  pytest 2>&1 | sluice ask --local .
  sluice ask 'retry with backoff' --language go --json | jq -r '.contexts[].url'

Exit codes: 0 found, 1 nothing matched, 2 bad input, 3 could not look")]
pub struct Args {
    /// A question, a symbol, an error message or a stack trace; read from standard input if absent or -
    query: Vec<String>,
    /// owner/name, owner/name@ref, a GitHub link or 'owner/*'; with neither this nor --local, all of GitHub is searched
    #[arg(long, short, alias = "repos")]
    repo: Vec<String>,
    /// Where to look
    #[arg(long, alias = "sources", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ["code", "issues", "repos", "web"])]
    source: Vec<String>,
    /// Only code that matches a glob, such as src/**, *.py or !tests
    #[arg(long, alias = "paths", value_name = "GLOB")]
    path: Vec<String>,
    /// Only code in this language
    #[arg(long, alias = "languages", value_delimiter = ',')]
    language: Vec<String>,
    /// How many contexts to show [default: 4]
    #[arg(long, short = 'n', value_name = "COUNT")]
    top_n: Option<usize>,
    /// The most tokens in all the contexts together
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// With professional, a model plans the searches and judges the results
    #[arg(long, ignore_case = true, value_parser = ["simple", "professional"], default_value = "simple")]
    mode: String,
    /// Show what each score is made of
    #[arg(long)]
    explain: bool,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let query = terminal::words_or_input("QUERY", &args.query)?;
    let backend = Backend::new(&setup).await?;
    if let [_, .., last] = &args.query[..]
        && args.repo.is_empty()
        && setup.local.is_empty()
        && (RepoName::parse(last.split('@').next().unwrap_or(last)).is_some() || last.contains("github.com/"))
    {
        terminal::note(&format!("searching all of GitHub; to search only {last}, put --repo before it"));
    }
    let folders = setup.local.iter().map(|(name, _)| format!("local:{name}"));
    let repos: Vec<_> = args.repo.iter().cloned().chain(folders).collect();
    backend.index_patterns(&repos).await?;
    let given = json!({
        "query": query,
        "repos": repos,
        "sources": args.source,
        "mode": args.mode,
        "paths": args.path,
        "languages": args.language,
        "top_n": args.top_n,
        "max_tokens": args.max_tokens,
        "explain": args.explain,
    });
    let reply = backend.ask::<Request>("searching", given).await?;
    if args.json {
        terminal::print_json(&reply)?;
    } else {
        show(&query, &reply)?;
    }
    Ok(conclude(&reply))
}

fn conclude(reply: &Reply) -> Exit {
    for (source, fared) in &reply.sources {
        if !fared.projects.is_empty() {
            terminal::note(&safe_line(&format!("{source}: searched first in {}", fared.projects.join(", "))));
        }
        fared.searches.iter().for_each(|it| terminal::note(&safe_line(&format!("{source}: asked GitHub for {it}"))));
    }
    for (part, report) in reply.parts() {
        report.sentences().iter().for_each(|sentence| terminal::note(&safe_line(&format!("{part}: {sentence}"))));
    }
    let exit = Exit::of_search(!reply.contexts.is_empty(), &reply.report);
    if exit == Exit::Negative {
        terminal::note("nothing matched; try other words, or fewer filters");
    }
    exit
}

/// In a pipe there is no margin, so that the lines are the file's own.
fn show(query: &str, reply: &Reply) -> io::Result<()> {
    let (mut out, has_margin) = (anstream::stdout().lock(), io::stdout().is_terminal());
    let highlighter = Highlighter::new(query);
    for (rank, context) in (1..).zip(&reply.contexts) {
        writeln!(out, "{BOLD}[{rank}] {}{BOLD:#}  {DIM}{}{DIM:#}", safe_line(&context.name()), facts(context, reply))?;
        if let Some(url) = context.url() {
            writeln!(out, "{DIM}{}{DIM:#}", safe_line(url))?;
        }
        for copy in context.copies() {
            let place = format!("also in {} {}:{}", origin(copy, reply), copy.path, copy.start_line);
            writeln!(out, "{DIM}{}{DIM:#}", safe_line(&place))?;
        }
        if !context.signals.is_empty() {
            let signals: Vec<_> = context.signals.iter().map(|(name, value)| format!("{name} {value:.2}")).collect();
            writeln!(out, "{DIM}{}{DIM:#}", signals.join(", "))?;
        }
        let (place, width) = (context.place(), context.end_line().map_or(0, |line| line.to_string().len()));
        let lines = highlighter.lines(context.path().unwrap_or_default(), &safe(&context.text));
        for (offset, line) in (0..).zip(lines) {
            if has_margin {
                let number = place.map(|place| (place.start_line + offset).to_string()).unwrap_or_default();
                write!(out, "{DIM}{number:>width$} │{DIM:#} ")?;
            }
            writeln!(out, "{line}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// As it was asked for, so that two versions of one repository can be told apart.
fn origin(place: &Place, reply: &Reply) -> String {
    reply.asked_refs(place).map_or(place.repo.clone(), |refs| format!("{}@{refs}", place.repo))
}

fn facts(context: &Context, reply: &Reply) -> String {
    let origin = context.place().map(|place| origin(place, reply));
    let (score, context) = (context.score, Flat::from(context.clone()));
    let facts = [
        origin.or(context.repo).as_deref().map(safe_line),
        context.source.map(|source| source.to_string()),
        context.state.map(|state| state.word().into()),
        context.cell.map(|cell| format!("cell {cell}")),
        Some(format!("score {score:.2}")),
        context.redacted.then(|| "credential masked".into()),
        context.lossy.then(|| "not UTF-8".into()),
    ];
    facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
