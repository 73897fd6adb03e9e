//! Errors as RFC 9457 problems.

use std::any::Any;

use axum::response::{IntoResponse, Response};
use http::{HeaderValue, StatusCode, header};
use serde::Serialize;
use utoipa::ToSchema;

use crate::report::{Code, Error};

pub const CONTENT_TYPE: &str = "application/problem+json";

#[derive(Serialize, ToSchema)]
pub struct Problem {
    /// Always `about:blank`; `code` names the kind.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// Stable, for programs. New values may be added.
    #[schema(value_type = String, example = "invalid_request")]
    code: Code,
    /// What happened and what to try, for people.
    detail: String,
    /// The same as the `Retry-After` header.
    #[serde(skip_serializing_if = "Option::is_none")]
    retry_after_secs: Option<u64>,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        let status = error.code.status();
        let must_say_when = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: error.code,
            detail: error.detail.clone(),
            retry_after_secs: error.retry_after_secs().or(must_say_when.then_some(1)),
        }
    }
}

/// The error rides along as an extension, for layers that report it or restate it in another protocol's form.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let problem = Problem::from(&self);
        let mut response =
            (self.code.status(), [(header::CONTENT_TYPE, CONTENT_TYPE)], axum::Json(&problem)).into_response();
        response.headers_mut().extend(problem.retry_after_secs.map(|secs| (header::RETRY_AFTER, secs.into())));
        if self.code == Code::Unauthorized {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response.extensions_mut().insert(self);
        response
    }
}

/// axum and tower-http refuse with a bare status.
pub fn for_bare_status(max_body_mb: u64, bare: Response) -> Response {
    let error = match bare.status() {
        _ if bare.extensions().get::<Error>().is_some() => return bare,
        StatusCode::METHOD_NOT_ALLOWED => {
            Error::new(Code::MethodNotAllowed, "jobs take POST, and the other routes GET")
        }
        StatusCode::PAYLOAD_TOO_LARGE => body_too_large(max_body_mb),
        _ => return bare,
    };
    let mut response = error.into_response();
    response.headers_mut().extend(bare.headers().get(header::ALLOW).map(|allow| (header::ALLOW, allow.clone())));
    response
}

pub fn body_too_large(max_body_mb: u64) -> Error {
    Error::new(Code::TooLarge, format!("the request's body is over `server.max_body_mb` ({max_body_mb} MB)"))
}

pub fn for_panic(_: Box<dyn Any + Send>) -> Response {
    Error::internal("handle the request", "it panicked").into_response()
}

pub async fn no_route() -> Error {
    Error::not_found("there is no such route; /docs lists them")
}
