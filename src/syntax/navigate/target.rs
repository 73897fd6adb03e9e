//! What the definitions of a name say about how their users write it.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::file::{File, Opened};
use super::inherit::Heirs;
use super::symbol::Symbol;
use crate::syntax::uses::is_letter;
use crate::syntax::{Definition, Import, Kind};
use crate::text::language::Language;

/// Languages that call each other's definitions.
const KINDRED: [&[&str]; 7] = [
    &["JavaScript", "TypeScript", "Vue", "Svelte", "Astro"],
    &["C", "C++", "Objective-C", "Objective-C++", "Cuda"],
    &["Swift", "Objective-C"],
    &["Java", "Kotlin", "Scala", "Groovy", "Clojure"],
    &["C#", "F#", "Visual Basic .NET"],
    &["Python", "Cython", "Jupyter Notebook"],
    &["Elixir", "Erlang"],
];
/// How imports of a language's own library start.
const STANDARD: [&str; 10] = ["java", "javax", "kotlin", "scala", "android", "std", "core", "System", "node", "dart"];
/// Words of paths that do not tell one project from another.
const COMMON: [&str; 12] =
    ["src", "lib", "main", "com", "org", "io", "net", "java", "index", "util", "utils", "package"];

/// How likely a reference is to mean the definition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ReferenceConfidence)]
pub enum Confidence {
    /// An import, the scope or a declared type leads to it.
    High,
    /// Nothing speaks against it.
    Medium,
    /// Only the name is the same.
    Low,
}

/// The definitions that files of one language can use.
#[derive(Default)]
pub struct Target<'a> {
    /// The types of which it is a member, with those that inherit from them.
    pub owners: BTreeSet<&'a str>,
    /// Other types that have a member of that name.
    pub rivals: BTreeSet<&'a str>,
    /// Those of them through which a call may still reach it: interfaces, and its owner's bases.
    pub bases: HashSet<&'a str>,
    /// What its owner inherits from.
    pub above: HashSet<&'a str>,
    /// Whether any type may have it, as a member of an interface or a mixin.
    pub is_open: bool,
    /// Whether one owner was asked for.
    pub is_exact: bool,
    /// Its heirs may have heirs that were not seen.
    pub has_heirs: bool,
    pub is_type: bool,
    pub is_field: bool,
    /// Where it is no member: the names of its modules, packages and files.
    pub modules: HashSet<&'a str>,
    rival_modules: HashSet<&'a str>,
    /// Whether there is any definition, or had been.
    pub is_defined: bool,
    /// The file that had it, if it was removed.
    pub former_path: Option<&'a str>,
    /// Whether any of its definitions is outside a function, where other files can name it.
    pub is_shared: bool,
    folders: HashSet<(&'a str, &'a str)>,
    /// Of its repositories' names and its paths, in lower case.
    words: HashSet<String>,
}

impl<'a> Target<'a> {
    /// `None` if it is defined only in languages that this one cannot call.
    pub fn new(
        symbol: &'a Symbol,
        opened: &'a [Opened],
        heirs: &Heirs<'a>,
        language: Option<Language>,
    ) -> Option<Self> {
        let mut target = Self {
            is_exact: symbol.owner.is_some(),
            has_heirs: !heirs.below.is_empty(),
            above: heirs.above.clone(),
            ..Self::default()
        };
        for file in opened.iter().filter(|file| are_kindred(file.language, language)) {
            for (definition, is_wanted) in &file.defined {
                if *is_wanted { target.add(file, definition) } else { target.add_rival(file, definition, heirs) }
            }
        }
        match (&symbol.home, opened.iter().find(|file| file.wanted().next().is_some())) {
            _ if target.is_defined => {}
            // Every language has code generated from it.
            (_, Some(file)) if file.language() == "Protocol Buffer" && language.is_some() => {
                return Some(Self::default());
            }
            (_, Some(_)) => return None,
            (Some(home), None) if are_kindred(Language::of_path(&home.path), language) => {
                let member_of = symbol.owner.as_deref().filter(|_| matches!(home.kind, Kind::Method | Kind::Field));
                target.owners.extend(member_of);
                target.modules.extend(member_of.is_none().then(|| module_of(&home.path)));
                target.modules.extend(symbol.owner.as_deref().filter(|_| member_of.is_none()));
                (target.former_path, target.is_shared) = (Some(home.path.as_str()), true);
                target.add_home(opened.first().map_or("", |it| it.file.repo), &home.path, home.kind);
            }
            (Some(_), None) => return None,
            (None, None) => target.owners.extend(symbol.owner.as_deref()),
        }
        if !target.owners.is_empty() {
            // What inherits an override does not have the member that was asked for.
            for (heir, base) in &heirs.below {
                let is_overridden = target.rivals.contains(heir) || target.rivals.contains(base);
                if is_overridden {
                    target.rivals.insert(heir)
                } else {
                    target.owners.insert(heir)
                };
            }
        }
        Some(target)
    }

