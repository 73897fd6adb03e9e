//! From a file's texts to its entry in `file_changes`.

use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::files::{Content, File, key};
use super::gaps;
use super::reply::FileChange;
use crate::jobs::Services;
use crate::jobs::memo::Stop;
use crate::jobs::paging::{Digest, digest};
use crate::report::{Code, Gap, Reason, Report, Result};
use crate::runtime::{Portion, RequestContext};
use crate::syntax::diff::{Analysis, COARSE, Diff, Hunk, Options};
use crate::text::content::{may_hide_text, utf16};
use crate::text::language::Language;
use crate::text::{Masked, decode};

/// Files are diffed in slices of about this much text, each of which gives its permit back.
const SLICE_BYTES: usize = 128 << 10;
/// What a file counts for beside its texts.
const FILE_BYTES: usize = 1000;
/// More than code has, so that a page is not short of files.
const BYTES_PER_TOKEN: usize = 6;
const NOT_TEXT: &str =
    "it holds NUL bytes, or is text in an encoding that it does not name, so its lines are not shown";

/// A file whose `diff` holds only the header, as a page may not take every hunk.
pub struct Diffed {
    pub change: FileChange,
    pub hunks: Vec<Hunk>,
    /// Of the hunks' bodies.
    pub bytes: usize,
    pub digest: Digest,
    pub is_bulky: bool,
    /// What is wrong with a diff whose texts were read.
    pub gaps: Vec<Gap>,
}

/// The files in `range`, in order. With `max_tokens`, it stops once it has more than a page can hold.
pub async fn of(
    services: &Services,
    cx: &RequestContext,
    files: &Arc<[File]>,
    range: Range<usize>,
    context_lines: usize,
    max_tokens: Option<usize>,
) -> Result<Vec<Arc<Diffed>>> {
    let give_up = cx.portion(Portion::LastStep).deadline;
    let diff_slice = async |slice: Range<usize>| {
        let (key, files) = (key("diffs", &context_lines.to_string(), &files[slice.clone()]), Arc::clone(files));
        let wanted = range.start.saturating_sub(slice.start)..range.end.min(slice.end) - slice.start;
        let work = move |stop: Stop| {
            let options = Options { context_lines, stop, mask: true };
            let diffed = Vec::from_iter(files[slice.clone()].iter().map(|file| Arc::new(diff(file, &options))));
            let bytes = diffed.iter().map(|file| file.memory()).sum();
            Ok((diffed, bytes))
        };
        services.memo.get(cx, give_up, key, work).await.map(|diffed| diffed[wanted].to_vec())
    };
    let slices = slices(files).into_iter().filter(|slice| slice.start.max(range.start) < slice.end.min(range.end));
    let mut slices = stream::iter(Vec::from_iter(slices.map(diff_slice))).buffered(services.cpu.cores());
    let enough = max_tokens.map_or(usize::MAX, |tokens| tokens.saturating_mul(BYTES_PER_TOKEN));
    let (mut diffed, mut bytes) = (Vec::new(), 0);
    while bytes < enough
        && let Some(slice) = slices.next().await
    {
        let slice = slice?;
        // A huge file may be left out altogether, so it alone does not fill a page.
        bytes += slice.iter().map(|file| (100 + file.bytes).min(enough / 2)).sum::<usize>();
        diffed.extend(slice);
    }
    Ok(diffed)
}

/// A withheld file says so itself, and leaves the section complete: asking again would bring no more.
pub fn file_gaps(files: &[File], diffs: &[Arc<Diffed>]) -> Vec<Gap> {
    let unread = files.iter().flat_map(|file| {
        let gaps = if let Content::Unread(why) = &file.content { &why.gaps[..] } else { &[] };
        gaps.iter().map(|gap| (file.listed.filename.as_str(), gap.clone()))
    });
    let flawed =
        diffs.iter().flat_map(|file| file.gaps.iter().map(|gap| (file.change.file_path.as_str(), gap.clone())));
    gaps::merged(unread.chain(flawed))
}

/// They do not depend on where a page starts, so that every page finds those of the others.
fn slices(files: &[File]) -> Vec<Range<usize>> {
    let (mut slices, mut start, mut bytes) = (Vec::new(), 0, 0);
    for (at, file) in files.iter().enumerate() {
        bytes += FILE_BYTES + file.listed.patch.as_ref().map_or(0, String::len);
        if let Content::Texts([old, new]) = &file.content {
            bytes += old.len() + new.len();
        }
        if bytes >= SLICE_BYTES || at + 1 == files.len() {
            slices.push(start..at + 1);
            (start, bytes) = (at + 1, 0);
        }
    }
    slices
}

