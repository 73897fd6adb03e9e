//! Meaning across repositories. A file's vectors are a document of their own, and its entry has just their signs, which
//! are few enough to go through in memory. So no engine needs to know what a vector is.

use std::collections::BinaryHeap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::files::Files;
use super::note::Note;
use crate::index::engine::{Document, Found, Reader};
use crate::index::generation::{Collection, Entry, Generation, Part, stamp};
use crate::index::{Draft, Index};
use crate::providers::embed::Vector;
use crate::rank::{self, Question, Spread};
use crate::report::{Gap, Result};
use crate::runtime::RequestContext;
use crate::snapshot::{Embedded, Snapshot, Vectors};
use crate::text::Filter;

/// Of a vector's dimensions, this many times eight have their signs kept.
const MAX_SIGN_BYTES: usize = 64;
const MAX_BATCH_CHUNKS: u32 = 20_000;
const NEAREST_FILES: usize = 48;
/// They show how near a chunk usually is.
const SAMPLED_FILES: usize = 48;
const SAMPLED_CHUNKS_OF_A_FILE: usize = 8;

#[derive(PartialEq, Serialize, Deserialize)]
struct Account<'a> {
    commit: &'a str,
    model: u64,
    is_whole: bool,
}

/// The vectors of the repositories that some [`Files`] have.
#[derive(Clone)]
pub struct Meanings {
    files: Files,
    reader: Arc<dyn Reader>,
    model: u64,
}

/// A repository's vectors, on their way to the commit of its files.
pub struct Embedding {
    draft: Draft,
    files: Arc<Generation>,
    model: u64,
}

fn model(vectors: &Vectors) -> u64 {
    stamp(vectors.embedder().name().as_bytes())
}

impl<'a> Account<'a> {
    fn of(generation: &'a Option<Arc<Generation>>) -> Option<Self> {
        postcard::from_bytes(&generation.as_ref()?.note).ok()
    }
}

impl Index {
    /// `repos` are those of `files`.
    pub async fn meanings(
        &self,
        cx: &RequestContext,
        files: &Files,
        repos: &[u64],
        vectors: &Vectors,
    ) -> Result<Meanings> {
        let collections: Vec<_> = repos.iter().map(|repo| Collection { repo: *repo, part: Part::Vectors }).collect();
        Ok(Meanings { files: files.clone(), reader: self.read(cx, &collections).await?.into(), model: model(vectors) })
    }

    /// Those whose files are indexed, and whose vectors are not.
    pub async fn unembedded(&self, cx: &RequestContext, repos: &[u64], vectors: &Vectors) -> Result<Vec<u64>> {
        let meanings = self.meanings(cx, &self.files(cx, repos.iter().copied()).await?, repos, vectors).await?;
        Ok((0..repos.len()).filter(|place| meanings.is_behind(*place)).map(|place| repos[place]).collect())
    }

    /// `None` if there is nothing to do. It fails with `Code::Indexing` while another replica is at work on it.
    pub async fn embed(&self, cx: &RequestContext, repo: u64, vectors: &Vectors) -> Result<Option<Embedding>> {
        let draft = self.draft(cx, Collection { repo, part: Part::Vectors }).await?;
        let meanings = self.meanings(cx, &self.files(cx, [repo].into_iter()).await?, &[repo], vectors).await?;
        let files = meanings.files.reader.generations()[0].clone().filter(|_| meanings.is_behind(0));
        Ok(files.map(|files| Embedding { draft, files, model: meanings.model }))
    }
}

impl Embedding {
    pub fn commit(&self) -> &str {
        Note::commit_of(&self.files).unwrap_or_default()
    }

