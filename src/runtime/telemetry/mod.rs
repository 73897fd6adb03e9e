//! Logs, metrics and traces. None ever holds a token, a question or a file's text.

pub mod logs;
mod metrics;
mod trace;

pub use metrics::Metrics;
pub use trace::{Span, Trace};
