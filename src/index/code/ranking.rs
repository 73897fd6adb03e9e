//! A question in two stages: the engine finds the best files, and the ranker chooses among their chunks.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::document::{Body, README, UNIT, term};
use super::files::Files;
use super::note::Note;
use super::postings::{Postings, hash};
use crate::index::engine::{Found, Query, Wanted};
use crate::index::generation::{Entry, Totals};
use crate::rank::{self, Catalog, Corpus, Field, Hit, Lookup, Posting, Question, Statistics};
use crate::report::{Error, Result};
use crate::runtime::RequestContext;
use crate::snapshot::StoredFile;
use crate::syntax::Structure;
use crate::text::Filter;

/// The first stage hands on this many files more than there are hits to find.
const SPARE_FILES: usize = 50;
/// What a word of a repository's name or description counts for, beside one of a folder's name.
const ABOUT: f32 = 2.0;

/// The files that the first stage found.
#[derive(Clone)]
pub struct Shortlist {
    pub files: Vec<Found>,
    statistics: Statistics,
    bonuses: Vec<f32>,
}

/// A corpus of a few files, read from their bodies.
pub struct Picked<'a> {
    catalog: Catalog,
    files: Vec<PickedFile<'a>>,
    statistics: &'a Statistics,
}

struct PickedFile<'a> {
    chunks: Range<u32>,
    postings: Postings<'a>,
    cells: Option<&'a [u8]>,
    stored: &'a StoredFile,
    note: Option<Note<'a>>,
}

impl Files {
    /// For `limit` hits. A word's rarity is judged among these repositories and no others.
    pub async fn shortlist(
        &self,
        cx: &RequestContext,
        question: &Question,
        filter: &Filter,
        limit: usize,
    ) -> Result<Shortlist> {
        let mut lookups = rank::lookups(question);
        let mut counts = self.counts(cx, &lookups).await?;
        let respelt = rank::respelt(question, |term| counts.get(&(Field::Body, term.into())) > Some(&0));
        counts.extend(self.counts(cx, &respelt).await?);
        lookups.extend(respelt);
        let Totals { documents, chunks, length } = self.reader.generations().iter().flatten().map(|it| it.totals).sum();
        let count = |field, term: &String| counts.get(&(field, term.clone())).copied().unwrap_or(0);
        // A word that is common in text says little in a path, however few paths have it.
        let weight = |Lookup { field, term, weight }: &Lookup| {
            let files = count(*field, term).max(if *field == Field::Symbol { 0 } else { count(Field::Body, term) });
            weight * ((documents as f32 + 11.0) / (files as f32 + 0.5)).ln()
        };
        let held = lookups.iter().filter(|it| count(it.field, &it.term) > 0);
        let mut terms: Vec<_> = held.filter_map(|it| Some((term(it.field, &it.term)?, weight(it) / UNIT))).collect();

        let folders = lookups.iter().filter(|it| it.field == Field::Folder);
        let folders: Vec<_> = folders.map(|it| (hash(it.field, &it.term), ABOUT * weight(it))).collect();
        let bonus = |note: Note| folders.iter().filter(|(hash, _)| note.is_about(*hash)).map(|(_, worth)| worth).sum();
        let bonuses: Vec<f32> =
            (0..self.reader.generations().len()).map(|it| self.note(it).map_or(0.0, bonus)).collect();
        terms.extend(bonuses.iter().any(|bonus| *bonus > 0.0).then(|| (README.into(), f32::EPSILON)));

        // Softened, because tests and guides that are not shown still point the ranker to their code.
        let priors = rank::priors(question).map(f32::sqrt).into();
        let query = Query { terms, bonuses: bonuses.clone(), priors, only: under(filter), limit: limit + SPARE_FILES };
        let in_text = lookups.iter().filter(|it| it.field == Field::Body);
        let files_with = in_text.map(|it| (it.term.clone(), count(Field::Body, &it.term))).collect();
        let statistics = Statistics { files: documents, chunks, body_terms: length, files_with, paths_with: counts };
        Ok(Shortlist { files: self.reader.best(cx, query).await?, statistics, bonuses })
    }

