//! A file as an index holds it, and the places in it that have a name.

use std::borrow::Cow;
use std::collections::HashMap;

use memchr::{memchr_iter, memmem};

use super::renames;
use super::symbol::{Symbol, is_same};
use crate::report::Result;
use crate::syntax::grammar::language;
use crate::syntax::uses::{Use, is_letter};
use crate::syntax::{Definition, Import, Kind, Structure};
use crate::text::Masked;
use crate::text::language::{Family, Language};
use crate::text::role::Role;

/// A longer line is cut to this much around the name.
const MAX_LINE_BYTES: usize = 500;
/// Of one name in one file. Each costs a pass over the text.
const MAX_ALIASES: usize = 16;

#[derive(Debug, Clone, Copy)]
pub struct File<'a> {
    /// What its holder knows it by.
    pub number: usize,
    pub repo: &'a str,
    pub path: &'a str,
    /// Masked.
    pub text: &'a str,
    /// From [`Structure::pack`].
    pub packed: &'a [u8],
    pub role: Role,
    pub is_redacted: bool,
}

/// Where a name starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The file's `number`.
    pub file: u32,
    pub byte: u32,
}

/// A file that has the name.
pub struct Opened<'a> {
    pub file: &'a File<'a>,
    pub language: Option<Language>,
    pub structure: Structure,
    /// Of the name, and of what the file's imports call it. Each has its line.
    pub uses: Vec<(Use<'a>, u32)>,
    /// The definitions that have the name, each with whether it is one that was asked for.
    pub defined: Vec<(Definition, bool)>,
    /// For each name that an import gives, the word of that import which it stands for.
    pub originals: HashMap<&'a str, Use<'a>>,
}

impl<'a> File<'a> {
    pub fn structure(&self) -> Result<Structure> {
        Structure::unpack(self.packed)
    }

    /// Whether it is in a language that has definitions.
    pub fn is_code(&self) -> bool {
        language(self.path, self.text).is_some_and(has_definitions)
    }

    pub fn masked(&self, piece: &str) -> Masked {
        Masked::stored(piece, self.is_redacted)
    }

    /// The number and the text of the line that holds a byte.
    pub fn line_at(&self, byte: usize) -> (u32, Masked) {
        let start = self.text[..byte].rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[start..].lines().next().unwrap_or_default();
        let from = (byte - start).saturating_sub(MAX_LINE_BYTES / 4).min(line.len().saturating_sub(MAX_LINE_BYTES));
        let shown = &line[line.floor_char_boundary(from)..line.floor_char_boundary(from + MAX_LINE_BYTES)];
        (1 + count_lines(&self.text[..start]), self.masked(shown.trim()))
    }

    pub(super) fn place(&self, byte: usize) -> Place {
        Place { file: self.number as u32, byte: byte as u32 }
    }

    pub(super) fn folder(&self) -> &'a str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    /// Wherever `name` is a whole word, in comments and strings too.
    pub(super) fn words(&self, name: &str) -> Vec<Use<'a>> {
        let language = language(self.path, self.text).map_or("", Language::name);
        let (text, name): (Cow<str>, Cow<str>) = match language {
            "SQL" => (self.text.to_ascii_lowercase().into(), name.to_ascii_lowercase().into()),
            _ => (self.text.into(), name.into()),
        };
        // The marks that are part of a name, in front of it and behind it.
        let (front, back) = match language {
            "Ruby" | "Elixir" => ("@$", "?!"),
            "Shell" | "HCL" | "PowerShell" | "Clojure" => ("-", "-"),
            "JavaScript" | "TypeScript" | "PHP" => ("$", "$"),
            _ => ("", ""),
        };
        let is_whole = |at: &usize| {
            let (before, after) = (&text[..*at], &text[at + name.len()..]);
            let goes_back = before.ends_with(|it| is_letter(it) || front.contains(it)) && !before.ends_with("::$");
            let goes_on = after.starts_with(|it| is_letter(it) || back.contains(it)) && !after.starts_with("!=");
            !(goes_back && name.starts_with(is_letter) || goes_on && name.ends_with(is_letter))
        };
        let starts = memmem::find_iter(text.as_bytes(), name.as_bytes()).filter(is_whole);
        starts.map(|at| Use::at(self.text, at..at + name.len())).collect()
    }

    /// Decodes its structure only if it has the name. A file in an unknown language may be code.
    pub(super) fn open(&'a self, symbol: &Symbol) -> Result<Option<Opened<'a>>> {
        let language = language(self.path, self.text);
        let mut words = if language.is_none_or(has_definitions) { self.words(&symbol.name) } else { Vec::new() };
        // PHP declares a property with a `$`, and uses it without.
        let is_declared = || self.path.ends_with(".php") && self.text.contains(&format!("${}", symbol.name));
        if words.is_empty() && !is_declared() {
            return Ok(None);
        }
        let structure = self.structure()?;
        let named = structure.all().filter(|it| is_same(self.path, &it.name, &symbol.name));
        let mut defined = Vec::from_iter(named.map(|it| (it.clone(), symbol.is_owner_of(self.path, &structure, it))));
        defined.sort_by_key(|(it, _)| it.name_byte);
        let renames = renames::in_imports(&structure.imports, self.text);
        for (alias, _) in renames.iter().filter(|(_, original)| original.name == symbol.name).take(MAX_ALIASES) {
            words.extend(self.words(alias).into_iter().filter(|it| !it.is_member()));
        }
        words.sort_by_key(|it| it.byte);
        let is_use = |it: &Use| {
            let is_code =
                if structure.is_parsed { structure.is_code(it.byte) } else { !is_comment(self.text, it.byte) };
            // These grammars take `"$name"` and `"{name}"` for plain text.
            let is_put_in = || match language.map(Language::name) {
                Some("Kotlin") => it.before().ends_with('$'),
                // A name in lower case there is a local variable, or a part of a route.
                Some("Rust") if it.name.starts_with(char::is_uppercase) => {
                    let is_opened = it.before().ends_with('{') && !it.before().ends_with("{{");
                    is_opened && it.after().starts_with(['}', ':']) && !is_comment(self.text, it.byte)
                }
                _ => false,
            };
            (is_code || is_put_in()) && defined.binary_search_by_key(&it.byte, |(it, _)| it.name_byte as usize).is_err()
        };
        let (mut counted, mut line) = (0, 1);
        let numbered = words.into_iter().filter(is_use).map(|it| {
            line += count_lines(&self.text[std::mem::replace(&mut counted, it.byte)..it.byte]);
            (it, line)
        });
        let uses = numbered.collect();
        Ok(Some(Opened { file: self, language, structure, uses, defined, originals: HashMap::from_iter(renames) }))
    }
}

