//! The folder of one format under `cache.dir`, which several processes may share, and the drafts in it.
//!
//! A file is written once, under a new name, and afterwards only linked or unlinked. So no mapping is ever cut short.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::config::Settings;
use crate::report::Error;

/// Raise it with any change to the files' format, or to how text is masked, chunked or turned into terms.
pub const FORMAT: u32 = 9;
const ROOT: &str = "snapshots-v";
pub const LABEL: &str = "label.json";
const DRAFT: &str = "draft-";
const LOCK: &str = "lock";
/// A draft this young may not have taken its lock yet.
const DRAFT_GRACE: Duration = Duration::from_secs(2);
/// Up to this format a process took no lock on its folder, and shows only by its use of the snapshots.
const LAST_UNLOCKED_FORMAT: u32 = 4;
const UNLOCKED_GRACE: Duration = Duration::from_secs(300);
/// For a folder that is not outdated, but belongs to other settings or to a later release.
const SIBLING_GRACE: Duration = Duration::from_secs(7 * 24 * 3600);

pub struct Disk {
    pub root: PathBuf,
    /// Tells other processes that the folder is in use.
    lock: Mutex<Option<File>>,
    dropped_drafts: Arc<Mutex<Vec<PathBuf>>>,
}

/// Dropping it touches no disk. [`Disk::clear_dropped_drafts`] deletes it, or another process once the lock is free.
pub struct Draft {
    folder: PathBuf,
    dropped: Arc<Mutex<Vec<PathBuf>>>,
    lock: File,
}

impl Draft {
    pub fn path(&self) -> &Path {
        &self.folder
    }

    pub fn name(&self) -> String {
        self.folder.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Closing it would leave the lock with a child process that is just being started.
        let _ = self.lock.unlock();
        locked(&self.dropped).push(std::mem::take(&mut self.folder));
    }
}

impl Disk {
    pub fn new(settings: &Settings) -> Self {
        // A repository's id means something on one GitHub only, and the limit on a file's size decides what is held.
        let host = hex::encode(&Sha256::digest(settings.github.instance())[..6]);
        let root = settings.cache.dir().join(format!("{ROOT}{FORMAT}-{host}-{}mb", settings.snapshot.max_file_mb));
        Self { root, lock: Mutex::default(), dropped_drafts: Arc::default() }
    }

    /// The folder may be deleted at any time, so each build does this again.
    pub fn claim(&self) -> io::Result<()> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.root)?;
        let lock = File::open(&self.root).ok().filter(|folder| folder.lock_shared().is_ok());
        *locked(&self.lock) = lock;
        Ok(())
    }

    pub fn draft(&self) -> io::Result<Draft> {
        self.claim()?;
        let folder = self.draft_name();
        fs::create_dir(&folder)?;
        let lock = File::create_new(folder.join(LOCK))?;
        lock.lock()?;
        Ok(Draft { folder, dropped: self.dropped_drafts.clone(), lock })
    }

    pub fn clear_dropped_drafts(&self) {
        let dropped = std::mem::take(&mut *locked(&self.dropped_drafts));
        dropped.iter().for_each(|draft| drop(fs::remove_dir_all(draft)));
    }

    /// The names of the snapshots' folders. On the way it deletes the drafts of processes that died.
    pub fn list(&self) -> io::Result<Vec<String>> {
        let names = fs::read_dir(&self.root)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
        let (drafts, names): (Vec<_>, _) = names.partition(|name| name.starts_with(DRAFT));
        let drafts = drafts.iter().map(|name| self.root.join(name));
        drafts.filter(|draft| is_abandoned(draft)).for_each(|draft| drop(fs::remove_dir_all(draft)));
        Ok(names)
    }

    /// It is renamed first, so that no other process sees half of it.
    pub fn delete(&self, folder: &Path) {
        let aside = self.draft_name();
        let _ = fs::remove_dir_all(if fs::rename(folder, &aside).is_ok() { &aside } else { folder });
    }

    /// Deletes the folders of other formats that no process uses.
    pub fn clear_other_formats(&self) {
        let siblings = self.root.parent().and_then(|cache| fs::read_dir(cache).ok()).into_iter().flatten().flatten();
        for folder in siblings.map(|entry| entry.path()).filter(|folder| *folder != self.root) {
            let grace = match format_of(&folder) {
                None => continue,
                Some(..=LAST_UNLOCKED_FORMAT) => UNLOCKED_GRACE,
                Some(format) if format < FORMAT => Duration::ZERO,
                Some(_) => SIBLING_GRACE,
            };
            let Some(_lock) = File::open(&folder).ok().filter(|lock| lock.try_lock().is_ok()) else { continue };
            let mut inside = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.path());
            if !inside.any(|it| age(&it.join(LABEL)).is_some_and(|age| age < grace) || is_locked(&it)) {
                let _ = fs::remove_dir_all(&folder);
            }
        }
    }

    pub fn free_bytes(&self) -> u64 {
        fs4::available_space(&self.root).unwrap_or_default()
    }

    fn draft_name(&self) -> PathBuf {
        self.root.join(format!("{DRAFT}{}", uuid::Uuid::new_v4().simple()))
    }
}

/// As `du` counts it, but never less than the length, because some file systems count their blocks late.
pub fn used_bytes(path: &Path) -> io::Result<u64> {
    let metadata = fs::symlink_metadata(path)?;
    let inside: io::Result<u64> =
        if metadata.is_dir() { fs::read_dir(path)?.map(|entry| used_bytes(&entry?.path())).sum() } else { Ok(0) };
    Ok(inside? + block_bytes(&metadata).max(metadata.len()))
}

#[cfg(unix)]
fn block_bytes(metadata: &Metadata) -> u64 {
    std::os::unix::fs::MetadataExt::blocks(metadata) * 512
}

#[cfg(not(unix))]
fn block_bytes(metadata: &Metadata) -> u64 {
    metadata.len().next_multiple_of(4096)
}

/// As opposed to a passing failure, such as having no descriptor left.
pub fn is_damage(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::NotFound || cause.raw_os_error().is_none()
}

pub fn unwritable(cause: io::Error) -> Error {
    Error::unwritable("a snapshot", cause)
}

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn format_of(folder: &Path) -> Option<u32> {
    let name = folder.file_name()?.to_str()?.strip_prefix(ROOT)?;
    let (format, rest) = name.strip_suffix("mb")?.split_once('-')?;
    rest.rsplit('-').next()?.parse::<u64>().ok().and(format.parse().ok())
}

fn age(path: &Path) -> Option<Duration> {
    Some(fs::metadata(path).and_then(|it| it.modified()).ok()?.elapsed().unwrap_or_default())
}

pub fn is_locked(draft: &Path) -> bool {
    match File::open(draft.join(LOCK)) {
        Ok(lock) => lock.try_lock().is_err(),
        Err(cause) => !is_damage(&cause) && cause.kind() != io::ErrorKind::NotADirectory,
    }
}

fn is_abandoned(draft: &Path) -> bool {
    age(draft).is_some_and(|age| age > DRAFT_GRACE) && !is_locked(draft)
}
