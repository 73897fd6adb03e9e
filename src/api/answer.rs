//! `POST /v1/answer`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use super::body::Body;
use super::events;
use crate::answer::{Draft, Reply, Request};
use crate::error::Result;
use crate::job::Job;
use crate::services::Services;

/// A cited answer to a question
///
/// With `stream`, the events are `contexts`, a `delta` for each piece of text, and `done` (the whole reply) or `error`.
#[utoipa::path(post, path = "/v1/answer", tag = "model", request_body = Request, responses(
    (status = 200, description = "The answer, and the contexts it rests on",
     content((Reply = "application/json"), (String = "text/event-stream"))),
))]
pub async fn answer(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<Request>,
) -> Result<Response> {
    if !request.options.stream {
        return Ok(Json(crate::answer::answer(&services, &job, request).await?).into_response());
    }
    let draft = Draft::new(&services, &job, request).await?;
    Ok(events::respond(|events| async move {
        events.send("contexts", BTreeMap::from([("contexts", &draft.contexts)]));
        draft.write(&services, &job, Some(&|text| events.send("delta", json!({"text": text})))).await
    }))
}
