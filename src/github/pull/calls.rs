//! The REST calls about one pull request at one head, and the lists that they and GraphQL give.

use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use crate::github::repos::Repos;
use crate::github::repository::{Readable, Repository};
use crate::github::transport::{Request, Transport, Wire};
use crate::report::{Gap, Reason, Result};
use crate::runtime::RequestContext;

const PAGE: usize = 100;
/// Of a list that GitHub itself does not cap.
pub const MAX_ITEMS: usize = 1000;
const PAGES_AT_ONCE: usize = 4;

pub struct Calls {
    pub transport: Transport,
    pub repos: Repos,
    pub repo: Repository,
    pub number: u64,
    pub base_sha: String,
    pub head_sha: String,
    /// Nothing that is cached is believed without asking.
    pub recheck: bool,
}

/// REST writes an id as a number, and GraphQL as a string.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Id {
    Number(u64),
    Text(String),
}

impl Id {
    pub fn number(&self) -> Option<u64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => text.parse().ok(),
        }
    }
}

/// A REST list that comes in pages.
pub struct PagedList {
    pub request: Request,
    pub noun: &'static str,
    /// If it is known, pages are fetched side by side.
    pub total: Option<usize>,
    pub most: usize,
}

impl Calls {
    /// The right to a pull request is no right to the repository's code.
    pub async fn readable(&self, cx: &RequestContext) -> Result<Readable> {
        self.repos.readable(cx, &self.repo).await
    }

    /// `GET /repos/{owner}/{name}/{kind}/{number}/{list}`.
    pub fn list(&self, kind: &str, list: &str) -> Request {
        Request::under(&self.repo, [kind, &self.number.to_string(), list]).recheck(self.recheck)
    }

    /// For a list that a push changes. GitHub ignores the parameter, which keeps each head's list apart in the cache.
    pub fn at_head(&self, list: &str) -> Request {
        self.list("pulls", list).query("at", format!("{}-{}", self.base_sha, self.head_sha))
    }

    pub fn on_head_commit(&self, list: &str) -> Request {
        Request::under(&self.repo, ["commits", &self.head_sha, list]).recheck(self.recheck)
    }

    /// The items that could be read, and why if they are not all.
    pub async fn pages<P, T>(
        &self,
        cx: &RequestContext,
        listing: PagedList,
        items_of: fn(P) -> Vec<T>,
    ) -> (Vec<T>, Option<Gap>)
    where
        P: Wire,
    {
        let PagedList { request, noun, total, most } = listing;
        let fetch = |page| self.transport.json::<P>(cx, request.clone().query("per_page", PAGE).query("page", page));
        let pages = stream::iter(1..=total.unwrap_or(most).min(most).div_ceil(PAGE)).map(fetch);
        let (mut pages, mut items) = (pages.buffered(if total.is_some() { PAGES_AT_ONCE } else { 1 }), Vec::new());
        while let Some(page) = pages.next().await {
            let page = match page {
                Ok(page) => items_of(page),
                Err(error) => return (items, Some(Gap::from(&error))),
            };
            let is_last = page.len() < PAGE;
            items.extend(page);
            if is_last {
                break;
            }
        }
        let is_capped = items.len() >= most && total.is_none_or(|total| total > items.len());
        let of_total = total.map_or(String::new(), |total| format!(" of {total}"));
        let gap =
            || Gap::new(Reason::ListCapped, format!("only the first {}{of_total} {noun} are listed", items.len()));
        let gap = is_capped.then(gap);
        (items, gap)
    }
}
