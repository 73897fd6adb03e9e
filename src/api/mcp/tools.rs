//! The table of tools.

use std::sync::Arc;

use futures::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde_json::{Value, json};

use super::call::{BUDGETS, ToolCall};
use super::{
    analyze, answer, compare, grep, history, issue, list_repos, list_tree, outline, pull_request, read_file, retrieve,
    schema, symbol,
};
use crate::catalog::Origin;
use crate::jobs::{Arrival, Services};
use crate::report::{Error, Result};
use crate::runtime::Caller;

static TOOLS: &[Tool] = &[
    retrieve::TOOL,
    grep::TOOL,
    symbol::TOOL,
    outline::TOOL,
    read_file::TOOL,
    list_tree::TOOL,
    list_repos::TOOL,
    issue::TOOL,
    pull_request::TOOL,
    history::TOOL,
    compare::TOOL,
];
/// Listed only when a model is configured.
static MODEL_TOOLS: &[Tool] = &[answer::TOOL, analyze::TOOL];

pub struct Tool {
    pub name: &'static str,
    /// When to use it, and when to use another. Agents read it in every conversation, so it is short.
    pub description: &'static str,
    /// See [`schema::of`].
    pub schema: fn() -> Value,
    pub default_tokens: usize,
    pub run: fn(ToolCall) -> BoxFuture<'static, Result<String>>,
}

pub fn describe(services: &Services, caller: &Caller) -> Vec<rmcp::model::Tool> {
    let folders: Vec<_> = services.catalog.local(caller).iter().map(Origin::name).collect();
    let describe = |tool: &Tool| {
        let mut description = tool.description.to_owned();
        if tool.name == retrieve::TOOL.name && !folders.is_empty() {
            description += &format!(" Local folders, usable as a repo in any tool: {}.", folders.join(", "));
        }
        rmcp::model::Tool::new(tool.name, description, rmcp::model::object(tool.whole_schema()))
            .with_annotations(ToolAnnotations::new().read_only(true))
    };
    offered(services).map(describe).collect()
}

fn offered(services: &Services) -> impl Iterator<Item = &'static Tool> {
    TOOLS.iter().chain(MODEL_TOOLS.iter().filter(|_| services.llm.is_some()))
}

impl Tool {
    pub fn named(services: &Services, name: &str) -> Result<&'static Self> {
        TOOLS.iter().chain(MODEL_TOOLS).find(|tool| tool.name == name).ok_or_else(|| {
            let names: Vec<_> = offered(services).map(|tool| tool.name).collect();
            Error::invalid(format!("there is no such tool; use one of {}", names.join(", ")))
        })
    }

    pub async fn call(&self, services: Arc<Services>, arrival: Arrival, arguments: JsonObject) -> Result<String> {
        let arguments = as_meant(arguments, &self.whole_schema()["properties"]);
        (self.run)(ToolCall::new(self, services, arrival, arguments)?).await
    }

    fn whole_schema(&self) -> Value {
        let budget = json!({"type": "integer", "default": self.default_tokens, "minimum": BUDGETS.start()});
        schema::amended((self.schema)(), "max_tokens", budget)
    }
}

/// Models fill a field that they do not need with an empty string, send a number, a flag or a list as its JSON text,
/// and give `repo` to the tools that take `repos`.
fn as_meant(mut arguments: JsonObject, fields: &Value) -> JsonObject {
    arguments.retain(|_, value| !value.is_null() && value != "");
    if fields.get("repos").is_some()
        && !arguments.contains_key("repos")
        && let Some(repo) = arguments.shift_remove("repo")
    {
        arguments.insert("repos".into(), repo);
    }
    for (name, value) in &mut arguments {
        let inner = value.as_str().and_then(|text| crate::text::json::parse(text.as_bytes()).ok());
        match (fields[name]["type"].as_str(), inner) {
            (Some("integer" | "number"), Some(inner @ Value::Number(_)))
            | (Some("boolean"), Some(inner @ Value::Bool(_)))
            | (Some("array"), Some(inner @ Value::Array(_))) => *value = inner,
            _ => {}
        }
    }
    arguments
}
