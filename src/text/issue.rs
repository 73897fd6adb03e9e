//! The parts of a pasted issue, commit message or log. They say more or less about where its subject is in the code.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

/// A text of no more words is one question, however many lines it is on.
const MAX_QUESTION_WORDS: usize = 24;
/// A longer first line is a paragraph, whose first sentence stands for the title.
const MAX_TITLE_WORDS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// Or the whole of a short question.
    Title,
    Prose,
    Code,
    /// What a program printed, traces too.
    Output,
}

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?x-u){source}")).expect("a valid pattern")
}

static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"<!--(?su:.*?)-->"));
/// All of a link but its last part, which may be a name.
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"https?://[!-'*-~]*/"));
static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\#{1,6}\ |\*\*(?u:[^*]{1,40})\*\*:?$)"));
/// A template's headings and boxes, a commit's trailers, and the versions of what is installed.
static BOILERPLATE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[-*]\ \[[\ x]\] | ^([\w-]+-(by|url|id|to)|refs?|fixes|closes|cc):
          | ^[-*|\ ]*[\w.*`/()\[\]-]+(\ [\w*`/()]+){0,3}[*:=@|\ -]+v?\d+\.\d+[\w.+-]*(\ [!-~]+){0,4}$",
    )
});
static PROMPT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(>>>|\.\.\.:?\ |In\ ?\[\d*\]:|\$\ |irb\(|iex[(>])"));
static PRINTED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(Traceback|File\ |Out\ ?\[|E\ \ |\#\d|goroutine\ |thread\ '|panic:|note:\ run|Stack\ trace|During\ handling
            |The\ above\ exception|Caused\ by:|Exception\ in|Unhandled\ exception|PHP\ |(error|warning)(\[\w+\])?:
            |[\w.]*(Error|Exception|Warning):|\d+:\d+|\d{4}-\d\d-\d\d|\[(ERROR|WARN|INFO)|(---\ )?FAIL|={5})
          | \.[a-z]\w*(:|:line\ |\()\d+[:,)\ ] | \.[a-z]\w*(:|:line\ )\d+$",
    )
});

/// Each line with its part. Boilerplate is left out, and so is a line that came before.
pub fn parts(text: &str) -> Vec<(Part, String)> {
    let words = text.split_whitespace().count();
    let is_one_line = !text.trim().contains('\n');
    if is_one_line && words <= MAX_TITLE_WORDS && !text.contains("://") {
        return vec![(Part::Title, text.trim().into())];
    }
    let uncommented = COMMENT.replace_all(text, "");
    let unlinked = LINK.replace_all(&uncommented, " ");
    let (mut reader, mut seen, mut parts) = (Reader::default(), HashSet::new(), Vec::new());
    for line in unlinked.lines().filter(|line| !line.trim().is_empty()) {
        let Some(part) = reader.part(line).filter(|_| seen.insert(line.trim())) else { continue };
        let is_first = parts.is_empty();
        match part {
            Part::Prose | Part::Code if words <= MAX_QUESTION_WORDS => parts.push((Part::Title, line.trim().into())),
            Part::Prose if is_first => {
                let is_long = line.split_whitespace().count() > MAX_TITLE_WORDS;
                let end = [". ", "? ", "! "].iter().filter_map(|mark| line.find(mark)).min().filter(|_| is_long);
                let (title, rest) = line.split_at(end.unwrap_or(line.len()));
                parts.push((Part::Title, title.trim().into()));
                parts.extend((!rest.is_empty()).then(|| (Part::Prose, rest.into())));
            }
            part => parts.push((part, line.trim().into())),
        }
    }
    if parts.is_empty() { vec![(Part::Title, text.trim().into())] } else { parts }
}

#[derive(Default)]
struct Reader {
    has_begun: bool,
    is_fenced: bool,
    /// A prompt or a trace has shown that the lines which follow were printed.
    is_printing: bool,
}

impl Reader {
    fn part(&mut self, line: &str) -> Option<Part> {
        let (trimmed, is_first) = (line.trim(), !std::mem::replace(&mut self.has_begun, true));
        if trimmed.starts_with("```") && trimmed.matches("```").count() == 1 {
            (self.is_fenced, self.is_printing) = (!self.is_fenced, false);
            return None;
        }
        let is_heading = !self.is_fenced && HEADING.is_match(trimmed);
        let is_title = is_first && !(is_heading && trimmed.split_whitespace().count() <= 4);
        let is_set_apart = self.is_fenced || (self.is_printing && line.starts_with(' '));
        if PROMPT.is_match(trimmed) {
            self.is_printing = true;
            Some(Part::Code)
        } else if PRINTED.is_match(trimmed) {
            self.is_printing = true;
            Some(Part::Output)
        } else if is_title {
            Some(Part::Prose)
        } else if is_heading || BOILERPLATE.is_match(trimmed) {
            None
        } else if !is_set_apart && is_prose(line) {
            self.is_printing = false;
            Some(Part::Prose)
        } else {
            Some(if self.is_printing { Part::Output } else { Part::Code })
        }
    }
}

fn is_prose(line: &str) -> bool {
    let is_word = |word: &&str| {
        let word = word.trim_matches(|it: char| "*_\"'(),.:;?!-".contains(it));
        word.starts_with('`') || word.chars().all(|it| it.is_alphabetic() || "'-".contains(it) || !it.is_ascii())
    };
    let is_indented = line.starts_with("    ") || line.starts_with('\t');
    !is_indented && 2 * line.split_whitespace().filter(is_word).count() > line.split_whitespace().count()
}

#[cfg(test)]
mod tests {
    use super::Part::*;
    use super::*;

    #[test]
    fn an_issue_is_told_from_its_template() {
        let issue = "Refunds are paid twice\n<!-- Read the\ndocs first -->\n### Describe the bug\n- [x] I searched\n\
            It began last week, see https://example.test/docs/refund for more.\n```\n>>> refund(order)\n20\n```\n\
            cart = Cart(tax=0)\n**Environment**\n- Python version: 3.12.1\nnumpy==2.0\nRefunds are paid twice";
        let expected = [
            (Title, "Refunds are paid twice"),
            (Prose, "It began last week, see  refund for more."),
            (Code, ">>> refund(order)"),
            (Output, "20"),
            (Code, "cart = Cart(tax=0)"),
        ];
        for copy in [issue.into(), issue.replace('\n', "\r\n")] {
            assert_eq!(parts(&copy), expected.map(|(part, line)| (part, line.to_owned())));
        }
    }

    #[test]
    fn a_short_question_is_all_title() {
        assert_eq!(parts("where is\nrefund(order)"), [(Title, "where is".into()), (Title, "refund(order)".into())]);
    }
}
