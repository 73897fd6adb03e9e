//! A watched repository's snapshot is never evicted, and one that would not fit is refused.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use sluice::internal::{Snapshot, Snapshots};
use sluice::{Code, Error};

use crate::snapshots::{Commit, Disk, archive, build, cx, key};

fn small_disk() -> Disk {
    let mut disk = Disk::new();
    disk.settings.cache.max_disk_mb = 1;
    disk
}

fn blank(path: &str, kb: usize) -> Commit {
    archive(&[(path, " ".repeat(kb << 10))])
}

async fn pin(
    snapshots: &Snapshots,
    id: u64,
    sha: &str,
    commit: impl Into<Arc<Commit>>,
) -> Result<Arc<Snapshot>, Error> {
    snapshots.pin(&cx(), key(id, sha), "HEAD", commit.into()).await
}

async fn fill(snapshots: &Snapshots, first_id: u64) {
    for id in first_id..first_id + 4 {
        build(snapshots, key(id, "a"), blank("a.txt", 200)).await.unwrap();
    }
}

#[tokio::test]
async fn a_pin_holds_against_other_processes_and_across_a_restart_until_it_is_let_go() {
    let disk = small_disk();
    let (beside, watcher) = (disk.start(), disk.start());
    pin(&watcher, 1, "a", blank("a.txt", 200)).await.unwrap();
    beside.keep_pins(|_| false).await.unwrap();
    fill(&beside, 10).await;
    assert!(beside.is_held(1, "a") && !beside.is_held(10, "a"));

    drop(watcher);
    let restarted = disk.start();
    fill(&restarted, 20).await;
    restarted.keep_pins(|id| id == 1).await.unwrap();
    beside.keep_pins(|_| false).await.unwrap();
    fill(&beside, 30).await;
    assert_eq!(disk.start().pinned(1, "HEAD").as_deref(), Some("a"));

    restarted.keep_pins(|_| false).await.unwrap();
    fill(&beside, 40).await;
    assert!(!disk.start().is_held(1, "a"));
}

#[tokio::test]
async fn superseded_commits_go_first_and_do_not_gather() {
    let disk = small_disk();
    let snapshots = disk.start();
    build(&snapshots, key(2, "a"), blank("a.txt", 200)).await.unwrap();
    for (sha, kb) in [("a", 200), ("b", 201)] {
        pin(&snapshots, 1, sha, blank("a.txt", kb)).await.unwrap();
    }
    build(&snapshots, key(3, "a"), blank("a.txt", 300)).await.unwrap();
    assert_eq!([(1, "a"), (1, "b"), (2, "a")].map(|(id, sha)| snapshots.is_held(id, sha)), [false, true, true]);

    let shas = ["c", "d", "e", "f", "g", "h", "i"];
    for sha in shas {
        pin(&snapshots, 1, sha, blank("a.txt", 201)).await.unwrap();
    }
    assert_eq!(shas.map(|sha| snapshots.is_held(1, sha)), [false, false, true, true, true, true, true]);
}

#[tokio::test]
async fn what_would_not_fit_is_refused_and_downloaded_once_at_most() {
    let disk = small_disk();
    let snapshots = disk.start();
    pin(&snapshots, 1, "a", blank("a.txt", 300)).await.unwrap();
    // Only the first is known for text by its name.
    for (id, path, downloads) in [(2, "a.txt", 0), (3, "a.unknown", 1)] {
        let commit = Arc::new(blank(path, 250));
        for sha in ["a", "a", "b"] {
            let refusal = pin(&snapshots, id, sha, commit.clone()).await.err().unwrap();
            assert!(refusal.code == Code::TooLarge && refusal.detail.contains("cache.max_disk_mb"));
        }
        assert_eq!(commit.downloads.load(Relaxed), downloads);
    }
    assert!(pin(&snapshots, 1, "b", blank("a.txt", 550)).await.is_err());
    assert_eq!(snapshots.pinned(1, "HEAD").as_deref(), Some("a"));
    // A commit has the room of the one that it replaces.
    pin(&snapshots, 1, "c", blank("a.txt", 450)).await.unwrap();

    snapshots.unpin(1).await.unwrap();
    pin(&snapshots, 2, "a", blank("a.txt", 250)).await.unwrap();
}

#[tokio::test]
async fn a_pin_outlives_the_loss_of_the_cache_and_yields_to_a_lower_limit() {
    let mut disk = Disk::new();
    let snapshots = disk.start();
    pin(&snapshots, 1, "a", blank("a.txt", 1000)).await.unwrap();
    std::fs::remove_dir_all(disk.root()).unwrap();
    build(&snapshots, key(1, "a"), blank("a.txt", 1000)).await.unwrap();
    drop(snapshots);

    disk.settings.cache.max_disk_mb = 1;
    let smaller = disk.start();
    assert!(smaller.is_held(1, "a"));
    assert!(pin(&smaller, 1, "a", Commit::default()).await.err().unwrap().detail.contains("cache.max_disk_mb"));
    assert!(!smaller.is_held(1, "a"));
}
