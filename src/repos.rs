//! From a repository's name to its commit and its snapshot, always behind the caller's access check.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;

use crate::caller::Caller;
use crate::config::{Settings, SettingsError};
use crate::cpu::Cpu;
use crate::error::{Error, Result};
use crate::github::{GitHub, Link, Reference, RepoName, Repository, Revision, Target};
use crate::job::Job;
use crate::outcome::Report;
use crate::snapshot::{Key, Snapshot, Snapshots};

/// How long GitHub may take when a stale answer is at hand.
const PATIENCE_WHEN_HELD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Repos {
    pub snapshots: Snapshots,
    github: GitHub,
    cpu: Cpu,
    to_warm: Vec<Reference>,
    build_time: Duration,
}

#[derive(Debug, Clone)]
pub enum Origin {
    Local(String),
    GitHub { repo: Repository, commit: String },
}

/// What a reference means now.
#[derive(Debug, Clone)]
pub struct Located {
    pub origin: Origin,
    /// The file or folder that a link named, or nothing.
    pub path: String,
    /// Set when GitHub could not confirm it.
    pub stale: Option<Report>,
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
    fn new(repo: Repository, Revision { commit, path }: Revision) -> Self {
        Self { origin: Origin::GitHub { repo, commit }, path, stale: None }
    }
}

impl Repos {
    pub fn new(settings: &Settings, github: &GitHub, snapshots: Snapshots, cpu: &Cpu) -> Result<Self, SettingsError> {
        let listed = settings.repos.iter().map(|text| Reference::parse(text, github.web_host()));
        let local = settings.local.keys().map(|name| Ok(Reference::Local(name.clone())));
        Ok(Self {
            snapshots,
            github: github.clone(),
            cpu: cpu.clone(),
            to_warm: local
                .chain(listed)
                .collect::<Result<_>>()
                .map_err(|cause| SettingsError::value("repos", cause))?,
            build_time: Duration::from_secs(settings.snapshot.timeout_secs),
        })
    }

    pub fn parse(&self, text: &str) -> Result<Reference> {
        Reference::parse(text, self.github.web_host())
    }

    /// Downloads nothing.
    pub async fn locate(&self, job: &Job, reference: &Reference) -> Result<Located> {
        let link = match reference {
            Reference::Local(name) => return self.locate_local(job, name),
            Reference::GitHub(link) => link,
        };
        let asking = match self.last_held(job, link) {
            Some(_) => job.impatient().within(PATIENCE_WHEN_HELD.min(job.remaining() / 2)),
            None => job.clone(),
        };
        let fresh = async {
            let repo = self.github.repository(&asking, &link.repo).await?;
            let revision = self.github.resolve(&asking, &repo, &link.target).await?;
            Ok(Located::new(repo, revision))
        };
        fresh.await.or_else(|error| self.stale_instead(job, link, error))
    }

    pub async fn open(&self, job: &Job, reference: &Reference) -> Result<(Located, Arc<Snapshot>)> {
        let located = self.locate(job, reference).await?;
        let located = match (self.snapshot(job, &located.origin).await, reference) {
            (Ok(snapshot), _) => return Ok((located, snapshot)),
            (Err(error), Reference::GitHub(link)) => self.stale_instead(job, link, error)?,
            (Err(error), Reference::Local(_)) => return Err(error),
        };
        self.snapshot(job, &located.origin).await.map(|snapshot| (located, snapshot))
    }

    /// Builds it if need be. An origin comes from an access check.
    pub async fn snapshot(&self, job: &Job, origin: &Origin) -> Result<Arc<Snapshot>> {
        let (repo, commit) = match origin.clone() {
            Origin::Local(name) => return self.snapshots.local(job, &name).await,
            Origin::GitHub { repo, commit } => (repo, commit),
        };
        let key = Key { repo_id: repo.id, name: repo.full_name.clone(), private: repo.private, sha: commit.clone() };
        let (github, cpu) = (self.github.clone(), self.cpu.clone());
        let download = move |build: Job| async move { github.archive(&build, &cpu, &repo, &commit).await };
        self.snapshots.commit(job, key, download).await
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

    /// The most recently used snapshots that this caller may see, each at the commit it was made from.
    pub async fn held(&self, job: &Job, count: usize) -> Vec<Origin> {
        // Asking with a caller's token about someone else's private repository would give its name away.
        let may_ask = |key: &Key| !key.private || job.caller.github_token.is_none();
        let keys =
            self.snapshots.held().into_iter().filter(|key| may_ask(key) && job.caller.may_see(&key.name, key.private));
        let checks = keys.take(count).map(|key| async move {
            let (owner, name) = key.name.split_once('/')?;
            let name = RepoName::new(owner, name)?;
            let repo = match self.github.repository(job, &name).await {
                Err(error) if error.is_outage() => {
                    self.github.last_seen_public(job, &name, &Target::DefaultBranch).map(|(repo, _)| repo)
                }
                checked => checked.ok(),
            };
            Some(Origin::GitHub { repo: repo.filter(|repo| repo.id == key.repo_id)?, commit: key.sha })
        });
        join_all(checks.collect::<Vec<_>>()).await.into_iter().flatten().collect()
    }

    /// Indexes the local folders and the `repos` of the settings, one at a time so that callers' builds get a turn.
    pub async fn warm(self) {
        for reference in &self.to_warm {
            match self.open(&Job::new(Caller::operator(), self.build_time), reference).await {
                Ok((located, _)) => tracing::info!(repo = located.origin.name(), "warmed"),
                Err(error) => tracing::warn!(%error, "could not warm a repository"),
            }
        }
    }

    fn locate_local(&self, job: &Job, name: &str) -> Result<Located> {
        let visible = self.local(&job.caller);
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

    fn last_held(&self, job: &Job, link: &Link) -> Option<Located> {
        let (repo, revisions) = self.github.last_seen_public(job, &link.repo, &link.target)?;
        let held = revisions.into_iter().find(|revision| self.snapshots.is_held(repo.id, &revision.commit))?;
        Some(Located::new(repo, held))
    }

    fn stale_instead(&self, job: &Job, link: &Link, error: Error) -> Result<Located> {
        let Some(held) = self.last_held(job, link).filter(|_| error.is_outage()) else { return Err(error) };
        let detail = format!("{} was read at the last commit seen, because {error}", link.repo);
        Ok(Located { stale: Some(Report::partial("stale", detail)), ..held })
    }
}
