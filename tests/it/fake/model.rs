//! A fake model server that records its calls and says what a test tells it to.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::github::FakeGitHub;
use crate::harness::{Sluice, eventually};

#[derive(Clone)]
pub struct FakeModel {
    pub url: String,
    desk: Arc<Mutex<Desk>>,
}

pub struct Desk {
    pub calls: Vec<Call>,
    pub latency: Duration,
    pub in_flight: usize,
    pub peak_concurrency: usize,
    /// If set, each call waits for a permit before it answers.
    pub turns: Option<Arc<Semaphore>>,
    script: Box<dyn FnMut(&Call) -> Say + Send>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
}

#[derive(Clone)]
pub enum Say {
    /// In OpenAI's form, whole or streamed as asked.
    Text(String),
    /// A status, headers and a body.
    Raw(u16, &'static [(&'static str, &'static str)], Value),
    /// These events, and then the stream ends.
    Events(Vec<Value>),
    /// These events, and then silence.
    Stall(Vec<Value>),
}

pub fn say(text: impl ToString) -> Say {
    Say::Text(text.to_string())
}

pub fn delta(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

impl FakeModel {
    pub async fn start(script: impl FnMut(&Call) -> Say + Send + 'static) -> Self {
        let (calls, latency, script) = (Vec::new(), Duration::ZERO, Box::new(script));
        let desk =
            Arc::new(Mutex::new(Desk { calls, latency, in_flight: 0, peak_concurrency: 0, turns: None, script }));
        Self { url: super::serve(axum::Router::new().fallback(answer).with_state(desk.clone())).await + "/v1", desk }
    }

    pub fn desk(&self) -> MutexGuard<'_, Desk> {
        self.desk.lock().unwrap()
    }

    pub fn rewrite(&self, script: impl FnMut(&Call) -> Say + Send + 'static) {
        self.desk().script = Box::new(script);
    }

    /// The calls since the last look.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.desk().calls)
    }

    pub async fn until_in_flight(&self, count: usize) {
        eventually(&format!("the model has {count} calls"), async || self.desk().in_flight == count).await;
    }

    /// The settings that point Sluice here, and then `more`.
    pub fn settings<'a>(&'a self, more: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
        [&[("llm.provider", "openai"), ("llm.model", "fake"), ("llm.base_url", &self.url)], more].concat()
    }

    pub async fn sluice(&self, github: &FakeGitHub, more: &[(&str, &str)]) -> Sluice {
        Sluice::start(github, &self.settings(more)).await
    }
}

impl Call {
    pub fn message(&self, index: usize) -> &str {
        self.body["messages"][index]["content"].as_str().unwrap_or_default()
    }

    pub fn has(&self, text: &str) -> bool {
        self.body["messages"].as_array().unwrap().iter().any(|turn| turn["content"].as_str().unwrap().contains(text))
    }

    pub fn tokens(&self) -> usize {
        (0..4).map(|index| sluice::internal::tokens::count(self.message(index))).sum()
    }

    /// The schema of one of the reply's properties, or null.
    pub fn wants(&self, property: &str) -> &Value {
        &self.body["response_format"]["json_schema"]["schema"]["properties"][property]
    }
}

struct InFlight(Arc<Mutex<Desk>>);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.lock().unwrap().in_flight -= 1;
    }
}

async fn answer(
    State(desk): State<Arc<Mutex<Desk>>>,
    uri: Uri,
    headers: HeaderMap,
    Json(body): Json<Value>,
) -> Response {
    let call = Call { path: uri.path().into(), headers, body };
    let (said, latency, turns) = {
        let mut desk = desk.lock().unwrap();
        desk.calls.push(call.clone());
        desk.in_flight += 1;
        desk.peak_concurrency = desk.peak_concurrency.max(desk.in_flight);
        ((desk.script)(&call), desk.latency, desk.turns.clone())
    };
    let in_flight = InFlight(desk);
    tokio::time::sleep(latency).await;
    if let Some(turns) = turns {
        turns.acquire().await.unwrap().forget();
    }
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 7});
    match said {
        Say::Text(text) if call.body["stream"] == true => {
            let end =
                [json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}), json!({"choices": [], "usage": usage})];
            let pieces = text.chars().collect::<Vec<_>>();
            let pieces = pieces.chunks(3).map(|piece| delta(&String::from_iter(piece)));
            events(pieces.chain(end).chain([json!("[DONE]")]).collect(), None)
        }
        Say::Text(text) => {
            Json(json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}))
                .into_response()
        }
        Say::Raw(status, headers, body) => {
            let headers = axum::response::AppendHeaders(headers.iter().copied());
            (StatusCode::from_u16(status).unwrap(), headers, Json(body)).into_response()
        }
        Say::Events(all) => events(all, None),
        Say::Stall(first) => events(first, Some(in_flight)),
    }
}

fn events(all: Vec<Value>, stalled: Option<InFlight>) -> Response {
    let frame = |event: Value| format!("data: {}\n\n", event.as_str().map_or(event.to_string(), Into::into));
    let silence = stream::iter(stalled).then(|in_flight| async move {
        let _in_flight = in_flight;
        std::future::pending().await
    });
    let frames = stream::iter(all).map(frame).chain(silence).map(Ok::<_, Infallible>);
    ([("content-type", "text/event-stream")], Body::from_stream(frames)).into_response()
}

/// The names and the data of the server-sent events in a reply.
pub fn events_in(text: &str) -> Vec<(&str, Value)> {
    let events = text.split("\n\n").filter_map(|event| event.strip_prefix("event: ")?.split_once("\ndata: "));
    events.map(|(name, data)| (name, serde_json::from_str(data).unwrap())).collect()
}
