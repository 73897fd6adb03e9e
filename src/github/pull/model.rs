//! A pull request's parts, under llama-github's names.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::report::{Error, Gap, Outcome, Reason, Report};
use crate::text::{Marks, Masked};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = PullRequestMetadata)]
pub struct Metadata {
    pub number: u64,
    pub title: Masked,
    /// On the first page only.
    pub description: Option<Masked>,
    /// Null for a deleted account, here and everywhere else.
    pub author: Option<String>,
    pub author_association: Option<String>,
    /// `open` or `closed`. A merged pull request is closed, and has `merged_at`.
    pub state: String,
    pub draft: bool,
    pub labels: Vec<Masked>,
    pub created_at: Option<String>,
    pub updated_at: Option<String>,
    pub merged_at: Option<String>,
    pub base_branch: Masked,
    pub head_branch: Masked,
    /// Null once a fork is deleted.
    pub head_repo: Option<String>,
    pub base_sha: String,
    pub head_sha: String,
    /// The commit that the diffs apply to. Null if GitHub could not say.
    pub merge_base_sha: Option<String>,
    pub additions: u64,
    pub deletions: u64,
    pub changed_files: usize,
    pub url: String,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = PullRequestCommit)]
pub struct Commit {
    pub sha: String,
    pub message: Masked,
    pub author: Option<Masked>,
    pub date: Option<String>,
    /// Unless `commit_files` is asked for, null without a token and beyond the first 100 commits.
    pub stats: Option<CommitStats>,
    /// With `commit_files`: the paths it changes, 300 at most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files: Option<Vec<String>>,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize, ToSchema)]
pub struct CommitStats {
    pub additions: u64,
    pub deletions: u64,
    pub total: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = PullRequestChecks)]
pub struct Checks {
    /// `failure`, `pending` or `success`, over both lists. Null if there are no checks, or it is not known.
    pub state: Option<String>,
    pub statuses: Vec<CommitStatus>,
    pub check_runs: Vec<CheckRun>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CommitStatus {
    pub context: Masked,
    pub state: String,
    pub description: Option<Masked>,
    pub target_url: Option<Masked>,
    pub created_at: Option<String>,
    pub updated_at: Option<String>,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CheckRun {
    pub id: Option<u64>,
    pub name: Masked,
    pub status: String,
    pub conclusion: Option<String>,
    pub started_at: Option<String>,
    pub completed_at: Option<String>,
    /// The run's page on GitHub.
    pub details_url: Option<String>,
    pub external_details_url: Option<Masked>,
    pub external_id: Option<Masked>,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Interaction {
    /// `pr_comment`, `review` or `inline_comment`.
    #[serde(rename = "type")]
    pub kind: String,
    pub comment_id: Option<u64>,
    pub author: Option<String>,
    pub author_association: Option<String>,
    pub content: Masked,
    pub created_at: Option<String>,
    /// A review's verdict, such as `APPROVED`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    #[serde(flatten)]
    pub inline: Option<Inline>,
    #[serde(flatten)]
    pub marks: Marks,
}

/// Where an inline comment sits.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = InlineComment)]
pub struct Inline {
    pub path: String,
    /// Null once the line is no longer in the diff.
    pub line: Option<u64>,
    pub original_line: Option<u64>,
    /// `LEFT` for the old text, `RIGHT` for the new.
    pub side: Option<String>,
    pub diff_hunk: Option<Masked>,
    pub review_id: Option<u64>,
    /// The `comment_id` of the comment that opened the thread.
    pub in_reply_to_id: Option<u64>,
    /// Null without a token, and beyond the first 100 threads.
    pub resolved: Option<bool>,
}

/// One part of a pull request, and how much of it could be read.
#[derive(Debug, Clone)]
pub struct Section<T> {
    pub value: T,
    pub report: Report,
}

impl<T> Section<Vec<T>> {
    pub fn failed(error: &Error) -> Self {
        Self { value: Vec::new(), report: Report::failed(error) }
    }

    /// The `gaps` say why the list may not be whole.
    pub fn list(value: Vec<T>, gaps: impl IntoIterator<Item = Gap>) -> Self {
        Self { report: Report::found(!value.is_empty()).with(gaps), value }
    }

    /// The same, for a list that GitHub was asked for.
    pub fn fetched(value: Vec<T>, gaps: impl IntoIterator<Item = Gap>) -> Self {
        Self { report: Self::report(!value.is_empty(), gaps), value }
    }
}

impl<T> Section<T> {
    /// If a call failed and nothing came, it is an error.
    pub fn report(has_items: bool, gaps: impl IntoIterator<Item = Gap>) -> Report {
        let report = Report::found(has_items).with(gaps);
        let has_failed = !has_items && matches!(report.reason, Some(Reason::Failed(_)));
        Report { outcome: if has_failed { Outcome::Error } else { report.outcome }, ..report }
    }

    pub fn with(self, gaps: impl IntoIterator<Item = Gap>) -> Self {
        Self { report: self.report.with(gaps), ..self }
    }
}
