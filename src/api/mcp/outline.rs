//! The `outline` tool: signatures with their lines, by file.

use super::call::ToolCall;
use super::page::pinned;
use super::schema;
use super::tools::Tool;
use crate::jobs::outline::Request;
use crate::report::Result;

/// For the heading, and what a page keeps back.
const FRAME_TOKENS: usize = 150;

pub const TOOL: Tool = Tool {
    name: "outline",
    description: "List the signatures and line ranges in a file, folder or repository; the most used, if not all fit.",
    schema: || schema::of::<Request>(&["repo", "path"]),
    default_tokens: 2000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let mut request = call.request::<Request>()?;
    (request.job.max_tokens, request.job.is_for_text) = (Some(call.max_tokens - FRAME_TOKENS), true);
    call.run(request, |mut page, reply| {
        page.line(&format!("# {}", pinned(&reply.repo, reply.commit.as_deref())));
        page.gap("outline", &reply.report);
        let lines = reply.lines();
        let unshown = lines[page.fill(&lines)..].iter().filter(|line| !line.starts_with('#')).count();
        Ok(match reply.omitted + unshown {
            0 => page.finish(),
            omitted => page.close(&format!("{omitted} more definitions")),
        })
    })
    .await
}
