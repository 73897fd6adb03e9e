//! Commits: those of a file or its lines, those between two others, and the threads that led to them.

mod of_path;
mod threads;

use jiff::Timestamp;
pub use of_path::{Blamed, Depth, PathHistory};
use serde::{Deserialize, Serialize};
pub use threads::{Behind, Opening};

use super::repos::Repos;
use super::repository::Readable;
use super::transport::{Request, Transport};
use crate::report::Result;
use crate::runtime::RequestContext;

pub struct Commits {
    transport: Transport,
    repos: Repos,
}

/// Its message is as it was written, and not yet masked.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Commit {
    pub sha: String,
    /// When it was committed.
    pub date: Timestamp,
    pub message: String,
}

/// How a head stands to a base.
pub struct Between {
    /// The newest of those that only the head has, newest first. GitHub gives 250.
    pub commits: Vec<Commit>,
    pub ahead_by: usize,
    pub behind_by: usize,
}

#[derive(Serialize, Deserialize)]
struct RestCommit {
    sha: String,
    commit: GitCommit,
}

#[derive(Serialize, Deserialize)]
struct GitCommit {
    message: String,
    committer: Option<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    date: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Compared {
    ahead_by: usize,
    behind_by: usize,
    commits: Vec<RestCommit>,
}

impl Commits {
    pub(super) fn new(transport: &Transport, repos: &Repos) -> Self {
        Self { transport: transport.clone(), repos: repos.clone() }
    }

    /// Both are SHAs. It is `NotFound` if they have no ancestor in common.
    pub async fn between(&self, cx: &RequestContext, repo: &Readable, base: &str, head: &str) -> Result<Between> {
        let request = Request::under(repo, ["compare", &format!("{base}...{head}")]).immutable(repo);
        let Compared { ahead_by, behind_by, commits } = self.transport.json(cx, request).await?;
        Ok(Between { commits: commits.into_iter().rev().map(Commit::from).collect(), ahead_by, behind_by })
    }
}

impl From<RestCommit> for Commit {
    fn from(RestCommit { sha, commit }: RestCommit) -> Self {
        Self { sha, date: commit.committer.map_or(Timestamp::UNIX_EPOCH, |it| it.date), message: commit.message }
    }
}
