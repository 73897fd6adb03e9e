//! Which of a commit's files an earlier snapshot lacks, and fetching those in place of the archive.

use std::collections::HashMap;
use std::sync::Arc;

use super::remote::{Mode, Remote, Tree, TreeFile};
use super::source::{Body, may_be_text};
use super::{Entry, EntryKind, Snapshot};
use crate::config::MB;
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};
use crate::text::content::is_secret_path;

/// They are held in memory together. More come with the archive.
const MAX_FILES: usize = 800;
const MAX_BYTES: u64 = 16 * MB;
/// So many take one call, as the archive does. More are worth theirs only if the archive is far larger than they are.
const FILES_IN_A_CALL: usize = 100;
const MIN_ARCHIVE_FACTOR: u64 = 4;

/// The bodies of a tree's files that the earlier snapshot does not have at the same path, by their place in the tree.
pub type Changed = HashMap<usize, Body>;

/// `None` if the archive is the cheaper or the only way.
pub async fn fetch(
    cx: &RequestContext,
    cpu: &Cpu,
    remote: &impl Remote,
    (tree, earlier): (Arc<Tree>, Arc<Snapshot>),
    max_file_bytes: u64,
) -> Result<Option<Changed>> {
    let listed = tree.clone();
    let Some((mut changed, missing)) = cpu.run_slow(cx, move || plan(&listed, &earlier, max_file_bytes)).await? else {
        return Ok(None);
    };
    let files: Vec<_> = missing.iter().map(|index| &tree.files[*index]).collect();
    let Some(blobs) = remote.changed(cx, &files).await else { return Ok(None) };
    let bodies = files.iter().zip(blobs).map(|(file, bytes)| file.body(bytes, max_file_bytes));
    changed.extend(missing.into_iter().zip(bodies));
    Ok(Some(changed))
}

/// The file's body, if it needs no bytes: the earlier snapshot has it, or its mode, name or hash says all.
pub fn evident(file: &TreeFile, earlier: Option<&Snapshot>, max_file_bytes: u64) -> Option<Body> {
    let same = earlier.and_then(|it| it.position(&file.path).filter(|at| is_same(&it.entries()[*at], file)));
    Some(match (file.mode, same) {
        (Mode::Submodule, _) => Body::Unread(EntryKind::Submodule),
        (_, Some(at)) => Body::Earlier(at),
        (Mode::File, _) if is_secret_path(&file.path) => Body::Unread(EntryKind::Withheld),
        (Mode::File, _) if file.object.is_blob(b"") => Body::Bytes(Vec::new()),
        _ if file.object.size > max_file_bytes && !may_be_text(&file.path) => Body::TooLarge(Vec::new()),
        _ => return None,
    })
}

/// The files that only moved, and those to fetch.
fn plan(tree: &Tree, earlier: &Snapshot, max_file_bytes: u64) -> Option<(Changed, Vec<usize>)> {
    if tree.cut.is_some() {
        return None;
    }
    let new = tree.files.iter().enumerate().filter(|(_, file)| evident(file, Some(earlier), max_file_bytes).is_none());
    let new: Vec<_> = new.collect();
    // What a file is taken for depends on its name, and on its folders only if they mark it as a secret.
    let mut sources: HashMap<_, _> = new.iter().map(|(_, it)| ((&it.object.sha, name(&it.path)), None)).collect();
    for (at, entry) in earlier.entries().iter().enumerate() {
        let source = entry.object.as_ref().and_then(|object| sources.get_mut(&(&object.sha, name(&entry.path))));
        if let Some(source) = source.filter(|_| !is_secret_path(&entry.path)) {
            *source = Some(at);
        }
    }
    let (mut moved, mut missing, mut bytes) = (Changed::new(), Vec::new(), 0);
    for (index, file) in new {
        match sources[&(&file.object.sha, name(&file.path))].filter(|at| is_same(&earlier.entries()[*at], file)) {
            Some(at) => drop(moved.insert(index, Body::Earlier(at))),
            None => {
                missing.push(index);
                bytes += file.object.size;
            }
        }
    }
    let all_bytes: u64 = tree.files.iter().map(|file| file.object.size).sum();
    let is_cheaper = missing.len() <= FILES_IN_A_CALL || bytes.saturating_mul(MIN_ARCHIVE_FACTOR) <= all_bytes;
    (is_cheaper && missing.len() <= MAX_FILES && bytes <= MAX_BYTES).then_some((moved, missing))
}

fn is_same(entry: &Entry, file: &TreeFile) -> bool {
    let is_whole = entry.object.as_ref() == Some(&file.object) && entry.kind != EntryKind::Unavailable;
    is_whole && (entry.kind == EntryKind::Symlink) == (file.mode == Mode::Symlink)
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
