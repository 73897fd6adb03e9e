//! What a pull request and a comparison share: changed files, their diffs, and pages that keep to a budget.

pub mod diffs;
pub mod files;
pub mod gaps;
mod page;
mod paged;
mod position;
mod reply;
pub mod texts;
mod unsent;

pub use page::cut;
pub use paged::{Item, Measure, Paged, Parts, shorten};
pub use position::Position;
pub use reply::*;
pub use unsent::Unsent;
