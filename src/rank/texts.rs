//! A corpus in memory: a few files, which may have been picked from many more.

use std::ops::Range;
use std::sync::Arc;

use memchr::memmem;

use super::analysis::{Analysis, Field};
use super::corpus::{Catalog, Corpus, Posting, Statistics};
use crate::report::Result;
use crate::syntax::Structure;
use crate::text::{Masked, terms};

#[derive(Default)]
pub struct Texts {
    catalog: Catalog,
    texts: Vec<Masked>,
    structures: Vec<Structure>,
    fields: [Terms; Field::ALL.len()],
    statistics: Option<Statistics>,
}

/// One field of every chunk. For one question, reading through it is quicker than indexing it.
#[derive(Default)]
struct Terms {
    /// Each has a space on both sides.
    text: String,
    /// Where each chunk's terms start.
    starts: Vec<usize>,
}

impl Texts {
    /// For files that were picked from those that `statistics` describe.
    pub fn among(statistics: Statistics) -> Self {
        Self { statistics: Some(statistics), ..Self::default() }
    }

    /// Files are numbered as they are added. The words of `about`, such as a repository's name and description, count
    /// as those of the file's folders do.
    pub fn add(&mut self, path: &str, about: &str, text: Masked, mut analysis: Analysis) {
        if let Some(first) = analysis.terms.first_mut() {
            terms::append(about, &mut first[Field::Folder as usize]);
        }
        for chunk in &analysis.terms {
            for (field, terms) in self.fields.iter_mut().zip(chunk) {
                field.starts.push(field.text.len());
                field.text.extend([" ", terms]);
            }
        }
        self.catalog.add(path.into(), Arc::new(analysis.layout));
        self.texts.push(analysis.cells.unwrap_or(text));
        self.structures.push(analysis.structure);
    }
}

impl Corpus for Texts {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn postings(&self, field: Field, term: &str) -> Result<Vec<Posting>> {
        let Terms { text, starts } = &self.fields[field as usize];
        let opening = format!(" {term}");
        let places = memmem::find_iter(text.as_bytes(), &opening);
        let places = places.filter(|at| !term.is_empty() && text[at + opening.len()..].starts_with(' '));
        let chunks: Vec<_> = places.map(|at| starts.partition_point(|start| *start <= at) as u32 - 1).collect();
        Ok(chunks.chunk_by(u32::eq).map(|run| Posting { chunk: run[0], count: run.len() as u32 }).collect())
    }

    fn text(&self, file: usize, bytes: Range<usize>) -> Result<&str> {
        Ok(&self.texts[file][bytes])
    }

    fn structure(&self, file: usize) -> Result<Structure> {
        Ok(self.structures[file].clone())
    }

    fn statistics(&self) -> Option<&Statistics> {
        self.statistics.as_ref()
    }
}
