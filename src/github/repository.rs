//! A repository, and the proof that its code may be read.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// GitHub shows these as a page, a table or a picture, which has no lines to jump to unless the link says `plain`.
#[rustfmt::skip]
const RENDERED: &[&str] = &[
    "md", "markdown", "mdown", "mkd", "mkdn", "mdx", "rmd", "qmd", "rst", "rest", "adoc", "asciidoc", "asc", "org",
    "textile", "rdoc", "pod", "creole", "mediawiki", "wiki", "csv", "tsv", "svg", "geojson", "topojson", "mermaid", "mmd",
];

/// A repository that GitHub has shown to the asking identity. That is no right to anything in it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub id: u64,
    pub full_name: String,
    pub private: bool,
    pub html_url: String,
}

/// A repository whose code GitHub lets the asking identity read. Snapshots, trees and blobs are cached for everybody,
/// and take one of these.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Readable(Repository);

/// Where a link points.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revision {
    pub repo: Readable,
    pub commit: String,
    /// Empty for the root.
    pub path: String,
}

/// Only what is public may go to Redis, unless `cache.share_private` is set.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Public,
    Private,
}

/// A repository as GraphQL names its fields.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryNode {
    database_id: u64,
    name_with_owner: String,
    is_private: bool,
    url: String,
}

/// The repository that GraphQL says a thread is in.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Home {
    pub name_with_owner: String,
    pub is_private: bool,
}

impl Repository {
    pub fn owner(&self) -> &str {
        self.full_name.split('/').next().unwrap_or_default()
    }

    pub(super) fn visibility(&self) -> Visibility {
        Visibility::of(self.private)
    }

    /// A permanent link to a file, or to some of its lines.
    pub fn file_url(&self, commit: &str, path: &str, lines: Option<(u32, u32)>) -> String {
        let is_rendered = path.rsplit_once('.').is_some_and(|(_, ending)| RENDERED.contains(&&*ending.to_lowercase()));
        let anchor = match lines {
            Some((first, last)) => format!("{}#L{first}-L{last}", if is_rendered { "?plain=1" } else { "" }),
            None => String::new(),
        };
        format!("{}/blob/{commit}/{}{anchor}", self.html_url, utf8_percent_encode(path, IN_PATH))
    }
}

impl Readable {
    /// For a repository that is public, or one of whose commits GitHub has just shown to the asking identity.
    pub(super) fn proved(repo: Repository) -> Self {
        Self(repo)
    }

    /// For the table of watched repositories, which gives one to a caller only with its [`Proofs`](super::Proofs).
    pub fn watched(repo: Repository) -> Self {
        Self(repo)
    }
}

impl std::ops::Deref for Readable {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.0
    }
}

impl Visibility {
    pub fn of(private: bool) -> Self {
        if private { Self::Private } else { Self::Public }
    }

    /// A whole is private if any part is.
    pub fn of_all(parts: impl IntoIterator<Item = Self>) -> Self {
        parts.into_iter().max().unwrap_or(Self::Public)
    }
}

impl RepositoryNode {
    pub const FIELDS: &str = "databaseId nameWithOwner isPrivate url";

    pub fn visibility(&self) -> Visibility {
        Visibility::of(self.is_private)
    }
}

impl From<RepositoryNode> for Repository {
    fn from(node: RepositoryNode) -> Self {
        Self { id: node.database_id, full_name: node.name_with_owner, private: node.is_private, html_url: node.url }
    }
}
