//! Reads both versions of changed files, within limits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::files::{Content, File, Sides};
use crate::config::MB;
use crate::github::pull::Located;
use crate::github::{Blob, BlobName, GitHub, Readable, Wanted};
use crate::jobs::Services;
use crate::report::{Code, Error, Reason, Report, Result};
use crate::runtime::{RequestContext, Stop};
use crate::syntax::diff::{MAX_LINES, SUBMODULE_MODE, count_lines};
use crate::text::language::Language;

/// How much text one request may bring into memory, and as much again of lock files. The remaining files get
/// GitHub's own hunks, if it has any.
pub const MAX_BYTES: u64 = 64 * MB;
/// Of all versions of all files. Short lines and the hunks around them take far more memory than their bytes.
const MAX_LINES_IN_ALL: usize = 4 * MAX_LINES;
/// Without a token each blob is a call, of sixty an hour.
const MAX_ANONYMOUS_BLOBS: usize = 16;
/// Each version of such a file is a call of its own.
const MAX_SEEMINGLY_BINARY: usize = 50;
const CALLS_AT_ONCE: usize = 4;

/// The blobs that need no call, by their ids.
pub type Held = HashMap<String, Bytes>;

/// Learns what only the texts can tell, and puts the files in the order in which a reviewer should read them.
pub async fn examine(services: &Services, cx: &RequestContext, mut files: Vec<File>) -> Result<Arc<[File]>> {
    let examine = move |stop: &Stop| {
        let mut lines_left = MAX_LINES_IN_ALL;
        for file in &mut files {
            (!stop.is_due()).then(|| file.examine())?;
            let Content::Texts(sides) = &file.content else { continue };
            let [old, new] = sides.each_ref().map(|side| count_lines(side));
            match lines_left.checked_sub(old + new).filter(|_| old.max(new) <= MAX_LINES) {
                Some(left) => lines_left = left,
                None => file.skip(Code::TooLarge, "it has too many lines, alone or with the other files"),
            }
        }
        files.sort_by_key(File::rank);
        Some(Arc::from(files))
    };
    services.cpu.run_until(cx, examine).await?.ok_or_else(|| Error::deadline("the files to be read"))
}

/// Fills in the texts.
pub async fn read(
    github: &GitHub,
    cx: &RequestContext,
    repo: &Readable,
    files: &mut [File],
    sides: &[Sides],
    held: &Held,
) {
    let max_file_bytes = github.blobs.max_file_bytes();
    skip_over_limits(files, sides, held, max_file_bytes, github.by_quota(cx, usize::MAX, MAX_ANONYMOUS_BLOBS));
    let (mut together, mut alone) = (BTreeMap::new(), BTreeMap::new());
    for (file, sides) in files.iter().zip(sides).filter(|(file, _)| matches!(file.content, Content::Texts(_))) {
        for blob in blobs(sides).filter(|blob| !held.contains_key(&blob.oid)) {
            let wanted =
                Wanted { repo, path: &file.listed.filename, name: BlobName::Sha(&blob.oid), size: Some(blob.size) };
            let is_alone = blob.size > max_file_bytes || blob.is_binary() == Some(true);
            if is_alone { &mut alone } else { &mut together }.insert(blob.oid.as_str(), wanted);
        }
    }
    let batch = Vec::from_iter(together.values().copied());
    let calls = Vec::from_iter(alone.values().map(|wanted| github.blobs.whole(cx, *wanted)));
    let (some, others) =
        tokio::join!(github.blobs.all(cx, &batch), stream::iter(calls).buffered(CALLS_AT_ONCE).collect::<Vec<_>>());
    let fetched: HashMap<_, _> = together.into_keys().zip(some).chain(alone.into_keys().zip(others)).collect();

    for (file, sides) in files.iter_mut().zip(sides).filter(|(file, _)| matches!(file.content, Content::Texts(_))) {
        file.content = match sides.each_ref().map(|side| text_of(side.as_ref(), held, &fetched)) {
            [Ok(old), Ok(new)] => Content::Texts([old, new]),
            [Err(error), _] | [_, Err(error)] => Content::Unread(Report::failed(&error)),
        };
    }
}

/// Manifests are served first, then the files for which GitHub has no hunks, and last those that it calls binary.
fn skip_over_limits(files: &mut [File], sides: &[Sides], held: &Held, max_file_bytes: u64, mut blobs_left: usize) {
    let mut files: Vec<_> =
        files.iter_mut().zip(sides).filter(|(it, _)| matches!(it.content, Content::Texts(_))).collect();
    files.sort_by_key(|(it, _)| (it.manifests.iter().all(Option::is_none), it.seems_binary, it.listed.patch.is_some()));
    let (mut bytes_left, mut binaries_left) = ([MAX_BYTES; 2], MAX_SEEMINGLY_BINARY);
    for (file, sides) in files {
        let (lock, size) = (file.lock_file(), blobs(sides).map(|blob| blob.size).sum::<u64>());
        let to_fetch = blobs(sides).filter(|blob| !held.contains_key(&blob.oid)).count();
        let bytes_left = &mut bytes_left[usize::from(lock.is_some())];
        if blobs(sides).any(|blob| blob.size > max_file_bytes.max(lock.map_or(0, |lock| lock.max_bytes()))) {
            match Language::of_path(&file.listed.filename) {
                None if file.seems_binary && !file.change.changes_kind() => file.content = Content::NotNeeded,
                _ if lock.is_some() => file.skip(Code::TooLarge, "the file is too large even for a lock file"),
                _ => file.skip(Code::TooLarge, "the file is over `snapshot.max_file_mb`"),
            }
        } else if size > *bytes_left {
            file.skip(Code::TooLarge, "the files are too large together; narrow it with `paths`");
        } else if to_fetch > blobs_left {
            file.skip(Reason::NoToken, "few files are read without a GitHub token");
        } else if file.seems_binary && binaries_left == 0 {
            file.skip(
                Reason::ListCapped,
                "it may be UTF-16, but too many seem binary to read all; narrow it with `paths`",
            );
        } else {
            *bytes_left -= size;
            blobs_left -= to_fetch;
            binaries_left -= usize::from(file.seems_binary);
        }
    }
}

fn blobs(sides: &Sides) -> impl Iterator<Item = &Located> {
    sides.iter().flatten().filter(|it| it.mode != SUBMODULE_MODE)
}

fn text_of(side: Option<&Located>, held: &Held, fetched: &HashMap<&str, Result<Blob>>) -> Result<Bytes> {
    match side.map(|it| (it, fetched.get(it.oid.as_str()))) {
        None => Ok(Bytes::new()),
        Some((blob, None)) if blob.mode != SUBMODULE_MODE => Ok(held[&blob.oid].clone()),
        Some((submodule, None)) => Ok(format!("Subproject commit {}\n", submodule.oid).into()),
        // Any binary content gives the same patch, which names the blob and does not carry it.
        Some((_, Some(Ok(blob)))) => Ok(blob.bytes.clone().unwrap_or_else(|| format!("\0{}", blob.sha).into())),
        // A blob that its own tree lists cannot be missing.
        Some((_, Some(Err(error)))) if error.code == Code::NotFound => Err(Error::upstream(&error.detail)),
        Some((_, Some(Err(error)))) => Err(error.clone()),
    }
}
