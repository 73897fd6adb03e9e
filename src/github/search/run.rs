//! Runs searches through GraphQL or REST, and says what they did not see.

use serde::{Deserialize, Serialize};

use super::query::Query;
use crate::github::repos::Repos;
use crate::github::repository::Visibility;
use crate::github::threads::Threads;
use crate::github::transport::{Batch, Bucket, Completeness, Part, Request, Transport, Wire};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::RequestContext;

/// Searches leave this part of a quota to reads of files and pull requests, which have no other to turn to.
const LEFT_TO_READS: f64 = 0.25;

pub struct Searches {
    pub(super) transport: Transport,
    pub(super) repos: Repos,
    pub(super) threads: Threads,
}

pub struct Found<T> {
    pub hits: Vec<T>,
    /// Why there may be more hits than these.
    pub gaps: Vec<Gap>,
    /// The searches that were made, as GitHub got them.
    pub asked: Vec<String>,
}

/// A hit as GitHub sends it.
pub(super) trait Hit: Wire {
    /// The last word of its REST route, or its GraphQL search type.
    const KIND: &'static str;
    /// The one that reading it takes.
    const PERMISSION: &'static str = "Contents";

    fn visibility(&self) -> Visibility;
}

#[derive(Serialize, Deserialize)]
struct RestPage<T> {
    total_count: usize,
    incomplete_results: bool,
    items: Vec<T>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct GraphPage<T> {
    #[serde(default)]
    total: usize,
    #[serde(default = "Vec::new")]
    nodes: Vec<Node<T>>,
}

/// A hit that the token may not read comes as null, or with no fields.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Node<T> {
    Read(T),
    Unread(Option<NoFields>),
}

#[derive(Serialize, Deserialize)]
struct NoFields {}

/// One search's hits.
pub(super) struct Page<T> {
    pub found: Found<T>,
    /// Whether GitHub has hits beyond these.
    pub has_more: bool,
}

impl<T> Found<T> {
    pub(super) fn none(gaps: Vec<Gap>) -> Self {
        Self { hits: Vec::new(), gaps, asked: Vec::new() }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.hits.extend(more.hits);
        self.gaps.extend(more.gaps);
        self.asked.extend(more.asked);
    }
}

impl<T> Page<T> {
    /// Keeps the hits that `keep` gives back. Those that it drops may have pushed wanted ones off the page.
    pub fn keep<U>(self, keep: impl FnMut(T) -> Option<U>) -> Found<U> {
        let Self { found: Found { hits, mut gaps, asked }, has_more } = self;
        let given = hits.len();
        let hits: Vec<_> = hits.into_iter().filter_map(keep).collect();
        if has_more && hits.len() < given {
            let detail = "GitHub has more hits than the page that was read, and not all of that could be used; \
                narrow the question with `org:NAME`, or name `repos`";
            gaps.push(Gap::new(Reason::Incomplete, detail));
        }
        Found { hits, gaps, asked }
    }
}

impl Searches {
    pub(in crate::github) fn new(transport: &Transport, repos: &Repos, threads: &Threads) -> Self {
        Self { transport: transport.clone(), repos: repos.clone(), threads: threads.clone() }
    }

    pub(super) fn may_spend(&self, cx: &RequestContext, bucket: Bucket) -> bool {
        self.transport.part_left(cx, bucket) > LEFT_TO_READS
    }

    /// REST's searches have a quota of their own.
    pub(super) async fn graphql_or_rest<T, G: Future<Output = Result<T>>>(
        &self,
        cx: &RequestContext,
        graphql: impl FnOnce(RequestContext) -> G,
        rest: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        if self.may_spend(cx, Bucket::GraphQl) {
            self.transport.graphql_or_rest(cx, graphql, |_| rest).await
        } else {
            rest.await
        }
    }

