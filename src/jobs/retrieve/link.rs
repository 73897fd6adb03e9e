//! A question that is little more than a link to some lines. It is about the link's commit: at another, they are other code.

use crate::catalog::Reference;
use crate::github::{Link, Site, Target};
use crate::rank::MAX_WORDS_AROUND_TRACE;

const MAX_LINK_BYTES: usize = 2000;

/// The link takes the place of an open search, or of its repository where that is named with no ref.
pub fn follow(site: &Site, query: &str, repos: &mut Vec<Reference>) {
    let Some(link) = link_in(site, query) else { return };
    let whole = Reference::GitHub(Link { repo: link.repo.clone(), target: Target::DefaultBranch });
    match repos.iter().position(|named| *named == whole) {
        Some(at) => repos[at] = Reference::GitHub(link),
        None if repos.is_empty() => repos.push(Reference::GitHub(link)),
        None => {}
    }
}

fn link_in(site: &Site, query: &str) -> Option<Link> {
    if query.split_whitespace().nth(MAX_WORDS_AROUND_TRACE + 1).is_some() {
        return None;
    }
    let words = query.split_whitespace().filter(|word| word.len() <= MAX_LINK_BYTES && word.contains("#L"));
    let addresses = words.filter_map(|word| {
        Some(
            word[word.rfind("https://").or(word.rfind("http://"))?..].trim_end_matches(|it: char| !it.is_ascii_digit()),
        )
    });
    addresses
        .filter_map(|it| site.parse(it).ok())
        .find(|it| matches!(it.target, Target::RefAndPath { lines: Some(_), .. }))
}
