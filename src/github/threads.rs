//! Reads threads by name. Each kind has a permission of its own, so no reply is shared between identities.

use futures::StreamExt;
use serde::{Deserialize, Serialize};

use super::link::RepoName;
use super::repos::Repos;
use super::repository::{Repository, Visibility};
use super::thread::{FIRST_COMMENTS, FRAGMENTS, Post, RestPost, RestThread, Thread, ThreadName, ThreadNode};
use super::transport::{Batch, Completeness, Request, Transport, few_at_once};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::RequestContext;

pub const COMMENTS_A_PAGE: usize = 100;
pub const MAX_COMMENT_PAGES: usize = 10;

#[derive(Clone)]
pub struct Threads {
    transport: Transport,
    repos: Repos,
}

#[derive(Serialize, Deserialize)]
struct InRepository {
    issue: Option<ThreadNode>,
}

impl Threads {
    pub(super) fn new(transport: &Transport, repos: &Repos) -> Self {
        Self { transport: transport.clone(), repos: repos.clone() }
    }

    /// Without its comments. One that was transferred gets an access check where it is now.
    pub async fn get(&self, cx: &RequestContext, repo: &Repository, number: u64) -> Result<Thread> {
        let (asked, visibility) = (repo.full_name.clone(), repo.visibility());
        let is_at_home = move |found: &RestThread| found.home().is_some_and(|home| home.eq_ignore_ascii_case(&asked));
        let judge = {
            let is_at_home = is_at_home.clone();
            move |found: &RestThread| {
                (if is_at_home(found) { visibility } else { Visibility::Private }, Completeness::Whole)
            }
        };
        let thread = async {
            let found = self.transport.judged(cx, Request::under(repo, ["issues", &number.to_string()]), judge).await?;
            if is_at_home(&found) {
                return Ok(found.into_thread(repo.full_name.clone(), visibility));
            }
            let home = found.home().as_deref().and_then(RepoName::parse);
            let home = self.repos.get(cx, &home.ok_or_else(|| Error::upstream("GitHub gave no link to it"))?).await?;
            Ok(found.into_thread(home.full_name.clone(), home.visibility()))
        };
        thread.await.map_err(|error: Error| match error.code {
            Code::NotFound => Error::not_found(format!("{} has no issue {number}", repo.full_name)),
            _ => error,
        })
    }

    /// Reads its comments, and says why if they are not all there.
    pub async fn add_comments(&self, cx: &RequestContext, thread: &mut Thread) -> Vec<Gap> {
        let count = thread.comment_count.div_ceil(COMMENTS_A_PAGE);
        let calls = (1..=count.min(MAX_COMMENT_PAGES)).map(|page| self.comments(cx, thread, page));
        let pages: Vec<_> = few_at_once(calls).collect().await;
        let mut gaps: Vec<_> = pages.iter().filter_map(|page| page.as_ref().err().map(Gap::from)).collect();
        if count > MAX_COMMENT_PAGES {
            let most = MAX_COMMENT_PAGES * COMMENTS_A_PAGE;
            gaps.push(Gap::new(Reason::Truncated, format!("only the first {most} comments are here")));
        }
        thread.comments = pages.into_iter().flatten().flatten().collect();
        gaps
    }

    /// Pages count from 1.
    pub(super) async fn comments(&self, cx: &RequestContext, thread: &Thread, page: usize) -> Result<Vec<Post>> {
        let request = Request::named(&thread.repo, ["issues", &thread.number.to_string(), "comments"]);
        let request = request.visibility(thread.visibility).query("per_page", COMMENTS_A_PAGE).query("page", page);
        Ok(self.transport.json::<Vec<RestPost>>(cx, request).await?.into_iter().map(Post::from).collect())
    }

    /// One result for each name, with the first comments. A thread that the caller may not see is `None`, exactly as one
    /// that does not exist.
    pub(super) async fn several(&self, cx: &RequestContext, names: &[ThreadName]) -> Vec<Result<Option<Thread>>> {
        let graphql = |cx| async move { self.batch(&cx, names).await };
        let answers = self.transport.graphql_or_rest(cx, graphql, |_| async { Ok(vec![None; names.len()]) }).await;
        let answers = match answers {
            Ok(answers) => answers,
            Err(error) => return vec![Err(error); names.len()],
        };
        let reads = answers.into_iter().zip(names).map(|(answer, name)| async move {
            let Some(thread) = answer else {
                return match self.with_first_comments(cx, name).await {
                    Err(error) if error.code == Code::NotFound => Ok(None),
                    found => found.map(Some),
                };
            };
            Ok(thread)
        });
        few_at_once(reads).collect().await
    }

    pub(super) async fn with_first_comments(&self, cx: &RequestContext, name: &ThreadName) -> Result<Thread> {
        let mut thread = self.get(cx, &self.repos.get(cx, &name.repo).await?, name.number).await?;
        if thread.comment_count > 0 {
            thread.comments = self.comments(cx, &thread, 1).await?;
            thread.comments.truncate(FIRST_COMMENTS);
        }
        Ok(thread)
    }

    /// `None` for each that GraphQL failed to answer, and REST may.
    async fn batch(&self, cx: &RequestContext, names: &[ThreadName]) -> Result<Vec<Option<Option<Thread>>>> {
        let mut batch = Batch::new("LinkedIssues", 'i', FRAGMENTS);
        for ThreadName { repo, number } in names {
            let thread = batch.thread(*number, "...Thread");
            batch.repository(repo.as_str(), &format!("issue: {thread}"));
        }
        let visibility = |found: &InRepository| Visibility::of_all(found.issue.iter().map(ThreadNode::visibility));
        let parts = batch.ask(&self.transport, cx, visibility).await?.into_iter();
        let answers = parts.map(|part| match part.data.and_then(|found| found.issue) {
            Some(node) => Some(node.shown_to(cx)),
            None => part.failure.is_none().then_some(None),
        });
        Ok(answers.collect())
    }
}
