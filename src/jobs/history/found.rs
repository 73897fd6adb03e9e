//! A history while it is put together, from GitHub or from git.

use super::lines::{Wanted, holds, writers};
use crate::catalog::Origin;
use crate::github::{self, Behind, Blamed};
use crate::jobs::read::file::{self, Kind};
use crate::jobs::{Job, Services};
use crate::report::{Error, Reason, Report, Result};
use crate::runtime::RequestContext;
use crate::text::Masked;

/// What GitHub or git knows, before it is put into words.
pub struct Found {
    pub origin: Origin,
    pub path: String,
    pub report: Report,
    /// Newest first, each with those of the lines that it wrote.
    pub commits: Vec<(github::Commit, Vec<[u32; 2]>)>,
    /// For the first commits, or for none.
    pub behind: Vec<Behind>,
    pub has_more: bool,
    pub lines: Vec<[u32; 2]>,
    pub uncommitted: Vec<[u32; 2]>,
    /// The text of the lines, which tells what part of a long reason is about them.
    pub code: Masked,
}

impl Found {
    pub fn new(origin: Origin, path: String) -> Self {
        let (commits, behind, lines, uncommitted, code) = Default::default();
        Self { origin, path, report: Report::NO_HIT, commits, behind, has_more: false, lines, uncommitted, code }
    }

    /// `all` is newest first.
    pub fn list(&mut self, all: Vec<github::Commit>, limit: usize) {
        self.keep(all.into_iter().map(|commit| (commit, Vec::new())).collect(), limit);
    }

    pub fn blame(&mut self, all: &[Blamed], limit: usize) {
        self.keep(writers(all, &self.lines), limit);
    }

    /// Whether the commits are all that the path has under its name, so that an earlier name would have more.
    pub fn reaches_its_start(&self) -> bool {
        self.lines.is_empty() && !self.has_more && !self.path.is_empty()
    }

    /// For a list of which it is not known whether it ends at a move.
    pub fn may_have_moved(&mut self) {
        if self.reaches_its_start() {
            let detail = "these are the commits under this name; if the oldest moved it here, there are earlier ones";
            self.report.detail.get_or_insert_with(|| detail.into());
        }
    }

    /// The file or folder, as `/v1/file` would give it.
    pub async fn read(&self, services: &Services, cx: &RequestContext) -> Result<file::File> {
        let repo = self.origin.name() + &self.origin.commit().map(|sha| format!("@{sha}")).unwrap_or_default();
        let request = file::Request { repo: Some(repo), path: Some(self.path.clone()), ..Default::default() };
        Ok(request.run(services, cx).await?.file)
    }

    /// Finds the lines in the file's text.
    pub async fn choose(
        &mut self,
        services: &Services,
        cx: &RequestContext,
        wanted: Wanted,
        text: Masked,
    ) -> Result<()> {
        let path = self.path.clone();
        let choose = move || {
            let (runs, doubt) = wanted.runs(&path, &text)?;
            let chosen = (1..).zip(text.split_lines()).filter(|(line, _)| holds(&runs, *line)).map(|(_, text)| text);
            Ok::<_, Error>((Masked::join(chosen, "\n"), runs, Report::NO_HIT.with(doubt)))
        };
        (self.code, self.lines, self.report) = services.cpu.run_slow(cx, choose).await??;
        Ok(())
    }

    pub fn withheld(self) -> Self {
        Self {
            report: Report::skipped(Reason::Withheld, "the file holds secrets"),
            ..Self::new(self.origin, self.path)
        }
    }

    fn keep(&mut self, mut commits: Vec<(github::Commit, Vec<[u32; 2]>)>, limit: usize) {
        self.report = Report::found(!commits.is_empty()).with(self.report.gaps.clone());
        self.has_more = commits.len() > limit;
        commits.truncate(limit);
        self.commits = commits;
    }
}

pub fn text_of(file: file::File, path: &str) -> Result<Masked> {
    let no_lines = || Error::invalid(format!("`{path}` is not a text file, so leave out the lines and `symbol`"));
    file.content.filter(|_| file.kind == Kind::Text).ok_or_else(no_lines)
}
