//! Whether code outside a project can use a definition, by each language's own rule.

use std::collections::{HashMap, HashSet};

use regex::regex;

use super::exports::{self, Exports};
use super::offers;
use super::side::MAX_BASES;
use crate::syntax::{Definition, Kind, Structure};
use crate::text::language::Language;
use crate::text::terms;

pub struct Visibility<'a> {
    language: &'static str,
    path: &'a str,
    text: &'a str,
    structure: &'a Structure,
    exports: &'a Exports,
    /// What the file lists as its own exports.
    listed: HashSet<&'a str>,
    /// For each class, by its name's byte: the lines of its `private:` and the like, and whether each opens it up.
    labels: HashMap<u32, Vec<(u32, bool)>>,
    /// The types and traits that a file of Rust or Swift keeps to itself. What implements them is hidden too.
    hidden_types: HashSet<&'a str>,
    /// What the file's public classes are built on. Users reach its members through them.
    bases: HashSet<&'a str>,
}

impl<'a> Visibility<'a> {
    pub fn new(
        language: Language,
        path: &'a str,
        text: &'a str,
        structure: &'a Structure,
        exports: &'a Exports,
    ) -> Self {
        let mut labels = HashMap::<_, Vec<_>>::new();
        let label = regex!(r"^\s*(public|protected|private)(?:(?: \w+)? ?:)?\s*(?:$|//|/\*|#)");
        for (line, found) in (1..).zip(text.lines()).filter_map(|(line, words)| Some((line, label.captures(words)?))) {
            if let Some(class) = structure.around(line).next() {
                labels.entry(class.name_byte).or_default().push((line, &found[1] == "public"));
            }
        }
        let is_hidden = |it: &&Definition| {
            let is_open = regex!(r"\b(?:pub|public|open) ").is_match(lead(it, text));
            // Rust's `type Error = …`
            let is_associated = it.kind == Kind::Type
                && structure.parents(it).any(|it| matches!(it.kind, Kind::Implementation | Kind::Interface));
            it.kind.is_type() && it.kind != Kind::Implementation && !is_open && !is_associated
        };
        let hidden_types = structure.definitions.iter().filter(is_hidden).map(|it| &*it.name).collect();
        let listed = exports::listed(text).collect();
        let (language, bases) = (language.name(), HashSet::new());
        let mut visibility = Self { language, path, text, structure, exports, listed, labels, hidden_types, bases };
        for _ in 0..MAX_BASES {
            let classes = structure.definitions.iter().filter(|it| it.kind == Kind::Class && visibility.is_public(it));
            let headings =
                classes.filter_map(|it| text.get(it.name_byte as usize + it.name.len()..it.head.end as usize));
            // Neither a type argument nor a metaclass is a base.
            let parts = headings.flat_map(|heading| regex!(r"<.*>|\[.*\]|=[^,]*").split(heading));
            let bases: HashSet<_> = parts.flat_map(terms::words).map(|(_, word)| word).collect();
            if std::mem::replace(&mut visibility.bases, bases).len() == visibility.bases.len() {
                break;
            }
        }
        visibility
    }

    pub fn is_public(&self, definition: &Definition) -> bool {
        let is_open = |it: &Definition| !it.kind.is_callable() && self.is_visible(it);
        let is_known = |name: &str| !self.hidden_types.contains(name);
        let conforms = || match self.language {
            "Rust" => offers::implemented(self.head(definition)).is_some_and(is_known),
            "Swift" => is_known(&definition.name) && offers::protocols(self.head(definition)).any(is_known),
            _ => false,
        };
        definition.kind != Kind::Module
            && (definition.kind != Kind::Implementation || conforms())
            && !self.path.split('/').any(|folder| folder == "internal")
            && !self.is_in_a_value(definition)
            && self.is_visible(definition)
            && self.structure.parents(definition).all(is_open)
    }

