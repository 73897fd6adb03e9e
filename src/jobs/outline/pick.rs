//! Takes definitions for as long as they fit.

use std::collections::btree_map::{BTreeMap, Entry};

use super::reply::{FileOutline, Symbol};
use crate::jobs::symbol::doubts;
use crate::report::Result;
use crate::snapshot::{Snapshot, Unsearched};
use crate::syntax::Structure;
use crate::syntax::navigate::{File, Place, outlined};
use crate::text::tokens;

pub struct Picker<'a> {
    snapshot: &'a Snapshot,
    repo: &'a str,
    is_for_text: bool,
    tokens_left: usize,
    files: BTreeMap<usize, Picked<'a>>,
    /// In the order they were taken, each with its tokens.
    taken: Vec<(Place, usize)>,
}

struct Picked<'a> {
    file: File<'a>,
    structure: Structure,
    /// By where their names stand.
    symbols: BTreeMap<u32, Symbol>,
}

impl<'a> Picker<'a> {
    pub fn new(snapshot: &'a Snapshot, repo: &'a str, tokens: usize, is_for_text: bool) -> Self {
        Self { snapshot, repo, is_for_text, tokens_left: tokens, files: BTreeMap::new(), taken: Vec::new() }
    }

    /// False if not all of it fits.
    pub fn take_file(&mut self, number: usize) -> Result<bool> {
        if !self.snapshot.file(self.repo, number)?.is_code() {
            return Ok(true);
        }
        let bytes = Vec::from_iter(outlined(&self.open(number)?.structure).map(|it| it.name_byte));
        for byte in bytes {
            if !self.take(Place { file: number as u32, byte })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// With the definitions around it. False if they do not fit.
    pub fn take(&mut self, place: Place) -> Result<bool> {
        let is_for_text = self.is_for_text;
        let Picked { file, structure, symbols } = self.open(place.file as usize)?;
        let found = structure.all().find(|it| it.name_byte == place.byte);
        let chain = found.into_iter().flat_map(|it| std::iter::once(it).chain(structure.parents(it)));
        let new = chain.filter(|it| !symbols.contains_key(&it.name_byte));
        let mut new = Vec::from_iter(new.map(|it| (it.name_byte, Symbol::of(it, structure, file))));
        let mut heading = if symbols.is_empty() { tokens::count(file.path) + 6 } else { 0 };
        while let Some((byte, symbol)) = new.pop() {
            let text = if is_for_text { symbol.line() } else { serde_json::json!(symbol).to_string() };
            let cost = tokens::count(&text) + 1 + std::mem::take(&mut heading);
            let Some(left) = self.tokens_left.checked_sub(cost) else { return Ok(false) };
            self.tokens_left = left;
            self.taken.push((Place { byte, ..place }, cost));
            self.open(place.file as usize)?.symbols.insert(byte, symbol);
        }
        Ok(true)
    }

    /// Leaves out the last that were taken, to free so many tokens. False if that changes nothing.
    pub fn give_back(&mut self, mut tokens: usize) -> bool {
        let before = self.taken.len();
        while let Some((place, cost)) = self.taken.pop_if(|_| tokens > 0) {
            tokens = tokens.saturating_sub(cost);
            self.files.entry(place.file as usize).and_modify(|it| drop(it.symbols.remove(&place.byte)));
        }
        self.taken.len() < before
    }

    pub fn has_met_code(&self) -> bool {
        !self.files.is_empty()
    }

    pub fn count(&self) -> usize {
        self.taken.len()
    }

    /// In path order.
    pub fn files(&self) -> Vec<FileOutline> {
        let outline =
            |it: &Picked| FileOutline { path: it.file.path.into(), symbols: it.symbols.values().cloned().collect() };
        self.files.values().filter(|it| !it.symbols.is_empty()).map(outline).collect()
    }

    /// Of the files that it has read.
    pub fn doubts(&self) -> Unsearched {
        let files = |is_one: fn(&Structure) -> bool| {
            Vec::from_iter(self.files.values().filter(|it| is_one(&it.structure)).map(|it| it.file))
        };
        doubts(&files(|it| !it.is_parsed), &files(|it| !it.misread.is_empty()))
    }

    fn open(&mut self, number: usize) -> Result<&mut Picked<'a>> {
        Ok(match self.files.entry(number) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let file = self.snapshot.file(self.repo, number)?;
                new.insert(Picked { file, structure: file.structure()?, symbols: BTreeMap::new() })
            }
        })
    }
}