    /// Stores the vectors that the snapshot of [`Self::commit`] has by now. It fails as the model last did.
    pub async fn finish(mut self, cx: &RequestContext, vectors: &Vectors, snapshot: &Arc<Snapshot>) -> Result<()> {
        let (current, files) = (self.draft.current().cloned(), self.files.clone());
        let is_same_model = Account::of(&current).is_some_and(|account| account.model == self.model);
        let is_alike = |entry: &Entry, other: Option<&Entry>| {
            is_same_model && other.is_some_and(|other| (other.stamp, other.class) == (entry.stamp, entry.class))
        };
        let held = current.iter().flat_map(|it| it.entries());
        held.filter(|it| !is_alike(it, files.entry(&it.key))).for_each(|outdated| self.draft.delete(&outdated.key));
        let is_lacking =
            |file: &&Entry| file.chunks > 0 && !is_alike(file, current.as_ref().and_then(|it| it.entry(&file.key)));
        let lacking: Vec<_> = files.entries().iter().filter(is_lacking).collect();
        let mut chunks = 0;
        let is_in_batch = |file: &&Entry, _: &&Entry| {
            chunks = if chunks > MAX_BATCH_CHUNKS { 0 } else { chunks + file.chunks };
            chunks > 0
        };
        let batches: Vec<_> = lacking.chunk_by(is_in_batch).collect();
        // Asked first, so that `is_whole` covers nothing that was embedded after its batch was read.
        let Embedded { share, failure } = vectors.embedded(cx, snapshot).await;
        let size = vectors.embedder().signature(cx).await?.bytes().len();
        for batch in batches {
            let paths: Vec<_> = batch.iter().map(|file| file.key.to_string()).collect();
            let bodies = vectors.of_files(cx, snapshot, &paths).await?;
            let embedded = batch.iter().zip(bodies).filter(|(file, body)| body.len() == file.chunks as usize * size);
            let document = |(file, body): (&&Entry, Vec<u8>)| {
                let entry = Entry { brief: body.chunks(size).flat_map(signs).collect(), ..Entry::clone(file) };
                Document { entry, terms: Vec::new(), marks: String::new(), body }
            };
            self.draft.put(cx, embedded.map(document).collect()).await?;
        }

        let note = postcard::to_stdvec(&Account { commit: self.commit(), model: self.model, is_whole: share == 1.0 });
        self.draft.switch(cx, note.expect("an account is plain data")).await?;
        failure.map_or(Ok(()), Err)
    }
}

impl Meanings {
    /// Whether the repository has files whose vectors are not stored.
    fn is_behind(&self, repo: usize) -> bool {
        let wanted = self.files.commit(repo).map(|commit| Account { commit, model: self.model, is_whole: true });
        wanted.is_some() && Account::of(&self.reader.generations()[repo]) != wanted
    }

    /// How much is embedded, from 0 to 1, and 1 only when all is.
    pub fn share(&self) -> f32 {
        let all: u64 = self.files.reader.generations().iter().flatten().map(|files| files.totals.chunks).sum();
        let done: u64 = self.usable().map(|(_, vectors)| vectors.totals.chunks).sum();
        let is_behind = (0..self.reader.generations().len()).any(|repo| self.is_behind(repo));
        if is_behind { (done as f32 / all.max(1) as f32).min(0.99) } else { 1.0 }
    }

    /// Adds the files that are nearest in meaning to `files`, and gives the similarity of each chunk of them all.
    pub async fn widen(
        &self,
        cx: &RequestContext,
        files: &mut Vec<Found>,
        (question, vector): (&Question, &Vector),
        filter: &Filter,
    ) -> Result<(Vec<f32>, Spread)> {
        for file in self.nearest(cx, question, vector, filter).await? {
            if files.iter().all(|other| self.files.entry(*other).stamp != self.files.entry(file).stamp) {
                files.push(file);
            }
        }
        let count = self.every().count();
        let sample: Vec<_> = self.every().step_by(count.div_ceil(SAMPLED_FILES).max(1)).collect();
        let own: Vec<_> =
            files.iter().map(|file| (self.vectors_of(*file), self.files.entry(*file).chunks as usize)).collect();
        let wanted: Vec<_> = own.iter().filter_map(|(vectors, _)| *vectors).chain(sample).collect();
        let (bodies, vector) = (self.reader.fetch(cx, &wanted).await?, vector.clone());
        let compare = move || {
            let mut each = bodies.iter().map(|body| body.chunks(vector.bytes().len()).map(|it| vector.similarity(it)));
            let mut similarities = Vec::new();
            for (vectors, chunks) in own {
                let known = vectors.and_then(|_| each.next()).into_iter().flatten();
                similarities.extend(known.chain(std::iter::repeat(f32::NAN)).take(chunks));
            }
            let best = similarities.iter().copied().fold(f32::NAN, f32::max);
            let sample = each.flat_map(|file| file.take(SAMPLED_CHUNKS_OF_A_FILE)).filter(|it| *it != best);
            (similarities, Spread::of(sample.chain([best])))
        };
        self.files.cpu.run(cx, compare).await
    }

