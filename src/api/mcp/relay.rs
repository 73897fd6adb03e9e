//! `sluice mcp --server`: the tools of a shared service, on standard input and output.

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, JsonObject, ListToolsResult, Tool};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::handler::{Handler, Tools, advice, failed};
use super::http::PATH;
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
    Handler(Relay(client)).on_stdio().await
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

impl Tools for Relay {
    async fn list(&self) -> Result<Vec<Tool>, ErrorData> {
        let listed = self.ask::<ListToolsResult>("tools/list", json!({})).await;
        Ok(listed.map_err(|error| ErrorData::internal_error(advice(&error), None))??.tools)
    }

    async fn call(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult, ErrorData> {
        let answered = self.ask("tools/call", json!({"name": name, "arguments": arguments})).await;
        // Made anew, since the client may speak another revision of the protocol than this did with the service.
        Ok(match answered.unwrap_or_else(|error| Ok(failed(&error)))? {
            CallToolResult { content, is_error: Some(true), .. } => CallToolResult::error(content),
            CallToolResult { content, .. } => CallToolResult::success(content),
        })
    }
}
