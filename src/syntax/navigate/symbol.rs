//! The name that is looked for.

use regex::regex;

use crate::report::{Error, Result, within};
use crate::syntax::grammar::is_sql;
use crate::syntax::{Definition, Kind, Structure, words};
use crate::text::forms::is_invisible;
use crate::text::terms;

const MAX_TYPED_CHARS: usize = 400;
/// How many of a file's names an error offers.
const MAX_OFFERED: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Symbol {
    pub name: String,
    /// Its type, module, package or file.
    pub owner: Option<String>,
    pub home: Option<Home>,
}

/// Says which one definition is meant. It may have been removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Home {
    pub path: String,
    pub kind: Kind,
}

impl Symbol {
    /// Reads `pay`, `Cart.pay`, `shop::Cart::pay`, `Cart#pay` and `def pay(self):` alike. `field` is for errors.
    pub fn parse(field: &str, typed: &str) -> Result<Self> {
        within(&format!("the length of {field}"), typed.chars().count(), 1..=MAX_TYPED_CHARS)?;
        let typed = typed.replace(is_invisible, "");
        let mut bare = typed.trim().trim_matches(['`', '"', '\'', '“', '”', '‘', '’']).trim_start_matches('@');
        if let Some((name, _, owner)) = words::keyword(bare) {
            let owner = owner.map(|owner| bare[owner].to_owned());
            bare = &bare[name];
            return Ok(Self { name: bare.into(), owner, home: None });
        }
        // What is pasted with a name: a call's arguments, type arguments, Go's `(*Cart)`, Elixir's arity, and
        // the `=` of Ruby's setters.
        let trimmings = regex!(r"\b\([^.].*|\b\(\.\.\.\)|<[\w ,'<>]+>|\(\*?|\)|/\d+$|\b=$");
        let bare = trimmings.replace_all(bare, "");
        let mut parts =
            Vec::from_iter(regex!(r"\.|:+\$?|->|\\+|\b#").split(&bare).map(str::trim).filter(|part| !part.is_empty()));
        match parts.pop().filter(|name| !name.contains(char::is_whitespace)) {
            Some(name) => Ok(Self { name: name.into(), owner: parts.pop().map(String::from), home: None }),
            None => Err(Error::invalid(format!("{field} must be one name, such as `pay` or `Cart.pay`"))),
        }
    }

    /// The terms of which every file that matters has one. `None` for a name with no word in it, such as `==`.
    pub fn terms(&self) -> Option<Vec<String>> {
        let term = |name: &str| terms::of(name).split_terminator(' ').next().map(String::from);
        Some([term(&self.name)?].into_iter().chain(self.owner.as_deref().and_then(term)).collect())
    }

    /// Its definitions in one file, such as a function's overloads or a type's `impl` blocks. The owner counts only if
    /// it tells them apart.
    pub fn in_file<'a>(&self, path: &str, structure: &'a Structure) -> Vec<&'a Definition> {
        let named = structure.all().filter(|it| is_same(path, &it.name, &self.name));
        let (owned, others): (Vec<_>, _) = named.partition(|it| self.is_owner_of(path, structure, it));
        if owned.is_empty() { others } else { owned }
    }

    /// For a file that does not define it.
    pub fn missing_in(&self, path: &str, structure: &Structure) -> Error {
        if !structure.is_parsed {
            let advice = "use grep, then `start_line`";
            return Error::invalid(format!(
                "this file has no grammar here, and `{self}` was not found by words; {advice}"
            ));
        }
        let mut names = Vec::from_iter(self.in_file(path, structure).into_iter().map(|it| structure.full_name(it)));
        if names.is_empty() {
            names.extend(structure.definitions.iter().map(|it| it.name.clone()));
        }
        let more = if names.len() > MAX_OFFERED { " and more" } else { "" };
        names.truncate(MAX_OFFERED);
        let has = if names.is_empty() { "none".into() } else { names.join(", ") + more };
        let unless = if structure.misread.is_empty() { "" } else { " on the lines that its grammar could read" };
        Error::not_found(format!(
            "{path} has no definition of `{self}`{unless}; it has {has}. Give `start_line`, or use symbol"
        ))
    }

    /// For a definition that has the name.
    pub fn is_owner_of(&self, path: &str, structure: &Structure, definition: &Definition) -> bool {
        let own = structure.owner(definition);
        match (&self.home, &self.owner) {
            (Some(home), owner) => home.path == path && (owner.is_none() || own == owner.as_deref()),
            (None, None) => true,
            (None, Some(owner)) => {
                let is_the_files =
                    !matches!(definition.kind, Kind::Method | Kind::Field) && !structure.is_local(definition);
                own.is_some_and(|own| is_same(path, own, owner))
                    || (is_the_files && path.split(['/', '.']).any(|part| part.replace('-', "_") == *owner))
            }
        }
    }
}

pub fn is_same(path: &str, a: &str, b: &str) -> bool {
    a == b || (a.eq_ignore_ascii_case(b) && is_sql(path))
}

impl std::fmt::Display for Symbol {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.owner.iter().try_for_each(|owner| write!(formatter, "{owner}."))?;
        formatter.write_str(&self.name)
    }
}
