//! The command line: arguments, start-up and exit codes.

mod analyze;
mod ask;
mod backend;
mod changes;
mod check;
mod compare;
mod completions;
mod health;
mod highlight;
mod history;
mod mcp;
mod navigate;
mod pr;
mod progress;
mod repos;
mod score;
mod serve;
mod setup;
mod terminal;

use std::process::ExitCode;

use backend::Backend;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use score::fixes;
use setup::Setup;

use crate::config::SettingsError;
use crate::report::{Code, Error, Report};

const BAD_INPUT: [Code; 4] = [Code::InvalidRequest, Code::NotFound, Code::NotConfigured, Code::Unauthorized];

/// Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines
#[derive(Parser)]
#[command(name = "sluice", version, max_term_width = 110)]
#[command(after_help = "Examples:
  sluice ask 'How is the session cookie signed?' --repo pallets/flask
  sluice serve --local demo=.      then open http://127.0.0.1:8080
  claude mcp add sluice -- sluice mcp")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    setup: Setup,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Ask(ask::Args),
    Symbol(navigate::SymbolArgs),
    Outline(navigate::OutlineArgs),
    Pr(pr::Args),
    History(history::Args),
    Compare(compare::Args),
    Analyze(analyze::Args),
    Repos(repos::Args),
    Mcp(mcp::Args),
    Check(check::Args),
    Health(health::Args),
    Score(score::Args),
    Fixes(fixes::Args),
    Completions(completions::Args),
}

/// How a command ended. Scripts depend on the numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    /// It worked, and the answer is no: nothing matched, or there are findings.
    Negative = 1,
    /// The arguments or the settings are at fault.
    BadInput = 2,
    /// It could not do all that was asked.
    Incomplete = 3,
}

impl Exit {
    /// What a search found stands, though it may have missed more.
    fn of_search(has_found: bool, report: &Report) -> Self {
        match (has_found, report.is_complete()) {
            (true, _) => Self::Done,
            (false, true) => Self::Negative,
            (false, false) => Self::Incomplete,
        }
    }
}

/// What stops a command.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error(transparent)]
    Job(#[from] Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

pub fn main() -> ExitCode {
    let matches = setup::with_paths(Arguments::command()).get_matches();
    let arguments = Arguments::from_arg_matches(&matches).unwrap_or_else(|fault| fault.exit());
    let ended = tokio::runtime::Runtime::new().map_err(Stop::from).and_then(|runtime| {
        let ended = runtime.block_on(run(arguments));
        // A build in progress is disposable, and must not hold up the exit.
        runtime.shutdown_background();
        ended
    });
    ExitCode::from(ended.unwrap_or_else(report) as u8)
}

async fn run(Arguments { command, setup }: Arguments) -> Result<Exit, Stop> {
    let runs_here = matches!(command, Command::Serve(_) | Command::Check(_) | Command::Health(_) | Command::Score(_));
    if runs_here && setup.server.is_some() {
        return Err(SettingsError::value("--server", "this command works on this machine alone").into());
    }
    match command {
        Command::Serve(args) => serve::run(args, setup).await,
        Command::Mcp(args) => mcp::run(args, setup).await,
        Command::Completions(args) => completions::run(&args),
        Command::Analyze(args) => analyze::run(args, setup).await,
        Command::Ask(args) => ask::run(args, setup).await,
        Command::Check(args) => check::run(args, setup).await,
        Command::Health(args) => health::run(args, setup),
        Command::Symbol(args) => navigate::symbol(args, setup).await,
        Command::Outline(args) => navigate::outline(args, setup).await,
        Command::Compare(args) => compare::run(args, setup).await,
        Command::History(args) => history::run(args, setup).await,
        Command::Pr(args) => pr::run(args, setup).await,
        Command::Repos(args) => repos::run(args, setup).await,
        Command::Fixes(args) => fixes::run(&args),
        Command::Score(args) => score::run(args, setup).await,
    }
}

fn report(stop: Stop) -> Exit {
    let exit = match &stop {
        // The reader has all it wants, as `head` does.
        Stop::Io(cause) if cause.kind() == std::io::ErrorKind::BrokenPipe => return Exit::Done,
        Stop::Settings(_) => Exit::BadInput,
        Stop::Job(error) if BAD_INPUT.contains(&error.code) => Exit::BadInput,
        Stop::Job(_) | Stop::Io(_) => Exit::Incomplete,
    };
    eprintln!("error: {}", terminal::safe(&stop.to_string()));
    exit
}
