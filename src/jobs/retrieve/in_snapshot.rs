//! The search of one snapshot.

use std::sync::Arc;

use super::gathered::naming;
use super::meaning::Opened;
use super::{Context, Gathered, Plan, Searched, Source};
use crate::catalog::Origin;
use crate::jobs::Services;
use crate::report::Result;
use crate::runtime::RequestContext;
use crate::snapshot::{Snapshot, Unsearched};

/// Builds the snapshot if it must.
pub async fn open_and_search(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    origin: &Origin,
) -> Result<Gathered> {
    search(services, cx, plan, origin, services.catalog.snapshot(cx, origin).await?).await
}

pub async fn search(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    origin: &Origin,
    snapshot: Arc<Snapshot>,
) -> Result<Gathered> {
    let searched = Searched {
        repo: origin.name(),
        commit: origin.commit(),
        asked_ref: None,
        embedded: None,
        left_out: snapshot.left_out(),
    };
    let (plan, origin) = (plan.for_code(), origin.clone());
    let search = move || {
        let hits = snapshot.search(&plan.question, &plan.filter, plan.candidates())?;
        let Unsearched { gaps, minor } = snapshot.unsearched(&plan.filter, &plan.query);
        let repo = &searched.repo;
        let [gaps, minor_gaps] = [gaps, minor].map(|gaps| gaps.into_iter().map(|gap| naming(repo, gap)).collect());
        let unmatched = hits.is_empty().then(|| snapshot.unmatched(&plan.filter, &plan.paths)).flatten();
        Ok(Gathered {
            contexts: hits.into_iter().map(|hit| Context::code(Source::Code, &origin, hit)).collect(),
            unmatched: unmatched.iter().map(|why| format!("{repo}: {why}")).collect(),
            gaps,
            minor_gaps,
            snapshots: vec![searched],
            opened: vec![Opened { origin, snapshot, question: plan.question }],
            ..Gathered::default()
        })
    };
    services.cpu.run(cx, search).await?
}
