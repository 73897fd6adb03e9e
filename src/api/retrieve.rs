//! `POST /v1/retrieve`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};

use super::body::Body;
use crate::error::Result;
use crate::job::Job;
use crate::retrieve::{Reply, Request};
use crate::services::Services;

/// Ranked, cited context for a question
#[utoipa::path(post, path = "/v1/retrieve", tag = "search", request_body = Request, responses(
    (status = 200, description = "The contexts, and how each source fared", body = Reply),
))]
pub async fn retrieve(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<Request>,
) -> Result<Json<Reply>> {
    crate::retrieve::retrieve(&services, &job, request).await.map(Json)
}
