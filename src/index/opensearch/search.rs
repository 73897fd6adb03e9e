//! Finds documents in OpenSearch. It filters by collection, and each hit is then checked against the generation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::FutureExt;
use http::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::client::{Answer, damaged, unavailable, unpack};
use super::cluster::{Cluster, GRACE, MAX_HITS, Searched, Sorted, any_of};
use crate::index::engine::{Found, Need, Pending, Query, Reader, Wanted};
use crate::index::generation::{Collection, Generation};
use crate::report::{Gap, Reason, Result};
use crate::runtime::RequestContext;

/// A further page is needed when copies, or documents that no generation lists, filled the one before.
const MAX_PAGES: usize = 10;
/// With the terms, they must stay under OpenSearch's default limit of 1,024 clauses.
const MAX_BONUSES: usize = 200;

pub struct Reading {
    cluster: Arc<Cluster>,
    generations: Vec<Option<Arc<Generation>>>,
    /// The places of the collections that have a generation, by name.
    places: HashMap<String, u32>,
    began: Instant,
    gaps: Mutex<Vec<Gap>>,
}

#[derive(Deserialize)]
struct Fetched {
    docs: Vec<Value>,
}

impl Reading {
    pub async fn begin(cluster: &Arc<Cluster>, cx: &RequestContext, collections: &[Collection]) -> Result<Self> {
        let began = Instant::now();
        let heads = cluster.heads(cx, collections).await?;
        let generations: Vec<_> = heads.into_iter().map(|head| head?.generation).collect();
        let held = (0..).zip(collections).filter(|(place, _)| generations[*place as usize].is_some());
        let places = held.map(|(place, collection)| (collection.name(), place)).collect();
        Ok(Self { cluster: cluster.clone(), generations, places, began, gaps: Mutex::default() })
    }

