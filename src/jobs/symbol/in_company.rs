//! A name in all the repositories that a pattern covers.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Reply, Start};
use crate::catalog::RepoPattern;
use crate::index::Found;
use crate::jobs::Services;
use crate::jobs::company::Company;
use crate::jobs::paging::{self, Pages};
use crate::rank::Field;
use crate::report::{Code, Gap, Reason, Result};
use crate::runtime::{Portion, RequestContext, Stop};
use crate::snapshot::StoredFile;
use crate::syntax::navigate::{self, File, Symbol};
use crate::text::Filter;
use crate::text::role::Role;

/// The files are held in memory together. This is about 64 MB of them.
const MAX_TERMS: u64 = 8_000_000;

pub struct Asked {
    pub symbol: Symbol,
    pub filter: Filter,
    pub limit: usize,
    pub pages: Pages,
}

#[derive(Serialize, Deserialize)]
pub struct Position {
    /// Of the files that have the name, so that a push which leaves them alone does not move it.
    files: paging::Digest,
    start: Start,
}

pub async fn search(
    services: &Services,
    cx: &RequestContext,
    repos: &RepoPattern,
    asked: Asked,
    cursor: Option<Position>,
) -> Result<Reply> {
    let Asked { symbol, filter, limit, pages } = asked;
    let company = Company::open(services, cx, &[repos], &[]).await?;
    let (wanted, all) = candidates(services, cx, &company, &symbol, &filter).await?;
    let (loading, mut loaded) = (cx.portion(Portion::Gathering), Vec::new());
    while loaded.len() < wanted.len() {
        match company.files.load(&loading, company.files.batch(&wanted[loaded.len()..])).await {
            Err(error) if error.code == Code::DeadlineExceeded && !loaded.is_empty() => break,
            files => loaded.extend(files?),
        }
    }
    let mut read: Vec<(Found, StoredFile)> = wanted.into_iter().zip(loaded).collect();
    let find = move |stop: &Stop| {
        read.sort_by_key(|(found, _)| *found);
        let mut files = Vec::new();
        for (number, (found, stored)) in read.iter().enumerate() {
            let (repo, path) = (&company.repos[found.collection as usize].full_name, company.path(*found));
            let (role, is_redacted) = (company.files.role(*found), stored.redacted);
            files.push(File { number, repo, path, text: stored.text()?, packed: &stored.packed, role, is_redacted });
        }
        let stamps = read.iter().map(|(found, _)| company.files.entry(*found).stamp);
        let seal =
            paging::digest(files.iter().zip(stamps).map(|(it, stamp)| format!("{} {} {stamp}", it.repo, it.path)));
        if cursor.as_ref().is_some_and(|cursor| cursor.files != seal) {
            return Err(paging::outdated("the code"));
        }
        let places = navigate::find(&symbol, &files, &filter, &|| stop.is_due())?;

        let mut origins = HashMap::new();
        for (found, _) in &read {
            origins.entry(found.collection).or_insert_with(|| company.origin(*found));
        }
        let start = cursor.map_or_else(Start::default, |cursor| cursor.start);
        let mut reply = Reply::page(&symbol, &places, start, limit, &|number| {
            Ok((files[number], &origins[&read[number].0.collection]))
        })?;
        reply.report.detail = company.unmatched(&filter).or(reply.report.detail);
        let advice = "definitions first; narrow it with `paths` or a longer pattern";
        let cut = (read.len() < all)
            .then(|| format!("{} of the {all} files that may have the name were read, {advice}", read.len()));
        let report = company
            .unsearched(&filter, &symbol.name)
            .add_to(reply.report.with(cut.map(|cut| Gap::new(Reason::Truncated, cut))));
        let next_cursor = start.next(&places, limit).map(|start| pages.cursor(&Position { files: seal, start }));
        Ok(Reply { report, coverage: Some(company.coverage), next_cursor, ..reply })
    };
    let reply = services.cpu.run_until(cx, find).await??;
    cx.repos.note(reply.definitions.iter().map(|it| &it.repo).chain(reply.references.iter().map(|it| &it.repo)));
    Ok(Reply { usage: cx.usage(), ..reply })
}

/// The files to read, those that matter most first, and how many could have a place to list.
async fn candidates(
    services: &Services,
    cx: &RequestContext,
    company: &Company,
    symbol: &Symbol,
    filter: &Filter,
) -> Result<(Vec<Found>, usize)> {
    let mut files = match symbol.terms() {
        Some(terms) => company.files.having(cx, Field::Body, &terms).await?,
        None => company.files.all().collect(),
    };
    let names: Vec<_> = [&symbol.name].into_iter().chain(&symbol.owner).map(|name| name.to_lowercase()).collect();
    let defining = company.files.having(cx, Field::Symbol, &names).await?;
    let (company, filter) = (company.clone(), filter.clone());
    let choose = move || {
        // What `paths` leave out is read too while there is room, because it helps to tell what a reference means.
        let is_needed = |file: &Found| defining.binary_search(file).is_ok() || filter.allows(company.path(*file));
        files.sort_by_cached_key(|file| {
            (defining.binary_search(file).is_err(), !is_needed(file), company.files.role(*file) != Role::Source)
        });
        let (needed, mut terms) = (files.partition_point(is_needed), 0);
        files.retain(|file| {
            terms += u64::from(company.files.entry(*file).length);
            terms <= MAX_TERMS
        });
        (files, needed)
    };
    services.cpu.run_slow(cx, choose).await
}
