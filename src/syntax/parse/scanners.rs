//! Keeps from the grammars' scanners, which are written in C, the text that would end the process or never end.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use regex::regex;

use super::without;
use crate::syntax::lines::Lines;

/// Python's scanner overruns its buffer at 384 levels of indentation, so these two add up to less.
const DEEP_COLUMNS: usize = 250;
const MAX_DEEP_LINES: usize = 128;
/// Few lines of a text are only one of these.
const HEREDOC_LETTERS: &str = "QZJWKVHUGY";

/// Every byte keeps its place. `None` if the text cannot be parsed safely.
pub fn made_safe<'a>(grammar: &str, text: &'a str) -> Option<Cow<'a, str>> {
    match grammar {
        "Kotlin" => Some(without(text, unended_annotations(text), '_')),
        "Python" if is_indented_too_deeply(text) => None,
        "Ruby" => Some(with_short_heredoc_words(text)),
        "Shell" => Some(without(text, wide_characters_in_ranges(text), '_')),
        _ => Some(text.into()),
    }
}

/// Kotlin's scanner looks for the end of an annotation past the end of the text, for ever.
fn unended_annotations(text: &str) -> Vec<Range<usize>> {
    let last_line = text.rfind('\n').unwrap_or(0);
    let unended = regex!(r"@(?:[^ \t\r\n(]|\([^)\n]*\))*(?:\([^)\n]*)?\z").find_at(text, last_line);
    let start = unended.map_or(text.len(), |found| found.start());
    text[start..].match_indices('@').map(|(at, _)| start + at..start + at + 1).collect()
}

/// A tab is eight columns, and a backslash carries them on to the next line.
fn is_indented_too_deeply(text: &str) -> bool {
    let runs = regex!(r"(?:[ \t]|\\\r?\n){30,}").find_iter(text).map(|run| run.as_str());
    runs.filter(|run| run.len() + 7 * run.matches('\t').count() > DEEP_COLUMNS).nth(MAX_DEEP_LINES).is_some()
}

/// Ruby's scanner aborts at a heredoc's word of 256 bytes, and when its state has exactly 1,025. That is 2 bytes, 5 for
/// each open string, and 4 and the word for each open heredoc. With words of one letter, it cannot be.
fn with_short_heredoc_words(text: &str) -> Cow<'_, str> {
    let opener = regex!(r#"<<[-~]?(?:([[:word:][^\x00-\x7F]]+)|"([^"\n<]+)"|'([^'\n<]+)'|`([^`\n<]+)`|["'`])"#);
    if !opener.is_match(text) {
        return text.into();
    }
    let lines = Lines::new(text);
    let code_starts = Vec::from_iter((0..lines.count()).map(|number| lines.start(number) + lines.indent(number)));
    let mut numbers = HashMap::<_, Vec<_>>::default();
    (0..lines.count()).for_each(|number| numbers.entry(lines.get(number).trim()).or_default().push(number));
    let (mut shown, mut letters, mut opened) = (text.to_owned(), HashMap::default(), HashMap::default());
    let mut put = |bytes: Range<usize>, short: &str| {
        shown.replace_range(bytes.clone(), &format!("{short}{}", " ".repeat(bytes.len() - short.len())))
    };
    for found in opener.captures_iter(text) {
        let (whole, word) = (found.get_match(), found.iter().skip(1).flatten().next());
        let line = lines.holding(whole.start());
        let last_line = word.filter(|_| !text[code_starts[line]..].starts_with("# ")).and_then(|word| {
            // Those that one line opens with the same word end in turn.
            let earlier = *opened.entry((line, word.as_str())).and_modify(|count| *count += 1).or_insert(0);
            let all = numbers.get(word.as_str())?;
            all.get(all.partition_point(|number| *number <= line) + earlier).copied()
        });
        match (word, last_line) {
            (Some(word), Some(last)) => {
                let next = letters.len() % HEREDOC_LETTERS.len();
                let letter = *letters.entry(word.as_str()).or_insert(&HEREDOC_LETTERS[next..=next]);
                put(word.start()..whole.end(), &[letter, &text[word.end()..whole.end()]].concat());
                put(code_starts[last]..code_starts[last] + word.len(), letter);
            }
            // No line ends it, so it is taken for an operator, as in `class <<self` and `log <<"done"`.
            (Some(word), _) if word.end() == whole.end() => put(word.range(), "_"),
            _ => put(whole.start() + 1..whole.start() + 2, ""),
        }
    }
    shown.into()
}

