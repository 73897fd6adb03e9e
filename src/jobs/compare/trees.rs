//! The two commits' snapshots, and the files that differ between them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::catalog::Origin;
use crate::github::pull::{ListedFile, Located};
use crate::github::{Readable, blob_id};
use crate::jobs::Services;
use crate::jobs::changes::files::{Content, File, Sides};
use crate::jobs::changes::texts::{Held, MAX_BYTES};
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::{Portion, RequestContext, Stop};
use crate::snapshot::{EntryKind, Snapshot};
use crate::syntax::diff::{FILE_MODE, SUBMODULE_MODE};
use crate::text::Masked;
use crate::upstream::Key;

const EXECUTABLE_MODE: u32 = 0o100755;
const SYMLINK_MODE: u32 = 0o120000;

/// Each array has the base and then the head.
#[derive(Clone)]
pub struct Trees {
    pub snapshots: [Arc<Snapshot>; 2],
    /// A snapshot does not know which these are. GitHub's listing does, and was cached when the snapshot was built.
    executables: Arc<[HashSet<String>; 2]>,
    /// Why the differences may not be all.
    pub gaps: Vec<Gap>,
    /// Names all of this.
    pub key: Key,
}

/// A file that was added, removed, changed or renamed.
pub struct Pair {
    pub listed: ListedFile,
    pub sides: Sides,
}

impl Pair {
    pub fn new(paths: [Option<&str>; 2], sides: Sides) -> Self {
        Self { listed: ListedFile::between(paths), sides }
    }

    pub fn paths(&self) -> [Option<&str>; 2] {
        self.listed.paths()
    }
}

impl Trees {
    /// One is built after the other, so that the second costs only the files that differ.
    pub async fn open(services: &Services, cx: &RequestContext, repo: &Readable, commits: [&str; 2]) -> Result<Self> {
        let [base, head] = commits.map(|commit| Origin::GitHub { repo: repo.clone(), commit: commit.into() });
        let head = services.catalog.snapshot(cx, &head).await?;
        let snapshots = [services.catalog.snapshot(cx, &base).await?, head];
        let mut gaps = Vec::from_iter(snapshots.iter().filter_map(|snapshot| snapshot.unlisted()));

        let listing = &cx.portion(Portion::FirstTry).impatient();
        let [base, head] = commits.map(|commit| executables(services, listing, repo, commit));
        let executables = tokio::try_join!(base, head).map(<[_; 2]>::from).unwrap_or_else(|error| {
            gaps.push(Gap::from(&error).reworded(format!("it is not known which files are executable: {error}")));
            Default::default()
        });
        // A snapshot can gain the files that it missed.
        let state = format!("{} {} {:?}", repo.id, gaps.len(), snapshots.each_ref().map(|it| it.left_out()));
        let key = Key::new("comparison", &[commits[0], commits[1], &state]);
        Ok(Self { snapshots, executables: Arc::new(executables), gaps, key })
    }

    /// In path order. A renamed file is still two of them.
    pub fn pairs(&self) -> Vec<Pair> {
        let paths: BTreeSet<_> = self.snapshots.iter().flat_map(|it| it.entries()).map(|entry| &*entry.path).collect();
        let pair = |path| {
            let sides = [0, 1].map(|side| self.locate(side, path));
            let [old, new] = sides.each_ref().map(|side| side.as_ref().map(|it| (&it.oid, it.mode)));
            let (differs, paths) = (old != new, [old.map(|_| path), new.map(|_| path)]);
            differs.then(|| Pair::new(paths, sides))
        };
        paths.into_iter().filter_map(pair).collect()
    }

    /// The masked text of one side, if it has that side and that is a text file.
    pub fn text(&self, pair: &Pair, side: usize) -> Result<Option<Masked>> {
        let is_file = pair.sides[side].as_ref().is_some_and(Located::is_file);
        let Some(path) = pair.paths()[side].filter(|_| is_file) else { return Ok(None) };
        Ok(self.snapshots[side].text(path)?.map(|file| file.text))
    }

    /// The blobs of these files that the snapshots hold unmasked and as committed.
    pub fn held(&self, files: &[File], sides: &[Sides], stop: &Stop) -> Result<Held> {
        let (mut held, mut bytes) = (Held::new(), 0);
        for (file, sides) in files.iter().zip(sides).filter(|(file, _)| matches!(file.content, Content::Texts(_))) {
            go_on(&|| stop.is_due())?;
            for ((snapshot, path), blob) in self.snapshots.iter().zip(file.listed.paths()).zip(sides) {
                let Some((path, blob)) = path.zip(blob.as_ref()).filter(|_| bytes < 2 * MAX_BYTES) else { continue };
                let text = snapshot.text(path)?.map(|file| String::from(file.text));
                if let Some(text) = text.filter(|text| blob_id(text.as_bytes(), &blob.oid) == blob.oid) {
                    bytes += blob.size;
                    held.insert(blob.oid.clone(), text.into());
                }
            }
        }
        Ok(held)
    }

    fn locate(&self, side: usize, path: &str) -> Option<Located> {
        let entry = self.snapshots[side].entry(path)?;
        let mode = match entry.kind {
            EntryKind::Symlink => SYMLINK_MODE,
            EntryKind::Submodule => SUBMODULE_MODE,
            _ if self.executables[side].contains(path) => EXECUTABLE_MODE,
            _ => FILE_MODE,
        };
        let is_binary = (entry.kind == EntryKind::Binary).then_some(true);
        entry.object.as_ref().map(|object| Located::new(mode, object.sha.clone(), object.size, is_binary))
    }
}

pub fn go_on(stop: &dyn Fn() -> bool) -> Result<()> {
    if stop() { Err(Error::deadline("the two trees to be compared")) } else { Ok(()) }
}

async fn executables(
    services: &Services,
    cx: &RequestContext,
    repo: &Readable,
    commit: &str,
) -> Result<HashSet<String>> {
    let tree = services.github.trees.list(cx, repo, commit, "", true).await?;
    if tree.truncated {
        return Err(Error::new(Code::TooLarge, "GitHub lists only a part of the tree"));
    }
    let is_executable = |mode: &str| u32::from_str_radix(mode, 8) == Ok(EXECUTABLE_MODE);
    Ok(tree.entries.into_iter().filter(|entry| is_executable(&entry.mode)).map(|entry| entry.path).collect())
}
