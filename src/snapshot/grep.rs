//! Every line of a snapshot that matches a pattern, in path order.

use std::io;
use std::ops::ControlFlow::Break;
use std::ops::Range;
use std::time::Instant;

use grep_matcher::Matcher;
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkMatch};
use memchr::{memchr, memchr_iter, memrchr};

use super::Snapshot;
use super::long_line::LongLine;
use super::pattern::Pattern;
use crate::report::{Error, Result};
use crate::syntax::Structure;
use crate::text::{Filter, Masked};

/// A longer line is cut to this much around its match.
const MAX_LINE_BYTES: usize = 500;

#[derive(Debug, Clone, Copy)]
pub struct GrepOptions {
    pub context_lines: usize,
    /// How many matches to pass over first.
    pub skip: usize,
    pub limit: usize,
    pub deadline: Instant,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Grep {
    pub matches: Vec<Match>,
    /// All matching lines, skipped ones and those past the limit included.
    pub total: usize,
    /// False if the deadline came first, and `total` counts only what was seen by then.
    pub complete: bool,
}

/// Lines come without their `\n` or `\r\n`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Match {
    pub path: String,
    pub line: u32,
    pub text: Masked,
    pub within: Option<String>,
    pub before: Vec<Masked>,
    pub after: Vec<Masked>,
    pub lossy: bool,
    pub redacted: bool,
}

/// One file of a search.
pub struct Searchable<'a> {
    pub path: &'a str,
    pub text: &'a [u8],
    /// Its structure.
    pub packed: &'a [u8],
    pub lossy: bool,
    pub redacted: bool,
}

/// A grep that goes in short steps. The pattern is tried on each line by itself.
pub struct Search {
    pub found: Grep,
    pattern: Pattern,
    filter: Filter,
    options: GrepOptions,
    searcher: Searcher,
    /// The file that is being searched, and the start of its next line.
    file: usize,
    at: usize,
    long_line: Option<LongLine>,
    /// Set while `long_line` is part of the way through that line.
    long_line_end: Option<usize>,
    /// How many lines end before the offset `counted_to`.
    lines: usize,
    counted_to: usize,
}

/// The matching lines of one piece of a file.
struct Lines(Vec<Range<usize>>);

impl Snapshot {
    /// All steps of a [`Search`] at once, for tests and benchmarks.
    pub fn grep(&self, pattern: &Pattern, filter: &Filter, options: GrepOptions) -> Result<Grep> {
        let mut search = Search::new(pattern.clone(), filter.clone(), options);
        while search.step(self)? {}
        Ok(search.found)
    }
}

impl Search {
    pub fn new(pattern: Pattern, filter: Filter, options: GrepOptions) -> Self {
        let searcher = SearcherBuilder::new().line_number(false).bom_sniffing(false).build();
        Self {
            found: Grep::default(),
            pattern,
            filter,
            options,
            searcher,
            file: 0,
            at: 0,
            long_line: None,
            long_line_end: None,
            lines: 0,
            counted_to: 0,
        }
    }

    /// False once it is complete, or its deadline has passed.
    pub fn step(&mut self, snapshot: &Snapshot) -> Result<bool> {
        let Some(&(segment, file)) = snapshot.stored.get(self.file) else {
            self.found.complete = true;
            return Ok(false);
        };
        if Instant::now() >= self.options.deadline {
            return Ok(false);
        }
        let (segment, file) = (&snapshot.segments[segment], &snapshot.segments[segment].files[file]);
        let is_wanted = self.at > 0 || self.long_line_end.is_some() || self.filter.allows(&file.path);
        let (path, lossy, redacted) = (&file.path, file.layout.lossy, file.layout.redacted);
        let searchable = || -> Result<_> {
            let (text, packed) = (segment.bytes(file.text.clone())?, segment.bytes(file.structure.clone())?);
            Ok(Searchable { path, text, packed, lossy, redacted })
        };
        if !is_wanted || self.step_in(&searchable()?)? {
            self.file += 1;
        }
        Ok(true)
    }

    /// For files that are in no snapshot: it is given each until it returns true. The filter plays no part.
    pub fn step_in(&mut self, file: &Searchable) -> Result<bool> {
        let known = self.found.matches.len();
        self.search_piece(file)?;
        if self.found.matches.len() > known {
            let structure = Structure::unpack(file.packed)?;
            self.found.matches[known..].iter_mut().for_each(|it| it.within = structure.within(it.line));
        }
        let is_done = self.at == file.text.len();
        if is_done {
            (self.at, self.lines, self.counted_to) = (0, 0, 0);
        }
        Ok(is_done)
    }

