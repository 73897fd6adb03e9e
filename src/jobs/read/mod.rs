//! Reading without ranking: one file, a folder's listing, every match of a pattern, or an issue.

pub mod file;
pub mod grep;
pub mod issue;
pub mod tree;

use crate::report::{Error, Result};

const MAX_PATH: usize = 4096;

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
    // Forms and templates send an empty string for a field that was left out.
    let filled = |field: &'a Option<String>| field.as_deref().filter(|text| !text.trim().is_empty());
    match (filled(repo), filled(url)) {
        (Some(text), None) | (None, Some(text)) => Ok(text),
        _ => Err(Error::invalid("give either `repo` or `url`")),
    }
}

pub(super) fn missing_path(repo: &str, path: &str) -> Error {
    let hint = if path.contains('\\') { "; folders are separated by `/`" } else { "" };
    Error::not_found(format!("{repo} has nothing at `{path}`{hint}"))
}
