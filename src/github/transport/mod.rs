//! How a call reaches GitHub, whatever it asks for.
//!
//! A [`Request`] goes through the cache and the merger (`client`), and then through attempts (`attempt`): pauses, quota,
//! the identity's gate, the fleet's lease, the pool. `refusal` says what each no means.

mod app;
mod attempt;
mod batch;
mod client;
mod doubts;
mod graphql;
mod identity;
mod refusal;
mod request;
mod seal;

pub use attempt::TOO_HEAVY;
pub use batch::{Batch, Part};
pub use client::{Transport, Wire, few_at_once};
pub use graphql::{Counted, Nodes};
pub use refusal::{GraphError, paused};
pub use request::{Bucket, Completeness, RAW, Request};