    fn search_piece(&mut self, file @ &Searchable { text, .. }: &Searchable) -> Result<()> {
        let (start, most) = (self.at, self.pattern.piece_bytes);
        let end = match text.get(start..start + most) {
            _ if self.pattern.needs_bare_lines && !text.is_empty() => return self.search_long_line(file),
            None => text.len(),
            Some(piece) => match memrchr(b'\n', piece) {
                Some(last) => start + last + 1,
                None if self.pattern.regex.is_some() => return self.search_long_line(file),
                None => line_end(text, start),
            },
        };
        let mut lines = Lines(Vec::new());
        let searched = self.searcher.search_slice(&self.pattern.matcher, &text[start..end], &mut lines);
        searched.map_err(|cause| Error::internal("search a file", cause))?;
        for line in lines.0.into_iter().map(|line| start + line.start..start + line.end) {
            let bare = bare(&text[line.clone()]);
            // The searcher took a `\r` for part of the line, and `\s+$` would match it.
            let is_sure = bare.len() + 1 >= line.len();
            if is_sure && !self.wants_more() {
                self.found.total += 1;
            } else if let Ok(Some(found)) = self.pattern.matcher.find(bare) {
                self.add(file, line, found.start());
            }
        }
        self.at = end;
        Ok(())
    }

    fn search_long_line(&mut self, file @ &Searchable { text, .. }: &Searchable) -> Result<()> {
        if self.long_line.is_none() {
            self.long_line = self.pattern.regex.as_ref().map(LongLine::new).transpose()?;
        }
        let long_line = self.long_line.as_mut().expect("only a regex comes here");
        let end = self.long_line_end.unwrap_or_else(|| line_end(text, self.at));
        let line = bare(&text[self.at..end]);
        if self.long_line_end.replace(end).is_none() {
            long_line.start(line);
        }
        if let Break(found) = long_line.advance(line, self.pattern.piece_bytes) {
            if let Some(at) = found {
                self.add(file, self.at..end, at);
            }
            (self.at, self.long_line_end) = (end, None);
        }
        Ok(())
    }

    fn wants_more(&self) -> bool {
        self.found.total >= self.options.skip && self.found.matches.len() < self.options.limit
    }

    fn add(&mut self, file @ &Searchable { text, .. }: &Searchable, line: Range<usize>, at: usize) {
        if self.wants_more() {
            self.lines += memchr_iter(b'\n', &text[self.counted_to..line.start]).count();
            self.counted_to = line.start;
            let shown = |line: Range<usize>, at| around(bare(&text[line]), at, file.redacted);
            let above = |line: &Range<usize>| (line.start > 0).then(|| line_start(text, line.start - 1)..line.start);
            let below = |line: &Range<usize>| (line.end < text.len()).then(|| line.end..line_end(text, line.end));
            let neighbours = |next: &dyn Fn(&Range<usize>) -> Option<Range<usize>>| {
                let lines = std::iter::successors(next(&line), next).take(self.options.context_lines);
                lines.map(|line| shown(line, 0)).collect::<Vec<_>>()
            };
            let (mut before, text, after) = (neighbours(&above), shown(line.clone(), at), neighbours(&below));
            before.reverse();
            let redacted = before.iter().chain(&after).chain([&text]).any(Masked::is_redacted);
            let (path, line, lossy) = (file.path.to_string(), self.lines as u32 + 1, file.lossy);
            self.found.matches.push(Match { path, line, text, within: None, before, after, lossy, redacted });
        }
        self.found.total += 1;
    }
}

impl Sink for Lines {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let start = found.absolute_byte_offset() as usize;
        self.0.push(start..start + found.bytes().len());
        Ok(true)
    }
}

fn line_start(text: &[u8], at: usize) -> usize {
    memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1)
}

fn line_end(text: &[u8], at: usize) -> usize {
    memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline + 1)
}

fn bare(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n")).unwrap_or(line)
}

fn around(line: &[u8], at: usize, file_was_redacted: bool) -> Masked {
    let start = at.saturating_sub(MAX_LINE_BYTES / 4).min(line.len().saturating_sub(MAX_LINE_BYTES));
    // Only the characters that were cut at either end are not valid.
    let whole = line[start..line.len().min(start + MAX_LINE_BYTES)].utf8_chunks().map(|chunk| chunk.valid());
    Masked::stored(&whole.collect::<String>(), file_was_redacted)
}
