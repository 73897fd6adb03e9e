//! The files of the repositories that one request covers, each repository at one commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use regex_syntax::hir::Hir;

use super::document::{Body, copy_mark, term};
use super::grams;
use super::note::Note;
use crate::index::Index;
use crate::index::engine::{Found, Need, Reader};
use crate::index::generation::{Collection, Entry, Generation, Part};
use crate::rank::Field;
use crate::report::{Code, Error, Gap, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::{EntryKind, Mapped, StoredFile};
use crate::text::Filter;
use crate::text::role::Role;

/// One call of [`Files::load`] should be given no more. The second is about 4 MB of text.
const MAX_BATCH_FILES: usize = 256;
const MAX_BATCH_TERMS: u32 = 500_000;

/// Repositories go by their place among those that were asked for. Clones share everything.
#[derive(Clone)]
pub struct Files {
    pub(super) reader: Arc<dyn Reader>,
    pub(super) cpu: Cpu,
    is_shared: bool,
}

impl Index {
    /// It checks no access: give it only repositories whose code the caller is proved to see.
    pub async fn files(&self, cx: &RequestContext, repos: impl Iterator<Item = u64>) -> Result<Files> {
        let mut collections: Vec<_> = repos.map(|repo| Collection { repo, part: Part::Code }).collect();
        let mut reader = self.read(cx, &collections).await?;
        let has_no_text = |held: &Option<Arc<Generation>>| held.as_ref().is_some_and(|it| it.mapped.load().is_none());
        if !self.is_shared() && reader.generations().iter().any(has_no_text) {
            // No repository has the id 0.
            let lacking = collections.iter_mut().zip(reader.generations()).filter(|(_, held)| has_no_text(held));
            lacking.for_each(|(collection, _)| collection.repo = 0);
            reader = self.read(cx, &collections).await?;
        }
        Ok(Files { reader: reader.into(), cpu: self.cpu.clone(), is_shared: self.is_shared() })
    }
}

impl Files {
    /// `None` if the index lacks the repository.
    pub fn commit(&self, repo: usize) -> Option<&str> {
        Note::commit_of(self.reader.generations()[repo].as_ref()?)
    }

    pub fn has(&self, file: Found) -> bool {
        self.reader.generations()[file.collection as usize]
            .as_ref()
            .is_some_and(|it| it.entries().len() > file.entry as usize)
    }

    pub fn entry(&self, file: Found) -> &Entry {
        file.entry(self.reader.generations())
    }

    pub fn role(&self, file: Found) -> Role {
        Role::ALL[usize::from(self.entry(file).class)]
    }

    /// In the order of their repositories, and then of their paths.
    pub fn all(&self) -> impl Iterator<Item = Found> {
        Found::every(self.reader.generations())
    }

    /// Those under `filter` that may have a line that matches, in order.
    pub async fn matching(&self, cx: &RequestContext, pattern: Hir, filter: &Filter) -> Result<Vec<Found>> {
        let narrowed = match self.cpu.run(cx, move || grams::needed(&pattern)).await? {
            Some(need) => Some(self.reader.all(cx, need).await?),
            None => None,
        };
        self.allowed(cx, narrowed, filter).await
    }

    /// Those that have any of the terms in a field, in order.
    pub async fn having(&self, cx: &RequestContext, field: Field, terms: &[String]) -> Result<Vec<Found>> {
        self.reader.all(cx, Need::Any(terms.iter().filter_map(|it| term(field, it)).map(Need::Term).collect())).await
    }

    /// For each file, all those under `filter` that have its content, itself among them, in order.
    pub async fn copies(&self, cx: &RequestContext, of: &[Found], filter: &Filter) -> Result<Vec<Vec<Found>>> {
        let stamps: Vec<_> = of.iter().map(|file| self.entry(*file).stamp).collect();
        let need = Need::Any(stamps.iter().map(|stamp| Need::Mark(copy_mark(*stamp))).collect());
        let all = self.allowed(cx, Some(self.reader.all(cx, need).await?), filter).await?;
        Ok(stamps
            .iter()
            .map(|stamp| all.iter().copied().filter(|it| self.entry(*it).stamp == *stamp).collect())
            .collect())
    }

    /// As many of the first as one call of [`Self::load`] should take.
    pub fn batch<'a>(&self, files: &'a [Found]) -> &'a [Found] {
        let mut terms = 0;
        let fits = |file: &&Found| {
            let before = terms;
            terms += self.entry(**file).length;
            before < MAX_BATCH_TERMS
        };
        &files[..files.iter().take(MAX_BATCH_FILES).take_while(fits).count()]
    }

    pub async fn load(&self, cx: &RequestContext, files: &[Found]) -> Result<Vec<StoredFile>> {
        let bodies = if self.is_shared { self.reader.fetch(cx, files).await? } else { Vec::new() };
        let (this, files) = (self.clone(), files.to_vec());
        self.cpu.run(cx, move || this.stored(&files, &bodies)).await?
    }

    /// The files that no search sees, by the kind that keeps them out.
    pub fn left_out(&self) -> BTreeMap<EntryKind, usize> {
        let mut all = BTreeMap::new();
        let notes = (0..self.reader.generations().len()).filter_map(|repo| self.note(repo));
        for (kind, count) in notes.flat_map(|note| note.left_out) {
            *all.entry(kind).or_default() += count;
        }
        all
    }

    pub fn note(&self, repo: usize) -> Option<Note<'_>> {
        Note::of(self.reader.generations()[repo].as_ref()?)
    }

    /// What the engine has left out of its answers so far.
    pub fn gaps(&self) -> Vec<Gap> {
        self.reader.gaps()
    }

    /// From their bodies in OpenSearch, and otherwise from the snapshots' files. It blocks.
    pub(super) fn stored(&self, files: &[Found], bodies: &[Bytes]) -> Result<Vec<StoredFile>> {
        if self.is_shared {
            let read = |bytes: &Bytes| {
                let Body { layout, text, structure, .. } = Body::read(bytes)?;
                let (text, packed) = (bytes.slice_ref(text), bytes.slice_ref(structure));
                Ok(StoredFile { text, packed, lossy: layout.lossy, redacted: layout.redacted })
            };
            return bodies.iter().map(read).collect();
        }
        let mut stored = Vec::with_capacity(files.len());
        for files in files.chunk_by(|a, b| a.collection == b.collection) {
            let slot = &self.reader.generations()[files[0].collection as usize].as_ref().expect("it has files").mapped;
            let read = |mapped: Arc<Mapped>| {
                mapped.is_intact().then(|| files.iter().map(|it| mapped.file(it.entry as usize).ok()).collect())?
            };
            let Some::<Vec<_>>(read) = slot.load_full().and_then(read) else {
                slot.store(None);
                return Err(Error::new(Code::Indexing, "a snapshot was damaged on disk, and will be built again"));
            };
            stored.extend(read);
        }
        Ok(stored)
    }

    /// `None` stands for all.
    async fn allowed(&self, cx: &RequestContext, files: Option<Vec<Found>>, filter: &Filter) -> Result<Vec<Found>> {
        let files = files.unwrap_or_else(|| self.all().collect());
        if filter.allows_all() {
            return Ok(files);
        }
        let (this, filter) = (self.clone(), filter.clone());
        let (mut rest, mut kept) = (files.into_iter(), Vec::new());
        let step = move || {
            kept.extend(rest.by_ref().take(MAX_BATCH_FILES).filter(|file| filter.allows(&this.entry(*file).key)));
            Ok(rest.as_slice().is_empty().then(|| std::mem::take(&mut kept)))
        };
        self.cpu.run_sliced(cx, step).await
    }
}
