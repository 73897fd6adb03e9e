//! `sluice analyze`.

mod files;
mod report;
mod running;

use std::io::{self, Write};
use std::path::PathBuf;

use clap::ArgGroup;
use report::Format;

use super::terminal::{note, safe_line};
use super::{Backend, Exit, Setup, Stop};
use crate::jobs::analyze::{Finding, Output, Preset, PullRequest, Request, Severity};
use crate::report::{Error, Outcome, Result};

/// Ask a model about many files
///
/// Exits with 0 for a clean scan, 1 for findings, 2 for bad arguments, and 3 if anything went unanalysed.
#[derive(clap::Args)]
#[command(group(ArgGroup::new("input")), group(ArgGroup::new("task").required(true).multiple(true)))]
pub struct Args {
    /// Files, folders and zips to analyse
    #[arg(value_name = "PATH", group = "input")]
    roots: Vec<PathBuf>,
    /// owner/name, owner/name@ref, or a GitHub link to a repository, folder or file
    #[arg(long, group = "input")]
    repo: Option<String>,
    /// A pull request's changed files: its link, or owner/name#NUMBER
    #[arg(long, visible_alias = "pr", value_name = "LINK", group = "input")]
    pull_request: Option<String>,
    /// Only files that match, such as 'src/**', '*.py' or '!tests'
    #[arg(long = "path", visible_alias = "paths", value_name = "GLOB")]
    paths: Vec<String>,
    /// Also read the lock files and the prose that the security preset leaves out
    #[arg(long)]
    scan_all: bool,
    /// A file that every batch is shown
    #[arg(long, value_name = "PATH")]
    context: Vec<String>,
    /// What to do with each batch; added to a preset
    #[arg(long, short, group = "task")]
    prompt: Option<String>,
    /// The same, from a file
    #[arg(long, value_name = "FILE", group = "task", conflicts_with = "prompt")]
    prompt_file: Option<PathBuf>,
    /// A ready prompt, or several
    #[arg(long, group = "task", value_delimiter = ',', ignore_case = true)]
    preset: Vec<Preset>,
    /// What to ask the model for [default: findings]
    #[arg(long)]
    output: Option<Output>,
    /// A JSON Schema that each batch's result must match
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    /// Confirm or drop each finding in a second pass, and explain it
    #[arg(long)]
    verify: bool,
    /// Accepted findings, which then do not count
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept what this run finds, in a new or an existing baseline
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    write_baseline: Option<PathBuf>,
    /// Findings that are less sure than this, from 0 to 1, do not count
    #[arg(long, value_name = "X")]
    min_confidence: Option<f64>,
    /// Call no model, and say what would be sent
    #[arg(long)]
    dry_run: bool,
    /// The most tokens, sent and received, for the whole run
    #[arg(long, value_name = "N")]
    max_total_tokens: Option<usize>,
    /// The most model calls in flight [default: 10]
    #[arg(long, value_name = "N")]
    max_concurrency: Option<usize>,
    /// The most tokens in one request to the model
    #[arg(long, value_name = "N")]
    batch_tokens: Option<usize>,
    /// Stop after this long and report what is done [default: an hour]
    #[arg(long, value_name = "MS", value_parser = clap::value_parser!(u32).range(1..))]
    deadline_ms: Option<u32>,
    /// How to write the report [default: text, or by the ending of --report]
    #[arg(long, ignore_case = true)]
    format: Option<Format>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write the report to a file, and text to the terminal; may be repeated
    #[arg(long = "report", value_name = "FILE")]
    reports: Vec<PathBuf>,
    /// The least severity that makes the exit code 1 [default: low]
    #[arg(long, value_name = "SEVERITY", value_parser = severity)]
    fail_on: Option<Severity>,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let chosen = if args.json { Some(Format::Json) } else { args.format };
    let reports: Vec<_> = args.reports.iter().map(|path| (path, chosen.unwrap_or(Format::of_file(path)))).collect();
    let shown = chosen.filter(|_| reports.is_empty()).unwrap_or(Format::Text);
    let request = args.request(&setup)?;
    reports.iter().map(|(_, format)| *format).chain([shown]).try_for_each(|format| args.check(format, &request))?;
    // Whatever would lose the results is found out before they are paid for.
    args.reports.iter().try_for_each(|path| files::check_is_no_link(path))?;
    args.reports.iter().chain(&args.write_baseline).try_for_each(|path| files::check_writable(path))?;
    let written_baseline = args.write_baseline.as_deref().map(files::baseline_to_update).transpose()?;

