//! What is looked for, given a question's words: terms, names of definitions, paths and phrases.

use foldhash::{HashMap, HashSet};

use super::analysis::title;
use super::vocabulary::is_vague;
use super::words::{Word, words};
use crate::text::issue::Part;
use crate::text::language::Language;
use crate::text::terms::{self, is_unspaced};

/// These bound the work of one search.
pub const MAX_TERMS: usize = 96;
const MAX_REPORT_TERMS: usize = 56;
const MAX_SYMBOLS: usize = 24;
const MAX_PATHS: usize = 16;
const MAX_PATH_NAMES: usize = 8;
const MAX_PHRASES: usize = 40;

/// What a word counts for in a report's title, prose, code and output: as a term, as a name and in a path.
const AS_TERM: [f32; 4] = [1.0, 0.35, 0.4, 0.25];
const AS_NAME: [f32; 4] = [1.0, 1.0, 0.7, 0.5];
const AS_PATH: [f32; 4] = [1.0, 1.0, 0.5, 0.2];
/// What a report's term gains for each e-fold of repeats, and for being written as code.
const REPEATS: f32 = 0.4;
const AS_CODE: f32 = 1.3;
/// What a term counts for, where a plain word counts 1.
const VAGUE: f32 = 0.3;
const IDENTIFIER_PART: f32 = 0.7;
const ONE_CHARACTER: f32 = 0.3;
const JOINED_WORDS: f32 = 0.6;
const ABBREVIATION: f32 = 0.08;
/// What the `parser` of `parser: fix a crash` counts for in a path.
const TOPIC: f32 = 2.0;
/// How sure it is that a capitalised word, or any in a report's title, is a name in the code.
const MAY_BE_NAME: f32 = 0.3;
/// A shorter line of code may be the same as one in the repository by chance.
const SHORTEST_COPY: usize = 16;

#[derive(Debug)]
pub struct Term {
    pub text: String,
    pub weight: f32,
    pub in_title: bool,
    /// It is another way to write the question's words, so a chunk loses nothing by lacking it.
    pub is_variant: bool,
    /// What its match in a path counts for, relative to `weight`.
    pub in_path: f32,
    /// The plain word of the title that it is from, in lower case.
    pub word: Option<String>,
}

#[derive(Debug)]
pub struct Symbol {
    pub name: String,
    /// The `Cart` of `Cart.pay`, in lower case.
    pub owner: Option<String>,
    pub certainty: f32,
    pub in_title: bool,
}

/// A file or a module, such as `shop/cart.py` or `shop.cart.pay`, in lower case.
#[derive(Debug)]
pub struct Path {
    /// Never empty.
    pub names: Vec<String>,
    /// A file's, with its dot.
    pub ending: Option<String>,
    pub weight: f32,
}

/// All in ASCII lower case.
#[derive(Debug, Default)]
pub struct Phrases {
    /// Each two neighbouring words with what stands between them, in order.
    pub title: Vec<String>,
    pub message: Vec<String>,
    /// The same of the rest, but only those that say something, and each once.
    pub prose: Vec<String>,
    /// Lines of code, and what stands in backticks, which may have been copied from the repository.
    pub copied: Vec<String>,
}

/// A term's highest weight and its count, in each part.
type InParts = [(f32, f32); 4];

pub fn terms(words: &[Word], is_report: bool) -> Vec<Term> {
    let mut found: HashMap<String, (usize, Term, InParts)> = HashMap::default();
    let mut add = |text: &str, word: &Word, weight: f32, is_variant: bool| {
        let new = Term { text: text.into(), weight: 0.0, in_title: false, is_variant, in_path: 1.0, word: None };
        let order = found.len();
        let (_, term, parts) = found.entry(text.into()).or_insert((order, new, Default::default()));
        let (best, count) = &mut parts[word.part as usize];
        (*best, *count) = (best.max(weight), *count + 1.0);
        term.is_variant &= is_variant;
        term.in_title |= word.part == Part::Title;
        if word.part == Part::Title && !is_variant && !is_vague(&word.lower) {
            term.word = (!word.is_code()).then(|| word.lower.clone());
            term.in_path = if word.is_topic() { TOPIC } else { term.in_path };
        }
    };
    let is_all_filler = words.iter().all(Word::is_filler);
    for word in words.iter().filter(|word| is_all_filler || !word.is_filler()) {
        let weight = match word.is_code() {
            true if is_report => AS_CODE,
            false if is_vague(&word.lower) => VAGUE,
            _ => 1.0,
        };
        for (index, term) in terms::of(word.text).split_terminator(' ').enumerate() {
            let share = match term.starts_with(is_unspaced) {
                true if term.chars().count() == 1 => ONE_CHARACTER,
                false if index > 0 => IDENTIFIER_PART,
                _ => 1.0,
            };
            add(term, word, weight * share, false);
        }
        if word.part == Part::Title && word.lower.is_ascii() && !word.is_code() && !is_vague(&word.lower) {
            for length in (3..=6).filter(|length| length + 3 <= word.lower.len()) {
                add(&word.lower[..length], word, ABBREVIATION, true);
            }
        }
    }
    let may_be_one = |pair: &&[Word]| pair[0].part == Part::Title || pair[0].after.starts_with('-');
    for pair in words.windows(2).filter(may_be_one).take(MAX_TERMS) {
        if matches!(pair[0].gap(&pair[1]), Some(" " | "-" | "." | "/")) && !pair.iter().all(Word::is_filler) {
            add(&terms::whole(&format!("{}{}", pair[0].text, pair[1].text)), &pair[0], JOINED_WORDS, true);
        }
    }
    let repeats = if is_report { REPEATS } else { 0.0 };
    let in_part = |((best, count), share): ((f32, f32), f32)| best * share * (1.0 + repeats * count.max(1.0).ln());
    let weigh = |(order, term, parts): (usize, Term, InParts)| {
        (order, Term { weight: parts.into_iter().zip(AS_TERM).map(in_part).sum(), ..term })
    };
    let mut found: Vec<_> = found.into_values().map(weigh).collect();
    // A long word is likelier to be rare.
    let promise = |term: &Term| (100.0 * term.weight * term.text.len().clamp(3, 10) as f32) as u32;
    found.sort_by_key(|(order, it)| (!it.in_title || it.is_variant, std::cmp::Reverse(promise(it)), *order));
    found.into_iter().map(|(_, term)| term).take(if is_report { MAX_REPORT_TERMS } else { MAX_TERMS }).collect()
}

