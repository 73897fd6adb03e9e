//! Many questions of one kind in one GraphQL call. Callers' text goes only into variables.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::client::{Transport, Wire};
use super::refusal::GraphError;
use super::request::Request;
use crate::github::repository::Visibility;
use crate::report::Result;
use crate::runtime::RequestContext;

pub struct Batch {
    name: &'static str,
    /// The letter that the fields' aliases start with.
    alias: char,
    fields: Vec<String>,
    declared: String,
    variables: Map<String, Value>,
    counts: HashMap<char, usize>,
    fragments: String,
}

/// What one of a batch's fields gave. It may have data and a failure at once.
pub struct Part<T> {
    pub data: Option<T>,
    /// Other than that something was not found.
    pub failure: Option<GraphError>,
}

impl Batch {
    pub fn new(name: &'static str, alias: char, fragments: &str) -> Self {
        let (fields, declared, variables, counts) = Default::default();
        Self { name, alias, fields, declared, variables, counts, fragments: fragments.into() }
    }

    /// Declares the next variable with this letter, and gives it as a query writes it: `$e0`, `$e1`.
    pub fn variable(&mut self, letter: char, kind: &str, value: impl Into<Value>) -> String {
        let count = self.counts.entry(letter).or_default();
        let name = format!("{letter}{count}");
        *count += 1;
        self.declared += &format!("${name}: {kind}! ");
        self.variables.insert(name.clone(), value.into());
        format!("${name}")
    }

    pub fn field(&mut self, field: &str) {
        self.fields.push(format!("{}{}: {field}", self.alias, self.fields.len()));
    }

    /// A field that selects from `owner/name`.
    pub fn repository(&mut self, full_name: &str, selection: &str) {
        let (owner, name) = full_name.split_once('/').unwrap_or_default();
        let (owner, name) = (self.variable('o', "String", owner), self.variable('n', "String", name));
        self.field(&format!("repository(owner: {owner}, name: {name}) {{ {selection} }}"));
    }

    /// Selects a repository's issue or pull request.
    pub fn thread(&mut self, number: u64, selection: &str) -> String {
        // GraphQL's integers have 32 bits, and no thread has the number 0.
        let number = self.variable('k', "Int", i32::try_from(number).unwrap_or_default());
        format!("issueOrPullRequest(number: {number}) {{ {selection} }}")
    }

    pub fn request(&self) -> Request {
        let Self { name, declared, fragments, .. } = self;
        let query = format!("query {name}({declared}) {{ {} }} {fragments}", self.fields.join(" "));
        Request::graphql(&query, self.variables.clone().into())
    }

    /// One part for each field, in order. `visibility` says whether a part is public.
    pub async fn ask<T: Wire>(
        self,
        transport: &Transport,
        cx: &RequestContext,
        visibility: impl Fn(&T) -> Visibility + Send + Sync + 'static,
    ) -> Result<Vec<Part<T>>> {
        self.send(transport, cx, self.request(), visibility).await
    }

    /// For a batch of one field, which is of use only whole. `None` if it was not found.
    pub async fn ask_one<T: Wire>(
        self,
        transport: &Transport,
        cx: &RequestContext,
        visibility: Visibility,
    ) -> Result<Option<T>> {
        let Some(Part { data, failure }) = self.ask(transport, cx, move |_: &T| visibility).await?.pop() else {
            return Ok(None);
        };
        failure.map_or(Ok(data), |failure| Err(failure.to_error()))
    }

    /// For content that its reader caches piece by piece.
    pub async fn ask_uncached<T: Wire>(self, transport: &Transport, cx: &RequestContext) -> Result<Vec<Part<T>>> {
        self.send(transport, cx, self.request().uncached(), |_: &T| Visibility::Private).await
    }

    async fn send<T: Wire>(
        &self,
        transport: &Transport,
        cx: &RequestContext,
        request: Request,
        visibility: impl Fn(&T) -> Visibility + Send + Sync + 'static,
    ) -> Result<Vec<Part<T>>> {
        if self.fields.is_empty() {
            return Ok(Vec::new());
        }
        let of_all =
            move |data: &HashMap<String, Option<T>>| Visibility::of_all(data.values().flatten().map(&visibility));
        let mut answer = transport.graphql(cx, request, of_all).await?;
        let parts = (0..self.fields.len()).map(|index| {
            let alias = format!("{}{index}", self.alias);
            // An error with no path is about the whole query.
            let is_ours = |error: &&GraphError| error.path.first().is_none_or(|first| *first == alias);
            let failure = answer.errors.iter().filter(is_ours).find(|error| !error.is_not_found()).cloned();
            Part { data: answer.data.remove(&alias).flatten(), failure }
        });
        Ok(parts.collect())
    }
}
