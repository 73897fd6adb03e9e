//! Definitions where no grammar reads the text, found by words and indentation.

use std::ops::Range;

use regex::regex;

use super::definitions::{Found, Kind};
use super::lines::Lines;

/// Deeper definitions count as part of the one around them.
const MAX_NESTING: usize = 12;
const MAX_LINE_BYTES: usize = 300;
const STATEMENTS: [&str; 9] = ["if", "for", "foreach", "while", "switch", "when", "catch", "return", "function"];

/// For parts of a file that its grammar could not read.
pub fn by_keywords(lines: &Lines, parts: &[Range<usize>]) -> Vec<Found> {
    in_parts(lines, parts, keyword)
}

/// What opens at the margin, where the grammar failed. Further in, a statement can have the shape of a definition.
pub fn at_margin(lines: &Lines, parts: &[Range<usize>]) -> Vec<Found> {
    let opening = |line: &str| {
        let found = Some(line).filter(|line| !line.starts_with([' ', '\t'])).and_then(|it| keyword(it).or(shape(it)));
        found.filter(|(name, ..)| !line[name.end..].starts_with("::"))
    };
    in_parts(lines, parts, opening)
}

/// A line with many parts is read once.
fn in_parts(lines: &Lines, parts: &[Range<usize>], opening: fn(&str) -> Option<Opening>) -> Vec<Found> {
    let mut stretches = Vec::from_iter(parts.iter().map(|bytes| lines.covering(bytes)));
    stretches.dedup();
    stretches.into_iter().flat_map(|numbers| by_indentation(lines, numbers, opening)).collect()
}

pub fn by_shapes(lines: &Lines) -> Vec<Found> {
    by_indentation(lines, 0..lines.count(), |line| keyword(line).or_else(|| shape(line)))
}

/// Its name, kind and receiver, in the bytes of a line.
type Opening = (Range<usize>, Kind, Option<Range<usize>>);

pub fn keyword(line: &str) -> Option<Opening> {
    // How most languages open a definition.
    let opening = regex!(
        r"(?x-u)^(?:[a-z@]+(?:\(\w+\))?\ +){0,4}?
        (?:(fn|func|fun|def|defn-?|defp|defmacro|defun|[fF]unction|sub|proc|subroutine|rpc)\ +
            (?:\((?:\w+\ +)?\*?(\w+)\)\ +|<[\w\ ,:]+>\ +)?
          |(?:enum\ )?(?:class|struct|enum|interface|trait|object|protocol|module|defmodule|type|message|contract)\ +)
        (?:(\w+)[.:])*([A-Za-z_]\w*(?:-\w+)*)"
    );
    let indent = line.len() - line.trim_start().len();
    let found = opening.captures(&line[indent..line.floor_char_boundary(indent + MAX_LINE_BYTES)])?;
    let bytes = |group| found.get(group).map(|it| indent + it.start()..indent + it.end());
    let kind = if found.get(1).is_some() { Kind::Function } else { Kind::Class };
    Some((bytes(4)?, kind, bytes(2).or(bytes(3))))
}

fn shape(line: &str) -> Option<Opening> {
    // Where no keyword opens one: `int pay(cart) {` at any depth, and `pay = `, `pay <- ` or `pay :: ` at the margin.
    let opening = regex!(
        r"(?x-u)^\s*(?:[\w<>\[\]?*,]+\ +)*([A-Za-z_][\w-]*)\([\w\s<>\[\]{}?*,.:=&]*\)[\w\s]*\{\s*$
        |^(?:[a-z]+\ +){0,3}([A-Za-z_][\w.]*)(?::\ [\w<>?]+)?\s*(?:=|<-|::)"
    );
    let found = opening.captures(Some(line).filter(|line| line.len() <= MAX_LINE_BYTES)?)?;
    let (name, kind) = found.get(1).map_or((found.get(2), Kind::Constant), |name| (Some(name), Kind::Function));
    name.filter(|name| !STATEMENTS.contains(&name.as_str())).map(|name| (name.range(), kind, None))
}

/// A definition runs for as long as lines are indented further than its first, and takes a closing line.
fn by_indentation(lines: &Lines, numbers: Range<usize>, opening: impl Fn(&str) -> Option<Opening>) -> Vec<Found> {
    let (mut found, mut open) = (Vec::<Found>::new(), Vec::<(usize, usize)>::new());
    for number in numbers.filter(|number| !lines.is_blank(*number)) {
        let (line, indent, bytes) = (lines.get(number), lines.indent(number), lines.bytes(number..number + 1));
        let closes = line[indent..].starts_with(['}', ')', '{']) || line.trim() == "end";
        open.retain(|&(_, opened)| indent > opened || (indent == opened && closes));
        if let Some((name, kind, receiver)) = opening(line).filter(|_| open.len() < MAX_NESTING) {
            let in_file = |it: Range<usize>| bytes.start + it.start..bytes.start + it.end;
            open.push((found.len(), indent));
            let head = bytes.start + indent..bytes.end;
            found.push(Found { receiver: receiver.map(in_file), ..Found::new(in_file(name), kind, head) });
        }
        for &(index, _) in &open {
            found[index].bytes.end = bytes.end;
        }
    }
    found
}
