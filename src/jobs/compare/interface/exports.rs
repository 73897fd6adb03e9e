//! The names that a file hands to its users apart from defining them.

use std::sync::LazyLock;

use regex::Regex;

use crate::syntax::Structure;
use crate::syntax::chunk::Lines;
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

/// Whether it is a file that stands for its folder.
pub fn is_index(path: &str) -> bool {
    matches!(path.rsplit('/').next(), Some("__init__.py" | "lib.rs" | "mod.rs" | "index.js" | "index.ts"))
}

/// Whether users are meant to import it. Python marks the modules and packages that they are not, and in Rust and
/// JavaScript only a package's own index is known to be.
pub fn is_way_in(path: &str) -> bool {
    match path.rsplit_once('.') {
        Some((module, "py" | "pyi")) => module.split('/').all(|it| !it.starts_with('_') || it == "__init__"),
        _ => matches!(path.rsplit('/').nth(1), None | Some("src" | "lib")),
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

/// `exports` is what [`passed_on`] gave.
pub fn is_taken_whole(path: &str, exports: &std::collections::HashSet<String>) -> bool {
    let mut modules = path.trim_end_matches(".py").rsplit('/').filter(|it| *it != "__init__");
    modules.next().is_some_and(|module| exports.contains(&format!("*{module}")))
}

/// Whether users must write another import for what has moved from one file to the other.
pub fn is_imported_differently(from: &str, to: &str) -> bool {
    let parts = match Language::of_path(from).map(Language::name) {
        Some("Python") if !is_way_in(from) => return false,
        Some("Python" | "JavaScript" | "TypeScript" | "Rust") => 0..2,
        Some("Go" | "Java" | "Kotlin" | "Scala") => 1..2,
        _ => return false,
    };
    let [from, to] = [from, to].map(|path| {
        let module = path.rsplit_once('.').map_or(path, |(module, _)| module);
        let names = module.rsplit('/').filter(|it| !matches!(*it, "__init__" | "mod" | "index" | "src"));
        Vec::from_iter(names.take(parts.end).skip(parts.start))
    });
    from != to
}
