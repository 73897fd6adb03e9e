//! What GitHub shows one identity of one owner. It is asked for once, and renewed in the background while it is in use.
//!
//! A caller's token asks only about what is public or has been listed to it, so nothing tells its owner of the rest.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use moka::sync::Cache;
use tokio::sync::watch::Sender;
use tokio::time::{Instant, sleep_until, timeout};

use super::Table;
use crate::github::{ANY_OWNER, Features, GitHub, Inspection, Listed};
use crate::report::{Code, Error, Result};
use crate::runtime::{Caller, Portion, RequestContext};

const MAX_SIGHTS: u64 = 2000;
const FORGET_AFTER: Duration = Duration::from_secs(3600);
const RENEWAL_TIME: Duration = Duration::from_secs(120);
/// A caller is active for this many times `github.freshness_secs` after a request.
const ACTIVE_PERIODS: u32 = 3;
/// A shorter silence is no outage, or a short deadline would be a way around the access check. Once GitHub has failed,
/// nobody waits longer.
const MIN_PATIENCE: Duration = Duration::from_secs(1);
const MAX_AGE_WITHOUT_PROOFS: Duration = Duration::from_secs(5);

pub struct Sight {
    /// Those that are watched, or will be.
    pub repos: HashMap<u64, Shown>,
    /// Why its inspections prove nothing.
    pub failure: Option<Error>,
    at: SystemTime,
}

pub struct Shown {
    pub full_name: String,
    pub private: bool,
    pub features: Features,
    pub inspection: Option<Inspection>,
    indexed: Option<Indexed>,
}

/// Whether a repository has code, and how many threads. When that changes, a part that had nothing may have something.
type Indexed = (bool, [Option<usize>; 3]);

#[derive(Clone)]
pub struct Sights {
    /// By identity and owner. The service's are under none, or what its next token sees would be kept under its last.
    slots: Cache<(Option<String>, String), Arc<Mutex<Slot>>>,
    github: Arc<GitHub>,
    table: Sender<Table>,
    freshness: Duration,
}

type Renewal = Shared<BoxFuture<'static, Result<Arc<Sight>>>>;

struct Slot {
    last: Option<Arc<Sight>>,
    /// With when it began.
    renewal: Option<(SystemTime, Renewal)>,
    is_failing: bool,
    used_at: Instant,
}

impl Sights {
    pub fn new(github: &Arc<GitHub>, table: &Sender<Table>, freshness: Duration) -> Self {
        let slots = Cache::builder().eviction_policy(moka::policy::EvictionPolicy::lru());
        let slots = slots.max_capacity(MAX_SIGHTS).time_to_idle(FORGET_AFTER).build();
        Self { slots, github: github.clone(), table: table.clone(), freshness }
    }

    /// `None` if the deadline left GitHub too little time to be called slow.
    pub async fn get(&self, cx: &RequestContext, owner: &str) -> Option<Result<Arc<Sight>>> {
        let new = || Slot { last: None, renewal: None, is_failing: false, used_at: Instant::now() };
        let identity = cx.caller.github_token.is_some().then(|| self.github.identity(cx));
        let shared = self.slots.get_with((identity, owner.into()), || Arc::new(Mutex::new(new())));
        let doubted_at = self.table.borrow().sights_doubted_at();
        let (renewal, patience) = {
            let mut slot = lock(&shared);
            slot.used_at = Instant::now();
            if let Some(sight) = slot.last.as_ref().filter(|sight| sight.at > doubted_at && self.is_fresh(sight)) {
                return Some(Ok(sight.clone()));
            }
            let running = slot.renewal.clone().filter(|(began, _)| *began > doubted_at).map(|(_, renewal)| renewal);
            let patience = if slot.is_failing { Duration::ZERO } else { Portion::FirstTry.of(cx.remaining()) };
            (running.unwrap_or_else(|| self.begin(&cx.caller, owner, &shared, &mut slot)), patience.max(MIN_PATIENCE))
        };
        let is_hasty = patience >= cx.remaining();
        match timeout(patience.min(cx.remaining()), renewal).await {
            Ok(sight) => Some(sight),
            Err(_) if is_hasty => None,
            Err(_) => {
                lock(&shared).is_failing = true;
                Some(Err(Error::new(Code::DeadlineExceeded, "GitHub is slow to list repositories")))
            }
        }
    }

    fn is_fresh(&self, sight: &Sight) -> bool {
        let max_age = if sight.failure.is_some() { MAX_AGE_WITHOUT_PROOFS } else { Duration::MAX };
        sight.at.elapsed().is_ok_and(|age| age < self.freshness.min(max_age))
    }

