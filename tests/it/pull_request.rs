//! `POST /v1/pull-request` and `sluice pr`.

mod budget;
mod files;
mod gaps;
mod github;
mod sections;

use serde_json::{Value, json};

use crate::diff::assert_applies;
use crate::fake::github::FakeGitHub;
use crate::fake::pulls::{FakePull, NUMBER, REPO, with};
use crate::fake::world::{File, Files, files};
use crate::harness::{CART, Reply, Sluice, command, each};

const NO_TOKEN: &[(&str, &str)] = &[("github.token", "")];

struct Scene {
    github: FakeGitHub,
    pull: FakePull,
    sluice: Sluice,
    base: Files,
    head: Files,
}

impl Scene {
    async fn new(base: Files, head: Files, settings: &[(&str, &str)]) -> Self {
        Self::on(FakeGitHub::start().await, base, head, settings).await
    }

    async fn on(github: FakeGitHub, base: Files, head: Files, settings: &[(&str, &str)]) -> Self {
        let pull = FakePull::open(&github, base.clone(), head.clone());
        Self { sluice: Sluice::start(&github, settings).await, github, pull, base, head }
    }

    /// One line of one file changes.
    async fn small(settings: &[(&str, &str)]) -> Self {
        Self::new(files(&[("cart.py", CART)]), files(&[("cart.py", CART.replace("floor", "ceil"))]), settings).await
    }

    async fn ask(&self, more: Value) -> Reply {
        self.sluice.post("/v1/pull-request", with(json!({"repo": REPO, "number": NUMBER}), more)).await
    }

    async fn whole(&self) -> Value {
        self.ask(json!({})).await.ok()
    }

    #[track_caller]
    fn assert_applies(&self, reply: &Value) {
        assert_applies(&each(&reply["file_changes"], "diff").concat(), &self.base, &self.head);
    }
}

/// So many files, each with its own text.
fn modules(count: usize, version: u32) -> Files {
    (0..count).map(|n| (format!("src/m{n:04}.py"), File::new(format!("def f{n}():\n    return {version}\n")))).collect()
}

#[track_caller]
fn file<'a>(reply: &'a Value, path: &str) -> &'a Value {
    reply["file_changes"].as_array().unwrap().iter().find(|file| file["file_path"] == path).expect(path)
}

/// A section's outcome and reason.
fn section<'a>(reply: &'a Value, name: &str) -> (&'a str, &'a str) {
    let report = &reply["sections"][name];
    (report["outcome"].as_str().unwrap(), report["reason"].as_str().unwrap_or_default())
}

#[tokio::test]
async fn three_files_and_an_issue_cost_seven_calls_and_asking_again_costs_no_quota() {
    let scene = Scene::new(modules(3, 1), modules(3, 2), &[]).await;
    scene.github.edit(REPO, |repo| repo.open_issue("Wrong total", None, &[]));
    scene.pull.edit().body = Some("Fixes #1".into());
    let reply = scene.whole().await;
    scene.assert_applies(&reply);
    assert_eq!((&reply["outcome"], each(&reply["related_issues"], "title")), (&json!("ok"), vec!["Wrong total"]));
    assert_eq!((scene.github.take_calls().len(), &reply["usage"]["github_calls"]), (7, &json!(7)));
    assert_eq!(scene.whole().await["file_changes"], reply["file_changes"]);
    let conditional = scene.github.take_calls().into_iter().map(|call| call.headers.contains_key("if-none-match"));
    assert_eq!(Vec::from_iter(conditional), [true]);
}

#[tokio::test]
async fn a_pull_request_of_350_files_comes_back_whole_for_fifteen_calls() {
    let scene = Scene::new(modules(350, 1), modules(350, 2), &[]).await;
    let reply = scene.whole().await;
    assert_eq!((&reply["outcome"], each(&reply["file_changes"], "diff").len()), (&json!("ok"), 350));
    scene.assert_applies(&reply);
    assert_eq!(scene.github.take_calls().len(), 15);
}

#[tokio::test]
async fn after_a_push_only_the_new_text_is_fetched() {
    let scene = Scene::new(modules(3, 1), modules(3, 2), &[("github.freshness_secs", "0")]).await;
    scene.whole().await;
    let mut head = scene.head.clone();
    head.extend(modules(1, 3));
    scene.pull.push(&scene.github, head.clone());
    scene.github.take_calls();
    assert_applies(&each(&scene.whole().await["file_changes"], "diff").concat(), &scene.base, &head);
    let calls = scene.github.take_calls();
    let asked = calls.iter().filter_map(|call| call.body["variables"].as_object()).flatten();
    let blobs: Vec<_> = asked.filter(|(name, _)| name.starts_with('e')).map(|(_, sha)| sha).collect();
    assert_eq!(blobs, [&head["src/m0000.py"].sha()]);
}

