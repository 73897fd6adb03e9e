//! Watched repositories: what is selected, what follows a change on GitHub, and what it costs.

mod access;
mod cost;
mod coverage;
pub mod webhooks;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::enterprise::Installation;
use crate::fake::github::{FakeGitHub, Fault, complaint};
use crate::harness::{CART, SERVICE_TOKEN, Sluice, command, each, eventually, folder, send, shop};
use crate::retrieve::code_in;

pub type Headers<'a> = &'a [(&'a str, &'a str)];

/// It watches `acme/*`, polls each second, and shows everything to a caller with no key.
pub const WATCHING: [(&str, &str); 3] = [("repos", "acme/*"), ("watch.poll_secs", "1"), ("auth.allowed_repos", "*")];

pub async fn watch(github: &FakeGitHub, more: Headers<'_>) -> Sluice {
    let sluice = Sluice::start(github, &[&WATCHING[..], more].concat()).await;
    until_indexed(&sluice).await;
    sluice
}

pub async fn until_indexed(sluice: &Sluice) {
    let is_done = async || {
        let [ready, failed, indexing] =
            ["ready", "failed", "indexing"].map(|state| format!("sluice_watched_repos{{state=\"{state}\"}}"));
        sluice.metric(&ready).await + sluice.metric(&failed).await > 0.0 && sluice.metric(&indexing).await == 0.0
    };
    eventually("nothing is being indexed", is_done).await;
}

pub async fn list(sluice: &Sluice, headers: Headers<'_>) -> Value {
    sluice.post_with(headers, "/v1/repos", json!({})).await.ok()
}

/// Each as `name state`, and its reason if it has one.
pub async fn states(sluice: &Sluice) -> Vec<String> {
    let repos = sluice.get("/v1/repos").await.ok()["repos"].take();
    let line =
        |repo: &Value| ["repo", "state", "reason"].map(|field| repo[field].as_str().unwrap_or_default()).join(" ");
    repos.as_array().unwrap().iter().map(|repo| line(repo).trim().into()).collect()
}

pub async fn until_states(sluice: &Sluice, wanted: &[&str]) {
    eventually(&format!("the repositories are {wanted:?}"), async || states(sluice).await == wanted).await;
}

pub async fn until_at(sluice: &Sluice, commit: &str) {
    eventually("the commit is indexed", async || each(&list(sluice, &[]).await["repos"], "commit").contains(&commit))
        .await;
}

pub fn add(github: &FakeGitHub, name: &str) -> String {
    github.push(name, &[("a.py", format!("def coupon():\n    return '{name}'\n"))])
}

#[tokio::test]
async fn patterns_names_and_exclusions_select_from_organizations_and_users() {
    let github = FakeGitHub::start().await;
    let names =
        "acme/API-pay acme/api-old acme/api-fork acme/api-done acme/web ada/notes ada/diary other/lib other/app";
    names.split(' ').for_each(|name| drop(add(&github, name)));
    github.edit("acme/api-fork", |repo| repo.is_fork = true);
    github.edit("acme/api-done", |repo| repo.is_archived = true);
    github.make_private("ada/diary", &[SERVICE_TOKEN]);
    github.world().users.push("ada");
    let tagged = github.edit("other/lib", |repo| repo.push("stable", crate::fake::world::files(&[("b.py", CART)])));

    let repos = "!acme/api-old, https://github.com/ACME/api-*, ada/*, other/lib@stable, other/typo, nobody/*";
    let sluice = watch(&github, &[("repos", repos)]).await;
    let failed = ["nobody/* failed not_found", "other/lib ready", "other/typo failed not_found"];
    until_states(&sluice, &[&["acme/API-pay ready", "ada/diary ready", "ada/notes ready"][..], &failed].concat()).await;
    let listed = sluice.get("/v1/repos?contains=LIB").await.ok();
    assert_eq!((each(&listed["repos"], "commit"), &listed["repos"][0]["files"]), (vec![&*tagged], &json!(1)));
    assert_eq!(each(&sluice.get("/v1/repos?contains=ada/*ry").await.ok()["repos"], "repo"), ["ada/diary"]);
    assert_eq!(sluice.get("/v1/repos?contains=zeppelin").await.ok()["outcome"], "no_hit");

    let sluice =
        watch(&github, &[("repos", "acme/api-{f,d}*"), ("watch.forks", "true"), ("watch.archived", "true")]).await;
    until_states(&sluice, &["acme/api-done ready", "acme/api-fork ready"]).await;
    let refusal = sluice.post("/v1/tree", json!({"repo": "acme/*"})).await;
    assert!(refusal.problem(400, "invalid_request").contains("is a pattern"));
}

