//! What a file defines, imports and refers to. It depends on path and text alone, so it is found once and stored.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};
use tree_sitter::Tree;

use super::definitions::{Definition, Found, nest};
use super::grammar::{Grammar, is_sql, language};
use super::lines::Lines;
use super::parse::{markup, parse_until};
use super::uses::{self, Use};
use super::{Import, misread, sql, walk, words};
use crate::report::{Error, Gap, Reason, Result};
use crate::text::language::Family;

const MAX_SIGNATURE_BYTES: usize = 1000;

/// Its methods take the text that it was made from, and parse nothing.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Structure {
    /// False if definitions were found by words. Comments and strings are then not told from code.
    pub is_parsed: bool,
    /// In the order they start, so each comes before those it encloses.
    pub definitions: Vec<Definition>,
    /// Fields, the members of enums and C's prototypes. They enclose nothing, and their parents are in `definitions`.
    pub declarations: Vec<Definition>,
    pub imports: Vec<Import>,
    /// The lines, in order, on which the grammar failed so that a definition may be missing or cut short.
    pub misread: Vec<RangeInclusive<u32>>,
    /// The bytes at which a comment or string starts and ends, by turns. Every word outside them is a reference, so
    /// these stand for all references in a tenth of the space that a list would take.
    pub(super) edges: Vec<u32>,
}

impl Structure {
    /// By words, if `parse` is false or the file cannot be parsed. It is empty for what is not code.
    pub fn of(path: &str, text: &str, parse: bool) -> Self {
        if language(path, text).is_none_or(|language| language.family() != Family::Code) || path.ends_with(".ipynb") {
            return Self::default();
        }
        parse.then(|| Self::parsed(path, text, &|| false)).flatten().unwrap_or_else(|| Self::by_words(text))
    }

    /// `None` for a language with no grammar, for text that is over its budget, and once `stop` says so.
    pub fn parsed(path: &str, text: &str, stop: &dyn Fn() -> bool) -> Option<Self> {
        if is_sql(path) {
            let (found, edges) = sql::read(text);
            return Some(Self { is_parsed: true, edges, ..Self::new(found, &Lines::new(text)) });
        }
        Self::of_tree(&parse_until(path, text, stop)?, path, text)
    }

    pub fn of_tree(tree: &Tree, path: &str, text: &str) -> Option<Self> {
        let (grammar, lines) = (Grammar::of(path, text)?, Lines::new(text));
        let walk::Seen { mut found, imports, mut edges, unread } = walk::read(tree, grammar, text);
        if grammar.is_in_markup {
            edges.extend(markup::edges(text));
        }
        edges.sort_unstable();
        let guessed = words::by_keywords(&lines, &unread).into_iter();
        let errors = misread::errors(tree);
        let recovered = words::at_margin(&lines, &errors).into_iter();
        // In C, `struct stat` opens a variable or a function as often as a type.
        let recovered =
            recovered.filter(|it| !(grammar.is_c() && it.kind.is_type())).map(|it| Found { is_recovered: true, ..it });
        found.extend(guessed.chain(recovered).filter(|it| is_code(&edges, it.name.start)));
        let structure = Self { is_parsed: true, imports, edges, ..Self::new(found, &lines) };
        let misread = errors.iter().filter_map(|error| {
            let numbers = lines.covering(error);
            let (first, last) = (numbers.start as u32 + 1, numbers.end as u32);
            (!structure.around(first).any(|it| misread::is_confined_to(it, error, [first, last])))
                .then_some(first..=last)
        });
        Some(Self { misread: misread.collect(), ..structure })
    }

    pub fn by_words(text: &str) -> Self {
        let lines = Lines::new(text);
        Self::new(words::by_shapes(&lines), &lines)
    }

    fn new(found: Vec<Found>, lines: &Lines) -> Self {
        let (definitions, declarations) = nest(found, lines);
        Self { definitions, declarations, ..Self::default() }
    }

    /// The stored form.
    pub fn pack(&self) -> Vec<u8> {
        let mut last = 0;
        let steps = Vec::from_iter(self.edges.iter().map(|edge| edge - std::mem::replace(&mut last, *edge)));
        let fields = (self.is_parsed, &self.definitions, &self.declarations, &self.imports, &self.misread, steps);
        postcard::to_stdvec(&fields).expect("a structure is plain data")
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self> {
        let mut structure: Self =
            postcard::from_bytes(bytes).map_err(|cause| Error::internal("read a stored analysis", cause))?;
        let mut last = 0;
        for edge in &mut structure.edges {
            *edge = edge.saturating_add(last);
            last = *edge;
        }
        Ok(structure)
    }

    pub fn is_misread(&self, lines: RangeInclusive<u32>) -> bool {
        let next = self.misread.get(self.misread.partition_point(|it| it.end() < lines.start()));
        next.is_some_and(|it| it.start() <= lines.end())
    }

    /// Why the definitions on these lines may not be all, or not exact.
    pub fn doubt(&self, lines: RangeInclusive<u32>) -> Option<Gap> {
        let (reason, cause) = match self.is_parsed {
            false => (Reason::NoGrammar, "the file was not parsed, and was read by words"),
            true if self.is_misread(lines) => (Reason::Incomplete, "the file's grammar failed on some lines"),
            true => return None,
        };
        Some(Gap::new(reason, format!("{cause}, so a definition may be missed or cut short")))
    }

    /// Definitions, and then declarations.
    pub fn all(&self) -> impl Iterator<Item = &Definition> + Clone {
        self.definitions.iter().chain(&self.declarations)
    }

    /// The definitions that enclose this one, innermost first.
    pub fn parents(&self, definition: &Definition) -> impl Iterator<Item = &Definition> + use<'_> {
        let parent = |it: &Definition| self.definitions.get(it.parent?);
        std::iter::successors(parent(definition), move |it| parent(it))
    }

