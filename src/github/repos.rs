//! The access checks: whether an identity sees a repository, may read its code, and which commit a ref names for it.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::last_seen::LastSeen;
use super::link::{RepoName, Target, is_sha, split_steps, valid_ref};
use super::nearest;
use super::repository::{Readable, Repository, Revision, Visibility};
use super::transport::{Batch, Completeness, Request, Transport};
use crate::config::Settings;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

/// GitHub takes `/commits/feature/status` for the status of `feature`, and so for each of these.
const ROUTES_UNDER_A_COMMIT: [&str; 7] =
    ["status", "statuses", "check-runs", "check-suites", "comments", "pulls", "branches-where-head"];

#[derive(Clone)]
pub struct Repos {
    transport: Transport,
    last_seen: Arc<LastSeen>,
}

#[derive(Serialize, Deserialize)]
struct Commit {
    sha: String,
}

#[derive(Serialize, Deserialize)]
struct Head {
    head: Option<Commit>,
}

#[derive(Serialize, Deserialize)]
struct Issue {
    pull_request: Option<Present>,
}

#[derive(Serialize, Deserialize)]
struct Present {}

impl Repos {
    pub(super) fn new(transport: &Transport, settings: &Settings) -> Self {
        Self { transport: transport.clone(), last_seen: Arc::new(LastSeen::load(settings)) }
    }

    /// A repository that the caller may not see gets exactly the error of one that does not exist.
    pub async fn get(&self, cx: &RequestContext, name: &RepoName) -> Result<Repository> {
        let (name, advice) = (name.as_str(), cx.caller.access_advice());
        let missing =
            || Error::not_found(format!("the repository {name} does not exist, or you may not see it{advice}"));
        if !cx.caller.may_see(name, false) {
            return Err(missing());
        }
        let request = Request::named(name, []).visibility(Visibility::of(!self.last_seen.has(name)));
        let request = request.concealing_barring(!cx.caller.may_see(name, true));
        let judge = |repo: &Repository| (repo.visibility(), Completeness::Whole);
        let found = self.transport.judged(cx, request, judge).await;
        match &found {
            Ok(repo) if repo.private => self.last_seen.forget(&[name, &repo.full_name]).await,
            Err(error) if !error.is_outage() && error.code != Code::Unauthorized => {
                self.last_seen.forget(&[name]).await
            }
            _ => {}
        }
        match found {
            Ok(repo) if cx.caller.may_see(&repo.full_name, repo.private) => Ok(repo),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Err(missing()),
        }
    }

    /// GitHub is asked as this identity, for a SHA too. Its answer is what proves the right to the code.
    pub async fn resolve(&self, cx: &RequestContext, repo: &Repository, target: &Target) -> Result<Revision> {
        let mut tried = Vec::new();
        for (git_ref, path) in target.readings() {
            if let Some(commit) = self.commit(cx, repo, &git_ref).await? {
                self.last_seen.record(repo, &git_ref, &commit, || self.transport.identity(cx)).await;
                return Ok(Revision { repo: Readable::proved(repo.clone()), commit, path });
            }
            tried.push(git_ref);
        }
        // An issue is about the default branch. A number that is neither names nothing.
        if let Target::Issue(number) = target {
            let request = Request::under(repo, ["issues", &number.to_string()]).visibility(Visibility::Private);
            match self.transport.json::<Issue>(cx, request).await {
                Ok(Issue { pull_request: None }) => {
                    return Box::pin(self.resolve(cx, repo, &Target::DefaultBranch)).await;
                }
                Err(error) if error.code != Code::NotFound => return Err(error),
                _ => {}
            }
        }
        let hint = if target.number().is_none() { self.hint(cx, repo, tried.first()).await } else { None };
        let (name, tried) = (&repo.full_name, tried.join("` or `"));
        Err(Error::not_found(format!("{name} has no branch, tag or commit `{tried}`{}", hint.unwrap_or_default())))
    }

    /// What may have been meant by a ref that is missing.
    async fn hint(&self, cx: &RequestContext, repo: &Repository, git_ref: Option<&String>) -> Option<String> {
        let (name, steps) = split_steps(git_ref?);
        if !steps.is_empty() && self.commit(cx, repo, name).await.ok()?.is_some() {
            return Some(format!("; `{name}` has no such ancestor"));
        }
        let name = Some(name).filter(|name| *name != "HEAD" && !is_sha(name.as_bytes()))?;
        Some(nearest::hint(&self.transport, cx, repo, name).await)
    }

