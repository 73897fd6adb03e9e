//! Which files a request's `paths` and `languages` allow.

use std::borrow::Cow;

use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use unicode_normalization::UnicodeNormalization;

use crate::text::forms::is_invisible;
use crate::text::language::Language;

/// Globs are compiled before a request is admitted to the CPU, so they must be quick to compile.
const MAX_GLOBS: usize = 100;
const MAX_GLOB_BYTES: usize = 8192;
const MAX_WILDCARDS: usize = 400;
const MAX_WILDCARDS_EACH: usize = 16;
const MAX_LANGUAGES: usize = 20;

/// What is wrong with `paths` or `languages`, as a sentence for the caller.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(String);

type Result<T> = std::result::Result<T, FilterError>;

#[derive(Debug, Clone, Default)]
pub struct Filter {
    included: GlobSet,
    excluded: GlobSet,
    languages: Vec<Language>,
}

impl Filter {
    /// Globs read as in `.gitignore`: a folder stands for all that is in it, and a name with no `/` before its end
    /// matches at any depth. `!` excludes, wherever in the list it stands.
    pub fn new(paths: &[String], languages: &[String]) -> Result<Self> {
        at_most("the number of `paths`", paths.len(), MAX_GLOBS)?;
        at_most("the length of all `paths`", paths.iter().map(String::len).sum(), MAX_GLOB_BYTES)?;
        at_most("the number of `languages`", languages.len(), MAX_LANGUAGES)?;
        at_most("the number of wildcards in `paths`", paths.iter().map(|glob| wildcards(glob)).sum(), MAX_WILDCARDS)?;
        let (mut included, mut excluded) = (GlobSetBuilder::new(), GlobSetBuilder::new());
        for typed in paths {
            let cleaned: String = typed.chars().filter(|it| !is_invisible(*it)).nfc().collect();
            let (set, glob) = match cleaned.trim().strip_prefix('!') {
                Some(glob) => (&mut excluded, glob.trim_start()),
                None => (&mut included, cleaned.trim()),
            };
            for glob in readings(glob).map_err(|why| FilterError(format!("`{typed}` in `paths` {why}")))? {
                set.add(glob);
            }
        }
        let build =
            |set: GlobSetBuilder| set.build().map_err(|_| FilterError("the globs in `paths` are too complex".into()));
        let language = |name: &String| {
            let unknown =
                || format!("`{name}` in `languages` is not a known language; try `paths` with a glob like `*.ext`");
            Language::named(name).ok_or_else(|| FilterError(unknown()))
        };
        let languages = languages.iter().map(language).collect::<Result<_>>()?;
        Ok(Self { included: build(included)?, excluded: build(excluded)?, languages })
    }

    pub fn allows(&self, path: &str) -> bool {
        if self.allows_all() {
            return true;
        }
        let path = &*if path.is_ascii() { Cow::Borrowed(path) } else { path.nfc().collect() };
        // C++ projects name their headers `.h` too.
        let is_in = |language: &Language| {
            Language::of_path(path) == Some(*language) || (language.name() == "C++" && path.ends_with(".h"))
        };
        (self.included.is_empty() || self.included.is_match(path))
            && (self.excluded.is_empty() || !self.excluded.is_match(path))
            && (self.languages.is_empty() || self.languages.iter().any(is_in))
    }

    pub fn allows_all(&self) -> bool {
        self.included.is_empty() && self.excluded.is_empty() && self.languages.is_empty()
    }

    pub fn languages(&self) -> &[Language] {
        &self.languages
    }
}

fn at_most(what: &str, value: usize, most: usize) -> Result<()> {
    if value <= most { Ok(()) } else { Err(FilterError(format!("{what} must be from 0 to {most}, not {value}"))) }
}

fn wildcards(glob: &str) -> usize {
    glob.replace("**", "*").matches(['*', '?', '[', '{']).count()
}

