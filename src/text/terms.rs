//! The terms under which text is indexed and searched. Files and questions go through the same steps.

use std::cell::RefCell;
use std::collections::BTreeSet;

use foldhash::HashMap;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::forms::{is_attached, plain};

/// Longer words are hashes or encoded data.
const MAX_WORD_BYTES: usize = 80;
/// Stemming is slow and words repeat, so this many are remembered.
const REMEMBERED_WORDS: usize = 20_000;
/// The usual endings of nouns, adjectives and verbs in the Germanic, Romance and Slavic languages and in Turkish.
const ENDINGS: &str = "a e i o u y n t x é ée ę ą ů en er es em et ar or ir as os ão ões al aux ais ado ada ido ida \
    ern erna arna ene ia ie iu om ów ach ami ou ek ky ler lar leri ları";
/// Those that Russian's stemmer leaves on Ukrainian, Bulgarian and Serbian words.
const CYRILLIC_ENDINGS: &str = "а и і ї у я ь ів ою ення ень та те то ът ите ата";
/// Longest first, without accents, and with `σ` for `ς`.
const GREEK_ENDINGS: &str = "ματων ματοσ ματα ουμε ουνε ομαι εται ιουσ ουσ ουν εισ εων εωσ ετε ιων ιεσ ιασ ιου οσ ου οι ων \
    ασ εσ ησ ει ια ιο μα α ε η ι ο ω";
const SHORTEST_GREEK_STEM: usize = 3;
const SHORTEST_STEM: usize = 5;

/// The terms of each word.
type Known = HashMap<Box<str>, Box<str>>;

/// Chinese, Japanese, Korean, Thai, Lao, Burmese and Khmer, where spaces do not tell where a term ends.
pub fn is_unspaced(character: char) -> bool {
    matches!(u32::from(character),
        0xE00..=0xEFF | 0x1000..=0x109F | 0x1780..=0x17FF
        | 0x1100..=0x11FF | 0x3005 | 0x3041..=0x30FA | 0x30FC..=0x30FF | 0x3130..=0x318F | 0x3400..=0x9FFF
        | 0xAC00..=0xD7AF | 0xF900..=0xFAFF | 0xFF66..=0xFF9F | 0x20000..=0x323AF)
}

/// Runs of letters with their accents, digits and `_`, each with its offset. A run of an unspaced script is one word.
pub fn words(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = past_ascii(text, end, false);
        let start = start + text[start..].find(is_word)?;
        let in_unspaced = text[start..].starts_with(is_unspaced);
        let is_past = |next| (!is_word(next) || is_unspaced(next) != in_unspaced) && !is_attached(next);
        end = past_ascii(text, start, true);
        end += text[end..].find(is_past).unwrap_or(text.len() - end);
        Some((start, &text[start..end]))
    })
}

/// The end of the ASCII from `start` on that is all inside a word, or all outside. Bytes are quicker than characters.
fn past_ascii(text: &str, start: usize, in_word: bool) -> usize {
    let is_alike = |byte: &&u8| byte.is_ascii() && (byte.is_ascii_alphanumeric() || **byte == b'_') == in_word;
    start + text.as_bytes()[start..].iter().take_while(is_alike).count()
}

/// The parts of an identifier: `parseHTTPHeader_v2` has `parse`, `HTTP`, `Header` and `v2`.
pub fn parts(word: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for piece in word.split('_').filter(|piece| !piece.is_empty()) {
        let (mut start, mut previous) = (0, '_');
        for (at, character) in piece.char_indices() {
            let rest = &piece[at + character.len_utf8()..];
            // The `s` of `URLs` is a plural, not the start of a word.
            let ends_acronym = rest.starts_with(char::is_lowercase) && rest != "s";
            if at > 0 && character.is_uppercase() && (!previous.is_uppercase() || ends_acronym) {
                found.push(&piece[start..at]);
                start = at;
            }
            previous = character;
        }
        found.push(&piece[start..]);
    }
    found
}

/// The term for a word taken whole, which is the same for `url_for`, `urlFor` and `URLFor`.
pub fn whole(word: &str) -> String {
    // In lower case, Turkish `İ` keeps its dot as a mark.
    let word = plain(word).replace('_', "").replace('İ', "i").to_lowercase();
    let (language, word) = match word.chars().next_back().map_or(0, u32::from) {
        0x370..=0x3FF => return greek_stem(&word),
        0x400..=0x4FF => (Algorithm::Russian, word.replace('ё', "е")),
        0x600..=0x6FF => (Algorithm::Arabic, word),
        0xB80..=0xBFF => (Algorithm::Tamil, word),
        _ => (Algorithm::English, word),
    };
    Stemmer::create(language).stem(&word).into_owned()
}

