//! The one task that embeds: it gives a snapshot of the backlog a short turn, and writes what came of it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, Turn};
use super::files::{Files, Writer, record};
use super::passages::{Coverage, Passages};
use crate::providers::embed::{Embedder, Vector};
use crate::report::{Code, Error, Result};
use crate::runtime::telemetry::Metrics;
use crate::runtime::{Caller, Cpu, RequestContext};
use crate::snapshot::Snapshot;
use crate::snapshot::disk::locked;
use crate::snapshot::load::Loader;
use crate::snapshot::store::Name;

const MAX_TURN_TIME: Duration = Duration::from_secs(300);
/// The pause after a failure doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const MAX_PAUSE: Duration = Duration::from_secs(30);
/// A file is rewritten when it has this many times the vectors in use, and `SPARE_VECTORS` more.
const MAX_GROWTH: usize = 3;
const SPARE_VECTORS: usize = 1000;

pub struct Worker {
    pub embedder: Embedder,
    pub files: Arc<Files>,
    pub loader: Arc<Loader>,
    pub cpu: Cpu,
    pub metrics: Metrics,
    pub backlog: Mutex<Backlog>,
    /// Ends a pause.
    pub news: Notify,
    pub is_awaited: AtomicBool,
    pub progress: Mutex<Option<(usize, usize)>>,
}

impl Worker {
    /// See [`Backlog::add`].
    pub fn add(
        self: &Arc<Self>,
        name: Name,
        snapshot: &Arc<Snapshot>,
        is_asked: bool,
        is_newest: bool,
    ) -> CancellationToken {
        let mut backlog = locked(&self.backlog);
        if is_asked && !backlog.contains(&name) {
            self.news.notify_waiters();
        }
        let left = backlog.add(name, snapshot, is_asked, is_newest);
        self.metrics.embed_backlog.set(backlog.len() as i64);
        if !std::mem::replace(&mut backlog.is_worked_on, true) {
            tokio::spawn(self.clone().work());
        }
        left
    }

    /// They are listed once for each open snapshot.
    pub async fn passages(&self, cx: &RequestContext, name: &Name, snapshot: &Arc<Snapshot>) -> Result<Arc<Passages>> {
        let list = || async {
            let passages = Arc::new(Passages::of(&self.cpu, cx, snapshot.clone()).await?);
            self.count(cx, name, &passages).await.map(|()| passages)
        };
        snapshot.passages.get_or_try_init(list).await.cloned()
    }

    async fn work(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        // Keeps a snapshot open from one of its turns to the next.
        let mut _open = None;
        while let Some(turn) = self.next() {
            let ended = match self.open(&turn).await {
                Ok(Some(snapshot)) => self.take(&turn, _open.insert(snapshot)).await,
                // It was evicted, or its folder has changed.
                gone => gone.map(|_| true),
            };
            match ended {
                Ok(true) | Err(Error { code: Code::TooLarge, .. }) => locked(&self.backlog).remove(&turn.name),
                Ok(false) => {
                    locked(&self.backlog).put_back(&turn.name, false);
                    pause = FIRST_PAUSE;
                }
                Err(error) => {
                    // The detail can quote a server, which can quote the code.
                    tracing::warn!(code = %error.code, "could not embed; `sluice check` tests the model");
                    locked(&self.backlog).put_back(&turn.name, true);
                    _open = None;
                    let _ = timeout(pause.max(error.retry_after.unwrap_or_default()), self.news.notified()).await;
                    pause = MAX_PAUSE.min(pause * 2);
                }
            }
        }
    }

    fn next(&self) -> Option<Turn> {
        let mut backlog = locked(&self.backlog);
        let turn = backlog.next();
        backlog.is_worked_on = turn.is_some();
        self.metrics.embed_backlog.set(backlog.len() as i64);
        locked(&self.progress).take_if(|_| turn.is_none());
        turn
    }

    fn context(&self) -> RequestContext {
        let cx = RequestContext::new(Caller::operator(), MAX_TURN_TIME);
        if self.is_awaited.load(Relaxed) { cx } else { cx.batch() }
    }

    async fn open(&self, turn: &Turn) -> Result<Option<Arc<Snapshot>>> {
        if let Some(snapshot) = turn.snapshot.upgrade() {
            return Ok(Some(snapshot));
        }
        let snapshot = self.loader.held(&self.context(), &turn.name).await?;
        Ok(snapshot.inspect(|snapshot| locked(&self.backlog).note_reopened(&turn.name, snapshot)))
    }

    /// Whether the snapshot is done. A failure is also left with it, for its callers and no others.
    async fn take(&self, turn: &Turn, snapshot: &Arc<Snapshot>) -> Result<bool> {
        let passages = self.passages(&self.context(), &turn.name, snapshot).await?;
        let ended = self.embed_some(turn, snapshot, &passages).await;
        locked(&passages.state).failure = ended.as_ref().err().cloned();
        ended
    }

