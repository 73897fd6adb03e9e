//! An issue, a pull request or a discussion, with its comments, whichever way GitHub sent it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::link::RepoName;
use super::repository::{Home, Visibility};
use super::transport::Counted;
use crate::runtime::RequestContext;

/// Defines `...Thread`, which a [`ThreadNode`] reads.
pub const FRAGMENTS: &str = include_str!("thread.graphql");
/// As many as the fragments ask for.
pub const FIRST_COMMENTS: usize = 20;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ThreadName {
    pub repo: RepoName,
    pub number: u64,
}

/// Its text is as people wrote it, and not yet masked.
#[derive(Debug, Clone)]
pub struct Thread {
    pub repo: String,
    pub number: u64,
    pub kind: ThreadKind,
    pub title: String,
    pub is_open: bool,
    /// Only REST brings them.
    pub labels: Vec<String>,
    /// Its `url` is the thread's.
    pub opening: Post,
    /// Oldest first. They are all there if there are `comment_count`.
    pub comments: Vec<Post>,
    pub comment_count: usize,
    pub(super) visibility: Visibility,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ThreadKind {
    Issue,
    PullRequest,
    Discussion,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    Open,
    Closed,
    Merged,
}

#[derive(Debug, Clone)]
pub struct Post {
    /// `None` for a deleted account.
    pub author: Option<String>,
    pub created_at: String,
    pub url: String,
    pub body: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    login: String,
    #[serde(rename = "__typename")]
    kind: Option<String>,
}

/// A thread from GraphQL.
#[derive(Serialize, Deserialize)]
pub struct ThreadNode {
    #[serde(rename = "__typename")]
    kind: ThreadKind,
    number: u64,
    title: String,
    closed: bool,
    #[serde(flatten)]
    opening: PostNode,
    repository: Home,
    comments: Counted<PostNode>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PostNode {
    author: Option<Account>,
    created_at: String,
    url: String,
    body: Option<String>,
}

/// A thread from REST, which only counts its comments.
#[derive(Serialize, Deserialize)]
pub struct RestThread {
    number: u64,
    title: String,
    state: String,
    #[serde(default)]
    labels: Vec<Label>,
    comments: usize,
    #[serde(flatten)]
    opening: RestPost,
}

#[derive(Serialize, Deserialize)]
pub struct RestPost {
    user: Option<Account>,
    created_at: String,
    html_url: String,
    body: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub name: String,
}

impl ThreadKind {
    pub const ALL: [Self; 3] = [Self::Issue, Self::PullRequest, Self::Discussion];
}

impl ThreadState {
    pub fn of(is_open: bool) -> Self {
        if is_open { Self::Open } else { Self::Closed }
    }

    pub fn word(self) -> &'static str {
        ["open", "closed", "merged"][self as usize]
    }
}

impl ThreadName {
    pub fn new(repo: &str, number: u64) -> Option<Self> {
        Some(Self { repo: RepoName::parse(repo)?, number })
    }
}

impl Thread {
    pub fn name(&self) -> Option<ThreadName> {
        ThreadName::new(&self.repo, self.number)
    }

    pub fn url(&self) -> &str {
        &self.opening.url
    }

    pub fn posts(&self) -> impl Iterator<Item = &Post> {
        [&self.opening].into_iter().chain(&self.comments)
    }

    /// The title and every post, as one page.
    pub fn text(&self) -> String {
        [&*self.title].into_iter().chain(self.posts().map(|post| &*post.body)).collect::<Vec<_>>().join("\n\n")
    }
}

impl Account {
    /// As REST spells it. GraphQL leaves a bot's suffix off.
    pub fn login(&self) -> String {
        format!("{}{}", self.login, if self.kind.as_deref() == Some("Bot") { "[bot]" } else { "" })
    }
}

impl ThreadNode {
    pub fn visibility(&self) -> Visibility {
        Visibility::of(self.repository.is_private)
    }

    /// `None` if the caller may not see its repository.
    pub fn shown_to(self, cx: &RequestContext) -> Option<Thread> {
        cx.caller.may_see(&self.repository.name_with_owner, self.repository.is_private).then(|| Thread {
            visibility: self.visibility(),
            repo: self.repository.name_with_owner,
            number: self.number,
            kind: self.kind,
            title: self.title,
            is_open: !self.closed,
            labels: Vec::new(),
            opening: self.opening.into(),
            comments: self.comments.page.nodes.into_iter().map(Post::from).collect(),
            comment_count: self.comments.total_count,
        })
    }
}

impl RestThread {
    /// The repository that has it now, as its link spells it.
    pub fn home(&self) -> Option<String> {
        let mut segments = self.opening.html_url.rsplit('/').skip(2);
        let (name, owner) = (segments.next()?, segments.next()?);
        Some(format!("{owner}/{name}"))
    }

    /// For a thread whose repository the caller may see.
    pub fn into_thread(self, repo: String, visibility: Visibility) -> Thread {
        let is_pull_request = self.opening.html_url.rsplit('/').nth(1) == Some("pull");
        Thread {
            repo,
            number: self.number,
            kind: if is_pull_request { ThreadKind::PullRequest } else { ThreadKind::Issue },
            title: self.title,
            is_open: self.state == "open",
            labels: self.labels.into_iter().map(|label| label.name).collect(),
            opening: self.opening.into(),
            comments: Vec::new(),
            comment_count: self.comments,
            visibility,
        }
    }
}

impl From<PostNode> for Post {
    fn from(PostNode { author, created_at, url, body }: PostNode) -> Self {
        Self { author: author.as_ref().map(Account::login), created_at, url, body: body.unwrap_or_default() }
    }
}

impl From<RestPost> for Post {
    fn from(RestPost { user, created_at, html_url, body }: RestPost) -> Self {
        PostNode { author: user, created_at, url: html_url, body }.into()
    }
}
