//! At each poll: the repositories whose threads have changed since the last.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::turn::settled;
use crate::catalog::WatchedRepo;
use crate::github::{GitHub, Glance, Updated};
use crate::runtime::RequestContext;

/// So few of one owner's are looked at directly. That costs no more than a search, and is never behind.
const MAX_GLANCED_AT: usize = 33;
/// GitHub's search has been seen twelve minutes behind.
const OVERLAP: SignedDuration = SignedDuration::from_mins(15);

/// What earlier polls saw, so that each change is told once.
#[derive(Default)]
pub struct Seen {
    glances: HashMap<u64, Vec<Option<Glance>>>,
    searches: HashMap<String, Searched>,
}

struct Searched {
    at: Timestamp,
    threads: HashSet<(u64, u32, Timestamp)>,
}

impl Seen {
    /// One that GitHub could not be asked about counts as moved: its index then catches up, or says that it is stale.
    pub async fn find_moved(&mut self, github: &GitHub, cx: &RequestContext, repos: &[Arc<WatchedRepo>]) -> Vec<u64> {
        let mut owners = BTreeMap::<_, Vec<_>>::new();
        repos.iter().for_each(|repo| owners.entry(repo.owner().to_lowercase()).or_default().push(&repo.facts.listed));
        let (large, small): (BTreeMap<_, _>, BTreeMap<_, _>) =
            owners.into_iter().partition(|(_, repos)| repos.len() > MAX_GLANCED_AT);
        let (mut moved, settled) = (Vec::new(), settled());

        let glanced_at: Vec<_> = small.into_values().flatten().collect();
        let glances = github.thread_feed.glances(cx, &glanced_at).await;
        let mut before = std::mem::take(&mut self.glances);
        for (repo, glances) in glanced_at.iter().zip(glances) {
            let (id, glances) = (repo.repo.id, glances.ok());
            if glances.is_none() || before.remove(&id) != glances {
                moved.push(id);
            }
            let is_settled = |glances: &Vec<Option<Glance>>| {
                glances.iter().flatten().flat_map(|glance| &glance.times).all(|time| !may_change_unseen(*time, settled))
            };
            self.glances.extend(glances.filter(is_settled).map(|glances| (id, glances)));
        }

        self.searches.retain(|owner, _| large.contains_key(owner));
        for (owner, repos) in large {
            let last = self.searches.entry(owner.clone()).or_insert(Searched { at: settled, threads: HashSet::new() });
            let ids: Vec<_> = repos.iter().map(|repo| repo.repo.id).collect();
            let Ok(Updated { threads, cut_at }) = github.thread_feed.updated(cx, &owner, last.at - OVERLAP).await
            else {
                moved.extend(ids);
                continue;
            };
            let new: HashSet<_> = threads.iter().filter(|it| !last.threads.contains(it)).map(|it| it.0).collect();
            // The page is full of news, so there may be more.
            let is_cut = cut_at.is_some_and(|cut_at| cut_at > last.at);
            moved.extend(ids.into_iter().filter(|id| is_cut || new.contains(id)));
            let threads = threads.into_iter().filter(|(.., time)| !may_change_unseen(*time, settled)).collect();
            *last = Searched { at: settled, threads };
        }
        moved
    }
}

/// GitHub's times count whole seconds, so a second change in this one would look like none.
fn may_change_unseen(time: Timestamp, settled: Timestamp) -> bool {
    time > settled && time <= Timestamp::now()
}