    let backend = if args.roots.is_empty() { Backend::new(&setup).await } else { Backend::for_folders(&setup).await }?;
    let limit_ms = args.deadline_ms.map_or(backend.settings().server.max_deadline_ms, u64::from);
    let analysis = match backend {
        Backend::Here(services) => running::here(&services, request, limit_ms).await?,
        Backend::Shared(client, _) => running::there(&client, request, limit_ms).await?,
    };

    // Each is tried, though another has failed.
    let mut writes: Vec<_> =
        reports.iter().map(|(path, format)| files::write(path, &format.plain(&analysis))).collect();
    if let Some((path, mut baseline)) = args.write_baseline.as_ref().zip(written_baseline) {
        analysis.update(&mut baseline);
        writes.push(files::replace(path, &baseline.to_json()));
    }
    // A reader that leaves early must not turn findings into a clean exit.
    let printed = shown.print(&analysis).and_then(|()| io::stdout().flush());
    writes.push(printed.or_else(|cause| if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) }));
    analysis.notes.iter().for_each(|text| note(text));
    eprintln!("{}", safe_line(&report::summary(&analysis)));
    // With its own kind, a broken pipe would pass for a clean exit.
    writes.into_iter().collect::<io::Result<()>>().map_err(|cause| io::Error::other(cause.to_string()))?;

    let fails = |finding: &Finding| finding.changed != Some(false) && Some(finding.severity) >= args.fail_on;
    Ok(match analysis.report.outcome {
        Outcome::Ok if analysis.findings.iter().any(fails) => Exit::Negative,
        Outcome::Ok => Exit::Done,
        _ => Exit::Incomplete,
    })
}

impl Args {
    /// What only the command line can get wrong. The job checks the rest.
    fn check(&self, format: Format, request: &Request) -> Result<()> {
        if self.dry_run && matches!(format, Format::Sarif | Format::Markdown) {
            return Err(Error::invalid("`--dry-run` finds nothing, so its report is text or JSON"));
        }
        let of_findings = [
            ("SARIF", format == Format::Sarif),
            ("`--fail-on`", self.fail_on.is_some()),
            ("`--baseline`", self.baseline.is_some()),
            ("`--write-baseline`", self.write_baseline.is_some()),
        ];
        of_findings.iter().find(|(_, is_given)| *is_given && !request.wants_findings()).map_or(Ok(()), |(name, _)| {
            Err(Error::invalid(format!("{name} is for findings, so it cannot go with `--schema` or `--output text`")))
        })
    }

    fn request(&self, setup: &Setup) -> Result<Request> {
        let has_input = !self.roots.is_empty() || self.repo.is_some() || self.pull_request.is_some();
        let repo = match &setup.local[..] {
            _ if has_input => self.repo.clone(),
            [(name, _)] => Some(format!("local:{name}")),
            _ => return Err(Error::invalid("name what to analyse: files or folders, `--repo` or `--pull-request`")),
        };
        let baseline = self.baseline.as_deref().map(files::baseline).transpose()?.unwrap_or_default();
        Ok(Request {
            prompt: self.prompt_file.as_deref().map(files::text).transpose()?.or(self.prompt.clone()),
            preset: self.preset.clone(),
            repo,
            pull_request: self.pull_request.clone().map(PullRequest::Text),
            paths: self.paths.clone(),
            scan_all: self.scan_all,
            context: self.context.clone(),
            output: self.output,
            schema: self.schema.as_deref().map(files::schema).transpose()?,
            max_concurrency: self.max_concurrency,
            batch_tokens: self.batch_tokens,
            verify: self.verify,
            baseline: baseline.fingerprints().map(String::from).collect(),
            min_confidence: self.min_confidence,
            dry_run: self.dry_run,
            max_total_tokens: self.max_total_tokens,
            roots: self.roots.clone(),
            own_files: self.reports.iter().chain(&self.baseline).chain(&self.write_baseline).cloned().collect(),
            ..Request::default()
        })
    }
}

fn severity(text: &str) -> Result<Severity, &'static str> {
    serde_json::from_value(text.to_lowercase().into()).map_err(|_| "expected low, medium, high or critical")
}
