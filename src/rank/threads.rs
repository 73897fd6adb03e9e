//! Ranks threads. A thread counts as a file does and its title as the file's name, and a hit begins in the post that matches.

use std::cmp::Reverse;

use memchr::memmem;

use super::select::ranked;
use super::{Analysis, Field, Hit, Question, Statistics, Texts, lookups, respelt};
use crate::text::{Filter, Masked};

/// Of a longer thread, only the posts with the most of the question's words are read.
const MAX_READ_BYTES: usize = 16 << 10;
/// A short opening post brings the first replies, which often answer it in other words.
const MAX_WITH_ANSWERS_BYTES: usize = 800;
const MAX_TERMS_TO_CHOOSE_BY: usize = 16;

pub struct Posts {
    pub title: Masked,
    /// The first opens with the title.
    pub posts: Vec<Masked>,
}

/// The best passage of each of the best `limit` threads, after the indexes of its thread and its post. `among` is given if
/// the threads were picked from more.
pub fn threads(
    question: &Question,
    threads: &[Posts],
    among: Option<Statistics>,
    limit: usize,
) -> Vec<(usize, usize, Hit)> {
    let (weighed, untitled) = (weighed_terms(question, among.as_ref()), Masked::default());
    let mut corpus = among.map_or_else(Texts::default, Texts::among);
    for Posts { title, posts } in threads {
        let (mut text, mut whole) = (String::new(), None::<Analysis>);
        for index in worth_reading(&weighed, posts) {
            let mut part = Analysis::of_prose(if whole.is_none() { title } else { &untitled }, &posts[index]);
            for chunk in &mut part.layout.chunks {
                let (span, offset) = (&mut chunk.span, text.len() as u32);
                (span.start_byte, span.end_byte) = (span.start_byte + offset, span.end_byte + offset);
                // As a notebook's cells are, posts are never joined.
                span.cell = Some(index as u32);
            }
            text.extend([posts[index].as_str(), "\n"]);
            match &mut whole {
                Some(whole) => {
                    whole.layout.chunks.append(&mut part.layout.chunks);
                    whole.terms.append(&mut part.terms);
                }
                None => whole = Some(part),
            }
        }
        let text = Masked::stored(&text, false);
        let whole = whole.unwrap_or_else(|| Analysis::of_prose(title, &text));
        corpus.add("", "", text, whole);
    }
    let hits = ranked(&corpus, question, None, &Filter::default(), limit, 1).expect("reading memory cannot fail");
    let in_post = |(thread, hit): (usize, Hit)| {
        let post = hit.cell? as usize;
        let posts = &threads[thread].posts;
        let text = Masked::stored(&hit.text, posts[post].is_redacted());
        let is_question = post == 0 && posts[0].trim_end().ends_with(text.trim_end());
        let text = if is_question { with_answers(text, &posts[1..]) } else { text };
        Some((thread, post, Hit { text, cell: None, ..hit }))
    };
    hits.into_iter().filter_map(in_post).collect()
}

fn with_answers(question: Masked, answers: &[Masked]) -> Masked {
    let mut bytes = question.len();
    let fitting = answers.iter().take_while(|answer| {
        bytes += answer.len() + 2;
        bytes <= MAX_WITH_ANSWERS_BYTES
    });
    Masked::join([&question].into_iter().chain(fitting), "\n\n")
}

/// The question's terms, each with what it counts for given its rarity, the weightiest first.
pub fn weighed_terms(question: &Question, among: Option<&Statistics>) -> Vec<(String, f32)> {
    let rarity = |term: &str| {
        let all = among?;
        Some(((all.files as f32 + 1.0) / (*all.files_with.get(term)? as f32 + 0.5)).ln())
    };
    let is_held = |term: &str| among.is_none_or(|all| all.files_with.get(term) > Some(&0));
    let others = respelt(question, is_held).into_iter().filter(|it| is_held(&it.term));
    let terms = lookups(question).into_iter().filter(|lookup| lookup.field == Field::Body).chain(others);
    let mut terms: Vec<_> = terms.map(|it| (it.weight * rarity(&it.term).unwrap_or(1.0), it.term)).collect();
    terms.sort_by(|a, b| b.0.total_cmp(&a.0));
    terms.into_iter().map(|(weight, term)| (term, weight)).collect()
}

/// In their order. Terms are looked for as plain substrings, which is far quicker than reading a post.
fn worth_reading(weighed: &[(String, f32)], posts: &[Masked]) -> Vec<usize> {
    let mut order: Vec<_> = (0..posts.len()).collect();
    if posts.iter().map(|post| post.len()).sum::<usize>() <= MAX_READ_BYTES {
        return order;
    }
    // Stemming turns a final `y` into `i`.
    let finder =
        |(term, weight): &(String, f32)| (memmem::Finder::new(term.trim_end_matches('i')).into_owned(), *weight);
    let finders: Vec<_> = weighed.iter().take(MAX_TERMS_TO_CHOOSE_BY).map(finder).collect();
    order.sort_by_cached_key(|index| {
        let lower = posts[*index].to_lowercase().replace('_', "");
        let found = finders.iter().filter(|(finder, _)| finder.find(lower.as_bytes()).is_some());
        Reverse((found.map(|(_, weight)| weight).sum::<f32>() * 1000.0) as u32)
    });
    let mut read = 0;
    order.retain(|index| {
        let has_room = read < MAX_READ_BYTES;
        read += posts[*index].len();
        has_room
    });
    order.sort_unstable();
    order
}
