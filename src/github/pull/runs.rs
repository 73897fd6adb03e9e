//! Check runs, and which of them count. GitHub keeps a run that failed or was cancelled beside the one that replaced it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::calls::{Calls, MAX_ITEMS, PagedList};
use super::model::CheckRun;
use crate::github::transport::Request;
use crate::report::Gap;
use crate::runtime::RequestContext;
use crate::text::{Marks, Masked};

const ACTIONS: &str = "github-actions";

#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    id: Option<u64>,
    name: String,
    status: String,
    pub conclusion: Option<String>,
    started_at: Option<String>,
    completed_at: Option<String>,
    html_url: Option<String>,
    details_url: Option<String>,
    external_id: Option<String>,
    /// REST has it here, and GraphQL in the suite.
    app: Option<App>,
    #[serde(alias = "checkSuite")]
    check_suite: Option<Suite>,
}

#[derive(Clone, Serialize, Deserialize)]
struct App {
    slug: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Suite {
    id: Option<u64>,
    app: Option<App>,
    workflow_run: Option<InWorkflow>,
}

#[derive(Clone, Serialize, Deserialize)]
struct InWorkflow {
    workflow: Workflow,
}

#[derive(Clone, Serialize, Deserialize)]
struct Workflow {
    id: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct WorkflowRuns {
    workflow_runs: Vec<WorkflowRun>,
}

#[derive(Serialize, Deserialize)]
struct WorkflowRun {
    check_suite_id: Option<u64>,
    workflow_id: u64,
}

/// Beside its app and its name, what makes a run the same check as another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Owner {
    App,
    Workflow(u64),
    /// Its workflow is not known.
    Suite(Option<u64>),
}

/// The newest run of each app, workflow and name, in the order they came.
pub async fn newest(cx: &RequestContext, calls: &Calls, runs: Vec<Run>) -> (Vec<Run>, Option<Gap>) {
    let runs = keep_newest(runs, &HashMap::new());
    // Whether two are one check matters only if they disagree.
    let mut seen = HashMap::new();
    let mut unplaced = runs.iter().filter(|run| matches!(run.owner(&HashMap::new()), Owner::Suite(_)));
    if !unplaced.any(|run| *seen.entry(&run.name).or_insert(&run.conclusion) != &run.conclusion) {
        return (runs, None);
    }
    let request = Request::under(&calls.repo, ["actions", "runs"]).query("head_sha", &calls.head_sha);
    let request = request.recheck(calls.recheck);
    let listing = PagedList { request, noun: "workflow runs", total: None, most: MAX_ITEMS };
    let (listed, gap) = calls.pages(cx, listing, |page: WorkflowRuns| page.workflow_runs).await;
    let workflows = listed.into_iter().filter_map(|run| Some((run.check_suite_id?, run.workflow_id))).collect();
    let detail = "a run that another replaced may still count: their workflows could not be read, which needs read \
        access to Actions";
    (keep_newest(runs, &workflows), gap.map(|gap| gap.reworded(detail)))
}

/// `workflows` has the workflow of each suite. Ids rise, and a run that waits has not started.
fn keep_newest(runs: Vec<Run>, workflows: &HashMap<u64, u64>) -> Vec<Run> {
    let mut order: Vec<_> = (0..runs.len()).collect();
    order.sort_by_key(|at| (runs[*at].id, &runs[*at].started_at));
    let check = |run: &Run| (run.app().map(str::to_owned), run.owner(workflows), run.name.clone());
    let newest: HashMap<_, _> = order.into_iter().map(|at| (check(&runs[at]), at)).collect();
    runs.into_iter().enumerate().filter(|(at, run)| newest[&check(run)] == *at).map(|(_, run)| run).collect()
}

impl Run {
    fn app(&self) -> Option<&str> {
        self.app.as_ref().or_else(|| self.check_suite.as_ref()?.app.as_ref())?.slug.as_deref()
    }

    fn owner(&self, workflows: &HashMap<u64, u64>) -> Owner {
        let suite = self.check_suite.as_ref();
        let named = suite.and_then(|suite| suite.workflow_run.as_ref()?.workflow.id);
        match named.or_else(|| workflows.get(&suite?.id?).copied()) {
            Some(workflow) => Owner::Workflow(workflow),
            None if self.app().is_some_and(|app| app != ACTIONS) => Owner::App,
            None => Owner::Suite(suite.and_then(|suite| suite.id)),
        }
    }
}

impl From<Run> for CheckRun {
    fn from(run: Run) -> Self {
        let (name, external_details_url) = (Masked::new(run.name), run.details_url.map(Masked::new));
        let external_id = run.external_id.filter(|id| !id.is_empty()).map(Masked::new);
        Self {
            marks: Marks::of(external_details_url.iter().chain(&external_id).chain([&name])),
            id: run.id,
            name,
            status: run.status.to_lowercase(),
            conclusion: run.conclusion.map(|conclusion| conclusion.to_lowercase()),
            started_at: run.started_at,
            completed_at: run.completed_at,
            external_details_url,
            details_url: run.html_url,
            external_id,
        }
    }
}
