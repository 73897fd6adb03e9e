//! The one walk through a local folder, for snapshots and for analysis. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::gitignore::Gitignore;
use memchr::memmem;
use sha2::{Digest, Sha256};

use super::checkout::{Checkout, Tracked, regular_file, rules};
use super::source::HEAD_BYTES;
use crate::config::{MB, Secret, Settings};
use crate::text::content::{is_secret_path, utf16};
use crate::text::decode;

/// A shorter secret, such as a local model's `ollama`, is also a word of ordinary files.
const MIN_SECRET_BYTES: usize = 12;

/// Which files of a folder are wanted. A repository's `.git` and `cache.dir` never are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Show {
    /// Those that git tracks or does not ignore, without the worktrees that are nested in a checkout.
    AsGit,
    Everything,
}

pub struct Walker {
    cache: Option<PathBuf>,
    max_file_bytes: u64,
    own_files: Vec<PathBuf>,
    /// The text of each of those files, and each secret of the settings.
    own_texts: Vec<Secret>,
}

/// Anything but a folder that can be listed.
#[derive(Debug, Clone)]
pub struct Found {
    /// From the folder that was named, with `/` between folders. Empty if a file was named.
    pub path: String,
    /// Absolute, and through no symlink.
    pub location: PathBuf,
}

pub enum Contents {
    Bytes(Vec<u8>),
    /// Over `snapshot.max_file_mb`, with its first bytes.
    TooLarge(Vec<u8>),
    /// Its target, which is never followed.
    Symlink(String),
    /// A socket, a pipe or a device.
    Special,
    /// Its name says that it holds secrets, or it holds the service's own.
    Withheld,
}

/// Gives a folder's files in the order of their names.
pub struct Walk {
    root: PathBuf,
    show: Show,
    cache: Option<PathBuf>,
    /// What is still to be looked at, the next one last, with the rules of the folder that it is in.
    pending: Vec<(PathBuf, bool, Arc<Rules>)>,
    /// The rules for what is in `root`.
    pub(super) top: Arc<Rules>,
}

#[derive(Clone, Default)]
pub(super) struct Rules {
    /// The weakest first.
    lists: Vec<Arc<Gitignore>>,
    tracked: Arc<Tracked>,
    /// The folder itself is, so only its tracked files show.
    is_ignored: bool,
    /// They were chosen by what is in the folder, and so may change with that.
    pub follows_children: bool,
}

impl Walker {
    pub fn new(settings: &Settings) -> Self {
        let max_file_bytes = settings.snapshot.max_file_mb.saturating_mul(MB);
        let reloaded = settings.reloaded.load_full();
        let readings = || [settings].into_iter().chain(reloaded.as_deref());
        let own_files: Vec<_> = readings().flat_map(|settings| settings.own_files.clone()).collect();
        // The audit log holds no secret, and changes with every job.
        let is_log =
            |path: &PathBuf| settings.audit.path.as_ref().is_some_and(|log| log.file_name() == path.file_name());
        let files = own_files.iter().filter(|path| !is_log(path)).filter_map(|path| regular_file(path, max_file_bytes));
        let texts = files.map(|bytes| Secret::new(&decode(&bytes).text)).chain(readings().flat_map(secrets));
        let own_texts = texts.filter(|text| !text.expose().is_empty()).collect();
        Self { cache: settings.cache.dir().canonicalize().ok(), max_file_bytes, own_files, own_texts }
    }

    /// `root` may be a file, or a symlink to either: what was named is never hidden.
    pub fn walk(&self, root: &Path, show: Show) -> io::Result<Walk> {
        let root = root.canonicalize()?;
        let (pending, top) = Default::default();
        let mut walk = Walk { root: root.clone(), show, cache: self.cache.clone(), pending, top };
        if root.is_dir() {
            let children = children(&root)?;
            let rules = if show == Show::AsGit { Rules::of_named(&root, &children) } else { Rules::default() };
            walk.top = walk.push(children, rules);
        } else {
            walk.pending.push((root, false, Arc::default()));
        }
        Ok(walk)
    }

