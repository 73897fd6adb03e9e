//! Which page of some changes a request asks for, and how large it may be.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::diffs::Diffed;
use super::page;
use super::paged::{Measure, Paged};
use super::position::Position;
use super::unsent::Unsent;
use crate::jobs::paging::{Digest, Pages};
use crate::report::{Error, Result, within};
use crate::runtime::Stop;
use crate::syntax::diff::MAX_CONTEXT_LINES;

pub struct Paging<R: Paged> {
    /// On a first page it has no `head` or `files` yet.
    pub position: Position<R::Options>,
    pub max_tokens: Option<usize>,
    measure: Measure<R>,
    pages: Pages,
}

impl<R: Paged> Paging<R> {
    /// `request` is as for [`Pages::of`].
    pub fn new(
        request: impl Serialize,
        cursor: Option<&str>,
        context_lines: Option<usize>,
        max_tokens: Option<usize>,
        measure: Measure<R>,
    ) -> Result<Self> {
        if max_tokens == Some(0) {
            return Err(Error::invalid("`max_tokens` must be more than 0; leave it out for no limit"));
        }
        let pages = Pages::of(request);
        let start = || Position::start(context_lines.unwrap_or(R::DEFAULT_CONTEXT_LINES));
        let position = pages.position(cursor)?.unwrap_or_else(start);
        if context_lines.is_some_and(|lines| lines != position.context_lines) {
            return Err(Error::invalid("`cursor` is not from this request; send it with the same `context_lines`"));
        }
        within("`context_lines`", position.context_lines, 0..=MAX_CONTEXT_LINES)?;
        Ok(Self { position, max_tokens, measure, pages })
    }

    pub fn is_first_page(&self) -> bool {
        self.position.is_first_page()
    }

    /// Whether the cursor was made for another head.
    pub fn has_moved(&self, head: Digest) -> bool {
        !self.is_first_page() && self.position.head != head
    }

    /// Which of `count` files are still to send. `None` if the cursor was made for another `order` of them.
    pub fn rest(&self, order: Digest, count: usize) -> Option<Range<usize>> {
        let Position { files, files_sent, .. } = self.position;
        (files.is_none_or(|known| known == order) && files_sent <= count).then_some(files_sent..count)
    }

    /// `reply` comes with its lists whole. `files` and `paths` start at the cursor. This belongs on the `cpu` gate.
    pub fn cut(self, reply: R, files: &[Arc<Diffed>], paths: &[String], stop: &Stop) -> Result<R> {
        page::cut(Unsent::new(reply, files, paths, self.pages, self.position), self.max_tokens, self.measure, stop)
    }
}
