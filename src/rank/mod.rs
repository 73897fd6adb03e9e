//! Scores text against a question. `docs/ranking.md` explains the signals.
//!
//! A file becomes an [`Analysis`]. Analyses make a [`Corpus`], on disk for a snapshot or in memory for a few documents,
//! and [`search`] ranks any corpus in the same way: a [`Question`] is read into clues, the `by_` modules turn those into
//! signals, and `select` makes hits of the chunks with the highest sums.

mod analysis;
mod by_links;
mod by_names;
mod by_terms;
mod clues;
mod corpus;
mod documents;
mod excerpt;
pub mod fit;
mod frames;
mod lookups;
mod meaning;
mod phrases;
mod prior;
mod question;
mod score;
mod select;
mod sheet;
mod texts;
mod threads;
mod vocabulary;
mod wanted;
mod weights;
mod words;

use std::collections::BTreeMap;

pub use analysis::{Analysis, Field, Layout, title};
pub use by_terms::Bm25;
pub use corpus::{Catalog, Corpus, Posting, Statistics};
pub use documents::{Document, Prose, documents, prose};
pub use excerpt::best_lines;
pub use lookups::{Lookup, lookups, priors, respelt};
pub use meaning::{Meaning, Spread, weakness};
pub use question::{MAX_WORDS_AROUND_TRACE, Question};
pub use select::{search, search_by_meaning};
pub use texts::Texts;
pub use threads::{Posts, threads, weighed_terms};
pub use weights::Signal;

use crate::text::Masked;

#[derive(Debug, Clone, PartialEq)]
pub struct Hit {
    pub path: String,
    /// Lines count from 1, within the cell if there is one.
    pub start_line: u32,
    pub end_line: u32,
    /// A notebook's cell, counted from 1.
    pub cell: Option<u32>,
    /// Those lines as written, without the last one's `\n`; or part of one over-long line.
    pub text: Masked,
    pub lossy: bool,
    /// From 0 to 1: how much of the question it answers, whatever else was found.
    pub score: f32,
    pub signals: BTreeMap<&'static str, f32>,
}
