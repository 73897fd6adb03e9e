//! The named stretches of a file: definitions in code, sections in prose.

use std::ops::Range;

use pulldown_cmark::{Event, Parser, Tag};

use crate::syntax::lines::Lines;
use crate::syntax::{Kind, Structure};
use crate::text::language::{Family, Language};
use crate::text::markdown;

/// Deeper units count as part of the one around them.
const MAX_NESTING: usize = 12;
const MAX_HEADING_BYTES: usize = 200;

/// Units come in the order they start, each before those it encloses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Unit {
    pub name: String,
    /// `None` for a section of prose.
    pub kind: Option<Kind>,
    /// Counted from 0, with its leading comments.
    pub lines: Range<usize>,
    /// The line that follows those comments.
    pub named_at: usize,
}

pub fn outline(path: &str, lines: &Lines, structure: &Structure) -> Vec<Unit> {
    match Language::of_path(path) {
        Some(language) if matches!(language.name(), "Markdown" | "MDX") => sections(markdown_headings(lines), lines),
        Some(language) if language.family() == Family::Prose => sections(plain_headings(lines), lines),
        _ => definitions(structure),
    }
}

fn definitions(structure: &Structure) -> Vec<Unit> {
    let definitions = structure.definitions.iter().filter(|it| !it.is_pointer() && !it.is_recovered);
    let units = definitions.map(|it| Unit {
        name: it.name.clone(),
        kind: Some(it.kind),
        lines: it.comment_line as usize - 1..it.end_line as usize,
        named_at: it.start_line as usize - 1,
    });
    units.collect()
}

struct Heading<'a> {
    line: usize,
    level: usize,
    title: &'a str,
}

fn markdown_headings<'a>(lines: &Lines<'a>) -> Vec<Heading<'a>> {
    // The parser's own option for front matter takes quadratic time.
    let is_rule = |number: &usize| lines.get(*number).trim_end() == "---";
    let has_front_matter = lines.count() > 2 && is_rule(&0) && !lines.is_blank(1);
    let front_matter_end = has_front_matter.then(|| (1..lines.count()).find(is_rule)).flatten();
    let start = lines.start(front_matter_end.map_or(0, |number| number + 1));
    let events = markdown::parser(&lines.text[start..]).into_iter().flat_map(Parser::into_offset_iter);
    let mut last_line = None;
    let headings = events.filter_map(|(event, bytes)| {
        let Event::Start(Tag::Heading { level, .. }) = event else { return None };
        // To Markdown alone, a lone `\r` ends a line.
        let line = Some(lines.holding(start + bytes.start)).filter(|line| last_line.replace(*line) != Some(*line))?;
        Some(Heading { line, level: level as usize, title: lines.get(line).trim().trim_matches('#') })
    });
    headings.collect()
}

/// reStructuredText underlines its titles, and ranks the marks as they first appear. AsciiDoc and RDoc write `== Title`.
fn plain_headings<'a>(lines: &Lines<'a>) -> Vec<Heading<'a>> {
    let rule = |number: usize| {
        let line = lines.get(number).trim_end();
        let mark = line.chars().next().filter(|mark| "=-~^\"'`#*+_".contains(*mark))?;
        (line.len() >= 3 && line.chars().all(|other| other == mark)).then_some(mark)
    };
    let (mut headings, mut styles) = (Vec::new(), Vec::new());
    for number in (0..lines.count()).filter(|number| !lines.is_blank(*number) && rule(*number).is_none()) {
        let title = lines.get(number).trim_end();
        let is_overlined = number > 0 && rule(number - 1).is_some();
        let stands_alone = number == 0 || is_overlined || lines.is_blank(number - 1);
        let underline = (number + 1 < lines.count() && stands_alone).then(|| rule(number + 1)).flatten();
        if let Some(mark) = underline.filter(|_| lines.get(number + 1).len() >= title.chars().count()) {
            if !styles.contains(&(mark, is_overlined)) {
                styles.push((mark, is_overlined));
            }
            let level = styles.iter().take_while(|style| **style != (mark, is_overlined)).count();
            headings.push(Heading { line: number - usize::from(is_overlined), level, title });
        } else if let Some((marks, title)) = title.split_once("= ").filter(|it| it.0.bytes().all(|mark| mark == b'=')) {
            headings.push(Heading { line: number, level: marks.len(), title });
        }
    }
    headings
}

fn sections(headings: Vec<Heading>, lines: &Lines) -> Vec<Unit> {
    let mut units: Vec<Unit> = Vec::new();
    let mut open: Vec<(usize, usize)> = Vec::new();
    for Heading { line, level, title } in headings {
        while let Some((index, _)) = open.pop_if(|(_, opened)| *opened >= level.min(MAX_NESTING)) {
            units[index].lines.end = line;
        }
        open.push((units.len(), level));
        let name = title[..title.floor_char_boundary(MAX_HEADING_BYTES)].trim().into();
        units.push(Unit { name, kind: None, lines: line..lines.count(), named_at: line });
    }
    units
}
