//! Reads a repository as people name it: `owner/name@ref`, a pasted link or a clone address.
//!
//! A link is only ever parsed. Nothing is fetched from its host.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::report::{Error, Result};

const MAX_BYTES: usize = 2048;
/// Each slash in a link's ref costs one call to rule out.
const MAX_REF_SEGMENTS: usize = 6;
const DIFFS: [&str; 2] = [".diff", ".patch"];
/// Pages about a repository as a whole.
const TABS: [&str; 12] = [
    "actions",
    "blob",
    "branches",
    "commits",
    "discussions",
    "issues",
    "pulls",
    "releases",
    "security",
    "tags",
    "tree",
    "wiki",
];

/// The GitHub that Sluice is set to. The same `owner/name` on another is another repository.
#[derive(Debug, Clone)]
pub struct Site {
    /// The host in links to its web pages.
    pub host: String,
    is_github_com: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Link {
    pub repo: RepoName,
    pub target: Target,
}

/// `owner/name` in lower case, as GitHub ignores case in both.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RepoName(String);

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    DefaultBranch,
    Ref(String),
    /// A ref and then a path. Refs can hold slashes, so only GitHub can say where one ends.
    RefAndPath {
        segments: Vec<String>,
        lines: Option<(u32, u32)>,
    },
    Issue(u64),
    Pull(u64),
    /// A page that may be about any commit, or none.
    OtherPage,
}

impl Site {
    /// An Enterprise API is at `/api/v3` or on `api.HOST`. Any other address is a proxy for github.com.
    pub(super) fn of(api_url: &Url) -> Self {
        let api_host = api_url.host_str().unwrap_or_default();
        let is_enterprise = api_url.path().contains("/api/v3") || api_host.starts_with("api.");
        let host = api_host.trim_start_matches("api.");
        Self { is_github_com: host == "github.com" || !is_enterprise, host: host.into() }
    }

    pub fn parse(&self, text: &str) -> Result<Link> {
        let text = unquoted(text);
        if text.len() > MAX_BYTES {
            return Err(Error::invalid(format!("a repository's name or link is over {MAX_BYTES} bytes")));
        }
        let link = match as_url(text, &self.host) {
            Some(url) => self.read_url(&url)?,
            None => from_name(text),
        };
        link.ok_or_else(|| {
            Error::invalid(format!(
                "`{text}` is not a repository: write owner/name, owner/name@ref, a GitHub link or local:NAME"
            ))
        })
    }

    /// Where the comparison starts that a link names. [`parse`](Self::parse) gives its head.
    pub fn base_of(&self, text: &str) -> Option<Target> {
        let url = as_url(unquoted(text), &self.host)?;
        let path = percent_decode_str(url.path()).decode_utf8_lossy();
        let range = path
            .trim_start_matches("/repos/")
            .trim_start_matches('/')
            .splitn(3, '/')
            .nth(2)?
            .strip_prefix("compare/")?;
        Target::ends_of(range).map_or(Some(Target::DefaultBranch), |[base, _]| Target::named(base))
    }

    fn read_url(&self, url: &Url) -> Result<Option<Link>> {
        let host = url.host_str().unwrap_or_default().to_lowercase();
        let decoded = percent_decode_str(url.path()).decode_utf8_lossy();
        let mut segments: Vec<&str> = decoded.split('/').filter(|segment| !segment.is_empty()).collect();
        match (host.trim_start_matches("www."), self.is_github_com) {
            ("raw.githubusercontent.com", true) if segments.len() > 2 => segments.insert(2, "raw"),
            ("codeload.github.com", true) if segments.len() > 3 => segments[2] = "tarball",
            ("api.github.com", true) if segments.first() == Some(&"repos") => drop(segments.remove(0)),
            ("github.com" | "ssh.github.com", true) => {}
            (ours, _) if ours == self.host => {}
            (other, _) => {
                let ours = if self.is_github_com { "GitHub" } else { &self.host };
                return Err(Error::invalid(format!("links to {other} cannot be read, only links to {ours}")));
            }
        }
        Ok(from_path(&segments, url.fragment()).map(|link| match (&link.target, pinned_ref(url)) {
            (Target::DefaultBranch, Some(name)) => Link { target: Target::of_ref(Some(name)), ..link },
            _ => link,
        }))
    }
}

