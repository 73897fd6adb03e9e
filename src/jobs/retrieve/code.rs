//! The `code` source: snapshots for named repositories, and GitHub's search, or its substitute, for an open question.

use futures::future::{join, try_join, try_join_all};

use super::projects::Project;
use super::{Gathered, Plan, code_search, fallback, in_company, in_snapshot};
use crate::catalog::{Located, Reference};
use crate::github::{Link, Search, Target};
use crate::jobs::Services;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

pub async fn in_named(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    let named = plan.repos.iter().filter(|reference| reference.pattern().is_none());
    let searches = named.map(|reference| async move {
        match in_one(services, cx, plan, reference).await {
            Err(error) if error.code == Code::NotFound && plan.repos.len() == 1 => Err(error),
            result => Gathered::of_repo(&reference.name().unwrap_or_default(), result),
        }
    });
    let (mut parts, covered) =
        try_join(try_join_all(searches.collect::<Vec<_>>()), in_company::search(services, cx, plan)).await?;
    parts.extend(covered);
    Ok(Gathered::combine(parts))
}

async fn in_one(services: &Services, cx: &RequestContext, plan: &Plan, reference: &Reference) -> Result<Gathered> {
    let (located, snapshot) = services.catalog.open(cx, reference).await?;
    let plan = &Plan { question: plan.question.near(&located.path), ..plan.clone() };
    let mut gathered = in_snapshot::search(services, cx, plan, &located.origin, snapshot).await?;
    gathered.gaps.splice(..0, located.stale);
    gathered.snapshots[0].asked_ref = asked_ref(reference, &located.path);
    Ok(gathered)
}

/// `path` is the part of a link that turned out not to be its ref.
fn asked_ref(reference: &Reference, path: &str) -> Option<String> {
    let Reference::GitHub(Link { target, .. }) = reference else { return None };
    match target {
        Target::DefaultBranch | Target::OtherPage => None,
        Target::Ref(name) => Some(name.clone()),
        Target::RefAndPath { segments, .. } => {
            Some(segments.join("/").strip_suffix(path)?.trim_end_matches('/').into())
        }
        Target::Issue(number) | Target::Pull(number) => Some(format!("#{number}")),
    }
}

pub async fn everywhere(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    let folders = services.catalog.local(&cx.caller).into_iter().filter(|origin| plan.scope.covers(&origin.name()));
    let folders = folders.map(|origin| async move {
        Gathered::of_repo(&origin.name(), in_snapshot::open_and_search(services, cx, plan, &origin).await)
    });
    let (github, folders) = join(on_github(services, cx, plan), try_join_all(folders.collect::<Vec<_>>())).await;
    Ok(Gathered::combine([Gathered::unless_fatal(github)?].into_iter().chain(folders?).collect()))
}

/// The projects that the question names come first, and the rest of GitHub only if they have nothing.
async fn on_github(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    let in_held = plan.projects.found.iter().filter_map(|project| {
        let Located { origin, stale, .. } = project.held.as_ref()?;
        let plan = Plan { question: project.question.clone(), ..plan.clone() };
        Some(async move {
            let searched = in_snapshot::open_and_search(services, cx, &plan, origin).await;
            let mut gathered = Gathered::of_repo(&project.repo, searched)?;
            gathered.gaps.extend(stale.clone());
            Ok::<_, Error>(gathered)
        })
    });
    let mut parts = try_join_all(in_held.collect::<Vec<_>>()).await?;
    let unheld: Vec<_> = plan.projects.found.iter().filter(|project| project.held.is_none()).collect();
    let is_answered = parts.iter().any(|part| !part.contexts.is_empty());
    if !unheld.is_empty() || !is_answered {
        let searches = searches(plan, &unheld, is_answered)?;
        parts.push(Gathered::unless_fatal(by_search(services, cx, plan, &searches).await)?);
    }
    let mut gathered = Gathered::combine(parts);
    gathered.gaps.extend(plan.projects.gap.clone());
    Ok(Gathered { projects: plan.projects.repos(), ..gathered })
}

/// Code searches are scarce, so only the first is made, and the last if that finds nothing.
fn searches(plan: &Plan, unheld: &[&Project], is_answered: bool) -> Result<Vec<Search>> {
    let mut outside = plan.searches(&plan.projects.with_a_name(&plan.terms.code), &[])?;
    if unheld.is_empty() {
        return Ok(outside);
    }
    let repos: Vec<_> = unheld.iter().map(|project| project.repo.clone()).collect();
    let mut terms = plan.projects.without_names(&plan.terms.code);
    // The file that failed has the function's name, and need not have the error's.
    let failed_in = |repo: &String| plan.question.function_under(repo.rsplit('/').next()?);
    terms.extend(repos.iter().find_map(failed_in).map(|function| vec![function.into()]));
    let mut inside = plan.searches(&terms, &repos)?;
    let may_be_chance = !is_answered && unheld.iter().all(|project| !project.is_known);
    inside.extend(outside.pop().filter(|_| may_be_chance));
    Ok(inside)
}

async fn by_search(services: &Services, cx: &RequestContext, plan: &Plan, searches: &[Search]) -> Result<Gathered> {
    let why = match code_search::search(services, &cx.impatient(), plan, searches).await {
        Err(error)
            if matches!(error.code, Code::RateLimited | Code::UpstreamError | Code::Retired | Code::NotConfigured) =>
        {
            error
        }
        result => return result,
    };
    match fallback::search(services, cx, plan, &why).await {
        Err(_) if why.retry_after.is_some_and(|wait| cx.can_wait(wait)) => {
            code_search::search(services, cx, plan, searches).await
        }
        result => result,
    }
}
