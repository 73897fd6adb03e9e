//! An outline, as JSON and as lines of text.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::report::Report;
use crate::runtime::Usage;
use crate::syntax::navigate::File;
use crate::syntax::{Definition, Kind, Structure};
use crate::text::Masked;

const MAX_SIGNATURE_BYTES: usize = 160;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = OutlineReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub commit: Option<String>,
    /// In path order. A file of which nothing is shown is not listed.
    pub files: Vec<FileOutline>,
    /// How many definitions did not fit.
    pub omitted: usize,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FileOutline {
    pub path: String,
    /// In the order of the file.
    pub symbols: Vec<Symbol>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = OutlineSymbol)]
pub struct Symbol {
    pub name: String,
    #[schema(value_type = String)]
    pub kind: Kind,
    pub start_line: u32,
    pub end_line: u32,
    /// A long one is cut, and ends in `…`.
    #[schema(value_type = String)]
    pub signature: Masked,
    /// How many of the symbols before it enclose it.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub depth: u32,
}

fn is_zero(depth: &u32) -> bool {
    *depth == 0
}

impl Reply {
    /// A heading for each file, and a line for each symbol.
    pub fn lines(&self) -> Vec<String> {
        let file = |it: &FileOutline| {
            let heading = format!("## {}", it.path.replace(char::is_control, " "));
            std::iter::once(heading).chain(it.symbols.iter().map(Symbol::line)).collect::<Vec<_>>()
        };
        self.files.iter().flat_map(file).collect()
    }
}

impl Symbol {
    pub(super) fn of(definition: &Definition, structure: &Structure, file: &File) -> Self {
        let mut signature = structure.signature(definition, file.text);
        if signature.len() > MAX_SIGNATURE_BYTES {
            signature.replace_range(signature.floor_char_boundary(MAX_SIGNATURE_BYTES).., "…");
        }
        let Definition { name, kind, start_line, end_line, depth, .. } = definition.clone();
        Self { name, kind, start_line, end_line, signature: file.masked(&signature), depth }
    }

    pub(super) fn line(&self) -> String {
        let (indent, signature) = (" ".repeat(self.depth as usize), self.signature.replace(char::is_control, " "));
        format!("{indent}{}-{} {signature}", self.start_line, self.end_line)
    }
}
