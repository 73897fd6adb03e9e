//! The fake GitHub's threads, as the index of them asks: by node id, page by page.

use axum::Json;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::github::{Call, World, complaint};
use super::world::Repo;

#[derive(Clone, Default)]
pub struct Thread {
    /// A repository's field for its kind: `issues`, `pullRequests` or `discussions`.
    pub kind: &'static str,
    pub title: String,
    pub body: String,
    pub state: &'static str,
    pub updated: Timestamp,
    pub comments: Vec<String>,
    /// Each with its state.
    pub reviews: Vec<(&'static str, String)>,
    /// The replies to each comment of a discussion, or the comments of each review thread.
    pub inner: Vec<Vec<String>>,
}

impl Thread {
    pub fn new(kind: &'static str, title: &str, comments: &[&str]) -> Self {
        let comments = comments.iter().map(ToString::to_string).collect();
        Self { kind, title: title.into(), comments, state: "open", ..Self::default() }
    }
}

pub fn route(world: &World, call: &Call) -> Option<Response> {
    let (name, query) = call.body["query"].as_str()?.split_once('(')?;
    if name == "query UpdatedThreads" {
        return Some(Json(updated(world, call)).into_response());
    }
    if !name.contains("Thread") || !query.contains("node(id: $i0)") {
        return None;
    }
    let (mut data, mut errors) = (Map::new(), Vec::new());
    let fields: Vec<_> = query.split(": node(id: $").collect();
    for pair in fields.windows(2) {
        let (alias, field) = (pair[0].rsplit(' ').next()?, pair[1]);
        if name == "query ThreadPage" && number(field, "first: ") > world.heaviest_page.unwrap_or(100) {
            return Some(complaint(502, "It took too long"));
        }
        match node(world, call, field) {
            Ok(node) => drop(data.insert(alias.into(), json!({"it": node}))),
            Err(kind) => errors.push(json!({"type": kind, "path": [alias]})),
        }
    }
    Some(Json(json!({"data": data, "errors": errors})).into_response())
}

fn node(world: &World, call: &Call, field: &str) -> Result<Value, &'static str> {
    let variable = |name: &str| call.body["variables"][name].as_str().unwrap();
    let id = variable(field.split(')').next().unwrap());
    let place: Vec<usize> = id.split('_').skip(1).map(|part| part.parse().unwrap()).collect();
    let repo =
        Some(&world.repos[place[0] - 1]).filter(|it| it.is_visible_to(call.token.as_deref())).ok_or("NOT_FOUND")?;
    let (list, rest) = field.split_once("it: ").unwrap().1.split_once('(').unwrap();
    let (arguments, selection) = rest.split_once(')').unwrap();
    let after = arguments.split_once("after: $").map_or(0, |(_, name)| variable(name).parse().unwrap());
    let (page, all) = (|items| connection(items, after, number(arguments, "first: ")), threads(repo));
    let kind = format!("{}s", list.trim_end_matches('s'));
    let part = if kind == "pullRequests" { "pulls" } else { &kind };
    if repo.refusals.iter().any(|(to, refused)| Some(*to) == call.token.as_deref() && *refused == part) {
        return Err("FORBIDDEN");
    }
    let thread = |number: usize| all.iter().find(|(it, _)| *it == number).map(|(_, thread)| thread);
    Ok(match place[1..] {
        [] => {
            let mut listed: Vec<_> = all.iter().filter(|(_, thread)| thread.kind == kind).collect();
            let node = |(its, thread): &(usize, Thread)| thread_json(repo, *its, thread, number(selection, "first: "));
            if arguments.starts_with("number") {
                return Ok(json!(listed.into_iter().find(|it| it.0 == number(arguments, "number: ")).map(node)));
            }
            if arguments.contains("UPDATED_AT") {
                listed.sort_by_key(|(_, thread)| std::cmp::Reverse(thread.updated));
            }
            page(listed.into_iter().map(node).collect())
        }
        [its] => page(items(repo, its, thread(its).ok_or("NOT_FOUND")?, list)),
        [its, index, ..] => {
            let inner = thread(its).ok_or("NOT_FOUND")?.inner.get(index).into_iter().flatten();
            page(
                (0..).zip(inner).map(|(n, body)| json!({"url": format!("#reply-{index}-{n}"), "body": body})).collect(),
            )
        }
    })
}

fn threads(repo: &Repo) -> Vec<(usize, Thread)> {
    let issues = repo.issues.iter().map(|issue| {
        let (body, comments) = (issue.body.clone().unwrap_or_default(), issue.comments.clone());
        Thread { body, comments, ..Thread::new("issues", &issue.title, &[]) }
    });
    (1..).zip(issues).chain(repo.threads.clone()).collect()
}

fn thread_json(repo: &Repo, number: usize, thread: &Thread, first: usize) -> Value {
    let list = |name| connection(items(repo, number, thread, name), 0, first);
    json!({"id": format!("T_{}_{number}", repo.id), "number": number, "title": thread.title, "body": thread.body,
           "closed": thread.state != "open", "merged": thread.state == "merged", "updatedAt": thread.updated,
           "repository": {"databaseId": repo.id},
           "comments": list("comments"), "reviews": list("reviews"), "reviewThreads": list("reviewThreads")})
}

fn items(repo: &Repo, number: usize, thread: &Thread, list: &str) -> Vec<Value> {
    let item = |(n, body): (usize, &str)| json!({"id": format!("C_{}_{number}_{n}", repo.id), "url": format!("{}#{list}-{n}", repo.url()), "body": body});
    match list {
        "comments" => thread.comments.iter().map(String::as_str).enumerate().map(item).collect(),
        "reviews" => {
            thread.reviews.iter().map(|(state, body)| json!({"url": "#review", "state": state, "body": body})).collect()
        }
        _ => thread.inner.iter().map(|_| "").enumerate().map(item).collect(),
    }
}

fn connection(items: Vec<Value>, after: usize, first: usize) -> Value {
    let page_info = json!({"hasNextPage": after + first < items.len(), "endCursor": (after + first).to_string()});
    json!({"totalCount": items.len(), "pageInfo": page_info, "nodes": Vec::from_iter(items.iter().skip(after).take(first))})
}

fn updated(world: &World, call: &Call) -> Value {
    let search = |(index, kind): (usize, &str)| {
        let text = call.body["variables"][format!("q{index}")].as_str().unwrap();
        let since: Timestamp =
            text.split(' ').find_map(|word| word.strip_prefix("updated:>=")).unwrap().parse().unwrap();
        let all = world.repos.iter().flat_map(|repo| repo.threads.iter().map(move |thread| (repo.id, thread)));
        let hits = all.filter(|(_, (_, thread))| thread.kind == kind && thread.updated >= since);
        let hits = hits.map(
            |(id, (number, it))| json!({"number": number, "updatedAt": it.updated, "repository": {"databaseId": id}}),
        );
        (format!("s{index}"), json!({"nodes": hits.collect::<Vec<_>>()}))
    };
    let kinds = ["issues", "pullRequests", "discussions"].into_iter().enumerate();
    json!({"data": kinds.map(search).collect::<Map<_, _>>()})
}

/// The first that follows `label`, or 0.
fn number(text: &str, label: &str) -> usize {
    let digits = text.split_once(label).and_then(|(_, rest)| rest.split(|it: char| !it.is_ascii_digit()).next());
    digits.map_or(0, |digits| digits.parse().unwrap())
}
