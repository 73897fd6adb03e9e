//! The signals that each chunk and each file has been given so far, times their weights.

use super::Question;
use super::corpus::Catalog;
use super::weights::{Signal, Signals};

pub struct Sheet<'a> {
    pub catalog: &'a Catalog,
    pub question: &'a Question,
    /// For each chunk: its `Text`, and the sum of the signals that it does not share with its file.
    pub text: Vec<f32>,
    pub own: Vec<f32>,
    /// The rest of those sums, of which there are few.
    credits: Vec<(u32, Signal, f32)>,
    /// What all the chunks of each file have.
    pub shared: Vec<Signals>,
}

impl<'a> Sheet<'a> {
    pub fn new(catalog: &'a Catalog, question: &'a Question) -> Self {
        let (zeros, shared) = (|| vec![0.0; catalog.chunks.len()], vec![Signals::default(); catalog.files.len()]);
        Self { catalog, question, text: zeros(), own: zeros(), credits: Vec::new(), shared }
    }

    pub fn weight(&self, signal: Signal) -> f32 {
        signal.weight(self.question.is_report())
    }

    pub fn add_to_chunk(&mut self, chunk: u32, signal: Signal, value: f32) {
        let value = value * self.weight(signal);
        self.own[chunk as usize] += value;
        match signal {
            Signal::Text => self.text[chunk as usize] += value,
            _ => self.credits.push((chunk, signal, value)),
        }
    }

    pub fn add_to_file(&mut self, file: usize, signal: Signal, value: f32) {
        self.shared[file][signal as usize] += value * self.weight(signal);
    }

    pub fn shared_sum(&self, file: usize) -> f32 {
        self.shared[file].iter().sum()
    }

    /// The chunk of a file with the highest sum of its own, and that sum.
    pub fn best_chunk(&self, file: usize) -> Option<(u32, f32)> {
        self.best_by(file, |chunk| self.own[chunk as usize])
    }

    /// Among equals, the first.
    pub fn best_by(&self, file: usize, value: impl Fn(u32) -> f32) -> Option<(u32, f32)> {
        let values = self.catalog.files[file].chunks().map(|chunk| (chunk, value(chunk)));
        values.reduce(|best, next| if next.1 > best.1 { next } else { best })
    }

    pub fn signals(&self, chunk: u32) -> Signals {
        let mut signals = self.shared[self.catalog.file_of(chunk)];
        signals[Signal::Text as usize] = self.text[chunk as usize];
        for (_, signal, value) in self.credits.iter().filter(|(credited, ..)| *credited == chunk) {
            signals[*signal as usize] += value;
        }
        signals
    }
}
