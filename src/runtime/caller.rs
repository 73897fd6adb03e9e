//! Who is asking, and which repositories they may see.

use std::sync::Arc;

use crate::config::{ApiKey, RepoGlobs, Secret};

#[derive(Clone)]
pub struct Caller {
    pub grant: Arc<Grant>,
    /// With one, GitHub is asked as this identity instead of the service's.
    pub github_token: Option<Secret>,
}

/// What the operator allows a caller.
pub struct Grant {
    /// The name of the API key. Shares and usage metrics go by it.
    pub name: String,
    /// The most this caller may take of each gate, buffer and quota, from 0 to 1.
    pub share: f64,
    kind: Kind,
    /// What this list says of a repository is final.
    own: RepoGlobs,
    /// `auth.allowed_repos`, for a caller who sees public repositories too.
    shared: Option<RepoGlobs>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Operator,
    Background,
    /// With no key, on the service's own machine.
    Neighbour,
    /// With no key, from anywhere.
    Stranger,
    Key,
}

/// A share of `whole`, rounded down, and one at least.
pub fn part(whole: usize, share: f64) -> usize {
    // In floating point, 0.29 of 100 is just under 29.
    ((whole as f64 * share + 1e-6) as usize).max(1)
}

impl Grant {
    /// For the person who runs the process: the command line, and MCP on standard input.
    pub fn operator() -> Self {
        Self::keyless(Kind::Operator, &RepoGlobs::default())
    }

    /// For work that the service does by itself. Grants of one name draw on one account, each up to its own share.
    pub fn background(name: &str, share: f64) -> Self {
        Self { name: name.into(), share, ..Self::keyless(Kind::Background, &RepoGlobs::default()) }
    }

    pub fn is_background(&self) -> bool {
        self.kind == Kind::Background
    }

    /// For a service on loopback that has no keys. A proxy can make anybody look like this, so it is no operator.
    pub fn loopback(allowed: &RepoGlobs) -> Self {
        Self::keyless(Kind::Neighbour, allowed)
    }

    /// For anybody who can reach an open service.
    pub fn open(allowed: &RepoGlobs) -> Self {
        Self::keyless(Kind::Stranger, allowed)
    }

    pub fn for_key(key: &ApiKey, allowed: &RepoGlobs) -> Self {
        let shared = (key.public || key.repos.includes_nothing()).then(|| allowed.clone());
        Self { name: key.name.clone(), share: key.share, kind: Kind::Key, own: key.repos.clone(), shared }
    }

    fn keyless(kind: Kind, allowed: &RepoGlobs) -> Self {
        Self { name: "anonymous".into(), share: 1.0, kind, own: RepoGlobs::default(), shared: Some(allowed.clone()) }
    }

    /// `decide` is given what `auth.allowed_repos` says, if it applies to this caller.
    fn allows(&self, repo: &str, decide: impl FnOnce(Option<bool>) -> bool) -> bool {
        let by_shared = || self.shared.as_ref().is_some_and(|shared| decide(shared.allows(repo)));
        matches!(self.kind, Kind::Operator | Kind::Background) || self.own.allows(repo).unwrap_or_else(by_shared)
    }
}

impl Caller {
    pub fn operator() -> Self {
        Self { grant: Arc::new(Grant::operator()), github_token: None }
    }

    /// What a cache key holds when its entry is for this caller alone.
    pub fn identity(&self) -> [&str; 2] {
        [&self.grant.name, self.github_token.as_ref().map_or("", Secret::expose)]
    }

    /// Whether to show `owner/name`, given that GitHub showed it to this caller's identity.
    pub fn may_see(&self, repo: &str, private: bool) -> bool {
        self.grant.allows(repo, |listed| self.github_token.is_some() || listed.unwrap_or(!private))
    }

    /// Whether any private repository on GitHub could pass [`Self::may_see`].
    pub fn may_see_any_private(&self) -> bool {
        let mut globs = [&self.grant.own].into_iter().chain(&self.grant.shared);
        matches!(self.grant.kind, Kind::Operator | Kind::Background)
            || self.github_token.is_some()
            || globs.any(|globs| globs.on_github().next().is_some())
    }

    pub fn may_see_local(&self, name: &str) -> bool {
        self.grant.allows(&format!("local:{name}"), |listed| listed.unwrap_or(self.grant.kind == Kind::Neighbour))
    }

    /// The globs of a caller who may see nothing else, not even public repositories.
    pub fn confined_to(&self) -> Option<&RepoGlobs> {
        self.grant.shared.is_none().then_some(&self.grant.own)
    }

    /// Ends every 404 of a repository, whether or not it exists.
    pub fn access_advice(&self) -> &'static str {
        match self.grant.kind {
            Kind::Operator | Kind::Background | Kind::Key => "",
            Kind::Neighbour | Kind::Stranger => {
                ". Without a key, a private repository needs your own `X-GitHub-Token` or a place in `auth.allowed_repos`"
            }
        }
    }
}
