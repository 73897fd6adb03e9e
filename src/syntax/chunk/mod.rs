//! Cuts a file into chunks: whole definitions with their comments, sections of prose, or runs of lines.
//!
//! Chunks are in order, never overlap, and hold every line that is not blank.

mod notebook;
mod outline;

use std::ops::Range;

pub use outline::Unit;
use outline::outline;
use serde::{Deserialize, Serialize};

pub use super::lines::Lines;
use crate::syntax::{Kind, Structure};
use crate::text::Masked;

/// Small neighbours share a chunk up to this size.
const PACKED_BYTES: usize = 800;
/// What has no structure, or is too large to keep whole, is cut at about this size.
const CUT_BYTES: usize = 1400;
/// A function stays whole up to this size, and so does a line.
pub const MAX_BYTES: usize = 3200;
/// Less than this, such as a lone heading or a class's first line, joins what follows.
const SCRAP_BYTES: usize = 120;
/// Each cell has a budget for parsing of its own, so only this much of a notebook's source is parsed.
const MAX_PARSED_CELL_BYTES: usize = 256 << 10;

/// Where a chunk is. Lines count from 1, within the cell if there is one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub start_byte: u32,
    /// Before the last line's `\n`.
    pub end_byte: u32,
    pub start_line: u32,
    pub end_line: u32,
    /// A notebook's cell, counted from 1.
    pub cell: Option<u32>,
    /// It is part of one long line.
    pub is_partial: bool,
    /// It carries on a function that an earlier chunk began.
    pub continues: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub span: Span,
    /// The units that are named in it, as indexes.
    pub defines: Range<usize>,
    /// The units that began earlier and enclose it, outermost first.
    pub within: Vec<usize>,
}

#[derive(Debug, Default)]
pub struct Chunked {
    /// For a notebook, the cells' source: spans point into this and not into the file.
    pub cells: Option<Masked>,
    pub units: Vec<Unit>,
    pub chunks: Vec<Chunk>,
}

impl Span {
    pub fn bytes(&self) -> Range<usize> {
        self.start_byte as usize..self.end_byte as usize
    }
}

/// A notebook has no structure of its own, so its cells are parsed here, if `parse` allows.
pub fn chunk(path: &str, text: &str, structure: &Structure, parse: bool) -> Chunked {
    let mut chunked = Chunked::default();
    match path.ends_with(".ipynb").then(|| notebook::cells(text)).flatten() {
        None => chunked.add(path, text, structure),
        Some(cells) => {
            let mut sources = String::new();
            for (number, cell) in (1..).zip(cells) {
                let (first, offset) = (chunked.chunks.len(), sources.len() as u32);
                let parse = parse && sources.len() < MAX_PARSED_CELL_BYTES;
                chunked.add(&cell.like, &cell.source, &Structure::of(&cell.like, &cell.source, parse));
                for Chunk { span, .. } in &mut chunked.chunks[first..] {
                    (span.start_byte, span.end_byte) = (span.start_byte + offset, span.end_byte + offset);
                    span.cell = Some(number);
                }
                sources.extend([&cell.source, "\n"]);
            }
            chunked.cells = Some(Masked::stored(&sources, true));
        }
    }
    chunked
}

impl Chunked {
    fn add(&mut self, path: &str, text: &str, structure: &Structure) {
        let lines = Lines::new(text);
        let mut next = self.units.len();
        let units = outline(path, &lines, structure);
        let mut cutter = Cutter { lines: &lines, runs: Vec::new(), stands_apart: false };
        cutter.stretch(0..lines.count(), &units);
        self.units.extend(units);

        let mut within: Vec<usize> = Vec::new();
        for run in cutter.runs {
            within.retain(|unit| self.units[*unit].lines.end > run.start);
            let named = self.units[next..].iter().take_while(|unit| unit.named_at < run.end).count();
            let continues = within.last().is_some_and(|unit| self.units[*unit].kind.is_some_and(Kind::is_callable));
            let is_partial = lines.bytes(run.clone()).len() > MAX_BYTES;
            for (index, bytes) in parts(text, lines.bytes(run.clone())).enumerate() {
                let span = Span {
                    start_byte: bytes.start as u32,
                    end_byte: bytes.end as u32,
                    start_line: run.start as u32 + 1,
                    end_line: run.end as u32,
                    cell: None,
                    is_partial,
                    continues,
                };
                let defines = next..next + if index == 0 { named } else { 0 };
                self.chunks.push(Chunk { span, defines, within: within.clone() });
            }
            within.extend(next..next + named);
            next += named;
        }
    }
}

