//! Refuses values that parse but cannot work, by name, before anything starts.

use std::collections::HashSet;

use serde_json::Value;

use super::{IndexSettings, Settings, SettingsError};

/// Keeps every count and duration far from overflow, whatever its unit.
const LARGEST: u64 = 1_000_000_000;

/// Zero turns these off. Anywhere else it would stop the service from doing anything.
const MAY_BE_ZERO: [&str; 9] = [
    "cache_secs",
    "max_queued",
    "drain_delay_ms",
    "drain_ms",
    "retry_delay_ms",
    "freshness_secs",
    "max_stale_secs",
    "max_memory_mb",
    "shared_archive_max_mb",
];

pub fn check(settings: &Settings) -> Result<(), SettingsError> {
    check_numbers_and_urls(settings)?;
    check_keys(settings)?;
    check_index(&settings.index)?;
    check_repositories(settings)?;
    let Settings { server, github, watch, .. } = settings;
    require(
        watch.quota_share > 0.0 && watch.quota_share <= 1.0,
        "watch.quota_share",
        "it must be above 0 and at most 1",
    )?;
    require(server.max_buffered_mb >= server.max_body_mb, "server.max_buffered_mb", "it is below `max_body_mb`")?;
    require(github.token.is_none() || github.app.is_none(), "github.app", "set it or `github.token`, not both")
}

impl Settings {
    /// Apart from the other checks, because it matters only to a command that listens.
    pub fn check_exposure(&self) -> Result<(), SettingsError> {
        let guarded = self.server.listen.ip().is_loopback() || !self.auth.keys.is_empty() || self.auth.is_open();
        let why =
            "it is beyond loopback; set `auth.keys`, or `auth.open = true` to serve public repositories to anybody";
        require(guarded, "server.listen", why)
    }
}

/// Every key of every section, dotted, with its value.
pub(super) fn entries(settings: &Settings) -> impl Iterator<Item = (String, Value)> + use<> {
    let members = |table: Value| table.as_object().cloned().unwrap_or_default().into_iter();
    let sections = members(serde_json::to_value(settings).unwrap_or_default()).filter(|(name, _)| name != "local");
    sections
        .flat_map(move |(section, table)| members(table).map(move |(name, value)| (format!("{section}.{name}"), value)))
}

fn check_numbers_and_urls(settings: &Settings) -> Result<(), SettingsError> {
    for (key, value) in entries(settings) {
        if let Some(number) = value.as_u64() {
            let least = u64::from(!MAY_BE_ZERO.iter().any(|name| key.ends_with(name)));
            require((least..=LARGEST).contains(&number), &key, &format!("it must be from {least} to {LARGEST}"))?;
        }
        if let Some(url) = value.as_str().filter(|_| key.ends_with("url") && key != "cache.redis_url") {
            let is_web = url.starts_with("http://") || url.starts_with("https://");
            require(is_web, &key, "it must start with http:// or https://")?;
        }
    }
    Ok(())
}

fn check_repositories(settings: &Settings) -> Result<(), SettingsError> {
    let mut names = HashSet::new();
    for (name, path) in &settings.local {
        let key = format!("local.{name}");
        let is_plain = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        require(is_plain, &key, "a name has only letters, digits, `-`, `_` and `.`")?;
        // Patterns ignore case, so one that opened either folder would open both.
        require(names.insert(name.to_lowercase()), &key, "another folder's name differs from it only in letter case")?;
        let fault = if path.exists() { "is not a folder" } else { "does not exist" };
        require(path.is_dir(), &key, &format!("{} {fault}", path.display()))?;
    }
    for name in &settings.repos {
        let refuse = |cause: &str| Err(SettingsError::value("repos", format!("`{name}` {cause}")));
        if name.starts_with(['.', '~']) || std::path::Path::new(name).has_root() && name.matches('/').count() > 2 {
            return refuse("is a path; name a folder under `[local]`, or with `--local`");
        }
        if name.strip_prefix("local:").is_some_and(|folder| !settings.local.contains_key(folder.trim())) {
            return refuse("names no folder; add it under `[local]`, or with `--local`");
        }
    }
    Ok(())
}

fn check_index(IndexSettings { url, name, username, password }: &IndexSettings) -> Result<(), SettingsError> {
    let is_plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_name =
        name.len() <= 200 && name.starts_with(is_plain) && name.chars().all(|it| is_plain(it) || "-_.".contains(it));
    require(is_name, "index.name", "it starts with a small letter or a digit, and has only those, `-`, `_` and `.`")?;
    let has_login = url.as_ref().is_some_and(|url| !url.username().is_empty() || url.password().is_some());
    require(!has_login, "index.url", "give its login as `index.username` and `index.password`")?;
    require(username.is_none() || password.is_some(), "index.password", "`index.username` needs it")?;
    require(password.is_none() || username.is_some(), "index.username", "`index.password` needs it")?;
    require(username.is_none() || url.is_some(), "index.url", "`index.username` needs it")
}

fn check_keys(settings: &Settings) -> Result<(), SettingsError> {
    let (mut names, mut secrets) = (HashSet::new(), HashSet::new());
    for key in &settings.auth.keys {
        let name = &key.name;
        require(!name.is_empty() && names.insert(name), "auth.keys", "each key needs a name of its own")?;
        require(secrets.insert(key.key.expose()), "auth.keys", &format!("`{name}` has the same key as another"))?;
        let is_fraction = key.share > 0.0 && key.share <= 1.0;
        require(is_fraction, "auth.keys", &format!("the share of `{name}` must be above 0 and at most 1"))?;
    }
    Ok(())
}

fn require(holds: bool, key: &str, otherwise: &str) -> Result<(), SettingsError> {
    if holds { Ok(()) } else { Err(SettingsError::value(key, otherwise)) }
}
