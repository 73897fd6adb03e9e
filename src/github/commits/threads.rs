//! The pull request and the issues behind commits, in one call. Each kind has a permission of its own, so no reply is
//! shared between identities.

use serde::{Deserialize, Serialize};

use super::Commits;
use super::of_path::{Blame, RANGES};
use crate::github::repository::{Home, Readable, Visibility};
use crate::github::thread::{ThreadKind, ThreadName};
use crate::github::transport::{Batch, GraphError, Nodes};
use crate::report::{Gap, Reason, Result};
use crate::runtime::RequestContext;

/// Of one commit.
const MAX_ISSUES: usize = 10;
const FRAGMENTS: &str = "
    fragment Reported on Issue { __typename number title url body repository { nameWithOwner isPrivate } }
    fragment Proposed on PullRequest { __typename number title url body mergedAt repository { nameWithOwner isPrivate } }";

/// How a thread opens. Its text is as it was written, and not yet masked.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Opening {
    #[serde(rename = "__typename")]
    kind: ThreadKind,
    pub number: u64,
    pub title: String,
    pub url: String,
    pub body: Option<String>,
    merged_at: Option<String>,
    repository: Home,
    closes: Option<Nodes<Opening>>,
}

/// Only what the caller may see.
#[derive(Debug, Clone, Default)]
pub struct Behind {
    pub pull_request: Option<Opening>,
    /// Those that the pull request closes, and then those that the message names.
    pub issues: Vec<Opening>,
    /// For the commit at which a path starts: whether the file had another name before. A folder's is not known.
    pub is_rename: Option<bool>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct InRepository {
    is_private: bool,
    commit: Option<Associated>,
    thread: Option<Opening>,
}

#[derive(Serialize, Deserialize)]
struct Associated {
    pulls: Option<Nodes<Opening>>,
    blame: Option<Blame>,
}

impl Opening {
    pub fn repo(&self) -> &str {
        &self.repository.name_with_owner
    }

    fn visibility(&self) -> Visibility {
        let closed = self.closes.iter().flat_map(|closes| &closes.nodes).map(Self::visibility);
        Visibility::of_all(closed.chain([Visibility::of(self.repository.is_private)]))
    }
}

impl InRepository {
    fn openings(&self) -> impl Iterator<Item = &Opening> {
        self.commit.iter().flat_map(|commit| &commit.pulls).flat_map(|pulls| &pulls.nodes).chain(&self.thread)
    }
}

impl Commits {
    /// One for each commit, which comes with the threads that its message names; and why they may not be all.
    /// `started` is a path that no commit before the last of them has touched.
    pub async fn behind(
        &self,
        cx: &RequestContext,
        repo: &Readable,
        commits: &[(&str, Vec<ThreadName>)],
        started: Option<&str>,
    ) -> Result<(Vec<Behind>, Vec<Gap>)> {
        let may_ask = |name: &&ThreadName| cx.caller.may_see(name.repo.as_str(), false);
        let named = |names| Vec::from_iter(<[_]>::iter(names).filter(may_ask).take(MAX_ISSUES + 1));
        let mut batch = Batch::new("Behind", 'b', FRAGMENTS);
        let closes =
            format!("closes: closingIssuesReferences(first: {}) {{ nodes {{ ...Reported }} }}", MAX_ISSUES + 1);
        let pulls = format!("pulls: associatedPullRequests(first: 5) {{ nodes {{ ...Proposed {closes} }} }}");
        for (sha, names) in commits {
            let sha = batch.variable('c', "GitObjectID", *sha);
            let commit = format!("isPrivate commit: object(oid: {sha}) {{ ... on Commit {{ {pulls} }} }}");
            batch.repository(&repo.full_name, &commit);
            for ThreadName { repo, number } in named(names.as_slice()) {
                let thread = batch.thread(*number, "...Reported ...Proposed");
                batch.repository(repo.as_str(), &format!("isPrivate thread: {thread}"));
            }
        }
        // Blame follows renames, so it gives a new file's lines to the commit itself, and a renamed one's to older ones.
        if let Some((path, (sha, _))) = started.zip(commits.last()) {
            let (sha, path) = (batch.variable('s', "GitObjectID", *sha), batch.variable('p', "String", path));
            let blame = format!("blame(path: {path}) {{ {RANGES} }}");
            let commit = format!("isPrivate commit: object(oid: {sha}) {{ ... on Commit {{ {blame} }} }}");
            batch.repository(&repo.full_name, &commit);
        }
        let visibility = |found: &InRepository| {
            Visibility::of_all(found.openings().map(Opening::visibility).chain([Visibility::of(found.is_private)]))
        };
        let mut parts = batch.ask(&self.transport, cx, visibility).await?.into_iter();

        let may_see = |it: &&Opening| cx.caller.may_see(it.repo(), it.repository.is_private);
        let is_here = |name: &str| name.eq_ignore_ascii_case(&repo.full_name);
        let (mut all, mut gaps) = (Vec::new(), Vec::new());
        for (_, names) in commits {
            let homes =
                [&*repo.full_name].into_iter().chain(named(names.as_slice()).into_iter().map(|it| it.repo.as_str()));
            let mut found = Vec::new();
            for (home, part) in homes.zip(&mut parts) {
                gaps.extend(part.failure.and_then(|failure| unread(&failure, is_here(home))));
                found.push(part.data);
            }
            // A commit is also in each later pull request that merged its branch into another.
            let pulls = found.iter().take(1).flatten().flat_map(InRepository::openings).filter(may_see);
            let pull = pulls.min_by_key(|&it| (it.merged_at.is_none(), !is_here(it.repo()), &it.merged_at));
            let closed = pull.iter().flat_map(|&pull| &pull.closes).flat_map(|closes| &closes.nodes);
            let mentioned = found.iter().skip(1).flatten().flat_map(InRepository::openings);
            let mut issues = Vec::<Opening>::new();
            for issue in closed.chain(mentioned).filter(may_see).filter(|it| it.kind == ThreadKind::Issue) {
                if issues.iter().all(|known| known.url != issue.url) {
                    issues.push(issue.clone());
                }
            }
            if issues.len() > MAX_ISSUES || names.len() > MAX_ISSUES + 1 {
                gaps.push(Gap::new(Reason::ListCapped, format!("only {MAX_ISSUES} issues of a commit are listed")));
                issues.truncate(MAX_ISSUES);
            }
            all.push(Behind { pull_request: pull.cloned(), issues, is_rename: None });
        }
        let blame = parts.next().and_then(|part| part.data?.commit?.blame).filter(|blame| !blame.ranges.is_empty());
        if let Some(((oldest, (sha, _)), blame)) = all.last_mut().zip(commits.last()).zip(blame) {
            oldest.is_rename = Some(blame.ranges.iter().any(|range| range.commit.sha != *sha));
        }
        Ok((all, gaps))
    }
}

/// To report that a thread elsewhere was refused would tell that it exists, and GitHub's own words could name it.
fn unread(failure: &GraphError, is_here: bool) -> Option<Gap> {
    let detail = match failure.is_denial() {
        true if !is_here || failure.is_under("closes") => return None,
        true => "GitHub refused some pull requests or issues; the token needs read access to Pull requests and Issues",
        false => "some pull requests or issues could not be read",
    };
    Some(Gap::from(&failure.to_error()).reworded(detail))
}
