//! The signals that the index alone can give, for every chunk that matches a question.
//!
//! Each is measured against what a perfect match would get, not against the best match found. That is what makes
//! scores from different repositories comparable.

use std::collections::BTreeMap;

use super::analysis::{Field, as_written};
use super::corpus::{Catalog, Corpus, Posting};
use super::prior::prior;
use super::question::{Question, Symbol, Term};
use crate::report::Result;
use crate::text::role::Role;
use crate::text::terms;

/// What each signal adds, where the chunk's own text adds 1.
const NAMES: f32 = 0.8;
const WHOLE_FILE: f32 = 1.1;
const FILE_NAME: f32 = 2.0;
const INSIDE_NAME: f32 = 0.4;
const FOLDER: f32 = 0.5;
const DEFINITION: f32 = 0.45;
/// When the question is the name and nothing else.
const BARE_DEFINITION: f32 = 3.0;
/// What is left of a definition's signal if its letter case, or the type it belongs to, is not the question's.
const INEXACT: f32 = 0.5;
/// What is left of a match in a file's imports or its inline tests.
const ASIDE: f32 = 0.6;

/// BM25's constants: how soon repeats stop counting, and how much length counts against a match.
const CHUNK_K1: f32 = 1.2;
const CHUNK_B: f32 = 0.65;
const FILE_K1: f32 = 2.0;
const FILE_B: f32 = 0.5;
const NAMES_B: f32 = 0.3;
const FILE_NAME_B: f32 = 0.4;
const USUAL_NAME_TERMS: f32 = 3.0;
/// A few files say little about which words are rare, so every corpus is taken to have this many more.
const UNSEEN_FILES: f32 = 10.0;
const UNSEEN_CHUNKS: f32 = 100.0;
/// Nothing matches every word of a long question, so each further term raises the bar by less.
const FULL_TERMS: f32 = 6.0;

#[derive(Clone, Copy, Default)]
struct ChunkSignals {
    text: f32,
    names: f32,
    definition: f32,
}

#[derive(Clone, Copy, Default)]
struct FileSignals {
    text: f32,
    path: f32,
    /// It alone defines an identifier of the question.
    is_named: bool,
}

pub struct Scores<'a> {
    catalog: &'a Catalog,
    question: &'a Question,
    chunks: Vec<ChunkSignals>,
    files: Vec<FileSignals>,
    /// What a signal's sum is divided by.
    perfect: f32,
}

impl<'a> Scores<'a> {
    pub fn new(corpus: &'a impl Corpus, question: &'a Question) -> Result<Self> {
        let catalog = corpus.catalog();
        let chunks = vec![ChunkSignals::default(); catalog.chunks.len()];
        let files = vec![FileSignals::default(); catalog.files.len()];
        let mut scores = Self { catalog, question, chunks, files, perfect: 0.0 };
        let mut worths = Vec::new();
        for term in &question.terms {
            let worth = scores.add_term(corpus, term)?;
            worths.extend((!term.is_variant).then_some(worth));
        }
        worths.sort_by(|a, b| b.total_cmp(a));
        let share = |index: usize| (FULL_TERMS / (index + 1) as f32).min(1.0);
        scores.perfect = worths.iter().enumerate().map(|(index, worth)| worth * share(index)).sum::<f32>().max(0.1);
        for symbol in &question.symbols {
            scores.add_symbol(corpus, symbol)?;
        }
        scores.lend_to_sources();
        Ok(scores)
    }

    /// Tests and guides say in plain words what code does, so a source file matches as well as those named after it.
    fn lend_to_sources(&mut self) {
        let mut described = vec![0.0_f32; self.catalog.subjects.len()];
        for (file, signals) in self.catalog.files.iter().zip(&self.files) {
            if file.role != Role::Source {
                described[file.subject] = described[file.subject].max(signals.text);
            }
        }
        for (file, signals) in self.catalog.files.iter().zip(&mut self.files) {
            if file.role == Role::Source && signals.text > 0.0 {
                signals.text = signals.text.max(described[file.subject]);
            }
        }
    }

