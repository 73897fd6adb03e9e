//! The `pull_request` tool: what a reviewer reads, without the ids, dates and links that only a program needs.

use serde_json::json;

use super::call::ToolCall;
use super::page::{one_line, pinned, quoted};
use super::tools::Tool;
use super::{changes, schema};
use crate::github::pull::{Checks, Interaction};
use crate::jobs::changes::Measure;
use crate::jobs::pull_request::{RelatedCode, Reply, Request};
use crate::report::Result;
use crate::text::Marks;

/// An agent can ask `read_file` for more.
const DEFAULT_CONTEXT_LINES: usize = 3;
const PASSED: [&str; 3] = ["success", "skipped", "neutral"];

pub const TOOL: Tool = Tool {
    name: "pull_request",
    description: "Read a pull request for review: description, diffs (source first), checks, discussion and linked \
        issues. Give `repo` and `number`, or its `url`.",
    schema: || {
        let fields =
            schema::of::<Request>(&["repo", "number", "url", "paths", "context_lines", "related_code", "cursor"]);
        schema::amended(fields, "context_lines", json!({"default": DEFAULT_CONTEXT_LINES}))
    },
    default_tokens: 10_000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let mut request = call.request::<Request>()?;
    if request.job.cursor.is_none() {
        request.job.context_lines.get_or_insert(DEFAULT_CONTEXT_LINES);
    }
    request.job.max_tokens = Some(call.max_tokens);
    request.job.measure = Measure { write, max_chars: call.max_chars };
    call.run(request, |_, reply| Ok(write(&reply))).await
}

fn write(reply: &Reply) -> String {
    let pull = &reply.pr_metadata;
    let mut lines = vec![one_line(&format!("# {} {}", pull.title, pull.url))];
    lines.extend(changes::gaps(&reply.report));
    lines.extend(reply.is_first_page.then(|| summary(reply)).into_iter().flatten());
    lines.extend(sections(reply));
    lines.extend(changes::ending(
        &reply.file_changes,
        &reply.omitted,
        reply.next_cursor.as_deref(),
        TOOL.default_tokens,
    ));
    lines.join("\n")
}

fn summary(Reply { repo, pr_metadata: pull, ci_cd_results: checks, .. }: &Reply) -> Vec<String> {
    let state = if pull.merged_at.is_some() { "merged" } else { &pull.state };
    let (draft, author) = (if pull.draft { " draft" } else { "" }, pull.author.as_deref().unwrap_or("ghost"));
    let size = format!("{} files, +{} -{}", pull.changed_files, pull.additions, pull.deletions);
    let checks = checks.state.as_ref().map(|state| format!(", checks: {state}")).unwrap_or_default();
    let facts = format!("{state}{draft}, by {author}, {} into {}, {size}{checks}", pull.head_branch, pull.base_branch);
    let base = pull.merge_base_sha.as_ref().map_or("not known".into(), |sha| pinned(repo, Some(sha)));
    let head = pinned(repo, Some(&pull.head_sha));
    let mut lines = vec![one_line(&facts), format!("[before: {base}, after: {head}]")];
    lines.extend(prose(pull.description.as_deref().unwrap_or_default(), &pull.marks));
    lines
}

fn sections(reply: &Reply) -> Vec<String> {
    let issues = reply.related_issues.iter().flat_map(|issue| {
        let link = if issue.closes { "closes" } else { "mentions" };
        let heading = one_line(&format!("{link} {}#{} ({})", issue.repo, issue.issue_number, issue.state));
        [heading].into_iter().chain(prose(&issue.issue_content, &issue.marks))
    });
    let commits = reply
        .commits
        .iter()
        .map(|it| one_line(&format!("{:.12} {}", it.sha, it.message.lines().next().unwrap_or_default())));
    let dependencies = reply.dependency_changes.iter().map(|change| {
        let [old, new] = [&change.old_version, &change.new_version].map(|version| version.as_deref().unwrap_or("none"));
        one_line(&format!("{} {old} -> {new} ({})", change.package, change.file_path))
    });
    changes::sections([
        ("Issues", issues.collect()),
        ("Commits", commits.collect()),
        ("Checks", checks(&reply.ci_cd_results)),
        ("Discussion", reply.interactions.iter().flat_map(interaction).collect()),
        ("Dependencies", dependencies.collect()),
        ("Related code", reply.related_code.iter().flat_map(related).collect()),
    ])
}

fn prose(text: &str, marked: &Marks) -> impl Iterator<Item = String> {
    let marks =
        [(marked.redacted, "[a secret is masked]"), (marked.truncated, "[cut; the issue tool gives the whole text]")];
    quoted(text).chain(marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark.to_owned()))
}

/// Only those that need attention are named.
fn checks(checks: &Checks) -> Vec<String> {
    let runs = checks.check_runs.iter().map(|run| (run.conclusion.as_ref().unwrap_or(&run.status), &run.name));
    let statuses = checks.statuses.iter().map(|status| (&status.state, &status.context));
    let (passed, others): (Vec<_>, Vec<_>) =
        runs.chain(statuses).partition(|(state, _)| PASSED.contains(&state.as_str()));
    let count = (!passed.is_empty()).then(|| format!("{} passed or skipped", passed.len()));
    others.into_iter().map(|(state, name)| one_line(&format!("{state}: {name}"))).chain(count).collect()
}

fn interaction(post: &Interaction) -> impl Iterator<Item = String> {
    let place = post.inline.as_ref().map(|inline| {
        let line = inline.line.or(inline.original_line).map(|line| format!(":{line}")).unwrap_or_default();
        format!(" on {}{line}{}", inline.path, if inline.resolved == Some(true) { " (resolved)" } else { "" })
    });
    let about = place.or(post.state.as_ref().map(|state| format!(" ({})", state.to_lowercase()))).unwrap_or_default();
    [one_line(&format!("{}{about}:", post.author.as_deref().unwrap_or("ghost")))]
        .into_iter()
        .chain(prose(&post.content, &post.marks))
}

fn related(code: &RelatedCode) -> impl Iterator<Item = String> {
    let heading =
        format!("{} ({} in {}), named on {} other lines", code.symbol, code.change, code.file_path, code.total);
    let uses = code.usages.iter().chain(&code.tests).map(|it| format!("- {}:{} {}", it.path, it.line, it.text.trim()));
    [heading].into_iter().chain(uses).map(|line| one_line(&line))
}
