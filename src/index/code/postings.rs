//! Which of one file's chunks hold a term. It is stored with the file, so that ranking reads no text to learn that.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::rank::{Analysis, Field, Posting};

const TERMS_IN_A_BUCKET: usize = 4;

/// Terms go by their hashes, which takes half the room. Reading it decodes nothing but the bucket that is asked for.
#[derive(Serialize, Deserialize)]
pub struct Postings<'a> {
    /// Where each bucket ends, in four bytes.
    ends: &'a [u8],
    /// Each bucket is a row of [`Item`]s.
    buckets: &'a [u8],
}

/// Half of a hash, and for each chunk twice the step to it. 1 is added to that if a count above 1 follows.
type Item<'a> = ([u8; 4], &'a [u8]);

/// Chunks count from the file's first.
pub type Lists<'a> = HashMap<(usize, &'a str), Vec<Posting>>;

/// By the field's number and the term.
pub fn lists(analysis: &Analysis) -> Lists<'_> {
    let mut lists = Lists::default();
    for (chunk, fields) in (0..).zip(&analysis.terms) {
        for (field, terms) in fields.iter().enumerate() {
            for term in terms.split_terminator(' ') {
                let list = lists.entry((field, term)).or_default();
                match list.last_mut().filter(|last| last.chunk == chunk) {
                    Some(last) => last.count += 1,
                    None => list.push(Posting { chunk, count: 1 }),
                }
            }
        }
    }
    lists
}

/// What [`Postings::new`] takes.
pub fn pack(lists: &Lists) -> [Vec<u8>; 2] {
    let mut buckets = vec![Vec::new(); lists.len() / TERMS_IN_A_BUCKET + 1];
    let mut steps = Vec::new();
    for (&(field, term), list) in lists {
        let mut last = 0;
        steps.clear();
        for &Posting { chunk, count } in list {
            append(&mut steps, 2 * (chunk - std::mem::replace(&mut last, chunk)) + u32::from(count > 1));
            if count > 1 {
                append(&mut steps, count);
            }
        }
        let (bucket, half) = split(hash(Field::ALL[field], term), buckets.len());
        append(&mut buckets[bucket], (half, &steps[..]));
    }
    let mut end = 0;
    let ends = buckets.iter().flat_map(|bucket| {
        end += bucket.len() as u32;
        end.to_le_bytes()
    });
    [ends.collect(), buckets.concat()]
}

impl<'a> Postings<'a> {
    pub fn new([ends, buckets]: &'a [Vec<u8>; 2]) -> Self {
        Self { ends, buckets }
    }

    pub fn of(&self, hash: u64) -> impl Iterator<Item = Posting> + use<'a> {
        let ends = self.ends.as_chunks().0;
        let (bucket, wanted) = split(hash, ends.len());
        let end = |bucket: usize| ends.get(bucket).map_or(0, |end| u32::from_le_bytes(*end) as usize);
        let mut items = self.buckets.get(end(bucket.wrapping_sub(1))..end(bucket)).unwrap_or_default();
        let item = std::iter::from_fn(|| take::<Item>(&mut items)).find(|(half, _)| *half == wanted);
        let (mut steps, mut chunk) = (item.map_or(&[][..], |(_, steps)| steps), 0);
        std::iter::from_fn(move || {
            let step: u32 = take(&mut steps)?;
            chunk += step / 2;
            Some(Posting { chunk, count: if step % 2 == 1 { take(&mut steps)? } else { 1 } })
        })
    }
}

/// FNV-1a, with its upper bits stirred down. It is stored, so it must be the same everywhere.
pub fn hash(field: Field, term: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = term.bytes().fold(step(0xcbf2_9ce4_8422_2325, field as u8), step);
    (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn split(hash: u64, buckets: usize) -> (usize, [u8; 4]) {
    ((((hash >> 32) * buckets as u64) >> 32) as usize, (hash as u32).to_le_bytes())
}

fn append(bytes: &mut Vec<u8>, value: impl Serialize) {
    *bytes = postcard::to_extend(&value, std::mem::take(bytes)).expect("it is plain data");
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).ok()?;
    Some(value)
}
