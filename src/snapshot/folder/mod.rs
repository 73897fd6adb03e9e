//! A local folder as it is at each request, and as the source of a build.

mod events;
mod files;
mod stamp;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use files::{Files, Seen};
use sha2::{Digest, Sha256};
use stamp::{CLOCK_STEP, Stamp};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::shortfall::Shortfall;
use super::source::{Body, Budget, Item, Source, Supplier, may_be_text};
use super::walk::{Contents, Walker};
use super::{EntryKind, Snapshot};
use crate::config::Settings;
use crate::report::{Code, Error, Result};
use crate::runtime::{Cpu, RequestContext};

/// Clones share what was seen.
#[derive(Clone)]
pub struct Folder {
    pub title: String,
    /// Names its snapshots in the cache.
    pub identity: String,
    root: PathBuf,
    settings: Arc<Settings>,
    last: Arc<Mutex<Option<Look>>>,
}

struct Look {
    began: Instant,
    files: Files,
    scan: Scan,
}

/// A folder's files at one moment.
#[derive(Clone)]
pub struct Scan {
    /// Changes when a file is added, removed or written to.
    pub version: String,
    walker: Arc<Walker>,
    /// Each with the digest of its stamp.
    files: Arc<[(Arc<Seen>, u64)]>,
    text_bytes: u64,
    /// Reading no sooner than this means that any later write changes the next scan.
    settled_at: Instant,
}

pub struct Reader {
    scan: Scan,
    earlier: Option<Arc<Snapshot>>,
    next: usize,
    /// A file was no longer as the scan had seen it.
    is_overtaken: bool,
}

impl Folder {
    pub fn new(name: &str, root: &Path, settings: Arc<Settings>) -> Self {
        let absolute = std::path::absolute(root).unwrap_or_else(|_| root.into());
        let identity = format!("local{}", hex::encode(&Sha256::digest(absolute.as_os_str().as_encoded_bytes())[..8]));
        Self { title: format!("local:{name}"), identity, root: root.into(), settings, last: Arc::default() }
    }

    /// It has every change that was made before this call. One look runs at a time, serves all who asked before it
    /// began, and outlives a caller who gives up.
    pub async fn scan(&self, cx: &RequestContext, cpu: &Cpu) -> Result<Scan> {
        let asked_at = Instant::now();
        let mut last = self.last.clone().lock_owned().await;
        if let Some(look) = last.as_ref().filter(|look| look.began > asked_at) {
            return Ok(look.scan.clone());
        }
        let cx = cx.detached(Duration::from_secs(self.settings.snapshot.timeout_secs));
        let (folder, cpu) = (self.clone(), cpu.clone());
        let looking = async move {
            let look = folder.look(&cx, &cpu, last.take()).await?;
            Ok(last.insert(look).scan.clone())
        };
        tokio::spawn(looking).await.map_err(|_| Error::internal("scan a folder", "it panicked"))?
    }

    async fn look(self, cx: &RequestContext, cpu: &Cpu, last: Option<Look>) -> Result<Look> {
        let (began, settings) = (Instant::now(), self.settings.clone());
        let start = move || {
            let (mut files, scan) = last.map(|look| (look.files, look.scan)).unzip();
            match (files.as_mut().and_then(|files| files.catch_up(&self.root, &self.settings)), files) {
                (Some(has_work), Some(files)) => Ok((files, scan, has_work)),
                (_, last) => Files::new(&self.root, &self.settings, last).map(|it| (it, None, true)).map_err(|cause| {
                    let detail = format!("the folder of `{}` cannot be read: {}", self.title, cause.kind());
                    Error::new(Code::Internal, detail)
                }),
            }
        };
        let (mut files, mut scan) = match cpu.run(cx, start).await?? {
            (files, Some(scan), false) => return Ok(Look { began, files, scan }),
            (files, scan, _) => (Some(files), scan),
        };
        let mut budget = Budget::new(&settings.snapshot);
        let step = move || {
            if let Some(seen) = files.as_mut().and_then(Files::step) {
                return seen.map_or(Ok(()), |seen| budget.count_file(&seen.found.path)).map(|()| None);
            }
            let mut files = files.take().expect("the last step is taken once");
            let unchanged = scan.take().filter(|_| !files.has_changed);
            let scan = unchanged.map_or_else(|| Scan::of(&files, Budget::new(&settings.snapshot)), Ok)?;
            files.has_changed = false;
            Ok(Some(Look { began, files, scan }))
        };
        cpu.run_sliced(cx, step).await
    }
}

