//! The `analyze` tool: findings worst first, so that a cut loses the least.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call::ToolCall;
use super::page::{Page, one_line, pinned, quoted};
use super::schema;
use super::tools::Tool;
use crate::jobs::analyze::{Analysis, BatchReport, Dropped, Finding, Format, Request};
use crate::report::{Error, Result};

/// How many places are named for each reason that kept them from being analysed.
const PLACES_NAMED: usize = 5;
const FIELDS: [&str; 11] = [
    "prompt",
    "preset",
    "repo",
    "pull_request",
    "paths",
    "context",
    "verify",
    "baseline",
    "min_confidence",
    "dry_run",
    "max_total_tokens",
];

pub const TOOL: Tool = Tool {
    name: "analyze",
    description: "Have Sluice's own model read every matching file of a repository or pull request and report findings \
        with their lines. It costs a model call for each batch, so set \
        `paths`; `dry_run` gives the cost first. Give `repo` or `pull_request`, and `prompt` or `preset`.",
    schema: || schema::of::<Request>(&FIELDS),
    default_tokens: 4000,
    run: |call| Box::pin(run(call)),
};

async fn run(mut call: ToolCall) -> Result<String> {
    let request = call.request::<Request>()?;
    if request.job.format != Format::Json {
        return Err(Error::invalid("this tool answers in text; for another `format`, call `POST /v1/analyze`"));
    }
    call.run(request, |page, reply| Ok(write(page, reply.analysis))).await
}

fn write(mut page: Page, mut reply: Analysis) -> String {
    let subject = reply.repo.as_ref().map_or("files".into(), |repo| pinned(repo, reply.commit.as_deref()));
    let analysed = reply.batches.iter().filter(|batch| !batch.result.is_null()).count();
    let count = if reply.is_of_findings { format!(", {} findings", reply.findings.len()) } else { String::new() };
    page.line(&match reply.estimate {
        Some(estimate) => format!("# {subject}: dry run, nothing analysed; {estimate}"),
        None => format!("# {subject}: {analysed} of {} batches analysed{count}", reply.batches.len()),
    });
    page.gap("analysis", &reply.report);
    gaps(&reply.batches).chain(reply.notes.iter().cloned()).for_each(|remark| page.remark(&remark));

    reply.findings.sort_by_key(|finding| (finding.changed == Some(false), Reverse(finding.severity)));
    let entries: Vec<_> = if reply.is_of_findings {
        let suppressed = reply.suppressed.iter().map(|it| aside(&format!("suppressed by {}", it.reason), &it.finding));
        let dropped =
            |Dropped { finding, reason }: &Dropped| one_line(&format!("{}: {reason}", aside("dropped", finding)));
        reply.findings.iter().map(finding).chain(reply.dropped.iter().map(dropped)).chain(suppressed).collect()
    } else {
        reply.batches.iter().filter(|batch| !batch.result.is_null()).map(result).collect()
    };
    match entries.len() - page.fill(&entries) {
        0 => page.finish(),
        more => page.close(&format!("{more} more did not fit; call again with a larger max_tokens, or fewer paths")),
    }
}

fn gaps(batches: &[BatchReport]) -> impl Iterator<Item = String> {
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (reason, batch) in batches.iter().filter_map(|batch| Some((batch.report.reason.as_ref()?, batch))) {
        by_reason.entry(reason).or_default().push(one_line(&batch.place()));
    }
    by_reason.into_iter().map(|(reason, places)| {
        let (named, rest) = places.split_at(places.len().min(PLACES_NAMED));
        let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
        format!("not analysed in full ({reason}): {}{more}", named.join(", "))
    })
}

fn finding(finding: &Finding) -> String {
    let Finding { path, start_line, end_line, rule_id, severity, message, confidence, fingerprint, .. } = finding;
    let more: String =
        [&finding.explanation, &finding.remediation].into_iter().flatten().map(|text| format!(" {text}")).collect();
    let outside = if finding.changed == Some(false) { ", outside the change" } else { "" };
    one_line(&format!(
        "- {severity} {path}:{start_line}-{end_line} {rule_id} (confidence {confidence:.1}{outside}): {message}{more} [{fingerprint}]"
    ))
}

/// For a finding that does not count.
fn aside(fate: &str, Finding { path, start_line, rule_id, severity, .. }: &Finding) -> String {
    one_line(&format!("- {fate}: {severity} {path}:{start_line} {rule_id}"))
}

fn result(batch: &BatchReport) -> String {
    let text = batch.result.as_str().map_or_else(|| batch.result.to_string(), String::from);
    [format!("## {}", one_line(&batch.place()))].into_iter().chain(quoted(&text)).collect::<Vec<_>>().join("\n")
}
