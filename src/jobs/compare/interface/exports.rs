//! The names that a file hands to its users apart from defining them.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::{Regex, regex};

use crate::syntax::chunk::Lines;
use crate::syntax::{Definition, Structure};
use crate::text::language::Language;
use crate::text::terms;

static LIST: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?mx) ^__all__ [^=\n]* = \s* [\[(] ([^\])]*)
        | (?: ^export (?:\ default)? | \bexports (?:\.\w+)? \s* = ) \s* (?: \{ ([^}]*) | (\w+) \s* ;? \s* $ )";
    Regex::new(pattern).expect("a valid pattern")
});

static COMPARED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u:\bif \w+) (?:== ["'](\w+)|in [\[({]\s*(["'][^\])}]*))"#).expect("a valid pattern")
});

/// What a project's index files pass on: each name, with the modules that do.
pub type Exports = HashMap<String, HashSet<Vec<String>>>;

/// Whether it is a file that stands for its folder.
pub fn is_index(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("__init__.py" | "lib.rs" | "mod.rs" | "index.js" | "index.ts"))
}

/// Whether users may be meant to import it. Only Python marks the modules and packages that they are not.
pub fn is_way_in(path: &str) -> bool {
    match path.rsplit_once('.') {
        Some((module, "py" | "pyi")) => module.split('/').all(|it| !it.starts_with('_') || it == "__init__"),
        _ => true,
    }
}

/// The words of Python's `__all__`, and of JavaScript's `export { … }` and `module.exports = …`.
pub fn listed(text: &str) -> impl Iterator<Item = &str> {
    let lists = LIST.captures_iter(text).filter_map(|found| found.iter().skip(1).flatten().next());
    let lines = lists.flat_map(|list| list.as_str().lines()).filter_map(|line| line.split(['#', '/']).next());
    lines.flat_map(terms::words).map(|(_, word)| word)
}

/// What an index file takes from the project's other files for its users. A module that is taken whole is `*` and its name.
pub fn passed_on(path: &str, text: &str, structure: &Structure) -> Vec<String> {
    let mut names = Vec::new();
    for import in &structure.imports {
        let statement = text.get(import.bytes.start as usize..import.bytes.end as usize).unwrap_or_default();
        let is_own = |module: &str| {
            (module.starts_with(['.', '_']) && !module.starts_with("__"))
                || path.split('/').any(|it| module.split(['.', ' ']).next() == Some(it))
        };
        if statement.starts_with("pub use")
            || statement.starts_with("export")
            || statement.strip_prefix("from ").is_some_and(is_own)
        {
            let module = terms::words(&import.path).last().map_or("", |(_, word)| word);
            names.extend(import.names().map(|name| if name == "*" { format!("*{module}") } else { name.into() }));
        }
    }
    names.extend(path.ends_with(".py").then(|| listed(text)).into_iter().flatten().map(String::from));
    names
}

/// The names that a Python module's `__getattr__` compares its argument with. `None` if it has no such function.
pub fn on_demand(text: &str, structure: &Structure) -> Option<Vec<String>> {
    let function = structure.definitions.iter().find(|it| it.name == "__getattr__" && it.depth == 0)?;
    let body = &text[Lines::new(text).bytes(function.start_line as usize - 1..function.end_line as usize)];
    let lists = COMPARED.captures_iter(body).filter_map(|found| found.get(1).or(found.get(2)));
    Some(lists.flat_map(|list| terms::words(list.as_str())).map(|(_, word)| word.into()).collect())
}

/// Rust's `pub mod`, as [`passed_on`] would give it.
pub fn modules(text: &str, structure: &Structure) -> Vec<String> {
    let is_open =
        |it: &&Definition| text.get(it.head.start as usize..).is_some_and(|head| head.starts_with("pub mod "));
    structure.definitions.iter().filter(|it| it.depth == 0).filter(is_open).map(|it| format!("*{}", it.name)).collect()
}

pub fn is_taken_whole(path: &str, exports: &Exports) -> bool {
    let mut modules = path.trim_end_matches(".py").rsplit('/').filter(|it| *it != "__init__");
    modules.next().is_some_and(|module| exports.contains_key(&format!("*{module}")))
}

/// Whether users must write another import for what has moved from one file to the other.
pub fn is_imported_differently(from: &str, to: &str) -> bool {
    let (old, new) = (module(from), module(to));
    match Language::of_path(from).map(Language::name) {
        // A path does not tell in which of its folders a Python package begins.
        Some("Python") => is_way_in(from) && !old.ends_with(&new) && !new.ends_with(&old),
        Some("JavaScript" | "TypeScript" | "Rust" | "Go" | "Java" | "Kotlin" | "Scala") => old != new,
        _ => false,
    }
}

/// The parts of a file's path that an import of it depends on.
pub fn module(path: &str) -> Vec<String> {
    let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
    let named = match Language::of_path(path).map(Language::name) {
        Some("Go") => folder,
        Some("Java" | "Kotlin" | "Scala") => {
            regex!(r"\b(?:java|kotlin|scala)(?:/|$)").splitn(folder, 2).last().unwrap_or(folder)
        }
        _ => path.rsplit_once('.').map_or(path, |(module, _)| module),
    };
    named.split('/').filter(|it| !matches!(*it, "__init__" | "mod" | "index" | "src")).map(String::from).collect()
}

/// Whether users still get the name from a file that no longer defines it.
pub fn is_handed_on(name: &str, path: &str, text: &str, structure: &Structure) -> bool {
    let is_it = |it: &str| it == name || it.starts_with('*');
    // Whatever a Python module imports is its own too.
    let is_imported = path.ends_with(".py") && structure.imports.iter().any(|import| import.names().any(is_it));
    is_imported || listed(text).any(is_it) || passed_on(path, text, structure).iter().any(|it| is_it(it))
}
