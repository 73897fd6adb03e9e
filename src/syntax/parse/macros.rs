//! What derails the grammars of C and C++: macros in capitals where the language allows no name, and `#if`.

use std::ops::Range;

use regex::regex;

use crate::syntax::uses::is_letter;

/// How far from a macro its neighbours are looked for.
const MAX_NEIGHBOUR_BYTES: usize = 200;

/// The bytes to hide, in order.
pub fn find(text: &str) -> Vec<Range<usize>> {
    // Comments and strings are matched only to be passed over. One that is never closed matches too, or it would be
    // read again for each name in it.
    let candidate = regex!(
        r#"(?xm) ^[\ \t]*\#(?:\\\r?\n|.)* | //.* | /\*(?s:.*?)(?:\*/|\z) | '\\?"' | "(?:\\.|[^"\\\n])*"?
        | (?-u:\b)(?:_*[A-Z][A-Z0-9_]{2,}|slots|signals)(?-u:\b)"#
    );
    let mut hidden: Vec<Range<usize>> = Vec::new();
    // The code in front of the last thing that was hidden or passed over, and where that ended.
    let mut last = ("", 0);
    for found in candidate.find_iter(text) {
        let Some(gap) = text.get(last.1..found.start()) else { continue };
        let start = text.ceil_char_boundary(found.start().saturating_sub(MAX_NEIGHBOUR_BYTES));
        let before = if gap.trim_ascii().is_empty() { last.0 } else { text[start..found.start()].trim_ascii_end() };
        last = if let Some(bytes) = condition(text, found.range()) {
            hidden.push(bytes.clone());
            (before, bytes.end)
        } else if !found.as_str().starts_with(is_letter) {
            (if found.as_str().starts_with('"') { "\"" } else { before }, found.end())
        } else if let Some(bytes) = hide(text, found.range(), before) {
            hidden.push(bytes.clone());
            (if bytes.start == found.start() { before } else { found.as_str() }, bytes.end)
        } else {
            (found.as_str(), found.end())
        };
    }
    hidden
}

/// A condition may stand anywhere, so the grammar is shown all branches as one text. A second branch that opens or
/// closes the same block as the first is hidden too.
fn condition(text: &str, line: Range<usize>) -> Option<Range<usize>> {
    let directive = text[line.clone()].trim_start().strip_prefix('#')?.trim_start();
    if directive.starts_with("el") {
        let branch = text[line.end..].split_inclusive('\n').take_while(|line| !line.trim_start().starts_with('#'));
        let (bytes, open) = branch.fold((0, 0), |(bytes, open), line| {
            (bytes + line.len(), open + line.matches('{').count() as isize - line.matches('}').count() as isize)
        });
        if open != 0 {
            return Some(line.start..line.end + bytes);
        }
    }
    // A comment may go on past the line.
    let code = text[line.clone()].find("/*").unwrap_or(line.len());
    ["if", "el", "endif"].iter().any(|word| directive.starts_with(word)).then_some(line.start..line.start + code)
}

fn hide(text: &str, name: Range<usize>, before: &str) -> Option<Range<usize>> {
    let near = |from: usize| &text[from..text.floor_char_boundary(from + MAX_NEIGHBOUR_BYTES)];
    let whole = name.start..name.end + arguments(near(name.end))?;
    let after = near(whole.end).trim_ascii_start();
    let (next, rest) = after.split_at(after.find(|it| !is_letter(it)).unwrap_or(after.len()));
    let (rest, previous) = (rest.trim_ascii_start(), &before[before.trim_end_matches(is_letter).len()..]);
    let opens_statement = before.is_empty() || before.ends_with([';', '{', '}', '>', ':']);
    let is_hidden = match (previous, next) {
        // Qt's `public slots:` and `signals:`.
        _ if matches!(&text[name.clone()], "slots" | "signals" | "Q_SLOTS" | "Q_SIGNALS") => {
            let end = whole.end + usize::from(opens_statement);
            return (near(whole.end).starts_with(':') && !after.starts_with("::")).then_some(whole.start..end);
        }
        ("class" | "struct" | "union" | "enum", "final") => false,
        // `class API Till : Device`, and not `struct POINT origin;`.
        ("class" | "struct" | "union" | "enum", _) => {
            !next.is_empty() && !rest.starts_with([';', '=', ',', ')', '[', '('])
        }
        // `int total() const NOEXCEPT {`
        _ if ends_parameters(before) => after.starts_with(['{', ';', '=', ':']) || !next.is_empty(),
        // `API(int) total(`, in which the name can stand for the type.
        _ if whole != name && !next.is_empty() && rest.starts_with('(') && !is_statement(next) => {
            return Some(name.end..whole.end);
        }
        // `Q_OBJECT`, on a line of its own.
        _ if opens_statement && near(whole.end).trim_start_matches([' ', '\r']).starts_with('\n') => {
            let is_type = !next.is_empty() && rest.starts_with('(') && !is_statement(next);
            !is_type && (!next.is_empty() || after.is_empty() || after.starts_with(['#', '/', '}', '~', '[']))
        }
        (_, "" | "const" | "and" | "or") => false,
        // `API int total(`
        _ if rest.starts_with(is_letter) || rest.starts_with(['*', '&', '<']) || rest.starts_with("::") => true,
        // `int WINAPI total(`
        _ => rest.starts_with('(') && (before.ends_with('*') || is_type_name(previous)),
    };
    is_hidden.then_some(whole)
}

/// The length of the arguments that open `text`, if it has any. `None` if they go on for too long.
fn arguments(text: &str) -> Option<usize> {
    let mut depth = 0;
    let closing = text.bytes().position(|byte| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth <= 0
    });
    if text.starts_with('(') { closing.map(|at| at + 1) } else { Some(0) }
}

/// Whether `before` ends with a function's parameters and their qualifiers, and not with a cast or a condition.
fn ends_parameters(before: &str) -> bool {
    let qualifiers = ["override", "noexcept", "const"];
    let before = qualifiers.iter().fold(before, |rest, word| rest.trim_end_matches(word).trim_ascii_end());
    let mut depth = 0;
    let opening = before.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth <= 0
    });
    let Some(front) = opening.filter(|_| before.ends_with(')')).map(|at| &before[..at]) else { return false };
    let name = &front[front.trim_end_matches(is_letter).len()..];
    name.contains(char::is_lowercase) && !is_statement(name)
}

fn is_statement(word: &str) -> bool {
    matches!(word, "if" | "for" | "while" | "switch" | "return" | "else" | "sizeof" | "decltype")
}

fn is_type_name(word: &str) -> bool {
    let is_specifier = matches!(word, "static" | "inline" | "extern" | "const" | "virtual" | "typedef" | "constexpr");
    !word.is_empty() && !is_specifier && !is_statement(word)
}
