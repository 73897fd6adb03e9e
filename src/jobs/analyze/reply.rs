//! What an analysis gives back.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::{Baseline, Estimate, Finding, Format, Preset, Request};
use crate::report::Report;
use crate::runtime::Usage;
use crate::text::Masked;

/// In JSON it is the analysis, or its SARIF log if that was asked for.
pub struct Reply {
    pub analysis: Analysis,
    sarif: Option<Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = AnalyzeReply)]
pub struct Analysis {
    /// `ok` only if everything that could matter was analysed.
    #[serde(flatten)]
    pub report: Report,
    /// Null for inline files.
    pub repo: Option<String>,
    pub commit: Option<String>,
    /// From all batches, in the order of the files and their lines, without duplicates.
    pub findings: Vec<Finding>,
    /// What `baseline` and `min_confidence` took out of `findings`.
    pub suppressed: Vec<Suppressed>,
    /// What `verify` took out of `findings`.
    pub dropped: Vec<Dropped>,
    /// In input order. A dry run lists only the files that would not be sent.
    pub batches: Vec<BatchReport>,
    /// Only from a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimate: Option<Estimate>,
    /// What is worth knowing, though nothing was missed for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// Only with that `format`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub markdown: Option<String>,
    pub usage: Usage,
    /// Whether findings were asked for, as opposed to text or a schema's values.
    #[serde(skip)]
    pub is_of_findings: bool,
    #[serde(skip)]
    pub(super) presets: Vec<Preset>,
    /// For each path that is not from the root of its repository, the one that is.
    #[serde(skip)]
    pub(super) repo_paths: HashMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Suppressed {
    #[serde(flatten)]
    pub finding: Finding,
    #[schema(inline)]
    pub reason: Suppressor,
}

/// The field of the request that took it out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Suppressor {
    Baseline,
    MinConfidence,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    pub finding: Finding,
    /// Why the second pass holds that it is no problem.
    pub reason: Masked,
}

/// How one batch went, or why a file has none.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BatchReport {
    /// Its place in `batches`, from 0.
    pub index: usize,
    pub path: String,
    /// Null for a file that was skipped.
    pub start_line: Option<u32>,
    pub end_line: Option<u32>,
    /// The preset that read it, or left it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<Preset>,
    #[serde(flatten)]
    pub report: Report,
    /// The batch's findings, its text, or its value of the caller's schema. Null if it has none.
    pub result: Value,
}

impl Analysis {
    pub(super) fn new(report: Report) -> Self {
        Self {
            report,
            repo: None,
            commit: None,
            findings: Vec::new(),
            suppressed: Vec::new(),
            dropped: Vec::new(),
            batches: Vec::new(),
            estimate: None,
            notes: Vec::new(),
            markdown: None,
            usage: Usage::default(),
            is_of_findings: true,
            presets: Vec::new(),
            repo_paths: HashMap::new(),
        }
    }

    /// For one that was read back from JSON, which leaves out what its request tells.
    pub fn answering(self, request: &Request) -> Self {
        Self { is_of_findings: request.wants_findings(), presets: request.presets(), ..self }
    }

    pub(super) fn repo_path<'a>(&'a self, path: &'a str) -> &'a str {
        self.repo_paths.get(path).map_or(path, String::as_str)
    }

    /// Accepts what was found. An entry goes only if this run looked for it in the whole of its file and did not find
    /// it, so a narrow or broken run loses nothing.
    pub fn update(&self, baseline: &mut Baseline) {
        let paths = |is_complete| {
            let batches = self.batches.iter().filter(|batch| batch.report.is_complete() == is_complete);
            batches.map(|batch| self.repo_path(&batch.path)).collect::<HashSet<_>>()
        };
        let (analysed, unfinished) = (paths(true), paths(false));
        let reported = self.findings.iter().chain(self.suppressed.iter().map(|suppressed| &suppressed.finding));
        let reported: HashSet<_> = reported.map(|finding| finding.fingerprint.as_str()).collect();
        let was_sought = |path: &str, rule: &str| {
            let is_of_this_run = Preset::of_rule(rule)
                .is_none_or(|(preset, _)| self.presets.is_empty() || self.presets.contains(&preset));
            is_of_this_run && analysed.contains(path) && !unfinished.contains(path)
        };
        baseline.retain(|path, rule, fingerprint| reported.contains(fingerprint) || !was_sought(path, rule));

        let accepted = self.suppressed.iter().filter(|suppressed| suppressed.reason == Suppressor::Baseline);
        for finding in self.findings.iter().chain(accepted.map(|suppressed| &suppressed.finding)) {
            baseline.accept(&Finding { path: self.repo_path(&finding.path).into(), ..finding.clone() });
        }
    }
}

impl std::fmt::Display for Suppressor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

impl BatchReport {
    /// `path:first-last`, or the path alone.
    pub fn place(&self) -> String {
        let lines = self.start_line.zip(self.end_line);
        lines.map_or_else(|| self.path.clone(), |(first, last)| format!("{}:{first}-{last}", self.path))
    }
}

impl Reply {
    pub(super) fn new(mut analysis: Analysis, format: Format) -> Self {
        analysis.markdown = (format == Format::Markdown).then(|| analysis.to_markdown());
        Self { sarif: (format == Format::Sarif).then(|| analysis.to_sarif()), analysis }
    }
}

impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.sarif {
            Some(log) => log.serialize(serializer),
            None => self.analysis.serialize(serializer),
        }
    }
}

impl PartialSchema for Reply {
    fn schema() -> RefOr<Schema> {
        Analysis::schema()
    }
}

impl ToSchema for Reply {
    fn name() -> Cow<'static, str> {
        Analysis::name()
    }

    fn schemas(schemas: &mut Vec<(String, RefOr<Schema>)>) {
        Analysis::schemas(schemas);
    }
}
