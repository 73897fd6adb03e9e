//! What git knows of a folder, read from its files. Git itself is not run: a repository's settings can name programs.

use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Read;
use std::path::{Path, PathBuf};

use bytes::Buf;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};

use crate::config::MB;
use crate::text::decode;

const MAX_INDEX_BYTES: u64 = 512 * MB;
const MAX_RULES_BYTES: u64 = MB;
/// In one file of rules. Each takes kilobytes once it is compiled.
const MAX_WILDCARDS: usize = 20_000;
/// An entry's times, inode, mode, owner and size.
const STAT_BYTES: usize = 40;
const HAS_MORE_FLAGS: u16 = 0x4000;
const NAME_LENGTH: u16 = 0xfff;

/// A folder that has a `.git`.
pub struct Checkout {
    root: PathBuf,
    git_dir: PathBuf,
}

/// The paths in an index, from the checkout's root, in order.
#[derive(Default)]
pub struct Tracked {
    root: PathBuf,
    paths: Vec<Vec<u8>>,
}

impl Checkout {
    pub fn at(root: &Path) -> Option<Self> {
        let dot_git = root.join(".git");
        let linked = || Some(root.join(text(&dot_git)?.strip_prefix("gitdir:")?.trim()));
        let git_dir = if dot_git.is_dir() { dot_git.clone() } else { linked()? };
        Some(Self { root: root.into(), git_dir })
    }

    /// Whether `git worktree add` made it, so that it is another copy of some checkout's files.
    pub fn is_linked_worktree(&self) -> bool {
        self.git_dir.parent().is_some_and(|parent| parent.ends_with("worktrees"))
    }

    /// The user's exclude list and the repository's, the weaker first.
    pub fn excludes(&self) -> impl Iterator<Item = Gitignore> {
        self.exclude_files().into_iter().filter_map(|file| rules(&self.root, &file))
    }

    /// The files that `excludes` and `tracked` read.
    pub fn inputs(&self) -> Vec<PathBuf> {
        [self.exclude_files(), vec![self.git_dir.join("index")]].concat()
    }

    fn exclude_files(&self) -> Vec<PathBuf> {
        let common = self.git_dir.join(text(&self.git_dir.join("commondir")).unwrap_or_default().trim());
        gitconfig_excludes_path().into_iter().chain([common.join("info/exclude")]).collect()
    }

    pub fn tracked(&self) -> Tracked {
        // An index does not say whether its hashes are SHA-1 or SHA-256, but it can be read in only one way.
        let mut paths = [20, 32].into_iter().find_map(|hash| self.index("index", hash)).unwrap_or_default();
        paths.sort();
        Tracked { root: self.root.clone(), paths }
    }

    /// The format is git's `gitformat-index`, versions 2 to 4.
    fn index(&self, name: &str, hash_bytes: usize) -> Option<Vec<Vec<u8>>> {
        let bytes = regular_file(&self.git_dir.join(name), MAX_INDEX_BYTES)?;
        let mut rest = bytes.strip_prefix(b"DIRC")?;
        let (version, count) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
        let (mut paths, mut path_bytes) = (Vec::<Vec<u8>>::new(), 0);
        for _ in 0..count {
            let path = index_entry(&mut rest, version, hash_bytes, paths.last().map_or(&[], Vec::as_slice))?;
            path_bytes = Some(path_bytes + path.len() as u64).filter(|bytes| *bytes <= MAX_INDEX_BYTES)?;
            paths.push(path);
        }
        let mut may_link = name == "index";
        while rest.len() > hash_bytes {
            let (signature, length) = (rest.split_off(..4)?, rest.try_get_u32().ok()?);
            let mut body = rest.split_off(..length as usize)?;
            // A split index holds only what has changed since a shared one.
            if signature == b"link" && std::mem::take(&mut may_link) {
                let shared = format!("sharedindex.{}", hex::encode(body.split_off(..hash_bytes)?));
                let shared = self.index(&shared, hash_bytes).unwrap_or_default();
                let deleted = bitmap(body, shared.len().div_ceil(64)).unwrap_or_default();
                let is_kept = |at: usize| deleted.get(at / 64).is_none_or(|word| (word >> (at % 64)) & 1 == 0);
                paths.extend(shared.into_iter().enumerate().filter(|(at, _)| is_kept(*at)).map(|(_, path)| path));
            }
        }
        (rest.len() == hash_bytes).then_some(paths)
    }
}

