//! Where a page ended, which is what a cursor holds.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::jobs::paging::{Digest, Pages, digest};
use crate::report::{Error, Result, within};
use crate::syntax::diff::MAX_CONTEXT_LINES;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position<Options> {
    pub head: Digest,
    /// Of the base and the order of the files, if the first page could list them.
    pub files: Option<Digest>,
    pub context_lines: usize,
    pub options: Options,
    /// It is empty until a page has been cut.
    pub(super) lists: Vec<Sent>,
    pub files_sent: usize,
    /// For a file that was cut: the bytes of its hunks that have been sent, and a digest of them all.
    pub(super) cut: Option<(usize, Digest)>,
}

/// How many items of a list have been sent, and which they were.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sent {
    pub count: usize,
    digest: Digest,
}

impl<Options: Default + DeserializeOwned> Position<Options> {
    /// Where a request starts. On a first page it has no `head` or `files` yet.
    pub fn read(pages: Pages, cursor: Option<&str>, context_lines: Option<usize>, usual_lines: usize) -> Result<Self> {
        let start = || Self { context_lines: context_lines.unwrap_or(usual_lines), ..Self::default() };
        let position = pages.position(cursor)?.unwrap_or_else(start);
        if context_lines.is_some_and(|lines| lines != position.context_lines) {
            return Err(Error::invalid("`cursor` is not from this request; send it with the same `context_lines`"));
        }
        within("`context_lines`", position.context_lines, 0..=MAX_CONTEXT_LINES)?;
        Ok(position)
    }

    pub fn is_first_page(&self) -> bool {
        self.lists.is_empty()
    }
}

impl Sent {
    pub fn and(self, id: &str) -> Self {
        Self { count: self.count + 1, digest: digest([&self.digest, id.as_bytes()]) }
    }
}
