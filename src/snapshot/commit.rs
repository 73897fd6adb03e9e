//! A commit as the source of a build.
//!
//! Its archive is quick to get but not exact: `.gitattributes` drops files and rewrites others. So the tree says what
//! there is, and each file comes from the first of these that has its hash: the archive, an earlier snapshot, a fetch.
//! The archive is not downloaded if an earlier snapshot has all but a few.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Seek;
use std::sync::Arc;

use futures::future::join;

use super::archive::Archive;
use super::changes::{self, Changed, evident};
use super::remote::{Mode, Remote, Tree, TreeFile};
use super::shortfall::Shortfall;
use super::source::{Body, Budget, Item, Source, Supplier, may_be_text};
use super::{EntryKind, Object, Snapshot};
use crate::config::{MB, SnapshotSettings};
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::text::language::Language;

/// For one build's missing files. With a token, one call brings a hundred or more.
const MAX_CALLS: u64 = 200;
/// Without one, each file takes one of sixty calls an hour. If more are missing, none is worth its call.
const MAX_FILES_WITHOUT_TOKEN: usize = 20;
/// What is fetched before any of it is indexed.
const MAX_BATCH_FILES: usize = 800;
const MAX_BATCH_BYTES: u64 = 16 * MB;

/// Keeps what it has downloaded, for a build that has to start again.
pub struct Commit<R> {
    remote: Arc<R>,
    sha: String,
    limits: SnapshotSettings,
    cpu: Cpu,
    tree: Option<Arc<Tree>>,
    archive: Option<File>,
}

pub struct Reader<R> {
    remote: Arc<R>,
    sha: String,
    tree: Arc<Tree>,
    archive: Option<Archive>,
    earlier: Option<Arc<Snapshot>>,
    changed: Changed,
    budget: Budget,
    /// For each of the tree's files, whether the archive had it right.
    was_archived: Vec<bool>,
    is_empty: bool,
    /// The next of the tree's files to settle, after the archive has ended.
    next: usize,
    /// Text first, in case not all can be had.
    to_fetch: VecDeque<usize>,
    fetched: VecDeque<(usize, Result<Option<Vec<u8>>>)>,
    calls: u64,
    failure: Option<Error>,
    /// Set when a whole batch failed, or the rest would cost too much.
    has_given_up: bool,
}

impl<R: Remote> Commit<R> {
    pub fn new(remote: Arc<R>, sha: &str, limits: &SnapshotSettings, cpu: &Cpu) -> Self {
        Self { remote, sha: sha.into(), limits: limits.clone(), cpu: cpu.clone(), tree: None, archive: None }
    }

    async fn list(&mut self, cx: &RequestContext) -> Result<Arc<Tree>> {
        let tree = if let Some(tree) = self.tree.take() { tree } else { self.remote.tree(cx).await?.into() };
        Ok(self.tree.insert(tree).clone())
    }

    fn max_file_bytes(&self) -> u64 {
        self.limits.max_file_mb.saturating_mul(MB)
    }
}

impl<R: Remote> Supplier for Commit<R> {
    type Source = Reader<R>;

    async fn least_bytes(&mut self, cx: &RequestContext) -> Result<u64> {
        let (tree, mut budget) = (self.list(cx).await?, Budget::new(&self.limits));
        let sum = move || {
            tree.files.iter().try_for_each(|file| budget.count_file(&file.path))?;
            let text =
                tree.files.iter().filter(|it| it.path.ends_with(".txt") || Language::of_path(&it.path).is_some());
            Ok(text.map(|file| file.object.size).filter(|size| *size <= budget.max_file_bytes()).sum())
        };
        self.cpu.run_slow(cx, sum).await?
    }

