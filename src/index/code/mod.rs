//! The files of watched repositories: what is stored of each, and how they are found and ranked.

mod document;
mod files;
mod grams;
mod note;
mod postings;
mod ranking;
mod update;
mod vectors;

pub use files::Files;
pub use note::Watching;
pub use ranking::{Picked, Shortlist};
pub use update::Begun;