    pub(super) async fn rest_page<T: Hit>(&self, cx: &RequestContext, query: &Query, count: usize) -> Result<Page<T>> {
        let (kind, asked) = (T::KIND, vec![query.text()]);
        let request = Request::rest(["search", kind])
            .query("q", query.text())
            .query("per_page", count)
            .anonymous(query.is_anonymous);
        let request = request.bucket(if kind == "code" { Bucket::CodeSearch } else { Bucket::Search });
        // In the newer dialect, two `repo:` qualifiers would have to hold at once.
        let request = if kind == "issues" { request.query("advanced_search", false) } else { request };
        let sees_private = self.transport.has_token(cx) && !query.is_anonymous;
        let judge = move |page: &RestPage<T>| {
            let visibility = Visibility::of_all(page.items.iter().filter(|_| sees_private).map(T::visibility));
            (visibility, if page.incomplete_results { Completeness::Cut } else { Completeness::Whole })
        };
        let page = match self.transport.judged(cx, request, judge).await {
            Ok(page) => page,
            // An owner that does not exist must look like one of which the caller may see nothing.
            Err(error) if error.code == Code::InvalidRequest && error.detail.contains("cannot be searched") => {
                let gaps = Vec::from_iter(query.is_checked.then(|| Gap::from(&withheld(T::PERMISSION))));
                return Ok(Page { found: Found { asked, ..Found::none(gaps) }, has_more: false });
            }
            // A search that GitHub will not run is not the caller's 404 or 400.
            Err(error) => {
                return Err(match error.code {
                    Code::NotFound => Error::new(Code::Retired, format!("GitHub does not offer {kind} search")),
                    Code::InvalidRequest => Error::upstream(format!("the {kind} search did not run: {error}")),
                    _ => error,
                });
            }
        };
        let timed_out = || Gap::new(Reason::Incomplete, "GitHub's search timed out, and may have missed hits");
        let (has_more, gaps) =
            (page.total_count > page.items.len(), Vec::from_iter(page.incomplete_results.then(timed_out)));
        Ok(Page { found: Found { hits: page.items, gaps, asked }, has_more })
    }

    /// One page for each of the batch's fields.
    pub(super) async fn graphql_pages<T: Hit>(&self, cx: &RequestContext, batch: Batch) -> Result<Vec<Page<T>>> {
        let visibility =
            |page: &GraphPage<T>| Visibility::of_all(page.nodes.iter().filter_map(Node::read).map(T::visibility));
        let parts = batch.ask(&self.transport, cx, visibility).await?;
        let has_data = parts.iter().any(|part| part.data.as_ref().is_some_and(|page| !page.nodes.is_empty()));
        let page = |Part { data, failure }: Part<GraphPage<T>>| {
            let is_answered = data.is_some();
            let GraphPage { total, nodes } = data.unwrap_or(GraphPage { total: 0, nodes: Vec::new() });
            let is_denied = failure.as_ref().is_some_and(|failure| failure.is_denial())
                || (failure.is_none() && nodes.iter().any(|node| node.read().is_none()));
            // GitHub's message can name a repository that this caller may not see.
            let error = match failure {
                _ if is_denied => Some(withheld(T::PERMISSION)),
                failure => failure.map(|it| Error::upstream(format!("part of GitHub's search failed ({})", it.kind))),
            };
            if let Some(error) = error.clone().filter(|_| !has_data && !is_answered && !is_denied) {
                return Err(error);
            }
            let has_more = total > nodes.len();
            let hits = nodes.into_iter().filter_map(|node| if let Node::Read(hit) = node { Some(hit) } else { None });
            Ok(Page {
                found: Found { hits: hits.collect(), ..Found::none(error.iter().map(Gap::from).collect()) },
                has_more,
            })
        };
        parts.into_iter().map(page).collect()
    }
}

impl<T> Node<T> {
    fn read(&self) -> Option<&T> {
        if let Self::Read(hit) = self { Some(hit) } else { None }
    }
}

fn withheld(permission: &str) -> Error {
    let detail = format!("GitHub withheld some of what was searched; the token needs read access to {permission}");
    Error::new(Code::PermissionDenied, detail)
}

/// Adds a search to a batch. `total` is the field that counts its hits, and `hit` selects from each.
pub(super) fn add_search<T: Hit>(batch: &mut Batch, query: &Query, count: usize, total: &str, hit: &str) {
    let (text, kind) = (batch.variable('q', "String", query.text()), T::KIND);
    batch.field(&format!("search(query: {text}, type: {kind}, first: {count}) {{ total: {total} nodes {{ {hit} }} }}"));
}

/// In REST each search is a scarce call of its own, so only the first is tried, and the last if it has no good hit.
/// `search` drops what the caller may not see, or the number of calls would tell what is in private code.
pub(super) async fn strictest_then_loosest<T, F: Future<Output = Result<Found<T>>>>(
    queries: Vec<Query>,
    search: impl Fn(Query) -> F,
    is_good: fn(&T) -> bool,
) -> Result<Found<T>> {
    let mut queries = queries.into_iter();
    let Some(strictest) = queries.next() else { return Ok(Found::none(Vec::new())) };
    let mut found = search(strictest).await?;
    if let Some(loosest) = queries.next_back().filter(|_| !found.hits.iter().any(is_good)) {
        match search(loosest).await {
            Ok(more) => found.add(more),
            Err(error) if found.hits.is_empty() => return Err(error),
            Err(error) => found.gaps.push(Gap::from(&error)),
        }
    }
    Ok(found)
}