impl Target {
    fn of_ref(name: Option<String>) -> Self {
        name.as_deref().and_then(Self::named).unwrap_or(Self::OtherPage)
    }

    /// A branch, a tag or a commit, or an ancestor of one.
    pub fn named(name: &str) -> Option<Self> {
        valid_ref(name).filter(|name| name.len() <= MAX_BYTES).map(|name| Self::Ref(name.into()))
    }

    /// Those of `base..head` or `base...head`.
    pub fn ends_of(range: &str) -> Option<[&str; 2]> {
        range.split_once("...").or_else(|| range.split_once("..")).map(Into::into)
    }

    /// Of an issue or a pull request.
    pub fn number(&self) -> Option<u64> {
        if let Self::Issue(number) | Self::Pull(number) = self { Some(*number) } else { None }
    }

    /// The ways to read it as a ref and a path. Git allows no branch `a/b` beside a branch `a`, so the first whose ref
    /// exists is the one.
    pub fn readings(&self) -> Vec<(String, String)> {
        let git_ref = match self {
            Self::DefaultBranch => "HEAD".into(),
            Self::Ref(name) => name.clone(),
            // `#7` and `issues/7` can be a pull request too.
            Self::Pull(number) | Self::Issue(number) => format!("refs/pull/{number}/head"),
            Self::RefAndPath { segments, .. } => {
                let shortest = if segments[0] == "refs" { segments.len().min(3) } else { 1 };
                let split = |length| (segments[..length].join("/"), segments[length..].join("/"));
                return (shortest..=segments.len().min(MAX_REF_SEGMENTS)).map(split).collect();
            }
            Self::OtherPage => return Vec::new(),
        };
        vec![(git_ref, String::new())]
    }
}

impl RepoName {
    pub fn new(owner: &str, name: &str) -> Option<Self> {
        let is_valid = |part: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
            (1..=100).contains(&part.len()) && part.chars().all(allowed) && !matches!(part, "." | "..")
        };
        let name = name.strip_suffix(".git").unwrap_or(name);
        (is_valid(owner) && is_valid(name)).then(|| Self(format!("{owner}/{name}").to_lowercase()))
    }

    pub fn parse(full_name: &str) -> Option<Self> {
        let (owner, name) = full_name.split_once('/')?;
        Self::new(owner, name)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl std::fmt::Display for RepoName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Without the marks that chat and Markdown put around a link.
pub fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['<', '>', '`', '"', '\''])
}

fn as_url(text: &str, web_host: &str) -> Option<Url> {
    let first = text.split(['/', ':']).next()?.to_lowercase();
    let url = if text.contains("://") {
        text.to_owned()
    } else if first.starts_with("git@") {
        format!("ssh://{}", text.replacen(':', "/", 1))
    } else if first.contains('.') || (first == web_host && text.matches('/').count() > 1) {
        // No owner's name has a dot in it.
        format!("https://{text}")
    } else {
        return None;
    };
    Url::parse(&url).ok()
}

fn from_name(text: &str) -> Option<Link> {
    let (name, target) = match (text.split_once('@'), text.split_once('#')) {
        (Some((name, git_ref)), _) => (name, Target::Ref(valid_ref(git_ref)?.into())),
        (None, Some((name, number))) => (name, Target::Issue(number.parse().ok()?)),
        (None, None) => (text, Target::DefaultBranch),
    };
    Some(Link { repo: RepoName::parse(name.trim_matches('/'))?, target })
}

