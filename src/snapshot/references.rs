//! A snapshot's files, as navigation reads them.

use std::ops::Range;

use super::Snapshot;
use crate::rank::{Corpus, Field};
use crate::report::Result;
use crate::syntax::navigate::{self, File, Places, Symbol};
use crate::text::Filter;

impl Snapshot {
    /// Text files are numbered in path order. `repo` is the snapshot's name.
    pub fn file<'a>(&'a self, repo: &'a str, number: usize) -> Result<File<'a>> {
        let (segment, file) = self.stored[number];
        let (segment, record) = (&self.segments[segment], &self.segments[segment].files[file]);
        Ok(File {
            number,
            repo,
            path: &record.path,
            text: segment.text(record.text.clone())?,
            packed: segment.bytes(record.structure.clone())?,
            role: self.catalog.role(number),
            is_redacted: record.layout.redacted,
        })
    }

    /// The numbers of the text file at `path`, or of those in that folder.
    pub fn files_at(&self, path: &str) -> Range<usize> {
        let path_of = |&(segment, file): &(usize, usize)| &*self.segments[segment].files[file].path;
        if let Ok(number) = self.stored.binary_search_by(|it| path_of(it).cmp(path)) {
            return number..number + 1;
        }
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        let start = self.stored.partition_point(|it| path_of(it) < prefix.as_str());
        start..start + self.stored[start..].partition_point(|it| path_of(it).starts_with(&prefix))
    }

    /// The index of terms says which files may have the name, and only those are read.
    pub fn find(&self, repo: &str, symbol: &Symbol, filter: &Filter, stop: &dyn Fn() -> bool) -> Result<Places> {
        let terms = symbol.terms();
        let mut numbers = Vec::from_iter(if terms.is_some() { 0..0 } else { self.files_at("") });
        for term in terms.iter().flatten() {
            numbers.extend(self.postings(Field::Body, term)?.iter().map(|it| self.catalog.file_of(it.chunk)));
        }
        numbers.sort_unstable();
        numbers.dedup();
        let files = numbers.into_iter().take_while(|_| !stop()).map(|number| self.file(repo, number));
        navigate::find(symbol, &files.collect::<Result<Vec<_>>>()?, filter, stop)
    }
}
