//! What changed between two commits, as `git diff base head` sees it, from their snapshots.

mod changelog;
mod interface;
mod renames;
mod reply;
mod request;
mod trees;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use reply::*;
use request::Asked;
pub use request::Request;
use trees::{Pair, Trees};

use crate::catalog::{Located, Origin};
use crate::github::pull::Section;
use crate::github::{Between, Readable};
use crate::jobs::changes::diffs::{self, file_gaps};
use crate::jobs::changes::files::File;
use crate::jobs::changes::{FILE_CHANGES, Paged, texts};
use crate::jobs::history::Commit;
use crate::jobs::memo;
use crate::jobs::paging::{digest, outdated};
use crate::jobs::{Cost, Job, Services};
use crate::report::{Code, Error, Gap, Reason, Report, Result};
use crate::runtime::{Portion, RequestContext, Stop};
use crate::text::Filter;

/// All that depends on the two commits alone.
struct Summary {
    pairs: Vec<Pair>,
    interface: interface::Changes,
    changelogs: Vec<changelog::Addition>,
}

impl Job for Request {
    const NAME: &'static str = "compare";
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        self.repo.iter().chain(&self.url)
    }

    fn cost(&self) -> Cost {
        Cost { slow_cpu: 4, github: 4, ..Cost::default() }
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let Asked { references, paths, mut paging } = self.check(services, cx).await?;
        let [base, head] = references.each_ref().map(|reference| services.catalog.locate(cx, reference));
        let (base, head) = tokio::try_join!(base, head)?;
        let ((_, base_sha), (repo, head_sha)) = (on_github(&base)?, on_github(&head)?);
        let commits = digest([base_sha, head_sha]);
        if paging.has_moved(commits) {
            return Err(outdated("the base or the head"));
        }

        let gathering = &cx.leaving_time_to_reply();
        let listing = gathering.portion(Portion::LastStep).impatient();
        let read = async {
            let trees = Trees::open(services, gathering, repo, [base_sha, head_sha]).await?;
            let summary = summarise(services, gathering, &trees).await?;
            let files = files(services, gathering, repo, &trees, &summary, &paths).await?;
            Ok::<_, Error>((trees, summary, files))
        };
        let between = async { Ok(services.github.commits.between(&listing, repo, base_sha, head_sha).await) };
        let ((trees, summary, files), between) = tokio::try_join!(read, between)?;

        let order = digest(files.iter().map(|file| &file.listed.filename));
        let rest = paging.rest(order, files.len()).ok_or_else(|| outdated("the list of files"))?;
        (paging.position.head, paging.position.files) = (commits, Some(order));
        let diffed =
            diffs::of(services, gathering, &files, rest.clone(), paging.position.context_lines, paging.max_tokens)
                .await?;

        let gaps = Vec::from_iter(trees.gaps.iter().chain(&base.stale).chain(&head.stale).cloned());
        let (repo, base, head) = (repo.full_name.clone(), base_sha.to_owned(), head_sha.to_owned());
        let usage = cx.usage();
        let page = move |stop: &Stop| {
            let api_changes = summary.interface.within(&paths).with(gaps.clone());
            let (changelog, marks, unread) = changelog::text(&summary.changelogs, &paths, &files);
            let behind_by = between.as_ref().ok().map(|between| between.behind_by);
            let commits = listed(between);
            let sections = [
                ("api_changes", api_changes.report),
                ("changelog", Report::found(changelog.is_some()).with(gaps.clone()).with(unread)),
                ("commits", commits.report),
                (FILE_CHANGES, Report::found(!files.is_empty()).with(gaps).with(file_gaps(&files, &diffed))),
            ];
            let mut reply = Reply {
                report: Report::OK,
                repo,
                base,
                head,
                behind_by,
                changed_files: files.len(),
                api_changes: api_changes.value,
                changelog,
                marks,
                commits: commits.value,
                file_changes: Vec::new(),
                omitted: Vec::new(),
                next_cursor: None,
                sections: BTreeMap::from(sections.map(|(name, report)| (name.into(), report))),
                usage,
                is_first_page: paging.is_first_page(),
            };
            reply.parts().sum_up();
            if reply.report.is_complete() && files.is_empty() {
                let detail =
                    if summary.pairs.is_empty() { "the trees are equal" } else { "no changed file matches `paths`" };
                reply.report = Report { detail: Some(detail.into()), ..Report::NO_HIT };
            }
            let names = Vec::from_iter(files[rest].iter().map(|file| file.listed.filename.clone()));
            paging.cut(reply, &diffed, &names, stop)
        };
        let reply = services.cpu.run_until(cx, page).await??;
        Ok(Reply { usage: cx.usage(), ..reply })
    }

    fn report(reply: &Reply) -> &Report {
        &reply.report
    }
}