    async fn start(&mut self, cx: &RequestContext, earlier: Option<Arc<Snapshot>>) -> Result<Reader<R>> {
        // A snapshot that is being completed already has all that its archive had.
        let is_new = self.archive.is_none() && earlier.as_ref().is_none_or(|earlier| earlier.version() != self.sha);
        let mut changed = None;
        if let Some(earlier) = earlier.clone().filter(|_| is_new) {
            let trees = (self.list(cx).await?, earlier);
            changed = changes::fetch(cx, &self.cpu, &*self.remote, trees, self.max_file_bytes()).await?;
        }
        let needs_archive = is_new && changed.is_none();
        let (remote, kept) = (self.remote.clone(), self.archive.take());
        let download = async { if needs_archive { remote.archive(cx).await.map(Some) } else { Ok(kept) } };
        let (tree, downloaded) = join(self.list(cx), download).await;
        let tree = tree?;
        let Self { sha, limits, archive, .. } = self;
        *archive = downloaded?;
        if let (None, Some(cut)) = (&archive, &tree.cut) {
            return Err(cut.clone());
        }
        let again = |mut file: &File| file.rewind().and_then(|()| file.try_clone());
        let file =
            archive.as_ref().map(again).transpose().map_err(|cause| Error::internal("read an archive", cause))?;
        Ok(Reader {
            remote,
            sha: sha.clone(),
            archive: file.map(|file| Archive::new(file, limits)),
            earlier,
            changed: changed.unwrap_or_default(),
            budget: Budget::new(limits),
            was_archived: vec![false; tree.files.len()],
            is_empty: tree.files.is_empty(),
            tree,
            next: 0,
            to_fetch: VecDeque::new(),
            fetched: VecDeque::new(),
            calls: 0,
            failure: None,
            has_given_up: false,
        })
    }

    fn text_bytes(&self) -> u64 {
        let files = self.tree.iter().flat_map(|tree| &tree.files).filter(|file| may_be_text(&file.path));
        files.map(|file| file.object.size).filter(|size| *size <= self.max_file_bytes()).sum()
    }
}

