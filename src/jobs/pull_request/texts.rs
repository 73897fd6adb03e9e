//! Fetches both versions of a pull request's files, and puts them in the order a reviewer should read them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, stream};

use super::attributes;
use super::files::{Content, File, Sides};
use crate::config::MB;
use crate::github::pull::{Comparison, ListedFile, Located, Pull};
use crate::github::{Blob, BlobName, GitHub, Readable, Wanted};
use crate::jobs::Services;
use crate::report::{Code, Error, Gap, Reason, Report, Result};
use crate::runtime::{Portion, RequestContext, Stop};
use crate::syntax::diff::{MAX_LINES, SUBMODULE_MODE, count_lines};
use crate::text::Filter;
use crate::text::language::Language;
use crate::text::role::{Attributes, Role};

/// How much text one pull request may bring into memory, and as much again of lock files. The remaining files get
/// GitHub's own hunks.
pub const MAX_BYTES: u64 = 64 * MB;
/// Of all versions of all files. Short lines and the hunks around them take far more memory than their bytes.
const MAX_LINES_IN_ALL: usize = 4 * MAX_LINES;
/// Without a token each blob is a call, of sixty an hour.
const MAX_ANONYMOUS_BLOBS: usize = 16;
/// Each version of such a file is a call of its own.
const MAX_SEEMINGLY_BINARY: usize = 50;
const CALLS_AT_ONCE: usize = 4;

pub struct Files {
    pub merge_base: Option<String>,
    pub files: Arc<[File]>,
    /// How many there are before `paths` narrows them.
    pub listed: usize,
    /// Why the files may not be all.
    pub gaps: Vec<Gap>,
}

pub async fn load(services: &Services, cx: &RequestContext, pull: &Pull, paths: &Filter) -> Result<Files> {
    let Comparison { merge_base, mut files, mut gaps } = pull.files(cx).await?;
    let (listed, paths) = (files.len(), paths.clone());
    let choose = move || {
        files.retain(|file| file.paths().iter().flatten().any(|path| paths.allows(path)));
        files.sort_by(|a, b| a.filename.cmp(&b.filename));
        let declaring = Attributes::files_for(files.iter().map(|file| file.filename.as_str()));
        let declaring = Vec::from_iter(declaring.take(attributes::MAX_FOLDERS));
        (files, declaring)
    };
    let (files, declaring) = services.cpu.run(cx, choose).await?;

    // If contents are slow to come, there is still time to send GitHub's hunks.
    let fetching = &cx.portion(Portion::LastStep).impatient();
    let ((sides, declaring), unlocated) = match locate(fetching, pull, merge_base.as_deref(), &files, &declaring).await
    {
        Ok(found) if merge_base.is_none() => (found, Report::skipped(Reason::NoContent, "the merge base is not known")),
        Ok(found) => (found, Report::failed(&Error::upstream("GitHub's tree does not list the file"))),
        Err(error) => ((vec![Sides::default(); files.len()], Vec::new()), Report::failed(&error)),
    };
    let attributes = attributes::read(services, fetching, pull, declaring).await.unwrap_or_else(|error| {
        gaps.push(Gap { detail: format!("`.gitattributes` was not read: {error}"), ..Gap::from(&error) });
        Attributes::default()
    });
    let describe = move || {
        let describe = |(listed, sides)| (File::new(listed, &sides, &unlocated, &attributes), sides);
        let mut files = Vec::from_iter(files.into_iter().zip(sides).map(describe));
        files.sort_by_key(|(file, _)| rank(file.role));
        files.into_iter().unzip()
    };
    let (mut files, sides): (Vec<File>, Vec<Sides>) = services.cpu.run(cx, describe).await?;
    if files.iter().any(|file| matches!(file.content, Content::Texts(_))) {
        read(&services.github, fetching, &pull.readable(cx).await?, &mut files, &sides).await;
    }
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
        files.sort_by_key(|file| rank(file.role));
        Some(Arc::from(files))
    };
    let files = services.cpu.run_until(cx, examine).await?.ok_or_else(|| Error::deadline("the files to be read"))?;
    Ok(Files { merge_base, files, listed, gaps })
}