/// Snowball's Greek stemmer panics on some words.
fn greek_stem(word: &str) -> String {
    let bare = word.nfd().filter(|it| !is_combining_mark(*it)).collect::<String>().replace('ς', "σ");
    let mut stems = GREEK_ENDINGS.split(' ').filter_map(|ending| bare.strip_suffix(ending));
    stems.find(|stem| stem.chars().count() >= SHORTEST_GREEK_STEM).unwrap_or(&bare).into()
}

/// The terms of a word in lower case with other endings. Its letters do not tell which language it is in, so it cannot be
/// stemmed in that language when it is indexed.
pub fn with_other_endings(word: &str) -> BTreeSet<String> {
    let endings = if word.contains(|it| ('\u{400}'..='\u{4ff}').contains(&it)) { CYRILLIC_ENDINGS } else { ENDINGS };
    let endings = || endings.split(' ').chain([""]);
    let stems = endings().filter_map(|ending| word.strip_suffix(ending));
    let stems = stems.filter(|stem| stem.chars().count() >= SHORTEST_STEM);
    stems.flat_map(|stem| endings().map(move |ending| whole(&format!("{stem}{ending}")))).collect()
}

/// Appends the terms of `text` to `terms`, each followed by a space. An identifier gives itself and then its parts.
pub fn append(text: &str, terms: &mut String) {
    thread_local!(static KNOWN: RefCell<Known> = RefCell::default());
    for (_, word) in words(&plain(text)) {
        if word.starts_with(is_unspaced) {
            append_unspaced(word, terms);
        } else if word.len() <= MAX_WORD_BYTES {
            KNOWN.with_borrow_mut(|known| append_word(word, known, terms));
        }
    }
}

/// The terms of `text`, each followed by a space.
pub fn of(text: &str) -> String {
    let mut terms = String::new();
    append(text, &mut terms);
    terms
}

fn append_word(word: &str, known: &mut Known, terms: &mut String) {
    if let Some(remembered) = known.get(word) {
        return terms.push_str(remembered);
    }
    let (start, parts) = (terms.len(), parts(word));
    if !parts.is_empty() {
        terms.extend([&whole(word), " "]);
    }
    if parts.len() > 1 {
        parts.into_iter().for_each(|part| append_word(part, known, terms));
    }
    if known.len() >= REMEMBERED_WORDS {
        known.clear();
    }
    known.insert(word.into(), terms[start..].into());
}

/// Each character and each pair of neighbours, which finds words of any length with no dictionary.
fn append_unspaced(run: &str, terms: &mut String) {
    let mut previous = None;
    for character in run.chars() {
        if let Some(previous) = previous.replace(character) {
            terms.extend([previous, character, ' ']);
        }
        terms.extend([character, ' ']);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_give_their_whole_and_their_parts() {
        assert_eq!(parts("parseHTTPHeader_v2"), ["parse", "HTTP", "Header", "v2"]);
        assert_eq!(of("__retryRequests(URLs)"), "retryrequest retri request url ");
        assert_eq!(of("retry_request"), of("RetryRequests"));
    }

    #[test]
    fn unspaced_scripts_give_characters_and_pairs() {
        assert!(of("คำนวณค่าจัดส่งสินค้า").contains(of("จัดส่ง").split_once(' ').unwrap().1));
        assert_eq!(of("用json请求。"), "用 json 请 请求 求 ");
    }

    #[test]
    fn greek_words_are_alike_in_every_case_and_number() {
        for forms in ["παραγγελία παραγγελίες ΠΑΡΑΓΓΕΛΙΩΝ", "χρέωση χρεώσεις", "όνομα ονόματα", "ισάισά ισαισα"]
        {
            assert_eq!(forms.split(' ').map(of).collect::<BTreeSet<_>>().len(), 1, "{forms}");
        }
    }

    #[test]
    fn every_word_of_every_script_has_a_term() {
        let mut random = fastrand::Rng::with_seed(1);
        for letters in ["αετοισνμά", "аеиоыяйвнс", "اأإلوفبتنهة", "கஙதநனரளிு்", "aeiysdngé"]
        {
            let letters: Vec<_> = letters.chars().collect();
            for _ in 0..2000 {
                let rest = (0..random.usize(..10)).map(|_| letters[random.usize(..letters.len())]);
                let word: String = rest.chain([letters[0]]).collect();
                assert!(of(&word).ends_with(' '), "{word}");
            }
        }
    }

    #[test]
    fn other_languages_lose_their_endings() {
        for (one, other) in [
            ("доставки заказа", "доставка заказов"),
            ("πελάτης", "πελάτες"),
            ("الكتاب", "كتاب"),
            ("İstanbul", "istanbul"),
        ] {
            assert_eq!(of(one), of(other));
        }
        for (asked, written) in [("bestellung", "Bestellungen"), ("ordini", "ordine"), ("zamówienia", "zamówienie")] {
            assert!(with_other_endings(asked).contains(&whole(written)), "{asked}");
        }
    }
}
