//! What a first stage should look for, in an index of whole files, to find those that are worth ranking.

use std::collections::BTreeMap;

use super::Question;
use super::analysis::{Field, Layout, Measured, title};
use super::by_terms::MAX_RESPELT;
use super::corpus::Catalog;
use super::prior::prior;
use crate::syntax::chunk::Span;
use crate::text::role::Role;
use crate::text::terms;

/// What a match in each field counts for, beside one in a file's text.
const FIELDS: [(Field, f32); 4] = [(Field::Body, 1.0), (Field::Names, 0.5), (Field::File, 1.0), (Field::Folder, 0.25)];
const DEFINITION: f32 = 1.0;
/// For a name that is the whole question, and for the file of a trace's frame.
const DECISIVE: f32 = 4.0;
const MAX_FRAMES: usize = 8;
/// The index counts them all in one call.
const MAX_FORMS: usize = 600;

#[derive(Debug, Clone, PartialEq)]
pub struct Lookup {
    pub field: Field,
    pub term: String,
    /// What the term's BM25 in that field is multiplied by.
    pub weight: f32,
}

/// For each of [`Role::ALL`], what the score of an ordinary small file is multiplied by.
pub fn priors(question: &Question) -> [f32; Role::ALL.len()] {
    let chunk = Measured { span: Span::default(), body_terms: 0, name_terms: 0, is_aside: false };
    Role::ALL.map(|role| {
        let mut catalog = Catalog::default();
        catalog
            .add("".into(), Layout { role, lossy: false, redacted: false, name_terms: 0, chunks: vec![chunk] }.into());
        prior(question, &catalog.files[0], false)
    })
}

/// For the question's words that no file has, the other endings that the ranker will try.
pub fn respelt(question: &Question, is_held: impl Fn(&str) -> bool) -> Vec<Lookup> {
    let missing = question.terms.iter().filter(|term| !is_held(&term.text));
    let words = missing.filter_map(|term| Some((term.word.as_ref()?, term.weight))).take(MAX_RESPELT);
    let forms =
        words.flat_map(|(word, weight)| terms::with_other_endings(word).into_iter().map(move |it| (it, weight)));
    let new = forms.filter(|(form, _)| question.terms.iter().all(|term| term.text != *form)).take(MAX_FORMS);
    BTreeMap::from_iter(new).into_iter().map(|(term, weight)| Lookup { field: Field::Body, term, weight }).collect()
}

/// A file's score in the first stage is the sum over these. No field has a term twice.
pub fn lookups(question: &Question) -> Vec<Lookup> {
    let mut found: Vec<Lookup> = Vec::new();
    let mut add = |field, term: &str, weight| match found.iter_mut().find(|it| it.field == field && it.term == term) {
        Some(known) => known.weight += weight,
        None => found.push(Lookup { field, term: term.into(), weight }),
    };
    for term in &question.terms {
        for (field, weight) in FIELDS {
            add(field, &term.text, weight * term.weight);
        }
    }
    for symbol in &question.symbols {
        let weight = if question.is_symbol { DECISIVE } else { DEFINITION };
        add(Field::Symbol, &symbol.name.to_lowercase(), weight * symbol.certainty);
    }
    for frame in question.frames.iter().filter(|frame| !frame.is_runtime()).take(MAX_FRAMES) {
        if let Some(name) = terms::of(title(&frame.path).1).split_terminator(' ').next() {
            add(Field::File, name, if question.is_trace { DECISIVE } else { 1.0 });
        }
    }
    for name in question.paths.iter().filter(|path| path.ending.is_some()).filter_map(|path| path.names.last()) {
        add(Field::File, &terms::whole(name), 1.0);
    }
    found
}
