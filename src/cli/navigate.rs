//! `sluice symbol` and `sluice outline`.

use std::io::{self, Write};

use serde_json::json;

use super::terminal::{self, BOLD, DIM, safe_line};
use super::{Backend, Exit, Setup, Stop};
use crate::jobs::{outline, symbol};
use crate::report::Error;
use crate::syntax::navigate::Confidence;

/// Show where a name is defined and used
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice symbol pallets/flask Flask.make_response
  sluice symbol --local . apply_discount --path '!tests'")]
pub struct SymbolArgs {
    /// A repository, unless --local names a folder; then a name such as pay, Cart.pay or Cart::pay
    #[arg(value_name = "[REPO] NAME", required = true, num_args = 1..=2)]
    words: Vec<String>,
    /// owner/name, owner/name@ref or a GitHub link, in place of REPO
    #[arg(long, short)]
    repo: Option<String>,
    /// Only code that matches a glob, such as src/** or !tests
    #[arg(long, alias = "paths", value_name = "GLOB")]
    path: Vec<String>,
    /// How many references to show [default: 50]
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Go on where the last reply ended
    #[arg(long)]
    cursor: Option<String>,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

/// List the definitions in a file, a folder or a repository
#[derive(clap::Args)]
#[command(after_help = "Examples:
  sluice outline pallets/flask src/flask/json
  sluice outline --local . --max-tokens 8000")]
pub struct OutlineArgs {
    /// A repository, unless --local names a folder; then a file or folder in it
    #[arg(value_name = "[REPO] PATH", num_args = 0..=2)]
    words: Vec<String>,
    /// owner/name, owner/name@ref or a GitHub link, in place of REPO
    #[arg(long, short)]
    repo: Option<String>,
    /// Keep the reply, as JSON, within this many tokens [default: 2000]
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn symbol(args: SymbolArgs, setup: Setup) -> Result<Exit, Stop> {
    let SymbolArgs { words, repo, path: paths, limit, cursor, json } = args;
    let (repo, name) = repo_and_rest(repo, words, &setup)?;
    let name = name.ok_or_else(|| Error::invalid("give a repository and a name, or --local and a name"))?;
    let backend = Backend::new(&setup).await?;
    backend.index_patterns(std::slice::from_ref(&repo)).await?;
    let given = json!({"repo": repo, "name": name, "paths": paths, "limit": limit, "cursor": cursor});
    let reply = backend.ask::<symbol::Request>("searching", given).await?;
    if json { terminal::print_json(&reply) } else { show_symbol(&reply) }?;
    if let Some(cursor) = &reply.next_cursor {
        terminal::note(&format!("there are {} references; raise --limit, or add --cursor {cursor}", reply.total));
    }
    terminal::note_gaps(&reply.report);
    Ok(Exit::of_search(reply.total + reply.total_definitions > 0, &reply.report))
}

pub async fn outline(args: OutlineArgs, setup: Setup) -> Result<Exit, Stop> {
    let (repo, path) = repo_and_rest(args.repo, args.words, &setup)?;
    let given = json!({"repo": repo, "path": path, "max_tokens": args.max_tokens});
    let reply = Backend::new(&setup).await?.ask::<outline::Request>("reading", given).await?;
    if args.json { terminal::print_json(&reply) } else { show_outline(&reply) }?;
    terminal::note_gaps(&reply.report);
    Ok(Exit::of_search(!reply.files.is_empty(), &reply.report))
}

/// The repository is `--repo`, the one folder of `--local`, or the first word.
fn repo_and_rest(flag: Option<String>, words: Vec<String>, setup: &Setup) -> Result<(String, Option<String>), Error> {
    let folder = match setup.local.as_slice() {
        [(name, _)] if words.len() < 2 && !words.iter().any(|it| it.starts_with("local:")) => {
            Some(format!("local:{name}"))
        }
        _ => None,
    };
    let mut words = flag.or(folder).into_iter().chain(words);
    match (words.next(), words.next(), words.next()) {
        (Some(repo), rest, None) => Ok((repo, rest)),
        _ => Err(Error::invalid("give one repository, such as pallets/flask, or one folder with --local")),
    }
}

/// As `grep -n` prints, so that editors can jump to each line.
fn show_symbol(reply: &symbol::Reply) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    let mut repos = reply.definitions.iter().map(|it| &it.repo).chain(reply.references.iter().map(|it| &it.repo));
    let has_many = repos.next().is_some_and(|first| repos.any(|other| other != first));
    let place = |repo: &str, path: &str| safe_line(&if has_many { format!("{repo}/{path}") } else { path.into() });
    for it in &reply.definitions {
        let (path, signature) = (place(&it.repo, &it.path), safe_line(&it.signature));
        let owner = it.parent.as_deref().map_or(String::new(), |name| format!(" of {}", safe_line(name)));
        writeln!(out, "{BOLD}{path}:{}: {signature}{BOLD:#}  {DIM}({}{owner}){DIM:#}", it.start_line, it.kind)?;
    }
    for it in &reply.references {
        let doubt = match it.confidence {
            Confidence::High => "use",
            Confidence::Medium => "probable use",
            Confidence::Low => "same name",
        };
        let within = it.within.as_deref().map_or(String::new(), |name| format!(" in {}", safe_line(name)));
        let (path, text) = (place(&it.repo, &it.path), safe_line(&it.text.replace('\t', " ")));
        writeln!(out, "{path}:{}: {text}  {DIM}({doubt}{within}){DIM:#}", it.line)?;
    }
    Ok(())
}

fn show_outline(reply: &outline::Reply) -> io::Result<()> {
    let mut out = anstream::stdout().lock();
    reply.lines().iter().try_for_each(|line| match line.strip_prefix("## ") {
        Some(path) => writeln!(out, "{BOLD}{}{BOLD:#}", safe_line(path)),
        None => writeln!(out, "  {}", safe_line(line)),
    })
}
