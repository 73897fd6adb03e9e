//! A question that is little more than a link to some lines. It is about the link's commit: at another, they are other code.

use crate::catalog::Reference;
use crate::github::{Link, Site, Target};
use crate::jobs::Services;
use crate::rank::MAX_WORDS_AROUND_TRACE;
use crate::runtime::{Portion, RequestContext};

const MAX_LINK_BYTES: usize = 2000;
/// With more, an open question may be about anything, and the link only its asker's own code.
const MAX_WORDS_IF_OPEN: usize = 5;

/// The link takes the place of an open search, or of its repository where that is named with no ref. Nobody has asked
/// for that, so a link that leads nowhere changes nothing.
pub async fn follow(services: &Services, cx: &RequestContext, query: &str, repos: &mut Vec<Reference>) {
    let most_words = if repos.is_empty() { MAX_WORDS_IF_OPEN } else { MAX_WORDS_AROUND_TRACE };
    let Some(link) = link_in(&services.github.site, query, most_words) else { return };
    let whole = Reference::GitHub(Link { repo: link.repo.clone(), target: Target::DefaultBranch });
    let (named_at, link) = (repos.iter().position(|named| *named == whole), Reference::GitHub(link));
    let is_open = repos.is_empty() && !["repo:", "org:"].iter().any(|qualifier| query.contains(qualifier));
    if (is_open || named_at.is_some())
        && services.catalog.locate(&cx.portion(Portion::FirstTry).impatient(), &link).await.is_ok()
    {
        match named_at {
            Some(at) => repos[at] = link,
            None => repos.push(link),
        }
    }
}

fn link_in(site: &Site, query: &str, most_words: usize) -> Option<Link> {
    if query.split_whitespace().nth(most_words + 1).is_some() {
        return None;
    }
    let words = query.split_whitespace().filter(|word| word.len() <= MAX_LINK_BYTES && word.contains("#L"));
    let addresses = words.filter_map(|word| Some(&word[word.rfind("https://").or(word.rfind("http://"))?..]));
    let mut links = addresses.filter_map(|it| site.parse(it.trim_end_matches(|it: char| !it.is_ascii_digit())).ok());
    links.find(|link| matches!(link.target, Target::RefAndPath { lines: Some(_), .. }))
}
