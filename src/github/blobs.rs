//! Files' exact bytes, many to a call, cached by SHA for everybody who may read the repository's code.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::future::{BoxFuture, FutureExt, join_all};
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};
use sha2::Sha256;
use tokio::time::Instant;

use super::repository::Readable;
use super::transport::{Batch, GraphError, Part, RAW, Request, TOO_HEAVY, Transport, few_at_once};
use crate::config::{MB, Settings};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;
use crate::text::language::Language;
use crate::upstream::{Cache, Cached, Key, Upstream};

const MAX_BATCH_FILES: usize = 100;
const MAX_BATCH_BYTES: u64 = 4 * MB;
/// Twice as many files go in a batch that is known to have half the bytes.
const MAX_SMALL_BATCH_FILES: usize = 2 * MAX_BATCH_FILES;
const MAX_SMALL_BATCH_BYTES: u64 = MAX_BATCH_BYTES / 2;
/// When GraphQL fails each file is a call of its own, and one request must not spend the hour's quota.
const MAX_FILES_BY_REST: usize = 300;
const KEEP_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct Blobs {
    transport: Transport,
    cache: Cache,
    instance: String,
    max_file_bytes: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Wanted<'a> {
    pub repo: &'a Readable,
    pub path: &'a str,
    pub name: BlobName<'a>,
    /// If known, it keeps batches small enough, and spares the call for a file that is too large.
    pub size: Option<u64>,
}

#[derive(Debug, Clone, Copy)]
pub enum BlobName<'a> {
    Sha(&'a str),
    /// Whatever is at the path in the commit with this SHA.
    AtCommit(&'a str),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Blob {
    pub sha: String,
    pub size: u64,
    /// Absent when the file is over `snapshot.max_file_mb`, and may be when it is binary.
    pub bytes: Option<Bytes>,
}

/// What GraphQL made of one file.
#[derive(Clone)]
enum Lookup {
    Done(Result<Blob>),
    /// It cuts long text and re-encodes what is not UTF-8. REST has the real bytes of the blob with this SHA.
    Inexact(String),
    /// With the reason, if it was asked.
    Unanswered(Option<Error>),
}

#[derive(Serialize, Deserialize)]
struct InRepository {
    object: Option<Object>,
}

/// Every field is missing when the path is a folder or a submodule.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    oid: String,
    byte_size: u64,
    is_binary: Option<bool>,
    text: Option<String>,
}

impl Wanted<'_> {
    fn expression(&self) -> String {
        match self.name {
            BlobName::Sha(sha) => sha.into(),
            BlobName::AtCommit(commit) => format!("{commit}:{}", self.path),
        }
    }

    fn missing(&self) -> Error {
        Error::not_found(format!("{} has no file `{}` there", self.repo.full_name, self.path))
    }
}

impl Blobs {
    pub(super) fn new(transport: &Transport, settings: &Settings, upstream: &Upstream) -> Self {
        Self {
            transport: transport.clone(),
            cache: upstream.cache.clone(),
            instance: settings.github.instance(),
            max_file_bytes: settings.snapshot.max_file_mb * MB,
        }
    }

