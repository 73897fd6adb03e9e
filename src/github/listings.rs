//! Which repositories GitHub shows an identity. Every call asks GitHub, by ETag where there is one.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};

use super::repository::{Repository, Visibility};
use super::transport::{Batch, Completeness, Part, Request, Transport, few_at_once};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

/// Stands for every repository of an App's installation, or of a token's user and their organizations.
pub const ANY_OWNER: &str = "*";
const PAGE: usize = 100;
const MAX_PAGES: usize = 500;
/// The most pages that are asked for together before it is known that they exist.
const MAX_PAGES_AHEAD: usize = 4;
/// So few names are asked for over REST, where an unchanged answer is free.
const MAX_NAMES_BY_REST: usize = 3;
const MAX_REMEMBERED: u64 = 10_000;
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3600);
/// A new repository changes the first page. Only an old one that has come into sight can follow a full last page unseen.
const LOOK_BEYOND_EVERY: Duration = Duration::from_secs(600);
const FIELDS: &str = "id: databaseId full_name: nameWithOwner private: isPrivate html_url: url node_id: id description \
    fork: isFork archived: isArchived pushed_at: pushedAt branch: defaultBranchRef { name } \
    has_issues: hasIssuesEnabled has_discussions: hasDiscussionsEnabled disabled: isDisabled";

/// A repository as a listing shows it. That is no right to anything in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listed {
    #[serde(flatten)]
    pub repo: Repository,
    pub node_id: String,
    /// Not yet masked.
    pub description: Option<String>,
    pub default_branch: Option<String>,
    pub fork: bool,
    #[serde(default)]
    pub archived: bool,
    /// It moves with a push to any branch, and counts whole seconds.
    pub pushed_at: Option<Timestamp>,
    #[serde(flatten)]
    pub features: Features,
}

/// What is switched on in one repository. GraphQL may go on showing threads that the repository's pages no longer do, so
/// only these tell. `None` where GitHub does not say.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Features {
    pub has_issues: Option<bool>,
    /// Only REST is asked: an Enterprise Server that lacks a field refuses the whole query.
    pub has_pull_requests: Option<bool>,
    pub has_discussions: Option<bool>,
    /// By GitHub, which then shows nothing in it.
    pub disabled: Option<bool>,
}

pub struct Listings {
    transport: Transport,
    /// By identity and route.
    shapes: Cache<(String, String), Shape>,
    /// The owners that have turned out to be users, by identity.
    users: Cache<(String, String), ()>,
}

/// How a listing last looked.
#[derive(Clone, Copy)]
struct Shape {
    pages: usize,
    digest: u64,
    end_seen: Instant,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Page {
    Plain(Vec<Listed>),
    Installed { repositories: Vec<Listed> },
}

#[derive(Serialize, Deserialize)]
struct Node {
    #[serde(flatten)]
    listed: Listed,
    branch: Option<Branch>,
}

#[derive(Serialize, Deserialize)]
struct Branch {
    name: String,
}

impl Listings {
    pub(super) fn new(transport: &Transport) -> Self {
        Self {
            transport: transport.clone(),
            shapes: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_idle(FORGET_AFTER).build(),
            users: Cache::builder().max_capacity(MAX_REMEMBERED).time_to_live(FORGET_AFTER).build(),
        }
    }

    /// Pages shift when the list changes, so a repository may be missing once, or be there twice.
    pub async fn of(&self, cx: &RequestContext, owner: &str) -> Result<Vec<Listed>> {
        if owner == ANY_OWNER {
            return self.granted(cx, "owner,collaborator,organization_member").await;
        }
        let user = (self.transport.identity(cx), owner.to_owned());
        if !self.users.contains_key(&user) {
            match self.pages(cx, &["orgs", owner, "repos"], None).await {
                Err(error) if error.code == Code::NotFound => {}
                listed => return listed,
            }
        }
        // A user's own listing never has their private repositories.
        let mut repos = self.pages(cx, &["users", owner, "repos"], None).await?;
        self.users.insert(user, ());
        if self.transport.has_token(cx) {
            let is_theirs = |it: &Listed| it.repo.private && it.repo.owner().eq_ignore_ascii_case(owner);
            repos.extend(self.granted(cx, "owner,collaborator").await?.into_iter().filter(is_theirs));
        }
        Ok(repos)
    }