fn on_github(located: &Located) -> Result<(&Readable, &str)> {
    match &located.origin {
        Origin::GitHub { repo, commit } => Ok((repo, commit)),
        Origin::Local(_) => Err(request::is_local()),
    }
}

async fn summarise(services: &Services, cx: &RequestContext, trees: &Trees) -> Result<Arc<Summary>> {
    let (key, trees) = (trees.key, trees.clone());
    let work = move |stop: memo::Stop| {
        let pairs = renames::join(&trees, trees.pairs(), stop)?;
        let interface = interface::changes(&trees, &pairs, stop)?;
        let changelogs = changelog::additions(&trees, &pairs, stop)?;
        let bytes = 600 * pairs.len() + interface.bytes() + changelogs.iter().map(|it| it.text.len()).sum::<usize>();
        Ok((Summary { pairs, interface, changelogs }, bytes))
    };
    services.memo.get(cx, cx.deadline, key, work).await
}

/// A snapshot has most texts just as they were committed. The others are fetched, as a pull request's are.
async fn files(
    services: &Services,
    cx: &RequestContext,
    repo: &Readable,
    trees: &Trees,
    summary: &Arc<Summary>,
    paths: &Filter,
) -> Result<Arc<[File]>> {
    let (trees, summary, paths) = (trees.clone(), summary.clone(), paths.clone());
    let choose = move |stop: &Stop| {
        let is_wanted = |pair: &&Pair| pair.paths().iter().flatten().any(|path| paths.allows(path));
        let describe = |pair: &Pair| {
            let file = File::new(pair.listed.clone(), &pair.sides, &Report::OK, trees.snapshots[1].attributes());
            (file, pair.sides.clone())
        };
        let mut files = Vec::from_iter(summary.pairs.iter().filter(is_wanted).map(describe));
        files.sort_by_key(|(file, _)| file.rank());
        let (files, sides): (Vec<_>, Vec<_>) = files.into_iter().unzip();
        trees.held(&files, &sides, stop).map(|held| (files, sides, held))
    };
    let (mut files, sides, held) = services.cpu.run_until(cx, choose).await??;
    let fetching = &cx.portion(Portion::LastStep).impatient();
    texts::read(&services.github, fetching, repo, &mut files, &sides, &held).await;
    texts::examine(services, cx, files).await
}

fn listed(between: Result<Between>) -> Section<Vec<Commit>> {
    match between {
        Ok(Between { commits, ahead_by, .. }) => {
            let detail = format!("only the newest {} of {ahead_by} commits are listed", commits.len());
            let capped = (commits.len() < ahead_by).then(|| Gap::new(Reason::ListCapped, detail));
            Section::list(commits.iter().map(Commit::from).collect(), capped)
        }
        Err(error) if error.code == Code::NotFound => {
            Section::list(Vec::new(), [Gap::new(Reason::Incomplete, "GitHub finds no ancestor that the two share")])
        }
        Err(error) => Section::failed(&error),
    }
}
