//! Asks GitHub which repositories are selected, and where their branches are. It changes nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::future::join_all;

use crate::catalog::{Facts, Selection, Table, WatchedRepo};
use crate::config::Settings;
use crate::github::{ANY_OWNER, Content, GitHub, Listed, Proof, REPOS_A_CALL, Target};
use crate::report::{Code, Error};
use crate::runtime::RequestContext;

/// Each branch is read this often whatever the listing says.
const SWEEP: Duration = Duration::from_secs(3600);
const SWEEP_WITHOUT_TOKEN: Duration = Duration::from_secs(24 * 3600);
/// A second push within the same second does not move `pushed_at`, so a branch that was read this soon is read again.
const SETTLING: Duration = Duration::from_millis(1250);

pub struct Survey<'a> {
    pub found: HashMap<u64, Facts>,
    pub gone: Vec<u64>,
    /// The names and the `owner/*` that could not be had.
    pub missing: BTreeMap<String, Error>,
    github: &'a GitHub,
    cx: &'a RequestContext,
    selection: Arc<Selection>,
    known: HashMap<u64, Arc<WatchedRepo>>,
    doubted_at: SystemTime,
    began: SystemTime,
}

impl<'a> Survey<'a> {
    pub fn new(github: &'a GitHub, cx: &'a RequestContext, table: &Table) -> Self {
        let (found, gone, missing) = Default::default();
        let (selection, known) = (table.selection.clone(), table.all().map(|repo| (repo.id, repo.clone())).collect());
        Self {
            found,
            gone,
            missing,
            github,
            cx,
            selection,
            known,
            doubted_at: table.doubted_at,
            began: SystemTime::now(),
        }
    }

    pub fn is_of(&self, table: &Table) -> bool {
        Arc::ptr_eq(&self.selection, &table.selection)
    }

    pub async fn of_all(mut self, settings: &Settings) -> Self {
        self.list_owners().await;
        self.find_named().await;
        let is_lost = |repo: &&Arc<WatchedRepo>| !self.found.contains_key(&repo.id) && self.was_asked_for(repo);
        let (again, first): (Vec<_>, _) =
            self.known.values().filter(is_lost).cloned().partition(|it| it.facts.is_unlisted);
        // One that is there, but is not listed twice, was taken from the token or the App.
        self.gone.extend(again.iter().map(|repo| repo.id));
        self.look_up(&first, true).await;
        self.found.retain(|id, facts| self.known.contains_key(id) || self.selection.target_of(facts).is_some());
        let lasts = Duration::from_secs(settings.github.freshness_secs).mul_f32(0.9);
        let renew_after = lasts.saturating_sub(Duration::from_secs(settings.watch.poll_secs));
        self.inspect(false, renew_after).await;
        self
    }

    /// For repositories that are known to have changed.
    pub async fn of_these(mut self, ids: &[u64]) -> Self {
        let repos: Vec<_> = ids.iter().filter_map(|id| self.known.get(id).cloned()).collect();
        self.look_up(&repos, false).await;
        self.inspect(true, Duration::MAX).await;
        self
    }

    async fn list_owners(&mut self) {
        let (selection, github, cx) = (self.selection.clone(), self.github, self.cx);
        let listings =
            join_all(Vec::from_iter(selection.owners.iter().map(|owner| github.listings.of(cx, owner)))).await;
        for (owner, listing) in selection.owners.iter().zip(listings) {
            match listing {
                Ok(listing) => listing.into_iter().for_each(|listed| self.add(listed, false)),
                Err(error) => {
                    let detail = format!("the repositories of `{owner}` could not be listed: {error}");
                    self.missing.insert(format!("{owner}/*"), Error { detail, ..error });
                }
            }
        }
    }

    async fn find_named(&mut self) {
        let by_name = |facts: &Facts| (facts.listed.repo.full_name.to_lowercase(), facts.id());
        let mut ids: HashMap<_, _> = self.found.values().map(by_name).collect();
        let mut names: Vec<_> = self.selection.named.keys().filter(|name| !ids.contains_key(*name)).cloned().collect();
        // The quota may not last for all, so they take turns.
        let checked: HashMap<_, _> =
            self.known.values().map(|it| (it.facts.named_as.clone(), it.facts.checked_at)).collect();
        names.sort_by_cached_key(|name| checked.get(&Some(name.clone())).copied());
        for (name, result) in names.iter().zip(self.github.listings.look_up(self.cx, &names).await) {
            match result {
                Ok(listed) => {
                    ids.insert(name.clone(), listed.repo.id);
                    self.add(listed, false);
                }
                Err(error) => drop(self.missing.insert(name.clone(), error)),
            }
        }
        for name in self.selection.named.keys() {
            if let Some(facts) = ids.get(name).and_then(|id| self.found.get_mut(id)) {
                facts.named_as = Some(name.clone());
            }
        }
        // A name may have gone to another repository.
        for (id, facts) in &mut self.found {
            facts.named_as.take_if(|name| ids.get(name).is_some_and(|now| now != id));
        }
    }

    /// Whether GitHub has answered every call that could have shown it.
    fn was_asked_for(&self, repo: &WatchedRepo) -> bool {
        let listings = [&repo.owner().to_lowercase(), ANY_OWNER].map(|owner| format!("{owner}/*"));
        let mut failures = listings.iter().chain(&repo.facts.named_as).filter_map(|name| self.missing.get(name));
        failures.all(|error| error.code == Code::NotFound)
    }

