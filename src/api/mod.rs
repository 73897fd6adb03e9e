//! The HTTP face of the service: its routes, and the layers that every request passes.

mod auth;
mod body;
mod buffer;
mod client;
mod dialect;
mod dify;
mod events;
mod health;
pub mod mcp;
mod observe;
mod openapi;
mod origin;
mod playground;
mod problem;
mod reload;
mod routes;
mod server;
mod webhook;

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::post;
pub use client::Client;
use opentelemetry_sdk::trace::SdkTracer;
use reload::Reloader;
pub use server::Server;
use tokio_util::sync::CancellationToken;
use tower::ServiceBuilder;
use tower_http::catch_panic::CatchPanicLayer;
use tower_http::compression::predicate::SizeAbove;
use tower_http::compression::{CompressionLayer, CompressionLevel, DefaultPredicate, Predicate};
use tower_http::limit::RequestBodyLimitLayer;
use tower_http::request_id::{MakeRequestUuid, PropagateRequestIdLayer, SetRequestIdLayer};
use utoipa_axum::router::OpenApiRouter;

use crate::config::MB;
use crate::jobs::Services;

type Routes = OpenApiRouter<Arc<Services>>;

/// `closing` is cancelled when shutdown begins.
fn router(Reloader { services, callers }: &Reloader, tracer: Option<SdkTracer>, closing: CancellationToken) -> Router {
    let settings = &services.settings.server;
    let entry = ServiceBuilder::new()
        .option_layer(tracer.map(|tracer| from_fn_with_state(tracer, observe::trace)))
        .layer(from_fn(dialect::restate))
        .layer(from_fn_with_state(callers.clone(), auth::identify))
        .layer(from_fn_with_state(Arc::new(buffer::Buffer::new(services)), buffer::hold));
    let jobs =
        routes::jobs(services).route(mcp::PATH, post(mcp::over_http)).routes(utoipa_axum::routes!(dify::retrieval));
    let (routes, document) = jobs.route_layer(entry).merge(health::routes(&closing)).split_for_parts();

    // A refusal must be cheap, and fits one packet as it is.
    let worth_compressing = DefaultPredicate::new().and(SizeAbove::new(1024));
    let max_body_mb = settings.max_body_mb;
    // From the outside in. Each `from_fn` copies all the layers inside it for every request, so it is only for work that waits.
    let reporting = ServiceBuilder::new()
        .map_request(observe::drop_odd_request_id)
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(observe::spans())
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(worth_compressing))
        .layer(from_fn_with_state((services.clone(), Arc::new(closing)), observe::record))
        .layer(origin::check(services.clone()))
        .map_response(move |bare| problem::for_bare_status(max_body_mb, bare));
    let guards = ServiceBuilder::new()
        .layer(origin::cors(settings))
        .layer(CatchPanicLayer::custom(problem::for_panic))
        .layer(RequestBodyLimitLayer::new((max_body_mb * MB) as usize))
        .layer(DefaultBodyLimit::disable());
    let routes = routes
        .merge(openapi::routes(document))
        .merge(playground::routes())
        .merge(mcp::oauth_routes())
        .fallback(problem::no_route);
    routes.layer(guards).merge(webhook::routes()).layer(reporting).with_state(services.clone())
}