    /// With its size. A folder that could not be listed is an error here.
    pub fn read(&self, found: &Found) -> io::Result<(u64, Contents)> {
        let (location, metadata) = (&found.location, fs::symlink_metadata(&found.location)?);
        let contents = if metadata.is_symlink() {
            Contents::Symlink(fs::read_link(location)?.to_string_lossy().into())
        } else if metadata.is_dir() {
            return Err(fs::read_dir(location).err().unwrap_or(io::ErrorKind::IsADirectory.into()));
        } else if !metadata.is_file() {
            Contents::Special
        } else if self.own_files.contains(location) || is_secret_path(&with_slashes(location)) {
            Contents::Withheld
        } else {
            let most = if metadata.len() > self.max_file_bytes { HEAD_BYTES } else { self.max_file_bytes + 1 };
            let mut bytes = Vec::with_capacity(most.min(metadata.len()) as usize);
            File::open(location)?.take(most).read_to_end(&mut bytes)?;
            match metadata.len().max(bytes.len() as u64) > self.max_file_bytes {
                _ if self.holds_own_secret(&bytes) => Contents::Withheld,
                true => Contents::TooLarge(bytes),
                false => Contents::Bytes(bytes),
            }
        };
        Ok((metadata.len(), contents))
    }

    /// Changes when other files would be withheld. It is too short to test a guess at a secret with.
    pub(super) fn fingerprint(&self) -> [u8; 3] {
        let mut digest = Sha256::new().chain_update(format!("{:?}", self.own_files));
        self.own_texts.iter().for_each(|text| digest.update(text.expose()));
        let digest = digest.finalize();
        std::array::from_fn(|at| digest[at])
    }

    fn holds_own_secret(&self, bytes: &[u8]) -> bool {
        let is_in = |text: &str, own: &str| {
            if own.len() < MIN_SECRET_BYTES { text.trim() == own } else { text.contains(own) }
        };
        // Decoding a picture takes longer than indexing as much code.
        let may_hold = |own: &&str| utf16(bytes).is_some() || memmem::find(bytes, own.as_bytes()).is_some();
        self.own_texts.iter().map(Secret::expose).filter(may_hold).any(|own| is_in(&decode(bytes).text, own))
    }
}

impl Walk {
    /// The next file or folder that is wanted, with whether it is a folder and the rules around it.
    pub(super) fn next_shown(&mut self) -> Option<(PathBuf, bool, Arc<Rules>)> {
        std::iter::from_fn(|| self.pending.pop()).find(|(location, is_dir, rules)| {
            let is_git = location.ends_with(".git") && (self.show == Show::AsGit || location.join("HEAD").exists());
            !is_git && self.cache.as_ref() != Some(location) && rules.shows(location, *is_dir)
        })
    }

    /// Gives the rules for what is in it, unless it is passed over.
    pub(super) fn enter(&mut self, folder: &Path, around: &Rules) -> io::Result<Option<Arc<Rules>>> {
        let rules = match (self.show, Checkout::at(folder)) {
            (Show::Everything, _) => Rules::default(),
            (_, Some(checkout)) if checkout.is_linked_worktree() && !around.tracked.is_empty() => return Ok(None),
            (_, Some(checkout)) => Rules::of_checkout(&checkout).with_own(folder),
            (_, None) => around.inside(folder),
        };
        children(folder).map(|children| Some(self.push(children, rules)))
    }

    /// Has it look at this path again, if anything is there.
    pub(super) fn revisit(&mut self, location: PathBuf, around: &Arc<Rules>) {
        self.pending.extend(fs::symlink_metadata(&location).map(|it| (location, it.is_dir(), around.clone())));
    }

    pub(super) fn found(&self, location: PathBuf) -> Found {
        Found { path: with_slashes(location.strip_prefix(&self.root).unwrap_or(&location)), location }
    }

