//! The fleet's side of [`Quota`](crate::upstream::Quota).

use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use redis::{Script, ScriptInvocation};
use serde_json::json;
use uuid::Uuid;

use super::link::{Link, State, in_background, key, millis, script};
use crate::runtime::Grant;
use crate::upstream::books::{Books, Ending, Reading, Verdict};

static BOOKS: LazyLock<Script> = LazyLock::new(|| script(include_str!("quota.lua")));

impl Link {
    /// `None` without Redis.
    pub async fn reserve(&self, books: &Arc<Books>, id: Uuid, grant: &Grant) -> Option<Verdict> {
        self.remember(books);
        loop {
            let _ = self.state.subscribe().wait_for(|state| !matches!(state, State::Rejoining(_))).await;
            let known = books.counts().now();
            let about = json!({"id": id.to_string(), "key": grant.name, "share": grant.share});
            match self.run::<Option<i64>>(&self.call(books, "reserve", Some(known), about)).await? {
                None => self.forgotten(),
                Some(..0) => return Some(Verdict::Unsure),
                Some(0) => return Some(Verdict::Go),
                Some(wait_ms) => return Some(Verdict::Spent(Duration::from_millis(wait_ms.unsigned_abs()))),
            }
        }
    }

    pub fn settle(self: &Arc<Self>, books: &Books, id: Uuid, grant: &Grant, ending: Ending) {
        let about = json!({"id": id.to_string(), "key": grant.name, "more_points": ending.more_points});
        in_background(self, self.call(books, if ending.charged { "charge" } else { "refund" }, ending.reading, about));
    }

    /// Tells Redis what this replica has spent, has on its way, and has heard of each quota.
    pub fn quota_accounts(&self) -> Vec<ScriptInvocation<'static>> {
        let all: Vec<_> = self.quotas.lock().expect("no holder panics").values().filter_map(Weak::upgrade).collect();
        let account = |books: Arc<Books>| {
            let counts = books.counts();
            let calls: Vec<_> = counts.on_their_way.iter().map(Uuid::to_string).collect();
            let is_news = counts.is_confirmed || !calls.is_empty() || !counts.spent.is_empty();
            let account = json!({"is_confirmed": counts.is_confirmed, "calls": calls, "spent": counts.spent});
            is_news.then(|| self.call(&books, "declare", Some(counts.now()), account))
        };
        all.into_iter().filter_map(account).collect()
    }

    fn remember(&self, books: &Arc<Books>) {
        let mut quotas = self.quotas.lock().expect("no holder panics");
        if quotas.insert(books.name.clone(), Arc::downgrade(books)).is_none() && quotas.len().is_multiple_of(64) {
            quotas.retain(|_, books| books.strong_count() > 0);
        }
    }

    fn call(
        &self,
        Books { name, .. }: &Books,
        action: &str,
        reading: Option<Reading>,
        about: serde_json::Value,
    ) -> ScriptInvocation<'static> {
        let mut call = BOOKS.key(key(format!("quota:{name}")));
        call.key(key(format!("calls:{name}"))).key(key("replicas"));
        call.arg(action).arg(self.id.to_string()).arg(about.to_string());
        if let Some(Reading { limit, remaining, reset_epoch, ends_in }) = reading {
            call.arg(&[limit, remaining, reset_epoch, millis(ends_in)]);
        }
        call
    }
}
