//! An issue with its conversation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::wanted_thread;
use crate::github::{self, Thread};
use crate::jobs::{Job, Services};
use crate::report::{Report, Result};
use crate::runtime::{RequestContext, Usage};
use crate::text::Masked;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = IssueRequest, examples(json!({"repo": "pallets/flask", "number": 5000})))]
pub struct Request {
    pub repo: Option<String>,
    #[schema(minimum = 1)]
    pub number: Option<u64>,
    /// A GitHub link to the issue, in place of `repo` and `number`.
    pub url: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = IssueReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub number: u64,
    #[schema(value_type = String)]
    pub title: Masked,
    pub state: String,
    #[schema(value_type = Vec<String>)]
    pub labels: Vec<Masked>,
    #[serde(flatten)]
    pub post: Post,
    /// Oldest first.
    pub comments: Vec<Post>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Post {
    /// Null for a deleted account.
    pub author: Option<String>,
    pub created_at: String,
    pub url: String,
    #[schema(value_type = String)]
    pub body: Masked,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

impl Job for Request {
    const NAME: &'static str = "issue";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let (repo, number) = wanted_thread(&services.catalog, "issue", self.repos(), self.number)?;
        let github = &services.github;
        let mut thread = github.threads.get(cx, &github.repos.get(cx, &repo).await?, number).await?;
        let gaps = github.threads.add_comments(&cx.impatient().leaving_time_to_reply(), &mut thread).await;
        let reply = services.cpu.run(cx, || Reply::new(thread, Report::OK.with(gaps))).await?;
        Ok(Reply { usage: cx.usage(), ..reply })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

impl Reply {
    fn new(thread: Thread, report: Report) -> Self {
        let (title, mut post) = (Masked::new(thread.title), Post::from(thread.opening));
        post.redacted |= title.is_redacted();
        Self {
            report,
            repo: thread.repo,
            number: thread.number,
            title,
            state: if thread.is_open { "open" } else { "closed" }.into(),
            labels: thread.labels.into_iter().map(Masked::new).collect(),
            post,
            comments: thread.comments.into_iter().map(Post::from).collect(),
            usage: Usage::default(),
        }
    }
}

impl From<github::Post> for Post {
    fn from(github::Post { author, created_at, url, body }: github::Post) -> Self {
        let body = Masked::new(body);
        Self { author, created_at, url, redacted: body.is_redacted(), body }
    }
}
