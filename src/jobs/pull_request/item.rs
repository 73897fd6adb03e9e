//! How a pull request's reply is taken apart for its pages.

use std::mem::take;

use serde::{Deserialize, Serialize};

use super::reply::{ConfigChange, RelatedCode, RelatedIssue, Reply};
use crate::github::pull::{CheckRun, Commit, CommitStatus, Interaction};
use crate::jobs::changes::{self, Paged, Parts, shorten};
use crate::syntax::manifests::DependencyChange;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Options {
    pub related_code: bool,
    pub commit_files: bool,
}

#[derive(Clone)]
pub enum Item {
    Issue(RelatedIssue),
    Dependency(DependencyChange),
    Interaction(Interaction),
    CheckRun(CheckRun),
    Status(CommitStatus),
    Commit(Commit),
    RelatedCode(RelatedCode),
    Config(ConfigChange),
}

impl Paged for Reply {
    type Item = Item;
    type Options = Options;

    const DEFAULT_CONTEXT_LINES: usize = 10;
    const LISTS: &[&str] = &[
        "related_issues",
        "dependency_changes",
        "interactions",
        "ci_cd_results",
        "ci_cd_results",
        "commits",
        "related_code",
        "config_changes",
    ];

    fn parts(&mut self) -> Parts<'_> {
        let Self { report, sections, pr_metadata, file_changes, omitted, next_cursor, is_first_page, .. } = self;
        let description = (&mut pr_metadata.description, &mut pr_metadata.marks);
        Parts { report, sections, description, file_changes, omitted, next_cursor, is_first_page: *is_first_page }
    }

    fn take_lists(&mut self) -> Vec<Vec<Item>> {
        fn items<T>(list: &mut Vec<T>, item: fn(T) -> Item) -> Vec<Item> {
            take(list).into_iter().map(item).collect()
        }
        vec![
            items(&mut self.related_issues, Item::Issue),
            items(&mut self.dependency_changes, Item::Dependency),
            items(&mut self.interactions, Item::Interaction),
            items(&mut self.ci_cd_results.check_runs, Item::CheckRun),
            items(&mut self.ci_cd_results.statuses, Item::Status),
            items(&mut self.commits, Item::Commit),
            items(&mut self.related_code, Item::RelatedCode),
            items(&mut self.config_changes, Item::Config),
        ]
    }
}

impl changes::Item<Reply> for Item {
    fn add_to(self, reply: &mut Reply) {
        match self {
            Self::Issue(it) => reply.related_issues.push(it),
            Self::Dependency(it) => reply.dependency_changes.push(it),
            Self::Interaction(it) => reply.interactions.push(it),
            Self::CheckRun(it) => reply.ci_cd_results.check_runs.push(it),
            Self::Status(it) => reply.ci_cd_results.statuses.push(it),
            Self::Commit(it) => reply.commits.push(it),
            Self::RelatedCode(it) => reply.related_code.push(it),
            Self::Config(it) => reply.config_changes.push(it),
        }
    }

    fn id(&self) -> String {
        match self {
            Self::Issue(it) => it.url.clone(),
            Self::Dependency(it) => format!("{} {} {}", it.file_path, it.group, it.package),
            Self::Interaction(it) => format!("{} {:?}", it.kind, it.comment_id),
            Self::CheckRun(it) => format!("{:?}", it.id),
            Self::Status(it) => it.context.to_string(),
            Self::Commit(it) => it.sha.clone(),
            Self::RelatedCode(it) => format!("{} {:?} {}", it.file_path, it.parent, it.symbol),
            Self::Config(it) => it.file_path.clone(),
        }
    }

    fn shorten(&mut self) -> bool {
        match self {
            Self::Issue(it) => shorten([&mut it.issue_content, &mut it.title], &mut it.marks),
            Self::Dependency(it) => shorten(it.old_version.iter_mut().chain(&mut it.new_version), &mut it.marks),
            Self::Interaction(it) => {
                let hunk = it.inline.as_mut().and_then(|inline| inline.diff_hunk.as_mut());
                shorten(hunk.into_iter().chain([&mut it.content]), &mut it.marks)
            }
            Self::CheckRun(it) => shorten(it.external_details_url.iter_mut().chain([&mut it.name]), &mut it.marks),
            Self::Status(it) => shorten(it.description.iter_mut().chain(&mut it.target_url), &mut it.marks),
            Self::Commit(it) => shorten([&mut it.message], &mut it.marks),
            Self::Config(it) => shorten(&mut it.content, &mut it.marks),
            // `total` still says how many there are.
            Self::RelatedCode(it) if it.usages.len() > it.tests.len() => it.usages.pop().is_some(),
            Self::RelatedCode(it) => it.tests.pop().is_some(),
        }
    }
}