    /// Its calls count in no request's `usage`: their number would tell what is watched, and how much of it is hidden.
    fn begin(&self, caller: &Caller, owner: &str, shared: &Arc<Mutex<Slot>>, slot: &mut Slot) -> Renewal {
        let (this, owner, shared, last) = (self.clone(), owner.to_owned(), shared.clone(), slot.last.clone());
        let (cx, at, began) =
            (RequestContext::new(caller.clone(), RENEWAL_TIME).impatient(), SystemTime::now(), Instant::now());
        let task = tokio::spawn(async move {
            let sight = this.look(&cx, &owner, last.as_deref(), at).await.map(Arc::new);
            let mut slot = lock(&shared);
            if slot.renewal.take_if(|(began, _)| *began == at).is_some() {
                slot.is_failing = sight.is_err();
                if let Ok(sight) = &sight {
                    slot.last = Some(sight.clone());
                    // Early enough to have ended before this one is too old.
                    let lead = (2 * began.elapsed()).max(this.freshness / 10).min(this.freshness / 2);
                    let due = began + this.freshness - lead;
                    tokio::spawn(this.renew_if_used(cx, owner, shared.clone(), at, due));
                }
            }
            sight
        });
        let stopped = |_| Err(Error::new(Code::Draining, "the service is shutting down"));
        let renewal = task.map(move |ended| ended.unwrap_or_else(stopped)).boxed().shared();
        slot.renewal = Some((at, renewal.clone()));
        renewal
    }

    async fn renew_if_used(
        self,
        cx: RequestContext,
        owner: String,
        shared: Arc<Mutex<Slot>>,
        at: SystemTime,
        due: Instant,
    ) {
        sleep_until(due).await;
        let mut slot = lock(&shared);
        let is_newest = slot.renewal.is_none() && slot.last.as_ref().is_some_and(|sight| sight.at == at);
        if is_newest && self.github.has_token(&cx) && slot.used_at.elapsed() < self.freshness * ACTIVE_PERIODS {
            drop(self.begin(&cx.caller, &owner, &shared, &mut slot));
        }
    }

    async fn look(&self, cx: &RequestContext, owner: &str, last: Option<&Sight>, at: SystemTime) -> Result<Sight> {
        let (mut listed, mut indexed) = (self.list(cx, owner).await?, HashMap::new());
        self.table.send_if_modified(|table| {
            let is_named = |it: &Listed| table.selection.named.contains_key(&it.repo.full_name.to_lowercase());
            listed.retain(|it| table.get(it.repo.id).is_some() || table.selection.covers(it) || is_named(it));
            // Whoever has seen a repository turn private, nobody gets it as a public one again.
            let mut is_changed = false;
            for Listed { repo, .. } in listed.iter().filter(|it| it.repo.private) {
                if table.get(repo.id).is_some_and(|known| !known.private) {
                    is_changed = true;
                    table.update(repo.id, |known| known.doubted_at = Some(SystemTime::now()));
                }
            }
            let watched = listed.iter().filter_map(|it| table.get(it.repo.id));
            indexed.extend(
                watched.map(|repo| (repo.id, (repo.commit.is_some(), repo.threads.each_ref().map(|it| it.count)))),
            );
            is_changed
        });
        let earlier = |Listed { repo, features, .. }: &Listed| {
            let is_alike = |it: &&Shown| (it.indexed.as_ref(), &it.features) == (indexed.get(&repo.id), features);
            last?.repos.get(&repo.id).filter(is_alike)?.inspection.as_ref()
        };
        let (mut new, mut known) = (Vec::new(), Vec::new());
        for repo in listed.iter().filter(|it| it.repo.private) {
            match earlier(repo) {
                Some(inspection) => known.push((repo, inspection)),
                None => new.push(repo),
            }
        }
        let mut inspected = self.github.inspector.renew(cx, new, known).await;
        let shown = |listed: Listed| {
            let inspection = inspected.repos.remove(&listed.repo.id).or_else(|| earlier(&listed).cloned());
            let Listed { repo, features, .. } = listed;
            let (inspection, indexed) = (inspection.filter(|_| repo.private), indexed.get(&repo.id).copied());
            (repo.id, Shown { full_name: repo.full_name, private: repo.private, features, inspection, indexed })
        };
        Ok(Sight { repos: listed.into_iter().map(shown).collect(), failure: inspected.failure, at })
    }

    /// An owner of whose repositories only some are named may have thousands, so it is not listed. What a listing lacks is
    /// asked for by name: pages shift, and that of `*` has no stranger's public repository.
    async fn list(&self, cx: &RequestContext, owner: &str) -> Result<Vec<Listed>> {
        let (listings, is_service) = (&self.github.listings, cx.caller.github_token.is_none());
        let (is_listed, mut listed) = (self.table.borrow().selection.lists(owner), Vec::new());
        if is_listed {
            listed = unless_missing(listings.of(cx, owner).await)?.unwrap_or_default();
        } else if !is_service {
            listed = listings.of(cx, ANY_OWNER).await?;
            listed.retain(|it| it.repo.private && it.repo.owner().eq_ignore_ascii_case(owner));
        }
        let names: Vec<_> = {
            let (table, ids) = (self.table.borrow(), listed.iter().map(|it| it.repo.id).collect::<HashSet<_>>());
            let lacking = table.of_owner(owner).map(|(_, repo)| repo).filter(|repo| !ids.contains(&repo.id));
            lacking.filter(|repo| is_service || !repo.private).map(|repo| repo.full_name.clone()).collect()
        };
        for found in listings.look_up(cx, &names).await {
            listed.extend(unless_missing(found)?);
        }
        Ok(listed)
    }
}

fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.code == Code::NotFound { Ok(None) } else { Err(error) })
}

fn lock(slot: &Mutex<Slot>) -> MutexGuard<'_, Slot> {
    slot.lock().expect("no holder panics")
}
