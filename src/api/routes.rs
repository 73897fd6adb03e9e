//! The jobs' routes. One handler serves them all, and each one's OpenAPI comes from its types.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{RawQuery, State};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::ToSchema;

use super::{Routes, body, events, openapi};
use crate::jobs::read::{file, grep, issue, tree};
use crate::jobs::{
    Arrival, Call, Job, Services, analyze, answer, compare, diff, history, outline, pull_request, repos, retrieve,
    start_series, submit, symbol,
};
use crate::report::Result;

/// Each has a path, a tag, and a summary that a paragraph may follow.
pub fn jobs(services: &Services) -> Routes {
    let routes = [
        route::<retrieve::Request>(services, "/v1/retrieve", "search", "Ranked, cited context for a question"),
        route::<grep::Request>(services, "/v1/grep", "search", "Every line that matches a pattern"),
        route::<symbol::Request>(services, "/v1/symbol", "search", "Where a name is defined and used"),
        route::<outline::Request>(services, "/v1/outline", "read", "The definitions in a file or folder"),
        route::<file::Request>(services, "/v1/file", "read", "One file, or some of its lines"),
        route::<tree::Request>(services, "/v1/tree", "read", "A folder's listing"),
        route::<issue::Request>(services, "/v1/issue", "read", "An issue with its comments"),
        route::<repos::Request>(services, "/v1/repos", "read", "The watched repositories and local folders"),
        Routes::new().routes(utoipa_axum::routes!(get_repos)),
        route::<history::Request>(services, "/v1/history", "read", "The commits behind a file or its lines, and why"),
        route::<compare::Request>(services, "/v1/compare", "review", "What changed between two commits"),
        route::<pull_request::Request>(
            services,
            "/v1/pull-request",
            "review",
            "A pull request with its diffs, conversation, checks and issues",
        ),
        route::<diff::Request>(
            services,
            "/v1/diff",
            "review",
            "A git patch between two texts, and what it changes in the code",
        ),
        route::<answer::Request>(
            services,
            "/v1/answer",
            "model",
            "A cited answer to a question\n\
             With `stream`, the events are `contexts`, a `delta` for each piece of text, and `done` (the whole reply) or \
             `error`.",
        ),
        route::<analyze::Request>(
            services,
            "/v1/analyze",
            "model",
            "Ask a model about many files\n\
             With `stream`, the events are `start`, a `batch` as each one finishes, and `done` (the whole reply) or \
             `error`.",
        ),
    ];
    routes.into_iter().fold(Routes::new(), Routes::merge)
}

fn route<J>(services: &Services, path: &str, tag: &str, about: &str) -> Routes
where
    J: Job<Reply: Serialize + ToSchema> + DeserializeOwned + ToSchema,
{
    start_series(J::NAME, &services.metrics);
    Routes::with_openapi(openapi::of_job::<J>(path, tag, about)).route(path, post(handle::<J>))
}

/// The same, with its fields in the address
#[utoipa::path(get, path = "/v1/repos", tag = "read", params(repos::Request),
    security((), ("api_key" = []), ("github_token" = []), ("api_key" = [], "github_token" = [])),
    responses((status = 200, description = "The reply", body = repos::Reply)),
)]
async fn get_repos(services: State<Arc<Services>>, arrival: Extension<Arrival>, query: RawQuery) -> Result<Response> {
    let fields = url::form_urlencoded::parse(query.0.as_deref().unwrap_or_default().as_bytes()).map(|(name, text)| {
        let number = text.parse::<u64>().ok().filter(|_| name == "deadline_ms");
        (name, number.map_or_else(|| Value::from(text), Value::from))
    });
    let fields = fields.collect::<Value>().to_string();
    handle::<repos::Request>(services, arrival, fields.into()).await
}

async fn handle<J: Job<Reply: Serialize> + DeserializeOwned>(
    State(services): State<Arc<Services>>,
    Extension(arrival): Extension<Arrival>,
    bytes: Bytes,
) -> Result<Response> {
    let parse = {
        let (services, arrival) = (services.clone(), arrival.clone());
        move |bytes: &[u8]| Call::<J>::parse(body::fields(bytes)?, arrival, &services.settings.server)
    };
    let call = body::read(&services, &arrival, bytes, parse).await?;
    if call.job.streams() {
        return events::respond(&services, call).await;
    }
    let reply = submit(&services, call).await?;
    let json = body::write(&services, arrival.caller, reply).await?;
    Ok(([(http::header::CONTENT_TYPE, "application/json")], json).into_response())
}
