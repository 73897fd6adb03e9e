//! What the `pull_request` and `compare` tools write alike.

use super::call::BUDGETS;
use super::page::{fenced, marks, one_line};
use crate::jobs::changes::{FileChange, Omitted, TOO_LARGE, missing};
use crate::report::Report;

pub fn gaps(report: &Report) -> impl Iterator<Item = String> {
    missing(report).map(|gap| format!("[incomplete: {}]", one_line(&gap)))
}

/// The files of a page, and then what it leaves out.
pub fn ending(files: &[FileChange], left_out: &[Omitted], cursor: Option<&str>, default_tokens: usize) -> Vec<String> {
    // The diffs show what `config_changes` would.
    let left_out = left_out.iter().filter(|it| it.section != "config_changes").map(|it| omitted(it, default_tokens));
    let next = cursor.map(|it| format!("[for the next page, call again with cursor \"{it}\"]"));
    files.iter().map(file).chain(left_out).chain(next).collect()
}

/// Each that has lines, under its title.
pub fn sections<const N: usize>(all: [(&str, Vec<String>); N]) -> Vec<String> {
    let filled = all.into_iter().filter(|(_, lines)| !lines.is_empty());
    filled.flat_map(|(title, lines)| [format!("## {title}")].into_iter().chain(lines)).collect()
}

fn file(file: &FileChange) -> String {
    let from = file.previous_path.as_ref().map(|path| format!(" from {path}")).unwrap_or_default();
    let kind = [(file.binary, ", binary"), (file.continued, ", continued")]
        .into_iter()
        .filter_map(|(is, word)| is.then_some(word));
    let change =
        format!("{}{from}, +{} -{}{}", file.change_type, file.additions, file.deletions, kind.collect::<String>());
    let encoding = file.encoding.as_ref().map(|encoding| format!(", {encoding}")).unwrap_or_default();
    let marks = marks(file.redacted, file.lossy && file.encoding.is_none());
    let heading = one_line(&format!("## {} ({change}{encoding}){marks}", file.file_path));
    let gap = file.report.detail.as_ref().map(|detail| format!("[{}]", one_line(detail)));
    // The heading says all that git's header does, except for modes, which tell a link or a program from a plain file.
    let patch = file.diff.as_deref().unwrap_or_default();
    let (header, hunks) = patch.split_at(patch.find("\n@@").map_or(patch.len(), |at| at + 1));
    let tells_mode = |line: &&str| ["old mode", "new mode", "new file mode"].iter().any(|it| line.starts_with(it));
    let modes = header.lines().filter(tells_mode).filter(|line| *line != "new file mode 100644").map(String::from);
    let hunks = (!hunks.is_empty()).then(|| fenced(hunks));
    [heading].into_iter().chain(gap).chain(modes).chain(hunks).collect::<Vec<_>>().join("\n")
}

fn omitted(Omitted { section, reason, count, paths, needs_tokens }: &Omitted, default_tokens: usize) -> String {
    let names = if paths.is_empty() { String::new() } else { format!(": {}", paths.join(", ")) };
    let way = match needs_tokens {
        Some(tokens) if tokens > BUDGETS.end() => "too large; use read_file".into(),
        // Only a budget above the default lifts the limit in characters.
        Some(tokens) => {
            format!("too large; ask for it in paths, with max_tokens {}", (default_tokens + 1).max(*tokens))
        }
        None if *reason == TOO_LARGE => "too large; raise max_tokens".into(),
        None => "on later pages".into(),
    };
    one_line(&format!("[{count} of {section} {way}{names}]"))
}
