//! Where public repositories' refs pointed when GitHub was last asked. It stands in for GitHub during an outage, and is
//! kept on disk so that a restart during one does not lose it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use moka::notification::RemovalCause;
use moka::sync::Cache;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::runtime::Handle;

use super::link::split_steps;
use super::repository::Repository;
use crate::config::Settings;

const MAX_REPOSITORIES: u64 = 10_000;
const MAX_REFS: usize = 32;
/// A ref that has not changed is written down this seldom.
const RENEW_AFTER: Duration = Duration::from_secs(10);

pub struct LastSeen {
    /// By lower-case name.
    known: Cache<String, Arc<Seen>>,
    /// When GitHub last hid each name, or showed it as private.
    hidden: Cache<String, SystemTime>,
    folder: PathBuf,
    max_age: Duration,
}

#[derive(Serialize, Deserialize)]
struct Seen {
    repo: Repository,
    /// Newest first. A ref's earlier commits stay, since the newest may never have been downloaded.
    refs: Vec<SeenRef>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SeenRef {
    pub git_ref: String,
    pub commit: String,
    at: SystemTime,
    /// Set for a commit asked for by its id, which may be on no branch of this repository: the only identity to get it.
    only_for: Option<String>,
}

impl SeenRef {
    fn age(&self) -> Duration {
        self.at.elapsed().unwrap_or(Duration::MAX)
    }
}

impl LastSeen {
    /// A file that cannot be read or written only costs a stale answer, so such failures pass in silence.
    pub fn load(settings: &Settings) -> Self {
        let folder = settings.cache.dir().join("last-seen-v2").join(file_name(&settings.github.instance()));
        let max_age = Duration::from_secs(settings.github.max_stale_secs);
        let evicted_from = folder.clone();
        let known = Cache::builder()
            .max_capacity(MAX_REPOSITORIES)
            .time_to_live(max_age)
            .eviction_listener(move |name: Arc<String>, _, cause| {
                if let (true, Ok(runtime)) = (RemovalCause::was_evicted(&cause), Handle::try_current()) {
                    let path = evicted_from.join(file_name(&name));
                    runtime.spawn_blocking(move || fs::remove_file(path));
                }
            })
            .build();
        for path in fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            match read(&path).filter(|seen| seen.refs.iter().any(|seen_ref| seen_ref.age() < max_age)) {
                Some(seen) => known.insert(seen.repo.full_name.to_lowercase(), Arc::new(seen)),
                None => drop(fs::remove_file(path)),
            }
        }
        Self {
            known,
            hidden: Cache::builder().max_capacity(MAX_REPOSITORIES).time_to_live(max_age).build(),
            folder,
            max_age,
        }
    }

    pub async fn record(&self, repo: &Repository, git_ref: &str, commit: &str, identity: impl FnOnce() -> String) {
        let (start, steps) = split_steps(git_ref);
        let is_by_id = commit.starts_with(&start.to_lowercase())
            || (!steps.is_empty() && start.bytes().all(|it| it.is_ascii_hexdigit()));
        let (name, only_for) = (repo.full_name.to_lowercase(), is_by_id.then(identity));
        let earlier = self.known.get(&name).filter(|seen| seen.repo == *repo);
        let earlier = earlier.as_ref().map_or(&[][..], |seen| &seen.refs);
        let is_same_ref = |old: &SeenRef| old.git_ref == git_ref && old.only_for == only_for;
        let latest = earlier.iter().find(|old| is_same_ref(old));
        if repo.private || latest.is_some_and(|latest| latest.commit == commit && latest.age() < RENEW_AFTER) {
            return;
        }
        let others = earlier.iter().filter(|old| !is_same_ref(old) || old.commit != commit);
        let mut refs: Vec<_> = others.take(MAX_REFS - 1).cloned().collect();
        refs.insert(0, SeenRef { git_ref: git_ref.into(), commit: commit.into(), at: SystemTime::now(), only_for });
        let seen = Seen { repo: repo.clone(), refs };
        let (json, path) = (serde_json::to_vec(&seen).unwrap_or_default(), self.folder.join(file_name(&name)));
        self.known.insert(name, Arc::new(seen));
        let _ = tokio::fs::create_dir_all(&self.folder).await;
        let _ = tokio::fs::write(path, json).await;
    }

    /// For a repository that is now private or gone.
    pub async fn forget(&self, names: &[&str]) {
        for name in names {
            let name = name.to_lowercase();
            self.hidden.insert(name.clone(), SystemTime::now());
            if self.known.remove(&name).is_some() {
                let _ = tokio::fs::remove_file(self.folder.join(file_name(&name))).await;
            }
        }
    }

    pub fn name_of(&self, id: u64) -> Option<Arc<String>> {
        self.known.iter().find(|(_, seen)| seen.repo.id == id).map(|(name, _)| name)
    }

    pub fn hidden_at(&self, name: &str) -> Option<SystemTime> {
        self.hidden.get(&name.to_lowercase())
    }

    pub fn has(&self, name: &str) -> bool {
        self.known.contains_key(name)
    }

    pub fn of(&self, name: &str, identity: impl Fn() -> String) -> Option<(Repository, Vec<SeenRef>)> {
        let seen = self.known.get(name)?;
        let is_usable =
            |it: &&SeenRef| it.age() < self.max_age && it.only_for.as_ref().is_none_or(|one| *one == identity());
        Some((seen.repo.clone(), seen.refs.iter().filter(is_usable).cloned().collect()))
    }
}

fn read(path: &Path) -> Option<Seen> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn file_name(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
