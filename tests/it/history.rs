//! `POST /v1/history` on GitHub, and refs that name an ancestor or nothing.

#[cfg(unix)]
mod local;

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Map, Value, json};

use crate::fake::github::{Call, FakeGitHub, Fault, World};
use crate::fake::pulls::{REPO, linked, with};
use crate::harness::{CART, SERVICE_TOKEN, Sluice, each, shop};
use crate::mcp::call;

const DESCRIPTION: &str = "<!-- Say why. -->\n## Checklist\n- [x] Tests\n\nI ran them all.\n\n## Motivation\n\
    Totals were a cent too high.\n\n```\nlog\n```\n\nFixes #1";

/// `acme/shop`, where an old commit wrote the top of `src/cart.py` and a new one its last three lines.
async fn scene() -> FakeGitHub {
    let github = shop().await;
    github.edit("acme/vault", |repo| repo.open_issue("Secret plan", None, &[]));
    github.make_private("acme/vault", &[SERVICE_TOKEN]);
    github.route(|world, call| answer(world, call).map(|reply| Json(reply).into_response()));
    github
}

fn answer(world: &World, call: &Call) -> Option<Value> {
    let (repo, variables) = (world.repo(call, REPO)?, &call.body["variables"]);
    let old = json!({"sha": "a".repeat(40), "date": "2025-01-01T00:00:00Z", "message": "Add a cart"});
    let message = "Round down\n\nSee acme/vault#1, with password = \"Plum7$Kettle9*Road\".\n\nSigned-off-by: Ada";
    let new = json!({"sha": "b".repeat(40), "date": "2026-01-01T00:00:00Z", "message": message});
    if call.query.contains_key("path") {
        let rest = |it: Value| json!({"sha": it["sha"], "commit": {"message": it["message"], "committer": {"date": it["date"]}}});
        return Some(json!([rest(new), rest(old)]));
    }
    let query = call.body["query"].as_str()?;
    if query.starts_with("query History") {
        let object = repo.commit(variables["e0"].as_str()?).map(|(sha, files)| {
            let path = variables["p0"].as_str()?;
            let Some((_, file)) = files.iter().find(|(name, _)| name.starts_with(path)) else {
                return Some(json!({"oid": sha}));
            };
            let text = json!({"size": file.bytes.len(), "text": String::from_utf8_lossy(&file.bytes)});
            let ranges = json!([{"first": 1, "last": 7, "commit": old}, {"first": 8, "last": 10, "commit": new}]);
            Some(json!({"oid": sha, "history": {"nodes": [new, old]}, "blame": {"ranges": ranges},
                        "file": {"mode": 0o100644, "object": text}}))
        });
        return Some(json!({"data": {"h0": {"object": object}}}));
    }
    let pull = json!({"__typename": "PullRequest", "number": 7, "title": "Round down", "url": "pull/7", "body": DESCRIPTION,
        "mergedAt": "2026-01-02T00:00:00Z", "repository": {"nameWithOwner": REPO, "isPrivate": false},
        "closes": {"nodes": [linked(world, call, REPO, 1), linked(world, call, "acme/vault", 1)]}});
    let later = with(pull.clone(), json!({"number": 9, "mergedAt": "2026-02-01T00:00:00Z"}));
    let asked = variables.as_object()?.iter().filter(|(name, _)| name.starts_with(['c', 'k']));
    let part = |value: &Value| match value.as_str() {
        Some(sha) if sha.starts_with('b') => json!({"isPrivate": false, "commit": {"pulls": {"nodes": [later, pull]}}}),
        Some(_) => json!({"isPrivate": false, "commit": {"pulls": {"nodes": []}}}),
        None => json!({"isPrivate": true, "thread": linked(world, call, "acme/vault", 1)}),
    };
    let mut data: Map<_, _> = asked.enumerate().map(|(nth, (_, value))| (format!("b{nth}"), part(value))).collect();
    if let Some(path) = variables["p0"].as_str() {
        // The old commit added `src/cart.py`, and gave `src/ship.py` its name.
        let writer = if path == "src/cart.py" { old } else { with(old, json!({"sha": "9".repeat(40)})) };
        let ranges = Vec::from_iter(path.ends_with(".py").then(|| json!({"first": 1, "last": 2, "commit": writer})));
        data.insert(format!("b{}", data.len()), json!({"isPrivate": false, "commit": {"blame": {"ranges": ranges}}}));
    }
    query.starts_with("query Behind").then(|| json!({"data": data}))
}

fn cart(more: Value) -> Value {
    with(json!({"repo": REPO, "path": "src/cart.py"}), more)
}

#[tokio::test]
async fn a_symbol_comes_with_its_reasons_for_three_calls_and_then_none() {
    let sluice = Sluice::start(&scene().await, &[]).await;
    for calls in [3, 0] {
        let reply = sluice.post("/v1/history", cart(json!({"symbol": "apply_discount"}))).await;
        assert!(!reply.text.contains("Secret plan") && !reply.text.contains("Kettle"), "{}", reply.text);
        let reply = reply.ok();
        assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!("ok"), &json!(calls)));
        assert_eq!(each(&reply["commits"], "subject"), ["Round down"]);
        let commit = &reply["commits"][0];
        assert_eq!((&commit["lines"], &commit["pull_request"]["number"]), (&json!([[8, 10]]), &json!(7)));
        assert_eq!(commit["pull_request"]["excerpt"], "Totals were a cent too high.");
        assert_eq!(each(&commit["issues"], "excerpt"), ["The total is a cent short."]);
    }
    let own_token = [("x-github-token", SERVICE_TOKEN)];
    let reply = sluice.post_with(&own_token, "/v1/history", cart(json!({"limit": 1}))).await.ok();
    assert_eq!(each(&reply["commits"][0]["issues"], "repo"), [REPO, "acme/vault"]);
    assert_eq!(reply["has_more"], true);
    let text = call(&sluice, "history", json!({"repo": "github.com/acme/shop/blob/main/src/cart.py#L7-L8"})).await;
    assert!(text.contains("Round down (lines 8)") && text.contains("pull request #7: Round down\n> Totals"), "{text}");
    assert!(text.ends_with("2025-01-01 Add a cart (lines 7)"), "{text}");
}

