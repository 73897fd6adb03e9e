//! A segment: the text, analyses and tantivy index of some files, in a folder that never changes once written.
//!
//! Tantivy keeps the terms and postings, with one document for each chunk. Scoring is left to `rank`, whose statistics
//! count only the files of the snapshot that asks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use tantivy::directory::{Directory, MmapDirectory, OwnedBytes, RamDirectory};
use tantivy::schema::{IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{Index, InvertedIndexReader, SegmentReader, SingleSegmentIndexWriter, TantivyDocument};

use super::manifest::damaged;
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
    checksum: u32,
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
    text: OwnedBytes,
    fields: Vec<Arc<InvertedIndexReader>>,
    /// The mapped files, as they were when the checksum was verified.
    mapped: Vec<(PathBuf, Stamp)>,
}

type Stamp = (u64, Option<SystemTime>);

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
    /// Verifies every byte first.
    pub fn open(snapshot: &Path, id: &SegmentId) -> io::Result<Self> {
        let folder = snapshot.join(&id.name);
        if checksum(&folder)? != id.checksum {
            return Err(damaged());
        }
        let mut mapped = Vec::new();
        for path in listing(&folder)? {
            if path.ends_with(TEXT) || path.extension().is_some_and(|ending| ending == "idx" || ending == "term") {
                mapped.push((path.strip_prefix(snapshot).map_err(io::Error::other)?.into(), stamp(&path)?));
            }
        }
        let directory = MmapDirectory::open(&folder).map_err(io::Error::other)?;
        let text = directory.open_read(Path::new(TEXT)).map_err(io::Error::other)?.read_bytes()?;
        let files = postcard::from_bytes(&fs::read(folder.join(FILES))?).map_err(io::Error::other)?;
        Ok(Self { id: id.clone(), files, text, fields: open_fields(directory).map_err(io::Error::other)?, mapped })
    }

    /// Gives another snapshot's folder this segment, sharing its disk space where the file system can.
    pub fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::create_dir(to.join(&self.id.name))?;
        for file in listing(&from.join(&self.id.name))? {
            let link = to.join(file.strip_prefix(from).map_err(io::Error::other)?);
            let copy = || io::copy(&mut File::open(&file)?, &mut File::create_new(&link)?).map(drop);
            fs::hard_link(&file, &link).or_else(|_| copy())?;
        }
        Ok(())
    }

    pub fn chunk_count(&self) -> usize {
        self.files.last().map_or(0, |last| last.chunks().end)
    }

    pub fn bytes(&self, bytes: Range<usize>) -> &[u8] {
        &self.text[bytes]
    }

    pub fn text(&self, bytes: Range<usize>) -> Result<&str> {
        str::from_utf8(self.bytes(bytes)).map_err(|cause| Error::internal("read a snapshot", cause))
    }

    pub fn structure(&self, file: usize) -> Result<Structure> {
        Structure::unpack(self.bytes(self.files[file].structure.clone()))
    }

    /// Calls `visit` with each chunk that has the term, in order, and with how often it does.
    pub fn each_posting(&self, field: Field, term: &str, mut visit: impl FnMut(u32, u32)) -> Result<()> {
        let unreadable = |cause| Error::internal("read a snapshot", cause);
        let index = &self.fields[field as usize];
        let Some(found) = index.terms().get(term).map_err(unreadable)? else { return Ok(()) };
        let mut block =
            index.read_block_postings_from_terminfo(&found, IndexRecordOption::WithFreqs).map_err(unreadable)?;
        while !block.docs().is_empty() {
            block.docs().iter().zip(block.freqs()).for_each(|(chunk, count)| visit(*chunk, *count));
            block.advance();
        }
        Ok(())
    }

    /// A file that was deleted is intact, because its mapping outlives its name.
    pub fn is_intact(&self, snapshot: &Path) -> bool {
        self.mapped.iter().all(|(path, verified)| stamp(&snapshot.join(path)).map_or(true, |now| now == *verified))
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
    /// In memory, because tantivy would wait for the disk after each file. The checksum covers a loss of power.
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
        fs::write(self.folder.join(FILES), postcard::to_stdvec(&self.files).map_err(io::Error::other)?)?;
        for file in self.indexer.finalize().map_err(io::Error::other)?.directory().list_managed_files() {
            fs::write(self.folder.join(&file), self.index_files.atomic_read(&file).map_err(io::Error::other)?)?;
        }
        Ok(SegmentId { checksum: checksum(&self.folder)?, name: self.name, text_bytes: self.text_bytes, live_bytes: 0 })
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

fn open_fields(directory: MmapDirectory) -> tantivy::Result<Vec<Arc<InvertedIndexReader>>> {
    let index = Index::open(directory)?;
    let reader = SegmentReader::open(index.searchable_segments()?.first().ok_or_else(damaged)?)?;
    index.schema().fields().map(|(field, _)| reader.inverted_index(field)).collect()
}

fn listing(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

/// Read through a buffer and not the mapping, so that opening a snapshot does not make all of it resident.
fn checksum(folder: &Path) -> io::Result<u32> {
    let mut crc = flate2::Crc::new();
    for path in listing(folder)? {
        crc.update(path.file_name().unwrap_or_default().as_encoded_bytes());
        let mut file = BufReader::with_capacity(128 << 10, File::open(path)?);
        while let read @ 1.. = file.fill_buf()?.len() {
            crc.update(file.buffer());
            file.consume(read);
        }
    }
    Ok(crc.sum())
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    fs::metadata(path).map(|metadata| (metadata.len(), metadata.modified().ok()))
}
