//! A question, read once. It may be a few words, a name, a stack trace or a whole issue.

use std::sync::Arc;

use super::clues::{self, MAX_TERMS, Path, Phrases, Symbol, Term};
use super::wanted::{Form, Wanted};
use super::words::{Word, most_telling, words};
use crate::text::Masked;
use crate::text::forms::plain;
use crate::text::issue::{self, Part};
use crate::text::terms::is_unspaced;
use crate::text::trace::{self, Frame, Trace};

/// How many of a trace's innermost functions join its message as search words.
const TRACE_FUNCTIONS: usize = 3;
/// With no more words of prose around it, a trace is the whole question.
pub const MAX_WORDS_AROUND_TRACE: usize = 20;
/// What the words from before a follow-up count for: each at most, and all together.
const EARLIER_WORD: f32 = 0.6;
const EARLIER_WORDS: f32 = 1.5;

#[derive(Debug, Clone)]
pub struct Question {
    reading: Arc<Reading>,
    /// The folder or file whose hits come first.
    focus: Option<Arc<str>>,
    pub(super) is_in_depth: bool,
    pub(super) is_explained: bool,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub(super) terms: Vec<Term>,
    pub(super) symbols: Vec<Symbol>,
    pub(super) paths: Vec<Path>,
    pub(super) phrases: Phrases,
    pub(super) frames: Vec<Frame>,
    pub(super) wanted: Wanted,
    /// It is a name and nothing else.
    pub(super) is_symbol: bool,
    /// It has frames and little else, so they come first.
    pub(super) is_trace: bool,
    is_report: bool,
    message: Option<String>,
    search_terms: Vec<String>,
}

impl Question {
    pub fn new(text: &Masked) -> Self {
        Self::of(Reading::of(text))
    }

    fn of(reading: Reading) -> Self {
        Self { reading: Arc::new(reading), focus: None, is_in_depth: false, is_explained: true }
    }

    /// For a follow-up. The `earlier` words count for less than two of its own, so it can still change the subject.
    pub fn following(text: &Masked, earlier: &Masked) -> Self {
        let (mut own, mut earlier) = (Reading::of(text), Reading::of(earlier).terms);
        earlier.retain(|term| !term.is_variant && own.terms.iter().all(|it| it.text != term.text));
        let share = EARLIER_WORD.min(EARLIER_WORDS / earlier.iter().map(|term| term.weight).sum::<f32>());
        own.terms.extend(earlier.into_iter().map(|term| Term { weight: term.weight * share, ..term }));
        Self::of(own)
    }

    /// What is at `path`, or under it, comes first. The rest is still searched.
    pub fn near(&self, path: &str) -> Self {
        Self { focus: (!path.is_empty()).then(|| path.trim_end_matches('/').into()), ..self.clone() }
    }

    /// With more chunks of the best files, for a judge who will tell which of them has the answer.
    pub fn in_depth(&self) -> Self {
        Self { is_in_depth: true, ..self.clone() }
    }

    /// Whether hits list their signals, which is most of the cost of making one.
    pub fn explained(self, is_explained: bool) -> Self {
        Self { is_explained, ..self }
    }

    pub(super) fn is_near(&self, path: &str) -> bool {
        let rest = self.focus.as_deref().and_then(|focus| path.strip_prefix(focus));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether it has more than a title, as an issue, a commit's message or a log has.
    pub fn is_report(&self) -> bool {
        self.is_report
    }

    /// The words as written, most telling first. Those of a report are from its title, its error and its innermost frames.
    pub fn search_terms(&self) -> Vec<String> {
        self.search_terms.clone()
    }

    /// The innermost function of its trace in a folder of that name.
    pub fn function_under(&self, folder: &str) -> Option<&str> {
        let is_under = |frame: &&Frame| frame.path.split('/').any(|name| name.eq_ignore_ascii_case(folder));
        self.frames.iter().filter(is_under).find_map(|frame| frame.function.as_deref())
    }

    pub fn error_message(&self) -> Option<&str> {
        self.message.as_deref()
    }
}

impl std::ops::Deref for Question {
    type Target = Reading;

