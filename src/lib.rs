//! Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines.
//!
//! Most of Sluice is a service, run by the `sluice` binary. This library offers its batch analysis engine: implement
//! [`Analyzer`], and give it to [`run_batches`] with a [`Model`].

mod api;
mod catalog;
mod cli;
mod config;
mod github;
mod index;
mod jobs;
mod providers;
mod rank;
mod report;
mod runtime;
mod snapshot;
mod syntax;
mod text;
mod upstream;
mod watch;

pub use jobs::analyze::{
    Analyzer, Baseline, Batch, BatchResult, Estimate, Finding, Model, ModelOptions, Severity, Verified,
    estimate_batches, run_batches, to_sarif, verify_findings,
};
pub use report::{Code, Error};

/// What the binary, the tests and the benchmarks use. It can change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::api::Server;
    pub use crate::cli::main;
    pub use crate::config::{Settings, load};
    pub use crate::github::blob_sha;
    pub use crate::jobs::Services;
    pub use crate::providers::embed::Vector;
    pub use crate::rank::{Analysis, Field, Lookup, Statistics, Texts, lookups, search};
    pub use crate::rank::{Document, Hit, Prose, Question, best_lines, documents, prose};
    pub use crate::runtime::Caller;
    pub use crate::runtime::Cpu;
    pub use crate::runtime::RequestContext;
    pub use crate::runtime::Stop;
    pub use crate::runtime::telemetry::Metrics;
    pub use crate::snapshot::remote::{Mode, Remote, Tree, TreeFile};
    pub use crate::snapshot::walk::{Contents, Show, Walker};
    pub use crate::snapshot::{EntryKind, GrepOptions, Key, Object, Pattern, Snapshot, Snapshots, Unsearched};
    pub use crate::text::{Filter, Masked, tokens};
}
