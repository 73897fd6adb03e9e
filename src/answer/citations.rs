//! Finds the citations in an answer as it is written, and removes those that point at no context.

use std::sync::LazyLock;

use regex::Regex;

/// `[1]` or `[1, 2]`. A zero or a longer number is something else, such as an index or a year.
static MARKER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?\[[1-9][0-9]{0,2}(, ?[1-9][0-9]{0,2}){0,9}\]$"));
static MARKER_SO_FAR: LazyLock<Regex> = LazyLock::new(|| pattern(r"^ ?(\[[0-9, ]{0,50})?$"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

#[derive(Default)]
pub struct Citations {
    contexts: usize,
    /// The numbers cited, in the order they first appear.
    pub cited: Vec<usize>,
    /// The answer as the reader gets it.
    pub text: String,
    /// What may yet become a marker.
    held: String,
    /// The backticks just read, and the number of those that opened the code that the text is in.
    ticks: usize,
    opened_by: usize,
    after_marker: bool,
}

impl Citations {
    pub fn new(contexts: usize) -> Self {
        Self { contexts, ..Self::default() }
    }

    /// Gives the text that is now settled.
    pub fn push(&mut self, piece: &str) -> &str {
        let settled = self.text.len();
        piece.chars().for_each(|character| self.read(character));
        &self.text[settled..]
    }

    /// Gives what was still held back.
    pub fn finish(&mut self) -> &str {
        let settled = self.text.len();
        self.text += std::mem::take(&mut self.held).trim_end();
        &self.text[settled..]
    }

    fn read(&mut self, character: char) {
        if !self.held.is_empty() {
            self.held.push(character);
            if MARKER_SO_FAR.is_match(&self.held) {
                return;
            }
            let mut held = std::mem::take(&mut self.held);
            self.after_marker = MARKER.is_match(&held);
            if self.after_marker {
                return self.cite(&held);
            }
            held.pop();
            self.text += &held;
        }
        // Straight after a name or a bracket, `[1]` is an index.
        let is_index =
            !self.after_marker && self.text.ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
        if !self.is_code(character) && (character == ' ' || (character == '[' && !is_index)) {
            self.held.push(character);
        } else {
            self.text.push(character);
            self.after_marker = false;
        }
    }

    /// As in Markdown, code ends at as many backticks as began it. A stray one is forgotten at the end of its line.
    fn is_code(&mut self, character: char) -> bool {
        if character == '`' {
            self.ticks += 1;
            return true;
        }
        let ticks = std::mem::take(&mut self.ticks);
        if self.opened_by == 0 || self.opened_by == ticks {
            self.opened_by = ticks - self.opened_by;
        }
        if character == '\n' && self.opened_by < 3 {
            self.opened_by = 0;
        }
        self.opened_by > 0
    }

    fn cite(&mut self, marker: &str) {
        let numbers = marker.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        let real: Vec<usize> = numbers.filter(|&number| number <= self.contexts).collect();
        if !real.is_empty() {
            let list: Vec<_> = real.iter().map(usize::to_string).collect();
            self.text += &format!("{}[{}]", if marker.starts_with(' ') { " " } else { "" }, list.join(", "));
        }
        for number in real {
            if !self.cited.contains(&number) {
                self.cited.push(number);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_contexts_that_were_sent_are_cited_however_the_answer_is_cut() {
        let code = "Use `a [3]`, argv[3], f(x)[9], [0] or [2024]:\n```\nb = [3]\n```\nA stray ` here\n是[1] [";
        for (written, shown, cited) in [
            ("It is so [2][1], twice [2].", "It is so [2][1], twice [2].", vec![2, 1]),
            ("Made up [9]. Half [1,7]. Late [8][3]", "Made up. Half [1]. Late[3]", vec![1, 3]),
            (code, code, vec![1]),
        ] {
            for size in 1..=written.len() {
                let (mut citations, characters) = (Citations::new(3), written.chars().collect::<Vec<_>>());
                let pieces = characters.chunks(size).map(|piece| citations.push(&String::from_iter(piece)).to_owned());
                let streamed = pieces.collect::<String>() + citations.finish();
                assert_eq!((streamed.as_str(), citations.text.as_str(), &citations.cited), (shown, shown, &cited));
            }
        }
    }
}
