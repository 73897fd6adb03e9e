//! The words of a question that may be a project's name, and how well known a repository must be to be what each means.
//!
//! Nearly every word is the name of some repository. So the more ordinary a word is, and the less it stands where a name
//! would, the more stars it takes.

use std::cmp::Reverse;
use std::ops::Range;

use crate::github::{RepoName, Site};
use crate::text::language::Language;
use crate::text::{Masked, terms, tokens};

const MAX_WORDS: usize = 1000;
/// The tokenizer's vocabulary is in order of frequency, and everyday words come before this place.
const EVERYDAY_TOKENS: u32 = 30_000;
/// By [`Rarity`], and then by [`Cue`].
const MIN_STARS: [[u64; 3]; 3] = [[u64::MAX, 30_000, 10_000], [10_000, 3_000, 1_000], [100, 0, 0]];

const BEFORE_A_NAME: [&str; 10] = ["in", "with", "using", "use", "does", "between", "within", "inside", "vs", "versus"];
const OFTEN_BEFORE_A_NAME: [&str; 6] = ["for", "of", "from", "is", "can", "about"];
const AFTER_A_NAME: [&str; 8] = ["vs", "versus", "library", "framework", "package", "crate", "gem", "repo"];
const JOINING: [&str; 5] = ["and", "or", "vs", "versus", "than"];
const PACKAGE_FOLDERS: [&str; 3] = ["site-packages", "dist-packages", "node_modules"];
/// As with a language, a question that names one is seldom about its source.
const PLATFORMS: [&str; 8] = ["linux", "windows", "macos", "ubuntu", "debian", "android", "ios", "github"];

#[derive(Debug, Clone)]
pub struct Name {
    /// `name` or `owner/name`, in lower case.
    pub text: String,
    /// What to take out of the question, for a search inside the project. Empty where the name is a part of some code.
    pub span: Range<usize>,
    /// Of the names of `a and b`, each has the other's.
    pub partners: Vec<String>,
    rarity: Rarity,
    cue: Cue,
}

#[derive(Debug, Clone, Copy)]
enum Rarity {
    Everyday,
    Rare,
    Coined,
}

/// How much its place in the sentence says that it is a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cue {
    None,
    Weak,
    Strong,
}

/// What stands between two spaces.
struct Word<'a> {
    span: Range<usize>,
    /// Without the punctuation around it.
    text: &'a str,
    lower: String,
    after: &'a str,
    is_bracketed: bool,
}

impl Name {
    /// From 0 to 4.
    pub fn likelihood(&self) -> usize {
        self.rarity as usize + self.cue as usize
    }

    pub fn min_stars(&self) -> u64 {
        MIN_STARS[self.rarity as usize][self.cue as usize]
    }

    pub fn is_of(&self, full_name: &str) -> bool {
        let name = full_name.rsplit('/').next().unwrap_or_default();
        [full_name, name].iter().any(|it| it.eq_ignore_ascii_case(&self.text))
    }
}

/// The likeliest first, each once. `telling` are the question's words that are no filler.
pub fn names_in(question: &Masked, telling: &[String], site: &Site) -> Vec<Name> {
    let is_between = |it: char| it.is_whitespace() || terms::is_unspaced(it) || "，。？、：".contains(it);
    let pieces = question.split(is_between).filter(|piece| !piece.is_empty()).take(MAX_WORDS);
    let words = pieces.map(|piece| Word::new(question, piece));
    let words: Vec<_> = words.filter(|word| !question.slice(word.span.clone()).is_redacted()).collect();
    let is_telling = |word: &str| telling.iter().any(|it| it.eq_ignore_ascii_case(word));
    let mut found: Vec<_> = (0..words.len()).map(|at| name_at(&words, at, &is_telling, site)).collect();
    for at in (2..words.len()).filter(|at| JOINING.contains(&&*words[at - 1].lower)) {
        if let [Some(first), _, Some(second)] = &mut found[at - 2..=at] {
            second.cue = second.cue.max(first.cue);
            first.partners.push(second.text.clone());
            second.partners.push(first.text.clone());
        }
    }
    let mut found: Vec<_> = found.into_iter().flatten().collect();
    found.sort_by_key(|name| Reverse(name.likelihood()));
    let mut seen = std::collections::HashSet::new();
    found.retain(|name| seen.insert(name.text.clone()));
    found
}

