//! `sluice completions`.

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, Exit, Stop};

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  echo 'source <(sluice completions bash)' >> ~/.bashrc
  echo 'source <(sluice completions zsh)' >> ~/.zshrc
  sluice completions fish > ~/.config/fish/completions/sluice.fish")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &Args) -> Result<Exit, Stop> {
    // The generator panics if its reader has gone, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Arguments::command(), "sluice", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Exit::Done)
}
