//! A segment: the text, analyses and tantivy index of some files, in a folder that never changes once written.
//!
//! Tantivy keeps the terms and postings, with one document for each chunk. Scoring is left to `rank`, whose statistics
//! count only the files of the snapshot that asks.

mod checked;
mod directory;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use checked::Written;
pub use checked::{Checked, Damaged};
use directory::IndexFiles;
use serde::{Deserialize, Serialize};
use tantivy::directory::{Directory, FileHandle, OwnedBytes, RamDirectory};
use tantivy::schema::{IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, InvertedIndexReader, SegmentReader, SingleSegmentIndexWriter, TantivyDocument};

use super::manifest::{checksum, damaged};
use crate::rank::{Analysis, Field, Layout};
use crate::report::{Error, Result};
use crate::syntax::Structure;
use crate::text::Masked;

const TEXT: &str = "text";
const FILES: &str = "files";
/// Tantivy sizes its first table of terms by this. It is not a limit.
const INDEXER_BYTES: usize = 8 << 20;

/// Of a file's bytes, or of git's name for them.
pub type Digest = [u8; 32];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SegmentId {
    pub name: String,
    /// Of its [`Contents`].
    checksum: [u8; 4],
    pub text_bytes: usize,
    /// How much of that text belongs to the snapshot.
    pub live_bytes: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub path: Arc<str>,
    pub digest: Digest,
    pub text: Range<usize>,
    /// Where the text that its chunks point into starts. Only for a notebook is it not the file's own.
    pub chunked_from: usize,
    /// Its packed [`Structure`], which lies behind its text and stays on disk until it is asked for.
    pub structure: Range<usize>,
    first_chunk: usize,
    pub layout: Arc<Layout>,
}

/// A text file, ready to be added.
pub struct Prepared {
    pub path: String,
    pub digest: Digest,
    pub text: Masked,
    pub analysis: Analysis,
}

pub struct Segment {
    pub id: SegmentId,
    pub files: Vec<Record>,
    pub text: Arc<Checked>,
    /// The terms and the postings.
    mapped: Vec<Arc<Checked>>,
    index_files: IndexFiles,
    /// Opened by the first search, since that reads all the terms.
    fields: OnceLock<Vec<Arc<InvertedIndexReader>>>,
}

/// All that opening a segment reads.
#[derive(Serialize, Deserialize)]
struct Contents {
    files: Vec<Record>,
    text: Written,
    mapped: Vec<Written>,
    /// The rest of tantivy's files, which are too small to be worth a block and a mapping each.
    small: Vec<(PathBuf, Vec<u8>)>,
}

impl SegmentId {
    pub fn with_live_bytes(&self, live_bytes: usize) -> Self {
        Self { live_bytes, ..self.clone() }
    }
}

impl Record {
    pub fn chunks(&self) -> Range<usize> {
        self.first_chunk..self.first_chunk + self.layout.chunks.len()
    }
}

impl Segment {
    pub fn open(snapshot: &Path, id: &SegmentId, known: &Damaged) -> io::Result<Self> {
        let bytes = Some(fs::read(snapshot.join(&id.name).join(FILES))?).filter(|bytes| checksum(bytes) == id.checksum);
        let contents: Contents = postcard::from_bytes(&bytes.ok_or_else(damaged)?).map_err(io::Error::other)?;
        let map = |file| Checked::open(snapshot, &id.name, file, known).map(Arc::new);
        let (mut handles, mut mapped) = (HashMap::<_, Arc<dyn FileHandle>>::new(), Vec::new());
        for (name, bytes) in contents.small {
            handles.insert(name, Arc::new(OwnedBytes::new(bytes)));
        }
        for written in contents.mapped {
            let (name, file) = (written.name.clone(), map(written)?);
            handles.insert(name, file.clone());
            mapped.push(file);
        }
        let (text, index_files) = (map(contents.text)?, IndexFiles(handles));
        Ok(Self { id: id.clone(), files: contents.files, text, mapped, index_files, fields: OnceLock::new() })
    }

    /// Gives another snapshot's folder this segment, sharing its disk space where the file system can.
    pub fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir(to.join(&self.id.name))?;
        for entry in fs::read_dir(from.join(&self.id.name))? {
            let file = entry?.path();
            let link = to.join(file.strip_prefix(from).map_err(io::Error::other)?);
            let copy = || io::copy(&mut File::open(&file)?, &mut File::create_new(&link)?).map(drop);
            fs::hard_link(&file, &link).or_else(|_| copy())?;
        }
        Ok(())
    }

    pub fn chunk_count(&self) -> usize {
        self.files.last().map_or(0, |last| last.chunks().end)
    }

    pub fn bytes(&self, bytes: Range<usize>) -> Result<&[u8]> {
        self.text.get(bytes)
    }

    pub fn text(&self, bytes: Range<usize>) -> Result<&str> {
        str::from_utf8(self.bytes(bytes)?).map_err(|cause| Error::internal("read a snapshot", cause))
    }

    pub fn structure(&self, file: usize) -> Result<Structure> {
        Structure::unpack(self.bytes(self.files[file].structure.clone())?)
    }

    /// Calls `visit` with each chunk that has the term, in order, and with how often it does.
    pub fn each_posting(&self, field: Field, term: &str, mut visit: impl FnMut(u32, u32)) -> Result<()> {
        let unreadable = |cause| self.unreadable(cause);
        let index = &self.fields()?[field as usize];
        let Some(found) = index.terms().get(term).map_err(unreadable)? else { return Ok(()) };
        let mut block =
            index.read_block_postings_from_terminfo(&found, IndexRecordOption::WithFreqs).map_err(unreadable)?;
        while !block.docs().is_empty() {
            block.docs().iter().zip(block.freqs()).for_each(|(chunk, count)| visit(*chunk, *count));
            block.advance();
        }
        Ok(())
    }

    /// False if a read has met damage, or a mapped file was written to.
    pub fn is_intact(&self, snapshot: &Path) -> bool {
        self.mapped.iter().chain([&self.text]).all(|file| file.is_intact(snapshot))
    }

    fn fields(&self) -> Result<&[Arc<InvertedIndexReader>]> {
        if let Some(fields) = self.fields.get() {
            return Ok(fields);
        }
        let fields = open_fields(self.index_files.clone()).map_err(|cause| self.unreadable(io::Error::other(cause)))?;
        Ok(self.fields.get_or_init(|| fields))
    }

    fn unreadable(&self, cause: io::Error) -> Error {
        if self.text.is_damaged() { Damaged::error() } else { Error::internal("read a snapshot", cause) }
    }

    /// The fixed part stands for its mappings, of which a process may have only so many.
    pub fn heap_bytes(&self) -> usize {
        (128 << 10) + 56 * self.chunk_count() + self.files.iter().map(|file| 200 + file.path.len()).sum::<usize>()
    }
}

