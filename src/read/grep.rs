//! Every line of a snapshot that matches a pattern, a page at a time.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;

use crate::error::{Code, Error, Result};
use crate::fields::{one_or_many, within};
use crate::github::{Link, Reference, Target};
use crate::job::{Job, Usage};
use crate::outcome::Report;
use crate::rank::Filter;
use crate::services::Services;
use crate::snapshot::{EntryKind, GrepOptions};

const LONGEST_PATTERN: usize = 1024;
const MOST_MATCHES: usize = 1000;
const MOST_CONTEXT_LINES: usize = 20;
/// Matching takes time in proportion to this, so it bounds the work for one file.
const LARGEST_PROGRAM_BYTES: usize = 1 << 20;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = GrepRequest, examples(json!({"repo": "pallets/flask", "pattern": "url_for(", "paths": ["src"]})))]
pub struct Request {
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
    #[schema(minimum = 1)]
    #[expect(dead_code, reason = "admission reads it before the job begins")]
    pub deadline_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = GrepReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub commit: Option<String>,
    pub matches: Vec<Match>,
    /// Matching lines on all pages together.
    pub total: usize,
    pub next_cursor: Option<String>,
    /// How many files were not searched, by reason.
    #[schema(value_type = BTreeMap<String, usize>)]
    pub left_out: BTreeMap<EntryKind, usize>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = GrepMatch)]
pub struct Match {
    pub path: String,
    pub line: u32,
    /// A very long line is cut around the match.
    pub text: String,
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub before: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
}

/// It holds no right of access: the repository is checked again for every page.
#[derive(Serialize, Deserialize)]
struct Cursor {
    version: String,
    skip: usize,
    search: String,
}

pub async fn grep(services: &Services, job: &Job, request: Request) -> Result<Reply> {
    let limit = within("`limit`", request.limit.unwrap_or(100), 1..=MOST_MATCHES)?;
    let context_lines = within("`context_lines`", request.context_lines, 0..=MOST_CONTEXT_LINES)?;
    let (pattern, filter) = (compile(&request)?, Filter::new(&request.paths, &[])?);
    let search = fingerprint(&request);
    let cursor = request.cursor.as_deref().map(|text| Cursor::read(text, &search)).transpose()?;
    let mut reference = services.repos.parse(&request.repo)?;
    if let (Reference::GitHub(Link { target, .. }), Some(cursor)) = (&mut reference, &cursor) {
        *target = Target::Ref(cursor.version.clone());
    }

    let searching = job.leaving_time_to_reply();
    let (located, snapshot) = services.repos.open(&searching, &reference).await?;
    let (version, left_out) = (snapshot.version().to_owned(), snapshot.left_out());
    if cursor.as_ref().is_some_and(|cursor| cursor.version != version) {
        return Err(Error::new(Code::Conflict, "the folder has changed since that `cursor`; start again without it"));
    }
    let skip = cursor.map_or(0, |cursor| cursor.skip);
    let options = GrepOptions { context_lines, skip, limit, deadline: searching.deadline.into_std() };
    let found = services.cpu.run_slow(&searching, move || snapshot.grep(&pattern, &filter, options)).await??;

    let shown = skip + found.matches.len();
    let report = match (found.complete, located.stale) {
        (false, _) if found.matches.is_empty() => return Err(Error::deadline("the search to finish")),
        (false, _) => Report::despite(&Error::deadline("the search to finish, so `total` may be too low")),
        (true, stale) => stale.unwrap_or(Report::found(found.total > 0)),
    };
    let matches = found.matches.into_iter().map(|found| Match {
        url: located.origin.url(&found.path, Some((found.line, found.line))),
        path: found.path,
        line: found.line,
        text: found.text,
        before: found.before,
        after: found.after,
        lossy: found.lossy,
        redacted: found.redacted,
    });
    Ok(Reply {
        report,
        repo: located.origin.name(),
        commit: located.origin.commit(),
        matches: matches.collect(),
        total: found.total,
        next_cursor: (shown < found.total || !found.complete).then(|| Cursor { version, skip: shown, search }.write()),
        left_out,
        usage: job.usage(),
    })
}

fn compile(request: &Request) -> Result<Regex> {
    within("the length of `pattern`", request.pattern.chars().count(), 1..=LONGEST_PATTERN)?;
    if request.pattern.contains('\n') {
        return Err(Error::invalid("`pattern` is matched within one line, so it cannot hold a line break"));
    }
    let source = if request.regex { request.pattern.clone() } else { regex::escape(&request.pattern) };
    let mut builder = RegexBuilder::new(&source);
    builder.case_insensitive(request.ignore_case).multi_line(true).crlf(true).size_limit(LARGEST_PROGRAM_BYTES);
    builder.build().map_err(|cause| Error::invalid(format!("`pattern` is not a usable regular expression: {cause}")))
}

fn fingerprint(Request { pattern, regex, ignore_case, paths, .. }: &Request) -> String {
    hex::encode(&Sha256::digest(serde_json::json!([pattern, regex, ignore_case, paths]).to_string())[..4])
}

impl Cursor {
    fn read(text: &str, search: &str) -> Result<Self> {
        let cursor =
            BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|bytes| postcard::from_bytes::<Self>(&bytes).ok());
        let ours = cursor.filter(|cursor| cursor.search == search && u32::try_from(cursor.skip).is_ok());
        ours.ok_or_else(|| {
            Error::invalid("`cursor` is not from this search; send it with the same `pattern` and `paths`")
        })
    }

    fn write(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(postcard::to_stdvec(self).unwrap_or_default())
    }
}
