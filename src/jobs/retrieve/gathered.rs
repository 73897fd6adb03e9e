//! What one place brought, and how the results of several become one.

use super::meaning::Opened;
use super::web::FileHit;
use super::{Context, Searched, SourceReport};
use crate::jobs::company::Coverage;
use crate::report::{Code, Error, Gap, Report, Result};
use crate::snapshot::Unsearched;

#[derive(Default)]
pub struct Gathered {
    pub contexts: Vec<Context>,
    /// Everything that could not be seen.
    pub gaps: Vec<Gap>,
    /// See [`Unsearched::minor`].
    pub minor_gaps: Vec<Gap>,
    pub snapshots: Vec<Searched>,
    /// The snapshots to search by meaning too.
    pub opened: Vec<Opened>,
    /// The files that the web named, which are yet to be fetched.
    pub linked: Vec<FileHit>,
    /// Set if patterns were searched.
    pub coverage: Option<Coverage>,
    /// For each snapshot in which the filters match no file, a sentence that says so.
    pub unmatched: Vec<String>,
    /// See [`SourceReport::projects`].
    pub projects: Vec<String>,
    /// What GitHub was asked.
    pub searches: Vec<String>,
    /// Set when it could look nowhere: the failure that best tells the caller what to do.
    pub failure: Option<Error>,
}

impl Gathered {
    /// A missing repository or a bad token fails the whole request, however the other places fare.
    pub fn unless_fatal(result: Result<Self>) -> Result<Self> {
        match result {
            Err(error) if !matches!(error.code, Code::NotFound | Code::Unauthorized) => Ok(Self::failed(error)),
            result => result,
        }
    }

    /// The same for one of several named repositories, whose failure names it. That one is empty stops no other.
    pub fn of_repo(repo: &str, result: Result<Self>) -> Result<Self> {
        let mut gathered = match result {
            Err(error) if error.is_empty => Self::failed(error),
            result => Self::unless_fatal(result)?,
        };
        if gathered.failure.is_some() {
            gathered.gaps = gathered.gaps.into_iter().map(|gap| naming(repo, gap)).collect();
        }
        Ok(gathered)
    }

    pub fn failed(error: Error) -> Self {
        Self { gaps: vec![Gap::from(&error)], failure: Some(error), ..Self::default() }
    }

    /// Keeps whatever worked, and every gap.
    pub fn combine(parts: Vec<Self>) -> Self {
        let mut all = Self { failure: best_failure(&parts).cloned(), ..Self::default() };
        for part in parts {
            all.contexts.extend(part.contexts);
            all.gaps.extend(part.gaps);
            all.minor_gaps.extend(part.minor_gaps);
            all.snapshots.extend(part.snapshots);
            all.opened.extend(part.opened);
            all.linked.extend(part.linked);
            all.coverage = all.coverage.or(part.coverage);
            all.unmatched.extend(part.unmatched);
            all.projects.extend(part.projects);
            all.searches.extend(part.searches);
        }
        all
    }

    pub fn report(&self, explain: bool) -> SourceReport {
        let unsearched = Unsearched { gaps: self.gaps.clone(), minor: self.minor_gaps.clone() };
        let mut report = unsearched.add_to(Report::found(!self.contexts.is_empty()));
        if let Some(error) = &self.failure {
            report.outcome = Report::failed(error).outcome;
        }
        let searches = if explain { self.searches.clone() } else { Vec::new() };
        SourceReport {
            report,
            coverage: self.coverage,
            snapshots: self.snapshots.clone(),
            projects: self.projects.clone(),
            searches,
        }
    }
}

/// A gap's sentence is often shown alone, so it names its repository too.
pub fn naming(repo: &str, gap: Gap) -> Gap {
    let is_named = gap.detail.trim_start_matches('`').to_lowercase().starts_with(&repo.to_lowercase());
    let detail = format!("{repo}: {}", gap.detail);
    if is_named { gap } else { gap.reworded(detail) }.in_repo(repo)
}

/// Fails if every part did, with a detail that tells of them all.
pub fn require_one(parts: &[Gathered]) -> Result<()> {
    let Some(best) = best_failure(parts) else { return Ok(()) };
    let all = Report::OK.with(parts.iter().flat_map(|part| part.gaps.clone()));
    let details: Vec<_> = all.gaps.into_iter().map(|gap| gap.detail).collect();
    Err(Error { retry_after: best.retry_after, ..Error::new(best.code, details.join("; ")) })
}

/// `None` if any part could look.
fn best_failure(parts: &[Gathered]) -> Option<&Error> {
    let failures: Option<Vec<_>> = parts.iter().map(|part| part.failure.as_ref()).collect();
    failures?.into_iter().min_by_key(|error| match error.code {
        Code::Indexing => 0,
        Code::RateLimited => 1,
        Code::NotConfigured | Code::InvalidRequest | Code::NotFound => 3,
        _ => 2,
    })
}
