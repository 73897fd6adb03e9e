//! Runs of three bytes, by which a grep learns which files can hold a match. Letter case plays no part in them.

use std::cell::RefCell;
use std::collections::BTreeSet;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

use crate::index::engine::Need;

/// A part of a pattern that can match more strings than this is not written out.
const MAX_STRINGS: usize = 16;
/// More from one string would hardly narrow a search further.
const MAX_GRAMS_OF_A_STRING: usize = 24;
/// These keep a query well within what OpenSearch takes.
const MAX_GRAMS: usize = 256;
const MAX_DEPTH: usize = 8;
const ANYTHING: Need = Need::All(Vec::new());

type Strings = BTreeSet<Vec<u8>>;

/// Appends each of the text's once, with a space after it.
pub fn append(text: &str, marks: &mut String) {
    thread_local!(static SEEN: RefCell<Vec<u64>> = RefCell::new(vec![0; 1 << 18]));
    let (text, mut grams) = (folded(text), Vec::new());
    SEEN.with_borrow_mut(|seen| {
        let place = |gram: &[u8]| {
            (usize::from(gram[0]) << 10 | usize::from(gram[1]) << 2 | usize::from(gram[2] >> 6), 1 << (gram[2] % 64))
        };
        for gram in text.split(|byte| *byte == b'\n').flat_map(|line| line.windows(3)) {
            let (word, bit) = place(gram);
            if seen[word] & bit == 0 {
                seen[word] |= bit;
                grams.extend_from_slice(gram);
            }
        }
        grams.chunks(3).for_each(|gram| seen[place(gram).0] = 0);
    });
    // Three bytes are four letters of base64.
    let letters = BASE64_URL_SAFE_NO_PAD.encode(grams);
    (0..letters.len()).step_by(4).for_each(|at| marks.extend([&letters[at..at + 4], " "]));
}

/// What every file with a match has. `None` if that is nothing.
pub fn needed(pattern: &Hir) -> Option<Need> {
    Some(within(need(pattern), MAX_GRAMS, MAX_DEPTH)).filter(|need| *need != ANYTHING)
}

/// To a search that ignores case, the Kelvin sign is a `k` and the long s an `s`.
fn folded(text: &str) -> Vec<u8> {
    let mut bytes = match text.is_ascii() {
        true => text.as_bytes().to_vec(),
        false => text.replace('\u{212a}', "k").replace('\u{17f}', "s").into_bytes(),
    };
    bytes.make_ascii_lowercase();
    bytes
}

fn need(pattern: &Hir) -> Need {
    if let Some(strings) = strings(pattern) {
        return one_of(&strings);
    }
    match pattern.kind() {
        HirKind::Capture(group) => need(&group.sub),
        HirKind::Repetition(times) if times.min > 0 => need(&times.sub),
        HirKind::Alternation(ways) => any(ways.iter().map(need)),
        HirKind::Concat(parts) => {
            // The strings that the parts so far can end in.
            let (mut needs, mut run) = (Vec::new(), Strings::from([Vec::new()]));
            for part in parts {
                let next = strings(part);
                if let Some(longer) = next.as_ref().and_then(|next| joined(&run, next)) {
                    run = longer;
                    continue;
                }
                needs.push(one_of(&run));
                needs.extend(next.is_none().then(|| need(part)));
                let ends = run.iter().map(|string| string[string.len().saturating_sub(2)..].to_vec()).collect();
                run = next.map_or_else(|| [Vec::new()].into(), |next| joined(&ends, &next).unwrap_or(next));
            }
            all(needs.into_iter().chain([one_of(&run)]))
        }
        _ => ANYTHING,
    }
}

/// All that it can match, if that is few.
fn strings(pattern: &Hir) -> Option<Strings> {
    let found: Strings = match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => [Vec::new()].into(),
        HirKind::Literal(literal) => [folded(str::from_utf8(&literal.0).ok()?)].into(),
        HirKind::Class(Class::Bytes(class)) => letters(&class.to_unicode_class()?)?,
        HirKind::Class(Class::Unicode(class)) => letters(class)?,
        HirKind::Capture(group) => strings(&group.sub)?,
        HirKind::Repetition(times) if times.max == Some(1) => {
            strings(&times.sub)?.into_iter().chain([Vec::new()]).collect()
        }
        HirKind::Repetition(_) => return None,
        HirKind::Alternation(ways) => {
            ways.iter().map(strings).collect::<Option<Vec<_>>>()?.into_iter().flatten().collect()
        }
        HirKind::Concat(parts) => {
            parts.iter().try_fold([Vec::new()].into(), |run, part| joined(&run, &strings(part)?))?
        }
    };
    (found.len() <= MAX_STRINGS).then_some(found)
}

