//! The fake GitHub's lists of repositories, and what it proves of many at once.

use axum::Json;
use axum::response::{IntoResponse, Response};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::github::{Call, World};
use super::world::Repo;

pub fn route(world: &World, call: &Call) -> Option<Response> {
    let query = call.body["query"].as_str().unwrap_or_default();
    let is_of = |repo: &Repo, owner: &str| repo.name.to_lowercase().starts_with(&format!("{owner}/"));
    let is_user = |owner: &str| world.users.contains(&owner);
    let reply = match call.path[1..].split('/').collect::<Vec<_>>()[..] {
        ["graphql"] if query.starts_with("query Inspect") => inspect(world, call, query),
        ["graphql"] if query.starts_with("query Listed") => look_up(world, call),
        ["orgs" | "users", owner, "repos"] if !world.repos.iter().any(|repo| is_of(repo, owner)) => return None,
        ["orgs", owner, "repos"] if !is_user(owner) => page(world, call, |repo| is_of(repo, owner)),
        ["users", owner, "repos"] => page(world, call, |repo| is_of(repo, owner) && repo.readers.is_none()),
        ["user", "repos"] if call.query.contains_key("page") => page(world, call, |_| true),
        ["installation", "repositories"] if call.query.contains_key("page") => {
            json!({"repositories": page(world, call, |repo| repo.readers.is_some())})
        }
        _ => return None,
    };
    Some(Json(reply).into_response())
}

pub fn repo_json(repo: &Repo) -> Value {
    let mut listed = json!({"id": repo.id, "node_id": format!("R_{}", repo.id), "full_name": repo.name, "private": repo.readers.is_some(),
           "html_url": repo.url(), "description": repo.description, "fork": repo.is_fork, "archived": repo.is_archived,
           "default_branch": "main", "pushed_at": Timestamp::from_second(repo.commits.len() as i64).unwrap(),
           "stargazers_count": repo.stars, "size": 1});
    repo.features.iter().for_each(|(name, is_on)| listed[*name] = json!(is_on));
    listed
}

/// Newest first.
fn page(world: &World, call: &Call, is_wanted: impl Fn(&Repo) -> bool) -> Value {
    let [page, size] = ["page", "per_page"].map(|name| call.query[name].parse::<usize>().unwrap());
    let shown = world.repos.iter().rev().filter(|repo| repo.is_visible_to(call.token.as_deref()) && is_wanted(repo));
    shown.filter(|repo| !repo.is_unlisted).skip((page - 1) * size).take(size).map(repo_json).collect()
}

fn look_up(world: &World, call: &Call) -> Value {
    let variable = |letter: char, i: usize| call.body["variables"][format!("{letter}{i}")].as_str();
    let field = |i| {
        let repo = world.repo(call, &format!("{}/{}", variable('o', i)?, variable('n', i)?));
        let mut node = repo.map(repo_json);
        node.iter_mut().for_each(|node| node["branch"] = json!({"name": "main"}));
        Some((format!("r{i}"), json!(node)))
    };
    json!({"data": (0..).map_while(field).collect::<Map<_, _>>()})
}

fn inspect(world: &World, call: &Call, query: &str) -> Value {
    let (token, mut errors, mut data) = (call.token.as_deref(), Vec::new(), Map::new());
    let fields =
        [("code", "defaultBranchRef"), ("issues", "issues"), ("pulls", "pullRequests"), ("discussions", "discussions")];
    for (alias, field) in fields.into_iter().filter(|(alias, _)| query.contains(&format!("{alias}: nodes"))) {
        let node = |(index, id): (usize, &Value)| {
            let repo = world.repos.iter().find(|repo| *id == format!("R_{}", repo.id) && repo.is_visible_to(token));
            let Some(repo) = repo else {
                errors.push(json!({"type": "NOT_FOUND", "path": [alias, index]}));
                return Value::Null;
            };
            if repo.refusals.iter().any(|(to, part)| Some(*to) == token && *part == alias) {
                errors.push(json!({"type": "FORBIDDEN", "path": [alias, index, field]}));
                return if alias == "code" { json!({field: null}) } else { Value::Null };
            }
            json!({field: match alias {
                "code" => json!(repo.commit("HEAD").map(|(sha, _)| json!({"target": {"oid": sha}}))),
                "issues" if !repo.issues.is_empty() => json!({"nodes": [{"number": 1}]}),
                _ if repo.threads.values().any(|thread| thread.kind == field) => json!({"nodes": [{"number": 2}]}),
                _ => json!({"nodes": []}),
            }})
        };
        data.insert(
            alias.into(),
            call.body["variables"]["ids"].as_array().unwrap().iter().enumerate().map(node).collect(),
        );
    }
    json!({"data": data, "errors": errors})
}
