//! Why code is as it is: the commits that touched a file or last wrote some of its lines, with the reasons behind them.

mod excerpt;
mod git;
mod lines;
mod local;
mod remote;
mod reply;

use lines::Wanted;
pub use reply::*;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::catalog::{Origin, Reference};
use crate::github::{self, Behind, Blamed};
use crate::jobs::fields::filled;
use crate::jobs::read::{clean_path, repo_or_url};
use crate::jobs::{Cost, Job, Services};
use crate::report::{Error, Report, Result, within};
use crate::runtime::{RequestContext, Stop};
use crate::text::Masked;

const DEFAULT_LIMIT: usize = 10;
const MAX_LIMIT: usize = 100;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = HistoryRequest, examples(json!({"repo": "pallets/flask", "path": "src/flask/app.py", "symbol": "Flask.run"})))]
pub struct Request {
    pub repo: Option<String>,
    pub path: Option<String>,
    /// A GitHub link to the file, in place of `repo` and `path`. Its line anchor counts.
    pub url: Option<String>,
    #[schema(minimum = 1)]
    pub start_line: Option<u32>,
    /// `start_line` by default.
    #[schema(minimum = 1)]
    pub end_line: Option<u32>,
    /// Such as `Cart.pay`.
    pub symbol: Option<String>,
    #[schema(default = 10, minimum = 1, maximum = 100)]
    pub limit: Option<usize>,
}

/// A request that has passed its checks.
struct Asked {
    /// In place of the one that a link names.
    path: Option<String>,
    lines: Option<Wanted>,
    limit: usize,
}

/// What GitHub or git knows, before it is put into words.
struct Found {
    origin: Origin,
    path: String,
    report: Report,
    /// Newest first, each with those of the lines that it wrote.
    commits: Vec<(github::Commit, Vec<[u32; 2]>)>,
    /// For the first commits, or for none.
    behind: Vec<Behind>,
    has_more: bool,
    lines: Vec<[u32; 2]>,
    uncommitted: Vec<[u32; 2]>,
    /// The text of the lines, which tells what part of a long reason is about them.
    code: Masked,
}

impl Job for Request {
    const NAME: &'static str = "history";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 2, github: 3, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let reference = services.catalog.parse(repo_or_url(&self.repo, &self.url)?)?;
        let asked = Asked {
            path: filled(self.path.as_deref()).and(self.path.as_deref()).map(clean_path).transpose()?,
            lines: Wanted::of(&self, &reference)?,
            limit: within("`limit`", self.limit.unwrap_or(DEFAULT_LIMIT), 1..=MAX_LIMIT)?,
        };
        let found = match &reference {
            Reference::GitHub(link) => remote::find(services, cx, link, asked).await?,
            _ => local::find(services, cx, &reference, asked).await?,
        };
        let usage = cx.usage();
        let reply = services.cpu.run_until(cx, move |stop: &Stop| Reply::of(found, usage, stop)).await?;
        Ok(Reply { usage: cx.usage(), ..reply.ok_or_else(|| Error::deadline("the reasons to be read"))? })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

impl Found {
    fn new(origin: Origin, path: String) -> Self {
        let (commits, behind, lines, uncommitted, code) = Default::default();
        Self { origin, path, report: Report::NO_HIT, commits, behind, has_more: false, lines, uncommitted, code }
    }

    /// `all` is newest first.
    fn list(&mut self, all: Vec<github::Commit>, limit: usize) {
        self.keep(all.into_iter().map(|commit| (commit, Vec::new())).collect(), limit);
    }

    fn blame(&mut self, all: &[Blamed], limit: usize) {
        self.keep(lines::writers(all, &self.lines), limit);
    }

    fn keep(&mut self, mut commits: Vec<(github::Commit, Vec<[u32; 2]>)>, limit: usize) {
        self.report = Report::found(!commits.is_empty()).with(self.report.gaps.clone());
        self.has_more = commits.len() > limit;
        commits.truncate(limit);
        self.commits = commits;
    }
}
