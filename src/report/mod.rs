//! How work ends: an error, or an outcome with the gaps in it.

mod error;
mod outcome;
mod reason;
mod status;

pub use error::{Code, Error, Result, within};
pub use outcome::{Gap, Outcome, Report};
pub use reason::Reason;
