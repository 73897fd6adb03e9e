//! The sections that come from the files.

use std::sync::Arc;

use super::reply::{ConfigChange, RelatedCode};
use super::request::Asked;
use super::texts::{self, Files};
use super::{project, related_code};
use crate::github::pull::{Pull, Section};
use crate::jobs::Services;
use crate::jobs::changes::Paging;
use crate::jobs::changes::diffs::{self, Diffed, file_gaps};
use crate::jobs::paging::{Digest, digest, outdated};
use crate::report::{Code, Error, Reason, Report, Result};
use crate::runtime::RequestContext;
use crate::syntax::manifests::DependencyChange;

pub struct FileSections {
    pub merge_base: Option<String>,
    /// Of the merge base and the order of the files.
    pub digest: Option<Digest>,
    /// How many files there are before `paths` narrows them.
    pub listed: usize,
    /// From the cursor on.
    pub paths: Vec<String>,
    pub diffs: Section<Vec<Arc<Diffed>>>,
    pub dependencies: Section<Vec<DependencyChange>>,
    pub config: Section<Vec<ConfigChange>>,
    pub related_code: Section<Vec<RelatedCode>>,
}

impl FileSections {
    pub async fn read(services: &Services, cx: &RequestContext, pull: &Pull, asked: &Asked) -> Result<Self> {
        let Files { merge_base, files, listed, gaps } = texts::load(services, cx, pull, &asked.paths).await?;
        let Paging { position, max_tokens, .. } = &asked.paging;
        let digest = digest(merge_base.iter().chain(files.iter().map(|file| &file.listed.filename)));
        let Some(rest) = asked.paging.rest(digest, files.len()) else {
            // A call that failed can leave the list shorter, or in another order, than it usually is.
            let mut gaps = gaps.into_iter().chain(file_gaps(&files, &[]));
            let outage = gaps.find(|gap| matches!(gap.reason, Reason::Failed(code) if code != Code::TooLarge));
            return Err(
                outage.map_or_else(|| outdated("the pull request's list of files"), |it| Error::upstream(it.detail))
            );
        };
        let paths = files[rest.clone()].iter().map(|file| file.listed.filename.clone()).collect();
        let related_code = async {
            if !position.options.related_code {
                return Section::list(Vec::new(), []);
            }
            related_code::find(services, cx, pull, &files).await.unwrap_or_else(|error| Section::failed(&error))
        };
        let (diffs, dependencies, config, related_code) = tokio::join!(
            diffs::of(services, cx, &files, rest, position.context_lines, *max_tokens),
            project::dependency_changes(services, cx, &files),
            project::config_changes(services, cx, &files),
            related_code,
        );
        let diffs = diffs?;
        let report = Report::found(!files.is_empty()).with(gaps.clone()).with(file_gaps(&files, &diffs));
        // Whatever the list of files lacks, every section that is made from it may lack.
        Ok(Self {
            merge_base,
            digest: Some(digest),
            listed,
            paths,
            diffs: Section { value: diffs, report },
            dependencies: dependencies.with(gaps.clone()),
            config: config.with(gaps.clone()),
            related_code: related_code.with(gaps),
        })
    }

    pub fn failed(error: &Error) -> Self {
        Self {
            merge_base: None,
            digest: None,
            listed: 0,
            paths: Vec::new(),
            diffs: Section::failed(error),
            dependencies: Section::failed(error),
            config: Section::failed(error),
            related_code: Section::failed(error),
        }
    }
}
