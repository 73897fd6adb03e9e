//! The signals that code takes from other text that matched: from its tests, and from pages and code that name it.

use std::collections::{BTreeMap, BTreeSet};

use super::analysis::{Field, as_written};
use super::corpus::Corpus;
use super::sheet::Sheet;
use super::weights::Signal;
use crate::report::Result;
use crate::text::role::Role;
use crate::text::terms;

/// How many of the best chunks are followed, and how many names in each.
const MAX_FOLLOWED: usize = 4;
const MAX_NAMES: usize = 48;
/// A name with more definitions leads nowhere.
const MAX_DEFINITIONS: usize = 8;
/// What a definition's file gains, beside its chunk.
const LINKED_FILE: f32 = 0.5;
/// What a test's best chunk lends, beside its whole text.
const LENT_CHUNK: f32 = 0.4;

/// Tests and guides say in plain words what code does, so a source file matches as well as those named after it.
pub fn add_tests(sheet: &mut Sheet) {
    let catalog = sheet.catalog;
    let text = |sheet: &Sheet, file: usize| sheet.shared[file][Signal::File as usize] / sheet.weight(Signal::File);
    let mut described = vec![(0.0_f32, 0.0_f32); catalog.subjects.len()];
    for (number, file) in catalog.files.iter().enumerate().filter(|(_, file)| file.role != Role::Source) {
        if text(sheet, number) > 0.0 {
            let (whole, chunk) = &mut described[file.subject];
            *whole = whole.max(text(sheet, number));
            *chunk = chunk.max(sheet.best_by(number, |chunk| sheet.text[chunk as usize]).unwrap_or_default().1);
        }
    }
    for (number, file) in catalog.files.iter().enumerate().filter(|(_, file)| file.role == Role::Source) {
        let (own, (whole, chunk)) = (text(sheet, number), described[file.subject]);
        if own > 0.0 {
            sheet.add_to_file(number, Signal::Tests, (whole - own).max(0.0) + LENT_CHUNK * chunk);
        }
    }
}

/// A question in everyday words matches the page that explains a thing, and that names its code. A report matches the
/// code that its writer called, and the fault is often in what that calls.
pub fn add_linked(sheet: &mut Sheet, corpus: &impl Corpus) -> Result<()> {
    let catalog = sheet.catalog;
    let roles = if sheet.question.is_report() { &[Role::Source][..] } else { &[Role::Docs, Role::Example] };
    let files = catalog.files.iter().enumerate().filter(|(_, file)| roles.contains(&file.role) && !file.is_history);
    let best = |(file, _)| {
        let (chunk, own) = sheet.best_chunk(file).filter(|(_, own)| *own > 0.0)?;
        Some((chunk, own + sheet.shared_sum(file) / 2.0))
    };
    let mut followed: Vec<_> = files.filter_map(best).collect();
    followed.sort_by(|a, b| b.1.total_cmp(&a.1));
    for (place, (from, sum)) in followed.into_iter().take(MAX_FOLLOWED).enumerate() {
        let named = named_in(corpus, from)?;
        let each = sum / (1.0 + place as f32 / 2.0) / (named.len() as f32).sqrt();
        let mut files: BTreeMap<usize, f32> = BTreeMap::new();
        for definitions in &named {
            for &chunk in definitions {
                sheet.add_to_chunk(chunk, Signal::Linked, each / definitions.len() as f32);
                *files.entry(catalog.file_of(chunk)).or_default() += 1.0 / definitions.len() as f32;
            }
        }
        for (file, share) in files.into_iter().filter(|(file, _)| *file != catalog.file_of(from)) {
            sheet.add_to_file(file, Signal::Linked, LINKED_FILE * each * share.min(1.0));
        }
    }
    Ok(())
}

/// For each name that a chunk uses, the chunks of source that define it.
fn named_in(corpus: &impl Corpus, from: u32) -> Result<Vec<Vec<u32>>> {
    let catalog = corpus.catalog();
    let text = corpus.text(catalog.file_of(from), catalog.span(from).bytes())?;
    let is_name = |(at, word): &(usize, &str)| {
        let is_compound = word.chars().skip(1).any(|it| it == '_' || it.is_uppercase());
        word.len() > 2 && (is_compound || text[at + word.len()..].starts_with(['(', '`']))
    };
    let (mut seen, mut named) = (BTreeSet::new(), Vec::new());
    for (_, name) in terms::words(text).filter(is_name).filter(|(_, name)| seen.insert(*name)).take(MAX_NAMES) {
        let defining = corpus.postings(Field::Symbol, &as_written(name))?.into_iter().map(|posting| posting.chunk);
        let mut chunks: Vec<_> =
            defining.filter(|it| catalog.files[catalog.file_of(*it)].role == Role::Source).collect();
        chunks.sort_unstable();
        if (1..=MAX_DEFINITIONS).contains(&chunks.len()) && !chunks.contains(&from) {
            named.push(chunks);
        }
    }
    Ok(named)
}
