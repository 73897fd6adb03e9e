//! Which files a pull request changes, and what git holds for each at the merge base and at the head.

use std::collections::HashMap;
use std::convert::identity;
use std::time::Duration;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::calls::{Calls, PagedList};
use super::commits::{self, Named};
use crate::github::repository::Readable;
use crate::github::transport::{Batch, Request, Transport, few_at_once};
use crate::github::trees::Trees;
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::role::Attributes;

/// Where GitHub's two lists of files stop.
const MAX_COMPARED: usize = 300;
const MAX_LISTED: usize = 3000;
/// Both versions of 150 files, and a `.gitattributes` for some of their folders.
const PATHS_A_QUERY: usize = 350;

pub struct Comparison {
    pub merge_base: Option<String>,
    pub files: Vec<ListedFile>,
    /// Why the files may not be all, or the merge base is not known.
    pub gaps: Vec<Gap>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ListedFile {
    pub filename: String,
    pub previous_filename: Option<String>,
    pub status: String,
    pub additions: usize,
    pub deletions: usize,
    /// Hunks with three lines of context. Absent for a binary file and for a very large change.
    pub patch: Option<String>,
    contents_url: Option<String>,
}

/// A tree's entry.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Located {
    pub mode: u32,
    pub oid: String,
    pub size: u64,
    object: Option<Object>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object {
    is_binary: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Compared {
    merge_base_commit: Named,
    #[serde(default)]
    files: Vec<ListedFile>,
}

/// Neither the repository nor a commit may be null: such a reply must fail, or it would be kept for good.
#[derive(Serialize, Deserialize)]
struct Entries {
    r0: HashMap<String, HashMap<String, Option<Located>>>,
}

impl ListedFile {
    /// For a change that GitHub has not listed, so that its lines are not counted. One side at least has a path.
    pub fn between([old, new]: [Option<&str>; 2]) -> Self {
        let status = match (old, new) {
            (None, _) => "added",
            (_, None) => "removed",
            _ if old != new => "renamed",
            _ => "modified",
        };
        Self {
            filename: new.or(old).unwrap_or_default().into(),
            previous_filename: old.filter(|_| status == "renamed").map(Into::into),
            status: status.into(),
            additions: 0,
            deletions: 0,
            patch: None,
            contents_url: None,
        }
    }

    /// Its path at the merge base and at the head, where it has one.
    pub fn paths(&self) -> [Option<&str>; 2] {
        let old = self.previous_filename.as_deref().unwrap_or(&self.filename);
        [(self.status != "added").then_some(old), (self.status != "removed").then_some(&self.filename)]
    }
}

impl Located {
    pub fn new(mode: u32, oid: String, size: u64, is_binary: Option<bool>) -> Self {
        Self { mode, oid, size, object: Some(Object { is_binary, text: None }) }
    }

    /// As opposed to a symbolic link or a submodule.
    pub fn is_file(&self) -> bool {
        self.mode >> 12 == 0o10
    }

    /// Not known without a token.
    pub fn is_binary(&self) -> Option<bool> {
        self.object.as_ref()?.is_binary
    }

