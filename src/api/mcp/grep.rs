//! The `grep` tool: matches grouped by file.

use super::call::ToolCall;
use super::page::{Page, marks, one_line, origin};
use super::schema;
use super::tools::Tool;
use crate::jobs::read::grep::{Match, Reply, Request};
use crate::report::Result;

const DEFAULT_MATCHES: usize = 50;

pub const TOOL: Tool = Tool {
    name: "grep",
    description: "List every line in a repository, or in owner/*, that holds an exact string or matches a regex. \
        For a name's users, use symbol; for a question, retrieve.",
    schema: || schema::of::<Request>(&["repo", "pattern", "regex", "ignore_case", "paths", "context_lines", "cursor"]),
    default_tokens: 2000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let mut request = call.request::<Request>()?;
    request.job.limit.get_or_insert(DEFAULT_MATCHES);
    let advice = advice_for_none(&request.job);
    call.run(request, move |page, reply| Ok(write(page, &reply, advice))).await
}

fn advice_for_none(request: &Request) -> &'static str {
    if !request.regex && request.pattern.contains(['|', '\\', '*', '^', '$']) {
        "no line matches; the pattern was read literally, so set regex to true if it is one"
    } else {
        "no line matches; try ignore_case, a shorter pattern or fewer paths"
    }
}

fn write(mut page: Page, reply: &Reply, advice_for_none: &str) -> String {
    let link = reply.matches.first().filter(|found| found.repo.is_none()).and_then(|found| found.url.as_deref());
    page.line(&format!("# {}: {} matching lines", origin(&reply.repo, reply.commit.as_deref(), link), reply.total));
    page.gap("search", &reply.report);
    page.left_out(&reply.repo, &reply.left_out);
    let blocks = reply.matches.iter().enumerate().map(|(index, found)| {
        block(index.checked_sub(1).map(|before| &reply.matches[before]), found, reply.matches.get(index + 1))
    });
    let fitted = page.fill(blocks);
    match reply.cursor_after(fitted) {
        Some(cursor) => {
            page.close(&format!("{fitted} shown; narrow with paths, or call again with cursor \"{cursor}\""))
        }
        None if reply.total > 0 => page.finish(),
        None if reply.report.is_complete() => page.close(advice_for_none),
        None => page.close("nothing was found, but not everything was searched"),
    }
}

/// As `grep` prints it: `:` after a match's number and `-` after its neighbours', each line once.
fn block(previous: Option<&Match>, found: &Match, next: Option<&Match>) -> String {
    let is_new = |repo: &&String| previous.is_none_or(|previous| previous.repo.as_ref() != Some(repo));
    // The form of links is given once.
    let link = found.url.as_deref().filter(|_| previous.is_none());
    let repo =
        found.repo.as_ref().filter(is_new).map(|repo| format!("# {}", origin(repo, found.commit.as_deref(), link)));
    let is_beside = |other: &&Match| (&other.repo, &other.path) == (&found.repo, &found.path);
    let [previous, next] = [previous, next].map(|other| other.filter(is_beside));
    let printed = previous.map_or(0, |previous| previous.line + previous.after.len() as u32);
    let has_neighbours = !found.before.is_empty() || !found.after.is_empty();
    let first = found.line - found.before.len() as u32;
    let texts = found.before.iter().chain([&found.text]).chain(&found.after);
    let lines = (first..).zip(texts).filter_map(|(number, text)| {
        // Indentation means something only beside other lines.
        let text = if has_neighbours { text.trim_end() } else { text.trim() };
        if number == found.line {
            return Some(format!("{number}:{text}{}", marks(found.redacted, found.lossy)));
        }
        let is_new = number > found.line || number > printed;
        (is_new && next.is_none_or(|next| number < next.line)).then(|| format!("{number}-{text}"))
    });
    let heading = previous.is_none().then(|| format!("## {}", one_line(&found.path)));
    let is_elsewhere = |name: &&String| previous.is_none_or(|previous| previous.within.as_ref() != Some(name));
    let within = found.within.as_ref().filter(is_elsewhere).map(|name| format!("in {}", one_line(name)));
    let left = (found.within.is_none() && previous.is_some_and(|it| it.within.is_some())).then(|| "at the top".into());
    repo.into_iter().chain(heading).chain(within).chain(left).chain(lines).collect::<Vec<_>>().join("\n")
}
