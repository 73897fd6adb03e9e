//! The words of a question, and what their spelling and punctuation show.

use super::vocabulary::{is_stop_word, is_vague};
use crate::text::issue::Part;
use crate::text::terms;

const MAX_WORDS: usize = 1500;

/// A word, with the rest of its line.
pub struct Word<'a> {
    pub text: &'a str,
    pub lower: String,
    pub before: &'a str,
    pub after: &'a str,
    pub part: Part,
    is_compound: bool,
    is_stop_word: bool,
}

/// From the least telling to the most.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    NumberOrLetter,
    Vague,
    Plain,
    Name,
    Code,
    Compound,
}

pub fn words(lines: &[(Part, String)]) -> Vec<Word<'_>> {
    let words = lines.iter().flat_map(|(part, line)| {
        terms::words(line).map(move |(at, text)| {
            let (before, after, lower) = (&line[..at], &line[at + text.len()..], text.to_lowercase());
            let is_compound = text.contains('_') || (lower != text && terms::parts(text).len() > 1);
            Word { text, is_stop_word: is_stop_word(&lower), lower, before, after, part: *part, is_compound }
        })
    });
    // Outside a title, single letters and numbers are a reproduction's variables and values.
    let says_something = |word: &Word| word.text.len() > 1 && !word.text.starts_with(|it: char| it.is_ascii_digit());
    words.filter(|word| word.part == Part::Title || says_something(word)).take(MAX_WORDS).collect()
}

impl Word<'_> {
    /// Whether it is spelt or punctuated as code.
    pub fn is_code(&self) -> bool {
        self.is_compound
            || (self.after.starts_with('(') && !self.is_topic())
            || (self.before.ends_with('`') && self.after.starts_with('`'))
            || self.owner().is_some()
    }

    /// Whether it is in the label that opens a subject such as `parser: ...` or `fix(parser): ...`.
    pub fn is_topic(&self) -> bool {
        self.part == Part::Title
            && !self.before.contains(' ')
            && self.after.split_once(' ').is_some_and(|(label, _)| label.ends_with(':'))
    }

    /// The `Cart` of `Cart.pay`.
    pub fn owner(&self) -> Option<&str> {
        let before = ["::", "->", ".", "#"].iter().find_map(|mark| self.before.strip_suffix(mark))?;
        let owner = before.rsplit(|it: char| !it.is_alphanumeric() && it != '_').next()?;
        (!owner.is_empty() && !self.text.starts_with(char::is_numeric)).then_some(owner)
    }

    pub fn is_capitalised(&self) -> bool {
        self.text.starts_with(char::is_uppercase) && !self.is_filler() && !is_vague(&self.lower)
    }

    pub fn is_filler(&self) -> bool {
        self.is_stop_word && !self.is_code()
    }

    fn form(&self) -> Form {
        if !self.text.contains(char::is_alphabetic) || self.text.len() == 1 {
            Form::NumberOrLetter
        } else if self.is_compound {
            Form::Compound
        } else if self.is_code() {
            Form::Code
        } else if is_vague(&self.lower) {
            Form::Vague
        } else if self.is_capitalised() && !self.before.is_empty() {
            Form::Name
        } else {
            Form::Plain
        }
    }

    /// What stands between it and the word after it, if they are on one line.
    pub fn gap(&self, next: &Self) -> Option<&str> {
        let is_same_line = std::ptr::eq(self.before.as_ptr(), next.before.as_ptr());
        is_same_line.then(|| &self.after[..next.before.len() - self.before.len() - self.text.len()])
    }
}

/// With no index to say which words are rare, their form has to: code, then names, then long words.
pub fn most_telling(words: &[&Word], count: usize) -> Vec<String> {
    let mut telling: Vec<_> =
        words.iter().filter(|word| !word.is_filler() && word.text.contains(char::is_alphanumeric)).collect();
    if telling.is_empty() {
        telling.extend(words);
    }
    telling.sort_by_cached_key(|word| std::cmp::Reverse((word.form(), word.text.len().min(8))));
    let mut seen = std::collections::HashSet::new();
    telling.into_iter().filter(|word| seen.insert(&word.lower)).take(count).map(|word| word.text.into()).collect()
}
