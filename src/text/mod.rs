//! Pure functions on text. Nothing here waits, or knows where the text came from.

pub mod chunk;
pub mod content;
pub mod diff;
pub mod language;
pub mod redact;
pub mod role;
pub mod syntax;
pub mod terms;
pub mod tokens;
pub mod trace;

pub use content::decode;
