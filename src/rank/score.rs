//! The signals that the index alone can give, for every chunk that matches a question.
//!
//! Each is measured against what a perfect match would get, not against the best match found. That is what makes
//! scores from different repositories comparable.

use std::collections::BTreeMap;

use super::analysis::{Field, as_written};
use super::corpus::{Catalog, Corpus, File, Posting};
use super::question::{Question, Symbol, Term};
use crate::error::Result;
use crate::text::role::Role;

/// What each signal adds, where the chunk's own text adds 1.
const NAMES: f32 = 0.4;
const WHOLE_FILE: f32 = 0.8;
const FILE_NAME: f32 = 0.8;
const FOLDER: f32 = 0.3;
const INSIDE_NAME: f32 = 0.4;
const DEFINITION: f32 = 0.3;
const BARE_DEFINITION: f32 = 2.0;
const OTHER_CASE: f32 = 0.5;
const OTHER_OWNER: f32 = 0.5;

/// BM25's constants: how soon repeats stop counting, and how much length counts against a match.
const CHUNK_K1: f32 = 1.2;
const CHUNK_B: f32 = 0.5;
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
const FILE_RARITY: f32 = 0.5;
const NAME_RARITY: f32 = 0.5;

/// What is left of a score, by the kind of file, unless the question asks for that kind.
const TEST: f32 = 0.55;
const EXAMPLE: f32 = 0.6;
const DOCS: f32 = 0.75;
const HISTORY: f32 = 0.7;
const CONFIG: f32 = 0.55;
const NOT_WRITTEN_HERE: f32 = 0.3;
const ASKED_DOCS: f32 = 1.1;
const ASKED: f32 = 0.9;
const SIZE: f32 = 0.02;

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
        Ok(scores)
    }

    /// Returns the most that the term can add to the signal of a chunk's text.
    fn add_term(&mut self, corpus: &impl Corpus, term: &Term) -> Result<f32> {
        let catalog = self.catalog;
        let (chunk_count, file_count) = (catalog.chunks.len() as f32, catalog.files.len() as f32);
        let body = corpus.postings(Field::Body, &term.text)?;
        let in_files = count_by_file(catalog, &body);
        let among_chunks = rarity(body.len(), chunk_count + UNSEEN_CHUNKS);
        let among_files = rarity(in_files.len(), file_count + UNSEEN_FILES);
        let worth = term.weight * (among_chunks + FILE_RARITY * (among_files - among_chunks));

        let usual = catalog.body_terms.max(1) as f32 / chunk_count;
        for &Posting { chunk, count } in &body {
            let length = f32::from(catalog.chunks[chunk as usize].body_terms) / usual;
            self.chunks[chunk as usize].text += worth * saturate(count, length, CHUNK_K1, CHUNK_B);
        }
        let usual = catalog.body_terms.max(1) as f32 / file_count;
        for (file, count) in in_files {
            let length = catalog.files[file].body_terms as f32 / usual;
            self.files[file].text += WHOLE_FILE * worth * saturate(count, length, FILE_K1, FILE_B);
        }
        for Posting { chunk, count } in corpus.postings(Field::Names, &term.text)? {
            let length = f32::from(catalog.chunks[chunk as usize].name_terms) / USUAL_NAME_TERMS;
            self.chunks[chunk as usize].names += NAMES * worth * saturate(count, length, CHUNK_K1, NAMES_B) * 2.0;
        }
        self.add_paths(corpus, term, worth)?;
        Ok(worth)
    }

    fn add_paths(&mut self, corpus: &impl Corpus, term: &Term, worth: f32) -> Result<()> {
        let catalog = self.catalog;
        let worth_among = |matches: usize| {
            worth + NAME_RARITY * (term.weight * rarity(matches, catalog.files.len() as f32 + UNSEEN_FILES) - worth)
        };
        let mut named: Vec<_> =
            corpus.postings(Field::File, &term.text)?.iter().map(|it| catalog.file_of(it.chunk)).collect();
        named.sort_unstable();
        for &file in &named {
            let length = catalog.files[file].layout.name_terms as f32;
            self.files[file].path += FILE_NAME * worth_among(named.len()) * 2.0 * saturate(1, length, 1.0, FILE_NAME_B);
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
        let shared = (count_by_file(catalog, &defining).len() as f32).sqrt();
        for Posting { chunk, .. } in defining {
            let case = if exact.binary_search(&chunk).is_ok() { 1.0 } else { OTHER_CASE };
            let place = match (owned.binary_search(&chunk).is_ok(), owned.is_empty()) {
                (true, _) => 1.0,
                (_, true) => 1.0 / shared,
                _ => OTHER_OWNER / shared,
            };
            self.chunks[chunk as usize].definition += weight * case * place;
        }
        Ok(())
    }

    /// The chunks of a file that match, each with its sum of signals before [`Self::prior`]. If only the path matches,
    /// the first chunk stands for the file.
    pub fn matches(&self, file: usize) -> impl Iterator<Item = (u32, f32)> {
        let FileSignals { text, path } = self.files[file];
        let chunks = if text + path > 0.0 { self.catalog.files[file].chunks() } else { 0..0 };
        let first = chunks.start;
        let own = chunks.map(|chunk| (chunk, self.own(chunk)));
        own.filter(move |&(chunk, own)| own > 0.0 || (text == 0.0 && chunk == first))
            .map(move |(chunk, own)| (chunk, own + (text + path) / self.perfect))
    }

    /// The part of a chunk's sum that it does not share with its file.
    pub fn own(&self, chunk: u32) -> f32 {
        let ChunkSignals { text, names, definition } = self.chunks[chunk as usize];
        (text + names) / self.perfect + definition
    }

    /// What a file's scores are multiplied by, for the kind of file it is.
    pub fn prior(&self, file: usize) -> f32 {
        let file = &self.catalog.files[file];
        let is_asked = self.question.roles.contains(&file.layout.role);
        let role = match file.layout.role {
            Role::Source => 1.0,
            Role::Docs if is_asked => ASKED_DOCS,
            _ if is_asked => ASKED,
            Role::Test => TEST,
            Role::Example => EXAMPLE,
            Role::Docs => DOCS,
            Role::Config => CONFIG,
            Role::Generated | Role::Vendored => NOT_WRITTEN_HERE,
        };
        role * if is_history(file) { HISTORY } else { 1.0 } * (1.0 + SIZE * (file.layout.chunks.len() as f32).ln())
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

/// A changelog mentions every subject and explains none.
fn is_history(file: &File) -> bool {
    file.layout.role == Role::Docs && {
        let path = file.path.to_ascii_lowercase();
        ["changelog", "changes", "history", "news", "release"].iter().any(|word| path.contains(word))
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
