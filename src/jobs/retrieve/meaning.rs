//! Searches the snapshots again, by meaning, if words matched badly in all the code that was searched.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join_all, try_join_all};

use super::gathered::naming;
use super::{Context, Gathered, Plan, Source};
use crate::catalog::Origin;
use crate::index::{Found, Picked, Shortlist};
use crate::jobs::Services;
use crate::jobs::company::Company;
use crate::providers::embed::Vector;
use crate::rank::{self, Hit, Meaning, Question, Spread};
use crate::report::{Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::snapshot::{Embedded, Snapshot, Vectors};
use crate::text::{Filter, Masked};

/// How long a request waits to learn how far a snapshot is, and for the model and the vectors if it needs them.
const MAX_COUNT_WAIT: Duration = Duration::from_millis(250);
const MAX_MODEL_WAIT: Duration = Duration::from_secs(3);
const HINT: &str = "the question's words matched badly; ask in the code's own words, or search by meaning too with \
                    `--embed` (`embed.provider`)";

/// A snapshot that was searched by words.
pub struct Opened {
    pub origin: Origin,
    pub snapshot: Arc<Snapshot>,
    pub question: Question,
}

/// For `detail`, if there is no model and one would have counted for much.
pub fn hint(services: &Services, plan: &Plan, parts: &[Gathered]) -> Option<&'static str> {
    let is_searched = parts.iter().any(|part| !part.snapshots.is_empty() || part.coverage.is_some());
    let weakness = weakness(plan, parts.iter().flat_map(|part| &part.contexts));
    (services.vectors.is_none() && is_searched && weakness >= 0.5).then_some(HINT)
}

/// If anything fails, what words found stands.
pub async fn add(services: &Services, cx: &RequestContext, plan: &Plan, mut gathered: Gathered) -> Gathered {
    let (Some(vectors), opened) = (&services.vectors, std::mem::take(&mut gathered.opened)) else { return gathered };
    let weakness = weakness(plan, &gathered.contexts);
    let counting = &match (vectors.is_awaited(), weakness > 0.0) {
        (true, _) => cx.within(cx.remaining().saturating_sub(2 * MAX_MODEL_WAIT)),
        (false, true) => cx.portion(Portion::FirstTry).within(MAX_MODEL_WAIT),
        (false, false) => cx.portion(Portion::FirstTry).within(MAX_COUNT_WAIT),
    };
    let counts = opened.iter().map(|it| vectors.embedded(counting, &it.snapshot));
    let mut states = join_all(counts.collect::<Vec<_>>()).await;
    if weakness > 0.0 && states.iter().any(|state| state.share > 0.0) {
        match Box::pin(search(services, vectors, cx, plan, weakness, &opened, &mut states)).await {
            Ok(contexts) => {
                gathered.contexts.retain(|context| !opened.iter().any(|it| it.has(context)));
                gathered.contexts.extend(contexts);
            }
            Err(error) => gathered.gaps.push(missing(&error)),
        }
    }
    for (Opened { origin, .. }, Embedded { share, failure }) in opened.iter().zip(states) {
        let (repo, commit) = (origin.name(), origin.commit());
        let searched = gathered.snapshots.iter_mut().filter(|it| (&it.repo, &it.commit) == (&repo, &commit));
        searched.for_each(|searched| searched.embedded = Some(share));
        let gap = failure.as_ref().map(missing).or_else(|| (weakness > 0.0 && share < 1.0).then(|| unfinished(share)));
        let gaps = if weakness > 0.0 { &mut gathered.gaps } else { &mut gathered.minor_gaps };
        gaps.extend(gap.map(|gap| naming(&repo, gap)));
    }
    gathered
}

