//! Fits the signals' weights to questions with known answers, by making the right file the likeliest of those found.

use strum::{EnumCount, VariantArray};

use super::weights::{Signal, Signals};

const STEPS: usize = 300;
const STEP: f32 = 0.5;
/// How sharply a higher score makes a file likelier.
const SHARPNESS: f32 = 8.0;
/// What holds each weight to its present value. A suite is small, and a free fit does worse on other repositories.
const PULL: f32 = 0.02;
/// Keeps a case that words cannot answer from counting for more than one that they can.
const HOPELESS: f32 = 0.01;

/// A file that was found for a question.
pub struct Found {
    /// Those of its best context, as `explain` shows them.
    pub signals: Signals,
    pub role: f32,
    pub is_relevant: bool,
}

impl Found {
    pub fn new(signal: impl Fn(&str) -> f32, is_relevant: bool) -> Self {
        let signals = std::array::from_fn(|index| signal(Signal::VARIANTS[index].name()));
        Self { signals, role: signal("role"), is_relevant }
    }

    fn sum(&self, factors: &Signals) -> f32 {
        self.signals.iter().zip(factors).map(|(signal, factor)| signal * factor).sum::<f32>().max(1e-3)
    }
}

/// What to multiply each weight by. Each case is the files that were found for one question.
pub fn fit(cases: &[&[Found]]) -> Signals {
    let mut logs = Signals::default();
    for _ in 0..STEPS {
        let (factors, mut slopes) = (logs.map(f32::exp), logs.map(|log| PULL * log));
        for files in cases {
            let odds: Vec<_> = files.iter().map(|file| (file.sum(&factors) * file.role).powf(SHARPNESS)).collect();
            let all: f32 = odds.iter().sum();
            let right: f32 = files.iter().zip(&odds).filter(|(file, _)| file.is_relevant).map(|(_, odds)| odds).sum();
            for (file, odds) in files.iter().zip(&odds) {
                let excess = odds * (right / all - f32::from(file.is_relevant)) / (right + HOPELESS * all);
                let scale = SHARPNESS * excess / file.sum(&factors) / cases.len() as f32;
                (0..Signal::COUNT).for_each(|index| slopes[index] += scale * file.signals[index] * factors[index]);
            }
        }
        logs.iter_mut().zip(slopes).for_each(|(log, slope)| *log -= STEP * slope);
    }
    logs.map(f32::exp)
}

/// One over the place of the first right file, or 0.
pub fn reciprocal_rank(files: &[Found], factors: &Signals) -> f32 {
    let score = |file: &Found| file.sum(factors) * file.role;
    let best = files.iter().filter(|file| file.is_relevant).map(score).reduce(f32::max);
    best.map_or(0.0, |best| 1.0 / (1 + files.iter().filter(|file| score(file) > best).count()) as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signal_that_the_right_file_has_gains() {
        let file = |has: &str, value, is_relevant| {
            Found::new(|name| if name == has { value } else { f32::from(name == "role") }, is_relevant)
        };
        let files = [file("path", 1.0, false), file("text", 0.9, true)];
        let factors = fit(&[&files]);
        assert_eq!([[1.0; Signal::COUNT], factors].map(|it| reciprocal_rank(&files, &it)), [0.5, 1.0]);
        assert_eq!(factors[Signal::Quote as usize], 1.0);
    }
}
