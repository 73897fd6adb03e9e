//! The files of a local folder, walked once and then kept up to date from events. Everything here blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::Events;
use super::stamp::Stamp;
use crate::config::Settings;
use crate::snapshot::checkout::{Checkout, fingerprint};
use crate::snapshot::walk::{Found, Rules, Show, Walk, Walker};

/// For what no event tells of, such as a change to git's settings. Watching that failed is tried again as often.
const WALK_EVERY: Duration = Duration::from_secs(300);

pub struct Files {
    pub walker: Arc<Walker>,
    pub seen: BTreeMap<PathBuf, Arc<Seen>>,
    /// Set when `seen` may have changed.
    pub has_changed: bool,
    root: Root,
    walk: Walk,
    /// `None` if the folder cannot be watched.
    events: Option<Events>,
    /// When watching began, or failed.
    since: Instant,
    /// The folders that were entered, each with the rules for what is in it.
    folders: BTreeMap<PathBuf, Arc<Rules>>,
    /// Files with several names. A write tells only the folder of the name that it used.
    linked: BTreeSet<PathBuf>,
    inputs: BTreeMap<PathBuf, Input>,
    to_revisit: Vec<PathBuf>,
}

pub struct Seen {
    pub found: Found,
    pub stamp: Stamp,
}

/// Where the name of a folder leads.
#[derive(PartialEq)]
struct Root {
    location: PathBuf,
    inode: (u64, u64),
}

/// A file that no event tells of, such as git's index. When it changes, the whole folder is walked.
struct Input {
    /// `None` while a write may still leave it the same.
    stamp: Option<Stamp>,
    fingerprint: u64,
}

impl Files {
    /// Begins a walk of the whole folder. `last` is what the walk before it left.
    pub fn new(named: &Path, settings: &Settings, last: Option<Self>) -> io::Result<Self> {
        let (root, mut inputs) = (Root::of(named)?, BTreeMap::new());
        let failed_at =
            last.filter(|last| last.events.is_none() && last.since.elapsed() < WALK_EVERY).map(|it| it.since);
        let events = failed_at.is_none().then(|| Events::new(&root.location).inspect_err(unwatched).ok()).flatten();
        if let Some(events) = &events {
            let above = root.location.ancestors().skip(1).map(|folder| folder.join(".gitignore"));
            let of_git = root.location.ancestors().filter_map(Checkout::at).flat_map(|checkout| checkout.inputs());
            inputs.extend(above.chain(of_git).chain(events.mount_points()).map(Input::of));
        }
        let walker = Walker::new(settings);
        let walk = walker.walk(&root.location, Show::AsGit)?;
        Ok(Self {
            walker: walker.into(),
            has_changed: true,
            folders: [(root.location.clone(), walk.top.clone())].into(),
            since: failed_at.unwrap_or_else(Instant::now),
            root,
            walk,
            events,
            inputs,
            seen: BTreeMap::new(),
            linked: BTreeSet::new(),
            to_revisit: Vec::new(),
        })
    }

    /// Learns of every change that was made before this call. It tells whether there is any to `step` through, or gives
    /// `None` if that takes a walk of the whole folder.
    pub fn catch_up(&mut self, named: &Path, settings: &Settings) -> Option<bool> {
        let mut paths = self.events.as_mut()?.take().filter(|_| self.since.elapsed() < WALK_EVERY)?;
        let is_same =
            Root::of(named).ok()? == self.root && Walker::new(settings).fingerprint() == self.walker.fingerprint();
        if !is_same || !self.inputs.iter_mut().all(|(file, input)| input.holds(file)) {
            return None;
        }
        // A file that gets a second name sends no event under its first.
        let linked = paths.iter().map(|path| Stamp::of(path)).filter(|stamp| stamp.is_linked);
        let inodes = BTreeSet::from_iter(linked.map(|stamp| stamp.inode));
        if !inodes.is_empty() {
            paths.extend(
                self.seen.iter().filter(|(_, it)| inodes.contains(&it.stamp.inode)).map(|(path, _)| path.clone()),
            );
        }
        paths.extend(self.linked.iter().filter(|path| Stamp::of(path) != self.seen[*path].stamp).cloned());
        let root = &self.root.location;
        let reach = |path: PathBuf| {
            let is_rule = path.ends_with(".gitignore") || path.ends_with(".git");
            let decides = is_rule || (self.walk.top.follows_children && path.parent() == Some(root.as_path()));
            path.parent().filter(|_| decides).unwrap_or(&path).to_owned()
        };
        self.to_revisit = paths.into_iter().map(reach).collect();
        self.to_revisit.sort();
        self.to_revisit.dedup_by(|path, folder| path.starts_with(folder));
        (!self.to_revisit.iter().any(|path| root.starts_with(path))).then_some(!self.to_revisit.is_empty())
    }

