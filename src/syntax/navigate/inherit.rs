//! Finds the member that a type has only through a base class, a mixin or an embedded struct.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::file::{File, Opened};
use super::go_on;
use super::receiver::is_capital;
use super::symbol::Symbol;
use super::target::is_member;
use crate::report::Result;
use crate::syntax::lines::Lines;
use crate::syntax::uses::is_letter;
use crate::syntax::{Definition, Kind, Structure};

/// How many of a type's bases, and of theirs, are looked at.
const MAX_BASES: usize = 16;

/// A line of a type's body. Only Go has no word in front.
static MIXIN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m-u)^[ \t]*((?:include|extend|prepend|use) +)?\*?(?:\w+(?:\.|::))*(\w+);?[ \t]*(?://|\r?$)";
    Regex::new(pattern).expect("a valid pattern")
});

/// The nearest base that defines the name, if the owner that was asked for does not.
pub fn base_with(
    symbol: &Symbol,
    opened: &[Opened],
    files: &[File],
    stop: &dyn Fn() -> bool,
) -> Result<Option<String>> {
    let mut definers = HashSet::new();
    for file in opened {
        let members = file.defined.iter().map(|(it, _)| it).filter(|it| is_member(file, it));
        definers.extend(members.filter_map(|it| file.structure.owner(it)));
    }
    if symbol.home.is_some() || definers.is_empty() || opened.iter().any(|file| file.wanted().next().is_some()) {
        return Ok(None);
    }
    let mut types = Vec::from_iter(symbol.owner.clone());
    for at in 0..MAX_BASES {
        let Some(heir) = types.get(at).cloned() else { break };
        for file in files.iter().filter(|it| it.text.contains(&heir) && it.is_code()) {
            go_on(stop)?;
            let structure = file.structure()?;
            let declared = structure.definitions.iter().filter(|it| it.kind.is_type() && it.name == heir);
            for base in declared.flat_map(|it| bases(file, &structure, it)) {
                if definers.contains(&*base) {
                    return Ok(Some(base));
                }
                if types.len() < MAX_BASES && !types.contains(&base) {
                    types.push(base);
                }
            }
        }
    }
    Ok(None)
}

fn bases(file: &File, structure: &Structure, definition: &Definition) -> Vec<String> {
    let signature = structure.signature(definition, file.text);
    let is_alias = definition.kind == Kind::Type && !signature.contains("struct ");
    // Type arguments are no bases, nor are a constructor's parameters.
    let (opening, closing) = if file.path.ends_with(".py") { ("[", "]") } else { ("<[(", ">])") };
    let (mut outside, mut depth) = (String::new(), 0);
    for mark in signature.split(" where ").next().filter(|_| !is_alias).unwrap_or_default().chars() {
        depth += i32::from(opening.contains(mark)) - i32::from(closing.contains(mark));
        outside.push(if depth == 0 { mark } else { ' ' });
    }
    let body = Lines::new(file.text).bytes(definition.start_line as usize - 1..definition.end_line as usize);
    let mixins = MIXIN.captures_iter(&file.text[body]).filter(|it| it.get(1).is_some() != file.path.ends_with(".go"));
    let mut all = Vec::from_iter(outside.split(|it| !is_letter(it)).filter(|it| is_capital(it)).map(String::from));
    all.extend(mixins.map(|it| it[2].to_owned()));
    all
}
