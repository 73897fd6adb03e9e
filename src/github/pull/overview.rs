//! A pull request's metadata, and what comes in the same call.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::json;

use super::calls::Calls;
use super::checks;
use super::commits::{self, ListedCommit};
use super::conversation::{self, Conversation};
use super::files::{self, Comparison, Located};
use super::model::{Checks, Commit, Interaction, Metadata, Section};
use super::replies::{Branch, Data, RestPull, metadata};
use crate::github::repos::Repos;
use crate::github::repository::{Readable, Repository, Visibility};
use crate::github::thread::{FRAGMENTS, Thread, ThreadName, ThreadNode};
use crate::github::threads::Threads;
use crate::github::transport::{GraphError, Request, Transport};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};

/// As many as the query asks for.
const MAX_CLOSED: usize = 25;

pub struct Pulls {
    transport: Transport,
    repos: Repos,
    threads: Threads,
    lacks_rollup: AtomicBool,
}

/// A pull request at one head, with whatever came in the same call.
pub struct Pull {
    pub repo: Repository,
    pub metadata: Metadata,
    /// Why the head may have moved since.
    pub stale: Option<Gap>,
    /// The issues that GitHub says it closes, as far as the caller may see them.
    pub closes: Vec<Thread>,
    /// Why those may not be all.
    pub closes_gaps: Vec<Gap>,
    commits: Vec<ListedCommit>,
    commit_count: usize,
    conversation: Conversation,
    checks: checks::Known,
    calls: Calls,
    threads: Threads,
}

impl Pulls {
    pub(in crate::github) fn new(transport: &Transport, repos: &Repos, threads: &Threads) -> Self {
        Self {
            transport: transport.clone(),
            repos: repos.clone(),
            threads: threads.clone(),
            lacks_rollup: false.into(),
        }
    }

    /// With a token the head is always current, because a conditional call costs no quota. With `recheck`, nothing that
    /// is cached is believed without asking.
    pub async fn get(&self, cx: &RequestContext, repo: &Repository, number: u64, recheck: bool) -> Result<Pull> {
        let request = Request::under(repo, ["pulls", &number.to_string()]);
        let request = request.recheck(recheck || self.transport.has_token(cx));
        let request = &request;
        let graphql = |cx: RequestContext| async move {
            let checking = cx.portion(Portion::FirstTry);
            let current = self.transport.json::<RestPull>(&checking, request.clone());
            let (found, current) = tokio::join!(self.by_graphql(&cx, repo, number, recheck), current);
            let is_outdated = match (&found, &current) {
                (Ok(found), Ok(current)) => !current.agrees_with(&found.metadata),
                (Ok(_), Err(_)) => true,
                (Err(error), current) => error.code == Code::NotFound && current.is_ok(),
            };
            if recheck || !is_outdated {
                return found;
            }
            match (self.by_graphql(&cx, repo, number, true).await, found, current) {
                (Err(error), Ok(found), Err(unchecked)) if error.is_outage() && unchecked.is_outage() => {
                    let stale = Gap::new(Reason::Stale, "GitHub could not be asked whether this is still the head");
                    Ok(Pull { stale: Some(stale), ..found })
                }
                (fresh, ..) => fresh,
            }
        };
        let rest = |failure| async move {
            Ok(self.of_rest(repo, self.transport.json(cx, request.clone()).await?, recheck, failure))
        };
        self.transport.graphql_or_rest(cx, graphql, rest).await.map_err(|error| match error.code {
            Code::NotFound => Error::not_found(format!("{} has no pull request {number}", repo.full_name)),
            _ => error,
        })
    }

    fn of_rest(&self, repo: &Repository, found: RestPull, recheck: bool, graphql_failure: Option<Error>) -> Pull {
        let metadata = metadata(found.shared, found.base, found.head, found.labels);
        Pull {
            repo: repo.clone(),
            calls: self.calls(repo, &metadata, recheck),
            threads: self.threads.clone(),
            metadata,
            stale: None,
            closes: Vec::new(),
            closes_gaps: Vec::from_iter(graphql_failure.map(closes_unread)),
            commits: Vec::new(),
            commit_count: found.commits,
            conversation: Conversation::counted(found.comments, found.review_comments),
            checks: checks::Known::default(),
        }
    }

    /// An older Enterprise Server refuses the whole query for the one field that it lacks.
    async fn by_graphql(&self, cx: &RequestContext, repo: &Repository, number: u64, recheck: bool) -> Result<Pull> {
        if !self.lacks_rollup.load(Relaxed) {
            match self.query(cx, repo, number, recheck, true).await {
                Err(error) if error.code == Code::UpstreamError && error.detail.contains(checks::FIELD) => {}
                found => return found,
            }
            self.lacks_rollup.store(true, Relaxed);
        }
        self.query(cx, repo, number, recheck, false).await
    }

