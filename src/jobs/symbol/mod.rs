//! Where a name is defined, and where it is used.

mod in_company;
mod reply;

use in_company::Asked;
pub use reply::{Definition, Reference, Reply, Start, doubts};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog;
use crate::github::{Link, Target};
use crate::jobs::fields::one_or_many;
use crate::jobs::memo::Stop;
use crate::jobs::paging::{self, Pages};
use crate::jobs::{Cost, Job, Services};
use crate::report::{Report, Result, within};
use crate::runtime::RequestContext;
use crate::snapshot::Snapshot;
use crate::syntax::navigate::{Place, Symbol};
use crate::text::Filter;
use crate::upstream::Key;

pub const MAX_LIMIT: usize = 1000;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = SymbolRequest, examples(json!({"repo": "pallets/flask", "name": "Flask.make_response"})))]
pub struct Request {
    /// One repository, or a pattern such as `acme/*`.
    pub repo: String,
    /// Such as pay, Cart.pay or Cart::pay.
    #[schema(min_length = 1, max_length = 400)]
    pub name: String,
    /// Globs such as `src/**` or `!tests`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    /// Of references on one page, and of definitions.
    #[schema(default = 50, minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The last reply's `next_cursor`. Every page comes from the same commit.
    pub cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Position {
    /// Of the snapshot.
    version: String,
    /// How many of its files are at hand. When more have been fetched, the lists are others.
    files: usize,
    start: Start,
}

impl Job for Request {
    const NAME: &'static str = "symbol";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        [&self.repo].into_iter()
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 1, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let limit = within("`limit`", self.limit.unwrap_or(50), 1..=MAX_LIMIT)?;
        let (symbol, filter) = (Symbol::parse("`name`", &self.name)?, Filter::new(&self.paths, &[])?);
        let pages = Pages::of((Self::NAME, symbol.to_string(), &self.paths));
        let mut reference = services.catalog.parse(&self.repo)?;
        if let Some(repos) = reference.pattern() {
            let (cursor, asked) = (pages.position(self.cursor.as_deref())?, Asked { symbol, filter, limit, pages });
            return Box::pin(in_company::search(services, cx, repos, asked, cursor)).await;
        }
        let cursor: Option<Position> = pages.position(self.cursor.as_deref())?;
        if let (catalog::Reference::GitHub(Link { target, .. }), Some(cursor)) = (&mut reference, &cursor) {
            *target = Target::Ref(cursor.version.clone());
        }

        let searching = cx.leaving_time_to_reply();
        let (located, snapshot) = services.catalog.open(&searching, &reference).await?;
        let (repo, version, files) =
            (located.origin.name(), snapshot.version().to_owned(), snapshot.files_at("").len());
        if cursor.as_ref().is_some_and(|cursor| cursor.version != version || cursor.files != files) {
            return Err(paging::outdated("the code"));
        }
        let key = Key::new(Self::NAME, &[&repo, &version, &format!("{files} {symbol:?} {:?}", self.paths)]);
        let find = {
            let (snapshot, repo, symbol, filter) = (snapshot.clone(), repo.clone(), symbol.clone(), filter.clone());
            move |stop: Stop| {
                let places = snapshot.find(&repo, &symbol, &filter, stop)?;
                let bytes = 2 * size_of::<Place>() * (places.definitions.len() + places.references.len());
                Ok((places, bytes))
            }
        };
        let places = services.memo.get(cx, searching.deadline, key, find).await?;

        let start = cursor.map_or_else(Start::default, |cursor| cursor.start);
        let describe = move || {
            let source = |number| Ok((snapshot.file(&repo, number)?, &located.origin));
            let mut reply = Reply::page(&symbol, &places, start, limit, &source)?;
            reply.next_cursor =
                start.next(&places, limit).map(|start| pages.cursor(&Position { version, files, start }));
            let component = (!places.is_defined).then(|| component(&snapshot, &symbol.name)).flatten();
            reply.report.detail = snapshot.unmatched(&filter, &self.paths).or(component).or(reply.report.detail);
            let unsearched = snapshot.unsearched(&filter, &symbol.name).in_repo(&repo);
            Ok(Reply { report: unsearched.add_to(reply.report.with(located.stale.clone())), ..reply })
        };
        let reply: Result<Reply> = services.cpu.run(cx, describe).await?;
        Ok(Reply { usage: cx.usage(), ..reply? })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

/// One of Vue's or Svelte's is a file, which never writes its own name.
fn component(snapshot: &Snapshot, name: &str) -> Option<String> {
    let is_it = |path: &&String| {
        let file = path.rsplit('/').next().and_then(|file| file.split_once('.'));
        file.is_some_and(|(stem, ending)| {
            matches!(ending, "vue" | "svelte") && stem.replace('-', "").eq_ignore_ascii_case(name)
        })
    };
    let path = snapshot.entries().iter().map(|entry| &entry.path).find(is_it)?;
    Some(format!("no definition of `{name}` was found, but there is the component {path}"))
}
