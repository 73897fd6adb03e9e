//! What ranking and navigation need to know of one file. It depends on the file's path and text alone, so it can be kept.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::syntax::chunk::{Chunk, Chunked, Span, Unit, chunk};
use crate::syntax::{Kind, Structure};
use crate::text::forms::plain;
use crate::text::role::Role;
use crate::text::{Masked, terms};

/// A kind of term that a chunk has.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Field {
    /// The terms of its text, and of the names around it.
    Body,
    /// The terms of the names or headings that it defines.
    Names,
    /// The names that it defines, in lower case and as written.
    Symbol,
    /// The names of the definitions around it, in lower case.
    Within,
    /// The terms of the file's name, on its first chunk.
    File,
    /// The terms of the file's folders, on its first chunk.
    Folder,
}

impl Field {
    pub const ALL: [Self; 6] = [Self::Body, Self::Names, Self::Symbol, Self::Within, Self::File, Self::Folder];
}

/// All of an analysis but its terms.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Layout {
    pub role: Role,
    pub lossy: bool,
    pub redacted: bool,
    /// How many terms the file's name has.
    pub name_terms: u32,
    pub chunks: Vec<Measured>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Measured {
    pub span: Span,
    pub body_terms: u16,
    pub name_terms: u16,
    /// It is the licence and imports that open a file of code, or tests inside one.
    pub is_aside: bool,
}

pub struct Analysis {
    pub layout: Layout,
    pub structure: Structure,
    /// For a notebook, the text that the chunks point into.
    pub cells: Option<Masked>,
    /// For each chunk and each field, terms that are each followed by a space.
    pub terms: Vec<[String; Field::ALL.len()]>,
}

impl Analysis {
    /// The layout's `lossy` is the caller's to set.
    pub fn of(path: &str, text: &Masked, parse: bool) -> Self {
        let role = Role::of(path, text);
        let parse = parse && role != Role::Generated;
        Self::of_file(path, text, role, Structure::of(path, text, parse), parse)
    }

    /// The same again from its stored structure, with no parsing. A notebook's definitions are then found by words.
    pub fn from_structure(path: &str, text: &Masked, structure: Structure) -> Self {
        Self::of_file(path, text, Role::of(path, text), structure, false)
    }

    fn of_file(path: &str, text: &Masked, role: Role, structure: Structure, parse: bool) -> Self {
        let ((folders, name), chunked) = (title(path), chunk(path, text, &structure, parse));
        Self { structure, ..Self::new(chunked, text, role, name, folders) }
    }

    /// For Markdown that is no file, such as an issue's thread.
    pub fn of_prose(title: &Masked, text: &Masked) -> Self {
        let mut chunked = chunk("prose.md", text, &Structure::default(), false);
        // An issue with no body is still found by its title.
        if chunked.chunks.is_empty() {
            let span = Span { start_line: 1, end_line: 1, ..Span::default() };
            chunked.chunks.push(Chunk { span, defines: 0..0, within: Vec::new() });
        }
        Self::new(chunked, text, Role::Source, title, "")
    }

    fn new(chunked: Chunked, text: &Masked, role: Role, name: &str, folders: &str) -> Self {
        let (redacted, text) = (text.is_redacted(), chunked.cells.as_ref().unwrap_or(text));
        let mut terms: Vec<_> = chunked.chunks.iter().map(|chunk| fields(chunk, &chunked.units, text)).collect();
        let name = terms::of(name);
        let name_terms = count(&name).into();
        if let Some(first) = terms.first_mut() {
            (first[Field::File as usize], first[Field::Folder as usize]) = (name, terms::of(folders));
        }
        let measure = |(chunk, terms): (&Chunk, &[String; 6])| Measured {
            span: chunk.span,
            body_terms: count(&terms[Field::Body as usize]),
            name_terms: count(&terms[Field::Names as usize]),
            is_aside: is_aside(chunk, &chunked.units),
        };
        let chunks = chunked.chunks.iter().zip(&terms).map(measure).collect();
        let layout = Layout { role, lossy: false, redacted, name_terms, chunks };
        Self { layout, structure: Structure::default(), cells: chunked.cells, terms }
    }
}

/// A file's folders and its name without the ending. A file such as `mod.rs` goes by the name of its folder.
pub fn title(path: &str) -> (&str, &str) {
    let (folders, file) = path.rsplit_once('/').unwrap_or(("", path));
    match file.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty()).unwrap_or(file) {
        "mod" | "__init__" | "index" if !folders.is_empty() => folders.rsplit_once('/').unwrap_or(("", folders)),
        stem => (folders, stem),
    }
}

fn fields(chunk: &Chunk, units: &[Unit], text: &str) -> [String; Field::ALL.len()] {
    let [mut body, mut names, mut symbols, mut within] = [const { String::new() }; 4];
    terms::append(&text[chunk.span.bytes()], &mut body);
    let is_symbol = |unit: &Unit| unit.kind.is_some() && !unit.name.contains(char::is_whitespace);
    for unit in &units[chunk.defines.clone()] {
        terms::append(&unit.name, &mut names);
        let name = bare(&unit.name);
        let lower = name.to_lowercase();
        if unit.kind == Some(Kind::Implementation) {
            within.extend([&lower, " "]);
        } else if is_symbol(unit) {
            symbols.extend([&lower, " ", &as_written(&name), " "]);
        }
    }
    for unit in chunk.within.iter().map(|index| &units[*index]) {
        terms::append(&unit.name, &mut body);
        if is_symbol(unit) {
            within.extend([&bare(&unit.name).to_lowercase(), " "]);
        }
    }
    [body, names, symbols, within, String::new(), String::new()]
}

fn is_aside(chunk: &Chunk, units: &[Unit]) -> bool {
    let is_header = chunk.defines == (0..0) && units.first().is_some_and(|unit| unit.kind.is_some());
    let mut around = chunk.within.iter().copied().chain(chunk.defines.clone().take(1)).map(|index| &units[index]);
    is_header || around.any(|unit| unit.kind == Some(Kind::Module) && unit.name == "tests")
}

/// Without the marks that a question's words cannot hold, as in `valid?` and `$ref`.
fn bare(name: &str) -> Cow<'_, str> {
    plain(name.trim_matches(['?', '!', '=', '$', '#']))
}

/// The [`Field::Symbol`] term that matches a name in its exact letter case.
pub fn as_written(name: &str) -> String {
    format!("={name}")
}

fn count(terms: &str) -> u16 {
    memchr::memchr_iter(b' ', terms.as_bytes()).count().try_into().unwrap_or(u16::MAX)
}
