//! `sluice fixes`: a suite from a git repository's history. A fix's message is the question, and the lines that it changed
//! are the answer, in the commit before it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde::Serialize;

use super::suite::Lines;
use crate::cli::{Exit, Stop, terminal};
use crate::report::{Error, Result};
use crate::text::Masked;
use crate::text::role::Role;

/// How far back fixes are looked for.
const MAX_COMMITS: &str = "5000";
/// A larger change is not about one place.
const MAX_FILES: usize = 3;
const MAX_LINES: u32 = 60;

static FIX: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(fix|bug|crash|regression|panic|leak)"));
static CHORE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)\b(typos?|spelling|lint|warnings?|docs?|comments?|revert|bump|ci|style)\b"));
/// Trailers, and the numbers of issues.
static NOISE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?im)^([\w-]+-(by|url|id)|refs?|fixes|closes):.*$| ?\(#\d+\)|#\d+"));

/// Make a suite for `sluice score` from the fixes in a clone's history
#[derive(clap::Args)]
pub struct Args {
    /// The name by which `sluice score` will ask for the repository
    #[arg(value_name = "OWNER/NAME")]
    repo: String,
    /// A clone of it
    #[arg(default_value = ".")]
    clone: PathBuf,
    /// How many fixes to take, the newest first
    #[arg(long, default_value_t = 40)]
    cases: usize,
    /// Pass over a fix whose message has fewer words
    #[arg(long, value_name = "WORDS", default_value_t = 30)]
    min_words: usize,
    /// Start from this commit, so that the suite stays the same
    #[arg(long, value_name = "REF", default_value = "HEAD")]
    from: String,
}

#[derive(Serialize)]
struct Fix<'a> {
    id: String,
    repo: &'a str,
    commit: &'a str,
    query: Masked,
    relevant: Vec<String>,
    lines: Vec<Lines>,
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

pub fn run(Args { repo, clone, cases, min_words, from }: &Args) -> Result<Exit, Stop> {
    let options = ["log", "-z", "--no-merges", "--min-parents=1", "--no-show-signature", "--format=%H %P %B", "-n"];
    let (log, mut made) = (git(clone, &[&options[..], &[MAX_COMMITS, "--end-of-options", from, "--"]].concat())?, 0);
    for entry in log.split('\0') {
        let [commit, parent, message] = entry.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let (query, subject) = (NOISE.replace_all(message, ""), message.lines().next().unwrap_or_default());
        if made == *cases {
            break;
        } else if !FIX.is_match(message) || CHORE.is_match(subject) || query.split_whitespace().count() < *min_words {
            continue;
        }
        let diff = git(clone, &["diff-tree", "-p", "-U0", "--diff-filter=M", "--no-prefix", parent, commit])?;
        let lines = changed_lines(&diff);
        let mut relevant: Vec<_> = lines.iter().map(|(path, ..)| path.clone()).collect();
        relevant.dedup();
        let changed: u32 = lines.iter().map(|(_, first, last)| last - first + 1).sum();
        if (1..=MAX_FILES).contains(&relevant.len()) && changed <= MAX_LINES {
            let (id, query) = (format!("{repo}@{commit:.12}"), query.trim().into());
            let fix = Fix { id, repo, commit: parent, query, relevant, lines };
            writeln!(std::io::stdout(), "{}", serde_json::json!(fix))?;
            made += 1;
        }
    }
    if made < *cases {
        terminal::note(&format!("{made} fixes were found; a lower `--min-words` or a deeper clone may give more"));
    }
    Ok(if made == 0 { Exit::Negative } else { Exit::Done })
}

/// The lines of source files that a diff with no context removes, or adds lines after.
fn changed_lines(diff: &str) -> Vec<Lines> {
    let of_file = |file: &str| {
        let path = file.lines().find_map(|line| line.strip_prefix("--- "))?.trim_end_matches('\t');
        let hunk = |line: &str| {
            let old = line.strip_prefix("@@ -")?.split(' ').next()?;
            let (first, count) = old.split_once(',').unwrap_or((old, "1"));
            let (first, count) = (first.parse::<u32>().ok()?.max(1), count.parse::<u32>().ok()?.max(1));
            Some((path.to_owned(), first, first + count - 1))
        };
        (Role::of(path, "") == Role::Source).then(|| file.lines().filter_map(hunk).collect::<Vec<_>>())
    };
    diff.split("\ndiff --git ").filter_map(of_file).flatten().collect()
}

fn git(clone: &Path, arguments: &[&str]) -> Result<String> {
    let ended = Command::new("git").arg("-C").arg(clone).args(["-c", "core.quotePath=false"]).args(arguments).output();
    let ended = ended.map_err(|cause| Error::invalid(format!("cannot run `git`: {cause}")))?;
    if !ended.status.success() {
        return Err(Error::invalid(String::from_utf8_lossy(&ended.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&ended.stdout).into())
}
