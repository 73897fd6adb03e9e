//! Turns text into vectors, with a model in this process or behind `/v1/embeddings`. `docs/meaning.md` describes both.

mod compatible;
mod hub;
mod local;
mod model;
mod vector;

use std::sync::Arc;
use std::time::Duration;

use compatible::Compatible;
pub use hub::Download;
use local::Local;
use moka::sync::Cache;
pub use vector::Vector;

use crate::config::{EmbedProvider, Settings, SettingsError};
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};
use crate::text::Masked;
use crate::upstream::{Key, Merger, Upstream};

const MAX_QUESTION_BYTES: usize = 2000;
const MAX_KEPT_QUESTIONS: u64 = 1024;
/// Also how long it can take to notice that a server has another model under the same name.
const KEEP_FOR: Duration = Duration::from_secs(60);
const SIGNATURE: &str = "Where is a failed request tried again?";

/// Clones share everything.
#[derive(Clone)]
pub struct Embedder(Arc<Inner>);

struct Inner {
    provider: Provider,
    name: String,
    query_prefix: String,
    questions: Cache<Key, Vector>,
    asking: Merger<Vector>,
}

enum Provider {
    Local(Local),
    Compatible(Box<Compatible>),
}

impl Embedder {
    /// `None` when no model is configured. It touches neither the model nor the network.
    pub fn new(settings: &Settings, upstream: &Upstream, cpu: &Cpu) -> Result<Option<Self>, SettingsError> {
        let embed = &settings.embed;
        let (provider, model) = match (embed.provider, &embed.base_url) {
            (None, None) => return Ok(None),
            (Some(EmbedProvider::Local), None) => {
                let local = Local::new(settings, &upstream.pool, cpu)?;
                let name = local.name();
                (Provider::Local(local), name)
            }
            (Some(EmbedProvider::Compatible), Some(url)) => {
                let name = format!("compatible:{}", embed.model.as_deref().unwrap_or_default());
                (Provider::Compatible(Compatible::new(embed, url, upstream, cpu)?.into()), name)
            }
            (_, None) => return Err(SettingsError::value("embed.base_url", "this `embed.provider` needs it")),
            (_, Some(_)) => {
                let cause = "it needs `embed.provider = \"compatible\"`, and no --embed, which means `local`";
                return Err(SettingsError::value("embed.base_url", cause));
            }
        };
        Ok(Some(Self(Arc::new(Inner {
            provider,
            name: format!("{model} {}", embed.passage_prefix),
            query_prefix: embed.query_prefix.clone(),
            questions: Cache::builder().max_capacity(MAX_KEPT_QUESTIONS).time_to_live(KEEP_FOR).build(),
            asking: Merger::new("the embedding model"),
        }))))
    }

    /// Vectors that were made under one name can be compared.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Waits for a local model to be downloaded and loaded.
    pub async fn ready(&self) -> Result<()> {
        match &self.0.provider {
            Provider::Local(local) => local.model().await.map(drop),
            Provider::Compatible(_) => Ok(()),
        }
    }

    pub fn download(&self) -> Option<Download> {
        match &self.0.provider {
            Provider::Local(local) => local.download(),
            Provider::Compatible(_) => None,
        }
    }

    /// How many passages keep it busy for about a second.
    pub fn passages_at_once(&self, cx: &RequestContext) -> usize {
        match &self.0.provider {
            Provider::Local(local) => local.passages_at_once(cx),
            Provider::Compatible(compatible) => compatible.passages_at_once(),
        }
    }

    /// In the texts' order. With a batch context, a local model takes only spare CPU.
    pub async fn passages(&self, cx: &RequestContext, texts: Vec<Masked>) -> Result<Vec<Vector>> {
        match &self.0.provider {
            Provider::Local(local) => local.passages(cx, texts).await,
            Provider::Compatible(compatible) => compatible.passages(cx, &texts).await,
        }
    }

    pub async fn question(&self, cx: &RequestContext, text: &Masked) -> Result<Vector> {
        let text = text.truncated(MAX_QUESTION_BYTES);
        // Kept for each caller, so that a quick reply tells nobody what another has asked.
        let [name, token] = cx.caller.identity();
        let key = Key::new("question", &[name, token, &text]);
        self.once(cx, key, self.0.query_prefix.clone(), Masked::new(text.without_masks())).await
    }

    /// The vector of a fixed sentence, which tells models apart where their names do not.
    pub async fn signature(&self, cx: &RequestContext) -> Result<Vector> {
        self.once(cx, Key::new("signature", &[]), String::new(), SIGNATURE.into()).await
    }

    pub async fn probe(&self, cx: &RequestContext) -> Result<String> {
        self.signature(cx).await.map(|vector| format!("it gives vectors of {} dimensions", vector.bytes().len()))
    }

    async fn once(&self, cx: &RequestContext, key: Key, prefix: String, text: Masked) -> Result<Vector> {
        if let Some(vector) = self.0.questions.get(&key) {
            return Ok(vector);
        }
        let begin = || {
            let (inner, cx, prefix, text) = (self.0.clone(), cx.clone(), prefix.clone(), text.clone());
            async move {
                let vector = match &inner.provider {
                    Provider::Local(local) => local.question(&cx, prefix, text).await?,
                    Provider::Compatible(compatible) => compatible.question(&cx, &prefix, text).await?,
                };
                inner.questions.insert(key, vector.clone());
                Ok(vector)
            }
        };
        self.0.asking.run(cx, key, begin).await
    }
}