    /// For a job that has its commits from GitHub already. It is free for a public repository.
    pub async fn readable(&self, cx: &RequestContext, repo: &Repository) -> Result<Readable> {
        if repo.private && self.commit(cx, repo, "HEAD").await?.is_none() {
            let detail = format!("GitHub shows no code of {}; the token needs read access to Contents", repo.full_name);
            return Err(Error::new(Code::PermissionDenied, detail));
        }
        Ok(Readable::proved(repo.clone()))
    }

    /// One result for each repository, in order, from one call if GraphQL answers.
    pub async fn all_readable(&self, cx: &RequestContext, repos: &[&Repository]) -> Vec<Result<Readable>> {
        let mut private: Vec<_> = repos.iter().filter(|repo| repo.private).map(|repo| &repo.full_name).collect();
        private.sort();
        private.dedup();
        let mut batch = Batch::new("Heads", 'h', "");
        private.iter().for_each(|name| batch.repository(name, r#"head: object(expression: "HEAD") { sha: oid }"#));
        let graphql = |cx| async move { batch.ask(&self.transport, &cx, |_: &Head| Visibility::Private).await };
        let heads = self.transport.graphql_or_rest(cx, graphql, |_| async { Ok(Vec::new()) }).await;
        let heads = private.into_iter().zip(heads.unwrap_or_default());
        let proved: Vec<_> = heads.filter_map(|(name, part)| part.data?.head.map(|_| name)).collect();
        let checks = repos.iter().map(|&repo| {
            let is_proved = proved.contains(&&repo.full_name);
            async move { if is_proved { Ok(Readable::proved(repo.clone())) } else { self.readable(cx, repo).await } }
        });
        join_all(checks.collect::<Vec<_>>()).await
    }

    /// For a repository that may no longer be public.
    pub async fn forget(&self, id: u64) {
        if let Some(name) = self.last_seen.name_of(id) {
            self.last_seen.forget(&[&name]).await;
        }
    }

    /// When `get` last found it private or gone.
    pub fn hidden_at(&self, name: &str) -> Option<std::time::SystemTime> {
        self.last_seen.hidden_at(name)
    }

    /// What stands in for `get` and `resolve` while GitHub cannot be asked: what the target has meant, newest first, if
    /// the repository was last seen public.
    pub fn last_seen_public(&self, cx: &RequestContext, name: &RepoName, target: &Target) -> Vec<Revision> {
        let seen = self.last_seen.of(name.as_str(), || self.transport.identity(cx));
        let may_see =
            |repo: &Repository| [name.as_str(), &repo.full_name].iter().all(|it| cx.caller.may_see(it, false));
        let Some((repo, refs)) = seen.filter(|(repo, _)| may_see(repo)) else { return Vec::new() };
        let readings = target.readings();
        let revisions = refs.into_iter().filter_map(|seen| {
            let (_, path) = readings.iter().find(|(git_ref, _)| [&seen.git_ref, &seen.commit].contains(&git_ref))?;
            Some(Revision { repo: Readable::proved(repo.clone()), commit: seen.commit, path: path.clone() })
        });
        revisions.collect()
    }

    async fn commit(&self, cx: &RequestContext, repo: &Repository, git_ref: &str) -> Result<Option<String>> {
        let Some(git_ref) = valid_ref(git_ref) else { return Ok(None) };
        let found = if git_ref.split('/').skip(1).any(|part| ROUTES_UNDER_A_COMMIT.contains(&part)) {
            let request = Request::under(repo, ["commits"]).query("sha", git_ref).query("per_page", 1);
            let newest = self.transport.json::<Vec<Commit>>(cx, request).await;
            newest.map(|commits| commits.into_iter().next().map(|commit| commit.sha))
        } else {
            let request = Request::under(repo, ["commits"].into_iter().chain(git_ref.split('/')));
            let check = |body: Bytes| is_sha(body.trim_ascii()).then(|| body.slice_ref(body.trim_ascii()));
            let sha = self.transport.checked(cx, request.accept("application/vnd.github.sha"), check).await;
            sha.map(|sha| Some(String::from_utf8_lossy(&sha).into()))
        };
        found.or_else(|error| match error.code {
            Code::NotFound | Code::InvalidRequest => Ok(None),
            Code::Conflict => Err(Error::empty_repository(&repo.full_name)),
            _ => Err(error),
        })
    }
}
