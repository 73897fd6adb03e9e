//! Code for an open question: one search, one call for all the files, and then Sluice's own ranking.

use std::collections::HashMap;

use bytes::Bytes;

use super::{Context, Gathered, Place, Plan, Source};
use crate::catalog::Origin;
use crate::github::{BlobName, CodeHit, Found, Search, Wanted};
use crate::jobs::Services;
use crate::rank::{self, Document, Question};
use crate::report::{Code, Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::text::content::{Content, classify, is_secret_path};

const FILES: usize = 30;
/// A full page, for when `paths` will drop most of it.
const HITS_TO_FILTER: usize = 100;

/// A fetched file.
pub struct File {
    pub origin: Origin,
    pub path: String,
    pub bytes: Bytes,
    /// The other files that are the same blob.
    pub copies: Vec<(Origin, String)>,
}

pub async fn search(services: &Services, cx: &RequestContext, plan: &Plan, searches: &[Search]) -> Result<Gathered> {
    let most_files = FILES.max(plan.top_n);
    let count = if plan.paths.is_empty() { most_files } else { HITS_TO_FILTER };
    let Found { mut hits, mut gaps, asked } = services.github.search.code(cx, searches, &plan.filter, count).await?;
    hits.retain(|hit| !is_secret_path(&hit.path));
    // Forks and vendored copies bring the same blob many times.
    let mut places = HashMap::<String, Vec<_>>::new();
    hits.retain(|hit| {
        let is_first = !places.contains_key(&hit.sha);
        let copy = origin(hit).filter(|_| !is_first).map(|origin| (origin, hit.path.clone()));
        places.entry(hit.sha.clone()).or_default().extend(copy);
        is_first
    });
    let is_cut = hits.len() > most_files;
    hits.truncate(most_files);

    let wanted: Vec<_> = hits.iter().map(wanted).collect();
    let (mut files, mut failures) = (Vec::new(), Vec::new());
    for (hit, blob) in hits.iter().zip(services.github.blobs.all(cx, &wanted).await) {
        match (blob, origin(hit)) {
            (Ok(blob), Some(origin)) => {
                let copies = places.remove(&hit.sha).unwrap_or_default();
                files.extend(blob.bytes.map(|bytes| File { origin, path: hit.path.clone(), bytes, copies }));
            }
            (Ok(_), None) => gaps.push(Gap::new(Reason::Incomplete, "a search hit named no commit to cite")),
            // The search index is older than the repository.
            (Err(error), _) if error.code == Code::NotFound => {}
            (Err(error), _) => failures.push(error),
        }
    }
    if let Some(error) = failures.first().filter(|_| files.is_empty()) {
        return Err(error.clone());
    }
    gaps.extend(failures.iter().map(Gap::from));
    let (question, count) = (plan.question.clone(), plan.candidates());
    let contexts = services.cpu.run(cx, move || rank_files(Source::Code, &question, &files, count)).await?;
    if is_cut && contexts.len() < plan.top_n {
        gaps.push(Gap::new(
            Reason::Incomplete,
            format!("only the first {most_files} files that GitHub found were read"),
        ));
    }
    Ok(Gathered { contexts, gaps, searches: asked, ..Gathered::default() })
}

fn origin(hit: &CodeHit) -> Option<Origin> {
    Some(Origin::GitHub { repo: hit.repository.clone(), commit: hit.commit()?.into() })
}

fn wanted(hit: &CodeHit) -> Wanted<'_> {
    Wanted { repo: &hit.repository, path: &hit.path, name: BlobName::Sha(&hit.sha), size: None }
}

pub fn rank_files(source: Source, question: &Question, files: &[File], count: usize) -> Vec<Context> {
    let readable = files.iter().filter_map(|file| {
        let Content::Text(decoded) = classify(&file.path, &file.bytes) else { return None };
        Some((Document { path: file.path.clone(), text: decoded.text.into(), lossy: decoded.lossy }, file))
    });
    let (documents, files): (Vec<_>, Vec<_>) = readable.unzip();
    let contexts = rank::documents(question, &documents, count).into_iter().map(|(index, hit)| {
        let File { origin, copies, .. } = files[index];
        let copies: Vec<_> = copies.iter().map(|(origin, path)| Place::new(origin, path, &hit)).collect();
        let mut context = Context::code(source, origin, hit);
        context.add_copies(copies);
        context
    });
    contexts.collect()
}
