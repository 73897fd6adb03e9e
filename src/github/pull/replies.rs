//! A pull request as REST and GraphQL send it.

use serde::{Deserialize, Serialize};

use super::checks::Rollup;
use super::commits::ListedCommit;
use super::conversation::Conversation;
use super::model::Metadata;
use crate::github::thread::{Account, Label, ThreadNode};
use crate::github::transport::{Counted, Nodes};
use crate::text::{Marks, Masked};

#[derive(Serialize, Deserialize)]
pub struct Shared {
    number: u64,
    title: String,
    body: Option<String>,
    user: Option<Account>,
    author_association: Option<String>,
    state: String,
    #[serde(default)]
    draft: bool,
    created_at: Option<String>,
    updated_at: Option<String>,
    merged_at: Option<String>,
    additions: u64,
    deletions: u64,
    changed_files: usize,
    html_url: String,
}

#[derive(Serialize, Deserialize)]
pub struct RestPull {
    #[serde(flatten)]
    pub shared: Shared,
    pub base: Branch,
    pub head: Branch,
    #[serde(default)]
    pub labels: Vec<Label>,
    pub commits: usize,
    pub comments: Option<usize>,
    pub review_comments: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Branch {
    #[serde(rename = "ref")]
    pub name: String,
    pub sha: String,
    pub repo: Option<Fork>,
}

#[derive(Serialize, Deserialize)]
pub struct Fork {
    pub full_name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Data {
    pub repository: Option<InRepository>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InRepository {
    pub pull_request: Option<GraphPull>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GraphPull {
    #[serde(flatten)]
    pub shared: Shared,
    pub base_ref_name: String,
    pub base_ref_oid: String,
    pub head_ref_name: String,
    pub head_ref_oid: String,
    pub head_repository: Option<Fork>,
    pub labels: Option<Nodes<Label>>,
    pub closing_issues_references: Option<Counted<ThreadNode>>,
    pub commits: Counted<ListedCommit>,
    #[serde(flatten)]
    pub conversation: Conversation,
    pub status_check_rollup: Option<Rollup>,
}

impl RestPull {
    pub fn agrees_with(&self, known: &Metadata) -> bool {
        self.head.sha == known.head_sha && known.base_branch == &*self.base.name && self.shared.state == known.state
    }
}

pub fn metadata(shared: Shared, base: Branch, head: Branch, labels: Vec<Label>) -> Metadata {
    let (title, description) =
        (Masked::new(shared.title), shared.body.filter(|body| !body.is_empty()).map(Masked::new));
    Metadata {
        marks: Marks::of(description.iter().chain([&title])),
        number: shared.number,
        title,
        description,
        author: shared.user.as_ref().map(Account::login),
        author_association: shared.author_association,
        state: if shared.state.eq_ignore_ascii_case("open") { "open" } else { "closed" }.into(),
        draft: shared.draft,
        labels: labels.into_iter().map(|label| label.name.into()).collect(),
        created_at: shared.created_at,
        updated_at: shared.updated_at,
        merged_at: shared.merged_at,
        base_branch: base.name.into(),
        head_branch: head.name.into(),
        head_repo: head.repo.map(|fork| fork.full_name),
        base_sha: base.sha,
        head_sha: head.sha,
        merge_base_sha: None,
        additions: shared.additions,
        deletions: shared.deletions,
        changed_files: shared.changed_files,
        url: shared.html_url,
    }
}