#[tokio::test]
async fn a_list_that_stops_at_a_rename_says_so_for_no_further_call() {
    let github = scene().await;
    for (more, outcome, detail) in [
        (json!({}), "ok", None),
        (json!({"path": "src/ship.py"}), "partial", Some("ask for that at acme/shop@aaaaaaaaaaaa^")),
        (json!({"path": "src/ship.py", "limit": 1}), "ok", None),
        (json!({"path": "src"}), "ok", Some("if the oldest moved it here, there are earlier ones")),
    ] {
        let reply = Sluice::start(&github, &[]).await.post("/v1/history", cart(more)).await.ok();
        assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!(outcome), &json!(3)));
        assert_eq!(
            reply["detail"].as_str().map(|told| detail.is_some_and(|it| told.ends_with(it))),
            detail.map(|_| true)
        );
    }
}

#[tokio::test]
async fn without_graphql_the_files_commits_come_as_partial() {
    let github = scene().await;
    github.fail("/graphql", 100, Fault::Status(502));
    for (token, reason) in [("", "no_token"), (SERVICE_TOKEN, "upstream_error")] {
        let sluice = Sluice::start(&github, &[("github.token", token)]).await;
        let reply = sluice.post("/v1/history", cart(json!({"start_line": 2}))).await.ok();
        assert_eq!((&reply["outcome"], &reply["reason"]), (&json!("partial"), &json!(reason)));
        assert!(reply["detail"].as_str().unwrap().contains("the whole file's"));
        assert_eq!(each(&reply["commits"], "subject"), ["Round down", "Add a cart"]);
    }
}

#[tokio::test]
async fn what_cannot_be_answered_is_named() {
    let github = scene().await;
    let (till, lua) = ("class Till:\n    def close(self): pass\n", "function close(a)\nend\n");
    github.push(REPO, &[("src/cart.py", CART), (".env", "A=1\n"), ("till.py", till), ("a.lua", lua)]);
    let sluice = Sluice::start(&github, &[]).await;
    for (more, status, words) in [
        (json!({"symbol": "pay"}), 404, "it has add_item, apply_discount"),
        (json!({"path": "gone.py"}), 404, "nothing at `gone.py`"),
        (json!({"path": "till.py", "symbol": "Cart.close"}), 404, "it has Till.close."),
        (json!({"path": "gone.py", "start_line": 1}), 404, "if it was moved"),
        (json!({"repo": "acme/vault"}), 404, "may not see it"),
        (json!({"start_line": 11}), 400, "has 10 lines"),
        (json!({"start_line": 1, "symbol": "pay"}), 400, "either"),
        (json!({"start_line": 1, "path": ""}), 400, "`path`"),
    ] {
        let reply = sluice.post("/v1/history", cart(more)).await;
        assert!(reply.status == status && reply.text.contains(words), "{}", reply.text);
    }
    let reply = sluice.post("/v1/history", cart(json!({"path": ".env", "symbol": "A"}))).await.ok();
    assert_eq!((&reply["reason"], &reply["commits"]), (&json!("withheld"), &json!([])));
    let reply = sluice.post("/v1/history", cart(json!({"path": "a.lua", "symbol": "close"}))).await.ok();
    assert_eq!((&reply["reason"], each(&reply["commits"], "subject")), (&json!("no_grammar"), vec!["Add a cart"]));
}

#[tokio::test]
async fn a_ref_may_name_an_ancestor_and_a_missing_one_gets_the_nearest() {
    let github = shop().await;
    let parent = github.edit(REPO, |repo| repo.refs["main"].clone());
    github.push(REPO, &[("a.py", "")]);
    github.edit(REPO, |repo| repo.refs.extend(["main^", "main~1"].map(|name| (name.into(), parent.clone()))));
    github.route(|_, call| {
        let tags = ["v0.9.0", "v1.2.0", "v1.3.0", "v2.0.0"].map(|name| json!({"name": name}));
        call.path
            .ends_with("/branches")
            .then(|| Json(json!([{"name": "main"}])).into_response())
            .or_else(|| call.path.ends_with("/tags").then(|| Json(tags).into_response()))
    });
    let sluice = Sluice::start(&github, &[("github.token", "")]).await;
    let tree = async |repo: &str| sluice.post("/v1/tree", json!({"repo": repo})).await;
    for repo in ["acme/shop@main^", "acme/shop@main~1", "https://github.com/acme/shop/tree/main%5E/src"] {
        assert_eq!(tree(repo).await.ok()["commit"], parent);
    }
    assert!(tree("acme/shop@main~9").await.problem(404, "not_found").ends_with("`main` has no such ancestor"));
    let missing = tree("acme/shop@1.2.0^").await;
    assert!(missing.problem(404, "not_found").contains("nearest tags are v1.2.0, v1.3.0, "), "{}", missing.text);
    tree("acme/shop@main^{tree}").await.problem(400, "invalid_request");
}
