//! The `web` source. A hit on GitHub is read from GitHub, behind the caller's access check; any other gives the
//! provider's text.

use url::Url;

use super::code_search::{File, rank_files};
use super::pages::{Page, best_passages};
use super::{Gathered, Plan, Source, calls};
use crate::catalog::Origin;
use crate::github::{BlobName, Link, Linked, Revision, Target, Wanted};
use crate::jobs::Services;
use crate::providers::web::{Results, Web};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::text::content::is_secret_path;

/// A hit that names a file on GitHub. Its page serves if the file cannot be fetched.
pub struct FileHit {
    revision: Revision,
    page: Page,
}

pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan) -> Result<Gathered> {
    let web = services.web.as_ref().ok_or_else(Web::missing)?;
    let Results { pages, incomplete } = web.search(cx, &plan.terms.web).await?;
    let silent = incomplete.then(|| Gap::new(Reason::Incomplete, "some of the provider's engines did not answer"));

    let (mut on_github, mut elsewhere) = (Vec::new(), Vec::new());
    for found in pages {
        let page = Page { title: found.title.into(), text: found.text.into(), url: found.url, repo: None };
        match services.github.site.parse(&page.url) {
            Ok(link) if !is_allowed(cx, plan, &link) => {}
            Ok(link) => on_github.push((link, page)),
            _ => elsewhere.push(page),
        }
    }
    let (mut pages, linked, failure) = follow(services, cx, on_github).await;
    pages.extend(elsewhere);
    let gaps = silent.into_iter().chain(failure.as_ref().map(Gap::from)).collect();
    let contexts = best_passages(services, cx, plan, Source::Web, pages).await?;
    Ok(Gathered { contexts, gaps, linked, ..Gathered::default() })
}

/// Ranks the files that [`search`] found. It waits for the other sources, which have the first claim on GitHub's calls.
pub async fn add_files(services: &Services, cx: &RequestContext, plan: &Plan, parts: &mut [Gathered]) {
    let may_fetch = calls::may_fetch_linked(services, cx, plan, parts);
    let Some(gathered) = parts.iter_mut().find(|part| !part.linked.is_empty()) else { return };
    let hits = std::mem::take(&mut gathered.linked);
    let (files, pages, failures) = match may_fetch {
        true => fetch(services, &cx.impatient().leaving_time_to_reply(), hits).await,
        false => (Vec::new(), hits.into_iter().map(|hit| hit.page).collect(), Vec::new()),
    };
    gathered.gaps.extend(failures.iter().map(Gap::from));
    let passages =
        if pages.is_empty() { Ok(Vec::new()) } else { best_passages(services, cx, plan, Source::Web, pages).await };
    let (question, count) = (plan.question.clone(), plan.candidates());
    let lines = services.cpu.run(cx, move || rank_files(Source::Web, &question, &files, count)).await;
    for ranked in [passages, lines] {
        match ranked {
            Ok(contexts) => gathered.contexts.extend(contexts),
            Err(error) => gathered.gaps.push(Gap::from(&error)),
        }
    }
}

/// What a search engine has seen was public then. Whether it still is, only GitHub can say.
fn is_allowed(cx: &RequestContext, plan: &Plan, link: &Link) -> bool {
    let is_wanted = match &link.target {
        Target::RefAndPath { segments, .. } => {
            let path = segments[1..].join("/");
            !is_secret_path(&path) && plan.filter.allows(&path)
        }
        _ => true,
    };
    is_wanted && plan.scope.covers(link.repo.as_str()) && cx.caller.may_see(link.repo.as_str(), false)
}

/// Pages as GitHub has them now, the files still to fetch, and why GitHub could not be asked.
async fn follow(
    services: &Services,
    cx: &RequestContext,
    hits: Vec<(Link, Page)>,
) -> (Vec<Page>, Vec<FileHit>, Option<Error>) {
    let links: Vec<_> = hits.iter().map(|(link, _)| link).collect();
    let (linked, failure) = match services.github.links.follow(cx, &links).await {
        Ok(linked) => (linked, None),
        Err(error) => (links.iter().map(|_| Linked::Unread).collect(), Some(error)),
    };
    let (mut pages, mut files) = (Vec::new(), Vec::new());
    for ((link, page), linked) in hits.into_iter().zip(linked) {
        let page = Page { repo: Some(link.repo.to_string()), ..page };
        match linked {
            Linked::Path(revision) => files.push(FileHit { revision, page }),
            Linked::Thread(thread) => {
                pages.push(Page { text: thread.text(), title: thread.title, repo: Some(thread.repo), ..page });
            }
            Linked::Readme(text) if is_front_page(&page.url) => pages.push(Page { text, ..page }),
            // Wikis, discussions and releases are left as the provider read them.
            Linked::Readme(_) | Linked::Unread => pages.push(page),
            Linked::Hidden => {}
        }
    }
    (pages, files, failure)
}

/// The files, the pages of those that GitHub could not be asked for, and why.
async fn fetch(services: &Services, cx: &RequestContext, hits: Vec<FileHit>) -> (Vec<File>, Vec<Page>, Vec<Error>) {
    let wanted = hits.iter().map(|FileHit { revision, .. }| Wanted {
        repo: &revision.repo,
        path: &revision.path,
        name: BlobName::AtCommit(&revision.commit),
        size: None,
    });
    let blobs = services.github.blobs.all(cx, &wanted.collect::<Vec<_>>()).await;
    let (mut files, mut pages, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (FileHit { revision: Revision { repo, commit, path }, page }, blob) in hits.into_iter().zip(blobs) {
        let origin = Origin::GitHub { repo, commit };
        match blob {
            Ok(blob) => files.extend(blob.bytes.map(|bytes| File { origin, path, bytes, copies: Vec::new() })),
            // It is a folder, or the engine's index is older than the repository.
            Err(error) if error.code == Code::NotFound => {}
            Err(error) => {
                pages.push(page);
                failures.push(error);
            }
        }
    }
    (files, pages, failures)
}

fn is_front_page(url: &str) -> bool {
    Url::parse(url).is_ok_and(|url| url.path().trim_matches('/').matches('/').count() == 1)
}
