//! Turns what a source read into an entry, with its masked text and terms unless a segment already has them.

use std::sync::Arc;

use sha2::{Digest as _, Sha256};

use super::manifest::Place;
use super::segment::{Digest, Prepared};
use super::source::{Body, Item, may_be_text, may_be_utf16};
use super::{Entry, EntryKind, FileText, Snapshot};
use crate::rank::Analysis;
use crate::report::Result;
use crate::text::content::{Content, classify};
use crate::text::language::{Family, Language};
use crate::text::{Masked, decode};

/// What a build has from before.
pub struct Known {
    pub earlier: Option<Arc<Snapshot>>,
    /// For each of its segments that was taken over, its number in the new snapshot.
    pub kept: Vec<Option<usize>>,
}

pub enum Analysed {
    Placed(Entry, Place),
    New(Entry, Box<Prepared>),
}

impl Known {
    /// How many bytes of an item have to be analysed, at most.
    pub fn work(&self, item: &Item) -> u64 {
        match item.body {
            Body::Bytes(_) => item.size,
            Body::Earlier(at) if self.digest(at).is_some() && self.place(at, &item.path).is_none() => item.size,
            _ => 0,
        }
    }

    /// Of the earlier snapshot's entry with this number, if it is a text file.
    fn digest(&self, at: usize) -> Option<Digest> {
        let earlier = self.earlier.as_ref()?;
        let Place::Stored { segment, file } = earlier.manifest.places[at] else { return None };
        Some(earlier.segments[segment].files[file].digest)
    }

    /// Where the new snapshot has that entry's text and terms already.
    fn place(&self, at: usize, path: &str) -> Option<Place> {
        let earlier = self.earlier.as_ref().filter(|earlier| earlier.entries()[at].path == path)?;
        let Place::Stored { segment, file } = earlier.manifest.places[at] else { return None };
        Some(Place::Stored { segment: self.kept[segment]?, file })
    }
}

pub fn analyse(Item { path, size, body, object, stamp }: Item, known: &Known) -> Result<Analysed> {
    let (digest, same) = match &body {
        Body::Earlier(at) => (known.digest(*at).unwrap_or_default(), Some(*at)),
        Body::Bytes(bytes) => {
            let digest: Digest = Sha256::digest(object.as_ref().map_or(&bytes[..], |it| it.sha.as_bytes())).into();
            let at = known.earlier.as_ref().and_then(|earlier| earlier.position(&path));
            (digest, at.filter(|at| known.digest(*at) == Some(digest)))
        }
        _ => Default::default(),
    };
    let entry = Entry { path, size, kind: EntryKind::Text, object, has_unread_text: false, stamp };
    if let Some(place) = same.and_then(|at| known.place(at, &entry.path)) {
        return Ok(Analysed::Placed(entry, place));
    }
    Ok(match body {
        Body::Bytes(bytes) => match classify(&entry.path, &bytes) {
            Content::Binary => {
                let is_source = Language::of_path(&entry.path).is_some_and(|it| it.family() == Family::Code);
                left_out(entry, EntryKind::Binary, is_source)
            }
            Content::Withheld => left_out(entry, EntryKind::Withheld, false),
            Content::Lfs { size } => left_out(Entry { size, ..entry }, EntryKind::Lfs, true),
            Content::Text(it) => new(entry, digest, FileText { text: Masked::new(it.text), lossy: it.lossy }),
        },
        Body::TooLarge(head) => match classify(&entry.path, &head) {
            Content::Withheld => left_out(entry, EntryKind::Withheld, false),
            content => left_out(entry, EntryKind::TooLarge, content != Content::Binary),
        },
        Body::Symlink(target) => {
            symlink(Entry { size: target.len() as u64, ..entry }, Masked::new(decode(&target).text))
        }
        Body::Unread(EntryKind::Binary) => {
            let is_unread = may_be_utf16(&entry.path, size);
            left_out(entry, EntryKind::Binary, is_unread)
        }
        Body::Unread(kind) => left_out(entry, kind, kind == EntryKind::Unavailable),
        Body::Unreadable => left_out(entry, EntryKind::Withheld, true),
        Body::Earlier(at) => {
            let earlier = known.earlier.as_ref().expect("only an earlier snapshot gives such a body");
            let old = &earlier.entries()[at];
            let entry = Entry { path: entry.path, ..old.clone() };
            match earlier.text(&old.path)? {
                None => Analysed::Placed(entry, Place::Nowhere),
                Some(target) if entry.kind == EntryKind::Symlink => symlink(entry, target.text),
                Some(text) => new(entry, digest, text),
            }
        }
    })
}

fn left_out(entry: Entry, kind: EntryKind, is_unread: bool) -> Analysed {
    Analysed::Placed(Entry { kind, has_unread_text: is_unread && may_be_text(&entry.path), ..entry }, Place::Nowhere)
}

fn symlink(entry: Entry, target: Masked) -> Analysed {
    Analysed::Placed(Entry { kind: EntryKind::Symlink, ..entry }, Place::Target(target))
}

fn new(entry: Entry, digest: Digest, FileText { text, lossy }: FileText) -> Analysed {
    let mut analysis = Analysis::of(&entry.path, &text, true);
    analysis.layout.lossy = lossy;
    let prepared = Prepared { path: entry.path.clone(), digest, text, analysis };
    Analysed::New(entry, Box::new(prepared))
}
