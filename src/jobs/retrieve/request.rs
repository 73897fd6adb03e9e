//! What a retrieval asks for.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::query::Turn;
use crate::jobs::fields::{one_or_many, word, words};

/// Reading a question of this size costs less than waiting for a turn at the `cpu` gate.
const MAX_QUICK_BYTES: usize = 512;

#[derive(Debug, Clone, Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = RetrieveRequest, examples(json!({"query": "How is the session cookie signed?", "repos": ["pallets/flask"]})))]
pub struct Request {
    /// A question, a symbol, an error message or a stack trace.
    #[schema(min_length = 1, max_length = 32768)]
    pub query: String,
    /// `owner/name`, `owner/name@ref`, `owner/*`, a GitHub link or `local:NAME`. Empty: all of GitHub and the local folders.
    #[serde(default, deserialize_with = "one_or_many")]
    #[schema(max_items = 20)]
    pub repos: Vec<String>,
    /// By default, all that are configured; with `repos`, code and issues.
    #[serde(default, deserialize_with = "words")]
    pub sources: Vec<Source>,
    #[serde(default, deserialize_with = "word")]
    pub mode: Mode,
    /// How many contexts to return.
    #[schema(default = 4, minimum = 1, maximum = 100)]
    pub top_n: Option<usize>,
    /// The most o200k tokens in all the contexts' text together.
    #[schema(minimum = 1)]
    pub max_tokens: Option<usize>,
    /// Globs that code must match, such as `src/**`, `*.py` or `!tests`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    /// Language names, in any letter case.
    #[serde(default, deserialize_with = "one_or_many")]
    pub languages: Vec<String>,
    /// Adds each context's ranking signals.
    #[serde(default)]
    pub explain: bool,
    /// For an answer to a follow-up.
    #[serde(skip)]
    pub history: Vec<Turn>,
}

impl Request {
    pub(super) fn is_quick_to_read(&self) -> bool {
        self.query.len() <= MAX_QUICK_BYTES && self.paths.is_empty() && self.history.is_empty()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Code,
    Issues,
    Repos,
    Web,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Simple,
    /// A model plans the searches and judges the results.
    Professional,
}

impl std::fmt::Display for Source {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
