//! The index after one commit: its generations, and which of their entries each of tantivy's documents is.

use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use tantivy::columnar::Column;
use tantivy::index::SegmentId;
use tantivy::schema::{
    FAST, Field, INDEXED, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::store::StoreReader;
use tantivy::{InvertedIndexReader, Result, Searcher, SegmentReader, TantivyDocument, TantivyError};

use crate::index::generation::{Collection, Generation};

/// In the order of [`schema`].
pub const TERMS: Field = Field::from_field_id(0);
pub const MARKS: Field = Field::from_field_id(1);
pub const COLLECTION: Field = Field::from_field_id(2);
/// The collection, on the document that is its generation.
pub const HEAD: Field = Field::from_field_id(3);
pub const ID: Field = Field::from_field_id(4);
const BODY: Field = Field::from_field_id(5);

#[derive(Default)]
pub struct State {
    pub held: HashMap<Collection, Held>,
    /// The highest slot that has been given out.
    pub last_slot: u32,
    pub segments: Vec<Segment>,
}

#[derive(Clone)]
pub struct Held {
    pub generation: Arc<Generation>,
    /// A small number that stands for the collection, from 1.
    pub slot: u32,
}

#[derive(Clone)]
pub struct Segment {
    reader: SegmentReader,
    /// For each field that is indexed.
    fields: Vec<Arc<InvertedIndexReader>>,
    ids: Column<u64>,
    bodies: Arc<StoreReader>,
    bytes: u64,
    /// For each document.
    pub places: Arc<Vec<Place>>,
}

/// Its slot is 0 if no generation lists the document.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub slot: u32,
    pub entry: u32,
    pub class: u8,
}

pub fn schema() -> Schema {
    let words = |kept| {
        let indexing = TextFieldIndexing::default().set_tokenizer("whitespace").set_fieldnorms(false);
        TextOptions::default().set_indexing_options(indexing.set_index_option(kept))
    };
    let mut schema = Schema::builder();
    schema.add_text_field("terms", words(IndexRecordOption::WithFreqs));
    schema.add_text_field("marks", words(IndexRecordOption::Basic));
    schema.add_text_field("collection", STRING);
    schema.add_text_field("head", STRING);
    schema.add_u64_field("id", INDEXED | FAST);
    schema.add_bytes_field("body", STORED);
    schema.build()
}

impl State {
    pub fn load(searcher: &Searcher) -> Result<Self> {
        let mut state = Self::default();
        for reader in searcher.segment_readers() {
            let segment = Segment::open(reader)?;
            for collection in segment.collections(HEAD)? {
                for head in segment.alive(HEAD, &collection.name())? {
                    let generation = Generation::from_bytes(&segment.body(head)?).ok_or_else(damaged)?;
                    state.hold(collection, generation);
                }
            }
        }
        state.segments = state.segments_of(searcher, &[], None)?;
        Ok(state)
    }

    /// Only new segments, and the documents of this collection, are looked at again.
    pub fn after(&self, searcher: &Searcher, collection: Collection, next: Option<Generation>) -> Result<Self> {
        let mut state = Self { held: self.held.clone(), last_slot: self.last_slot, segments: Vec::new() };
        match next {
            Some(next) => state.hold(collection, next),
            None => drop(state.held.remove(&collection)),
        }
        state.segments = state.segments_of(searcher, &self.segments, Some(collection))?;
        Ok(state)
    }

    /// Of the collection's documents, whether a generation lists them or not.
    pub fn ids(&self, collection: Collection) -> Result<Vec<u64>> {
        let mut ids = Vec::new();
        for segment in &self.segments {
            ids.extend(
                segment.alive(COLLECTION, &collection.name())?.into_iter().filter_map(|it| segment.ids.first(it)),
            );
        }
        Ok(ids)
    }

    /// On disk, without what is deleted and awaits a merge.
    pub fn bytes(&self) -> u64 {
        let live = |it: &Segment| it.bytes * u64::from(it.reader.num_docs()) / u64::from(it.reader.max_doc()).max(1);
        self.segments.iter().map(live).sum()
    }

    fn hold(&mut self, collection: Collection, generation: Generation) {
        let slot = self.held.get(&collection).map_or(self.last_slot + 1, |held| held.slot);
        self.last_slot = self.last_slot.max(slot);
        self.held.insert(collection, Held { generation: Arc::new(generation), slot });
    }