    async fn search<H: DeserializeOwned + Send + 'static>(
        &self,
        cx: &RequestContext,
        mut request: Value,
    ) -> Result<Searched<H>> {
        if self.places.is_empty() {
            return Ok(Searched::nothing());
        }
        request["stored_fields"] = "_none_".into();
        let searched = self.cluster.search(cx, request).await?.map_or(Answer::Missing, Answer::Done).done()?;
        let late = "OpenSearch was slow, so files that changed meanwhile may have been missed";
        if let Some(why) = searched.shortfall().or_else(|| (self.began.elapsed() > GRACE).then(|| late.into())) {
            self.miss(&why);
        }
        Ok(searched)
    }

    fn miss(&self, why: &str) {
        self.gaps.lock().expect("no holder panics").push(Gap::new(Reason::Incomplete, why));
    }

    fn scope(&self) -> Value {
        let mut names: Vec<_> = self.places.keys().collect();
        // OpenSearch caches a filter that it meets again.
        names.sort_unstable();
        any_of("collection", &names)
    }

    fn generation(&self, collection: &str) -> Option<&Generation> {
        self.generations[*self.places.get(collection)? as usize].as_deref()
    }

    fn found(&self, collection: &str, id: u64) -> Option<Found> {
        Some(Found {
            collection: *self.places.get(collection)?,
            entry: self.generation(collection)?.position_of_id(id)?,
        })
    }

    /// As [`Self::scope`], without the documents that were replaced and await their sweep, or are being written.
    async fn listed(&self, cx: &RequestContext) -> Result<Value> {
        let request = json!({"size": 0, "query": {"bool": {"filter": self.scope()}},
            "aggs": {"held": {"terms": {"field": "collection", "size": self.places.len()}}}});
        let held = self.search::<Value>(cx, request).await?.aggregations["held"]["buckets"].take();
        let (mut whole, mut ids) = (Vec::new(), Vec::new());
        for bucket in held.as_array().into_iter().flatten() {
            let name = bucket["key"].as_str().unwrap_or_default();
            let Some(generation) = self.generation(name) else { continue };
            if bucket["doc_count"] == generation.totals.documents {
                whole.push(name);
            } else {
                ids.extend(generation.entries().iter().map(|entry| entry.id));
            }
        }
        if ids.is_empty() {
            return Ok(any_of("collection", &whole));
        }
        Ok(json!({"bool": {"should": [any_of("collection", &whole), any_of("id", &ids)]}}))
    }

    async fn count_terms(&self, cx: &RequestContext, terms: Vec<String>) -> Result<Vec<u64>> {
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let filters: Vec<_> = terms.iter().map(|term| json!({"term": {"terms": term}})).collect();
        let query = json!({"bool": {"filter": [self.listed(cx).await?, any_of("terms", &terms)]}});
        let request = json!({"size": 0, "query": query, "aggs": {"each": {"filters": {"filters": filters}}}});
        let buckets = &self.search::<Value>(cx, request).await?.aggregations["each"]["buckets"];
        // A write can land between the two searches. A rarity could then fall below 0, which OpenSearch refuses.
        let most: u64 = self.generations.iter().flatten().map(|generation| generation.totals.documents).sum();
        Ok((0..terms.len()).map(|at| buckets[at]["doc_count"].as_u64().unwrap_or(0).min(most)).collect())
    }

    async fn find_best(&self, cx: &RequestContext, query: Query) -> Result<Vec<Found>> {
        let (mut best, mut stamps, mut after) = (Vec::new(), HashSet::default(), None);
        let mut filter = vec![self.scope()];
        if let Some(only) = query.only.clone() {
            let generations = self.generations.clone();
            filter.push(self.cluster.client.cpu.run(cx, move || wanted(&generations, &*only)).await?);
        }
        let size = (2 * query.limit).clamp(1, MAX_HITS);
        for _ in 0..MAX_PAGES {
            let mut request = json!({"size": size, "sort": ["_score", "tie", "id", "collection"], "query": {"bool": {
                "must": self.scored(&query), "filter": filter, "must_not": any_of("stamp", &Vec::from_iter(&stamps))}}});
            if let Some(after) = after.take() {
                request["search_after"] = after;
            }
            let hits = self.search::<Sorted<(f64, u64, u64, String)>>(cx, request).await?.hits.hits;
            let listed = hits.iter().filter_map(|Sorted { sort: (_, _, id, collection) }| self.found(collection, *id));
            best.extend(listed.filter(|found| stamps.insert(found.entry(&self.generations).stamp)));
            if best.len() >= query.limit || hits.len() < size {
                best.truncate(query.limit);
                return Ok(best);
            }
            after = hits.last().map(|last| json!(last.sort));
        }
        self.miss("so many of the best matches were copies, or were being rewritten, that others were not reached");
        Ok(best)
    }

    fn scored(&self, query: &Query) -> Value {
        let weighed = |(term, weight): &(String, f32)| json!({"term": {"terms": {"value": term, "boost": weight}}});
        let terms: Vec<_> = query.terms.iter().map(weighed).collect();
        let mut bonuses = BTreeMap::<u32, Vec<_>>::new();
        for (name, place) in &self.places {
            if let Some(bonus) = query.bonuses.get(*place as usize).filter(|bonus| **bonus > 0.0) {
                bonuses.entry(bonus.to_bits()).or_default().push(name);
            }
        }
        let bonuses = bonuses.iter().rev().take(MAX_BONUSES).map(|(bonus, names)| {
            json!({"constant_score": {"filter": any_of("collection", names), "boost": f32::from_bits(*bonus)}})
        });
        let priors = query.priors.iter().enumerate();
        let priors = priors.map(|(class, prior)| json!({"filter": {"term": {"class": class}}, "weight": prior}));
        let any = if terms.is_empty() { json!({"match_none": {}}) } else { json!({"bool": {"should": terms}}) };
        json!({"function_score": {
            "query": {"bool": {"must": any, "should": bonuses.collect::<Vec<_>>()}},
            "functions": priors.collect::<Vec<_>>(),
        }})
    }

    async fn find_all(&self, cx: &RequestContext, need: Need) -> Result<Vec<Found>> {
        let query = json!({"bool": {"filter": [self.scope(), having(&need)]}});
        let mut request = json!({"size": MAX_HITS, "sort": ["id", "collection"], "query": query});
        let mut all = Vec::new();
        loop {
            let hits = self.search::<Sorted<(u64, String)>>(cx, request.clone()).await?.hits.hits;
            all.extend(hits.iter().filter_map(|Sorted { sort: (id, collection) }| self.found(collection, *id)));
            let Some(last) = hits.last().filter(|_| hits.len() == MAX_HITS) else { break };
            request["search_after"] = json!(last.sort);
        }
        all.sort_unstable();
        Ok(all)
    }

    async fn bodies(&self, cx: &RequestContext, documents: &[Found]) -> Result<Vec<Bytes>> {
        if documents.is_empty() {
            return Ok(Vec::new());
        }
        let Cluster { client, name, .. } = &*self.cluster;
        let ids: Vec<_> = documents.iter().map(|found| found.entry(&self.generations).id.to_string()).collect();
        let path = format!("{name}/_mget?_source_includes=body");
        let Fetched { docs } = client.send(cx, Method::POST, &path, json!({"ids": ids})).await?.done()?;
        if let Some(error) = docs.iter().find_map(|document| document.get("error")) {
            return Err(unavailable(format!("OpenSearch could not read a document: {}", client.quote(error))));
        }
        if docs.len() != ids.len() || docs.iter().any(|document| document["found"] != true) {
            return Err(unavailable("a repository changed in OpenSearch while it was being read; try again"));
        }
        let body =
            |document: &Value| unpack(document["_source"]["body"].as_str().ok_or_else(damaged)?).map(Bytes::from);
        client.cpu.run(cx, move || docs.iter().map(body).collect()).await?
    }
}

