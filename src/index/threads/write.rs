//! Changes one kind of a repository's threads. Only those that differ are written.

use std::collections::{BTreeSet, HashMap};

use super::stored::{CUT, document, stamp_of};
use super::{Standing, collection, key};
use crate::github::{ThreadKind, WholeThread};
use crate::index::{Draft, Entry, Index};
use crate::report::Result;
use crate::runtime::{Cpu, RequestContext};

/// Nothing shows until it is saved.
pub struct ThreadDraft {
    /// Its counts are kept here, and the rest by whoever writes.
    pub standing: Standing,
    /// The threads that were held when the sweep began, and that it has yet to see.
    pub unseen: BTreeSet<u32>,
    draft: Draft,
    repo: u64,
    /// `None` is deleted.
    changes: HashMap<u32, Option<Entry>>,
}

impl Index {
    /// Fails with `Code::Indexing` while another replica writes them.
    pub async fn thread_draft(&self, cx: &RequestContext, repo: u64, kind: ThreadKind) -> Result<ThreadDraft> {
        let draft = self.draft(cx, collection(repo, kind)).await?;
        let (standing, unseen) = draft.current().and_then(|it| postcard::from_bytes(&it.note).ok()).unwrap_or_default();
        Ok(ThreadDraft { standing, unseen, draft, repo, changes: HashMap::new() })
    }
}

impl ThreadDraft {
    pub fn is_new(&self) -> bool {
        self.draft.current().is_none()
    }

    pub fn numbers(&self) -> BTreeSet<u32> {
        let entries = self.draft.current().into_iter().flat_map(|generation| generation.entries());
        let all = entries.filter_map(|entry| entry.key.parse().ok()).chain(self.changes.keys().copied());
        all.filter(|number| self.changes.get(number).is_none_or(Option::is_some)).collect()
    }

    pub async fn put(&mut self, cx: &RequestContext, cpu: &Cpu, threads: Vec<WholeThread>) -> Result<()> {
        let numbers: Vec<_> = threads.iter().map(|thread| thread.number).collect();
        let held: Vec<_> = numbers.iter().map(|number| self.entry(*number).map(|entry| entry.stamp)).collect();
        let repo = self.repo;
        let mut threads = threads.into_iter().zip(held);
        let mut documents = Vec::new();
        let step = move || {
            let Some((thread, held)) = threads.next() else { return Ok(Some(std::mem::take(&mut documents))) };
            let stamp = stamp_of(repo, &thread);
            if held != Some(stamp) {
                documents.push((thread.number, document(thread, stamp)));
            }
            Ok(None)
        };
        let (changed, documents): (Vec<_>, Vec<_>) = cpu.run_sliced(cx, step).await?.into_iter().unzip();
        let entries: Vec<_> = documents.iter().map(|document| document.entry.clone()).collect();
        if !documents.is_empty() {
            self.draft.put(cx, documents).await?;
        }
        changed.into_iter().zip(entries).for_each(|(number, entry)| self.note(number, Some(entry)));
        for number in &numbers {
            self.unseen.remove(number);
        }
        Ok(())
    }

    pub fn delete(&mut self, number: u32) {
        self.draft.delete(&key(number));
        self.unseen.remove(&number);
        self.note(number, None);
    }

    pub async fn save(self, cx: &RequestContext) -> Result<()> {
        let note = postcard::to_stdvec(&(&self.standing, &self.unseen)).expect("it is plain data");
        if self.changes.is_empty() && self.draft.current().is_some_and(|current| current.note == note) {
            return Ok(());
        }
        self.draft.switch(cx, note).await
    }

    fn entry(&self, number: u32) -> Option<&Entry> {
        self.changes.get(&number).map_or_else(|| self.draft.current()?.entry(&key(number)), Option::as_ref)
    }

    fn note(&mut self, number: u32, entry: Option<Entry>) {
        if let Some(was_cut) = self.entry(number).map(|old| old.class == CUT) {
            self.standing.count -= 1;
            self.standing.cut -= usize::from(was_cut);
        }
        if let Some(new) = &entry {
            self.standing.count += 1;
            self.standing.cut += usize::from(new.class == CUT);
        }
        self.changes.insert(number, entry);
    }
}
