//! Everything about a pull request that a reviewer needs.
//!
//! The metadata comes first and fixes the head commit. The files, the conversation and the checks are then read side by
//! side, each with an outcome of its own, and the whole is cut down to the caller's budget.

mod attributes;
mod file_sections;
mod issues;
mod item;
mod project;
mod related_code;
mod reply;
mod request;
mod texts;

use std::collections::BTreeMap;

use file_sections::FileSections;
pub use reply::*;
use request::Asked;
pub use request::Request;
pub use texts::locate;

use crate::github::pull::Pull;
use crate::jobs::changes::{FILE_CHANGES, Paged};
use crate::jobs::paging::digest;
use crate::jobs::{Cost, Job, Services};
use crate::report::{Code, Error, Outcome, Reason, Report, Result};
use crate::runtime::{RequestContext, Stop};

impl Job for Request {
    const NAME: &'static str = "pull_request";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 4, github: 8, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let asked = self.check(services, cx).await?;
        let (is_first_page, options) = (asked.paging.is_first_page(), asked.paging.position.options);
        let pull = open(services, cx, &asked).await?;

        let gathering = &cx.leaving_time_to_reply().impatient();
        let conversation = async {
            let (mut commits, interactions) = tokio::join!(pull.commits(gathering), pull.interactions(gathering));
            let issues = issues::related(services, gathering, &pull, &commits, &interactions).await;
            if options.commit_files {
                commits = pull.add_commit_files(gathering, commits).await;
            }
            (issues, commits, interactions)
        };
        let (changes, checks, (issues, commits, interactions)) =
            tokio::join!(FileSections::read(services, gathering, &pull, &asked), pull.checks(gathering), conversation);
        // A later page without its files would end the walk, as if there were no more.
        let changes =
            changes.or_else(|error| if is_first_page { Ok(FileSections::failed(&error)) } else { Err(error) })?;

        let mut paging = asked.paging;
        (paging.position.head, paging.position.files) = (digest([&pull.metadata.head_sha]), changes.digest);
        let not_requested = Report::bare(Outcome::Skipped, Some(Reason::NotRequested));
        let sections = [
            ("pr_metadata", Report::OK.with(pull.stale)),
            (FILE_CHANGES, changes.diffs.report),
            ("related_issues", issues.report),
            ("commits", commits.report),
            ("ci_cd_results", checks.report),
            ("interactions", interactions.report),
            ("dependency_changes", changes.dependencies.report),
            ("config_changes", changes.config.report),
            ("related_code", if options.related_code { changes.related_code.report } else { not_requested }),
        ];
        let mut reply = Reply {
            report: Report::OK,
            repo: pull.repo.full_name,
            pr_metadata: pull.metadata,
            related_issues: issues.value,
            commits: commits.value,
            file_changes: Vec::new(),
            ci_cd_results: checks.value,
            interactions: interactions.value,
            dependency_changes: changes.dependencies.value,
            config_changes: changes.config.value,
            related_code: changes.related_code.value,
            omitted: Vec::new(),
            next_cursor: None,
            sections: BTreeMap::from(sections.map(|(name, report)| (name.into(), report))),
            usage: cx.usage(),
            is_first_page,
        };
        reply.pr_metadata.merge_base_sha = changes.merge_base;
        reply.pr_metadata.changed_files = reply.pr_metadata.changed_files.max(changes.listed);
        reply.parts().sum_up();
        let page = move |stop: &Stop| paging.cut(reply, &changes.diffs.value, &changes.paths, stop);
        let reply = services.cpu.run_until(cx, page).await??;
        Ok(Reply { usage: cx.usage(), ..reply })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

/// The pull request at the head that the caller expects. A cached head that differs is checked with GitHub first.
async fn open(services: &Services, cx: &RequestContext, asked: &Asked) -> Result<Pull> {
    let github = &services.github;
    let repo = github.repos.get(cx, &asked.repo).await?;
    let mismatch = |pull: &Pull| {
        let head = &pull.metadata.head_sha;
        let detail = match &asked.head_sha {
            Some(sha) if !head.starts_with(sha) => format!(
                "the pull request's head is {head}, not {sha}; it has been pushed to since, or GitHub has yet to see the push"
            ),
            _ if asked.paging.has_moved(digest([head])) => {
                format!("the pull request's head has moved to {head} since that `cursor`; start again without it")
            }
            _ => return None,
        };
        Some(Error::new(Code::Conflict, detail))
    };
    match github.pulls.get(cx, &repo, asked.number, false).await {
        Ok(pull) if mismatch(&pull).is_some() => {}
        // It may have been opened since it was last found missing.
        Err(error) if error.code == Code::NotFound && asked.head_sha.is_some() => {}
        found => return found,
    }
    let pull = github.pulls.get(cx, &repo, asked.number, true).await?;
    mismatch(&pull).map_or(Ok(pull), Err)
}
