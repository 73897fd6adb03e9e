//! The access check, and the way from a ref to a commit.

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::reference::valid_ref;
use super::{GitHub, RepoName, Request, Target};
use crate::error::{Code, Error, Result};
use crate::job::Job;

/// Each slash in a link's ref costs one call to rule out.
const MOST_REF_SEGMENTS: usize = 6;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// A repository that GitHub has shown to the asking identity.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub id: u64,
    pub full_name: String,
    pub private: bool,
    pub html_url: String,
}

/// Where a link points.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    pub commit: String,
    /// Empty for the root.
    pub path: String,
}

impl Repository {
    /// A permanent link to a file, or to some of its lines.
    pub fn file_url(&self, commit: &str, path: &str, lines: Option<(u32, u32)>) -> String {
        let anchor = match lines {
            Some((first, last)) => format!("#L{first}-L{last}"),
            None => String::new(),
        };
        format!("{}/blob/{commit}/{}{anchor}", self.html_url, utf8_percent_encode(path, IN_PATH))
    }
}

impl GitHub {
    /// The access check. A repository that the caller may not see gets exactly the error of one that does not exist.
    pub async fn repository(&self, job: &Job, name: &RepoName) -> Result<Repository> {
        let missing = || Error::not_found(format!("the repository {name} does not exist, or you may not see it"));
        if !job.caller.may_see(name.as_str(), false) {
            return Err(missing());
        }
        let request = Request::rest(["repos"].into_iter().chain(name.as_str().split('/'))).marks_privacy();
        let found = self.json::<Repository>(job, request).await;
        match &found {
            Ok(repo) if !repo.private => self.seen_public.insert(repo.full_name.to_lowercase(), repo.clone()),
            Ok(repo) => self.seen_public.invalidate(&repo.full_name.to_lowercase()),
            Err(error) if error.code == Code::NotFound => self.seen_public.invalidate(name.as_str()),
            Err(_) => {}
        }
        match found {
            Ok(repo) if job.caller.may_see(&repo.full_name, repo.private) => Ok(repo),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Err(missing()),
        }
    }

    /// What stands in for the access check while GitHub cannot be asked.
    pub fn last_seen_public(&self, job: &Job, name: &RepoName) -> Option<Repository> {
        self.seen_public.get(name.as_str()).filter(|repo| job.caller.may_see(&repo.full_name, false))
    }

    pub async fn resolve(&self, job: &Job, repo: &Repository, target: &Target) -> Result<Revision> {
        let root = |commit| Revision { commit, path: String::new() };
        let segments = match target {
            Target::DefaultBranch | Target::Issue(_) => return self.commit(job, repo, "HEAD").await.map(root),
            Target::Ref(name) => return self.commit(job, repo, name).await.map(root),
            Target::Pull(number) => return self.commit(job, repo, &format!("refs/pull/{number}/head")).await.map(root),
            Target::RefAndPath { segments, .. } => segments,
        };
        // Git allows no branch `a/b` beside a branch `a`, so the first ref that exists is the one.
        let shortest = if segments[0] == "refs" { 3 } else { 1 };
        for length in shortest..=segments.len().min(MOST_REF_SEGMENTS) {
            match self.commit(job, repo, &segments[..length].join("/")).await {
                Ok(commit) => return Ok(Revision { commit, path: segments[length..].join("/") }),
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Err(Error::not_found(format!(
            "`{}` starts with no branch, tag or commit of {}",
            segments.join("/"),
            repo.full_name
        )))
    }

    async fn commit(&self, job: &Job, repo: &Repository, git_ref: &str) -> Result<String> {
        let missing = || Error::not_found(format!("{} has no branch, tag or commit `{git_ref}`", repo.full_name));
        let path = ["commits"].into_iter().chain(valid_ref(git_ref).ok_or_else(missing)?.split('/'));
        let read = |body: Bytes| is_sha(body.trim_ascii()).then(|| body.slice_ref(body.trim_ascii()));
        let request = Request { accept: "application/vnd.github.sha", read, ..Request::under(repo, path) };
        let request = if is_sha(git_ref.as_bytes()) { request.immutable(repo) } else { request };
        match self.bytes(job, request).await {
            Ok(sha) => Ok(String::from_utf8_lossy(&sha).into()),
            Err(error) => Err(match error.code {
                Code::NotFound | Code::InvalidRequest => missing(),
                Code::Conflict => Error::not_found(format!("{} has no commits yet", repo.full_name)),
                _ => error,
            }),
        }
    }
}

pub(super) fn is_sha(text: &[u8]) -> bool {
    text.len() == 40 && text.iter().all(u8::is_ascii_hexdigit)
}
