//! What patterns mean to one request: the watched repositories that its caller may see, and their files in the index.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Services;
use crate::catalog::{Origin, RepoPattern, WatchedRepo};
use crate::github::Content;
use crate::index::{Files, Found};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::snapshot::Unsearched;
use crate::text::Filter;

/// More repositories than this with something missing are only counted.
const MAX_GAPS: usize = 10;

/// How much of what the patterns cover was searched.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    /// The watched repositories that they match, and that the caller may see.
    pub repos: usize,
    /// If it is less than `repos`, the outcome is `partial`.
    pub searched: usize,
}

/// Clones share everything.
#[derive(Clone)]
pub struct Company {
    pub files: Files,
    /// In the order of their names, which is that of `files`.
    pub repos: Arc<[Arc<WatchedRepo>]>,
    pub coverage: Coverage,
    gaps: Arc<[Gap]>,
}

impl Company {
    /// `named` are the ids of those that the request searches by name, perhaps at another commit. They are only counted.
    pub async fn open(
        services: &Services,
        cx: &RequestContext,
        patterns: &[&RepoPattern],
        named: &[u64],
    ) -> Result<Self> {
        let (mut repos, mut unindexed, mut gaps) = (Vec::new(), HashSet::new(), Vec::new());
        for pattern in patterns {
            let covered = services.catalog.watched.covered(cx, pattern, Content::Code).await?;
            repos.extend(covered.repos);
            unindexed.extend(covered.unindexed.iter().map(|repo| repo.id));
            gaps.extend(covered.gaps);
        }
        if patterns.len() > 1 {
            repos.sort_by_cached_key(|repo| repo.full_name.to_lowercase());
            repos.dedup_by_key(|repo| repo.id);
        }
        let indexed = repos.len();
        repos.retain(|repo| !named.contains(&repo.id));
        let files = services.index.files(cx, repos.iter().map(|repo| repo.id)).await?;
        let lost = (0..repos.len()).filter(|repo| files.commit(*repo).is_none()).count();
        if lost > 0 {
            gaps.push(Gap::new(Code::Indexing, format!("{lost} of the repositories are being indexed again")));
        }
        let coverage = Coverage { repos: indexed + unindexed.len(), searched: indexed - lost };
        if let Some(gap) = gaps.iter().find(|gap| coverage.searched == 0 && gap.reason == Code::Indexing.into()) {
            return Err(Error::new(Code::Indexing, &gap.detail));
        }
        Ok(Self { files, repos: repos.into(), coverage, gaps: gaps.into() })
    }

    pub fn origin(&self, file: Found) -> Origin {
        let repo = file.collection as usize;
        Origin::GitHub { repo: self.repos[repo].readable(), commit: self.files.commit(repo).unwrap_or_default().into() }
    }

    pub fn path(&self, file: Found) -> &str {
        &self.files.entry(file).key
    }

    /// What a search for `words` has missed. Call it after the search, on the `cpu` gate.
    pub fn unsearched(&self, filter: &Filter, words: &str) -> Unsearched {
        let (mut unread, mut short) = (Vec::new(), Vec::new());
        for (place, repo) in self.repos.iter().enumerate() {
            let (name, Some(note)) = (&repo.full_name, self.files.note(place)) else { continue };
            let allowed = note.unread.into_iter().filter(|(_, path)| filter.allows(path));
            unread.extend(allowed.map(|(kind, path)| (kind, InRepo(name, path))));
            short.extend(note.shortfall.map(|why| (name, why)));
        }
        let mut gaps = [&self.files.gaps()[..], &self.gaps].concat();
        for (name, why) in short.iter().take(MAX_GAPS) {
            gaps.push(Gap::new(Reason::Incomplete, format!("{name}: {why}")).in_repo(name));
        }
        if short.len() > MAX_GAPS {
            gaps.push(Gap::new(
                Reason::Incomplete,
                format!("{} more could not be fetched whole", short.len() - MAX_GAPS),
            ));
        }
        let of_files = Unsearched::among(&unread, words);
        Unsearched { gaps: [gaps, of_files.gaps].concat(), minor: of_files.minor }
    }

    /// A sentence for `detail`, if `filter` leaves no text to search. It belongs on the `cpu` gate.
    pub fn unmatched(&self, filter: &Filter) -> Option<String> {
        let is_unmatched = !filter.allows_all() && !self.files.all().any(|file| filter.allows(self.path(file)));
        let fields = if filter.languages().is_empty() { "`paths`" } else { "`paths` and `languages`" };
        is_unmatched.then(|| format!("no text file of the repositories that were searched matches {fields}"))
    }
}

struct InRepo<'a>(&'a str, &'a str);

impl std::fmt::Display for InRepo<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.0, self.1)
    }
}
