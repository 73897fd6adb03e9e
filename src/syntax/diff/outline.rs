//! What one side of a change defines and imports.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::syntax::{Definition, Structure};

#[derive(Default)]
pub struct Outline {
    pub structure: Structure,
    /// For each definition, a digest of the lines that are its own and not those of a definition inside it.
    pub digests: Vec<u64>,
    /// In the order they appear, without repeats.
    pub imports: Vec<String>,
    /// For each line, the innermost definition that holds it.
    owners: Vec<Option<usize>>,
}

impl Outline {
    /// `None` if the text cannot be parsed before `stop` says so.
    pub fn of(path: &str, text: &str, stop: &dyn Fn() -> bool) -> Option<Self> {
        if text.is_empty() {
            return Some(Self::default());
        }
        Structure::parsed(path, text, stop).map(|structure| Self::new(structure, text))
    }

    pub fn new(structure: Structure, text: &str) -> Self {
        let definitions = &structure.definitions;
        // Blank lines and line endings say nothing about a definition.
        let digest = |line: &str| (!line.trim().is_empty()).then(|| digest(line.trim_end()));
        let lines: Vec<_> = text.split('\n').map(digest).collect();

        let mut owners = vec![None; lines.len()];
        for (index, it) in definitions.iter().enumerate() {
            owners[it.comment_line as usize - 1..it.end_line as usize].fill(Some(index));
        }
        // Definitions can share their first line, which then has only the last of them for an owner.
        let mut digests: Vec<_> =
            definitions.iter().map(|it| self::digest(lines[it.start_line as usize - 1])).collect();
        for (owner, line) in owners.iter().zip(lines).filter_map(|(owner, line)| owner.zip(line)) {
            digests[owner] = self::digest((digests[owner], line));
        }
        let mut seen = HashSet::new();
        let imports = structure.imports.iter().map(|it| &it.path).filter(|path| seen.insert(*path)).cloned().collect();
        Self { structure, digests, imports, owners }
    }

    /// `line` counts from 0.
    pub fn owner(&self, line: usize) -> Option<&Definition> {
        Some(&self.structure.definitions[(*self.owners.get(line)?)?])
    }

    /// The definitions that hold `line`, innermost first.
    pub fn around(&self, line: usize) -> impl Iterator<Item = &Definition> {
        std::iter::successors(self.owner(line), |it| self.structure.parents(it).next())
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
