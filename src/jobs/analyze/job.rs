//! The job behind `/v1/analyze` and `sluice analyze`: check the request, list the files, and estimate or run.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::analyzer::Prompter;
use super::builtin::{MAX_CLAIMS_PER_CALL, Review};
use super::estimate::estimate;
use super::file::File;
use super::input::{self, Input};
use super::picker::{Picker, too_many_files};
use super::plan::{Limits, Planner, too_many_tokens};
use super::reply::Reply;
use super::results::Results;
use super::review::Reviewer;
use super::runner::{Runner, each};
use super::summary::Policy;
use super::{Analysis, Format, PullRequest, Request};
use crate::catalog::Origin;
use crate::config::ServerSettings;
use crate::jobs::{Cost, Job, Services};
use crate::providers::llm::Llm;
use crate::report::{Gap, Outcome, Report, Result};
use crate::runtime::{Portion, RequestContext};

/// A part of a long analysis is of use, so it is let in if there is time for this many batches.
const MAX_FORECAST_BATCHES: usize = 8;
const USUAL_CONCURRENCY: usize = 10;
/// Of one job's batches, beyond those that the model can have in flight. More would only hold their prompts in memory.
const MAX_WAITING_BATCHES: usize = 100;
/// A job keeps this much of the text that it measured, and cuts the rest again.
const MAX_KEPT_TOKENS: usize = 50_000;
/// A job of more files is measured at the `plan` gate.
const FEW_FILES: usize = 100;
/// With `verify`, one part in this many of a request is kept for the findings to check.
const VERIFY_PART: usize = 5;
const TOKENS_PER_CLAIM: usize = 100;

/// A request that has passed its checks and has its files. Nothing has been spent on it yet.
struct Prepared<'a> {
    services: &'a Services,
    cx: &'a RequestContext,
    request: &'a Request,
    policy: Policy,
    planner: Arc<Planner<Review>>,
    batch_tokens: usize,
    files: Vec<File>,
    gaps: Vec<Gap>,
}

impl Job for Request {
    const NAME: &'static str = "analyze";
    const IS_BATCH: bool = true;
    type Reply = Reply;

    fn repos(&self) -> impl Iterator<Item = &String> {
        let pull_request = self.pull_request.as_ref().and_then(|named| match named {
            PullRequest::Text(text) | PullRequest::Named { repo: text, .. } | PullRequest::Linked { url: text } => {
                Some(text)
            }
            PullRequest::Number(_) => None,
        });
        self.repo.iter().chain(pull_request)
    }

    fn cost(&self) -> Cost {
        let batches = self.files.as_ref().map_or(MAX_FORECAST_BATCHES, Vec::len).clamp(1, MAX_FORECAST_BATCHES);
        Cost { model: if self.dry_run { 0 } else { batches as u32 }, ..Cost::default() }
    }

    fn default_deadline(&self, settings: &ServerSettings) -> Duration {
        Duration::from_millis(settings.model_deadline_ms)
    }

    fn streams(&self) -> bool {
        self.stream
    }

    async fn run(self, services: &Services, cx: &RequestContext) -> Result<Reply> {
        let (settings, llm) = (&services.settings, services.llm.as_ref());
        if llm.is_none() && !self.dry_run {
            return Err(Llm::missing("an analysis"));
        }
        let max_files = settings.analyze.max_files;
        let check = move || Result::<_>::Ok((self.check()?, Policy::new(&self)?, Picker::new(&self, max_files)?, self));
        let (form, policy, picker, mut request) = services.cpu.run(cx, check).await??;
        let Input { files, context, origin, gaps } = Box::pin(input::read(services, cx, &mut request, picker)).await?;

        let window = llm.map_or(usize::MAX, Llm::prompt_tokens);
        let batch_tokens = request.batch_tokens.unwrap_or(settings.analyze.batch_tokens).min(window);
        let reviews = request.reviews(&form, context).into_iter();
        let planner = Arc::new(Planner {
            passes: reviews.map(|review| Arc::new(Prompter::new(review))).collect(),
            batch_tokens: batch_tokens - if request.verify { batch_tokens / VERIFY_PART } else { 0 },
            leaves_out: match request.scan_all {
                true => |_, _, _| None,
                false => {
                    |review, file, text| review.preset.filter(|_| !file.is_named)?.leaves_out(&file.repo_path, text)
                }
            },
        });
        let is_public = matches!(&origin, Some(Origin::GitHub { repo, .. }) if !repo.private) && request.is_stock();
        let results = llm.map(|llm| Results {
            llm: llm.clone(),
            disk: services.results.clone(),
            public: is_public.then(|| services.upstream.cache.clone()),
            keep_for: Duration::from_secs(settings.llm.cache_secs),
            cpu: services.cpu.clone(),
            cx: cx.clone(),
        });
        let prepared = Prepared { services, cx, request: &request, policy, planner, batch_tokens, files, gaps };
        let mut analysis = match results {
            Some(results) if !request.dry_run => prepared.run(results).await?,
            results => prepared.estimate(results.as_ref()).await?,
        };
        analysis.repo = origin.as_ref().map(Origin::name);
        analysis.commit = origin.as_ref().and_then(Origin::commit);
        analysis.is_of_findings = request.wants_findings();
        analysis.usage = cx.usage();
        match request.format {
            Format::Json => Ok(Reply::new(analysis, Format::Json)),
            format => services.cpu.run(cx, move || Reply::new(analysis, format)).await,
        }
    }

