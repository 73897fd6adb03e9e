//! What an engine does: it stores documents and finds them. Ranking, matching and navigation are written above it.
//!
//! A document is written once, under an id that is never used again, and counts only while its collection's
//! [`Generation`] lists it. So a change appears whole when the generation is switched, and no late writer can harm it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::generation::{Collection, Entry, Generation};
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::RequestContext;

pub type Pending<'a, T> = BoxFuture<'a, Result<T>>;

pub trait Engine: Send + Sync {
    /// The collections as they are now. Nothing outside them moves anything that the reader gives.
    fn read<'a>(&'a self, cx: &'a RequestContext, collections: &'a [Collection]) -> Pending<'a, Box<dyn Reader>>;

    /// Fails with `Code::Indexing` while another replica writes the collection.
    fn write<'a>(&'a self, cx: &'a RequestContext, collection: Collection) -> Pending<'a, Box<dyn Writer>>;

    /// Every collection that has documents.
    fn collections<'a>(&'a self, cx: &'a RequestContext) -> Pending<'a, Vec<Collection>>;
}

/// Dropping it before the switch changes nothing.
pub trait Writer: Send + Sync {
    /// The generation that the next will replace.
    fn current(&self) -> Option<&Arc<Generation>>;

    /// Nobody finds them yet.
    fn put<'a>(&'a mut self, cx: &'a RequestContext, documents: Vec<Document>) -> Pending<'a, ()>;

    /// Deletes the documents that `next` does not list: all of them, for `None`. It fails with `Code::Indexing` if
    /// another writer switched first.
    fn switch<'a>(self: Box<Self>, cx: &'a RequestContext, next: Option<Generation>) -> Pending<'a, ()>;
}

/// One generation of each of some collections.
pub trait Reader: Send + Sync {
    /// One for each collection that was asked for, in that order. `None` if it has not been written.
    fn generations(&self) -> &[Option<Arc<Generation>>];

    /// How many documents have each term. It is never more than the generations list.
    fn count<'a>(&'a self, cx: &'a RequestContext, terms: Vec<String>) -> Pending<'a, Vec<u64>>;

    /// Best first, and only the best of those with one `stamp`. Ties go by [`Entry::tie`].
    fn best<'a>(&'a self, cx: &'a RequestContext, query: Query) -> Pending<'a, Vec<Found>>;

    /// Every document that has what is needed, in order.
    fn all<'a>(&'a self, cx: &'a RequestContext, need: Need) -> Pending<'a, Vec<Found>>;

    /// The documents' bodies, in the same order.
    fn fetch<'a>(&'a self, cx: &'a RequestContext, documents: &'a [Found]) -> Pending<'a, Vec<Bytes>>;

    /// What the engine has left out of its answers so far. A reply must tell of it.
    fn gaps(&self) -> Vec<Gap> {
        Vec::new()
    }
}

/// A file, a thread, or a file's vectors. Terms and marks hold no white space and no `|`, and have at most 250 bytes.
pub struct Document {
    pub entry: Entry,
    /// Each once, with how well the document matches it, from 1 up. A unit costs as much to index as a word.
    pub terms: Vec<(String, u8)>,
    /// N-grams and names, each followed by a space. They are only present or absent.
    pub marks: String,
    /// Whatever its owner wants back. Text in it is masked.
    pub body: Vec<u8>,
}

/// A document, by its place in a reader.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Found {
    pub collection: u32,
    pub entry: u32,
}

/// A document that has any of the terms scores `(the sum of weight × match + bonus) × prior`. No statistics of the
/// engine's own come into it, because those would count what the caller may not see.
#[derive(Clone, Default)]
pub struct Query {
    pub terms: Vec<(String, f32)>,
    /// For each collection. It is 0 past the end.
    pub bonuses: Vec<f32>,
    /// For each `class`. It is 1 past the end.
    pub priors: Vec<f32>,
    pub only: Option<Arc<Wanted>>,
    pub limit: usize,
}

pub type Wanted = dyn Fn(&Entry) -> bool + Send + Sync;

/// The marks or terms that a document must have.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Mark(String),
    Term(String),
    /// With nothing in it, every document will do.
    All(Vec<Need>),
    Any(Vec<Need>),
}

impl Found {
    pub fn entry(self, generations: &[Option<Arc<Generation>>]) -> &Entry {
        let generation = generations[self.collection as usize].as_ref().expect("it was found there");
        &generation.entries()[self.entry as usize]
    }

    /// Every document of these generations, in order.
    pub fn every(generations: &[Option<Arc<Generation>>]) -> impl Iterator<Item = Self> {
        let counts = generations.iter().map(|generation| generation.as_ref().map_or(0, |it| it.entries().len() as u32));
        (0..).zip(counts).flat_map(|(collection, count)| (0..count).map(move |entry| Self { collection, entry }))
    }
}

pub fn busy() -> Error {
    Error::new(Code::Indexing, "it is being indexed by another replica").retry_after(Duration::from_secs(1))
}