    async fn query(
        &self,
        cx: &RequestContext,
        repo: &Repository,
        number: u64,
        recheck: bool,
        rollup: bool,
    ) -> Result<Pull> {
        let (owner, name) = repo.full_name.split_once('/').unwrap_or_default();
        let query = [include_str!("overview.graphql"), FRAGMENTS].concat();
        let query = if rollup { query + checks::FRAGMENT } else { query.replace("...Checks", "") };
        let request = Request::graphql(&query, json!({"owner": owner, "name": name, "number": number}));
        // A closing reference can name a private repository, even in a public one.
        let own = repo.visibility();
        let visibility = move |data: &Data| {
            let closed =
                data.repository.iter().flat_map(|it| &it.pull_request).flat_map(|it| &it.closing_issues_references);
            Visibility::of_all(closed.flat_map(|closed| &closed.page.nodes).map(ThreadNode::visibility).chain([own]))
        };
        let answer = self.transport.graphql(cx, request.recheck(recheck), visibility).await?;
        let Some(found) = answer.data.repository.and_then(|repository| repository.pull_request) else {
            return Err(answer.errors.into_iter().min_by_key(|error| error.path.len()).unwrap_or_default().to_error());
        };
        let base = Branch { name: found.base_ref_name, sha: found.base_ref_oid, repo: None };
        let head = Branch { name: found.head_ref_name, sha: found.head_ref_oid, repo: found.head_repository };
        let closed = found.closing_issues_references;
        let errors = answer.errors.iter().filter(|error| error.is_under("closingIssuesReferences"));
        // To report that one issue was refused would tell that it exists.
        let failure = errors.map(GraphError::to_error).find(|it| closed.is_none() || it.code == Code::UpstreamError);
        let is_capped = closed.as_ref().is_some_and(|closed| closed.total_count > MAX_CLOSED);
        let capped =
            || Gap::new(Reason::ListCapped, format!("only the first {MAX_CLOSED} issues it closes are listed"));
        let closes_gaps = failure.map(closes_unread).into_iter().chain(is_capped.then(capped)).collect();
        let closed = closed.into_iter().flat_map(|closed| closed.page.nodes);

        let metadata = metadata(found.shared, base, head, found.labels.map_or_else(Vec::new, |labels| labels.nodes));
        Ok(Pull {
            repo: repo.clone(),
            calls: self.calls(repo, &metadata, recheck),
            threads: self.threads.clone(),
            metadata,
            stale: None,
            closes: closed.filter_map(|issue| issue.shown_to(cx)).collect(),
            closes_gaps,
            commits: found.commits.page.nodes,
            commit_count: found.commits.total_count,
            conversation: found.conversation,
            checks: if rollup {
                checks::Known::of(found.status_check_rollup, &answer.errors)
            } else {
                Default::default()
            },
        })
    }

    fn calls(&self, repo: &Repository, metadata: &Metadata, recheck: bool) -> Calls {
        Calls {
            transport: self.transport.clone(),
            repos: self.repos.clone(),
            repo: repo.clone(),
            number: metadata.number,
            base_sha: metadata.base_sha.clone(),
            head_sha: metadata.head_sha.clone(),
            recheck,
        }
    }
}

impl Pull {
    /// What its blobs and snapshots are asked for with.
    pub async fn readable(&self, cx: &RequestContext) -> Result<Readable> {
        self.calls.readable(cx).await
    }

    pub async fn files(&self, cx: &RequestContext) -> Result<Comparison> {
        files::compare(cx, &self.calls, self.metadata.changed_files, self.commit_count).await
    }

    pub async fn locate(&self, cx: &RequestContext, places: &[(&str, &str)]) -> Result<Vec<Option<Located>>> {
        files::locate(cx, &self.calls, places).await
    }

    pub async fn commits(&self, cx: &RequestContext) -> Section<Vec<Commit>> {
        commits::read(cx, &self.calls, &self.commits, self.commit_count).await
    }

    pub async fn add_commit_files(&self, cx: &RequestContext, commits: Section<Vec<Commit>>) -> Section<Vec<Commit>> {
        commits::add_files(cx, &self.calls, commits).await
    }

    pub async fn checks(&self, cx: &RequestContext) -> Section<Checks> {
        checks::read(cx, &self.calls, &self.checks).await
    }

    pub async fn interactions(&self, cx: &RequestContext) -> Section<Vec<Interaction>> {
        conversation::read(cx, &self.calls, &self.conversation).await
    }

    /// One result for each name. An issue that the caller may not see is `None`, exactly as one that does not exist.
    pub async fn linked_issues(&self, cx: &RequestContext, names: &[ThreadName]) -> Vec<Result<Option<Thread>>> {
        let settle = |(found, name): (Result<_>, &ThreadName)| match found {
            // A refusal would tell that the other repository exists, and so would GitHub's own words.
            Err(error) if !self.repo.full_name.eq_ignore_ascii_case(name.repo.as_str()) => match error.is_outage() {
                true => Err(Error { detail: "an issue in another repository could not be read".into(), ..error }),
                false => Ok(None),
            },
            found => found,
        };
        self.threads.several(cx, names).await.into_iter().zip(names).map(settle).collect()
    }
}

/// GitHub's own words could name a repository that the caller may not see.
fn closes_unread(error: Error) -> Gap {
    Gap::from(&error).reworded("the issues that it closes could not all be read")
}
