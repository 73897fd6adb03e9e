//! What the commands that show changes print alike.

use std::io::{self, Write};

use anstyle::{AnsiColor, Style};

use super::terminal::{BOLD, DIM, safe};
use super::{Exit, Stop};
use crate::jobs::changes::{FileChange, Omitted, TOO_LARGE, missing};
use crate::report::Report;

pub const PLAIN: Style = Style::new();

/// For `git apply`. Gives a sentence for each file whose diff would not apply.
pub fn print_patch(files: &[FileChange]) -> io::Result<Vec<String>> {
    io::stdout().write_all(files.iter().filter_map(|file| file.diff.as_deref()).collect::<String>().as_bytes())?;
    let inexact = files.iter().filter(|file| file.diff.is_none() || file.redacted || file.lossy);
    Ok(inexact.map(|file| format!("{}: no diff that applies", file.file_path)).collect())
}

/// Notes what a page is missing, beside the command's own `gaps`, and how to get the next.
pub fn end(gaps: Vec<String>, report: &Report, omitted: &[Omitted], cursor: Option<&str>) -> Result<Exit, Stop> {
    let (too_large, rest): (Vec<_>, Vec<_>) = omitted.iter().partition(|omitted| omitted.reason == TOO_LARGE);
    let too_large = too_large.into_iter().map(|omitted| match omitted.paths.first().zip(omitted.needs_tokens) {
        Some((path, tokens)) => format!("{path}: too large for --max-tokens; it needs {tokens}"),
        None => format!("{} of {}: too large for --max-tokens", omitted.count, omitted.section),
    });
    let gaps = Vec::from_iter(missing(report).chain(too_large).chain(gaps));
    for gap in &gaps {
        lines(&mut anstream::stderr(), PLAIN, "note: ", gap)?;
    }
    if let Some(cursor) = cursor {
        let rest = Vec::from_iter(rest.iter().map(|it| format!("{} of {}", it.count, it.section))).join(", ");
        eprintln!("note: there is more ({rest}); add --cursor {cursor}");
    }
    Ok(if gaps.is_empty() { Exit::Done } else { Exit::Incomplete })
}

pub fn show_file(out: &mut impl Write, file: &FileChange) -> io::Result<()> {
    writeln!(out)?;
    if let Some(detail) = &file.report.detail {
        lines(out, AnsiColor::Yellow.on_default(), "", &format!("{}: {detail}", file.file_path))?;
    }
    if let Some(encoding) = &file.encoding {
        lines(out, DIM, "", &format!("{}: in {encoding}", file.file_path))?;
    }
    let mut in_hunks = false;
    for line in file.diff.iter().flat_map(|diff| diff.lines()) {
        in_hunks |= line.starts_with("@@");
        let style = match line.chars().next() {
            _ if !in_hunks => BOLD,
            Some('@') => AnsiColor::Cyan.on_default(),
            Some('+') => AnsiColor::Green.on_default(),
            Some('-') => AnsiColor::Red.on_default(),
            _ => PLAIN,
        };
        lines(out, style, "", line)?;
    }
    Ok(())
}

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