    /// Looks at one path, and gives it if it is a file. `None` when all is up to date.
    pub fn step(&mut self) -> Option<Option<Arc<Seen>>> {
        // These come first, so that a folder which has moved is unwatched before it is watched again.
        if let Some(path) = self.to_revisit.pop() {
            self.forget(&path);
            if let Some(rules) = path.parent().and_then(|folder| self.folders.get(folder)) {
                self.walk.revisit(path, rules);
            }
            return Some(None);
        }
        let (location, is_dir, around) = self.walk.next_shown()?;
        if is_dir {
            // Before it is listed, so that nothing can come in between.
            self.watch(&location);
            if let Ok(rules) = self.walk.enter(&location, &around) {
                self.folders.extend(rules.map(|rules| (location, rules)));
                return Some(None);
            }
        }
        let seen = Arc::new(Seen { stamp: Stamp::of(&location), found: self.walk.found(location.clone()) });
        self.linked.extend(seen.stamp.is_linked.then(|| location.clone()));
        self.seen.insert(location, seen.clone());
        self.has_changed = true;
        Some(Some(seen))
    }

    fn watch(&mut self, folder: &Path) {
        let Some(events) = &mut self.events else { return };
        self.inputs.extend(Checkout::at(folder).into_iter().flat_map(|checkout| checkout.inputs()).map(Input::of));
        if events.watch(folder).inspect_err(unwatched).is_err() {
            // Half of a folder's watches are of no use, and the user's editor needs some too.
            self.events = None;
        }
    }

    /// With all that is under it.
    fn forget(&mut self, path: &Path) {
        for file in take_under(&mut self.seen, path) {
            self.linked.remove(&file);
            self.has_changed = true;
        }
        for folder in take_under(&mut self.folders, path) {
            self.events.iter_mut().for_each(|events| events.unwatch(&folder));
        }
    }
}

impl Root {
    fn of(named: &Path) -> io::Result<Self> {
        let location = named.read_dir().and_then(|_| named.canonicalize())?;
        Ok(Self { inode: Stamp::of(&location).inode, location })
    }
}

impl Input {
    fn of(file: PathBuf) -> (PathBuf, Self) {
        let input = Self { stamp: Self::stamp(&file), fingerprint: fingerprint(&file) };
        (file, input)
    }

    /// Git writes its index at every `git status`, and that seldom changes which files it lists.
    fn holds(&mut self, file: &Path) -> bool {
        let before = std::mem::replace(&mut self.stamp, Self::stamp(file));
        (before.is_some() && before == self.stamp) || fingerprint(file) == self.fingerprint
    }

    fn stamp(file: &Path) -> Option<Stamp> {
        Some(Stamp::of_target(file)).filter(|stamp| stamp.settles_in().is_zero())
    }
}

fn take_under<T>(map: &mut BTreeMap<PathBuf, T>, top: &Path) -> Vec<PathBuf> {
    let paths = map.range(top.to_owned()..).map(|(path, _)| path).take_while(|path| path.starts_with(top));
    let paths: Vec<_> = paths.cloned().collect();
    paths.iter().for_each(|path| drop(map.remove(path)));
    paths
}

fn unwatched(cause: &notify::Error) {
    tracing::debug!(%cause, "a local folder cannot be watched, so each request looks at its files");
}
