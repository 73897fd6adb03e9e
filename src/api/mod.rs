//! The HTTP face of the service: its routes, and the layers that every request passes.

mod admission;
mod analyze;
mod answer;
mod auth;
mod body;
mod buffer;
mod dialect;
mod diff;
mod dify;
mod events;
mod forecast;
mod health;
pub mod mcp;
mod observe;
mod openapi;
mod origin;
mod playground;
mod problem;
mod pull_request;
mod read;
mod retrieve;
mod server;

use std::sync::Arc;

use admission::AdmissionLayer;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state, map_request, map_response_with_state};
use axum::{Extension, Router};
pub use server::Server;
use tokio_util::sync::CancellationToken;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{CompressionLayer, CompressionLevel, DefaultPredicate, Predicate};
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::config::MB;
use crate::services::Services;

type Routes = OpenApiRouter<Arc<Services>>;

/// The routes that do work: each needs a caller and a turn at the inbound gate.
fn jobs() -> Routes {
    Routes::new()
        .route(mcp::PATH, axum::routing::post(mcp::over_http))
        .routes(routes!(dify::retrieval))
        .routes(routes!(retrieve::retrieve))
        .routes(routes!(read::file))
        .routes(routes!(read::tree))
        .routes(routes!(read::grep))
        .routes(routes!(read::issue))
        .routes(routes!(pull_request::pull_request))
        .routes(routes!(diff::diff))
        .routes(routes!(answer::answer))
        .routes(routes!(analyze::analyze))
}

/// `closing` is cancelled when shutdown begins.
fn router(services: &Arc<Services>, closing: CancellationToken) -> Router {
    let settings = &services.settings.server;
    let entry = ServiceBuilder::new()
        .layer(from_fn(dialect::restate))
        .layer(from_fn_with_state(Arc::new(auth::Callers::new(&services.settings)), auth::identify))
        .layer(AdmissionLayer::new(services));
    let (routes, document) = jobs().route_layer(entry).merge(health::routes()).split_for_parts();

    // A refusal must be cheap, and fits one packet as it is.
    let worth_compressing = DefaultPredicate::new().and(SizeAbove::new(1024));
    // From the outside in.
    let reporting = ServiceBuilder::new()
        .layer(map_request(observe::drop_odd_request_id))
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(observe::spans())
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(worth_compressing))
        .layer(Extension(health::Closing(closing)))
        .layer(from_fn_with_state(services.clone(), observe::record))
        .layer(from_fn_with_state(services.clone(), origin::check))
        .layer(map_response_with_state(settings.max_body_mb, problem::for_bare_status));
    let guards = ServiceBuilder::new()
        .layer(origin::cors(settings))
        .layer(CatchPanicLayer::custom(problem::for_panic))
        .layer(RequestBodyLimitLayer::new((settings.max_body_mb * MB) as usize))
        .layer(DefaultBodyLimit::disable());
    let routes = routes.merge(openapi::routes(document)).merge(playground::routes()).fallback(problem::no_route);
    routes.layer(guards).layer(reporting).with_state(services.clone())
}
