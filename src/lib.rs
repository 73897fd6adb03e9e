//! Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines.
//!
//! Most of Sluice is a service, run by the `sluice` binary. This library offers its batch analysis engine: implement
//! [`Analyzer`], and give it to [`run_batches`] with a [`Model`].

mod analyze;
mod answer;
mod api;
mod caller;
mod cli;
mod config;
mod cpu;
mod error;
mod fields;
mod gate;
mod github;
mod job;
mod llm;
mod outcome;
mod pull_request;
mod rank;
mod read;
mod repos;
mod rerank;
mod retrieve;
mod services;
mod snapshot;
mod telemetry;
mod text;
mod upstream;
mod web;

pub use analyze::{Analyzer, Batch, BatchResult, Finding, Model, ModelOptions, Severity, run_batches};
pub use error::{Code, Error};

/// What the binary, the tests and the benchmarks use. It can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::Server;
    pub use crate::caller::Caller;
    pub use crate::cli::main;
    pub use crate::config::{Settings, load};
    pub use crate::cpu::Cpu;
    pub use crate::github::blob_sha;
    pub use crate::job::Job;
    pub use crate::pull_request::changed_files;
    pub use crate::rank::{Document, Filter, Hit, Prose, Question, best_lines, documents, prose};
    pub use crate::services::Services;
    pub use crate::snapshot::{EntryKind, GrepOptions, Key, Snapshot, Snapshots};
    pub use crate::telemetry::Metrics;
    pub use crate::text::tokens;
}
