//! Probes and metrics. They need no key and pass no gate, so they answer when the service is full.

use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

use super::Routes;
use super::problem::Problem;
use crate::jobs::Services;
use crate::report::{Code, Error, Result};

pub fn routes(closing: &CancellationToken) -> Routes {
    Routes::new()
        .routes(routes!(healthz))
        .routes(routes!(readyz))
        .routes(routes!(metrics))
        .layer(Extension(closing.clone()))
}

/// Whether the process is alive
#[utoipa::path(get, path = "/healthz", tag = "operations", responses((status = 200, description = "Alive", body = String)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// Whether to send this replica work
///
/// An outage of GitHub or Redis does not fail it: every replica would leave the balancer at once.
#[utoipa::path(get, path = "/readyz", tag = "operations", responses(
    (status = 200, description = "Ready", body = String),
    (status = 503, description = "Shutting down", body = Problem, content_type = "application/problem+json"),
))]
async fn readyz(Extension(closing): Extension<CancellationToken>) -> Result<&'static str> {
    if closing.is_cancelled() { Err(Error::new(Code::Draining, "this replica is shutting down")) } else { Ok("ok\n") }
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "operations", responses((status = 200, description = "Metrics", body = String)))]
async fn metrics(State(services): State<Arc<Services>>) -> impl IntoResponse {
    ([(http::header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], services.metrics.render())
}