/// Bash's scanner asks C's `isdigit` about what may continue `{1..9}`. Past a byte, that reads outside its table.
fn wide_characters_in_ranges(text: &str) -> Vec<Range<usize>> {
    let ranges = regex!(r"\{[0-9.]*([^\x00-\xFF])").captures_iter(text);
    ranges.filter_map(|found| Some(found.get(1)?.range())).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::syntax::any_text::seeded;
    use crate::syntax::{Structure, definitions};

    #[test]
    fn what_would_stop_a_scanner_leaves_the_definitions_before_it() {
        let (kotlin, ruby, shell) = ("fun go() {}\n", "def go\nend\n", "go() { :; }\n");
        for (path, start, rest) in [
            ("a.kt", kotlin, "class A\n@B".into()),
            ("a.kt", kotlin, "class A {\n val x = 1\n @B(c, @d e".into()),
            // The budget runs out while the scanner is in an annotation.
            ("a.kt", kotlin, format!("val x = 1\n{}\n", format!("@{}", "B".repeat(999)).repeat(900))),
            ("a.rb", ruby, format!("x = <<{0}\ntext\n{0}\n", "A".repeat(300))),
            ("a.rb", ruby, format!("x = <<~\"A\n{}", "text\n".repeat(100))),
            ("a.rb", ruby, format!("f({}<<ABCD)\nA\nABCD\n", "<<A, ".repeat(203))),
            ("a.rb", ruby, format!("x = {}<<ABCD\nABCD\n", "\"#{".repeat(203))),
            ("a.py", "def go(): pass\n", (0..520).map(|depth| format!("{}if 'a':\n", " ".repeat(depth))).collect()),
            ("a.sh", shell, "echo {§} {1§} {1..§} {1..2§}\n".replace('§', "\u{10fffd}")),
        ] {
            assert_eq!(Structure::of(path, &format!("{start}{rest}"), true).definitions[0].name, "go", "{rest}");
        }
    }

    #[test]
    fn heredocs_and_operators_are_read_as_ruby_reads_them() {
        let text = "class <<self\n  OPS = ['<<', '>>']\n  def a\n    f(<<~RUBY, <<-'é b')\n      x = <<~SQL\n      SQL\n      \
            def not_this; end\n    RUBY\n      def nor_this; end\n    é b\n    log <<\"done\"\n  end\n\n  def b; end\nend\n";
        for text in [text.into(), text.replace('\n', "\r\n")] {
            assert!(!crate::syntax::parse("a.rb", &text).unwrap().root_node().has_error());
            let found = definitions("a.rb", &text);
            let lines = Vec::from_iter(found.iter().map(|it| (&*it.name, it.end_line)));
            assert!(lines.ends_with(&[("a", 12), ("b", 14)]), "{lines:?}");
        }
    }

    #[test]
    fn a_heredoc_named_end_closes_nothing_else() {
        let text =
            "class A\n  # As <<-end does.\n  def a\n    x = <<-end\n    text\n    end\n  end\n  def b\n  end\nend\n";
        let found = definitions("a.rb", text);
        assert_eq!(Vec::from_iter(found.iter().map(|it| (&*it.name, it.end_line))), [("A", 10), ("a", 7), ("b", 9)]);
    }

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn no_heredocs_word_is_longer_than_a_letter(text in "(<<|<<~|<|\"|'|`|AB|é|\n|\nAB\n|\r| ){0,16}") {
            let shown = with_short_heredoc_words(&text);
            prop_assert_eq!(shown.len(), text.len());
            let long = regex!(r#"(?s)<<[-~]?(?:\w\w|é|"[^"]{2}|'[^']{2}|`[^`]{2})"#);
            prop_assert!(!long.is_match(&shown), "{:?}", shown);
        }
    }
}
