//! What a file is for in its repository: what the repository declares, or else what conventions suggest.

mod attributes;
mod conventions;
#[cfg(test)]
mod tests;

pub use attributes::{Attributes, Declared};
use conventions::File;
use serde::{Deserialize, Serialize};

use super::language::Family;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Source,
    /// Tests, with their data, and benchmarks.
    Test,
    Example,
    Docs,
    /// Settings, build files and data.
    Config,
    /// Written by a program: lockfiles and minified files too.
    Generated,
    Vendored,
}

impl Role {
    pub const ALL: [Self; 7] =
        [Self::Source, Self::Test, Self::Example, Self::Docs, Self::Config, Self::Generated, Self::Vendored];

    /// By conventions alone. `text` may be empty where only the path is known.
    pub fn of(path: &str, text: &str) -> Self {
        Self::given(Declared::default(), path, text)
    }

    /// What is declared comes before any convention.
    pub fn given(Declared { generated, vendored, documentation }: Declared, path: &str, text: &str) -> Self {
        let file = File::new(path, text);
        let is_code = file.family == Family::Code;
        match (generated, vendored, documentation) {
            (_, Some(true), _) => Self::Vendored,
            (Some(true), ..) => Self::Generated,
            (.., Some(true)) if is_code => Self::Example,
            (.., Some(true)) => Self::Docs,
            (_, None, _) if file.is_vendored() => Self::Vendored,
            (None, ..) if file.is_generated() => Self::Generated,
            (.., None) if file.is_prose() => Self::Docs,
            _ if file.is_test() => Self::Test,
            (.., None) if file.is_example() => Self::Example,
            _ if is_code || file.is_prose() || text.starts_with("#!") => Self::Source,
            _ => Self::Config,
        }
    }
}
