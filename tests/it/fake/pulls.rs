//! A pull request on the fake GitHub, through REST and GraphQL, with GitHub's caps.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::Json;
use axum::response::{IntoResponse, Response};
use serde_json::{Map, Value, json};

use super::github::{Call, FakeGitHub, World, complaint};
use super::world::{File, Files, Repo};

pub const REPO: &str = "acme/shop";
pub const NUMBER: u64 = 50;

/// Posts and checks are in their REST shapes.
#[derive(Default)]
pub struct Pull {
    pub body: Option<String>,
    pub merge_base: String,
    /// The tip of the base branch.
    pub base: String,
    pub head: String,
    /// From and to.
    pub renames: Vec<(&'static str, &'static str)>,
    pub commits: usize,
    pub comments: Vec<Value>,
    pub reviews: Vec<Value>,
    pub inline: Vec<Value>,
    pub statuses: Vec<Value>,
    pub runs: Vec<Value>,
    pub closes: Vec<(&'static str, u64)>,
    pub checks_forbidden: bool,
    pub closes_fail: bool,
    /// As for a fine-grained token.
    pub runs_hidden: bool,
    /// As on an older Enterprise Server.
    pub lacks_rollup: bool,
    pub counts_no_files: bool,
    pub has_merged_the_base: bool,
}

pub struct FakePull(Arc<Mutex<Pull>>);

impl FakePull {
    /// Its author's account and its fork are deleted.
    pub fn open(github: &FakeGitHub, base: Files, head: Files) -> Self {
        let (base, head) = github.edit(REPO, |repo| (repo.push("main", base), repo.push("topic", head)));
        let pull = Arc::new(Mutex::new(Pull { merge_base: base.clone(), base, head, commits: 1, ..Pull::default() }));
        let served = pull.clone();
        github.route(move |world, call| served.lock().unwrap().answer(world, call));
        Self(pull)
    }

    pub fn edit(&self) -> MutexGuard<'_, Pull> {
        self.0.lock().unwrap()
    }

    pub fn push(&self, github: &FakeGitHub, files: Files) -> String {
        let head = github.edit(REPO, |repo| repo.push("topic", files));
        self.edit().head = head.clone();
        head
    }
}

/// A comment, written `minute` minutes after the pull request was opened.
pub fn post(minute: u64, author: Option<&str>, body: &str) -> Value {
    json!({"id": 1000 + minute, "user": author.map(|login| json!({"login": login})), "body": body, "author_association": "NONE",
           "created_at": format!("2026-01-01T{:02}:{:02}:00Z", minute / 60, minute % 60)})
}

pub fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

impl Pull {
    fn answer(&self, world: &World, call: &Call) -> Option<Response> {
        let repo = world.repo(call, REPO)?;
        if call.path == "/graphql" {
            return call
                .token
                .as_ref()
                .and_then(|_| self.graphql(world, repo, call))
                .map(|reply| Json(reply).into_response());
        }
        let page = |items: &[Value]| {
            let page: usize = call.query["page"].parse().unwrap();
            Value::from_iter(items.iter().skip((page - 1) * 100).take(100).cloned())
        };
        let path = call.path.strip_prefix(&format!("/repos/{REPO}/"))?.replacen(&format!("s/{NUMBER}"), "s/N", 1);
        let reply = match path.split('/').collect::<Vec<_>>()[..] {
            ["pulls", "N"] => with(
                self.shared(repo),
                json!({
                "base": {"ref": "main", "sha": self.base}, "head": {"ref": "topic", "sha": self.head, "repo": null},
                "commits": self.commits, "comments": self.comments.len(), "review_comments": self.inline.len()}),
            ),
            ["pulls", "N", "files"] => page(&self.files(repo, &self.head, 3000)),
            ["pulls", "N", "commits"] => page(&self.commits(250)),
            ["pulls", "N", "reviews"] => page(&self.reviews),
            ["pulls", "N", "comments"] => page(&self.inline),
            ["issues", "N", "comments"] => page(&self.comments),
            ["commits", _, "check-runs"] if self.checks_forbidden => {
                return Some(complaint(403, "Resource not accessible"));
            }
            ["commits", _, "check-runs"] => {
                let bare = |run: &Value| with(run.clone(), json!({"check_suite": {"id": run["check_suite"]["id"]}}));
                json!({"check_runs": page(&Vec::from_iter(self.runs.iter().map(bare)))})
            }
            ["actions", "runs"] => {
                let suites = self.runs.iter().map(|run| &run["check_suite"]);
                let run = |suite: &Value| json!({"check_suite_id": suite["id"], "workflow_id": suite["workflowRun"]["workflow"]["id"]});
                json!({"workflow_runs": Vec::from_iter(suites.map(run))})
            }
            ["commits", _, "status"] => json!({"state": "pending", "statuses": page(&self.statuses)}),
            ["commits", sha] if sha == self.head && call.headers["accept"] == "application/vnd.github+json" => {
                json!({"stats": {"additions": 2, "deletions": 1, "total": 3}, "files": self.files(repo, &self.head, 300)})
            }
            ["compare", range] => {
                json!({"merge_base_commit": {"sha": self.merge_base}, "files": self.files(repo, range.split_once("...")?.1, 300)})
            }
            _ => return None,
        };
        Some(Json(reply).into_response())
    }

