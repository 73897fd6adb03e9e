//! A folder's listing, to some depth.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{clean_path, missing_path, repo_or_url};
use crate::catalog::Origin;
use crate::github::TreeEntry;
use crate::jobs::{Job, Services};
use crate::report::{Gap, Reason, Report, Result, within};
use crate::runtime::{RequestContext, Usage};
use crate::snapshot::{Entry, EntryKind};

const MAX_ENTRIES: usize = 10_000;
const MAX_DEPTH: usize = 100;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = TreeRequest, examples(json!({"repo": "pallets/flask", "path": "src", "depth": 2})))]
pub struct Request {
    pub repo: Option<String>,
    /// The folder to list; the root by default.
    pub path: Option<String>,
    /// A GitHub link to the folder, in place of `repo` and `path`.
    pub url: Option<String>,
    #[schema(default = 1, minimum = 1, maximum = 100)]
    pub depth: Option<usize>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = TreeReply)]
pub struct Reply {
    #[serde(flatten)]
    pub report: Report,
    pub repo: String,
    pub commit: Option<String>,
    /// In path order.
    pub entries: Vec<TreeItem>,
    pub usage: Usage,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
#[schema(as = TreeEntry)]
pub struct TreeItem {
    /// From the repository's root.
    pub path: String,
    pub kind: Kind,
    pub size: Option<u64>,
    /// The commit that a submodule is pinned to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = TreeEntryKind)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    Submodule,
}

impl Job for Request {
    const NAME: &'static str = "tree";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let depth = within("`depth`", self.depth.unwrap_or(1), 1..=MAX_DEPTH)?;
        let reference = services.catalog.parse(repo_or_url(&self.repo, &self.url)?)?;
        let (located, held) = services.catalog.open_if_held(cx, &reference).await?;
        let (origin, folder) = (&located.origin, clean_path(self.path.as_ref().unwrap_or(&located.path))?);
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let (entries, gap) = match (held.filter(|held| held.is_listed() || located.stale.is_some()), origin) {
            (Some(held), _) if folder.is_empty() || !held.under(&prefix).is_empty() => {
                let unlisted = held.unlisted();
                let list = move || shown(from_snapshot(held.under(&prefix), &prefix, depth), false);
                let (entries, cut) = services.cpu.run(cx, list).await?;
                (entries, cut.or(unlisted))
            }
            (None, Origin::GitHub { repo, commit }) => {
                let listing = services.github.trees.list(cx, repo, commit, &folder, depth > 1).await?;
                let list = move || {
                    let shallow = listing.entries.into_iter().filter(|entry| entry.path.matches('/').count() < depth);
                    shown(shallow.map(|entry| TreeItem::from_git(&prefix, entry)).collect(), listing.truncated)
                };
                services.cpu.run(cx, list).await?
            }
            _ => return Err(missing_path(&origin.name(), &prefix)),
        };
        let (repo, commit) = (origin.name(), origin.commit());
        Ok(Reply { report: Report::OK.with(gap).with(located.stale), repo, commit, entries, usage: cx.usage() })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

impl Kind {
    /// By a mode as git writes it.
    pub(super) fn of_mode(mode: &str) -> Self {
        match mode {
            "040000" => Self::Directory,
            "120000" => Self::Symlink,
            "160000" => Self::Submodule,
            _ => Self::File,
        }
    }
}

impl TreeItem {
    fn from_git(prefix: &str, entry: TreeEntry) -> Self {
        let kind = Kind::of_mode(&entry.mode);
        let target = (kind == Kind::Submodule).then_some(entry.sha);
        Self { path: format!("{prefix}{}", entry.path), kind, size: entry.size, target }
    }
}

fn shown(mut entries: Vec<TreeItem>, is_cut_by_github: bool) -> (Vec<TreeItem>, Option<Gap>) {
    let is_cut = is_cut_by_github || entries.len() > MAX_ENTRIES;
    if entries.len() > MAX_ENTRIES {
        // The levels nearest the top say most about a repository.
        entries.sort_by_cached_key(|entry| entry.path.matches('/').count());
        entries.truncate(MAX_ENTRIES);
    }
    entries.sort_by(|a, b| a.path.cmp(&b.path));
    let advice = "there are too many entries; list a deeper `path` or lower `depth`";
    (entries, is_cut.then(|| Gap::new(Reason::Truncated, advice)))
}

/// A snapshot lists only files, so folders are read off their paths, which are in order.
fn from_snapshot(entries: &[Entry], prefix: &str, depth: usize) -> Vec<TreeItem> {
    let (mut found, mut last) = (Vec::new(), "");
    for entry in entries {
        let ends = entry.path[prefix.len()..].match_indices('/').map(|(end, _)| prefix.len() + end);
        let folders = ends.map(|end| (&entry.path[..end], None));
        let is_new = |(path, _): &(&str, _)| !last.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
        found.extend(folders.chain([(entry.path.as_str(), Some(entry))]).take(depth).filter(is_new));
        last = &entry.path;
    }
    let item = |(path, entry): (&str, Option<&Entry>)| {
        let object = entry.and_then(|entry| entry.object.as_ref());
        // As git lists it, so for Git LFS the size of the pointer.
        let size = object.map(|blob| blob.size).or(entry.map(|entry| entry.size));
        let (kind, size, target) = match entry.map(|entry| entry.kind) {
            None => (Kind::Directory, None, None),
            Some(EntryKind::Submodule) => (Kind::Submodule, None, object.map(|commit| commit.sha.clone())),
            Some(EntryKind::Symlink) => (Kind::Symlink, size, None),
            Some(_) => (Kind::File, size, None),
        };
        TreeItem { path: path.into(), kind, size, target }
    };
    found.into_iter().map(item).collect()
}
