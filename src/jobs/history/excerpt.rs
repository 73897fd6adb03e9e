//! The part of a message, a description or an issue that says why.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::{Masked, terms};

const MAX_BYTES: usize = 500;
/// Of a text, after it has been masked. Reasons come early, and logs late.
const MAX_READ_BYTES: usize = 20_000;
/// A shorter rest of a paragraph says nothing.
const MIN_PART_BYTES: usize = 100;

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?imx){source}")).expect("a valid pattern")
}

/// What a template or a tool wrote, and code.
static NOT_PROSE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s:<!--.*?(-->|\z) | <details.*?(</details>|\z) | ```.*?(```|\z)) | !\[[^\]\n]*\]\([^)\n]*\)
        | ^\ *[-*]\ \[[\ x]\].* | ^[a-z-]+-(by|id):\ .* | ^[-=_*]{3,}\r?$
        | ^\W*(close[sd]?|fix(e[sd])?|resolve[sd]?|refs?|see):?\ +\S*[\x23/][0-9]+\W*?$",
    )
});
static HEADING: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(\x23+\ .*|\*\*[^*]+\*\*:?)$"));
static TELLS_WHY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?-u:\b(why|motivation|rationale|reason|problem|background|because|since|so\ that|in\ order|otherwise|avoid
        |prevent|cause[sd]?|due\ to|instead|previously|fail(s|ed)?|crash|br(eak|oke)|wrong|regress|leak))",
    )
});
static TELLS_NOTHING: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"checklist|environment|screenshot|version|how\ .*test|test\ plan|testing|conduct"));

/// The best paragraphs, in their own order. `about` has the terms of the code that is asked about.
pub fn excerpt(text: &str, about: &HashSet<&str>) -> Option<Masked> {
    let text = Masked::new(text).truncated(MAX_READ_BYTES);
    let prose = NOT_PROSE.replace_all(&text, "");
    let (mut paragraphs, mut heading) = (Vec::new(), "");
    let lines = Vec::from_iter(prose.lines().map(str::trim));
    let is_text = |line: &str| !line.is_empty() && !HEADING.is_match(line);
    for lines in lines.chunk_by(|a, b| is_text(a) && is_text(b)) {
        if HEADING.is_match(lines[0]) {
            heading = lines[0];
        } else if is_text(lines[0]) && !TELLS_NOTHING.is_match(heading) {
            let paragraph = lines.join(" ");
            let own = terms::of(&paragraph);
            let shared =
                own.split_whitespace().filter(|it| it.len() > 3 && about.contains(it)).collect::<HashSet<_>>().len();
            let reasons =
                3 * usize::from(TELLS_WHY.is_match(heading)) + 2 * usize::from(TELLS_WHY.is_match(&paragraph));
            paragraphs.push((
                reasons + shared.min(3) + usize::from(paragraphs.is_empty()),
                paragraphs.len(),
                paragraph,
            ));
        }
    }
    paragraphs.sort_by_key(|(score, ..)| Reverse(*score));
    let (mut chosen, mut room) = (Vec::new(), MAX_BYTES);
    for (_, place, mut paragraph) in paragraphs {
        if room < MIN_PART_BYTES {
            break;
        }
        if paragraph.len() > room {
            let end = paragraph.floor_char_boundary(room);
            paragraph = format!("{}…", &paragraph[..paragraph[..end].rfind(' ').unwrap_or(end)]);
            room = 0;
        }
        room = room.saturating_sub(paragraph.len() + 1);
        chosen.push((place, paragraph));
    }
    chosen.sort();
    // Lines that are joined may show a credential that neither did alone.
    let joined = Vec::from_iter(chosen.into_iter().map(|(_, paragraph)| paragraph)).join("\n");
    (!joined.is_empty()).then(|| text.map(|_| joined))
}
