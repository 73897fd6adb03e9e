//! Repository search: one GraphQL call brings the repositories and their READMEs.

use std::collections::HashSet;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::query::{Query, Search, queries};
use super::run::{Found, Hit, Searches, add_search, strictest_then_loosest};
use crate::github::repository::{Readable, Repository, RepositoryNode, Revision, Visibility};
use crate::github::transport::{Batch, Bucket, RAW, Request};
use crate::report::{Code, Gap, Result};
use crate::runtime::RequestContext;
use crate::text::decode;

const HITS_A_SEARCH: usize = 4;
/// In REST all the names share one search.
const HITS_OF_ALL_NAMES: usize = 50;
/// In REST each README takes a call.
const MAX_READMES_WITHOUT_TOKEN: usize = 2;
const WHERE: &str = "in:name,description,readme";

/// GraphQL has no field for the README, so its usual names are all asked for.
const FRAGMENTS: &str = r#"fragment Hit on Repository {
    databaseId nameWithOwner isPrivate url description stargazerCount diskUsage
    head: object(expression: "HEAD") { oid }
    r0: object(expression: "HEAD:README.md") { ...Text }  r1: object(expression: "HEAD:README.rst") { ...Text }
    r2: object(expression: "HEAD:readme.md") { ...Text }  r3: object(expression: "HEAD:Readme.md") { ...Text }
    r4: object(expression: "HEAD:README") { ...Text }
} fragment Text on Blob { text }"#;

pub struct RepoHit {
    pub repository: Repository,
    pub description: Option<String>,
    pub readme: Option<String>,
    pub stars: u64,
    /// With its history.
    pub size_kb: u64,
    /// Its default branch. Only GraphQL tells it.
    pub head: Option<Revision>,
    /// Only a search for its name found it.
    pub is_by_name: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    #[serde(flatten)]
    repo: RepositoryNode,
    description: Option<String>,
    stargazer_count: u64,
    disk_usage: Option<u64>,
    head: Option<Head>,
    r0: Option<Text>,
    r1: Option<Text>,
    r2: Option<Text>,
    r3: Option<Text>,
    r4: Option<Text>,
}

#[derive(Serialize, Deserialize)]
struct Head {
    oid: String,
}

#[derive(Serialize, Deserialize)]
struct Text {
    text: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    #[serde(flatten)]
    repository: Repository,
    description: Option<String>,
    stargazers_count: u64,
    size: u64,
}

impl Searches {
    /// In the same call it looks for repositories that are called by one of `names`, each `name` or `owner/name`.
    pub async fn repositories(
        &self,
        cx: &RequestContext,
        searches: &[Search],
        names: &[String],
    ) -> Result<Found<RepoHit>> {
        let (searches, unseen) = self.checked(cx, searches).await?;
        let (by_words, gaps) = &queries(cx, &searches, &self.in_sight(cx, &searches, WHERE));
        let (anywhere, _) = queries(cx, &[Search::default()], &self.in_sight(cx, &[], "in:name"));
        let named = |name: &String| Some(Query { words: vec![name.clone()], ..anywhere.first()?.clone() });
        let by_name: &Vec<_> = &names.iter().filter_map(named).collect();
        let graphql = |cx| async move { self.repository_nodes(&cx, by_words, by_name).await };
        let mut found = self.graphql_or_rest(cx, graphql, self.repository_items(cx, by_words, by_name)).await?;
        let mut seen = HashSet::new();
        found.hits.retain(|hit| seen.insert(hit.repository.id));
        found.gaps.extend(unseen.into_iter().chain(gaps.clone()));
        Ok(found)
    }

