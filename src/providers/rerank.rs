//! An outside reranker, in the protocol of Text Embeddings Inference or of Cohere.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use http::Method;
use http::header::AUTHORIZATION;
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::limits::Limits;
use crate::config::{RerankProvider, RerankSettings, Settings, SettingsError};
use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::text::Masked;
use crate::upstream::{Attempt, Headers, Pool, Refusal, Service, Upstream, read_json};

const MAX_CANDIDATES: usize = 256;
/// TEI's default limit, and the number that Cohere bills as one search.
const TEI_TEXTS: usize = 32;
const COHERE_TEXTS: usize = 100;
/// The query shares the window with each text, so it may take only this part of a text's length.
const QUERY_PART: usize = 4;
/// One caller's unusual text can bring a refusal, and should not shorten everybody's for good.
const FORGET_LIMITS_AFTER: Duration = Duration::from_secs(600);

#[derive(Clone)]
pub struct Reranker {
    pub settings: Arc<RerankSettings>,
    first: Terms,
    learnt: Cache<(), Terms>,
    headers: Headers,
    pool: Pool,
    cpu: Cpu,
}

/// What the server takes, as far as its refusals have shown.
#[derive(Clone)]
struct Terms {
    url: Url,
    limits: Limits,
}

/// Why a call gave no scores.
enum Setback {
    Failed(Error),
    Needs(Terms),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Ranking {
    Tei(Vec<Scored>),
    Cohere {
        #[serde(alias = "data")]
        results: Vec<Scored>,
    },
}

#[derive(Deserialize)]
struct Scored {
    index: usize,
    #[serde(alias = "relevance_score")]
    score: f32,
}

impl Reranker {
    /// `None` when no reranker is configured.
    pub fn new(settings: &Settings, upstream: &Upstream, cpu: &Cpu) -> Result<Option<Self>, SettingsError> {
        let (settings, bad) = (&settings.rerank, |key, cause: &str| Err(SettingsError::value(key, cause)));
        let mut url = match (settings.provider, &settings.url) {
            (None, None) => return Ok(None),
            (None, Some(_)) => return bad("rerank.provider", "set it too: tei or cohere"),
            (Some(_), None) => return bad("rerank.url", "`rerank.provider` needs it"),
            (Some(_), Some(url)) => url.clone(),
        };
        if settings.provider == Some(RerankProvider::Cohere) && settings.model.is_none() {
            return bad("rerank.model", "this `rerank.provider` needs it");
        }
        if !(0.0..=1.0).contains(&settings.weight) {
            return bad("rerank.weight", "it must be from 0 to 1");
        }
        if settings.candidates > MAX_CANDIDATES {
            return bad("rerank.candidates", &format!("it must be at most {MAX_CANDIDATES}"));
        }
        url.set_path(&format!("{}/rerank", url.path().trim_end_matches('/').trim_end_matches("/rerank")));
        let mut headers = Headers::default();
        if let Some(key) = &settings.api_key {
            headers
                .add_secret(AUTHORIZATION, "Bearer ", key)
                .map_err(|bad| SettingsError::value("rerank.api_key", bad))?;
        }
        let texts = if settings.provider == Some(RerankProvider::Cohere) { COHERE_TEXTS } else { TEI_TEXTS };
        let first = Terms { url, limits: Limits::of(texts) };
        let learnt = Cache::builder().time_to_live(FORGET_LIMITS_AFTER).build();
        let (settings, pool) = (Arc::new(settings.clone()), upstream.pool.clone());
        Ok(Some(Self { settings, first, learnt, headers, pool, cpu: cpu.clone() }))
    }

    /// How well each text answers the query, from 0 to 1, in the texts' order.
    pub async fn scores(&self, cx: &RequestContext, query: &Masked, texts: &[Masked]) -> Result<Vec<f32>> {
        let query = &Masked::new(query.without_masks());
        let (mut terms, mut has_changed) = (self.learnt.get(&()).unwrap_or_else(|| self.first.clone()), false);
        // Each change halves a limit or leaves the first address, so this ends.
        let mut scores = loop {
            let calls =
                try_join_all(texts.chunks(terms.limits.texts).map(|texts| self.call(cx, &terms, query, texts))).await;
            match calls {
                Ok(scores) => break scores.concat(),
                Err(Setback::Needs(other)) => (terms, has_changed) = (other, true),
                Err(Setback::Failed(error)) => return Err(error),
            }
        };
        if has_changed {
            self.learnt.insert((), terms);
        }
        // Some servers give a model's raw logits.
        if scores.iter().any(|score| !(0.0..=1.0).contains(score)) {
            scores.iter_mut().for_each(|score| *score = 1.0 / (1.0 + (-*score).exp()));
        }
        Ok(scores)
    }

    /// Scores one short text.
    pub async fn probe(&self, cx: &RequestContext) -> Result<String> {
        self.scores(cx, &"git".into(), &["git".into()]).await.map(|_| "it scores texts".into())
    }

    async fn call(
        &self,
        cx: &RequestContext,
        terms: &Terms,
        query: &Masked,
        texts: &[Masked],
    ) -> Result<Vec<f32>, Setback> {
        let query = query.truncated(terms.limits.text_bytes / QUERY_PART);
        let texts: Vec<_> = texts.iter().map(|text| text.truncated(terms.limits.text_bytes)).collect();
        let body = match self.settings.provider {
            Some(RerankProvider::Cohere) => json!({"model": self.settings.model, "query": query, "documents": texts}),
            _ => json!({"query": query, "texts": texts, "truncate": true}),
        };
        let attempt = || async {
            let request = self.pool.request(Method::POST, terms.url.clone()).headers(self.headers.now()).json(&body);
            let reply = self.pool.send(cx, Service::Rerank, request).await?;
            if reply.status().is_success() {
                let take = |(Ranking::Tei(results) | Ranking::Cohere { results }): Ranking| Ok(results);
                return read_json(&self.cpu, cx, Service::Rerank, reply, take).await;
            }
            let refusal = Refusal::read(reply, &self.headers.now()).await;
            let other = self.after(&refusal, terms.clone(), &query, &texts);
            Attempt::Ok(Err(Setback::Needs(other.ok_or_else(|| refusal.failure(Service::Rerank))?)))
        };
        let mut results = self.pool.retry(cx, Service::Rerank, attempt).await.map_err(Setback::Failed)??;
        results.sort_by_key(|scored| scored.index);
        if !results.iter().map(|scored| scored.index).eq(0..texts.len()) {
            return Err(Setback::Failed(Error::upstream("the reranker did not score each text once")));
        }
        Ok(results.iter().map(|scored| scored.score).collect())
    }

    /// Terms that may avoid this refusal.
    fn after(&self, refusal: &Refusal, mut terms: Terms, query: &Masked, texts: &[Masked]) -> Option<Terms> {
        let is_cohere = self.settings.provider == Some(RerankProvider::Cohere);
        let longest = texts.iter().map(|text| text.len()).fold(query.len() * QUERY_PART, usize::max);
        match refusal.status.as_u16() {
            // Servers that imitate Cohere have the plain path, and Cohere itself has only this one.
            404 | 405 if is_cohere && terms.url.path() == "/rerank" => terms.url.set_path("/v2/rerank"),
            _ => terms.limits = terms.limits.after(refusal, texts.len(), longest)?,
        }
        Some(terms)
    }
}
