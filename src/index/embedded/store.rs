//! The tantivy index on disk. A generation is a document too, so one commit switches it, and a crash cannot halve that.

use std::fs::{self, File};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use arc_swap::ArcSwap;
use tantivy::directory::MmapDirectory;
use tantivy::indexer::{IndexWriterOptions, LogMergePolicy};
use tantivy::{
    Index, IndexReader, IndexSettings, IndexWriter, ReloadPolicy, Result, TantivyDocument, TantivyError, Term,
};

use super::state::{COLLECTION, HEAD, ID, MARKS, State, TERMS, add_body, schema};
use crate::index::engine::Document;
use crate::index::generation::{Collection, Generation};

/// Processes that share `cache.dir` each write an index of their own.
const MAX_PROCESSES: usize = 64;
/// An index that no process has had open for this long is deleted.
const MAX_IDLE: Duration = Duration::from_secs(7 * 24 * 3600);
const INDEXER_BYTES: usize = 48 << 20;
/// Tantivy bounds its queue by a count of documents, whatever their size.
const MAX_QUEUED_BYTES: usize = 32 << 20;
/// A larger segment is merged no further, which bounds the time and the room that one merge takes.
const MAX_MERGED_DOCUMENTS: usize = 100_000;

pub struct Store {
    /// `None` once a write has failed, because tantivy's writer is then of no more use.
    writing: Mutex<Option<Writing>>,
    has_failed: AtomicBool,
    state: ArcSwap<State>,
}

struct Writing {
    writer: IndexWriter,
    reader: IndexReader,
    queued_bytes: usize,
    lock: File,
}

impl Store {
    /// `root` has the indexes of one format and one GitHub.
    pub fn open(root: &Path) -> Result<Self> {
        let mut builder = fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(root)?;
        for number in 0..MAX_PROCESSES {
            let folder = root.join(number.to_string());
            let lock = File::create(folder.with_extension("lock"))?;
            if lock.try_lock().is_err() {
                continue;
            }
            root.parent().into_iter().for_each(clear_idle);
            return Self::load(&folder, lock.try_clone()?).or_else(|cause| {
                tracing::warn!(%cause, "the index is damaged, and will be built again");
                fs::remove_dir_all(&folder)?;
                Self::load(&folder, lock)
            });
        }
        Err(TantivyError::SystemError(format!("more than {MAX_PROCESSES} processes share `cache.dir`")))
    }

    fn load(folder: &Path, lock: File) -> Result<Self> {
        fs::create_dir_all(folder)?;
        // A body is read alone, so it shares its block with few others.
        let settings =
            IndexSettings { docstore_blocksize: 2048, docstore_compress_dedicated_thread: false, ..Default::default() };
        let index =
            Index::builder().schema(schema()).settings(settings).open_or_create(MmapDirectory::open(folder)?)?;
        if !index.validate_checksum()?.is_empty() {
            return Err(TantivyError::SystemError("a checksum does not match".into()));
        }
        let options = IndexWriterOptions::builder().memory_budget_per_thread(INDEXER_BYTES).num_merge_threads(1);
        let writer = index.writer_with_options(options.build())?;
        let mut merges = LogMergePolicy::default();
        merges.set_min_layer_size(32);
        merges.set_level_log_size(3.0);
        merges.set_max_docs_before_merge(MAX_MERGED_DOCUMENTS);
        merges.set_del_docs_ratio_before_merge(0.25);
        writer.set_merge_policy(Box::new(merges));
        let reader: IndexReader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        let state = ArcSwap::from_pointee(State::load(&reader.searcher())?);
        let writing = Mutex::new(Some(Writing { writer, reader, queued_bytes: 0, lock }));
        Ok(Self { writing, has_failed: AtomicBool::new(false), state })
    }

    pub fn state(&self) -> Arc<State> {
        self.state.load_full()
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Relaxed)
    }

    pub fn put(&self, collection: Collection, documents: Vec<Document>) -> Result<()> {
        self.write(|writing| {
            for Document { entry, terms, marks, body } in documents {
                // Tantivy keeps how often a term occurs, and that stands for how well it matches.
                let mut repeated = String::new();
                terms.iter().for_each(|(term, times)| (0..*times).for_each(|_| repeated.extend([term, " "])));
                let bytes = repeated.len() + marks.len() + body.len();
                let mut document = TantivyDocument::with_capacity(bytes + 64);
                document.add_text(COLLECTION, collection.name());
                document.add_u64(ID, entry.id);
                document.add_text(TERMS, repeated);
                document.add_text(MARKS, marks);
                add_body(&mut document, body);
                writing.writer.add_document(document)?;
                writing.queued_bytes += bytes;
            }
            if writing.queued_bytes > MAX_QUEUED_BYTES { writing.commit() } else { Ok(()) }
        })
    }

    pub fn switch(&self, collection: Collection, next: Option<Generation>) -> Result<()> {
        self.write(|writing| {
            let (state, name, writer) = (self.state(), collection.name(), &writing.writer);
            writer.delete_term(Term::from_field_text(HEAD, &name));
            if let Some(next) = &next {
                for id in state.ids(collection)?.into_iter().filter(|id| next.position_of_id(*id).is_none()) {
                    writer.delete_term(Term::from_field_u64(ID, id));
                }
                let mut head = TantivyDocument::new();
                head.add_text(HEAD, &name);
                head.add_u64(ID, 0);
                add_body(&mut head, next.to_bytes());
                writer.add_document(head)?;
            } else {
                writer.delete_term(Term::from_field_text(COLLECTION, &name));
            }
            writing.commit()?;
            writing.reader.reload()?;
            self.state.store(Arc::new(state.after(&writing.reader.searcher(), collection, next)?));
            Ok(())
        })
    }

    fn write(&self, work: impl FnOnce(&mut Writing) -> Result<()>) -> Result<()> {
        // It is put back only on success, so that neither an error nor a panic leaves half a change in it.
        let mut held = self.writing.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let writing = held.take().ok_or_else(|| TantivyError::SystemError("an earlier write failed".into()));
        let written = writing.and_then(|mut writing| work(&mut writing).map(|()| *held = Some(writing)));
        self.has_failed.store(written.is_err(), Relaxed);
        written
    }
}

impl Writing {
    fn commit(&mut self) -> Result<()> {
        self.writer.commit()?;
        self.queued_bytes = 0;
        Ok(self.lock.set_modified(SystemTime::now())?)
    }
}

/// Of this format or another.
fn clear_idle(indexes: &Path) {
    let inside = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in inside(indexes).flat_map(|root| inside(&root)).filter(|folder| folder.is_dir()) {
        let Ok(lock) = File::open(folder.with_extension("lock")) else { continue };
        let idle = lock.metadata().and_then(|it| it.modified()).ok().and_then(|used| used.elapsed().ok());
        if idle.is_some_and(|idle| idle > MAX_IDLE) && lock.try_lock().is_ok() {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
