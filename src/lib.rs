//! Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines.

/// What the binary, the tests and the benchmarks use. It can change in any release.
#[doc(hidden)]
#[path = "."]
pub mod internal {
    pub mod caller;
    pub mod config;
    pub mod cpu;
    pub mod error;
    pub mod gate;
    pub mod job;
    pub mod outcome;
    pub mod rank;
    pub mod snapshot;
    pub mod telemetry;
    pub mod text;
}

use internal::*;
