//! The retrieval orchestrator: plan, ask the sources side by side, fuse their contexts, and pack them to the budget.

mod calls;
mod code;
mod code_search;
mod context;
mod fallback;
mod flat;
mod gathered;
mod in_company;
mod in_snapshot;
mod issues;
mod link;
mod meaning;
mod names;
mod pack;
mod pages;
mod plan;
mod professional;
mod projects;
mod query;
mod reply;
mod repositories;
mod request;
mod rerank;
mod sources;
mod watched_threads;
mod web;

pub use context::{Context, Kind};
pub use flat::{Flat, Place};
use gathered::Gathered;
pub use plan::MAX_CONTEXTS;
use plan::Plan;
pub use query::{Earlier, Speaker, Turn, mask, read_query, uncoloured};
pub use reply::{Reply, Searched, SourceReport};
pub use request::{Mode, Request, Source};
use sources::{Findings, explained, find};

use crate::jobs::{Cost, Job, Services};
use crate::report::{Gap, Reason, Report, Result};
use crate::runtime::RequestContext;
use crate::snapshot::Unsearched;

impl Job for Request {
    const NAME: &'static str = "retrieve";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repos.iter()
    }

    /// A model first plans and later judges.
    fn cost(&self) -> Cost {
        let (repos, model) = (self.repos.len() as u32, if self.mode == Mode::Professional { 2 } else { 0 });
        Cost {
            cpu: 2 * repos + 2 + u32::from(!self.is_quick_to_read()),
            github: 2 * repos + 1,
            model,
            ..Cost::default()
        }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let (mode, plan) = (self.mode, Plan::new(services, cx, self).await?);
        let Findings { candidates, sources, mut gaps, minor_gaps, no_file, hint, is_rejected } = match mode {
            Mode::Simple => find(services, cx, &plan).await?,
            // Boxed, so that simple requests do not carry its state.
            Mode::Professional => Box::pin(professional::find_with_model(services, cx, &plan)).await?,
        };
        let had_any = !candidates.is_empty();
        let contexts = services.cpu.run(cx, move || pack::pack(&plan, candidates)).await?;
        cx.repos.note(contexts.iter().flat_map(Context::repos));
        if had_any && contexts.is_empty() {
            gaps.push(Gap::new(Reason::Truncated, "nothing that was found fits in `max_tokens`"));
        }
        let missed = gaps.iter().chain(sources.values().flat_map(|source| &source.report.gaps));
        let unsearched = Unsearched { gaps: missed.cloned().collect(), minor: minor_gaps.clone() };
        let report = unsearched.add_to(Report::found(!contexts.is_empty()));
        let report = no_file.as_deref().or(hint).into_iter().fold(report, explained);
        let ranking = (!gaps.is_empty()).then(|| Report::OK.with(gaps));
        Ok(Reply { report, contexts, sources, ranking, minor_gaps, is_rejected, usage: cx.usage() })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}
