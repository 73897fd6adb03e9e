//! Pure functions on text. Nothing here waits, or knows where the text came from.

pub mod content;
pub mod diff;
pub mod language;
pub mod redact;
pub mod role;
pub mod syntax;
pub mod tokens;

pub use content::decode;