    fn segments_of(&self, searcher: &Searcher, known: &[Segment], changed: Option<Collection>) -> Result<Vec<Segment>> {
        let known: HashMap<SegmentId, _> = known.iter().map(|it| (it.reader.segment_id(), it)).collect();
        let update = |reader: &SegmentReader| {
            let (mut segment, collections) = match known.get(&reader.segment_id()) {
                Some(&segment) => (Segment { reader: reader.clone(), ..segment.clone() }, Vec::from_iter(changed)),
                None => {
                    let new = Segment::open(reader)?;
                    let collections = new.collections(COLLECTION)?;
                    (new, collections)
                }
            };
            for collection in collections {
                segment.place(collection, self.held.get(&collection))?;
            }
            Ok(segment)
        };
        searcher.segment_readers().iter().map(update).collect()
    }
}

impl Segment {
    fn open(reader: &SegmentReader) -> Result<Self> {
        let fields = [TERMS, MARKS, COLLECTION, HEAD, ID].into_iter().map(|field| reader.inverted_index(field));
        Ok(Self {
            reader: reader.clone(),
            fields: fields.collect::<Result<_>>()?,
            ids: reader.fast_fields().u64("id")?,
            bodies: Arc::new(reader.get_store_reader(0)?),
            bytes: reader.space_usage()?.total().get_bytes(),
            places: Arc::new(vec![Place::default(); reader.max_doc() as usize]),
        })
    }

    /// Calls `visit` with each block of the documents that have the term, deleted ones too, and with how often they do.
    pub fn postings(&self, field: Field, term: &[u8], mut visit: impl FnMut(&[u32], &[u32])) -> Result<()> {
        let index = &self.fields[field.field_id() as usize];
        let Some(found) = index.terms().get(term)? else { return Ok(()) };
        let kept = if field == TERMS { IndexRecordOption::WithFreqs } else { IndexRecordOption::Basic };
        let mut block = index.read_block_postings_from_terminfo(&found, kept)?;
        while !block.docs().is_empty() {
            visit(block.docs(), if field == TERMS { block.freqs() } else { &[] });
            block.advance();
        }
        Ok(())
    }

    /// Tantivy would decode it a byte at a time. It is all that a document stores, so it is the end of that.
    pub fn body(&self, document: u32) -> Result<Bytes> {
        let stored = Bytes::from_owner(self.bodies.get_document_bytes(document)?);
        let (rest, length) = stored.split_last_chunk().ok_or_else(damaged)?;
        let start = rest.len().checked_sub(u32::from_le_bytes(*length) as usize).ok_or_else(damaged)?;
        Ok(stored.slice(start..rest.len()))
    }

    pub fn with_id(&self, id: u64) -> Result<Option<u32>> {
        let mut found = None;
        self.postings(ID, &id.to_be_bytes(), |documents, _| found = documents.first().copied())?;
        Ok(found)
    }

    fn alive(&self, field: Field, name: &str) -> Result<Vec<u32>> {
        let mut alive = Vec::new();
        self.postings(field, name.as_bytes(), |documents, _| alive.extend(documents))?;
        alive.retain(|document| !self.reader.is_deleted(*document));
        Ok(alive)
    }

    fn collections(&self, field: Field) -> Result<Vec<Collection>> {
        let (mut names, mut collections) = (self.fields[field.field_id() as usize].terms().stream()?, Vec::new());
        while names.advance() {
            collections.push(str::from_utf8(names.key()).ok().and_then(Collection::named).ok_or_else(damaged)?);
        }
        Ok(collections)
    }

    fn place(&mut self, collection: Collection, held: Option<&Held>) -> Result<()> {
        let mut documents: Vec<u32> = Vec::new();
        self.postings(COLLECTION, collection.name().as_bytes(), |block, _| documents.extend(block))?;
        if documents.is_empty() {
            return Ok(());
        }
        let places = Arc::make_mut(&mut self.places);
        for document in documents {
            let listed = held.and_then(|Held { generation, slot }| {
                let entry = generation.position_of_id(self.ids.first(document)?)?;
                Some(Place { slot: *slot, entry, class: generation.entries()[entry as usize].class })
            });
            places[document as usize] = listed.unwrap_or_default();
        }
        Ok(())
    }
}

/// With its length behind it, for [`Segment::body`].
pub fn add_body(document: &mut TantivyDocument, mut body: Vec<u8>) {
    body.extend((body.len() as u32).to_le_bytes());
    document.add_bytes(BODY, &body);
}

pub fn damaged() -> TantivyError {
    TantivyError::SystemError("the index does not hold what it lists".into())
}
