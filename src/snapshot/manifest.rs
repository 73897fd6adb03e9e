//! The list of a snapshot's entries, and of the segments that hold their text.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::segment::SegmentId;
use super::shortfall::Shortfall;
use super::{Entry, EntryKind};
use crate::text::Masked;

const FILE: &str = "manifest";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub version: String,
    pub entries: Vec<Entry>,
    /// One for each entry.
    pub places: Vec<Place>,
    pub left_out: BTreeMap<EntryKind, usize>,
    pub segments: Vec<SegmentId>,
    pub shortfall: Option<Shortfall>,
}

/// Where an entry's text is.
#[derive(Serialize, Deserialize)]
pub enum Place {
    Nowhere,
    Target(Masked),
    Stored { segment: usize, file: usize },
}

impl Manifest {
    pub fn read(folder: &Path) -> io::Result<Self> {
        let bytes = std::fs::read(folder.join(FILE))?;
        let sound = bytes.split_last_chunk().filter(|(body, sum)| checksum(body) == **sum);
        postcard::from_bytes(sound.ok_or_else(damaged)?.0).map_err(io::Error::other)
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(self).map_err(io::Error::other)?;
        bytes.extend(checksum(&bytes));
        std::fs::write(folder.join(FILE), bytes)
    }
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a checksum does not match")
}

pub fn checksum(bytes: &[u8]) -> [u8; 4] {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum().to_le_bytes()
}
