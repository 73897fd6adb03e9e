//! `sluice score`: how well retrieval finds the files and lines that a suite of questions expects.

mod figures;
mod fit;
pub mod fixes;
mod suite;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use self::figures::{BUDGETS, Figures, TOP_N, line_recall};
use self::fit::Sample;
use self::suite::Case;
use super::{Exit, Setup, Stop, backend, terminal};
use crate::jobs::retrieve::{Context, MAX_CONTEXTS, Reply, Request, Source};
use crate::jobs::{Services, submit};
use crate::report::{Code, Error, Result};
use crate::runtime::{Caller, RequestContext};
use crate::snapshot::EntryKind;

/// Score the ranking on a suite of questions with known answers
#[derive(clap::Args)]
pub struct Args {
    /// JSON Lines; each has `query`, `repo` and `relevant` (paths), and may have `id`, `kind`, `commit` and `lines`
    suite: PathBuf,
    /// Exit with 1 if the overall NDCG@10 is lower
    #[arg(long, value_name = "NDCG", value_parser = fraction)]
    min: Option<f64>,
    /// Print the figures, and each case's, as JSON
    #[arg(long)]
    json: bool,
    /// Also print the signals' weights that would suit the suite best
    #[arg(long, conflicts_with = "json")]
    fit: bool,
}

#[derive(Default, Serialize)]
struct Scores {
    overall: Figures,
    kinds: BTreeMap<String, Figures>,
    repos: BTreeMap<String, Figures>,
    cases: BTreeMap<String, Figures>,
}

pub async fn run(args: Args, setup: Setup) -> Result<Exit, Stop> {
    let cases = suite::read(&args.suite)?;
    let services = backend::start(setup.settings(&[])?).await?;
    let (mut scores, mut samples, mut is_faulty) = (Scores::default(), Vec::new(), false);
    for case in cases {
        let id = case.id.clone().unwrap_or_else(|| format!("line {}", case.line));
        let note = |what: &str| terminal::note(&format!("{}, line {}: {what}", args.suite.display(), case.line));
        let figures = match judge(&services, &case, args.fit.then_some(&mut samples)).await {
            Ok((figures, gaps)) => {
                gaps.iter().for_each(|gap| note(gap));
                figures
            }
            Err(error) => {
                note(&error.detail);
                is_faulty |= error.code == Code::InvalidRequest;
                let failed = Figures { n: 1, errors: 1, ..Figures::default() };
                if case.lines.is_empty() { failed } else { failed.with_lines([0.0; 2]) }
            }
        };
        scores.overall.add(figures);
        scores.cases.entry(id).or_default().add(figures);
        scores.repos.entry(case.repo).or_default().add(figures);
        if let Some(kind) = case.kind {
            scores.kinds.entry(kind).or_default().add(figures);
        }
    }
    let text =
        if args.json { format!("{:#}\n", serde_json::json!(scores)) } else { scores.table() + &fit::tables(&samples) };
    std::io::stdout().write_all(text.as_bytes())?;
    Ok(match scores.overall {
        _ if is_faulty => Exit::BadInput,
        Figures { errors: 1.., .. } | Figures { partial: 1.., .. } => Exit::Incomplete,
        Figures { ndcg, .. } if args.min.is_some_and(|min| ndcg < min) => Exit::Negative,
        _ => Exit::Done,
    })
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|value| (0.0..=1.0).contains(value)).ok_or("expected a number from 0 to 1")
}

/// The case's figures, and what its replies could not see.
async fn judge(
    services: &Arc<Services>,
    case: &Case,
    samples: Option<&mut Vec<Sample>>,
) -> Result<(Figures, BTreeSet<String>)> {
    let (repo, mut gaps) = (checked_repo(services, case).await?, BTreeSet::new());
    let mut ask = async |top_n, max_tokens| -> Result<Vec<Context>> {
        let (query, repos, sources) = (case.query.clone(), vec![repo.clone()], vec![Source::Code]);
        let request =
            Request { query, repos, sources, top_n: Some(top_n), max_tokens, explain: true, ..Request::default() };
        let Reply { report, contexts, .. } = submit(services, backend::call(services, request)).await?;
        gaps.extend(report.gaps.iter().map(ToString::to_string));
        Ok(contexts)
    };
    let contexts = ask(TOP_N, None).await?;
    let mut figures = Figures::of_files(&contexts.iter().map(paths).collect::<Vec<_>>(), &case.relevant);
    if !case.lines.is_empty() {
        let mut recalls = [0.0; BUDGETS.len()];
        for (recall, budget) in recalls.iter_mut().zip(BUDGETS) {
            *recall = line_recall(&ask(MAX_CONTEXTS, Some(budget)).await?, &case.lines);
        }
        figures = figures.with_lines(recalls);
    }
    if let Some(samples) = samples {
        samples.extend(Sample::new(case, &ask(MAX_CONTEXTS, None).await?));
    }
    Ok((Figures { partial: usize::from(!gaps.is_empty()), ..figures }, gaps))
}

/// With its commit. Fails if the case expects a file that it lacks, or that no search could find.
async fn checked_repo(services: &Arc<Services>, case: &Case) -> Result<String> {
    let repo =
        case.commit.as_ref().map_or_else(|| case.repo.clone(), |commit| format!("{}@{}", case.repo.trim(), commit));
    let cx = RequestContext::new(Caller::operator(), Duration::from_secs(services.settings.snapshot.timeout_secs));
    let (_, snapshot) = services.catalog.open(&cx, &services.catalog.parse(&repo)?).await?;
    let files = || snapshot.entries().iter().map(|entry| entry.path.as_str());
    if let Some(missing) = case.relevant.iter().find(|path| snapshot.entry(path).is_none()) {
        let nearest = files().min_by_key(|file| strsim::levenshtein(&file.to_lowercase(), &missing.to_lowercase()));
        let hint = nearest.map(|file| format!("; the nearest is `{file}`")).unwrap_or_default();
        return Err(Error::invalid(format!("{repo} has no file `{missing}`{hint}")));
    }
    let mut expected = case.relevant.iter().filter_map(|path| snapshot.entry(path));
    if let Some(entry) = expected.find(|entry| !matches!(entry.kind, EntryKind::Text | EntryKind::Unavailable)) {
        let kind = serde_json::json!(entry.kind);
        return Err(Error::invalid(format!("`{}` of {repo} is never searched: it is left out as {kind}", entry.path)));
    }
    Ok(repo)
}

/// Its own, and those of its copies.
fn paths(context: &Context) -> Vec<&str> {
    context.place().into_iter().chain(context.copies()).map(|place| place.path.as_str()).collect()
}

impl Scores {
    fn table(&self) -> String {
        let overall = BTreeMap::from([("overall".to_owned(), self.overall)]);
        let groups = [&self.kinds, &self.repos, &overall];
        let width = groups.iter().flat_map(|group| group.keys()).map(|name| name.chars().count()).max().unwrap_or(0);
        let row = |(name, figures): (&String, &Figures)| format!("{name:width$}  {}\n", figures.row());
        let blocks = groups.iter().filter(|group| !group.is_empty()).map(|group| group.iter().map(row).collect());
        let lines = if self.overall.with_lines > 0 { Figures::LINE_HEADINGS } else { "" };
        format!("{:width$}  {}{lines}\n{}", "", Figures::HEADINGS, blocks.collect::<Vec<String>>().join("\n"))
    }
}
