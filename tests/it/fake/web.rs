//! A fake search provider or reranker: it records its calls, and answers each with a status and JSON.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::Query;
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;

pub struct FakeWeb {
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
}

#[derive(Debug)]
pub struct Call {
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Value,
}

impl FakeWeb {
    pub async fn start(script: impl Fn(&Call) -> (u16, Value) + Clone + Send + Sync + 'static) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let record = calls.clone();
        let answer = move |uri: Uri, Query(query), headers, body: Bytes| async move {
            let call = Call {
                path: uri.path().into(),
                query,
                headers,
                body: serde_json::from_slice(&body).unwrap_or_default(),
            };
            let (status, body) = script(&call);
            record.lock().unwrap().push(call);
            (StatusCode::from_u16(status).unwrap(), Json(body))
        };
        Self { url: super::serve(axum::Router::new().fallback(answer)).await, calls }
    }

    pub async fn saying(status: u16, body: Value) -> Self {
        Self::start(move |_| (status, body.clone())).await
    }

    /// The calls since the last look.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.calls.lock().unwrap())
    }
}