    /// Returns the most that the term can add to the signal of a chunk's text.
    fn add_term(&mut self, corpus: &impl Corpus, term: &Term) -> Result<f32> {
        let catalog = self.catalog;
        let (chunk_count, file_count, body_terms) = match corpus.statistics() {
            Some(all) => (all.chunks.max(1) as f32, all.files.max(1) as f32, all.body_terms),
            None => (catalog.chunks.len() as f32, catalog.files.len() as f32, catalog.body_terms),
        };
        let body = corpus.postings(Field::Body, &term.text)?;
        let in_files = count_by_file(catalog, &body);
        let outside = corpus.statistics().and_then(|all| all.files_with.get(&term.text));
        let files = outside.map_or(0, |files| *files as usize).max(in_files.len());
        // Files that are not here are taken to hold the term in as many chunks as those that are.
        let chunks = (files * body.len().max(1) / in_files.len().max(1)).min(chunk_count as usize);
        let among_chunks = rarity(chunks, chunk_count + UNSEEN_CHUNKS);
        let among_files = rarity(files, file_count + UNSEEN_FILES);
        let worth = term.weight * among_chunks.midpoint(among_files);

        let usual = body_terms.max(1) as f32 / chunk_count;
        for &Posting { chunk, count } in &body {
            let length = f32::from(catalog.chunks[chunk as usize].body_terms) / usual;
            self.chunks[chunk as usize].text += worth * saturate(count, length, CHUNK_K1, CHUNK_B);
        }
        let usual = body_terms.max(1) as f32 / file_count;
        for (file, count) in in_files {
            let length = catalog.files[file].body_terms as f32 / usual;
            self.files[file].text += WHOLE_FILE * worth * saturate(count, length, FILE_K1, FILE_B);
        }
        for Posting { chunk, count } in corpus.postings(Field::Names, &term.text)? {
            let length = f32::from(catalog.chunks[chunk as usize].name_terms) / USUAL_NAME_TERMS;
            self.chunks[chunk as usize].names += NAMES * worth * saturate(count, length, CHUNK_K1, NAMES_B);
        }
        self.add_paths(corpus, term, worth)?;
        Ok(worth)
    }

    fn add_paths(&mut self, corpus: &impl Corpus, term: &Term, worth: f32) -> Result<()> {
        let catalog = self.catalog;
        let worth_among = |matches: usize| {
            term.in_path * worth.midpoint(term.weight * rarity(matches, catalog.files.len() as f32 + UNSEEN_FILES))
        };
        let mut named: Vec<_> =
            corpus.postings(Field::File, &term.text)?.iter().map(|it| catalog.file_of(it.chunk)).collect();
        named.sort_unstable();
        for &file in &named {
            let length = catalog.files[file].layout.name_terms as f32;
            self.files[file].path += FILE_NAME * worth_among(named.len()) * saturate(1, length, 1.0, FILE_NAME_B);
        }
        // A name such as `cacheprovider` does not show where its words meet.
        if term.text.len() >= 4 {
            let starts = memchr::memmem::find_iter(catalog.names.as_bytes(), &term.text);
            let mut inside: Vec<_> =
                starts.map(|at| catalog.files.partition_point(|it| it.name_start as usize <= at) - 1).collect();
            inside.dedup();
            for file in inside.iter().filter(|file| named.binary_search(file).is_err()) {
                self.files[*file].path += INSIDE_NAME * worth_among(inside.len());
            }
        }
        let in_folder = corpus.postings(Field::Folder, &term.text)?;
        for posting in &in_folder {
            self.files[catalog.file_of(posting.chunk)].path += FOLDER * worth_among(in_folder.len());
        }
        Ok(())
    }

    fn add_symbol(&mut self, corpus: &impl Corpus, symbol: &Symbol) -> Result<()> {
        let catalog = self.catalog;
        let chunks = |field, term: &str| -> Result<Vec<u32>> {
            let mut chunks: Vec<_> = corpus.postings(field, term)?.iter().map(|posting| posting.chunk).collect();
            chunks.sort_unstable();
            Ok(chunks)
        };
        let defining = corpus.postings(Field::Symbol, &symbol.name.to_lowercase())?;
        let exact = chunks(Field::Symbol, &as_written(&symbol.name))?;
        let mut owned = Vec::new();
        if let Some(owner) = &symbol.owner {
            owned = [chunks(Field::Within, owner)?, chunks(Field::Symbol, owner)?].concat();
            owned.sort_unstable();
        }
        let weight = if self.question.is_symbol { BARE_DEFINITION } else { DEFINITION } * symbol.certainty;
        let files = count_by_file(catalog, &defining);
        if let [(only, _)] = files[..] {
            self.files[only].is_named |= terms::parts(&symbol.name).len() > 1;
        }
        let exact_files = exact.chunk_by(|a, b| catalog.file_of(*a) == catalog.file_of(*b)).count();
        for Posting { chunk, .. } in defining {
            let (case, rivals) =
                if exact.binary_search(&chunk).is_ok() { (1.0, exact_files) } else { (INEXACT, files.len()) };
            let shared = (rivals as f32).sqrt();
            let place = match (owned.binary_search(&chunk).is_ok(), owned.is_empty()) {
                (true, _) => 1.0,
                (_, true) => 1.0 / shared,
                _ => INEXACT / shared,
            };
            self.chunks[chunk as usize].definition += weight * case * place;
        }
        Ok(())
    }

