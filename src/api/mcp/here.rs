//! The tools, run in this process.

use std::sync::{Arc, OnceLock};

use rmcp::ErrorData;
use rmcp::model::{CallToolResult, ContentBlock, JsonObject};
use tracing::{Instrument, Span};

use super::handler::{Handler, Tools, failed};
use super::tools::{self, Tool};
use crate::jobs::{Arrival, Services};
use crate::report::{Code, Error, Result};
use crate::runtime::Caller;

#[derive(Clone)]
pub struct Here {
    pub services: Arc<Services>,
    pub caller: Caller,
    /// `None` on standard input, where each call arrives when it is read.
    pub exchange: Option<Arc<Exchange>>,
}

/// The HTTP request that a call came in.
pub struct Exchange {
    pub arrival: Arrival,
    pub span: Span,
    /// Set when the job was turned away, so that a balancer sees the status and can try another replica.
    pub refusal: OnceLock<Error>,
}

pub async fn serve_stdio(services: Arc<Services>) -> Result<()> {
    Handler(Here { services, caller: Caller::operator(), exchange: None }).on_stdio().await
}

impl Tools for Here {
    async fn list(&self) -> Result<Vec<rmcp::model::Tool>, ErrorData> {
        Ok(tools::describe(&self.services, &self.caller))
    }

    async fn call(&self, name: &str, arguments: JsonObject) -> Result<CallToolResult, ErrorData> {
        let tool = Tool::named(&self.services, name).map_err(|error| ErrorData::invalid_params(error.detail, None))?;
        let exchange = self.exchange.as_deref();
        let arrival = exchange.map_or_else(|| Arrival::now(self.caller.clone()), |it| it.arrival.clone());
        let span = exchange.map_or(Span::none(), |it| it.span.clone());
        Ok(match tool.call(self.services.clone(), arrival, arguments).instrument(span).await {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => {
                if let (Some(exchange), Code::Overloaded | Code::Draining) = (exchange, error.code) {
                    exchange.refusal.get_or_init(|| error.clone());
                }
                failed(&error)
            }
        })
    }
}
