//! `POST /v1/pull-request`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};

use super::body::Body;
use crate::error::Result;
use crate::job::Job;
use crate::pull_request::{Reply, Request};
use crate::services::Services;

/// A pull request with its diffs, conversation, checks and issues
#[utoipa::path(post, path = "/v1/pull-request", tag = "review", request_body = Request, responses(
    (status = 200, description = "The pull request, and how each section fared", body = Reply),
))]
pub async fn pull_request(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<Request>,
) -> Result<Json<Reply>> {
    crate::pull_request::pull_request(&services, &job, request).await.map(Json)
}
