//! The files that a pull request leaves behind, for jobs that read code and not diffs.

use super::request::target;
use super::texts::locate;
use crate::github::pull::Located;
use crate::github::{Blob, BlobName, Readable, Wanted};
use crate::jobs::Services;
use crate::jobs::changes::texts::MAX_BYTES;
use crate::report::{Code, Error, Report, Result};
use crate::runtime::RequestContext;
use crate::text::content::is_secret_path;

pub struct ChangedFiles {
    pub repo: Readable,
    pub head_sha: String,
    pub files: Vec<HeadFile>,
    /// The path and mode of each symlink and submodule that is added or changed.
    pub links: Vec<(String, u32)>,
    /// Why the files may not be all.
    pub gap: Option<Report>,
}

pub struct HeadFile {
    pub path: String,
    /// As it is in git, not yet classified or masked. A file with a secret's name is not fetched, and has no bytes.
    pub blob: Result<Blob>,
    /// Its path and its tree's entry at the merge base, unless it is new.
    pub base: Option<(String, Located)>,
}

/// Each ordinary file that is added or changed and that `wanted` accepts. `link` is a GitHub link or `owner/name#12`.
pub async fn changed_files(
    services: &Services,
    cx: &RequestContext,
    link: &str,
    wanted: impl Fn(&str) -> bool,
) -> Result<ChangedFiles> {
    let github = &services.github;
    let (name, number) = target(github, None, Some(link), None)?;
    let pull = github.pulls.get(cx, &github.repos.get(cx, &name).await?, number, false).await?;
    let repo = pull.readable(cx).await?;
    let mut comparison = pull.files(cx).await?;
    comparison.files.retain(|file| file.paths()[1].is_some_and(&wanted));
    let (sides, _) = locate(cx, &pull, comparison.merge_base.as_deref(), &comparison.files, &[]).await?;

    let (mut files, mut fetches, mut bytes) = (Vec::new(), Vec::new(), 0);
    let mut links = Vec::new();
    for (listed, [base, head]) in comparison.files.iter().zip(&sides) {
        let (path, unlisted) = (&listed.filename, || Error::upstream("GitHub's tree does not list the file"));
        if let Some(head) = head.as_ref().filter(|head| !head.is_file()) {
            links.push((path.clone(), head.mode));
            continue;
        }
        if let Some(head) =
            head.as_ref().filter(|head| head.size <= github.blobs.max_file_bytes() && !is_secret_path(path))
        {
            bytes += head.size;
            fetches.push((
                files.len(),
                Wanted { repo: &repo, path, name: BlobName::Sha(&head.oid), size: Some(head.size) },
            ));
        }
        let blob =
            head.as_ref().map(|head| Blob { sha: head.oid.clone(), size: head.size, bytes: None }).ok_or_else(unlisted);
        let base = listed.paths()[0].map(String::from).zip(base.clone()).filter(|_| listed.status != "copied");
        files.push(HeadFile { path: path.clone(), blob, base });
    }
    if bytes > MAX_BYTES {
        let detail =
            format!("the pull request's files are over {} MB together; narrow it with `paths`", MAX_BYTES >> 20);
        return Err(Error::new(Code::TooLarge, detail));
    }
    let (places, fetches): (Vec<_>, Vec<_>) = fetches.into_iter().unzip();
    for (at, blob) in places.into_iter().zip(github.blobs.all(cx, &fetches).await) {
        files[at].blob = blob;
    }
    let gap = Some(Report::OK.with(pull.stale).with(comparison.gaps)).filter(|report| !report.is_complete());
    Ok(ChangedFiles { repo, head_sha: pull.metadata.head_sha, files, links, gap })
}
