//! The vectors on disk: under `cache.dir/vectors`, one file for each repository and model. Everything here blocks.
//!
//! A file is the number of dimensions and then records: a digest, a vector and their checksum. The first record is the
//! model's signature. Records are only appended, by the one process that holds the file's lock.

use std::fs::{self, DirBuilder, File};
use std::io::{self, BufReader, Read, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest as _, Sha256};

use crate::config::Settings;
use crate::providers::embed::Vector;
use crate::snapshot::manifest::checksum;

/// Raise it with any change to the files' format, or to how a passage's text becomes a vector.
const FORMAT: u32 = 1;
const BLOCK_BYTES: u64 = 4096;
/// Beside each vector.
const RECORD_BYTES: usize = size_of::<Digest>() + 4;

/// Of a passage's text. It is compared only within one repository.
pub type Digest = [u8; 8];

pub struct Files {
    folder: PathBuf,
    prefix: String,
    max_bytes: u64,
}

pub struct Reader {
    file: BufReader<File>,
    record: Vec<u8>,
    pub signature: Vec<u8>,
    /// Up to the end of the last whole record that was read.
    pub length: u64,
}

/// Holds the lock.
pub struct Writer {
    file: File,
    path: PathBuf,
    record_bytes: u64,
    pub length: u64,
}

impl Files {
    pub fn new(settings: &Settings, model: &str) -> Self {
        // A repository's id means something on one GitHub only.
        let prefix = hex::encode(digest(&[&FORMAT.to_string(), &settings.github.instance(), model]));
        Self { folder: settings.cache.dir().join("vectors"), prefix, max_bytes: settings.max_vector_bytes() }
    }

    /// `None` if there is no file, or its start is damaged. Reading counts as a use.
    pub fn read(&self, origin: &str) -> io::Result<Option<Reader>> {
        let file = match File::open(self.path(origin)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let _ = file.set_modified(SystemTime::now());
        let (mut file, mut dimensions) = (BufReader::with_capacity(64 << 10, file), [0; 2]);
        if !fill(&mut file, &mut dimensions)? {
            return Ok(None);
        }
        let mut record = vec![0; usize::from(u16::from_le_bytes(dimensions)) + RECORD_BYTES];
        let signature = fill(&mut file, &mut record)?.then(|| parse(&record)).flatten().map(|(_, it)| it.to_vec());
        Ok(signature.map(|signature| Reader { length: 2 + record.len() as u64, file, record, signature }))
    }

    /// `None` while another process writes it. What another model wrote is dropped, and so is half a record.
    pub fn write(&self, origin: &str, signature: &Vector) -> io::Result<Option<Writer>> {
        let mut folders = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folders, 0o700);
        folders.recursive(true).create(&self.folder)?;
        let (path, dimensions) = (self.path(origin), signature.bytes().len());
        let file = File::options().create(true).append(true).open(&path)?;
        if matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) {
            return Ok(None);
        }
        let (record_bytes, length) = ((dimensions + RECORD_BYTES) as u64, file.metadata()?.len());
        let mut writer = Writer { file, path, record_bytes, length };
        if !self.read(origin)?.is_some_and(|reader| signature.is_like(&reader.signature)) {
            writer.cut_to(0)?;
            writer.append(
                [(dimensions as u16).to_le_bytes().to_vec(), record(Digest::default(), signature.bytes())].concat(),
            )?;
        } else if let torn @ 1.. = length.saturating_sub(2) % record_bytes {
            writer.cut_to(length - torn)?;
        }
        Ok(Some(writer))
    }

    pub fn has_room(&self, writer: &Writer, vectors: usize) -> bool {
        writer.bytes_with(vectors) <= self.max_bytes
    }

    /// Deletes the files that were used longest ago, whichever model or release wrote them.
    pub fn make_room(&self, writer: &Writer, vectors: usize) -> io::Result<()> {
        let others = fs::read_dir(&self.folder)?.flatten().filter(|entry| entry.path() != writer.path);
        let others = others.filter_map(|entry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len().next_multiple_of(BLOCK_BYTES), entry.path()))
        });
        let (mut others, mut total) = (others.collect::<Vec<_>>(), writer.bytes_with(vectors));
        others.sort();
        for (_, bytes, path) in others.into_iter().rev() {
            total += bytes;
            if total > self.max_bytes {
                // Another process may have removed it first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path(from), self.path(to))
    }

    pub fn remove(&self, origin: &str) {
        let _ = fs::remove_file(self.path(origin));
    }

    fn path(&self, origin: &str) -> PathBuf {
        self.folder.join(format!("{}-{origin}", self.prefix))
    }
}

impl Reader {
    /// Visits a few records, passing over damaged ones. False at the end of the file.
    pub fn step(&mut self, mut visit: impl FnMut(Digest, &[u8])) -> io::Result<bool> {
        for _ in 0..256 {
            if !fill(&mut self.file, &mut self.record)? {
                return Ok(false);
            }
            self.length += self.record.len() as u64;
            if let Some((digest, vector)) = parse(&self.record) {
                visit(digest, vector);
            }
        }
        Ok(true)
    }
}

impl Writer {
    /// How many vectors the file has.
    pub fn count(&self) -> usize {
        (self.length / self.record_bytes).saturating_sub(1) as usize
    }

    pub fn append(&mut self, records: Vec<u8>) -> io::Result<()> {
        self.file.write_all(&records)?;
        self.length += records.len() as u64;
        Ok(())
    }

    fn cut_to(&mut self, length: u64) -> io::Result<()> {
        self.length = length;
        self.file.set_len(length)
    }

    fn bytes_with(&self, vectors: usize) -> u64 {
        (self.length + vectors as u64 * self.record_bytes).next_multiple_of(BLOCK_BYTES)
    }
}

pub fn digest(parts: &[&str]) -> Digest {
    let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0xff]));
    *hash.finalize().first_chunk().expect("a digest is longer")
}

pub fn record(digest: Digest, vector: &[u8]) -> Vec<u8> {
    let mut record = [&digest, vector].concat();
    record.extend(checksum(&record));
    record
}

fn parse(record: &[u8]) -> Option<(Digest, &[u8])> {
    let (body, _) = record.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum)?;
    body.split_first_chunk().map(|(digest, vector)| (*digest, vector))
}

/// False if the file ends first.
fn fill(file: &mut impl Read, bytes: &mut [u8]) -> io::Result<bool> {
    match file.read_exact(bytes) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true),
    }
}