impl Diffed {
    fn memory(&self) -> usize {
        let Analysis { symbols, imports, .. } = &self.change.analysis;
        let names = [&symbols.added, &symbols.removed, &symbols.changed].map(Vec::len).iter().sum::<usize>()
            + [&imports.added, &imports.removed, &self.change.related_modules].map(Vec::len).iter().sum::<usize>();
        FILE_BYTES + 2 * self.bytes + 200 * (names + self.hunks.len())
    }
}

fn diff(file: &File, options: &Options) -> Diffed {
    let listed = &file.listed;
    let unread = || Analysis::skipped(&listed.filename, Reason::NoContent);
    let language = Language::of_path(&listed.filename);
    let encoding = match &file.content {
        Content::Texts([old, new]) if !may_hide_text(&listed.filename, new) => utf16(old).or(utf16(new)),
        _ => None,
    };
    let (diff, report) = match &file.content {
        Content::Texts([old, new]) => {
            let decoded = encoding.and_then(|_| diff_decoded(file, [old, new], options));
            let diff = decoded.unwrap_or_else(|| file.change.diff(old, new, options));
            let may_be_text = language.is_some() || new.starts_with(b"#!") || utf16(new).is_some();
            let is_hidden = diff.binary && may_be_text && decode(old).text != decode(new).text;
            let coarse = diff.coarse.then(|| Gap::new(Code::DeadlineExceeded, COARSE));
            let report = Report::OK.with(coarse).with(is_hidden.then(|| Gap::new(Reason::NotText, NOT_TEXT)));
            (Some(diff), report)
        }
        Content::NotNeeded => (Some(file.change.without_content()), Report::OK),
        Content::Withheld => (None, Report::skipped(Reason::Withheld, "the file holds secrets")),
        Content::Unread(why) if file.seems_binary => (Some(file.change.without_content()), why.clone().into_partial()),
        Content::Unread(why) => match listed.patch.as_ref().and_then(|hunks| file.change.with_hunks(hunks)) {
            Some(diff) => {
                let detail = why.detail.as_ref().map(|why| format!("{why}; these are GitHub's hunks"));
                (Some(Diff { analysis: unread(), ..diff }), Report { detail, ..why.clone().into_partial() })
            }
            None => (None, why.clone()),
        },
    };
    let gaps = if let Content::Texts(_) = file.content { report.gaps.clone() } else { Vec::new() };
    let has_diff = diff.is_some();
    let mut diff = diff.unwrap_or_else(|| Diff {
        additions: listed.additions,
        deletions: listed.deletions,
        redacted: matches!(file.content, Content::Withheld),
        analysis: unread(),
        ..Diff::default()
    });
    let change = FileChange {
        file_path: listed.filename.clone(),
        previous_path: listed.previous_filename.clone(),
        change_type: listed.status.clone(),
        report: report.brief(),
        diff: has_diff.then(|| Masked::stored(&diff.patch.header, diff.redacted)),
        language: language.map(|it| it.name().into()),
        additions: diff.additions,
        deletions: diff.deletions,
        changes: diff.additions + diff.deletions,
        related_modules: std::mem::take(&mut diff.analysis.modules),
        analysis: diff.analysis,
        binary: diff.binary,
        redacted: diff.redacted,
        lossy: diff.lossy,
        encoding: encoding.map(Into::into),
        continued: false,
    };
    let bodies = || diff.patch.hunks.iter().map(Hunk::body);
    let (bytes, digest) = (bodies().map(str::len).sum(), digest(bodies()));
    Diffed { change, hunks: diff.patch.hunks, bytes, digest, is_bulky: file.is_bulky(), gaps }
}

/// Git takes UTF-16 for binary, which would hide the change from a reviewer. `None` if only the encoding changes.
fn diff_decoded(file: &File, sides: [&[u8]; 2], options: &Options) -> Option<Diff> {
    let [old, new] = sides.map(|bytes| decode(bytes).text);
    let diff = (old != new).then(|| file.change.diff(old.as_bytes(), new.as_bytes(), options))?;
    Some(Diff { lossy: !diff.binary, ..diff })
}
