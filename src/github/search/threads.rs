//! Issue search: one GraphQL call brings the issues and their first comments.

use std::collections::HashSet;

use futures::future::join_all;

use super::comments::Match;
use super::query::{Query, Search, queries};
use super::run::{Found, Hit, Page, Searches, add_search, strictest_then_loosest};
use crate::github::link::RepoName;
use crate::github::repository::Visibility;
use crate::github::thread::{FRAGMENTS, RestThread, Thread, ThreadNode};
use crate::github::transport::{Batch, Bucket};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::RequestContext;

const HITS_A_SEARCH: usize = 8;
const MIN_HITS_A_PLACE: usize = 3;
/// GraphQL cannot be told to read `repo:a repo:b` as either, so there each place is a search of its own. More places
/// than this would be too slow for one query, and go to REST, which can be told.
const MAX_PLACES_IN_GRAPHQL: usize = 6;

impl Searches {
    /// Each thread has its first comments, and those later ones that hold a word of the search, as far as
    /// `spare_calls` reach.
    pub async fn issues(&self, cx: &RequestContext, searches: &[Search], spare_calls: usize) -> Result<Found<Thread>> {
        let (searches, unseen) = self.checked(cx, searches).await?;
        let named = searches.first().map_or(&[][..], |search| &search.repos);
        let (barred, others): (Vec<_>, Vec<_>) =
            named.iter().cloned().partition(|it| self.transport.is_barred_from(cx, it));
        let queries_in = |repos: &[String], is_anonymous| {
            let searches: Vec<_> = searches.iter().map(|it| Search { repos: repos.to_vec(), ..it.clone() }).collect();
            let (queries, gaps) = queries(cx, &searches, &self.in_sight(cx, &searches, "is:issue"));
            (queries.into_iter().map(|query| Query { is_anonymous, ..query }).collect::<Vec<_>>(), gaps)
        };
        let mut found = Found::none(Vec::new());
        if barred.is_empty() || !others.is_empty() {
            let (queries, gaps) = queries_in(&others, false);
            found = self.issue_matches(cx, &queries, &others).await?;
            found.gaps.extend(gaps);
        }
        if !barred.is_empty() {
            match self.issue_items(cx, &queries_in(&barred, true).0).await {
                Ok(more) => found.add(more),
                Err(error) if others.is_empty() => return Err(error),
                Err(error) => found.gaps.extend(barred.iter().map(|repo| Gap::from(&error).in_repo(repo))),
            }
        }
        let mut seen = HashSet::new();
        found.hits.retain(|(thread, _)| seen.insert(thread.url().to_owned()));
        let Found { hits, gaps, .. } = self.with_matching_comments(cx, found.hits, spare_calls).await?;
        Ok(Found { hits, gaps: [unseen, found.gaps, gaps].concat(), asked: found.asked })
    }

    async fn issue_matches(&self, cx: &RequestContext, queries: &[Query], named: &[String]) -> Result<Found<Match>> {
        if queries.iter().any(|query| query.places.len() > MAX_PLACES_IN_GRAPHQL) {
            return self.issue_items(cx, queries).await;
        }
        let graphql = |cx| async move { self.issue_nodes(&cx, queries, named).await };
        self.graphql_or_rest(cx, graphql, self.issue_items(cx, queries)).await
    }

    async fn issue_nodes(&self, cx: &RequestContext, queries: &[Query], named: &[String]) -> Result<Found<Match>> {
        let (mut batch, mut words) = (Batch::new("Search", 's', FRAGMENTS), Vec::new());
        let mut found = Found::none(Vec::new());
        for query in queries {
            let count = HITS_A_SEARCH.div_ceil(query.places.len().max(1)).max(MIN_HITS_A_PLACE);
            for one in query.for_each_place() {
                add_search::<ThreadNode>(&mut batch, &one, count, "issueCount", "...Thread");
                found.asked.push(one.text());
                words.push(one.words);
            }
        }
        // A search leaves out in silence what the token may not read. This is refused aloud.
        named.iter().for_each(|repo| batch.repository(repo, "issues(first: 1) { totalCount }"));
        let mut words = words.into_iter();
        for page in self.graphql_pages::<ThreadNode>(cx, batch).await? {
            let words = words.next().unwrap_or_default();
            found.add(page.keep(|node| Some((node.shown_to(cx)?, words.clone()))));
        }
        Ok(found)
    }

    async fn issue_items(&self, cx: &RequestContext, queries: &[Query]) -> Result<Found<Match>> {
        let search = |query: Query| async move {
            let Page { found: Found { hits, mut gaps, asked }, has_more } =
                self.rest_page(cx, &query, HITS_A_SEARCH).await?;
            let checks: Vec<_> = hits.into_iter().map(|item| self.admit(cx, item, query.is_checked)).collect();
            let hits = join_all(checks).await;
            if hits.iter().any(Result::is_err) {
                gaps.push(Gap::new(Reason::Incomplete, "GitHub could not be asked whether every hit may be shown"));
            }
            let page = Page { found: Found { hits, gaps, asked }, has_more };
            Ok(page.keep(|thread: Result<Option<Thread>>| Some((thread.ok()??, query.words.clone()))))
        };
        strictest_then_loosest(queries.to_vec(), search, |_| true).await
    }

    /// REST does not say whether a hit's repository is private, so where that matters it is looked up.
    async fn admit(&self, cx: &RequestContext, item: RestThread, is_checked: bool) -> Result<Option<Thread>> {
        let Some((name, home)) = item.home().and_then(|home| Some((RepoName::parse(&home)?, home))) else {
            return Ok(None);
        };
        let may_be_private = self.transport.has_token(cx);
        if cx.caller.may_see(&home, may_be_private) {
            return Ok(Some(item.into_thread(home, Visibility::of(may_be_private))));
        }
        if !is_checked && !self.may_spend(cx, Bucket::Core) {
            return Err(Error::new(Code::RateLimited, "the rest of GitHub's core quota is left to reads"));
        }
        // These calls stay out of the reply's `usage`, which would tell that a private issue matched.
        let mut uncounted = cx.clone();
        uncounted.costs = Default::default();
        match self.repos.get(&uncounted, &name).await {
            Ok(repo) => Ok(Some(item.into_thread(home, repo.visibility()))),
            Err(error) if error.code == Code::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Hit for ThreadNode {
    const KIND: &'static str = "ISSUE";
    const PERMISSION: &'static str = "Issues";

    fn visibility(&self) -> Visibility {
        self.visibility()
    }
}

impl Hit for RestThread {
    const KIND: &'static str = "issues";
    const PERMISSION: &'static str = "Issues";

    /// It does not say.
    fn visibility(&self) -> Visibility {
        Visibility::Private
    }
}