pub struct SegmentWriter {
    name: String,
    folder: PathBuf,
    files: Vec<Record>,
    text: BufWriter<File>,
    text_bytes: usize,
    /// Of text and structures.
    written_bytes: usize,
    /// In memory, because tantivy would wait for the disk after each file. The checksums cover a loss of power.
    index_files: RamDirectory,
    indexer: SingleSegmentIndexWriter,
}

impl SegmentWriter {
    pub fn create(snapshot: &Path) -> io::Result<Self> {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let folder = snapshot.join(&name);
        fs::create_dir(&folder)?;
        let text = BufWriter::with_capacity(256 << 10, File::create_new(folder.join(TEXT))?);
        let index_files = RamDirectory::create();
        let indexer = Index::builder().schema(schema()).single_segment_index_writer(index_files.clone(), INDEXER_BYTES);
        let indexer = indexer.map_err(io::Error::other)?;
        Ok(Self { name, folder, files: Vec::new(), text, text_bytes: 0, written_bytes: 0, index_files, indexer })
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// Returns the file's number in the segment.
    pub fn add(&mut self, Prepared { path, digest, text, analysis }: Prepared) -> io::Result<usize> {
        let text = self.append(text.as_bytes())?;
        let chunked_from = analysis.cells.map_or(Ok(text.clone()), |cells| self.append(cells.as_bytes()))?.start;
        self.text_bytes += self.written_bytes - text.start;
        let structure = self.append(&analysis.structure.pack())?;
        for fields in &analysis.terms {
            let mut document = TantivyDocument::with_capacity(fields.iter().map(|terms| terms.len() + 4).sum());
            for (field, terms) in (0..).zip(fields).filter(|(_, terms)| !terms.is_empty()) {
                document.add_text(tantivy::schema::Field::from_field_id(field), terms);
            }
            self.indexer.add_document(document).map_err(io::Error::other)?;
        }
        let first_chunk = self.files.last().map_or(0, |last| last.chunks().end);
        let layout = Arc::new(analysis.layout);
        self.files.push(Record { path: path.into(), digest, text, chunked_from, structure, first_chunk, layout });
        Ok(self.files.len() - 1)
    }

    pub fn finish(mut self) -> io::Result<SegmentId> {
        self.text.flush()?;
        let (mut mapped, mut small) = (Vec::new(), Vec::new());
        for name in self.indexer.finalize().map_err(io::Error::other)?.directory().list_managed_files() {
            let bytes = self.index_files.atomic_read(&name).map_err(io::Error::other)?;
            if name.extension().is_some_and(|ending| ending == "idx" || ending == "term") {
                fs::write(self.folder.join(&name), bytes)?;
                mapped.push(Written::of(&self.folder, &name)?);
            } else {
                small.push((name, bytes));
            }
        }
        let contents = Contents { files: self.files, text: Written::of(&self.folder, Path::new(TEXT))?, mapped, small };
        let bytes = postcard::to_stdvec(&contents).map_err(io::Error::other)?;
        fs::write(self.folder.join(FILES), &bytes)?;
        Ok(SegmentId { checksum: checksum(&bytes), name: self.name, text_bytes: self.text_bytes, live_bytes: 0 })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<Range<usize>> {
        self.text.write_all(bytes)?;
        self.written_bytes += bytes.len();
        Ok(self.written_bytes - bytes.len()..self.written_bytes)
    }
}

fn schema() -> Schema {
    let indexing = TextFieldIndexing::default().set_tokenizer("whitespace").set_fieldnorms(false);
    let options = TextOptions::default().set_indexing_options(indexing.set_index_option(IndexRecordOption::WithFreqs));
    let mut schema = Schema::builder();
    for field in Field::ALL {
        schema.add_text_field(&format!("{field:?}"), options.clone());
    }
    schema.build()
}

fn open_fields(directory: IndexFiles) -> tantivy::Result<Vec<Arc<InvertedIndexReader>>> {
    let index = Index::open(directory)?;
    let reader = SegmentReader::open(index.searchable_segments()?.first().ok_or_else(damaged)?)?;
    index.schema().fields().map(|(field, _)| reader.inverted_index(field)).collect()
}
