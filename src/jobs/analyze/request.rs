//! What an analysis asks for.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::openapi::{self, ArrayBuilder, OneOfBuilder, RefOr};
use utoipa::{PartialSchema, ToSchema};

use super::Preset;
use super::builtin::{Form, Review};
use super::context::Context;
use crate::jobs::fields::one_or_many;
use crate::providers::llm::Schema;
use crate::report::{Error, Result, within};

const MAX_PROMPT_CHARS: usize = 32_768;
const MAX_CONTEXT_FILES: usize = 20;
const MAX_BASELINE: usize = 100_000;
const MAX_CONCURRENCY: usize = 1000;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = AnalyzeRequest, examples(json!({"preset": "security", "repo": "pallets/flask", "paths": ["src"]})))]
pub struct Request {
    /// What to do with each batch. With `preset`, it is added to the ready prompt.
    #[schema(max_length = 32768)]
    pub prompt: Option<String>,
    #[serde(default, alias = "presets", deserialize_with = "one_or_many")]
    #[schema(schema_with = one_preset_or_many)]
    pub preset: Vec<Preset>,
    /// The input is one of `files`, `repo` and `pull_request`.
    pub files: Option<Vec<InlineFile>>,
    /// `owner/name`, `owner/name@ref`, a GitHub link to it or to a folder or file in it, or `local:NAME`.
    pub repo: Option<String>,
    /// Its changed files are analysed whole, as they are at its head.
    pub pull_request: Option<PullRequest>,
    /// Globs that the files must match, such as `src/**`, `*.py` or `!tests`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub paths: Vec<String>,
    /// Also read the lock files and the prose that the `security` preset leaves out.
    #[serde(default)]
    pub scan_all: bool,
    /// Paths of files in the input that every batch is shown, such as a threat model.
    #[serde(default, deserialize_with = "one_or_many")]
    pub context: Vec<String>,
    /// `findings`, unless there is a `schema`.
    pub output: Option<Output>,
    /// A JSON Schema that each batch's result must match.
    #[schema(value_type = Option<Object>)]
    pub schema: Option<Value>,
    /// The most model calls in flight for this job, beneath the service's own cap.
    #[schema(default = 10, minimum = 1, maximum = 1000)]
    pub max_concurrency: Option<usize>,
    /// The most tokens in one request to the model. The default is `analyze.batch_tokens`.
    #[schema(minimum = 1)]
    pub batch_tokens: Option<usize>,
    /// Adds a second pass that confirms or drops each finding, and explains it.
    #[serde(default)]
    pub verify: bool,
    /// Fingerprints of accepted findings, which are then listed in `suppressed`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub baseline: Vec<String>,
    /// Findings that are less sure than this are listed in `suppressed`.
    #[schema(minimum = 0, maximum = 1)]
    pub min_confidence: Option<f64>,
    /// Call no model, and give an `estimate` of what would be sent.
    #[serde(default)]
    pub dry_run: bool,
    /// The most tokens, sent and received, for the whole job. When they are spent it is `partial`.
    #[schema(minimum = 1)]
    pub max_total_tokens: Option<usize>,
    /// With `sarif`, the reply is a SARIF 2.1.0 log and nothing else. `markdown` adds a field of that name.
    #[serde(default)]
    pub format: Format,
    /// Send each batch as a server-sent event when it finishes.
    #[serde(default)]
    pub stream: bool,
    /// Files and folders of this machine, in place of the other inputs. Only the command line can name them.
    #[serde(skip)]
    pub roots: Vec<PathBuf>,
    /// The command's baselines and reports, which are not part of a folder that they lie in.
    #[serde(skip)]
    pub own_files: Vec<PathBuf>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct InlineFile {
    pub path: String,
    pub content: String,
}

/// A link or `owner/name#7`; the fields of `/v1/pull-request`; or a number, beside `repo`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a link, `owner/name#7`, or {\"repo\", \"number\"}")]
#[schema(as = AnalyzedPullRequest)]
pub enum PullRequest {
    Text(String),
    Number(u64),
    Named { repo: String, number: u64 },
    Linked { url: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// Problems with their lines, in one list
    Findings,
    /// The model's own words about each batch
    Text,
}

/// The form of the reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = AnalyzeFormat)]
pub enum Format {
    #[default]
    Json,
    Sarif,
    Markdown,
}

fn one_preset_or_many() -> impl Into<RefOr<openapi::Schema>> {
    let many = ArrayBuilder::new().items(Preset::schema());
    let choices = OneOfBuilder::new().item(Preset::schema()).item(many);
    openapi::Schema::from(choices.description(Some("A ready prompt, or several, each of which reads the files")))
}

impl Request {
    /// Checks all but the input, and gives the form of each batch's result. This belongs on the `cpu` gate.
    pub(super) fn check(&self) -> Result<Form> {
        within("the length of `prompt`", self.own_prompt().chars().count(), 0..=MAX_PROMPT_CHARS)?;
        within("the number of paths in `context`", self.context.len(), 0..=MAX_CONTEXT_FILES)?;
        within("the number of fingerprints in `baseline`", self.baseline.len(), 0..=MAX_BASELINE)?;
        within("`max_concurrency`", self.max_concurrency.unwrap_or(1), 1..=MAX_CONCURRENCY)?;
        within("`min_confidence`", self.min_confidence.unwrap_or_default(), 0.0..=1.0)?;
        if self.max_total_tokens == Some(0) {
            return Err(Error::invalid("`max_total_tokens` must be at least 1; `dry_run` is the way to spend nothing"));
        }
        if self.preset.is_empty() && self.own_prompt().is_empty() {
            return Err(Error::invalid("give a `prompt`, or a `preset`: security, quality or skill"));
        }
        // An empty log would close every alert.
        if self.dry_run && self.format != Format::Json {
            return Err(Error::invalid("`dry_run` finds nothing, so it cannot go with SARIF or Markdown as `format`"));
        }
        let form = match (&self.schema, self.output) {
            (None, None | Some(Output::Findings)) => return Ok(Form::Findings),
            (None, Some(Output::Text)) => Form::Text,
            (Some(schema), None) => Form::Json(Schema::new(schema.clone())?.as_written().clone()),
            (Some(_), Some(_)) => {
                return Err(Error::invalid("`schema` sets the form of the output; leave `output` out"));
            }
        };
        let of_findings = [
            ("`verify`", self.verify),
            ("`baseline`", !self.baseline.is_empty()),
            ("`min_confidence`", self.min_confidence.is_some()),
            ("SARIF", self.format == Format::Sarif),
        ];
        match of_findings.iter().find(|(_, is_given)| *is_given) {
            Some((name, _)) => {
                Err(Error::invalid(format!("{name} is for findings, so it cannot go with `schema` or text `output`")))
            }
            None => Ok(form),
        }
    }

    pub fn wants_findings(&self) -> bool {
        self.schema.is_none() && self.output != Some(Output::Text)
    }

    /// Each once, in an order that does not depend on how they were typed.
    pub(super) fn presets(&self) -> Vec<Preset> {
        BTreeSet::from_iter(self.preset.iter().copied()).into_iter().collect()
    }

    /// One for each preset, or one for the prompt alone.
    pub(super) fn reviews(&self, form: &Form, context: Context) -> Vec<Review> {
        let context = Arc::new(context);
        let review = |preset: Option<Preset>| {
            let task = format!("{}{}", preset.map_or("", Preset::prompt), self.own_prompt()).trim_end().into();
            Review { preset, task, form: form.clone(), context: context.clone() }
        };
        if self.preset.is_empty() {
            vec![review(None)]
        } else {
            self.presets().into_iter().map(Some).map(review).collect()
        }
    }

    /// Whether its prompts hold no words of the caller's own.
    pub(super) fn is_stock(&self) -> bool {
        self.own_prompt().is_empty() && self.schema.is_none()
    }

    fn own_prompt(&self) -> &str {
        self.prompt.as_deref().unwrap_or_default().trim()
    }
}
