//! What people said on a pull request: comments, reviews and inline threads.

use std::convert::identity;

use serde::{Deserialize, Serialize};

use super::calls::{Calls, Id, MAX_ITEMS, PagedList};
use super::model::{Inline, Interaction, Section};
use crate::github::thread::Account;
use crate::github::transport::{Counted, Nodes, Request};
use crate::report::{Gap, Reason};
use crate::runtime::RequestContext;
use crate::text::content::{is_secret_path, may_be_key};
use crate::text::{Marks, Masked};

/// As much as came with the pull request itself.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Conversation {
    comments: Option<Counted<Post>>,
    reviews: Option<Counted<Post>>,
    review_threads: Option<Counted<Thread>>,
    inline_count: Option<usize>,
}

/// A comment, a review or an inline comment.
#[derive(Clone, Serialize, Deserialize)]
struct Post {
    id: Option<Id>,
    user: Option<Account>,
    author_association: Option<String>,
    body: Option<String>,
    created_at: Option<String>,

    state: Option<String>,
    submitted_at: Option<String>,
    comments: Option<Counted<Post>>,

    path: Option<String>,
    line: Option<u64>,
    original_line: Option<u64>,
    side: Option<String>,
    diff_hunk: Option<String>,
    pull_request_review_id: Option<u64>,
    in_reply_to_id: Option<u64>,
    #[serde(rename = "replyTo")]
    reply_to: Option<Identified>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Identified {
    id: Option<Id>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    is_resolved: bool,
    diff_side: String,
    /// Only the first.
    comments: Nodes<Identified>,
}

/// Oldest first.
pub async fn read(cx: &RequestContext, calls: &Calls, known: &Conversation) -> Section<Vec<Interaction>> {
    let whole = |posts: &Option<Counted<Post>>| Some(posts.as_ref()?.whole()?.to_vec());
    let total = |posts: &Option<Counted<Post>>| Some(posts.as_ref()?.total_count);
    let (comments, reviews, inline) = tokio::join!(
        posts(cx, calls, whole(&known.comments), calls.list("issues", "comments"), "comments", total(&known.comments)),
        posts(cx, calls, whole(&known.reviews), calls.list("pulls", "reviews"), "reviews", total(&known.reviews)),
        posts(cx, calls, known.inline(), calls.list("pulls", "comments"), "inline comments", known.inline_count),
    );
    let lists = [("pr_comment", comments.0), ("review", reviews.0), ("inline_comment", inline.0)];
    let posts = lists.into_iter().flat_map(|(kind, posts)| posts.into_iter().map(move |post| (kind, post)));
    let posts: Vec<_> = posts.filter(|(_, post)| !post.is_draft()).collect();
    let bytes = posts.iter().flat_map(|(_, post)| post.body.iter().chain(&post.diff_hunk)).map(String::len).sum();
    let threads = known.review_threads.clone().map_or_else(Vec::new, |threads| threads.page.nodes);
    let describe = move || {
        let mut all: Vec<_> = posts.into_iter().map(|(kind, post)| post.describe(kind, &threads)).collect();
        all.sort_by_cached_key(|it| (it.created_at.is_none(), it.created_at.clone()));
        all
    };
    let gaps = [comments.1, reviews.1, inline.1, known.threads_gap()].into_iter().flatten();
    let all = calls.transport.compute(cx, bytes, describe).await;
    all.map_or_else(|error| Section::failed(&error), |all| Section::fetched(all, gaps))
}

async fn posts(
    cx: &RequestContext,
    calls: &Calls,
    known: Option<Vec<Post>>,
    request: Request,
    noun: &'static str,
    total: Option<usize>,
) -> (Vec<Post>, Option<Gap>) {
    match known {
        Some(posts) => (posts, None),
        None => calls.pages(cx, PagedList { request, noun, total, most: MAX_ITEMS }, identity::<Vec<Post>>).await,
    }
}

impl Conversation {
    /// REST only counts them, which still spares the call for an empty list.
    pub fn counted(comments: Option<usize>, inline_count: Option<usize>) -> Self {
        let comments = comments.map(|total_count| Counted { total_count, page: Nodes { nodes: Vec::new() } });
        Self { comments, reviews: None, review_threads: None, inline_count }
    }

    fn threads_gap(&self) -> Option<Gap> {
        let threads = self.review_threads.as_ref().filter(|threads| threads.whole().is_none())?;
        let (known, total) = (threads.page.nodes.len(), threads.total_count);
        Some(Gap::new(Reason::ListCapped, format!("`resolved` is known for only {known} of {total} threads")))
    }

    /// Every inline comment belongs to a review.
    fn inline(&self) -> Option<Vec<Post>> {
        let mut posts = Vec::new();
        for review in self.reviews.as_ref()?.whole()?.iter().filter(|review| !review.is_draft()) {
            let pull_request_review_id = number(&review.id);
            let comments = review.comments.as_ref()?.whole()?.iter();
            posts.extend(comments.map(|comment| Post { pull_request_review_id, ..comment.clone() }));
        }
        Some(posts)
    }
}

impl Post {
    fn describe(self, kind: &'static str, threads: &[Thread]) -> Interaction {
        let comment_id = number(&self.id);
        let in_reply_to_id = self.in_reply_to_id.or_else(|| number(&self.reply_to?.id));
        // An inline comment quotes its file, which may be a secret one.
        let is_secret =
            self.diff_hunk.is_some() && self.path.iter().any(|path| is_secret_path(path) || may_be_key(path));
        let diff_hunk = self.diff_hunk.filter(|_| !is_secret).map(Masked::hunks);
        let content = Masked::new(self.body.unwrap_or_default());
        let redacted = is_secret || diff_hunk.iter().chain([&content]).any(Masked::is_redacted);
        let inline = self.path.map(|path| {
            let opens_it = |first: &Identified| number(&first.id) == in_reply_to_id.or(comment_id);
            let thread = threads.iter().find(|thread| thread.comments.nodes.iter().any(opens_it));
            Inline {
                path,
                line: self.line,
                original_line: self.original_line,
                side: self.side.or_else(|| Some(thread?.diff_side.clone())),
                diff_hunk,
                review_id: self.pull_request_review_id,
                in_reply_to_id,
                resolved: thread.map(|thread| thread.is_resolved),
            }
        });
        Interaction {
            kind: kind.into(),
            comment_id,
            author: self.user.as_ref().map(Account::login),
            author_association: self.author_association,
            content,
            created_at: self.submitted_at.or(self.created_at),
            state: self.state,
            inline,
            marks: Marks { redacted, truncated: false },
        }
    }

    /// GitHub shows an unsent review to its author, who may be the service's own identity.
    fn is_draft(&self) -> bool {
        self.state.as_deref() == Some("PENDING")
    }
}

fn number(id: &Option<Id>) -> Option<u64> {
    id.as_ref()?.number()
}
