//! `sluice pr`.

use std::io::{self, Write};

use serde_json::json;

use super::changes::{self, show_file};
use super::terminal::{self, BOLD, DIM, lines, section};
use super::{Backend, Exit, Setup, Stop};
use crate::jobs::pull_request::{Reply, Request};
use crate::text::Marks;

/// Show a pull request with its diffs, conversation, checks and issues
#[derive(clap::Args)]
pub struct Args {
    /// A link to the pull request, owner/name#12, or owner/name followed by NUMBER
    pull_request: String,
    #[arg(value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    number: Option<u64>,
    /// Unchanged lines around each change [default: 10]
    #[arg(long, short = 'U', value_name = "LINES")]
    context_lines: Option<usize>,
    /// Only these files: a path, or a glob such as src/** or !tests
    #[arg(long, value_name = "GLOB")]
    path: Vec<String>,
    /// Also find where the changed definitions are used and tested
    #[arg(long)]
    related_code: bool,
    /// Also list each commit's files, for a GitHub call each
    #[arg(long, requires = "json")]
    commit_files: bool,
    /// Fail unless this is the head commit
    #[arg(long, value_name = "SHA")]
    head_sha: Option<String>,
    /// Keep the reply, as JSON, within this many tokens
    #[arg(long, value_name = "TOKENS")]
    max_tokens: Option<usize>,
    /// Go on where the last reply ended
    #[arg(long)]
    cursor: Option<String>,
    /// Print only the patch, for `git apply`
    #[arg(long, conflicts_with_all = ["json", "related_code"])]
    diff: bool,
    /// Print the reply as the HTTP API gives it
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let given = json!({
        "url": args.pull_request,
        "number": args.number,
        "context_lines": args.context_lines,
        "related_code": args.related_code,
        "commit_files": args.commit_files,
        "head_sha": args.head_sha,
        "max_tokens": args.max_tokens,
        "cursor": args.cursor,
        "paths": args.path,
    });
    let reply = Backend::new(&setup).await?.ask::<Request>("reading", given).await?;

    let mut gaps = Vec::new();
    if args.json {
        terminal::print_json(&reply)?;
    } else if args.diff {
        gaps = changes::print_patch(&reply.file_changes)?;
    } else {
        show(&mut anstream::stdout().lock(), &reply)?;
    }
    Ok(changes::end(gaps, &reply.report, &reply.omitted, reply.next_cursor.as_deref()))
}

fn show(out: &mut impl Write, reply: &Reply) -> io::Result<()> {
    let pull = &reply.pr_metadata;
    let state = if pull.merged_at.is_some() { "merged" } else { &pull.state };
    lines(out, BOLD, "", &format!("{}#{}: {}", reply.repo, pull.number, pull.title))?;
    let facts = format!(
        "{state}, by {}, {} into {}, +{} -{} in {} files\n{} at {}",
        or_ghost(&pull.author),
        pull.head_branch,
        pull.base_branch,
        pull.additions,
        pull.deletions,
        pull.changed_files,
        pull.url,
        pull.head_sha
    );
    lines(out, DIM, "", &facts)?;
    section(out, "Description", &pull.description, |description| marked(description, pull.marks))?;
    section(out, "Issues", &reply.related_issues, |issue| {
        format!(
            "{}{}#{} ({}) {}",
            if issue.closes { "closes " } else { "" },
            issue.repo,
            issue.issue_number,
            issue.state,
            issue.title
        )
    })?;
    section(out, "Commits", &reply.commits, |commit| {
        format!("{:.7} {}", commit.sha, commit.message.lines().next().unwrap_or_default())
    })?;
    let checks = &reply.ci_cd_results;
    let runs = checks.check_runs.iter().map(|run| (run.conclusion.as_ref().unwrap_or(&run.status), &run.name));
    let statuses = checks.statuses.iter().map(|status| (&status.state, &status.context));
    let each = runs.chain(statuses).map(|(state, name)| format!("{state:<11} {name}"));
    section(out, "Checks", each.chain(checks.state.as_ref().map(|state| format!("{state:<11} overall"))), |line| line)?;
    section(out, "Conversation", &reply.interactions, |post| {
        let line = post
            .inline
            .as_ref()
            .and_then(|inline| inline.line.or(inline.original_line))
            .map_or(String::new(), |line| format!(":{line}"));
        let place = post.inline.as_ref().map(|inline| format!(" on {}{line}", inline.path));
        let about =
            place.or(post.state.as_ref().map(|state| format!(" ({})", state.to_lowercase()))).unwrap_or_default();
        format!("{}{about}: {}", or_ghost(&post.author), marked(&post.content, post.marks).replace('\n', "\n  "))
    })?;
    section(out, "Dependencies", &reply.dependency_changes, |change| {
        let [old, new] = [&change.old_version, &change.new_version].map(|version| version.as_deref().unwrap_or("none"));
        format!("{} {old} -> {new} ({}, {})", change.package, change.file_path, change.group)
    })?;
    section(out, "Configuration", &reply.config_changes, |change| {
        format!("{} ({})", change.file_path, change.change_type)
    })?;
    section(out, "Related code", &reply.related_code, |code| {
        let uses = code.usages.iter().chain(&code.tests).map(|it| format!("\n  {}:{}: {}", it.path, it.line, it.text));
        format!("{} ({} in {}){}", code.symbol, code.change, code.file_path, uses.collect::<String>())
    })?;
    reply.file_changes.iter().try_for_each(|file| show_file(out, file))
}

fn marked(text: &str, marks: Marks) -> String {
    format!("{text}{}", if marks.truncated { " [cut to fit --max-tokens]" } else { "" })
}

fn or_ghost(author: &Option<String>) -> &str {
    author.as_deref().unwrap_or("ghost")
}