    /// How many files have each.
    async fn counts(&self, cx: &RequestContext, lookups: &[Lookup]) -> Result<HashMap<(Field, String), u64>> {
        let counted = lookups.iter().filter_map(|it| Some(((it.field, it.term.clone()), term(it.field, &it.term)?)));
        let (keys, terms): (Vec<_>, Vec<_>) = counted.unzip();
        let counts = if terms.is_empty() { Vec::new() } else { self.reader.count(cx, terms).await? };
        Ok(keys.into_iter().zip(counts).collect())
    }

    /// The hits that `search` finds, each with the files that have it: the one to cite, and then its copies.
    pub async fn rank(
        &self,
        cx: &RequestContext,
        shortlist: &Shortlist,
        filter: &Filter,
        search: impl FnOnce(&Picked) -> Result<Vec<(usize, Hit)>> + Send + 'static,
    ) -> Result<Vec<(Hit, Vec<Found>)>> {
        let bodies = self.reader.fetch(cx, &shortlist.files).await?;
        let (this, Shortlist { files, statistics, bonuses }) = (self.clone(), shortlist.clone());
        let second_stage = move || {
            let (stored, mut catalog, mut picked) = (this.stored(&files, &bodies)?, Catalog::default(), Vec::new());
            for ((file, body), stored) in files.iter().zip(&bodies).zip(&stored) {
                let Body { layout, cells, postings, .. } = Body::read(body)?;
                let Entry { key, chunks, .. } = this.entry(*file);
                let (first, note) =
                    (catalog.add((**key).into(), Arc::new(layout)), this.note(file.collection as usize));
                picked.push(PickedFile { chunks: first..first + chunks, postings, cells, stored, note });
            }
            let hits = search(&Picked { catalog, files: picked, statistics: &statistics })?;
            Ok(hits.into_iter().map(|(number, hit)| (files[number], hit)).unzip())
        };
        let ranked: Result<(Vec<_>, Vec<_>)> = self.cpu.run(cx, second_stage).await?;
        let (cited, hits) = ranked?;
        let mut places = self.copies(cx, &cited, filter).await?;
        for (cited, places) in cited.into_iter().zip(&mut places) {
            // Of copies that score the same, an engine may have given any. The first repository's is cited.
            let likeness =
                |file: &Found| (&self.entry(*file).key, self.entry(*file).class, bonuses[file.collection as usize]);
            let first = places.iter().position(|place| likeness(place) == likeness(&cited));
            let cited = first.map_or(cited, |at| places.remove(at));
            places.insert(0, cited);
        }
        Ok(hits.into_iter().zip(places).collect())
    }
}

fn under(filter: &Filter) -> Option<Arc<Wanted>> {
    let filter = (!filter.allows_all()).then(|| filter.clone())?;
    Some(Arc::new(move |entry: &Entry| filter.allows(&entry.key)))
}

impl Corpus for Picked<'_> {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn postings(&self, field: Field, term: &str) -> Result<Vec<Posting>> {
        let (hash, mut all) = (hash(field, term), Vec::new());
        for PickedFile { chunks, postings, note, .. } in &self.files {
            let before = all.len();
            all.extend(postings.of(hash).map(|it| Posting { chunk: chunks.start + it.chunk, ..it }));
            // A repository's name and description count as its outermost folder.
            let is_about = field == Field::Folder && note.as_ref().is_some_and(|note| note.is_about(hash));
            if is_about && all.len() == before && !chunks.is_empty() {
                all.push(Posting { chunk: chunks.start, count: 1 });
            }
        }
        Ok(all)
    }

    fn text(&self, file: usize, bytes: Range<usize>) -> Result<&str> {
        let PickedFile { cells, stored, .. } = &self.files[file];
        let piece = cells.unwrap_or(&stored.text).get(bytes).and_then(|piece| str::from_utf8(piece).ok());
        piece.ok_or_else(|| Error::internal("read the index", "a chunk lies outside its file"))
    }

    fn structure(&self, file: usize) -> Result<Structure> {
        self.files[file].stored.structure()
    }

    fn statistics(&self) -> Option<&Statistics> {
        Some(self.statistics)
    }
}
