//! Names that an import or an export changes.

use foldhash::HashSet;
use regex::regex;

use crate::syntax::Import;
use crate::syntax::uses::{Use, is_letter};

/// Each new name, with the word that it stands for.
pub fn in_imports<'a>(imports: &[Import], text: &'a str) -> Vec<(&'a str, Use<'a>)> {
    // Most languages' `as`; Elixir's, Scala's and that of JavaScript's `require`; and C#'s, with the new name first.
    let renaming = regex!(r"(\w+)(?:\s+as\s+|,\s+as:\s+|\s*=>\s*|:\s+)(\w+)|using (\w+) = [\w.]*?(\w+);");
    let mut renames = Vec::new();
    for of_statement in imports.chunk_by(|a, b| a.bytes == b.bytes) {
        let bytes = &of_statement[0].bytes;
        let statement = text.get(bytes.start as usize..bytes.end as usize).unwrap_or_default();
        if !renaming.is_match(statement) {
            continue;
        }
        let brought = HashSet::from_iter(of_statement.iter().flat_map(Import::names));
        for found in renaming.captures_iter(statement) {
            let (_, [first, second]) = found.extract();
            let (alias, original) = if statement.starts_with("using") { (first, second) } else { (second, first) };
            if brought.contains(alias) && alias != original && alias != "_" && original != "default" {
                renames.push((alias, Use::at(text, 0..0).word(original)));
            }
        }
    }
    renames
}

/// The new name under which other files get it, as in `export { pay as settle }` and `pub use cart::pay as settle`.
pub fn passed_on_as<'a>(it: Use<'a>, import: Option<&Import>, path: &str, text: &str) -> Option<&'a str> {
    let alias = it.after().strip_prefix(" as ")?.split(|it| !is_letter(it)).next()?;
    let is_passed_on = match import.and_then(|import| text.get(import.bytes.start as usize..)) {
        Some(statement) => {
            statement.starts_with("pub") || statement.starts_with("export") || path.ends_with("__init__.py")
        }
        None => it
            .before()
            .rsplit_once('{')
            .is_some_and(|(front, inside)| front.trim_end().ends_with("export") && !inside.contains('}')),
    };
    (is_passed_on && ![it.name, "_", "default"].contains(&alias)).then_some(alias)
}
