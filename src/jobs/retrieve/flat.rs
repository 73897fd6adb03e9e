//! A context as JSON has it: one object, with null for whatever its kind lacks.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::{Ref, RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::Source;
use crate::catalog::Origin;
use crate::github::ThreadState;
use crate::rank::Hit;
use crate::text::Masked;

pub type Signals = BTreeMap<Cow<'static, str>, f32>;

/// A context from retrieval or from the caller, who needs to give only its text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Evidence)]
pub struct Flat {
    /// For code, exactly the cited lines.
    #[serde(alias = "content")]
    #[schema(value_type = String)]
    pub context: Masked,
    /// Null for a local folder.
    pub url: Option<String>,
    pub source: Option<Source>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub title: Option<Masked>,
    /// Of an issue, a pull request or a discussion.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<ThreadState>,
    pub repo: Option<String>,
    pub commit: Option<String>,
    pub path: Option<String>,
    pub start_line: Option<u32>,
    pub end_line: Option<u32>,
    /// In a notebook, the cell that the lines are counted in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<u32>,
    /// The other places where the same lines were found.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Place>,
    pub score: Option<f32>,
    #[serde(default)]
    pub tokens: usize,
    /// A credential was masked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// Bytes that were not UTF-8 were replaced.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lossy: bool,
    /// With `explain`: what the score is made of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(value_type = BTreeMap<String, f32>)]
    pub signals: Signals,
    /// The caller's own. It comes back with the citation, and the model never sees it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doc_id: Option<Value>,
    /// Like `doc_id`, for anything else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
}

/// Where some lines of a file are.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Place {
    pub repo: String,
    pub commit: Option<String>,
    pub path: String,
    pub start_line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell: Option<u32>,
    #[serde(skip)]
    pub url: Option<String>,
}

impl Place {
    pub fn new(origin: &Origin, path: &str, hit: &Hit) -> Self {
        // GitHub shows a notebook's JSON or its rendering, and a cell's lines are those of neither.
        let url = origin.url(path, hit.cell.is_none().then_some((hit.start_line, hit.end_line)));
        let (repo, commit) = (origin.name(), origin.commit());
        Self { repo, commit, path: path.into(), start_line: hit.start_line, cell: hit.cell, url }
    }
}

/// What retrieval gives always has a source, a score and a size, and nothing of a caller's own.
pub fn schema_of_retrieved() -> RefOr<Schema> {
    let mut schema = Flat::schema();
    if let (RefOr::T(Schema::Object(object)), RefOr::T(Schema::Object(mut score))) = (&mut schema, f32::schema()) {
        score.description = Some("From 0 to 1, and not scaled to the best hit.".into());
        object.properties.insert("score".into(), score.into());
        object.properties.insert("source".into(), Ref::from_schema_name(Source::name()).into());
        object.properties.retain(|name, _| !matches!(name.as_str(), "doc_id" | "metadata"));
        object.required.extend(["source", "score", "tokens"].map(Into::into));
        (object.description, object.additional_properties) = (None, None);
    }
    schema
}
