//! Pure functions on the structure of files: definitions, references, chunks, diffs and manifests.

#[cfg(test)]
mod any_text;
pub mod chunk;
mod definitions;
pub mod diff;
mod grammar;
mod imports;
mod lines;
pub mod manifests;
mod members;
mod misread;
pub mod navigate;
mod nodes;
mod parse;
mod sql;
mod structure;
#[cfg(test)]
mod tests;
mod uses;
mod walk;
mod words;

pub use definitions::{Definition, Kind};
pub use grammar::is_parsed;
pub use imports::Import;
pub use parse::parse;
pub use structure::{Structure, definitions};