pub fn symbols(words: &[Word], is_symbol: bool, is_report: bool) -> Vec<Symbol> {
    let mut found: Vec<Symbol> = Vec::new();
    for (index, word) in words.iter().enumerate() {
        let is_owner = words.get(index + 1).is_some_and(|next| next.owner().is_some());
        let in_title = word.part == Part::Title;
        // The `req` of `req.ip` is a variable, and its definition says nothing of `ip`.
        if is_owner && !word.is_capitalised() && !word.is_code() {
            continue;
        }
        let is_subject = is_report && in_title && !word.is_filler() && !is_vague(&word.lower);
        let certainty = if !is_owner && (is_symbol || word.is_code()) {
            1.0
        } else if is_owner || is_subject || word.is_capitalised() {
            MAY_BE_NAME
        } else {
            continue;
        };
        let (certainty, owner) = (certainty * AS_NAME[word.part as usize], word.owner().map(str::to_lowercase));
        if let Some(known) = found.iter_mut().find(|known| known.name == word.text) {
            (known.certainty, known.owner) = (known.certainty.max(certainty), known.owner.take().or(owner));
        } else if found.len() < MAX_TERMS {
            found.push(Symbol { name: word.text.into(), owner, certainty, in_title });
        }
    }
    found.sort_by(|a, b| b.in_title.cmp(&a.in_title).then(b.certainty.total_cmp(&a.certainty)));
    found.truncate(MAX_SYMBOLS);
    found
}

pub fn paths(lines: &[(Part, String)]) -> Vec<Path> {
    let path = |run: &str, weight| {
        let run = run.trim_end_matches(|it: char| !it.is_alphabetic()).replace('\\', "/").to_lowercase();
        let ending = run.rfind('.').filter(|_| Language::of_path(&run).is_some()).map(|at| run[at..].to_owned());
        let (folders, stem) = title(&run);
        let names: Vec<_> = match ending {
            Some(_) => folders.split('/').chain([stem]).collect(),
            None => run.split(['.', '/', ':']).collect(),
        };
        let mut names: Vec<String> = names.into_iter().filter(|it| !it.is_empty()).map(Into::into).collect();
        names.drain(..names.len().saturating_sub(MAX_PATH_NAMES));
        (names.len() + usize::from(ending.is_some()) > 1).then_some(Path { names, ending, weight })
    };
    let in_line = |(part, line): &(Part, String)| {
        let runs = line.split(|it: char| !it.is_alphanumeric() && !"_-./\\:".contains(it));
        let runs = runs.filter(|run| run.contains(['.', '/', ':']));
        runs.filter_map(|run| path(run, AS_PATH[*part as usize])).collect::<Vec<_>>()
    };
    let (mut found, mut seen): (Vec<_>, HashSet<_>) = (lines.iter().flat_map(in_line).collect(), HashSet::default());
    found.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    found.into_iter().filter(|path| seen.insert(path.names.clone())).take(MAX_PATHS).collect()
}

pub fn phrases(lines: &[(Part, String)], all: &[Word], message: Option<&str>) -> Phrases {
    let message = Vec::from_iter(message.map(|message| (Part::Title, message.to_owned())));
    let says_something = |word: &Word| matches!(word.part, Part::Prose | Part::Output) && !word.is_filler();
    let copied = lines.iter().flat_map(|(part, line)| match part {
        Part::Title | Part::Prose => line.split('`').skip(1).step_by(2).collect(),
        Part::Code | Part::Output => {
            vec![line.trim_start_matches(|it: char| it.is_ascii_digit() || " ->+".contains(it))]
        }
    });
    let is_telling = |piece: &&str| {
        let is_option = piece.starts_with("--") && piece.len() > 4;
        is_option || (piece.len() >= SHORTEST_COPY && piece.contains(' ') && !piece.contains("import "))
    };
    let distinct = |phrases: &mut dyn Iterator<Item = String>| {
        let mut seen = HashSet::default();
        phrases.filter(|phrase| seen.insert(phrase.clone())).take(MAX_PHRASES).collect()
    };
    Phrases {
        title: pairs(all, |word| word.part == Part::Title).take(MAX_PHRASES).collect(),
        message: pairs(&words(&message), |_| true).take(MAX_PHRASES).collect(),
        prose: distinct(&mut pairs(all, says_something).filter(|pair| !pair.contains(['/', '\\']))),
        copied: distinct(&mut copied.filter(is_telling).map(str::to_ascii_lowercase)),
    }
}

fn pairs(words: &[Word], counts: impl Fn(&Word) -> bool) -> impl Iterator<Item = String> {
    words.windows(2).filter_map(move |pair| {
        let gap = pair[0].gap(&pair[1]).filter(|gap| gap.len() <= 3 && pair.iter().all(&counts))?;
        Some([pair[0].text, gap, pair[1].text].concat().to_ascii_lowercase())
    })
}
