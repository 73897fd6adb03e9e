//! Reads a request's JSON body as people send it: with any content type, and saved in any editor.

use axum::extract::{FromRequest, Request};
use bytes::Bytes;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::fields;
use crate::text::decode;

/// The `Origin` check is what keeps other sites' forms out, so the content type need not.
pub struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let bytes = Bytes::from_request(request, state).await.map_err(|cause| Error::invalid(cause.body_text()))?;
        fields::parse(json(&bytes)?).map(Self)
    }
}

pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let decoded = decode(bytes);
    if decoded.lossy {
        return Err(Error::invalid("the body is not UTF-8; save or send it in that encoding"));
    }
    serde_json::from_str(&decoded.text).map_err(|cause| Error::invalid(format!("the body is not JSON: {cause}")))
}
