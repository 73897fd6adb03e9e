//! What differs between providers, settled once at start-up.

use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::{HeaderName, HeaderValue};
use url::Url;

use crate::config::{LlmProvider, LlmSettings, SettingsError};
use crate::upstream::Headers;

const SMALLEST_WINDOW: usize = 1024;
pub const USUAL_OUTPUT_TOKENS: usize = 8192;

/// Models whose window is not their provider's usual one. The first prefix that matches counts.
const WINDOWS: [(&str, usize); 10] = [
    ("gpt-3.5", 16_000),
    ("gpt-4.1", 1_000_000),
    ("gpt-4o", 128_000),
    ("gpt-5", 128_000),
    ("claude", 200_000),
    ("gemini", 1_000_000),
    ("mistral-large", 128_000),
    ("mistral-medium", 128_000),
    ("codestral", 128_000),
    ("devstral", 128_000),
];

pub struct Profile {
    pub provider: LlmProvider,
    pub model: String,
    pub url: Url,
    pub headers: Headers,
    pub window: usize,
    /// The part of the window that is kept for a reply, in the model's own tokens.
    pub output_tokens: usize,
    /// The most that a prompt may take, in o200k tokens.
    pub prompt_tokens: usize,
    pub settings: LlmSettings,
}

impl Profile {
    /// `None` when no model is configured.
    pub fn new(settings: &LlmSettings) -> Result<Option<Self>, SettingsError> {
        let Some(provider) = settings.provider else {
            let is_half_set = settings.model.is_some() || settings.base_url.is_some();
            let choices = "set it too: openai, azure, anthropic, mistral, ollama or compatible";
            return if is_half_set { Err(SettingsError::value("llm.provider", choices)) } else { Ok(None) };
        };
        let model = settings.model.as_deref().map(str::trim).filter(|model| !model.is_empty());
        let model = model.ok_or_else(|| missing("llm.model"))?;
        check_sampling(provider, settings)?;

        let window = settings.context_tokens.unwrap_or_else(|| window(provider, model));
        if window < SMALLEST_WINDOW {
            return Err(SettingsError::value("llm.context_tokens", format!("it must be at least {SMALLEST_WINDOW}")));
        }
        let output_tokens = settings.max_output_tokens.unwrap_or(USUAL_OUTPUT_TOKENS.min(window / 4));
        if output_tokens + SMALLEST_WINDOW / 2 > window {
            let cause = format!("it leaves no room for a prompt in `llm.context_tokens` ({window})");
            return Err(SettingsError::value("llm.max_output_tokens", cause));
        }
        // A provider never takes a call that is over its limit for a whole minute.
        let per_minute = settings.tokens_per_minute.map_or(usize::MAX, |tokens| tokens as usize);
        if per_minute < SMALLEST_WINDOW {
            return Err(SettingsError::value(
                "llm.tokens_per_minute",
                format!("it must be at least {SMALLEST_WINDOW}"),
            ));
        }
        Ok(Some(Self {
            provider,
            model: model.into(),
            url: endpoint(provider, settings)?,
            headers: headers(provider, settings)?,
            window,
            output_tokens,
            prompt_tokens: (window - output_tokens).min(per_minute / 4 * 3) * usable_percent(provider) / 100,
            settings: settings.clone(),
        }))
    }

    /// The most that so many o200k tokens are likely to be in the model's own.
    pub fn own_tokens(&self, tokens: usize) -> usize {
        tokens * 100 / usable_percent(self.provider)
    }

    /// As opposed to a low guess.
    pub fn is_window_known(&self) -> bool {
        self.settings.context_tokens.is_some() || self.provider == LlmProvider::Ollama
    }
}

/// Other tokenizers need more tokens than o200k for the same code.
fn usable_percent(provider: LlmProvider) -> usize {
    if is_openai(provider) { 95 } else { 70 }
}

/// OpenAI's own models, as opposed to servers that imitate its protocol.
pub fn is_openai(provider: LlmProvider) -> bool {
    matches!(provider, LlmProvider::OpenAi | LlmProvider::Azure)
}

fn missing(key: &str) -> SettingsError {
    SettingsError::value(key, "this `llm.provider` needs it")
}

fn check_sampling(provider: LlmProvider, settings: &LlmSettings) -> Result<(), SettingsError> {
    let refuse = |cause| Err(SettingsError::value("llm.temperature", cause));
    match settings.temperature {
        Some(_) if provider == LlmProvider::Anthropic => refuse("Anthropic's API does not take it"),
        Some(temperature) if !(0.0..=2.0).contains(&temperature) => refuse("it must be from 0 to 2"),
        _ => Ok(()),
    }
}

fn window(provider: LlmProvider, model: &str) -> usize {
    let usual = match provider {
        // Its window is a setting of the server, whatever the model could take.
        LlmProvider::Ollama => return 4096,
        LlmProvider::Compatible => 8192,
        LlmProvider::Mistral => 32_000,
        LlmProvider::OpenAi | LlmProvider::Azure => 128_000,
        LlmProvider::Anthropic => 200_000,
    };
    let name = model.rsplit('/').next().unwrap_or(model).to_lowercase();
    WINDOWS.iter().find(|(prefix, _)| name.starts_with(prefix)).map_or(usual, |&(_, window)| window)
}

