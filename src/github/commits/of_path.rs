//! The commits that touched a path, or that last wrote each line of a file.

use serde::{Deserialize, Serialize};

use super::{Commit, Commits, RestCommit};
use crate::github::link::{Target, valid_ref};
use crate::github::repository::{Readable, Repository, Revision};
use crate::github::transport::{Batch, Nodes, Request};
use crate::report::{Error, Gap, Reason, Result};
use crate::runtime::RequestContext;

const COMMIT: &str = "{ sha: oid date: committedDate message }";
pub(super) const RANGES: &str =
    "ranges { first: startingLine last: endingLine commit { sha: oid date: committedDate message } }";

#[derive(Clone, Copy)]
pub struct Depth {
    pub by_line: bool,
    /// How many of the path's commits are wanted, up to 100.
    pub count: usize,
}

pub struct PathHistory {
    pub revision: Revision,
    /// Those of the path, newest first, unless there is a `blame`.
    pub commits: Vec<Commit>,
    pub blame: Option<Vec<Blamed>>,
    /// With a blame, the file's text, unless it is too long or is not UTF-8.
    pub text: Option<String>,
    /// Why GraphQL, which alone knows of lines and pull requests, gave nothing.
    pub by_rest: Option<Gap>,
}

/// Lines that one commit wrote. They count from 1, and both ends are included.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Blamed {
    pub first: u32,
    pub last: u32,
    pub commit: Commit,
}

#[derive(Serialize, Deserialize)]
struct InRepository {
    object: Option<Object>,
}

/// A commit, or a tag with its `target`.
#[derive(Serialize, Deserialize)]
struct Object {
    oid: Option<String>,
    target: Option<Box<Object>>,
    history: Option<Nodes<Commit>>,
    blame: Option<Blame>,
    file: Option<Entry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Blame {
    pub ranges: Vec<Blamed>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    mode: u32,
    object: Option<Text>,
}

#[derive(Serialize, Deserialize)]
struct Text {
    size: Option<usize>,
    text: Option<String>,
}

impl Commits {
    /// `path` stands in for the one that the target names. With a token, one call finds the commit, proves the right to
    /// its code and reads its history.
    pub async fn of_path(
        &self,
        cx: &RequestContext,
        repo: &Repository,
        target: &Target,
        path: Option<&str>,
        depth: Depth,
    ) -> Result<PathHistory> {
        let graphql = |cx| async move {
            for (git_ref, linked) in target.readings().iter().filter(|(git_ref, _)| valid_ref(git_ref).is_some()) {
                if let Some(found) = self.query(&cx, repo, git_ref, path.unwrap_or(linked), depth).await? {
                    return Ok(found);
                }
            }
            // REST tells what is wrong with a ref, and finds the commit that an issue's number stands for.
            let Revision { commit, path: linked, .. } = self.repos.resolve(&cx, repo, target).await?;
            let found = self.query(&cx, repo, &commit, path.unwrap_or(&linked), depth).await?;
            found.ok_or_else(|| Error::upstream("GitHub gave no history of that path"))
        };
        let rest = |failure: Option<Error>| async move {
            let mut revision = self.repos.resolve(cx, repo, target).await?;
            revision.path = path.map_or(revision.path, Into::into);
            let request = Request::under(repo, ["commits"]).query("sha", &revision.commit);
            let request = if revision.path.is_empty() { request } else { request.query("path", &revision.path) };
            let request = request.query("per_page", depth.count).immutable(&revision.repo);
            let commits = self.transport.json::<Vec<RestCommit>>(cx, request).await?.into_iter().map(Commit::from);
            let why = failure.map_or(Gap::new(Reason::NoToken, "there is no GitHub token"), |it| Gap::from(&it));
            Ok(PathHistory { revision, commits: commits.collect(), blame: None, text: None, by_rest: Some(why) })
        };
        self.transport.graphql_or_rest(cx, graphql, rest).await
    }

    /// `None` if the ref names no commit, or there is no file to blame.
    async fn query(
        &self,
        cx: &RequestContext,
        repo: &Repository,
        git_ref: &str,
        path: &str,
        Depth { by_line, count }: Depth,
    ) -> Result<Option<PathHistory>> {
        let fields = match (by_line, path) {
            (true, _) => format!(
                "file(path: $p0) {{ mode object {{ ... on Blob {{ size: byteSize text }} }} }}
                 blame(path: $p0) {{ {RANGES} }}"
            ),
            (false, "") => format!("history(first: {count}) {{ nodes {COMMIT} }}"),
            (false, _) => format!("history(first: {count}, path: $p0) {{ nodes {COMMIT} }}"),
        };
        let mut batch = Batch::new("History", 'h', &format!("fragment Past on Commit {{ oid {fields} }}"));
        if fields.contains("$p0") {
            batch.variable('p', "String", path);
        }
        let git_ref = batch.variable('e', "String", git_ref);
        let object = format!("object(expression: {git_ref}) {{ ...Past ... on Tag {{ target {{ ...Past }} }} }}");
        batch.repository(&repo.full_name, &object);
        let found = batch.ask_one::<InRepository>(&self.transport, cx, repo.visibility()).await?;
        let object = found.and_then(|found| found.object);
        let object = object.map(|mut object| object.target.take().map_or(object, |target| *target));
        let Some(Object { oid: Some(commit), history, blame, file, .. }) = object else { return Ok(None) };
        let blob = file.filter(|entry| entry.mode >> 12 == 0o10).and_then(|entry| entry.object);
        Ok(Some(PathHistory {
            revision: Revision { repo: Readable::proved(repo.clone()), commit, path: path.into() },
            commits: history.map_or_else(Vec::new, |history| history.nodes),
            blame: blame.map(|blame| blame.ranges),
            text: blob.and_then(|Text { size, text }| text.filter(|text| Some(text.len()) == size)),
            by_rest: None,
        }))
    }
}
