//! A repository at one commit: load, index, search, evict. `docs/snapshots.md` describes what is on disk.
//!
//! [`Snapshots`] finds or builds one. A build reads a commit or a local folder into segments, which never change, so
//! the next commit links to them and indexes only what differs.

mod accents;
mod analyse;
mod archive;
mod build;
mod changes;
mod checkout;
mod commit;
mod disk;
mod folder;
mod grep;
mod load;
mod long_line;
mod manifest;
mod mapped;
mod open;
mod pattern;
mod references;
mod registry;
pub mod remote;
mod roles;
mod segment;
mod shortfall;
mod source;
mod store;
mod unsearched;
mod vectors;
pub mod walk;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use disk::FORMAT;
pub use grep::{GrepOptions, Match as GrepMatch, Search, Searchable};
use manifest::{Manifest, Place};
pub use mapped::{Mapped, StoredFile};
pub use pattern::Pattern;
pub use registry::{Progress, Snapshots, Stage};
use segment::Segment;
use serde::{Deserialize, Serialize};
pub use source::may_be_utf16;
pub use unsearched::{Unsearched, gap};
pub use vectors::{Embedded, Vectors};

use crate::rank::{self, Catalog, Corpus, Field, Hit, Posting, Question};
use crate::report::Result;
use crate::syntax::Structure;
use crate::text::role::Attributes;
use crate::text::{Filter, Masked};

/// Marks a segment's chunk whose file is not in this snapshot.
const GONE: u32 = u32::MAX;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key {
    pub repo_id: u64,
    pub name: String,
    pub private: bool,
    pub sha: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub path: String,
    /// In bytes. For a Git LFS pointer, the size of the object it stands for.
    pub size: u64,
    pub kind: EntryKind,
    /// What the commit has there. `None` in a local folder.
    pub object: Option<Object>,
    /// It is, or may be, text that a search should have seen.
    has_unread_text: bool,
    /// Of a local file's size and times as it was read, and otherwise 0.
    stamp: u64,
}

/// A blob, or the commit that a submodule is pinned to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub sha: String,
    pub size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    Text,
    Binary,
    Symlink,
    Submodule,
    Lfs,
    TooLarge,
    /// It holds secrets, or it is a local file that Sluice has no permission to read.
    Withheld,
    /// The commit has it, but it could not be fetched yet.
    Unavailable,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileText {
    pub text: Masked,
    pub lossy: bool,
}

/// Its methods block, and belong on the `cpu` gate.
pub struct Snapshot {
    folder: PathBuf,
    manifest: Manifest,
    segments: Vec<Arc<Segment>>,
    /// The text files in path order, so that results do not depend on which segments hold them.
    catalog: Catalog,
    /// For each of the catalog's files, its segment and its number there.
    stored: Vec<(usize, usize)>,
    /// For each segment, the catalog's number for each of its chunks.
    chunk_numbers: Vec<Vec<u32>>,
    attributes: Attributes,
    passages: tokio::sync::OnceCell<Arc<vectors::Passages>>,
}

impl Snapshot {
    /// `None` if the little text that this reads is damaged.
    fn new(folder: PathBuf, manifest: Manifest, segments: Vec<Arc<Segment>>) -> Option<Self> {
        let mut chunk_numbers: Vec<_> = segments.iter().map(|segment| vec![GONE; segment.chunk_count()]).collect();
        let (mut catalog, mut stored) = (Catalog::default(), Vec::new());
        let attributes = roles::attributes(&manifest, &segments);
        for place in &manifest.places {
            let &Place::Stored { segment, file } = place else { continue };
            let record = &segments[segment].files[file];
            let first = catalog.add(record.path.clone(), roles::layout(&attributes, &segments[segment], file));
            for (slot, number) in chunk_numbers[segment][record.chunks()].iter_mut().zip(first..) {
                *slot = number;
            }
            stored.push((segment, file));
        }
        let passages = Default::default();
        let is_sound = !segments.iter().any(|segment| segment.text.is_damaged());
        is_sound.then_some(Self { folder, manifest, segments, catalog, stored, chunk_numbers, attributes, passages })
    }

