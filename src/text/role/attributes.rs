//! What a repository's `.gitattributes` files declare about roles, read as git reads them.

use std::collections::{BTreeSet, HashMap};

use globset::{Glob, GlobBuilder, GlobSet};

const FILE_NAME: &str = ".gitattributes";
const NAMES: [&str; 3] = ["linguist-generated", "linguist-vendored", "linguist-documentation"];
/// Of the rules that speak of roles. They bound the time that a repository can make its paths take to match.
const MAX_RULES: usize = 20_000;
const MAX_WILDCARDS: usize = 4000;
/// Git passes over a longer line too.
const MAX_LINE_BYTES: usize = 2047;

/// Set, unset, or left to conventions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Declared {
    pub generated: Option<bool>,
    pub vendored: Option<bool>,
    pub documentation: Option<bool>,
}

/// For each of [`NAMES`], the state that a line gives it, if the line names it.
type Rule = [Option<Option<bool>>; NAMES.len()];

/// The rules of each folder that has some. A folder's name ends in a slash, and the root's is empty.
#[derive(Debug, Default)]
pub struct Attributes(HashMap<String, (GlobSet, Vec<Rule>)>);

impl Attributes {
    pub fn is_file(path: &str) -> bool {
        path.rsplit('/').next() == Some(FILE_NAME)
    }

    /// The files that could declare something about these paths, the shallowest first.
    pub fn files_for<'a>(paths: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = String> {
        let folders: BTreeSet<_> = paths.into_iter().flat_map(|path| folders(path).enumerate()).collect();
        folders.into_iter().map(|(_, folder)| format!("{folder}{FILE_NAME}"))
    }

    /// From each file's path and text.
    pub fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut files = Vec::from_iter(files);
        files.sort_by_key(|(path, _)| (path.len(), *path));
        let (mut all, mut macros, mut count, mut wildcards) = (HashMap::new(), HashMap::new(), 0, 0);
        for (path, text) in files {
            let folder = path.strip_suffix(FILE_NAME).unwrap_or_default();
            let lines = || text.lines().filter(|line| line.len() <= MAX_LINE_BYTES).filter_map(split);
            for (pattern, states) in lines().filter(|_| folder.is_empty()) {
                macros.extend(pattern.strip_prefix("[attr]").map(|name| (name, rule(states, &macros))));
            }
            let (globs, rules): (Vec<_>, Vec<_>) = lines()
                .map(|(pattern, states)| (pattern, rule(states, &macros)))
                .filter(|(pattern, rule)| *rule != Rule::default() && !pattern.starts_with("[attr]"))
                .take_while(|(pattern, _)| {
                    count += 1;
                    wildcards += pattern.replace("**", "*").matches(['*', '?', '[']).count();
                    count <= MAX_RULES && wildcards <= MAX_WILDCARDS
                })
                .filter_map(|(pattern, rule)| Some((glob(pattern)?, rule)))
                .unzip();
            if !rules.is_empty() {
                all.extend(GlobSet::new(globs).ok().map(|globs| (folder.to_owned(), (globs, rules))));
            }
        }
        Self(all)
    }

    /// A later line overrules an earlier one, and a deeper file a shallower one.
    pub fn of(&self, path: &str) -> Declared {
        let mut said = Rule::default();
        for folder in folders(path) {
            let Some((globs, rules)) = self.0.get(folder) else { continue };
            said = globs.matches(&path[folder.len()..]).into_iter().map(|at| rules[at]).fold(said, overruled);
        }
        let [generated, vendored, documentation] = said.map(Option::flatten);
        Declared { generated, vendored, documentation }
    }
}

/// Those above a path, from the root down.
fn folders(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[..=at]))
}

/// A line's pattern, and what follows it.
fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches(['\u{feff}', ' ', '\t']);
    match line.strip_prefix('"') {
        Some(quoted) => quoted.rsplit_once('"'),
        None => line.split_once([' ', '\t']).filter(|_| !line.starts_with(['#', '!'])),
    }
}

fn rule(states: &str, macros: &HashMap<&str, Rule>) -> Rule {
    let one = |state: &str| {
        let (name, value) = match (state.split_at_checked(1), state.split_once('=')) {
            (Some(("-", name)), _) => (name, Some(false)),
            (Some(("!", name)), _) => (name, None),
            (_, Some((name, value))) => (name, Some(value != "false")),
            _ => (state, Some(true)),
        };
        macros.get(state).copied().unwrap_or(NAMES.map(|known| (known == name).then_some(value)))
    };
    states.split_whitespace().map(one).fold(Rule::default(), overruled)
}

fn overruled(earlier: Rule, later: Rule) -> Rule {
    std::array::from_fn(|at| later[at].or(earlier[at]))
}

/// Unlike in `.gitignore`, a folder does not stand for what is in it.
fn glob(pattern: &str) -> Option<Glob> {
    let pattern = pattern.replace("[[:space:]]", " ").replace('{', "[{]").replace('}', "[}]");
    let pattern = if pattern.contains('/') { pattern.trim_start_matches('/').into() } else { format!("**/{pattern}") };
    GlobBuilder::new(&pattern).literal_separator(true).backslash_escape(true).build().ok()
}