    fn graphql(&self, world: &World, repo: &Repo, call: &Call) -> Option<Value> {
        let (query, variables) = (call.body["query"].as_str()?, call.body["variables"].as_object()?);
        if self.lacks_rollup && query.contains("statusCheckRollup") {
            Some(json!({"errors": [{"message": "Field 'statusCheckRollup' doesn't exist on type 'PullRequest'"}]}))
        } else if query.contains("query PullRequest") {
            Some(if variables["number"] == NUMBER {
                self.overview(world, repo, call)
            } else {
                json!({"data": {"repository": {"pullRequest": null}}, "errors": [{"type": "NOT_FOUND"}]})
            })
        } else if query.starts_with("query Entries") {
            // Variables come in the query's order: a commit, and then its paths.
            let (mut commits, mut commit) = (json!({}), "");
            for (name, value) in variables.iter().filter(|(name, _)| name.starts_with(['c', 'p'])) {
                if name.starts_with('c') {
                    commit = name;
                    continue;
                }
                commits[commit][name] = Value::Null;
                let Some(file) = repo.commit(variables[commit].as_str()?)?.1.get(value.as_str()?) else { continue };
                let text = value.as_str()?.ends_with(".gitattributes").then(|| String::from_utf8_lossy(&file.bytes));
                commits[commit][name] = json!({"mode": u32::from_str_radix(file.mode, 8).ok()?, "oid": file.sha(),
                    "size": file.bytes.len(), "object": {"isBinary": file.bytes.contains(&0), "text": text}});
            }
            Some(json!({"data": {"r0": commits}}))
        } else if query.starts_with("query LinkedIssues") {
            let text = |name: String| variables.get(&name)?.as_str();
            let issue = |i| {
                let name = format!("{}/{}", text(format!("o{i}"))?, text(format!("n{i}"))?);
                let issue = linked(world, call, &name, variables[&format!("k{i}")].as_u64()?);
                Some((format!("i{i}"), json!({"issue": issue})))
            };
            Some(json!({"data": (0..).map_while(issue).collect::<Map<_, _>>()}))
        } else {
            None
        }
    }

    fn overview(&self, world: &World, repo: &Repo, call: &Call) -> Value {
        let review = |review: &Value| {
            let own = self.inline.iter().filter(|comment| comment["pull_request_review_id"] == review["id"]);
            let node = |comment: &Value| {
                let reply_to = comment["in_reply_to_id"].as_u64().map(|id| json!({"id": id.to_string()}));
                let links =
                    json!({"replyTo": reply_to, "in_reply_to_id": null, "pull_request_review_id": null, "side": null});
                with(comment.clone(), links)
            };
            with(review.clone(), json!({"id": review["id"].to_string(), "comments": connection(own.map(node))}))
        };
        let thread = |first: &Value| json!({"isResolved": true, "diffSide": first["side"], "comments": {"nodes": [{"id": first["id"]}]}});
        let checks: Vec<_> = self.statuses.iter().chain(&self.runs).cloned().collect();
        let state = if checks.iter().any(|check| check["conclusion"] == "failure") { "FAILURE" } else { "SUCCESS" };
        let is_hidden = |check: &Value| self.runs_hidden && check["name"].is_string();
        let hidden = (0..checks.len()).filter(|at| is_hidden(&checks[*at]));
        let hidden = Vec::from_iter(hidden.map(|at| {
            json!({"type": "FORBIDDEN", "path": ["repository", "pullRequest", "statusCheckRollup", "contexts", "nodes", at]})
        }));
        let checks =
            Vec::from_iter(checks.into_iter().map(|check| if is_hidden(&check) { Value::Null } else { check }));
        let rollup = (!checks.is_empty() && !self.checks_forbidden)
            .then(|| json!({"state": state, "contexts": connection(checks)}));
        let pull = with(
            self.shared(repo),
            json!({
            "baseRefName": "main", "baseRefOid": self.base, "headRefName": "topic", "headRefOid": self.head,
            "closingIssuesReferences": connection(self.closes.iter().map(|(name, number)| linked(world, call, name, *number))),
            "commits": connection(self.commits(usize::MAX)),
            "comments": connection(self.comments.clone()),
            "reviews": connection(self.reviews.iter().map(review)),
            "reviewThreads": connection(self.inline.iter().filter(|comment| comment["in_reply_to_id"].is_null()).map(thread)),
            "statusCheckRollup": rollup}),
        );
        let forbidden = json!({"type": "FORBIDDEN", "path": ["repository", "pullRequest", "statusCheckRollup"]});
        let failed = json!({"path": ["repository", "pullRequest", "closingIssuesReferences", "nodes", 0]});
        let errors = self.checks_forbidden.then_some(forbidden).into_iter().chain(self.closes_fail.then_some(failed));
        json!({"data": {"repository": {"pullRequest": pull}}, "errors": Vec::from_iter(errors.chain(hidden))})
    }

