//! A collection's next generation, made from the one before by putting and deleting documents.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::engine::{Document, Writer};
use super::generation::{Entry, Generation};
use crate::report::Result;
use crate::runtime::RequestContext;
use crate::snapshot::Mapped;

/// Nothing shows until it is switched to, and dropping it changes nothing.
pub struct Draft {
    writer: Box<dyn Writer>,
    /// By key. `None` deletes.
    changes: BTreeMap<Box<str>, Option<Entry>>,
    /// Ids that follow each other take less room, and each draft starts at a random one of 2^62.
    next_id: u64,
}

impl Draft {
    pub(super) fn new(writer: Box<dyn Writer>) -> Self {
        Self { writer, changes: BTreeMap::new(), next_id: uuid::Uuid::new_v4().as_u64_pair().1 & (u64::MAX >> 2) }
    }

    /// The generation that it starts from.
    pub fn current(&self) -> Option<&Arc<Generation>> {
        self.writer.current()
    }

    /// Each replaces the document with its key. Give it up to a few megabytes at a time.
    pub async fn put(&mut self, cx: &RequestContext, mut documents: Vec<Document>) -> Result<()> {
        for document in &mut documents {
            document.entry.id = self.next_id;
            self.next_id += 1;
        }
        let entries: Vec<_> = documents.iter().map(|document| document.entry.clone()).collect();
        self.writer.put(cx, documents).await?;
        self.changes.extend(entries.into_iter().map(|entry| (entry.key.clone(), Some(entry))));
        Ok(())
    }

    pub fn delete(&mut self, key: &str) {
        self.changes.insert(key.into(), None);
    }

    pub async fn switch(self, cx: &RequestContext, note: Vec<u8>) -> Result<()> {
        self.switch_with(cx, note, None).await
    }

    pub(super) async fn switch_with(
        self,
        cx: &RequestContext,
        note: Vec<u8>,
        mapped: Option<Arc<Mapped>>,
    ) -> Result<()> {
        let Self { writer, changes, .. } = self;
        let before = writer.current().map_or(&[][..], |current| current.entries());
        let mut entries: Vec<_> = before.iter().filter(|entry| !changes.contains_key(&entry.key)).cloned().collect();
        entries.extend(changes.into_values().flatten());
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        entries.shrink_to_fit();
        let next = Generation::new(note, entries);
        next.mapped.store(mapped);
        writer.switch(cx, Some(next)).await
    }
}
