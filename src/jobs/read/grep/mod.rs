//! Every line of a snapshot that matches a pattern, a page at a time.

mod in_company;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::catalog::{Origin, Reference};
use crate::github::{Link, Target};
use crate::jobs::company::Coverage;
use crate::jobs::fields::one_or_many;
use crate::jobs::paging::{self, Pages};
use crate::jobs::{Cost, Job, Services};
use crate::report::{Code, Error, Gap, Report, Result, within};
use crate::runtime::{RequestContext, Usage};
use crate::snapshot::{EntryKind, GrepMatch, GrepOptions, Pattern, Search};
use crate::text::{Filter, Masked};

const MAX_PATTERN: usize = 1024;
const MAX_MATCHES: usize = 1000;
const MAX_CONTEXT_LINES: usize = 20;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = GrepRequest, examples(json!({"repo": "pallets/flask", "pattern": "url_for(", "paths": ["src"]})))]
pub struct Request {
    /// One repository, or a pattern such as `acme/*`.
    pub repo: String,
    /// Matched within one line.
    #[schema(min_length = 1, max_length = 1024)]
    pub pattern: String,
    /// Reads `pattern` as a regular expression, in Rust's syntax: no look-around or back-references.
    #[serde(default)]
    pub regex: bool,
    #[serde(default)]
    pub ignore_case: bool,
    /// Globs such as `src/**`, `*.py` or `!tests`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    #[serde(default)]
    #[schema(maximum = 20)]
    pub context_lines: usize,
    /// Matches on one page.
    #[schema(default = 100, minimum = 1, maximum = 1000)]
    pub limit: Option<usize>,
    /// The last reply's `next_cursor`. Every page comes from the same commit.
    pub cursor: Option<String>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = GrepReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    /// Null for a pattern, whose matches each name their own.
    pub commit: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub coverage: Option<Coverage>,
    pub matches: Vec<Match>,
    /// Matching lines on all pages together.
    pub total: usize,
    pub next_cursor: Option<String>,
    /// How many files were not searched, by reason.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub left_out: BTreeMap<EntryKind, usize>,
    pub usage: Usage,
    #[serde(skip)]
    pages: Pages,
    /// At which each match stands.
    #[serde(skip)]
    positions: Vec<Cursor>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = GrepMatch)]
pub struct Match {
    /// These two are there if `repo` was a pattern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub path: String,
    pub line: u32,
    /// A very long line is cut around the match.
    #[schema(value_type = String)]
    pub text: Masked,
    /// The definition that the line is in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub before: Vec<Masked>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(value_type = Vec<String>)]
    pub after: Vec<Masked>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Position {
    /// Of the snapshot.
    version: String,
    /// How many of its files are at hand. When more have been fetched, `skip` counts other lines.
    files: usize,
    skip: u32,
}

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
enum Cursor {
    InSnapshot(Position),
    InCompany(in_company::Position),
}

impl Job for Request {
    const NAME: &'static str = "grep";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        [&self.repo].into_iter()
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 1, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let limit = within("`limit`", self.limit.unwrap_or(100), 1..=MAX_MATCHES)?;
        let context_lines = within("`context_lines`", self.context_lines, 0..=MAX_CONTEXT_LINES)?;
        let mut reference = services.catalog.parse(&self.repo)?;
        let (request, cpu) = (self.clone(), &services.cpu);
        let compile = move || compile(&request);
        let (pattern, filter) = if self.regex { cpu.run_slow(cx, compile).await } else { cpu.run(cx, compile).await }??;
        let searching = cx.leaving_time_to_reply();
        let options = GrepOptions { context_lines, skip: 0, limit, deadline: searching.deadline.into_std() };
        let asked = (Self::NAME, &self.pattern, self.regex, self.ignore_case, &self.paths);
        if let Some(repos) = reference.pattern() {
            let pages = Pages::of((asked, repos.to_string()));
            return Box::pin(self.in_company(services, cx, repos, (pattern, filter), options, pages)).await;
        }

