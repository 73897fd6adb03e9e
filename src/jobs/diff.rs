//! The diff of two texts that the caller sends. They are the caller's own, so nothing in them is masked.

use std::time::Instant;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::jobs::{Cost, Job, Services};
use crate::report::{Code, Error, Report, Result, within};
use crate::runtime::{Portion, RequestContext};
use crate::syntax::diff::{Analysis, COARSE, Change, FileVersion, MAX_CONTEXT_LINES, MAX_LINES, Options, count_lines};

const DEFAULT_CONTEXT_LINES: usize = 3;
const MAX_PATH: usize = 4096;
/// Up to this size a diff takes a few milliseconds, and need not wait behind slow work.
const QUICK_BYTES: usize = 32 << 10;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = DiffRequest, examples(json!({"path": "cart.py", "base": "def total(cart):\n    return 0\n", "head": "def total(cart):\n    return sum(cart)\n"})))]
pub struct Request {
    /// From the repository's root. Its ending says which language the texts are in.
    pub path: String,
    /// Null for an added file.
    pub base: Option<String>,
    /// Null for a deleted file.
    pub head: Option<String>,
    #[schema(default = 3, maximum = 100_000)]
    pub context_lines: Option<usize>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = DiffReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    /// A whole git patch. Empty if the texts are equal.
    pub diff: String,
    pub additions: usize,
    pub deletions: usize,
    #[serde(flatten)]
    pub analysis: Analysis,
    /// A text holds a NUL, so the patch is a binary one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
}

impl Job for Request {
    const NAME: &'static str = "diff";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        std::iter::empty()
    }

    fn cost(&self) -> Cost {
        Cost { github: 0, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let Request { base, head, .. } = self;
        let path = check_path(&self.path)?.to_owned();
        let context_lines =
            within("`context_lines`", self.context_lines.unwrap_or(DEFAULT_CONTEXT_LINES), 0..=MAX_CONTEXT_LINES)?;
        if base.is_none() && head.is_none() {
            return Err(Error::invalid(
                "give `base`, `head` or both; only an added or deleted file has one of them null",
            ));
        }
        if base.iter().chain(&head).any(|text| count_lines(text.as_bytes()) > MAX_LINES) {
            return Err(Error::new(
                Code::TooLarge,
                format!("`base` and `head` may each have {MAX_LINES} lines at most"),
            ));
        }
        let bytes: usize = base.iter().chain(&head).map(String::len).sum();
        let give_up = cx.portion(Portion::LastStep).deadline.into_std();
        let work = move |has_left: &dyn Fn() -> bool| {
            let options = Options { context_lines, stop: &|| has_left() || Instant::now() >= give_up, mask: false };
            let [old, new] =
                [&base, &head].map(|text| text.as_ref().map(|text| FileVersion::of(&path, text.as_bytes())));
            let [base, head] = [&base, &head].map(|text| text.as_deref().unwrap_or_default().as_bytes());
            let diff = Change { old, new, copied: false }.diff(base, head, &options);
            Reply {
                report: if diff.coarse { Report::partial(Code::DeadlineExceeded, COARSE) } else { Report::OK },
                diff: diff.patch.to_string(),
                additions: diff.additions,
                deletions: diff.deletions,
                analysis: diff.analysis,
                binary: diff.binary,
            }
        };
        if bytes <= QUICK_BYTES {
            return services.cpu.run(cx, move || work(&|| false)).await;
        }
        services.cpu.run_until(cx, move |stop| work(&|| stop.is_due())).await
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

/// Git applies no patch to a path outside the work tree.
fn check_path(path: &str) -> Result<&str> {
    let path = path.trim_start_matches("./");
    within("the length of `path`", path.len(), 1..=MAX_PATH)?;
    let is_refused =
        |part: &str| matches!(part, "" | "." | "..") || part.eq_ignore_ascii_case(".git") || part.contains('\0');
    if path.split('/').any(is_refused) {
        return Err(Error::invalid(
            "`path` must name a file from the repository's root, such as `src/app.py`, with no `..` or `.git` in it",
        ));
    }
    Ok(path)
}
