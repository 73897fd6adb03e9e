//! History from a local checkout. Lines are those of the file as it is now, which may differ from its last commit.

use std::path::Path;
use std::time::Duration;

use similar::{Algorithm, DiffOp};

use super::found::{Found, text_of};
use super::git::Git;
use super::lines::{holds, joined};
use super::request::Asked;
use crate::catalog::{Origin, Reference};
use crate::github::Blamed;
use crate::jobs::Services;
use crate::jobs::read::file::Kind;
use crate::report::{Error, Gap, Reason, Result};
use crate::runtime::{RequestContext, Stop};
use crate::text::{Masked, decode};

/// Past it, lines that are not yet matched with the last commit's count as not committed.
const MAX_MATCHING_TIME: Duration = Duration::from_secs(2);

pub(super) async fn find(
    services: &Services,
    cx: &RequestContext,
    reference: &Reference,
    asked: Asked,
) -> Result<Found> {
    let located = services.catalog.locate(cx, reference).await?;
    let root = match &located.origin {
        Origin::Local(name) => services.settings.local.get(name).cloned(),
        Origin::GitHub { .. } => None,
    };
    let root = root.ok_or_else(|| Error::invalid("history is of one repository or local folder"))?;
    let mut found = Found::new(located.origin, asked.path.unwrap_or_default());
    // Git is asked only about what the snapshot shows: nothing that is ignored, withheld or behind a symlink.
    let file = found.read(services, cx).await?;
    let (kind, limit, scratch) = (file.kind, asked.limit, services.settings.cache.dir().to_owned());
    if kind == Kind::Withheld {
        return Ok(found.withheld());
    }
    let text = asked.lines.as_ref().map(|_| text_of(file, &found.path)).transpose()?;
    if let Some((wanted, text)) = asked.lines.zip(text.clone()) {
        found.choose(services, cx, wanted, text).await?;
    }
    let work = move |stop: &Stop| {
        let (folder, name) = match found.path.rsplit_once('/').unwrap_or(("", &found.path)) {
            _ if kind == Kind::Directory => (found.path.as_str(), ""),
            parts => parts,
        };
        let git = Git::open(&root.join(folder), Path::new(&scratch), &found.origin.name(), stop)?;
        let path = git.path_of(name);
        match text {
            Some(text) => blame(&git, &path, &text, &mut found, limit)?,
            None => {
                found.list(git.log(&path, limit + 1)?, limit);
                found.may_have_moved();
            }
        }
        if found.commits.iter().any(|(commit, _)| git.is_cut_at(&commit.sha)) {
            let detail = "the checkout is shallow, so its oldest commit stands for all before it";
            found.report = found.report.with([Gap::new(Reason::Truncated, detail)]);
        } else if found.commits.is_empty() {
            found.report.detail = Some("it has not been committed".into());
        }
        Ok(found)
    };
    services.cpu.run_until(cx, work).await?
}

/// Git would pass a working file through the checkout's filters, so it is asked about the last commit alone.
fn blame(git: &Git, path: &str, now: &Masked, found: &mut Found, limit: usize) -> Result<()> {
    let committed = Masked::new(decode(&git.committed(path)?).text);
    let [old, new] = [&committed, now].map(|text| Vec::from_iter(text.lines()));
    let give_up = std::time::Instant::now() + MAX_MATCHING_TIME;
    // Each wanted line that is committed: its number then, and now.
    let mut kept = Vec::new();
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(give_up)) {
        if let DiffOp::Equal { old_index, new_index, len } = step {
            let lines = (1..=len).map(|nth| [old_index, new_index].map(|start| (start + nth) as u32));
            kept.extend(lines.filter(|[_, now]| holds(&found.lines, *now)));
        }
    }
    let is_kept = |line: &u32| kept.binary_search_by_key(line, |[_, now]| *now).is_ok();
    let wanted = found.lines.iter().flat_map(|&[first, last]| first..=last);
    found.uncommitted = joined(wanted.filter(|line| !is_kept(line)).map(|line| [line; 2]));

    let Some(([first, _], [last, _])) = kept.first().zip(kept.last()) else { return Ok(()) };
    let mut moved = Vec::new();
    for Blamed { first, last, commit } in git.blame(path, *first, *last)? {
        let met = kept[kept.partition_point(|[then, _]| *then < first)..].iter().take_while(|[then, _]| *then <= last);
        let runs = joined(met.map(|[_, now]| [*now; 2])).into_iter();
        moved.extend(runs.map(|[first, last]| Blamed { first, last, commit: commit.clone() }));
    }
    found.blame(&moved, limit);
    Ok(())
}
