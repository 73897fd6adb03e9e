//! Where the definitions that a pull request touches are used and tested, at its head.

use std::collections::HashSet;
use std::sync::Arc;

use super::reply::{RelatedCode, Use};
use crate::catalog::Origin;
use crate::github::pull::{Pull, Section};
use crate::jobs::Services;
use crate::jobs::changes::files::{Content, File, key};
use crate::jobs::changes::{diffs, gaps};
use crate::jobs::memo::Stop;
use crate::rank::Corpus;
use crate::report::{Code, Gap, Reason, Result};
use crate::runtime::RequestContext;
use crate::snapshot::{Snapshot, Unsearched};
use crate::syntax::diff::{Symbol, Symbols, symbols_by_words};
use crate::syntax::navigate::{self, Home, Place};
use crate::syntax::{self, Kind};
use crate::text::role::Role;
use crate::text::{Filter, Marks, Masked, decode};

const MAX_FILES: usize = 100;
const MAX_SYMBOLS: usize = 30;
/// Of usages, and of tests.
const MAX_SHOWN: usize = 5;
const BY_WORDS: &str = "its language has no grammar here, so definitions were found by words, and some may be missed";

#[derive(Clone)]
struct Touched {
    path: String,
    change: &'static str,
    symbol: Symbol,
}

/// `files` has its source files first.
pub async fn find(
    services: &Services,
    cx: &RequestContext,
    pull: &Pull,
    files: &Arc<[File]>,
) -> Result<Section<Vec<RelatedCode>>> {
    let sources = files.iter().take_while(|file| file.role == Role::Source).count();
    let (mut touched, mut gaps) = touched(services, cx, files, sources.min(MAX_FILES)).await?;
    if touched.len() > MAX_SYMBOLS || sources > MAX_FILES {
        let detail = format!(
            "only the first {MAX_SYMBOLS} definitions in the first {MAX_FILES} files were looked up; narrow it with `paths`"
        );
        gaps.push(Gap::new(Reason::ListCapped, detail));
        touched.truncate(MAX_SYMBOLS);
    }
    if touched.is_empty() {
        return Ok(Section::list(Vec::new(), gaps));
    }
    let (repo, head) = (&pull.repo, &pull.metadata.head_sha);
    let origin = Origin::GitHub { repo: pull.readable(cx).await?, commit: head.clone() };
    let snapshot = services.catalog.snapshot(&cx.leaving_time_to_reply(), &origin).await?;
    let searched = snapshot.clone();
    let Unsearched { gaps: missed, minor } =
        services.cpu.run(cx, move || searched.unsearched(&Filter::default(), "")).await?;
    let wanted = Vec::from_iter(touched.iter().map(Touched::wanted));
    // A snapshot can gain the files that it missed.
    let options = format!("{} {head} {wanted:?} {missed:?}", repo.full_name);
    let key = key("related code", &options, &files[..sources.min(MAX_FILES)]);
    let look_up = move |stop: Stop| {
        let found = touched.iter().map(|it| it.look_up(&snapshot, &origin, stop)).collect::<Result<Vec<_>>>()?;
        Ok((found, touched.len() * MAX_SHOWN * 2000))
    };
    let found = services.memo.get(cx, cx.leaving_time_to_reply().deadline, key, look_up).await?;
    // That a definition has no users is known only if every file was searched.
    let minor = minor.into_iter().filter(|_| found.iter().any(|code| code.total == 0));
    Ok(Section::list(found.to_vec(), gaps.into_iter().chain(missed).chain(minor)))
}

