//! Fetches a model's files from Hugging Face into `cache.dir/models`. They appear together, by one rename.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use http::Method;
use http::header::{CONTENT_LENGTH, ETAG, LOCATION};
use sha2::{Digest, Sha256};
use tokio::fs::{self, File};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::model::{POOLING, TOKENIZER, WEIGHTS};
use crate::config::Settings;
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;
use crate::upstream::{Attempt, Exchange, Failure, Pool, Service};

const DEFAULT: &str = "all-MiniLM-L6-v2";
/// Publishes many models as ONNX, so a name with no owner is looked for there.
const USUAL_OWNER: &str = "Xenova";
const MAX_REDIRECTS: usize = 5;
/// All that an ONNX file can hold.
const MAX_FILE_BYTES: u64 = 2 << 30;

pub struct Hub {
    /// As `owner/name`.
    pub model: String,
    url: Url,
    folder: PathBuf,
    pool: Pool,
    progress: Mutex<Option<Download>>,
}

/// Of the file that is being fetched.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Download {
    pub bytes: u64,
    pub of_bytes: Option<u64>,
}

impl Hub {
    /// `None` if `written` is no model's name or link.
    pub fn new(settings: &Settings, written: Option<&str>, pool: &Pool) -> Option<Self> {
        let written = written.unwrap_or(DEFAULT).trim_start_matches("https://huggingface.co/").trim_end_matches('/');
        let (owner, name) = match written.split_once('/').unwrap_or((USUAL_OWNER, written)) {
            (USUAL_OWNER | "sentence-transformers", name) if name.eq_ignore_ascii_case(DEFAULT) => {
                (USUAL_OWNER, DEFAULT)
            }
            other => other,
        };
        let is_plain = |part: &str| {
            part.starts_with(|it: char| it.is_ascii_alphanumeric())
                && part.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
        };
        (is_plain(owner) && is_plain(name)).then(|| Self {
            model: format!("{owner}/{name}"),
            url: settings.embed.hub_url.clone(),
            folder: settings.cache.dir().join("models").join(owner).join(name),
            pool: pool.clone(),
            progress: Mutex::default(),
        })
    }

    pub fn progress(&self) -> Option<Download> {
        *self.progress.lock().expect("no holder panics")
    }

    /// The model's folder. Once that is there, the hub is not asked again.
    pub async fn fetch(&self, cx: &RequestContext) -> Result<PathBuf> {
        let is_there = async || fs::try_exists(self.folder.join(TOKENIZER)).await.unwrap_or_default();
        if is_there().await {
            return Ok(self.folder.clone());
        }
        // Another process may be fetching it.
        let _lock = lock(self.folder.with_added_extension("lock")).await.map_err(disk_failed)?;
        if !is_there().await {
            tracing::info!(model = self.model, "downloading the embedding model");
            let draft = self.folder.with_added_extension("draft");
            let _ = fs::remove_dir_all(&draft).await;
            let fetched = self.files(cx, &draft).await;
            self.show(None);
            fetched?;
            let _ = fs::remove_dir_all(&self.folder).await;
            fs::rename(&draft, &self.folder).await.map_err(disk_failed)?;
        }
        Ok(self.folder.clone())
    }

    async fn files(&self, cx: &RequestContext, draft: &Path) -> Result<()> {
        let fetch = |name: &'static str| self.pool.retry(cx, Service::Hub, move || self.file(cx, name, draft));
        let lacking = |what| {
            let detail = format!("Hugging Face shows no `{}` with {what}; set `embed.model` to another", self.model);
            Error::new(Code::NotConfigured, format!("{detail}, or to a folder"))
        };
        if !fetch(TOKENIZER).await? {
            return Err(lacking("a `tokenizer.json`"));
        }
        fetch(POOLING).await?;
        for name in WEIGHTS {
            if fetch(name).await? {
                return Ok(());
            }
        }
        Err(lacking("an ONNX file"))
    }

    /// False if the hub has no such file.
    async fn file(&self, cx: &RequestContext, name: &str, draft: &Path) -> Attempt<bool> {
        let (mut reply, checksum) = self.follow(cx, name).await?;
        match reply.status().as_u16() {
            200 => {}
            // The hub asks for a login where a model is private, or does not exist.
            401 | 403 | 404 => return Ok(false),
            status => {
                let error =
                    Error::upstream(format!("Hugging Face answered {status}; check `HF_ENDPOINT`, or try later"));
                return Err(Failure { error, transient: matches!(status, 429 | 500..) });
            }
        }
        let path = draft.join(name);
        fs::create_dir_all(path.parent().unwrap_or(draft)).await.map_err(disk_failed)?;
        let (mut file, mut digest) = (File::create(&path).await.map_err(disk_failed)?, Sha256::new());
        let of_bytes = reply.headers().get(CONTENT_LENGTH).and_then(|length| length.to_str().ok()?.parse().ok());
        let mut download = Download { bytes: 0, of_bytes };
        while let Some(chunk) = reply.chunk().await? {
            download.bytes += chunk.len() as u64;
            if download.bytes > MAX_FILE_BYTES {
                return Err(Error::new(Code::TooLarge, format!("`{name}` of `embed.model` is over 2 GB")).into());
            }
            self.show(Some(download));
            digest.update(&chunk);
            file.write_all(&chunk).await.map_err(disk_failed)?;
        }
        if checksum.is_some_and(|checksum| checksum[..] != digest.finalize()[..]) {
            return Err(Failure::transient(Error::upstream(format!("Hugging Face sent a damaged `{name}`"))));
        }
        file.flush().await.map_err(disk_failed)?;
        file.sync_all().await.map_err(disk_failed)?;
        Ok(true)
    }

    /// With the file's SHA-256, which the hub gives for large ones. The tags of the host that it redirects to look the
    /// same, and are not. No credential is sent to either.
    async fn follow(&self, cx: &RequestContext, name: &str) -> Attempt<(Exchange, Option<Vec<u8>>)> {
        let (mut url, mut checksum) = (self.url.clone(), None);
        url.set_path(&format!("{}/{}/resolve/main/{name}", self.url.path().trim_end_matches('/'), self.model));
        for redirects in 0..=MAX_REDIRECTS {
            let reply = self.pool.send(cx, Service::Hub, self.pool.request(Method::GET, url.clone())).await?;
            let header = |name: &str| reply.headers().get(name).and_then(|value| value.to_str().ok());
            let next = header(LOCATION.as_str()).filter(|_| reply.status().is_redirection());
            let tag = header("x-linked-etag").or(header(ETAG.as_str()).filter(|_| redirects == 0 && next.is_none()));
            checksum =
                checksum.or(tag.and_then(|tag| hex::decode(tag.trim_matches('"')).ok()).filter(|it| it.len() == 32));
            let Some(next) = next else { return Ok((reply, checksum)) };
            match url.join(next).ok().filter(|next| next.scheme() == "https" || next.scheme() == url.scheme()) {
                Some(next) => url = next,
                None => break,
            }
        }
        Err(Error::upstream("Hugging Face redirects too often, or away from HTTPS").into())
    }

    fn show(&self, download: Option<Download>) {
        *self.progress.lock().expect("no holder panics") = download;
    }
}

async fn lock(path: PathBuf) -> io::Result<std::fs::File> {
    fs::create_dir_all(path.parent().unwrap_or(&path)).await?;
    let file = File::create(path).await?.into_std().await;
    tokio::task::spawn_blocking(move || file.lock().map(|()| file)).await?
}

fn disk_failed(cause: io::Error) -> Error {
    Error::unwritable("the embedding model", cause)
}
