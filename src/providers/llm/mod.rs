//! The language model's client.
//!
//! A [`Prompt`] goes through the cache, the merger and the check of its reply (`client`), and then through attempts
//! (`attempt`): the provider's pause, the `llm` gate, the fleet's lease, the rate, the pool (`exchange`). `openai` and
//! `anthropic` are the two protocols. `profile` holds what is known to differ between the providers that speak them,
//! and `learnt` what their replies show.

mod anthropic;
mod attempt;
mod budget;
mod client;
mod exchange;
mod expansion;
mod failure;
mod learnt;
mod openai;
mod profile;
mod prompt;
mod reply;
mod schema;
mod strict;
mod terms;
mod thinking;
mod trimming;

pub use client::{Llm, Session};
pub use prompt::{Prompt, fence};
pub use schema::Schema;
