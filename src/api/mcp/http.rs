//! `/mcp`. A reply is one JSON object, unless the call runs long: then it is a stream, which keeps the client waiting.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::response::sse::Event;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Extension, Json, Router};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::request::Parts;
use http::{HeaderValue, Request, StatusCode, header};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::Span;

use super::handler::{Handler, advice};
use super::here::{Exchange, Here};
use crate::api::{body, events};
use crate::config::MB;
use crate::jobs::{Arrival, Services};
use crate::report::{Error, Result};

pub const PATH: &str = "/mcp";
/// The first of the codes that JSON-RPC leaves to servers.
const SERVER_ERROR: i32 = -32000;
/// Clients and proxies give up after 30 or 60 seconds of silence.
const MAX_SILENCE: Duration = Duration::from_secs(20);

/// Of a message, only where its sender asks for progress.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Envelope {
    params: Option<Box<Envelope>>,
    #[serde(rename = "_meta")]
    meta: Option<Box<Envelope>>,
    progress_token: Option<Value>,
}

pub async fn over_http(
    State(services): State<Arc<Services>>,
    Extension(arrival): Extension<Arrival>,
    mut head: Parts,
    bytes: Bytes,
) -> Result<Response> {
    let read = |bytes: &[u8]| body::text(bytes).map(|text| (progress_token(&text), text.into_owned()));
    let (progress_token, message) = body::read(&services, &arrival, bytes, read).await?;
    let accept = head.headers.get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let takes_stream = accept.is_some_and(|types| types.contains("text/event-stream"));
    // Every body is read as JSON and can be answered with JSON, so plain `curl -d` need not be refused.
    head.headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    head.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // `Host` and `Origin` were checked on the way in, against the settings.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes((services.settings.server.max_body_mb * MB) as usize);
    let exchange = Arc::new(Exchange { arrival: arrival.clone(), span: Span::current(), refusal: OnceLock::new() });
    let here = Here { services, caller: arrival.caller, exchange: Some(exchange.clone()) };
    let transport =
        StreamableHttpService::new(move || Ok(Handler(here.clone())), Arc::new(NeverSessionManager::default()), config);
    let request = Request::from_parts(head, Body::from(message));
    let reply = async move { transport.handle(request).await.into_response() };
    let response = if takes_stream { whole_or_stream(reply, progress_token).await } else { reply.await };
    exchange.refusal.get().cloned().map_or(Ok(response), Err)
}

fn progress_token(message: &str) -> Option<Value> {
    // A message that cannot be read is the transport's to explain.
    let envelope: Envelope = serde_json::from_str(message).ok()?;
    envelope.params?.meta?.progress_token
}

async fn whole_or_stream(reply: impl Future<Output = Response> + Send + 'static, token: Option<Value>) -> Response {
    let mut reply = Box::pin(reply);
    if let Ok(response) = timeout(MAX_SILENCE, &mut reply).await {
        return response;
    }
    let messages = stream::unfold((Some(reply), 1), move |(reply, count)| {
        let params = token.as_ref().map(|token| json!({"progressToken": token, "progress": count}));
        async move {
            let mut reply = reply?;
            let Ok(response) = timeout(events::KEEP_ALIVE, &mut reply).await else {
                let progress = |params| json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
                return Some((params.map(|params| progress(params).to_string()), (Some(reply), count + 1)));
            };
            let last = to_bytes(response.into_body(), usize::MAX).await.ok()?;
            Some((Some(String::from_utf8_lossy(&last).into_owned()), (None, count)))
        }
    });
    events::send(messages.filter_map(async |message| message.map(|message| Event::default().data(message))))
}

/// A refusal from before the message was read, in the form that clients show to their users.
pub fn refusal(error: &Error) -> Value {
    let error = json!({"code": SERVER_ERROR, "message": advice(error), "data": {"code": error.code}});
    json!({"jsonrpc": "2.0", "id": null, "error": error})
}

/// Clients take a 401 for an offer of OAuth and try to register. What they show their user is the answer to that.
pub fn oauth_routes() -> Router<Arc<Services>> {
    let description = "Sluice needs an API key, and has no OAuth; send the header `Authorization: Bearer KEY`";
    let body = Json(json!({"error": "access_denied", "error_description": description}));
    Router::new().route("/register", post((StatusCode::BAD_REQUEST, body)))
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn reply_after(secs: u64, token: Option<Value>) -> (String, String) {
        let reply = async move {
            tokio::time::sleep(Duration::from_secs(secs)).await;
            Json(json!({"id": 1})).into_response()
        };
        let (head, body) = whole_or_stream(reply, token).await.into_parts();
        let text = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        (head.headers[header::CONTENT_TYPE].to_str().unwrap().into(), text)
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_long_call_is_streamed_and_it_is_never_silent() {
        assert_eq!(reply_after(19, None).await, ("application/json".into(), r#"{"id":1}"#.into()));
        let token = progress_token(r#"{"params": {"arguments": {}, "_meta": {"progressToken": "t"}}}"#);
        for (token, sign_of_life) in [(token, r#""params":{"progressToken":"t","progress":"#), (None, ":\n\n")] {
            let (content_type, text) = reply_after(72, token).await;
            assert_eq!(content_type, "text/event-stream");
            assert_eq!(text.matches(sign_of_life).count(), 10, "{text}");
            assert!(text.ends_with("data: {\"id\":1}\n\n"), "{text}");
        }
    }
}
