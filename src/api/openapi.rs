//! The OpenAPI document, derived from the handlers.

use std::sync::Arc;

use axum::Router;
use utoipa::openapi::{Info, OpenApi};
use utoipa_swagger_ui::SwaggerUi;

use crate::services::Services;

pub fn routes(mut document: OpenApi) -> Router<Arc<Services>> {
    document.info = Info::new("Sluice", env!("CARGO_PKG_VERSION"));
    SwaggerUi::new("/docs").url("/openapi.json", document).into()
}