fn from_path(segments: &[&str], fragment: Option<&str>) -> Option<Link> {
    let [owner, name, rest @ ..] = segments else { return None };
    if name.contains('@') {
        return from_name(&segments.join("/"));
    }
    let target = match rest {
        [] => Target::DefaultBranch,
        [tab] if TABS.contains(tab) => Target::DefaultBranch,
        ["blob" | "tree" | "raw" | "blame" | "edit" | "commits", rest @ ..] if !rest.is_empty() => {
            let segments = rest.iter().map(ToString::to_string).collect();
            Target::RefAndPath { segments, lines: fragment.and_then(line_anchor) }
        }
        ["issues", number, ..] => number.parse().map_or(Target::OtherPage, Target::Issue),
        ["pull" | "pulls", number, ..] => {
            without_ending(number, &DIFFS).parse().map_or(Target::OtherPage, Target::Pull)
        }
        _ => Target::of_ref(ref_of_page(rest)),
    };
    Some(Link { repo: RepoName::new(owner, name)?, target })
}

/// As package managers write it: `.git#v1` (npm), `?ref=v1` (Terraform) or `?tag=v1` (Cargo). pip's `#egg=NAME` is none.
fn pinned_ref(url: &Url) -> Option<String> {
    let is_for_git = url.path().ends_with(".git") || !url.scheme().starts_with("http");
    let in_fragment = url.fragment().filter(|name| is_for_git && !name.is_empty() && !name.contains('='));
    let in_query = || url.query_pairs().find(|(name, _)| matches!(&**name, "ref" | "rev" | "tag" | "branch"));
    in_fragment.map(Into::into).or_else(|| Some(in_query()?.1.into()))
}

/// A comparison stands for its head. One in another fork has a `:`, which no ref does.
fn ref_of_page(segments: &[&str]) -> Option<String> {
    Some(match segments {
        ["commit", sha] => without_ending(sha, &DIFFS).into(),
        ["releases", "tag", tag @ ..] | ["releases", "download", tag @ .., _] => tag.join("/"),
        ["tarball" | "zipball", name @ ..] => name.join("/"),
        ["archive", name @ ..] => without_ending(&name.join("/"), &[".zip", ".tar.gz"]).into(),
        ["compare", range @ ..] => {
            let range = range.join("/");
            without_ending(range.rsplit("..").next()?, &DIFFS).into()
        }
        _ => return None,
    })
}

fn without_ending<'a>(text: &'a str, endings: &[&str]) -> &'a str {
    endings.iter().find_map(|ending| text.strip_suffix(ending)).unwrap_or(text)
}

/// `L10`, `L10-L20` or `L10C3-L20C8`, in either order.
fn line_anchor(fragment: &str) -> Option<(u32, u32)> {
    let line = |end: &str| end.trim_start_matches('L').split('C').next()?.parse::<u32>().ok();
    let (first, last) = fragment.strip_prefix('L').map(|lines| lines.split_once('-').unwrap_or((lines, lines)))?;
    let (first, last) = (line(first)?, line(last)?);
    Some((first.min(last), first.max(last)))
}

/// By git's rules, which also keep a ref from walking out of its place in an API path. Steps to an ancestor may follow.
pub(super) fn valid_ref(whole: &str) -> Option<&str> {
    let (name, steps) = split_steps(whole);
    let has_bad_step = steps.contains(|c: char| !c.is_ascii_digit() && !"^~".contains(c));
    let is_forbidden = |c: char| c.is_control() || " ~^:?*[\\".contains(c);
    let has_bad_part = name.split('/').any(|part| part.is_empty() || part.starts_with('.'));
    let has_bad_marks = name.contains(is_forbidden) || name.contains("..") || name.contains("@{");
    (!has_bad_part && !has_bad_marks && !has_bad_step).then_some(whole)
}

/// `main~2^` is `main` and `~2^`.
pub(super) fn split_steps(git_ref: &str) -> (&str, &str) {
    git_ref.split_at(git_ref.find(['^', '~']).unwrap_or(git_ref.len()))
}

/// An object's whole id, in SHA-1 or SHA-256.
pub(super) fn is_sha(text: &[u8]) -> bool {
    matches!(text.len(), 40 | 64) && text.iter().all(u8::is_ascii_hexdigit)
}

#[cfg(test)]
mod tests;
