//! What the protocol asks of a server, wherever its tools run.

use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, CustomRequest, CustomResult,
    ErrorCode, Implementation, JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    Tool,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};

use crate::report::{Code, Error, Result};

/// The tools change only when the settings do.
const TOOLS_TTL_MS: u64 = 300_000;

pub trait Tools: Send + Sync + 'static {
    fn list(&self) -> impl Future<Output = Result<Vec<Tool>, ErrorData>> + Send;

    fn call(&self, name: &str, arguments: JsonObject)
    -> impl Future<Output = Result<CallToolResult, ErrorData>> + Send;
}

pub struct Handler<T>(pub T);

impl<T: Tools> Handler<T> {
    /// Ends when the client closes standard input.
    pub async fn on_stdio(self) -> Result<()> {
        match self.serve(rmcp::transport::stdio()).await {
            Ok(session) => session.waiting().await.map(drop).map_err(|cause| Error::internal("serve MCP", cause)),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(_) => {
                Err(Error::invalid("the client did not open with `initialize` or a request that names its protocol"))
            }
        }
    }
}

impl<T: Tools> ServerHandler for Handler<T> {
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
        let list = ListToolsResult::with_all_items(self.0.list().await?);
        // Private, because it names the local folders that this caller may see.
        Ok(list.with_ttl_ms(TOOLS_TTL_MS).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let work = self.0.call(&call.name, call.arguments.unwrap_or_default());
        // The token is cancelled when the client says so, or hangs up.
        let ended = context.ct.run_until_cancelled(work).await;
        ended.ok_or_else(|| ErrorData::internal_error("the call was cancelled", None))?.map(Into::into)
    }

    /// The default quotes the method's name, however long it is.
    async fn on_custom_request(
        &self,
        _: CustomRequest,
        _: RequestContext<RoleServer>,
    ) -> Result<CustomResult, ErrorData> {
        Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "there is no such method, or its parameters are wrong", None))
    }
}

pub fn failed(error: &Error) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(advice(error))])
}

pub fn advice(error: &Error) -> String {
    let next = match (error.retry_after_secs(), error.code) {
        (Some(secs), _) => format!(" (call again in {secs} s)"),
        (None, Code::UpstreamError) => " (this says nothing about what exists; call again)".into(),
        _ => String::new(),
    };
    format!("{}: {error}{next}", error.code)
}
