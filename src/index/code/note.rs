//! What a generation of files says of its commit.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::postings::hash;
use crate::index::generation::Generation;
use crate::rank::Field;
use crate::snapshot::EntryKind;
use crate::text::{Masked, terms};

/// A repository as the watcher knows it.
#[derive(Clone)]
pub struct Watching {
    pub repo: u64,
    pub commit: String,
    /// Its name and description.
    pub about: Masked,
    /// When GitHub last said so.
    pub as_of: SystemTime,
}

/// Every request reads that of each repository, so it borrows.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Note<'a> {
    /// It comes first, for [`Self::commit_of`].
    pub commit: &'a str,
    /// See [`Watching::about`].
    pub about: &'a [u8],
    pub as_of: SystemTime,
    /// With those that are no text.
    pub files: usize,
    /// Why some of the commit could not be fetched.
    pub shortfall: Option<&'a str>,
    pub left_out: Vec<(EntryKind, usize)>,
    /// See [`crate::snapshot::Snapshot::unread`].
    #[serde(borrow)]
    pub unread: Vec<(EntryKind, &'a str)>,
}

impl Watching {
    /// The hashes of its terms, as those of a folder's name.
    pub(super) fn about(&self) -> Vec<u8> {
        let terms = terms::of(&self.about.without_masks());
        terms.split_terminator(' ').flat_map(|term| hash(Field::Folder, term).to_le_bytes()).collect()
    }
}

impl<'a> Note<'a> {
    pub fn of(generation: &'a Generation) -> Option<Self> {
        postcard::from_bytes(&generation.note).ok()
    }

    /// It is asked for with every result, and the rest may list thousands of files.
    pub fn commit_of(generation: &'a Generation) -> Option<&'a str> {
        postcard::take_from_bytes(&generation.note).ok().map(|(commit, _)| commit)
    }

    /// Or newer: another replica may have heard of a push first, and must not be undone.
    pub fn is_up_to(&self, watching: &Watching) -> bool {
        let is_newer = self.as_of > watching.as_of && self.as_of <= SystemTime::now();
        is_newer || (self.commit == watching.commit && self.about == watching.about())
    }

    pub fn is_about(&self, folder_hash: u64) -> bool {
        self.about.as_chunks().0.contains(&folder_hash.to_le_bytes())
    }
}
