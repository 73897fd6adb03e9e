//! Ranks a few texts that have no index, such as those a search of GitHub brings.

use std::sync::Arc;

use memchr::memmem;

use super::select::ranked;
use super::{Analysis, Hit, Question, Texts};
use crate::syntax;
use crate::text::forms::plain;
use crate::text::role::Role;
use crate::text::{Filter, Masked};

/// The most promising files are parsed until this much has been. The others' definitions are found by keyword.
const PARSED_BYTES: usize = 48 << 10;
/// Files are read until this much has been, and there are enough of them to fill the reply.
const READ_BYTES: usize = 256 << 10;

#[derive(Debug, Clone)]
pub struct Document {
    pub path: String,
    pub text: Arc<str>,
    pub lossy: bool,
}

/// Markdown with a title.
#[derive(Debug, Clone)]
pub struct Prose {
    pub title: String,
    pub text: Arc<str>,
}

/// The best `limit` hits, each with its document's index.
pub fn documents(question: &Question, documents: &[Document], limit: usize) -> Vec<(usize, Hit)> {
    let (mut corpus, mut indexes) = (Texts::default(), Vec::new());
    let (mut parsed, mut read) = (0, 0);
    for index in most_promising(question, documents) {
        let Document { path, text, lossy } = &documents[index];
        if read >= READ_BYTES && indexes.len() >= limit {
            break;
        }
        let parse = syntax::is_parsed(path) && (parsed == 0 || parsed + text.len() <= PARSED_BYTES);
        parsed += if parse { text.len() } else { 0 };
        read += text.len();
        let text = Masked::new(&**text);
        let mut analysis = Analysis::of(path, &text, parse);
        analysis.layout.lossy = *lossy;
        corpus.add(path, "", text, analysis);
        indexes.push(index);
    }
    search(&corpus, &indexes, question, limit, usize::MAX)
}

/// The best passage of each of the best `limit` texts, with the text's index.
pub fn prose(question: &Question, texts: &[Prose], limit: usize) -> Vec<(usize, Hit)> {
    let mut corpus = Texts::default();
    for Prose { title, text } in texts {
        let text = Masked::new(&**text);
        let analysis = Analysis::of_prose(&Masked::new(title), &text);
        corpus.add("", "", text, analysis);
    }
    search(&corpus, &Vec::from_iter(0..texts.len()), question, limit, 1)
}

/// Orders whole files by how often the question's terms occur in them as plain substrings.
fn most_promising(question: &Question, documents: &[Document]) -> Vec<usize> {
    let promise = |Document { path, text, .. }: &Document| {
        let (lower_path, lower) = (plain(path).to_lowercase(), plain(text).to_lowercase().replace('_', ""));
        let matches = question.terms.iter().filter(|term| !term.is_variant).map(|term| {
            // Stemming turns a final `y` into `i`.
            let stem = term.text.strip_suffix('i').unwrap_or(&term.text);
            let count = memmem::find_iter(lower.as_bytes(), stem).take(50).count() as f32;
            term.weight * (count / (count + 2.0) + f32::from(lower_path.contains(stem)))
        });
        let name = path.rsplit('/').next().unwrap_or_default();
        let in_trace = question.frames.iter().any(|frame| frame.path.ends_with(name));
        let role = Role::of(path, "");
        let prior = if role == Role::Source || question.wanted.has(role) { 1.0 } else { 0.7 };
        (in_trace, (matches.sum::<f32>() * prior * 1000.0) as u32)
    };
    let mut order: Vec<_> = (0..documents.len()).collect();
    order.sort_by_cached_key(|index| std::cmp::Reverse(promise(&documents[*index])));
    order
}

/// `indexes` are those by which the caller knows the corpus's files.
fn search(corpus: &Texts, indexes: &[usize], question: &Question, limit: usize, per_file: usize) -> Vec<(usize, Hit)> {
    let hits = ranked(corpus, question, None, &Filter::default(), limit, per_file).expect("reading memory cannot fail");
    hits.into_iter().map(|(file, hit)| (indexes[file], hit)).collect()
}
