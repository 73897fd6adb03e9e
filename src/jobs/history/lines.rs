//! Which lines a request is about, and which commits wrote them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Found, Request};
use crate::catalog::Reference;
use crate::github::{Blamed, Commit, Link, Target};
use crate::jobs::fields::filled;
use crate::jobs::read::file::{self, Kind};
use crate::jobs::{Job, Services};
use crate::report::{Error, Gap, Reason, Report, Result};
use crate::runtime::RequestContext;
use crate::syntax::Structure;
use crate::syntax::navigate::Symbol;
use crate::text::Masked;

#[derive(Clone)]
pub enum Wanted {
    Range(u32, u32),
    Symbol(String),
}

impl Wanted {
    pub fn of(request: &Request, reference: &Reference) -> Result<Option<Self>> {
        let wanted = match (request.start_line, request.end_line, filled(request.symbol.as_deref()), reference) {
            (None, None, Some(symbol), _) => Some(Self::Symbol(symbol.into())),
            (_, _, Some(_), _) => return Err(Error::invalid("give either `symbol` or a range of lines")),
            (None, None, _, Reference::GitHub(Link { target: Target::RefAndPath { lines, .. }, .. })) => {
                lines.map(|(start, end)| Self::Range(start, end))
            }
            (start, end, ..) => end.or(start).map(|end| Self::Range(start.unwrap_or(1), end)),
        };
        if matches!(wanted, Some(Self::Range(start, end)) if start == 0 || end < start) {
            return Err(Error::invalid("lines count from 1, and `end_line` cannot come before `start_line`"));
        }
        Ok(wanted)
    }

    /// In order, and none inside another; and why they may not be exact.
    fn runs(&self, path: &str, text: &str) -> Result<(Vec<[u32; 2]>, Option<Gap>)> {
        let total = text.lines().count() as u32;
        match self {
            Self::Range(start, _) if *start > total => {
                Err(Error::invalid(format!("`start_line` is {start}, but the file has {total} lines")))
            }
            Self::Range(start, end) => Ok((vec![[*start, total.min(*end)]], None)),
            Self::Symbol(symbol) => {
                let (symbol, structure) = (Symbol::parse("`symbol`", symbol)?, Structure::of(path, text, true));
                // The reply shows no code, so nobody would notice that it is about another owner's member.
                let mut named = symbol.in_file(path, &structure);
                named.retain(|it| structure.owner(it).is_none() || symbol.is_owner_of(path, &structure, it));
                if named.is_empty() {
                    return Err(symbol.missing_in(path, &structure));
                }
                let doubt = named.iter().find_map(|it| structure.doubt(it.start_line..=it.end_line));
                Ok((joined(named.iter().map(|it| [it.comment_line, it.end_line])), doubt))
            }
        }
    }
}

impl Found {
    /// The file or folder, as `/v1/file` would give it.
    pub(super) async fn read(&self, services: &Services, cx: &RequestContext) -> Result<file::File> {
        let repo = self.origin.name() + &self.origin.commit().map(|sha| format!("@{sha}")).unwrap_or_default();
        let request = file::Request { repo: Some(repo), path: Some(self.path.clone()), ..Default::default() };
        Ok(request.run(services, cx).await?.file)
    }

    /// Finds the lines in the file's text.
    pub(super) async fn choose(
        &mut self,
        services: &Services,
        cx: &RequestContext,
        wanted: Wanted,
        text: Masked,
    ) -> Result<()> {
        let path = self.path.clone();
        let choose = move || {
            let (runs, doubt) = wanted.runs(&path, &text)?;
            let chosen = (1..).zip(text.split_lines()).filter(|(line, _)| holds(&runs, *line)).map(|(_, text)| text);
            Ok::<_, Error>((Masked::join(chosen, "\n"), runs, Report::NO_HIT.with(doubt)))
        };
        (self.code, self.lines, self.report) = services.cpu.run_slow(cx, choose).await??;
        Ok(())
    }

    pub(super) fn withheld(self) -> Self {
        Self {
            report: Report::skipped(Reason::Withheld, "the file holds secrets"),
            ..Self::new(self.origin, self.path)
        }
    }
}

pub fn text_of(file: file::File, path: &str) -> Result<Masked> {
    let no_lines = || Error::invalid(format!("`{path}` is not a text file, so leave out the lines and `symbol`"));
    file.content.filter(|_| file.kind == Kind::Text).ok_or_else(no_lines)
}

/// The commits that wrote any of `runs`, newest first, each with those that it wrote.
pub fn writers(blame: &[Blamed], runs: &[[u32; 2]]) -> Vec<(Commit, Vec<[u32; 2]>)> {
    let mut written = HashMap::<&str, (&Commit, Vec<_>)>::new();
    for Blamed { first, last, commit } in blame {
        let met = runs[runs.partition_point(|run| run[1] < *first)..].iter().take_while(|run| run[0] <= *last);
        for [start, end] in met {
            written.entry(&commit.sha).or_insert((commit, Vec::new())).1.push([*start.max(first), *end.min(last)]);
        }
    }
    let mut all = Vec::from_iter(written.into_values().map(|(commit, runs)| (commit.clone(), joined(runs))));
    all.sort_by_key(|(commit, runs)| (Reverse(commit.date), runs[0]));
    all
}

/// In order, with those that touch made one.
pub fn joined(runs: impl IntoIterator<Item = [u32; 2]>) -> Vec<[u32; 2]> {
    let mut runs = Vec::from_iter(runs);
    runs.sort_unstable();
    runs.dedup_by(|next, kept| {
        let touches = next[0] <= kept[1].saturating_add(1);
        kept[1] = if touches { kept[1].max(next[1]) } else { kept[1] };
        touches
    });
    runs
}

pub fn holds(runs: &[[u32; 2]], line: u32) -> bool {
    runs.get(runs.partition_point(|run| run[1] < line)).is_some_and(|run| run[0] <= line)
}