/// The files at the merge base, if that is known, and at the head; and those of the `others` that the head has.
pub async fn locate(
    cx: &RequestContext,
    pull: &Pull,
    merge_base: Option<&str>,
    files: &[ListedFile],
    others: &[String],
) -> Result<(Vec<Sides>, Vec<(String, Located)>)> {
    let (mut slots, mut places) = (Vec::new(), Vec::new());
    for (side, commit) in [merge_base, Some(&pull.metadata.head_sha)].into_iter().enumerate() {
        for (at, place) in files.iter().enumerate().filter_map(|(at, file)| Some((at, commit.zip(file.paths()[side])?)))
        {
            slots.push((at, side));
            places.push(place);
        }
    }
    places.extend(others.iter().map(|path| (pull.metadata.head_sha.as_str(), path.as_str())));
    let (mut sides, mut found) = (vec![Sides::default(); files.len()], pull.locate(cx, &places).await?.into_iter());
    for ((at, side), located) in slots.into_iter().zip(&mut found) {
        sides[at][side] = located;
    }
    Ok((sides, others.iter().zip(found).filter_map(|(path, located)| Some((path.clone(), located?))).collect()))
}

fn rank(role: Role) -> u8 {
    match role {
        Role::Source => 0,
        Role::Test => 1,
        Role::Config => 2,
        Role::Example | Role::Docs => 3,
        Role::Generated | Role::Vendored => 4,
    }
}

/// Fills in the texts.
async fn read(github: &GitHub, cx: &RequestContext, repo: &Readable, files: &mut [File], sides: &[Sides]) {
    let max_file_bytes = github.blobs.max_file_bytes();
    skip_over_limits(files, sides, max_file_bytes, github.by_quota(cx, usize::MAX, MAX_ANONYMOUS_BLOBS));
    let (mut together, mut alone) = (BTreeMap::new(), BTreeMap::new());
    for (file, sides) in files.iter().zip(sides).filter(|(file, _)| matches!(file.content, Content::Texts(_))) {
        for blob in blobs(sides) {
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
        file.content = match sides.each_ref().map(|side| text_of(side.as_ref(), &fetched)) {
            [Ok(old), Ok(new)] => Content::Texts([old, new]),
            [Err(error), _] | [_, Err(error)] => Content::Unread(Report::failed(&error)),
        };
    }
}

/// Manifests are served first, then the files for which GitHub has no hunks, and last those that it calls binary.
fn skip_over_limits(files: &mut [File], sides: &[Sides], max_file_bytes: u64, mut blobs_left: usize) {
    let mut files: Vec<_> =
        files.iter_mut().zip(sides).filter(|(it, _)| matches!(it.content, Content::Texts(_))).collect();
    files.sort_by_key(|(it, _)| (it.manifests.iter().all(Option::is_none), it.seems_binary, it.listed.patch.is_some()));
    let (mut bytes_left, mut binaries_left) = ([MAX_BYTES; 2], MAX_SEEMINGLY_BINARY);
    for (file, sides) in files {
        let (lock, size) = (file.lock_file(), blobs(sides).map(|blob| blob.size).sum::<u64>());
        let bytes_left = &mut bytes_left[usize::from(lock.is_some())];
        if blobs(sides).any(|blob| blob.size > max_file_bytes.max(lock.map_or(0, |lock| lock.max_bytes()))) {
            match Language::of_path(&file.listed.filename) {
                None if file.seems_binary && !file.change.changes_kind() => file.content = Content::NotNeeded,
                _ if lock.is_some() => file.skip(Code::TooLarge, "the file is too large even for a lock file"),
                _ => file.skip(Code::TooLarge, "the file is over `snapshot.max_file_mb`"),
            }
        } else if size > *bytes_left {
            file.skip(Code::TooLarge, "the pull request's files are too large together; narrow it with `paths`");
        } else if blobs(sides).count() > blobs_left {
            file.skip(Reason::NoToken, "few files are read without a GitHub token");
        } else if file.seems_binary && binaries_left == 0 {
            file.skip(
                Reason::ListCapped,
                "it may be UTF-16, but too many seem binary to read all; narrow it with `paths`",
            );
        } else {
            *bytes_left -= size;
            blobs_left -= blobs(sides).count();
            binaries_left -= usize::from(file.seems_binary);
        }
    }
}

fn blobs(sides: &Sides) -> impl Iterator<Item = &Located> {
    sides.iter().flatten().filter(|it| it.mode != SUBMODULE_MODE)
}

fn text_of(side: Option<&Located>, fetched: &HashMap<&str, Result<Blob>>) -> Result<Bytes> {
    match side.map(|it| (it, fetched.get(it.oid.as_str()))) {
        None => Ok(Bytes::new()),
        Some((submodule, None)) => Ok(format!("Subproject commit {}\n", submodule.oid).into()),
        // Any binary content gives the same patch, which names the blob and does not carry it.
        Some((_, Some(Ok(blob)))) => Ok(blob.bytes.clone().unwrap_or_else(|| format!("\0{}", blob.sha).into())),
        // A blob that its own tree lists cannot be missing.
        Some((_, Some(Err(error)))) if error.code == Code::NotFound => Err(Error::upstream(&error.detail)),
        Some((_, Some(Err(error)))) => Err(error.clone()),
    }
}
