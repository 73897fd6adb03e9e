//! The `answer` tool: the answer and where it came from, without the contexts' text.

use super::call::ToolCall;
use super::page::{one_line, pinned, quoted};
use super::schema;
use super::tools::Tool;
use crate::jobs::answer::Request;
use crate::jobs::retrieve::{Context, Place};
use crate::report::Result;

pub const TOOL: Tool = Tool {
    name: "answer",
    description: "Have Sluice's own model answer a question from retrieved code and issues, with citations. \
        Slower and shorter than retrieve.",
    schema: || schema::of::<Request>(&["query", "repos"]),
    default_tokens: 2500,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let request = call.request::<Request>()?;
    call.run(request, |mut page, reply| {
        page.gap("answer", &reply.report);
        // First, so that a cut answer keeps its sources.
        let sources = reply.citations.iter().map(|it| one_line(&source(it.number, &reply.contexts[it.number - 1])));
        // A repository can dictate an answer, so none of its lines may pass for a source or a remark.
        let lines: Vec<_> = quoted(&reply.answer).collect();
        Ok(match reply.citations.len() + lines.len() - page.fill(sources) - page.fill(&lines) {
            0 => page.finish(),
            more => page.close(&format!("{more} more lines did not fit; call again with a larger max_tokens")),
        })
    })
    .await
}

fn source(number: usize, context: &Context) -> String {
    let place = match (context.url(), context.place()) {
        (Some(url), _) => url.into(),
        (None, Some(place)) => format!("{} in {}", context.name(), place.repo),
        (None, None) => context.label().into(),
    };
    let copy = |it: &Place| format!(", also {} {}:{}", pinned(&it.repo, it.commit.as_deref()), it.path, it.start_line);
    format!("Source {number}: {place}{}", context.copies().iter().map(copy).collect::<String>())
}
