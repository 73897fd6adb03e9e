//! Gets a build one commit from GitHub: its whole tree, its archive and single files.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::join_all;

use crate::github::{BlobName, GitHub, Readable, TreeEntry, Wanted};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::remote::{Mode, Remote, Tree, TreeFile};
use crate::snapshot::{Key, Object, may_be_utf16};

/// For a tree that GitHub cuts, at 100,000 entries or 7 MB, and that is listed folder by folder.
const MAX_TREE_CALLS: usize = 400;
const MAX_TREE_CALLS_WITHOUT_TOKEN: usize = 10;
const MAX_TREE_ENTRIES: usize = 1_000_000;
const CALLS_AT_ONCE: usize = 4;
/// Of one batch. GraphQL gives no bytes of a file in UTF-16, so each that may be one takes a call.
const MAX_DOUBTFUL_FILES: usize = 20;
/// Changed files that take a call each, as binary ones do, and any without a token. More come with the archive.
const MAX_SINGLE_FILES: usize = 10;
const MAX_SINGLE_FILES_WITHOUT_TOKEN: usize = 2;

pub struct Download {
    github: Arc<GitHub>,
    cpu: Cpu,
    repo: Readable,
    commit: String,
    before: Option<String>,
    was_used: AtomicBool,
}

impl Download {
    pub fn new(github: Arc<GitHub>, cpu: Cpu, repo: Readable, commit: String, before: Option<String>) -> Self {
        Self { github, cpu, repo, commit, before, was_used: AtomicBool::new(false) }
    }

    pub fn key(&self) -> Key {
        Key {
            repo_id: self.repo.id,
            name: self.repo.full_name.clone(),
            private: self.repo.private,
            sha: self.commit.clone(),
        }
    }

    /// False if another caller's build was joined.
    pub fn was_used(&self) -> bool {
        self.was_used.load(Relaxed)
    }

    fn wanted<'a>(&'a self, files: &[&'a TreeFile]) -> Vec<Wanted<'a>> {
        let wanted = files.iter().copied().map(|TreeFile { path, object, .. }| Wanted {
            repo: &self.repo,
            path,
            name: BlobName::Sha(&object.sha),
            size: Some(object.size),
        });
        wanted.collect()
    }

    /// Adds each listing with its folder. What came before a failure is still right. A folder is asked for by its own
    /// hash, so that the cache has those which the next commit leaves as they are.
    async fn list(&self, cx: &RequestContext, listings: &mut Vec<(String, Vec<TreeEntry>)>) -> Result<()> {
        let too_large = || {
            let code = if self.has_token(cx) { Code::TooLarge } else { Code::NotConfigured };
            Error::new(code, "its tree is too large to list")
        };
        let mut calls_left = self.github.by_quota(cx, MAX_TREE_CALLS, MAX_TREE_CALLS_WITHOUT_TOKEN);
        let mut to_list = vec![(String::new(), self.commit.clone(), true)];
        while !to_list.is_empty() {
            let held: usize = listings.iter().map(|(_, entries)| entries.len()).sum();
            if to_list.len() > calls_left || held > MAX_TREE_ENTRIES {
                return Err(too_large());
            }
            let now = to_list.split_off(to_list.len().saturating_sub(CALLS_AT_ONCE));
            calls_left -= now.len();
            let calls = now.iter().map(|(_, sha, deep)| self.github.trees.list(cx, &self.repo, sha, "", *deep));
            let replies = join_all(calls.collect::<Vec<_>>()).await;
            for ((folder, sha, deep), listing) in now.into_iter().zip(replies) {
                let listing = listing?;
                match (deep, listing.truncated) {
                    (true, false) => {}
                    (true, true) => to_list.push((folder.clone(), sha, false)),
                    (false, true) => return Err(too_large()),
                    (false, false) => {
                        let folders = listing.entries.iter().filter(|entry| mode(entry).is_none());
                        to_list.extend(folders.map(|entry| (join(&folder, &entry.path), entry.sha.clone(), true)));
                    }
                }
                listings.push((folder, listing.entries));
            }
        }
        Ok(())
    }
}

/// A build is patient, but its callers should have an answer now and not when a spent quota returns.
impl Remote for Download {
    fn has_token(&self, cx: &RequestContext) -> bool {
        self.github.has_token(cx)
    }

    fn before(&self) -> Option<&str> {
        self.before.as_deref()
    }

    async fn tree(&self, cx: &RequestContext) -> Result<Tree> {
        let mut listings = Vec::new();
        let cut = self.list(&cx.impatient(), &mut listings).await.err();
        self.cpu.run_slow(cx, move || Tree { files: files(listings), cut }).await
    }

    async fn archive(&self, cx: &RequestContext) -> Result<File> {
        self.was_used.store(true, Relaxed);
        self.github.archives.get(cx, &self.cpu, &self.repo, &self.commit).await
    }

    async fn changed(&self, cx: &RequestContext, files: &[&TreeFile]) -> Option<Vec<Vec<u8>>> {
        let max_single = self.github.by_quota(cx, MAX_SINGLE_FILES, MAX_SINGLE_FILES_WITHOUT_TOKEN);
        let blobs = self.github.blobs.exact(&cx.impatient(), &self.wanted(files), max_single).await?;
        Some(blobs.into_iter().map(Vec::from).collect())
    }

    async fn blobs(&self, cx: &RequestContext, files: &[&TreeFile]) -> Vec<Result<Option<Vec<u8>>>> {
        let (wanted, cx) = (self.wanted(files), cx.impatient());
        let mut blobs = self.github.blobs.all(&cx, &wanted).await;
        let is_doubtful = |at: &usize| {
            blobs[*at].as_ref().is_ok_and(|blob| blob.bytes.is_none() && may_be_utf16(wanted[*at].path, blob.size))
        };
        let doubtful: Vec<_> = (0..wanted.len()).filter(is_doubtful).take(MAX_DOUBTFUL_FILES).collect();
        for at in doubtful {
            blobs[at] = self.github.blobs.whole(&cx, wanted[at]).await;
        }
        blobs.into_iter().map(|blob| Ok(blob?.bytes.map(Vec::from))).collect()
    }
}

fn files(listings: Vec<(String, Vec<TreeEntry>)>) -> Vec<TreeFile> {
    let mut files = Vec::new();
    for (folder, entries) in listings {
        files.extend(entries.into_iter().filter_map(|entry| {
            let (path, mode) = (join(&folder, &entry.path), mode(&entry)?);
            Some(TreeFile { path, mode, object: Object { sha: entry.sha, size: entry.size.unwrap_or_default() } })
        }));
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup_by(|a, b| a.path == b.path);
    files
}

/// `None` for a folder.
fn mode(entry: &TreeEntry) -> Option<Mode> {
    match entry.mode.trim_start_matches('0') {
        "40000" => None,
        "120000" => Some(Mode::Symlink),
        "160000" => Some(Mode::Submodule),
        _ => Some(Mode::File),
    }
}

fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() { path.into() } else { format!("{folder}/{path}") }
}