    fn add(&mut self, file: &'a Opened, definition: &'a Definition) {
        let (parent, owner) = (file.structure.parents(definition).next(), file.structure.owner(definition));
        if file.is_member(definition) {
            self.owners.extend(owner);
            // An extension is for every subtype of a type that is defined elsewhere.
            let is_extension = match file.language() {
                "Kotlin" | "Swift" | "Dart" => parent.is_none_or(|it| it.kind == Kind::Implementation),
                "C#" => file.structure.signature(definition, file.file.text).contains("(this "),
                _ => false,
            };
            self.is_open |= is_extension
                || parent.is_some_and(|it| matches!(it.kind, Kind::Interface | Kind::Module | Kind::Constant));
        } else if !file.structure.is_local(definition) {
            // PHP's `namespace Shop;` encloses nothing.
            let namespace =
                file.structure.definitions.first().filter(|it| file.language() == "PHP" && it.kind == Kind::Module);
            let namespace = namespace.and_then(|it| it.name.rsplit('\\').next());
            self.modules.extend(owner.into_iter().chain(namespace).chain([module(file)]));
        }
        self.is_shared |= !file.structure.is_local(definition);
        self.add_home(file.file.repo, file.file.path, definition.kind);
    }

    fn add_home(&mut self, repo: &'a str, path: &'a str, kind: Kind) {
        self.is_defined = true;
        self.is_type |= kind.is_type();
        self.is_field |= matches!(kind, Kind::Field | Kind::Constant);
        self.folders.insert((repo, path.rsplit_once('/').map_or("", |(folder, _)| folder)));
        let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
        self.words.extend(path_words(stem).chain(path_words(repo.rsplit(['/', ':']).next().unwrap_or(repo))));
    }

    fn add_rival(&mut self, file: &'a Opened, definition: &'a Definition, heirs: &Heirs) {
        let is_in_interface = file.structure.parents(definition).next().is_some_and(|it| it.kind == Kind::Interface);
        match file.structure.owner(definition).filter(|_| file.is_member(definition)) {
            Some(owner) if is_in_interface || heirs.above.contains(owner) => self.bases.insert(owner),
            Some(owner) => self.rivals.insert(owner),
            None => self.rival_modules.insert(module(file)),
        };
    }

    /// Whether the file is in the folder of a definition.
    pub fn is_beside(&self, file: &File) -> bool {
        self.folders.contains(&(file.repo, file.folder()))
    }

