//! The `history` tool: each commit with the reasons for it.

use std::collections::HashSet;

use super::call::ToolCall;
use super::page::{Page, one_line, pinned, quoted};
use super::schema;
use super::tools::Tool;
use crate::jobs::history::{Reply, Request};
use crate::report::Result;

pub const TOOL: Tool = Tool {
    name: "history",
    description: "Why code is as it is: the commits, pull requests and issues behind a path, lines or a symbol.",
    schema: || schema::of::<Request>(&["repo", "path", "start_line", "end_line", "symbol", "limit"]),
    default_tokens: 3000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let request = call.request::<Request>()?;
    call.run(request, |page, reply| Ok(write(page, &reply))).await
}

fn write(mut page: Page, reply: &Reply) -> String {
    page.line(&one_line(&format!("# {}: {}", pinned(&reply.repo, reply.commit.as_deref()), reply.subject())));
    page.gap("history", &reply.report);
    if reply.commit.is_some() && !reply.commits.is_empty() {
        page.remark("for a commit's diff, give it to compare as head; for what came before it, ask at repo@SHA^");
    }
    let mut given = HashSet::new();
    let commits = reply.commits.iter().map(|commit| {
        let parts = commit.parts(&reply.repo, &mut given).into_iter();
        let lines = parts.flat_map(|(heading, text)| [one_line(&heading)].into_iter().chain(quoted(text)));
        format!("## {}", Vec::from_iter(lines).join("\n"))
    });
    match reply.commits.len() - page.fill(commits) {
        0 if reply.has_more => page.close("there are older commits: raise limit"),
        0 => page.finish(),
        more => page.close(&format!("{more} older commits did not fit: raise max_tokens")),
    }
}
