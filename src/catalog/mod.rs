//! From a repository's name to its commit and its snapshot, always behind the caller's access check.

mod download;
mod earlier;
mod held;
mod reference;
mod watched;

use std::sync::Arc;
use std::time::Duration;

pub use reference::{Reference, RepoPattern};
use tokio::time::timeout;
use tracing::Instrument;
pub use watched::{Facts, Selection, State, Table, Watched, WatchedRepo};

use self::download::Download;
use self::earlier::Earlier;
use crate::config::{Settings, SettingsError};
use crate::github::{GitHub, Link, Readable, Revision};
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Caller, Cpu, Portion, RequestContext};
use crate::snapshot::{Progress, Snapshot, Snapshots};

/// How long a caller waits for GitHub when a stale answer is at hand. A shorter silence is no outage, or a short
/// deadline would be a way around the access check.
const MIN_PATIENCE: Duration = Duration::from_secs(1);
const MAX_PATIENCE: Duration = Duration::from_secs(3);
/// The check itself goes on for this long, so that a repository which has turned private is noticed.
const CHECK_TIME: Duration = Duration::from_secs(6);

#[derive(Clone)]
pub struct Catalog {
    /// Private, so that the only way to one is an [`Origin`].
    snapshots: Snapshots,
    github: Arc<GitHub>,
    cpu: Cpu,
    earlier: Earlier,
    pub watched: Watched,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Local(String),
    GitHub { repo: Readable, commit: String },
}

/// What a reference means now.
#[derive(Debug, Clone)]
pub struct Located {
    pub origin: Origin,
    /// The file or folder that a link named, or nothing.
    pub path: String,
    /// Set when GitHub could not confirm it.
    pub stale: Option<Gap>,
}

impl Origin {
    pub fn name(&self) -> String {
        match self {
            Self::Local(name) => format!("local:{name}"),
            Self::GitHub { repo, .. } => repo.full_name.clone(),
        }
    }

    pub fn commit(&self) -> Option<String> {
        match self {
            Self::Local(_) => None,
            Self::GitHub { commit, .. } => Some(commit.clone()),
        }
    }

    pub fn url(&self, path: &str, lines: Option<(u32, u32)>) -> Option<String> {
        match self {
            Self::Local(_) => None,
            Self::GitHub { repo, commit } => Some(repo.file_url(commit, path, lines)),
        }
    }
}

impl Located {
    fn new(Revision { repo, commit, path }: Revision) -> Self {
        Self { origin: Origin::GitHub { repo, commit }, path, stale: None }
    }
}

