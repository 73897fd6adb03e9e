//! Where a name is defined and used, among files with stored structures. They may come from many repositories.
//!
//! References go by name and not by type. What stands around each says how likely it is to mean the definition, and
//! one that plainly means another is left out.

mod file;
mod inherit;
mod judge;
mod receiver;
mod renames;
mod symbol;
mod target;
#[cfg(test)]
mod tests;
mod usage;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use file::Opened;
pub use file::{File, Place};
use judge::Judge;
pub use symbol::{Home, Symbol};
pub use target::Confidence;
use target::Target;
pub use usage::{by_use, outlined};

use super::{Definition, Kind};
use crate::report::{Error, Result};
use crate::text::role::Role;
use crate::text::{Filter, terms};

/// In how many files a name that was not found is looked for in other spellings.
const MAX_RESPELT_FILES: usize = 200;
const MAX_SUGGESTIONS: usize = 8;
/// Judging a use reads its line, which in minified code is the file.
const MAX_USES_IN_LINE: usize = 32;

/// In each list the likeliest come first.
#[derive(Debug, Default)]
pub struct Places {
    pub definitions: Vec<Place>,
    /// One for each line.
    pub references: Vec<(Place, Confidence)>,
    /// How many more lines of code have the name, but mean something else by it.
    pub unrelated: usize,
    /// The files among these that were not parsed.
    pub by_words: Vec<usize>,
    /// The files that have the name where their grammar failed.
    pub misread: Vec<usize>,
    /// The other names under which a module offers it. Their uses are not among the references.
    pub passed_on_as: BTreeSet<String>,
    /// Whether it has a definition, listed or not.
    pub is_defined: bool,
    /// If it has no definition: what is defined under other owners, or in other spellings.
    pub similar: Vec<String>,
}

/// `files` are at least those that have one of [`Symbol::terms`], and ties go to the earlier. Only what `filter` allows
/// is listed, but all of them help to tell what a reference means.
pub fn find(symbol: &Symbol, files: &[File], filter: &Filter, stop: &dyn Fn() -> bool) -> Result<Places> {
    search(symbol, None, files, filter, stop)
}

/// `heir` is the owner that was asked for, if that gets the member from `symbol`'s.
fn search(
    symbol: &Symbol,
    heir: Option<&str>,
    files: &[File],
    filter: &Filter,
    stop: &dyn Fn() -> bool,
) -> Result<Places> {
    let mut opened = Vec::new();
    for file in files {
        go_on(stop)?;
        opened.extend(file.open(symbol)?);
    }
    if heir.is_none()
        && let owner @ Some(_) = inherit::base_with(symbol, &opened, files, stop)?
    {
        return search(&Symbol { owner, ..symbol.clone() }, symbol.owner.as_deref(), files, filter, stop);
    }
    let mut places = Places { definitions: definitions(&opened, filter), ..Places::default() };
    let (mut targets, mut ranked) = (HashMap::new(), Vec::new());
    let mut heirs = inherit::heirs(symbol, files, stop);
    heirs.below.extend(heir.zip(symbol.owner.as_deref()));
    for file in opened.iter().filter(|it| filter.allows(it.file.path)) {
        let before = ranked.len();
        let target =
            targets.entry(file.language).or_insert_with(|| Target::new(symbol, &opened, &heirs, file.language));
        if let Some(target) = target {
            references(symbol, file, target, &mut ranked, &mut places, stop)?;
        }
        if !file.structure.is_parsed && (ranked.len() > before || file.wanted().next().is_some()) {
            places.by_words.push(file.file.number);
        }
        places.misread.extend(file.may_hide_definition().then_some(file.file.number));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    places.references = ranked.into_iter().map(|(rank, place)| (place, rank.confidence)).collect();
    places.is_defined = opened.iter().any(|file| file.wanted().next().is_some());
    if !places.is_defined {
        places.similar = similar(symbol, files)?;
    }
    // What was stopped on the way is not all there is.
    go_on(stop).map(|()| places)
}

fn go_on(stop: &dyn Fn() -> bool) -> Result<()> {
    if stop() { Err(Error::deadline("the search for references")) } else { Ok(()) }
}

/// Lower is what a reader wants first.
fn standing(role: Role) -> u8 {
    match role {
        Role::Source | Role::Config | Role::Docs => 0,
        Role::Example => 1,
        Role::Test => 2,
        Role::Generated | Role::Vendored => 3,
    }
}

fn definitions(opened: &[Opened], filter: &Filter) -> Vec<Place> {
    let allowed = opened.iter().filter(|it| filter.allows(it.file.path));
    let mut all = Vec::from_iter(allowed.flat_map(|file| file.wanted().map(move |it| (file, it))));
    all.sort_by_cached_key(|(file, it)| {
        let is_secondary = matches!(it.kind, Kind::Implementation | Kind::Field) || file.is_declaration(it);
        (standing(file.file.role), file.structure.is_local(it), is_secondary, !it.kind.is_type())
    });
    all.into_iter().map(|(file, it)| file.file.place(it.name_byte as usize)).collect()
}

/// Lower is likelier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_not_own_code: bool,
    confidence: Confidence,
    is_import: bool,
    standing: u8,
    is_no_call: bool,
    /// A few lines from each of several files say more than many from one.
    pairs_before_it: usize,
    is_near: Reverse<bool>,
}

