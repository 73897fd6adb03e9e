//! The index of watched repositories' threads: what it answers, and to whom.

mod following;

use serde_json::{Value, json};

use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::fake::threads::Thread;
use crate::harness::{SERVICE_TOKEN, Sluice, each, eventually, shop};
use crate::watching::{Headers, WATCHING, add, list, until_states, watch};

fn put(github: &FakeGitHub, repo: &str, number: usize, thread: Thread) {
    github.edit(repo, |repo| repo.threads.insert(number, thread));
}

async fn ask(sluice: &Sluice, headers: Headers<'_>, repo: &str, query: &str) -> Value {
    let question = json!({"query": query, "repos": repo, "sources": "issues", "top_n": 10});
    sluice.post_with(headers, "/v1/retrieve", question).await.ok()
}

#[tokio::test]
async fn every_kind_of_post_is_found_with_its_own_link_for_no_call() {
    let github = shop().await;
    let (secret, filler) = (format!("ghp_{}", "q7Zx".repeat(9)), "Me too. ".repeat(20));
    let mut comments = vec![&*filler; 260];
    comments[250] = "Set the zeppelin flag.";
    put(&github, "acme/shop", 2, Thread { state: "closed", ..Thread::new("issues", "It hangs", &comments) });
    let reviews = vec![("APPROVED", format!("Mind the gondola: {secret}")), ("PENDING", "A draft on ballast.".into())];
    let inner = vec![vec![], [vec![filler.clone(); 120], vec!["Rename it to rudder.".into()]].concat()];
    put(&github, "acme/shop", 3, Thread { state: "merged", reviews, inner, ..Thread::new("pullRequests", "Fly", &[]) });
    let inner = vec![vec!["Use helium.".into()]];
    put(&github, "acme/shop", 4, Thread { inner, ..Thread::new("discussions", "Which gas?", &["Good question."]) });
    let sluice = watch(&github, &[]).await;
    assert_eq!(list(&sluice, &[]).await["repos"][0]["threads"], 4);

    for repo in ["acme/shop", "acme/*"] {
        for (query, title, state, link, text) in [
            ("zeppelin", "It hangs", "closed", "issues/2#comments-250", "Set the zeppelin flag."),
            ("gondola", "Fly", "merged", "pull/3#review", "Mind the gondola: [REDACTED]"),
            ("rudder", "Fly", "merged", "pull/3#reply-1-120", "Rename it to rudder."),
            ("helium", "Which gas?", "open", "discussions/4#reply-0-0", "Use helium."),
            ("gas", "Which gas?", "open", "discussions/4", "Which gas?\n\nGood question.\n\nUse helium."),
        ] {
            let reply = ask(&sluice, &[], repo, query).await;
            let found = ["title", "state", "url", "context"].map(|field| each(&reply["contexts"], field).join("|"));
            assert_eq!(found, [title, state, &format!("https://github.com/acme/shop/{link}"), text]);
            assert_eq!((&reply["outcome"], &reply["usage"]["github_calls"]), (&json!("ok"), &json!(0)));
        }
        for unsaid in ["ballast", "q7Zx"] {
            assert_eq!(ask(&sluice, &[], repo, unsaid).await["outcome"], "no_hit");
        }
    }
    let usual = sluice.post("/v1/retrieve", json!({"query": "coupon discount", "repos": "acme/shop"})).await.ok();
    assert!(each(&usual["contexts"], "source").contains(&"issues") && usual["usage"]["github_calls"] == 0, "{usual}");
}

#[tokio::test]
async fn until_the_index_is_whole_github_answers_and_a_pattern_says_so() {
    let github = shop().await;
    github.world().heaviest_page = Some(0);
    let sluice = Sluice::start(&github, &WATCHING).await;
    until_states(&sluice, &["acme/shop indexing upstream_error"]).await;
    let reply = ask(&sluice, &[], "acme/shop", "coupon").await;
    assert_eq!((&reply["outcome"], &reply["contexts"][0]["state"]), (&json!("ok"), &json!("open")));
    assert_eq!(ask(&sluice, &[], "acme/*", "coupon").await["outcome"], "partial");

    github.world().heaviest_page = None;
    until_states(&sluice, &["acme/shop ready"]).await;
    github.fail("/graphql", usize::MAX, Fault::Status(502));
    eventually("it is stale", async || ask(&sluice, &[], "acme/shop", "coupon").await["reason"] == "stale").await;
    assert_eq!(each(&ask(&sluice, &[], "acme/shop", "coupon").await["contexts"], "repo"), ["acme/shop"]);
    github.mend();
    eventually("it is fresh", async || ask(&sluice, &[], "acme/shop", "coupon").await["outcome"] == "ok").await;
}

#[tokio::test]
async fn with_no_token_github_answers_and_a_pattern_says_why_not() {
    let sluice = watch(&shop().await, &[("github.token", "")]).await;
    assert_eq!(each(&ask(&sluice, &[], "acme/shop", "coupon").await["contexts"], "repo"), ["acme/shop"]);
    assert_eq!(ask(&sluice, &[], "acme/*", "coupon").await["reason"], "no_token");
}

#[tokio::test]
async fn hidden_threads_take_no_place_and_move_no_score() {
    let (alone, beside) = (shop().await, shop().await);
    add(&beside, "acme/vault");
    beside.make_private("acme/vault", &[SERVICE_TOKEN]);
    (1..60).for_each(|n| put(&beside, "acme/vault", n, Thread::new("issues", "Coupon floor", &["coupon"])));
    let mut replies = Vec::new();
    for github in [&alone, &beside] {
        let sluice = watch(github, &[("auth.allowed_repos", "")]).await;
        for token in ["", "mallory"] {
            let mut reply = ask(&sluice, &[("x-github-token", token)], "acme/*", "coupon floor total").await;
            reply["usage"].take();
            replies.push(reply);
        }
    }
    assert_eq!(each(&replies[0]["contexts"], "repo"), ["acme/shop"]);
    assert!(replies.iter().all(|reply| *reply == replies[0]), "{replies:?}");
}

