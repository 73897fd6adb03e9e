//! Ranked, cited context from GitHub for coding agents, review bots and RAG pipelines.

mod caller;
mod config;
mod cpu;
mod error;
mod gate;
mod github;
mod job;
mod outcome;
mod rank;
mod snapshot;
mod telemetry;
mod text;
mod upstream;

/// What the binary, the tests and the benchmarks use. It can change in any release.
#[doc(hidden)]
#[allow(unused_imports)]
pub mod internal {
    macro_rules! expose {
        ($($module:ident),*) => { $(pub mod $module { pub use crate::$module::*; })* };
    }
    expose!(caller, config, cpu, error, gate, github, job, outcome, rank, snapshot, telemetry, text, upstream);
}