/// Adds a file's references to `ranked`, and what else its lines tell to `places`.
fn references(
    symbol: &Symbol,
    file: &Opened,
    target: &Target,
    ranked: &mut Vec<(Rank, Place)>,
    places: &mut Places,
    stop: &dyn Fn() -> bool,
) -> Result<()> {
    let (mut judge, first) = (Judge::new(&symbol.name, file, target), ranked.len());
    // What a changed function does itself is in its diff.
    let own = |it: &&Definition| symbol.home.is_some() && it.kind.is_callable();
    let own = Vec::from_iter(file.wanted().filter(own).map(|it| it.start_line..=it.end_line));
    for on_one_line in
        file.uses.chunk_by(|a, b| a.1 == b.1).filter(|uses| !own.iter().any(|it| it.contains(&uses[0].1)))
    {
        go_on(stop)?;
        let judged = on_one_line.iter().take(MAX_USES_IN_LINE);
        let judged = judged.filter_map(|&(it, line)| Some((judge.confidence(it, line)?, it)));
        let unjudged = on_one_line.get(MAX_USES_IN_LINE).map(|&(it, _)| (Confidence::Low, it));
        let Some((confidence, it)) = judged.chain(unjudged).min_by_key(|(confidence, _)| *confidence) else {
            places.unrelated += 1;
            continue;
        };
        let import = file.import_at(it);
        if places.passed_on_as.len() < MAX_SUGGESTIONS {
            let alias = renames::passed_on_as(it, import, file.file.path, file.file.text);
            places.passed_on_as.extend(alias.map(String::from));
        }
        let rank = Rank {
            is_not_own_code: matches!(file.file.role, Role::Generated | Role::Vendored),
            confidence,
            is_import: import.is_some(),
            standing: standing(file.file.role),
            is_no_call: !it.is_call(),
            pairs_before_it: (ranked.len() - first) / 2,
            is_near: Reverse(target.is_beside(file.file)),
        };
        ranked.push((rank, file.file.place(it.byte)));
    }
    Ok(())
}

fn similar(symbol: &Symbol, files: &[File]) -> Result<Vec<String>> {
    let (term, mut names) = (terms::whole(&symbol.name), Vec::new());
    let plain = |name: &str| name.replace('_', "").to_lowercase();
    let start = plain(&symbol.name).chars().take(3).collect::<String>();
    for file in files.iter().take(MAX_RESPELT_FILES) {
        let structure = file.structure()?;
        for it in structure.all().filter(|it| plain(&it.name).starts_with(&start) && terms::whole(&it.name) == term) {
            let name = structure.full_name(it);
            if names.len() < MAX_SUGGESTIONS && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    Ok(names)
}
