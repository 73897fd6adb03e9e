//! The tags and branches that a mistyped ref may have meant.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::repository::Repository;
use super::transport::{Batch, Nodes, Request, Transport};
use crate::report::Result;
use crate::runtime::RequestContext;

/// The 404 is known already, and should not wait long for its hint.
const MAX_WAIT: Duration = Duration::from_secs(2);
const MAX_NAMED: usize = 5;
const MAX_COMPARED_CHARS: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
struct Named {
    name: String,
}

/// The end of a sentence. It is empty if GitHub does not list them to this identity.
pub async fn hint(transport: &Transport, cx: &RequestContext, repo: &Repository, typed: &str) -> String {
    let cx = &cx.leaving_time_to_reply().within(MAX_WAIT).impatient();
    let typed = typed.trim_start_matches("refs/").trim_start_matches("tags/").trim_start_matches("heads/");
    let graphql = |cx| async move { query(transport, &cx, repo, typed).await };
    let list = |kind| transport.json::<Vec<Named>>(cx, Request::under(repo, [kind]).query("per_page", 100));
    let rest = |_| async { tokio::try_join!(list("tags"), list("branches")).map(<[_; 2]>::from) };
    let lists = transport.graphql_or_rest(cx, graphql, rest).await.unwrap_or_default();
    let describe = |(kind, all): (&str, Vec<Named>)| {
        let names = nearest(typed, all.into_iter().map(|it| it.name).collect());
        (!names.is_empty()).then(|| format!("; the nearest {kind} are {}", names.join(", ")))
    };
    ["tags", "branches"].into_iter().zip(lists).filter_map(describe).collect()
}

/// A repository can have thousands, so those that share a start with `typed` are asked for beside the usual ones.
async fn query(transport: &Transport, cx: &RequestContext, repo: &Repository, typed: &str) -> Result<[Vec<Named>; 2]> {
    let mut batch = Batch::new("Refs", 'r', "");
    let series = version(typed).rsplit_once(['.', '-', '/']).map_or(version(typed), |(series, _)| series);
    let like = format!("query: {}", batch.variable('q', "String", series));
    let newest = "orderBy: {field: TAG_COMMIT_DATE, direction: DESC}";
    let lists = [("t0", "tags", newest), ("t1", "tags", &like), ("b0", "heads", ""), ("b1", "heads", &like)];
    let field = |(alias, kind, which)| {
        format!(r#"{alias}: refs(refPrefix: "refs/{kind}/", first: 100 {which}) {{ nodes {{ name }} }}"#)
    };
    batch.repository(&repo.full_name, &lists.map(field).join(" "));
    let found =
        batch.ask_one::<HashMap<String, Nodes<Named>>>(transport, cx, repo.visibility()).await?.unwrap_or_default();
    let both =
        |aliases: [&str; 2]| aliases.iter().filter_map(|it| found.get(*it)).flat_map(|it| it.nodes.clone()).collect();
    Ok([both(["t0", "t1"]), both(["b0", "b1"])])
}

fn nearest(typed: &str, mut names: Vec<String>) -> Vec<String> {
    let plain = |name: &str| String::from_iter(name.to_lowercase().chars().take(MAX_COMPARED_CHARS));
    let typed = plain(typed);
    let numbers =
        Some(version(&typed)).filter(|it| it.starts_with(|first: char| first.is_ascii_digit())).unwrap_or_default();
    names.sort_by_cached_key(|name| {
        let lower = plain(name);
        // A release of the same series is nearer than one that differs in a single digit.
        let shared = numbers.chars().zip(version(&lower).chars()).take_while(|(a, b)| a == b).count();
        (Reverse(shared), strsim::damerau_levenshtein(&typed, &lower), Reverse(name.clone()))
    });
    names.dedup();
    names.truncate(MAX_NAMED);
    names
}

/// Projects write one release as `1.2`, `v1.2` or `shop-1.2`.
fn version(name: &str) -> &str {
    &name[name.find(|it: char| it.is_ascii_digit()).unwrap_or(0)..]
}
