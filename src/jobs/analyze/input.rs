//! The files that a request names, listed behind the caller's access check.

use std::collections::HashSet;
use std::sync::Arc;

use super::context::Context;
use super::file::{Body, File, Skip, has_media_name};
use super::picker::{Picker, plain};
use super::request::InlineFile;
use super::{PullRequest, Request, binaries, folder, pull_request};
use crate::catalog::{Origin, Reference};
use crate::jobs::Services;
use crate::jobs::read::wanted_thread;
use crate::report::{Error, Gap, Reason, Result, within};
use crate::runtime::RequestContext;
use crate::snapshot::walk::{Found, Walker};
use crate::snapshot::{Entry, EntryKind, Snapshot};

const MAX_PATH_BYTES: usize = 1024;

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
    let (named, number) = match (request.files.take(), &request.repo, &request.pull_request) {
        (Some(files), None, None) => {
            return pick(services, cx, picker, None, Vec::new(), |picker| list_inline(files, picker)).await;
        }
        (None, Some(repo), None) => return of_repo(services, cx, repo, picker).await,
        (None, None, Some(PullRequest::Text(link) | PullRequest::Linked { url: link })) => (link, None),
        (None, None, Some(PullRequest::Named { repo, number }))
        | (None, Some(repo), Some(PullRequest::Number(number))) => (repo, Some(*number)),
        (None, None, Some(PullRequest::Number(_))) => {
            return Err(Error::invalid("a `pull_request` number needs `repo`"));
        }
        _ => return Err(Error::invalid("give exactly one of `files`, `repo` and `pull_request`")),
    };
    let pull = wanted_thread(&services.catalog, "pull request", [named], number)?;
    let (picker, origin, gaps) = pull_request::list(services, cx, pull, picker).await?;
    pick(services, cx, picker, Some(origin), gaps, |_| Ok(())).await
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
    if matches!(&reference, Reference::GitHub(link) if link.target.number().is_some()) {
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