/// The contexts of all the snapshots.
async fn search(
    services: &Services,
    vectors: &Vectors,
    cx: &RequestContext,
    plan: &Plan,
    weakness: f32,
    opened: &[Opened],
    states: &mut [Embedded],
) -> Result<Vec<Context>> {
    let waiting = &cx.portion(Portion::FirstTry).within(MAX_MODEL_WAIT).impatient();
    let question = question(vectors, waiting, plan).await?;
    let scans = opened.iter().map(|it| vectors.similarities(waiting, &it.snapshot, question.clone()));
    let mut all = Vec::new();
    for ((similarities, now), state) in try_join_all(scans.collect::<Vec<_>>()).await?.into_iter().zip(states) {
        all.push(similarities);
        *state = now;
    }
    let (spread, all) = services.cpu.run(cx, move || (Spread::of(all.iter().flatten().copied()), all)).await?;
    let searches = opened.iter().zip(all).map(|(Opened { origin, snapshot, question }, similarities)| {
        let (origin, snapshot, question) = (origin.clone(), snapshot.clone(), question.clone());
        let (meaning, filter, limit) =
            (Meaning { similarities, spread, weakness }, plan.filter.clone(), plan.candidates());
        services.cpu.run(cx, move || {
            let hits = rank::search_by_meaning(&*snapshot, &question, &meaning, &filter, limit)?;
            Ok(hits.into_iter().map(|(_, hit)| Context::code(Source::Code, &origin, hit)).collect::<Vec<_>>())
        })
    });
    Ok(try_join_all(searches.collect::<Vec<_>>()).await?.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// Ranks the shortlist of a pattern again, with the files that are nearest in meaning. It gives what that has missed.
pub async fn in_company(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    (company, mut shortlist): (&Company, Shortlist),
    hits: &mut Vec<(Hit, Vec<Found>)>,
) -> Vec<Gap> {
    let weakness = rank::weakness(&plan.question, hits.iter().map(|(hit, _)| hit.score).fold(0.0, f32::max));
    let Some(vectors) = services.vectors.as_ref().filter(|_| weakness > 0.0) else { return Vec::new() };
    let searching = async {
        let waiting = &cx.portion(Portion::FirstTry).within(MAX_MODEL_WAIT).impatient();
        let repos: Vec<_> = company.repos.iter().map(|repo| repo.id).collect();
        let meanings = services.index.meanings(waiting, &company.files, &repos, vectors).await?;
        let share = meanings.share();
        if share > 0.0 {
            let asked = (&plan.question, &question(vectors, waiting, plan).await?);
            let (similarities, spread) = meanings.widen(waiting, &mut shortlist.files, asked, &plan.filter).await?;
            let (meaning, question, limit) =
                (Meaning { similarities, spread, weakness }, plan.question.clone(), plan.candidates());
            let search =
                move |files: &Picked| rank::search_by_meaning(files, &question, &meaning, &Filter::default(), limit);
            *hits = company.files.rank(cx, &shortlist, &plan.filter, search).await?;
        }
        Ok(meanings.gaps().into_iter().chain((share < 1.0).then(|| unfinished(share))).collect())
    };
    searching.await.unwrap_or_else(|error| vec![missing(&error)])
}

async fn question(vectors: &Vectors, cx: &RequestContext, plan: &Plan) -> Result<Vector> {
    let asked = Masked::join(plan.earlier.questions.iter().rev().take(1).chain([&plan.query]).rev(), "\n");
    vectors.embedder().question(cx, &asked).await
}

impl Opened {
    fn has(&self, context: &Context) -> bool {
        context.place().is_some_and(|place| place.repo == self.origin.name() && place.commit == self.origin.commit())
    }
}

fn weakness<'a>(plan: &Plan, contexts: impl IntoIterator<Item = &'a Context>) -> f32 {
    rank::weakness(&plan.question, contexts.into_iter().map(|context| context.score).fold(0.0, f32::max))
}

fn missing(error: &Error) -> Gap {
    Gap::from(error).reworded(format!("meaning is missing from the search: {error}"))
}

fn unfinished(share: f32) -> Gap {
    let percent = (share * 100.0).floor();
    let detail =
        format!("words matched badly, and {percent}% is embedded so far; ask again later to search it all by meaning");
    Gap::new(Reason::NotEmbedded, detail)
}
