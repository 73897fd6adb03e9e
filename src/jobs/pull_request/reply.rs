//! What a caller gets for a pull request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::github::pull::{Checks, Commit, Interaction, Metadata};
use crate::jobs::changes::{FileChange, Omitted};
use crate::report::Report;
use crate::runtime::Usage;
use crate::syntax::manifests::DependencyChange;
use crate::text::{Marks, Masked};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = PullRequestReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub pr_metadata: Metadata,
    pub related_issues: Vec<RelatedIssue>,
    pub commits: Vec<Commit>,
    /// Source first, then tests, settings and docs, and last lockfiles and generated or vendored files.
    pub file_changes: Vec<FileChange>,
    pub ci_cd_results: Checks,
    /// The conversation, reviews and inline comments, oldest first.
    pub interactions: Vec<Interaction>,
    pub dependency_changes: Vec<DependencyChange>,
    pub config_changes: Vec<ConfigChange>,
    pub related_code: Vec<RelatedCode>,
    /// What `max_tokens` kept out of this page.
    pub omitted: Vec<Omitted>,
    pub next_cursor: Option<String>,
    /// How each of the fields above went.
    pub sections: BTreeMap<String, Report>,
    pub usage: Usage,
    #[serde(skip)]
    pub is_first_page: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RelatedIssue {
    pub repo: String,
    pub issue_number: u64,
    /// `issue` or `pull_request`.
    pub kind: String,
    pub title: Masked,
    pub state: String,
    pub url: String,
    /// Merging the pull request is meant to close it.
    pub closes: bool,
    /// The title, the body and the first comments, as one text.
    pub issue_content: Masked,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ConfigChange {
    pub file_path: String,
    pub change_type: String,
    /// How the file starts at the head. Null if it is removed, withheld or was not read.
    pub content: Option<Masked>,
    #[serde(flatten)]
    pub marks: Marks,
}

/// Where a changed definition's name appears at the head, outside the definition.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RelatedCode {
    pub symbol: String,
    /// The definition that encloses it.
    pub parent: Option<String>,
    /// Where it is defined.
    pub file_path: String,
    /// `added`, `removed` or `changed`.
    pub change: String,
    pub usages: Vec<Use>,
    pub tests: Vec<Use>,
    /// How many lines were found, of which the lists hold the first few.
    pub total: usize,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = RelatedCodeUse)]
pub struct Use {
    pub path: String,
    pub line: u32,
    pub text: Masked,
    /// The definition that the line is in.
    pub within: Option<String>,
    pub url: Option<String>,
    #[serde(flatten)]
    pub marks: Marks,
}
