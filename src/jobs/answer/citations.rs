//! Finds the citations in an answer. The text is never changed, since numbers in brackets may be the answer itself.

use std::sync::LazyLock;

use regex::Regex;

/// One or more of `[1]`, `[1, 2]` and `[2-4]`.
static MARKERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"(\[[0-9][0-9, –-]{0,50}\])+"));
static SPACED: LazyLock<Regex> = LazyLock::new(|| pattern(r"[^\s=] \[[1-9][0-9]?\]"));
static END_OF_CLAUSE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^([.,;:!?]+(\s|$)| *(\r?\n|$))"));

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// The numbers of the contexts that are cited, in the order they first appear.
pub fn cited(answer: &str, contexts: usize) -> Vec<usize> {
    let (prose, mut cited) = (without_code(answer), Vec::new());
    let is_spaced = SPACED.is_match(&prose);
    for found in MARKERS.find_iter(&prose) {
        // Straight after a name, `[1]` is an index. But some models put no space before any citation.
        let follows_name = prose[..found.start()].ends_with(|c: char| c.is_ascii_alphanumeric() || "_])".contains(c));
        if follows_name && (is_spaced || !END_OF_CLAUSE.is_match(&prose[found.end()..])) {
            continue;
        }
        for number in found.as_str().split(['[', ']']).filter_map(|list| numbers(list, contexts)).flatten() {
            if !cited.contains(&number) {
                cited.push(number);
            }
        }
    }
    cited
}

/// `None` unless each is the number of a context: any other list is data.
fn numbers(list: &str, contexts: usize) -> Option<Vec<usize>> {
    let number = |digits: &str| digits.trim().parse::<usize>().ok().filter(|number| (1..=contexts).contains(number));
    let mut numbers = Vec::new();
    for item in list.split(',') {
        let (first, last) = item.split_once(['-', '–']).unwrap_or((item, item));
        numbers.extend(number(first)?..=number(last)?);
    }
    Some(numbers)
}

/// As in Markdown, code ends at as many backticks as began it. A stray one is forgotten at the end of its line.
fn without_code(answer: &str) -> String {
    let (mut ticks, mut opened_by) = (0, 0);
    let is_kept = |&character: &char| {
        if character == '`' {
            ticks += 1;
            return true;
        }
        if opened_by == 0 || opened_by == ticks {
            opened_by = ticks - opened_by;
        }
        ticks = 0;
        if character == '\n' && opened_by < 3 {
            opened_by = 0;
        }
        opened_by == 0
    };
    answer.chars().filter(is_kept).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_contexts_that_were_sent_are_cited() {
        for (answer, numbers) in [
            ("It is so [2][1], twice [2].", &[2, 1][..]),
            ("Made up [9]. Late [8][3]", &[3]),
            ("Delays are [100, 200, 400] ms, or [1, 60] s, in [0] or [2024].", &[]),
            ("It reads the map[1]. So does `get`[3] here[2]", &[1, 3, 2]),
            ("It is so [2], for args[1].", &[2]),
            ("It reads the map[1]. It ends with `return [2]`.", &[1]),
            ("See [2-4], [1–2, 4] and [3-900].", &[2, 3, 4, 1]),
            ("Use `a [3]`, argv[3] or f(x)[2].y:\n```\nb = [3]\n```\nA stray ` here\n是[1] [", &[1]),
        ] {
            assert_eq!(cited(answer, 4), numbers, "{answer}");
        }
    }
}