    async fn look_up(&mut self, repos: &[Arc<WatchedRepo>], is_unlisted: bool) {
        let names: Vec<_> = repos.iter().map(|repo| repo.full_name.clone()).collect();
        for (repo, result) in repos.iter().zip(self.github.listings.look_up(self.cx, &names).await) {
            match result {
                Ok(listed) if listed.repo.id == repo.id => self.add(listed, is_unlisted),
                Err(error) if error.code != Code::NotFound => {}
                _ => self.gone.push(repo.id),
            }
        }
    }

    fn add(&mut self, mut listed: Listed, is_unlisted: bool) {
        let (id, at) = (listed.repo.id, self.began);
        let old = self.known.get(&id).map(|repo| &repo.facts);
        let features = &mut listed.features;
        features.has_pull_requests = features.has_pull_requests.or_else(|| old?.listed.features.has_pull_requests);
        let is_alike = |old: &&Facts| (&old.listed.repo, old.listed.features) == (&listed.repo, listed.features);
        let facts = Facts {
            named_as: old.and_then(|old| old.named_as.clone()),
            head: old.and_then(|old| old.head.clone()),
            inspection: old.filter(is_alike).and_then(|old| old.inspection.clone()),
            read_at: old.map_or(at, |old| old.read_at),
            proved_at: old.map_or(SystemTime::UNIX_EPOCH, |old| old.proved_at),
            checked_at: at,
            is_unlisted,
            listed,
        };
        self.found.insert(id, facts);
    }

    fn has_moved(&self, facts: &Facts) -> bool {
        let (is, old) = (&facts.listed, self.known.get(&facts.id()));
        let Some(was) = old.map(|old| &old.facts.listed) else { return true };
        let pushed_at =
            is.pushed_at.and_then(|at| SystemTime::try_from(at).ok()).filter(|pushed_at| *pushed_at <= self.began);
        let is_settling = pushed_at.is_some_and(|pushed_at| facts.read_at < pushed_at + SETTLING);
        is_settling || (was.pushed_at, &was.default_branch) != (is.pushed_at, &is.default_branch)
    }

    /// The branches that may have moved, and some of those that have gone unread for long.
    fn branches_to_read(&self, have_all_moved: bool) -> (HashSet<u64>, HashSet<u64>) {
        let sweep = self.github.by_quota(self.cx, SWEEP, SWEEP_WITHOUT_TOKEN);
        let (moved, others): (Vec<_>, Vec<_>) =
            self.found.values().partition(|it| have_all_moved || self.has_moved(it));
        let swept = others.into_iter().filter(|facts| self.age(facts.read_at) > sweep).take(REPOS_A_CALL);
        (moved.into_iter().map(Facts::id).collect(), swept.map(Facts::id).collect())
    }

    fn needs_its_own_proof(&self, facts: &Facts) -> bool {
        let doubted_at = self.known.get(&facts.id()).and_then(|repo| repo.doubted_at);
        doubted_at.is_some_and(|at| at >= facts.proved_at) || (facts.listed.repo.private && facts.inspection.is_none())
    }

    fn age(&self, time: SystemTime) -> Duration {
        self.began.duration_since(time).unwrap_or_default()
    }

    /// Reads the branches that may have moved, and proves again what the service may read of private repositories.
    async fn inspect(&mut self, have_all_moved: bool, renew_after: Duration) {
        let (has_token, (moved, swept)) = (self.github.has_token(self.cx), self.branches_to_read(have_all_moved));
        let is_due = |it: &&Facts| moved.contains(&it.id()) || swept.contains(&it.id()) || self.needs_its_own_proof(it);
        let (due, mut proved): (Vec<_>, Vec<_>) = self.found.values().partition(is_due);
        proved.retain(|facts| facts.listed.repo.private);
        let is_renewing =
            proved.iter().any(|it| it.proved_at <= self.doubted_at || self.age(it.proved_at) >= renew_after);
        let new = due.into_iter().filter(|_| has_token).map(|facts| &facts.listed).collect();
        let known = proved.into_iter().filter(|_| is_renewing);
        let known = known.filter_map(|facts| Some((&facts.listed, facts.inspection.as_ref()?))).collect();
        let mut inspected = self.github.inspector.renew(self.cx, new, known).await;
        if let Some(error) = &inspected.failure {
            tracing::debug!(%error, "could not inspect the watched repositories");
        }

        for (id, facts) in &mut self.found {
            let (inspection, target) = (inspected.repos.remove(id), self.selection.target_of(facts));
            let is_in_reply = has_token && target == Some(Target::DefaultBranch);
            match &inspection {
                Some(it) if is_in_reply || it.proofs.of(Content::Code) == Proof::Refused => {
                    (facts.head, facts.read_at) = (it.head.clone(), it.at);
                }
                // The indexer asks for it by itself.
                _ if moved.contains(id) || (!is_in_reply && swept.contains(id)) => {
                    (facts.head, facts.read_at) = (None, SystemTime::now());
                }
                _ => {}
            }
            if inspection.is_some() || (is_renewing && inspected.failure.is_none()) {
                facts.proved_at = self.began;
            }
            facts.inspection = inspection.or(facts.inspection.take());
        }
    }
}
