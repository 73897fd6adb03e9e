//! `POST /v1/file`, `/v1/tree`, `/v1/grep` and `/v1/issue`.

use std::sync::Arc;

use axum::extract::State;
use axum::{Extension, Json};

use super::body::Body;
use crate::error::Result;
use crate::job::Job;
use crate::read::{file, grep, issue, tree};
use crate::services::Services;

/// One file, or some of its lines
#[utoipa::path(post, path = "/v1/file", tag = "read", request_body = file::Request, responses(
    (status = 200, description = "The file", body = file::Reply),
))]
pub async fn file(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<file::Request>,
) -> Result<Json<file::Reply>> {
    file::file(&services, &job, request).await.map(Json)
}

/// A folder's listing
#[utoipa::path(post, path = "/v1/tree", tag = "read", request_body = tree::Request, responses(
    (status = 200, description = "The entries", body = tree::Reply),
))]
pub async fn tree(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<tree::Request>,
) -> Result<Json<tree::Reply>> {
    tree::tree(&services, &job, request).await.map(Json)
}

/// Every line that matches a pattern
#[utoipa::path(post, path = "/v1/grep", tag = "search", request_body = grep::Request, responses(
    (status = 200, description = "A page of matches", body = grep::Reply),
))]
pub async fn grep(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<grep::Request>,
) -> Result<Json<grep::Reply>> {
    grep::grep(&services, &job, request).await.map(Json)
}

/// An issue with its comments
#[utoipa::path(post, path = "/v1/issue", tag = "read", request_body = issue::Request, responses(
    (status = 200, description = "The issue", body = issue::Reply),
))]
pub async fn issue(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    Body(request): Body<issue::Request>,
) -> Result<Json<issue::Reply>> {
    issue::issue(&services, &job, request).await.map(Json)
}
