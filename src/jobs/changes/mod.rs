//! What a pull request and a comparison share: changed files, their diffs, and pages that keep to a budget.

pub mod diffs;
pub mod files;
pub mod gaps;
mod page;
mod paged;
mod paging;
mod position;
mod reply;
pub mod texts;
mod unsent;

pub use paged::{Item, Measure, Paged, Parts, shorten};
pub use paging::Paging;
pub use reply::*;
