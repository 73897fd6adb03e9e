//! The files that a request names, listed behind the caller's access check.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;

use super::context::Context;
use super::file::{Body, File, Skip, has_media_name};
use super::picker::{Picker, plain};
use super::request::InlineFile;
use super::{PullRequest, Request, binaries, folder};
use crate::catalog::{Origin, Reference};
use crate::github::{Blob, BlobName, Target, Wanted};
use crate::jobs::Services;
use crate::jobs::changes::files::has_binary_name;
use crate::jobs::pull_request::{ChangedFiles, HeadFile, changed_files};
use crate::report::{Code, Error, Gap, Reason, Result, within};
use crate::runtime::{Portion, RequestContext};
use crate::snapshot::walk::{Found, Walker};
use crate::snapshot::{Entry, EntryKind, Snapshot};
use crate::syntax::diff::SUBMODULE_MODE;
use crate::syntax::is_parsed;
use crate::text::content::is_secret_path;
use crate::text::language::Language;

const MAX_PATH_BYTES: usize = 1024;
const MAX_BASE_BYTES: u64 = 64 << 20;

pub struct Input {
    pub files: Vec<File>,
    pub context: Context,
    pub origin: Option<Origin>,
    /// Why the files may not be all, or not the newest.
    pub gaps: Vec<Gap>,
}

/// Takes `files` out of the request, so that their text is not copied.
pub async fn read(services: &Services, cx: &RequestContext, request: &mut Request, picker: Picker) -> Result<Input> {
    if !request.roots.is_empty() {
        let (roots, own, settings) = (request.roots.clone(), request.own_files.clone(), services.settings.clone());
        let list = move |picker: &mut Picker| folder::list(&roots, &own, &settings, picker);
        return pick(services, cx, picker, None, Vec::new(), list).await;
    }
    let link = match (request.files.take(), &request.repo, &request.pull_request) {
        (Some(files), None, None) => {
            return pick(services, cx, picker, None, Vec::new(), |picker| list_inline(files, picker)).await;
        }
        (None, Some(repo), None) => return of_repo(services, cx, repo, picker).await,
        (None, None, Some(PullRequest::Text(link) | PullRequest::Linked { url: link })) => link.clone(),
        (None, None, Some(PullRequest::Named { repo, number }))
        | (None, Some(repo), Some(PullRequest::Number(number))) => match services.catalog.parse(repo)? {
            Reference::GitHub(link) => format!("{}#{number}", link.repo),
            Reference::Local(_) => return Err(Error::invalid("a local folder has no pull requests")),
            Reference::Pattern(pattern) => return Err(pattern.refused()),
        },
        (None, None, Some(PullRequest::Number(_))) => {
            return Err(Error::invalid("a `pull_request` number needs `repo`"));
        }
        _ => return Err(Error::invalid("give exactly one of `files`, `repo` and `pull_request`")),
    };
    of_pull_request(services, cx, &link, picker).await
}

async fn pick(
    services: &Services,
    cx: &RequestContext,
    mut picker: Picker,
    origin: Option<Origin>,
    mut gaps: Vec<Gap>,
    list: impl FnOnce(&mut Picker) -> Result<()> + Send + 'static,
) -> Result<Input> {
    let pick = move || {
        list(&mut picker)?;
        let (files, context) = picker.finish(&mut gaps)?;
        Result::<_>::Ok(Input { files, context, origin, gaps })
    };
    let mut input = services.cpu.run_slow(cx, pick).await??;
    if let Some(Origin::GitHub { repo, .. }) = &input.origin {
        binaries::fetch(&services.github, cx, repo, &mut input.files).await;
    }
    Ok(input)
}

fn list_inline(files: Vec<InlineFile>, picker: &mut Picker) -> Result<()> {
    if files.is_empty() {
        return Err(Error::invalid("`files` is empty"));
    }
    let mut seen = HashSet::new();
    for InlineFile { path, content } in files {
        within("the length of a `path` in `files`", path.trim().len(), 1..=MAX_PATH_BYTES)?;
        let repo_path = plain(&path);
        if !seen.insert(repo_path.clone()) {
            return Err(Error::invalid(format!("`files` has `{path}` twice, so a finding could mean either")));
        }
        picker.offer(File::new(path, Body::Bytes(content.into())).at(&repo_path), &[&repo_path])?;
    }
    Ok(())
}

async fn of_repo(services: &Services, cx: &RequestContext, repo: &str, picker: Picker) -> Result<Input> {
    let reference = services.catalog.parse(repo)?;
    if matches!(&reference, Reference::GitHub(link) if matches!(link.target, Target::Pull(_) | Target::Issue(_))) {
        return Err(Error::invalid("`repo` names a pull request or an issue; give a pull request as `pull_request`"));
    }
    let (located, snapshot) = services.catalog.open(cx, &reference).await?;
    let (named, gaps) = (located.path, located.stale.into_iter().chain(snapshot.unlisted()).collect());
    let settings = services.settings.clone();
    let root = if let Origin::Local(name) = &located.origin { settings.local.get(name).cloned() } else { None };
    let list = move |picker: &mut Picker| {
        let on_disk = root.filter(|_| picker.is_for_skill).map(|root| (Arc::new(Walker::new(&settings)), root));
        let folder = if named.is_empty() { String::new() } else { format!("{}/", named.trim_end_matches('/')) };
        for entry in snapshot.entries() {
            // A snapshot keeps no bytes of a picture, and a skill's must be seen to be one.
            let body = match (&entry.object, &on_disk) {
                _ if !picker.is_for_skill || !seems_media(entry) => stored(&snapshot, entry),
                (Some(object), _) => Body::Unfetched { sha: object.sha.clone(), size: object.size },
                (None, Some((walker, root))) => {
                    Body::Disk(walker.clone(), Found { path: entry.path.clone(), location: root.join(&entry.path) })
                }
                (None, None) => stored(&snapshot, entry),
            };
            let mut file = File::new(&entry.path, body);
            file.is_named = entry.path == named;
            match entry.path.strip_prefix(&folder) {
                Some(inside) => picker.offer(file, &[&entry.path, inside])?,
                None if file.is_named => picker.offer(file, &[&entry.path])?,
                None => picker.offer_beside(&file, &[&entry.path]),
            }
        }
        Ok(())
    };
    pick(services, cx, picker, Some(located.origin), gaps, list).await
}

