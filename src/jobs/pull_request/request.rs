//! What a caller asks for, and the checks on it that need no call to GitHub.

use serde::Deserialize;
use utoipa::ToSchema;

use super::item::Options;
use super::reply::Reply;
use crate::catalog::Reference;
use crate::github::{GitHub, Link, RepoName, Target};
use crate::jobs::changes::{Measure, Position};
use crate::jobs::fields::{filled, one_or_many};
use crate::jobs::paging::Pages;
use crate::report::{Error, Result, within};
use crate::text::Filter;

const DEFAULT_CONTEXT_LINES: usize = 10;
/// GitHub's GraphQL API takes no larger number.
const MAX_NUMBER: u64 = i32::MAX as u64;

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
    pub max_tokens: Option<usize>,
    pub paths: Filter,
    pub measure: Measure<Reply>,
    pub pages: Pages,
    pub position: Position<Options>,
    pub is_first_page: bool,
}

impl Request {
    pub(super) fn check(self, github: &GitHub) -> Result<Asked> {
        let (repo, number) = target(github, self.repo.as_deref(), self.url.as_deref(), self.number)?;
        let head_sha = filled(self.head_sha.as_deref()).map(str::to_lowercase);
        if head_sha
            .as_ref()
            .is_some_and(|sha| !(7..=64).contains(&sha.len()) || !sha.bytes().all(|it| it.is_ascii_hexdigit()))
        {
            return Err(Error::invalid("`head_sha` must be 7 to 64 hexadecimal digits"));
        }
        if self.max_tokens == Some(0) {
            return Err(Error::invalid("`max_tokens` must be more than 0; leave it out for no limit"));
        }
        let pages = Pages::of(("pull_request", repo.to_string(), number, &self.paths));
        let mut position =
            Position::<Options>::read(pages, self.cursor.as_deref(), self.context_lines, DEFAULT_CONTEXT_LINES)?;
        let is_first_page = position.is_first_page();
        position.options.related_code |= self.related_code;
        position.options.commit_files |= self.commit_files;
        let (max_tokens, measure, paths) = (self.max_tokens, self.measure, Filter::new(&self.paths, &[])?);
        Ok(Asked { repo, number, head_sha, max_tokens, paths, measure, pages, position, is_first_page })
    }
}

/// Any of the three may name the pull request, as long as they agree.
pub fn target(github: &GitHub, repo: Option<&str>, url: Option<&str>, number: Option<u64>) -> Result<(RepoName, u64)> {
    let (mut names, mut numbers) = (Vec::new(), Vec::from_iter(number));
    for text in [repo, url].into_iter().filter_map(filled) {
        let Reference::GitHub(Link { repo, target }) = Reference::parse(text, &github.site)?.single()? else {
            return Err(Error::invalid("a local folder has no pull requests"));
        };
        names.push(repo);
        if let Target::Pull(number) | Target::Issue(number) = target {
            numbers.push(number);
        }
    }
    names.dedup();
    numbers.dedup();
    match (&names[..], &numbers[..]) {
        ([name], [number]) => Ok((name.clone(), within("the pull request's `number`", *number, 1..=MAX_NUMBER)?)),
        ([], _) | (_, []) => {
            Err(Error::invalid("name a pull request: give `repo` and `number`, its `url`, or owner/name#12"))
        }
        _ => Err(Error::invalid("`repo`, `number` and `url` name different pull requests; give only one")),
    }
}
