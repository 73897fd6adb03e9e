//! How a job, or one part of it, went. "Nothing matched" and "could not look" are different values.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::error::fit_to_show;
use super::{Code, Error, Reason};

/// A closed set: no release adds to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    NoHit,
    Partial,
    Error,
    Skipped,
}

/// One thing that could not be seen.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    /// A stable word. New ones may be added.
    #[schema(value_type = String)]
    pub reason: Reason,
    pub detail: String,
    /// The repository that it is in, if it is in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repo: Option<String>,
    /// When asking again may close it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_secs: Option<u64>,
}

/// An outcome with its explanation. Replies flatten it into themselves.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub outcome: Outcome,
    /// A stable word, present with `partial`, `error` and `skipped`. New ones may be added.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub reason: Option<Reason>,
    /// The reason as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// When asking again may bring the rest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_after_secs: Option<u64>,
    /// Everything that was missed. `reason` is that of the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
}

impl Gap {
    pub fn new(reason: impl Into<Reason>, detail: impl Into<String>) -> Self {
        Self { reason: reason.into(), detail: fit_to_show(detail.into()), repo: None, retry_after_secs: None }
    }

    pub fn reworded(self, detail: impl Into<String>) -> Self {
        Self { detail: fit_to_show(detail.into()), ..self }
    }

    pub fn in_repo(self, repo: impl ToString) -> Self {
        Self { repo: Some(repo.to_string()), ..self }
    }
}

impl From<&Error> for Gap {
    fn from(error: &Error) -> Self {
        let reason = if error.is_empty { Reason::Empty } else { error.code.into() };
        Self { retry_after_secs: error.retry_after_secs(), ..Self::new(reason, &error.detail) }
    }
}

/// For people.
impl std::fmt::Display for Gap {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.detail)?;
        self.retry_after_secs.map_or(Ok(()), |secs| write!(formatter, " (retry in {secs} s)"))
    }
}

impl Report {
    pub const OK: Self = Self::bare(Outcome::Ok, None);
    pub const NO_HIT: Self = Self::bare(Outcome::NoHit, None);

    /// With no sentence, for where the word says it all and tokens count.
    pub const fn bare(outcome: Outcome, reason: Option<Reason>) -> Self {
        Self { outcome, reason, detail: None, retry_after_secs: None, gaps: Vec::new() }
    }

    /// For a search that saw everything it meant to.
    pub fn found(anything: bool) -> Self {
        if anything { Self::OK } else { Self::NO_HIT }
    }

    /// Adds gaps, each once. The first makes a complete report `partial`, and gives it its reason.
    pub fn with(mut self, gaps: impl IntoIterator<Item = Gap>) -> Self {
        for gap in gaps {
            if self.is_complete() {
                (self.outcome, self.reason) = (Outcome::Partial, Some(gap.reason));
                (self.detail, self.retry_after_secs) = (Some(gap.detail.clone()), gap.retry_after_secs);
            }
            if !self.gaps.contains(&gap) {
                self.gaps.push(gap);
            }
        }
        self
    }

    pub fn partial(reason: impl Into<Reason>, detail: impl Into<String>) -> Self {
        Self::OK.with([Gap::new(reason, detail)])
    }

    pub fn skipped(reason: impl Into<Reason>, detail: impl Into<String>) -> Self {
        Self { outcome: Outcome::Skipped, ..Self::partial(reason, detail) }
    }

    pub fn failed(error: &Error) -> Self {
        let not_tried = matches!(error.code, Code::Indexing | Code::NotConfigured);
        Self { outcome: if not_tried { Outcome::Skipped } else { Outcome::Error }, ..Self::despite(error) }
    }

    /// For something that answered, though `error` kept a part from it.
    pub fn despite(error: &Error) -> Self {
        Self::OK.with([error.into()])
    }

    /// The report of a whole, when this is the report of one of its parts.
    pub fn into_partial(self) -> Self {
        Self { outcome: Outcome::Partial, ..self }
    }

    /// For one of many items, such as a file, whose one gap its `reason` and `detail` already tell.
    pub fn brief(self) -> Self {
        Self { gaps: Vec::new(), ..self }
    }

    /// All that it has to tell a person: each gap, or else its `detail`.
    pub fn sentences(&self) -> Vec<String> {
        let Some(first) = self.gaps.first() else { return self.detail.iter().cloned().collect() };
        let first = Gap { detail: self.detail.clone().unwrap_or_else(|| first.detail.clone()), ..first.clone() };
        [&first].into_iter().chain(&self.gaps[1..]).map(Gap::to_string).collect()
    }

    pub fn is_complete(&self) -> bool {
        matches!(self.outcome, Outcome::Ok | Outcome::NoHit)
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gaps_add_up_and_the_first_leads() {
        let [stale, cut] = [Gap::new(Reason::Stale, "old").in_repo("acme/shop"), Gap::new(Code::TooLarge, "big")];
        let report = Report::NO_HIT.with([stale.clone(), cut]).with([stale]);
        let gaps = serde_json::json!([{"reason": "stale", "detail": "old", "repo": "acme/shop"},
                                      {"reason": "too_large", "detail": "big"}]);
        let expected = serde_json::json!({"outcome": "partial", "reason": "stale", "detail": "old", "gaps": gaps});
        assert_eq!(serde_json::json!(report), expected);
        assert_eq!(Report::NO_HIT.with([]), Report::NO_HIT);
    }
}