impl Scan {
    fn of(Files { walker, seen, .. }: &Files, mut budget: Budget) -> Result<Self> {
        let (salt, mut digest, mut files) = (walker.fingerprint(), Sha256::new(), Vec::with_capacity(seen.len()));
        let (mut text_bytes, mut wait) = (0, CLOCK_STEP);
        for seen in seen.values() {
            let (path, stamp) = (&seen.found.path, seen.stamp.digest(&salt));
            let size = Some(seen.stamp.size).filter(|size| *size <= budget.max_file_bytes()).unwrap_or(0);
            budget.count_file(path)?;
            budget.count_bytes(size)?;
            text_bytes += if may_be_text(path) { size } else { 0 };
            wait = wait.max(seen.stamp.settles_in());
            [path.as_bytes(), b"\0", &stamp.to_le_bytes()].iter().for_each(|part| digest.update(part));
            files.push((seen.clone(), stamp));
        }
        let (version, settled_at) = (hex::encode(&digest.finalize()[..20]), Instant::now() + wait);
        Ok(Self { version, walker: walker.clone(), files: files.into(), text_bytes, settled_at })
    }
}

impl Supplier for Scan {
    type Source = Reader;

    async fn start(&mut self, _: &RequestContext, earlier: Option<Arc<Snapshot>>) -> Result<Reader> {
        tokio::time::sleep_until(self.settled_at).await;
        Ok(Reader { scan: self.clone(), earlier, next: 0, is_overtaken: false })
    }

    fn text_bytes(&self) -> u64 {
        self.text_bytes
    }
}

impl Source for Reader {
    fn step(&mut self, items: &mut Vec<Item>) -> Result<bool> {
        let Some((seen, stamp)) = self.scan.files.get(self.next) else { return Ok(false) };
        self.next += 1;
        let (found, earlier) = (&seen.found, self.earlier.as_deref());
        let item = |(size, body), stamp| Item { path: found.path.clone(), size, body, object: None, stamp };
        if let Some(at) = earlier.and_then(|it| it.position(&found.path).filter(|at| it.entries()[*at].stamp == *stamp))
        {
            items.push(item((seen.stamp.size, Body::Earlier(at)), *stamp));
            return Ok(true);
        }
        let read = match self.scan.walker.read(found) {
            Ok((size, Contents::Bytes(bytes))) => Some((size, Body::Bytes(bytes))),
            Ok((size, Contents::TooLarge(head))) => Some((size, Body::TooLarge(head))),
            Ok((size, Contents::Symlink(target))) => Some((size, Body::Symlink(target.into()))),
            Ok((size, Contents::Withheld)) => Some((size, Body::Unread(EntryKind::Withheld))),
            Ok((_, Contents::Special)) => None,
            Err(cause) => match cause.kind() {
                ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory => None,
                ErrorKind::PermissionDenied | ErrorKind::InvalidFilename => Some((0, Body::Unreadable)),
                _ => return Err(Error::internal("read a local file", cause)),
            },
        };
        let is_as_seen = Stamp::of(&found.location) == seen.stamp;
        self.is_overtaken |= !is_as_seen;
        items.extend(read.map(|read| item(read, if is_as_seen { *stamp } else { 0 })));
        Ok(true)
    }

    fn end(self) -> Option<Shortfall> {
        self.is_overtaken.then(|| Shortfall::new(&Error::new(Code::Conflict, "it changed as it was read"), false, None))
    }
}
