//! The `issue` tool.

use serde_json::{Value, json};

use super::page::{marks, one_line, quoted};
use super::tools::{Call, Tool};
use crate::error::Result;
use crate::read::issue::{Post, issue};

pub const TOOL: Tool = Tool {
    name: "issue",
    description: "Read one GitHub issue with its comments. Give `repo` and `number`, or its `url`. To search issues, \
        use retrieve.",
    fields,
    required: &[],
    default_tokens: 4000,
    run: |call| Box::pin(run(call)),
};

fn fields() -> Value {
    json!({
        "repo": {"type": "string", "description": "owner/name"},
        "number": {"type": "integer"},
        "url": {"type": "string"},
        "cursor": {"type": "string"},
    })
}

async fn run(mut call: Call<'_>) -> Result<String> {
    let cursor = call.arguments.take_cursor()?;
    let reply = issue(call.services, call.job, call.arguments.request()?).await?;
    call.write(move |mut page| {
        let facts = [reply.state, format!("{} comments", reply.comments.len())].into_iter().chain(reply.labels);
        page.line(&one_line(&format!(
            "# {} ({}) {}",
            reply.title,
            facts.collect::<Vec<_>>().join(", "),
            reply.post.url
        )));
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
