//! Writes a generation: its documents, a refresh, the head if nobody else has moved it, and later the clearing up.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::claim::{Claim, Written, micros};
use super::client::{Answer, Shards, pack, unavailable};
use super::cluster::{Cluster, GRACE, Head, any_of};
use crate::index::engine::{Document, Pending, Writer, busy};
use crate::index::generation::{Collection, Generation};
use crate::report::Result;
use crate::runtime::RequestContext;
use crate::upstream::Failure;

/// Under the 10 MB that small managed clusters take.
const MAX_BULK_BYTES: usize = 4 << 20;
const SWEEP_TIME: Duration = Duration::from_secs(60);
/// How long a sweep waits after each try that failed, or came too soon.
const SWEEP_PAUSES: [u64; 5] = [10, 60, 300, 1800, 0];

pub struct Writing {
    cluster: Arc<Cluster>,
    collection: Collection,
    claim: Claim,
    before: Option<Head>,
    number: u64,
    /// Of the documents that it has put.
    ids: Vec<u64>,
}

#[derive(Deserialize)]
struct Bulk {
    errors: bool,
    /// Only those that failed have anything in them.
    #[serde(default)]
    items: Vec<Value>,
}

#[derive(Deserialize)]
struct Counted {
    #[serde(default)]
    count: usize,
    _shards: Shards,
}

impl Writing {
    pub async fn begin(cluster: &Arc<Cluster>, cx: &RequestContext, collection: Collection) -> Result<Self> {
        let claim = Claim::take(cluster, cx, collection).await?;
        let before = cluster.heads(cx, &[collection]).await?.remove(0);
        // A time, so that it goes on rising when the index is deleted and made again.
        let number = micros(Duration::ZERO).max(before.as_ref().map_or(0, |head| head.number + 1));
        Ok(Self { cluster: cluster.clone(), collection, claim, before, number, ids: Vec::new() })
    }

    async fn send(&mut self, cx: &RequestContext, documents: Vec<Document>) -> Result<()> {
        let (client, collection, number) = (&self.cluster.client, self.collection.name(), self.number);
        self.ids.extend(documents.iter().map(|document| document.entry.id));
        let path = format!("{}/_bulk?require_alias=true&filter_path=errors,items.*.error", self.cluster.name);
        // Items fail one by one, inside a reply of 200. Those that did not are written again under the same ids.
        let check = |bulk: &Bulk| {
            let error = bulk.items.first().map_or(&Value::Null, |item| &item["index"]["error"]);
            let refused = || unavailable(format!("OpenSearch did not store a document: {}", client.quote(error)));
            if bulk.errors { Err(Failure::transient(refused())) } else { Ok(()) }
        };
        for lines in client.cpu.run_slow(cx, move || bulks(&collection, number, documents)).await? {
            client.send_checked(cx, Method::POST, &path, lines.into(), check).await?.done()?;
        }
        Ok(())
    }

    async fn move_head(&self, cx: &RequestContext, next: Option<Generation>) -> Result<()> {
        let (Cluster { client, name, .. }, collection) = (&*self.cluster, self.collection.name());
        if let Some(ids) = self.range() {
            let refreshed = client.send::<Counted>(cx, Method::POST, &format!("{name}/_refresh"), Value::Null).await?;
            let (path, mine) = (format!("{name}/_count"), json!({"query": between(&ids)}));
            let counted = client.send::<Counted>(cx, Method::POST, &path, mine).await?.done()?;
            if refreshed.done()?._shards.failed > 0 || counted.count != self.ids.len() {
                return Err(unavailable("OpenSearch does not show all the documents that it was given"));
            }
        }
        let generation = next.map(Arc::new);
        let to_pack = generation.clone();
        let body = client.cpu.run_slow(cx, move || to_pack.map(|next| pack(&next.to_bytes()))).await?;
        let (version, number) = (uuid::Uuid::new_v4().as_u64_pair().0 >> 1, self.number);
        let condition = self.before.as_ref().map_or("op_type=create", |head| &head.condition);
        let path = format!("{name}/_doc/head-{collection}?require_alias=true&refresh=true&{condition}");
        let head = json!({"head": collection, "version": version, "number": number, "body": body});
        let condition = match client.send::<Written>(cx, Method::PUT, &path, head).await? {
            Answer::Conflict => return Err(busy()),
            written => written.done()?.condition(),
        };
        self.cluster.remember(self.collection, Head { generation, version, number, condition });
        Ok(())
    }