impl Reader for Reading {
    fn generations(&self) -> &[Option<Arc<Generation>>] {
        &self.generations
    }

    fn count<'a>(&'a self, cx: &'a RequestContext, terms: Vec<String>) -> Pending<'a, Vec<u64>> {
        self.count_terms(cx, terms).boxed()
    }

    fn best<'a>(&'a self, cx: &'a RequestContext, query: Query) -> Pending<'a, Vec<Found>> {
        self.find_best(cx, query).boxed()
    }

    fn all<'a>(&'a self, cx: &'a RequestContext, need: Need) -> Pending<'a, Vec<Found>> {
        self.find_all(cx, need).boxed()
    }

    fn fetch<'a>(&'a self, cx: &'a RequestContext, documents: &'a [Found]) -> Pending<'a, Vec<Bytes>> {
        self.bodies(cx, documents).boxed()
    }

    fn gaps(&self) -> Vec<Gap> {
        self.gaps.lock().expect("no holder panics").clone()
    }
}

/// By the ids of the documents that are wanted, or of the others if those are fewer.
fn wanted(generations: &[Option<Arc<Generation>>], only: &Wanted) -> Value {
    let (mut wanted, mut others) = (Vec::new(), Vec::new());
    for entry in generations.iter().flatten().flat_map(|generation| generation.entries()) {
        if only(entry) { &mut wanted } else { &mut others }.push(entry.id);
    }
    if wanted.len() <= others.len() {
        any_of("id", &wanted)
    } else {
        json!({"bool": {"must_not": any_of("id", &others)}})
    }
}

fn having(need: &Need) -> Value {
    let each = |needs: &[Need]| needs.iter().map(having).collect::<Vec<_>>();
    match need {
        Need::Mark(mark) => json!({"term": {"marks": mark}}),
        Need::Term(term) => json!({"term": {"terms": term}}),
        Need::All(needs) => json!({"bool": {"filter": each(needs)}}),
        Need::Any(needs) if needs.is_empty() => json!({"match_none": {}}),
        Need::Any(needs) => json!({"bool": {"should": each(needs)}}),
    }
}
