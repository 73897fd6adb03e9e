//! Reads the suite of `sluice score`. Whatever would make a case score wrongly is refused, by its line.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::cli::terminal;
use crate::jobs::fields::{self, one_or_many};
use crate::report::{Error, Result, within};
use crate::text::decode;

const FIELDS: [&str; 7] = ["id", "kind", "repo", "commit", "query", "relevant", "lines"];
/// Whoever writes one of these expects it to change what is asked.
const MISLEADING: [&str; 10] =
    ["ref", "sha", "branch", "tag", "version", "paths", "languages", "sources", "mode", "top_n"];
const MAX_LINES: u64 = 100_000;

/// A path, a first line and a last.
pub type Lines = (String, u32, u32);

#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub line: usize,
    pub id: Option<String>,
    pub kind: Option<String>,
    pub repo: String,
    pub commit: Option<String>,
    pub query: String,
    #[serde(deserialize_with = "one_or_many")]
    pub relevant: Vec<String>,
    #[serde(default)]
    pub lines: Vec<Lines>,
    #[serde(flatten)]
    others: BTreeMap<String, IgnoredAny>,
}

pub fn read(path: &Path) -> Result<Vec<Case>> {
    let name = path.display();
    let bytes = std::fs::read(path).map_err(|cause| Error::invalid(format!("cannot read {name}: {cause}")))?;
    let decoded = decode(&bytes);
    let (mut cases, mut ids, mut noted) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (line, text) in (1..).zip(decoded.text.lines()).filter(|(_, text)| !text.trim().is_empty()) {
        let invalid = |why: &str| Error::invalid(format!("{name}, line {line}: {why}"));
        if decoded.lossy && text.contains(char::REPLACEMENT_CHARACTER) {
            return Err(invalid("it is not UTF-8; save the suite in that encoding"));
        }
        let case = Case { line, ..case(text).map_err(|fault| invalid(&fault.detail))? };
        if case.id.clone().is_some_and(|id| !ids.insert(id)) {
            return Err(invalid("an earlier line has the same `id`"));
        }
        for field in case.others.keys().filter(|field| noted.insert(field.to_string())) {
            terminal::note(&format!("{name}, line {line}: the field `{field}` is not used"));
        }
        cases.push(case);
    }
    if cases.is_empty() { Err(Error::invalid(format!("{name} has no cases"))) } else { Ok(cases) }
}

fn case(line: &str) -> Result<Case> {
    // The parser sees one line, so its own idea of the position would mislead.
    let unreadable = |cause: serde_json::Error| {
        Error::invalid(format!("expected one JSON object; {}", cause.to_string().replace("line 1 ", "")))
    };
    let mut case: Case = fields::parse(serde_json::from_str(line).map_err(unreadable)?)?;
    let is_misleading = |field: &&String| {
        let field = field.trim().to_lowercase();
        MISLEADING.contains(&&*field) || FIELDS.iter().any(|known| strsim::jaro_winkler(known, &field) > 0.85)
    };
    if let Some(field) = case.others.keys().find(is_misleading) {
        return Err(Error::invalid(format!("unknown field `{field}`; a case has {}", FIELDS.join(", "))));
    }
    case.relevant = case.relevant.iter().map(|path| as_in_git(path)).collect::<BTreeSet<_>>().into_iter().collect();
    for (path, first, last) in &mut case.lines {
        *path = as_in_git(path);
        if !case.relevant.contains(path) {
            return Err(Error::invalid(format!("`lines` names `{path}`, which is not in `relevant`")));
        } else if !(1..=*last).contains(first) {
            return Err(Error::invalid(format!("`lines` has {first} to {last}; lines count from 1, first to last")));
        }
    }
    let lines = case.lines.iter().map(|(_, first, last)| u64::from(last - first) + 1).sum();
    within("the number of lines in `lines`", lines, 0..=MAX_LINES)?;
    if case.relevant.is_empty() { Err(Error::invalid("`relevant` names no path")) } else { Ok(case) }
}

fn as_in_git(path: &str) -> String {
    path.trim().split(['/', '\\']).filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}
