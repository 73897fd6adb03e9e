//! `sluice score --fit`: the weights that would suit a suite best, and whether they hold in other repositories.

use std::collections::BTreeSet;
use std::fmt::Write;

use strum::{EnumCount, VariantArray};

use super::suite::Case;
use crate::jobs::retrieve::Context;
use crate::rank::fit::{Found, fit, reciprocal_rank};
use crate::rank::{Question, Signal};

pub struct Sample {
    repo: String,
    is_report: bool,
    files: Vec<Found>,
}

impl Sample {
    /// `None` for a trace, whose order no weight changes.
    pub fn new(case: &Case, contexts: &[Context]) -> Option<Self> {
        let mut seen = BTreeSet::new();
        let found = |context: &Context| {
            let path = context.path().filter(|path| seen.insert(path.to_string()))?;
            let signal = |name: &str| context.signals.get(name).copied().unwrap_or_default();
            Some(Found::new(signal, case.relevant.iter().any(|relevant| relevant == path)))
        };
        let (repo, is_report) = (case.repo.clone(), Question::new(&case.query.as_str().into()).is_report());
        let is_trace = contexts.iter().any(|context| context.signals.contains_key("frame"));
        (!is_trace).then(|| Self { repo, is_report, files: contexts.iter().filter_map(found).collect() })
    }
}

/// A table for the short questions, and one for the reports.
pub fn tables(samples: &[Sample]) -> String {
    let mut text = String::new();
    for (is_report, heading) in [(false, "questions"), (true, "reports")] {
        let samples: Vec<_> = samples.iter().filter(|sample| sample.is_report == is_report).collect();
        let cases = |keep: &dyn Fn(&str) -> bool| -> Vec<&[Found]> {
            samples.iter().filter(|sample| keep(&sample.repo)).map(|sample| &sample.files[..]).collect()
        };
        let mrr = |cases: &[&[Found]], factors| -> f32 {
            cases.iter().map(|files| reciprocal_rank(files, &factors) / samples.len() as f32).sum()
        };
        let all = cases(&|_| true);
        if all.is_empty() {
            continue;
        }
        let factors = fit(&all);
        let _ = writeln!(text, "\n{heading:10}    now  fitted");
        for (signal, factor) in Signal::VARIANTS.iter().zip(factors) {
            let weight = signal.weight(is_report);
            let _ = writeln!(text, "{:10}  {weight:5.2}  {:6.2}", signal.name(), weight * factor);
        }
        let repos: BTreeSet<_> = samples.iter().map(|sample| sample.repo.as_str()).collect();
        let held_out = |repo: &&str| mrr(&cases(&|it| it == *repo), fit(&cases(&|it| it != *repo)));
        let (now, fitted) = (mrr(&all, [1.0; Signal::COUNT]), mrr(&all, factors));
        let held_out = match repos.len() {
            1 => "it takes two repositories to hold one out".into(),
            _ => format!("{:.3} with each repository held out", repos.iter().map(held_out).sum::<f32>()),
        };
        let _ = writeln!(text, "{:10}  {now:5.3}  {fitted:6.3}; {held_out}", "mrr");
    }
    text
}
