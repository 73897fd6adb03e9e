//! The `symbol` tool: a name's definitions, and then its references by file.

use super::call::ToolCall;
use super::page::{fenced, marks, one_line, origin, pinned};
use super::schema;
use super::tools::Tool;
use crate::jobs::symbol::{Definition, MAX_LIMIT, Reference, Reply, Request};
use crate::report::Result;
use crate::syntax::navigate::Confidence;

/// So many definitions come before the references, and the others after them.
const LEADING_DEFINITIONS: usize = 8;
/// A lone definition is shown with its code, up to this size.
const MAX_CODE_BYTES: usize = 900;

pub const TOOL: Tool = Tool {
    name: "symbol",
    description: "Find where a name is defined and who uses it. Unlike grep it \
        skips comments, strings and other owners' names.",
    schema: || schema::of::<Request>(&["repo", "name", "paths", "cursor"]),
    default_tokens: 2000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let cursor = call.take_cursor()?;
    let mut request = call.request::<Request>()?;
    // The tool pages by its lines.
    request.job.limit.get_or_insert(MAX_LIMIT);
    call.run(request, move |mut page, reply| {
        page.line(&format!(
            "# {}{} definitions, {} references",
            lone_repo(&reply),
            reply.total_definitions,
            reply.total
        ));
        page.gap("search", &reply.report);
        page.paged(&lines(&reply), cursor, ", or narrow with paths or Owner.name")
    })
    .await
}

/// The start of the heading, if everything is in one repository.
fn lone_repo(reply: &Reply) -> String {
    let definitions = reply.definitions.iter().map(|it| (&it.repo, &it.commit, &it.url));
    let mut all = definitions.chain(reply.references.iter().map(|it| (&it.repo, &it.commit, &it.url)));
    let first = all.next().filter(|first| all.all(|other| other.0 == first.0));
    first.map_or(String::new(), |(repo, commit, url)| origin(repo, commit.as_deref(), url.as_deref()) + ": ")
}

fn lines(reply: &Reply) -> Vec<String> {
    let has_many_repos = lone_repo(reply).is_empty();
    let place = |repo: &str, commit: &Option<String>, path: &str| {
        let repo = if has_many_repos { pinned(repo, commit.as_deref()) + " " } else { String::new() };
        repo + &one_line(path)
    };
    let definition = |it: &Definition| {
        let (path, owner) = (place(&it.repo, &it.commit, &it.path), it.parent.as_deref().map(|it| format!(" of {it}")));
        let heading = format!("## {path}:{}-{} {}{}", it.start_line, it.end_line, it.kind, owner.unwrap_or_default());
        let is_whole = reply.total_definitions == 1 && !it.marks.truncated && it.context.len() <= MAX_CODE_BYTES;
        let code = if is_whole { fenced(&it.context) } else { format!("  {}", one_line(&it.signature)) };
        format!("{}{}\n{code}", one_line(&heading), marks(it.marks.redacted, false))
    };
    let (leading, others) = reply.definitions.split_at(reply.definitions.len().min(LEADING_DEFINITIONS));
    let mut lines = Vec::from_iter(leading.iter().map(definition));

    let is_alike = |a: &Reference, b: &Reference| (a.confidence, &a.repo, &a.path) == (b.confidence, &b.repo, &b.path);
    let mut references = Vec::from_iter(&reply.references);
    references.sort_by_cached_key(|it| (reply.references.iter().position(|first| is_alike(first, it)), it.line));
    for group in references.chunk_by(|a, b| is_alike(a, b)) {
        let lead = match group[0].confidence {
            Confidence::High => "used in",
            Confidence::Medium => "probably used in",
            Confidence::Low => "same name in",
        };
        let mut heading = format!("## {lead} {}\n", place(&group[0].repo, &group[0].commit, &group[0].path));
        lines.extend(group.iter().map(|it| {
            let within = it.within.as_deref().map_or(String::new(), |name| format!(" in {name}"));
            let line = one_line(&format!("{}{within}: {}{}", it.line, it.text, marks(it.marks.redacted, false)));
            std::mem::take(&mut heading) + &line
        }));
    }
    lines.extend(others.iter().map(definition));
    if reply.next_cursor.is_some() {
        let more = reply.total - reply.references.len() + reply.total_definitions - reply.definitions.len();
        lines.push(format!("[{more} more are not listed; narrow with paths]"));
    }
    if reply.unrelated > 0 {
        lines.push(format!("[{} lines mean something else by the name; grep lists them too]", reply.unrelated));
    }
    lines
}
