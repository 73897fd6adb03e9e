//! Whom GitHub sees: the service itself, or a caller with a token of their own. Each has its quota and its gate.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use sha2::{Digest, Sha256};

use super::app::App;
use super::request::Bucket;
use crate::config::{GitHubSettings, Secret, SettingsError};
use crate::runtime::Caller;
use crate::runtime::gate::{Gate, INNER_QUEUE};
use crate::upstream::{Budget, Pause, Quota, Upstream};

const MAX_IDENTITIES: u64 = 10_000;
/// Longer than any window of quota, so that a spent one is not forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(2 * 3600);

/// GitHub's documented limits.
fn budget(bucket: Bucket, anonymous: bool) -> Budget {
    let (limit, window_secs) = match (bucket, anonymous) {
        (Bucket::Core, true) => (60, 3600),
        (Bucket::Core | Bucket::GraphQl, _) => (5000, 3600),
        (Bucket::Search, false) => (30, 60),
        (Bucket::Search | Bucket::CodeSearch, _) => (10, 60),
    };
    Budget { limit, window: Duration::from_secs(window_secs) }
}

pub enum Credential {
    None,
    Token(Secret),
    App(Arc<App>),
}

pub struct Identity {
    /// A digest. It names the identity in cache keys and in Redis, where the token itself never goes.
    pub name: String,
    pub credential: Credential,
    pub is_the_services: bool,
    pub gate: Gate,
    /// GitHub's secondary limits stop all of an identity's calls.
    pub pause: Pause,
    quotas: [Quota; 4],
    bucket_pauses: [Pause; 4],
}

impl Identity {
    fn new(credential: Credential, is_the_services: bool, settings: &GitHubSettings, upstream: &Upstream) -> Self {
        let name = match &credential {
            Credential::None => digest(settings, "anonymous", ""),
            Credential::Token(token) => digest(settings, "token", token.expose()),
            Credential::App(app) => digest(settings, "installation", &app.installation_id.to_string()),
        };
        let anonymous = matches!(credential, Credential::None);
        let quota = |bucket: Bucket| {
            Quota::new(format!("{name}:{}", bucket.name()), budget(bucket, anonymous), &upstream.fleet)
        };
        Self {
            gate: Gate::new("github", settings.max_concurrent, INNER_QUEUE, &upstream.metrics),
            pause: Pause::new(&name, &upstream.fleet),
            quotas: Bucket::ALL.map(quota),
            bucket_pauses: Bucket::ALL.map(|bucket| Pause::new(&format!("{name}:{}", bucket.name()), &upstream.fleet)),
            credential,
            is_the_services,
            name,
        }
    }

    fn of_service(settings: &GitHubSettings, upstream: &Upstream) -> Result<Self, SettingsError> {
        let credential = match (&settings.app, &settings.token) {
            (Some(app), _) => Credential::App(Arc::new(App::new(app, settings, upstream)?)),
            // A copy that no reload renews: an identity is named for its token, and whoever sends that token shares it.
            (None, Some(token)) => Credential::Token(Secret::new(token.expose())),
            (None, None) => Credential::None,
        };
        Ok(Self::new(credential, true, settings, upstream))
    }

    pub fn quota(&self, bucket: Bucket) -> &Quota {
        &self.quotas[bucket as usize]
    }

    pub fn bucket_pause(&self, bucket: Bucket) -> &Pause {
        &self.bucket_pauses[bucket as usize]
    }

    pub async fn paused_for(&self, bucket: Bucket) -> Option<Duration> {
        let (all, one) = tokio::join!(self.pause.remaining(), self.bucket_pause(bucket).remaining());
        all.max(one)
    }
}

pub struct Identities {
    service: ArcSwap<Identity>,
    anonymous: Arc<Identity>,
    callers: moka::sync::Cache<String, Arc<Identity>>,
    settings: GitHubSettings,
    upstream: Upstream,
}

impl Identities {
    pub fn new(settings: &GitHubSettings, upstream: &Upstream) -> Result<Self, SettingsError> {
        let callers = moka::sync::Cache::builder()
            .max_capacity(MAX_IDENTITIES)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .time_to_idle(FORGET_AFTER);
        Ok(Self {
            service: ArcSwap::from_pointee(Identity::of_service(settings, upstream)?),
            anonymous: Arc::new(Identity::new(Credential::None, false, settings, upstream)),
            callers: callers.build(),
            settings: settings.clone(),
            upstream: upstream.clone(),
        })
    }

    /// Takes the token, or the App's key, of these settings.
    pub fn renew(&self, new: &GitHubSettings) -> Result<(), SettingsError> {
        let settings = GitHubSettings { token: new.token.clone(), app: new.app.clone(), ..self.settings.clone() };
        self.service.store(Arc::new(Identity::of_service(&settings, &self.upstream)?));
        Ok(())
    }

    /// For what is public, when an organization refuses a token.
    pub fn anonymous(&self) -> Arc<Identity> {
        let service = self.service.load_full();
        if let Credential::None = service.credential { service } else { self.anonymous.clone() }
    }

    pub fn of(&self, caller: &Caller) -> Arc<Identity> {
        let service = self.service.load_full();
        let Some(token) = &caller.github_token else { return service };
        let name = digest(&self.settings, "token", token.expose());
        // The same token is the same quota, whoever sends it.
        if name == service.name {
            return service;
        }
        let new = || Identity::new(Credential::Token(token.clone()), false, &self.settings, &self.upstream);
        self.callers.get_with(name, || Arc::new(new()))
    }
}

fn digest(settings: &GitHubSettings, kind: &str, value: &str) -> String {
    hex::encode(Sha256::digest(format!("{} {kind} {value}", settings.instance())))
}