impl<'a> Opened<'a> {
    pub fn language(&self) -> &'static str {
        self.language.map_or("", Language::name)
    }

    pub fn wanted(&self) -> impl Iterator<Item = &Definition> {
        self.defined.iter().filter(|(_, is_wanted)| *is_wanted).map(|(it, _)| it)
    }

    /// Whether it is reached through a value or a type, and not through a module.
    pub fn is_member(&self, definition: &Definition) -> bool {
        let parent = self.structure.parents(definition).next().map(|it| it.kind);
        match definition.kind {
            Kind::Method | Kind::Field => self.language() != "Elixir",
            Kind::Function if self.language() == "Ruby" => parent.is_some(),
            Kind::Function => definition.receiver.is_some() && self.language() != "SQL",
            Kind::Constant => parent.is_some_and(Kind::is_type),
            _ => false,
        }
    }

    pub fn is_declaration(&self, definition: &Definition) -> bool {
        let all = &self.structure.declarations;
        all.binary_search_by_key(&definition.name_byte, |it| it.name_byte).is_ok()
    }

    /// The name as its own module has it.
    pub fn unaliased(&self, it: Use<'a>) -> &'a str {
        self.originals.get(it.name).filter(|_| !it.is_member()).unwrap_or(&it).name
    }

    /// Whether the name stands where the grammar failed, and may open a definition there.
    pub fn may_hide_definition(&self) -> bool {
        let is_misread = |line: u32| self.structure.is_misread(line..=line);
        let is_statement = |it: Use, line: u32| {
            let is_in_function = self.structure.around(line).any(|it| it.kind.is_callable());
            (is_in_function && it.line().starts_with([' ', '\t'])) || self.import_at(it).is_some()
        };
        self.wanted().any(|it| self.structure.is_misread(it.start_line..=it.end_line))
            || self.uses.iter().any(|&(it, line)| is_misread(line) && !is_statement(it, line))
    }

    /// The import whose statement holds the use.
    pub fn import_at(&self, it: Use) -> Option<&Import> {
        let around = self.structure.imports.iter().filter(|import| import.bytes.contains(&(it.byte as u32)));
        around.max_by_key(|import| import.path.ends_with(it.name))
    }

    /// The import that brings a name into the file.
    pub fn import_of(&self, name: &str) -> Option<&Import> {
        self.structure.imports.iter().find(|import| import.names().any(|it| it == name))
    }
}

fn has_definitions(language: Language) -> bool {
    language.family() == Family::Code && !matches!(language.name(), "CSS" | "SCSS" | "Less")
}

fn count_lines(text: &str) -> u32 {
    memchr_iter(b'\n', text.as_bytes()).count() as u32
}

/// Without a grammar, only a comment that has its line to itself is known.
fn is_comment(text: &str, byte: usize) -> bool {
    let before = &text[text.ceil_char_boundary(byte.saturating_sub(MAX_LINE_BYTES))..byte];
    let line = before.rsplit('\n').next().unwrap_or_default().trim_start();
    ["//", "/*", "* ", "# ", "-- ", "; ", ";;", "% "].iter().any(|mark| line.starts_with(mark))
}