impl Tracked {
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }

    /// Whether it is a tracked file, or a folder with one in it.
    pub fn covers(&self, location: &Path) -> bool {
        let Ok(path) = location.strip_prefix(&self.root) else { return false };
        let path = path.iter().map(|name| name.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/');
        let folder = [&path, &b"/"[..]].concat();
        let first_inside = self.paths.get(self.paths.partition_point(|tracked| *tracked < folder));
        self.paths.binary_search(&path).is_ok() || first_inside.is_some_and(|tracked| tracked.starts_with(&folder))
    }
}

/// The rules in `file`, for what is under `folder`. As in git, a line that makes no sense spoils no other.
pub fn rules(folder: &Path, file: &Path) -> Option<Gitignore> {
    let (mut builder, mut spare, mut dropped) = (GitignoreBuilder::new(folder), MAX_WILDCARDS, 0);
    for line in text(file)?.lines().filter(|line| !line.starts_with('#')) {
        let wildcards = line.matches(['*', '?', '[', '{']).count();
        if wildcards > spare {
            dropped += 1;
        } else {
            spare -= wildcards;
            let _ = builder.add_line(None, line);
        }
    }
    if dropped > 0 {
        tracing::warn!(file = %file.display(), dropped, "rules past {MAX_WILDCARDS} wildcards are not applied");
    }
    builder.build().ok()
}

/// Of the paths in an index, or of the bytes of any other file.
pub fn fingerprint(file: &Path) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    match file.parent().filter(|_| file.ends_with("index")) {
        Some(git_dir) => hasher.hash_one(Checkout { root: PathBuf::new(), git_dir: git_dir.into() }.tracked().paths),
        None => hasher.hash_one(regular_file(file, MAX_RULES_BYTES)),
    }
}

/// Opening a pipe would wait for ever.
pub fn regular_file(path: &Path, max_bytes: u64) -> Option<Vec<u8>> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    let mut bytes = Vec::new();
    File::open(path).ok()?.take(max_bytes).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn text(path: &Path) -> Option<String> {
    Some(decode(&regular_file(path, MAX_RULES_BYTES)?).text.into())
}

fn index_entry(rest: &mut &[u8], version: u32, hash_bytes: usize, previous: &[u8]) -> Option<Vec<u8>> {
    let before = rest.len();
    rest.split_off(..STAT_BYTES + hash_bytes)?;
    let flags = rest.try_get_u16().ok()?;
    rest.split_off(..if flags & HAS_MORE_FLAGS == 0 { 0 } else { 2 })?;
    let shared = if version == 4 { previous.len().checked_sub(varint(rest)?)? } else { 0 };
    let path = [&previous[..shared], rest.split_off(..memchr::memchr(0, rest)?)?].concat();
    rest.split_off(..if version == 4 { 1 } else { 8 - (before - rest.len()) % 8 })?;
    (path.len().min(NAME_LENGTH.into()) == usize::from(flags & NAME_LENGTH)).then_some(path)
}

fn varint(rest: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = rest.try_get_u8().ok()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}

/// The words of an EWAH bitmap: each marker stands for a run of equal words, and counts the plain ones that follow.
fn bitmap(mut rest: &[u8], max_words: usize) -> Option<Vec<u64>> {
    let (_bits, count) = (rest.try_get_u32().ok()?, rest.try_get_u32().ok()?);
    let (mut stored, mut words) = ((0..count).map_while(|_| rest.try_get_u64().ok()), Vec::new());
    while let Some(marker) = stored.next().filter(|_| words.len() < max_words) {
        let run = ((marker >> 1) as u32 as usize).min(max_words);
        words.extend(std::iter::repeat_n(if marker & 1 == 1 { u64::MAX } else { 0 }, run));
        words.extend(stored.by_ref().take((marker >> 33) as usize));
    }
    Some(words)
}