    /// One result for each name, in order. A former name gives the repository as it is called now.
    pub async fn look_up(&self, cx: &RequestContext, names: &[String]) -> Vec<Result<Listed>> {
        let mut found = Vec::new();
        for page in names.chunks(PAGE) {
            let mut batch = Batch::new("Listed", 'r', "");
            if names.len() > MAX_NAMES_BY_REST && self.transport.has_token(cx) {
                page.iter().for_each(|name| batch.repository(name, FIELDS));
            }
            let mut parts = match batch.ask_uncached::<Node>(&self.transport, cx).await {
                Err(error) if names.len() > PAGE => {
                    found.resize(names.len(), Err(error));
                    break;
                }
                parts => parts.unwrap_or_default().into_iter(),
            };
            let lookups = page.iter().map(|name| self.one(cx, name, parts.next()));
            found.extend(few_at_once(lookups).collect::<Vec<_>>().await);
        }
        found
    }

    async fn one(&self, cx: &RequestContext, name: &str, part: Option<Part<Node>>) -> Result<Listed> {
        let missing = || Error::not_found(format!("the repository {name} does not exist, or the token may not see it"));
        match part {
            Some(Part { data: Some(Node { listed, branch }), .. }) => {
                Ok(Listed { default_branch: branch.map(|branch| branch.name), ..listed })
            }
            Some(Part { failure: None, .. }) => Err(missing()),
            _ => {
                let judge = |it: &Listed| (it.repo.visibility(), Completeness::Whole);
                let found = self.transport.judged(cx, Request::named(name, []).recheck(true), judge).await;
                found.map_err(|error| if error.code == Code::NotFound { missing() } else { error })
            }
        }
    }

    async fn granted(&self, cx: &RequestContext, affiliation: &str) -> Result<Vec<Listed>> {
        match self.transport.is_installation(cx) {
            true => self.pages(cx, &["installation", "repositories"], None).await,
            false => self.pages(cx, &["user", "repos"], Some(affiliation)).await,
        }
    }

    async fn pages(&self, cx: &RequestContext, route: &[&str], affiliation: Option<&str>) -> Result<Vec<Listed>> {
        let key = (self.transport.identity(cx), format!("{route:?} {affiliation:?}"));
        let request = Request::rest(route.iter().copied()).query("sort", "created").query("direction", "desc");
        let request = affiliation.into_iter().fold(request, |request, it| request.query("affiliation", it));
        let (known, mut repos, mut digest) = (self.shapes.get(&key), Vec::new(), DefaultHasher::new());
        let mut numbers = 1..=known.map_or(1, |shape| shape.pages);
        while *numbers.start() <= MAX_PAGES {
            let calls = numbers.clone().map(|number| self.page(cx, request.clone(), number));
            let pages: Vec<_> = few_at_once(calls).try_collect().await?;
            let has_ended = pages.iter().any(|page| page.len() < PAGE);
            pages.iter().flatten().for_each(|it| it.repo.id.hash(&mut digest));
            repos.extend(pages.into_iter().flatten());
            if has_ended {
                let pages = repos.len().div_ceil(PAGE).max(1);
                self.shapes.insert(key, Shape { pages, digest: digest.finish(), end_seen: Instant::now() });
                return Ok(repos);
            }
            if known.is_some_and(|it| it.digest == digest.finish() && it.end_seen.elapsed() < LOOK_BEYOND_EVERY) {
                return Ok(repos);
            }
            let (last, more) = (*numbers.end(), if known.is_some() { 1 } else { MAX_PAGES_AHEAD });
            numbers = last + 1..=last + more.min(last);
        }
        Err(Error::new(Code::TooLarge, format!("GitHub lists over {} repositories there", MAX_PAGES * PAGE)))
    }

    async fn page(&self, cx: &RequestContext, request: Request, number: usize) -> Result<Vec<Listed>> {
        let request = request.query("per_page", PAGE).query("page", number).recheck(true);
        let judge = |(Page::Plain(repos) | Page::Installed { repositories: repos }): &Page| {
            (Visibility::of_all(repos.iter().map(|it| it.repo.visibility())), Completeness::Whole)
        };
        let (Page::Plain(repos) | Page::Installed { repositories: repos }) =
            self.transport.judged(cx, request, judge).await?;
        Ok(repos)
    }
}
