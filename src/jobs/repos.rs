//! The watched repositories and the local folders that a caller may see, and how far each is indexed.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::paging::Pages;
use super::{Job, Services};
use crate::catalog::{State, WatchedRepo};
use crate::github::{Content, Proofs};
use crate::report::{Error, Gap, Reason, Report, Result, within};
use crate::runtime::{RequestContext, Usage};

const PAGE: usize = 1000;
const MAX_WORD_BYTES: usize = 200;

#[derive(Debug, Clone, Default, Deserialize, ToSchema, IntoParams)]
#[serde(deny_unknown_fields)]
#[schema(as = ReposRequest, examples(json!({"contains": "payments"})))]
#[into_params(parameter_in = Query)]
pub struct Request {
    /// Only those with this in their name or description.
    pub contains: Option<String>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    /// Gives all pages as one, for a caller in this process that does its own paging.
    #[serde(skip)]
    pub is_unpaged: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = ReposReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    /// By name, 1,000 a page.
    pub repos: Vec<Item>,
    pub next_cursor: Option<String>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = RepoStatus)]
pub struct Item {
    /// `owner/name` or `local:NAME`; or the entry of `repos` that GitHub does not show.
    pub repo: String,
    pub description: Option<String>,
    pub state: State,
    /// The one that is indexed.
    pub commit: Option<String>,
    pub files: Option<usize>,
    pub threads: Option<usize>,
    /// When GitHub was last asked about it.
    #[schema(value_type = Option<String>, format = DateTime)]
    pub checked_at: Option<Timestamp>,
    /// Why it has failed, or `stale` if it is behind.
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    pub detail: Option<String>,
}

impl Job for Request {
    const NAME: &'static str = "repos";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        std::iter::empty()
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let word = self.contains.unwrap_or_default().trim().to_lowercase();
        within("the length of `contains`", word.len(), 0..=MAX_WORD_BYTES)?;
        let pages = Pages::of((Self::NAME, &word));
        let after: String = pages.position(self.cursor.as_deref())?.unwrap_or_default();
        let watched = services.catalog.watched.clone();
        let visible = watched.visible(cx).await?;
        let (mut items, gap) = never_seen(services, cx);
        items.extend(folders(services, cx));
        let page = if self.is_unpaged { usize::MAX } else { PAGE };
        let list = move || {
            items.extend(visible.repos.iter().map(|(repo, proofs)| Item::of(repo, *proofs, watched.is_overdue(repo))));
            items.retain(|item| item.repo.to_lowercase() > after && item.mentions(&word));
            items.sort_by_cached_key(|item| item.repo.to_lowercase());
            let next_cursor = (items.len() > page).then(|| pages.cursor(&items[page - 1].repo.to_lowercase()));
            items.truncate(page);
            (items, next_cursor)
        };
        let (repos, next_cursor) = services.cpu.run(cx, list).await?;
        let report = Report::found(!repos.is_empty()).with(visible.gaps).with(gap);
        Ok(Reply { report, repos, next_cursor, usage: cx.usage() })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

impl Item {
    fn new(repo: String, state: State, gap: Option<Gap>) -> Self {
        let (reason, detail) = gap.map(|gap| (gap.reason, gap.detail)).unzip();
        let (description, commit, files, threads, checked_at) = Default::default();
        Self { repo, description, state, commit, files, threads, checked_at, reason, detail }
    }

    /// Agents write a pattern where a word will do, so `*` stands for anything.
    fn mentions(&self, word: &str) -> bool {
        let is_in = |text: &String| {
            let text = text.to_lowercase();
            word.split('*').try_fold(text.as_str(), |rest, part| Some(rest.split_once(part)?.1)).is_some()
        };
        is_in(&self.repo) || self.description.as_ref().is_some_and(is_in)
    }

    /// It tells nothing of a part that the caller may not read.
    fn of(repo: &WatchedRepo, proofs: Proofs, is_overdue: bool) -> Self {
        let has_code = proofs.shows(Content::Code);
        Self {
            description: Some(repo.description().into()).filter(|text: &String| !text.is_empty()),
            commit: repo.commit.clone().filter(|_| has_code),
            files: (has_code && repo.commit.is_some()).then_some(repo.files),
            threads: repo.thread_count(proofs),
            checked_at: Timestamp::try_from(repo.facts.checked_at).and_then(|at| at.round(jiff::Unit::Second)).ok(),
            ..Self::new(repo.full_name.clone(), repo.state(proofs), repo.trouble(proofs, is_overdue))
        }
    }
}

/// A folder is read again for each request, so it has no count to show.
fn folders(services: &Services, cx: &RequestContext) -> Vec<Item> {
    let builds = services.catalog.progress();
    let item = |name: String| {
        let state = if builds.iter().any(|build| build.name == name) { State::Indexing } else { State::Ready };
        Item::new(name, state, None)
    };
    services.catalog.local(&cx.caller).iter().map(|origin| item(origin.name())).collect()
}

/// Any of them may be private, so it is named only to a caller who could see it then.
fn never_seen(services: &Services, cx: &RequestContext) -> (Vec<Item>, Option<Gap>) {
    let table = services.catalog.watched.table();
    let may_see = |(name, _): &(&String, &Error)| cx.caller.github_token.is_none() && cx.caller.may_see(name, true);
    let item = |(name, error): (&String, &Error)| Item::new(name.clone(), State::Failed, Some(error.into()));
    let outage = table.never_seen().map(|(_, error)| error).find(|error| error.is_outage());
    let gap =
        outage.map(|error| Gap::from(error).reworded("GitHub could not be asked for all of the `repos` setting yet"));
    (table.never_seen().filter(may_see).map(item).collect(), gap)
}
