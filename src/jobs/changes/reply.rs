//! A changed file as a caller gets it, and what a page leaves out.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::report::{Gap, Reason, Report};
use crate::syntax::diff::Analysis;
use crate::text::Masked;

pub const FILE_CHANGES: &str = "file_changes";
pub const NEXT_PAGE: &str = "next_page";
pub const TOO_LARGE: &str = "too_large";

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FileChange {
    pub file_path: String,
    /// For a renamed or copied file.
    pub previous_path: Option<String>,
    /// `added`, `removed`, `modified`, `renamed`, `copied` or `changed`.
    pub change_type: String,
    /// `ok` for a whole diff as it was asked for. Otherwise it says what is different, or why there is none.
    #[serde(flatten)]
    pub report: Report,
    /// A whole git patch, from the base to the head. For a pull request, that is its merge base.
    pub diff: Option<Masked>,
    pub language: Option<String>,
    pub additions: usize,
    pub deletions: usize,
    pub changes: usize,
    #[serde(flatten)]
    pub analysis: Analysis,
    /// Everything that the file imports at the head.
    pub related_modules: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
    /// A credential is masked, or the file is withheld. The diff does not apply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// Bytes that are not UTF-8 became U+FFFD, or the text was decoded. The diff does not apply.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    /// `UTF-16LE` or `UTF-16BE`, if either version of the file is in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// The file's earlier hunks were on the page before.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub continued: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Omitted {
    pub section: String,
    /// `next_page`: `next_cursor` fetches it. `too_large`: no page of this size can hold it, so raise `max_tokens`.
    pub reason: String,
    pub count: usize,
    /// The files, as many as there is room to name. Each can be asked for alone, through the request's `paths`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    /// For a file that is too large: a `max_tokens` that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub needs_tokens: Option<usize>,
}

impl Omitted {
    pub(super) fn new(section: &str, reason: &str, count: usize, paths: Vec<String>) -> Self {
        Self { section: section.into(), reason: reason.into(), count, paths, needs_tokens: None }
    }
}

/// A sentence for each thing that a page is missing, other than what its `omitted` lists.
pub fn missing(report: &Report) -> impl Iterator<Item = String> {
    report.gaps.iter().filter(|gap| gap.reason != Reason::MaxTokens).map(Gap::to_string)
}
