//! What is searched: files and chunks by number, and the chunks that hold a term.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::analysis::{Field, Layout, Measured, title};
use crate::report::Result;
use crate::syntax::Structure;
use crate::syntax::chunk::Span;
use crate::text::forms::plain;
use crate::text::role::Role;
use crate::text::terms;

pub trait Corpus {
    fn catalog(&self) -> &Catalog;

    /// Those of one file come together; files come in any order.
    fn postings(&self, field: Field, term: &str) -> Result<Vec<Posting>>;

    /// Part of the text that a file's chunks point into.
    fn text(&self, file: usize, bytes: Range<usize>) -> Result<&str>;

    /// What a file defines, imports and refers to. It is decoded for each call.
    fn structure(&self, file: usize) -> Result<Structure>;

    /// Given if its files were picked from more, among which a word's rarity is then judged.
    fn statistics(&self) -> Option<&Statistics> {
        None
    }
}

/// Of all the files that a request covers.
#[derive(Debug, Clone, Default)]
pub struct Statistics {
    pub files: u64,
    pub chunks: u64,
    /// The sum of every chunk's `body_terms`.
    pub body_terms: u64,
    /// How many files have each [`Field::Body`] term of `lookups`.
    pub files_with: HashMap<String, u64>,
    /// The same for [`Field::File`] and [`Field::Folder`].
    pub paths_with: HashMap<(Field, String), u64>,
}

#[derive(Debug, Clone, Copy)]
pub struct Posting {
    pub chunk: u32,
    pub count: u32,
}

/// Chunks are numbered through the files in order, and ties go to the lower number.
#[derive(Default)]
pub struct Catalog {
    pub(super) files: Vec<File>,
    pub(super) chunks: Vec<Brief>,
    pub(super) body_terms: u64,
    /// Each file's name in lower case, on a line of its own.
    pub(super) names: String,
    pub(super) subjects: HashMap<String, usize>,
}

pub(super) struct File {
    pub path: Arc<str>,
    pub layout: Arc<Layout>,
    pub first_chunk: u32,
    pub body_terms: u32,
    /// Where its line of `Catalog::names` starts.
    pub name_start: u32,
    pub role: Role,
    pub is_history: bool,
    /// Shared by a source file and the tests and guides that are named after it.
    pub subject: usize,
}

/// What is read for every posting, kept small so that it stays in the processor's cache.
#[derive(Clone, Copy)]
pub(super) struct Brief {
    pub file: u32,
    pub body_terms: u16,
    pub name_terms: u16,
    pub is_aside: bool,
}

impl Catalog {
    /// Returns the number of the file's first chunk.
    pub fn add(&mut self, path: Arc<str>, layout: Arc<Layout>) -> u32 {
        let (file, first_chunk) = (self.files.len() as u32, self.chunks.len() as u32);
        let brief =
            |&Measured { body_terms, name_terms, is_aside, .. }| Brief { file, body_terms, name_terms, is_aside };
        self.chunks.extend(layout.chunks.iter().map(brief));
        let body_terms = layout.chunks.iter().map(|chunk| u32::from(chunk.body_terms)).sum();
        self.body_terms += u64::from(body_terms);
        let name_start = self.names.len() as u32;
        let (name, role, subjects) = (plain(title(&path).1), layout.role, self.subjects.len());
        self.names.extend([&name.to_lowercase(), "\n"]);
        let subject = *self.subjects.entry(subject(&name)).or_insert(subjects);
        let is_history = role == Role::Docs && is_history(&path);
        self.files.push(File { path, layout, role, is_history, subject, first_chunk, body_terms, name_start });
        first_chunk
    }

    pub fn role(&self, file: usize) -> Role {
        self.files[file].role
    }

    pub fn file_of(&self, chunk: u32) -> usize {
        self.chunks[chunk as usize].file as usize
    }

    pub(super) fn count_by_file(&self, postings: &[Posting]) -> Vec<(usize, u32)> {
        let by_file = postings.chunk_by(|a, b| self.file_of(a.chunk) == self.file_of(b.chunk));
        by_file.map(|run| (self.file_of(run[0].chunk), run.iter().map(|posting| posting.count).sum())).collect()
    }

    /// The file at each place where `names` holds this text.
    pub(super) fn with_in_name(&self, text: &str) -> impl Iterator<Item = usize> {
        let places = memchr::memmem::find_iter(self.names.as_bytes(), text);
        places.map(|at| self.files.partition_point(|it| it.name_start as usize <= at) - 1)
    }

    pub(super) fn span(&self, chunk: u32) -> Span {
        let file = &self.files[self.file_of(chunk)];
        file.layout.chunks[(chunk - file.first_chunk) as usize].span
    }
}

/// A file's name without what marks it as a test, and without a plural.
fn subject(name: &str) -> String {
    let parts = terms::words(name).flat_map(|(_, word)| terms::parts(word)).map(str::to_lowercase);
    let name: String = parts.filter(|part| !matches!(part.as_str(), "test" | "tests" | "spec")).collect();
    name.trim_end_matches('s').into()
}

fn is_history(path: &str) -> bool {
    let opens =
        |word: &str| ["changelog", "changes", "history", "news", "release"].iter().any(|it| word.starts_with(it));
    path.to_ascii_lowercase().split(|it: char| !it.is_alphabetic()).any(opens)
}

impl File {
    /// A thread or a page, and no file of a repository. Its length says nothing of whether it is the one that is wanted.
    pub fn is_prose(&self) -> bool {
        self.path.is_empty()
    }

    pub fn chunks(&self) -> Range<u32> {
        self.first_chunk..self.first_chunk + self.layout.chunks.len() as u32
    }
}
