//! Code search. A hit names a blob, and has no text.

use serde::{Deserialize, Serialize};

use super::query::{Search, queries};
use super::run::{Found, Hit, Searches, strictest_then_loosest};
use super::scope::path_qualifiers;
use crate::github::link::is_sha;
use crate::github::repository::{Readable, Repository, Visibility};
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::RequestContext;
use crate::text::Filter;
use crate::text::role::Role;

#[derive(Debug, Clone)]
pub struct CodeHit {
    pub repository: Readable,
    pub path: String,
    /// The blob's.
    pub sha: String,
    html_url: String,
}

#[derive(Serialize, Deserialize)]
struct Item {
    repository: Repository,
    path: String,
    sha: String,
    html_url: String,
}

impl CodeHit {
    /// GitHub gives the commit only inside links.
    pub fn commit(&self) -> Option<&str> {
        let commit = self.html_url.strip_prefix(&self.repository.html_url)?.split('/').nth(2)?;
        is_sha(commit.as_bytes()).then_some(commit)
    }
}

impl Hit for Item {
    const KIND: &'static str = "code";

    fn visibility(&self) -> Visibility {
        self.repository.visibility()
    }
}

impl Searches {
    /// Of a page of `count` hits, those that `filter` allows.
    pub async fn code(
        &self,
        cx: &RequestContext,
        searches: &[Search],
        filter: &Filter,
        count: usize,
    ) -> Result<Found<CodeHit>> {
        if !self.transport.has_token(cx) {
            return Err(Error::new(Code::NotConfigured, "GitHub's code search needs a token; set `GITHUB_TOKEN`"));
        }
        let (searches, unseen) = self.checked(cx, searches).await?;
        let (queries, gaps) = queries(cx, &searches, &path_qualifiers(searches.first().map_or(&[], |it| &it.paths)));
        let is_wanted = |item: &Item| {
            cx.caller.may_see(&item.repository.full_name, item.repository.private) && filter.allows(&item.path)
        };
        let search = |query| async move {
            Ok(self.rest_page::<Item>(cx, &query, count).await?.keep(|item| Some(item).filter(is_wanted)))
        };
        // A changelog holds almost any three words by chance.
        let items = strictest_then_loosest(queries, search, |item| Role::of(&item.path, "") == Role::Source).await?;

        // Being listed is no right to the blob, which another identity may have put in the cache.
        let repos: Vec<_> = items.hits.iter().map(|item| &item.repository).collect();
        let proofs = self.repos.all_readable(cx, &repos).await;
        let mut found = Found { asked: items.asked, ..Found::none([unseen, gaps, items.gaps].concat()) };
        for (Item { repository, path, sha, html_url }, proof) in items.hits.into_iter().zip(proofs) {
            match proof {
                Ok(repository) => found.hits.push(CodeHit { repository, path, sha, html_url }),
                Err(error) => found.gaps.push(Gap::from(&error).in_repo(repository.full_name)),
            }
        }
        Ok(found)
    }
}
