//! GitHub, as small typed resources above one transport.
//!
//! Seeing a repository takes a [`Repository`], and reading its code a [`Readable`]. Only GitHub's word to the asking
//! identity gives out either, so what is cached for everybody can be reached by nobody whom GitHub would refuse.

mod archive;
mod blobs;
mod commits;
mod last_seen;
mod link;
mod linked;
mod listings;
mod nearest;
mod probe;
mod proofs;
pub mod pull;
mod repos;
mod repository;
mod search;
mod thread;
mod thread_feed;
mod threads;
mod transport;
mod trees;

pub use blobs::{Blob, BlobName, Wanted, blob_id, blob_sha};
pub use commits::{Behind, Between, Blamed, Commit, Depth, Opening, PathHistory};
pub use link::{Link, RepoName, Site, Target, unquoted};
pub use linked::Linked;
pub use listings::{ANY_OWNER, Features, Listed};
pub use proofs::{Content, Inspection, Proof, Proofs, REPOS_A_CALL};
pub use repository::{Readable, Repository, Revision};
pub use search::{CodeHit, Found, RepoHit, Scope, Search};
pub use thread::{Post, Thread, ThreadKind, ThreadName, ThreadState};
pub use thread_feed::{Glance, Order, Page, Updated, WholeThread};
pub use trees::TreeEntry;

use crate::config::{Settings, SettingsError};
use crate::runtime::gate::Wait;
use crate::runtime::{Cpu, RequestContext};
use crate::upstream::{Allowance, Upstream};

pub struct GitHub {
    pub site: Site,
    pub repos: repos::Repos,
    pub listings: listings::Listings,
    pub inspector: proofs::Inspector,
    pub trees: trees::Trees,
    pub blobs: blobs::Blobs,
    pub commits: commits::Commits,
    pub archives: archive::Archives,
    pub threads: threads::Threads,
    pub thread_feed: thread_feed::ThreadFeed,
    pub pulls: pull::Pulls,
    pub search: search::Searches,
    pub links: linked::Links,
    pub probe: probe::Probe,
    transport: transport::Transport,
}

impl GitHub {
    pub fn new(settings: &Settings, upstream: &Upstream, cpu: &Cpu) -> Result<Self, SettingsError> {
        let transport = transport::Transport::new(&settings.github, upstream, cpu)?;
        let repos = repos::Repos::new(&transport, settings);
        let threads = threads::Threads::new(&transport, &repos);
        Ok(Self {
            site: Site::of(&settings.github.api_url),
            listings: listings::Listings::new(&transport),
            inspector: proofs::Inspector::new(&transport),
            trees: trees::Trees::new(&transport),
            blobs: blobs::Blobs::new(&transport, settings, upstream),
            commits: commits::Commits::new(&transport, &repos),
            archives: archive::Archives::new(&transport, settings, upstream),
            thread_feed: thread_feed::ThreadFeed::new(&transport),
            pulls: pull::Pulls::new(&transport, &repos, &threads),
            search: search::Searches::new(&transport, &repos, &threads),
            links: linked::Links::new(&transport, &repos, &threads),
            probe: probe::Probe::new(&transport),
            repos,
            threads,
            transport,
        })
    }

    /// Calls from now on use the token, or the App's key, of these settings.
    pub fn renew_credential(&self, settings: &Settings) -> Result<(), SettingsError> {
        self.transport.renew_credential(&settings.github)
    }

    pub fn expected_wait(&self, cx: &RequestContext) -> Wait {
        self.transport.expected_wait(cx)
    }

    /// A digest that names whom GitHub sees.
    pub fn identity(&self, cx: &RequestContext) -> String {
        self.transport.identity(cx)
    }

    /// Of each quota, for the caller's key.
    pub fn allowances(&self, cx: &RequestContext) -> [Allowance; 4] {
        self.transport.allowances(cx)
    }

    /// What GitHub has said so far of this repository, or of any, is checked before it is believed again.
    pub fn doubt(&self, repo: Option<&str>) {
        self.transport.doubt(repo);
    }

    pub fn has_token(&self, cx: &RequestContext) -> bool {
        self.transport.has_token(cx)
    }

    /// Picks how much to ask for. Without a token there are only sixty calls an hour.
    pub fn by_quota<T>(&self, cx: &RequestContext, with_token: T, without: T) -> T {
        self.transport.by_quota(cx, with_token, without)
    }
}
