//! `POST /v1/diff`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};

use super::body::Body;
use crate::error::Result;
use crate::job::Job;
use crate::pull_request::{DiffReply, DiffRequest};
use crate::services::Services;

/// A git patch between two texts, and what it changes in the code
#[utoipa::path(post, path = "/v1/diff", tag = "review", request_body = DiffRequest, responses(
    (status = 200, description = "The patch, with the definitions and imports it touches", body = DiffReply),
))]
pub async fn diff(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<DiffRequest>,
) -> Result<Json<DiffReply>> {
    crate::pull_request::diff(&services, &job, request).await.map(Json)
}
