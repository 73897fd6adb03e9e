//! Pure functions on text. Nothing here waits, or knows where the text came from.

pub mod content;
pub mod diff;
pub mod redact;
pub mod tokens;

pub use content::decode;
