//! A file as a document: how well it matches each of its terms, its n-grams, and what ranking its chunks takes.

use serde::{Deserialize, Serialize};

use super::grams;
use super::postings::{self, Lists, Postings};
use crate::index::engine::Document;
use crate::index::generation::Entry;
use crate::rank::{Analysis, Bm25, Field, Layout, Posting};
use crate::report::{Error, Result};
use crate::snapshot::StoredFile;
use crate::text::Masked;
use crate::text::role::Role;

/// A match that counts 1 to the ranker is stored as this many.
pub const UNIT: f32 = 6.0;
/// The term of a repository's first README, which stands for it when only its name or description matches.
pub const README: &str = "!readme";
/// In terms. They are fixed, because a true average would depend on who asks.
const USUAL_CHUNK: f32 = 110.0;
const USUAL_FILE: f32 = 1200.0;
const USUAL_NAME: f32 = 3.0;
const CHUNK: Bm25 = Bm25 { k1: 1.2, b: 0.65 };
const FILE: Bm25 = Bm25 { k1: 2.0, b: 0.5 };
const NAMES: Bm25 = Bm25 { k1: 1.2, b: 0.3 };
const FILE_NAME: Bm25 = Bm25 { k1: 1.0, b: 0.4 };
/// A longer term is a name of over 80 characters, for which nobody asks.
const MAX_TERM_BYTES: usize = 240;

#[derive(Serialize, Deserialize)]
pub struct Body<'a> {
    pub layout: Layout,
    /// For a notebook, the text that the chunks point into.
    pub cells: Option<&'a [u8]>,
    pub postings: Postings<'a>,
    /// These two are empty where the snapshot keeps them.
    pub text: &'a [u8],
    pub structure: &'a [u8],
}

impl<'a> Body<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        postcard::from_bytes(bytes).map_err(|cause| Error::internal("read the index", cause))
    }
}

pub fn document(path: &str, file: &StoredFile, stamp: u64, role: Role, with_text: bool) -> Result<Document> {
    let text = Masked::stored(file.text()?, file.redacted);
    let analysis = Analysis::from_structure(path, &text, file.structure()?);
    let layout = Layout { role, lossy: file.lossy, redacted: file.redacted, ..analysis.layout.clone() };
    let (chunks, length) = (layout.chunks.len() as u32, layout.chunks.iter().map(|it| u32::from(it.body_terms)).sum());
    let entry = Entry { key: path.into(), stamp, class: role as u8, chunks, length, ..Entry::default() };

    let lists = postings::lists(&analysis);
    let mut terms = matches(&lists, &layout, length);
    if !path.contains('/') && path.to_ascii_lowercase().starts_with("readme") {
        terms.push((README.into(), 1));
    }
    let mut marks = copy_mark(stamp) + " ";
    grams::append(&text, &mut marks);

    let (packed, cells) = (postings::pack(&lists), analysis.cells.as_ref().map(|cells| cells.as_bytes()));
    let (text, structure) = if with_text { (&file.text[..], &file.packed[..]) } else { Default::default() };
    let body = Body { layout, cells, postings: Postings::new(&packed), text, structure };
    Ok(Document { entry, terms, marks, body: postcard::to_stdvec(&body).expect("a body is plain data") })
}

/// The term under which a field is looked up. Names are a part of the body, so they count with it.
pub fn term(field: Field, text: &str) -> Option<String> {
    let is_fit =
        text.len() <= MAX_TERM_BYTES && !text.contains(|it: char| it == '|' || it.is_whitespace() || it.is_control());
    match field {
        Field::Body if is_fit => Some(text.into()),
        // No question asks the first stage for a name in its exact letter case.
        Field::File | Field::Folder | Field::Symbol if is_fit && !text.starts_with('=') => {
            Some(format!("!{}{text}", field as u8))
        }
        _ => None,
    }
}

/// What the files with one content share.
pub fn copy_mark(stamp: u64) -> String {
    format!("={stamp:x}")
}

/// About what the ranker would give the file's best chunk for each term, before its rarity.
fn matches(lists: &Lists, layout: &Layout, length: u32) -> Vec<(String, u8)> {
    let size = 1.0 + 0.035 * (layout.chunks.len() as f32).ln();
    let of = |(&(field, text), list): (&(usize, &str), &Vec<Posting>)| {
        let chunk = |posting: &Posting| layout.chunks[posting.chunk as usize];
        let in_text = |it: &Posting| CHUNK.of(it.count, f32::from(chunk(it).body_terms) / USUAL_CHUNK);
        let in_names = |it: &Posting| NAMES.of(it.count, f32::from(chunk(it).name_terms) / USUAL_NAME);
        let worth = match Field::ALL[field] {
            Field::Body => {
                let names = lists.get(&(Field::Names as usize, text)).into_iter().flatten();
                let in_file = FILE.of(list.iter().map(|it| it.count).sum(), length as f32 / USUAL_FILE);
                list.iter().map(in_text).fold(0.0, f32::max)
                    + 1.1 * in_file
                    + 0.8 * names.map(in_names).fold(0.0, f32::max)
            }
            Field::File => 2.0 * FILE_NAME.of(1, layout.name_terms as f32),
            _ => 1.0,
        };
        Some((term(Field::ALL[field], text)?, (worth * size * UNIT).round().max(1.0) as u8))
    };
    lists.iter().filter_map(of).collect()
}
