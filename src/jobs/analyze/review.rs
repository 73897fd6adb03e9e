//! One batch of a job, from its turn to its entry in the reply: ask, identify the findings, and verify them.

use std::sync::Arc;

use serde_json::{Value, json};

use super::analyzer::Prompter;
use super::builtin::{Review, Verify, Yield};
use super::plan::{Planner, Step};
use super::runner::Runner;
use super::summary::{Done, Policy};
use super::{Analyzer, Batch, Finding};
use crate::report::{Gap, Reason, Result};
use crate::runtime::{Cpu, RequestContext};

/// What the batches of a running job share.
pub struct Reviewer<'a> {
    pub cpu: &'a Cpu,
    pub cx: &'a RequestContext,
    pub planner: &'a Arc<Planner<Review>>,
    pub runner: Runner,
    pub policy: &'a Policy,
    /// `None` without `verify`.
    pub claims_per_call: Option<usize>,
}

impl Reviewer<'_> {
    pub async fn step(&self, index: usize, step: Step) -> Done {
        let mut done = self.policy.entry(index, step.file(), step.pass, step.lines.clone());
        if step.lines.is_ok()
            && let Err(error) = self.review(&step, &mut done).await
        {
            done.fail(error);
        }
        self.cx.progress.send("batch", &done.batch);
        done
    }

    async fn review(&self, step: &Step, done: &mut Done) -> Result<()> {
        let (batch, pass) = self.runner.unless_ended(step.batch(self.planner, self.cpu, &self.runner.cx)).await?;
        done.batch.result = match self.runner.ask(pass, &batch).await? {
            Yield::Other(value) => value,
            Yield::Findings(found) if found.is_empty() => json!([]),
            Yield::Findings(found) => {
                let (sure, doubtful) = self.identify(step, &batch, found).await?;
                done.doubtful = doubtful;
                self.verify(&pass.analyzer, &batch, sure, done).await;
                Value::from_iter(done.findings.iter().filter(|it| !self.policy.accepts(it)).map(|it| json!(it)))
            }
        };
        if batch.is_garbled() {
            done.miss(Gap::new(Reason::NotUtf8, "the file is not UTF-8, so the model read some of it garbled"));
        }
        Ok(())
    }

    /// Those that are sure enough, and the others. They are parted before they are merged, or a grave but doubtful
    /// finding would take a sure duplicate with it.
    async fn identify(&self, step: &Step, batch: &Batch, found: Vec<Finding>) -> Result<(Vec<Finding>, Vec<Finding>)> {
        let (file, batch) = (step.file().clone(), batch.clone());
        let &Policy { is_pull_request, min_confidence, .. } = self.policy;
        let identify = move || {
            let place = |finding: Finding| {
                let changed = is_pull_request.then(|| file.touched().meets(finding.start_line, finding.end_line));
                Finding { path: file.path.clone(), changed, ..finding }
            };
            let found = Finding::identified(&batch, found).into_iter().map(place);
            let (sure, doubtful): (Vec<_>, Vec<_>) = found.partition(|finding| finding.confidence >= min_confidence);
            (Finding::merge(sure), Finding::merge(doubtful))
        };
        self.cpu.run_slow(self.cx, identify).await
    }

    /// Findings that could not be checked are kept, without an explanation.
    async fn verify(&self, review: &Review, batch: &Batch, found: Vec<Finding>, done: &mut Done) {
        let Some(count) = self.claims_per_call else { return done.findings = found };
        for claims in found.chunks(count) {
            let verify =
                Verify { task: review.task.clone(), context: review.context(batch), findings: claims.to_vec() };
            match self.runner.ask(&Arc::new(Prompter::new(verify)), batch).await {
                Ok((confirmed, dropped)) => {
                    done.findings.extend(confirmed);
                    done.dropped.extend(dropped);
                }
                Err(error) => {
                    done.findings.extend_from_slice(claims);
                    done.miss(Gap::from(&error).reworded(format!("findings were not verified: {error}")));
                }
            }
        }
    }
}
