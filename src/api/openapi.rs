//! The OpenAPI document, derived from the jobs' types, and Swagger UI. What every job shares is added here, once.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse};
use axum::routing::get;
use bytes::Bytes;
use http::header;
use serde_json::{Value, json};
use utoipa::openapi::path::{HttpMethod, OperationBuilder};
use utoipa::openapi::request_body::RequestBodyBuilder;
use utoipa::openapi::{ComponentsBuilder, Content, OpenApi, Ref, RefOr, Required, ResponseBuilder, Schema};
use utoipa::{PartialSchema, ToSchema};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{dify, problem};
use crate::config::ServerSettings;
use crate::jobs::{CommonFields, Job, Services};
use crate::report::{Code, Error, Report};
use crate::runtime::Usage;

const PATH: &str = "/openapi.json";
const FIRST_ROUTE: &str = "/v1/retrieve";
const TAGS: [&str; 4] = ["search", "read", "review", "model"];
/// In place of Swagger UI's own, which has its title and fits no phone.
const INDEX: &str = include_str!("reference.html");
/// Swagger UI styles its elements inline and draws its icons from data addresses.
const POLICY: &str =
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; frame-ancestors 'none'";

/// How any job can fail: the status, a name for the response, and when it is given.
const FAILURES: &[(u16, &str, &str)] = &[
    (400, "InvalidRequest", "A field is missing, unknown or outside its limits; `detail` names it"),
    (401, "Unauthorized", "The API key or the GitHub token is missing or wrong"),
    (403, "Forbidden", "The origin, the host or the GitHub token is not allowed"),
    (404, "NotFound", "It does not exist, or the caller may not know that it does"),
    (408, "RequestTimeout", "The body did not arrive in time"),
    (413, "TooLarge", "The body or the repository is over a stated limit"),
    (429, "RateLimited", "A quota is spent"),
    (500, "Internal", "A fault in Sluice; its log has the cause"),
    (501, "NotConfigured", "A setting that this job needs is missing"),
    (502, "UpstreamError", "GitHub, the model or another outside service failed"),
    (503, "Unavailable", "The queue is full, the repository is still being indexed, or the replica is shutting down"),
    (504, "DeadlineExceeded", "The deadline passed first"),
];
/// Only for jobs that take a `cursor`.
const CONFLICT: (u16, &str, &str) = (409, "Conflict", "What `cursor` or `head_sha` refers to has changed");

pub fn routes(derived: OpenApi) -> Router<Arc<Services>> {
    let (derived, written) = (json!(derived), Arc::new(OnceLock::new()));
    let document = async move |State(services): State<Arc<Services>>| {
        let text = written.get_or_init(|| Bytes::from(complete(derived, &services.settings.server).to_string()));
        ([(header::CONTENT_TYPE, "application/json")], text.clone())
    };
    // The base layout has no badge, which would send the document's address to an outside validator.
    let config = Config::from(PATH).use_base_layout().validator_url("none").try_it_out_enabled(true);
    let pages = Router::from(SwaggerUi::new("/docs").config(config));
    let pages = pages.layer(from_fn(async |request: Request, next: Next| {
        let is_index = matches!(request.uri().path(), "/docs/" | "/docs/index.html");
        let page = if is_index { Html(INDEX).into_response() } else { next.run(request).await };
        ([(header::CONTENT_SECURITY_POLICY, POLICY)], page)
    }));
    pages.route(PATH, get(document))
}

/// A job's route, with the schemas that it needs. `about` is a summary, and after it a paragraph if one is needed.
pub fn of_job<J: Job<Reply: ToSchema> + ToSchema>(path: &str, tag: &str, about: &str) -> OpenApi {
    let (mut request, mut can_stream) = (J::schema(), false);
    if let (RefOr::T(Schema::Object(own)), RefOr::T(Schema::Object(common))) = (&mut request, CommonFields::schema()) {
        own.properties.extend(common.properties);
        can_stream = own.properties.contains_key("stream");
    }
    let mut schemas = vec![(J::name().into(), request), (J::Reply::name().into(), J::Reply::schema())];
    J::schemas(&mut schemas);
    J::Reply::schemas(&mut schemas);

    let named = |name| Content::new(Some(Ref::from_schema_name(name)));
    let mut reply =
        ResponseBuilder::new().description("The reply").content("application/json", named(J::Reply::name()));
    if can_stream {
        reply = reply.content("text/event-stream", Content::new(Some(String::schema())));
    }
    let body = RequestBodyBuilder::new().content("application/json", named(J::name())).required(Some(Required::True));
    let mut about = about.lines();
    let operation = OperationBuilder::new().operation_id(Some(J::NAME)).tag(tag).summary(about.next());
    let operation = operation.description(about.next()).request_body(Some(body.build())).response("200", reply);

    let mut document = OpenApi::default();
    document.paths.add_path_operation(path, vec![HttpMethod::Post], operation);
    document.components = Some(ComponentsBuilder::new().schemas_from_iter(schemas).build());
    document
}