fn letters(class: &ClassUnicode) -> Option<Strings> {
    let letters: Vec<_> = class.iter().flat_map(|it| it.start()..=it.end()).take(MAX_STRINGS / 2 + 1).collect();
    (letters.len() <= MAX_STRINGS / 2).then(|| letters.iter().map(|it| folded(&it.to_string())).collect())
}

fn joined(first: &Strings, second: &Strings) -> Option<Strings> {
    let pairs = first.iter().flat_map(|first| second.iter().map(move |second| [&first[..], second].concat()));
    (first.len() * second.len() <= MAX_STRINGS).then(|| pairs.collect())
}

fn one_of(strings: &Strings) -> Need {
    any(strings.iter().map(|string| {
        let grams = string.windows(3).step_by(string.len().div_ceil(MAX_GRAMS_OF_A_STRING).max(1));
        all(grams.filter(|gram| !gram.contains(&b'\n')).map(|gram| Need::Mark(BASE64_URL_SAFE_NO_PAD.encode(gram))))
    }))
}

fn all(needs: impl Iterator<Item = Need>) -> Need {
    let flat = needs.flat_map(|need| if let Need::All(inner) = need { inner } else { vec![need] });
    Need::All(BTreeSet::from_iter(flat).into_iter().collect())
}

fn any(needs: impl Iterator<Item = Need>) -> Need {
    let mut needs = Vec::from_iter(BTreeSet::from_iter(needs));
    if needs.contains(&ANYTHING) {
        return ANYTHING;
    }
    if needs.len() == 1 { needs.remove(0) } else { Need::Any(needs) }
}

/// Asks for less, which can only let more files through.
fn within(need: Need, grams: usize, depth: usize) -> Need {
    match need {
        _ if grams == 0 => ANYTHING,
        Need::Mark(_) | Need::Term(_) => need,
        _ if depth == 0 => ANYTHING,
        Need::Any(needs) => {
            let each = grams / needs.len().max(1);
            any(needs.into_iter().map(|need| within(need, each, depth - 1)))
        }
        Need::All(needs) => {
            let mut left = grams;
            all(needs.into_iter().map(|need| {
                let kept = within(need, left, depth - 1);
                left -= size(&kept);
                kept
            }))
        }
    }
}

fn size(need: &Need) -> usize {
    match need {
        Need::Mark(_) | Need::Term(_) => 1,
        Need::All(needs) | Need::Any(needs) => needs.iter().map(size).sum(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lets_through(pattern: &str, text: &str) -> bool {
        fn holds(need: &Need, marks: &str) -> bool {
            match need {
                Need::Mark(mark) | Need::Term(mark) => marks.split(' ').any(|it| it == mark),
                Need::All(needs) => needs.iter().all(|need| holds(need, marks)),
                Need::Any(needs) => needs.iter().any(|need| holds(need, marks)),
            }
        }
        let (need, mut marks) = (needed(&regex_syntax::parse(pattern).unwrap()), String::new());
        append(text, &mut marks);
        assert!(need.as_ref().is_none_or(|need| size(need) <= MAX_GRAMS), "{pattern}");
        need.is_none_or(|need| holds(&need, &marks))
    }

    #[test]
    fn a_literal_anywhere_in_a_pattern_keeps_other_files_out() {
        let patterns =
            ["settle", r"\bsettle\w+\(", "(?i)SETTLE_KEYS", r"(get|set)tle\d+", "(?i)доставка", "(settle)+|x+pay"];
        for pattern in patterns {
            assert!(!lets_through(pattern, "def ship(keys): # заказ\n"), "{pattern}");
        }
        assert!(lets_through(r"settle|\d", "7") && lets_through("(?i)ask", "a\u{17f}\u{212a}"));
    }

    #[test]
    fn no_file_with_a_match_is_kept_out() {
        let mut random = fastrand::Rng::with_seed(7);
        let pieces = r"ab k Ks é Д [aé] (?i) (ab|sД) (ka) . ? * + {2} | \b [^a] [a&&b] (?-u:[ak])";
        let pieces: Vec<_> = pieces.split(' ').collect();
        let letters = ["ab", "a", "k", "K", "\u{212a}", "s", "\u{17f}", "é", "É", "Д", "д", " "];
        let mut matched = 0;
        for _ in 0..1500 {
            let pattern: String = (0..random.usize(2..7)).map(|_| *random.choice(&pieces).unwrap()).collect();
            let Ok(regex) = regex::Regex::new(&pattern) else { continue };
            let text: String = (0..400).map(|_| random.choice(letters).unwrap()).collect();
            for found in regex.find_iter(&text).take(3) {
                assert!(lets_through(&pattern, found.as_str()), "{pattern} in {}", found.as_str());
                matched += 1;
            }
        }
        assert!(matched > 1000);
    }
}
