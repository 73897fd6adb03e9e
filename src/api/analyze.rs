//! `POST /v1/analyze`.

use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::json;

use super::body::Body;
use super::events;
use crate::analyze::{Analysis, Reply, Request};
use crate::error::Result;
use crate::job::Job;
use crate::services::Services;

/// Ask a model about many files
///
/// With `stream`, the events are `start`, a `batch` as each one finishes, and `done` (the whole reply) or `error`.
#[utoipa::path(post, path = "/v1/analyze", tag = "model", request_body = Request, responses(
    (status = 200, description = "The findings, and how each batch fared",
     content((Reply = "application/json"), (String = "text/event-stream"))),
))]
pub async fn analyze(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<Request>,
) -> Result<Response> {
    if !request.stream {
        return Ok(Json(crate::analyze::analyze(&services, &job, request).await?).into_response());
    }
    let analysis = Analysis::new(&services, &job, request).await?;
    Ok(events::respond(|events| async move {
        events.send("start", json!({"batches": analysis.batches()}));
        analysis.run(&services, &job, |batch| events.send("batch", batch)).await
    }))
}
