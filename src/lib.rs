//! Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines.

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
#[allow(unused_imports)]
pub mod internal {
    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(analyze, answer);
    expose!(
        llm,
        rerank,
        web,
        api,
        cli,
        fields,
        pull_request,
        read,
        repos,
        retrieve,
        services,
        caller,
        config,
        cpu,
        error,
        gate,
        github,
        job,
        outcome,
        rank,
        snapshot,
        telemetry,
        text,
        upstream
    );
}
