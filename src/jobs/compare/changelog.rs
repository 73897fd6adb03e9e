//! The lines that were added to a project's changelog.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::trees::{Pair, Trees, go_on};
use crate::jobs::changes::files::File;
use crate::jobs::changes::gaps;
use crate::jobs::memo::Stop;
use crate::report::{Gap, Reason, Result};
use crate::syntax::diff::{Change, FileVersion, Options};
use crate::text::role::Role;
use crate::text::{Filter, Marks, Masked};

const MAX_BYTES: usize = 200_000;

/// One file for all releases, or a folder with a file for each.
static CHANGELOG: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?ix-u) (^|/)
        ( (change-?log|changes|history|news|releases|release[-_]?notes|whats[-_]?new) ([-_.]v?\d[\w.-]*)?
        | (changelogs?|changes|releases|release[-_]?notes|whats[-_]?new) / [\w-]*\d[\w.-]*? )
        (\.(md|markdown|mdx|rst|txt|adoc|asciidoc|rdoc|org))? $";
    Regex::new(pattern).expect("a valid pattern")
});

pub struct Addition {
    path: String,
    pub text: Masked,
    /// The file changed, and a version of it is not at hand as text.
    is_unread: bool,
}

/// Those nearest the root come first.
pub fn additions(trees: &Trees, pairs: &[Pair], stop: Stop) -> Result<Vec<Addition>> {
    let mut all = Vec::new();
    for pair in pairs.iter().filter(|pair| pair.sides[1].as_ref().is_some_and(|it| it.is_file())) {
        let path = &pair.listed.filename;
        if !CHANGELOG.is_match(path)
            || !matches!(trees.snapshots[1].role(path), Role::Docs | Role::Config | Role::Generated)
        {
            continue;
        }
        let [old, new] = [trees.text(pair, 0)?, trees.text(pair, 1)?];
        let is_unread = new.is_none() || (old.is_none() && pair.sides[0].as_ref().is_some_and(|it| it.is_file()));
        let [old, new] = [old, new].map(|text| text.filter(|_| !is_unread).unwrap_or_default());
        let [before, after] = [&old, &new].map(|text| Some(FileVersion::of(path, text.as_bytes())));
        let options = Options { context_lines: 0, stop, mask: false };
        let diff = Change { old: before, new: after, copied: false }.diff(old.as_bytes(), new.as_bytes(), &options);
        go_on(stop)?;
        let marked = |sign: char| {
            diff.patch.hunks.iter().flat_map(|hunk| hunk.body().lines()).filter_map(move |line| line.strip_prefix(sign))
        };
        // An old entry that was only moved or tidied is no news.
        let removed: HashSet<_> = marked('-').map(str::trim).filter(|line| !line.is_empty()).collect();
        let lines = marked('+').filter(|line| !removed.contains(line.trim()));
        let text = Masked::stored(Vec::from_iter(lines).join("\n").trim(), new.is_redacted());
        all.extend((is_unread || !text.is_empty()).then(|| Addition { path: path.clone(), text, is_unread }));
    }
    all.sort_by_key(|it| it.path.matches('/').count());
    Ok(all)
}

/// Of the changelogs that `paths` allows, and those of the projects that `files` are in. Several are told apart by their
/// paths.
pub fn text(all: &[Addition], paths: &Filter, files: &[File]) -> (Option<Masked>, Marks, Vec<Gap>) {
    let is_wanted = |it: &&Addition| {
        let folder = &it.path[..CHANGELOG.find(&it.path).map_or(0, |found| found.start())];
        let project = folder.trim_end_matches("docs").trim_end_matches("doc").trim_end_matches('/');
        let is_inside = |file: &File| file.listed.filename.strip_prefix(project).is_some_and(|it| it.starts_with('/'));
        paths.allows(&it.path) || files.iter().any(|file| project.is_empty() || is_inside(file))
    };
    let (unread, read): (Vec<_>, Vec<_>) = all.iter().filter(is_wanted).partition(|it| it.is_unread);
    let part = |it: &&Addition| match read.len() {
        1 => it.text.clone(),
        _ => Masked::join([&Masked::new(format!("{}:", it.path)), &it.text], "\n"),
    };
    let whole = Masked::join(read.iter().map(part), "\n\n");
    let marks = Marks { redacted: whole.is_redacted(), truncated: whole.len() > MAX_BYTES };
    let unread =
        unread.iter().map(|it| (it.path.as_str(), Gap::new(Reason::NoContent, "it could not be read as text")));
    let cut = marks.truncated.then(|| Gap::new(Reason::Truncated, "it is cut short; the diffs have all of it"));
    let gaps = gaps::merged(unread).into_iter().chain(cut).collect();
    ((!read.is_empty()).then(|| whole.truncated(MAX_BYTES)), marks, gaps)
}