    fn report(reply: &Reply) -> &Report {
        &reply.analysis.report
    }
}

impl Prepared<'_> {
    async fn run(self, results: Results) -> Result<Analysis> {
        let Self { services, cx, request, policy, planner, batch_tokens, files, gaps } = self;
        // Large jobs are measured in turn, so that the model can begin on the first while the others wait.
        let turn = if files.len() > FEW_FILES { Some(services.planning.admit(cx).await?) } else { None };
        let limits = Limits { job_tokens: services.settings.analyze.max_tokens, kept_tokens: MAX_KEPT_TOKENS };
        let steps = planner.plan(&services.cpu, cx, files, limits).await?;
        drop(turn);
        // Jobs share the model batch by batch, so with too many of them every one would end half done.
        let first_round = steps.iter().filter(|step| step.lines.is_ok()).count().min(USUAL_CONCURRENCY);
        let wait = results.llm.expected_wait(cx).times(first_round as f32);
        if wait.time > Portion::Gathering.of(cx.remaining()) {
            return Err(wait.refuse(wait.time));
        }
        cx.progress.send("start", json!({"batches": steps.len()}));

        let claims = (batch_tokens / VERIFY_PART / TOKENS_PER_CLAIM).clamp(1, MAX_CLAIMS_PER_CALL);
        let reviewer = &Reviewer {
            cpu: &services.cpu,
            cx,
            planner: &planner,
            runner: Runner::new(results, batch_tokens, request.max_total_tokens, services.draining.clone()),
            policy: &policy,
            claims_per_call: request.verify.then_some(claims),
        };
        let cap = services.settings.llm.max_concurrent;
        let at_once = request.max_concurrency.unwrap_or(USUAL_CONCURRENCY).min(cap + MAX_WAITING_BATCHES);
        let done = each(steps, at_once, |index, step| reviewer.step(index, step)).await;

        let mut analysis = policy.gather(policy.report(&done, gaps)?, done);
        if let Some(asked) = request.max_concurrency.filter(|&asked| asked > cap) {
            analysis
                .notes
                .push(format!("`max_concurrency` is {asked}, but `llm.max_concurrent` caps the calls at {cap}"));
        }
        Ok(analysis)
    }

    /// Its `batches` are the files that would not be sent.
    async fn estimate(self, results: Option<&Results>) -> Result<Analysis> {
        let Self { services, cx, policy, planner, files, gaps, .. } = self;
        let (limits, file_count, mut skipped) = (&services.settings.analyze, files.len(), Vec::new());
        let on_skip = |file: &File, pass, why| {
            if skipped.len() < limits.max_files {
                skipped.push(policy.entry(skipped.len(), file, pass, Err(why)));
            }
        };
        let estimate = estimate(&planner, &services.cpu, cx, results, files, on_skip).await?;

        let would_be = policy.report(&skipped, Vec::new())?;
        let report = Report::found(estimate.batches > 0 || would_be.outcome != Outcome::NoHit).with(gaps);
        let mut analysis = policy.gather(report, skipped);
        let refusals = [
            (file_count > limits.max_files).then(|| too_many_files(limits.max_files)),
            (estimate.input_tokens + estimate.cached_tokens > limits.max_tokens)
                .then(|| too_many_tokens(limits.max_tokens)),
        ];
        analysis.notes.extend(refusals.into_iter().flatten().map(|error| format!("a run would be refused: {error}")));
        let reasons: Vec<_> = would_be.gaps.iter().map(|gap| gap.reason.to_string()).collect();
        if !reasons.is_empty() {
            analysis.notes.push(format!("a run would be incomplete, for files that are {}", reasons.join(", ")));
        }
        analysis.estimate = Some(estimate);
        Ok(analysis)
    }
}