impl Catalog {
    pub fn new(
        settings: &Settings,
        github: &Arc<GitHub>,
        snapshots: Snapshots,
        cpu: &Cpu,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            snapshots,
            github: github.clone(),
            cpu: cpu.clone(),
            watched: Watched::new(settings, github, cpu)?,
            earlier: Earlier::new(settings),
        })
    }

    pub fn parse(&self, text: &str) -> Result<Reference> {
        Reference::parse(text, &self.github.site)
    }

    /// Downloads nothing.
    pub async fn locate(&self, cx: &RequestContext, reference: &Reference) -> Result<Located> {
        let link = match reference {
            Reference::Local(name) => return self.locate_local(cx, name),
            Reference::GitHub(link) => link,
            Reference::Pattern(pattern) => return Err(pattern.refused()),
        };
        if let Some(revision) = self.watched.revision(cx, link) {
            return Ok(Located::new(revision));
        }
        if self.last_held(cx, link).is_none() {
            return ask(self.github.clone(), cx.clone(), link.clone()).await;
        }
        let mut check = Box::pin(ask(self.github.clone(), cx.detached(CHECK_TIME).impatient(), link.clone()));
        let patience = Portion::FirstTry.of(cx.remaining()).clamp(MIN_PATIENCE, MAX_PATIENCE);
        let is_hasty = patience >= cx.remaining();
        let error = match timeout(patience.min(cx.remaining()), &mut check).await {
            Ok(Ok(located)) => return Ok(located),
            Ok(Err(error)) => error,
            Err(_) if is_hasty => return Err(Error::deadline("GitHub")),
            Err(_) => {
                tokio::spawn(check.in_current_span());
                Error::new(Code::DeadlineExceeded, "GitHub is slow to answer")
            }
        };
        self.stale_instead(cx, link, error)
    }

    /// Behind a push it waits for a second, and then gives the commit before as `stale`.
    pub async fn open(&self, cx: &RequestContext, reference: &Reference) -> Result<(Located, Arc<Snapshot>)> {
        self.open_at(cx, reference, self.locate(cx, reference).await?).await
    }

    /// With the snapshot only if that costs no download.
    pub async fn open_if_held(
        &self,
        cx: &RequestContext,
        reference: &Reference,
    ) -> Result<(Located, Option<Arc<Snapshot>>)> {
        let located = self.locate(cx, reference).await?;
        if !self.is_held(&located.origin) {
            return Ok((located, None));
        }
        self.open_at(cx, reference, located).await.map(|(located, snapshot)| (located, Some(snapshot)))
    }

    /// Builds it if need be.
    pub async fn snapshot(&self, cx: &RequestContext, origin: &Origin) -> Result<Arc<Snapshot>> {
        match origin.clone() {
            Origin::Local(name) => self.snapshots.local(cx, &name).await,
            Origin::GitHub { repo, commit } => self.commit(cx, self.download(repo, commit, None)).await,
        }
    }

    async fn commit(&self, cx: &RequestContext, download: Arc<Download>) -> Result<Arc<Snapshot>> {
        match self.snapshots.commit(cx, download.key(), download.clone()).await {
            // A build is shared, but the token and the quota of whoever began it are not this caller's.
            Err(error) if error.is_about_the_asker() && !download.was_used() => {
                self.snapshots.commit(cx, download.key(), download).await
            }
            built => built,
        }
    }

    fn download(&self, repo: Readable, commit: String, before: Option<String>) -> Arc<Download> {
        Arc::new(Download::new(self.github.clone(), self.cpu.clone(), repo, commit, before))
    }

    /// What is being built, oldest first.
    pub fn progress(&self) -> Vec<Progress> {
        self.snapshots.progress()
    }

    /// Whether reading it would cost no download.
    pub fn is_held(&self, origin: &Origin) -> bool {
        match origin {
            Origin::Local(_) => true,
            Origin::GitHub { repo, commit } => self.snapshots.is_held(repo.id, commit),
        }
    }

    pub fn local(&self, caller: &Caller) -> Vec<Origin> {
        let names = self.snapshots.local_names().into_iter().map(|name| name.to_string());
        names.filter(|name| caller.may_see_local(name)).map(Origin::Local).collect()
    }

    fn locate_local(&self, cx: &RequestContext, name: &str) -> Result<Located> {
        let visible = self.local(&cx.caller);
        let wanted = format!("local:{name}");
        let exact = visible.iter().find(|origin| origin.name() == wanted);
        let found = exact.or_else(|| visible.iter().find(|origin| origin.name().eq_ignore_ascii_case(&wanted)));
        let origin = found.cloned().ok_or_else(|| {
            let known = visible.iter().map(Origin::name).collect::<Vec<_>>().join(", ");
            let hint = if known.is_empty() { "folders are added with `--local NAME=PATH`" } else { "try " };
            Error::not_found(format!("{wanted} does not exist, or you may not see it; {hint}{known}"))
        })?;
        Ok(Located { origin, path: String::new(), stale: None })
    }

    fn last_held(&self, cx: &RequestContext, link: &Link) -> Option<Located> {
        let revisions = self.github.repos.last_seen_public(cx, &link.repo, &link.target);
        self.watched
            .last_seen_public(cx, link)
            .into_iter()
            .chain(revisions)
            .map(Located::new)
            .find(|located| self.is_held(&located.origin))
    }

    fn stale_instead(&self, cx: &RequestContext, link: &Link, error: Error) -> Result<Located> {
        let Some(held) = self.last_held(cx, link).filter(|_| error.is_outage()) else { return Err(error) };
        let detail = format!("{} was read at the last commit seen, because {error}", link.repo);
        Ok(Located { stale: Some(Gap::new(Reason::Stale, detail).in_repo(held.origin.name())), ..held })
    }
}

/// It owns its arguments, because it may outlive the request.
async fn ask(github: Arc<GitHub>, cx: RequestContext, link: Link) -> Result<Located> {
    let repo = github.repos.get(&cx, &link.repo).await?;
    github.repos.resolve(&cx, &repo, &link.target).await.map(Located::new)
}
