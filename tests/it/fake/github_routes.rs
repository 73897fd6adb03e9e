//! The fake GitHub's REST routes, and the GraphQL queries that Sluice is known to send.

use std::collections::BTreeMap;

use axum::Json;
use axum::response::{IntoResponse, Response};
use http::StatusCode;
use serde_json::{Map, Value, json};

use super::github::{Call, World, complaint};
use super::listings::repo_json;
use super::pulls::linked;
use super::world::{File, Issue, Repo, folder_sha};

pub fn route(world: &World, call: &Call) -> Option<Response> {
    let segments: Vec<_> = call.path[1..].split('/').collect();
    match segments[..] {
        ["graphql"] => graphql(world, call),
        ["search", kind] => {
            let items = search(world, call, kind, &call.query["q"], false);
            Some(Json(json!({"total_count": items.len(), "incomplete_results": false, "items": items})).into_response())
        }
        ["codeload", id, commit] => Some(world.repos[id.parse::<usize>().ok()? - 1].tarball(commit)?.into_response()),
        ["repos", owner, name, ref rest @ ..] => {
            let name = format!("{owner}/{name}");
            if let Some(moved) = world.repos.iter().find(|repo| repo.former_name.as_ref() == Some(&name)) {
                let location = call.path.replacen(&name, &moved.name, 1);
                return Some((StatusCode::MOVED_PERMANENTLY, [("location", location)]).into_response());
            }
            in_repo(world.repo(call, &name)?, call, rest)
        }
        _ => None,
    }
}

fn in_repo(repo: &Repo, call: &Call, rest: &[&str]) -> Option<Response> {
    let issue =
        |number: &str| Some((number.parse().ok()?, repo.issues.get(number.parse::<usize>().ok()?.checked_sub(1)?)?));
    Some(match rest {
        [] => Json(repo_json(repo)).into_response(),
        ["commits"] => Json(json!([{"sha": repo.commit(call.query.get("sha")?)?.0}])).into_response(),
        ["commits", _, .., "status" | "check-runs"] => return None,
        ["commits", git_ref @ ..] => match repo.commit(&git_ref.join("/")) {
            Some((sha, _)) => sha.clone().into_response(),
            None => complaint(422, "No commit found"),
        },
        ["tarball", commit] => {
            (StatusCode::FOUND, [("location", format!("/codeload/{}/{commit}", repo.id))]).into_response()
        }
        ["readme"] => repo.file("HEAD:README.md")?.bytes.clone().into_response(),
        ["git", "blobs", sha] => repo.file(sha)?.bytes.clone().into_response(),
        ["contents", path @ ..] => {
            repo.file(&format!("{}:{}", call.query["ref"], path.join("/")))?.bytes.clone().into_response()
        }
        ["git", "trees", name @ ..] => {
            Json(tree(repo, &name.join("/"), call.query.contains_key("recursive"))?).into_response()
        }
        ["issues", number] => {
            issue(number).map(|(number, issue)| Json(issue_json(repo, number, issue)))?.into_response()
        }
        ["issues", number, "comments"] => {
            let page: usize = call.query.get("page").map_or(1, |page| page.parse().unwrap());
            let comments = issue(number)?.1.comments.iter().skip((page - 1) * 100).take(100);
            let post = |body| json!({"body": body, "user": null, "html_url": repo.url(), "created_at": "2026-01-02T00:00:00Z"});
            Json(comments.map(post).collect::<Vec<_>>()).into_response()
        }
        _ => return None,
    })
}

fn issue_json(repo: &Repo, number: usize, issue: &Issue) -> Value {
    json!({"number": number, "title": issue.title, "body": issue.body, "state": "open", "user": {"login": "ada"},
           "html_url": format!("{}/issues/{number}", repo.url()), "created_at": "2026-01-01T00:00:00Z",
           "labels": [], "comments": issue.comments.len()})
}

fn tree(repo: &Repo, name: &str, recursive: bool) -> Option<Value> {
    let (files, prefix) = match name.split_once(':') {
        Some((commit, folder)) => (repo.commit(commit)?.1, format!("{folder}/")),
        None => repo.commit(name).map(|(_, files)| (files, String::new())).or_else(|| repo.folder(name))?,
    };
    let mut entries = BTreeMap::new();
    for (path, file) in files {
        let Some(path) = path.strip_prefix(&prefix) else { continue };
        for (end, _) in path.match_indices('/') {
            let sha = || folder_sha(files, &format!("{prefix}{}", &path[..=end]));
            entries.entry(&path[..end]).or_insert_with(|| json!({"path": path[..end], "mode": "040000", "sha": sha()}));
        }
        let size = (file.mode != "160000").then_some(file.bytes.len());
        entries.insert(path, json!({"path": path, "mode": file.mode, "sha": file.sha(), "size": size}));
    }
    let listed: Vec<_> =
        entries.iter().filter(|(path, _)| recursive || !path.contains('/')).map(|(_, entry)| entry).collect();
    (!listed.is_empty()).then(|| json!({"tree": listed, "truncated": false}))
}

