//! The one error type: a stable code for programs, and a sentence that tells a person what to do.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::EnumIter;

use crate::text::{FilterError, Masked};

/// Above any sentence of Sluice's own, so only what one quotes can pass it.
const MAX_DETAIL_BYTES: usize = 2000;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why something could not be done. Serialised, it is a problem's `code` and an outcome's `reason`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumIter)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The request is malformed, or a value is outside its limits.
    InvalidRequest,
    /// The API key or the caller's GitHub token is missing or wrong.
    Unauthorized,
    /// The origin, the host or the caller's GitHub token is not allowed to do this.
    Forbidden,
    /// It does not exist, or the caller may not know that it does.
    NotFound,
    /// The route does not take this method.
    MethodNotAllowed,
    /// The caller took too long to send the request.
    RequestTimeout,
    /// A cursor belongs to a commit that is no longer the one asked about.
    Conflict,
    /// The input is over a stated limit.
    TooLarge,
    /// A quota is spent, or an outside service asked for a pause.
    RateLimited,
    /// A fault in Sluice or on its machine.
    Internal,
    /// A setting that this job needs is missing.
    NotConfigured,
    /// An outside service failed, or sent something unreadable.
    UpstreamError,
    /// GitHub no longer offers this search.
    Retired,
    /// An outside service refused Sluice's own credentials.
    PermissionDenied,
    /// The model declined to answer.
    ModelRefused,
    /// The model's reply ended early, at its token limit.
    ModelCutOff,
    /// The model's output did not match the schema, even after a repair.
    ModelOutputInvalid,
    /// The model's stream ended before the reply did.
    ModelStreamBroken,
    /// The provider's account has no credit left.
    AccountExhausted,
    /// A queue is full.
    Overloaded,
    /// The repository is still being indexed.
    Indexing,
    /// The process is shutting down.
    Draining,
    /// The disk that holds the cache has no room.
    DiskFull,
    /// OpenSearch, which holds the index of the watched repositories, cannot be used.
    IndexUnavailable,
    /// The deadline passed first.
    DeadlineExceeded,
    /// The job has used its `max_total_tokens`.
    BudgetSpent,
}

/// A failure. It is cheap to clone, because merged calls hand one failure to many callers.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub code: Code,
    /// What happened and what to try. It never holds a secret.
    pub detail: String,
    /// When trying again may help.
    pub retry_after: Option<Duration>,
    /// What was not found is a commit, in a repository that has none.
    pub(crate) is_empty: bool,
}

impl Error {
    /// An error of any kind.
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: fit_to_show(detail.into()), retry_after: None, is_empty: false }
    }

    pub(crate) fn invalid(detail: impl Into<String>) -> Self {
        Self::new(Code::InvalidRequest, detail)
    }

    pub(crate) fn not_found(detail: impl Into<String>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    /// It exists, but has nothing to read.
    pub(crate) fn empty_repository(name: &str) -> Self {
        Self { is_empty: true, ..Self::not_found(format!("{name} has no commits yet")) }
    }

    pub(crate) fn upstream(detail: impl Into<String>) -> Self {
        Self::new(Code::UpstreamError, detail)
    }

    /// A refusal must be cheap, so `detail` is not masked, and may hold only Sluice's own words.
    pub(crate) fn overloaded(detail: String) -> Self {
        Self { code: Code::Overloaded, detail, retry_after: Some(Duration::from_secs(1)), is_empty: false }
    }

    pub(crate) fn deadline(waiting_for: &str) -> Self {
        let detail = format!("the deadline passed while waiting for {waiting_for}; try again, or raise `deadline_ms`");
        Self::new(Code::DeadlineExceeded, detail)
    }

    /// The cause goes to the log alone, because it can name this machine's files.
    pub(crate) fn internal(doing: &str, cause: impl Display) -> Self {
        tracing::error!(%cause, "could not {doing}");
        Self::new(Code::Internal, format!("could not {doing}; the service's log has the cause"))
    }

    /// For a write under `cache.dir` that failed.
    pub(crate) fn unwritable(what: &str, cause: std::io::Error) -> Self {
        use std::io::ErrorKind::*;
        if !matches!(cause.kind(), StorageFull | QuotaExceeded | FileTooLarge) {
            return Self::internal(&format!("write {what} under `cache.dir`"), cause);
        }
        tracing::warn!(%cause, "the disk has no room for {what}");
        Self::new(Code::DiskFull, format!("the disk that holds `cache.dir` has no room for {what}"))
    }

    pub(crate) fn retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// Rounded up, so that a caller who obeys it is never early.
    pub(crate) fn retry_after_secs(&self) -> Option<u64> {
        self.retry_after.map(|wait| (wait.as_secs_f64().ceil() as u64).max(1))
    }

    /// Whether another identity might have fared better.
    pub(crate) fn is_about_the_asker(&self) -> bool {
        use Code::*;
        matches!(self.code, RateLimited | Unauthorized | Forbidden | PermissionDenied | NotFound | Overloaded)
    }

    /// Whether something could not be asked just now, as opposed to having said no.
    pub(crate) fn is_outage(&self) -> bool {
        matches!(
            self.code,
            Code::RateLimited
                | Code::UpstreamError
                | Code::Overloaded
                | Code::DeadlineExceeded
                | Code::IndexUnavailable
        )
    }
}

impl From<FilterError> for Error {
    fn from(error: FilterError) -> Self {
        Self::invalid(error.to_string())
    }
}

/// A detail can quote the caller or an outside service. The first cut bounds the work, and is far from what is kept,
/// because half a credential does not look like one.
pub(super) fn fit_to_show(detail: String) -> String {
    shortened(Masked::new(shortened(detail, 16 * MAX_DETAIL_BYTES)).into(), MAX_DETAIL_BYTES)
}

/// A sentence says what is wrong at its start and what to try at its end, so the middle goes.
fn shortened(detail: String, max_bytes: usize) -> String {
    if detail.len() <= max_bytes {
        return detail;
    }
    let [start, end] = [max_bytes / 4, detail.len() - max_bytes / 4].map(|at| detail.floor_char_boundary(at));
    format!("{}…{}", &detail[..start], &detail[end..])
}

/// `what` reads as the subject of a sentence, such as "`top_n`" or "the number of `repos`".
pub fn within<T: PartialOrd + Display>(what: &str, value: T, range: RangeInclusive<T>) -> Result<T> {
    if range.contains(&value) {
        return Ok(value);
    }
    Err(Error::invalid(format!("{what} must be from {} to {}, not {value}", range.start(), range.end())))
}

impl Display for Code {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detail_is_masked_wherever_it_is_cut() {
        for padding in [0, 480, 100_000] {
            let (padding, token) = (" ".repeat(padding), format!("ghp_{}", "a1B2".repeat(9)));
            let Error { detail, .. } = Error::invalid(format!("{padding}{token}{:3000}{token}{padding}", ""));
            assert!(!detail.contains("a1B2") && detail.len() <= MAX_DETAIL_BYTES, "{detail}");
        }
    }
}
