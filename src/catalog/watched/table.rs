//! The watched repositories, by id and by name. It knows nothing of callers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use super::{Facts, Selection, WatchedRepo};
use crate::github::ANY_OWNER;
use crate::report::{Code, Error};

pub struct Table {
    pub selection: Arc<Selection>,
    /// Whether a poll has ended since the selection was made.
    pub is_polled: bool,
    /// The names and the `owner/*` that the last poll could not get.
    pub missing: BTreeMap<String, Error>,
    /// Those that are no longer watched, until all that is kept of them is deleted.
    pub gone: BTreeSet<u64>,
    /// What GitHub said of access before this does not count.
    pub doubted_at: SystemTime,
    /// When a repository last turned private, or a private one got its first commit or its first thread of a kind.
    turned_at: Option<SystemTime>,
    repos: HashMap<u64, Arc<WatchedRepo>>,
    /// In lower case.
    ids: BTreeMap<String, u64>,
}

impl Table {
    pub(super) fn new(selection: Selection) -> Self {
        let (is_polled, missing, gone, turned_at, repos, ids) = Default::default();
        let (selection, doubted_at) = (Arc::new(selection), SystemTime::now());
        Self { selection, is_polled, missing, gone, doubted_at, turned_at, repos, ids }
    }

    /// What an identity was shown before this does not count: it may have as public what no longer is, or as empty.
    pub(super) fn sights_doubted_at(&self) -> SystemTime {
        self.turned_at.map_or(self.doubted_at, |turned_at| turned_at.max(self.doubted_at))
    }

    pub fn get(&self, id: u64) -> Option<&Arc<WatchedRepo>> {
        self.repos.get(&id)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<WatchedRepo>> {
        self.repos.values()
    }

    /// By its name in lower case.
    pub fn named(&self, name: &str) -> Option<&Arc<WatchedRepo>> {
        self.repos.get(self.ids.get(name)?)
    }

    /// Those of `missing` that no repository here stands for.
    pub fn never_seen(&self) -> impl Iterator<Item = (&String, &Error)> {
        let is_known = |name: &str| match name.strip_suffix("/*") {
            Some(owner) => self.of_owner(owner).any(|(_, repo)| repo.facts.named_as.is_none()),
            None => self.named(name).is_some() || self.all().any(|repo| repo.facts.named_as.as_deref() == Some(name)),
        };
        self.missing.iter().filter(move |(name, _)| !is_known(name))
    }

    /// Why some of an owner's repositories may be selected, and yet not be here.
    pub(super) fn why_incomplete(&self, owner: &str) -> Option<Code> {
        let is_theirs = |name: &str| name.split_once('/').is_some_and(|(it, _)| it == owner || it == ANY_OWNER);
        let mut failures = self.never_seen().filter(|(name, error)| is_theirs(name) && error.code != Code::NotFound);
        failures.find(|(name, error)| name.ends_with("/*") || error.is_outage()).map(|(_, error)| error.code)
    }

    /// In the order of their names, each with its lower-case name after the slash.
    pub(super) fn of_owner(&self, owner: &str) -> impl Iterator<Item = (&str, &Arc<WatchedRepo>)> {
        let start = if owner == ANY_OWNER { String::new() } else { format!("{owner}/") };
        let ids = self.ids.range(start.clone()..).take_while(move |(name, _)| name.starts_with(&start));
        ids.filter_map(|(name, id)| Some((name.split_once('/')?.1, self.repos.get(id)?)))
    }

    pub fn select(&mut self, selection: Selection) {
        (self.selection, self.is_polled, self.doubted_at) = (Arc::new(selection), false, SystemTime::now());
        self.missing.clear();
        let known: Vec<_> = self.all().map(|repo| repo.facts.clone()).collect();
        known.into_iter().for_each(|facts| self.learn(facts));
    }

    /// Adds the repository, updates it, or removes it if it is not selected. What is known from later calls stays.
    pub fn learn(&mut self, mut facts: Facts) {
        let (id, name) = (facts.id(), facts.listed.repo.full_name.to_lowercase());
        // A new selection may name what a pattern covered before.
        facts.named_as =
            facts.named_as.take().into_iter().chain([name]).find(|it| self.selection.named.contains_key(it));
        let Some(target) = self.selection.target_of(&facts) else { return self.remove(id) };
        let Some(old) = self.repos.get(&id).cloned() else { return self.put(WatchedRepo::new(facts, target)) };
        if facts.checked_at < old.facts.checked_at {
            return;
        }
        if facts.listed.repo.private && !old.private {
            self.turned_at = Some(SystemTime::now());
        }
        if target != old.target {
            (facts.head, facts.read_at) = (None, SystemTime::now());
        } else if facts.read_at <= old.facts.read_at {
            (facts.head, facts.read_at) = (old.facts.head.clone(), old.facts.read_at);
        }
        let (was, is) = (&old.facts.listed, &facts.listed);
        let [had, has] = [&old.facts, &facts].map(|it| it.inspection.as_ref().map(|inspection| inspection.proofs));
        let has_changed = (&was.repo, &was.description, &old.facts.head, had)
            != (&is.repo, &is.description, &facts.head, has)
            || (facts.head.is_none() && (was != is || target != old.target));
        let changes = old.changes + u64::from(has_changed);
        self.put(WatchedRepo { facts, target, changes, ..WatchedRepo::clone(&old) });
    }

    /// Nothing happens if it is no longer watched.
    pub fn update(&mut self, id: u64, change: impl FnOnce(&mut WatchedRepo)) {
        if let Some(mut repo) = self.repos.get(&id).map(|old| WatchedRepo::clone(old)) {
            change(&mut repo);
            self.put(repo);
        }
    }

    pub fn remove(&mut self, id: u64) {
        self.gone.extend(self.repos.contains_key(&id).then_some(id));
        self.take(id);
    }

    fn put(&mut self, mut repo: WatchedRepo) {
        let (id, is_behind) = (repo.id, repo.commit.is_some() && repo.commit != repo.facts.head);
        repo.behind_since = is_behind.then(|| repo.behind_since.unwrap_or_else(SystemTime::now));
        // Whatever has changed may be its first commit.
        repo.failure.take_if(|error| error.is_empty && self.get(id).is_some_and(|old| old.changes != repo.changes));
        if repo.private && self.get(id).is_some_and(|old| repo.has_first_since(old)) {
            self.turned_at = Some(SystemTime::now());
        }
        self.take(id);
        self.gone.remove(&id);
        self.ids.insert(repo.full_name.to_lowercase(), id);
        self.repos.insert(id, Arc::new(repo));
    }

    /// Its name may have gone to another repository already.
    fn take(&mut self, id: u64) {
        let name = self.repos.remove(&id).map(|old| old.full_name.to_lowercase());
        if let Some(name) = name.filter(|name| self.ids.get(name) == Some(&id)) {
            self.ids.remove(&name);
        }
    }
}
