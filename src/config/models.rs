//! Settings of the optional outside services: the model, embeddings, web search and the reranker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Secret, section};

section!(LlmSettings {
    provider: Option<LlmProvider> = None,
    base_url: Option<Url> = None,
    model: Option<String> = None,
    api_key: Option<Secret> = None,
    headers: BTreeMap<String, Secret> = BTreeMap::new(),
    max_concurrent: usize = 10,
    requests_per_minute: Option<u64> = None,
    tokens_per_minute: Option<u64> = None,
    context_tokens: Option<usize> = None,
    max_output_tokens: Option<usize> = None,
    timeout_ms: u64 = 300_000,
    cache_secs: u64 = 86_400,
    structured_output: StructuredOutput = StructuredOutput::Schema,
    temperature: Option<f64> = None,
    reasoning_effort: Option<String> = None,
    anthropic_version: String = "2026-10-21".into(),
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

/// What the server is asked to enforce. The schema is always in the prompt too, and always checked here.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StructuredOutput {
    Schema,
    Json,
    Prompt,
}

section!(EmbedSettings {
    provider: Option<EmbedProvider> = None,
    model: Option<String> = None,
    base_url: Option<Url> = None,
    api_key: Option<Secret> = None,
    max_concurrent: usize = 4,
    query_prefix: String = String::new(),
    passage_prefix: String = String::new(),
    hub_url: Url = Url::parse("https://huggingface.co").expect("a valid address"),
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EmbedProvider {
    Local,
    Compatible,
}

section!(WebSettings {
    provider: Option<WebProvider> = None,
    url: Option<Url> = None,
    api_key: Option<Secret> = None,
    cache_secs: Option<u64> = None,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WebProvider {
    Jina,
    Brave,
    Searxng,
}

section!(RerankSettings {
    provider: Option<RerankProvider> = None,
    url: Option<Url> = None,
    model: Option<String> = None,
    api_key: Option<Secret> = None,
    candidates: usize = 32,
    weight: f32 = 0.5,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RerankProvider {
    Tei,
    Cohere,
}

section!(AnalyzeSettings { max_files: usize = 2000, max_tokens: usize = 2_000_000, batch_tokens: usize = 8000 });
