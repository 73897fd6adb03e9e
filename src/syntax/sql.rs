//! SQL's definitions, comments and strings. They are read from its tokens, which the dialects share. No one grammar
//! reads their statements, least of all their procedures.

use regex::{Captures, regex};

use super::definitions::{Found, Kind};

const MAX_PARAMETER_BYTES: usize = 4000;

/// With the bytes at which comments and strings start and end.
pub fn read(text: &str) -> (Vec<Found>, Vec<u32>) {
    let tokens = regex!(
        r#"(?xism)
        (?<prose> --[^\n]* | /\*.*?(?:\*/|\z) | '(?:[^'\\]|\\[^']|\\'\w|\\)*(?:'|\z) | ^\#\ [^\n]* )
      | (?<quote> \$\w*\$ )
      | (?<end> ; | ^(?:go|/)[\ \r]*$ )
      | (?-u:\b)create\s+(?:[\w=@`%]+\s+){0,4}?
        (?<what> table|view|type|domain|function|procedure|proc|aggregate|macro|schema|package|index|trigger|sequence )\s+
        (?:body\s+|concurrently\s+)?(?:if\s+not\s+exists\s+)?
        (?:["`\[@]?(?<schema>\w+)["`\]@]?\.){0,2}["`\[]?(?<name>\w+)["`\]]?"#
    );
    let (mut found, mut edges) = (Vec::<Found>::new(), Vec::new());
    // The statement that has not ended, and the quote that opened its body.
    let (mut is_open, mut quote) = (false, None);
    for token in tokens.find_iter(text) {
        match token.as_str().as_bytes() {
            [b'-' | b'\'' | b'#', ..] | [b'/', b'*', ..] => edges.extend([token.start() as u32, token.end() as u32]),
            [b'$', ..] if quote == Some(token.as_str()) => quote = None,
            [b'$', ..] => quote = quote.or(Some(token.as_str()).filter(|_| opens_body(&text[..token.start()]))),
            _ if quote.is_some() => {}
            [b'c' | b'C', ..] => {
                let created = tokens.captures_at(text, token.start()).and_then(|it| definition(text, &it));
                is_open = created.is_some();
                found.extend(created);
            }
            end => {
                let Some(last) = found.last_mut().filter(|_| is_open) else { continue };
                // Without quotes, a body's statements end as the whole does, but are indented.
                let statement = &text[last.bytes.end.min(token.start())..token.start()];
                let is_indented = statement.rsplit_once('\n').is_some_and(|(_, line)| line.starts_with([' ', '\t']));
                is_open = end == b";" && last.kind == Kind::Function && is_indented && !statement.contains("$$");
                last.bytes.end = token.end();
            }
        }
    }
    (found, edges)
}

/// MySQL ends a statement with `$$`, where PostgreSQL opens a body.
fn opens_body(before: &str) -> bool {
    let word = before.trim_end().rsplit(|it: char| !it.is_ascii_alphabetic()).next();
    word.is_some_and(|word| word.eq_ignore_ascii_case("as") || word.eq_ignore_ascii_case("do"))
}

fn definition(text: &str, token: &Captures) -> Option<Found> {
    let kind = match token.name("what")?.as_str().to_ascii_lowercase().as_str() {
        "table" | "view" | "type" | "domain" => Kind::Type,
        "schema" | "package" => Kind::Module,
        "index" | "trigger" | "sequence" => Kind::Resource,
        _ => Kind::Function,
    };
    // An index need not have a name.
    let name = token.name("name").filter(|name| !name.as_str().eq_ignore_ascii_case("on"))?;
    let mut head = token.get(0)?.range();
    let rest = &text[head.end..text.floor_char_boundary(head.end + MAX_PARAMETER_BYTES)];
    if kind == Kind::Function && rest.trim_start().starts_with('(') {
        let mut depth = 0;
        let closing = rest.bytes().position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            byte == b')' && depth == 0
        });
        head.end += closing.map_or(0, |at| at + 1);
    }
    Some(Found { receiver: token.name("schema").map(|it| it.range()), ..Found::new(name.range(), kind, head) })
}
