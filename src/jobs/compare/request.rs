//! What a caller asks for, and the checks on it that need no call to GitHub.

use serde::Deserialize;
use utoipa::ToSchema;

use super::reply::Reply;
use crate::catalog::Reference;
use crate::github::{Link, Target};
use crate::jobs::changes::{Measure, Paging};
use crate::jobs::fields::{filled, filter, one_or_many};
use crate::jobs::read::repo_or_url;
use crate::jobs::{Job, Services};
use crate::report::{Error, Result};
use crate::runtime::RequestContext;
use crate::text::Filter;

const MIN_SHA_BYTES: usize = 7;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = CompareRequest, examples(json!({"repo": "pallets/flask", "base": "2.3.3", "head": "3.0.0", "max_tokens": 4000})))]
pub struct Request {
    pub repo: Option<String>,
    /// Such as `v1.0` or `main~3`.
    pub base: Option<String>,
    pub head: Option<String>,
    /// A GitHub compare link, in place of `repo`, `base` and `head`.
    pub url: Option<String>,
    /// Paths or globs.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    #[schema(default = 3, maximum = 100_000)]
    pub context_lines: Option<usize>,
    /// Bounds the whole reply, as JSON.
    #[schema(minimum = 1)]
    pub max_tokens: Option<usize>,
    /// The last reply's `next_cursor`.
    pub cursor: Option<String>,
    #[serde(skip)]
    pub measure: Measure<Reply>,
}

/// A request that has passed its checks.
pub struct Asked {
    /// The base and the head.
    pub references: [Reference; 2],
    pub paths: Filter,
    pub paging: Paging<Reply>,
}

impl Request {
    pub(super) async fn check(self, services: &Services, cx: &RequestContext) -> Result<Asked> {
        let text = repo_or_url(&self.repo, &self.url)?;
        let Reference::GitHub(Link { repo, target }) = services.catalog.parse(text)? else { return Err(is_local()) };
        let (base, head) = match (filled(self.base.as_deref()), filled(self.head.as_deref())) {
            (Some(range), None) => {
                Target::ends_of(range).map_or((Some(range), None), |[base, head]| (Some(base), Some(head)))
            }
            both => both,
        };
        let named = |field: &str, name: &str| {
            Target::named(name)
                .ok_or_else(|| Error::invalid(format!("`{field}` is no tag, branch or commit: `{name}`")))
        };
        let head = head.map_or(Ok(target), |name| named("head", name))?;
        let base = base.map(|name| named("base", name)).transpose()?.or_else(|| services.github.site.base_of(text));
        let advice = "give `base` and `head`, a commit's SHA as `head`, or a link that ends in compare/BASE...HEAD";
        let base = base.or_else(|| parent(&head)).ok_or_else(|| Error::invalid(advice))?;
        let request = (Self::NAME, repo.to_string(), &self.paths);
        Ok(Asked {
            references: [base, head].map(|target| Reference::GitHub(Link { repo: repo.clone(), target })),
            paging: Paging::new(request, self.cursor.as_deref(), self.context_lines, self.max_tokens, self.measure)?,
            paths: filter(&services.cpu, cx, self.paths).await?,
        })
    }
}

/// Only of a SHA, since whoever names a release or a branch wants more than its last commit.
fn parent(head: &Target) -> Option<Target> {
    let Target::Ref(name) = head else { return None };
    let is_sha = name.len() >= MIN_SHA_BYTES && name.bytes().all(|it| it.is_ascii_hexdigit());
    Target::named(&format!("{name}^")).filter(|_| is_sha)
}

pub fn is_local() -> Error {
    Error::invalid("only two commits of one repository on GitHub can be compared; in a local folder, use `git diff`")
}
