//! What several links point at, such as a web search's hits. With a token, one GraphQL call checks and reads them all.

use std::collections::HashMap;

use futures::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::link::{Link, Target, valid_ref};
use super::repos::Repos;
use super::repository::{Readable, Repository, RepositoryNode, Revision};
use super::thread::{FRAGMENTS, Thread, ThreadName, ThreadNode};
use super::threads::Threads;
use super::transport::{Batch, Part, Transport};
use crate::report::{Code, Result};
use crate::runtime::RequestContext;

/// A link does not say where its ref ends and its path begins, so this many places are tried.
const MAX_REF_SEGMENTS: usize = 3;
/// In REST each link takes three calls.
const MAX_LINKS_BY_REST: usize = 10;
const MAX_LINKS_WITHOUT_TOKEN: usize = 1;

const REVISION: &str = "{ ... on Commit { oid } ... on Tag { target { oid } } }";
const README: &str = r#"md: object(expression: "HEAD:README.md") { ... on Blob { text } }
    rst: object(expression: "HEAD:README.rst") { ... on Blob { text } }"#;

pub struct Links {
    transport: Transport,
    repos: Repos,
    threads: Threads,
}

pub enum Linked {
    /// A path at a commit. It may be a folder, or be gone.
    Path(Revision),
    Thread(Box<Thread>),
    Readme(String),
    /// Nothing was read, and nothing says that the caller may not see it.
    Unread,
    /// It does not exist, or the caller may not see it.
    Hidden,
}

#[derive(Serialize, Deserialize)]
struct Node {
    #[serde(flatten)]
    repo: RepositoryNode,
    thread: Option<ThreadNode>,
    #[serde(flatten)]
    objects: HashMap<String, Option<Object>>,
}

#[derive(Serialize, Deserialize)]
struct Object {
    oid: Option<String>,
    target: Option<Box<Object>>,
    text: Option<String>,
}

impl Links {
    pub(super) fn new(transport: &Transport, repos: &Repos, threads: &Threads) -> Self {
        Self { transport: transport.clone(), repos: repos.clone(), threads: threads.clone() }
    }

    /// One result for each link, in order.
    pub async fn follow(&self, cx: &RequestContext, links: &[&Link]) -> Result<Vec<Linked>> {
        let graphql = |cx| async move { self.query(&cx, links).await };
        let rest = |_| async { Ok(links.iter().map(|_| None).collect()) };
        let answers = self.transport.graphql_or_rest(cx, graphql, rest).await?;
        let mut left = self.transport.by_quota(cx, MAX_LINKS_BY_REST, MAX_LINKS_WITHOUT_TOKEN);
        // Without a token, a page that could only be checked and not read is not worth a call.
        let checks_pages = self.transport.has_token(cx);
        let reads = answers.into_iter().zip(links).map(|(answer, &link)| {
            let can_read = matches!(link.target, Target::RefAndPath { .. }) || link.target.number().is_some();
            let is_read = answer.is_none() && (can_read || checks_pages) && left > 0;
            left -= usize::from(is_read);
            async move {
                match if is_read { self.read(cx, link).await } else { Ok(answer.unwrap_or(Linked::Unread)) } {
                    Err(error) if error.code == Code::NotFound => Ok(Linked::Hidden),
                    read => read,
                }
            }
        });
        try_join_all(reads.collect::<Vec<_>>()).await
    }

    /// `None` for each link that GraphQL failed to answer, and REST may.
    async fn query(&self, cx: &RequestContext, links: &[&Link]) -> Result<Vec<Option<Linked>>> {
        let has_threads = links.iter().any(|link| link.target.number().is_some());
        let mut batch = Batch::new("Links", 'l', if has_threads { FRAGMENTS } else { "" });
        for Link { repo, target } in links {
            let wanted = match target {
                Target::RefAndPath { .. } => (1..=MAX_REF_SEGMENTS)
                    .zip(target.readings())
                    .filter_map(|(at, (git_ref, _))| Some((at, batch.variable('v', "String", valid_ref(&git_ref)?))))
                    .map(|(at, git_ref)| format!("c{at}: object(expression: {git_ref}) {REVISION} "))
                    .collect(),
                Target::Issue(number) | Target::Pull(number) => {
                    format!("thread: {}", batch.thread(*number, "...Thread"))
                }
                _ => README.to_owned(),
            };
            batch.repository(repo.as_str(), &format!("{} {wanted}", RepositoryNode::FIELDS));
        }
        let visibility =
            |node: &Node| node.thread.iter().map(ThreadNode::visibility).fold(node.repo.visibility(), Ord::max);
        let parts = batch.ask(&self.transport, cx, visibility).await?;
        let linked = parts.into_iter().zip(links).map(|(Part { data, failure }, link)| {
            failure.is_none().then(|| data.map_or(Linked::Hidden, |node| node.read(cx, &link.target)))
        });
        Ok(linked.collect())
    }

    async fn read(&self, cx: &RequestContext, Link { repo: name, target }: &Link) -> Result<Linked> {
        if let Some(number) = target.number() {
            let thread = self.threads.with_first_comments(cx, &ThreadName { repo: name.clone(), number }).await?;
            return Ok(Linked::Thread(thread.into()));
        }
        let repo = self.repos.get(cx, name).await?;
        match target {
            Target::RefAndPath { .. } => self.repos.resolve(cx, &repo, target).await.map(Linked::Path),
            _ => Ok(Linked::Unread),
        }
    }
}

impl Node {
    fn read(self, cx: &RequestContext, target: &Target) -> Linked {
        let Self { repo, thread, mut objects } = self;
        let (repo, mut object) = (Repository::from(repo), |alias: &str| objects.remove(alias).flatten());
        match target {
            _ if !cx.caller.may_see(&repo.full_name, repo.private) => Linked::Hidden,
            Target::RefAndPath { .. } => {
                let revision = (1..=MAX_REF_SEGMENTS).zip(target.readings()).find_map(|(at, (_, path))| {
                    let found = object(&format!("c{at}"))?;
                    let commit = found.oid.or_else(|| found.target?.oid)?;
                    Some(Revision { repo: Readable::proved(repo.clone()), commit, path })
                });
                revision.map_or(Linked::Hidden, Linked::Path)
            }
            Target::Issue(_) | Target::Pull(_) => {
                thread.and_then(|node| node.shown_to(cx)).map_or(Linked::Hidden, |thread| Linked::Thread(thread.into()))
            }
            _ => ["md", "rst"].iter().find_map(|alias| object(alias)?.text).map_or(Linked::Unread, Linked::Readme),
        }
    }
}