    /// If those around it are.
    fn is_visible(&self, definition: &Definition) -> bool {
        let (name, kind, parent) = (&*definition.name, definition.kind, self.structure.parents(definition).next());
        let has =
            |it: &Definition, wanted: &[&str]| terms::words(lead(it, self.text)).any(|(_, it)| wanted.contains(&it));
        let says = |wanted: &[&str]| has(definition, wanted);
        let is_as_its_parent =
            parent.is_some_and(|it| it.kind == Kind::Interface || (kind == Kind::Field && has(it, &["enum"])));
        let is_in = |folder: &str| self.path.split('/').any(|it| it == folder);
        match self.language {
            _ if kind == Kind::Class && parent.is_none() && self.bases.contains(name) => true,
            "Python" if name.starts_with('_') => name.ends_with("__") && kind == Kind::Method,
            "Python" if kind == Kind::Constant && self.head(definition).contains("TypeVar(") => false,
            "Python" if parent.is_some() || exports::is_way_in(self.path) => true,
            "Python" => {
                self.exports.contains_key(name)
                    || (exports::is_taken_whole(self.path, self.exports) && self.is_listed(name))
            }
            "Go" => {
                let mut names = [name].into_iter().chain(definition.receiver.as_deref());
                names.all(|it| it.starts_with(char::is_uppercase)) && !is_in("cmd")
            }
            "Rust" => match kind {
                Kind::Implementation => !self.hidden_types.contains(name),
                Kind::Macro => self.above(definition).contains("macro_export"),
                // What a private module has is often passed on.
                Kind::Module => !matches!(name, "tests" | "test" | "private" | "sealed"),
                _ => is_as_its_parent || lead(definition, self.text).starts_with("pub "),
            },
            "JavaScript" | "TypeScript" | "Vue" | "Svelte" => match (parent, &definition.receiver) {
                _ if name.starts_with(['_', '#']) || says(&["private"]) || self.path.contains(".config.") => false,
                (None, None) => says(&["export", "exports", "declare"]) || self.listed.contains(name),
                _ => true,
            },
            "Java" | "C#" => {
                kind == Kind::Module || says(&["public", "protected"]) || (is_as_its_parent && !says(&["private"]))
            }
            "Swift" if says(&["private", "fileprivate", "internal"]) => says(&["public", "open"]),
            "Swift" => {
                let is_opened = parent.is_some_and(|it| it.kind == Kind::Implementation && has(it, &["public"]));
                kind == Kind::Implementation || says(&["public", "open"]) || is_as_its_parent || is_opened
            }
            "C" | "C++" => {
                let is_header = self.path.rsplit('.').next().is_some_and(|ending| ending.starts_with('h'));
                let is_open = self.label(definition).unwrap_or(parent.is_none_or(|it| !has(it, &["class"])));
                is_header && is_open && !matches!(name, "detail" | "internal")
            }
            "Ruby" => self.label(definition).unwrap_or(true) && !says(&["private"]),
            _ => {
                !says(&["private", "internal", "defp", "defmacrop", "local"])
                    && (kind == Kind::Method && name.starts_with("__") || !name.starts_with('_'))
            }
        }
    }

    /// As the methods of an anonymous class are.
    fn is_in_a_value(&self, definition: &Definition) -> bool {
        let (fields, line) = (&self.structure.declarations, definition.start_line);
        fields[..fields.partition_point(|it| it.start_line < line)].last().is_some_and(|it| it.end_line > line)
    }

    fn head(&self, definition: &Definition) -> &str {
        self.text.get(definition.head.start as usize..definition.head.end as usize).unwrap_or_default()
    }

    fn is_listed(&self, name: &str) -> bool {
        self.listed.is_empty() || self.listed.contains(name)
    }

    /// What the last label above it in its class says.
    fn label(&self, definition: &Definition) -> Option<bool> {
        let labels = self.labels.get(&self.structure.parents(definition).next()?.name_byte)?;
        Some(labels[..labels.partition_point(|(line, _)| *line < definition.start_line)].last()?.1)
    }

    /// Its comments and attributes.
    fn above(&self, definition: &Definition) -> String {
        let before = self.text.get(..definition.head.start as usize).unwrap_or_default();
        before.rsplit('\n').take((definition.start_line - definition.comment_line) as usize + 1).collect()
    }
}

/// The words in front of its name.
fn lead<'a>(definition: &Definition, text: &'a str) -> &'a str {
    text.get(definition.head.start as usize..definition.name_byte as usize).unwrap_or_default().trim_start()
}