#[tokio::test]
async fn each_kind_is_shown_only_to_an_identity_that_may_read_it() {
    let github = shop().await;
    github.make_private("acme/shop", &[SERVICE_TOKEN, "triage", "review"]);
    put(&github, "acme/shop", 2, Thread::new("pullRequests", "Coupon change", &[]));
    put(&github, "acme/shop", 3, Thread::new("discussions", "Coupon talk", &[]));
    let refusals = vec![(SERVICE_TOKEN, "discussions"), ("triage", "pulls"), ("review", "issues")];
    github.edit("acme/shop", |repo| repo.refusals = refusals);
    // GitHub's search leaves out in silence what a token may not read.
    github.route_first(|_, call| {
        let nothing = || {
            axum::response::IntoResponse::into_response(axum::Json(
                json!({"data": {}, "errors": [{"type": "FORBIDDEN"}]}),
            ))
        };
        call.body["query"].as_str()?.starts_with("query Search").then(nothing)
    });
    let sluice = watch(&github, &[]).await;
    for repo in ["acme/shop", "acme/*"] {
        for (token, outcome, numbers) in [("", "ok", "12"), ("triage", "ok", "1"), ("review", "partial", "2")] {
            let reply = ask(&sluice, &[("x-github-token", token)], repo, "coupon").await;
            let mut found: Vec<_> = each(&reply["contexts"], "url").iter().map(|url| &url[url.len() - 1..]).collect();
            found.sort();
            assert_eq!((reply["outcome"].as_str().unwrap(), &*found.concat()), (outcome, numbers), "{token} {reply}");
            assert!(reply["detail"].as_str().unwrap().contains("needs read access"), "{reply}");
        }
    }
}

#[tokio::test]
async fn a_hidden_kind_that_cannot_be_read_changes_nothing() {
    let github = shop().await;
    github.make_private("acme/shop", &[SERVICE_TOKEN, "triage"]);
    put(&github, "acme/shop", 2, Thread::new("pullRequests", "Coupon change", &[]));
    put(&github, "acme/shop", 3, Thread::new("discussions", "Coupon talk", &[]));
    github.edit("acme/shop", |repo| repo.refusals = vec![("triage", "pulls")]);
    github.route_first(|_, call| {
        let query = call.body["query"].as_str()?;
        (query.starts_with("query ThreadPage") && query.contains("pullRequests(")).then(|| complaint(502, "Too heavy"))
    });
    let (sluice, triage) = (Sluice::start(&github, &WATCHING).await, &[("x-github-token", "triage")]);
    until_states(&sluice, &["acme/shop indexing upstream_error"]).await;
    eventually("it is ready for them", async || list(&sluice, triage).await["repos"][0]["state"] == "ready").await;
    let listed = list(&sluice, triage).await["repos"][0].take();
    assert_eq!((&listed["threads"], &listed["reason"]), (&json!(2), &Value::Null));
    for repo in ["acme/shop", "acme/*"] {
        let reply = ask(&sluice, triage, repo, "coupon").await;
        assert_eq!((&reply["outcome"], each(&reply["contexts"], "url").len()), (&json!("ok"), 2), "{reply}");
    }
    assert_eq!(ask(&sluice, &[], "acme/*", "coupon").await["outcome"], "partial");
}

#[tokio::test]
async fn what_is_switched_off_in_one_repository_is_hidden_by_the_next_poll() {
    for is_private in [false, true] {
        let github = shop().await;
        github
            .edit("acme/shop", |repo| repo.readers = is_private.then(|| vec![SERVICE_TOKEN.into(), "insider".into()]));
        // No proof is renewed, and GraphQL goes on showing the issue.
        let sluice = watch(&github, &[("github.freshness_secs", "3600")]).await;
        for (features, count) in [
            (vec![], 1),
            (vec![("has_issues", false)], 0),
            (vec![("has_issues", true)], 1),
            (vec![("disabled", true)], 0),
        ] {
            github.edit("acme/shop", |repo| repo.features = features);
            eventually("it is polled", async || list(&sluice, &[]).await["repos"][0]["threads"] == count).await;
            for token in ["", "insider"] {
                let question = json!({"query": "coupon", "repos": "acme/*", "sources": "issues"});
                let reply = sluice.post_with(&[("x-github-token", token)], "/v1/retrieve", question).await;
                assert_eq!(reply.text.contains("a cent short"), count == 1, "{token} {}", reply.text);
            }
        }
        until_states(&sluice, &["acme/shop failed permission_denied"]).await;
    }
}

#[tokio::test]
async fn what_many_repositories_lack_is_told_once() {
    let github = shop().await;
    for name in ["acme/a", "acme/b", "acme/c"] {
        add(&github, name);
        github.make_private(name, &[SERVICE_TOKEN, "triage"]);
        put(&github, name, 1, Thread::new("discussions", "Zeppelin", &[]));
        github.edit(name, |repo| repo.refusals = vec![(SERVICE_TOKEN, "discussions")]);
    }
    let reply = ask(&watch(&github, &[]).await, &[("x-github-token", "triage")], "acme/*", "coupon").await;
    assert_eq!(reply["detail"], "the token needs read access to Discussions in acme/a and 2 more", "{reply}");
}
