//! From scored chunks to hits: a closer look at the best, a spread over files, and neighbours merged.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use strum::VariantArray;

use super::corpus::{Catalog, Corpus};
use super::phrases::{self, Reader};
use super::score::Scores;
use super::weights::Signal;
use super::{Hit, Meaning, Question, frames};
use crate::report::Result;
use crate::text::role::Role;
use crate::text::{Filter, Masked};

/// How many of the best chunks are read for the question's phrases.
const READ_CHUNKS: usize = 24;
/// What is left of a score after a better file of the same kind, for kinds that were not asked for.
const SAME_KIND: f32 = 0.7;
/// What is left of a score after one better hit in the same file, and after many. A report is about one place, and
/// says less about which lines of it.
const REPEAT: (f32, f32) = (0.45, 0.42);
const REPEAT_IN_REPORT: (f32, f32) = (0.65, 0.5);
const REPEAT_IN_DEPTH: (f32, f32) = (0.8, 0.65);
/// A neighbour joins a hit if it matches at least this well, relative to the hit.
const NEIGHBOUR: f32 = 0.8;
const MAX_HIT_BYTES: usize = 4000;
/// A frame's function is given from its first line, if that takes no more than this.
const MAX_FRAME_BYTES: usize = 8000;
/// The sum of signals that scores one half.
const HALF_SCORE: f32 = 0.7;
/// Only a trace's frames score above this.
const BELOW_FRAMES: f32 = 0.95;

#[derive(Clone, Copy)]
struct Candidate {
    chunk: u32,
    total: f32,
    /// The values of [`phrases::SIGNALS`].
    read: [f32; 3],
    meaning: Option<f32>,
    repeat: f32,
    /// Its place among the trace's frames.
    frame: Option<usize>,
}

/// The best `limit` hits, each with its file's number.
pub fn search(corpus: &impl Corpus, question: &Question, filter: &Filter, limit: usize) -> Result<Vec<(usize, Hit)>> {
    ranked(corpus, question, None, filter, limit, usize::MAX)
}

pub fn search_by_meaning(
    corpus: &impl Corpus,
    question: &Question,
    meaning: &Meaning,
    filter: &Filter,
    limit: usize,
) -> Result<Vec<(usize, Hit)>> {
    ranked(corpus, question, Some(meaning), filter, limit, usize::MAX)
}

pub(super) fn ranked(
    corpus: &impl Corpus,
    question: &Question,
    meaning: Option<&Meaning>,
    filter: &Filter,
    limit: usize,
    per_file: usize,
) -> Result<Vec<(usize, Hit)>> {
    let catalog = corpus.catalog();
    let at_frames = frames::locate(corpus, question)?;
    let scores = Scores::new(corpus, question, &at_frames)?;
    let is_wanted = |file: &usize| scores.has_match(*file) && filter.allows(&catalog.files[*file].path);
    let files: Vec<_> = (0..catalog.files.len()).filter(is_wanted).collect();
    let mut candidates = shortlist(catalog, &scores, &files, limit);
    if let Some(reader) = Reader::new(question) {
        let worth_reading = worth_reading(catalog, question, &scores, &files, &mut candidates);
        for candidate in candidates.iter_mut().filter(|it| worth_reading.contains(&it.chunk)) {
            let file = catalog.file_of(candidate.chunk);
            candidate.read = reader.read(corpus.text(file, catalog.span(candidate.chunk).bytes())?);
            candidate.total += candidate.read.iter().sum::<f32>() * scores.prior(file);
        }
        candidates.sort_unstable_by(best_first);
    }
    if let Some(meaning) = meaning {
        candidates = with_meaning(catalog, question, &scores, meaning, filter, &candidates, limit);
    }

    let at_frames = at_frames.into_iter().filter(|_| question.is_trace);
    let at_frames = at_frames.filter(|chunk| filter.allows(&catalog.files[catalog.file_of(*chunk)].path));
    let at_frames =
        at_frames.enumerate().map(|(place, chunk)| Candidate { frame: Some(place), ..Candidate::new(chunk, 0.0) });

    let mut chosen: Vec<(Candidate, RangeInclusive<u32>)> = Vec::new();
    for candidate in at_frames.chain(spread(catalog, question, candidates, per_file)) {
        if chosen.len() == limit {
            break;
        }
        let is_taken = |chunk: u32| chosen.iter().any(|(_, chunks)| chunks.contains(&chunk));
        if is_taken(candidate.chunk) {
            continue;
        }
        let own = widen(catalog, &scores, candidate, is_taken);
        let joined = |chunks: &RangeInclusive<u32>| *chunks.start().min(own.start())..=*chunks.end().max(own.end());
        let touches =
            |chunks: &RangeInclusive<u32>| chunks.end() + 1 == *own.start() || own.end() + 1 == *chunks.start();
        // Frames stay apart, so that each is one definition and their order shows.
        let mut others = chosen.iter_mut().filter(|(other, _)| other.frame.is_none());
        match others.find(|(_, chunks)| touches(chunks) && fits(catalog, joined(chunks), MAX_HIT_BYTES)) {
            Some((_, chunks)) => *chunks = joined(chunks),
            None => chosen.push((candidate, own)),
        }
    }
    chosen.into_iter().map(|(candidate, chunks)| hit(corpus, question, &scores, candidate, chunks)).collect()
}