        let pages = Pages::of(asked);
        let cursor: Option<Position> = pages.position(self.cursor.as_deref())?;
        if let (Reference::GitHub(Link { target, .. }), Some(cursor)) = (&mut reference, &cursor) {
            *target = Target::Ref(cursor.version.clone());
        }
        let (located, snapshot) = services.catalog.open(&searching, &reference).await?;
        let (version, left_out) = (snapshot.version().to_owned(), snapshot.left_out());
        if cursor.as_ref().is_some_and(|cursor| cursor.version != version) {
            return Err(paging::outdated("the folder"));
        }
        let files = snapshot.entries().len() - left_out.get(&EntryKind::Unavailable).unwrap_or(&0);
        if cursor.as_ref().is_some_and(|cursor| cursor.files != files) {
            return Err(paging::outdated("how much of the commit could be fetched"));
        }
        let start = Position { version, files, skip: cursor.map_or(0, |cursor| cursor.skip) };
        let skip = start.skip as usize;
        let options = GrepOptions { skip, ..options };
        let words = self.pattern + &pattern.wide_letters();
        // Shared, so that what was found outlives a deadline that passes between two slices.
        let state = Arc::new(Mutex::new((Search::new(pattern, filter.clone(), options), None)));
        let shared = state.clone();
        let step = move || {
            let (search, unseen) = &mut *shared.lock().unwrap_or_else(PoisonError::into_inner);
            unseen.get_or_insert_with(|| {
                (snapshot.unsearched(&filter, &words), snapshot.unmatched(&filter, &self.paths))
            });
            Ok((!search.step(&snapshot)?).then_some(()))
        };
        match cpu.run_sliced(&searching, step).await {
            Err(error) if error.code != Code::DeadlineExceeded => return Err(error),
            _ => {}
        }
        let (search, unseen) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
        let (found, (unsearched, detail)) = (std::mem::take(&mut search.found), unseen.take().unwrap_or_default());

        let shown = skip + found.matches.len();
        let late = match found.complete {
            false if found.matches.is_empty() => return Err(Error::deadline("the search to finish")),
            false => Some(Gap::from(&Error::deadline("the search to finish, so `total` may be too low"))),
            true => None,
        };
        let report = Report { detail, ..Report::found(found.total > 0) }.with(late).with(located.stale);
        let report = unsearched.in_repo(&located.origin.name()).add_to(report);
        let matches = found.matches.into_iter().map(|found| Match::new(&located.origin, found));
        Ok(Reply {
            report,
            repo: located.origin.name(),
            commit: located.origin.commit(),
            coverage: None,
            matches: matches.collect(),
            total: found.total,
            next_cursor: (shown < found.total || !found.complete).then(|| pages.cursor(&start.after(shown - skip))),
            left_out,
            usage: cx.usage(),
            pages,
            positions: (0..shown - skip).map(|count| Cursor::InSnapshot(start.after(count))).collect(),
        })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

fn compile(request: &Request) -> Result<(Pattern, Filter)> {
    within("the length of `pattern`", request.pattern.chars().count(), 1..=MAX_PATTERN)?;
    if request.pattern.contains('\n') {
        return Err(Error::invalid("`pattern` is matched within one line, so it cannot hold a line break"));
    }
    let compile = if request.regex { Pattern::regex } else { Pattern::literal };
    Ok((compile(&request.pattern, request.ignore_case)?, Filter::new(&request.paths, &[])?))
}

impl Reply {
    /// For a way in that can show only the first `count` matches.
    pub fn cursor_after(&self, count: usize) -> Option<String> {
        self.positions.get(count).map(|position| self.pages.cursor(position)).or_else(|| self.next_cursor.clone())
    }
}

impl Match {
    fn new(origin: &Origin, GrepMatch { path, line, text, within, before, after, lossy, redacted }: GrepMatch) -> Self {
        let url = origin.url(&path, Some((line, line)));
        Self { repo: None, commit: None, path, line, text, within, url, before, after, lossy, redacted }
    }
}

impl Position {
    fn after(&self, count: usize) -> Self {
        Self { skip: self.skip.saturating_add(count as u32), ..self.clone() }
    }
}
