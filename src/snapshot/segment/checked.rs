//! A segment's mapped file, each block of which is checked when it is first read.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tantivy::HasLen;
use tantivy::directory::{Directory, FileHandle, MmapDirectory, OwnedBytes};

use crate::report::{Code, Error};
use crate::snapshot::disk::locked;
use crate::snapshot::manifest::{checksum, damaged};

const BLOCK_BYTES: usize = 16 << 10;

/// A file's length and modification time.
type Stamp = (u64, Option<SystemTime>);

/// A file as it was written.
#[derive(Debug, Serialize, Deserialize)]
pub struct Written {
    pub name: PathBuf,
    stamp: Stamp,
    sums: Vec<[u8; 4]>,
}

/// The segments in which a read has met damage. None of them is opened again.
#[derive(Debug, Clone, Default)]
pub struct Damaged(Arc<Mutex<HashSet<String>>>);

#[derive(Debug)]
pub struct Checked {
    segment: String,
    /// With the stamp that it had when it was mapped.
    file: Written,
    bytes: OwnedBytes,
    is_sound: Box<[AtomicBool]>,
    damaged: Damaged,
}

impl Written {
    pub fn of(folder: &Path, name: &Path) -> io::Result<Self> {
        let path = folder.join(name);
        Ok(Self { name: name.into(), stamp: stamp(&path)?, sums: sums(&path)? })
    }
}

impl Damaged {
    pub fn has(&self, segment: &str) -> bool {
        locked(&self.0).contains(segment)
    }

    /// For the request that met it.
    pub fn error() -> Error {
        let detail = "a snapshot was damaged on disk, and will be built again; ask again shortly";
        Error::new(Code::Indexing, detail).retry_after(Duration::from_secs(1))
    }
}

impl Checked {
    /// It reads nothing, unless the file was written to or copied. Then it is checked whole, so that no request fails.
    pub fn open(snapshot: &Path, segment: &str, written: Written, known: &Damaged) -> io::Result<Self> {
        let folder = snapshot.join(segment);
        let path = folder.join(&written.name);
        let file = Written { stamp: stamp(&path)?, ..written };
        if known.has(segment) || (file.stamp != written.stamp && sums(&path)? != file.sums) {
            return Err(damaged());
        }
        let directory = MmapDirectory::open(&folder).map_err(io::Error::other)?;
        let bytes = directory.open_read(&file.name).map_err(io::Error::other)?.read_bytes()?;
        let is_sound = file.sums.iter().map(|_| AtomicBool::new(false)).collect();
        Ok(Self { segment: segment.into(), file, bytes, is_sound, damaged: known.clone() })
    }

    pub fn get(&self, range: Range<usize>) -> Result<&[u8], Error> {
        let is_sound = |block: usize| {
            let check = || self.bytes.chunks(BLOCK_BYTES).nth(block).map(checksum) == Some(self.file.sums[block]);
            let mark = |is_sound: &AtomicBool| check().then(|| is_sound.store(true, Relaxed)).is_some();
            self.is_sound.get(block).is_some_and(|is_sound| is_sound.load(Relaxed) || mark(is_sound))
        };
        let mut blocks = range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES);
        self.bytes.get(range).filter(|_| blocks.all(is_sound)).ok_or_else(|| {
            locked(&self.damaged.0).insert(self.segment.clone());
            Damaged::error()
        })
    }

    /// As `get`, and it keeps the mapping alive.
    pub fn share(&self, range: Range<usize>) -> Result<OwnedBytes, Error> {
        self.get(range.clone()).map(|_| self.bytes.slice(range))
    }

    /// Whether any read of its segment has met damage. It touches no disk.
    pub fn is_damaged(&self) -> bool {
        self.damaged.has(&self.segment)
    }

    /// A file that was deleted is intact, because its mapping outlives its name.
    pub fn is_intact(&self, snapshot: &Path) -> bool {
        let path = snapshot.join(&self.segment).join(&self.file.name);
        !self.is_damaged() && stamp(&path).map_or(true, |now| now == self.file.stamp)
    }
}

impl HasLen for Checked {
    fn len(&self) -> usize {
        self.bytes.len()
    }
}

impl FileHandle for Checked {
    fn read_bytes(&self, range: Range<usize>) -> io::Result<OwnedBytes> {
        self.share(range).map_err(|_| damaged())
    }
}

/// Read through a buffer and not the mapping, so that it does not all become resident.
fn sums(path: &Path) -> io::Result<Vec<[u8; 4]>> {
    let (file, mut block, mut sums) = (File::open(path)?, Vec::with_capacity(BLOCK_BYTES), Vec::new());
    while (&file).take(BLOCK_BYTES as u64).read_to_end(&mut block)? > 0 {
        sums.push(checksum(&block));
        block.clear();
    }
    Ok(sums)
}

fn stamp(path: &Path) -> io::Result<Stamp> {
    fs::metadata(path).map(|metadata| (metadata.len(), metadata.modified().ok()))
}
