//! Whether a use of a name means the definitions that were asked for. `None` says that it plainly does not.

mod free;
mod member;
mod variable;

use std::collections::HashMap;

use regex::regex;

use super::file::Opened;
use super::receiver::{Binding, is_capital};
use super::target::Confidence::{self, High, Low, Medium};
use super::target::Target;
use crate::syntax::uses::Use;

/// A name with more owners is a common one, and that a file names one of them says little.
const MAX_SOUGHT_OWNERS: usize = 20;
/// A longer name is seldom used by two libraries.
const MAX_COMMON_NAME_BYTES: usize = 8;

/// For the uses in one file, in order.
pub struct Judge<'a> {
    name: &'a str,
    file: &'a Opened<'a>,
    target: &'a Target<'a>,
    /// Whether the file names an owner, or lies beside one.
    knows_owner: bool,
    /// The functions that have a variable of that name, each with the line that declares it and the byte where it ends.
    shadowed: HashMap<u32, (u32, usize)>,
    bindings: HashMap<&'a str, Vec<Binding<'a>>>,
}

impl<'a> Judge<'a> {
    pub fn new(name: &'a str, file: &'a Opened<'a>, target: &'a Target<'a>) -> Self {
        let is_named = |owner: &&str| file.file.text.contains(*owner);
        let knows_owner = target.is_beside(file.file) || target.owners.iter().take(MAX_SOUGHT_OWNERS).any(is_named);
        Self { name, file, target, knows_owner, shadowed: HashMap::new(), bindings: HashMap::new() }
    }

    pub fn confidence(&mut self, it: Use<'a>, line: u32) -> Option<Confidence> {
        match self.file.originals.get(it.name).filter(|original| original.name == self.name) {
            Some(original) if !self.is_variable(it, line) => self.of_name(*original, line),
            Some(_) => None,
            None => self.of_name(it, line),
        }
    }

    /// For the name itself, and no alias of it.
    fn of_name(&mut self, it: Use<'a>, line: u32) -> Option<Confidence> {
        let target = self.target;
        match target {
            Target { is_defined: false, owners, .. } if owners.is_empty() => Some(Medium),
            // A type's member may be reached through any value, but a module's only through its name.
            Target { is_defined: false, owners, .. } => match self.as_member(it, line)? {
                High => Some(High),
                _ => owners.iter().any(|owner| is_capital(owner)).then_some(Low),
            },
            _ if self.file.language() == "HCL" => self.in_terraform(it),
            _ if !it.is_member() && self.is_variable(it, line) => None,
            _ if self.is_alias(it) => None,
            Target { owners, .. } => {
                let as_member = if owners.is_empty() { None } else { self.as_member(it, line) };
                as_member.into_iter().chain(self.as_free(it, line)).min()
            }
        }
    }

    /// With arguments, with type arguments, or with only a closure.
    fn is_called(&self, it: Use) -> bool {
        let takes_closure = matches!(self.file.language(), "Swift" | "Kotlin" | "Groovy");
        it.is_call()
            || takes_closure && it.after().trim_start_matches(' ').starts_with('{')
            || regex!(r"^<[\w\s,.:?*&<>\[\]]+> ?[({]").is_match(it.after())
    }

    fn is_rare(&self, it: Use) -> bool {
        self.target.rivals.is_empty() && it.name.len() > MAX_COMMON_NAME_BYTES
    }

    /// Whether an import gives the name to something else.
    fn is_alias(&self, it: Use<'a>) -> bool {
        let is_renamed_itself = it.after().starts_with(" as ") && self.file.import_at(it).is_some();
        self.file.unaliased(it) != it.name && !is_renamed_itself && self.file.wanted().next().is_none()
    }
}

fn is_self(it: Use) -> bool {
    matches!(it.name, "self" | "this" | "cls" | "Self" | "static")
}

/// Whether its imports are of files, and bring no names.
fn names_files(language: &str) -> bool {
    matches!(language, "C" | "C++" | "Ruby" | "Shell" | "Protocol Buffer" | "C#")
}
