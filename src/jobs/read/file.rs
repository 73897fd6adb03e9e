//! One file, from a snapshot if one is held, and otherwise by itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{clean_path, missing_path, repo_or_url, tree, wanted_lines};
use crate::catalog::Origin;
use crate::github::{BlobName, Readable, Wanted};
use crate::jobs::{Job, Services};
use crate::report::{Code, Error, Report, Result};
use crate::runtime::{RequestContext, Usage};
use crate::snapshot::{EntryKind, FileText, Snapshot, may_be_utf16};
use crate::text::content::{Content, classify, is_secret_path};
use crate::text::{Masked, decode};

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = FileRequest, examples(json!({"repo": "pallets/flask", "path": "src/flask/app.py", "end_line": 40})))]
pub struct Request {
    pub repo: Option<String>,
    pub path: Option<String>,
    /// A GitHub link to the file, in place of `repo` and `path`. Its line anchor counts.
    pub url: Option<String>,
    #[schema(minimum = 1)]
    pub start_line: Option<u32>,
    /// Inclusive. Past the end of the file, it is the last line.
    #[schema(minimum = 1)]
    pub end_line: Option<u32>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = FileReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub commit: Option<String>,
    pub path: String,
    pub url: Option<String>,
    #[serde(flatten)]
    pub file: File,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct File {
    pub kind: Kind,
    /// The text as it was written, or a symlink's target. Null for the other kinds.
    #[schema(value_type = Option<String>)]
    pub content: Option<Masked>,
    /// In bytes; for `lfs`, of the real object.
    pub size: Option<u64>,
    /// Where a symlink points, or the commit that a submodule is pinned to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub target: Option<Masked>,
    pub start_line: Option<u32>,
    pub end_line: Option<u32>,
    pub total_lines: Option<u32>,
    pub lossy: bool,
    pub redacted: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = FileKind)]
pub enum Kind {
    Text,
    Binary,
    Symlink,
    Submodule,
    Lfs,
    Directory,
    TooLarge,
    Withheld,
}