/// In the first `count` files. Changed and removed definitions come first, since they can break their users.
async fn touched(
    services: &Services,
    cx: &RequestContext,
    files: &Arc<[File]>,
    count: usize,
) -> Result<(Vec<Touched>, Vec<Gap>)> {
    let (mut all, mut gaps) = (Vec::new(), Vec::new());
    for (at, diffed) in diffs::of(services, cx, files, 0..count, 0, None).await?.into_iter().enumerate() {
        let (path, analysis) = (files[at].listed.filename.as_str(), &diffed.change.analysis);
        let unknown = |reason| (path, Gap::new(reason, "its definitions are not known"));
        match (&files[at].content, analysis.analysis_skipped) {
            (Content::Texts(sides), skipped)
                if !diffed.hunks.is_empty() && (!syntax::is_parsed(path) || skipped == Some(Code::TooLarge.into())) =>
            {
                let sides = sides.clone();
                let by_words = move || {
                    let [old, new] = sides.each_ref().map(|side| Masked::new(decode(side).text));
                    symbols_by_words(&old, &new)
                };
                all.push((path, services.cpu.run_slow(cx, by_words).await?));
                gaps.push(skipped.map_or((path, Gap::new(Reason::NoGrammar, BY_WORDS)), |reason| {
                    (path, Gap::new(reason, "it was not parsed, so definitions were found by words"))
                }));
            }
            (Content::Unread(_) | Content::Withheld, _) => gaps.push(unknown(Reason::NoContent)),
            (_, Some(Reason::Incomplete)) => {
                all.push((path, analysis.symbols.clone()));
                gaps.push((path, Gap::new(Reason::Incomplete, "its grammar failed on changed lines")));
            }
            (_, Some(reason)) => gaps.push(unknown(reason)),
            _ => all.push((path, analysis.symbols.clone())),
        }
    }
    let (mut touched, mut seen) = (Vec::new(), HashSet::new());
    for (at, change) in ["changed", "removed", "added"].into_iter().enumerate() {
        for (path, Symbols { changed, removed, added }) in &all {
            let symbols = [changed, removed, added][at].iter();
            let symbols = symbols.filter(|symbol| !matches!(symbol.kind, Kind::Module | Kind::Implementation));
            let symbols =
                symbols.take(MAX_SYMBOLS * 10).filter(|symbol| seen.insert((*path, used_name(symbol), owner(symbol))));
            touched.extend(symbols.map(|symbol| Touched { path: (*path).into(), change, symbol: symbol.clone() }));
        }
    }
    Ok((touched, gaps::merged(gaps)))
}

impl Touched {
    fn wanted(&self) -> navigate::Symbol {
        let (name, owner) = (used_name(&self.symbol).into(), owner(&self.symbol).cloned());
        let kind = if owner == self.symbol.parent { self.symbol.kind } else { Kind::Class };
        navigate::Symbol { name, owner, home: Some(Home { path: self.path.clone(), kind }) }
    }

    fn look_up(&self, snapshot: &Snapshot, origin: &Origin, stop: Stop) -> Result<RelatedCode> {
        let (repo, mut usages, mut tests, mut total) = (origin.name(), Vec::new(), Vec::new(), 0);
        for (Place { file, byte }, _) in snapshot.find(&repo, &self.wanted(), &Filter::default(), stop)?.references {
            let shown: &mut Vec<Use> = match snapshot.catalog().role(file as usize) {
                Role::Generated | Role::Vendored => continue,
                Role::Test => &mut tests,
                _ => &mut usages,
            };
            total += 1;
            if shown.len() < MAX_SHOWN {
                let file = snapshot.file(&repo, file as usize)?;
                let (line, text) = file.line_at(byte as usize);
                let within = file.structure()?.around(line).next().map(|it| it.name.clone());
                let (url, marks) = (origin.url(file.path, Some((line, line))), Marks::of([&text]));
                shown.push(Use { path: file.path.into(), line, text, within, url, marks });
            }
        }
        let (symbol, parent) = (self.symbol.name.clone(), self.symbol.parent.clone());
        Ok(RelatedCode {
            symbol,
            parent,
            file_path: self.path.clone(),
            change: self.change.into(),
            usages,
            tests,
            total,
        })
    }
}

/// That of its [`used_name`].
fn owner(symbol: &Symbol) -> Option<&String> {
    symbol.parent.as_ref().filter(|parent| *parent != used_name(symbol))
}

/// Callers name a constructor or an operator by its class.
fn used_name(symbol: &Symbol) -> &str {
    let is_implicit = (symbol.name.starts_with("__") && symbol.name.ends_with("__"))
        || matches!(symbol.name.as_str(), "constructor" | "initialize" | "__construct" | "init");
    symbol.parent.as_ref().filter(|_| is_implicit).unwrap_or(&symbol.name)
}