    /// The definitions that hold a line, innermost first.
    pub fn around(&self, line: u32) -> impl Iterator<Item = &Definition> {
        let last = self.definitions[..self.definitions.partition_point(|it| it.start_line <= line)].last();
        let chain = last.into_iter().flat_map(|last| std::iter::once(last).chain(self.parents(last)));
        chain.filter(move |it| it.end_line >= line)
    }

    /// The type or module that it belongs to.
    pub fn owner<'a>(&'a self, definition: &'a Definition) -> Option<&'a str> {
        definition.receiver.as_deref().or_else(|| Some(&self.parents(definition).next()?.name))
    }

    /// With its owner, as in `Cart.pay`.
    pub fn full_name(&self, definition: &Definition) -> String {
        self.owner(definition).map_or_else(|| definition.name.clone(), |owner| format!("{owner}.{}", definition.name))
    }

    /// The full name of the innermost definition that holds a line.
    pub fn within(&self, line: u32) -> Option<String> {
        self.around(line).next().map(|it| self.full_name(it))
    }

    /// Whether a function encloses it, so that nothing outside can name it.
    pub fn is_local(&self, definition: &Definition) -> bool {
        self.parents(definition).any(|parent| parent.kind.is_callable())
    }

    /// Its head, on one line and without comments. One that is cut ends in `…`.
    pub fn signature(&self, definition: &Definition, text: &str) -> String {
        self.signature_within(definition, text, MAX_SIGNATURE_BYTES)
    }

    pub fn signature_within(&self, definition: &Definition, text: &str, max_bytes: usize) -> String {
        let whole = definition.head.start as usize..definition.head.end as usize;
        let end = text.floor_char_boundary(whole.end.min(whole.start + max_bytes));
        let (mut kept, mut from) = (String::new(), whole.start);
        for prose in self.prose(whole.start..end) {
            if text.get(prose.clone()).is_some_and(|it| it.starts_with(['#', '/']) || it.starts_with("--")) {
                kept.extend([text.get(from..prose.start).unwrap_or_default(), " "]);
                from = prose.end;
            }
        }
        kept += text.get(from..end).unwrap_or_default();
        let line = kept.split_whitespace().collect::<Vec<_>>().join(" ").replace("( ", "(").replace(", )", ")");
        let line = line.trim_end_matches("=>").trim_end_matches([' ', '{', ':', ';', '=', ',']).replace(" )", ")");
        if end < whole.end { line + "…" } else { line }
    }

    /// Whether the byte is outside comments and strings.
    pub fn is_code(&self, byte: usize) -> bool {
        is_code(&self.edges, byte)
    }

    /// The references in part of the text, such as a chunk: every word of code, with keywords and local names, but
    /// for the names that stand where they are defined.
    pub fn uses<'a>(&self, text: &'a str, bytes: Range<usize>) -> impl Iterator<Item = Use<'a>> {
        let mut defined = Vec::from_iter(self.all().map(|it| it.name_byte as usize).filter(|at| bytes.contains(at)));
        defined.sort_unstable();
        let mut from = bytes.start;
        let code = self.prose(bytes.clone()).chain(std::iter::once(bytes.end..bytes.end));
        let code = code.map(move |prose| std::mem::replace(&mut from, prose.end)..prose.start);
        code.flat_map(|code| uses::all(text, code)).filter(move |it| defined.binary_search(&it.byte).is_err())
    }

    /// The comments and strings, cut to `bytes`.
    fn prose(&self, bytes: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let first = self.edges.partition_point(|edge| *edge as usize <= bytes.start) / 2;
        let pairs = self.edges.as_chunks().0[first..].iter().map(|&[start, end]| (start as usize, end as usize));
        pairs.take_while(move |it| it.0 < bytes.end).map(move |it| it.0.max(bytes.start)..it.1.min(bytes.end))
    }
}

fn is_code(edges: &[u32], byte: usize) -> bool {
    edges.partition_point(|edge| *edge as usize <= byte) % 2 == 0
}

/// In the order they start. There are none if the file cannot be parsed.
pub fn definitions(path: &str, text: &str) -> Vec<Definition> {
    Structure::parsed(path, text, &|| false).map_or_else(Vec::new, |structure| structure.definitions)
}
