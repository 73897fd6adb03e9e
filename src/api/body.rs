//! Reads a request's JSON body as people send it: with any content type, and saved in any editor. The `Origin` check is
//! what keeps other sites' forms out, so the content type need not. Writes a reply's body too.

use std::borrow::Cow;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde_json::{Map, Value};

use super::buffer::SMALL_BYTES;
use crate::jobs::{Arrival, Services};
use crate::report::{Code, Error, Result};
use crate::runtime::{Caller, RequestContext};
use crate::text::{decode, json};

/// A request is a few fields and some long texts, so it may grow less than a reply or a lock file.
const MAX_GROWTH: usize = 2;

/// A large body is parsed off the async threads.
pub async fn read<T: Send + 'static>(
    services: &Services,
    Arrival { caller, at, .. }: &Arrival,
    bytes: Bytes,
    parse: impl FnOnce(&[u8]) -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes.len() <= SMALL_BYTES {
        return parse(&bytes);
    }
    // The request's own deadline is inside it.
    let cx = RequestContext::since(*at, caller.clone(), Duration::from_millis(services.settings.server.deadline_ms));
    services.cpu.run(&cx, move || parse(&bytes)).await?
}

/// A reply as JSON. One that turns out to be large is written off the async threads.
pub async fn write(services: &Services, caller: Caller, reply: impl Serialize + Send + 'static) -> Result<String> {
    if let Some(small) = write_small(&reply) {
        return Ok(small);
    }
    let written = services.cpu.write_reply(caller, move || serde_json::to_string(&reply)).await?;
    written.map_err(|cause| Error::internal("write a reply", cause))
}

fn write_small(reply: &impl Serialize) -> Option<String> {
    let mut bytes = [0; SMALL_BYTES];
    let mut room = &mut bytes[..];
    serde_json::to_writer(&mut room, reply).ok()?;
    let written = SMALL_BYTES - room.len();
    Some(str::from_utf8(&bytes[..written]).expect("JSON is UTF-8").into())
}

pub fn fields(bytes: &[u8]) -> Result<Map<String, Value>> {
    match serde_json::from_str(&text(bytes)?) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Error::invalid("the body must be a JSON object")),
        Err(cause) => Err(Error::invalid(format!("the body is not JSON: {cause}"))),
    }
}

/// The body's text, if it is safe to parse.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>> {
    let decoded = decode(bytes);
    if decoded.lossy {
        return Err(Error::invalid("the body is not UTF-8; save or send it in that encoding"));
    }
    if decoded.text.trim().is_empty() {
        return Err(Error::invalid("the body is empty; send a JSON object"));
    }
    json::check_density(decoded.text.as_bytes(), MAX_GROWTH)
        .map_err(|cause| Error::new(Code::TooLarge, format!("the body is refused, because {cause}")))?;
    Ok(decoded.text)
}
