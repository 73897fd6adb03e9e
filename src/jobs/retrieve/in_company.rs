//! The search of all the repositories that a request's patterns cover.

use futures::future::join_all;

use super::{Context, Gathered, Kind, Place, Plan, Source, meaning};
use crate::catalog::{Reference, RepoPattern};
use crate::github::Link;
use crate::index::{Found, Picked};
use crate::jobs::Services;
use crate::jobs::company::Company;
use crate::rank::{self, Hit};
use crate::report::{Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::snapshot::Unsearched;
use crate::text::Filter;

const MAX_COPIES: usize = 500;

/// `None` if it has no pattern.
pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Option<Gathered>> {
    let patterns: Vec<_> = plan.repos.iter().filter_map(Reference::pattern).collect();
    if patterns.is_empty() {
        return Ok(None);
    }
    // Boxed, so that other requests do not carry its state.
    Gathered::unless_fatal(Box::pin(in_covered(services, cx, plan, &patterns)).await).map(Some)
}

async fn in_covered(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    patterns: &[&RepoPattern],
) -> Result<Gathered> {
    let id_of = async |link: &Link| {
        let watched = services.catalog.watched.table().named(link.repo.as_str()).map(|repo| repo.id);
        match watched {
            Some(id) => Some(id),
            // It may be a former name. The search of that repository makes the same call, and tells if it fails.
            None => services.github.repos.get(cx, &link.repo).await.ok().map(|repo| repo.id),
        }
    };
    let named = Vec::from_iter(join_all(Vec::from_iter(plan.links().map(id_of))).await.into_iter().flatten());
    let company = Company::open(services, cx, patterns, &named).await?;
    let plan = &plan.for_code();
    let (question, limit) = (plan.question.clone(), plan.candidates());
    let shortlist = company.files.shortlist(cx, &question, &plan.filter, limit).await?;
    let by_words = move |files: &Picked| rank::search(files, &question, &Filter::default(), limit);
    let mut hits = company.files.rank(cx, &shortlist, &plan.filter, by_words).await?;
    let by_meaning = meaning::in_company(services, cx, plan, (&company, shortlist), &mut hits).await;

    let (filter, query) = (plan.filter.clone(), plan.query.clone());
    let gather = move || {
        let Unsearched { gaps, mut minor } = company.unsearched(&filter, &query);
        if hits.iter().any(|(_, places)| places.len() > MAX_COPIES + 1) {
            minor.push(Gap::new(
                Reason::Truncated,
                format!("`copies` names {MAX_COPIES} places at most; grep finds all"),
            ));
        }
        Gathered {
            unmatched: hits.is_empty().then(|| company.unmatched(&filter)).flatten().into_iter().collect(),
            contexts: hits.into_iter().map(|(hit, places)| context(&company, hit, &places)).collect(),
            gaps: [gaps, by_meaning].concat(),
            minor_gaps: minor,
            coverage: Some(company.coverage),
            ..Gathered::default()
        }
    };
    services.cpu.run(cx, gather).await
}

fn context(company: &Company, hit: Hit, places: &[Found]) -> Context {
    let mut places = places.iter().map(|file| Place::new(&company.origin(*file), company.path(*file), &hit));
    let (place, copies) = (places.next().expect("a hit is somewhere"), places.take(MAX_COPIES).collect());
    Context::new(Kind::Code { source: Source::Code, place, copies }, hit)
}
