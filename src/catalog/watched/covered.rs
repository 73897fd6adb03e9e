//! The watched repositories that a caller may see. A hidden one changes nothing here: no count, no gap and no error.
//! Nor does it show whether an owner is watched, so every owner's patterns take the same steps.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::time::timeout;

use super::{Watched, WatchedRepo};
use crate::catalog::RepoPattern;
use crate::github::{ANY_OWNER, Content, Proof, Proofs};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};

/// More repositories than this with something missing are only counted.
const MAX_GAPS: usize = 10;
/// How long the list of repositories waits for the first poll, and a pattern that has something to search.
const MAX_LIST_WAIT: Duration = Duration::from_secs(3);
const MAX_PATTERN_WAIT: Duration = Duration::from_millis(500);

/// What a pattern means to one caller, for one kind of content. Both lists are in the order of their names.
#[derive(Default)]
pub struct Covered {
    /// Those to search.
    pub repos: Vec<Arc<WatchedRepo>>,
    /// Those that are not indexed yet, or have failed. Nothing that an index may hold of them is shown.
    pub unindexed: Vec<Arc<WatchedRepo>>,
    /// Of `unindexed`, of repositories that are behind, and of what GitHub could not be asked.
    pub gaps: Vec<Gap>,
}

#[derive(Default)]
pub struct Visible {
    pub repos: Vec<(Arc<WatchedRepo>, Proofs)>,
    pub gaps: Vec<Gap>,
}

impl Watched {
    /// `NotFound` if the caller may read nothing that the pattern matches.
    pub async fn covered(&self, cx: &RequestContext, pattern: &RepoPattern, content: Content) -> Result<Covered> {
        let mut visible = Visible::default();
        if !self.table().selection.is_empty() {
            let mut polled = self.first_poll(&cx.within(2 * MAX_PATTERN_WAIT)).await;
            visible = self.matching(cx, pattern).await?;
            if visible.repos.is_empty() && polled.is_err() {
                self.first_poll(cx).await?;
                polled = Ok(());
                visible = self.matching(cx, pattern).await?;
            }
            let failure = self.table().why_incomplete(&pattern.owner).filter(|_| !visible.repos.is_empty());
            let unlisted = |code| Gap::new(code, format!("GitHub could not be asked for all of `{pattern}` yet"));
            visible.gaps.extend(polled.as_ref().err().map(Gap::from).or(failure.map(unlisted)));
        }
        if visible.repos.is_empty() && visible.gaps.is_empty() {
            return Err(self.none_covered(cx, pattern));
        }
        let (mut covered, mut own_gaps, mut refused) =
            (Covered { gaps: visible.gaps, ..Covered::default() }, Vec::new(), 0);
        for (repo, proofs) in visible.repos {
            match proofs.of(content) {
                Proof::Nothing => continue,
                Proof::Shown if content == Content::Code && repo.is_empty() => continue,
                Proof::Shown => own_gaps.extend(repo.gap(content)),
                Proof::Refused => {
                    refused += 1;
                    continue;
                }
            }
            if repo.is_indexed(content) { &mut covered.repos } else { &mut covered.unindexed }.push(repo);
        }
        let rest = own_gaps.split_off(own_gaps.len().min(MAX_GAPS));
        let more = |gap: &Gap| Gap::new(gap.reason, format!("{} more of `{pattern}` are not up to date", rest.len()));
        covered.gaps.extend(own_gaps.into_iter().chain(rest.first().map(more)));
        if refused > 0 {
            let code = if cx.caller.github_token.is_some() { Code::Forbidden } else { Code::PermissionDenied };
            let detail = format!("the token needs read access to {} in {refused} of `{pattern}`", content.permission());
            covered.gaps.push(Gap::new(code, detail));
        }
        Ok(covered)
    }

    /// Of every owner, in no order.
    pub async fn visible(&self, cx: &RequestContext) -> Result<Visible> {
        let (selection, mut visible) = (self.table().selection.clone(), Visible::default());
        if !selection.is_empty()
            && let Err(error) = self.first_poll(&cx.within(2 * MAX_LIST_WAIT)).await
        {
            visible.gaps.push(Gap::from(&error));
        }
        // With no token all are public, and a page that shows them would spend the hour's sixty calls.
        if !self.github.has_token(cx) {
            let public = self.allowed(cx, ANY_OWNER, |_| true).into_iter().filter(|repo| self.was_public(repo));
            visible.repos.extend(public.filter_map(|repo| repo.proofs().map(|proofs| (repo, proofs))));
            return Ok(visible);
        }
        let mut owners = self.owners();
        if owners.iter().any(|owner| owner == ANY_OWNER) {
            owners = vec![ANY_OWNER.into()];
        }
        let of_owner = async |owner: &String| self.seen(cx, owner, self.allowed(cx, owner, |_| true)).await;
        for part in join_all(owners.iter().map(of_owner).collect::<Vec<_>>()).await {
            match part {
                Ok(part) => {
                    visible.repos.extend(part.repos);
                    visible.gaps.extend(part.gaps);
                }
                Err(error) if error.code == Code::Unauthorized => return Err(error),
                Err(error) => visible.gaps.push(Gap::from(&error)),
            }
        }
        Ok(visible)
    }

