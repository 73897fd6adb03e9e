//! Pure functions on text. Nothing here waits, or knows where the text came from.

pub mod content;
mod filter;
pub mod forms;
pub mod issue;
pub mod json;
pub mod language;
pub mod markdown;
mod marks;
mod masked;
pub mod mentions;
mod redact;
pub mod role;
pub mod terms;
pub mod tokens;
pub mod trace;

pub use content::decode;
pub use filter::{Filter, FilterError};
pub use marks::Marks;
pub use masked::Masked;
