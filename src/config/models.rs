//! Settings of the optional outside services: the model, web search and the reranker.

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Secret, section};

section!(LlmSettings {
    provider: Option<LlmProvider> = None,
    base_url: Option<Url> = None,
    model: Option<String> = None,
    api_key: Option<Secret> = None,
    max_concurrent: usize = 10,
    context_tokens: Option<usize> = None,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LlmProvider {
    OpenAi,
    Azure,
    Anthropic,
    Mistral,
    Ollama,
    Compatible,
}

section!(WebSettings {
    provider: Option<WebProvider> = None,
    url: Option<Url> = None,
    api_key: Option<Secret> = None,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebProvider {
    Jina,
    Brave,
    Searxng,
}

section!(RerankSettings {
    url: Option<Url> = None,
});

section!(AnalyzeSettings { max_files: usize = 2000, max_tokens: usize = 2_000_000 });