    async fn repository_nodes(
        &self,
        cx: &RequestContext,
        by_words: &[Query],
        by_name: &[Query],
    ) -> Result<Found<RepoHit>> {
        let (mut batch, mut found) = (Batch::new("Search", 's', FRAGMENTS), Found::none(Vec::new()));
        for query in by_words.iter().chain(by_name) {
            add_search::<Node>(&mut batch, query, HITS_A_SEARCH, "repositoryCount", "...Hit");
            found.asked.push(query.text());
        }
        for (index, page) in self.graphql_pages::<Node>(cx, batch).await?.into_iter().enumerate() {
            let more = page.keep(|node| RepoHit::from(node).shown_to(cx));
            found.add(if index < by_words.len() { more } else { namesakes(more) });
        }
        Ok(found)
    }

    async fn repository_items(
        &self,
        cx: &RequestContext,
        by_words: &[Query],
        by_name: &[Query],
    ) -> Result<Found<RepoHit>> {
        let search = |query, count| async move {
            Ok(self.rest_page::<Item>(cx, &query, count).await?.keep(|item| RepoHit::from(item).shown_to(cx)))
        };
        let mut found = strictest_then_loosest(by_words.to_vec(), |it| search(it, HITS_A_SEARCH), |_| true).await?;
        let most = self.transport.by_quota(cx, HITS_A_SEARCH, MAX_READMES_WITHOUT_TOKEN);
        let request = |hit: &RepoHit| Request::under(&hit.repository, ["readme"]).accept(RAW);
        let with_readme = found.hits.iter().take(if self.may_spend(cx, Bucket::Core) { most } else { 0 });
        let calls: Vec<_> = with_readme.map(|hit| self.transport.bytes(cx, request(hit))).collect();
        for (readme, hit) in join_all(calls).await.into_iter().zip(&mut found.hits) {
            match readme {
                Ok(bytes) => hit.readme = Some(decode(&bytes).text.into()),
                Err(error) if error.code == Code::NotFound => {}
                Err(error) => found.gaps.push(Gap::from(&error).in_repo(&hit.repository.full_name)),
            }
        }
        if let Some(first) = by_name.first() {
            let names: Vec<_> = by_name.iter().flat_map(|query| query.words.clone()).collect();
            match search(Query { words: vec![names.join(" OR ")], ..first.clone() }, HITS_OF_ALL_NAMES).await {
                Ok(more) => found.add(namesakes(more)),
                Err(error) => found.gaps.push(Gap::from(&error)),
            }
        }
        Ok(found)
    }
}

/// Only the best few of a name are of use, so it is no gap that there are more.
fn namesakes(found: Found<RepoHit>) -> Found<RepoHit> {
    let hits = found.hits.into_iter().map(|hit| RepoHit { is_by_name: true, ..hit }).collect();
    Found { hits, gaps: Vec::new(), ..found }
}

impl RepoHit {
    fn shown_to(self, cx: &RequestContext) -> Option<Self> {
        cx.caller.may_see(&self.repository.full_name, self.repository.private).then_some(self)
    }
}

impl Hit for Node {
    const KIND: &'static str = "REPOSITORY";

    fn visibility(&self) -> Visibility {
        self.repo.visibility()
    }
}

impl Hit for Item {
    const KIND: &'static str = "repositories";

    fn visibility(&self) -> Visibility {
        self.repository.visibility()
    }
}

impl From<Node> for RepoHit {
    fn from(node: Node) -> Self {
        let repository = Repository::from(node.repo);
        let head =
            |Head { oid }| Revision { repo: Readable::proved(repository.clone()), commit: oid, path: String::new() };
        Self {
            head: node.head.map(head),
            is_by_name: false,
            repository,
            description: node.description,
            readme: [node.r0, node.r1, node.r2, node.r3, node.r4].into_iter().find_map(|blob| blob?.text),
            stars: node.stargazer_count,
            size_kb: node.disk_usage.unwrap_or_default(),
        }
    }
}

impl From<Item> for RepoHit {
    fn from(Item { repository, description, stargazers_count: stars, size: size_kb }: Item) -> Self {
        Self { repository, description, readme: None, stars, size_kb, head: None, is_by_name: false }
    }
}
