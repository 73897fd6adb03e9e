//! Bounds the bytes held for callers who are slow to send a request or to read a reply. They hold no permit meanwhile.
//! Each API key is held to its share.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Extension;
use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use bytes::{Bytes, BytesMut};
use futures::StreamExt;
use http::{HeaderValue, header};
use http_body_util::{BodyExt, LengthLimitError};
use prometheus::IntGauge;
use tokio::time::timeout;

use super::problem;
use crate::config::{MB, ServerSettings};
use crate::jobs::{Arrival, Services};
use crate::report::{Code, Error, Result};
use crate::runtime::{Grant, part};

/// A body this small needs no room, so large ones cannot keep ordinary requests out.
pub const SMALL_BYTES: usize = 32 << 10;

pub struct Buffer {
    /// By the name of the API key, for those with a request in progress.
    taken: Mutex<HashMap<String, Taken>>,
    settings: ServerSettings,
    open_connections: IntGauge,
}

#[derive(Default)]
struct Taken {
    requests: usize,
    bytes: usize,
}

/// What one request takes of the buffer, from its first byte to the last of its reply.
struct Room {
    buffer: Arc<Buffer>,
    grant: Arc<Grant>,
    bytes: usize,
}

/// Gives its room back when the last slice of it is dropped.
struct Held {
    bytes: Bytes,
    _room: Room,
}

pub async fn hold(
    State(buffer): State<Arc<Buffer>>,
    Extension(arrival): Extension<Arrival>,
    request: Request,
    next: Next,
) -> Response {
    let grant = arrival.caller.grant;
    let mut response = buffer.exchange(grant.clone(), request, next).await.into_response();
    if !buffer.keeps_connection_of(&grant) {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Buffer {
    pub fn new(Services { settings, metrics, .. }: &Services) -> Self {
        let (settings, open_connections) = (settings.server.clone(), metrics.open_connections.clone());
        Self { taken: Mutex::default(), settings, open_connections }
    }

    async fn exchange(self: &Arc<Self>, grant: Arc<Grant>, request: Request, next: Next) -> Result<Response> {
        let (mut room, (head, body)) = (Room::new(self, grant)?, request.into_parts());
        let bytes = self.read_request(body, &mut room).await?;
        let (head, body) = next.run(Request::from_parts(head, bytes.into())).await.into_parts();
        if body.size_hint().exact().is_none() {
            let stream = body.map_frame(move |frame| {
                let _held = &room;
                frame
            });
            return Ok(Response::from_parts(head, Body::new(stream)));
        }
        let bytes = to_bytes(body, usize::MAX).await.map_err(|cause| Error::internal("read a reply", cause))?;
        room.resize(bytes.len())?;
        Ok(Response::from_parts(head, Bytes::from_owner(Held { bytes, _room: room }).into()))
    }

    /// An idle connection counts for no key. So a limited key's may take half of what lies beyond its share, and no more.
    fn keeps_connection_of(&self, grant: &Grant) -> bool {
        let most = part(self.settings.max_connections, (1.0 - grant.share) / 2.0);
        grant.share >= 1.0 || self.open_connections.get() as usize <= most
    }

    async fn read_request(&self, body: Body, room: &mut Room) -> Result<Bytes> {
        let reading = async {
            let (mut chunks, mut bytes) = (body.into_data_stream(), BytesMut::new());
            while let Some(chunk) = chunks.next().await {
                let chunk = chunk.map_err(|error| self.unreadable(&error))?;
                room.resize(bytes.len() + chunk.len())?;
                bytes.extend_from_slice(&chunk);
            }
            Ok(bytes.freeze())
        };
        in_time(&self.settings, reading).await
    }

    fn taken(&self) -> MutexGuard<'_, HashMap<String, Taken>> {
        self.taken.lock().expect("no holder panics")
    }

    fn unreadable(&self, error: &axum::Error) -> Error {
        if std::iter::successors(error.source(), |&cause| cause.source()).any(|cause| cause.is::<LengthLimitError>()) {
            return problem::body_too_large(self.settings.max_body_mb);
        }
        Error::invalid("the request's body broke off")
    }
}

impl Room {
    /// A stalled upload holds a connection, however small it is.
    fn new(buffer: &Arc<Buffer>, grant: Arc<Grant>) -> Result<Self> {
        let mut taken = buffer.taken();
        let own = taken.entry(grant.name.clone()).or_default();
        if grant.share < 1.0 && own.requests >= part(buffer.settings.max_connections, grant.share) {
            return Err(full("open requests have filled this key's share of `server.max_connections`"));
        }
        own.requests += 1;
        Ok(Self { buffer: buffer.clone(), grant, bytes: 0 })
    }

    /// A body larger than a key's share, or than the whole buffer, can still go when it is alone there.
    fn resize(&mut self, body_bytes: usize) -> Result<()> {
        let bytes = body_bytes.saturating_sub(SMALL_BYTES);
        if bytes == self.bytes {
            return Ok(());
        }
        let (mut taken, most) = (self.buffer.taken(), (self.buffer.settings.max_buffered_mb * MB) as usize);
        let fits =
            |held: usize, most: usize| bytes < self.bytes || held == self.bytes || held - self.bytes + bytes <= most;
        if !fits(taken.values().map(|key| key.bytes).sum(), most) {
            return Err(full("large requests and replies have filled `server.max_buffered_mb`"));
        }
        let own = taken.entry(self.grant.name.clone()).or_default();
        if !fits(own.bytes, part(most, self.grant.share)) {
            return Err(full("large requests and replies have filled this key's share of `server.max_buffered_mb`"));
        }
        own.bytes = own.bytes - self.bytes + bytes;
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        let mut taken = self.buffer.taken();
        let own = taken.entry(self.grant.name.clone()).or_default();
        (own.requests, own.bytes) = (own.requests - 1, own.bytes - self.bytes);
        if own.requests == 0 {
            taken.remove(&self.grant.name);
        }
    }
}

pub async fn in_time<T>(settings: &ServerSettings, reading: impl Future<Output = Result<T>>) -> Result<T> {
    let limit_ms = settings.read_timeout_ms;
    let late = |_| Error::new(Code::RequestTimeout, format!("the request's body did not arrive in {limit_ms} ms"));
    timeout(Duration::from_millis(limit_ms), reading).await.map_err(late)?
}

fn full(cause: &str) -> Error {
    Error::new(Code::Overloaded, format!("{cause}; try again shortly"))
}
