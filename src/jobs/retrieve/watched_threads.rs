//! The threads of watched repositories: which kinds a caller may search in the index, and that search.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Context, Gathered, Plan};
use crate::catalog::{RepoPattern, WatchedRepo};
use crate::github::{Content, Proof, RepoName, ThreadKind};
use crate::index::{FoundThreads, Standing};
use crate::jobs::Services;
use crate::rank::{self, Question};
use crate::report::{Code, Gap, Reason, Result};
use crate::runtime::RequestContext;

/// How many more threads are ranked than a source offers.
const SPARE: usize = 16;

/// Where to look for some repositories' threads. Every one has passed the caller's access check.
#[derive(Default)]
pub struct Places {
    indexed: Vec<(Arc<WatchedRepo>, ThreadKind)>,
    /// For GitHub's search.
    pub unindexed: Vec<String>,
    /// Those of `indexed` that GitHub's search takes over if the index fails them. It cannot do so for a pattern.
    replaceable: Vec<String>,
    gaps: Vec<Gap>,
    minor_gaps: Vec<Gap>,
}

impl Places {
    pub fn on_github(repo: &str) -> Self {
        Self { unindexed: vec![repo.into()], ..Self::default() }
    }

    pub async fn named(services: &Services, cx: &RequestContext, name: &RepoName) -> Result<Self> {
        let watched = &services.catalog.watched;
        let is_watching = !watched.table().selection.is_empty();
        let Some((repo, proofs)) = (if is_watching { watched.named(cx, name).await? } else { None }) else {
            return Ok(Self::on_github(&services.github.repos.get(cx, name).await?.full_name));
        };
        if repo.thread_count(proofs).is_none() {
            return Ok(Self::on_github(&repo.full_name));
        }
        let mut places = Self::default();
        for kind in ThreadKind::ALL {
            match (proofs.of(kind.into()), kind) {
                (Proof::Shown, _) => places.indexed.push((repo.clone(), kind)),
                (Proof::Nothing, _) => {}
                // GitHub's search says what the token lacks.
                (Proof::Refused, ThreadKind::Issue) => places.unindexed.push(repo.full_name.clone()),
                (Proof::Refused, _) => places.minor_gaps.extend(refused([&repo.full_name].into(), kind)),
            }
        }
        let overdue = || Gap::new(Reason::Stale, "polling is behind, so recent changes may not be indexed");
        let gap = places.indexed.iter().find_map(|(_, kind)| repo.gap((*kind).into()));
        places.gaps.extend(gap.or(watched.is_overdue(&repo).then(overdue)));
        places.replaceable.extend((proofs.of(Content::Issues) == Proof::Shown).then(|| repo.full_name.clone()));
        Ok(places)
    }

    pub async fn matching(services: &Services, cx: &RequestContext, pattern: &RepoPattern) -> Result<Self> {
        let mut places = Self::default();
        for kind in ThreadKind::ALL {
            let covered = services.catalog.watched.covered(cx, pattern, kind.into()).await?;
            places.indexed.extend(covered.repos.into_iter().map(|repo| (repo, kind)));
            for gap in covered.gaps {
                let is_refusal = matches!(gap.reason, Reason::Failed(Code::Forbidden | Code::PermissionDenied));
                places.gaps_for(kind, is_refusal && gap.repo.is_none()).push(gap);
            }
        }
        Ok(places)
    }

    pub fn add(&mut self, more: Self) {
        let known: HashSet<_> = self.indexed.iter().map(|(repo, kind)| (repo.id, *kind as u8)).collect();
        self.indexed.extend(more.indexed.into_iter().filter(|(repo, kind)| !known.contains(&(repo.id, *kind as u8))));
        for (names, more) in [(&mut self.unindexed, more.unindexed), (&mut self.replaceable, more.replaceable)] {
            let new: Vec<_> = more.into_iter().filter(|name| !names.contains(name)).collect();
            names.extend(new);
        }
        self.gaps.extend(more.gaps);
        self.minor_gaps.extend(more.minor_gaps);
    }

