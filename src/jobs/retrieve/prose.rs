//! The `repos` source, and pages of any kind: a search finds them, and Sluice picks the best passage of each.

use futures::future::join_all;

use super::{Context, Gathered, Kind, Plan, Source, projects};
use crate::github::Found;
use crate::jobs::Services;
use crate::rank::{self, Prose};
use crate::report::{Error, Gap, Result};
use crate::runtime::RequestContext;
use crate::text::Masked;

/// A long page's point comes early.
const MAX_PAGE_BYTES: usize = 64 << 10;

pub struct Page {
    pub title: String,
    pub text: String,
    pub url: String,
    pub repo: Option<String>,
}

pub async fn repositories(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    in_scope(services, cx, plan, |repos| repositories_in(services, cx, plan, repos)).await
}

async fn repositories_in(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    repos: Vec<String>,
) -> Result<Gathered> {
    let Found { mut hits, gaps, asked } = if repos.is_empty() {
        projects::repositories(services, cx, plan).await?
    } else {
        services.github.search.repositories(cx, &plan.searches(&plan.terms.repos, &repos)?, &[]).await?
    };
    let named = plan.projects.repos();
    hits.retain(|hit| !hit.is_by_name || named.contains(&hit.repository.full_name));
    let pages = hits.into_iter().map(|hit| {
        let name = hit.repository.full_name;
        let title = hit.description.map_or(name.clone(), |description| format!("{name}: {description}"));
        Page { text: hit.readme.unwrap_or(title.clone()), title, url: hit.repository.html_url, repo: Some(name) }
    });
    Ok(Gathered { searches: asked, ..best_passages(services, cx, plan, Source::Repos, pages.collect(), gaps).await? })
}

/// Gives `search` the named repositories under their present names, after their access checks. One that could not be
/// checked is a gap.
async fn in_scope<F: Future<Output = Result<Gathered>>>(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    search: impl FnOnce(Vec<String>) -> F,
) -> Result<Gathered> {
    let checks: Vec<_> = plan.links().map(|link| services.github.repos.get(cx, &link.repo)).collect();
    if checks.is_empty() && !plan.repos.is_empty() {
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
    if parts.is_empty() || !repos.is_empty() {
        parts.push(Gathered::unless_fatal(search(repos).await)?);
    }
    Ok(Gathered::combine(parts))
}

pub async fn best_passages(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    source: Source,
    pages: Vec<Page>,
    gaps: Vec<Gap>,
) -> Result<Gathered> {
    let (question, count) = (plan.question.clone(), plan.candidates());
    let rank = move || {
        let prose: Vec<_> = pages.iter().map(opening).collect();
        let contexts = rank::prose(&question, &prose, count).into_iter().map(|(index, hit)| {
            let Page { title, url, repo, .. } = &pages[index];
            Context::new(
                Kind::Passage { source, title: Masked::new(title), url: url.clone(), repo: repo.clone(), state: None },
                hit,
            )
        });
        contexts.collect()
    };
    Ok(Gathered { contexts: services.cpu.run(cx, rank).await?, gaps, ..Gathered::default() })
}

fn opening(Page { title, text, .. }: &Page) -> Prose {
    Prose { title: title.clone(), text: text[..text.floor_char_boundary(MAX_PAGE_BYTES)].into() }
}
