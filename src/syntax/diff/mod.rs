//! Git patches between two texts, and what they change in the code.

mod analysis;
mod edits;
mod header;
mod hunk;
mod outline;
mod write;

use std::fmt;

pub use analysis::{Analysis, Symbol, Symbols, symbols_by_words};
use header::Body;
pub use hunk::Hunk;
use sha1::{Digest, Sha1};
use write::Side;

use crate::text::Masked;

pub const FILE_MODE: u32 = 0o100644;
pub const SUBMODULE_MODE: u32 = 0o160000;
/// Of one text. A line costs some fifty bytes to diff, however short it is.
pub const MAX_LINES: usize = 1_000_000;
pub const MAX_CONTEXT_LINES: usize = 100_000;
/// What to tell a caller about a [`Diff`] that is `coarse`.
pub const COARSE: &str = "time ran out, so the diff is right but may show unchanged lines as replaced";
/// How much of a file git looks at to call it binary.
const SNIFFED_BYTES: usize = 8000;

/// A file in a git tree.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileVersion {
    pub path: String,
    pub mode: u32,
    /// The id of its blob, where that is known.
    pub id: Option<String>,
}

/// What happens to one file. An added file has no `old`, and a removed one no `new`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
    /// The paths differ and the old file stays.
    pub copied: bool,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub context_lines: usize,
    /// Once it says so, what is not yet matched counts as replaced, and the code is not analysed.
    pub stop: &'a dyn Fn() -> bool,
    /// Whether to mask credentials. A patch that shows a mask no longer applies.
    pub mask: bool,
}

/// Displayed, it is a whole git patch.
#[derive(Debug, Clone, Default)]
pub struct Patch {
    pub header: String,
    pub hunks: Vec<Hunk>,
}

#[derive(Debug, Clone, Default)]
pub struct Diff {
    pub patch: Patch,
    pub additions: usize,
    pub deletions: usize,
    pub binary: bool,
    pub redacted: bool,
    pub lossy: bool,
    /// Time ran out, so some lines that did not change may be shown as replaced.
    pub coarse: bool,
    pub analysis: Analysis,
}

pub fn count_lines(bytes: &[u8]) -> usize {
    memchr::memchr_iter(b'\n', bytes).count()
}

impl FileVersion {
    /// An ordinary file with these bytes.
    pub fn of(path: &str, bytes: &[u8]) -> Self {
        let id = Sha1::new().chain_update(format!("blob {}\0", bytes.len())).chain_update(bytes).finalize();
        Self { path: path.to_owned(), mode: FILE_MODE, id: Some(hex::encode(id)) }
    }

    /// A file, a symbolic link or a submodule.
    fn kind(&self) -> u32 {
        self.mode >> 12
    }
}

impl Change {
    /// Where the file ends up, or where it was if it is removed.
    pub fn path(&self) -> &str {
        self.new.as_ref().or(self.old.as_ref()).map_or("", |entry| &entry.path)
    }

    pub fn keeps_content(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.id.is_some() && old.id == new.id && old.kind() == new.kind())
    }

    /// A file becomes a link, say.
    pub fn changes_kind(&self) -> bool {
        matches!((&self.old, &self.new), (Some(old), Some(new)) if old.kind() != new.kind())
    }

    /// An absent side is empty. Binary content gives a binary patch, unless it would carry unmasked bytes.
    pub fn diff(&self, old: &[u8], new: &[u8], options: &Options) -> Diff {
        if self.changes_kind() {
            return self.replacement(old, new, options);
        }
        if old != new && [old, new].iter().any(|bytes| bytes[..bytes.len().min(SNIFFED_BYTES)].contains(&0)) {
            return self.bare(Body::Binary((!options.mask).then_some(new)));
        }
        let texts = [old, new].map(String::from_utf8_lossy);
        let masked = texts.each_ref().map(|text| options.mask.then(|| Masked::new(text.as_ref())));
        let shown = [0, 1].map(|side| masked[side].as_deref().unwrap_or(&texts[side]));
        let is_redacted = masked.iter().flatten().any(Masked::is_redacted);
        let (old, new) = (Side::new(old, shown[0], is_redacted), Side::new(new, shown[1], is_redacted));

        let (edits, is_finished) = edits::find(&old.raw, &new.raw, options.stop);
        let coarse = !is_finished && edits.iter().any(|edit| edit.old.len().min(edit.new.len()) > 1);
        let (outlines, analysis) = analysis::analyse(self, shown, &edits, options.stop);
        let mut diff = Diff { coarse, analysis, ..write::hunks(&old, &new, &edits, &outlines, options.context_lines) };

        let is_moved = self.old.as_ref().is_some_and(|old| old.path != self.path());
        let similarity = is_moved.then(|| header::similarity(&old.raw, &new.raw));
        diff.patch.header = header::write(self, similarity, if edits.is_empty() { Body::Nothing } else { Body::Hunks });
        diff
    }

    /// For a file whose content is binary or has not changed, which git describes without reading it.
    pub fn without_content(&self) -> Diff {
        self.bare(if self.keeps_content() { Body::Nothing } else { Body::Binary(None) })
    }

    /// From hunks that another program wrote, with credentials masked. `None` if they are malformed or cut short,
    /// or the change takes two patches.
    pub fn with_hunks(&self, text: &str) -> Option<Diff> {
        let shown = Masked::hunks(text);
        let hunks = Hunk::parse_all(&shown).filter(|hunks| !hunks.is_empty() && !self.changes_kind())?;
        let count = |sign| shown.split('\n').filter(|line| line.starts_with(sign)).count();
        Some(Diff {
            patch: Patch { header: header::write(self, None, Body::Hunks), hunks },
            additions: count('+'),
            deletions: count('-'),
            redacted: shown.is_redacted(),
            lossy: text.contains(char::REPLACEMENT_CHARACTER),
            ..Diff::default()
        })
    }

    fn bare(&self, body: Body) -> Diff {
        let patch = Patch { header: header::write(self, None, body), hunks: Vec::new() };
        Diff { patch, binary: body != Body::Nothing, analysis: Analysis::general(), ..Diff::default() }
    }

    /// Git shows a file that becomes a link, say, as a removal and then an addition.
    fn replacement(&self, old: &[u8], new: &[u8], options: &Options) -> Diff {
        let removal = Self { new: None, ..self.clone() }.diff(old, b"", options);
        let mut diff = Self { old: None, ..self.clone() }.diff(b"", new, options);
        diff.patch.header.insert_str(0, &removal.patch.to_string());
        diff.deletions = removal.deletions;
        diff.binary |= removal.binary;
        diff.redacted |= removal.redacted;
        diff.lossy |= removal.lossy;
        diff
    }
}

impl fmt::Display for Patch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.header)?;
        self.hunks.iter().try_for_each(|hunk| hunk.fmt(formatter))
    }
}

#[cfg(all(test, unix))]
mod tests;