    /// One result for each wanted file, in order.
    pub async fn all(&self, cx: &RequestContext, wanted: &[Wanted<'_>]) -> Vec<Result<Blob>> {
        let lookups = self.look_up_all(cx, wanted).await;
        let mut by_rest = 0;
        let reads = wanted.iter().zip(lookups).map(|(wanted, lookup)| {
            by_rest += usize::from(matches!(lookup, Lookup::Unanswered(_)));
            let is_affordable = by_rest <= MAX_FILES_BY_REST;
            async move {
                match lookup {
                    Lookup::Done(result) => result,
                    Lookup::Inexact(sha) => self.fetch_raw(cx, wanted, BlobName::Sha(&sha)).await,
                    Lookup::Unanswered(Some(error)) if !is_affordable => Err(error),
                    Lookup::Unanswered(_) => self.fetch_raw(cx, wanted, wanted.name).await,
                }
            }
            .boxed()
        });
        few_at_once(reads).collect().await
    }

    /// The bytes of every wanted file, whatever its kind and size. `None` if one cannot be had, or more than
    /// `max_single` would take a call of their own.
    pub async fn exact(&self, cx: &RequestContext, wanted: &[Wanted<'_>], max_single: usize) -> Option<Vec<Bytes>> {
        let bytes = |lookup| if let Lookup::Done(Ok(Blob { bytes, .. })) = lookup { bytes } else { None };
        let found: Vec<_> = self.look_up_all(cx, wanted).await.into_iter().map(bytes).collect();
        if found.iter().filter(|bytes| bytes.is_none()).count() > max_single {
            return None;
        }
        let reads = wanted.iter().zip(found).map(|(wanted, bytes)| {
            async move { if bytes.is_some() { bytes } else { self.whole(cx, *wanted).await.ok()?.bytes } }.boxed()
        });
        let read: Vec<_> = few_at_once(reads).collect().await;
        read.into_iter().collect()
    }

    async fn look_up_all(&self, cx: &RequestContext, wanted: &[Wanted<'_>]) -> Vec<Lookup> {
        let known = join_all(wanted.iter().map(|one| self.known(one))).await;
        let unknown: Vec<_> =
            wanted.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|(one, _)| *one).collect();
        let mut asked = few_at_once(batches(&unknown).map(|batch| self.look_up(cx, batch))).concat().await.into_iter();
        known
            .into_iter()
            .filter_map(|known| known.map(|blob| Lookup::Done(Ok(blob))).or_else(|| asked.next()))
            .collect()
    }

    pub async fn get(&self, cx: &RequestContext, wanted: Wanted<'_>) -> Result<Blob> {
        self.all(cx, &[wanted]).await.remove(0)
    }

    /// In a call of its own, and with its bytes even if it is binary or over `snapshot.max_file_mb`.
    pub async fn whole(&self, cx: &RequestContext, wanted: Wanted<'_>) -> Result<Blob> {
        let unbounded = Self { max_file_bytes: u64::MAX, ..self.clone() };
        match unbounded.known(&wanted).await {
            Some(blob) => Ok(blob),
            None => unbounded.fetch_raw(cx, &wanted, wanted.name).await,
        }
    }

    pub fn max_file_bytes(&self) -> u64 {
        self.max_file_bytes
    }

    async fn known(&self, wanted: &Wanted<'_>) -> Option<Blob> {
        let sha = match (wanted.name, wanted.size) {
            (BlobName::Sha(sha), Some(size)) if size > self.max_file_bytes => {
                return Some(Blob { sha: sha.into(), size, bytes: None });
            }
            (BlobName::Sha(sha), _) => sha.to_owned(),
            _ => String::from_utf8(self.cache.get(self.key(wanted, &wanted.expression())).await?.body.into()).ok()?,
        };
        let body = self.cache.get(self.key(wanted, &sha)).await?.body;
        let (size, bytes): (u64, Option<&[u8]>) = postcard::from_bytes(&body).ok()?;
        // Not a copy, because many requests hold the same file at once.
        Some(Blob { sha, size, bytes: bytes.map(|bytes| body.slice_ref(bytes)) })
    }

    fn remember(&self, wanted: &Wanted<'_>, blob: Blob) -> Blob {
        let put = |name: &str, body: Vec<u8>| {
            self.cache.put(self.key(wanted, name), Cached::new(body, KEEP_FOR), wanted.repo.private);
        };
        put(&blob.sha, postcard::to_stdvec(&(blob.size, &blob.bytes)).unwrap_or_default());
        if let BlobName::AtCommit(_) = wanted.name {
            put(&wanted.expression(), blob.sha.clone().into());
        }
        blob
    }

    /// The limit is in it, because it decides whether an entry has the bytes.
    fn key(&self, wanted: &Wanted<'_>, name: &str) -> Key {
        Key::new("blob", &[&self.instance, &format!("{} {}", wanted.repo.id, self.max_file_bytes), name])
    }

    async fn look_up(&self, cx: &RequestContext, batch: &[Wanted<'_>]) -> Vec<Lookup> {
        let graphql = |cx| async move { self.query(&cx, batch).await };
        let rest = |failure| async move { Ok(vec![Lookup::Unanswered(failure); batch.len()]) };
        let lookups = self.transport.graphql_or_rest(cx, graphql, rest).await;
        lookups.unwrap_or_else(|error| vec![Lookup::Done(Err(error)); batch.len()])
    }

    /// A batch that was too heavy is halved, never sent again as it is.
    fn query<'a>(&'a self, cx: &'a RequestContext, wanted: &'a [Wanted<'a>]) -> BoxFuture<'a, Result<Vec<Lookup>>> {
        async move {
            let mut batch = Batch::new("Files", 'f', "fragment File on Blob { oid byteSize isBinary text }");
            for one in wanted {
                let expression = batch.variable('e', "String", one.expression());
                batch.repository(&one.repo.full_name, &format!("object(expression: {expression}) {{ ...File }}"));
            }
            let started = Instant::now();
            let parts = batch.ask_uncached::<InRepository>(&self.transport, cx).await;
            let too_heavy = match &parts {
                Ok(parts) => parts.iter().flat_map(|part| &part.failure).any(GraphError::is_too_heavy),
                Err(error) => error.code == Code::TooLarge || (error.is_outage() && started.elapsed() >= TOO_HEAVY),
            };
            if too_heavy && wanted.len() > 1 && !cx.remaining().is_zero() {
                let (left, right) = wanted.split_at(wanted.len() / 2);
                return Ok([self.query(cx, left).await?, self.query(cx, right).await?].concat());
            }
            let mut parts = parts?;
            let bytes = parts.iter().filter_map(|part| Some(part.data.as_ref()?.object.as_ref()?.text.as_ref()?.len()));
            let bytes = bytes.sum();
            let verify = move || {
                for object in parts.iter_mut().filter_map(|part| part.data.as_mut()?.object.as_mut()) {
                    object.text.take_if(|text| blob_id(text.as_bytes(), &object.oid) != object.oid);
                }
                parts
            };
            let parts = self.transport.compute(cx, bytes, verify).await?;
            Ok(wanted.iter().zip(parts).map(|(wanted, part)| self.judge(wanted, part)).collect())
        }
        .boxed()
    }

    fn judge(&self, wanted: &Wanted<'_>, Part { data, failure }: Part<InRepository>) -> Lookup {
        let Some(object) = data.and_then(|found| found.object).filter(|object| !object.oid.is_empty()) else {
            return failure.map_or(Lookup::Done(Err(wanted.missing())), |it| Lookup::Unanswered(Some(it.to_error())));
        };
        // Git takes UTF-16 source code for binary.
        let is_binary = object.is_binary == Some(true) && Language::of_path(wanted.path).is_none();
        if object.text.is_none() && !is_binary && object.byte_size <= self.max_file_bytes {
            return Lookup::Inexact(object.oid);
        }
        let blob = Blob { sha: object.oid, size: object.byte_size, bytes: object.text.map(Bytes::from) };
        Lookup::Done(Ok(self.remember(wanted, blob)))
    }

    async fn fetch_raw(&self, cx: &RequestContext, wanted: &Wanted<'_>, name: BlobName<'_>) -> Result<Blob> {
        let (request, like) = match name {
            BlobName::Sha(sha) => (Request::under(wanted.repo, ["git", "blobs", sha]), sha.to_owned()),
            BlobName::AtCommit(commit) => {
                let path = ["contents"].into_iter().chain(wanted.path.split('/'));
                (Request::under(wanted.repo, path).query("ref", commit), commit.to_owned())
            }
        };
        let bytes = self.transport.bytes(cx, request.accept(RAW).uncached()).await;
        let bytes = bytes.map_err(|error| if error.code == Code::NotFound { wanted.missing() } else { error })?;
        let (size, hashed) = (bytes.len() as u64, bytes.clone());
        let sha = self.transport.compute(cx, bytes.len(), move || blob_id(&hashed, &like)).await?;
        if matches!(name, BlobName::Sha(expected) if expected != sha) {
            return Err(Error::upstream(format!("GitHub sent `{}` damaged", wanted.path)));
        }
        Ok(self.remember(wanted, Blob { sha, size, bytes: (size <= self.max_file_bytes).then_some(bytes) }))
    }
}

/// The name that git gives these bytes, in a repository that uses SHA-1.
pub fn blob_sha(bytes: &[u8]) -> String {
    blob_id(bytes, "")
}

/// The same, in the repository that has the object `like`: SHA-256 if that has 64 digits.
pub fn blob_id(bytes: &[u8], like: &str) -> String {
    let header = format!("blob {}\0", bytes.len());
    match like.len() {
        64 => hex::encode(Sha256::new().chain_update(header).chain_update(bytes).finalize()),
        _ => hex::encode(Sha1::new().chain_update(header).chain_update(bytes).finalize()),
    }
}

fn batches<'a, 'b>(mut rest: &'a [Wanted<'b>]) -> impl Iterator<Item = &'a [Wanted<'b>]> {
    std::iter::from_fn(move || {
        let fitting = |max_files, max_bytes, unknown_size| {
            let sums = rest.iter().take(max_files).scan(0, |sum, wanted| {
                *sum += wanted.size.unwrap_or(unknown_size);
                Some(*sum)
            });
            sums.take_while(|sum: &u64| *sum <= max_bytes).count()
        };
        let small = fitting(MAX_SMALL_BATCH_FILES, MAX_SMALL_BATCH_BYTES, MAX_BATCH_BYTES);
        let count = fitting(MAX_BATCH_FILES, MAX_BATCH_BYTES, 0).max(small);
        rest.split_off(..count.max(1))
    })
}