    async fn embed_some(&self, turn: &Turn, snapshot: &Arc<Snapshot>, passages: &Arc<Passages>) -> Result<bool> {
        self.embedder.ready().await?;
        let (cx, name, all) = (&self.context(), &turn.name, passages.list.len());
        let signature = self.embedder.signature(cx).await?;
        let writer = self.writer(cx, &name.origin, &signature).await?;
        if writer.as_ref().is_none_or(|writer| writer.length != locked(&passages.state).coverage.length) {
            self.count(cx, name, passages).await?;
        }
        let (done, missing) = {
            let Coverage { has, count, .. } = &locked(&passages.state).coverage;
            let missing = passages.order.iter().map(|place| *place as usize).filter(|place| !has[*place]);
            (*count, missing.take(self.embedder.passages_at_once(cx)).collect::<Vec<_>>())
        };
        *locked(&self.progress) = Some((done, all));
        let Some(mut writer) = writer else {
            // Another process is at it.
            sleep(FIRST_PAUSE).await;
            return Ok(done == all);
        };
        let is_full = !missing.is_empty() && !self.files.has_room(&writer, missing.len());
        let is_overgrown = turn.is_newest && writer.count() > MAX_GROWTH * all + SPARE_VECTORS;
        if is_overgrown || (is_full && writer.count() > done) {
            return self.drop_unused(cx, name, passages, &signature).await.map(|()| false);
        } else if is_full {
            let detail = "its vectors take more than their fifth of `cache.max_disk_mb`; raise that";
            return Err(Error::new(Code::TooLarge, detail));
        } else if missing.is_empty() {
            return Ok(true);
        }

        let chosen: Vec<_> = missing.iter().map(|place| passages.list[*place]).collect();
        let read = {
            let (snapshot, chosen) = (snapshot.clone(), chosen.clone());
            move || chosen.iter().map(|passage| passage.text(&snapshot)).collect::<Result<Vec<_>>>()
        };
        let vectors = self.embedder.passages(cx, self.cpu.run_slow(cx, read).await??).await?;
        if vectors.iter().any(|vector| vector.bytes().len() != signature.bytes().len()) {
            return Err(Error::upstream("the embedding model gave vectors of different sizes"));
        }
        self.metrics.embedded.inc_by(vectors.len() as u64);
        let (files, passages) = (self.files.clone(), passages.clone());
        let write = move || {
            let before = writer.length;
            files.make_room(&writer, vectors.len())?;
            writer.append(
                chosen.iter().zip(vectors).flat_map(|(it, vector)| record(it.digest, vector.bytes())).collect(),
            )?;
            // If a question has read the file meanwhile, the next turn does so too.
            let coverage = &mut locked(&passages.state).coverage;
            if coverage.length == before {
                for place in missing {
                    coverage.add(place);
                }
                coverage.length = writer.length;
            }
            Ok(false)
        };
        self.cpu.run_slow(cx, write).await?.map_err(unwritable)
    }

    /// Reads which passages have a vector.
    async fn count(&self, cx: &RequestContext, name: &Name, passages: &Arc<Passages>) -> Result<()> {
        let source = (self.files.clone(), name.origin.clone());
        let ((), coverage) = passages.scan(&self.cpu, cx, source, |_| true, (), |(), _, _| {}).await?;
        locked(&passages.state).coverage = coverage;
        Ok(())
    }

    async fn writer(&self, cx: &RequestContext, origin: &str, signature: &Vector) -> Result<Option<Writer>> {
        let (files, origin, signature) = (self.files.clone(), origin.to_owned(), signature.clone());
        self.cpu.run_slow(cx, move || files.write(&origin, &signature)).await?.map_err(unwritable)
    }

    /// Puts a file that has only these passages' vectors in the place of the repository's.
    async fn drop_unused(
        &self,
        cx: &RequestContext,
        name: &Name,
        passages: &Arc<Passages>,
        signature: &Vector,
    ) -> Result<()> {
        let (files, origin) = (self.files.clone(), name.origin.clone());
        let draft = format!("{origin}-draft-{}", uuid::Uuid::new_v4().simple());
        let Some(writer) = self.writer(cx, &draft, signature).await? else { return Ok(()) };
        let (source, listed) = ((files.clone(), origin.clone()), passages.clone());
        let copy = move |(writer, copied): &mut (Writer, std::io::Result<()>), place: usize, vector: &[u8]| {
            if copied.is_ok() {
                *copied = writer.append(record(listed.list[place].digest, vector));
            }
        };
        let ((_, copied), _) = passages.scan(&self.cpu, cx, source, |_| true, (writer, Ok(())), copy).await?;
        let replace = move || copied.and_then(|()| files.rename(&draft, &origin)).inspect_err(|_| files.remove(&draft));
        self.cpu.run_slow(cx, replace).await?.map_err(unwritable)
    }
}

fn unwritable(cause: std::io::Error) -> Error {
    Error::unwritable("vectors", cause)
}
