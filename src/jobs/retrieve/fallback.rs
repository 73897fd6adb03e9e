//! Code for an open question when GitHub's code search cannot be had: the snapshots of the projects that it names; or
//! else those already held, and those of the best repository hits.

use std::time::Duration;

use futures::future::{join, join_all};

use super::{Gathered, Plan, Source, in_snapshot, projects};
use crate::catalog::Origin;
use crate::github::{RepoHit, Revision, Target};
use crate::jobs::Services;
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::terms;

/// How many held snapshots are searched, and how many repository hits are downloaded. Each costs calls, of which there
/// are few without a token.
const HELD_AND_NEW: (usize, usize) = (8, 2);
const HELD_AND_NEW_WITHOUT_TOKEN: (usize, usize) = (3, 1);
/// Nobody asked for these repositories by name, so they get little room and little time. Their builds go on.
const MAX_GUESS_KB: u64 = 100_000;
const PATIENCE_FOR_GUESSES: Duration = Duration::from_millis(2500);

/// `why` is what code search said. That is the error if this finds nothing, unless this ran out of time.
pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan, why: &Error) -> Result<Gathered> {
    let guessing = cx.impatient().within(PATIENCE_FOR_GUESSES.min(Portion::FirstTry.of(cx.remaining())));
    let (held, new) = services.github.by_quota(cx, HELD_AND_NEW, HELD_AND_NEW_WITHOUT_TOKEN);
    let (held, mut origins) =
        join(recently_used(services, &guessing, plan, held), best_hits(services, &guessing, plan, new)).await;
    let mut late: Vec<_> =
        guessing.remaining().is_zero().then(|| Error::deadline("GitHub to name them")).into_iter().collect();
    let guessed: Vec<_> = origins.iter().map(Origin::name).collect();
    origins.extend(held.into_iter().filter(|origin| !guessed.contains(&origin.name())));

    let searches = origins.iter().map(|origin| {
        let opening = if services.catalog.is_held(origin) { cx } else { &guessing };
        async move {
            in_snapshot::search(services, cx, plan, origin, services.catalog.snapshot(opening, origin).await?).await
        }
    });
    let mut parts = Vec::new();
    for result in join_all(searches.collect::<Vec<_>>()).await {
        match result {
            Ok(mut part) => {
                let is_chosen = part.snapshots.iter().any(|searched| guessed.contains(&searched.repo));
                if !is_chosen && !has_the_words(plan, &part) {
                    // A search by meaning would bring it back.
                    (part.contexts, part.opened) = Default::default();
                }
                parts.push(part);
            }
            Err(error) if matches!(error.code, Code::Indexing | Code::DeadlineExceeded) => late.push(error),
            // The reply names those that were searched.
            Err(_) => {}
        }
    }
    let mut gathered = Gathered::combine(parts);
    let mut late = late.into_iter().map(|error| Error {
        detail: format!("the repositories that stand in for GitHub's code search were not ready in time: {error}"),
        ..error
    });
    if gathered.contexts.is_empty() {
        return Err(late.next().unwrap_or_else(|| why.clone()));
    }
    let names: Vec<_> = gathered.snapshots.iter().map(|searched| searched.repo.as_str()).collect();
    let detail = format!("{why}; only snapshots of {} were searched instead", names.join(", "));
    gathered.gaps.splice(..0, [Gap::from(why).reworded(detail)].into_iter().chain(late.map(|error| Gap::from(&error))));
    Ok(gathered)
}

/// That a repository is held says nothing of its bearing on a question, and any repository matches some of its words.
/// So its best code must hold all of those that GitHub's loosest search would have required.
fn has_the_words(plan: &Plan, part: &Gathered) -> bool {
    let texts = part.contexts.iter().map(|context| format!("{} {}", context.path().unwrap_or_default(), context.text));
    let text = texts.collect::<String>().replace('_', "").to_lowercase();
    let mut words = plan.terms.code.last().into_iter().flatten().flat_map(|word| terms::words(word));
    // Stemming turns a final `y` into `i`.
    words.all(|(_, word)| text.contains(terms::whole(word).trim_end_matches('i')))
}

async fn recently_used(services: &Services, cx: &RequestContext, plan: &Plan, count: usize) -> Vec<Origin> {
    let names = services.catalog.held_names(cx);
    let names = names.iter().filter(|(name, _)| plan.projects.found.is_empty() && plan.scope.covers(name));
    let checks: Vec<_> =
        names.take(count).map(|(name, _)| services.catalog.held_default_branch(cx, name, None)).collect();
    join_all(checks).await.into_iter().flatten().map(|located| located.origin).collect()
}

async fn best_hits(services: &Services, cx: &RequestContext, plan: &Plan, count: usize) -> Vec<Origin> {
    let Services { github, catalog, settings, .. } = services;
    let is_chosen = |hit: &RepoHit| match &plan.projects.found[..] {
        [] => !hit.is_by_name,
        named => named.iter().any(|project| project.held.is_none() && project.repo == hit.repository.full_name),
    };
    let mut plan = plan.clone();
    plan.sources.extend(plan.projects.found.is_empty().then_some(Source::Repos));
    let mut hits = projects::repositories(services, cx, &plan).await.map(|found| found.hits).unwrap_or_default();
    hits.retain(is_chosen);
    let origins = hits.into_iter().filter(|hit| hit.size_kb <= MAX_GUESS_KB).take(count).map(|hit| async move {
        let Revision { repo, commit, .. } = match hit.head {
            Some(head) => head,
            None => github.repos.resolve(cx, &hit.repository, &Target::DefaultBranch).await.ok()?,
        };
        Some(Origin::GitHub { repo, commit })
    });
    let origins = join_all(origins.collect::<Vec<_>>()).await;
    // Guesses must not queue in front of repositories that callers have named.
    let has_room = catalog.progress().len() < settings.snapshot.max_concurrent;
    origins.into_iter().flatten().filter(|origin| has_room || catalog.is_held(origin)).collect()
}