#[tokio::test]
async fn a_star_follows_what_an_app_is_given() {
    let github = FakeGitHub::start().await;
    Installation::on(&github, 0);
    for name in ["acme/given", "acme/taken", "acme/public"] {
        add(&github, name);
    }
    ["acme/given", "acme/taken"].iter().for_each(|name| github.make_private(name, &["installation-1"]));
    let sluice = watch(&github, &[&Installation::settings()[..], &[("repos", "*")]].concat()).await;
    until_states(&sluice, &["acme/given ready", "acme/taken ready"]).await;
    // It can still be read by its name.
    github.edit("acme/taken", |repo| repo.readers = None);
    until_states(&sluice, &["acme/given ready"]).await;
}

#[tokio::test]
async fn pushes_new_names_and_removals_are_noticed() {
    let github = shop().await;
    ["acme/old", "acme/doomed", "acme/sold"].iter().for_each(|name| drop(add(&github, name)));
    let sluice = watch(&github, &[]).await;
    github.take_calls();

    let commit = github.push("acme/shop", &[("src/cart.py", "def voucher():\n    pass\n")]);
    add(&github, "acme/new");
    github.rename("acme/old", "acme/renamed");
    github.rename("acme/sold", "buyer/sold");
    github.edit("acme/doomed", |repo| repo.is_deleted = true);
    until_states(&sluice, &["acme/new ready", "acme/renamed ready", "acme/shop ready"]).await;
    until_at(&sluice, &commit).await;
    let reply = sluice.post("/v1/retrieve", code_in("acme/shop", "voucher")).await.ok();
    assert_eq!((each(&reply["contexts"], "commit"), &reply["usage"]["github_calls"]), (vec![&*commit], &json!(0)));
    assert_eq!(github.count("/renamed/tarball"), 0);
    sluice.post("/v1/tree", json!({"repo": "acme/doomed"})).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_repository_that_fails_says_why_holds_up_no_other_and_recovers() {
    let github = shop().await;
    github.edit("acme/empty", |_| ());
    github.push("acme/huge", &Vec::from_iter(["a", "b", "c", "d"].map(|path| (path, "x"))));
    add(&github, "acme/refused");
    github.make_private("acme/refused", &[SERVICE_TOKEN]);
    github.edit("acme/refused", |repo| repo.refusals.push((SERVICE_TOKEN, "code")));
    github.route(|world, call| {
        let is_empty = call.path == "/repos/acme/empty/commits/HEAD" && world.repos[1].commits.is_empty();
        is_empty.then(|| complaint(409, "Git Repository is empty."))
    });
    let sluice = watch(&github, &[("snapshot.max_files", "3"), ("github.freshness_secs", "2")]).await;
    let failed = ["acme/empty failed empty", "acme/huge failed too_large", "acme/refused failed permission_denied"];
    until_states(&sluice, &[&failed[..], &["acme/shop ready"]].concat()).await;

    ["acme/empty", "acme/huge"].iter().for_each(|name| drop(add(&github, name)));
    github.edit("acme/refused", |repo| repo.refusals.clear());
    until_states(&sluice, &["acme/empty ready", "acme/huge ready", "acme/refused ready", "acme/shop ready"]).await;
}

#[tokio::test]
async fn a_failing_listing_drops_nothing_and_what_is_served_meanwhile_says_so() {
    let github = shop().await;
    add(&github, "acme/vault");
    github.make_private("acme/vault", &[SERVICE_TOKEN]);
    let sluice = watch(&github, &[("github.freshness_secs", "1")]).await;
    github.fail("/", usize::MAX, Fault::Status(502));
    eventually("it is behind", async || sluice.metric("sluice_watch_behind_seconds{step=\"poll\"}").await >= 3.0).await;
    eventually("polls are missed", async || states(&sluice).await == ["acme/shop ready stale"]).await;
    assert_eq!(list(&sluice, &[]).await["reason"], "stale");
    assert_eq!(sluice.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["reason"], "stale");
    assert_eq!(sluice.post("/v1/tree", json!({"repo": "acme/vault"})).await.status, 502);

    github.take_calls();
    github.mend();
    until_states(&sluice, &["acme/shop ready", "acme/vault ready"]).await;
    assert_eq!(github.count("/codeload/"), 0);
}

#[tokio::test]
async fn new_patterns_take_effect_at_once_and_bad_ones_change_nothing() {
    let github = shop().await;
    add(&github, "other/lib");
    let settings = [&WATCHING[..], &[("watch.poll_secs", "3600")]].concat();
    let (sluice, services) = Sluice::start_with_services(&github, &settings).await;
    until_states(&sluice, &["acme/shop ready"]).await;
    for bad in ["!legacy", "acme/[", "acme/*@main", "acme"] {
        assert!(services.watcher.select(&[bad.into()]).unwrap_err().to_string().contains("`repos`"), "{bad}");
    }
    assert_eq!(states(&sluice).await, ["acme/shop ready"]);
    services.watcher.select(&["other/*".into()]).unwrap();
    until_states(&sluice, &["other/lib ready"]).await;
}

#[cfg(unix)]
#[tokio::test]
async fn after_a_kill_it_goes_on_from_the_disk_even_while_github_is_down() {
    let (github, cache) = (shop().await, TempDir::new().unwrap());
    let settings = [&WATCHING[..], &[("cache.dir", cache.path().to_str().unwrap())]].concat();
    let mut first = Sluice::spawn(&github, &settings).await;
    let is_saved = |file: std::fs::DirEntry| {
        file.path().extension().is_none()
            && std::fs::read_to_string(file.path()).is_ok_and(|it| it.contains("acme/shop"))
    };
    let files = || std::fs::read_dir(cache.path().join("watched-v2")).into_iter().flatten().flatten();
    eventually("it is saved", async || first.log().contains("watching: 1 ready") && files().any(is_saved)).await;
    first.signal("KILL").await;
    first.exit_code().await;

    github.fail("/", usize::MAX, Fault::Status(502));
    github.take_calls();
    let second = Sluice::spawn(&github, &settings).await;
    eventually("it is back", async || !list(&second, &[]).await["repos"][0]["commit"].is_null()).await;
    assert_eq!(second.post("/v1/retrieve", code_in("acme/shop", "coupon")).await.ok()["reason"], "stale");
    github.mend();
    until_states(&second, &["acme/shop ready"]).await;
    assert_eq!(github.count("/codeload/") + github.count("/git/"), 0);
}

#[tokio::test]
async fn the_command_and_the_tool_list_folders_too() {
    let (github, cache, demo) = (shop().await, TempDir::new().unwrap(), folder(&[("a.py", CART)]));
    github.edit("acme/shop", |repo| repo.description = Some("Sells\n# things".into()));
    let (mut run, local) = (command(&github, cache.path(), &[]), demo.path().to_str().unwrap());
    let output = run.args(["repos", "--repo", "acme/*", "--repo", "acme/typo"]).output().await.unwrap();
    let (printed, commit) =
        (String::from_utf8(output.stdout).unwrap(), github.edit("acme/shop", |it| it.refs["main"].clone()));
    assert!(printed.starts_with(&format!("acme/shop  ready     {commit:.7}, 3 files")), "{printed}");
    assert!(printed.contains("acme/typo  failed    the repository acme/typo does not exist"), "{printed}");
    assert_eq!(output.status.code(), Some(3));

    let sluice = watch(&github, &[("local.demo", local)]).await;
    until_states(&sluice, &["acme/shop ready", "local:demo ready"]).await;
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "list_repos"}});
    let reply = send(sluice.request("/mcp").json(&call)).await.ok();
    let lines: Vec<_> = reply["result"]["content"][0]["text"].as_str().unwrap().lines().collect();
    assert!(
        matches!(lines[..], ["# 2 repositories", shop, "local:demo"] if shop.starts_with("acme/shop: Sells")),
        "{lines:?}"
    );
    sluice.get("/v1/repos?owner=acme").await.problem(400, "invalid_request");
}
