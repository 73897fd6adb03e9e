//! The `repos` source: GitHub's search finds repositories, and each gives the best passage of its README.

use futures::future::join_all;

use super::pages::{Page, best_passages};
use super::{Gathered, Plan, Source, projects};
use crate::github::{Found, RepoHit};
use crate::jobs::Services;
use crate::report::{Error, Result};
use crate::runtime::RequestContext;

pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    if plan.repos.is_empty() {
        return passages(services, cx, plan, projects::repositories(services, cx, plan).await?).await;
    }
    let checks: Vec<_> = plan.links().map(|link| services.github.repos.get(cx, &link.repo)).collect();
    if checks.is_empty() {
        return Err(Error::invalid("a local folder has only the `code` source, and a pattern that and `issues`"));
    }
    let (mut repos, mut parts) = (Vec::new(), Vec::new());
    for (link, checked) in plan.links().zip(join_all(checks).await) {
        match checked {
            Ok(repo) if repos.contains(&repo.full_name) => {}
            Ok(repo) => repos.push(repo.full_name),
            Err(error) => parts.push(Gathered::of_repo(link.repo.as_str(), Err(error))?),
        }
    }
    // With no repository left, the search would be of all GitHub.
    if !repos.is_empty() {
        parts.push(Gathered::unless_fatal(among(services, cx, plan, &repos).await)?);
    }
    Ok(Gathered::combine(parts))
}

async fn among(services: &Services, cx: &RequestContext, plan: &Plan, repos: &[String]) -> Result<Gathered> {
    let found = services.github.search.repositories(cx, &plan.searches(&plan.terms.repos, repos)?, &[]).await?;
    passages(services, cx, plan, found).await
}

async fn passages(services: &Services, cx: &RequestContext, plan: &Plan, found: Found<RepoHit>) -> Result<Gathered> {
    let Found { mut hits, gaps, asked } = found;
    let named = plan.projects.repos();
    hits.retain(|hit| !hit.is_by_name || named.contains(&hit.repository.full_name));
    let pages = hits.into_iter().map(|hit| {
        let name = hit.repository.full_name;
        let title = hit.description.map_or(name.clone(), |description| format!("{name}: {description}"));
        Page { text: hit.readme.unwrap_or(title.clone()), title, url: hit.repository.html_url, repo: Some(name) }
    });
    let contexts = best_passages(services, cx, plan, Source::Repos, pages.collect()).await?;
    Ok(Gathered { contexts, gaps, searches: asked, ..Gathered::default() })
}