impl Candidate {
    fn new(chunk: u32, total: f32) -> Self {
        Self { chunk, total, read: [0.0; 3], meaning: None, repeat: 1.0, frame: None }
    }

    fn signals(&self, scores: &Scores, file: usize) -> BTreeMap<&'static str, f32> {
        let mut added = scores.signals(self.chunk);
        phrases::SIGNALS.into_iter().zip(self.read).for_each(|(signal, value)| added[signal as usize] = value);
        let mut signals: BTreeMap<_, _> = Signal::VARIANTS.iter().map(|signal| signal.name()).zip(added).collect();
        signals.extend([("role", scores.prior(file)), ("repeat", self.repeat)]);
        signals.extend(self.meaning.map(|meaning| ("meaning", meaning)));
        signals.extend(self.frame.map(|place| ("frame", place as f32 + 1.0)));
        signals
    }

    fn score(&self) -> f32 {
        match self.frame {
            Some(place) => BELOW_FRAMES + (1.0 - BELOW_FRAMES) / (place as f32 + 1.25),
            None => BELOW_FRAMES * (1.0 - 0.5_f32.powf(self.total / HALF_SCORE)),
        }
    }
}

fn best_first(a: &Candidate, b: &Candidate) -> std::cmp::Ordering {
    b.total.total_cmp(&a.total).then(a.chunk.cmp(&b.chunk))
}

/// The matching chunks of the best files, best first.
fn shortlist(catalog: &Catalog, scores: &Scores, files: &[usize], limit: usize) -> Vec<Candidate> {
    let weighed = |file: usize| {
        let prior = scores.prior(file);
        move |(chunk, sum)| Candidate::new(chunk, sum * prior)
    };
    let best_of = |file: &usize| scores.best_match(*file).map(weighed(*file));
    let wanted = limit.max(READ_CHUNKS);
    let files = best(files.iter().filter_map(best_of), wanted).into_iter().map(|best| catalog.file_of(best.chunk));
    let mut chunks: Vec<_> = files.flat_map(|file| best(scores.matches(file).map(weighed(file)), wanted)).collect();
    chunks.sort_unstable_by(best_first);
    chunks
}

/// The chunks that would be shown first, and those whose own text matches best: a message is often written in a file
/// that is about something else. The latter are added to the candidates.
fn worth_reading(
    catalog: &Catalog,
    question: &Question,
    scores: &Scores,
    files: &[usize],
    candidates: &mut Vec<Candidate>,
) -> Vec<u32> {
    let first = spread(catalog, question, candidates.clone(), usize::MAX);
    let closest = |file: &usize| {
        let (chunk, text) = scores.best_text(*file)?;
        Some(Candidate::new(chunk, text * scores.prior(*file)))
    };
    let wordings = best(files.iter().filter_map(closest), READ_CHUNKS);
    for &Candidate { chunk, .. } in &wordings {
        if candidates.iter().all(|known| known.chunk != chunk) {
            candidates.push(Candidate::new(chunk, scores.sum(chunk) * scores.prior(catalog.file_of(chunk))));
        }
    }
    first.iter().take(READ_CHUNKS).chain(&wordings).map(|it| it.chunk).collect()
}

/// The best of all the chunks that words found or that are near in meaning, best first.
fn with_meaning(
    catalog: &Catalog,
    question: &Question,
    scores: &Scores,
    meaning: &Meaning,
    filter: &Filter,
    by_words: &[Candidate],
    limit: usize,
) -> Vec<Candidate> {
    let by_words: &HashMap<_, _> = &by_words.iter().map(|it| (it.chunk, *it)).collect();
    let wanted = limit.max(READ_CHUNKS);
    let of_file = |file: usize| {
        let prior = scores.prior(file);
        let blended = meaning.signals(question, &catalog.files[file], prior).filter_map(|(chunk, signal)| {
            let near = || meaning.brings(chunk).then(|| Candidate::new(chunk, scores.sum(chunk) * prior));
            let found = by_words.get(&chunk).copied().or_else(near)?;
            Some(Candidate { total: found.total * meaning.left_to_words() + signal, meaning: Some(signal), ..found })
        });
        best(blended, wanted)
    };
    let files = (0..catalog.files.len()).filter(|file| filter.allows(&catalog.files[*file].path));
    let mut candidates = best(files.flat_map(of_file), wanted * wanted);
    candidates.sort_unstable_by(best_first);
    candidates
}

