//! How a job, or one part of it, went. "Nothing matched" and "could not look" are different values.

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Code, Error};

/// A closed set: no release adds to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    NoHit,
    Partial,
    Error,
    Skipped,
}

/// An outcome with its explanation. Replies flatten it into themselves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct Report {
    pub outcome: Outcome,
    /// A stable word, present with `partial`, `error` and `skipped`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The reason as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// When asking again may bring the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_secs: Option<u64>,
}

impl Report {
    pub const OK: Self = Self { outcome: Outcome::Ok, reason: None, detail: None, retry_after_secs: None };
    pub const NO_HIT: Self = Self { outcome: Outcome::NoHit, reason: None, detail: None, retry_after_secs: None };

    /// For a search that saw everything it meant to.
    pub fn found(anything: bool) -> Self {
        if anything { Self::OK } else { Self::NO_HIT }
    }

    pub fn partial(reason: impl ToString, detail: impl Into<String>) -> Self {
        let (reason, detail) = (Some(reason.to_string()), Some(detail.into()));
        Self { outcome: Outcome::Partial, reason, detail, retry_after_secs: None }
    }

    pub fn skipped(reason: impl ToString, detail: impl Into<String>) -> Self {
        Self { outcome: Outcome::Skipped, ..Self::partial(reason, detail) }
    }

    pub fn failed(error: &Error) -> Self {
        let not_tried = matches!(error.code, Code::Indexing | Code::NotConfigured);
        Self {
            outcome: if not_tried { Outcome::Skipped } else { Outcome::Error },
            retry_after_secs: error.retry_after_secs(),
            ..Self::partial(error.code, &error.detail)
        }
    }

    /// For something that answered, though `error` kept a part from it.
    pub fn despite(error: &Error) -> Self {
        Self::failed(error).into_partial()
    }

    /// The report of a whole, when this is the report of one of its parts.
    pub fn into_partial(self) -> Self {
        Self { outcome: Outcome::Partial, ..self }
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::NoHit)
    }
}
