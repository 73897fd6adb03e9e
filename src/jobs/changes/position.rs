//! Where a page ended, which is what a cursor holds.

use serde::{Deserialize, Serialize};

use crate::jobs::paging::{Digest, digest};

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

impl<Options: Default> Position<Options> {
    pub fn start(context_lines: usize) -> Self {
        Self { context_lines, ..Self::default() }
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