fn name_at(words: &[Word], at: usize, is_telling: &impl Fn(&str) -> bool, site: &Site) -> Option<Name> {
    let (word, before, next) = (&words[at], at.checked_sub(1).map(|at| &words[at]), words.get(at + 1));
    let name = |text: &str, span, rarity, cue| Name { text: text.to_lowercase(), span, partners: vec![], rarity, cue };
    let in_code = word.span.start..word.span.start;
    if word.text.contains(['/', '\\']) {
        let mut folders = word.text.split(['/', '\\']).skip_while(|folder| !PACKAGE_FOLDERS.contains(folder));
        if let Some(package) = folders.nth(1).filter(|it| is_well_formed(it)) {
            return Some(name(package, in_code, rarity(package), Cue::Strong));
        }
        let repo = site.parse(word.text).ok()?.repo;
        let is_bare = repo.as_str() == word.lower;
        let (span, cue) = if is_bare { (word.span.clone(), Cue::Weak) } else { (in_code, Cue::Strong) };
        let is_prose = is_bare && !word.text.split('/').flat_map(terms::words).any(|(_, it)| is_telling(it));
        return (!is_prose).then(|| name(repo.as_str(), span, Rarity::Coined, cue));
    }

    let is_script = word.lower.ends_with(".js");
    let text = if is_script { word.text } else { word.text.split(['.', ':', '(', '=', '@']).next()? };
    let lower = text.to_lowercase();
    if !is_well_formed(text) || Language::named(text).is_some() || PLATFORMS.contains(&&*lower) {
        return None;
    }
    let follows = |list: &[&str]| before.is_some_and(|it| it.after.is_empty() && list.contains(&&*it.lower));
    let precedes = |list: &[&str]| word.after.is_empty() && next.is_some_and(|it| list.contains(&&*it.lower));
    let rarity = rarity(text);
    if follows(&["import", "install"]) || (follows(&["from"]) && precedes(&["import"])) {
        return Some(name(text, in_code, rarity, Cue::Strong));
    }
    if !terms::words(text).any(|(_, it)| is_telling(it)) && matches!(rarity, Rarity::Everyday) {
        return None;
    }
    if text != word.text {
        // The `session` of `session.get` is a variable, and the `aiohttp` of `aiohttp.request` is not.
        let cue = if matches!(rarity, Rarity::Everyday) { Cue::None } else { Cue::Weak };
        return Some(name(text, in_code, rarity, cue));
    }

    let has_version = next.is_some_and(|it| it.text.trim_start_matches('v').starts_with(char::is_numeric));
    let ends_phrase = !word.after.is_empty() || has_version || next.is_none_or(|it| !is_telling(it.text));
    let is_label = before.is_none() && word.after.starts_with([':', ',']);
    let is_capitalised = text.starts_with(char::is_uppercase) && terms::parts(text).len() == 1;
    let is_owner = word.after.starts_with(['\'', '’']) && word.after.ends_with('s');
    let is_led = follows(&BEFORE_A_NAME);
    let is_strong = (is_led && (ends_phrase || follows(&["does"])))
        || is_label
        || is_owner
        || precedes(&AFTER_A_NAME)
        || (word.is_bracketed && (before.is_none() || next.is_none()));
    let is_weak = is_led || follows(&OFTEN_BEFORE_A_NAME) || is_capitalised || before.is_none() || next.is_none();
    let cue = if is_strong {
        Cue::Strong
    } else if is_weak {
        Cue::Weak
    } else {
        Cue::None
    };
    let start = before.filter(|_| follows(&["in", "with", "using"])).unwrap_or(word).span.start;
    Some(name(text, start..word.span.end, rarity, cue))
}

fn is_well_formed(name: &str) -> bool {
    name.len() > 1 && name.starts_with(|it: char| it.is_ascii_alphabetic()) && RepoName::new("o", name).is_some()
}

fn rarity(name: &str) -> Rarity {
    let lower = name.to_lowercase();
    // `read-only`, `ClientSession` and `unclosed` take several tokens too, but nobody made them up as names.
    let is_derived = name.contains('-')
        || terms::parts(name).len() > 1
        || ["ing", "ed", "ion", "ions", "ly", "able"].iter().any(|ending| lower.ends_with(ending));
    match tokens::place_of_word(&lower) {
        Some(..EVERYDAY_TOKENS) => Rarity::Everyday,
        None if !is_derived => Rarity::Coined,
        _ => Rarity::Rare,
    }
}

impl<'a> Word<'a> {
    /// `piece` is a slice of `question`.
    fn new(question: &str, piece: &'a str) -> Self {
        let start = piece.as_ptr().addr() - question.as_ptr().addr();
        let opened = piece.trim_start_matches(|it: char| !it.is_alphanumeric());
        let text = opened.trim_end_matches(|it: char| !it.is_alphanumeric());
        let text = ["'s", "’s"].iter().find_map(|ending| text.strip_suffix(ending)).unwrap_or(text);
        let (after, is_bracketed) = (&opened[text.len()..], piece.starts_with(['(', '[']));
        let is_bracketed = is_bracketed && after.starts_with([')', ']']);
        Self { span: start..start + piece.len(), text, lower: text.to_lowercase(), after, is_bracketed }
    }
}
