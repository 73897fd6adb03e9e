//! The signals from what a question names: definitions, files and modules, and the frames of a trace.

use foldhash::HashMap;

use super::analysis::{Field, as_written, title};
use super::clues::{Path, Symbol};
use super::corpus::{Corpus, Posting};
use super::sheet::Sheet;
use super::weights::Signal;
use crate::report::Result;
use crate::text::forms::plain;
use crate::text::role::Role;
use crate::text::terms;

/// How many times a definition counts when the question is its name and nothing else.
const BARE: f32 = 10.0;
/// What is left of a definition's signal if its letter case, or the type it belongs to, is not the question's.
const INEXACT: f32 = 0.5;
/// What the later chunks of a definition that a report names are given, beside its first.
const INSIDE: f32 = 0.3;
/// A module is often named only to import from it.
const MODULE: f32 = 0.7;
/// How quickly frames count for less, from the innermost out.
const OUTWARD: f32 = 0.5;

/// Returns the files that alone define an identifier of the title.
pub fn add_definitions(sheet: &mut Sheet, corpus: &impl Corpus, rarities: &HashMap<&str, f32>) -> Result<Vec<usize>> {
    let (catalog, question) = (sheet.catalog, sheet.question);
    let (mut matches, mut total, mut named) = (Vec::new(), 0.0_f32, Vec::new());
    for symbol in &question.symbols {
        let defining = corpus.postings(Field::Symbol, &symbol.name.to_lowercase())?;
        let files = catalog.count_by_file(&defining);
        match files[..] {
            [] => continue,
            [(only, _)] if symbol.in_title && terms::parts(&symbol.name).len() > 1 => named.push(only),
            _ => {}
        }
        // Every reproduction calls the project's commonest names.
        let rarity = rarities.get(terms::whole(&symbol.name).as_str()).copied().unwrap_or(0.5);
        let weight = symbol.certainty * if question.is_symbol { 1.0 } else { rarity };
        total += weight;
        let fits = fits(corpus, symbol, &defining, files.len())?;
        matches.extend(fits.into_iter().map(|(chunk, fit)| (chunk, weight * fit)));
        if question.is_report() {
            let inside = corpus.postings(Field::Within, &symbol.name.to_lowercase())?;
            matches.extend(inside.iter().map(|it| (it.chunk, INSIDE * weight / (files.len() as f32).sqrt())));
        }
    }
    let scale = if question.is_symbol { BARE } else { total.max(1.0).sqrt().recip() };
    matches.into_iter().for_each(|(chunk, value)| sheet.add_to_chunk(chunk, Signal::Definition, scale * value));
    Ok(named)
}

/// How likely each definition of a name is to be the one that is meant.
fn fits(corpus: &impl Corpus, symbol: &Symbol, defining: &[Posting], files: usize) -> Result<Vec<(u32, f32)>> {
    let catalog = corpus.catalog();
    let chunks = |field, term: &str| -> Result<Vec<u32>> {
        Ok(corpus.postings(field, term)?.iter().map(|posting| posting.chunk).collect())
    };
    let (mut exact, mut owned) = (chunks(Field::Symbol, &as_written(&symbol.name))?, Vec::new());
    if let Some(owner) = &symbol.owner {
        owned = [chunks(Field::Within, owner)?, chunks(Field::Symbol, owner)?].concat();
    }
    exact.sort_unstable();
    owned.sort_unstable();
    let exact_files = exact.chunk_by(|a, b| catalog.file_of(*a) == catalog.file_of(*b)).count();
    let fit = |&Posting { chunk, .. }: &Posting| {
        let (case, rivals) = if exact.binary_search(&chunk).is_ok() { (1.0, exact_files) } else { (INEXACT, files) };
        let place = match (owned.binary_search(&chunk).is_ok(), owned.is_empty()) {
            (true, _) => 1.0,
            (_, true) => 1.0 / (rivals as f32).sqrt(),
            _ => INEXACT / (rivals as f32).sqrt(),
        };
        (chunk, case * place)
    };
    Ok(defining.iter().map(fit).collect())
}

pub fn add_cited(sheet: &mut Sheet) {
    let mut cited: HashMap<usize, f32> = HashMap::default();
    for path in &sheet.question.paths {
        let files = files_at(sheet, path);
        let value = path.weight / files.len() as f32 * if path.ending.is_some() { 1.0 } else { MODULE };
        for file in files {
            cited.entry(file).and_modify(|best| *best = best.max(value)).or_insert(value);
        }
    }
    cited.into_iter().for_each(|(file, value)| sheet.add_to_file(file, Signal::Cited, value));
}

/// Those that share the most names with a path. A module's may go on to a definition, as `shop.cart.pay` does.
fn files_at(sheet: &Sheet, Path { names, ending, .. }: &Path) -> Vec<usize> {
    let (catalog, mut found) = (sheet.catalog, Vec::new());
    let first = if ending.is_some() { names.len() - 1 } else { 1 };
    for (index, name) in names.iter().enumerate().skip(first) {
        for file in catalog.with_in_name(&format!("{name}\n")) {
            let path = plain(&catalog.files[file].path).to_lowercase();
            let (folders, stem) = title(&path);
            let shared = folders.rsplit('/').zip(names[..index].iter().rev()).take_while(|(a, b)| a == b).count();
            let is_module = shared > 0 && catalog.files[file].role == Role::Source;
            if stem == name && ending.as_ref().map_or(is_module, |ending| path.ends_with(ending)) {
                found.push(((shared, index), file));
            }
        }
    }
    let best = found.iter().map(|(fit, _)| *fit).max();
    found.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, file)| file).collect()
}

/// The fault is often near a frame and not in it, so its file gains as well.
pub fn add_frames(sheet: &mut Sheet, at_frames: &[u32]) {
    let catalog = sheet.catalog;
    let in_source = at_frames.iter().filter(|chunk| catalog.files[catalog.file_of(**chunk)].role == Role::Source);
    for (place, &chunk) in in_source.enumerate() {
        let (file, value) = (catalog.file_of(chunk), 1.0 / (1.0 + OUTWARD * place as f32));
        sheet.add_to_chunk(chunk, Signal::Trace, value);
        if sheet.shared[file][Signal::Trace as usize] == 0.0 {
            sheet.add_to_file(file, Signal::Trace, value);
        }
    }
}
