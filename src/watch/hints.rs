//! News that something has changed, from a webhook or from another replica. A hint only says what to ask GitHub about,
//! so one that is lost, repeated, late or wrong does no harm.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::{Inner, Watcher};
use crate::catalog::WatchedRepo;
use crate::github::Target;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hint {
    pub news: News,
    /// Of the repository, if it is about one.
    pub id: Option<u64>,
    pub name: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum News {
    Push {
        is_to_default_branch: bool,
    },
    /// With the thread's number, if it is known.
    Threads(Option<u64>),
    /// Anything that may change which repositories there are, or who may see them.
    Access,
    /// The fleet's poller has shared a poll.
    Polled,
}

impl Watcher {
    /// When it returns, this replica has acted on them, and the others have been told.
    pub async fn hear(&self, hints: Vec<Hint>, is_private: bool) {
        self.0.tell_all(hints, is_private).await;
    }
}

impl Inner {
    pub(super) async fn tell_all(&self, mut hints: Vec<Hint>, is_private: bool) {
        for hint in &mut hints {
            hint.id = self.repo_of(hint).map(|repo| repo.id).or(hint.id);
            self.act_on(hint).await;
            hint.name.take_if(|_| !self.upstream.fleet.shares(is_private));
        }
        self.announce(&hints).await;
        self.save_doubts(&hints).await;
    }

    async fn save_doubts(&self, hints: &[Hint]) {
        if hints.iter().any(|hint| hint.news == News::Access) {
            self.save().await;
        }
    }

    pub(super) async fn announce(&self, hints: &[Hint]) {
        if let (false, Ok(text)) = (hints.is_empty(), serde_json::to_string(hints)) {
            self.upstream.fleet.announce(&text).await;
        }
    }

    pub(super) async fn keep_listening(self: Arc<Self>) {
        let Some(mut news) = self.upstream.fleet.news() else { return };
        let has_webhooks = self.settings.github.webhook_secret.is_some();
        if has_webhooks {
            // Redis may hold replies from before an event that came before this replica did.
            self.github.doubt(None);
        }
        loop {
            let hints = match news.recv().await {
                Ok(Some(text)) => serde_json::from_str(&text).unwrap_or_default(),
                // What was missed may have taken access away.
                _ if has_webhooks => {
                    vec![Hint { news: News::Access, id: None, name: None }]
                }
                _ => Vec::new(),
            };
            for hint in &hints {
                self.act_on(hint).await;
            }
            self.save_doubts(&hints).await;
        }
    }

    fn repo_of(&self, Hint { id, name, .. }: &Hint) -> Option<Arc<WatchedRepo>> {
        let table = self.watched.table();
        id.and_then(|id| table.get(id)).or_else(|| table.named(&name.as_ref()?.to_lowercase())).cloned()
    }

    async fn act_on(&self, hint: &Hint) {
        let (repo, now) = (self.repo_of(hint), SystemTime::now());
        if let Some(name) = repo.as_ref().map(|repo| &repo.full_name).or(hint.name.as_ref()) {
            self.github.doubt(Some(name));
        }
        match (hint.news, repo) {
            (News::Push { is_to_default_branch }, Some(repo))
                if is_to_default_branch || repo.target != Target::DefaultBranch =>
            {
                let forget_head = |repo: &mut WatchedRepo| {
                    (repo.facts.head, repo.facts.read_at, repo.changes) = (None, now, repo.changes + 1);
                };
                self.watched.change(|table| table.update(repo.id, forget_head));
            }
            (News::Threads(number), Some(repo)) => self.threads.moved(repo.id, number),
            (News::Access, repo) => {
                self.github.doubt(None);
                self.watched.change(|table| {
                    table.doubted_at = now;
                    repo.iter().for_each(|repo| table.update(repo.id, |repo| repo.doubted_at = Some(now)));
                });
                self.poll_now();
                if let Some(id) = hint.id {
                    self.github.repos.forget(id).await;
                }
            }
            (News::Polled, _) => self.poller.notify_one(),
            (_, None) if hint.id.is_none() && hint.name.is_none() => self.poll_now(),
            _ => {}
        }
    }
}
