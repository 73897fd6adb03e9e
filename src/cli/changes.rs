//! What the commands that show changes print alike.

use std::io::{self, IsTerminal, Write};

use anstyle::AnsiColor;

use super::Exit;
use super::terminal::{BOLD, DIM, PLAIN, lines, note, safe, safe_line};
use crate::jobs::changes::{FileChange, Omitted, TOO_LARGE, missing};
use crate::report::Report;

/// For `git apply`. Gives a sentence for each file whose diff would not apply.
pub fn print_patch(files: &[FileChange]) -> io::Result<Vec<String>> {
    let patch: String = files.iter().filter_map(|file| file.diff.as_deref()).collect();
    // Only a pipe or a file needs the exact bytes.
    io::stdout().write_all(if io::stdout().is_terminal() { safe(&patch) } else { patch }.as_bytes())?;
    let inexact = files.iter().filter(|file| file.diff.is_none() || file.redacted || file.lossy);
    Ok(inexact.map(|file| format!("{}: no diff that applies", file.file_path)).collect())
}

/// Notes what a page is missing, beside the command's own `gaps`, and how to get the next.
pub fn end(gaps: Vec<String>, report: &Report, omitted: &[Omitted], cursor: Option<&str>) -> Exit {
    let (too_large, rest): (Vec<_>, Vec<_>) = omitted.iter().partition(|omitted| omitted.reason == TOO_LARGE);
    let too_large = too_large.into_iter().map(|omitted| match omitted.paths.first().zip(omitted.needs_tokens) {
        Some((path, tokens)) => format!("{path}: too large for --max-tokens; it needs {tokens}"),
        None => format!("{} of {}: too large for --max-tokens", omitted.count, omitted.section),
    });
    let gaps = Vec::from_iter(missing(report).chain(too_large).chain(gaps));
    gaps.iter().for_each(|gap| note(&safe_line(gap)));
    if let Some(cursor) = cursor {
        let rest = Vec::from_iter(rest.iter().map(|it| format!("{} of {}", it.count, it.section))).join(", ");
        note(&format!("there is more ({rest}); add --cursor {cursor}"));
    }
    if gaps.is_empty() { Exit::Done } else { Exit::Incomplete }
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
