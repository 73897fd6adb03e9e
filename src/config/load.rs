//! Layers the settings: defaults, then a TOML file, then the environment, then flags.

use std::collections::BTreeMap;
use std::path::Path;

use toml::{Table, Value};

use super::error::without_login;
use super::paths::WINDOWS_HINT;
use super::placeholder::{secret_fault, unquoted};
use super::written::{Files, Written};
use super::{LlmProvider, Secret, Settings, SettingsError, WebProvider, validate};
use crate::text::decode;

/// `flags` are pairs of a dotted key and its value.
pub fn load(
    file: Option<&Path>,
    environment: impl IntoIterator<Item = (String, String)>,
    flags: &[(String, String)],
) -> Result<Settings, SettingsError> {
    let environment = environment.into_iter().map(|(name, value)| (name, unquoted(&value).to_owned()));
    let mut environment: BTreeMap<_, _> = environment.filter(|(_, value)| !value.is_empty()).collect();
    let in_file = Value::Table(file.map(read_file).transpose()?.unwrap_or_default());
    let mut merged = in_file.clone();
    for (key, value) in variables(&environment)?.iter().chain(flags) {
        *place(&mut merged, key) = value.as_str().into();
    }
    let names_github = merged.get("github").is_some_and(|github| github.get("api_url").is_some());
    let names_hub = merged.get("embed").is_some_and(|embed| embed.get("hub_url").is_some());
    let folder = file.and_then(|file| std::path::absolute(file).ok()?.parent()?.canonicalize().ok());
    let files = Files { folder, ..Files::default() };
    let written = Written { value: &merged, in_file: Some(&in_file), files: &files };
    let mut settings: Settings = serde_path_to_error::deserialize(written)
        .map_err(|error| SettingsError::value(error.path().to_string(), error.inner()))?;
    settings.own_files = file.and_then(|file| file.canonicalize().ok()).into_iter().chain(files.read.take()).collect();
    // It may not exist yet.
    let beside =
        |path: &Path| Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    settings.own_files.extend(settings.audit.path.as_deref().and_then(beside));
    // A clone address can hold a token, which has no use here and would be printed.
    settings.repos = settings.repos.iter().map(|name| without_login(name)).collect();
    follow_github_token(&mut settings, &mut environment, names_github)?;
    if let Some(url) = environment.get("HF_ENDPOINT").filter(|_| !names_hub && settings.embed.provider.is_some()) {
        settings.embed.hub_url = url.parse().map_err(|cause| SettingsError::value("HF_ENDPOINT", cause))?;
    }
    add_usual_credentials(&mut settings, &environment)?;
    validate::check(&settings)?;
    Ok(settings)
}

fn read_file(path: &Path) -> Result<Table, SettingsError> {
    let failed = |cause: String| SettingsError::File { path: path.display().to_string(), cause };
    let bytes = std::fs::read(path).map_err(|cause| failed(cause.to_string()))?;
    let decoded = decode(&bytes);
    let text = &decoded.text;
    // A comment may lose a letter, and a value may not.
    let is_damaged = |line: &str| {
        line.split_once(char::REPLACEMENT_CHARACTER)
            .is_some_and(|(before, _)| !before.replace('\t', " ").contains(" #"))
    };
    if let Some(index) = text.lines().position(|line| decoded.lossy && !line.starts_with('#') && is_damaged(line)) {
        return Err(failed(format!("line {}: it is not UTF-8; save the file in that encoding", index + 1)));
    }
    // In full, the parser's message draws the faulty line, which may hold a secret.
    toml::from_str(text).map_err(|cause| {
        let index = text.bytes().take(cause.span().map_or(0, |span| span.start)).filter(|&byte| byte == b'\n').count();
        let hint = match text.lines().nth(index).unwrap_or_default() {
            line if line.contains(":\\") => format!("; {WINDOWS_HINT}"),
            line if line.contains(['“', '”', '‘', '’']) => "; write straight quotes, not curly ones".into(),
            line if line.contains(|c: char| !c.is_ascii() && (c.is_whitespace() || c == '\u{200b}')) => {
                "; the line holds a non-breaking or invisible space".into()
            }
            _ => String::new(),
        };
        failed(format!("line {}: {}{hint}", index + 1, cause.message()))
    })
}

/// Where a dotted key's value goes. A folder's name may hold dots of its own.
fn place<'a>(settings: &'a mut Value, key: &str) -> &'a mut Value {
    key.splitn(if key.starts_with("local.") { 2 } else { usize::MAX }, '.').fold(settings, |outer, name| {
        if !outer.is_table() {
            *outer = Table::new().into();
        }
        outer.as_table_mut().expect("it was just made one").entry(name).or_insert(Table::new().into())
    })
}

/// Other `SLUICE_` names are left alone, because Kubernetes sets many for a service called `sluice`.
fn variables(environment: &BTreeMap<String, String>) -> Result<Vec<(String, String)>, SettingsError> {
    let known = serde_json::to_value(Settings::default()).unwrap_or_default();
    let mut found = Vec::new();
    for (name, value) in environment {
        let Some(key) = name.strip_prefix("SLUICE_").map(str::to_lowercase) else { continue };
        if let Some(header) = key.strip_prefix("llm__headers__") {
            // A variable's name cannot hold a hyphen, and a header's hardly ever holds an underscore.
            found.push((format!("llm.headers.{}", header.replace("__", ".").replace('_', "-")), value.clone()));
        } else if key.contains("__") || key == "repos" {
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

/// `GITHUB_API_URL`, as Actions sets it, says which GitHub `GITHUB_TOKEN` is for. The token goes there or nowhere.
fn follow_github_token(
    settings: &mut Settings,
    environment: &mut BTreeMap<String, String>,
    names_github: bool,
) -> Result<(), SettingsError> {
    let github = &mut settings.github;
    let Some(url) = environment.get("GITHUB_API_URL").filter(|_| github.token.is_none() && github.app.is_none()) else {
        return Ok(());
    };
    let url = url::Url::parse(url).map_err(|cause| SettingsError::value("GITHUB_API_URL", cause))?;
    if !names_github {
        github.api_url = url;
    } else if github.api_url.origin() != url.origin() {
        environment.remove("GITHUB_TOKEN");
    }
    Ok(())
}

/// A provider's usual variable fills a gap, and goes to that provider alone.
fn add_usual_credentials(settings: &mut Settings, environment: &BTreeMap<String, String>) -> Result<(), SettingsError> {
    let mut fault = None;
    let mut fill = |secret: &mut Option<Secret>, name: &str| {
        if let (None, Some(value)) = (&secret, environment.get(name)) {
            let refuse = |cause| SettingsError::value(name, format!("{cause}; set it to the secret, or unset it"));
            fault = fault.take().or(secret_fault(value, None).map(refuse));
            *secret = Some(Secret::new(value));
        }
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
    fault.map_or(Ok(()), Err)
}