    fn deref(&self) -> &Reading {
        &self.reading
    }
}

impl Reading {
    fn of(text: &Masked) -> Self {
        // Copied text can hold a terminal's colour codes.
        let text = text.map(|text| unescaped(&plain(&anstream::adapter::strip_str(text).to_string())));
        let text = &*text.without_masks();
        let (Trace { frames, message }, mut lines) = (trace::parse(text), issue::parts(text));
        let said = lines.iter().filter(|(part, _)| matches!(part, Part::Title | Part::Prose));
        let said: usize = said.map(|(_, line)| line.split_whitespace().count()).sum();
        let is_trace = !frames.is_empty() && (said <= MAX_WORDS_AROUND_TRACE || lines.len() == 1);
        let functions = frames.iter().filter(|frame| !frame.is_runtime()).filter_map(|it| it.function.clone());
        let error: Vec<_> = message.clone().into_iter().chain(functions.take(TRACE_FUNCTIONS)).collect();
        let has_title = lines.iter().any(|(part, _)| *part == Part::Title);
        if is_trace || !has_title {
            let first = lines.iter().find(|(part, _)| *part == Part::Prose).unwrap_or(&lines[0]);
            let title = if error.is_empty() && !has_title { vec![first.1.clone()] } else { error };
            lines.splice(..0, title.into_iter().map(|line| (Part::Title, line)));
        }
        let is_report = lines.iter().any(|(part, _)| *part != Part::Title);
        let is_symbol = frames.is_empty() && !text.trim().contains(|it: char| it.is_whitespace() || is_unspaced(it));

        let all = words(&lines);
        let title: Vec<&Word> = all.iter().filter(|word| word.part == Part::Title).collect();
        let named = if title.is_empty() { all.iter().collect() } else { title.clone() };
        let (mut terms, wanted) = (clues::terms(&all, is_report), Wanted::of(&title));
        if wanted.form == Form::Upkeep {
            // Such a page goes by this name, whichever of its subjects is asked about.
            terms.extend(clues::terms(&words(&[(Part::Title, "contributing".into())]), false).into_iter().take(1));
        }
        Self {
            terms,
            symbols: clues::symbols(&all, is_symbol, is_report),
            paths: clues::paths(&lines),
            phrases: clues::phrases(&lines, &all, message.as_deref()),
            wanted,
            search_terms: most_telling(&named, MAX_TERMS),
            frames,
            message,
            is_symbol,
            is_report,
            is_trace,
        }
    }
}

/// A trace copied from a JSON log has its line ends and quotes escaped.
fn unescaped(text: &str) -> String {
    if text.contains('\n') || text.matches("\\n").count() < 2 {
        return text.into();
    }
    text.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_and_names_are_the_most_telling() {
        let question = Question::new(&"How do I use redirects with url_for in Flask? repo:\"x\" redirects".into());
        assert_eq!(question.search_terms(), ["url_for", "Flask", "redirects", "repo", "use", "x"]);
    }

    #[test]
    fn an_accent_apart_from_its_letter_does_not_split_the_word() {
        assert_eq!(Question::new(&"Zoe\u{308}s".into()).search_terms(), ["Zoës"]);
    }

    #[test]
    fn colour_codes_are_not_words() {
        let question = Question::new(&"\u{1b}[1;31mKeyError\u{1b}[0m: the \u{1b}[31mcurrency".into());
        assert_eq!(question.search_terms(), ["KeyError", "currency"]);
    }

    #[test]
    fn a_trace_is_searched_by_its_message_and_functions() {
        let question =
            Question::new(&"File \"/home/ann/cart.py\", line 9, in settle_bill\nKeyError: the currency".into());
        assert_eq!(question.search_terms(), ["KeyError", "settle_bill", "currency"]);
        assert_eq!(question.error_message(), Some("KeyError: the currency"));
    }
}
