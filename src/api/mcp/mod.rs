//! The Model Context Protocol: the jobs as tools for agents, at `/mcp` and on standard input and output.
//!
//! A tool takes the fields of its HTTP route and answers in compact text, since every token of it fills an agent's
//! context. No state is kept between calls, so any replica can answer any of them.

mod analyze;
mod answer;
mod call;
mod changes;
mod compare;
mod grep;
mod history;
mod http;
mod issue;
mod list_repos;
mod list_tree;
mod outline;
mod page;
mod pull_request;
mod read_file;
mod relay;
mod retrieve;
mod schema;
mod symbol;
mod tools;

use std::sync::{Arc, OnceLock};

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext as McpContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use tracing::{Instrument, Span};

pub use self::http::{PATH, oauth_routes, over_http, refusal};
pub use self::relay::relay_stdio;
use self::tools::Tool;
use crate::jobs::{Arrival, Services};
use crate::report::{Code, Error, Result};
use crate::runtime::Caller;

/// The tools change only when the settings do.
const TOOLS_TTL_MS: u64 = 300_000;

#[derive(Clone)]
struct Handler {
    services: Arc<Services>,
    caller: Caller,
    /// `None` on standard input, where each call arrives when it is read.
    exchange: Option<Arc<Exchange>>,
}

/// The HTTP request that a call came in.
struct Exchange {
    arrival: Arrival,
    span: Span,
    /// Set when the job was turned away, so that a balancer sees the status and can try another replica.
    refusal: OnceLock<Error>,
}

pub async fn serve_stdio(services: Arc<Services>) -> Result<()> {
    on_stdio(Handler { services, caller: Caller::operator(), exchange: None }).await
}

/// Ends when the client closes standard input.
async fn on_stdio(handler: impl ServerHandler) -> Result<()> {
    match handler.serve(rmcp::transport::stdio()).await {
        Ok(session) => session.waiting().await.map(drop).map_err(|cause| Error::internal("serve MCP", cause)),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(_) => Err(Error::invalid("the client did not open with `initialize` or a request that names its protocol")),
    }
}

fn info() -> ServerConfig {
    ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
        .with_server_info(Implementation::new("sluice", env!("CARGO_PKG_VERSION")))
        .with_instructions(include_str!("instructions.txt").trim())
}

/// Private, because the list names the local folders that this caller may see.
fn for_a_while(tools: Vec<rmcp::model::Tool>) -> ListToolsResult {
    ListToolsResult::with_all_items(tools).with_ttl_ms(TOOLS_TTL_MS).with_cache_scope(CacheScope::Private)
}

fn advice(error: &Error) -> String {
    let next = match (error.retry_after_secs(), error.code) {
        (Some(secs), _) => format!(" (call again in {secs} s)"),
        (None, Code::UpstreamError) => " (this says nothing about what exists; call again)".into(),
        _ => String::new(),
    };
    format!("{}: {error}{next}", error.code)
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(for_a_while(tools::describe(&self.services, &self.caller)))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: McpContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool =
            Tool::named(&self.services, &call.name).map_err(|error| ErrorData::invalid_params(error.detail, None))?;
        let exchange = self.exchange.as_deref();
        let arrival = exchange.map_or_else(|| Arrival::now(self.caller.clone()), |it| it.arrival.clone());
        let span = exchange.map_or(Span::none(), |it| it.span.clone());
        let work = tool.call(self.services.clone(), arrival, call.arguments.unwrap_or_default()).instrument(span);
        // The token is cancelled when the client says so, or hangs up.
        Ok(match context.ct.run_until_cancelled(work).await {
            Some(Ok(text)) => CallToolResult::success(vec![ContentBlock::text(text)]).into(),
            Some(Err(error)) => {
                if let (Some(exchange), Code::Overloaded | Code::Draining) = (exchange, error.code) {
                    exchange.refusal.get_or_init(|| error.clone());
                }
                CallToolResult::error(vec![ContentBlock::text(advice(&error))]).into()
            }
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        })
    }
}
