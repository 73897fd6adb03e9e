//! The `issue` tool.

use super::call::ToolCall;
use super::page::{marks, one_line, quoted};
use super::schema;
use super::tools::Tool;
use crate::jobs::read::issue::{Post, Request};
use crate::report::Result;

pub const TOOL: Tool = Tool {
    name: "issue",
    description: "Read one GitHub issue with its comments. Give `repo` and `number`, or its `url`. To search issues, \
        use retrieve.",
    schema: || schema::of::<Request>(&["repo", "number", "url", "cursor"]),
    default_tokens: 4000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let (cursor, request) = (call.take_cursor()?, call.request::<Request>()?);
    call.run(request, move |mut page, reply| {
        let facts = [reply.state, format!("{} comments", reply.comments.len())]
            .into_iter()
            .chain(reply.labels.into_iter().map(String::from));
        let facts = facts.collect::<Vec<_>>().join(", ");
        page.line(&one_line(&format!("# {} ({facts}) {}", reply.title, reply.post.url)));
        page.gap("comments", &reply.report);
        page.paged(&[&reply.post].into_iter().chain(&reply.comments).flat_map(lines).collect::<Vec<_>>(), cursor, "")
    })
    .await
}

fn lines(post: &Post) -> impl Iterator<Item = String> {
    let author = post.author.as_deref().unwrap_or("ghost");
    [format!("## {author}, {:.10}{}", post.created_at, marks(post.redacted, false))]
        .into_iter()
        .chain(quoted(&post.body))
}