    /// Only of a `.gitattributes`, and only with a token.
    pub fn text(&self) -> Option<&str> {
        self.object.as_ref()?.text.as_deref()
    }
}

/// A comparison of two commits cannot change under us, so the pull request's own list is read only past its cap, or if
/// GitHub cannot make it. `changed_files` can be 0 for a large change.
pub async fn compare(cx: &RequestContext, calls: &Calls, changed_files: usize, commits: usize) -> Result<Comparison> {
    let compared = match compare_commits(&cx.portion(Portion::FirstTry), calls).await {
        Ok(Compared { merge_base_commit, files }) if files.len().max(changed_files) < MAX_COMPARED => {
            return Ok(Comparison { merge_base: Some(merge_base_commit.sha), files, gaps: Vec::new() });
        }
        Err(error) if matches!(error.code, Code::Unauthorized | Code::Overloaded) => return Err(error),
        compared => compared.ok(),
    };
    let (mut files, mut gap) = list(cx, calls, changed_files).await;
    let merge_base = match compared {
        Some(compared) => {
            if files.len() < compared.files.len() {
                files = compared.files;
                gap.get_or_insert_with(|| Gap::new(Reason::ListCapped, "GitHub's list of files stops short"));
            }
            Some(compared.merge_base_commit.sha)
        }
        None => commits::merge_base(cx, calls, commits).await,
    };
    // The caller's request was sound, whatever GitHub made of Sluice's.
    if let Some(gap) = gap.as_mut().filter(|gap| gap.reason == Code::InvalidRequest.into()) {
        gap.reason = Code::UpstreamError.into();
    }
    if files.is_empty()
        && let Some(Gap { reason: Reason::Failed(code), detail, retry_after_secs, .. }) = gap
    {
        return Err(Error { retry_after: retry_after_secs.map(Duration::from_secs), ..Error::new(code, detail) });
    }
    let unknown =
        || Gap::new(Reason::Incomplete, "GitHub could not compare the commits, so the merge base is not known");
    let gaps = gap.into_iter().chain(merge_base.is_none().then(unknown)).collect();
    Ok(Comparison { merge_base, files, gaps })
}

async fn compare_commits(cx: &RequestContext, calls: &Calls) -> Result<Compared> {
    let repo = &calls.readable(cx).await?;
    let request = Request::under(repo, ["compare", &format!("{}...{}", calls.base_sha, calls.head_sha)]);
    calls.transport.json(cx, request.query("per_page", 1).immutable(repo)).await
}

async fn list(cx: &RequestContext, calls: &Calls, changed_files: usize) -> (Vec<ListedFile>, Option<Gap>) {
    let total = Some(changed_files).filter(|count| *count > MAX_COMPARED);
    let listing = PagedList { request: calls.at_head("files"), noun: "files", total, most: MAX_LISTED };
    let (files, gap) = calls.pages(cx, listing, identity::<Vec<ListedFile>>).await;
    let mut links = files.iter().filter(|file| file.status != "removed").filter_map(|file| file.contents_url.as_ref());
    if links.next_back().is_some_and(|link| !link.ends_with(&calls.head_sha)) {
        let moved = Gap::new(Code::Conflict, "the pull request was pushed to while its files were listed; ask again");
        return (Vec::new(), Some(moved));
    }
    let short = || Gap::new(Reason::ListCapped, format!("GitHub lists only {} of {changed_files} files", files.len()));
    let gap = gap.or_else(|| (files.len() < changed_files).then(short));
    (files, gap)
}

/// For each `(commit, path)`, what is there. `None` if nothing is, or GitHub's listing stops short of it.
pub async fn locate(cx: &RequestContext, calls: &Calls, places: &[(&str, &str)]) -> Result<Vec<Option<Located>>> {
    let (transport, repo) = (&calls.transport, &calls.readable(cx).await?);
    let graphql = |cx| async move {
        few_at_once(places.chunks(PATHS_A_QUERY).map(|places| query_entries(&cx, transport, repo, places)))
            .try_concat()
            .await
    };
    transport.graphql_or_rest(cx, graphql, |_| list_entries(cx, transport, repo, places)).await
}

async fn list_entries(
    cx: &RequestContext,
    transport: &Transport,
    repo: &Readable,
    places: &[(&str, &str)],
) -> Result<Vec<Option<Located>>> {
    let mut trees = HashMap::<&str, HashMap<_, _>>::new();
    for (commit, _) in places {
        if !trees.contains_key(commit) {
            let entries = Trees::new(transport).list(cx, repo, commit, "", true).await?.entries.into_iter();
            trees.insert(commit, entries.map(|entry| (entry.path, (entry.mode, entry.sha, entry.size))).collect());
        }
    }
    let find = |(commit, path): &(&str, &str)| {
        let (mode, oid, size) = trees[commit].get(*path)?;
        Some(Located::new(u32::from_str_radix(mode, 8).ok()?, oid.clone(), size.unwrap_or(0), None))
    };
    Ok(places.iter().map(find).collect())
}

async fn query_entries(
    cx: &RequestContext,
    transport: &Transport,
    repo: &Readable,
    places: &[(&str, &str)],
) -> Result<Vec<Option<Located>>> {
    let fragment = "fragment Entry on TreeEntry { mode oid size object { ... on Blob { isBinary } } }";
    let (mut batch, mut fields) = (Batch::new("Entries", 'r', fragment), String::new());
    for places in places.chunk_by(|a, b| a.0 == b.0) {
        let commit = batch.variable('c', "GitObjectID", places[0].0);
        fields += &format!("{}: object(oid: {commit}) {{ ... on Commit {{ ", &commit[1..]);
        for (_, path) in places {
            let text = if Attributes::is_file(path) { "object { ... on Blob { text } }" } else { "" };
            let path = batch.variable('p', "String", *path);
            fields += &format!("{}: file(path: {path}) {{ ...Entry {text} }} ", &path[1..]);
        }
        fields += "} } ";
    }
    batch.repository(&repo.full_name, &fields);
    let visibility = repo.visibility();
    let answer = transport.graphql(cx, batch.request().immutable(repo), move |_: &Entries| visibility).await?;
    if let Some(error) = answer.errors.iter().find(|error| !error.is_not_found()) {
        return Err(error.to_error());
    }
    let mut found: HashMap<_, _> = answer.data.r0.into_values().flatten().collect();
    Ok((0..places.len()).map(|p| found.remove(&format!("p{p}")).flatten()).collect())
}