impl Job for Request {
    const NAME: &'static str = "file";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let reference = services.catalog.parse(repo_or_url(&self.repo, &self.url)?)?;
        let lines = wanted_lines(self.start_line, self.end_line, &reference)?;
        let asked_path = self.path.as_deref().map(clean_path).transpose()?;
        let (located, held) = services.catalog.open_if_held(cx, &reference).await?;
        let path = match asked_path {
            Some(path) => path,
            None if located.path.is_empty() => return Err(Error::invalid("give `path`, or a `url` that names a file")),
            None => clean_path(&located.path)?,
        };
        let origin = &located.origin;
        let file = read(services, cx, origin, held, &path, lines.unwrap_or((1, u32::MAX))).await?;
        let file = file.ok_or_else(|| missing_path(&origin.name(), &path))?;
        Ok(Reply {
            url: origin.url(&path, lines.and(file.start_line.zip(file.end_line))),
            repo: origin.name(),
            commit: origin.commit(),
            report: Report::OK.with(located.stale),
            path,
            file,
            usage: cx.usage(),
        })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

async fn read(
    services: &Services,
    cx: &RequestContext,
    origin: &Origin,
    held: Option<Arc<Snapshot>>,
    path: &str,
    lines: (u32, u32),
) -> Result<Option<File>> {
    let knows = |snapshot: &Arc<Snapshot>| {
        snapshot.is_listed() && snapshot.entry(path).is_none_or(|entry| entry.kind != EntryKind::Unavailable)
    };
    match (held.filter(knows), origin) {
        (Some(snapshot), _) => {
            let path = path.to_owned();
            let read = move || from_snapshot(&snapshot, &path)?.map(|file| file.with_lines(lines)).transpose();
            services.cpu.run(cx, read).await?
        }
        (None, Origin::GitHub { repo, commit }) => from_github(services, cx, repo, commit, path, lines).await,
        (None, Origin::Local(_)) => Ok(None),
    }
}

fn from_snapshot(snapshot: &Snapshot, path: &str) -> Result<Option<File>> {
    let Some(entry) = snapshot.entry(path) else {
        let is_folder = path.is_empty() || !snapshot.under(&format!("{path}/")).is_empty();
        return Ok(is_folder.then(|| File::new(Kind::Directory, None)));
    };
    let size = Some(entry.size);
    Ok(match entry.kind {
        EntryKind::Text => snapshot.text(path)?.map(|text| File::text(text, size)),
        EntryKind::Symlink => snapshot.text(path)?.map(|target| File::symlink(target.text)),
        EntryKind::Binary => Some(File::new(Kind::Binary, size)),
        EntryKind::Submodule => entry.object.as_ref().map(|commit| File::submodule(&commit.sha)),
        EntryKind::Lfs => Some(File::new(Kind::Lfs, size)),
        EntryKind::TooLarge => Some(File::new(Kind::TooLarge, size)),
        EntryKind::Withheld => Some(File::new(Kind::Withheld, None)),
        EntryKind::Unavailable => None,
    })
}

/// By its folder's listing and its blob. The contents API would follow a symlink without saying so.
async fn from_github(
    services: &Services,
    cx: &RequestContext,
    repo: &Readable,
    commit: &str,
    path: &str,
    lines: (u32, u32),
) -> Result<Option<File>> {
    if path.is_empty() {
        return Ok(Some(File::new(Kind::Directory, None)));
    }
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let listing = match services.github.trees.list(cx, repo, commit, folder, false).await {
        Err(error) if error.code == Code::NotFound => return Ok(None),
        listing => listing?,
    };
    let Some(entry) = listing.entries.into_iter().find(|entry| entry.path == name) else {
        let cut = || Error::new(Code::TooLarge, format!("GitHub lists only a part of `{folder}/`, and not `{name}`"));
        return if listing.truncated { Err(cut()) } else { Ok(None) };
    };
    let is_symlink = match tree::Kind::of_mode(&entry.mode) {
        tree::Kind::Directory => return Ok(Some(File::new(Kind::Directory, None))),
        tree::Kind::Submodule => return Ok(Some(File::submodule(&entry.sha))),
        _ if is_secret_path(path) => return Ok(Some(File::new(Kind::Withheld, None))),
        kind => kind == tree::Kind::Symlink,
    };
    let blobs = &services.github.blobs;
    let wanted = Wanted { repo, path, name: BlobName::Sha(&entry.sha), size: entry.size };
    let mut blob = blobs.get(cx, wanted).await?;
    let is_too_large = blob.size > blobs.max_file_bytes();
    if blob.bytes.is_none() && !is_too_large && may_be_utf16(path, blob.size) {
        blob = blobs.whole(cx, wanted).await?;
    }
    let (path, size) = (path.to_owned(), Some(blob.size));
    Ok(Some(match blob.bytes {
        Some(bytes) if is_symlink => File::symlink(Masked::new(decode(&bytes).text)),
        Some(bytes) => services.cpu.run(cx, move || File::of_bytes(&path, &bytes).with_lines(lines)).await??,
        None if is_too_large => File::new(Kind::TooLarge, size),
        None => File::new(Kind::Binary, size),
    }))
}

impl File {
    fn new(kind: Kind, size: Option<u64>) -> Self {
        let (start_line, end_line, total_lines) = (None, None, None);
        Self {
            kind,
            content: None,
            size,
            target: None,
            start_line,
            end_line,
            total_lines,
            lossy: false,
            redacted: false,
        }
    }

    fn text(FileText { text, lossy }: FileText, size: Option<u64>) -> Self {
        Self { content: Some(text), lossy, ..Self::new(Kind::Text, size) }
    }

    fn symlink(target: Masked) -> Self {
        let redacted = target.is_redacted();
        Self { content: Some(target.clone()), target: Some(target), redacted, ..Self::new(Kind::Symlink, None) }
    }

    fn submodule(commit: &str) -> Self {
        Self { target: Some(Masked::new(commit)), ..Self::new(Kind::Submodule, None) }
    }

    fn of_bytes(path: &str, bytes: &[u8]) -> Self {
        let size = Some(bytes.len() as u64);
        match classify(path, bytes) {
            Content::Text(it) => Self::text(FileText { text: Masked::new(it.text), lossy: it.lossy }, size),
            Content::Binary => Self::new(Kind::Binary, size),
            Content::Lfs { size } => Self::new(Kind::Lfs, Some(size)),
            Content::Withheld => Self::new(Kind::Withheld, None),
        }
    }

    fn with_lines(mut self, (start, end): (u32, u32)) -> Result<Self> {
        let Some(text) = self.content.as_mut().filter(|_| self.kind == Kind::Text) else { return Ok(self) };
        let total = text.split_inclusive('\n').count() as u32;
        if start > total.max(1) {
            return Err(Error::invalid(format!("`start_line` is {start}, but the file has {total} lines")));
        }
        let [from, to] =
            [start - 1, end].map(|lines| text.split_inclusive('\n').take(lines as usize).map(str::len).sum());
        *text = text.slice(from..to);
        self.redacted = text.is_redacted();
        self.total_lines = Some(total);
        (self.start_line, self.end_line) = (total > 0).then_some((start, end.min(total))).unzip();
        Ok(self)
    }
}
