//! The signals from a question's terms: BM25 of chunks, names, files and paths.
//!
//! Each is measured against what a perfect match would get, not against the best match found. That is what makes
//! scores from different repositories comparable.

use foldhash::HashMap;

use super::analysis::Field;
use super::clues::Term;
use super::corpus::{Corpus, Posting};
use super::sheet::Sheet;
use super::weights::Signal;
use crate::report::Result;
use crate::text::role::Role;
use crate::text::terms::with_other_endings;

const CHUNK: Bm25 = Bm25 { k1: 1.0, b: 0.5 };
const FILE: Bm25 = Bm25 { k1: 4.0, b: 0.4 };
const FILE_IN_REPORT: Bm25 = Bm25 { k1: 4.0, b: 0.8 };
const NAMES: Bm25 = Bm25 { k1: 1.2, b: 0.3 };
const FILE_NAME: Bm25 = Bm25 { k1: 1.0, b: 0.4 };
const USUAL_NAME_TERMS: f32 = 3.0;
/// A word may be rare in code only because it is an everyday one, so rarity counts for less than in prose.
const RARITY_POWER: f32 = 0.8;
/// A few files say little about which words are rare, so every corpus is taken to have this many more.
const UNSEEN_FILES: f32 = 10.0;
const UNSEEN_CHUNKS: f32 = 100.0;
/// Nothing matches every word of a long question, so each further term raises the bar by less.
const FULL_TERMS: f32 = 6.0;
/// What a match counts for inside a word of a file's name, and in a heading beside one in a definition's name.
const INSIDE_NAME: f32 = 0.2;
const HEADING: f32 = 2.0;
/// Trying a word with other endings takes many look-ups.
pub const MAX_RESPELT: usize = 6;

/// How much a term's count is worth, before its rarity.
pub struct Bm25 {
    /// How soon repeats stop counting.
    pub k1: f32,
    /// How much length counts against a match.
    pub b: f32,
}

impl Bm25 {
    /// From 0 to 1. `length` is relative to the usual one.
    pub fn of(&self, count: u32, length: f32) -> f32 {
        count as f32 / (count as f32 + self.k1 * (1.0 - self.b + self.b * length))
    }
}

/// Of the files among which rarity is judged.
struct Totals {
    files: f32,
    chunks: f32,
    body_terms: f32,
}

/// A term as the corpus has it.
struct Found<'a> {
    term: &'a Term,
    text: String,
    in_chunks: Vec<Posting>,
    in_files: Vec<(usize, u32)>,
    rarity: f32,
}

/// Returns how rare each term is, where one that a single file has is about 1.
pub fn add<'a>(sheet: &mut Sheet<'a>, corpus: &impl Corpus) -> Result<HashMap<&'a str, f32>> {
    let (catalog, question) = (sheet.catalog, sheet.question);
    let (files, chunks, body_terms) = match corpus.statistics() {
        Some(all) => (all.files, all.chunks, all.body_terms),
        None => (catalog.files.len() as u64, catalog.chunks.len() as u64, catalog.body_terms),
    };
    let [files, chunks, body_terms] = [files, chunks, body_terms].map(|count| count.max(1) as f32);
    let (totals, mut respelt) = (Totals { files, chunks, body_terms }, 0);
    let found = question.terms.iter().map(|term| find(corpus, &totals, term, &mut respelt));
    let found = found.collect::<Result<Vec<_>>>()?;

    // A report is full of its writer's own names, which no file could match.
    let counts = |it: &&Found| !it.term.is_variant && (!it.in_chunks.is_empty() || it.term.in_title);
    let mut worths: Vec<_> = found.iter().filter(counts).map(|it| it.term.weight * it.rarity).collect();
    worths.sort_by(|a, b| b.total_cmp(a));
    let perfect: f32 = (1..).zip(worths).map(|(place, worth)| worth * (FULL_TERMS / place as f32).min(1.0)).sum();
    for found in &found {
        let weight = found.term.weight / perfect.max(0.1);
        add_texts(sheet, corpus, &totals, found, weight * found.rarity)?;
        add_paths(sheet, corpus, &totals, found, weight * found.term.in_path)?;
    }
    let rarest = rarity(1, files + UNSEEN_FILES);
    Ok(found.iter().map(|it| (it.term.text.as_str(), it.rarity / rarest)).collect())
}

