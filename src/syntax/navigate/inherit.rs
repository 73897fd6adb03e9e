//! Which types have a member through a base class, a mixin or an embedded struct.

use std::collections::HashSet;

use regex::regex;

use super::file::{File, Opened};
use super::go_on;
use super::receiver::is_capital;
use super::symbol::Symbol;
use crate::report::Result;
use crate::syntax::lines::Lines;
use crate::syntax::uses::is_letter;
use crate::syntax::{Definition, Kind, Structure, words};

/// How many of a type's bases, and of theirs, are looked at.
const MAX_BASES: usize = 16;
/// How many generations of subclasses are looked for, and how many of each are followed further.
const MAX_GENERATIONS: usize = 3;
const MAX_FOLLOWED_HEIRS: usize = 5;

/// The types that the owner inherits from, and those that inherit from it.
#[derive(Default)]
pub struct Heirs<'a> {
    pub above: HashSet<&'a str>,
    /// Each with its base, which comes before it.
    pub below: Vec<(&'a str, &'a str)>,
}

/// A type that names another on the line that opens it is taken to inherit from it.
pub fn heirs<'a>(symbol: &'a Symbol, files: &'a [File], stop: &dyn Fn() -> bool) -> Heirs<'a> {
    let (mut heirs, mut latest) = (Heirs::default(), Vec::from_iter(symbol.owner.as_deref()));
    let mut seen = HashSet::new();
    for _ in 0..MAX_GENERATIONS {
        for base in std::mem::take(&mut latest) {
            for file in files.iter().take_while(|_| !stop()) {
                for it in file.words(base) {
                    let line = it.line();
                    // Most lines that name a type open none.
                    if !["class ", "struct ", "interface ", "trait ", "object "].iter().any(|it| line.contains(it)) {
                        continue;
                    }
                    let Some((name, Kind::Class, _)) = words::keyword(line) else { continue };
                    let heir = &line[name.clone()];
                    if Some(heir) == symbol.owner.as_deref() {
                        heirs.above.extend(line[name.end..].split(|it| !is_letter(it)));
                    } else if heir != base && seen.insert(heir) {
                        heirs.below.push((heir, base));
                        latest.extend((latest.len() < MAX_FOLLOWED_HEIRS).then_some(heir));
                    }
                }
            }
        }
    }
    heirs
}

/// The nearest base that defines the name, if the owner that was asked for does not.
pub fn base_with(
    symbol: &Symbol,
    opened: &[Opened],
    files: &[File],
    stop: &dyn Fn() -> bool,
) -> Result<Option<String>> {
    let mut definers = HashSet::new();
    for file in opened {
        let members = file.defined.iter().map(|(it, _)| it).filter(|it| file.is_member(it));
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
            for base in declared.take(MAX_BASES).flat_map(|it| bases(file, &structure, it)) {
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
    // A line of a type's body. Only Go has no word in front.
    let mixin = regex!(r"(?m-u)^[ \t]*((?:include|extend|prepend|use) +)?\*?(?:\w+(?:\.|::))*(\w+);?[ \t]*(?://|\r?$)");
    let body = Lines::new(file.text).bytes(definition.start_line as usize - 1..definition.end_line as usize);
    let mixins = mixin.captures_iter(&file.text[body]).filter(|it| it.get(1).is_some() != file.path.ends_with(".go"));
    let mut all = Vec::from_iter(outside.split(|it| !is_letter(it)).filter(|it| is_capital(it)).map(String::from));
    all.extend(mixins.map(|it| it[2].to_owned()));
    all
}
