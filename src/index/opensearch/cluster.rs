//! The index itself, and its heads. A replica remembers each head, and asks on every read which of them have changed.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use foldhash::HashMap;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::client::{Answer, Client, Shards, damaged, unavailable, unpack};
use crate::index::generation::{Collection, Generation};
use crate::report::Result;
use crate::runtime::RequestContext;

/// How long a replaced generation's documents are kept, for the searches that began with it.
pub const GRACE: Duration = Duration::from_secs(20);
/// OpenSearch's default limit on one `terms` query.
const MAX_TERMS: usize = 65_536;
/// Half of its default limit on one search's hits.
pub const MAX_HITS: usize = 5000;
const MAX_HEADS_A_CALL: usize = 50;
const MAX_REREADS: usize = 4;

pub struct Cluster {
    pub client: Client,
    /// An alias. Writes insist on one, so that none can make OpenSearch invent an index in place of a deleted one.
    pub name: String,
    heads: Mutex<HashMap<Collection, Head>>,
}

/// A removed collection keeps one, so that a late writer still finds that it has lost.
#[derive(Clone)]
pub struct Head {
    pub generation: Option<Arc<Generation>>,
    /// Unlike any other head's.
    pub version: u64,
    /// Higher than the one before. Documents carry that of the generation that they were written for.
    pub number: u64,
    /// The query string that makes a write depend on its being the head still.
    pub condition: String,
}

#[derive(Deserialize)]
pub struct Searched<H> {
    #[serde(default)]
    timed_out: bool,
    #[serde(default, rename = "_shards")]
    shards: Shards,
    pub hits: Hits<H>,
    #[serde(default)]
    pub aggregations: Value,
}

#[derive(Deserialize)]
pub struct Hits<H> {
    pub hits: Vec<H>,
}

/// A hit that is known by the values that it was sorted by.
#[derive(Deserialize)]
pub struct Sorted<T> {
    pub sort: T,
}

#[derive(Deserialize)]
struct HeadHit {
    _seq_no: u64,
    _primary_term: u64,
    _source: HeadSource,
}

#[derive(Deserialize)]
struct HeadSource {
    head: String,
    version: u64,
    number: u64,
    body: Option<String>,
}

impl Cluster {
    pub fn new(client: Client, name: String) -> Self {
        Self { client, name, heads: Mutex::default() }
    }

    /// Shards and replicas are left to the cluster's templates.
    pub async fn create(&self, cx: &RequestContext) -> Result<()> {
        let (keyword, number) = (json!({"type": "keyword"}), json!({"type": "long"}));
        let index = json!({
            "aliases": {&self.name: {}},
            "settings": {
                "analysis": {"analyzer": {"counted": {"tokenizer": "whitespace", "filter": ["delimited_term_freq"]}}},
                // BM25 would count the repositories that the caller may not see.
                "similarity": {"plain": {"type": "scripted", "script": {"source": "return query.boost * doc.freq;"}}},
            },
            "mappings": {"dynamic": "strict", "_source": {"excludes": ["terms", "marks"]}, "properties": {
                "terms": {"type": "text", "analyzer": "counted", "similarity": "plain", "index_options": "freqs", "norms": false},
                "marks": {"type": "text", "analyzer": "whitespace", "index_options": "docs", "norms": false},
                "body": {"type": "binary"},
                "collection": keyword, "head": keyword, "class": keyword,
                "id": number, "number": number, "stamp": number, "tie": number, "version": number, "until": number,
            }},
        });
        self.client.tell(cx, Method::PUT, &format!("{}-data", self.name), index).await
    }

