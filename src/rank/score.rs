//! Every signal that needs no close reading, for every chunk that matches a question.

use super::corpus::Corpus;
use super::prior::prior;
use super::sheet::Sheet;
use super::weights::{Signal, Signals};
use super::{Question, by_links, by_names, by_terms};
use crate::report::Result;
use crate::text::role::Role;

/// What is left of a match in a file's imports or its inline tests.
const ASIDE: f32 = 0.6;
/// What is left of a score outside the folder that a link points at.
const ELSEWHERE: f32 = 0.5;

pub struct Scores<'a> {
    sheet: Sheet<'a>,
    /// The files that alone define an identifier of the question.
    named: Vec<usize>,
    has_focus: bool,
}

impl<'a> Scores<'a> {
    pub fn new(corpus: &'a impl Corpus, question: &'a Question, at_frames: &[u32]) -> Result<Self> {
        let mut sheet = Sheet::new(corpus.catalog(), question);
        let rarities = by_terms::add(&mut sheet, corpus)?;
        let named = by_names::add_definitions(&mut sheet, corpus, &rarities)?;
        by_names::add_cited(&mut sheet);
        by_names::add_frames(&mut sheet, at_frames);
        by_links::add_tests(&mut sheet);
        if !question.is_symbol {
            by_links::add_linked(&mut sheet, corpus)?;
        }
        let has_focus = sheet.catalog.files.iter().any(|file| question.is_near(&file.path));
        Ok(Self { sheet, named, has_focus })
    }

    pub fn has_match(&self, file: usize) -> bool {
        self.sheet.shared_sum(file) > 0.0
    }

    /// The chunk of a file with the highest sum of signals, before [`Self::prior`]. If only the path matches, the first.
    pub fn best_match(&self, file: usize) -> Option<(u32, f32)> {
        let best = self.sheet.best_by(file, |chunk| self.own(chunk));
        best.map(|(chunk, own)| (chunk, own + self.sheet.shared_sum(file)))
    }

    /// The chunk of a file whose text matches best, with that signal alone.
    pub fn best_text(&self, file: usize) -> Option<(u32, f32)> {
        self.sheet.best_by(file, |chunk| self.sheet.text[chunk as usize]).filter(|(_, text)| *text > 0.0)
    }

    /// Each matching chunk of a file, with its sum. An aside gives way to the file's other chunks, but the best of them
    /// all keeps the best sum, so the file loses nothing by it.
    pub fn matches(&self, file: usize) -> impl Iterator<Item = (u32, f32)> {
        let (shown, worth) = self.sheet.best_by(file, |chunk| self.worth_showing(chunk)).unwrap_or_default();
        let shared = self.best_match(file).map_or(0.0, |(_, sum)| sum - worth);
        let chunks = self.sheet.catalog.files[file].chunks().map(|chunk| (chunk, self.worth_showing(chunk)));
        chunks.filter(move |(chunk, own)| *own > 0.0 || *chunk == shown).map(move |(chunk, own)| (chunk, own + shared))
    }

    pub fn sum(&self, chunk: u32) -> f32 {
        self.worth_showing(chunk) + self.sheet.shared_sum(self.sheet.catalog.file_of(chunk))
    }

    pub fn worth_showing(&self, chunk: u32) -> f32 {
        let Sheet { catalog, question, .. } = self.sheet;
        let is_aside = catalog.chunks[chunk as usize].is_aside && !question.wanted.has(Role::Test);
        self.own(chunk) * if is_aside { ASIDE } else { 1.0 }
    }

    /// The part of a chunk's sum that it does not share with its file.
    fn own(&self, chunk: u32) -> f32 {
        let own = self.sheet.own[chunk as usize];
        if own > 0.0 { own + self.neighbour(chunk) } else { 0.0 }
    }

    /// What is about a subject comes in runs. A neighbour lends no more than the chunk has itself.
    fn neighbour(&self, chunk: u32) -> f32 {
        let Sheet { catalog, own, .. } = &self.sheet;
        let (chunk, file) = (chunk as usize, catalog.chunks[chunk as usize].file);
        if catalog.files[file as usize].is_prose() {
            return 0.0;
        }
        let of =
            |other: usize| if catalog.chunks.get(other).is_some_and(|it| it.file == file) { own[other] } else { 0.0 };
        self.sheet.weight(Signal::Neighbour) * of(chunk.wrapping_sub(1)).max(of(chunk + 1)).min(own[chunk])
    }

    /// What a file's scores are multiplied by, for the kind of file it is and where it is.
    pub fn prior(&self, file: usize) -> f32 {
        let Sheet { catalog, question, .. } = self.sheet;
        let role = prior(question, &catalog.files[file], self.named.contains(&file));
        match self.has_focus {
            true if question.is_near(&catalog.files[file].path) => role.max(1.0),
            true => role * ELSEWHERE,
            false => role,
        }
    }

    pub fn signals(&self, chunk: u32) -> Signals {
        let mut signals = self.sheet.signals(chunk);
        signals[Signal::Neighbour as usize] = self.neighbour(chunk);
        signals
    }
}
