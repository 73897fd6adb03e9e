//! A text with the offsets of its lines. Only `\n` ends a line, as in git, and lines count from 0.

use std::ops::Range;

pub struct Lines<'a> {
    pub text: &'a str,
    /// One for each line, and then the text's length.
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut starts = vec![0];
        starts.extend(memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1));
        if starts.last() != Some(&text.len()) {
            starts.push(text.len());
        }
        Self { text, starts }
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn start(&self, line: usize) -> usize {
        self.starts[line]
    }

    /// Without the last line's `\n`.
    pub fn bytes(&self, lines: Range<usize>) -> Range<usize> {
        let (start, end) = (self.starts[lines.start], self.starts[lines.end]);
        start..end - usize::from(self.text[start..end].ends_with('\n'))
    }

    pub fn size(&self, lines: Range<usize>) -> usize {
        self.starts[lines.end] - self.starts[lines.start]
    }

    pub fn get(&self, line: usize) -> &'a str {
        &self.text[self.bytes(line..line + 1)]
    }

    pub fn is_blank(&self, line: usize) -> bool {
        self.get(line).trim_start().is_empty()
    }

    pub fn indent(&self, line: usize) -> usize {
        let line = self.get(line);
        line.len() - line.trim_start().len()
    }

    pub fn holding(&self, byte: usize) -> usize {
        self.starts.partition_point(|start| *start <= byte) - 1
    }

    /// The lines that hold some bytes, or the one on which an empty range lies.
    pub fn covering(&self, bytes: &Range<usize>) -> Range<usize> {
        let end = (self.holding(bytes.end.saturating_sub(1).max(bytes.start)) + 1).min(self.count());
        self.holding(bytes.start).min(end.saturating_sub(1))..end
    }

    /// Without blank lines at either end.
    pub fn trimmed(&self, mut lines: Range<usize>) -> Range<usize> {
        while !lines.is_empty() && self.is_blank(lines.start) {
            lines.start += 1;
        }
        while !lines.is_empty() && self.is_blank(lines.end - 1) {
            lines.end -= 1;
        }
        lines
    }
}
