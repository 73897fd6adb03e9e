//! History from GitHub, in three calls: the access check, the commits, and the threads behind them.

use url::Url;

use super::found::{Found, text_of};
use super::request::Asked;
use crate::catalog::Origin;
use crate::github::{Depth, Link, PathHistory, Readable, Revision, Target, ThreadName};
use crate::jobs::Services;
use crate::jobs::read::file::Kind;
use crate::jobs::read::missing_path;
use crate::report::{Code, Error, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::Masked;
use crate::text::content::{Content, classify, is_secret_path};
use crate::text::mentions::mentions;

/// GitHub lists no more in one call.
const MAX_LISTED: usize = 100;

pub(super) async fn find(services: &Services, cx: &RequestContext, link: &Link, asked: Asked) -> Result<Found> {
    let (github, Asked { path, lines, limit }) = (&services.github, asked);
    if lines.is_some() && path.as_ref().map_or(!matches!(link.target, Target::RefAndPath { .. }), String::is_empty) {
        return Err(Error::invalid(
            "give the `path` of the file that the lines or the `symbol` are in; symbol finds it",
        ));
    }
    let repo = github.repos.get(cx, &link.repo).await?;
    let depth = Depth { by_line: lines.is_some(), count: MAX_LISTED.min(limit + 1) };
    let PathHistory { revision, commits, blame, text, by_rest } =
        github.commits.of_path(cx, &repo, &link.target, path.as_deref(), depth).await?;
    let Revision { repo, commit, path } = revision;
    let mut found = Found::new(Origin::GitHub { repo: repo.clone(), commit }, path.clone());
    if is_secret_path(&path) {
        return Ok(found.withheld());
    }
    match (lines, blame) {
        (Some(wanted), Some(blame)) => {
            let Some(text) = file_text(services, cx, &found, text).await? else { return Ok(found.withheld()) };
            found.choose(services, cx, wanted, text).await?;
            found.blame(&blame, limit);
            if found.commits.is_empty() {
                return Err(Error::upstream(
                    "GitHub gave no blame for those lines; leave them out for the file's commits",
                ));
            }
        }
        (None, _) if commits.is_empty() => return Err(missing_path(&repo.full_name, &path)),
        _ if commits.is_empty() => return Err(perhaps_moved(missing_path(&repo.full_name, &path))),
        (lines, _) => {
            // With a token, GraphQL may have failed only because there is no such file.
            if lines.is_some() && github.has_token(cx) {
                text_of(found.read(services, cx).await.map_err(perhaps_moved)?, &path)?;
            }
            let is_full = commits.len() == MAX_LISTED;
            found.list(commits, limit);
            found.has_more |= is_full;
        }
    }
    let gaps = match by_rest {
        Some(why) => {
            let lines = if depth.by_line { "these are the whole file's commits, and " } else { "" };
            let detail = format!("{lines}their pull requests and issues were not read: {}", why.detail);
            vec![why.reworded(detail)]
        }
        None => add_threads(services, cx, &repo, &mut found).await.unwrap_or_else(|error| {
            // GitHub's own words could name a repository that the caller may not see.
            vec![Gap::from(&error).reworded("the commits' pull requests and issues could not be read")]
        }),
    };
    found.report = found.report.with(gaps);
    match found.behind.last().and_then(|it| it.is_rename).zip(found.commits.last()) {
        Some((true, (oldest, _))) => found.report = found.report.with([renamed(&repo.full_name, &oldest.sha)]),
        Some((false, _)) => {}
        None => found.may_have_moved(),
    }
    Ok(found)
}

/// GitHub follows no rename, and to do so here would take three more calls for each.
fn renamed(repo: &str, sha: &str) -> Gap {
    let advice = format!("compare with it as `head` gives the earlier name; ask for that at {repo}@{sha:.12}^");
    Gap::new(Reason::Incomplete, format!("older commits are not listed, because {sha:.12} renamed the file: {advice}"))
}

fn perhaps_moved(error: Error) -> Error {
    let advice = "if it was moved or removed, its history without the lines and `symbol` says when";
    if error.code == Code::NotFound { Error::not_found(format!("{}; {advice}", error.detail)) } else { error }
}

/// `None` if it is withheld. It is read by itself unless it came with the blame.
async fn file_text(
    services: &Services,
    cx: &RequestContext,
    found: &Found,
    sent: Option<String>,
) -> Result<Option<Masked>> {
    let path = found.path.clone();
    let check = move || match classify(&path, sent?.as_bytes()) {
        Content::Text(decoded) => Some(Masked::new(decoded.text)),
        _ => None,
    };
    if let text @ Some(_) = services.cpu.run(cx, check).await? {
        return Ok(text);
    }
    let file = found.read(services, cx).await?;
    (file.kind != Kind::Withheld).then(|| text_of(file, &found.path)).transpose()
}

async fn add_threads(services: &Services, cx: &RequestContext, repo: &Readable, found: &mut Found) -> Result<Vec<Gap>> {
    let host = Url::parse(&repo.html_url).map_or(String::new(), |url| url.authority().to_owned());
    let (home, messages) =
        (repo.full_name.clone(), Vec::from_iter(found.commits.iter().map(|it| it.0.message.clone())));
    let scan = move || {
        let named = |message: &String| {
            let all = mentions(message, &host).into_iter();
            Vec::from_iter(all.filter_map(|it| ThreadName::new(it.repo.as_ref().unwrap_or(&home), it.number)))
        };
        Vec::from_iter(messages.iter().map(named))
    };
    let names = services.cpu.run_slow(cx, scan).await?;
    let commits = Vec::from_iter(found.commits.iter().map(|it| it.0.sha.as_str()).zip(names));
    let asking = &cx.portion(Portion::LastStep).impatient();
    let started = found.reaches_its_start().then_some(found.path.as_str());
    let (behind, gaps) = services.github.commits.behind(asking, repo, &commits, started).await?;
    found.behind = behind;
    Ok(gaps)
}
