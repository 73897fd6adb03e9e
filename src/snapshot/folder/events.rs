//! What the system tells of changes in a local folder. Everything here blocks.
//!
//! Only inotify is used. It queues an event before the call that caused it returns, so a request can wait for all that
//! came before it. The others tell later, and only a file written into the user's folder would show how far they are.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use notify::{Config, ErrorKind, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher, WatcherKind};

use crate::snapshot::disk::locked;

/// Past this many between two requests, a walk costs less than remembering them.
const MAX_PATHS: usize = 20_000;
/// On any other, such as a network mount or a virtual machine's share, files change without this kernel's knowledge.
const LOCAL_FILE_SYSTEMS: &str =
    "ext2 ext3 ext4 xfs btrfs bcachefs f2fs zfs jfs tmpfs overlay ecryptfs vfat exfat ntfs3";

pub struct Events {
    watcher: RecommendedWatcher,
    root: PathBuf,
    /// Each mount point with the type of its file system, in the order of mounting.
    mounts: Vec<(PathBuf, String)>,
    /// `None` once an event was lost.
    paths: Arc<Mutex<Option<BTreeSet<PathBuf>>>>,
}

impl Events {
    pub fn new(root: &Path) -> notify::Result<Self> {
        if RecommendedWatcher::kind() != WatcherKind::Inotify {
            return Err(notify::Error::generic("this system does not tell of changes at once"));
        }
        let paths = Arc::new(Mutex::new(Some(BTreeSet::new())));
        let heard = paths.clone();
        let hear = move |event: notify::Result<Event>| {
            let mut heard = locked(&heard);
            match (event, heard.as_mut()) {
                (Ok(event), Some(paths)) if !event.need_rescan() && paths.len() < MAX_PATHS => {
                    paths.extend(event.paths)
                }
                _ => *heard = None,
            }
        };
        // Closing is all that shows of a write through a mapping.
        let config = Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(hear, config)?;
        let mut events = Self { watcher, root: root.into(), mounts: mounts().map_err(notify::Error::io)?, paths };
        events.watch(root).map(|()| events)
    }

    /// One folder without those in it, so that ignored ones take no watch.
    pub fn watch(&mut self, folder: &Path) -> notify::Result<()> {
        let mounts = self.mounts.iter().filter(|(point, _)| folder.starts_with(point));
        let kind = mounts.max_by_key(|(point, _)| point.as_os_str().len()).map_or("", |(_, kind)| kind);
        if !LOCAL_FILE_SYSTEMS.split(' ').any(|local| local == kind) {
            return Err(notify::Error::generic(&format!("a file system of type `{kind}` may change unseen")));
        }
        self.watcher.watch(folder, RecursiveMode::NonRecursive).or_else(|error| match &error.kind {
            // It cannot be listed either, and the folder around it tells when that changes.
            ErrorKind::PathNotFound => Ok(()),
            ErrorKind::Io(cause) if cause.kind() == std::io::ErrorKind::PermissionDenied => Ok(()),
            _ => Err(error),
        })
    }

    /// A single file can be one, and then the folder around it tells nothing of it.
    pub fn mount_points(&self) -> impl Iterator<Item = PathBuf> {
        self.mounts.iter().map(|(point, _)| point).filter(|point| point.starts_with(&self.root)).cloned()
    }

    pub fn unwatch(&mut self, folder: &Path) {
        let _ = self.watcher.unwatch(folder);
    }

    /// The paths that changed between the last call and this one, or `None` if some are unknown.
    pub fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
        // Notify hands over every queued event before it adds a watch, even one that it has.
        self.watcher.watch(&self.root, RecursiveMode::NonRecursive).ok()?;
        locked(&self.paths).replace(BTreeSet::new())
    }
}

fn mounts() -> std::io::Result<Vec<(PathBuf, String)>> {
    let mount = |line: &str| {
        let mut fields = line.split(' ').skip(1);
        Some((fields.next()?.replace("\\040", " ").into(), fields.next()?.into()))
    };
    Ok(String::from_utf8_lossy(&std::fs::read("/proc/self/mounts")?).lines().filter_map(mount).collect())
}
