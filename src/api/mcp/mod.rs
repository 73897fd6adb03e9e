//! The Model Context Protocol: the jobs as tools for agents, at `/mcp` and on standard input and output.
//!
//! A tool takes the fields of its HTTP route and answers in compact text, since every token of it fills an agent's
//! context. No state is kept between calls, so any replica can answer any of them.

mod analyze;
mod answer;
mod grep;
mod issue;
mod list_tree;
mod page;
mod pull_request;
mod read_file;
mod retrieve;
mod tools;

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use http::{HeaderValue, header};
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value, json};
use tokio::time::timeout_at;
use tools::{Arguments, Tool};

use super::admission::{GRACE, time_limit, uses_model};
use crate::caller::Caller;
use crate::config::MB;
use crate::error::{Code, Error, Result};
use crate::gate::Gate;
use crate::job::Job;
use crate::services::Services;

pub const PATH: &str = "/mcp";
/// The tools change only when the settings do.
const TOOLS_TTL_MS: u64 = 300_000;
/// The first of the codes that JSON-RPC leaves to servers.
const SERVER_ERROR: i32 = -32000;

#[derive(Clone)]
struct Handler {
    services: Arc<Services>,
    entry: Entry,
}

#[derive(Clone)]
enum Entry {
    /// Over HTTP, the layers in front have named the caller and taken a turn at the gate.
    Admitted(Job),
    /// On standard input, the caller is the operator, and each call takes its own turn.
    Through(Gate),
}

pub async fn over_http(
    State(services): State<Arc<Services>>,
    Extension(job): Extension<Job>,
    mut request: Request,
) -> Response {
    // Every reply is JSON and every body is read as JSON, so plain `curl -d` need not be refused.
    let headers = request.headers_mut();
    headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // `Host` and `Origin` were checked on the way in, against the settings.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes((services.settings.server.max_body_mb * MB) as usize);
    let handler = Handler { services, entry: Entry::Admitted(job) };
    let transport =
        StreamableHttpService::new(move || Ok(handler.clone()), Arc::new(NeverSessionManager::default()), config);
    transport.handle(request).await.into_response()
}

/// Ends when the client closes standard input.
pub async fn serve_stdio(services: Arc<Services>) -> Result<()> {
    let settings = &services.settings.server;
    let gate = Gate::new("inbound", settings.max_concurrent, settings.max_queued, &services.metrics);
    match (Handler { services, entry: Entry::Through(gate) }).serve(rmcp::transport::stdio()).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|cause| Error::internal("serve MCP", cause)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(_) => Err(Error::invalid("the client did not open with `initialize` or a request that names its protocol")),
    }
}

/// A refusal from before the message was read, in the form that clients show to their users.
pub fn refusal(error: &Error) -> Value {
    let error = json!({"code": SERVER_ERROR, "message": advice(error), "data": {"code": error.code}});
    json!({"jsonrpc": "2.0", "id": null, "error": error})
}

fn advice(error: &Error) -> String {
    let next = match (error.retry_after_secs(), error.code) {
        (Some(secs), _) => format!(" (call again in {secs} s)"),
        (None, Code::UpstreamError) => " (this says nothing about what exists; call again)".into(),
        _ => String::new(),
    };
    format!("{}: {error}{next}", error.code)
}

impl Handler {
    fn caller(&self) -> Caller {
        match &self.entry {
            Entry::Admitted(job) => job.caller.clone(),
            Entry::Through(_) => Caller::operator(),
        }
    }

    async fn run(&self, tool: &Tool, arguments: Arguments) -> Result<String> {
        let gate = match &self.entry {
            Entry::Admitted(job) => return tool.call(&self.services, job, arguments).await,
            Entry::Through(gate) => gate,
        };
        let uses_model = uses_model(tool.name, arguments.mode());
        let limit = time_limit(&self.services.settings.server, arguments.deadline_ms(), uses_model)?;
        let job = Job::new(self.caller(), limit);
        let _permit = gate.admit(job.deadline).await?;
        let ended = timeout_at(job.deadline + GRACE, tool.call(&self.services, &job, arguments)).await;
        ended.unwrap_or_else(|_| Err(Error::deadline("the job to finish")))
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sluice", env!("CARGO_PKG_VERSION")))
            .with_instructions(include_str!("instructions.txt").trim())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // Private, because the list names the local folders that this caller may see.
        let tools = ListToolsResult::with_all_items(tools::describe(&self.services, &self.caller()));
        Ok(tools.with_ttl_ms(TOOLS_TTL_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool =
            Tool::named(&self.services, &call.name).map_err(|error| ErrorData::invalid_params(error.detail, None))?;
        let work = self.run(tool, Arguments::new(call.arguments.unwrap_or_default()));
        // The token is cancelled when the client says so, or hangs up.
        Ok(match context.ct.run_until_cancelled(work).await {
            Some(Ok(text)) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Some(Err(error)) => CallToolResult::error(vec![ContentBlock::text(advice(&error))]).into(),
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        })
    }
}
