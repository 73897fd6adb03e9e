//! A server that speaks OpenAI's `/v1/embeddings`.

use std::sync::Mutex;

use futures::future::try_join_all;
use http::Method;
use http::header::AUTHORIZATION;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::vector::Vector;
use crate::config::{EmbedSettings, SettingsError};
use crate::providers::limits::Limits;
use crate::report::{Error, Result};
use crate::runtime::gate::{Gate, INNER_QUEUE};
use crate::runtime::{Cpu, RequestContext};
use crate::text::Masked;
use crate::upstream::{Attempt, Headers, Pool, Refusal, Service, Upstream, read_json};

/// TEI's default limit.
const MAX_TEXTS: usize = 32;
/// The part of the gate that passages may fill. The rest is kept for questions.
const PASSAGE_SHARE: f64 = 0.75;

pub struct Compatible {
    settings: EmbedSettings,
    url: Url,
    headers: Headers,
    learnt: Mutex<Limits>,
    gate: Gate,
    pool: Pool,
    cpu: Cpu,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Embedding>,
}

#[derive(Deserialize)]
struct Embedding {
    /// Gemini leaves out an index of 0.
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Compatible {
    pub fn new(settings: &EmbedSettings, base: &Url, upstream: &Upstream, cpu: &Cpu) -> Result<Self, SettingsError> {
        let mut url = base.clone();
        url.set_path(&match base.path().trim_end_matches('/') {
            "" => "/v1/embeddings".into(),
            path => format!("{}/embeddings", path.trim_end_matches("/embeddings")),
        });
        let mut headers = Headers::default();
        if let Some(key) = &settings.api_key {
            let unfit = |cause| SettingsError::value("embed.api_key", cause);
            headers.add_secret(AUTHORIZATION, "Bearer ", key).map_err(unfit)?;
        }
        Ok(Self {
            settings: settings.clone(),
            url,
            headers,
            learnt: Mutex::new(Limits::of(MAX_TEXTS)),
            gate: Gate::new("embed", settings.max_concurrent, INNER_QUEUE, &upstream.metrics).slow_share(PASSAGE_SHARE),
            pool: upstream.pool.clone(),
            cpu: cpu.clone(),
        })
    }

    pub fn passages_at_once(&self) -> usize {
        MAX_TEXTS * self.gate.capacity()
    }

    pub async fn passages(&self, cx: &RequestContext, texts: &[Masked]) -> Result<Vec<Vector>> {
        self.embed(cx, true, &self.settings.passage_prefix, texts).await
    }

    pub async fn question(&self, cx: &RequestContext, prefix: &str, text: Masked) -> Result<Vector> {
        Ok(self.embed(cx, false, prefix, &[text]).await?.remove(0))
    }

    async fn embed(&self, cx: &RequestContext, is_slow: bool, prefix: &str, texts: &[Masked]) -> Result<Vec<Vector>> {
        let learnt = || self.learnt.lock().expect("no holder panics");
        let mut limits = *learnt();
        loop {
            let calls = texts.chunks(limits.texts).map(|texts| self.call(cx, is_slow, limits, prefix, texts));
            let batches = try_join_all(calls.collect::<Vec<_>>()).await?;
            match batches.into_iter().collect::<Result<Vec<_>, _>>() {
                Err(lower) => limits = lower,
                Ok(batches) => {
                    // A caller's question must not lower the limits for everybody.
                    if is_slow {
                        *learnt() = limits;
                    }
                    return Ok(batches.concat());
                }
            }
        }
    }

    /// The vectors, or else the limits to try next.
    async fn call(
        &self,
        cx: &RequestContext,
        is_slow: bool,
        limits: Limits,
        prefix: &str,
        texts: &[Masked],
    ) -> Result<Result<Vec<Vector>, Limits>> {
        let texts: Vec<_> = texts.iter().map(|text| text.truncated(limits.text_bytes)).collect();
        let mut body = json!({"input": texts.iter().map(|text| format!("{prefix}{text}")).collect::<Vec<_>>()});
        if let Some(model) = &self.settings.model {
            body["model"] = json!(model);
        }
        let (headers, count) = (self.headers.now(), texts.len());
        let attempt = || async {
            let _permit = self.gate.admit_as(cx, is_slow).await?;
            let request = self.pool.request(Method::POST, self.url.clone()).headers(headers.clone()).json(&body);
            let reply = self.pool.send(cx, Service::Embed, request).await?;
            if reply.status().is_success() {
                return Ok(Ok(read_json(&self.cpu, cx, Service::Embed, reply, move |it| vectors(it, count)).await??));
            }
            let refusal = Refusal::read(reply, &headers).await;
            let lower = limits.after(&refusal, count, texts.iter().map(|text| text.len()).max().unwrap_or(0));
            Attempt::Ok(Err(lower.ok_or_else(|| refusal.failure(Service::Embed))?))
        };
        self.pool.retry(cx, Service::Embed, attempt).await
    }
}

fn vectors(Reply { mut data }: Reply, count: usize) -> Result<Vec<Vector>> {
    data.sort_by_key(|item| item.index);
    let vectors: Option<_> = data.iter().map(|item| Vector::of(&item.embedding)).collect();
    let is_whole = data.iter().map(|item| item.index).eq(0..count);
    vectors.filter(|_| is_whole).ok_or_else(|| Error::upstream("the embedding server did not give each text a vector"))
}
