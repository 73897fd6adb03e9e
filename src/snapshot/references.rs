//! Where names are used in a snapshot.
//!
//! Uses are found by name, not by type, so those most likely to mean the definition are put first.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::{EntryKind, Snapshot};
use crate::report::{Error, Result};
use crate::syntax;
use crate::text::Masked;
use crate::text::language::Language;
use crate::text::role::Role;

/// A longer line is cut to this much around the name.
const MAX_LINE_BYTES: usize = 500;
/// Languages that call each other's definitions.
const KINDRED: [&[&str]; 4] = [
    &["JavaScript", "TypeScript", "Vue", "Svelte", "Astro"],
    &["C", "C++", "Objective-C", "Objective-C++", "Cuda"],
    &["Java", "Kotlin", "Scala", "Groovy"],
    &["C#", "F#", "Visual Basic .NET"],
];

/// A definition whose uses are wanted.
#[derive(Debug, Clone)]
pub struct Defined {
    /// What its users call it.
    pub name: String,
    pub path: String,
    /// The definition that encloses it.
    pub parent: Option<String>,
    /// Where it starts, unless the snapshot no longer has it.
    pub line: Option<u32>,
}

/// The likeliest come first.
#[derive(Default)]
pub struct References {
    pub usages: Vec<Reference>,
    pub tests: Vec<Reference>,
    /// How many lines were found, of which the lists hold the first few.
    pub total: usize,
}

pub struct Reference {
    pub path: String,
    pub line: u32,
    pub text: Masked,
    /// The definition that the line is in.
    pub within: Option<String>,
    rank: Rank,
}

/// Lower is likelier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    lacks_owner: bool,
    is_import: bool,
    is_no_call: bool,
    is_example: bool,
    /// A few lines from each of several files say more than many from one.
    pairs_before_it: usize,
    shared_folders: Reverse<usize>,
}

struct File<'a> {
    path: &'a str,
    text: &'a str,
    role: Role,
    is_redacted: bool,
}

impl Snapshot {
    /// For each definition, up to `limit` usages and as many tests. Every file is read once for them all.
    pub fn references(&self, wanted: &[Defined], limit: usize, stop: &dyn Fn() -> bool) -> Result<Vec<References>> {
        let go_on = || if stop() { Err(Error::deadline("the search for references")) } else { Ok(()) };
        let names = AhoCorasick::new(wanted.iter().map(|it| &it.name));
        let names = names.map_err(|cause| Error::internal("search for names", cause))?;
        let languages: Vec<_> = wanted.iter().map(|it| Language::of_path(&it.path)).collect();
        let mut found = Vec::from_iter(wanted.iter().map(|_| References::default()));
        for entry in self.entries().iter().filter(|entry| entry.kind == EntryKind::Text) {
            go_on()?;
            let language = Language::of_path(&entry.path);
            let may_use = |at: &usize| are_kindred(languages[*at], language);
            let stored = if (0..wanted.len()).any(|at| may_use(&at)) { self.text(&entry.path)? } else { None };
            let Some(stored) = stored.filter(|stored| names.is_match(&*stored.text)) else { continue };
            let (path, text) = (&*entry.path, &*stored.text);
            let file = File { path, text, role: self.role(path), is_redacted: stored.text.is_redacted() };
            for at in
                (0..wanted.len()).filter(may_use).filter(|_| !matches!(file.role, Role::Generated | Role::Vendored))
            {
                go_on()?;
                found[at].add(&wanted[at], &file, limit);
            }
        }
        let mut definitions = HashMap::new();
        for reference in found.iter_mut().flat_map(|it| it.usages.iter_mut().chain(&mut it.tests)) {
            go_on()?;
            let (path, line) = (&reference.path, reference.line);
            if !definitions.contains_key(path) {
                let all = self.text(path)?.map_or_else(Vec::new, |file| syntax::definitions(path, &file.text));
                definitions.insert(path.clone(), all);
            }
            let around = definitions[path].iter().rfind(|it| (it.start_line..=it.end_line).contains(&line));
            reference.within = around.map(|it| it.name.clone());
        }
        Ok(found)
    }
}

impl References {
    fn add(&mut self, defined: &Defined, file: &File, limit: usize) {
        if !file.text.contains(&defined.name) {
            return;
        }
        let is_home = file.path == defined.path;
        let own = if is_home { own_lines(defined, file) } else { 0..0 };
        let lacks_owner =
            !is_home && !file.text.contains(defined.parent.as_deref().unwrap_or(module_of(&defined.path)));
        let shared_folders =
            Reverse(defined.path.split('/').zip(file.path.split('/')).take_while(|(a, b)| a == b).count());
        let lines = file.text.lines().zip(1..).filter(|(text, line)| !own.contains(line) && !is_comment(text));
        let uses = lines.filter_map(|(text, line)| Some((text, line, find_word(text, &defined.name)?)));
        let best = if file.role == Role::Test { &mut self.tests } else { &mut self.usages };
        for (nth, (text, line, at)) in uses.enumerate() {
            self.total += 1;
            let rank = Rank {
                lacks_owner,
                is_import: is_import(text),
                is_no_call: !text[at + defined.name.len()..].starts_with('('),
                is_example: file.role == Role::Example,
                pairs_before_it: nth / 2,
                shared_folders,
            };
            let place = best.partition_point(|better| better.rank <= rank);
            if place < limit {
                let start = at.saturating_sub(MAX_LINE_BYTES / 4).min(text.len().saturating_sub(MAX_LINE_BYTES));
                let shown = &text[text.floor_char_boundary(start)..text.floor_char_boundary(start + MAX_LINE_BYTES)];
                let text = Masked::stored(shown.trim(), file.is_redacted);
                best.insert(place, Reference { path: file.path.into(), line, text, within: None, rank });
                best.truncate(limit);
            }
        }
    }
}

/// With its comments. Without a grammar only its first line is known.
fn own_lines(defined: &Defined, file: &File) -> Range<u32> {
    let Some(line) = defined.line else { return 0..0 };
    let own = syntax::definitions(file.path, file.text).into_iter().rfind(|it| it.start_line == line);
    own.map_or(line..line + 1, |it| it.comment_line..it.end_line + 1)
}

fn are_kindred(a: Option<Language>, b: Option<Language>) -> bool {
    a == b || KINDRED.iter().any(|family| [a, b].iter().all(|it| it.is_some_and(|it| family.contains(&it.name()))))
}

fn find_word(line: &str, word: &str) -> Option<usize> {
    let is_letter = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let mut places = line.match_indices(word).map(|(at, _)| at);
    places.find(|at| !line[..*at].ends_with(is_letter) && !line[at + word.len()..].starts_with(is_letter))
}

/// What other files call this one when they import it.
fn module_of(path: &str) -> &str {
    let mut stems = path.rsplit('/').map(|part| part.split('.').next().unwrap_or_default());
    stems.find(|stem| !matches!(*stem, "mod" | "lib" | "index" | "__init__" | "src")).unwrap_or_default()
}

fn is_comment(line: &str) -> bool {
    ["//", "/*", "* ", "# "].iter().any(|mark| line.trim_start().starts_with(mark))
}

fn is_import(line: &str) -> bool {
    ["import ", "from ", "use ", "pub use ", "using "].iter().any(|word| line.trim_start().starts_with(word))
}