impl<R: Remote> Source for Reader<R> {
    fn step(&mut self, items: &mut Vec<Item>) -> Result<bool> {
        if let Some(archive) = self.archive.as_mut().filter(|archive| !archive.has_ended) {
            items.extend(archive.step()?.and_then(|item| self.checked(item)));
        } else if self.next < self.tree.files.len() {
            items.extend(self.settle(self.next)?);
            self.next += 1;
        } else if let Some((index, fetched)) = self.fetched.pop_front() {
            items.push(self.fetched_item(index, fetched));
        } else if let Some(index) = self.has_given_up.then(|| self.to_fetch.pop_front()).flatten() {
            items.push(item(&self.tree.files[index], Body::Unread(EntryKind::Unavailable)));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    async fn refill(&mut self, cx: &RequestContext) -> bool {
        if self.to_fetch.is_empty() {
            return false;
        }
        let refusal = if !self.remote.has_token(cx) && self.to_fetch.len() > MAX_FILES_WITHOUT_TOKEN {
            Some(Error::new(Code::NotConfigured, "fetching so many needs a GitHub token"))
        } else {
            (self.calls >= MAX_CALLS).then(|| Error::new(Code::TooLarge, "there are too many to fetch at once"))
        };
        if refusal.is_some() {
            (self.failure, self.has_given_up) = (refusal, true);
            return true;
        }
        let mut bytes = 0;
        let fitting = self.to_fetch.iter().take(MAX_BATCH_FILES).take_while(|index| {
            let before = bytes;
            bytes += self.tree.files[**index].object.size;
            before < MAX_BATCH_BYTES
        });
        let count = fitting.count();
        let batch: Vec<_> = self.to_fetch.drain(..count).collect();
        let files: Vec<_> = batch.iter().map(|index| &self.tree.files[*index]).collect();
        let calls_before = cx.costs.github_calls.get();
        let blobs = self.remote.blobs(cx, &files).await;
        self.has_given_up = blobs.iter().all(Result::is_err);
        self.calls += cx.costs.github_calls.get() - calls_before;
        self.fetched = batch.into_iter().zip(blobs).collect();
        true
    }

    fn end(self) -> Option<Shortfall> {
        // GitHub has no tree for a commit with no files.
        let cut = self.tree.cut.as_ref().filter(|cut| !(self.is_empty && cut.code == Code::NotFound));
        let earlier = self.earlier.as_ref().filter(|earlier| earlier.version() == self.sha);
        let earlier = earlier.and_then(|earlier| earlier.manifest.shortfall.as_ref());
        cut.or(self.failure.as_ref()).map(|error| Shortfall::new(error, cut.is_some(), earlier))
    }
}

impl<R> Reader<R> {
    /// An archive's file, if it is the committed one or there is no telling.
    fn checked(&mut self, archived: Item) -> Option<Item> {
        self.is_empty = false;
        let Ok(index) = self.tree.files.binary_search_by(|file| file.path.cmp(&archived.path)) else {
            self.tree.cut.as_ref()?;
            let object = match &archived.body {
                Body::Bytes(bytes) | Body::Symlink(bytes) => Some(Object::of_blob(bytes, &self.sha)),
                _ => None,
            };
            return Some(Item { object, ..archived });
        };
        let file = &self.tree.files[index];
        let body = match (file.mode, archived.body) {
            (Mode::File, Body::Bytes(head) | Body::TooLarge(head))
                if file.object.size > self.budget.max_file_bytes() =>
            {
                Body::TooLarge(head)
            }
            (Mode::File, Body::Bytes(bytes)) if file.object.is_blob(&bytes) => Body::Bytes(bytes),
            // `eol=crlf` can rewrite every file of a repository, and is undone with no call.
            (Mode::File, Body::Bytes(bytes)) => {
                Body::Bytes(Some(with_lf(&bytes)).filter(|it| file.object.is_blob(it))?)
            }
            (Mode::Symlink, Body::Symlink(target)) if file.object.is_blob(&target) => Body::Symlink(target),
            _ => return None,
        };
        self.was_archived[index] = true;
        Some(item(file, body))
    }

    /// One of the tree's files, unless the archive had it or it has to be fetched.
    fn settle(&mut self, index: usize) -> Result<Option<Item>> {
        let file = &self.tree.files[index];
        self.budget.count_file(&file.path)?;
        let is_too_large = file.object.size > self.budget.max_file_bytes();
        self.budget.count_bytes(if is_too_large { 0 } else { file.object.size })?;
        if self.was_archived[index] {
            return Ok(None);
        }
        let at_hand = || evident(file, self.earlier.as_deref(), self.budget.max_file_bytes());
        let body = self.changed.remove(&index).or_else(at_hand).or(is_too_large.then_some(Body::TooLarge(Vec::new())));
        match body {
            None if may_be_text(&file.path) => self.to_fetch.push_front(index),
            None => self.to_fetch.push_back(index),
            Some(_) => {}
        }
        Ok(body.map(|body| item(file, body)))
    }

    fn fetched_item(&mut self, index: usize, fetched: Result<Option<Vec<u8>>>) -> Item {
        let file = &self.tree.files[index];
        let body = match fetched {
            Ok(None) => Body::Unread(EntryKind::Binary),
            Ok(Some(bytes)) if file.object.is_blob(&bytes) => file.body(bytes, self.budget.max_file_bytes()),
            other => {
                self.failure
                    .get_or_insert(other.err().unwrap_or_else(|| Error::upstream("GitHub sent a file damaged")));
                Body::Unread(EntryKind::Unavailable)
            }
        };
        item(file, body)
    }
}

fn item(file: &TreeFile, body: Body) -> Item {
    Item { path: file.path.clone(), size: file.object.size, body, object: Some(file.object.clone()), stamp: 0 }
}

fn with_lf(bytes: &[u8]) -> Vec<u8> {
    let (mut plain, mut copied) = (Vec::with_capacity(bytes.len()), 0);
    for at in memchr::memmem::find_iter(bytes, b"\r\n") {
        plain.extend_from_slice(&bytes[copied..at]);
        copied = at + 1;
    }
    plain.extend_from_slice(&bytes[copied..]);
    plain
}
