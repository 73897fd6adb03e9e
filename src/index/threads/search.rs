//! The first stage of a search of threads: those that are worth ranking, and how rare each word is.

use bytes::Bytes;

use super::{Standing, StoredThread, collection};
use crate::github::ThreadKind;
use crate::index::{Index, Query, Totals};
use crate::rank::{Question, Statistics, respelt, weighed_terms};
use crate::report::{Error, Gap, Result};
use crate::runtime::RequestContext;

pub struct FoundThreads {
    /// Each after the index of its collection.
    bodies: Vec<(usize, Bytes)>,
    pub statistics: Statistics,
    /// One for each collection.
    pub standings: Vec<Option<Standing>>,
    pub gaps: Vec<Gap>,
}

impl Index {
    /// It checks no access. Nothing outside `among` moves a score or takes a place.
    pub async fn find_threads(
        &self,
        cx: &RequestContext,
        among: &[(u64, ThreadKind)],
        question: &Question,
        limit: usize,
    ) -> Result<FoundThreads> {
        let collections: Vec<_> = among.iter().map(|(repo, kind)| collection(*repo, *kind)).collect();
        let reader = self.read(cx, &collections).await?;
        let standings = reader.generations().iter().map(|generation| Standing::of(generation.as_deref())).collect();
        let Totals { documents: files, chunks, length } =
            reader.generations().iter().flatten().map(|it| it.totals).sum();
        let mut statistics = Statistics { files, chunks, body_terms: length, ..Statistics::default() };
        let mut bodies = Vec::new();
        if files > 0 {
            let terms: Vec<_> = weighed_terms(question, None).into_iter().map(|(term, _)| term).collect();
            statistics.files_with = terms.clone().into_iter().zip(reader.count(cx, terms).await?).collect();
            let others = respelt(question, |term| statistics.files_with.get(term) > Some(&0));
            let others = Vec::from_iter(others.into_iter().map(|it| it.term));
            if !others.is_empty() {
                statistics.files_with.extend(others.clone().into_iter().zip(reader.count(cx, others).await?));
            }
            let query = Query { terms: weighed_terms(question, Some(&statistics)), limit, ..Query::default() };
            let best = reader.best(cx, query).await?;
            let fetched = reader.fetch(cx, &best).await?;
            bodies = best.iter().map(|found| found.collection as usize).zip(fetched).collect();
        }
        Ok(FoundThreads { bodies, statistics, standings, gaps: reader.gaps() })
    }
}

impl FoundThreads {
    /// Each after the index of its collection. It belongs on the `cpu` gate.
    pub fn threads(&self) -> Result<Vec<(usize, StoredThread)>> {
        let threads = self.bodies.iter().map(|(index, body)| Ok((*index, postcard::from_bytes(body)?)));
        threads.collect::<postcard::Result<_>>().map_err(|cause| Error::internal("read an indexed thread", cause))
    }
}
