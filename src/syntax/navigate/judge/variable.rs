//! The variables of a file: those that hide the name, and those whose type is known.

use std::ops::Range;

use super::{Judge, MAX_SOUGHT_OWNERS, is_self};
use crate::syntax::Definition;
use crate::syntax::navigate::file::Opened;
use crate::syntax::navigate::receiver::{self, Binding};
use crate::syntax::uses::Use;

/// A block is followed this far for its end.
const MAX_SCOPE_BYTES: usize = 20_000;

impl<'a> Judge<'a> {
    /// Whether it is a parameter, a local variable, a key or an argument's label.
    pub(super) fn is_variable(&mut self, it: Use, line: u32) -> bool {
        if self.file.import_at(it).is_some() {
            return false;
        }
        let is_key = it.after().starts_with(": ") && it.before().ends_with(['{', ',']);
        if is_key && !self.target.is_field && matches!(self.file.language(), "Go" | "JavaScript" | "TypeScript") {
            return true;
        }
        if self.target.is_type || !it.name.starts_with(char::is_lowercase) || self.file.language() == "Shell" {
            return false;
        }
        let mut functions = self.file.structure.around(line).filter(|it| it.kind.is_callable()).peekable();
        let Some(function) = functions.peek() else { return false };
        let (before, after) = (it.before(), it.after());
        let follows_comma = before.ends_with(['(', ',']);
        let is_parameter = function.head.contains(&(it.byte as u32)) && follows_comma && !it.is_call();
        let is_declared = [" for", "\tfor", " as", " let", " mut", " var", "\tvar", " val", " const"]
            .iter()
            .any(|it| before.ends_with(it));
        let is_assigned =
            after.starts_with(" :=") || after.starts_with(" = ") && matches!(self.file.language(), "Python" | "Ruby");
        if is_parameter || is_declared || is_assigned {
            if self.shadowed.get(&function.name_byte).is_none_or(|(_, end)| *end <= it.byte) {
                let end = if is_parameter { None } else { self.end_of_scope(it) };
                self.shadowed.insert(function.name_byte, (line, end.unwrap_or(usize::MAX)));
            }
            return true;
        }
        let is_label =
            follows_comma && after.starts_with(['=', ':']) && !after.starts_with("==") && !after.starts_with("::");
        // In the other languages a variable hides no function from a call.
        let may_be_hidden =
            !it.is_call() || matches!(self.file.language(), "Python" | "JavaScript" | "TypeScript" | "Go" | "Rust");
        let hides = |function: &Definition| {
            self.shadowed.get(&function.name_byte).is_some_and(|(from, end)| *from < line && it.byte < *end)
        };
        is_label && !self.target.is_field || may_be_hidden && functions.any(hides)
    }

    /// Of a variable that is declared here, unless it lasts as long as its function.
    fn end_of_scope(&self, it: Use) -> Option<usize> {
        let (before, rest) = (it.before(), &self.file.file.text.as_bytes()[it.byte..]);
        let is_in_comprehension =
            before.ends_with(" for") && !matches!(it.line().split_whitespace().next(), Some("for" | "async"));
        let (opening, closing): (&[u8], &[u8]) = match self.file.language() {
            "Python" if is_in_comprehension => (b"([{", b")]}"),
            "Python" | "Ruby" => return None,
            "JavaScript" | "TypeScript" if before.ends_with("var") => return None,
            _ => (b"{", b"}"),
        };
        let mut depth = 0;
        (it.byte..).zip(rest).take(MAX_SCOPE_BYTES).find_map(|(at, byte)| {
            let step = i32::from(opening.contains(byte)) - i32::from(closing.contains(byte));
            depth += if step != 0 && self.file.structure.is_code(at) { step } else { 0 };
            (depth < 0).then_some(at)
        })
    }

    /// The last one in the functions around the line, or else one that is a field or a global.
    pub(super) fn binding(&mut self, variable: Use<'a>, line: u32) -> Option<Binding<'a>> {
        let file = self.file;
        let all = self.bindings.entry(variable.name).or_insert_with(|| receiver::bindings(file, variable.name));
        let function = file.structure.around(line).filter(|it| it.kind.is_callable()).last();
        let start = function.filter(|_| !variable.is_member()).map_or(usize::MAX, |it| it.head.start as usize);
        let earlier = &all[..all.partition_point(|it| it.variable.byte < variable.byte)];
        // Each branch of an `if` may give it another type.
        let in_function = earlier.iter().rev().take(MAX_SOUGHT_OWNERS).take_while(|it| it.variable.byte >= start);
        let may_be_owner = in_function.skip(1).any(|it| self.target.owners.contains(file.unaliased(it.of_type)));
        let local = earlier.last().map(|it| Binding {
            is_sure: it.is_sure && !(may_be_owner && it.variable.after().starts_with(" = ")),
            ..*it
        });
        let is_shared = |it: &&Binding| {
            let is_field = |field: &Definition| field.name_byte as usize == it.variable.byte;
            it.variable.receiver().is_some_and(is_self) || file.structure.all().any(is_field)
        };
        let is_script = function.is_none() && !variable.is_member();
        let local = local.filter(|it| (it.variable.byte >= start || is_script) && !it.variable.is_member());
        let is_own = variable.receiver().is_none_or(|it| is_self(it) || file.language() == "Go");
        if local.is_some() || !is_own {
            return local;
        }
        // Several types of the file may have a field of that name.
        let (mut shared, own) =
            (Vec::from_iter(all.iter().take(MAX_SOUGHT_OWNERS).filter(is_shared)), type_at(file, line));
        if shared.iter().any(|it| own.contains(&it.variable.byte)) {
            shared.retain(|it| own.contains(&it.variable.byte));
        }
        let may_be_owner = shared.iter().any(|it| self.target.owners.contains(file.unaliased(it.of_type)));
        shared.first().map(|first| Binding { is_sure: first.is_sure && !may_be_owner, ..**first })
    }
}

/// The bytes from the type around a line to the next definition outside it.
fn type_at(file: &Opened, line: u32) -> Range<usize> {
    let all = &file.structure.definitions;
    let Some(own) = file.structure.around(line).find(|it| it.kind.is_type()) else { return 0..0 };
    let next = all.get(all.partition_point(|it| it.start_line <= own.end_line));
    own.head.start as usize..next.map_or(usize::MAX, |it| it.head.start as usize)
}
