//! The model in this process: fetched and loaded once for all who wait, and run on the `cpu` gate.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::time::Instant;

use super::hub::{Download, Hub};
use super::model::Model;
use super::vector::Vector;
use crate::config::{self, Settings, SettingsError};
use crate::report::{Code, Error, Result};
use crate::runtime::{Caller, Cpu, RequestContext};
use crate::text::Masked;
use crate::upstream::Pool;

const PASSAGES_FOR_A_CORE: usize = 32;
const MAX_LOAD_TIME: Duration = Duration::from_secs(3600);
/// How long a failure stands before the next try.
const RETRY_AFTER: Duration = Duration::from_secs(2);
/// The same for downloaded files that did not load, since another download would most likely bring the same.
const DOWNLOAD_AGAIN_AFTER: Duration = Duration::from_secs(3600);

pub struct Local {
    files: Files,
    passage_prefix: Arc<str>,
    cpu: Cpu,
    loading: Mutex<Option<Loading>>,
}

#[derive(Clone)]
enum Files {
    Folder(PathBuf),
    Hub(Arc<Hub>),
}

/// A failure comes with the time of the next try.
type Loading = Shared<BoxFuture<'static, Result<Arc<Model>, (Error, Instant)>>>;

impl Local {
    pub fn new(settings: &Settings, pool: &Pool, cpu: &Cpu) -> Result<Self, SettingsError> {
        let bad = |cause: String| SettingsError::value("embed.model", cause);
        let written = settings.embed.model.as_deref().map(str::trim);
        let files = match written.map(config::path).transpose().map_err(bad)? {
            Some(folder) if folder.is_dir() => Files::Folder(folder.canonicalize().unwrap_or(folder)),
            _ => Files::Hub(Arc::new(Hub::new(settings, written, pool).ok_or_else(|| {
                bad(format!("`{}` is neither a folder nor a name such as owner/model", written.unwrap_or_default()))
            })?)),
        };
        let passage_prefix = settings.embed.passage_prefix.as_str().into();
        Ok(Self { files, passage_prefix, cpu: cpu.clone(), loading: Mutex::default() })
    }

    pub fn name(&self) -> String {
        match &self.files {
            Files::Folder(folder) => format!("folder:{}", folder.display()),
            Files::Hub(hub) => format!("hub:{}", hub.model),
        }
    }

    pub fn download(&self) -> Option<Download> {
        match &self.files {
            Files::Folder(_) => None,
            Files::Hub(hub) => hub.progress(),
        }
    }

    /// The loading goes on when its callers leave.
    pub async fn model(&self) -> Result<Arc<Model>> {
        let loading = {
            let mut loading = self.loading.lock().expect("no holder panics");
            loading.take_if(|it| matches!(it.peek(), Some(Err((_, retry_at))) if *retry_at <= Instant::now()));
            let start = || {
                let stopped = |_| Err((Error::new(Code::Draining, "the service is shutting down"), Instant::now()));
                let task = tokio::spawn(load(self.files.clone(), self.cpu.clone()));
                task.map(move |ended| ended.unwrap_or_else(stopped)).boxed().shared()
            };
            loading.get_or_insert_with(start).clone()
        };
        loading.await.map_err(|(error, _)| error)
    }

    pub fn passages_at_once(&self, cx: &RequestContext) -> usize {
        PASSAGES_FOR_A_CORE * self.cores(cx)
    }

    /// Each takes a turn of its own at the gate.
    pub async fn passages(&self, cx: &RequestContext, texts: Vec<Masked>) -> Result<Vec<Vector>> {
        let model = self.model().await?;
        let one = |text: Masked| {
            let (model, prefix) = (model.clone(), self.passage_prefix.clone());
            async move {
                if cx.is_batch() {
                    self.cpu.until_spare().await;
                }
                self.cpu.run_slow(cx, move || embed(&model, &prefix, &text)).await?
            }
        };
        stream::iter(texts).map(one).buffered(self.cores(cx)).try_collect().await
    }

    pub async fn question(&self, cx: &RequestContext, prefix: String, text: Masked) -> Result<Vector> {
        let model = self.model().await?;
        self.cpu.run(cx, move || embed(&model, &prefix, &text)).await?
    }

    fn cores(&self, cx: &RequestContext) -> usize {
        if cx.is_batch() { (self.cpu.cores() / 2).max(1) } else { self.cpu.cores() }
    }
}

async fn load(files: Files, cpu: Cpu) -> Result<Arc<Model>, (Error, Instant)> {
    let cx = RequestContext::new(Caller::operator(), MAX_LOAD_TIME);
    let for_now = |error| (error, Instant::now() + RETRY_AFTER);
    let (folder, is_downloaded) = match files {
        Files::Folder(folder) => (folder, false),
        Files::Hub(hub) => (hub.fetch(&cx).await.map_err(for_now)?, true),
    };
    let load = move || {
        Model::load(&folder).map(Arc::new).map_err(|cause| {
            let error = Error::new(Code::NotConfigured, format!("`embed.model` cannot be used: {cause}"));
            // They may have been damaged on the disk.
            let is_gone = is_downloaded && std::fs::remove_dir_all(&folder).is_ok();
            (error, Instant::now() + if is_gone { DOWNLOAD_AGAIN_AFTER } else { RETRY_AFTER })
        })
    };
    cpu.run_slow(&cx, load).await.map_err(for_now)?
}

fn embed(model: &Model, prefix: &str, text: &str) -> Result<Vector> {
    let values = model.embed(prefix, text).map_err(|cause| Error::internal("embed a text", cause))?;
    Vector::of(&values).ok_or_else(|| Error::internal("embed a text", "the model gave no vector"))
}
