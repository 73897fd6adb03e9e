//! What a caller asks for, and the checks on it that need no call to GitHub.

use serde::Deserialize;
use utoipa::ToSchema;

use super::reply::Reply;
use crate::github::RepoName;
use crate::jobs::changes::{Measure, Paging};
use crate::jobs::fields::{filled, filter, one_or_many};
use crate::jobs::read::wanted_thread;
use crate::jobs::{Job, Services};
use crate::report::{Error, Result};
use crate::runtime::RequestContext;
use crate::text::Filter;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PullRequestRequest, examples(json!({"repo": "pallets/flask", "number": 5812, "max_tokens": 8000})))]
pub struct Request {
    pub repo: Option<String>,
    #[schema(minimum = 1)]
    pub number: Option<u64>,
    /// A GitHub link to the pull request, or `owner/name#12`, in place of `repo` and `number`.
    pub url: Option<String>,
    /// The head commit that the caller expects, whole or its first seven or more digits. If GitHub has another head,
    /// the reply is a 409.
    pub head_sha: Option<String>,
    #[schema(default = 10, maximum = 100_000)]
    pub context_lines: Option<usize>,
    /// Bounds the whole reply, as JSON.
    #[schema(minimum = 1)]
    pub max_tokens: Option<usize>,
    /// The last reply's `next_cursor`.
    pub cursor: Option<String>,
    /// Also finds where the changed definitions are used and tested. It downloads the repository at the head.
    #[serde(default)]
    pub related_code: bool,
    /// Also lists each commit's files. It costs a GitHub call for each commit.
    #[serde(default)]
    pub commit_files: bool,
    /// Only these files: whole paths, or globs such as `src/**`, `*.py` or `!tests`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    #[serde(skip)]
    pub measure: Measure<Reply>,
}

/// A request that has passed its checks.
pub struct Asked {
    pub repo: RepoName,
    pub number: u64,
    /// In lower case.
    pub head_sha: Option<String>,
    pub paths: Filter,
    pub paging: Paging<Reply>,
}

impl Request {
    pub(super) async fn check(self, services: &Services, cx: &RequestContext) -> Result<Asked> {
        let (repo, number) = wanted_thread(&services.catalog, "pull request", self.repos(), self.number)?;
        let head_sha = filled(self.head_sha.as_deref()).map(str::to_lowercase);
        let is_sha = |sha: &str| (7..=64).contains(&sha.len()) && sha.bytes().all(|it| it.is_ascii_hexdigit());
        if !head_sha.as_deref().is_none_or(is_sha) {
            return Err(Error::invalid("`head_sha` must be 7 to 64 hexadecimal digits"));
        }
        let request = (Self::NAME, repo.to_string(), number, &self.paths);
        let mut paging =
            Paging::new(request, self.cursor.as_deref(), self.context_lines, self.max_tokens, self.measure)?;
        paging.position.options.related_code |= self.related_code;
        paging.position.options.commit_files |= self.commit_files;
        Ok(Asked { repo, number, head_sha, paths: filter(&services.cpu, cx, self.paths).await?, paging })
    }
}
