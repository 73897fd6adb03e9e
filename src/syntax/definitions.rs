//! Definitions, and how they lie within each other.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::lines::Lines;

const MAX_NAME_BYTES: usize = 200;
const MAX_COMMENT_LINES: usize = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Function,
    Method,
    Class,
    Interface,
    /// A struct, enum, union, alias, message or table.
    Type,
    /// Rust's `impl` or Swift's `extension`, named for its type.
    Implementation,
    Module,
    /// A constant or variable outside any function.
    Constant,
    Macro,
    /// A field, a property or a member of an enum.
    Field,
    /// What Terraform manages; an index, trigger or sequence in SQL.
    Resource,
}

/// Lines count from 1, and both ends are included.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub kind: Kind,
    pub start_line: u32,
    pub end_line: u32,
    /// Where its leading comments and attributes start; `start_line` if it has none.
    pub comment_line: u32,
    /// How many definitions enclose it.
    pub depth: u32,
    /// The index of the definition that encloses it.
    pub parent: Option<usize>,
    /// The owner that it names itself, as in `func (c *Cart) Pay()` and `void Cart::pay()`.
    pub receiver: Option<String>,
    pub name_byte: u32,
    /// The bytes of its signature.
    pub head: Range<u32>,
    /// The grammar failed here, and only the shape of its first line tells of it.
    pub is_recovered: bool,
}

/// A definition as its finder sees it, in bytes.
pub struct Found {
    pub name: Range<usize>,
    pub kind: Kind,
    pub bytes: Range<usize>,
    /// Where what its comments stand above starts.
    pub lead: usize,
    pub head: Range<usize>,
    pub receiver: Option<Range<usize>>,
    pub is_declaration: bool,
    pub is_recovered: bool,
}

impl Kind {
    pub fn is_callable(self) -> bool {
        matches!(self, Self::Function | Self::Method)
    }

    /// Whether it may have methods and fields.
    pub fn is_type(self) -> bool {
        matches!(self, Self::Class | Self::Interface | Self::Type | Self::Implementation)
    }
}

/// For people.
impl std::fmt::Display for Kind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl Definition {
    /// Rust's `mod name;` only points at another file.
    pub fn is_pointer(&self) -> bool {
        self.kind == Kind::Module && self.end_line == self.start_line
    }
}

impl Found {
    pub fn new(name: Range<usize>, kind: Kind, head: Range<usize>) -> Self {
        let (bytes, lead) = (head.clone(), head.start);
        Self { name, kind, bytes, lead, head, receiver: None, is_declaration: false, is_recovered: false }
    }
}

/// The definitions and the declarations. Of two with their names in one place, the first stays.
pub fn nest(mut all: Vec<Found>, lines: &Lines) -> (Vec<Definition>, Vec<Definition>) {
    let mut named = foldhash::HashSet::default();
    all.retain(|it| named.insert(it.name.start));
    all.sort_by_key(|it| it.bytes.start);
    let name = |bytes: Range<usize>| {
        let name = lines.text.get(bytes)?;
        ((1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains('\n') && name != "_").then(|| name.to_owned())
    };
    let (mut definitions, mut declarations) = (Vec::<Definition>::new(), Vec::new());
    let (mut open, mut comments_from) = (Vec::<(usize, usize)>::new(), 0);
    for found in all {
        let Some(own_name) = name(found.name.clone()) else { continue };
        while open.pop_if(|(_, end)| *end <= found.bytes.start).is_some() {}
        // It stands at the margin, so a function that seems to hold it has lost its end.
        if found.is_recovered {
            open.truncate(open.iter().take_while(|(at, _)| !definitions[*at].kind.is_callable()).count());
        }
        // A constructor's parameter may be a field of its class.
        let is_parameter =
            found.kind == Kind::Field && open.last().is_some_and(|(at, _)| definitions[*at].kind.is_callable());
        let depth = open.len() - usize::from(is_parameter);
        let parent = open[..depth].last().map(|(index, _)| *index);
        let is_member =
            parent.is_some_and(|at| definitions[at].kind.is_type() || definitions[at].kind == Kind::Constant);
        let [lead_line, start_line, end_line] =
            [found.lead, found.bytes.start, found.bytes.end.max(found.name.end) - 1].map(|at| lines.holding(at) + 1);
        // The last definition's first line is no comment, even if it opens with an attribute.
        let above = lines.text.get(comments_from..found.lead).unwrap_or_default();
        comments_from = lines.start(start_line);
        let definition = Definition {
            name: own_name,
            kind: if found.kind == Kind::Function && is_member { Kind::Method } else { found.kind },
            start_line: start_line as u32,
            end_line: end_line as u32,
            comment_line: lead_line as u32 - leading_lines(above),
            depth: depth as u32,
            parent,
            receiver: found.receiver.and_then(name),
            name_byte: found.name.start as u32,
            head: found.head.start as u32..found.head.end as u32,
            is_recovered: found.is_recovered,
        };
        if found.is_declaration {
            declarations.push(definition);
        } else {
            open.push((definitions.len(), found.bytes.end));
            definitions.push(definition);
        }
    }
    (definitions, declarations)
}

/// How many whole lines of comments and attributes end `before`, the text in front of a definition.
fn leading_lines(before: &str) -> u32 {
    let Some(above) = before.trim_end_matches([' ', '\t']).strip_suffix('\n') else { return 0 };
    let (mut count, mut pending, mut in_block) = (0, 0, false);
    for line in above.rsplit('\n').take(MAX_COMMENT_LINES).map(str::trim) {
        in_block |= line.ends_with("*/");
        pending += 1;
        let is_hash =
            line.strip_prefix('#').is_some_and(|rest| !rest.starts_with(|c: char| c.is_alphabetic() || c == '!'));
        if line.starts_with("/*")
            || (!in_block && (is_hash || ["//", "@", "-- "].iter().any(|it| line.starts_with(it))))
        {
            (count, in_block) = (pending, false);
        } else if !in_block || line.contains("/*") {
            break;
        }
    }
    count
}
