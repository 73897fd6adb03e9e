//! Everything that a caller can ask for: the [`Job`] trait, the way in, and a module for each job. No job knows of HTTP,
//! MCP or the terminal.

mod admission;
mod audit;
pub mod fields;
mod forecast;
mod job;
pub mod memo;
pub mod paging;
mod record;
mod services;

pub mod analyze;
pub mod answer;
pub mod changes;
mod company;
pub mod compare;
pub mod diff;
pub mod history;
pub mod outline;
pub mod pull_request;
pub mod read;
pub mod repos;
pub mod retrieve;
pub mod symbol;

pub use admission::submit;
pub use forecast::Cost;
pub use job::{Arrival, Call, CommonFields, Job};
pub use record::start_series;
pub use services::Services;
