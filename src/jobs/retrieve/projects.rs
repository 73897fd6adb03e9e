//! The projects that an open question names. They are searched first.

use std::cmp::Reverse;

use futures::future::join_all;

use super::names::{Name, names_in};
use super::{Plan, Source};
use crate::catalog::{Located, Origin};
use crate::github::{Found, RepoHit, Scope};
use crate::jobs::Services;
use crate::rank::Question;
use crate::report::{Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::terms;

const MAX_PROJECTS: usize = 3;
/// Each is a search of its own, within the one call.
const MAX_LOOKED_UP: usize = 4;
/// What it counts for that somebody here uses a repository.
const STARS_OF_HELD: u64 = 10_000;
/// One with fewer may only happen to have the name.
const STARS_OF_KNOWN: u64 = 100;

#[derive(Clone, Default)]
pub struct Projects {
    pub found: Vec<Project>,
    /// The names that GitHub is asked about.
    pub looked_up: Vec<String>,
    /// Set if GitHub could not say, so that a project may have been missed.
    pub gap: Option<Gap>,
}

#[derive(Clone)]
pub struct Project {
    pub repo: String,
    pub is_private: bool,
    /// It has enough stars to be no chance namesake.
    pub is_known: bool,
    /// Its default branch, if a snapshot of that is held.
    pub held: Option<Located>,
    /// Without its name, which inside it would only bring the README.
    pub question: Question,
    name: String,
}

/// A repository with the name.
struct Namesake<'a> {
    name: &'a Name,
    repo: &'a str,
    is_private: bool,
    is_held: bool,
    hit: Option<&'a RepoHit>,
}

/// The plan of an open question, with its projects. `None` if it says itself where to look.
pub async fn narrowed(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Option<Plan>> {
    if plan.scope != Scope::default() || plan.sources == [Source::Web] {
        return Ok(None);
    }
    let telling = plan.question.search_terms();
    let is_one_word = telling.len() < 2;
    let (query, site) = (plan.query.clone(), services.github.site.clone());
    let names = services.cpu.run(cx, move || names_in(&query, &telling, &site)).await?;
    let held = services.catalog.held_names(cx);
    let mut plan = plan.clone();
    // A name alone asks for whatever mentions it.
    if is_one_word {
        if choose(&names, &held, &[]).iter().any(|namesake| namesake.is_private) {
            plan.keep_from_the_web();
        }
        return Ok(Some(plan));
    }

    let is_private = |name: &Name| held.iter().any(|(repo, is_private)| *is_private && name.is_of(repo));
    let to_ask = names.iter().filter(|name| (name.likelihood() > 0 || !name.partners.is_empty()) && !is_private(name));
    plan.projects.looked_up = to_ask.take(MAX_LOOKED_UP).map(|name| name.text.clone()).collect();
    let asking = &cx.portion(Portion::FirstTry).impatient();
    let (hits, gap) = look_up(services, asking, &plan).await;
    let chosen = choose(&names, &held, &hits);
    // One that cannot be searched just now is private all the same.
    let was_private = chosen.iter().any(|namesake| namesake.is_private);
    let found = chosen.into_iter().map(|namesake| project(services, asking, &plan, namesake));
    plan.projects.found = join_all(found.collect::<Vec<_>>()).await.into_iter().flatten().collect();
    plan.projects.gap = gap;
    if was_private || plan.projects.found.iter().any(|project| project.is_private) {
        plan.keep_from_the_web();
    }
    Ok(Some(plan))
}

/// If it fails, the held repositories still count.
async fn look_up(services: &Services, cx: &RequestContext, plan: &Plan) -> (Vec<RepoHit>, Option<Gap>) {
    if plan.projects.looked_up.is_empty() {
        return (Vec::new(), None);
    }
    let is_failed_search = |gap: &Gap| matches!(gap.reason, Reason::Failed(_)) && gap.repo.is_none();
    let (hits, gap) = match repositories(services, cx, plan).await {
        Ok(Found { hits, gaps, .. }) => (hits, gaps.into_iter().find(is_failed_search)),
        Err(error) => (Vec::new(), Some(Gap::from(&error))),
    };
    (
        hits,
        gap.map(|gap| {
            gap.reworded("GitHub could not be asked which projects the question names; give them in `repos`")
        }),
    )
}

/// The search of the `repos` source, and the names to look up. Whoever needs either makes the same call, so it is made once.
pub async fn repositories(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Found<RepoHit>> {
    let is_wanted = plan.sources.contains(&Source::Repos) || plan.projects.looked_up.is_empty();
    let searches = if is_wanted { plan.searches(&plan.terms.repos, &[])? } else { Vec::new() };
    services.github.search.repositories(cx, &searches, &plan.projects.looked_up).await
}

fn choose<'a>(names: &'a [Name], held: &'a [(String, bool)], hits: &'a [RepoHit]) -> Vec<Namesake<'a>> {
    let best_of = |name: &'a Name| {
        let hit = |repo: &str| hits.iter().find(|hit| hit.repository.full_name.eq_ignore_ascii_case(repo));
        let here = held.iter().map(|(repo, is_private)| (repo, *is_private, true));
        let there = hits.iter().map(|hit| (&hit.repository.full_name, hit.repository.private, false));
        let all = here.chain(there).filter(|(repo, ..)| name.is_of(repo));
        let all = all.map(|(repo, is_private, is_held)| Namesake { name, repo, is_private, is_held, hit: hit(repo) });
        // The company's own comes before any public one, and a held fork after its original.
        all.min_by_key(|it| Reverse((it.is_private, it.stars(), it.is_held)))
    };
    let all: Vec<_> = names.iter().filter_map(best_of).collect();
    let is_meant = |it: &&Namesake| it.stars().max(if it.is_held { STARS_OF_HELD } else { 0 }) >= it.name.min_stars();
    let likeliest = all.iter().find(is_meant).map_or(0, |it| it.name.likelihood());
    let meant = all.iter().filter(is_meant).filter(|it| it.name.likelihood() + 1 >= likeliest);
    let meant: Vec<_> = meant.map(|it| it.name).collect();
    let is_chosen =
        |it: &Namesake| meant.iter().any(|name| name.text == it.name.text || name.partners.contains(&it.name.text));
    let mut chosen: Vec<_> = all.into_iter().filter(is_chosen).collect();
    let mut seen = std::collections::HashSet::new();
    chosen.retain(|it| seen.insert(it.repo.to_lowercase()));
    chosen.truncate(MAX_PROJECTS);
    chosen
}