    /// `None` if there is no index.
    pub async fn search<H: DeserializeOwned + Send + 'static>(
        &self,
        cx: &RequestContext,
        mut request: Value,
    ) -> Result<Option<Searched<H>>> {
        request["track_total_hits"] = false.into();
        request["timeout"] = format!("{}ms", cx.remaining().as_millis() * 3 / 4 + 1).into();
        // Its cache of requests is keyed by that timeout too, and would only fill.
        let path = format!("{}/_search?request_cache=false", self.name);
        Ok(match self.client.send(cx, Method::POST, &path, request).await? {
            Answer::Done(searched) => Some(searched),
            _ => None,
        })
    }

    pub async fn heads(&self, cx: &RequestContext, collections: &[Collection]) -> Result<Vec<Option<Head>>> {
        let names: Vec<_> = collections.iter().map(|collection| collection.name()).collect();
        let mut held: HashMap<_, _> = {
            let remembered = self.heads.lock().expect("no holder panics");
            collections.iter().filter_map(|it| Some((*it, remembered.get(it)?.clone()))).collect()
        };
        for _ in 0..MAX_REREADS + 2 * collections.len() / MAX_HEADS_A_CALL {
            let versions: Vec<_> = held.values().map(|head| head.version).collect();
            let request = json!({
                "query": {"bool": {"filter": any_of("head", &names)}},
                "aggs": {"heads": {"value_count": {"field": "version"}}},
                "post_filter": {"bool": {"must_not": any_of("version", &versions)}},
                "size": MAX_HEADS_A_CALL,
                "seq_no_primary_term": true,
            });
            let Some(searched) = self.search::<HeadHit>(cx, request).await? else {
                return Ok(vec![None; collections.len()]);
            };
            let Searched { hits: Hits { hits }, aggregations, .. } = searched.whole()?;
            let is_last = hits.len() < MAX_HEADS_A_CALL;
            if !hits.is_empty() {
                let read = move || hits.into_iter().map(HeadHit::read).collect::<Result<Vec<_>>>();
                let changed = self.client.cpu.run(cx, read).await??;
                self.heads.lock().expect("no holder panics").extend(changed.iter().cloned());
                held.extend(changed);
            }
            if is_last && aggregations["heads"]["value"].as_f64() == Some(held.len() as f64) {
                return Ok(collections.iter().map(|collection| held.get(collection).cloned()).collect());
            }
            // Only deleting the index takes heads away.
            if is_last {
                self.heads.lock().expect("no holder panics").clear();
                held.clear();
            }
        }
        Err(unavailable("the repositories in OpenSearch kept changing while they were listed; try again"))
    }

    pub fn remember(&self, collection: Collection, head: Head) {
        self.heads.lock().expect("no holder panics").insert(collection, head);
    }

    pub async fn collections(&self, cx: &RequestContext) -> Result<Vec<Collection>> {
        let mut request = json!({"query": {"exists": {"field": "id"}}, "size": 0, "aggs": {"all": {"composite": {
            "size": MAX_HITS, "sources": [{"name": {"terms": {"field": "collection"}}}]}}}});
        let mut collections = Vec::new();
        while let Some(searched) = self.search::<Value>(cx, request.clone()).await? {
            let all = searched.whole()?.aggregations["all"].take();
            let page = all["buckets"].as_array().map_or(&[][..], Vec::as_slice);
            collections.extend(page.iter().filter_map(|it| Collection::named(it["key"]["name"].as_str()?)));
            if page.len() < MAX_HITS {
                break;
            }
            request["aggs"]["all"]["composite"]["after"] = all["after_key"].clone();
        }
        Ok(collections)
    }
}

impl<H> Searched<H> {
    pub fn nothing() -> Self {
        Self { timed_out: false, shards: Shards::default(), hits: Hits { hits: Vec::new() }, aggregations: Value::Null }
    }

    /// OpenSearch answers 200 with whatever it had.
    pub fn shortfall(&self) -> Option<String> {
        let Shards { total, successful, failed } = self.shards;
        match failed.max(total.saturating_sub(successful)) {
            0 => self.timed_out.then(|| "OpenSearch ran out of time, and searched only a part of the index".into()),
            failed => Some(format!("{failed} of OpenSearch's shards failed, so only a part of the index was searched")),
        }
    }

    fn whole(self) -> Result<Self> {
        self.shortfall().map_or(Ok(self), |why| Err(unavailable(why)))
    }
}

impl HeadHit {
    fn read(self) -> Result<(Collection, Head)> {
        let HeadSource { head, version, number, body } = self._source;
        let generation = body.map(|body| Generation::from_bytes(&unpack(&body)?).map(Arc::new).ok_or_else(damaged));
        let condition = condition(self._seq_no, self._primary_term);
        let read = Head { generation: generation.transpose()?, version, number, condition };
        Ok((Collection::named(&head).ok_or_else(damaged)?, read))
    }
}

pub fn condition(sequence: u64, term: u64) -> String {
    format!("if_seq_no={sequence}&if_primary_term={term}")
}

/// A query that nothing matches if there are no `values`.
pub fn any_of(field: &str, values: &[impl serde::Serialize]) -> Value {
    let lists: Vec<_> = values.chunks(MAX_TERMS).map(|values| json!({"terms": {field: values}})).collect();
    if lists.is_empty() { json!({"match_none": {}}) } else { json!({"bool": {"should": lists}}) }
}
