//! What the `repos` setting selects.

use std::collections::{BTreeMap, BTreeSet};

use super::repo::Facts;
use crate::catalog::reference::Reference;
use crate::config::{RepoGlobs, SettingsError, WatchSettings};
use crate::github::{ANY_OWNER, Link, Listed, Site, Target};

pub struct Selection {
    /// Those whose repositories are listed.
    pub owners: BTreeSet<String>,
    /// Lower-case names, each with the ref that is followed.
    pub named: BTreeMap<String, Target>,
    /// Further refs of named repositories. They are indexed once, and not followed.
    pub other_refs: Vec<Link>,
    /// Equal for replicas that select the same.
    pub written: String,
    globs: RepoGlobs,
    forks: bool,
    archived: bool,
}

impl Selection {
    pub fn new(repos: &[String], settings: &WatchSettings, site: &Site) -> Result<Self, SettingsError> {
        let (mut owners, mut links, mut globs) = (BTreeSet::new(), Vec::new(), Vec::new());
        for text in repos.iter().map(|text| text.trim()) {
            let owner = text.split('/').next().unwrap_or_default();
            if text.starts_with('!') {
                globs.push(text.to_owned());
            } else if owner.contains(['*', '{', '?', '[']) {
                owners.insert(ANY_OWNER.to_owned());
                globs.push(text.to_owned());
            } else if !text.contains(['/', ':']) {
                let cause =
                    format!("`{text}` is not a repository; write {text}/* for all of an owner's, or owner/name");
                return Err(SettingsError::value("repos", cause));
            } else {
                match Reference::parse(text, site).map_err(|cause| SettingsError::value("repos", cause))? {
                    Reference::Local(_) => {}
                    Reference::GitHub(link) => links.push(link),
                    Reference::Pattern(pattern) => {
                        globs.push(pattern.to_string());
                        owners.insert(pattern.owner);
                    }
                }
            }
        }
        let globs = RepoGlobs::new(globs).map_err(|cause| SettingsError::value("repos", cause))?;
        let (mut named, mut other_refs) = (BTreeMap::new(), Vec::new());
        links.retain(|link| globs.allows(link.repo.as_str()) != Some(false));
        links.sort_by_key(|link| link.target != Target::DefaultBranch);
        for link in links {
            if *named.entry(link.repo.to_string()).or_insert_with(|| link.target.clone()) != link.target {
                other_refs.push(link);
            }
        }
        let WatchSettings { forks, archived, .. } = *settings;
        let written = format!("{repos:?} {forks} {archived}");
        Ok(Self { owners, named, other_refs, written, globs, forks, archived })
    }

    pub fn is_empty(&self) -> bool {
        self.owners.is_empty() && self.named.is_empty()
    }

    /// Whether a pattern has it listed. Otherwise only the names of its repositories are known.
    pub(super) fn lists(&self, owner: &str) -> bool {
        self.owners.contains(owner) || self.owners.contains(ANY_OWNER)
    }

    /// By a pattern.
    pub fn covers(&self, listed: &Listed) -> bool {
        let is_wanted = (self.forks || !listed.fork) && (self.archived || !listed.archived);
        is_wanted && self.globs.allows(&listed.repo.full_name) == Some(true)
    }

    /// What is followed in it, if it is watched.
    pub fn target_of(&self, Facts { listed, named_as, .. }: &Facts) -> Option<Target> {
        let named = named_as.as_ref().and_then(|name| self.named.get(name));
        let named = named.filter(|_| self.globs.allows(&listed.repo.full_name) != Some(false));
        named.cloned().or_else(|| self.covers(listed).then_some(Target::DefaultBranch))
    }

    /// Every owner that the setting speaks of.
    pub(super) fn all_owners(&self) -> BTreeSet<&str> {
        let of_names = self.named.keys().filter_map(|name| name.split('/').next());
        self.owners.iter().map(String::as_str).chain(of_names).collect()
    }
}
