//! A grep of all the repositories that a pattern covers. N-grams say which files have to be read.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::{Cursor, Match, Reply, Request};
use crate::catalog::RepoPattern;
use crate::index::Found;
use crate::jobs::Services;
use crate::jobs::company::Company;
use crate::jobs::paging::{self, Pages};
use crate::report::{Code, Error, Gap, Report, Result};
use crate::runtime::RequestContext;
use crate::snapshot::{GrepMatch, GrepOptions, Pattern, Search, Searchable, StoredFile};
use crate::text::Filter;

/// It names a place and not a count, so a push to another repository does not move it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Position {
    /// In lower case.
    repo: String,
    /// Of the repository's commit and the file's path.
    seal: paging::Digest,
    file: u32,
    /// Matches of that file, and of all before it, that earlier pages had.
    in_file: usize,
    before: usize,
}

struct Placed {
    line: GrepMatch,
    file: Found,
    position: Position,
}

struct Page {
    matches: Vec<Placed>,
    total: usize,
    next: Option<Position>,
    /// What stopped the search, so that `total` counts only what was seen by then.
    cut: Option<Error>,
}

/// What has been found, a file at a time.
struct Progress {
    company: Company,
    search: Search,
    /// For each match that was kept, its file and how many come before it there.
    places: Vec<(Found, usize)>,
    /// How many files are done, and how many matches they had.
    files: usize,
    lines: usize,
    skip: usize,
}

impl Request {
    pub(super) async fn in_company(
        self,
        services: &Services,
        cx: &RequestContext,
        repos: &RepoPattern,
        (pattern, filter): (Pattern, Filter),
        options: GrepOptions,
        pages: Pages,
    ) -> Result<Reply> {
        let cursor = pages.position(self.cursor.as_deref())?;
        let searching = &cx.leaving_time_to_reply();
        let company = Company::open(services, searching, &[repos], &[]).await?;
        let words = self.pattern + &pattern.wide_letters();
        let Page { matches, total, next, cut } =
            search(services, searching, &company, pattern, &filter, options, cursor).await?;
        cx.repos.note(matches.iter().map(|it| &company.repos[it.file.collection as usize].full_name));
        let (repo, usage) = (repos.to_string(), cx.usage());
        let reply = move || {
            let detail = (total == 0).then(|| company.unmatched(&filter)).flatten();
            let cut = cut.map(|error| {
                Gap::new(error.code, format!("`total` may be too low, and `next_cursor` goes on: {error}"))
            });
            let report =
                company.unsearched(&filter, &words).add_to(Report { detail, ..Report::found(total > 0) }.with(cut));
            let placed = |Placed { line, file, position }| {
                let origin = company.origin(file);
                let found = Match { repo: Some(origin.name()), commit: origin.commit(), ..Match::new(&origin, line) };
                (found, Cursor::InCompany(position))
            };
            let (matches, positions) = matches.into_iter().map(placed).unzip();
            Reply {
                report,
                repo,
                commit: None,
                coverage: Some(company.coverage),
                matches,
                total,
                next_cursor: next.map(|next| pages.cursor(&next)),
                left_out: company.files.left_out(),
                usage,
                pages,
                positions,
            }
        };
        services.cpu.write_reply(cx.caller.clone(), reply).await
    }
}

