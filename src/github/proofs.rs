//! What an identity may read of the private repositories that it sees, and where default branches point, for many
//! repositories in one call. They go by id, so no name is sent.

use std::collections::{HashMap, HashSet};
use std::time::SystemTime;

use futures::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::link::is_sha;
use super::listings::{Features, Listed};
use super::repository::Visibility;
use super::thread::ThreadKind;
use super::transport::{Request, Transport, few_at_once};
use crate::report::{Error, Result};
use crate::runtime::RequestContext;

/// GitHub has been seen to time out on more.
pub const REPOS_A_CALL: usize = 50;
/// An alias, what it selects, and where a proof is, for each [`Content`]. A refused connection takes its whole repository
/// out of the reply, so each has an alias of its own.
const QUESTIONS: [(&str, &str, &str); 4] = [
    ("code", "defaultBranchRef { target { oid } }", "/defaultBranchRef/target/oid"),
    ("issues", "issues(first: 1) { nodes { number } }", "/issues/nodes/0/number"),
    ("pulls", "pullRequests(first: 1) { nodes { number } }", "/pullRequests/nodes/0/number"),
    ("discussions", "discussions(first: 1) { nodes { number } }", "/discussions/nodes/0/number"),
];

/// The parts of a repository that each take a permission of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Code,
    Issues,
    PullRequests,
    Discussions,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Proof {
    Refused,
    /// GitHub neither showed nor refused any, so there is none for this identity to find.
    Nothing,
    Shown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Proofs([Proof; 4]);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inspection {
    /// Of the default branch.
    pub head: Option<String>,
    pub proofs: Proofs,
    pub at: SystemTime,
}

/// By id. What came before a failure is still right.
#[derive(Default)]
pub struct Inspected {
    pub repos: HashMap<u64, Inspection>,
    pub failure: Option<Error>,
}

pub struct Inspector(Transport);

impl Content {
    pub const ALL: [Self; 4] = [Self::Code, Self::Issues, Self::PullRequests, Self::Discussions];
    pub const THREADS: [Self; 3] = [Self::Issues, Self::PullRequests, Self::Discussions];

    /// As GitHub's settings page names it.
    pub fn permission(self) -> &'static str {
        ["Contents", "Issues", "Pull requests", "Discussions"][self as usize]
    }
}

impl From<ThreadKind> for Content {
    fn from(kind: ThreadKind) -> Self {
        Self::THREADS[kind as usize]
    }
}

impl Proofs {
    pub const PUBLIC: Self = Self([Proof::Shown; 4]);

    pub fn of(self, content: Content) -> Proof {
        self.0[content as usize]
    }

    pub fn shows(self, content: Content) -> bool {
        self.of(content) == Proof::Shown
    }

    /// Without what is switched off.
    pub fn within(self, features: Features) -> Self {
        let is_on = [None, features.has_issues, features.has_pull_requests, features.has_discussions];
        Self(Content::ALL.map(|content| match (features.disabled, is_on[content as usize]) {
            (Some(true), _) => Proof::Refused,
            (_, Some(false)) => Proof::Nothing,
            _ => self.of(content),
        }))
    }

    pub fn shows_anything(self) -> bool {
        self.0.contains(&Proof::Shown)
    }

    /// For the identity that the indexes are filled as: what it has fetched since, GitHub has shown it.
    pub fn of_the_fetcher(self) -> Self {
        Self(self.0.map(|proof| if proof == Proof::Nothing { Proof::Shown } else { proof }))
    }

    /// Whether a permission may have been given or taken. A first commit or thread needs none.
    fn differs_from(self, old: Self) -> bool {
        old.0.into_iter().zip(self.0).any(|change| change.0 != change.1 && change != (Proof::Nothing, Proof::Shown))
    }
}

impl Inspector {
    pub(super) fn new(transport: &Transport) -> Self {
        Self(transport.clone())
    }

    /// For a private repository that the caller has named. The answer is kept while it is fresh.
    pub async fn one(&self, cx: &RequestContext, repo: &Listed) -> Result<Proofs> {
        Ok(self.call(cx, &[repo], |request| request).await?[0].1.proofs)
    }