/// A bare host gets the provider's usual path, and a pasted endpoint is not doubled.
fn endpoint(provider: LlmProvider, settings: &LlmSettings) -> Result<Url, SettingsError> {
    let usual = match provider {
        LlmProvider::OpenAi => Some("https://api.openai.com"),
        LlmProvider::Anthropic => Some("https://api.anthropic.com"),
        LlmProvider::Mistral => Some("https://api.mistral.ai"),
        LlmProvider::Ollama => Some("http://127.0.0.1:11434"),
        LlmProvider::Azure | LlmProvider::Compatible => None,
    };
    let url = settings.base_url.clone().or_else(|| Url::parse(usual?).ok());
    let mut url = url.ok_or_else(|| missing("llm.base_url"))?;
    let path = url.path().trim_end_matches('/').to_owned();
    if provider == LlmProvider::Anthropic {
        // Its vendors give the address without `/v1`, as its SDKs take it.
        let base = path.strip_suffix("/v1").unwrap_or(&path);
        url.set_path(&if path.ends_with("/messages") { path.clone() } else { format!("{base}/v1/messages") });
        return Ok(url);
    }
    let base = match path.trim_end_matches("/chat/completions").trim_end_matches("/responses") {
        "" | "/openai" | "/openai/v1" if provider == LlmProvider::Azure => {
            // The portal's address for the Responses API has a dated version, which this API refuses.
            let others: Vec<_> = url.query_pairs().into_owned().filter(|(name, _)| name != "api-version").collect();
            url.set_query(None);
            if !others.is_empty() {
                url.query_pairs_mut().extend_pairs(others);
            }
            "/openai/v1"
        }
        "" => "/v1",
        base => base,
    };
    url.set_path(&format!("{base}/chat/completions"));
    Ok(url)
}

fn headers(provider: LlmProvider, settings: &LlmSettings) -> Result<Headers, SettingsError> {
    let mut headers = Headers::default();
    if provider == LlmProvider::Anthropic {
        let version = HeaderValue::from_str(&settings.anthropic_version);
        let version = version.map_err(|bad| SettingsError::value("llm.anthropic_version", bad))?;
        headers.add(HeaderName::from_static("anthropic-version"), version);
    }
    if let Some(key) = &settings.api_key {
        let (name, scheme) = match provider {
            LlmProvider::Anthropic => ("x-api-key", ""),
            LlmProvider::Azure => ("api-key", ""),
            _ => ("authorization", "Bearer "),
        };
        headers
            .add_secret(HeaderName::from_static(name), scheme, key)
            .map_err(|bad| SettingsError::value("llm.api_key", bad))?;
    }
    for (name, value) in &settings.headers {
        let bad = |cause: &str| SettingsError::value(format!("llm.headers.{name}"), cause);
        let name = HeaderName::try_from(name).map_err(|_| bad("it is not a header's name"))?;
        if [HOST, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING].contains(&name) {
            return Err(bad("Sluice sets this header itself"));
        }
        headers.add_secret(name, "", value).map_err(|unfit| bad(&unfit.detail))?;
    }
    // A gateway at another address may add the key itself.
    let needs_key = provider == LlmProvider::Azure || (settings.base_url.is_none() && provider != LlmProvider::Ollama);
    let has_key = settings.api_key.is_some() || headers.now().contains_key(AUTHORIZATION);
    if needs_key && !has_key { Err(missing("llm.api_key")) } else { Ok(headers) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(settings: &str) -> Result<Option<Profile>, SettingsError> {
        let pairs = settings.split_whitespace().filter_map(|pair| pair.split_once('='));
        let flags: Vec<_> = pairs.map(|(key, value)| (format!("llm.{key}"), value.to_owned())).collect();
        Profile::new(&crate::config::load(None, [], &flags)?.llm)
    }

    #[test]
    fn what_is_missing_or_cannot_work_is_named() {
        assert!(profile("").unwrap().is_none());
        for (settings, key) in [
            ("model=m", "llm.provider"),
            ("provider=ollama", "llm.model"),
            ("provider=openai model=m", "llm.api_key"),
            ("provider=compatible model=m", "llm.base_url"),
            ("provider=azure model=m base_url=https://a.test", "llm.api_key"),
            ("provider=anthropic model=m api_key=k temperature=0.5", "llm.temperature"),
            ("provider=ollama model=m headers.host=a.test", "llm.headers.host"),
            ("provider=ollama model=m tokens_per_minute=100", "llm.tokens_per_minute"),
            ("provider=ollama model=m context_tokens=100", "llm.context_tokens"),
            ("provider=ollama model=m max_output_tokens=4000", "llm.max_output_tokens"),
        ] {
            let error = profile(settings).err().unwrap().to_string();
            assert!(error.starts_with(&format!("bad setting `{key}`")), "{settings}: {error}");
        }
    }

    #[test]
    fn an_address_is_read_as_people_paste_it() {
        let url = |provider, base| {
            let settings = format!("provider={provider} model=m api_key=k base_url=http://a.test{base}");
            profile(&settings).unwrap().unwrap().url[url::Position::BeforePath..].to_owned()
        };
        for base in ["", "/", "/v1", "/v1/", "/v1/chat/completions", "/v1/responses"] {
            assert_eq!(url("compatible", base), "/v1/chat/completions");
        }
        for base in ["/", "/openai", "/openai/v1/responses", "/openai/responses?api-version=2025-04-01-preview"] {
            assert_eq!(url("azure", base), "/openai/v1/chat/completions");
        }
        let deployment = "/openai/deployments/d/chat/completions?api-version=2024-10-21";
        assert_eq!(url("azure", deployment), deployment);
        for base in ["/anthropic", "/anthropic/", "/anthropic/v1", "/anthropic/v1/messages"] {
            assert_eq!(url("anthropic", base), "/anthropic/v1/messages");
        }
    }

    #[test]
    fn the_window_goes_by_the_model_except_under_ollama() {
        assert_eq!(window(LlmProvider::Compatible, "anthropic/Claude-x"), 200_000);
        assert_eq!(window(LlmProvider::Compatible, "unheard-of"), 8192);
        assert_eq!(window(LlmProvider::Ollama, "codestral"), 4096);
    }
}
