//! What a reply offers so that it can be cut into pages.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::gaps;
use super::reply::{FILE_CHANGES, FileChange, Omitted};
use crate::report::{Gap, Report};
use crate::text::{Marks, Masked, tokens};

/// No text has more bytes to a token, on average.
const MAX_BYTES_PER_TOKEN: usize = 16;
/// A text is not shortened below this.
const SHORTEST_BYTES: usize = 120;

pub trait Paged: Clone + Serialize {
    /// An entry of any of its lists but the files.
    type Item: Item<Self>;
    /// What its cursor remembers of the request.
    type Options: Clone + Default + Serialize + DeserializeOwned;

    const DEFAULT_CONTEXT_LINES: usize;
    /// The section of each list, in the order in which they take turns on a page.
    const LISTS: &[&str];
    /// So many of the lists come whole before the others, and before any file.
    const LEADING_LISTS: usize = 0;

    fn parts(&mut self) -> Parts<'_>;

    /// Empties the lists, and gives them in the order of [`Self::LISTS`].
    fn take_lists(&mut self) -> Vec<Vec<Self::Item>>;
}

pub trait Item<R>: Clone {
    fn add_to(self, reply: &mut R);

    /// What tells it from its neighbours, even once it is edited.
    fn id(&self) -> String;

    /// Makes it somewhat smaller. False if it cannot be.
    fn shorten(&mut self) -> bool;
}

/// The fields that every such reply has.
pub struct Parts<'a> {
    pub report: &'a mut Report,
    pub sections: &'a mut BTreeMap<String, Report>,
    /// The text that opens the first page, with its marks.
    pub description: (&'a mut Option<Masked>, &'a mut Marks),
    pub file_changes: &'a mut Vec<FileChange>,
    pub omitted: &'a mut Vec<Omitted>,
    pub next_cursor: &'a mut Option<String>,
    pub is_first_page: bool,
}

/// What a reply is written as, which is what `max_tokens` counts.
#[derive(Debug, Clone)]
pub struct Measure<R> {
    pub write: fn(&R) -> String,
    /// In UTF-16 units, as MCP's clients count.
    pub max_chars: usize,
}

impl Parts<'_> {
    /// Gives the whole every gap of its sections, under their names. Those of the files lead.
    pub fn sum_up(self) {
        let mut sections = Vec::from_iter(&*self.sections);
        sections.sort_by_key(|(name, _)| *name != FILE_CHANGES);
        let gaps =
            sections.into_iter().flat_map(|(name, report)| report.gaps.iter().map(|gap| (name.as_str(), gap.clone())));
        *self.report = Report::OK.with(gaps::merged_in_full(gaps));
    }

    pub(super) fn add_gap(self, section: &str, gap: Gap) {
        let report = self.sections.remove(section).unwrap_or(Report::OK);
        self.sections.insert(section.into(), report.with([gap]));
        self.sum_up();
    }

    /// For a page that has no room to tell each gap three times. The whole still tells them all.
    pub(super) fn shorten_sections(self) {
        self.sections.values_mut().for_each(|report| (report.detail, report.gaps) = (None, Vec::new()));
    }
}

impl<R: Serialize> Default for Measure<R> {
    fn default() -> Self {
        Self { write: |reply| serde_json::to_string(reply).expect("a reply can be written"), max_chars: usize::MAX }
    }
}

impl<R> Measure<R> {
    pub(super) fn tokens(&self, reply: &R) -> usize {
        let text = (self.write)(reply);
        tokens::count(&text).max(text.len() / MAX_BYTES_PER_TOKEN)
    }

    pub(super) fn fits(&self, reply: &R, max_tokens: usize) -> bool {
        let text = (self.write)(reply);
        // Most texts can be judged by their length, which is far quicker than counting.
        text.len() / MAX_BYTES_PER_TOKEN <= max_tokens
            && (text.len() <= self.max_chars || text.encode_utf16().count() <= self.max_chars)
            && (text.len() <= max_tokens || tokens::count(&text) <= max_tokens)
    }
}

/// Cuts a fifth off the longest of the texts.
pub fn shorten<'a>(texts: impl IntoIterator<Item = &'a mut Masked>, marks: &mut Marks) -> bool {
    let longest = texts.into_iter().filter(|text| text.len() > SHORTEST_BYTES).max_by_key(|text| text.len());
    let Some(text) = longest else { return false };
    (*text, marks.truncated) = (text.truncated(SHORTEST_BYTES.max(text.len() / 5 * 4)), true);
    true
}