fn find<'a>(corpus: &impl Corpus, totals: &Totals, term: &'a Term, respelt: &mut usize) -> Result<Found<'a>> {
    let (mut text, mut in_chunks) = (term.text.clone(), corpus.postings(Field::Body, &term.text)?);
    if let Some(word) = term.word.as_ref().filter(|_| in_chunks.is_empty() && *respelt < MAX_RESPELT) {
        *respelt += 1;
        for other in with_other_endings(word) {
            let postings = corpus.postings(Field::Body, &other)?;
            if postings.len() > in_chunks.len() {
                (text, in_chunks) = (other, postings);
            }
        }
    }
    let in_files = corpus.catalog().count_by_file(&in_chunks);
    let outside = corpus.statistics().and_then(|all| all.files_with.get(&text));
    let files = outside.map_or(0, |files| *files as usize).max(in_files.len()).min(totals.files as usize);
    // The files that are here were picked for matching well, so the others are taken to hold it in fewer chunks.
    let in_each = (in_chunks.len().max(1) as f32 / in_files.len().max(1) as f32).sqrt();
    let elsewhere = files.saturating_sub(in_files.len()) as f32 * in_each;
    let chunks = (in_chunks.len() + elsewhere as usize).min(totals.chunks as usize);
    let rarity = rarity(chunks, totals.chunks + UNSEEN_CHUNKS).midpoint(rarity(files, totals.files + UNSEEN_FILES));
    Ok(Found { term, text, in_chunks, in_files, rarity })
}

fn add_texts(sheet: &mut Sheet, corpus: &impl Corpus, totals: &Totals, found: &Found, worth: f32) -> Result<()> {
    let catalog = sheet.catalog;
    let usual = totals.body_terms / totals.chunks;
    for &Posting { chunk, count } in &found.in_chunks {
        let length = f32::from(catalog.chunks[chunk as usize].body_terms) / usual;
        sheet.add_to_chunk(chunk, Signal::Text, worth * CHUNK.of(count, length));
    }
    let usual = totals.body_terms / totals.files;
    let bm25 = if sheet.question.is_report() { FILE_IN_REPORT } else { FILE };
    for &(file, count) in &found.in_files {
        let length = catalog.files[file].body_terms as f32 / usual;
        sheet.add_to_file(file, Signal::File, worth * bm25.of(count, length));
    }
    for Posting { chunk, count } in corpus.postings(Field::Names, &found.text)? {
        let length = f32::from(catalog.chunks[chunk as usize].name_terms) / USUAL_NAME_TERMS;
        let kind = if catalog.files[catalog.file_of(chunk)].role == Role::Docs { HEADING } else { 1.0 };
        sheet.add_to_chunk(chunk, Signal::Names, kind * worth * NAMES.of(count, length));
    }
    Ok(())
}

fn add_paths(sheet: &mut Sheet, corpus: &impl Corpus, totals: &Totals, found: &Found, weight: f32) -> Result<()> {
    let catalog = sheet.catalog;
    let worth_among = |field, matches: usize| {
        let outside = corpus.statistics().and_then(|all| all.paths_with.get(&(field, found.text.clone())));
        let matches = outside.map_or(0, |files| *files as usize).max(matches).min(totals.files as usize);
        weight * found.rarity.midpoint(rarity(matches, totals.files + UNSEEN_FILES))
    };
    let files_with = |field| -> Result<Vec<usize>> {
        Ok(corpus.postings(field, &found.text)?.iter().map(|it| catalog.file_of(it.chunk)).collect())
    };
    let mut named = files_with(Field::File)?;
    named.sort_unstable();
    let worth = worth_among(Field::File, named.len());
    for &file in &named {
        let length = catalog.files[file].layout.name_terms as f32;
        sheet.add_to_file(file, Signal::Path, worth * FILE_NAME.of(1, length));
    }
    // A name such as `cacheprovider` does not show where its words meet.
    if found.text.len() >= 4 {
        let mut inside: Vec<_> = catalog.with_in_name(&found.text).collect();
        inside.dedup();
        let worth = INSIDE_NAME * worth_among(Field::File, inside.len());
        for file in inside.into_iter().filter(|file| named.binary_search(file).is_err()) {
            sheet.add_to_file(file, Signal::Path, worth);
        }
    }
    let in_folder = files_with(Field::Folder)?;
    let worth = worth_among(Field::Folder, in_folder.len());
    in_folder.into_iter().for_each(|file| sheet.add_to_file(file, Signal::Folder, worth));
    Ok(())
}

fn rarity(matches: usize, among: f32) -> f32 {
    ((among + 1.0) / (matches as f32 + 0.5)).ln().powf(RARITY_POWER)
}