/// The whole of `bytes`, unless it is an over-long line. That is cut between words where it has any.
fn parts(text: &str, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let mut start = bytes.start;
    std::iter::from_fn(move || {
        let rest = Some(&text[start..bytes.end]).filter(|rest| !rest.is_empty())?;
        let most = &rest[..rest.floor_char_boundary(CUT_BYTES)];
        let between_words = most.rfind(|it: char| !it.is_alphanumeric() && it != '_').filter(|at| *at > CUT_BYTES / 2);
        let is_whole = bytes.len() <= MAX_BYTES || most.len() == rest.len();
        let part = start..start + if is_whole { rest.len() } else { between_words.unwrap_or(most.len()) };
        start = part.end;
        Some(part)
    })
}

/// Decides which runs of lines become chunks.
struct Cutter<'a> {
    lines: &'a Lines<'a>,
    runs: Vec<Range<usize>>,
    /// A large unit opens or has just closed, so the next run does not join the last.
    stands_apart: bool,
}

impl Cutter<'_> {
    /// Cuts a stretch of lines around the units in it.
    fn stretch(&mut self, stretch: Range<usize>, mut units: &[Unit]) {
        let mut done = stretch.start;
        while let Some((unit, rest)) = units.split_first() {
            let inner;
            (inner, units) = rest.split_at(rest.iter().take_while(|it| it.named_at < unit.lines.end).count());
            let own = unit.lines.start.clamp(done, stretch.end)..unit.lines.end.clamp(done, stretch.end);
            self.plain(done..own.start);
            done = own.end;
            let is_container = unit.kind.is_none_or(|kind| !kind.is_callable()) && !inner.is_empty();
            match (self.lines.size(own.clone()), unit.kind) {
                (size, None) if size <= CUT_BYTES && inner.is_empty() => self.push(own, 0),
                (size, Some(_)) if size <= if is_container { CUT_BYTES } else { MAX_BYTES } => {
                    self.push(own, PACKED_BYTES);
                }
                _ => {
                    self.stands_apart = true;
                    // Units on the same lines as this one cannot help to cut it.
                    let same = inner.iter().take_while(|it| it.lines.end >= own.end && it.named_at <= unit.named_at);
                    self.stretch(own.clone(), &inner[same.count()..]);
                    self.stands_apart = true;
                }
            }
        }
        self.plain(done..stretch.end);
    }

    /// Cuts lines that have no structure, by preference before a paragraph that is indented little.
    fn plain(&mut self, mut rest: Range<usize>) {
        let lines = self.lines;
        loop {
            rest = lines.trimmed(rest);
            if lines.size(rest.clone()) <= CUT_BYTES {
                let closes = !rest.is_empty() && rest.clone().all(|line| lines.get(line).trim().len() <= "end".len());
                self.stands_apart &= !closes;
                return self.push(rest, if closes { MAX_BYTES } else { PACKED_BYTES });
            }
            let ends = (rest.start + 1..rest.end).take_while(|end| lines.size(rest.start..*end) <= CUT_BYTES);
            let best = ends.max_by_key(|&end| {
                let is_full = lines.size(rest.start..end) >= CUT_BYTES / 2;
                let opens_paragraph = is_full && lines.is_blank(end - 1) && !lines.is_blank(end);
                (is_full, opens_paragraph.then(|| std::cmp::Reverse(lines.indent(end))))
            });
            let end = best.unwrap_or(rest.start + 1);
            self.push(rest.start..end, PACKED_BYTES);
            rest.start = end;
        }
    }

    /// Adds a run, joining it to the last one if together they are within `packed_bytes`.
    fn push(&mut self, run: Range<usize>, packed_bytes: usize) {
        let run = self.lines.trimmed(run);
        if run.is_empty() {
            return;
        }
        let stands_apart = std::mem::take(&mut self.stands_apart);
        if let Some(last) = self.runs.last_mut().filter(|_| !stands_apart) {
            let most = if self.lines.size(last.clone()) < SCRAP_BYTES { MAX_BYTES } else { packed_bytes };
            if self.lines.size(last.start..run.end) <= most {
                last.end = run.end;
                return;
            }
        }
        self.runs.push(run);
    }
}

#[cfg(test)]
mod tests;
