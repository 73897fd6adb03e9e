//! What a request calls a repository: a local folder, something on GitHub, or a pattern for many.

use globset::{Glob, GlobSet};

use crate::github::{Link, Site, Target, unquoted};
use crate::report::{Error, Result};

const MAX_GLOB_BYTES: usize = 512;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Reference {
    Local(String),
    GitHub(Link),
    Pattern(RepoPattern),
}

/// A glob over one owner's repositories, such as `acme/api-*`. Both parts are in lower case.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RepoPattern {
    pub owner: String,
    glob: String,
}

impl Reference {
    pub fn parse(text: &str, site: &Site) -> Result<Self> {
        let text = unquoted(text);
        if let Some((_, name)) = text.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("local")) {
            return Ok(Self::Local(name.trim().into()));
        }
        if let Some(pattern) = RepoPattern::parse(text, site)? {
            return Ok(Self::Pattern(pattern));
        }
        match site.parse(text)? {
            Link { repo, target: Target::OtherPage } => Err(Error::invalid(format!(
                "`{text}` does not say which commit it means; write {repo} for the default branch, or {repo}@REF"
            ))),
            link => Ok(Self::GitHub(link)),
        }
    }

    pub fn pattern(&self) -> Option<&RepoPattern> {
        if let Self::Pattern(pattern) = self { Some(pattern) } else { None }
    }

    /// Without a ref, a path or a login. `None` for text that no folder could be called.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::Local(name) => {
                (name.len() <= 255 && !name.contains(char::is_whitespace)).then(|| format!("local:{name}"))
            }
            Self::Pattern(pattern) => Some(pattern.to_string()),
            Self::GitHub(link) => Some(link.repo.to_string()),
        }
    }

    /// For a job that is about one repository.
    pub fn single(self) -> Result<Self> {
        if let Self::Pattern(pattern) = &self { Err(pattern.refused()) } else { Ok(self) }
    }
}

impl RepoPattern {
    /// `None` if it is no pattern.
    fn parse(text: &str, site: &Site) -> Result<Option<Self>> {
        let Some((start, glob)) = text.trim_end_matches('/').rsplit_once('/') else { return Ok(None) };
        let is_query = glob.contains('=') || (glob.contains('?') && start.contains('/'));
        if is_query || !glob.contains(['*', '[', '{', '?']) {
            return Ok(None);
        }
        let fault =
            |cause: &str| Error::invalid(format!("`{text}` is not a pattern such as acme/* or acme/api-*: {cause}"));
        let owner = match site.parse(&format!("{start}/any")) {
            Ok(Link { repo, target: Target::DefaultBranch }) if repo.as_str().ends_with("/any") => {
                repo.as_str().replace("/any", "")
            }
            Err(_) if start.contains(['*', '[', '{', '?']) => return Err(fault("it needs one owner, written out")),
            // A file's name may have such characters too.
            _ => return Ok(None),
        };
        if glob.contains(['@', '#']) {
            return Err(fault("it takes no ref"));
        }
        if glob.len() > MAX_GLOB_BYTES {
            return Err(fault(&format!("it is over {MAX_GLOB_BYTES} bytes")));
        }
        let glob = glob.to_lowercase();
        Glob::new(&glob).map_err(|cause| fault(&cause.kind().to_string()))?;
        Ok(Some(Self { owner, glob }))
    }

    pub fn is_whole_owner(&self) -> bool {
        self.glob == "*"
    }

    /// For names in lower case, without their owner. A caller chooses what it costs, so it belongs on the `cpu` gate.
    pub(super) fn matcher(&self) -> Result<GlobSet> {
        let matcher = Glob::new(&self.glob).and_then(|glob| GlobSet::new([glob]));
        matcher.map_err(|cause| Error::invalid(format!("`{self}` cannot be matched: {}", cause.kind())))
    }

    pub fn refused(&self) -> Error {
        Error::invalid(format!("`{self}` is a pattern, and this needs one repository, as owner/name"))
    }
}

impl std::fmt::Display for RepoPattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.owner, self.glob)
    }
}
