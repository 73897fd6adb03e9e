//! A pull request as an input: the files that it adds or changes, as they are at its head and as they were before.

use std::collections::HashMap;

use super::file::{Body, File, Skip, has_media_name};
use super::picker::Picker;
use crate::catalog::Origin;
use crate::github::pull::{Comparison, ListedFile};
use crate::github::{Blob, BlobName, GitHub, Readable, RepoName, Wanted};
use crate::jobs::Services;
use crate::jobs::changes::files::{Sides, has_binary_name};
use crate::jobs::changes::texts::MAX_BYTES;
use crate::jobs::pull_request::locate;
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::syntax::diff::SUBMODULE_MODE;
use crate::syntax::is_parsed;
use crate::text::content::is_secret_path;
use crate::text::language::Language;

/// Gives `picker` back with the files offered to it; the head; and why the files may not be all.
pub async fn list(
    services: &Services,
    cx: &RequestContext,
    (name, number): (RepoName, u64),
    picker: Picker,
) -> Result<(Picker, Origin, Vec<Gap>)> {
    let github = &*services.github;
    let pull = github.pulls.get(cx, &github.repos.get(cx, &name).await?, number, false).await?;
    let (repo, commit) = (pull.readable(cx).await?, pull.metadata.head_sha.clone());
    let Comparison { merge_base, files, gaps } = pull.files(cx).await?;
    let (listed, mut picker) = services.cpu.run(cx, move || (chosen(files, &picker), picker)).await?;
    let (sides, _) = locate(cx, &pull, merge_base.as_deref(), &listed, &[]).await?;
    let files = read(github, cx, &repo, &listed, &sides, picker.is_for_skill).await?;
    let offer = move || {
        listed.iter().zip(files).try_for_each(|(listed, file)| picker.offer(file, &[&listed.filename])).map(|()| picker)
    };
    let mut picker = services.cpu.run(cx, offer).await??;

    let beside = Vec::from_iter(picker.missing_context().into_iter().chain(picker.possible_skills()));
    let wanted = beside.iter().map(|path| Wanted { repo: &repo, path, name: BlobName::AtCommit(&commit), size: None });
    for (path, blob) in beside.iter().zip(github.blobs.all(cx, &Vec::from_iter(wanted)).await) {
        if !blob.as_ref().is_err_and(|error| error.code == Code::NotFound) {
            picker.offer_beside(&File::new(path, body(github, path, blob, picker.is_for_skill)), &[path]);
        }
    }
    Ok((picker, Origin::GitHub { repo, commit }, pull.stale.into_iter().chain(gaps).collect()))
}

/// A file counts as added, with every line changed, unless it has a grammar, has kept its language, and comes from where
/// `paths` looks.
fn chosen(mut files: Vec<ListedFile>, picker: &Picker) -> Vec<ListedFile> {
    files.retain(|file| file.paths()[1].is_some_and(|path| picker.wants(&[path])));
    for file in &mut files {
        let path = &file.filename;
        let is_comparable = |old: &str| Language::of_path(old) == Language::of_path(path) && picker.wants(&[old]);
        if file.status == "copied" || !is_parsed(path) || !file.paths()[0].is_some_and(is_comparable) {
            file.status = "added".into();
        }
    }
    files
}

/// One for each of `listed`.
async fn read(
    github: &GitHub,
    cx: &RequestContext,
    repo: &Readable,
    listed: &[ListedFile],
    sides: &[Sides],
    is_for_skill: bool,
) -> Result<Vec<File>> {
    let [mut old, new] = [0, 1].map(|side| {
        Vec::from_iter(listed.iter().zip(sides).filter_map(|(ListedFile { filename: path, .. }, sides)| {
            let entry = sides[side].as_ref().filter(|it| it.is_file() && it.size <= github.blobs.max_file_bytes())?;
            let wanted = Wanted { repo, path, name: BlobName::Sha(&entry.oid), size: Some(entry.size) };
            (!is_secret_path(path)).then_some(wanted)
        }))
    });
    if new.iter().filter_map(|it| it.size).sum::<u64>() > MAX_BYTES {
        let detail =
            format!("the pull request's files are over {} MB together; narrow it with `paths`", MAX_BYTES >> 20);
        return Err(Error::new(Code::TooLarge, detail));
    }
    let mut room = MAX_BYTES;
    old.retain(|it| room.checked_sub(it.size.unwrap_or_default()).map(|left| room = left).is_some());
    let mut new = fetch(github, cx, &new).await;
    let mut old = fetch(github, &cx.portion(Portion::FirstTry).impatient(), &old).await;

    let file = |(ListedFile { filename: path, .. }, [_, head]): (&ListedFile, &Sides)| {
        let blob = match head {
            Some(entry) if !entry.is_file() => {
                let kind = if entry.mode == SUBMODULE_MODE { Reason::Submodule } else { Reason::Symlink };
                return File::new(path, Body::Skipped(Skip::Opaque(kind)));
            }
            Some(entry) => {
                let unfetched = || Ok(Blob { sha: entry.oid.clone(), size: entry.size, bytes: None });
                new.remove(path.as_str()).unwrap_or_else(unfetched)
            }
            None => Err(Error::upstream("GitHub's tree does not list the file")),
        };
        let mut file = File::new(path, body(github, path, blob, is_for_skill));
        file.before = old.remove(path.as_str()).and_then(|blob| blob.ok()?.bytes);
        file
    };
    Ok(listed.iter().zip(sides).map(file).collect())
}

/// By their paths.
async fn fetch<'a>(github: &GitHub, cx: &RequestContext, wanted: &[Wanted<'a>]) -> HashMap<&'a str, Result<Blob>> {
    let blobs = github.blobs.all(cx, wanted).await;
    wanted.iter().map(|it| it.path).zip(blobs).collect()
}

fn body(github: &GitHub, path: &str, blob: Result<Blob>, is_for_skill: bool) -> Body {
    Body::Skipped(match blob {
        _ if is_secret_path(path) => Skip::withheld(),
        Ok(Blob { bytes: Some(bytes), .. }) => return Body::Bytes(bytes),
        Ok(_) if has_media_name(path) && !is_for_skill => Skip::binary(path, None),
        Ok(Blob { sha, size, .. }) if has_media_name(path) => return Body::Unfetched { sha, size },
        Ok(blob) if blob.size > github.blobs.max_file_bytes() => Skip::too_large(),
        Ok(_) if has_binary_name(path) => Skip::binary(path, None),
        // Git takes UTF-16 for binary too.
        Ok(Blob { sha, size, .. }) => return Body::Unfetched { sha, size },
        Err(error) => Skip::Failed(error),
    })
}
