//! What a job would send, found by writing each prompt and sending none.

use std::sync::Arc;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Analyzer;
use super::file::{File, Skip};
use super::plan::{Piece, Planner};
use super::results::Results;
use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext, Stop};

/// What the first pass would send. Repairs and `verify` come on top.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Estimate {
    /// The files that have a batch.
    pub files: usize,
    /// Those with a kept result included.
    pub batches: usize,
    /// In the prompts that would be sent, as o200k counts them.
    pub input_tokens: usize,
    /// The batches whose result is kept from an earlier run, and which cost nothing.
    pub cached_batches: usize,
    /// What those would have taken.
    pub cached_tokens: usize,
}

impl std::fmt::Display for Estimate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { files, batches, input_tokens, cached_batches, .. } = self;
        write!(formatter, "files: {files}, batches: {batches} ({cached_batches} kept), input tokens: {input_tokens}")
    }
}

/// `on_skip` is told of each file that a pass would not send.
pub async fn estimate<A: Analyzer>(
    planner: &Arc<Planner<A>>,
    cpu: &Cpu,
    cx: &RequestContext,
    results: Option<&Results>,
    files: Vec<File>,
    mut on_skip: impl FnMut(&File, Option<usize>, Skip),
) -> Result<Estimate> {
    let write = |planner: &Planner<A>, pieces: Vec<Piece>, stop: &Stop| {
        let prompt = |Piece { pass, batch, .. }| match batch {
            _ if stop.is_due() => Err(Error::deadline("the estimate")),
            Ok(batch) => planner.passes[pass.unwrap_or_default()].prompt(&batch).map(Ok),
            Err(why) => Ok(Err((pass, why))),
        };
        pieces.into_iter().map(prompt).collect::<Result<Vec<_>>>()
    };
    let (mut written, mut estimate) = (std::pin::pin!(planner.cut_each(cpu, cx, files, write)), Estimate::default());
    while let Some((file, prompts)) = written.next().await.transpose()? {
        estimate.files += usize::from(prompts.iter().any(|prompt| prompt.is_ok()));
        for prompt in prompts {
            match (prompt, results) {
                (Err((pass, why)), _) => on_skip(&file, pass, why),
                (Ok(prompt), Some(results)) if results.get(&prompt).await.is_some() => {
                    estimate.batches += 1;
                    estimate.cached_batches += 1;
                    estimate.cached_tokens += prompt.tokens();
                }
                (Ok(prompt), _) => {
                    estimate.batches += 1;
                    estimate.input_tokens += prompt.tokens();
                }
            }
        }
    }
    Ok(estimate)
}