    /// Those of `repos`, and those to whom a repository that it names was transferred.
    fn owners(&self) -> Vec<String> {
        let table = self.table();
        let named = table.all().filter(|repo| repo.facts.named_as.is_some()).map(|repo| repo.owner().to_lowercase());
        let mut owners: Vec<_> = table.selection.all_owners().into_iter().map(Into::into).chain(named).collect();
        owners.sort();
        owners.dedup();
        owners
    }

    async fn first_poll(&self, cx: &RequestContext) -> Result<()> {
        let mut changes = self.changes();
        let polled = async { changes.wait_for(|table| table.is_polled).await.map(drop) };
        let late = |_| Error::new(Code::Indexing, "the watched repositories are still being listed; ask again shortly");
        timeout(Portion::FirstTry.of(cx.remaining()), polled).await.map(drop).map_err(late)
    }

    fn none_covered(&self, cx: &RequestContext, pattern: &RepoPattern) -> Error {
        let table = self.table();
        // An entry's own failure would tell that its owner is watched.
        let is_insider = cx.caller.github_token.is_none() && cx.caller.may_see(&pattern.to_string(), true);
        let own = [&pattern.owner, ANY_OWNER].into_iter().filter_map(|it| table.missing.get(&format!("{it}/*")));
        let own = own.filter(|_| is_insider).find(|error| error.code != Code::NotFound).cloned();
        let outage = table.missing.iter().find(|(name, error)| name.ends_with("/*") && error.is_outage());
        let detail = "GitHub could not be asked which repositories are watched";
        own.or_else(|| outage.map(|(_, error)| Error { detail: detail.into(), ..error.clone() })).unwrap_or_else(|| {
            Error::not_found(format!(
                "`{pattern}` matches no repository that you may see; patterns cover watched repositories, which are \
                 those in the `repos` setting{}",
                cx.caller.access_advice()
            ))
        })
    }

    async fn matching(&self, cx: &RequestContext, pattern: &RepoPattern) -> Result<Visible> {
        let allowed = if pattern.is_whole_owner() {
            self.allowed(cx, &pattern.owner, |_| true)
        } else {
            let (this, asker, pattern) = (self.clone(), cx.clone(), pattern.clone());
            let select =
                move || pattern.matcher().map(|it| this.allowed(&asker, &pattern.owner, |name| it.is_match(name)));
            self.cpu.run(cx, select).await??
        };
        self.seen(cx, &pattern.owner, allowed).await
    }

    /// By the caller's key alone.
    fn allowed(&self, cx: &RequestContext, owner: &str, matches: impl Fn(&str) -> bool) -> Vec<Arc<WatchedRepo>> {
        let table = self.table();
        let repos = table.of_owner(owner).filter(|(name, _)| matches(name)).map(|(_, repo)| repo);
        repos.filter(|repo| cx.caller.may_see(&repo.full_name, repo.private)).cloned().collect()
    }

    /// Those of them of which GitHub lets the caller's identity read anything.
    async fn seen(&self, cx: &RequestContext, owner: &str, allowed: Vec<Arc<WatchedRepo>>) -> Result<Visible> {
        let (is_service, doubted_at) = (cx.caller.github_token.is_none(), self.table().doubted_at);
        let by_table = |repo: &WatchedRepo| {
            repo.proofs().filter(|_| self.is_fresh(repo, doubted_at) && (is_service || !repo.private))
        };
        let vouched: Vec<_> = allowed.iter().map(|repo| by_table(repo)).collect();
        let (mut sight, mut outage) = (None, None);
        if !is_service || vouched.contains(&None) {
            match self.sights.get(cx, owner).await.ok_or_else(|| Error::deadline("GitHub"))? {
                Ok(seen) => sight = Some(seen),
                Err(error) if error.is_outage() => outage = Some(error),
                Err(error) => return Err(error),
            }
        }
        let (mut visible, mut unproved) = (Visible::default(), None);
        for (repo, vouched) in allowed.into_iter().zip(vouched) {
            let shown = sight.as_ref().and_then(|sight| Some((sight.repos.get(&repo.id)?, &sight.failure)));
            let proofs = match shown.filter(|_| !is_service || vouched.is_none()) {
                None if outage.is_some() && self.was_public(&repo) => Some(Proofs::PUBLIC),
                None => vouched,
                Some((shown, _)) if !cx.caller.may_see(&shown.full_name, shown.private) => None,
                Some((shown, _)) if !shown.private => Some(Proofs::PUBLIC.within(shown.features)),
                Some((shown, None)) => shown.inspection.as_ref().map(|it| it.proofs.within(shown.features)),
                Some((_, Some(failure))) => {
                    unproved = Some(failure.clone());
                    None
                }
            };
            let proofs = proofs.map(|proofs| repo.switched_on(proofs));
            // The operator has asked for it, so those who use the service's identity are told that GitHub refuses it.
            let is_worth_telling = |proofs: &Proofs| is_service || proofs.shows_anything();
            visible.repos.extend(proofs.filter(is_worth_telling).map(|proofs| (repo, proofs)));
        }
        if let Some(error) = outage.or(unproved) {
            if visible.repos.is_empty() {
                return Err(error);
            }
            let detail = format!("only repositories last seen public were read, because {error}");
            visible.gaps.push(Gap { retry_after_secs: error.retry_after_secs(), ..Gap::new(Reason::Stale, detail) });
        } else if visible.repos.iter().any(|(repo, _)| self.is_overdue(repo)) {
            visible.gaps.push(Gap::new(Reason::Stale, "polling is behind, so recent changes may not be indexed"));
        }
        Ok(visible)
    }
}