/// In no order.
fn best(candidates: impl Iterator<Item = Candidate>, count: usize) -> Vec<Candidate> {
    let mut candidates: Vec<_> = candidates.collect();
    if candidates.len() > count {
        candidates.select_nth_unstable_by(count, best_first);
        candidates.truncate(count);
    }
    candidates
}

/// Lowers each chunk for the better ones like it, so that neither one file nor the tests or docs fill the list.
fn spread(catalog: &Catalog, question: &Question, mut candidates: Vec<Candidate>, per_file: usize) -> Vec<Candidate> {
    let (mut seen, mut best_of_kind) = (vec![0_usize; catalog.files.len()], HashMap::new());
    let (once, often) = match (question.is_in_depth, question.is_report()) {
        (true, _) => REPEAT_IN_DEPTH,
        (_, true) => REPEAT_IN_REPORT,
        _ => REPEAT,
    };
    candidates.retain_mut(|candidate| {
        let file = catalog.file_of(candidate.chunk);
        let (earlier, role) = (&mut seen[file], catalog.files[file].role);
        candidate.repeat = if *earlier == 0 { 1.0 } else { often + (once - often) / *earlier as f32 };
        if role != Role::Source && !question.wanted.has(role) && *best_of_kind.entry(role).or_insert(file) != file {
            candidate.repeat *= SAME_KIND;
        }
        candidate.total *= candidate.repeat;
        *earlier += 1;
        *earlier <= per_file
    });
    candidates.sort_unstable_by(best_first);
    candidates
}

/// The candidate's chunk with the neighbours that belong with it.
fn widen(
    catalog: &Catalog,
    scores: &Scores,
    candidate: Candidate,
    is_taken: impl Fn(u32) -> bool,
) -> RangeInclusive<u32> {
    let (mut first, mut last) = (candidate.chunk, candidate.chunk);
    let in_file = catalog.files[catalog.file_of(first)].chunks();
    let is_frame = candidate.frame.is_some();
    let most = if is_frame { MAX_FRAME_BYTES } else { MAX_HIT_BYTES };
    let is_free = |chunk: u32| in_file.contains(&chunk) && !is_taken(chunk);
    let matches =
        |chunk: u32| !is_frame && scores.worth_showing(chunk) > NEIGHBOUR * scores.worth_showing(candidate.chunk);
    let continues = |chunk: u32| is_frame && catalog.span(chunk).continues;
    while first > 0
        && is_free(first - 1)
        && (matches(first - 1) || continues(first))
        && fits(catalog, first - 1..=last, most)
    {
        first -= 1;
    }
    while is_free(last + 1) && (matches(last + 1) || continues(last + 1)) && fits(catalog, first..=last + 1, most) {
        last += 1;
    }
    first..=last
}

/// Whether a run of chunks can be one hit.
fn fits(catalog: &Catalog, chunks: RangeInclusive<u32>, most_bytes: usize) -> bool {
    let (first, last) = (catalog.span(*chunks.start()), catalog.span(*chunks.end()));
    catalog.file_of(*chunks.start()) == catalog.file_of(*chunks.end())
        && first.cell == last.cell
        && (last.end_byte - first.start_byte) as usize <= most_bytes
        && chunks.into_iter().all(|chunk| !catalog.span(chunk).is_partial)
}

fn hit(
    corpus: &impl Corpus,
    question: &Question,
    scores: &Scores,
    candidate: Candidate,
    chunks: RangeInclusive<u32>,
) -> Result<(usize, Hit)> {
    let catalog = corpus.catalog();
    let number = catalog.file_of(candidate.chunk);
    let (file, first, last) = (&catalog.files[number], catalog.span(*chunks.start()), catalog.span(*chunks.end()));
    let text = corpus.text(number, first.bytes().start..last.bytes().end)?;
    let hit = Hit {
        path: file.path.to_string(),
        start_line: first.start_line,
        end_line: last.end_line,
        cell: first.cell,
        text: Masked::stored(text, file.layout.redacted || first.cell.is_some()),
        lossy: file.layout.lossy,
        score: candidate.score(),
        signals: if question.is_explained { candidate.signals(scores, number) } else { BTreeMap::new() },
    };
    Ok((number, hit))
}
