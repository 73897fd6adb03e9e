//! Finds documents by walking tantivy's postings. Its own scoring is not used: that counts every document it holds.

use std::collections::BinaryHeap;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashSet;
use futures::FutureExt;
use tantivy::Result;

use super::state::{MARKS, Place, Segment, State, TERMS, damaged};
use crate::index::engine::{Found, Need, Pending, Query, Reader};
use crate::index::generation::{Collection, Generation};
use crate::report::Error;
use crate::runtime::{Cpu, RequestContext};

pub struct Scope {
    state: Arc<State>,
    generations: Vec<Option<Arc<Generation>>>,
    /// For each slot, its collection's place among those that were asked for.
    asked: Vec<Option<u32>>,
}

struct Reading {
    scope: Arc<Scope>,
    cpu: Cpu,
}

impl Scope {
    pub fn reader(state: Arc<State>, collections: &[Collection], cpu: &Cpu) -> Box<dyn Reader> {
        let mut asked = vec![None; state.last_slot as usize + 1];
        let held = (0..).zip(collections).map(|(place, collection)| {
            let held = state.held.get(collection)?;
            asked[held.slot as usize] = Some(place);
            Some(held.generation.clone())
        });
        let generations = held.collect();
        Box::new(Reading { scope: Arc::new(Self { state, generations, asked }), cpu: cpu.clone() })
    }

    fn found(&self, place: &Place) -> Option<Found> {
        self.asked[place.slot as usize].map(|collection| Found { collection, entry: place.entry })
    }

    fn count(&self, term: &str) -> Result<u64> {
        let mut count = 0;
        for segment in &self.state.segments {
            segment.postings(TERMS, term.as_bytes(), |documents, _| {
                count += documents.iter().filter_map(|it| self.found(&segment.places[*it as usize])).count() as u64;
            })?;
        }
        Ok(count)
    }

    fn best(&self, query: &Query) -> Result<Vec<Found>> {
        let (mut sums, mut scored) = (Vec::new(), Vec::new());
        for segment in &self.state.segments {
            sums.clear();
            sums.resize(segment.places.len(), 0.0_f32);
            for (term, weight) in &query.terms {
                segment.postings(TERMS, term.as_bytes(), |documents, matches| {
                    documents.iter().zip(matches).for_each(|(it, times)| sums[*it as usize] += weight * *times as f32);
                })?;
            }
            for (sum, place) in sums.iter().zip(segment.places.iter()).filter(|(sum, _)| **sum > 0.0) {
                let Some(found) = self.found(place) else { continue };
                let bonus = query.bonuses.get(found.collection as usize).unwrap_or(&0.0);
                // Numbers above 0 are in the order of their bits.
                scored
                    .push((((sum + bonus) * query.priors.get(place.class as usize).unwrap_or(&1.0)).to_bits(), found));
            }
        }

        let (mut scored, mut best, mut stamps) = (BinaryHeap::from(scored), Vec::new(), HashSet::default());
        while let Some(&(score, _)) = scored.peek().filter(|_| best.len() < query.limit) {
            let equal =
                std::iter::from_fn(|| scored.peek().is_some_and(|next| next.0 == score).then(|| scored.pop())?);
            let equal = equal.map(|(_, found)| (found.entry(&self.generations), found));
            let mut equal: Vec<_> = equal.filter(|(entry, _)| query.only.as_ref().is_none_or(|it| it(entry))).collect();
            equal.sort_by_cached_key(|(entry, found)| (entry.tie(), *found));
            best.extend(equal.into_iter().filter(|(entry, _)| stamps.insert(entry.stamp)).map(|(_, found)| found));
        }
        best.truncate(query.limit);
        Ok(best)
    }

    fn all(&self, need: &Need) -> Result<Vec<Found>> {
        let mut all = Vec::new();
        for segment in &self.state.segments {
            for (places, bits) in segment.places.chunks(64).zip(having(segment, need)?).filter(|(_, bits)| *bits != 0) {
                let places = places.iter().enumerate().filter(|(bit, _)| bits >> bit & 1 == 1);
                all.extend(places.filter_map(|(_, place)| self.found(place)));
            }
        }
        all.sort_unstable();
        Ok(all)
    }

    fn body(&self, document: Found) -> Result<Bytes> {
        for segment in &self.state.segments {
            if let Some(document) = segment.with_id(document.entry(&self.generations).id)? {
                return segment.body(document);
            }
        }
        Err(damaged())
    }
}

/// A bit for each of the segment's documents.
fn having(segment: &Segment, need: &Need) -> Result<Vec<u64>> {
    let mut bits = vec![if matches!(need, Need::All(_)) { u64::MAX } else { 0 }; segment.places.len().div_ceil(64)];
    match need {
        Need::Mark(word) | Need::Term(word) => {
            segment.postings(
                if let Need::Mark(_) = need { MARKS } else { TERMS },
                word.as_bytes(),
                |documents, _| {
                    documents.iter().for_each(|document| bits[*document as usize / 64] |= 1 << (document % 64));
                },
            )?;
        }
        Need::All(needs) => {
            for need in needs {
                bits.iter_mut().zip(having(segment, need)?).for_each(|(bits, others)| *bits &= others);
                if bits.iter().all(|bits| *bits == 0) {
                    break;
                }
            }
        }
        Need::Any(needs) => {
            for need in needs {
                bits.iter_mut().zip(having(segment, need)?).for_each(|(bits, others)| *bits |= others);
            }
        }
    }
    Ok(bits)
}

impl Reading {
    fn run<'a, T: Send + 'static>(
        &'a self,
        cx: &'a RequestContext,
        work: impl FnOnce(&Scope) -> Result<T> + Send + 'static,
    ) -> Pending<'a, T> {
        let scope = self.scope.clone();
        let work = move || work(&scope).map_err(|cause| Error::internal("read the index", cause));
        async move { self.cpu.run(cx, work).await? }.boxed()
    }
}

impl Reader for Reading {
    fn generations(&self) -> &[Option<Arc<Generation>>] {
        &self.scope.generations
    }

    fn count<'a>(&'a self, cx: &'a RequestContext, terms: Vec<String>) -> Pending<'a, Vec<u64>> {
        self.run(cx, move |scope| terms.iter().map(|term| scope.count(term)).collect())
    }

    fn best<'a>(&'a self, cx: &'a RequestContext, query: Query) -> Pending<'a, Vec<Found>> {
        self.run(cx, move |scope| scope.best(&query))
    }

    fn all<'a>(&'a self, cx: &'a RequestContext, need: Need) -> Pending<'a, Vec<Found>> {
        self.run(cx, move |scope| scope.all(&need))
    }

    fn fetch<'a>(&'a self, cx: &'a RequestContext, documents: &'a [Found]) -> Pending<'a, Vec<Bytes>> {
        let documents = documents.to_vec();
        self.run(cx, move |scope| documents.into_iter().map(|document| scope.body(document)).collect())
    }
}
