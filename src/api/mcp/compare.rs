//! The `compare` tool: the interface and the changelog first, and then commits and diffs.

use super::call::ToolCall;
use super::page::{one_line, pinned, quoted};
use super::tools::Tool;
use super::{changes, schema};
use crate::jobs::changes::Measure;
use crate::jobs::compare::{ApiChange, Reply, Request};
use crate::report::Result;

pub const TOOL: Tool = Tool {
    name: "compare",
    description: "What changed between two refs: public API, changelog, commits, diffs. \
        `repo` may be a compare or commit link.",
    schema: || schema::of::<Request>(&["repo", "base", "head", "paths", "cursor"]),
    default_tokens: 4000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let mut request = call.request::<Request>()?;
    request.job.max_tokens = Some(call.max_tokens);
    request.job.measure = Measure { write, max_chars: call.max_chars };
    call.run(request, |_, reply| Ok(write(&reply))).await
}

fn write(reply: &Reply) -> String {
    let [base, head] = [&reply.base, &reply.head].map(|sha| pinned(&reply.repo, Some(sha)));
    let mut lines = vec![format!("# {base} to {head}: {} files differ", reply.changed_files)];
    lines.extend(changes::gaps(&reply.report));
    lines.extend(reply.caution().map(|caution| format!("[{caution}]")));
    let cut = (reply.changelog.is_some() && reply.marks.truncated).then(|| "[cut; its diff has the rest]".to_owned());
    lines.extend(changes::sections([
        ("Interface", reply.api_changes.iter().flat_map(ApiChange::lines).map(|line| one_line(&line)).collect()),
        ("Changelog", quoted(reply.changelog.as_deref().unwrap_or_default()).chain(cut).collect()),
        ("Commits", reply.commits.iter().map(|commit| one_line(&commit.to_string())).collect()),
    ]));
    lines.extend(changes::ending(
        &reply.file_changes,
        &reply.omitted,
        reply.next_cursor.as_deref(),
        TOOL.default_tokens,
    ));
    lines.join("\n")
}
