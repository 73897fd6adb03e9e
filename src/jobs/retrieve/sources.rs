//! Asks the plan's sources side by side, and says how each fared.

use std::collections::BTreeMap;

use futures::future::try_join_all;

use super::{
    Context, Gathered, Plan, Source, SourceReport, code, gathered, issues, meaning, pack, projects, repositories,
    rerank, web,
};
use crate::jobs::Services;
use crate::report::{Gap, Outcome, Reason, Report, Result};
use crate::runtime::RequestContext;

/// Everything that the sources offer, before any of it is chosen.
#[derive(Default)]
pub struct Findings {
    pub candidates: Vec<Context>,
    pub sources: BTreeMap<Source, SourceReport>,
    /// What the model or the reranker could not do.
    pub gaps: Vec<Gap>,
    pub minor_gaps: Vec<Gap>,
    /// Why there was no file to search, if the filters left none.
    pub no_file: Option<String>,
    /// What to try, if the question's words matched badly.
    pub hint: Option<&'static str>,
    /// The judge found no candidate of any use.
    pub is_rejected: bool,
}

/// Fails only when no source could look, or when the request itself is at fault.
pub async fn find(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Findings> {
    let is_open = plan.repos.is_empty() && plan.sources.contains(&Source::Code);
    let turn = if is_open { Some(services.github_search.admit_in_time(cx).await?) } else { None };
    let narrowed = if plan.repos.is_empty() { Box::pin(projects::narrowed(services, cx, plan)).await? } else { None };
    let plan = narrowed.as_ref().unwrap_or(plan);
    let has_alternative = plan.sources.len() > 1 || plan.repos.len() > 1;
    let asking = &if has_alternative { cx.impatient() } else { cx.clone() }.leaving_time_to_reply();
    let asked = (plan.sources.iter())
        .map(|&source| async move { Gathered::unless_fatal(ask(services, asking, plan, source).await) });
    let mut parts = try_join_all(asked.collect::<Vec<_>>()).await?;
    Box::pin(web::add_files(services, cx, plan, &mut parts)).await;
    drop(turn);
    gathered::require_one(&parts)?;

    let mut findings = Findings { no_file: parts.iter().find_map(|part| no_file(plan, part)), ..Findings::default() };
    findings.hint = meaning::hint(services, plan, &parts);
    for (&source, part) in plan.sources.iter().zip(parts) {
        let mut fared = part.report(plan.explain);
        if let (Source::Code, None, Some(hint)) = (source, &findings.no_file, findings.hint) {
            fared.report = explained(fared.report, hint);
        }
        match &findings.no_file {
            None => findings.candidates.extend(part.contexts),
            Some(why) if source == Source::Code => fared.report = explained(fared.report, why),
            // The caller asked about some files, and an issue would pass for an answer from them.
            Some(_) => fared.report = Report::bare(Outcome::Skipped, Some(Reason::NotRequested)),
        }
        findings.minor_gaps.extend(part.minor_gaps);
        findings.sources.insert(source, fared);
    }
    if let Some(reranker) = &services.reranker {
        let all = std::mem::take(&mut findings.candidates);
        findings.candidates = services.cpu.run(cx, move || pack::choose(all, usize::MAX)).await?;
        let reranked = rerank::rerank(reranker, cx, &plan.query, &mut findings.candidates).await;
        findings.gaps.extend(reranked.as_ref().err().map(Gap::from));
    }
    Ok(findings)
}

async fn ask(services: &Services, cx: &RequestContext, plan: &Plan, source: Source) -> Result<Gathered> {
    match source {
        Source::Code => {
            let by_words = match plan.repos.is_empty() {
                true => code::everywhere(services, cx, plan).await?,
                false => code::in_named(services, cx, plan).await?,
            };
            Ok(meaning::add(services, cx, plan, by_words).await)
        }
        Source::Issues => issues::search(services, cx, plan).await,
        Source::Repos => repositories::search(services, cx, plan).await,
        Source::Web => web::search(services, cx, plan).await,
    }
}

/// One of several repositories may well lack a folder, so this is only for when all that were searched do.
fn no_file(plan: &Plan, part: &Gathered) -> Option<String> {
    let searched = part.snapshots.len() + usize::from(part.coverage.is_some());
    let is_in_all = !plan.repos.is_empty() && !part.unmatched.is_empty() && part.unmatched.len() == searched;
    is_in_all.then(|| part.unmatched.join("; "))
}

/// With `why` at the end of its `detail`.
pub fn explained(report: Report, why: &str) -> Report {
    let detail = report.detail.as_ref().map_or(why.into(), |missed| format!("{missed}; {why}"));
    Report { detail: Some(detail), ..report }
}
