//! What a repository has in the index at one moment. Every replica that searches it holds this list in memory.

use std::sync::OnceLock;

use arc_swap::ArcSwapOption;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use strum::EnumIter;

use crate::snapshot::Mapped;

/// The documents that change together, and that a caller may see together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Collection {
    /// GitHub's id, which a new name does not change.
    pub repo: u64,
    pub part: Part,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, EnumIter)]
pub enum Part {
    Code,
    Vectors,
    Issues,
    PullRequests,
    Discussions,
}

/// What is known of a document without fetching it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    /// A path, or a thread's number.
    pub key: Box<str>,
    /// A [`stamp`] of its content. Documents that share one are copies of each other.
    pub stamp: u64,
    /// What a query's `priors` go by, such as a file's role.
    pub class: u8,
    pub chunks: u32,
    /// How many terms its text has.
    pub length: u32,
    /// A few bytes of its owner's.
    pub brief: Box<[u8]>,
    /// Given when it is put.
    pub id: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Generation {
    /// Its owner's account of it, such as the commit.
    pub note: Vec<u8>,
    entries: Vec<Entry>,
    pub totals: Totals,
    /// The entries' positions, in the order of their ids.
    #[serde(skip)]
    by_id: OnceLock<Vec<u32>>,
    /// The text of its files, if that is left to a snapshot. After a restart it is missing until the watcher has come by.
    #[serde(skip)]
    pub(super) mapped: ArcSwapOption<Mapped>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Totals {
    pub documents: u64,
    pub chunks: u64,
    pub length: u64,
}

impl Collection {
    /// As an engine knows it.
    pub(super) fn name(self) -> String {
        format!("{}-{}", self.repo, self.part as u8)
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        let (repo, part) = name.split_once('-')?;
        Some(Self {
            repo: repo.parse().ok()?,
            part: <Part as strum::IntoEnumIterator>::iter().nth(part.parse().ok()?)?,
        })
    }
}

impl Entry {
    /// Orders equal scores by nothing but the document itself, so that what else an engine holds plays no part.
    pub fn tie(&self) -> u64 {
        let mut key = flate2::Crc::new();
        key.update(self.key.as_bytes());
        self.stamp ^ u64::from(key.sum())
    }
}

impl Generation {
    /// `entries` are sorted by key.
    pub(super) fn new(note: Vec<u8>, entries: Vec<Entry>) -> Self {
        let of = |entry: &Entry| Totals { documents: 1, chunks: entry.chunks.into(), length: entry.length.into() };
        Self {
            note,
            totals: entries.iter().map(of).sum(),
            entries,
            by_id: OnceLock::new(),
            mapped: ArcSwapOption::empty(),
        }
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a generation is plain data")
    }

    /// Sorted by key.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn position(&self, key: &str) -> Option<u32> {
        self.entries.binary_search_by(|entry| (*entry.key).cmp(key)).ok().map(|position| position as u32)
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.position(key).map(|position| &self.entries[position as usize])
    }

    /// `None` for a document of an earlier generation, or of one that is still being written.
    pub(super) fn position_of_id(&self, id: u64) -> Option<u32> {
        let id_at = |position: &u32| self.entries[*position as usize].id;
        let by_id = self.by_id.get_or_init(|| {
            let mut positions: Vec<_> = (0..self.entries.len() as u32).collect();
            positions.sort_unstable_by_key(id_at);
            positions
        });
        by_id.binary_search_by_key(&id, id_at).ok().map(|at| by_id[at])
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |sum, part| Self {
            documents: sum.documents + part.documents,
            chunks: sum.chunks + part.chunks,
            length: sum.length + part.length,
        })
    }
}

/// It has 63 bits, because OpenSearch's numbers have a sign.
pub fn stamp(content: &[u8]) -> u64 {
    u64::from_le_bytes(*Sha256::digest(content).first_chunk().expect("a digest is longer")) >> 1
}