    pub fn gaps(&self) -> Vec<Gap> {
        self.reader.gaps()
    }

    async fn nearest(
        &self,
        cx: &RequestContext,
        question: &Question,
        vector: &Vector,
        filter: &Filter,
    ) -> Result<Vec<Found>> {
        let table: Vec<_> = vector.bytes().chunks(8).take(MAX_SIGN_BYTES).map(products).collect();
        let priors = rank::priors(question).map(|prior| prior.min(1.0).sqrt());
        let (this, filter, mut scored) = (self.clone(), filter.clone(), BinaryHeap::new());
        let mut rest: Vec<_> = self.every().collect();
        let (mut nearest, mut stamps) = (Vec::new(), foldhash::HashSet::default());
        let step = move || {
            for vectors in rest.drain(rest.len().saturating_sub(256)..) {
                let entry = vectors.entry(this.reader.generations());
                let product =
                    |signs: &[u8]| signs.iter().zip(&table).map(|(it, adds)| adds[usize::from(*it)]).sum::<i32>();
                let best = entry.brief.chunks(table.len()).map(product).max().filter(|_| filter.allows(&entry.key));
                let score = best.map(|best| (best as f32 * priors[usize::from(entry.class)]) as i32);
                scored.extend(score.map(|score| (score, std::cmp::Reverse(vectors))));
            }
            while rest.is_empty()
                && nearest.len() < NEAREST_FILES
                && let Some((_, vectors)) = scored.pop()
            {
                let file = counterpart(vectors.0, this.reader.generations(), this.files.reader.generations());
                nearest.extend(file.filter(|file| stamps.insert(this.files.entry(*file).stamp)));
            }
            Ok(rest.is_empty().then(|| std::mem::take(&mut nearest)))
        };
        self.files.cpu.run_sliced(cx, step).await
    }

    /// Those of this model, each with its repository's place.
    fn usable(&self) -> impl Iterator<Item = (u32, &Arc<Generation>)> {
        let all = (0..).zip(self.reader.generations());
        let usable = all.filter(|(_, vectors)| Account::of(vectors).is_some_and(|account| account.model == self.model));
        usable.filter_map(|(repo, vectors)| Some((repo, vectors.as_ref()?)))
    }

    fn every(&self) -> impl Iterator<Item = Found> {
        let of = |(collection, vectors): (u32, &Arc<Generation>)| {
            (0..vectors.entries().len() as u32).map(move |entry| Found { collection, entry })
        };
        self.usable().flat_map(of)
    }

    fn vectors_of(&self, file: Found) -> Option<Found> {
        let all = self.reader.generations();
        Account::of(&all[file.collection as usize]).filter(|account| account.model == self.model)?;
        counterpart(file, self.files.reader.generations(), all)
    }
}

/// The document with the same path and content. Vectors may be a commit behind their files.
fn counterpart(found: Found, own: &[Option<Arc<Generation>>], others: &[Option<Arc<Generation>>]) -> Option<Found> {
    let entry = found.entry(own);
    let other = Found { entry: others[found.collection as usize].as_ref()?.position(&entry.key)?, ..found };
    (other.entry(others).stamp == entry.stamp).then_some(other)
}

/// The product of eight of a question's dimensions with each byte of signs that there can be.
fn products(values: &[u8]) -> [i32; 256] {
    std::array::from_fn(|signs| {
        let sign = |bit: usize| if signs >> bit & 1 == 1 { -1 } else { 1 };
        values.iter().enumerate().map(|(bit, value)| i32::from(*value as i8) * sign(bit)).sum()
    })
}

fn signs(vector: &[u8]) -> impl Iterator<Item = u8> {
    vector
        .chunks(8)
        .take(MAX_SIGN_BYTES)
        .map(|values| values.iter().rev().fold(0, |signs, value| signs << 1 | value >> 7))
}