fn complete(mut document: Value, settings: &ServerSettings) -> Value {
    document["info"] = json!({
        "title": "Sluice",
        "version": env!("CARGO_PKG_VERSION"),
        "description": include_str!("openapi.md"),
        "license": {"name": "Apache-2.0", "identifier": "Apache-2.0"},
    });
    let components = &mut document["components"];
    components["securitySchemes"] = json!({
        "api_key": {"type": "http", "scheme": "bearer", "description": "One of `auth.keys`, if the service has any"},
        "github_token": {"type": "apiKey", "in": "header", "name": "X-GitHub-Token",
            "description": "Runs the request as this GitHub identity, on its quota"},
    });
    components["responses"] =
        FAILURES.iter().chain([&CONFLICT]).map(|&(status, name, when)| (name, failure(status, when))).collect();

    let schemas = components["schemas"].as_object_mut().into_iter().flat_map(|schemas| schemas.values_mut());
    schemas.for_each(|schema| refine(schema, settings));
    let schemas = components["schemas"].clone();
    let paths = document["paths"].as_object_mut().into_iter().flat_map(|paths| paths.values_mut());
    paths.filter_map(|path| path.get_mut("post")).for_each(|job| complete_job(job, &schemas));
    // A reader meets the routes in this order.
    document["tags"] = TAGS.iter().map(|name| json!({"name": name})).collect();
    if let Some(paths) = document["paths"].as_object_mut() {
        paths.shift_insert(0, FIRST_ROUTE.into(), paths[FIRST_ROUTE].clone());
    }
    // Older versions of Dify probe with no body.
    document["paths"][dify::PATH]["post"]["requestBody"]["required"] = false.into();
    document["paths"][FIRST_ROUTE]["post"]["responses"]["200"]["content"]["application/json"]["example"] =
        partial_reply();
    document
}

fn partial_reply() -> Value {
    let commit = "0123456789abcdef0123456789abcdef01234567";
    let spent = Error::new(Code::RateLimited, "GitHub's search quota is spent").retry_after(Duration::from_secs(12));
    let mut reply = json!(Report::despite(&spent));
    reply["contexts"] = json!([{
        "context": "def total(cart):\n    return sum(cart)",
        "url": format!("https://github.com/acme/shop/blob/{commit}/src/cart.py#L10-L11"),
        "source": "code", "repo": "acme/shop", "commit": commit, "path": "src/cart.py",
        "start_line": 10, "end_line": 11, "score": 0.93, "tokens": 11,
    }]);
    reply["sources"] = json!({"code": Report::OK, "issues": Report::failed(&spent)});
    reply["usage"] = json!(Usage { total_ms: 12, ..Usage::default() });
    reply
}

fn complete_job(job: &mut Value, schemas: &Value) {
    job["security"] = json!([{}, {"api_key": []}, {"github_token": []}, {"api_key": [], "github_token": []}]);
    let body = &mut job["requestBody"]["content"]["application/json"];
    let request =
        &schemas[body["schema"]["$ref"].as_str().and_then(|name| name.rsplit('/').next()).unwrap_or_default()];
    if let Some(example) = request["examples"].get(0) {
        body["example"] = example.clone();
    }
    // A route with a default response fails in a form of its own.
    let Some(responses) = job["responses"].as_object_mut().filter(|responses| !responses.contains_key("default"))
    else {
        return;
    };
    for (status, name, _) in FAILURES.iter().chain(request["properties"].get("cursor").map(|_| &CONFLICT)) {
        responses.entry(status.to_string()).or_insert(json!({"$ref": format!("#/components/responses/{name}")}));
    }
    responses.sort_keys();
}

fn failure(status: u16, when: &str) -> Value {
    let content = json!({problem::CONTENT_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}});
    let mut response = json!({"description": when, "content": content});
    if matches!(status, 429 | 503) {
        let wait =
            json!({"description": "Seconds to wait", "required": true, "schema": {"type": "integer", "minimum": 1}});
        response["headers"] = json!({"Retry-After": wait});
    }
    response
}

/// Says of every schema what the derived one cannot know.
fn refine(schema: &mut Value, settings: &ServerSettings) {
    for (name, field) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        // These are unsigned, so they run past the end of `int32`.
        if field["format"] == "int32" {
            field["format"] = "int64".into();
        }
        match name.as_str() {
            "deadline_ms" => field["maximum"] = settings.max_deadline_ms.into(),
            "repos" | "paths" | "languages" if field["type"] == "array" => field["items"]["minLength"] = 1.into(),
            _ => {}
        }
    }
    // A flattened option is derived as "this or null", but when it is absent the object merely lacks its fields.
    for part in schema.get_mut("allOf").and_then(Value::as_array_mut).into_iter().flatten() {
        if part["oneOf"][1] == json!({"type": "null"}) {
            *part = json!({"anyOf": [part["oneOf"][0], {"type": "object"}]});
        }
        refine(part, settings);
    }
}
