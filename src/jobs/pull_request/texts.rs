//! Fetches both versions of a pull request's files, and puts them in the order a reviewer should read them.

use std::sync::Arc;

use super::attributes;
use crate::github::pull::{Comparison, ListedFile, Located, Pull};
use crate::jobs::Services;
use crate::jobs::changes::files::{Content, File, Sides};
use crate::jobs::changes::texts::{Held, examine, read};
use crate::report::{Error, Gap, Reason, Report, Result};
use crate::runtime::{Portion, RequestContext};
use crate::text::Filter;
use crate::text::role::Attributes;

pub struct Files {
    pub merge_base: Option<String>,
    pub files: Arc<[File]>,
    /// How many there are before `paths` narrows them.
    pub listed: usize,
    /// Why the files may not be all.
    pub gaps: Vec<Gap>,
}

pub async fn load(services: &Services, cx: &RequestContext, pull: &Pull, paths: &Filter) -> Result<Files> {
    let Comparison { merge_base, mut files, mut gaps } = pull.files(cx).await?;
    let (listed, paths) = (files.len(), paths.clone());
    let choose = move || {
        files.retain(|file| file.paths().iter().flatten().any(|path| paths.allows(path)));
        files.sort_by(|a, b| a.filename.cmp(&b.filename));
        let declaring = Attributes::files_for(files.iter().map(|file| file.filename.as_str()));
        let declaring = Vec::from_iter(declaring.take(attributes::MAX_FOLDERS));
        (files, declaring)
    };
    let (files, declaring) = services.cpu.run(cx, choose).await?;

    // If contents are slow to come, there is still time to send GitHub's hunks.
    let fetching = &cx.portion(Portion::LastStep).impatient();
    let ((sides, declaring), unlocated) = match locate(fetching, pull, merge_base.as_deref(), &files, &declaring).await
    {
        Ok(found) if merge_base.is_none() => (found, Report::skipped(Reason::NoContent, "the merge base is not known")),
        Ok(found) => (found, Report::failed(&Error::upstream("GitHub's tree does not list the file"))),
        Err(error) => ((vec![Sides::default(); files.len()], Vec::new()), Report::failed(&error)),
    };
    let attributes = attributes::read(services, fetching, pull, declaring).await.unwrap_or_else(|error| {
        gaps.push(Gap::from(&error).reworded(format!("`.gitattributes` was not read: {error}")));
        Attributes::default()
    });
    let describe = move || {
        let describe = |(listed, sides)| (File::new(listed, &sides, &unlocated, &attributes), sides);
        let mut files = Vec::from_iter(files.into_iter().zip(sides).map(describe));
        files.sort_by_key(|(file, _)| file.rank());
        files.into_iter().unzip()
    };
    let (mut files, sides): (Vec<File>, Vec<Sides>) = services.cpu.run(cx, describe).await?;
    if files.iter().any(|file| matches!(file.content, Content::Texts(_))) {
        read(&services.github, fetching, &pull.readable(cx).await?, &mut files, &sides, &Held::new()).await;
    }
    let files = examine(services, cx, files).await?;
    Ok(Files { merge_base, files, listed, gaps })
}

/// The files at the merge base, if that is known, and at the head; and those of the `others` that the head has.
pub async fn locate(
    cx: &RequestContext,
    pull: &Pull,
    merge_base: Option<&str>,
    files: &[ListedFile],
    others: &[String],
) -> Result<(Vec<Sides>, Vec<(String, Located)>)> {
    let (mut slots, mut places) = (Vec::new(), Vec::new());
    for (side, commit) in [merge_base, Some(&pull.metadata.head_sha)].into_iter().enumerate() {
        for (at, place) in files.iter().enumerate().filter_map(|(at, file)| Some((at, commit.zip(file.paths()[side])?)))
        {
            slots.push((at, side));
            places.push(place);
        }
    }
    places.extend(others.iter().map(|path| (pull.metadata.head_sha.as_str(), path.as_str())));
    let (mut sides, mut found) = (vec![Sides::default(); files.len()], pull.locate(cx, &places).await?.into_iter());
    for ((at, side), located) in slots.into_iter().zip(&mut found) {
        sides[at][side] = located;
    }
    Ok((sides, others.iter().zip(found).filter_map(|(path, located)| Some((path.clone(), located?))).collect()))
}