    pub fn has_match(&self, file: usize) -> bool {
        self.shared(file) > 0.0
    }

    /// The chunk of a file with the highest sum of signals, before [`Self::prior`]. If only the path matches, the first.
    pub fn best_match(&self, file: usize) -> Option<(u32, f32)> {
        self.best_by(file, |chunk| self.own(chunk)).map(|(chunk, own)| (chunk, own + self.shared(file)))
    }

    /// The chunk of a file whose text matches best, with that signal alone.
    pub fn best_text(&self, file: usize) -> Option<(u32, f32)> {
        self.best_by(file, |chunk| self.chunks[chunk as usize].text).filter(|(_, text)| *text > 0.0)
    }

    /// Each matching chunk of a file, with its sum. An aside gives way to the file's other chunks, but the best of them
    /// all keeps the best sum, so the file loses nothing by it.
    pub fn matches(&self, file: usize) -> impl Iterator<Item = (u32, f32)> {
        let (shown, worth) = self.best_by(file, |chunk| self.worth_showing(chunk)).unwrap_or_default();
        let shared = self.best_match(file).map_or(0.0, |(_, sum)| sum - worth);
        let chunks = self.catalog.files[file].chunks().map(|chunk| (chunk, self.worth_showing(chunk)));
        chunks.filter(move |(chunk, own)| *own > 0.0 || *chunk == shown).map(move |(chunk, own)| (chunk, own + shared))
    }

    pub fn sum(&self, chunk: u32) -> f32 {
        self.worth_showing(chunk) + self.shared(self.catalog.file_of(chunk))
    }

    pub fn worth_showing(&self, chunk: u32) -> f32 {
        let is_aside = self.catalog.chunks[chunk as usize].is_aside && !self.question.roles.contains(&Role::Test);
        self.own(chunk) * if is_aside { ASIDE } else { 1.0 }
    }

    /// The part of a chunk's sum that it does not share with its file.
    fn own(&self, chunk: u32) -> f32 {
        let ChunkSignals { text, names, definition } = self.chunks[chunk as usize];
        (text + names) / self.perfect + definition
    }

    fn shared(&self, file: usize) -> f32 {
        (self.files[file].text + self.files[file].path) / self.perfect
    }

    fn best_by(&self, file: usize, value: impl Fn(u32) -> f32) -> Option<(u32, f32)> {
        let values = self.catalog.files[file].chunks().map(|chunk| (chunk, value(chunk)));
        values.reduce(|best, next| if next.1 > best.1 { next } else { best })
    }

    /// What a file's scores are multiplied by, for the kind of file it is.
    pub fn prior(&self, file: usize) -> f32 {
        prior(self.question, &self.catalog.files[file], self.files[file].is_named)
    }

    pub fn explain(&self, chunk: u32) -> BTreeMap<&'static str, f32> {
        let (own, file) = (self.chunks[chunk as usize], self.catalog.file_of(chunk));
        BTreeMap::from([
            ("text", own.text / self.perfect),
            ("names", own.names / self.perfect),
            ("definition", own.definition),
            ("file", self.files[file].text / self.perfect),
            ("path", self.files[file].path / self.perfect),
            ("role", self.prior(file)),
        ])
    }
}

fn count_by_file(catalog: &Catalog, postings: &[Posting]) -> Vec<(usize, u32)> {
    let by_file = postings.chunk_by(|a, b| catalog.file_of(a.chunk) == catalog.file_of(b.chunk));
    by_file.map(|run| (catalog.file_of(run[0].chunk), run.iter().map(|posting| posting.count).sum())).collect()
}

fn rarity(matches: usize, among: f32) -> f32 {
    ((among + 1.0) / (matches as f32 + 0.5)).ln()
}

/// From 0 to 1. `length` is relative to the usual one.
fn saturate(count: u32, length: f32, k1: f32, b: f32) -> f32 {
    count as f32 / (count as f32 + k1 * (1.0 - b + b * length))
}
