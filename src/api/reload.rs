//! Takes a new reading of the settings into the running service: `auth`, `repos` and the secrets.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::auth::Callers;
use crate::catalog::Selection;
use crate::config::{Settings, SettingsError};
use crate::jobs::Services;
use crate::runtime::Usage;
use crate::upstream::secret_header;

#[derive(Clone)]
pub struct Reloader {
    pub(super) services: Arc<Services>,
    pub(super) callers: Arc<ArcSwap<Callers>>,
}

impl Reloader {
    /// Settings that could not be read, or are bad, change nothing.
    pub fn take(&self, reading: Result<Settings, SettingsError>) {
        let taken = reading.and_then(|settings| self.apply(settings));
        self.services.metrics.reload_failed.set(taken.is_err().into());
        match taken {
            Ok(()) => tracing::info!("reloaded the settings"),
            Err(cause) => tracing::error!(%cause, "could not reload the settings, and keeps the old ones"),
        }
    }

    fn apply(&self, new: Settings) -> Result<(), SettingsError> {
        let Services { settings, github, watcher, metrics, .. } = &*self.services;
        let difference = settings.difference(&new);
        for (key, (_, new)) in difference.secrets.iter().filter(|(key, _)| !key.ends_with("private_key")) {
            secret_header(new.expose()).map_err(|unfit| SettingsError::value(key, unfit))?;
        }
        let selection = Selection::new(&new.repos, &settings.watch, &github.site)?;
        // The last step that can fail.
        if ["github.token", "github.app.private_key"].iter().any(|key| difference.secrets.contains_key(*key)) {
            github.renew_credential(&new)?;
            watcher.renew_access();
        }

        watcher.set_selection(selection);
        difference.secrets.values().for_each(|(old, new)| old.renew(new));
        new.auth.keys.iter().for_each(|key| metrics.count_usage(&key.name, 0, Usage::default()));
        self.callers.store(Arc::new(self.callers.load().reloaded(&new.auth)));
        if !difference.for_restart.is_empty() {
            let keys = Vec::from_iter(difference.for_restart).join(", ");
            tracing::warn!("these settings have changed, and need a restart: {keys}");
        }
        settings.reloaded.store(Some(Arc::new(new)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use http::header::AUTHORIZATION;
    use http::{HeaderMap, HeaderValue};

    use super::*;

    #[tokio::test]
    async fn beyond_loopback_too_the_last_key_can_be_taken_away() {
        let cache = tempfile::tempdir().unwrap();
        let read = |keys| {
            let flags = [
                ("server.listen", "0.0.0.0:0"),
                ("github.api_url", "http://127.0.0.1:1"),
                ("cache.dir", cache.path().to_str().unwrap()),
                ("auth.keys", keys),
            ];
            crate::config::load(None, [], &flags.map(|(key, value)| (key.into(), value.into())))
        };
        let services = Services::start(read(r#"[{"name": "ann", "key": "k1"}]"#).unwrap()).await.unwrap();
        let callers = Arc::new(ArcSwap::from_pointee(Callers::new(&services.settings)));
        let with_key = HeaderMap::from_iter([(AUTHORIZATION, HeaderValue::from_static("k1"))]);
        let served = || [&with_key, &HeaderMap::new()].map(|headers| callers.load().caller(headers).is_ok());
        assert_eq!(served(), [true, false]);
        Reloader { services, callers: callers.clone() }.take(read("[]"));
        assert_eq!(served(), [false, false]);
    }
}