fn seems_media(entry: &Entry) -> bool {
    matches!(entry.kind, EntryKind::Binary | EntryKind::TooLarge) && has_media_name(&entry.path)
}

fn stored(snapshot: &Arc<Snapshot>, entry: &Entry) -> Body {
    Body::Skipped(match entry.kind {
        EntryKind::Text => return Body::Stored(snapshot.clone()),
        EntryKind::Binary => Skip::binary(&entry.path, None),
        EntryKind::Symlink => Skip::Opaque(Reason::Symlink),
        EntryKind::Submodule => Skip::Opaque(Reason::Submodule),
        EntryKind::Unavailable => Skip::unreadable("GitHub has not given the file yet"),
        EntryKind::Lfs => Skip::lfs(),
        EntryKind::TooLarge if seems_media(entry) => Skip::binary(&entry.path, None),
        EntryKind::TooLarge => Skip::too_large(),
        EntryKind::Withheld => Skip::withheld(),
    })
}

async fn of_pull_request(services: &Services, cx: &RequestContext, link: &str, mut picker: Picker) -> Result<Input> {
    let changed = changed_files(services, cx, link, |path| picker.wants(&[path])).await?;
    let is_for_skill = picker.is_for_skill;
    let fetched = |path: &str, blob| {
        Body::Skipped(match blob {
            _ if is_secret_path(path) => Skip::withheld(),
            Ok(Blob { bytes: Some(bytes), .. }) => return Body::Bytes(bytes),
            Ok(_) if has_media_name(path) && !is_for_skill => Skip::binary(path, None),
            Ok(Blob { sha, size, .. }) if has_media_name(path) => return Body::Unfetched { sha, size },
            Ok(blob) if blob.size > services.github.blobs.max_file_bytes() => Skip::too_large(),
            Ok(_) if has_binary_name(path) => Skip::binary(path, None),
            // Git takes UTF-16 for binary too.
            Ok(Blob { sha, size, .. }) => return Body::Unfetched { sha, size },
            Err(error) => Skip::Failed(error),
        })
    };
    let mut before = before(services, cx, &changed, &picker).await;
    let files = changed.files.into_iter().map(|HeadFile { path, blob, .. }| (fetched(&path, blob), path));
    let kind = |mode| if mode == SUBMODULE_MODE { Reason::Submodule } else { Reason::Symlink };
    let links = changed.links.into_iter().map(|(path, mode)| (Body::Skipped(Skip::Opaque(kind(mode))), path));
    for (body, path) in files.chain(links) {
        let mut file = File::new(&path, body);
        file.before = before.remove(&path);
        picker.offer(file, &[&path])?;
    }

    let (repo, commit) = (changed.repo, changed.head_sha);
    let beside: Vec<_> = picker.missing_context().into_iter().chain(picker.possible_skills()).collect();
    let wanted = beside.iter().map(|path| Wanted { repo: &repo, path, name: BlobName::AtCommit(&commit), size: None });
    for (path, blob) in beside.iter().zip(services.github.blobs.all(cx, &wanted.collect::<Vec<_>>()).await) {
        if !blob.as_ref().is_err_and(|error| error.code == Code::NotFound) {
            picker.offer_beside(&File::new(path, fetched(path, blob)), &[path]);
        }
    }
    let gaps = changed.gap.map(|report| report.gaps).unwrap_or_default();
    pick(services, cx, picker, Some(Origin::GitHub { repo, commit }), gaps, |_| Ok(())).await
}

/// What the files were at the merge base, by their paths at the head. Where that is missing, every line counts as changed,
/// so it is fetched only for a file that has a grammar and has kept its language. One that comes from where `paths`
/// does not look is new to the scan.
async fn before(
    services: &Services,
    cx: &RequestContext,
    changed: &ChangedFiles,
    picker: &Picker,
) -> HashMap<String, Bytes> {
    let (mut paths, mut wanted, mut bytes) = (Vec::new(), Vec::new(), 0);
    for HeadFile { path, base, .. } in &changed.files {
        let Some((old_path, old)) = base else { continue };
        let is_comparable = old.is_file() && is_parsed(path) && Language::of_path(old_path) == Language::of_path(path);
        if is_comparable && picker.wants(&[old_path]) && bytes + old.size <= MAX_BASE_BYTES {
            bytes += old.size;
            paths.push(path.clone());
            wanted.push(Wanted { repo: &changed.repo, path, name: BlobName::Sha(&old.oid), size: Some(old.size) });
        }
    }
    let blobs = services.github.blobs.all(&cx.portion(Portion::FirstTry).impatient(), &wanted).await;
    paths.into_iter().zip(blobs).filter_map(|(path, blob)| Some((path, blob.ok()?.bytes?))).collect()
}