    fn push(&mut self, children: Vec<(PathBuf, bool)>, rules: Rules) -> Arc<Rules> {
        let rules = Arc::new(rules);
        self.pending.extend(children.into_iter().rev().map(|(location, is_dir)| (location, is_dir, rules.clone())));
        rules
    }
}

impl Iterator for Walk {
    type Item = Found;

    fn next(&mut self) -> Option<Found> {
        loop {
            let (location, is_dir, rules) = self.next_shown()?;
            if !(is_dir && self.enter(&location, &rules).is_ok()) {
                return Some(self.found(location));
            }
        }
    }
}

impl Rules {
    fn of_checkout(checkout: &Checkout) -> Self {
        let lists = checkout.excludes().map(Arc::new).collect();
        Self { lists, tracked: Arc::new(checkout.tracked()), ..Self::default() }
    }

    /// Inside a checkout the rules above the folder apply, unless they hide all of it. Outside one they are another's.
    fn of_named(root: &Path, children: &[(PathBuf, bool)]) -> Self {
        let folders: Vec<_> = root.ancestors().collect();
        let top = folders.iter().enumerate().find_map(|(at, folder)| Some((at, Checkout::at(folder)?)));
        let (top, rules) = top.map_or((0, Self::default()), |(at, checkout)| (at, Self::of_checkout(&checkout)));
        let tracked = rules.tracked.clone();
        let all = folders[..top].iter().rfold(rules.with_own(folders[top]), |rules, folder| rules.inside(folder));
        let none = Self { tracked, ..Self::default() };
        let own = none.clone().with_own(root);
        let follows_children = [&all, &own].iter().any(|rules| !rules.is_ignored && rules.ignores_any_name(root));
        let chosen = [all, own].into_iter().find(|rules| !rules.hides_all(root, children)).unwrap_or(none);
        Self { follows_children, ..chosen }
    }

    /// As `build/` and `*` do. What the latter leaves, such as `.gitkeep`, is not what the folder was named for.
    fn hides_all(&self, folder: &Path, children: &[(PathBuf, bool)]) -> bool {
        let is_dotfile = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let shows_some = children.iter().any(|(child, is_dir)| !is_dotfile(child) && self.shows(child, *is_dir));
        self.is_ignored || (!shows_some && self.ignores_any_name(folder))
    }

    fn ignores_any_name(&self, folder: &Path) -> bool {
        self.ignores(&folder.join("any name at all"), false)
    }

    fn inside(&self, folder: &Path) -> Self {
        Self { is_ignored: self.ignores(folder, true), ..self.clone() }.with_own(folder)
    }

    fn with_own(mut self, folder: &Path) -> Self {
        let file = folder.join(".gitignore");
        self.lists.extend((!file.is_symlink()).then(|| rules(folder, &file)).flatten().map(Arc::new));
        self
    }

    fn ignores(&self, location: &Path, is_dir: bool) -> bool {
        let mut verdicts = self.lists.iter().rev().map(|list| list.matched(location, is_dir));
        self.is_ignored || verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    fn shows(&self, location: &Path, is_dir: bool) -> bool {
        !self.ignores(location, is_dir) || self.tracked.covers(location)
    }
}

/// Each with whether it is a folder, which a symlink to one is not.
fn children(folder: &Path) -> io::Result<Vec<(PathBuf, bool)>> {
    let mut children = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        children.push((entry.path(), entry.file_type().is_ok_and(|kind| kind.is_dir())));
    }
    children.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    Ok(children)
}

fn secrets(settings: &Settings) -> impl Iterator<Item = Secret> {
    let secrets = settings.secrets().into_iter().filter_map(|(key, secret)| match key.as_str() {
        "cache.redis_url" => url::Url::parse(secret.expose()).ok()?.password().map(Secret::new),
        // Most are no secret, such as the name of a team, and would hide ordinary files.
        _ if key.starts_with("llm.headers.") => None,
        _ => Some(secret.clone()),
    });
    settings.auth.keys.iter().map(|key| key.key.clone()).chain(secrets)
}

fn with_slashes(path: &Path) -> String {
    path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}
