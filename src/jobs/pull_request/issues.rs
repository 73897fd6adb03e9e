//! The issues that a pull request closes or mentions.

use std::collections::HashSet;

use url::Url;

use super::reply::RelatedIssue;
use crate::github::pull::{Commit, Interaction, Pull, Section};
use crate::github::{Post, Thread, ThreadKind, ThreadName};
use crate::jobs::Services;
use crate::report::{Gap, Reason};
use crate::runtime::RequestContext;
use crate::text::mentions::mentions;
use crate::text::{Marks, Masked};

const MAX_ISSUES: usize = 25;
/// Without a token each costs up to three calls, of sixty an hour.
const MAX_ANONYMOUS_ISSUES: usize = 3;

/// In the order they are first named: by GitHub's closing references, the description, the commits, the conversation.
pub async fn related(
    services: &Services,
    cx: &RequestContext,
    pull: &Pull,
    commits: &Section<Vec<Commit>>,
    interactions: &Section<Vec<Interaction>>,
) -> Section<Vec<RelatedIssue>> {
    let metadata = &pull.metadata;
    // A closing word counts only in the description and in commit messages.
    let mut texts = vec![(metadata.description.clone().unwrap_or_default(), true), (metadata.title.clone(), false)];
    texts.extend(commits.value.iter().map(|commit| (commit.message.clone(), true)));
    texts.extend(interactions.value.iter().map(|interaction| (interaction.content.clone(), false)));
    let page = Url::parse(&metadata.url).map_or(String::new(), |url| url.authority().to_owned());
    let home = pull.repo.full_name.clone();
    let scan = move || {
        let found = texts
            .iter()
            .flat_map(|(text, may_close)| mentions(text, &page).into_iter().map(move |it| (it, *may_close)));
        let name = |repo: Option<String>, number| ThreadName::new(repo.as_ref().unwrap_or(&home), number);
        found
            .filter_map(|(it, may_close)| Some((name(it.repo, it.number)?, it.closes && may_close)))
            .collect::<Vec<_>>()
    };
    let mentioned = match services.cpu.run_slow(cx, scan).await {
        Ok(mentioned) => mentioned,
        Err(error) => return Section::failed(&error),
    };
    let closed: HashSet<_> = mentioned.iter().filter(|(_, closes)| *closes).map(|(name, _)| name).collect();

    let known = pull.closes.iter().filter_map(Thread::name);
    let mut seen: HashSet<_> = known.chain(ThreadName::new(&pull.repo.full_name, metadata.number)).collect();
    let is_new = |name: &ThreadName| cx.caller.may_see(name.repo.as_str(), false) && seen.insert(name.clone());
    let mut names: Vec<_> = mentioned.iter().map(|(name, _)| name.clone()).filter(is_new).collect();
    let most = services.github.by_quota(cx, MAX_ISSUES, MAX_ANONYMOUS_ISSUES);
    let capped =
        || Gap::new(Reason::ListCapped, format!("only the first {most} of {} references were followed", names.len()));
    let mut gaps = Vec::from_iter((names.len() > most).then(capped).into_iter().chain(pull.closes_gaps.clone()));
    names.truncate(most);

    let mut issues: Vec<_> = pull.closes.iter().map(|issue| (issue.clone(), true)).collect();
    for (found, name) in pull.linked_issues(cx, &names).await.into_iter().zip(&names) {
        match found {
            // A renamed repository has two names.
            Ok(Some(issue))
                if issue.url() != metadata.url && issues.iter().all(|(known, _)| known.url() != issue.url()) =>
            {
                issues.push((issue, closed.contains(name)));
            }
            Err(error) if gaps.iter().all(|gap| gap.reason != error.code.into()) => gaps.push(Gap::from(&error)),
            _ => {}
        }
    }
    let detail = "some of the commits or comments that could name issues were not read";
    let unread = commits.report.gaps.iter().chain(&interactions.report.gaps).next();
    gaps.extend(unread.map(|gap| gap.clone().reworded(detail)));
    let described =
        services.cpu.run(cx, || issues.into_iter().map(|(issue, closes)| describe(issue, closes)).collect());
    described.await.map_or_else(|error| Section::failed(&error), |issues| Section::list(issues, gaps))
}

fn describe(issue: Thread, closes: bool) -> RelatedIssue {
    let comment = |post: &Post| format!("{} wrote:\n{}", post.author.as_deref().unwrap_or("ghost"), post.body);
    let parts = [issue.title.clone(), issue.opening.body].into_iter().chain(issue.comments.iter().map(comment));
    let issue_content = Masked::new(Vec::from_iter(parts.filter(|part| !part.is_empty())).join("\n\n"));
    RelatedIssue {
        marks: Marks { redacted: issue_content.is_redacted(), truncated: issue.comments.len() < issue.comment_count },
        repo: issue.repo,
        issue_number: issue.number,
        kind: if issue.kind == ThreadKind::PullRequest { "pull_request" } else { "issue" }.into(),
        title: Masked::new(issue.title),
        state: if issue.is_open { "open" } else { "closed" }.into(),
        url: issue.opening.url,
        closes,
        issue_content,
    }
}
