//! Picks the best passage of each page that a search has found: a README, or a page of the web.

use super::{Context, Kind, Plan, Source};
use crate::jobs::Services;
use crate::rank::{self, Prose};
use crate::report::Result;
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

pub async fn best_passages(
    services: &Services,
    cx: &RequestContext,
    plan: &Plan,
    source: Source,
    pages: Vec<Page>,
) -> Result<Vec<Context>> {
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
    services.cpu.run(cx, rank).await
}

fn opening(Page { title, text, .. }: &Page) -> Prose {
    Prose { title: title.clone(), text: text[..text.floor_char_boundary(MAX_PAGE_BYTES)].into() }
}