    fn range(&self) -> Option<RangeInclusive<u64>> {
        Some(*self.ids.first()?..=*self.ids.last()?)
    }
}

impl Writer for Writing {
    fn current(&self) -> Option<&Arc<Generation>> {
        self.before.as_ref()?.generation.as_ref()
    }

    fn put<'a>(&'a mut self, cx: &'a RequestContext, documents: Vec<Document>) -> Pending<'a, ()> {
        self.send(cx, documents).boxed()
    }

    fn switch<'a>(self: Box<Self>, cx: &'a RequestContext, next: Option<Generation>) -> Pending<'a, ()> {
        Box::pin(async move {
            let is_removal = next.is_none();
            let mut moved = self.move_head(cx, next).await;
            // A call that failed may yet have been carried out, so what is swept goes by the head and not by `moved`.
            let own = self.range();
            let Self { cluster, collection, claim, before, .. } = *self;
            let sweep = Sweep { cluster, collection, own, before: before.map(|it| it.version) };
            // A removal is not done until its documents are gone, so that one which fails is tried again.
            if is_removal && moved.is_ok() {
                moved = sweep.once(cx).await;
            } else {
                tokio::spawn(sweep.run(cx.clone()));
            }
            claim.release().await;
            moved
        })
    }
}

/// Deletes the documents that no generation can list any more. What it misses, the collection's next one takes.
struct Sweep {
    cluster: Arc<Cluster>,
    collection: Collection,
    own: Option<RangeInclusive<u64>>,
    /// The version of the head that its writer meant to replace.
    before: Option<u64>,
}

impl Sweep {
    async fn run(self, cx: RequestContext) {
        for pause in SWEEP_PAUSES {
            if self.once(&cx.detached(SWEEP_TIME)).await.is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_secs(pause)).await;
        }
    }

    async fn once(&self, cx: &RequestContext) -> Result<()> {
        let head = self.cluster.heads(cx, &[self.collection]).await?.remove(0);
        // The head that beat this writer may not show in searches yet, and one whose call failed may still land.
        if head.as_ref().map(|head| head.version) == self.before {
            return Err(busy());
        }
        // The index was deleted.
        let Some(head) = head else { return Ok(()) };
        if head.generation.is_some() {
            tokio::time::sleep(GRACE).await;
        }
        // A later generation lists only what this one does, and documents with a higher number.
        let listed: Vec<_> = head.generation.iter().flat_map(|it| it.entries()).map(|entry| entry.id).collect();
        let past = [json!({"range": {"number": {"lte": head.number}}})].into_iter().chain(self.own.iter().map(between));
        let query = json!({"query": {"bool": {
            "filter": [{"term": {"collection": self.collection.name()}}, {"bool": {"should": past.collect::<Vec<_>>()}}],
            "must_not": any_of("id", &listed),
        }}});
        let path = format!("{}/_delete_by_query?conflicts=proceed&refresh=true", self.cluster.name);
        self.cluster.client.tell(cx, Method::POST, &path, query).await
    }
}

fn between(ids: &RangeInclusive<u64>) -> Value {
    json!({"range": {"id": {"gte": ids.start(), "lte": ids.end()}}})
}

fn bulks(collection: &str, number: u64, documents: Vec<Document>) -> Vec<String> {
    let mut bulks: Vec<String> = Vec::new();
    for Document { entry, terms, marks, body } in documents {
        let terms: String = terms.iter().map(|(term, times)| format!("{term}|{times} ")).collect();
        let action = json!({"index": {"_id": entry.id.to_string()}});
        let document = json!({"collection": collection, "number": number, "id": entry.id, "stamp": entry.stamp,
            "tie": entry.tie(), "class": entry.class, "terms": terms, "marks": marks, "body": pack(&body)});
        let lines = format!("{action}\n{document}\n");
        match bulks.last_mut().filter(|last| last.len() + lines.len() <= MAX_BULK_BYTES) {
            Some(last) => last.push_str(&lines),
            None => bulks.push(lines),
        }
    }
    bulks
}
