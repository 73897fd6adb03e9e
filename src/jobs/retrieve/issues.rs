//! The `issues` source: the index of threads for watched repositories, and GitHub's search for all others.

use futures::future::{join, join_all};

use super::projects::Project;
use super::watched_threads::Places;
use super::{Context, Gathered, Plan, calls};
use crate::catalog::{Located, Origin, Reference};
use crate::github::{Found, RepoName, Thread, ThreadState};
use crate::jobs::Services;
use crate::rank::{self, Posts};
use crate::report::{Error, Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::text::Masked;

pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    if plan.repos.is_empty() {
        return everywhere(services, cx, plan).await;
    }
    let places = plan.repos.iter().map(|reference| async move {
        let places = match reference {
            Reference::GitHub(link) => Places::named(services, cx, &link.repo).await,
            Reference::Pattern(pattern) => Places::matching(services, cx, pattern).await,
            Reference::Local(_) => return None,
        };
        Some((reference.name()?, places))
    });
    let (mut all, mut parts) = (None::<Places>, Vec::new());
    for (name, places) in join_all(places.collect::<Vec<_>>()).await.into_iter().flatten() {
        match places {
            Ok(places) => all.get_or_insert_default().add(places),
            Err(error) => parts.push(Gathered::of_repo(&name, Err(error))?),
        }
    }
    match all {
        Some(places) => parts.push(in_places(services, cx, plan, &plan.terms.issues, places).await?),
        None if parts.is_empty() => return Err(Error::invalid("a local folder has only the `code` source")),
        None => {}
    }
    Ok(Gathered::combine(parts))
}

/// The projects that the question names come first, and the rest of GitHub only if they have nothing.
async fn everywhere(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    let (projects, words, mut places) = (&plan.projects, &plan.terms.issues, Places::default());
    let (mut searched, mut minor_gaps) = (Vec::new(), Vec::new());
    for project in &projects.found {
        let (its, repo) = (of_project(services, cx, project).await, &project.repo);
        if its.is_empty() {
            let detail = format!("the issues of {repo} were not searched; name it in `repos`");
            minor_gaps.push(Gap::new(Reason::Incomplete, detail).in_repo(repo));
        } else {
            searched.push(repo.clone());
        }
        places.add(its);
    }
    let mut parts = Vec::new();
    if !places.is_empty() {
        let inside = in_places(services, cx, plan, &projects.without_names(words), places).await?;
        parts.push(Gathered { projects: searched, ..inside });
    }
    let mut gaps = Vec::from_iter(projects.gap.clone());
    if parts.iter().all(|part| part.contexts.is_empty() && part.failure.is_none()) {
        let has_searched = parts.iter().any(|part| !part.searches.is_empty());
        if let Some(spare) = calls::spare_for_issues(services, cx, plan).checked_sub(usize::from(has_searched)) {
            let outside = on_github(services, cx, plan, &projects.with_a_name(words), &[], spare).await;
            parts.push(Gathered::unless_fatal(outside)?);
        } else {
            let detail = "only the named projects' issues were searched; for the rest, leave `web` out of `sources`";
            gaps.push(Gap::new(Reason::Truncated, detail));
        }
    }
    let mut gathered = Gathered::combine(parts);
    gathered.gaps.extend(gaps);
    gathered.minor_gaps.extend(minor_gaps);
    Ok(gathered)
}

/// Nobody wrote a private project's full name, so it goes into no search.
async fn of_project(services: &Services, cx: &RequestContext, project: &Project) -> Places {
    let is_watched = matches!(&project.held, Some(Located { origin: Origin::GitHub { repo, .. }, .. })
        if services.catalog.watched.table().get(repo.id).is_some());
    let mut places = Places::on_github(&project.repo);
    if let Some(name) = RepoName::parse(&project.repo).filter(|_| is_watched) {
        places = Places::named(services, cx, &name).await.unwrap_or(places);
    }
    if project.is_private { places.only_indexed() } else { places }
}

async fn in_places(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    words: &[Vec<String>],
    places: Places,
) -> Result<Gathered> {
    let spare = calls::spare_for_issues(services, cx, plan);
    let search = |repos: Vec<String>| async move {
        // With no repository, the search would be of all GitHub.
        if repos.is_empty() {
            return None;
        }
        Some(Gathered::unless_fatal(on_github(services, cx, plan, words, &repos, spare).await))
    };
    let unindexed = places.unindexed.clone();
    let (elsewhere, (indexed, left)) = join(search(unindexed), places.search(services, cx, plan)).await;
    let parts = [indexed.map(Ok), elsewhere, search(left).await];
    Ok(Gathered::combine(parts.into_iter().flatten().collect::<Result<_>>()?))
}

async fn on_github(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    words: &[Vec<String>],
    repos: &[String],
    spare_calls: usize,
) -> Result<Gathered> {
    let Found { hits, gaps, asked } =
        services.github.search.issues(cx, &plan.searches(words, repos)?, spare_calls).await?;
    let (question, count) = (plan.question.clone(), plan.candidates());
    let rank = move || {
        let posts: Vec<_> = hits.iter().map(posts).collect();
        let contexts = rank::threads(&question, &posts, None, count).into_iter().filter_map(|(index, post, hit)| {
            let (thread, title) = (&hits[index], &posts[index].title);
            let url = thread.posts().nth(post)?.url.clone();
            Some(Context::in_thread(&thread.repo, title, ThreadState::of(thread.is_open), url, hit))
        });
        contexts.collect()
    };
    Ok(Gathered { contexts: services.cpu.run(cx, rank).await?, gaps, searches: asked, ..Gathered::default() })
}

fn posts(Thread { title, opening, comments, .. }: &Thread) -> Posts {
    let posts = [format!("{title}\n\n{}", opening.body)].into_iter().chain(comments.iter().map(|it| it.body.clone()));
    Posts { title: Masked::new(title), posts: posts.map(Masked::new).collect() }
}