async fn search(
    services: &Services,
    cx: &RequestContext,
    company: &Company,
    pattern: Pattern,
    filter: &Filter,
    options: GrepOptions,
    cursor: Option<Position>,
) -> Result<Page> {
    let mut files = company.files.matching(cx, pattern.syntax.clone(), filter).await?;
    let start = cursor.as_ref().map(|cursor| cursor.resume(company)).transpose()?;
    files.retain(|file| start.is_none_or(|(first, _)| *file >= first));
    let skip = start.filter(|(first, _)| files.first() == Some(first)).map_or(0, |(_, skip)| skip);
    let before = cursor.map_or(0, |cursor| cursor.before).saturating_sub(skip);

    // One more than fits shows where the next page starts.
    let search = Search::new(pattern, Filter::default(), GrepOptions { skip, limit: options.limit + 1, ..options });
    let progress = Progress { company: company.clone(), search, places: Vec::new(), files: 0, lines: 0, skip };
    // Shared, so that what was found outlives a deadline that passes between two slices.
    let shared = Arc::new(Mutex::new(progress));
    let mut rest = &files[..];
    let searching = async {
        while !rest.is_empty() {
            let batch = company.files.batch(rest);
            let loaded: Vec<_> = batch.iter().copied().zip(company.files.load(cx, batch).await?).collect();
            let (progress, first) = (shared.clone(), files.len() - rest.len());
            let step = move || {
                let progress = &mut *progress.lock().expect("a step that panics ends the search");
                let Some((found, file)) = loaded.get(progress.files - first) else { return Ok(Some(())) };
                progress.step(*found, file).map(|()| None)
            };
            services.cpu.run_sliced(cx, step).await?;
            rest = &rest[batch.len()..];
        }
        Ok::<_, Error>(())
    };
    let cut = match searching.await {
        Err(error) if matches!(error.code, Code::DeadlineExceeded | Code::IndexUnavailable) => Some(error),
        other => other.map(|()| None)?,
    };

    let progress = &mut *shared.lock().expect("a step that panics ends the search");
    let found = std::mem::take(&mut progress.search.found);
    let at = |file, in_file, lines: usize| Position::of(company, file, in_file, before.saturating_add(lines));
    let mut matches = Vec::new();
    for (line, &(file, in_file)) in found.matches.into_iter().zip(&progress.places) {
        matches.push(Placed { line, file, position: at(file, in_file, skip + matches.len()) });
    }
    let lines = found.total.max(skip);
    let next = match matches.split_off(matches.len().min(options.limit)).pop() {
        Some(spare) => Some(spare.position),
        None => files.get(progress.files).map(|unfinished| at(*unfinished, lines - progress.lines, lines)),
    };
    Ok(Page { matches, total: before.saturating_add(lines), next, cut })
}

impl Progress {
    fn step(&mut self, found: Found, file: &StoredFile) -> Result<()> {
        let (path, text, packed) = (self.company.path(found), &file.text[..], &file.packed[..]);
        let is_done =
            self.search.step_in(&Searchable { path, text, packed, lossy: file.lossy, redacted: file.redacted })?;
        let new = self.places.len()..self.search.found.matches.len();
        self.places.extend(new.map(|kept| (found, self.skip + kept - self.lines)));
        if is_done {
            (self.files, self.lines) = (self.files + 1, self.search.found.total);
        }
        Ok(())
    }
}

impl Position {
    fn of(company: &Company, file: Found, in_file: usize, before: usize) -> Self {
        let repo = company.repos[file.collection as usize].full_name.to_lowercase();
        Self { repo, seal: seal(company, file), file: file.entry, in_file, before }
    }

    /// The first file to read, and how many of its matches to pass over. A repository that has gone is passed over too.
    fn resume(&self, company: &Company) -> Result<(Found, usize)> {
        let place = company.repos.partition_point(|repo| repo.full_name.to_lowercase() < self.repo);
        let file = Found { collection: place as u32, entry: self.file };
        if company.repos.get(place).is_none_or(|repo| !repo.full_name.eq_ignore_ascii_case(&self.repo)) {
            return Ok((Found { entry: 0, ..file }, 0));
        }
        let is_same = company.files.has(file) && seal(company, file) == self.seal;
        if is_same { Ok((file, self.in_file.min(u32::MAX as usize))) } else { Err(paging::outdated(&self.repo)) }
    }
}

fn seal(company: &Company, file: Found) -> paging::Digest {
    paging::digest([company.files.commit(file.collection as usize).unwrap_or_default(), company.path(file)])
}