/// Every word must be there. Of the qualifiers, only `repo:` and `in:name` are obeyed. In an issue search several must all hold, unless
/// the older dialect is asked for.
fn search(world: &World, call: &Call, kind: &str, query: &str, as_nodes: bool) -> Vec<Value> {
    let has_words = |text: &str| query.split(' ').all(|word| word.contains(':') || text.to_lowercase().contains(word));
    let named: Vec<_> = query.split(' ').filter_map(|word| word.strip_prefix("repo:")).collect();
    let is_either = kind != "issues" || call.query.get("advanced_search").is_some_and(|it| it == "false");
    let in_scope =
        |repo: &&Repo| named.iter().all(|it| *it == repo.name) || (is_either && named.contains(&&*repo.name));
    let (mut hits, by_name) = (Vec::new(), query.split(' ').any(|word| word == "in:name"));
    for repo in world.repos.iter().filter(|repo| repo.is_visible_to(call.token.as_deref())).filter(in_scope) {
        let home = json!({"nameWithOwner": repo.name, "isPrivate": repo.readers.is_some()});
        let readme = repo.file("HEAD:README.md").map(text);
        match kind {
            "code" => {
                let (commit, files) = repo.commit("HEAD").unwrap();
                hits.extend(files.iter().filter(|(_, file)| has_words(&text(file))).map(|(path, file)| {
                    let url = format!("{}/blob/{commit}/{path}", repo.url());
                    json!({"path": path, "sha": file.sha(), "html_url": url, "repository": repo_json(repo)})
                }));
            }
            "issues" => {
                let all_text = |issue: &Issue| format!("{} {:?} {:?}", issue.title, issue.body, issue.comments);
                for (number, issue) in (1..).zip(&repo.issues).filter(|(_, issue)| has_words(&all_text(issue))) {
                    let node = || linked(world, call, &repo.name, number as u64);
                    hits.push(if as_nodes { node() } else { issue_json(repo, number, issue) });
                }
            }
            _ if by_name && !query.split(' ').any(|word| repo.name.contains(word)) => {}
            _ if !by_name && !readme.as_deref().is_some_and(has_words) => {}
            _ if as_nodes => hits.push(json!({"databaseId": repo.id, "nameWithOwner": repo.name, "url": repo.url(),
                "isPrivate": home["isPrivate"], "stargazerCount": repo.stars, "diskUsage": 1,
                "head": repo.commit("HEAD").map(|(sha, _)| json!({"oid": sha})), "r0": {"text": readme}})),
            _ => hits.push(repo_json(repo)),
        }
    }
    hits
}

fn graphql(world: &World, call: &Call) -> Option<Response> {
    if call.token.is_none() {
        return Some(complaint(401, "This endpoint requires you to be authenticated"));
    }
    let query = call.body["query"].as_str()?;
    let variable = |letter: char, i: usize| call.body["variables"][format!("{letter}{i}")].as_str();
    let data: Map<_, _> = if query.starts_with("query Files") {
        let file = |i| {
            let repo = world.repo(call, &format!("{}/{}", variable('o', i)?, variable('n', i)?));
            let object = repo.and_then(|repo| repo.file(variable('e', i)?)).filter(|file| file.mode != "160000").map(|file| {
                let binary = file.bytes.contains(&0);
                json!({"oid": file.sha(), "byteSize": file.bytes.len(), "isBinary": binary, "text": (!binary).then(|| text(file))})
            });
            Some((format!("f{i}"), json!({"object": object})))
        };
        (0..).map_while(file).collect()
    } else if query.starts_with("query Search") {
        let kind = if query.contains("type: ISSUE") { "issues" } else { "repositories" };
        let page = |i| Some((format!("s{i}"), json!({"nodes": search(world, call, kind, variable('q', i)?, true)})));
        (0..).map_while(page).collect()
    } else {
        return None;
    };
    Some(Json(json!({"data": data})).into_response())
}

fn text(file: &File) -> String {
    String::from_utf8_lossy(&file.bytes).into()
}