    /// The commit, or a digest of a local folder's state.
    pub fn version(&self) -> &str {
        &self.manifest.version
    }

    pub fn search(&self, question: &Question, filter: &Filter, limit: usize) -> Result<Vec<Hit>> {
        Ok(rank::search(self, question, filter, limit)?.into_iter().map(|(_, hit)| hit).collect())
    }

    /// Everything but folders, sorted by path.
    pub fn entries(&self) -> &[Entry] {
        &self.manifest.entries
    }

    pub fn entry(&self, path: &str) -> Option<&Entry> {
        self.position(path).map(|index| &self.entries()[index])
    }

    /// The entries whose paths start with `prefix`.
    pub fn under(&self, prefix: &str) -> &[Entry] {
        let rest = &self.entries()[self.entries().partition_point(|entry| entry.path.as_str() < prefix)..];
        &rest[..rest.partition_point(|entry| entry.path.starts_with(prefix))]
    }

    /// False if the commit's tree could not be had, so that the entries may be neither all nor exact.
    pub fn is_listed(&self) -> bool {
        self.manifest.shortfall.as_ref().is_none_or(|shortfall| !shortfall.is_unlisted)
    }

    /// The text of a text file, or the target of a symlink.
    pub fn text(&self, path: &str) -> Result<Option<FileText>> {
        Ok(match self.position(path).map(|index| &self.manifest.places[index]) {
            None | Some(Place::Nowhere) => None,
            Some(Place::Target(target)) => Some(FileText { text: target.clone(), lossy: false }),
            Some(&Place::Stored { segment, file }) => {
                let (segment, record) = (&self.segments[segment], &self.segments[segment].files[file]);
                let text = Masked::stored(segment.text(record.text.clone())?, record.layout.redacted);
                Some(FileText { text, lossy: record.layout.lossy })
            }
        })
    }

    /// What a text file defines, imports and refers to.
    pub fn structure(&self, path: &str) -> Result<Option<Structure>> {
        let Some(&Place::Stored { segment, file }) = self.position(path).map(|at| &self.manifest.places[at]) else {
            return Ok(None);
        };
        self.segments[segment].structure(file).map(Some)
    }

    /// How many entries cannot be searched, for each reason.
    pub fn left_out(&self) -> BTreeMap<EntryKind, usize> {
        self.manifest.left_out.clone()
    }

    fn position(&self, path: &str) -> Option<usize> {
        self.entries().binary_search_by(|entry| entry.path.as_str().cmp(path)).ok()
    }

    /// False if a read has met damage, or a mapped file was written to.
    fn is_intact(&self) -> bool {
        self.segments.iter().all(|segment| segment.is_intact(&self.folder))
    }

    /// An estimate. Text and index are mapped, and do not count.
    fn heap_bytes(&self) -> usize {
        let entries: usize = self.entries().iter().map(|entry| 280 + entry.path.len()).sum();
        entries + self.segments.iter().map(|segment| segment.heap_bytes()).sum::<usize>()
    }
}

impl Corpus for Snapshot {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn postings(&self, field: Field, term: &str) -> Result<Vec<Posting>> {
        let mut postings = Vec::new();
        for (segment, numbers) in self.segments.iter().zip(&self.chunk_numbers) {
            segment.each_posting(field, term, |chunk, count| {
                postings.extend(
                    numbers.get(chunk as usize).filter(|it| **it != GONE).map(|&chunk| Posting { chunk, count }),
                );
            })?;
        }
        Ok(postings)
    }

    fn text(&self, file: usize, bytes: Range<usize>) -> Result<&str> {
        let (segment, file) = self.stored[file];
        let start = self.segments[segment].files[file].chunked_from;
        self.segments[segment].text(start + bytes.start..start + bytes.end)
    }

    fn structure(&self, file: usize) -> Result<Structure> {
        let (segment, file) = self.stored[file];
        self.segments[segment].structure(file)
    }
}
