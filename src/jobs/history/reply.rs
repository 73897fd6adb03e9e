//! What a caller gets for a history.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::excerpt::excerpt;
use super::found::Found;
use crate::catalog::Origin;
use crate::github::{self, Behind, Opening};
use crate::report::Report;
use crate::runtime::{Stop, Usage};
use crate::text::{Marks, Masked, terms};

const MAX_SUBJECT_BYTES: usize = 300;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = HistoryReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    /// Null for a local folder.
    pub commit: Option<String>,
    pub path: String,
    /// The first and last of each run of lines that it is about. It is empty for a whole file.
    pub lines: Vec<[u32; 2]>,
    /// Those of them that a local folder has changed since its last commit.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub uncommitted: Vec<[u32; 2]>,
    /// Newest first.
    pub commits: Vec<Explained>,
    /// There are older ones, past `limit`.
    pub has_more: bool,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = CommitSummary)]
pub struct Commit {
    pub sha: String,
    /// When it was committed.
    pub date: String,
    pub subject: Masked,
    #[serde(flatten)]
    pub marks: Marks,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = HistoryCommit)]
pub struct Explained {
    #[serde(flatten)]
    pub commit: Commit,
    pub url: Option<String>,
    /// The part of the rest of its message that gives the reason.
    pub excerpt: Option<Masked>,
    /// Those of the lines that it wrote last.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lines: Vec<[u32; 2]>,
    pub pull_request: Option<Thread>,
    /// Those that its pull request closes, and those that its message names.
    pub issues: Vec<Thread>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = HistoryThread)]
pub struct Thread {
    pub repo: String,
    pub number: u64,
    pub title: Masked,
    pub url: String,
    /// The part of its text that gives the reason.
    pub excerpt: Option<Masked>,
    #[serde(flatten)]
    pub marks: Marks,
}

impl Reply {
    pub(super) fn of(found: Found, usage: Usage, stop: &Stop) -> Option<Self> {
        let Found { origin, path, report, commits, behind, has_more, lines, uncommitted, code } = found;
        let code_terms = terms::of(&code);
        let about: HashSet<_> = code_terms.split_whitespace().collect();
        let thread = |opening: Opening| {
            let (title, excerpt) =
                (Masked::new(&opening.title), excerpt(opening.body.as_deref().unwrap_or_default(), &about));
            let marks = Marks::of(excerpt.iter().chain([&title]));
            Thread { repo: opening.repo().into(), number: opening.number, title, url: opening.url, excerpt, marks }
        };
        let explain = |((found, lines), Behind { pull_request, issues, .. }): ((github::Commit, _), _)| {
            let mut commit = (!stop.is_due()).then(|| Commit::from(&found))?;
            let excerpt = excerpt(found.message.trim_start().split_once('\n').unwrap_or_default().1, &about);
            commit.marks.redacted |= excerpt.iter().any(Masked::is_redacted);
            let url = match &origin {
                Origin::GitHub { repo, .. } => Some(format!("{}/commit/{}", repo.html_url, commit.sha)),
                Origin::Local(_) => None,
            };
            let (pull_request, issues) = (pull_request.map(thread), issues.into_iter().map(thread).collect());
            Some(Explained { commit, url, excerpt, lines, pull_request, issues })
        };
        let behind = behind.into_iter().chain(std::iter::repeat_with(Behind::default));
        let commits = commits.into_iter().zip(behind).map(explain).collect::<Option<_>>()?;
        let (repo, commit) = (origin.name(), origin.commit());
        Some(Self { report, repo, commit, path, lines, uncommitted, commits, has_more, usage })
    }

    /// For people: the path, with the lines.
    pub fn subject(&self) -> String {
        let uncommitted = Some(&self.uncommitted).filter(|it| !it.is_empty());
        let uncommitted = uncommitted.map(|it| format!(", of which not committed:{}", runs(it))).unwrap_or_default();
        format!("{}{}{uncommitted}", if self.path.is_empty() { "." } else { &self.path }, runs(&self.lines))
    }
}

impl From<&github::Commit> for Commit {
    fn from(commit: &github::Commit) -> Self {
        let whole = Masked::new(commit.message.trim_start().lines().next().unwrap_or_default());
        let marks = Marks { redacted: whole.is_redacted(), truncated: whole.len() > MAX_SUBJECT_BYTES };
        Self {
            sha: commit.sha.clone(),
            date: commit.date.to_string(),
            subject: whole.truncated(MAX_SUBJECT_BYTES),
            marks,
        }
    }
}

/// For people.
impl std::fmt::Display for Commit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:.12} {:.10} {}", self.sha, self.date, self.subject)
    }
}

impl Explained {
    /// For people: a heading for the commit and for each thread, with its excerpt unless that has been given already.
    pub fn parts<'a>(&'a self, repo: &str, given: &mut HashSet<&'a str>) -> Vec<(String, &'a str)> {
        let threads =
            self.pull_request.iter().map(|it| ("pull request", it)).chain(self.issues.iter().map(|it| ("issue", it)));
        let threads = threads.map(|(kind, it)| {
            let home = if it.repo == repo { "" } else { &it.repo };
            (format!("{kind} {home}#{}: {}", it.number, it.title), &it.excerpt)
        });
        let all = [(format!("{}{}", self.commit, runs(&self.lines)), &self.excerpt)].into_iter().chain(threads);
        all.map(|(heading, text)| (heading, text.as_deref().filter(|text| given.insert(text)).unwrap_or_default()))
            .collect()
    }
}

fn runs(lines: &[[u32; 2]]) -> String {
    let run = |&[first, last]: &[u32; 2]| if first == last { first.to_string() } else { format!("{first}-{last}") };
    if lines.is_empty() {
        String::new()
    } else {
        format!(" (lines {})", Vec::from_iter(lines.iter().map(run)).join(", "))
    }
}
