//! Which threads have changed, for many repositories in one call. No repository's own times tell of that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Aliased, Connection, HomeId, ThreadFeed, add_node, connection, fields};
use crate::github::Listed;
use crate::github::thread::ThreadKind;
use crate::github::transport::{Batch, Nodes, Part};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

const GLANCED_AT: usize = 20;
const HITS_A_SEARCH: usize = 100;
const SEARCHES: [(&str, &str, &str); 3] =
    [("ISSUE", " is:issue", "Issue"), ("ISSUE", " is:pr", "PullRequest"), ("DISCUSSION", "", "Discussion")];

/// One kind of a repository's threads.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Glance {
    pub total: usize,
    /// When the last few changed, the newest first.
    pub times: Vec<Timestamp>,
}

/// What a search of an owner found.
#[derive(Default)]
pub struct Updated {
    /// Each thread's repository, number and time.
    pub threads: Vec<(u64, u32, Timestamp)>,
    /// Changes before this time did not fit the page.
    pub cut_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Dated {
    updated_at: Timestamp,
}

/// A hit that the token may not read has no fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Hit {
    number: u32,
    updated_at: Timestamp,
    repository: HomeId,
}

impl ThreadFeed {
    /// For each repository and each kind. A kind that the token may not read is `None`.
    pub async fn glances(&self, cx: &RequestContext, mut repos: &[&Listed]) -> Vec<Result<Vec<Option<Glance>>>> {
        let arguments = format!("first: {GLANCED_AT}, orderBy: {{field: UPDATED_AT, direction: DESC}}");
        let glance = |answer: Result<Aliased<Connection<Dated>>>| match answer {
            Ok(Aliased { it: Some(Connection { total_count: total, page, .. }) }) => {
                Ok(Some(Glance { total, times: page.nodes.iter().map(|node| node.updated_at).collect() }))
            }
            Ok(_) => Err(Error::upstream("GitHub sent no threads")),
            Err(error) if error.code == Code::PermissionDenied => Ok(None),
            Err(error) => Err(error),
        };
        let (mut glances, count) = (Vec::new(), repos.len());
        while !repos.is_empty() {
            let (mut batch, asked) = (Batch::new("ThreadGlances", 'g', ""), self.glances.get().min(repos.len()));
            for repo in repos.split_off(..asked).unwrap_or_default() {
                for kind in ThreadKind::ALL {
                    let threads = connection(fields(kind).1, &arguments, "updatedAt");
                    add_node(&mut batch, &repo.node_id, "Repository", &threads);
                }
            }
            match self.ask::<Connection<Dated>>(cx, batch, &self.glances).await {
                Ok(answers) => {
                    let answers: Vec<_> = answers.into_iter().map(glance).collect();
                    let of_each =
                        answers.chunks(ThreadKind::ALL.len()).map(|kinds| Result::<Vec<_>>::from_iter(kinds.to_vec()));
                    glances.extend(of_each);
                }
                Err(error) => {
                    glances.resize(count, Err(error));
                    break;
                }
            }
        }
        glances
    }

    /// Three searches in one call. GitHub's search can be minutes behind.
    pub async fn updated(&self, cx: &RequestContext, owner: &str, since: Timestamp) -> Result<Updated> {
        let (mut batch, mut updated) = (Batch::new("UpdatedThreads", 's', ""), Updated::default());
        for (index, qualifier, node) in SEARCHES {
            let text = format!("user:{owner}{qualifier} updated:>={since:.0} sort:updated-desc");
            let (text, hit) = (batch.variable('q', "String", text), "number updatedAt repository { databaseId }");
            batch.field(&format!(
                "search(query: {text}, type: {index}, first: {HITS_A_SEARCH}) {{ nodes {{ ... on {node} {{ {hit} }} }} }}"
            ));
        }
        for Part { data, failure } in batch.ask_uncached::<Nodes<Hit>>(&self.transport, cx).await? {
            if let Some(failure) = failure.filter(|failure| !failure.is_denial()) {
                return Err(failure.to_error());
            }
            let hits = data.map(|page| page.nodes).unwrap_or_default();
            let is_full = hits.len() == HITS_A_SEARCH;
            let hits = hits.iter().filter(|hit| hit.number > 0);
            updated.cut_at = updated.cut_at.max(hits.clone().map(|hit| hit.updated_at).min().filter(|_| is_full));
            updated.threads.extend(hits.map(|hit| (hit.repository.database_id, hit.number, hit.updated_at)));
        }
        Ok(updated)
    }
}
