//! Tells other replicas that this one is writing a collection, so that each change is fetched and indexed once.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::client::Answer;
use super::cluster::{Cluster, condition};
use crate::index::engine::busy;
use crate::index::generation::Collection;
use crate::report::Result;
use crate::runtime::RequestContext;

/// How long the claim of a replica that has died holds up the others.
const LIFE: Duration = Duration::from_secs(15);

/// It is renewed until it is dropped.
pub struct Claim {
    held: oneshot::Sender<()>,
    keeper: JoinHandle<()>,
}

/// What OpenSearch says of a document that it has written or read.
#[derive(Deserialize)]
pub struct Written {
    _seq_no: u64,
    _primary_term: u64,
    #[serde(default)]
    _source: Value,
}

impl Claim {
    pub async fn take(cluster: &Arc<Cluster>, cx: &RequestContext, collection: Collection) -> Result<Self> {
        let path = format!("{}/_doc/claim-{}", cluster.name, collection.name());
        let free = match cluster.client.send::<Written>(cx, Method::GET, &path, Value::Null).await? {
            Answer::Done(other) if other._source["until"].as_u64() > Some(micros(Duration::ZERO)) => return Err(busy()),
            Answer::Done(expired) => expired.condition(),
            _ => "op_type=create".into(),
        };
        let mut written = write(cluster, cx, &path, &free).await?;
        if let Answer::Missing = written {
            cluster.create(cx).await?;
            written = write(cluster, cx, &path, &free).await?;
        }
        let mut mine = match written {
            Answer::Conflict => return Err(busy()),
            written => written.done()?.condition(),
        };

        let (held, mut dropped) = oneshot::channel();
        let (cluster, cx) = (cluster.clone(), cx.clone());
        let keeper = tokio::spawn(async move {
            while timeout(LIFE / 3, &mut dropped).await.is_err() {
                if let Ok(Answer::Done(renewed)) = write(&cluster, &cx.detached(LIFE / 3), &path, &mine).await {
                    mine = renewed.condition();
                }
            }
            let (cx, path) = (cx.detached(LIFE / 3), format!("{path}?{mine}"));
            // If this fails, it expires.
            let _ = cluster.client.tell(&cx, Method::DELETE, &path, Value::Null).await;
        });
        Ok(Self { held, keeper })
    }

    /// When this returns, the next writer need not wait.
    pub async fn release(self) {
        drop(self.held);
        let _ = self.keeper.await;
    }
}

impl Written {
    pub fn condition(&self) -> String {
        condition(self._seq_no, self._primary_term)
    }
}

async fn write(cluster: &Cluster, cx: &RequestContext, path: &str, condition: &str) -> Result<Answer<Written>> {
    let path = format!("{path}?require_alias=true&{condition}");
    cluster.client.send(cx, Method::PUT, &path, json!({"until": micros(LIFE)})).await
}

/// The time, so long from now.
pub fn micros(ahead: Duration) -> u64 {
    (SystemTime::now() + ahead).duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}
