//! `sluice mcp --server`: the tools of a shared service, on standard input and output.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult, PaginatedRequestParams,
    ServerConfig,
};
use rmcp::service::RequestContext as McpContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{PATH, advice, for_a_while, info, on_stdio};
use crate::api::Client;
use crate::report::Result;
use crate::runtime::Progress;

struct Relay(Client);

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply<T> {
    Done { result: T },
    Refused { error: ErrorData },
}

pub async fn relay_stdio(client: Client) -> Result<()> {
    on_stdio(Relay(client)).await
}

impl Relay {
    async fn ask<T: DeserializeOwned>(&self, method: &str, params: Value) -> Result<Result<T, ErrorData>> {
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        Ok(match self.0.post(PATH, &message, Progress::default()).await? {
            Reply::Done { result } => Ok(result),
            Reply::Refused { error } => Err(error),
        })
    }
}

impl ServerHandler for Relay {
    fn get_info(&self) -> ServerConfig {
        info()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: McpContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = self.ask::<ListToolsResult>("tools/list", json!({})).await;
        Ok(for_a_while(listed.map_err(|error| ErrorData::internal_error(advice(&error), None))??.tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: McpContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let asking =
            self.ask("tools/call", json!({"name": call.name, "arguments": call.arguments.unwrap_or_default()}));
        Ok(match context.ct.run_until_cancelled(asking).await {
            Some(Ok(Ok(CallToolResult { content, is_error: Some(true), .. }))) => CallToolResult::error(content).into(),
            Some(Ok(Ok(CallToolResult { content, .. }))) => CallToolResult::success(content).into(),
            Some(Ok(Err(error))) => return Err(error),
            Some(Err(error)) => CallToolResult::error(vec![ContentBlock::text(advice(&error))]).into(),
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        })
    }
}
