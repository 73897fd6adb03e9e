//! The table on disk, so that a restart goes on from what is held, even while GitHub is down. It is replaced by one rename.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::Inner;
use crate::catalog::{Facts, WatchedRepo};

/// Raise its number when [`Saved`] or [`Facts`] changes.
const FOLDER: &str = "watched-v2";
const MIN_REST: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize)]
struct Saved {
    repos: Vec<SavedRepo>,
    gone: BTreeSet<u64>,
}

/// With when it was doubted.
type SavedRepo = (Facts, Option<SystemTime>);

#[derive(Default)]
pub(super) struct Saving {
    lock: Option<File>,
    /// What a command does not select. It is written back as it was.
    unselected: Vec<SavedRepo>,
    has_failed: bool,
}

impl Inner {
    /// Nothing is taken to be indexed: the indexer finds what is held. A file that cannot be read only costs a poll.
    ///
    /// Of the processes that share `cache.dir`, only the one that holds the lock writes the table, and deletes what it
    /// does not select. One that watches nothing leaves all of it alone.
    pub(super) async fn restore(&self) {
        let mut saving = self.saving.lock().await;
        let saving = saving.insert(Saving::default());
        if self.watched.table().selection.is_empty() {
            return;
        }
        let path = self.saved_path();
        let read = |path: &Path| serde_json::from_slice::<Saved>(&std::fs::read(path).ok()?).ok();
        let (lock, saved) = spawn_blocking(move || (lock(&path), read(&path))).await.unwrap_or_default();
        let Saved { repos, gone } = saved.unwrap_or_default();
        let mut unselected = Vec::new();
        self.watched.change(|table| {
            table.gone.extend(gone.into_iter().filter(|_| lock.is_some()));
            for (facts, doubted_at) in repos {
                if self.keeps_unselected() && table.selection.target_of(&facts).is_none() {
                    unselected.push((facts.clone(), doubted_at));
                } else if lock.is_some() {
                    // It stays so if `repos` has dropped it meanwhile.
                    table.gone.insert(facts.id());
                }
                let id = facts.id();
                table.learn(facts);
                table.update(id, |repo| repo.doubted_at = doubted_at);
            }
        });
        (saving.lock, saving.unselected) = (lock, unselected);
    }

    pub(super) async fn keep_saving(self: Arc<Self>) {
        let mut changes = self.watched.changes();
        let _ = changes.wait_for(|table| !table.selection.is_empty()).await.map(drop);
        loop {
            changes.mark_unchanged();
            let is_saver = self.save().await;
            sleep(MIN_REST).await;
            if is_saver {
                let _ = changes.changed().await;
            }
        }
    }

    /// Most changes can wait for [`Self::keep_saving`]. One that hides a repository cannot: after a stop it would be public
    /// again. False if the file is not this process's to write.
    pub(super) async fn save(&self) -> bool {
        let mut saving = self.saving.lock().await;
        let Some(saving) = saving.as_mut().filter(|_| !self.watched.table().selection.is_empty()) else { return false };
        if saving.lock.is_none() {
            let path = self.saved_path();
            saving.lock = spawn_blocking(move || lock(&path)).await.ok().flatten();
            if saving.lock.is_none() {
                return false;
            }
        }
        let (repos, gone) = {
            let table = self.watched.table();
            saving.unselected.retain(|(facts, _)| table.get(facts.id()).is_none() && !table.gone.contains(&facts.id()));
            (Vec::from_iter(table.all().cloned()), table.gone.clone())
        };
        let (path, others) = (self.saved_path(), saving.unselected.clone());
        let save = move || {
            let repos = repos.iter().map(|repo| as_indexed(repo)).chain(others).collect();
            write(&path, &Saved { repos, gone })
        };
        let result = spawn_blocking(save).await.unwrap_or_else(|cause| Err(cause.into()));
        if let (Err(cause), false) = (&result, std::mem::replace(&mut saving.has_failed, result.is_err())) {
            tracing::warn!(%cause, "could not keep the list of watched repositories in `cache.dir`");
        }
        true
    }

    fn saved_path(&self) -> PathBuf {
        let host = hex::encode(&Sha256::digest(self.settings.github.instance())[..16]);
        self.settings.cache.dir().join(FOLDER).join(host)
    }
}

/// One that is behind is saved at its indexed commit, and as not yet pushed to, so that the next poll reads its branch.
fn as_indexed(repo: &WatchedRepo) -> SavedRepo {
    let mut facts = repo.facts.clone();
    if repo.behind_since.is_some() {
        (facts.head, facts.listed.pushed_at) = (repo.commit.clone(), None);
    }
    (facts, repo.doubted_at)
}

fn lock(path: &Path) -> Option<File> {
    std::fs::create_dir_all(path.parent()?).ok()?;
    File::create(path.with_extension("lock")).ok().filter(|file| file.try_lock().is_ok())
}

fn write(path: &Path, saved: &Saved) -> io::Result<()> {
    // `cache.dir` may be emptied at any time.
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    let (draft, mut options) = (path.with_extension("draft"), File::options());
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true).create(true).truncate(true).open(&draft)?.write_all(&serde_json::to_vec(saved)?)?;
    std::fs::rename(draft, path)
}
