//! Text that reads the same and is written differently: accents apart from their letters, no-break and invisible
//! characters, curly quotes, full-width letters and ligatures. Editors, chats and web pages bring these in.

use std::borrow::Cow;
use std::collections::BTreeSet;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

/// The one form in which text is compared. What is shown or cited never goes through it.
pub fn plain(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let straighten = |character| match character {
        '\u{2018}'..='\u{201b}' | '\u{2bc}' => '\'',
        '\u{201c}'..='\u{201f}' => '"',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other => other,
    };
    let mut plain = String::with_capacity(text.len());
    // Normalising is slow, and in most files only a few lines need it.
    for line in text.split_inclusive('\n') {
        if line.is_ascii() {
            plain.push_str(line);
        } else {
            plain.extend(line.chars().filter(|character| !is_invisible(*character)).nfkc().map(straighten));
        }
    }
    plain.into()
}

/// Soft hyphens, zero-width spaces and joiners, marks of direction, variation selectors and the byte-order mark.
pub fn is_invisible(character: char) -> bool {
    matches!(u32::from(character),
        0xAD | 0x34F | 0x61C | 0x180E | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x2069 | 0xFE00..=0xFE0F | 0xFEFF)
}

/// Whether it is part of the character before it.
pub(super) fn is_attached(character: char) -> bool {
    !character.is_ascii() && (is_combining_mark(character) || is_invisible(character))
}

/// What a search for `literal` should match: itself, with its accents joined or apart, and as it would have been typed.
///
/// ASCII matches only itself, as in any grep. So does a text with no letter or digit, which is how one looks for a
/// stray no-break space or a `™`.
pub fn spellings(literal: &str) -> Vec<String> {
    let typed = plain(literal);
    if !literal.contains(char::is_alphanumeric) || !typed.contains(char::is_alphanumeric) {
        return vec![literal.into()];
    }
    let forms =
        [literal, &typed].into_iter().flat_map(|form| [form.into(), form.nfc().collect(), form.nfd().collect()]);
    BTreeSet::from_iter(forms).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASTED: [(&str, &str); 7] = [
        ("re\u{301}sume\u{301}", "résumé"),
        ("\u{1112}\u{1161}\u{11ab}", "한"),
        ("rate\u{a0}limit(", "rate limit("),
        ("\u{feff}load\u{200b}Con\u{ad}fig", "loadConfig"),
        ("“don’t” re\u{2011}run", "\"don't\" re-run"),
        ("ｕｒｌ＿ｆｏｒ（）", "url_for()"),
        ("conﬁg", "config"),
    ];

    fn finds(literal: &str, line: &str) -> bool {
        spellings(literal).iter().any(|spelling| line.contains(spelling))
    }

    #[test]
    fn pasted_text_is_the_same_as_typed_text_and_finds_it() {
        for (pasted, typed) in PASTED {
            assert_eq!(plain(pasted), typed);
            assert!(finds(pasted, typed) && finds(pasted, pasted), "{pasted}");
        }
        assert!(finds("résumé", PASTED[0].0) && finds("한", PASTED[1].0));
    }

    #[test]
    fn a_pattern_finds_nothing_that_reads_differently() {
        for (literal, line) in
            [("résumé", "resume"), ("é.", "éa"), ("\u{a0}", "a b"), ("\u{200b}", "a"), ("™", "HTML"), ("'a'", "‘a’")]
        {
            assert!(!finds(literal, line), "{literal}");
        }
    }
}
