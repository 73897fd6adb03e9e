//! Reads GitHub's `.tar.gz` of a commit. Nothing is unpacked: an entry's path is only ever a name in the manifest.

use std::fs::File;
use std::io::{self, BufReader, Read};

use flate2::bufread::GzDecoder;
use tar::EntryType;

use super::source::{Body, Budget, HEAD_BYTES, Item};
use crate::config::SnapshotSettings;
use crate::report::{Error, Result};

const BLOCK_BYTES: u64 = 512;
/// The most that an entry's headers, with its long names, may take.
const MAX_HEADER_BYTES: u64 = 64 << 10;
const MAX_STEP_BYTES: u64 = 1 << 20;

pub struct Archive {
    tar: BufReader<GzDecoder<BufReader<File>>>,
    budget: Budget,
    folders: Budget,
    /// What is left of the last member, up to the next header.
    unread_bytes: u64,
    pub has_ended: bool,
}

struct Member {
    kind: EntryType,
    path: Option<String>,
    size: u64,
    body: Body,
    header_bytes: u64,
}

impl Archive {
    pub fn new(file: File, limits: &SnapshotSettings) -> Self {
        let tar = BufReader::with_capacity(128 << 10, GzDecoder::new(BufReader::with_capacity(64 << 10, file)));
        let (budget, folders) = (Budget::new(limits), Budget::new(limits));
        Self { tar, budget, folders, unread_bytes: 0, has_ended: false }
    }

    /// Reads a little, which may be a file or a symlink.
    pub fn step(&mut self) -> Result<Option<Item>> {
        let bytes = self.unread_bytes.min(MAX_STEP_BYTES);
        if self.skip(bytes)? < bytes {
            return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
        }
        self.unread_bytes -= bytes;
        if self.unread_bytes > 0 {
            return Ok(None);
        }
        let Some(Member { kind, path, size, body, header_bytes }) = self.member().map_err(unreadable)? else {
            // The gzip's checksum follows the tar's padding.
            self.skip(MAX_HEADER_BYTES)?;
            self.has_ended = true;
            return Ok(None);
        };
        self.budget.count_bytes(size.saturating_add(header_bytes))?;
        match path {
            Some(path) if kind.is_file() || kind.is_symlink() => {
                self.budget.count_file(&path).map(|()| Some(Item { path, size, body, object: None, stamp: 0 }))
            }
            other => self.folders.count_file(&other.unwrap_or_default()).map(|()| None),
        }
    }

    /// Each member gets a reader of its own, which bounds its headers and lets a build pause between members.
    fn member(&mut self) -> io::Result<Option<Member>> {
        let max_file_bytes = self.budget.max_file_bytes();
        let mut reader = tar::Archive::new((&mut self.tar).take(max_file_bytes.saturating_add(MAX_HEADER_BYTES)));
        let Some(mut entry) = reader.entries()?.next().transpose()? else { return Ok(None) };
        let (kind, size) = (entry.header().entry_type(), entry.size());
        self.unread_bytes = size.checked_next_multiple_of(BLOCK_BYTES).unwrap_or(u64::MAX);
        let body = match kind {
            EntryType::GNUSparse => return Err(io::Error::other("it holds a sparse file")),
            EntryType::Symlink => Body::Symlink(entry.link_name_bytes().unwrap_or_default().into()),
            _ => {
                let mut bytes = vec![0; if size > max_file_bytes { HEAD_BYTES.min(size) } else { size } as usize];
                entry.read_exact(&mut bytes)?;
                self.unread_bytes -= bytes.len() as u64;
                if size > max_file_bytes { Body::TooLarge(bytes) } else { Body::Bytes(bytes) }
            }
        };
        let path = inner_path(&String::from_utf8_lossy(&entry.path_bytes()));
        Ok(Some(Member { kind, path, size, body, header_bytes: entry.raw_file_position() }))
    }

    fn skip(&mut self, bytes: u64) -> Result<u64> {
        io::copy(&mut (&mut self.tar).take(bytes), &mut io::sink()).map_err(unreadable)
    }
}

/// The path below the archive's top folder, unless git could not have written it.
fn inner_path(path: &str) -> Option<String> {
    let (top, inner) = path.trim_end_matches('/').split_once('/')?;
    inner.split('/').chain([top]).all(|name| !matches!(name, "" | "." | "..")).then(|| inner.into())
}

fn unreadable(cause: io::Error) -> Error {
    // The cause's own words can quote the archive.
    Error::upstream(format!("the repository's archive is damaged ({}); try again", cause.kind()))
}
