//! The room that snapshots take, and what happens when there is none.

use std::fs::{self, File};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use serde_json::json;
use sluice::Code;
use tempfile::TempDir;
use tokio::process::Command;

use crate::harness::{CART, SERVICE_TOKEN, Sluice, command, eventually, shop};
use crate::snapshots::{Disk, archive, build, cx, key, without_download};

#[tokio::test]
async fn a_full_disk_evicts_and_goes_on_and_then_downloads_no_more() {
    let disk = Disk::new();
    let (snapshots, files) = (disk.start(), [("a.txt", " ".repeat(500 << 10))]);
    for id in [1, 2, 3] {
        build(&snapshots, key(id, "a"), archive(&files)).await.unwrap();
    }
    let commit = Arc::new(archive(&[("cart.py", CART)]));
    *commit.failure.lock().await = vec![Code::DiskFull];
    snapshots.commit(&cx(), key(1, "b"), commit.clone()).await.unwrap();
    assert_eq!([1, 2, 3].map(|id| snapshots.is_held(id, "a")), [true, false, true]);

    *commit.failure.lock().await = vec![Code::DiskFull; 100];
    let error = snapshots.commit(&cx(), key(1, "c"), commit.clone()).await.err().unwrap();
    assert!(error.code == Code::DiskFull && error.retry_after.is_some() && snapshots.is_held(1, "b"));
    assert!(commit.downloads.load(Relaxed) <= 2 + 3);
}

#[tokio::test]
async fn a_held_repository_is_stale_while_its_new_commit_does_not_fit() {
    let (github, folder) = (shop().await, TempDir::new().unwrap());
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    let demo = crate::harness::folder(&[("cart.py", CART)]);
    let local = ("local.demo", demo.path().to_str().unwrap());
    let settings = [("github.freshness_secs", "0"), ("auth.allowed_repos", "acme/*"), local];
    let usual = command(&github, folder.path(), &settings);
    let mut limited = Command::new("/bin/sh");
    limited.env_clear().envs(usual.as_std().get_envs().filter_map(|(name, value)| Some((name, value?))));
    limited.args(["-c", r#"trap '' XFSZ; ulimit -f 200; exec "$0" "$@""#, env!("CARGO_BIN_EXE_sluice")]);
    limited.stdin(Stdio::null()).kill_on_drop(true);
    let sluice = Sluice::spawn_as(limited, folder).await;
    let grep = async |repo: &str| sluice.post("/v1/grep", json!({"repo": repo, "pattern": "coupon"})).await;
    let before = grep("acme/shop").await.ok();

    for repo in ["acme/shop", "acme/new"] {
        github.push(repo, &[("a.txt", " ".repeat(500 << 10))]);
    }
    eventually("it is known", async || grep("acme/shop").await.text.contains("has no room")).await;
    let after = grep("acme/shop").await.ok();
    assert_eq!(
        [&after["reason"], &after["commit"], &after["total"]],
        [&json!("stale"), &before["commit"], &before["total"]]
    );
    assert_eq!(github.count("/tarball/"), 1);
    assert!(grep("acme/new").await.problem(503, "disk_full").contains("cache.dir"));
    assert!(sluice.metric("sluice_disk_full_total").await >= 2.0);

    let read = async |route| sluice.post(route, json!({"repo": "local:demo", "path": "."})).await.ok();
    assert_eq!(read("/v1/tree").await["outcome"], "ok");
    fs::write(demo.path().join("a.txt"), " ".repeat(500 << 10)).unwrap();
    assert_eq!([&read("/v1/tree").await["reason"], &read("/v1/file").await["reason"]], ["stale", "stale"]);
}

#[tokio::test]
async fn small_snapshots_of_two_processes_stay_within_the_cap_in_real_blocks() {
    let mut disk = Disk::new();
    disk.settings.cache.max_disk_mb = 1;
    let processes = [disk.start(), disk.start()];
    for id in 0..30 {
        build(&processes[id as usize % 2], key(id, "a"), archive(&[("cart.py", CART)])).await.unwrap();
    }
    let du = Command::new("du").arg("-sk").arg(disk.root()).output().await.unwrap().stdout;
    let used_kb: u64 = String::from_utf8(du).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    assert!(used_kb <= 1024 * 19 / 20 + 8, "{used_kb}");
    assert!(without_download(&processes[0], key(29, "a")).await.is_ok());
}

#[tokio::test]
async fn folders_of_other_formats_go_when_nobody_uses_them() {
    let disk = Disk::new();
    let cache = disk.settings.cache.dir();
    let names = ["snapshots-v3-2mb", "snapshots-v4-2mb", "snapshots-v4-9mb", "snapshots-v2-2mb", "results"];
    for name in names {
        fs::create_dir_all(cache.join(name).join("1-a")).unwrap();
        let used_at = if name == "snapshots-v4-9mb" { SystemTime::now() } else { SystemTime::UNIX_EPOCH };
        File::create(cache.join(name).join("1-a/label.json")).unwrap().set_modified(used_at).unwrap();
    }
    let lock = File::open(cache.join("snapshots-v2-2mb")).unwrap();
    lock.lock_shared().unwrap();
    disk.start();
    assert_eq!(names.map(|name| cache.join(name).exists()), [false, false, true, true, true]);
}
