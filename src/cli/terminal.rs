//! What the commands share at a terminal: styles, safe printing, notes and input.
//!
//! Styled text goes through `anstream`, which drops the styles in a pipe and under `NO_COLOR`.

use std::io::{self, IsTerminal, Read, Write};

use anstyle::{AnsiColor, Style};

use super::Stop;
use crate::report::{Error, Report};
use crate::text::decode;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

const MAX_INPUT_BYTES: u64 = 1 << 20;

/// Strangers wrote the text, so it may not steer the terminal. Tabs and line breaks stay.
pub fn safe(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c| steers(c) && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// For a path or a title, which may not start a line of its own either.
pub fn safe_line(text: &str) -> String {
    text.replace(steers, "\u{fffd}")
}

/// Control characters, and the marks that make text read in another order than it runs.
fn steers(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Indented on a terminal, and on one line in a pipe.
pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let pretty = io::stdout().is_terminal();
    let json = if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) }?;
    let mut out = io::BufWriter::new(io::stdout().lock());
    // JSON itself escapes only the first 32 control characters.
    for character in json.chars().chain(['\n']) {
        if character != '\n' && steers(character) {
            write!(out, "\\u{:04x}", u32::from(character))?;
        } else {
            write!(out, "{character}")?;
        }
    }
    out.flush()
}

/// Nothing, if there are no `items`.
pub fn section<T>(
    out: &mut impl Write,
    title: &str,
    items: impl IntoIterator<Item = T>,
    text: impl Fn(T) -> String,
) -> io::Result<()> {
    for (index, item) in items.into_iter().enumerate() {
        if index == 0 {
            writeln!(out, "\n{BOLD}{title}{BOLD:#}")?;
        }
        lines(out, PLAIN, "  ", &text(item))?;
    }
    Ok(())
}

pub fn lines(out: &mut impl Write, style: Style, lead: &str, text: &str) -> io::Result<()> {
    safe(text).lines().try_for_each(|line| writeln!(out, "{lead}{style}{line}{style:#}"))
}

/// Says on standard error what the output lacks.
pub fn note(text: &str) {
    anstream::eprintln!("{WARNING}note:{WARNING:#} {}", safe(text));
}

/// Notes all that the report has to tell.
pub fn note_gaps(report: &Report) {
    report.sentences().iter().for_each(|sentence| note(&safe_line(sentence)));
}

/// The words of an argument, or standard input if they are `-` or absent. `name` is the argument's name in the help.
pub fn words_or_input(name: &str, words: &[String]) -> Result<String, Stop> {
    if words.is_empty() && io::stdin().is_terminal() {
        return Err(Error::invalid(format!("give {name}, or pipe it in; --help has examples")).into());
    }
    if !words.is_empty() && words != ["-"] {
        return Ok(words.join(" "));
    }
    let mut bytes = Vec::new();
    io::stdin().take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_INPUT_BYTES {
        return Err(Error::invalid("standard input is over 1 MB; pipe in only the part that matters").into());
    }
    // A piped build log keeps its colours, which would run into the words beside them.
    let text = anstream::adapter::strip_str(&decode(&bytes).text).to_string();
    if text.trim().is_empty() {
        return Err(Error::invalid(format!("no {name} was given, and standard input is empty")).into());
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_steer_the_terminal() {
        assert_eq!(
            safe("a\x1b]0;title\x07\tb\r\nc\rd\u{9b}\u{202e}"),
            "a\u{fffd}]0;title\u{fffd}\tb\nc\u{fffd}d\u{fffd}\u{fffd}"
        );
        assert_eq!(safe_line("a\nb"), "a\u{fffd}b");
    }
}