/// The globs for all that `typed` may mean, or what is wrong with it.
fn readings(typed: &str) -> std::result::Result<Vec<Glob>, String> {
    if typed.is_empty() {
        return Err("is an empty glob; leave it out, or write one like `src/**`".into());
    }
    if wildcards(typed) > MAX_WILDCARDS_EACH {
        return Err(format!("has more than {MAX_WILDCARDS_EACH} wildcards"));
    }
    // A backslash parts folders, as on Windows, unless brackets are escaped with it.
    let typed = if typed.contains(r"\]") { typed.replace(r"\[", "[").replace(r"\]", "]") } else { typed.into() };
    let typed = typed.replace('\\', "/");
    let is_anchored = typed.trim_end_matches('/').contains('/') || typed.starts_with("./");
    let folders: Vec<_> = typed.split('/').filter(|folder| !matches!(*folder, "" | ".")).collect();
    if folders.contains(&"..") {
        return Err("has `..` in it; write it from the repository's root".into());
    }
    let glob = match folders.join("/").replace("/**.", "/**/*.") {
        glob if glob.is_empty() => "*".into(),
        glob if is_anchored => glob,
        glob => format!("**/{glob}"),
    };
    let compile = |glob: String| {
        let build = |glob: &String| GlobBuilder::new(glob).literal_separator(true).build();
        [format!("{glob}/**"), glob].iter().map(build).collect::<std::result::Result<Vec<_>, _>>()
    };
    // Brackets may be a folder's real name, as in `app/[user-id]` and `{{project}}`.
    let literal = match (glob.contains(']'), glob.contains("{{")) {
        (_, true) => Some(glob.replace('[', "[[]").replace('{', "[{]").replace('}', "[}]")),
        (true, _) => Some(glob.replace('[', "[[]")),
        _ => None,
    };
    let glob = if glob.contains('{') { glob.replace(", ", ",") } else { glob };
    match (compile(glob), literal.and_then(|literal| compile(literal).ok())) {
        (Err(why), None) => Err(format!("is no glob: {}", why.kind())),
        (globs, literal) => Ok(globs.into_iter().chain(literal).flatten().collect()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allowed(paths: &[&str], languages: &[&str]) -> Result<String> {
        let owned = |items: &[&str]| items.iter().map(|item| item.to_string()).collect::<Vec<_>>();
        let filter = Filter::new(&owned(paths), &owned(languages))?;
        let files = ["a.py", "src/b.py", "src/[id]/c.rs", "srcs/d.rs", "tests/e.py"];
        Ok(files.into_iter().filter(|path| filter.allows(path)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn globs_work_as_people_type_them() {
        for folder in ["src", "src/", "./src/**", "/src", " src\\ ", "src/*"] {
            assert_eq!(allowed(&[folder], &[]).unwrap(), "src/b.py src/[id]/c.rs", "{folder}");
        }
        assert_eq!(allowed(&["*.py", "!tests/**"], &[]).unwrap(), "a.py src/b.py");
        assert_eq!(allowed(&["src/*.*", "src/[id]"], &[]).unwrap(), "src/b.py src/[id]/c.rs");
        assert_eq!(allowed(&["."], &["RUST"]).unwrap(), "src/[id]/c.rs srcs/d.rs");
    }

    #[test]
    fn an_exclusion_leaves_out_exactly_what_the_same_glob_lets_in() {
        let (inside, outside) = ("my app/[user-id]/cafe\u{301}.ts", "lib/b.js");
        let folders = ["my app", "my app/", "./my app", "/my app/", r".\my app\", "my app//*", "\u{200b}my app\u{a0}"];
        let files = [r"my app\[user-id]", r"my app/\[user-id\]", "my app/**.ts", "*.{py, ts}", "café.ts"];
        for glob in folders.into_iter().chain(files) {
            for (sign, lets_in) in [("", true), ("!", false), (" ! ", false)] {
                let filter = Filter::new(&[format!("{sign}{glob}")], &[]).unwrap();
                assert_eq!([filter.allows(inside), filter.allows(outside)], [lets_in, !lets_in], "{sign}{glob}");
            }
        }
        assert!(Filter::new(&["{{project}}/src".into()], &[]).unwrap().allows("{{project}}/src/a.py"));
    }

    #[test]
    fn what_cannot_be_read_is_named() {
        assert!(allowed(&["src/{a"], &[]).unwrap_err().0.contains("`src/{a`"));
        assert!(allowed(&["../src"], &[]).unwrap_err().0.contains("`..`"));
        assert!(allowed(&["! "], &[]).unwrap_err().0.contains("empty"));
        assert!(allowed(&[&"{a,".repeat(100)], &[]).unwrap_err().0.contains("16 wildcards"));
        assert!(allowed(&["*a*b*c*d*e"; 100], &[]).unwrap_err().0.contains("wildcards in `paths`"));
        assert!(allowed(&[], &["pyton"]).unwrap_err().0.contains("`pyton`"));
    }
}