    fn shared(&self, repo: &Repo) -> Value {
        json!({"number": NUMBER, "title": "Tidy the cart", "body": self.body, "user": null, "state": "open", "additions": 1,
               "deletions": 1, "changed_files": if self.counts_no_files { 0 } else { self.files(repo, &self.head, usize::MAX).len() },
               "html_url": format!("{}/pull/{NUMBER}", repo.url())})
    }

    fn commits(&self, most: usize) -> Vec<Value> {
        let sha = |n: usize| if n + 1 == self.commits { self.head.clone() } else { format!("{n:040x}") };
        let commit = |n: usize| {
            let mut parents = vec![json!({"sha": n.checked_sub(1).map_or(self.merge_base.clone(), sha)})];
            parents.extend(self.has_merged_the_base.then(|| json!({"sha": "b".repeat(40)})));
            json!({"sha": sha(n), "parents": parents, "commit": {"message": format!("Step {n}"), "author": null}})
        };
        (0..self.commits.min(most)).map(commit).collect()
    }

    fn files(&self, repo: &Repo, head: &str, most: usize) -> Vec<Value> {
        let (old, new) = (&repo.commits[&self.merge_base], &repo.commits[head]);
        let paths: BTreeSet<_> =
            old.keys().chain(new.keys()).filter(|path| self.renames.iter().all(|it| it.0 != *path)).collect();
        let file = |path: &String| {
            let previous = self.renames.iter().find(|it| it.1 == path).map(|it| it.0);
            let (old, new) = (old.get(previous.unwrap_or(path)), new.get(path));
            let status = match (old, new) {
                _ if previous.is_some() => "renamed",
                (Some(old), Some(new)) if (old.mode, &old.bytes) == (new.mode, &new.bytes) => return None,
                (None, _) => "added",
                (_, None) => "removed",
                _ => "modified",
            };
            let patch = patch(old, new);
            let count =
                |sign| patch.iter().flat_map(|patch| patch.lines()).filter(|line| line.starts_with(sign)).count();
            Some(json!({"filename": path, "previous_filename": previous, "status": status, "additions": count('+'),
                        "deletions": count('-'), "patch": patch, "contents_url": format!("{path}?ref={head}")}))
        };
        paths.into_iter().filter_map(file).take(most).collect()
    }
}

/// None for a binary or a large file.
fn patch(old: Option<&File>, new: Option<&File>) -> Option<String> {
    let [old, new] = [old, new].map(|file| String::from_utf8_lossy(file.map_or(&[], |file| &file.bytes)));
    let has_patch = old != new && old.len() + new.len() < 50_000 && !old.contains('\0') && !new.contains('\0');
    has_patch.then(|| {
        similar::TextDiff::from_lines(old.as_ref(), new.as_ref())
            .unified_diff()
            .to_string()
            .trim_end_matches('\n')
            .to_owned()
    })
}

fn connection(nodes: impl IntoIterator<Item = Value>) -> Value {
    let nodes = Vec::from_iter(nodes);
    json!({"totalCount": nodes.len(), "nodes": nodes[..nodes.len().min(100)]})
}

pub fn linked(world: &World, call: &Call, name: &str, number: u64) -> Value {
    let node = world.repo(call, name).and_then(|repo| {
        let issue = repo.issues.get(number as usize - 1)?;
        Some(json!({"__typename": "Issue", "number": number, "title": issue.title, "body": issue.body, "closed": false,
            "url": format!("{}/issues/{number}", repo.url()),
            "repository": {"nameWithOwner": repo.name, "isPrivate": repo.readers.is_some()},
            "comments": {"totalCount": issue.comments.len(),
                         "nodes": Vec::from_iter(issue.comments.iter().take(20).map(|body| json!({"body": body})))}}))
    });
    node.unwrap_or_default()
}
