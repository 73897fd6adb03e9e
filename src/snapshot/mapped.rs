//! A snapshot's text, for those who keep a thousand at hand and cannot afford to have each open.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

use super::Snapshot;
use super::segment::Checked;
use crate::report::{Error, Result};
use crate::syntax::Structure;

/// It holds mappings and no descriptors, and lasts when the snapshot is closed or deleted.
pub struct Mapped {
    folder: PathBuf,
    /// Each segment's text.
    segments: Vec<Arc<Checked>>,
    files: Vec<Place>,
}

struct Place {
    segment: u32,
    text: Range<usize>,
    structure: Range<usize>,
    lossy: bool,
    redacted: bool,
}

/// A text file, masked, with its structure.
#[derive(Clone)]
pub struct StoredFile {
    pub text: Bytes,
    pub packed: Bytes,
    pub lossy: bool,
    pub redacted: bool,
}

impl Snapshot {
    pub fn mapped(&self) -> Mapped {
        let place = |&(segment, file): &(usize, usize)| {
            let record = &self.segments[segment].files[file];
            let (text, structure, layout) = (record.text.clone(), record.structure.clone(), &record.layout);
            Place { segment: segment as u32, text, structure, lossy: layout.lossy, redacted: layout.redacted }
        };
        let segments = self.segments.iter().map(|segment| segment.text.clone()).collect();
        Mapped { folder: self.folder.clone(), segments, files: self.stored.iter().map(place).collect() }
    }
}

impl Mapped {
    /// Text files are numbered in path order.
    pub fn file(&self, number: usize) -> Result<StoredFile> {
        let Place { segment, text, structure, lossy, redacted } = &self.files[number];
        // The structure lies behind the text.
        let both = Bytes::from_owner(self.segments[*segment as usize].share(text.start..structure.end)?);
        let (text, packed) = (both.slice(..text.len()), both.slice(structure.start - text.start..));
        Ok(StoredFile { text, packed, lossy: *lossy, redacted: *redacted })
    }

    /// Ask it before reading. It blocks.
    pub fn is_intact(&self) -> bool {
        self.segments.iter().all(|text| text.is_intact(&self.folder))
    }
}

impl StoredFile {
    pub fn text(&self) -> Result<&str> {
        str::from_utf8(&self.text).map_err(|cause| Error::internal("read a stored file", cause))
    }

    pub fn structure(&self) -> Result<Structure> {
        Structure::unpack(&self.packed)
    }
}
