//! A thread as a document: masked, with the terms by which the first stage finds it.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::key;
use crate::github::{ThreadState, WholeThread};
use crate::index::{Document, Entry, stamp};
use crate::rank::Posts;
use crate::text::{Masked, terms};

/// The [`Entry::class`] of a thread that is not held whole.
pub const CUT: u8 = 1;
/// A term's match is BM25's, against a usual length, in this many steps. One in the title adds to it.
const STEPS: f32 = 8.0;
const IN_TITLE: u8 = 5;
const K1: f32 = 1.2;
const B: f32 = 0.6;
const USUAL_TERMS: f32 = 250.0;
const TERMS_A_CHUNK: usize = 120;
const MAX_TERM_BYTES: usize = 250;

#[derive(Serialize, Deserialize)]
pub struct StoredThread {
    pub number: u32,
    pub state: ThreadState,
    title: Text,
    /// Each after its anchor.
    posts: Vec<(String, Text)>,
}

/// It was masked on its way in, and says whether that changed it.
#[derive(Serialize, Deserialize)]
struct Text(String, bool);

impl StoredThread {
    pub fn anchor(&self, post: usize) -> &str {
        &self.posts[post].0
    }

    pub fn posts(&self) -> Posts {
        Posts { title: self.title.masked(), posts: self.posts.iter().map(|(_, text)| text.masked()).collect() }
    }
}

impl Text {
    fn new(text: String) -> Self {
        let masked = Masked::new(text);
        let is_redacted = masked.is_redacted();
        Self(masked.into(), is_redacted)
    }

    fn masked(&self) -> Masked {
        Masked::stored(&self.0, self.1)
    }
}

/// Of a thread as GitHub sent it, so that one which has not changed need not even be masked. No two threads share one.
pub fn stamp_of(repo: u64, WholeThread { number, title, state, body, remarks, is_cut }: &WholeThread) -> u64 {
    let remarks: Vec<_> = remarks.iter().map(|remark| (&remark.anchor, &remark.body)).collect();
    stamp(&postcard::to_stdvec(&(repo, number, title, state, body, remarks, is_cut)).expect("it is plain data"))
}

pub fn document(WholeThread { number, title, state, body, remarks, is_cut }: WholeThread, stamp: u64) -> Document {
    let opening = (String::new(), format!("{title}\n\n{body}"));
    let posts = [opening].into_iter().chain(remarks.into_iter().map(|remark| (remark.anchor, remark.body)));
    let posts = posts.map(|(anchor, body)| (anchor, Text::new(body))).collect();
    let stored = StoredThread { number, state, title: Text::new(title), posts };

    let (mut all, mut chunks) = (String::new(), 0);
    for (_, text) in &stored.posts {
        let start = all.len();
        terms::append(&text.0, &mut all);
        chunks += all[start..].matches(' ').count().div_ceil(TERMS_A_CHUNK) as u32;
    }
    let mut counts = HashMap::<&str, u32>::default();
    all.split_terminator(' ').for_each(|term| *counts.entry(term).or_default() += 1);
    let (length, title) = (counts.values().sum::<u32>(), terms::of(&stored.title.0));
    let damping = K1 * (1.0 - B + B * length as f32 / USUAL_TERMS);
    let matched = |(term, count): (&str, u32)| {
        let steps = (STEPS * count as f32 / (count as f32 + damping)).ceil() as u8;
        (term.to_owned(), steps + if title.split(' ').any(|it| it == term) { IN_TITLE } else { 0 })
    };
    let class = if is_cut { CUT } else { 0 };
    Document {
        entry: Entry { key: key(number).into(), stamp, class, chunks, length, ..Entry::default() },
        terms: counts.into_iter().filter(|(term, _)| (1..=MAX_TERM_BYTES).contains(&term.len())).map(matched).collect(),
        marks: String::new(),
        body: postcard::to_stdvec(&stored).expect("it is plain data"),
    }
}
