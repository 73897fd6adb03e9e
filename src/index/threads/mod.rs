//! Threads in the index. Each kind of a repository's is a collection, because each takes a permission of its own.

mod search;
mod stored;
mod write;

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;
pub use search::FoundThreads;
use serde::{Deserialize, Serialize};
pub use stored::StoredThread;
pub use write::ThreadDraft;

use super::{Collection, Generation, Index, Part};
use crate::github::ThreadKind;
use crate::report::Result;
use crate::runtime::RequestContext;

/// How far a collection has come. It is switched with the threads, so after a crash the two agree.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standing {
    /// Every thread has been read once.
    pub is_whole: bool,
    /// The service's identity may not read this kind, so none is held.
    pub is_refused: bool,
    pub count: usize,
    /// Of them, those that are too long to be held whole.
    pub cut: usize,
    /// How many more GitHub counted when all had been read. It counts some that it does not list.
    pub unlisted: i64,
    /// Every change up to this time is held, or will come with the first reading.
    pub mark: Timestamp,
    /// Where the reading of changes stands, and the mark that it will end at.
    pub catching_up: Option<(String, Timestamp)>,
    /// When the last reading of every thread began.
    pub swept_at: Timestamp,
    /// Set while it goes on.
    pub sweep: Option<Sweep>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Sweep {
    #[default]
    Beginning,
    After(String),
    /// The threads that no page had are being asked for, in case pages shifted. It has GitHub's count.
    Confirming(usize),
}

impl Index {
    /// One for each kind, or `None` if it was never written.
    pub async fn standings(&self, cx: &RequestContext, repo: u64) -> Result<Vec<Option<Standing>>> {
        let reader = self.read(cx, &ThreadKind::ALL.map(|kind| collection(repo, kind))).await?;
        Ok(reader.generations().iter().map(|generation| Standing::of(generation.as_deref())).collect())
    }

    /// Those of these repositories of which it has lost a kind of thread.
    pub async fn lacking(&self, cx: &RequestContext, kinds: &[(u64, ThreadKind)]) -> Result<BTreeSet<u64>> {
        let held = HashSet::<_>::from_iter(self.engine.collections(cx).await?);
        let lost = kinds.iter().filter(|(repo, kind)| !held.contains(&collection(*repo, *kind)));
        Ok(lost.map(|(repo, _)| *repo).collect())
    }

    /// The kind of each of these threads that is held.
    pub async fn kinds_of(&self, cx: &RequestContext, repo: u64, numbers: &[u32]) -> Result<Vec<Option<ThreadKind>>> {
        let reader = self.read(cx, &ThreadKind::ALL.map(|kind| collection(repo, kind))).await?;
        let has = |kind: ThreadKind, number| reader.generations()[kind as usize].as_ref()?.position(&key(number));
        Ok(numbers.iter().map(|it| ThreadKind::ALL.into_iter().find(|kind| has(*kind, *it).is_some())).collect())
    }
}

impl Standing {
    /// A generation's note is this, and then the numbers that its sweep has yet to see.
    fn of(generation: Option<&Generation>) -> Option<Self> {
        postcard::take_from_bytes(&generation?.note).ok().map(|(standing, _)| standing)
    }
}

fn collection(repo: u64, kind: ThreadKind) -> Collection {
    Collection { repo, part: [Part::Issues, Part::PullRequests, Part::Discussions][kind as usize] }
}

fn key(number: u32) -> String {
    number.to_string()
}
