//! The `meaning` signal: how near a chunk's vector is to the question's. It counts only as far as words matched badly,
//! because where they match well they are right far more often. `docs/meaning.md` has the measurements.

use super::Question;
use super::corpus::File;
use crate::text::role::Role;

/// Words have matched well from the first of these scores, and badly up to the second.
const GATE: (f32, f32) = (0.6, 0.4);
/// No chunk has most of so many different words, so a low score does not show that they matched badly.
const LONG_REPORT_WORDS: usize = 25;
/// Similarities up to the first say nothing, and from the second they count in full: any chunk's, and the best one's,
/// because among thousands some chunk is a little like any question.
const RELATED: (f32, f32) = (0.1, 0.2);
const ANSWERED: (f32, f32) = (0.17, 0.27);
/// What each standard deviation above the mean adds, and what is left of the words' signals beside that.
const WEIGHT: f32 = 0.15;
const WORDS: f32 = 0.5;
/// The part that comes from the best chunk of the same file.
const FILE: f32 = 0.3;
/// Prose is nearer to any question than code is. A kind of file that was not asked for has this prior at most, twice.
const NOT_SOURCE: f32 = 0.8;
/// A few chunks say little about how similarities are spread, so the best is taken to be no further out than this.
const MAX_DEVIATIONS: f32 = 5.0;
const MIN_DEVIATION: f32 = 0.001;

/// How badly words matched, from 0 to 1, given the best score that they gave. A name or a trace means only itself.
pub fn weakness(question: &Question, best_score: f32) -> f32 {
    let is_word =
        matches!(&question.symbols[..], [only] if only.owner.is_none() && only.name.chars().all(char::is_lowercase));
    let is_exact = (question.is_symbol && !is_word) || !question.frames.is_empty();
    let is_long =
        question.is_report() && question.terms.iter().filter(|it| !it.is_variant).count() >= LONG_REPORT_WORDS;
    if is_exact || is_long { 0.0 } else { ramp(best_score, GATE) }
}

/// Of a question's similarities to all the chunks that a request covers, or to a fair sample of them with the best.
#[derive(Debug, Clone, Copy)]
pub struct Spread {
    mean: f32,
    deviation: f32,
    best: f32,
}

pub struct Meaning {
    /// For each of a corpus's chunks. NaN, or past the end, where it has no vector.
    pub similarities: Vec<f32>,
    pub spread: Spread,
    pub weakness: f32,
}

impl Spread {
    /// NaN does not count. Nor does the best, in the mean, or among a few chunks it could never stand out.
    pub fn of(similarities: impl IntoIterator<Item = f32>) -> Self {
        let (mut count, mut sum, mut squares, mut best) = (0.0, 0.0, 0.0, f32::NAN);
        for similarity in similarities.into_iter().filter(|it| !it.is_nan()) {
            if !best.is_nan() {
                let other = f64::from(best.min(similarity));
                (count, sum, squares) = (count + 1.0, sum + other, squares + other * other);
            }
            best = best.max(similarity);
        }
        let [mean, square] = [sum, squares].map(|sum| sum / f64::max(count, 1.0));
        let deviation = (square - mean * mean).sqrt() as f32;
        let (mean, best) = (mean as f32, best.max(0.0));
        Self { mean, deviation: deviation.max((best - mean) / MAX_DEVIATIONS).max(MIN_DEVIATION), best }
    }
}

impl Meaning {
    /// What the sum of the words' signals is multiplied by.
    pub(super) fn left_to_words(&self) -> f32 {
        1.0 - (1.0 - WORDS) * self.gate()
    }

    /// What it adds to each chunk of a file, where `prior` is what that kind of file keeps of a score.
    pub(super) fn signals(
        &self,
        question: &Question,
        file: &File,
        prior: f32,
    ) -> impl Iterator<Item = (u32, f32)> + use<'_> {
        let chunks = file.chunks();
        let best = chunks.clone().map(|chunk| self.nearness(chunk)).fold(0.0, f32::max);
        let is_wanted = |role| role == Role::Source || question.wanted.has(role);
        let weight = WEIGHT * self.gate() * if is_wanted(file.role) { prior } else { prior.min(NOT_SOURCE).powi(2) };
        chunks.map(move |chunk| (chunk, weight * ((1.0 - FILE) * self.nearness(chunk) + FILE * best)))
    }

    /// Whether meaning alone makes it a candidate.
    pub(super) fn brings(&self, chunk: u32) -> bool {
        self.gate() * self.nearness(chunk) > 0.0
    }

    fn gate(&self) -> f32 {
        self.weakness * ramp(self.spread.best, ANSWERED)
    }

    fn nearness(&self, chunk: u32) -> f32 {
        let Spread { mean, deviation, .. } = self.spread;
        let similarity = self.similarities.get(chunk as usize).filter(|it| !it.is_nan());
        similarity.map_or(0.0, |&it| ((it - mean) / deviation).max(0.0) * ramp(it, RELATED))
    }
}

/// 0 at `from`, and 1 at `to`.
fn ramp(value: f32, (from, to): (f32, f32)) -> f32 {
    ((value - from) / (to - from)).clamp(0.0, 1.0)
}
