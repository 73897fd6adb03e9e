//! Commit statuses and check runs, which are two separate systems.

use serde::{Deserialize, Serialize};

use super::calls::{Calls, MAX_ITEMS, PagedList};
use super::model::{CheckRun, Checks, CommitStatus, Section};
use super::runs::{self, Run};
use crate::github::transport::{Counted, GraphError};
use crate::report::{Code, Gap};
use crate::runtime::RequestContext;
use crate::text::{Marks, Masked};

/// Defines `...Checks`, which a [`Rollup`] reads.
pub const FRAGMENT: &str = include_str!("checks.graphql");
pub const FIELD: &str = "statusCheckRollup";
/// As many as the fragment asks for.
const FIRST_CONTEXTS: usize = 100;

#[derive(Serialize, Deserialize)]
pub struct Rollup {
    /// It also counts runs that were replaced.
    state: String,
    contexts: Option<Counted<Context>>,
}

/// What came with the pull request itself.
#[derive(Default)]
pub struct Known {
    state: Option<&'static str>,
    /// `None` if REST may have more.
    contexts: Option<Vec<Context>>,
    is_denied_some: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
enum Context {
    Status(Status),
    Run(Box<Run>),
}

#[derive(Clone, Serialize, Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
    created_at: Option<String>,
    updated_at: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Serialize, Deserialize)]
struct Runs {
    check_runs: Vec<Run>,
}

impl Known {
    pub fn of(rollup: Option<Rollup>, errors: &[GraphError]) -> Self {
        // A token may see a run and not its workflow.
        let errors: Vec<_> = errors.iter().filter(|it| it.is_under(FIELD) && !it.is_under("workflowRun")).collect();
        let Some(Rollup { state, contexts }) = rollup else {
            return Self { contexts: errors.is_empty().then(Vec::new), ..Self::default() };
        };
        let is_denied = !errors.is_empty() && errors.iter().all(|error| error.is_denial());
        let contexts = contexts.filter(|it| it.whole().is_some() || (is_denied && it.total_count <= FIRST_CONTEXTS));
        let is_denied_some = contexts.as_ref().is_some_and(|it| it.whole().is_none());
        Self { state: Some(verdict(&state)), contexts: contexts.map(|it| it.page.nodes), is_denied_some }
    }
}

pub async fn read(cx: &RequestContext, calls: &Calls, known: &Known) -> Section<Checks> {
    let (mut statuses, mut runs, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for context in known.contexts.iter().flatten().cloned() {
        match context {
            Context::Status(status) => statuses.push(status),
            Context::Run(run) => runs.push(*run),
        }
    }
    if known.is_denied_some {
        let detail = match runs.is_empty() {
            true => "the token needs read access to Checks, which a fine-grained token cannot be given",
            false => "the token needs read access to Commit statuses",
        };
        gaps.push(Gap::new(Code::PermissionDenied, format!("GitHub hid some checks; {detail}")));
    } else if known.contexts.is_none() {
        let listing =
            |list, noun| PagedList { request: calls.on_head_commit(list), noun, total: None, most: MAX_ITEMS };
        let listed = tokio::join!(
            calls.pages(cx, listing("status", "statuses"), |page: Statuses| page.statuses),
            calls.pages(cx, listing("check-runs", "check runs"), |page: Runs| page.check_runs),
        );
        (statuses, runs) = (listed.0.0, listed.1.0);
        gaps.extend(listed.0.1.into_iter().chain(listed.1.1));
    }
    let (runs, unsure) = runs::newest(cx, calls, runs).await;

    let conclusions = runs.iter().map(|run| run.conclusion.as_deref().unwrap_or("pending"));
    let states: Vec<_> = statuses.iter().map(|status| status.state.as_str()).chain(conclusions).map(verdict).collect();
    let own = ["failure", "pending", "success"].into_iter().find(|worst| states.contains(worst));
    // A gap can hide a failure, but cannot undo one.
    let state = if gaps.is_empty() || own == Some("failure") { own } else { known.state };
    let report = Section::<Checks>::report(state.is_some() || !states.is_empty(), gaps.into_iter().chain(unsure));
    let statuses = statuses.into_iter().map(CommitStatus::from).collect();
    Section {
        value: Checks {
            state: state.map(Into::into),
            statuses,
            check_runs: runs.into_iter().map(CheckRun::from).collect(),
        },
        report,
    }
}

fn verdict(state: &str) -> &'static str {
    match state.to_lowercase().as_str() {
        "success" | "neutral" | "skipped" => "success",
        "pending" | "expected" | "stale" => "pending",
        _ => "failure",
    }
}

impl From<Status> for CommitStatus {
    fn from(status: Status) -> Self {
        let context = Masked::new(status.context);
        let [description, target_url] = [status.description, status.target_url].map(|text| text.map(Masked::new));
        Self {
            marks: Marks::of(description.iter().chain(&target_url).chain([&context])),
            context,
            state: status.state.to_lowercase(),
            description,
            target_url,
            // A status is never edited: a new one takes its place.
            updated_at: status.updated_at.or_else(|| status.created_at.clone()),
            created_at: status.created_at,
        }
    }
}
