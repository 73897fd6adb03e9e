//! The code in a Vue or Svelte file: its scripts, and the expressions of its template.

use std::ops::Range;

use regex::regex;

pub fn outside_scripts(text: &str) -> Vec<Range<usize>> {
    // What is never closed runs to the end, or it would be read again for each comment in it.
    let script = regex!(
        r#"(?xs) <!--.*?(?:-->|\z)
        | <script (?:\s(?:[^>"'] | "[^"]*(?:"|\z) | '[^']*(?:'|\z))*)? (?:>|\z) (.*?) (?:</script|\z)"#
    );
    between(script.captures_iter(text).filter_map(|found| Some(found.get(1)?.range())), 0..text.len())
}

/// The bytes outside the scripts at which what is not code starts and ends.
pub fn edges(text: &str) -> impl Iterator<Item = u32> {
    // The groups are a component's tag, a directive's value, Svelte's `use:action`, and what braces hold.
    let expression = regex!(
        r#"(?xs) <!--.*?(?:-->|\z) | <style[\s>].*?(?:</style|\z)
        | <([A-Z][\w.]*)
        | \s(?:[:@\#]|v-)[\w:.\[\]-]*="([^"]*)"
        | \s(?:use|transition|in|out|animate|bind):(\w+)
        | \{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*)\}"#
    );
    let prose = outside_scripts(text).into_iter().flat_map(|markup| {
        let groups =
            expression.captures_iter(&text[markup.clone()]).filter_map(|it| it.iter().skip(1).flatten().next());
        between(groups.map(|it| markup.start + it.start()..markup.start + it.end()), markup.clone())
    });
    prose.flat_map(|bytes| [bytes.start as u32, bytes.end as u32])
}

fn between(parts: impl Iterator<Item = Range<usize>>, whole: Range<usize>) -> Vec<Range<usize>> {
    let mut from = whole.start;
    let parts = parts.chain(std::iter::once(whole.end..whole.end));
    parts.map(|part| std::mem::replace(&mut from, part.end)..part.start).collect()
}
