//! The `list_repos` tool: a line for each repository, with what it is for.

use super::call::ToolCall;
use super::page::one_line;
use super::schema;
use super::tools::Tool;
use crate::catalog::State;
use crate::jobs::repos::{Item, Request};
use crate::report::Result;

const MAX_DESCRIPTION_CHARS: usize = 120;

pub const TOOL: Tool = Tool {
    name: "list_repos",
    description: "List the repositories that are kept indexed, which owner/* searches at once, and local folders.",
    schema: || schema::of::<Request>(&["contains", "cursor"]),
    default_tokens: 1500,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let cursor = call.take_cursor()?;
    let mut request = call.request::<Request>()?;
    request.job.is_unpaged = true;
    call.run(request, move |mut page, reply| {
        page.line(&format!("# {} repositories", reply.repos.len()));
        page.gap("list", &reply.report);
        if reply.repos.is_empty() {
            page.remark("any repository on GitHub can still be named, as owner/name");
        }
        page.paged(&Vec::from_iter(reply.repos.iter().map(line)), cursor, ", or narrow it with contains")
    })
    .await
}

fn line(Item { repo, description, state, reason, .. }: &Item) -> String {
    let note = match (state, reason) {
        (State::Ready, None) => String::new(),
        (State::Ready, Some(reason)) => format!(" ({reason})"),
        (_, None) => format!(" ({state})"),
        (_, Some(reason)) => format!(" ({state}: {reason})"),
    };
    let about = description.as_ref().map(|text| format!(": {text:.MAX_DESCRIPTION_CHARS$}")).unwrap_or_default();
    one_line(&format!("{repo}{note}{about}"))
}