async fn project(services: &Services, cx: &RequestContext, plan: &Plan, namesake: Namesake<'_>) -> Option<Project> {
    let Namesake { name, repo, is_private, is_held, hit } = namesake;
    let head = hit.and_then(|hit| hit.head.clone()).map(|head| Origin::GitHub { repo: head.repo, commit: head.commit });
    let held = if is_held { services.catalog.held_default_branch(cx, repo, head).await } else { None };
    // Otherwise its name would go into GitHub's searches, and it must be public for that, as GitHub has just said.
    let is_private = match (&held, hit) {
        (Some(Located { origin: Origin::GitHub { repo, .. }, .. }), _) => repo.private,
        (_, Some(_)) if !is_private => false,
        _ => return None,
    };
    let (whole, span) = (plan.clone(), name.span.clone());
    let question = services.cpu.run(cx, move || whole.question_without(span)).await.ok()?;
    Some(Project {
        repo: held.as_ref().map_or(repo.into(), |held| held.origin.name()),
        is_known: namesake.stars() >= STARS_OF_KNOWN,
        name: name.text.clone(),
        is_private,
        held,
        question,
    })
}

impl Namesake<'_> {
    fn stars(&self) -> u64 {
        self.hit.map_or(0, |hit| hit.stars)
    }
}

impl Projects {
    pub fn repos(&self) -> Vec<String> {
        self.found.iter().map(|project| project.repo.clone()).collect()
    }

    /// For a search inside the projects, where their names would only lose hits.
    pub fn without_names(&self, sets: &[Vec<String>]) -> Vec<Vec<String>> {
        let is_name = |word: &String| self.words().any(|name| name.eq_ignore_ascii_case(word));
        let others = sets.iter().map(|set| set.iter().filter(|word| !is_name(word)).cloned().collect::<Vec<_>>());
        let mut others: Vec<_> = others.filter(|set| !set.is_empty()).collect();
        others.dedup();
        if others.is_empty() { sets.to_vec() } else { others }
    }

    /// For a search outside them, where a hit must at least mention the first that is public.
    pub fn with_a_name(&self, sets: &[Vec<String>]) -> Vec<Vec<String>> {
        let Some(project) = self.found.iter().find(|project| !project.is_private) else { return sets.to_vec() };
        let name = project.name.rsplit('/').next().unwrap_or_default();
        self.without_names(sets).into_iter().map(|set| [vec![name.into()], set].concat()).collect()
    }

    fn words(&self) -> impl Iterator<Item = &str> {
        self.found.iter().flat_map(|project| terms::words(&project.name)).map(|(_, word)| word)
    }
}
