//! Code search. A hit names a blob, and has no text.

use serde::{Deserialize, Serialize};

use super::{Found, Search};
use crate::error::{Code, Error, Result};
use crate::github::repository::is_sha;
use crate::github::{GitHub, Repository};
use crate::job::Job;
use crate::text::role::Role;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CodeHit {
    pub repository: Repository,
    pub path: String,
    /// The blob's.
    pub sha: String,
    html_url: String,
}

impl CodeHit {
    /// GitHub gives the commit only inside links.
    pub fn commit(&self) -> Option<&str> {
        let commit = self.html_url.strip_prefix(&self.repository.html_url)?.split('/').nth(2)?;
        is_sha(commit.as_bytes()).then_some(commit)
    }
}

impl GitHub {
    pub async fn search_code(&self, job: &Job, searches: &[Search], count: usize) -> Result<Found<CodeHit>> {
        if !self.has_token(job) {
            return Err(Error::new(Code::NotConfigured, "GitHub's code search needs a token; set `GITHUB_TOKEN`"));
        }
        let queries = searches.iter().map(|search| search.to_query(job, "")).collect();
        // A changelog holds almost any three words by chance.
        let is_source = |hit: &CodeHit| Role::of(&hit.path, "") == Role::Source;
        let mut found = self.rest_searches(job, "code", queries, count, is_source).await?;
        found.hits.retain(|hit| job.caller.may_see(&hit.repository.full_name, hit.repository.private));
        Ok(found)
    }
}