#[tokio::test]
async fn a_new_head_sha_forces_a_refresh_and_a_wrong_one_is_refused() {
    for settings in [&[], NO_TOKEN] {
        let scene = Scene::small(settings).await;
        let old = scene.whole().await["pr_metadata"]["head_sha"].clone();
        let new = scene.pull.push(&scene.github, files(&[("cart.py", "pushed = True\n")]));
        assert_eq!(scene.whole().await["pr_metadata"]["head_sha"] == old, settings == NO_TOKEN);

        let reply = scene.ask(json!({"head_sha": new[..8].to_uppercase()})).await.ok();
        assert_eq!(reply["pr_metadata"]["head_sha"], new);
        assert!(file(&reply, "cart.py")["diff"].as_str().unwrap().contains("+pushed = True"));
        assert!(scene.ask(json!({"head_sha": old})).await.problem(409, "conflict").contains(&new));
    }
}

#[tokio::test]
async fn every_usual_way_to_name_it_works_and_a_bad_one_says_why() {
    let scene = Scene::small(&[]).await;
    let ask = async |request| scene.sluice.post("/v1/pull-request", request).await;
    let link = "https://github.com/Acme/shop/pull/50/files#diff-1";
    for request in
        [json!({"url": link}), json!({"repo": link, "cursor": ""}), json!({"repo": "acme/shop#50", "number": 50})]
    {
        assert_eq!(ask(request).await.ok()["pr_metadata"]["number"], 50);
    }
    for (request, cause) in [
        (json!({"repo": REPO}), "`number`"),
        (json!({"repo": REPO, "number": 0}), "`number`"),
        (json!({"url": link, "number": 51}), "different"),
        (json!({"repo": "local:shop", "number": 1}), "local"),
        (json!({"url": link, "head_sha": "main"}), "`head_sha`"),
        (json!({"url": link, "cursor": "x"}), "`cursor`"),
        (json!({"url": link, "max_tokens": 50}), "at least"),
    ] {
        assert!(ask(request).await.problem(400, "invalid_request").contains(cause), "{cause}");
    }
    assert!(ask(json!({"repo": REPO, "number": 51})).await.problem(404, "not_found").contains("pull request 51"));
}

#[tokio::test]
async fn a_cached_private_pull_request_stays_hidden_from_an_outsider() {
    let scene = Scene::small(&[]).await;
    scene.github.make_private(REPO, &["insider"]);
    let ask = async |token| {
        scene
            .sluice
            .post_with(&[("x-github-token", token)], "/v1/pull-request", json!({"repo": REPO, "number": NUMBER}))
            .await
    };
    scene.assert_applies(&ask("insider").await.ok());
    ask("outsider").await.problem(404, "not_found");
}

#[tokio::test]
async fn an_analysis_gets_the_changed_files_at_the_head() {
    let github = FakeGitHub::start().await;
    let mut head = files(&[("a.py", "new"), ("same.py", "x"), ("skipped.md", "x"), (".env", "KEY=1")]);
    head.insert("link".into(), File::symlink("a.py"));
    FakePull::open(&github, files(&[("a.py", "old"), ("same.py", "x"), ("gone.py", "x")]), head);
    let request = json!({"pull_request": "acme/shop#50", "paths": "!*.md", "preset": "quality", "dry_run": true});
    let reply = Sluice::start(&github, &[]).await.post("/v1/analyze", request).await.ok();
    let mut skipped =
        Vec::from_iter(each(&reply["batches"], "path").into_iter().zip(each(&reply["batches"], "reason")));
    skipped.sort();
    assert_eq!((&reply["estimate"]["files"], skipped), (&json!(1), vec![(".env", "withheld"), ("link", "symlink")]));
}

#[tokio::test]
async fn the_command_prints_text_json_or_a_patch() {
    let (scene, folder) = (Scene::small(&[]).await, tempfile::tempdir().unwrap());
    scene.pull.edit().body = Some("Rounds \u{7}up".into());
    let run = async |arguments: &[&str]| {
        let output = command(&scene.github, folder.path(), &[]).arg("pr").args(arguments).output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let (code, text) = run(&[REPO, "50"]).await;
    assert!(
        code == 0 && text.starts_with("acme/shop#50: Tidy the cart\n") && text.contains("Rounds \u{fffd}up"),
        "{text}"
    );
    assert_applies(&run(&["acme/shop#50", "--diff"]).await.1, &scene.base, &scene.head);

    scene.pull.edit().checks_forbidden = true;
    let (code, text) = run(&["acme/shop#50", "--json"]).await;
    assert_eq!((code, &serde_json::from_str::<Value>(&text).unwrap()["outcome"]), (3, &json!("partial")));
    assert_eq!(run(&["acme/shop#51"]).await, (2, String::new()));
}
