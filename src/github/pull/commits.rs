//! A pull request's commits.

use std::collections::HashSet;
use std::convert::identity;

use futures::StreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::calls::{Calls, PagedList};
use super::model::{Commit, CommitStats, Section};
use crate::github::transport::{Request, few_at_once};
use crate::report::{Gap, Reason};
use crate::runtime::RequestContext;
use crate::text::{Marks, Masked};

/// GitHub lists no more commits, and no more files of one commit.
const MAX_COMMITS: usize = 250;
const MAX_FILES: usize = 300;
/// Without a token there are sixty calls an hour.
const MAX_ANONYMOUS_DETAILS: usize = 5;

/// REST has the id beside `commit`, and GraphQL inside it.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListedCommit {
    sha: Option<String>,
    commit: GitCommit,
    #[serde(default)]
    parents: Vec<Named>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Named {
    pub sha: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct GitCommit {
    oid: Option<String>,
    message: String,
    author: Option<Signature>,
    additions: Option<u64>,
    deletions: Option<u64>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Signature {
    name: Option<String>,
    date: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Details {
    stats: Option<CommitStats>,
    #[serde(default)]
    files: Vec<Touched>,
}

#[derive(Serialize, Deserialize)]
struct Touched {
    filename: String,
}

/// Oldest first. The `first` came with the pull request.
pub async fn read(cx: &RequestContext, calls: &Calls, first: &[ListedCommit], count: usize) -> Section<Vec<Commit>> {
    let (mut listed, gap) = if first.len() == count { (Vec::new(), None) } else { list(cx, calls, count).await };
    if listed.is_empty() {
        listed = first.to_vec();
    }
    for commit in &mut listed {
        if let Some(richer) = first.iter().find(|known| known.commit.oid.is_some() && known.commit.oid == commit.sha) {
            *commit = richer.clone();
        }
    }
    let bytes = listed.iter().map(|listed| listed.commit.message.len()).sum();
    let commits = calls.transport.compute(cx, bytes, || listed.into_iter().map(Commit::from).collect()).await;
    commits.map_or_else(|error| Section::failed(&error), |commits| Section::fetched(commits, gap))
}

async fn list(cx: &RequestContext, calls: &Calls, count: usize) -> (Vec<ListedCommit>, Option<Gap>) {
    let listing =
        PagedList { request: calls.at_head("commits"), noun: "commits", total: Some(count), most: MAX_COMMITS };
    calls.pages(cx, listing, identity::<Vec<ListedCommit>>).await
}

/// The one commit outside the pull request that its commits stand on. There are several once the base is merged into it.
pub async fn merge_base(cx: &RequestContext, calls: &Calls, count: usize) -> Option<String> {
    let (listed, None) = list(cx, calls, count).await else { return None };
    let own: HashSet<_> = listed.iter().filter_map(|commit| commit.sha.as_ref()).collect();
    let parents = listed.iter().flat_map(|commit| &commit.parents).map(|parent| &parent.sha);
    let outside: HashSet<_> = parents.filter(|sha| !own.contains(sha)).collect();
    let is_certain = outside.len() == 1 && own.len() == count && own.contains(&calls.head_sha);
    outside.into_iter().next().filter(|_| is_certain).cloned()
}

/// It costs a call for each commit, once.
pub async fn add_files(cx: &RequestContext, calls: &Calls, mut commits: Section<Vec<Commit>>) -> Section<Vec<Commit>> {
    let (transport, repo) = match calls.readable(cx).await {
        Ok(repo) => (&calls.transport, repo),
        Err(error) => return commits.with([Gap::from(&error)]),
    };
    let most = transport.by_quota(cx, MAX_COMMITS, MAX_ANONYMOUS_DETAILS);
    let request = |commit: &Commit| Request::under(&repo, ["commits", &commit.sha]).immutable(&repo);
    let calls = commits.value.iter().take(most).map(|it| transport.json::<Details>(cx, request(it)));
    let found: Vec<_> = few_at_once(calls).collect().await;
    let capped = || Gap::new(Reason::NoToken, format!("without a GitHub token only {most} commits get `files`"));
    let (capped, mut failure) = ((found.len() < commits.value.len()).then(capped), None);
    for (commit, details) in commits.value.iter_mut().zip(found) {
        match details {
            Ok(Details { stats, files }) => {
                commit.marks.truncated = files.len() >= MAX_FILES;
                commit.stats = stats.or(commit.stats);
                commit.files = Some(files.into_iter().map(|file| file.filename).collect());
            }
            Err(error) => failure = Some(Gap::from(&error)),
        }
    }
    commits.with(failure.into_iter().chain(capped))
}

impl From<ListedCommit> for Commit {
    fn from(ListedCommit { sha, commit, .. }: ListedCommit) -> Self {
        let author = commit.author.unwrap_or_default();
        let stats = |(additions, deletions)| CommitStats { additions, deletions, total: additions + deletions };
        let message = Masked::new(commit.message);
        Self {
            marks: Marks::of([&message]),
            sha: sha.or(commit.oid).unwrap_or_default(),
            message,
            author: author.name.map(Masked::new),
            // GraphQL gives it in the author's time zone.
            date: author.date.and_then(|date| Some(date.parse::<Timestamp>().ok()?.to_string())),
            stats: commit.additions.zip(commit.deletions).map(stats),
            files: None,
        }
    }
}
