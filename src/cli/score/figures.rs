//! What `sluice score` measures.

use std::collections::BTreeSet;

use serde::Serialize;

use super::suite::Lines;
use crate::jobs::retrieve::Context;

pub const TOP_N: usize = 10;
const RECALL_AT: usize = 4;
/// The budgets within which lines are looked for, in tokens.
pub const BUDGETS: [usize; 2] = [2000, 8000];

/// The means over some cases. A case that failed counts as 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Figures {
    pub n: usize,
    pub errors: usize,
    /// Scored on a reply that could not see everything.
    pub partial: usize,
    #[serde(rename = "ndcg@10")]
    pub ndcg: f64,
    #[serde(rename = "recall@4")]
    pub recall: f64,
    pub mrr: f64,
    /// How many of the cases name lines, which the next two are the means of.
    pub with_lines: usize,
    #[serde(rename = "lines@2000", skip_serializing_if = "Option::is_none")]
    pub in_small: Option<f64>,
    #[serde(rename = "lines@8000", skip_serializing_if = "Option::is_none")]
    pub in_large: Option<f64>,
}

impl Figures {
    pub const HEADINGS: &str = "cases  errors  partial  ndcg@10  recall@4    mrr";
    pub const LINE_HEADINGS: &str = "  lines@2000  lines@8000";

    /// `found` has the paths of each context. A file that comes again takes up its rank and gains nothing.
    pub fn of_files(found: &[Vec<&str>], relevant: &[String]) -> Self {
        let rank = |path: &String| found.iter().position(|paths| paths.contains(&path.as_str()));
        let ranks: Vec<_> = relevant.iter().filter_map(rank).collect();
        let gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
        let ideal: f64 = (0..relevant.len().min(TOP_N)).map(gain).sum();
        Self {
            n: 1,
            // Copies share a rank, which can gain more than the ideal.
            ndcg: ranks.iter().map(|rank| gain(*rank) / ideal).sum::<f64>().clamp(0.0, 1.0),
            recall: ranks.iter().filter(|rank| **rank < RECALL_AT).count() as f64 / relevant.len() as f64,
            mrr: ranks.iter().min().map_or(0.0, |rank| 1.0 / (*rank as f64 + 1.0)),
            ..Self::default()
        }
    }

    /// With the share of the lines that was found within each of [`BUDGETS`].
    pub fn with_lines(self, [small, large]: [f64; 2]) -> Self {
        Self { with_lines: 1, in_small: Some(small), in_large: Some(large), ..self }
    }

    pub fn add(&mut self, case: Self) {
        self.n += 1;
        self.errors += case.errors;
        self.partial += case.partial;
        self.with_lines += case.with_lines;
        for (mean, value) in [(&mut self.ndcg, case.ndcg), (&mut self.recall, case.recall), (&mut self.mrr, case.mrr)] {
            *mean += (value - *mean) / self.n as f64;
        }
        for (mean, value) in [(&mut self.in_small, case.in_small), (&mut self.in_large, case.in_large)] {
            if let Some(value) = value {
                let mean = mean.get_or_insert(0.0);
                *mean += (value - *mean) / self.with_lines as f64;
            }
        }
    }

    pub fn row(&self) -> String {
        let Self { n, errors, partial, ndcg, recall, mrr, in_small, in_large, .. } = *self;
        let lines = in_small.zip(in_large).map(|(small, large)| format!("  {small:10.3}  {large:10.3}"));
        format!("{n:5}  {errors:6}  {partial:7}  {ndcg:7.3}  {recall:8.3}  {mrr:5.3}{}", lines.unwrap_or_default())
    }
}

/// The share of the `wanted` lines that the contexts or their copies show.
pub fn line_recall(contexts: &[Context], wanted: &[Lines]) -> f64 {
    let is_shown = |(path, line): &&(&String, u32)| {
        contexts.iter().any(|context| {
            let length = context.text.matches('\n').count() as u32;
            let mut places = context.place().into_iter().chain(context.copies());
            places.any(|it| it.path == **path && (it.start_line..=it.start_line + length).contains(line))
        })
    };
    let each = wanted.iter().flat_map(|(path, first, last)| (*first..=*last).map(move |line| (path, line)));
    let each: BTreeSet<_> = each.collect();
    each.iter().filter(is_shown).count() as f64 / each.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_file_takes_up_its_rank() {
        let found = ["x", "a", "a", "x", "b"].map(|path| vec![path]);
        let Figures { ndcg, recall, mrr, .. } = Figures::of_files(&found, &["a", "b"].map(String::from));
        assert_eq!(((ndcg * 1000.0).round(), recall, mrr), (624.0, 0.5, 0.5));
    }
}
