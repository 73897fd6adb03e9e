//! The signals that take a close reading of a chunk: words that stand together as they do in the question.

use memchr::memmem::Finder;

use super::Question;
use super::weights::Signal;
use crate::text::forms::plain;

const MAX_PLACES: usize = 8;
/// What the pairs in a report's prose count for, beside those of its title.
const PROSE: f32 = 0.6;

pub const SIGNALS: [Signal; 3] = [Signal::Phrase, Signal::Quote, Signal::Copied];

pub struct Reader<'a> {
    title: Vec<Finder<'a>>,
    message: Vec<Finder<'a>>,
    prose: Vec<Finder<'a>>,
    copied: Vec<Finder<'a>>,
    is_report: bool,
}

impl<'a> Reader<'a> {
    /// `None` if there is nothing to read for.
    pub fn new(question: &'a Question) -> Option<Self> {
        let phrases = &question.phrases;
        let lists = [&phrases.title, &phrases.message, &phrases.prose, &phrases.copied];
        let [title, message, prose, copied] = lists.map(|list| list.iter().map(Finder::new).collect());
        let reader = Self { title, message, prose, copied, is_report: question.is_report() };
        lists.iter().any(|list| !list.is_empty()).then_some(reader)
    }

    /// The values of [`SIGNALS`], times their weights.
    pub fn read(&self, text: &str) -> [f32; 3] {
        let text = plain(text).to_ascii_lowercase();
        let count = |list: &[Finder]| list.iter().filter(|it| it.find(text.as_bytes()).is_some()).count() as f32;
        let (in_title, title_quoted) = runs(&self.title, &text, |at| is_in_string(&text[..at]));
        let (_, message_quoted) = runs(&self.message, &text, |_| true);
        let (in_prose, copied) = (count(&self.prose) / (self.prose.len().max(4) as f32).sqrt(), count(&self.copied));
        let values = [in_title + PROSE * in_prose, title_quoted.max(message_quoted).powi(2), copied / (copied + 1.0)];
        std::array::from_fn(|index| values[index] * SIGNALS[index].weight(self.is_report))
    }
}

/// The share of the pairs that the text has, and the share that it quotes along with the next. That is where a message
/// is written.
fn runs(pairs: &[Finder], text: &str, is_quoted: impl Fn(usize) -> bool) -> (f32, f32) {
    let look = |pair: &Finder| pair.find_iter(text.as_bytes()).take(MAX_PLACES).map(&is_quoted).max();
    let found: Vec<Option<bool>> = pairs.iter().map(look).collect();
    let share = |count: usize| count as f32 / pairs.len().max(3) as f32;
    (share(found.iter().flatten().count()), share(found.windows(2).filter(|pair| *pair == [Some(true); 2]).count()))
}

/// Whether a quotation mark is open at the end of the text's last line.
fn is_in_string(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or_default();
    ['"', '\'', '`'].iter().any(|mark| line.matches(*mark).count() % 2 == 1)
}