    /// Inspects all of `new`, and renews the proofs of `known`, usually in one call. GitHub gives a token each permission in
    /// all of an owner's repositories at once, so one stands for all of its owner's that have the same proofs, unless its
    /// own have changed. The oldest fill the call.
    pub async fn renew(
        &self,
        cx: &RequestContext,
        new: Vec<&Listed>,
        mut known: Vec<(&Listed, &Inspection)>,
    ) -> Inspected {
        known.sort_by_key(|(_, inspection)| inspection.at);
        let mut kinds = HashSet::new();
        let (mut sample, mut rest): (Vec<_>, Vec<_>) =
            known.into_iter().partition(|&(it, old)| kinds.insert((it.repo.owner(), old.proofs)));
        let room = sample.len().next_multiple_of(REPOS_A_CALL) - sample.len();
        sample.extend(rest.drain(..room.min(rest.len())));
        let mut inspected = Inspected::default();
        self.add(cx, sample.iter().map(|(it, _)| *it).chain(new).collect(), &mut inspected).await;
        sample.retain(|(it, old)| {
            inspected.repos.get(&it.repo.id).is_some_and(|new| new.proofs.differs_from(old.proofs))
        });
        let changed: HashSet<_> = sample.iter().map(|(it, _)| it.repo.owner()).collect();
        let doubted = rest.iter().map(|(it, _)| *it).filter(|it| changed.contains(it.repo.owner())).collect();
        self.add(cx, doubted, &mut inspected).await;
        inspected
    }

    async fn add(&self, cx: &RequestContext, repos: Vec<&Listed>, inspected: &mut Inspected) {
        let mut replies = few_at_once(repos.chunks(REPOS_A_CALL).map(|batch| self.call(cx, batch, Request::uncached)));
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(found) => inspected.repos.extend(found),
                Err(error) => return inspected.failure = Some(error),
            }
        }
    }

    async fn call(
        &self,
        cx: &RequestContext,
        repos: &[&Listed],
        keep: fn(Request) -> Request,
    ) -> Result<Vec<(u64, Inspection)>> {
        let asked = if repos.iter().any(|it| it.repo.private) { &QUESTIONS[..] } else { &QUESTIONS[..1] };
        let field = |(alias, selection, _): &(&str, &str, &str)| {
            format!("{alias}: nodes(ids: $ids) {{ ... on Repository {{ {selection} }} }} ")
        };
        let query = format!("query Inspect($ids: [ID!]!) {{ {}}}", asked.iter().map(field).collect::<String>());
        let request = Request::graphql(&query, json!({"ids": Vec::from_iter(repos.iter().map(|it| &it.node_id))}));
        let (request, at) = (keep(request).costing(((asked.len() - 1) * repos.len()).div_ceil(100)), SystemTime::now());
        let answer = self.0.graphql(cx, request, |_: &Value| Visibility::Private).await?;
        if let Some(error) = answer.errors.iter().find(|error| !error.is_denial() && !error.is_not_found()) {
            return Err(error.to_error());
        }
        let inspect = |(index, Listed { repo, .. }): (usize, &Listed)| {
            let shown = |alias: &str, at: &str| answer.data[alias][index].pointer(at).filter(|it| !it.is_null());
            let proofs = QUESTIONS.map(|(alias, _, at)| {
                let place = [json!(alias), json!(index)];
                let is_refused = answer.errors.iter().any(|error| error.path.iter().zip(&place).all(|(a, b)| a == b));
                match shown(alias, at) {
                    Some(_) => Proof::Shown,
                    None if is_refused || answer.data[alias][index].is_null() => Proof::Refused,
                    None => Proof::Nothing,
                }
            });
            let head = shown(QUESTIONS[0].0, QUESTIONS[0].2).and_then(Value::as_str);
            let head = head.filter(|sha| is_sha(sha.as_bytes())).map(Into::into);
            (repo.id, Inspection { head, proofs: if repo.private { Proofs(proofs) } else { Proofs::PUBLIC }, at })
        };
        Ok(repos.iter().copied().enumerate().map(inspect).collect())
    }
}
