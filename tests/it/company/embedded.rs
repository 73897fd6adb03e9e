//! The index under `cache.dir`.

use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{Engine, acme, grep, until_searched};
use crate::fake::github::FakeGitHub;
use crate::harness::{Sluice, eventually};

async fn spawn(github: &FakeGitHub, cache: &Path) -> Sluice {
    let sluice = Sluice::spawn(github, &Engine::Embedded.settings(&[("cache.dir", cache.to_str().unwrap())])).await;
    until_searched(&sluice, &[], 3).await;
    assert_eq!(grep(&sluice, "def charge_card").await, ["acme/billing pay/charge.py"]);
    sluice
}

async fn kill(mut sluice: Sluice) {
    sluice.signal("KILL").await;
    sluice.exit_code().await;
}

fn postings(cache: &Path) -> Vec<PathBuf> {
    let files = ignore::Walk::new(cache.join("index")).map(|entry| entry.unwrap().into_path());
    files.filter(|path| path.extension().is_some_and(|ending| ending == "idx")).collect()
}

#[tokio::test]
async fn it_outlives_a_kill_and_is_built_again_when_damaged_or_deleted() {
    let (github, cache) = (acme().await, TempDir::new().unwrap());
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

    std::fs::remove_dir_all(cache.path().join("index")).unwrap();
    github.push("acme/web", &[("new.txt", "pydantic\n")]);
    eventually("all is indexed again", async || grep(&sluice, "pydantic").await.len() == 3).await;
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
