//! Reading without ranking: one file, a folder's listing, every match of a pattern, or an issue.

pub mod file;
pub mod grep;
pub mod issue;
pub mod tree;

use crate::catalog::{Catalog, Reference};
use crate::github::{Link, RepoName, Target};
use crate::jobs::fields::filled;
use crate::report::{Error, Result, within};

const MAX_PATH: usize = 4096;
/// GitHub's GraphQL API takes no larger number.
const MAX_NUMBER: u64 = i32::MAX as u64;

/// A path inside a repository, as people type it: `./src//a.py`, `/src/` and `.` are all understood.
pub(super) fn clean_path(path: &str) -> Result<String> {
    let parts: Vec<_> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") || path.contains('\0') || path.len() > MAX_PATH {
        return Err(Error::invalid(format!("`path` must stay inside the repository, in {MAX_PATH} bytes or fewer")));
    }
    Ok(parts.join("/"))
}

/// The routes that take a pasted link take it in either field.
pub(super) fn repo_or_url<'a>(repo: &'a Option<String>, url: &'a Option<String>) -> Result<&'a str> {
    match (filled(repo.as_deref()), filled(url.as_deref())) {
        (Some(text), None) | (None, Some(text)) => Ok(text),
        _ => Err(Error::invalid("give either `repo` or `url`")),
    }
}

/// The first line and the last, from the fields or else from a link's anchor.
pub(super) fn wanted_lines(start: Option<u32>, end: Option<u32>, reference: &Reference) -> Result<Option<(u32, u32)>> {
    let lines = match (start, end, reference) {
        (None, None, Reference::GitHub(Link { target: Target::RefAndPath { lines, .. }, .. })) => *lines,
        (None, None, _) => None,
        _ => Some((start.unwrap_or(1), end.unwrap_or(u32::MAX))),
    };
    if lines.is_some_and(|(start, end)| start == 0 || end < start) {
        return Err(Error::invalid("lines count from 1, and `end_line` cannot come before `start_line`"));
    }
    Ok(lines)
}

/// The issue or pull request, as `kind` calls it, that `repo`, `url` and `number` name. Those that are given must agree.
pub(super) fn wanted_thread<'a>(
    catalog: &Catalog,
    kind: &str,
    repo_and_url: impl IntoIterator<Item = &'a String>,
    number: Option<u64>,
) -> Result<(RepoName, u64)> {
    let (mut names, mut numbers) = (Vec::new(), Vec::from_iter(number));
    for text in repo_and_url.into_iter().filter_map(|text| filled(Some(text))) {
        let Reference::GitHub(Link { repo, target }) = catalog.parse(text)?.single()? else {
            return Err(Error::invalid(format!("a local folder has no {kind}s")));
        };
        names.push(repo);
        numbers.extend(target.number());
    }
    names.dedup();
    numbers.dedup();
    match (&names[..], &numbers[..]) {
        ([name], [number]) => Ok((name.clone(), within(&format!("the {kind}'s `number`"), *number, 1..=MAX_NUMBER)?)),
        ([], _) | (_, []) => {
            Err(Error::invalid(format!("name the {kind}: give `repo` and `number`, its `url`, or owner/name#12")))
        }
        _ => Err(Error::invalid(format!("`repo`, `number` and `url` name different {kind}s; give only one"))),
    }
}

pub(super) fn missing_path(repo: &str, path: &str) -> Error {
    let hint = if path.contains('\\') { "; folders are separated by `/`" } else { "" };
    Error::not_found(format!("{repo} has nothing at `{path}`{hint}"))
}
