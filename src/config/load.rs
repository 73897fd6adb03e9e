//! Layers the settings: defaults, then a TOML file, then the environment, then flags.

use std::collections::BTreeMap;
use std::path::Path;

use config::{Config, File, FileFormat};

use super::{LlmProvider, Secret, Settings, WebProvider, validate};
use crate::text::decode;

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("cannot read the settings file {path}: {cause}")]
    File { path: String, cause: String },
    #[error("bad setting `{key}`: {cause}")]
    Value { key: String, cause: String },
}

impl SettingsError {
    pub fn value(key: impl Into<String>, cause: impl ToString) -> Self {
        Self::Value { key: key.into(), cause: cause.to_string() }
    }
}

/// `flags` are pairs of a dotted key and its value.
pub fn load(
    file: Option<&Path>,
    environment: impl IntoIterator<Item = (String, String)>,
    flags: &[(String, String)],
) -> Result<Settings, SettingsError> {
    let environment: BTreeMap<_, _> = environment.into_iter().filter(|(_, value)| !value.trim().is_empty()).collect();
    let mut layers = Config::builder();
    if let Some(path) = file {
        layers = layers.add_source(read_file(path)?);
    }
    for (key, value) in variables(&environment)?.iter().chain(flags) {
        layers = layers.set_override(key, value.trim()).map_err(|cause| SettingsError::value(key, cause))?;
    }
    let merged = layers.build().map_err(|cause| SettingsError::value("SLUICE_*", cause))?;
    refuse_fractions(&merged)?;
    let mut settings: Settings = serde_path_to_error::deserialize(merged).map_err(|error| {
        let key = error.path().to_string();
        SettingsError::value(key, without_key(error.into_inner()))
    })?;
    add_usual_credentials(&mut settings, &environment);
    validate::check(&settings)?;
    Ok(settings)
}

fn read_file(path: &Path) -> Result<Config, SettingsError> {
    let failed = |cause: String| SettingsError::File { path: path.display().to_string(), cause };
    let bytes = std::fs::read(path).map_err(|cause| failed(cause.to_string()))?;
    let file = File::from_str(&decode(&bytes).text, FileFormat::Toml);
    Config::builder().add_source(file).build().map_err(|cause| {
        // The parser draws the faulty line, which may hold a secret. Its place and its complaint are enough.
        let cause = cause.to_string();
        let is_drawing = |line: &&str| line.trim_start_matches(char::is_numeric).trim_start().starts_with('|');
        let has_drive = cause.lines().filter(is_drawing).any(|line| line.contains(":\\"));
        let hint = has_drive.then_some(r"write a Windows path in single quotes, as in 'C:\code'");
        failed(cause.lines().filter(|line| !is_drawing(line)).chain(hint).collect::<Vec<_>>().join(": "))
    })
}

/// The library would round them, and 0.5 MB would silently become 1.
fn refuse_fractions(merged: &Config) -> Result<(), SettingsError> {
    for (key, _) in validate::entries(&Settings::default()).filter(|(_, default)| default.is_u64()) {
        if merged.get_float(&key).is_ok_and(|number| number.fract() != 0.0) {
            return Err(SettingsError::value(key, "it must be a whole number"));
        }
    }
    Ok(())
}

/// The message already starts with the key.
fn without_key(error: config::ConfigError) -> String {
    match error {
        config::ConfigError::At { error, .. } => without_key(*error),
        config::ConfigError::Type { unexpected, expected, .. } => format!("expected {expected}, found {unexpected}"),
        other => other.to_string(),
    }
}

/// Other `SLUICE_` names are left alone, because Kubernetes sets many for a service called `sluice`.
fn variables(environment: &BTreeMap<String, String>) -> Result<Vec<(String, String)>, SettingsError> {
    let known = serde_json::to_value(Settings::default()).unwrap_or_default();
    let mut found = Vec::new();
    for (name, value) in environment {
        let Some(key) = name.strip_prefix("SLUICE_").map(str::to_lowercase) else { continue };
        if key.contains("__") || key == "repos" {
            found.push((key.replace("__", "."), value.clone()));
        } else if let Some((section, rest)) = key.split_once('_')
            && known[section].get(rest).is_some()
        {
            let meant = format!("SLUICE_{section}__{rest}").to_uppercase();
            return Err(SettingsError::value(name, format!("two underscores follow the section: {meant}")));
        }
    }
    Ok(found)
}

/// A provider's usual variable fills a gap, and goes to that provider alone.
fn add_usual_credentials(settings: &mut Settings, environment: &BTreeMap<String, String>) {
    let fill = |secret: &mut Option<Secret>, name: &str| {
        *secret = secret.take().or_else(|| environment.get(name).map(|value| Secret::new(value)));
    };
    if settings.github.app.is_none() {
        fill(&mut settings.github.token, "GITHUB_TOKEN");
    }
    match settings.llm.provider {
        Some(LlmProvider::OpenAi) => fill(&mut settings.llm.api_key, "OPENAI_API_KEY"),
        Some(LlmProvider::Azure) => fill(&mut settings.llm.api_key, "AZURE_OPENAI_API_KEY"),
        Some(LlmProvider::Anthropic) => fill(&mut settings.llm.api_key, "ANTHROPIC_API_KEY"),
        Some(LlmProvider::Mistral) => fill(&mut settings.llm.api_key, "MISTRAL_API_KEY"),
        _ => {}
    }
    match settings.web.provider {
        Some(WebProvider::Jina) => fill(&mut settings.web.api_key, "JINA_API_KEY"),
        Some(WebProvider::Brave) => fill(&mut settings.web.api_key, "BRAVE_API_KEY"),
        _ => {}
    }
}
