//! Batch analysis: many files, one prompt, bounded concurrency.
//!
//! The engine is an [`Analyzer`], `plan` and `runner`. `library` offers it to other programs, and `job` runs it for the
//! service and the command line, with the analysers in `builtin`.

mod analyzer;
mod archive;
mod baseline;
mod batch;
mod binaries;
mod builtin;
mod context;
mod estimate;
mod file;
mod finding;
mod fingerprint;
mod folder;
mod input;
mod job;
mod library;
mod markdown;
mod notebook;
mod outline;
mod picker;
mod plan;
mod preset;
mod pull_request;
mod reply;
mod request;
mod results;
mod review;
mod runner;
mod sarif;
mod summary;
mod touched;

pub use analyzer::Analyzer;
pub use baseline::Baseline;
pub use batch::Batch;
pub use estimate::Estimate;
pub use finding::{Finding, Severity};
pub use library::{
    BatchResult, Model, ModelOptions, Verified, estimate_batches, run_batches, to_sarif, verify_findings,
};
pub use preset::Preset;
pub use reply::{Analysis, BatchReport, Dropped};
pub use request::{Format, Output, PullRequest, Request};