    pub fn only_indexed(self) -> Self {
        Self { unindexed: Vec::new(), replaceable: Vec::new(), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.indexed.is_empty() && self.unindexed.is_empty()
    }

    /// What the index gave, if it had a part, and the repositories that are left to GitHub's search after all.
    pub async fn search(
        mut self,
        services: &Services,
        cx: &RequestContext,
        plan: &Plan,
    ) -> (Option<Gathered>, Vec<String>) {
        let (mut contexts, mut left) = (Vec::new(), Vec::new());
        if !self.indexed.is_empty() {
            match self.rank(services, cx, plan, &mut left).await {
                Ok(ranked) => contexts = ranked,
                Err(error) => {
                    let is_replaced = self.indexed.iter().all(|(repo, _)| self.replaceable.contains(&repo.full_name));
                    if !is_replaced {
                        return (Some(Gathered::failed(error)), self.replaceable);
                    }
                    let detail = format!("only issues were searched, on GitHub, because {error}");
                    self.minor_gaps.push(Gap::from(&error).reworded(detail));
                    (left, self.gaps) = (self.replaceable, Vec::new());
                }
            }
        }
        let is_all_elsewhere = self.indexed.iter().all(|(repo, _)| left.contains(&repo.full_name));
        let Self { gaps, minor_gaps, .. } = self;
        let has_a_part = !is_all_elsewhere || !contexts.is_empty() || !gaps.is_empty() || !minor_gaps.is_empty();
        (has_a_part.then(|| Gathered { contexts, gaps, minor_gaps, ..Gathered::default() }), left)
    }

    async fn rank(
        &mut self,
        services: &Services,
        cx: &RequestContext,
        plan: &Plan,
        left: &mut Vec<String>,
    ) -> Result<Vec<Context>> {
        let among: Vec<_> = self.indexed.iter().map(|(repo, kind)| (repo.id, *kind)).collect();
        let (question, count, indexed) = (plan.question.clone(), plan.candidates(), self.indexed.clone());
        let mut found = services.index.find_threads(cx, &among, &question, count + SPARE).await?;
        self.gaps.append(&mut found.gaps);
        let (mut is_missing, mut behind, mut cut) = (false, BTreeSet::new(), BTreeSet::new());
        let mut refusals = ThreadKind::ALL.map(|_| BTreeSet::new());
        for ((repo, kind), standing) in indexed.iter().zip(&found.standings) {
            let name = &repo.full_name;
            match standing {
                Some(standing @ Standing { is_whole: true, is_refused: false, .. }) => {
                    behind.extend(standing.catching_up.is_some().then_some(name));
                    cut.extend((standing.cut > 0).then_some(name));
                }
                _ if *kind == ThreadKind::Issue && self.replaceable.contains(name) => left.push(name.clone()),
                Some(Standing { is_refused: true, .. }) => refusals[*kind as usize].extend([name]),
                _ => is_missing |= !left.contains(name),
            }
        }
        for (kind, repos) in ThreadKind::ALL.into_iter().zip(refusals) {
            self.gaps_for(kind, true).extend(refused(repos, kind));
        }
        self.gaps.extend(about(behind, Reason::Stale, "changes are still being indexed for the threads of"));
        self.minor_gaps.extend(about(
            cut,
            Reason::Truncated,
            "some threads are too long to be searched to their end in",
        ));
        if is_missing {
            self.gaps.push(match services.github.by_quota(&service(cx), true, false) {
                true => Gap::new(Code::Indexing, "some threads are still being indexed; ask again shortly"),
                false => Gap::new(Reason::NoToken, "threads are indexed only with a token; set `GITHUB_TOKEN`"),
            });
        }
        services.cpu.run(cx, move || contexts(&question, &found, &indexed, count)).await?
    }

    /// Many tokens are given no right to discussions, which would otherwise make every reply `partial`.
    fn gaps_for(&mut self, kind: ThreadKind, is_refusal: bool) -> &mut Vec<Gap> {
        if is_refusal && kind != ThreadKind::Issue { &mut self.minor_gaps } else { &mut self.gaps }
    }
}

fn service(cx: &RequestContext) -> RequestContext {
    let mut cx = cx.clone();
    cx.caller.github_token = None;
    cx
}

fn refused(repos: BTreeSet<&String>, kind: ThreadKind) -> Option<Gap> {
    let what = format!("the token needs read access to {} in", Content::from(kind).permission());
    about(repos, Code::PermissionDenied.into(), &what)
}

/// One gap for however many repositories. Its sentence is `what`, and then the first of them.
fn about(repos: BTreeSet<&String>, reason: Reason, what: &str) -> Option<Gap> {
    let first = *repos.first()?;
    Some(match repos.len() - 1 {
        0 => Gap::new(reason, format!("{what} {first}")).in_repo(first),
        more => Gap::new(reason, format!("{what} {first} and {more} more")),
    })
}

fn contexts(
    question: &Question,
    found: &FoundThreads,
    indexed: &[(Arc<WatchedRepo>, ThreadKind)],
    count: usize,
) -> Result<Vec<Context>> {
    let threads = found.threads()?;
    let posts: Vec<_> = threads.iter().map(|(_, thread)| thread.posts()).collect();
    let hits = rank::threads(question, &posts, Some(found.statistics.clone()), count);
    let contexts = hits.into_iter().map(|(index, post, hit)| {
        let (collection, thread) = &threads[index];
        let (repo, kind) = &indexed[*collection];
        let section = ["issues", "pull", "discussions"][*kind as usize];
        let url = format!("{}/{section}/{}{}", repo.html_url, thread.number, thread.anchor(post));
        Context::in_thread(&repo.full_name, &posts[index].title, thread.state, url, hit)
    });
    Ok(contexts.collect())
}
