//! The index under `cache.dir`.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use serde_json::json;
use sluice::internal::Services;
use tempfile::TempDir;

use super::{Engine, NEEDS, acme, grep, until_searched};
use crate::fake::github::FakeGitHub;
use crate::harness::{self, Sluice, eventually};
use crate::snapshots::cx;

async fn spawn(github: &FakeGitHub, cache: &Path) -> Sluice {
    let sluice = Sluice::spawn(github, &Engine::Embedded.settings(&[("cache.dir", cache.to_str().unwrap())])).await;
    until_searched(&sluice, &[], 3).await;
    until_written(&sluice, 3).await;
    assert_eq!(grep(&sluice, "def charge_card").await, ["acme/billing pay/charge.py"]);
    sluice
}

/// Threads are written after the code can be searched.
async fn until_written(sluice: &Sluice, repos: usize) {
    let settled = async |state| sluice.metric(&format!("sluice_watched_repos{{state=\"{state}\"}}")).await as usize;
    eventually("all is written", async || settled("ready").await + settled("failed").await == repos).await;
}

async fn kill(mut sluice: Sluice) {
    sluice.signal("KILL").await;
    sluice.exit_code().await;
}

/// With their sizes. A merge may delete some meanwhile.
fn files(folder: &Path) -> impl Iterator<Item = (PathBuf, u64)> {
    ignore::Walk::new(folder).flatten().filter_map(|entry| {
        let file = entry.metadata().ok().filter(Metadata::is_file)?;
        Some((entry.into_path(), file.len()))
    })
}

/// A merge that was killed leaves some that are empty.
fn postings(cache: &Path) -> Vec<PathBuf> {
    let is_postings = |(path, bytes): &(PathBuf, u64)| *bytes > 5 && path.extension().is_some_and(|it| it == "idx");
    files(&cache.join("index")).filter(is_postings).map(|(path, _)| path).collect()
}

#[tokio::test]
async fn it_outlives_a_kill_and_is_built_again_when_damaged_or_deleted() {
    let (github, cache) = (acme().await, TempDir::new().unwrap());
    github.edit("acme/web", |repo| repo.open_issue("Zeppelin", None, &[]));
    kill(spawn(&github, cache.path()).await).await;
    github.take_calls();
    kill(spawn(&github, cache.path()).await).await;

    assert!(!postings(cache.path()).is_empty());
    for path in postings(cache.path()) {
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[5] ^= 0xff;
        std::fs::write(path, bytes).unwrap();
    }
    let sluice = spawn(&github, cache.path()).await;
    assert!(sluice.log().contains("the index is damaged"));
    assert_eq!(github.count("/codeload"), 0);

    // In one step, since a merge may be writing there.
    std::fs::rename(cache.path().join("index"), cache.path().join("deleted")).unwrap();
    github.push("acme/web", &[("new.txt", "pydantic\n")]);
    eventually("all is indexed again", async || grep(&sluice, "pydantic").await.len() == 3).await;
    // The push has its code indexed again, and nothing tells of its threads.
    let question = json!({"query": "zeppelin", "repos": "acme/*", "sources": "issues"});
    let is_back = async || sluice.post("/v1/retrieve", question.clone()).await.body["outcome"] == "ok";
    eventually("the threads are too", is_back).await;
}

#[tokio::test]
async fn two_processes_can_share_a_cache() {
    let (github, cache) = (acme().await, TempDir::new().unwrap());
    let both = [spawn(&github, cache.path()).await, spawn(&github, cache.path()).await];
    github.push("acme/web", &[("new.txt", "pydantic\n")]);
    for sluice in &both {
        eventually("the push shows", async || grep(sluice, "pydantic").await.len() == 3).await;
    }
}

#[tokio::test]
async fn it_counts_against_the_limit_on_the_disk() {
    let (github, mut random) = (acme().await, fastrand::Rng::with_seed(1));
    let sluice = Engine::Embedded.start(&github, &[("cache.max_disk_mb", "1")]).await;
    until_written(&sluice, 3).await;
    // Threads are in the index alone, and random letters take more there than their own size.
    github.push("acme/talk", &[("a.txt", "a\n")]);
    for _ in 0..25 {
        let text: String = (0..40_000).map(|at| if at % 12 == 0 { ' ' } else { random.alphanumeric() }).collect();
        github.edit("acme/talk", |repo| repo.open_issue("Noise", Some(&text), &[]));
    }
    until_written(&sluice, 4).await;
    github.push("acme/late", &[("requirements.txt", NEEDS)]);
    until_written(&sluice, 5).await;
    let repos = sluice.get("/v1/repos").await.ok();
    let late = repos["repos"].as_array().unwrap().iter().find(|it| it["repo"] == "acme/late").unwrap();
    assert!(late["state"] == "failed" && late.to_string().contains("is full; raise `cache.max_disk_mb`"), "{repos}");
    assert_eq!(grep(&sluice, "pydantic").await.len(), 2);
}

#[tokio::test]
async fn a_command_keeps_what_others_have_indexed_until_it_needs_the_room() {
    let (github, folder, settings) = (acme().await, TempDir::new().unwrap(), [("cache.max_disk_mb", "1")]);
    // The disk has room for one of them.
    for name in ["acme/large-a", "acme/large-b"] {
        github.push(name, &[("a.txt", format!("{name:99}\n").repeat(3200))]);
    }
    for (pattern, held) in [("acme/s*", 1), ("acme/*-a", 2), ("acme/w*", 3), ("acme/*-b", 1)] {
        let mut command = harness::command(&github, folder.path(), &settings);
        let output = command.args(["repos", "--repo", pattern]).output().await.unwrap();
        assert!(output.status.success(), "{output:?}");
        // From a copy, because an index that this process had open would not be the next command's.
        let (copy, index) = (TempDir::new().unwrap(), folder.path().join("cache/index"));
        for (path, _) in files(&index) {
            let to = copy.path().join(path.strip_prefix(folder.path()).unwrap());
            std::fs::create_dir_all(to.parent().unwrap()).unwrap();
            std::fs::copy(path, to).unwrap();
        }
        let services = Services::start(harness::settings(&github, copy.path(), &[])).await.unwrap();
        assert_eq!(services.index.repositories(&cx()).await.unwrap().len(), held, "{pattern}");
    }
}
