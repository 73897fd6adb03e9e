//! The table of tools, and the arguments that they share.

use std::time::Duration;

use futures::future::BoxFuture;
use rmcp::model::{JsonObject, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::page::Page;
use super::{analyze, answer, grep, issue, list_tree, pull_request, read_file, retrieve};
use crate::api::admission::uses_model;
use crate::caller::Caller;
use crate::error::{Error, Result};
use crate::fields::{self, within};
use crate::job::Job;
use crate::repos::Origin;
use crate::services::Services;

/// The least leaves room for a heading and for saying what was cut.
const BUDGETS: std::ops::RangeInclusive<usize> = 300..=100_000;
const TIME_TO_WRITE: Duration = Duration::from_secs(1);

static TOOLS: &[Tool] = &[
    retrieve::TOOL,
    grep::TOOL,
    read_file::TOOL,
    list_tree::TOOL,
    issue::TOOL,
    pull_request::TOOL,
    answer::TOOL,
    analyze::TOOL,
];

pub struct Tool {
    pub name: &'static str,
    /// When to use it, and when to use another. Agents read it in every conversation, so it is short.
    pub description: &'static str,
    /// The schemas of the fields that an agent needs. The route's other fields are accepted too.
    pub fields: fn() -> Value,
    pub required: &'static [&'static str],
    pub default_tokens: usize,
    pub run: for<'a> fn(Call<'a>) -> BoxFuture<'a, Result<String>>,
}

pub struct Call<'a> {
    pub services: &'a Services,
    pub job: &'a Job,
    pub arguments: Arguments,
    /// For the whole of the tool's text.
    pub max_tokens: usize,
}

pub struct Arguments(JsonObject);

pub fn describe(services: &Services, caller: &Caller) -> Vec<rmcp::model::Tool> {
    let folders: Vec<_> = services.repos.local(caller).iter().map(Origin::name).collect();
    let describe = |tool: &Tool| {
        let mut description = tool.description.to_owned();
        if tool.name == retrieve::TOOL.name && !folders.is_empty() {
            description += &format!(" Local folders, usable as a repo in any tool: {}.", folders.join(", "));
        }
        rmcp::model::Tool::new(tool.name, description, tool.schema())
            .with_annotations(ToolAnnotations::new().read_only(true))
    };
    offered(services).map(describe).collect()
}

fn offered(services: &Services) -> impl Iterator<Item = &'static Tool> {
    TOOLS.iter().filter(|tool| !uses_model(tool.name, None) || services.llm.is_some())
}

impl Tool {
    pub fn named(services: &Services, name: &str) -> Result<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name).ok_or_else(|| {
            let names: Vec<_> = offered(services).map(|tool| tool.name).collect();
            Error::invalid(format!("there is no such tool; use one of {}", names.join(", ")))
        })
    }

    pub async fn call(&self, services: &Services, job: &Job, mut arguments: Arguments) -> Result<String> {
        arguments.unquote(&self.properties());
        let max_tokens = within("`max_tokens`", arguments.take("max_tokens")?.unwrap_or(self.default_tokens), BUDGETS)?;
        (self.run)(Call { services, job, arguments, max_tokens }).await
    }

    fn properties(&self) -> Value {
        let mut fields = (self.fields)();
        fields["max_tokens"] = json!({"type": "integer", "default": self.default_tokens, "minimum": BUDGETS.start()});
        fields
    }

    fn schema(&self) -> JsonObject {
        let schema = [("type", json!("object")), ("properties", self.properties()), ("required", json!(self.required))];
        schema.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }
}

impl Call<'_> {
    /// Counts tokens off the async threads. What a job found by its deadline is still written.
    pub async fn write<T: Send + 'static>(&self, write: impl FnOnce(Page) -> T + Send + 'static) -> Result<T> {
        let page = Page::new(self.max_tokens);
        self.services.cpu.run(&self.job.detached(TIME_TO_WRITE), move || write(page)).await
    }
}

impl Arguments {
    /// Models fill a field that they do not need with an empty string.
    pub fn new(mut fields: JsonObject) -> Self {
        fields.retain(|_, value| !value.is_null() && value != "");
        Self(fields)
    }

    /// Models often send a number, a flag or a list as its JSON text.
    fn unquote(&mut self, properties: &Value) {
        for (name, value) in &mut self.0 {
            let inner = value.as_str().and_then(|text| serde_json::from_str(text).ok());
            if let (Some("integer"), Some(inner @ Value::Number(_)))
            | (Some("boolean"), Some(inner @ Value::Bool(_)))
            | (Some("array"), Some(inner @ Value::Array(_))) = (properties[name]["type"].as_str(), inner)
            {
                *value = inner;
            }
        }
    }

    pub fn deadline_ms(&self) -> Option<u64> {
        self.0.get("deadline_ms").and_then(Value::as_u64)
    }

    pub fn mode(&self) -> Option<&str> {
        self.0.get("mode").and_then(Value::as_str)
    }

    /// Removes a field that the tool has and its route has not.
    pub fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>> {
        let read = |value| T::deserialize(value).map_err(|cause| Error::invalid(format!("in `{name}`: {cause}")));
        self.0.shift_remove(name).map(read).transpose()
    }

    /// Where a text that is paged by its lines goes on.
    pub fn take_cursor(&mut self) -> Result<usize> {
        let unknown = |_| Error::invalid("`cursor` is not from this tool; leave it out to start again");
        let cursor: Option<Value> = self.take("cursor")?;
        cursor.map_or(Ok(0), |cursor| cursor.to_string().trim_matches('"').parse().map_err(unknown))
    }

    /// For the tools that take a list of `repos`, since their neighbours take one `repo`.
    pub fn accept_repo_as_repos(&mut self) {
        if !self.0.contains_key("repos")
            && let Some(repo) = self.0.shift_remove("repo")
        {
            self.0.insert("repos".into(), repo);
        }
    }

    /// Reads the remaining fields as the route's request.
    pub fn request<T: DeserializeOwned>(&mut self) -> Result<T> {
        fields::parse(Value::Object(std::mem::take(&mut self.0)))
    }
}
