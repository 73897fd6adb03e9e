//! Reads server-sent events, in time and memory that are in proportion to what was sent, and bounded.

use bytes::Bytes;

use super::{Attempt, Exchange};
use crate::report::Error;

pub struct Events {
    exchange: Exchange,
    unread: Bytes,
    max_event_bytes: usize,
    bytes_left: usize,
}

pub struct Event {
    pub name: Vec<u8>,
    pub data: Bytes,
}

impl Events {
    pub fn new(exchange: Exchange, max_event_bytes: usize, max_bytes: usize) -> Self {
        Self { exchange, unread: Bytes::new(), max_event_bytes, bytes_left: max_bytes }
    }

    /// The next event that has any data.
    pub async fn next(&mut self) -> Attempt<Option<Event>> {
        let (mut name, mut data, mut line) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            if self.unread.is_empty() && !self.read().await? {
                return Ok(None);
            }
            let length = memchr::memchr(b'\n', &self.unread).map_or(self.unread.len(), |end| end + 1);
            line.extend_from_slice(&self.unread.split_to(length));
            if data.len() + line.len() > self.max_event_bytes {
                return Err(Error::upstream("an event is longer than any reply").into());
            }
            if line.ends_with(b"\n") {
                let field = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii_end();
                if field.is_empty() && !data.is_empty() {
                    return Ok(Some(Event { name, data: data.into() }));
                }
                if let Some(named) = field.strip_prefix(b"event:") {
                    name = named.trim_ascii_start().into();
                }
                data.extend_from_slice(field.strip_prefix(b"data:").unwrap_or_default().trim_ascii_start());
                line.clear();
            }
        }
    }

    /// False at the end of the stream.
    async fn read(&mut self) -> Attempt<bool> {
        // A fast sender must not keep this thread.
        tokio::task::yield_now().await;
        let Some(chunk) = self.exchange.chunk().await? else { return Ok(false) };
        let left = self.bytes_left.checked_sub(chunk.len());
        self.bytes_left = left.ok_or_else(|| Error::upstream("the stream went on past any reply's length"))?;
        self.unread = chunk;
        Ok(true)
    }
}