    /// How likely an import is to lead to a definition. `None` if it plainly leads elsewhere.
    pub fn through(&self, import: &Import, file: &Opened, name: &str) -> Option<Confidence> {
        let mut parts = Vec::from_iter(import.path.split(|it| !is_letter(it) && it != '-').filter(|it| !it.is_empty()));
        let is_among = |modules: &HashSet<&str>, parts: &[&str]| parts.iter().any(|part| modules.contains(part));
        if file.language() == "Go" {
            let leads_to = |(_, folder): &(&str, &str)| match import.path.strip_suffix(folder) {
                _ if folder.is_empty() => parts.iter().rev().take(2).any(|part| self.is_named_by(part)),
                front => front.is_some_and(|front| front.ends_with('/') && front != "encoding/"),
            };
            let may_lead_to = |(_, folder): &(&str, &str)| is_in_nested_module(&import.path, file.file.path, folder);
            let exact = self.folders.iter().any(leads_to).then_some(Confidence::High);
            return exact.or_else(|| self.folders.iter().any(may_lead_to).then_some(Confidence::Medium));
        }
        let is_path = import.path.contains('/');
        if !is_path && parts.len() > 1 && parts.last() == Some(&name) {
            parts.pop();
        }
        let is_relative = import.path.starts_with(['.', '/', '~', '$', '#'])
            || ["@/", "crate::", "super::", "self::"].iter().any(|start| import.path.starts_with(start));
        // Python's `import json` is not the `json` that lies deep in a package.
        let is_top = |(_, folder): &(&str, &str)| folder.trim_start_matches("src/").matches('/').count() == 0;
        let is_library = file.language() == "Python" && !is_relative && parts.len() == 1;
        if is_among(&self.modules, &parts) && !is_among(&self.rival_modules, &parts[parts.len() - 1..]) {
            let is_reached = !is_library || self.is_beside(file.file) || self.folders.iter().any(is_top);
            return Some(if is_reached { Confidence::High } else { Confidence::Low });
        }
        if is_among(&self.modules, &parts) {
            return Some(Confidence::Medium);
        }
        let is_standard = parts.first().is_some_and(|first| STANDARD.contains(first)) && !is_relative;
        let is_near = is_relative || (!is_standard && parts.iter().any(|part| self.is_named_by(part)));
        (is_near && !is_among(&self.rival_modules, &parts)).then_some(Confidence::Medium)
    }

    pub fn shares_words_with(&self, path: &str) -> bool {
        path.contains('.') && self.is_named_by(path)
    }

    pub fn is_named_by(&self, part: &str) -> bool {
        self.modules.contains(part) || path_words(part).any(|word| self.words.contains(&word))
    }
}

/// Whether an import of Go leads to a folder, if the module begins in a folder that holds the importing file too.
fn is_in_nested_module(import: &str, importer: &str, folder: &str) -> bool {
    let is_hosted = import.split('/').next().is_some_and(|host| host.contains('.'));
    let roots = folder.match_indices('/').map(|(at, _)| folder.split_at(at + 1));
    let mut roots = roots.take_while(|(root, _)| !root.split('/').any(|it| matches!(it, "internal" | "pkg" | "cmd")));
    is_hosted && roots.any(|(root, package)| importer.starts_with(root) && import.ends_with(&format!("/{package}")))
}

fn are_kindred(a: Option<Language>, b: Option<Language>) -> bool {
    a == b || KINDRED.iter().any(|family| [a, b].iter().all(|it| it.is_some_and(|it| family.contains(&it.name()))))
}

/// What other files call this one.
fn module<'a>(file: &'a Opened) -> &'a str {
    let text = file.file.text;
    let package = || file.structure.uses(text, 0..text.len()).nth(1).map(|it| it.name);
    (file.language() == "Go").then(package).flatten().unwrap_or(module_of(file.file.path))
}

fn module_of(path: &str) -> &str {
    let mut stems = path.rsplit('/').map(|part| part.split('.').next().unwrap_or_default());
    let skipped = usize::from(path.ends_with(".go") && path.contains('/'));
    let is_name = |stem: &&str| !matches!(*stem, "mod" | "lib" | "index" | "__init__" | "src");
    stems.by_ref().skip(skipped).find(is_name).unwrap_or_default()
}

fn path_words(path: &str) -> impl Iterator<Item = String> {
    let words = path.split(|it: char| !it.is_alphanumeric()).map(str::to_lowercase);
    words.filter(|word| word.len() > 1 && !COMMON.contains(&word.as_str()))
}
