//! The cells of a Jupyter notebook, without their outputs and pictures.

use regex::regex;
use serde::Deserialize;

use crate::text::{Masked, json};

const MAX_ENDING_BYTES: usize = 16;

pub struct Cell {
    /// The name of a file in the cell's language.
    pub like: String,
    /// JSON's escapes can hide a credential from the masking of the whole file.
    pub source: Masked,
}

#[derive(Deserialize)]
struct Notebook {
    #[serde(default)]
    cells: Vec<WrittenCell>,
    /// Where the format before version 4 keeps its cells.
    #[serde(default)]
    worksheets: Vec<Notebook>,
    #[serde(default)]
    metadata: serde_json::Value,
}

#[derive(Deserialize)]
struct WrittenCell {
    cell_type: String,
    #[serde(alias = "input")]
    source: Option<Source>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Source {
    Whole(String),
    Lines(Vec<String>),
}

/// `None` if the text is not a notebook.
pub fn cells(text: &str) -> Option<Vec<Cell>> {
    let notebook: Notebook = json::parse(text.as_bytes()).ok()?;
    let ending = notebook.metadata["language_info"]["file_extension"].as_str();
    let ending = ending.filter(|ending| ending.len() <= MAX_ENDING_BYTES).unwrap_or(".py");
    let picture = regex!(r";base64,[A-Za-z0-9+/=]{100,}");
    let written = notebook.cells.into_iter().chain(notebook.worksheets.into_iter().flat_map(|sheet| sheet.cells));
    let cells = written.map(|cell| {
        let source = match cell.source {
            Some(Source::Whole(source)) => source,
            Some(Source::Lines(lines)) => lines.concat(),
            None => String::new(),
        };
        let like = format!("cell{}", if cell.cell_type == "code" { ending } else { ".md" });
        Cell { like, source: Masked::new(picture.replace_all(&source, ";base64,")) }
    });
    Some(cells.collect())
}
