//! Which lines a request is about, and which commits wrote them.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::github::{Blamed, Commit};
use crate::report::{Error, Gap, Result};
use crate::syntax::Structure;
use crate::syntax::navigate::Symbol;

pub enum Wanted {
    Range(u32, u32),
    Symbol(String),
}

impl Wanted {
    /// In order, and none inside another; and why they may not be exact.
    pub fn runs(&self, path: &str, text: &str) -> Result<(Vec<[u32; 2]>, Option<Gap>)> {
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
