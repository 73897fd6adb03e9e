//! Settings and their defaults. `config/sluice.toml` explains each one.

mod error;
mod load;
mod models;
mod paths;
mod placeholder;
mod reload;
mod repo_globs;
mod validate;
mod values;
mod written;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwapOption;
pub use error::SettingsError;
pub use load::load;
pub use models::*;
pub use paths::path;
pub use placeholder::unquoted;
pub use repo_globs::RepoGlobs;
use serde::{Deserialize, Serialize};
use url::Url;
pub use values::{Secret, list};

pub const MB: u64 = 1 << 20;

/// Declares a section with each key's default beside it. Unknown keys are refused.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $key:ident: $kind:ty = $default:expr),* $(,)? }) => {
        #[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $key: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($key: $default,)* }
            }
        }
    };
}
use section;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// What is watched: names, patterns and exclusions.
    pub repos: Vec<String>,
    /// Folders by name, served as `local:NAME`.
    #[serde(deserialize_with = "paths::named")]
    pub local: BTreeMap<String, PathBuf>,
    pub server: ServerSettings,
    pub auth: AuthSettings,
    pub http: HttpSettings,
    pub github: GitHubSettings,
    pub watch: WatchSettings,
    pub snapshot: SnapshotSettings,
    pub cache: CacheSettings,
    pub index: IndexSettings,
    pub llm: LlmSettings,
    pub embed: EmbedSettings,
    pub web: WebSettings,
    pub rerank: RerankSettings,
    pub analyze: AnalyzeSettings,
    pub log: LogSettings,
    pub audit: AuditSettings,
    /// The settings file, the files that secrets were read from and the audit log, as canonical paths. They are never served.
    #[serde(skip)]
    pub own_files: Vec<PathBuf>,
    /// The last reading since the start, shared by all clones. Its files and secrets are never served either.
    #[serde(skip)]
    pub reloaded: Arc<ArcSwapOption<Settings>>,
}

impl Settings {
    /// The part of `cache.max_disk_mb` that is for vectors.
    pub fn max_vector_bytes(&self) -> u64 {
        self.embed.provider.map_or(0, |_| self.cache.max_disk_mb.saturating_mul(MB) / 5)
    }
}

section!(ServerSettings {
    #[serde(deserialize_with = "values::address")]
    listen: SocketAddr = ([127, 0, 0, 1], 8080).into(),
    max_concurrent: usize = 256,
    max_queued: usize = 1024,
    deadline_ms: u64 = 15_000,
    model_deadline_ms: u64 = 120_000,
    max_deadline_ms: u64 = 3_600_000,
    drain_delay_ms: u64 = 0,
    drain_ms: u64 = 25_000,
    max_connections: usize = 4096,
    max_body_mb: u64 = 8,
    max_buffered_mb: u64 = 128,
    read_timeout_ms: u64 = 10_000,
    write_timeout_ms: u64 = 30_000,
    allowed_origins: Vec<String> = Vec::new(),
    allowed_hosts: Vec<String> = Vec::new(),
});

section!(AuthSettings {
    open: bool = false,
    open_without_keys: bool = false,
    allowed_repos: RepoGlobs = RepoGlobs::default(),
    keys: Vec<ApiKey> = Vec::new(),
});

impl AuthSettings {
    pub fn is_open(&self) -> bool {
        self.open || (self.open_without_keys && self.keys.is_empty())
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ApiKey {
    pub name: String,
    pub key: Secret,
    #[serde(default)]
    pub repos: RepoGlobs,
    /// Whether public repositories outside `repos` are allowed too.
    #[serde(default)]
    pub public: bool,
    #[serde(default = "whole_share")]
    pub share: f64,
}

fn whole_share() -> f64 {
    1.0
}

section!(HttpSettings {
    max_concurrent: usize = 50,
    attempts: u32 = 3,
    retry_delay_ms: u64 = 200,
    timeout_ms: u64 = 11_000,
    #[serde(deserialize_with = "paths::optional")]
    ca_file: Option<PathBuf> = None,
});

section!(GitHubSettings {
    api_url: Url = Url::parse("https://api.github.com").expect("a valid address"),
    graphql_url: Option<Url> = None,
    token: Option<Secret> = None,
    app: Option<GitHubApp> = None,
    webhook_secret: Option<Secret> = None,
    max_concurrent: usize = 20,
    freshness_secs: u64 = 60,
    max_stale_secs: u64 = 3600,
    download_hosts: Vec<String> = Vec::new(),
});

impl GitHubSettings {
    /// What keeps two GitHubs apart in a cache or in Redis: `api_url`, without any password in it.
    pub fn instance(&self) -> String {
        self.api_url.origin().ascii_serialization() + self.api_url.path()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitHubApp {
    /// The App's client ID, or its numeric ID.
    pub id: String,
    pub installation_id: u64,
    pub private_key: Secret,
}

section!(WatchSettings {
    poll_secs: u64 = 60,
    sweep_secs: u64 = 86_400,
    forks: bool = false,
    archived: bool = false,
    quota_share: f64 = 0.2
});

section!(SnapshotSettings {
    max_concurrent: usize = 2,
    max_queued: usize = 64,
    timeout_secs: u64 = 900,
    max_archive_mb: u64 = 1024,
    max_unpacked_mb: u64 = 4096,
    max_files: usize = 250_000,
    max_file_mb: u64 = 2,
});

section!(CacheSettings {
    #[serde(deserialize_with = "paths::optional")]
    dir: Option<PathBuf> = None,
    max_memory_mb: u64 = 512,
    max_disk_mb: u64 = 10_240,
    redis_url: Option<Secret> = None,
    redis_timeout_ms: u64 = 250,
    shared_max_mb: u64 = 512,
    shared_archive_max_mb: u64 = 128,
    shared_ttl_secs: u64 = 3600,
    share_private: bool = false,
});

section!(IndexSettings {
    url: Option<Url> = None,
    name: String = "sluice".into(),
    username: Option<String> = None,
    password: Option<Secret> = None,
});

impl CacheSettings {
    pub fn dir(&self) -> PathBuf {
        self.dir.clone().unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("sluice"))
    }
}

section!(AuditSettings {
    #[serde(deserialize_with = "paths::optional")]
    path: Option<PathBuf> = None,
});

section!(LogSettings { level: LogLevel = LogLevel::Info, format: LogFormat = LogFormat::Text });

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogLevel {
    Error,
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

impl ServerSettings {
    /// The end of the drain time, in which work is told to wrap up.
    pub fn last_call(&self) -> std::time::Duration {
        std::time::Duration::from_millis((self.drain_ms / 4).min(2000))
    }
}
