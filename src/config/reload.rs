//! What a second reading of the settings changes in a running process.

use std::collections::{BTreeMap, BTreeSet};

use super::validate::entries;
use super::{Secret, Settings};

/// How a new reading differs from the settings that the process began with.
pub struct Difference<'a> {
    /// By their keys, each with what is to take its place.
    pub secrets: BTreeMap<String, (&'a Secret, &'a Secret)>,
    /// The keys that only a restart can change.
    pub for_restart: BTreeSet<String>,
}

impl Settings {
    /// Every credential for an outside service, by its key.
    pub fn secrets(&self) -> BTreeMap<String, &Secret> {
        let Self { github, cache, llm, embed, web, rerank, index, .. } = self;
        let optional = [
            ("github.token", github.token.as_ref()),
            ("github.app.private_key", github.app.as_ref().map(|app| &app.private_key)),
            ("github.webhook_secret", github.webhook_secret.as_ref()),
            ("index.password", index.password.as_ref()),
            ("cache.redis_url", cache.redis_url.as_ref()),
            ("llm.api_key", llm.api_key.as_ref()),
            ("embed.api_key", embed.api_key.as_ref()),
            ("web.api_key", web.api_key.as_ref()),
            ("rerank.api_key", rerank.api_key.as_ref()),
        ];
        let headers = llm.headers.iter().map(|(name, value)| (format!("llm.headers.{name}"), value));
        optional.into_iter().filter_map(|(key, secret)| Some((key.into(), secret?))).chain(headers).collect()
    }

    pub fn difference<'a>(&'a self, new: &'a Self) -> Difference<'a> {
        let changed = entries(self).zip(entries(new)).filter(|(old, new)| old != new).map(|((key, _), _)| key);
        let mut for_restart: BTreeSet<_> = changed.filter(|key| !key.starts_with("auth.")).collect();
        for_restart.extend((self.local != new.local).then(|| "local".into()));

        let (mut secrets, fresh) = (BTreeMap::new(), new.secrets());
        for (key, old) in self.secrets() {
            let Some(new) = fresh.get(&key).filter(|new| new.expose() != old.expose()) else { continue };
            // A key that is meant for a new address must not go to the old one.
            let is_address =
                |other: &String| ["url", "provider", "app", "username"].iter().any(|ending| other.ends_with(ending));
            let has_moved = for_restart.iter().any(|other| section(other) == section(&key) && is_address(other));
            if has_moved || is_address(&key) {
                for_restart.insert(key);
            } else {
                secrets.insert(key, (old, *new));
            }
        }
        Difference { secrets, for_restart }
    }
}

fn section(key: &str) -> Option<&str> {
    key.split('.').next()
}
