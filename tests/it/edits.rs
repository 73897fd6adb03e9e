//! A local folder's edits show in the very next request, however they are made.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use sluice::internal::{Show, Snapshots, Walker};
use tempfile::TempDir;

use crate::folders::git;
use crate::harness::folder;
use crate::snapshots::{Disk, cx};

fn serve(root: &Path) -> (Disk, Snapshots) {
    let mut disk = Disk::new();
    disk.settings.local.insert("mine".into(), root.into());
    let snapshots = disk.start();
    (disk, snapshots)
}

/// The judge is a walk from scratch, which other tests hold to git.
async fn assert_fresh(disk: &Disk, snapshots: &Snapshots, after: &str) {
    let snapshot = snapshots.local(&cx(), "mine").await.unwrap();
    let text = |path: &String| snapshot.text(path).unwrap().unwrap().text.to_string();
    let served: BTreeMap<_, _> = snapshot.entries().iter().map(|it| (it.path.clone(), text(&it.path))).collect();
    let walk = Walker::new(&disk.settings).walk(&disk.settings.local["mine"], Show::AsGit).unwrap();
    let walked: BTreeMap<_, _> = walk.map(|it| (it.path, fs::read_to_string(it.location).unwrap())).collect();
    assert_eq!(served, walked, "after {after}");
}

fn save(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

/// Every text has the same length, so that sizes tell nothing. What cannot be done just now is passed over.
fn edit(random: &mut fastrand::Rng, root: &Path, outside: &Path) -> &'static str {
    let [folder, other] = [(); 2].map(|()| root.join(["a", "b", "a/c", "b/c/d", "build"][random.usize(..5)]));
    let (file, text) = (folder.join(["x.txt", "y.log"][random.usize(..2)]), format!("{:08x}\n", random.u32(..)));
    let aside = folder.join("x.txt~");
    let rename = |from: &Path, to: &Path| drop(fs::rename(from, to));
    let ways: [(&str, &dyn Fn()); 11] = [
        ("a write in place", &|| save(&file, &text)),
        ("a save through another name", &|| {
            save(&aside, &text);
            rename(&aside, &file);
        }),
        ("a save with a backup", &|| {
            rename(&file, &aside);
            save(&file, &text);
            let _ = fs::remove_file(&aside);
        }),
        ("a write that keeps the time", &|| {
            let modified = fs::metadata(&file).and_then(|it| it.modified());
            save(&file, &text);
            let _ = modified.and_then(|time| File::options().write(true).open(&file)?.set_modified(time));
        }),
        ("a deletion", &|| drop(fs::remove_file(&file))),
        ("a folder's rename", &|| rename(&folder, &other)),
        ("two folders change places", &|| {
            rename(&root.join("a"), outside);
            rename(&root.join("b"), &root.join("a"));
            rename(outside, &root.join("b"));
        }),
        ("a folder made anew", &|| {
            let _ = fs::remove_dir_all(&folder);
            save(&file, &text);
        }),
        ("a folder's rules", &|| {
            save(&folder.join(".gitignore"), if text.as_str() < "8" { "*.log\n" } else { "c/\n" })
        }),
        ("the top rules", &|| save(&root.join(".gitignore"), if text.as_str() < "8" { "build\n" } else { "b\n" })),
        ("a file in a new folder", &|| save(&folder.join("new/er/z.txt"), &text)),
    ];
    let (name, way) = ways[random.usize(..ways.len())];
    way();
    name
}

#[tokio::test]
async fn every_way_of_saving_shows_in_the_next_request() {
    let (project, outside) = (folder(&[("a/x.txt", "first")]), TempDir::new().unwrap());
    let ((disk, snapshots), mut random) = (serve(project.path()), fastrand::Rng::with_seed(1));
    for round in 0..std::env::var("ROUNDS").map_or(150, |rounds| rounds.parse().unwrap()) {
        let ways = (0..random.usize(1..4)).map(|_| edit(&mut random, project.path(), &outside.path().join("away")));
        let ways: Vec<_> = ways.collect();
        assert_fresh(&disk, &snapshots, &format!("{ways:?} in round {round}")).await;
    }
}

#[tokio::test]
async fn what_git_does_shows_in_the_next_request() {
    let project =
        folder(&[("src/old/a.txt", "main"), ("src/b.log", "log"), ("src/c.txt", "c"), (".gitignore", "*.log")]);
    let (root, src) = (project.path(), project.path().join("src"));
    ["init -b main", "add .", "commit -m first"].iter().for_each(|command| drop(git(root, command)));
    let (disk, snapshots) = serve(&src);
    for command in [
        "checkout -b next",
        "mv src/old src/new",
        "add -f src/b.log",
        "commit -m second",
        "checkout main",
        "checkout next",
        "rm --cached src/b.log",
        "init src/new",
    ] {
        git(root, command);
        assert_fresh(&disk, &snapshots, command).await;
    }
    for (rules, text) in [(".gitignore", ""), (".git/info/exclude", "*.log"), ("src/new/.git/info/exclude", "*")] {
        save(&root.join(rules), text);
        assert_fresh(&disk, &snapshots, rules).await;
    }
}

#[tokio::test]
async fn changes_that_no_event_names_show_too() {
    let parent = folder(&[("top/mine/a.txt", "one"), ("linked.txt", "one")]);
    let at = |path: &str| parent.path().join(path);
    fs::hard_link(at("linked.txt"), at("top/mine/b.txt")).unwrap();
    let (disk, snapshots) = serve(&at("top/mine"));
    assert_fresh(&disk, &snapshots, "the start").await;

    save(&at("linked.txt"), "two");
    assert_fresh(&disk, &snapshots, "a write through a link outside").await;

    fs::hard_link(at("top/mine/a.txt"), at("top/mine/c.txt")).unwrap();
    save(&at("top/mine/c.txt"), "three");
    assert_fresh(&disk, &snapshots, "a write through a new link").await;

    let noise = ["x", "y"].map(|name| File::create(at("top/mine").join(name)).unwrap());
    (0..25_000).for_each(|_| noise.iter().for_each(|file| file.set_len(0).unwrap()));
    save(&at("top/mine/a.txt"), "two");
    assert_fresh(&disk, &snapshots, "more events than the kernel queues").await;

    fs::rename(at("top"), at("away")).unwrap();
    save(&at("top/mine/a.txt"), "new");
    assert_fresh(&disk, &snapshots, "a folder above was replaced").await;

    fs::remove_dir_all(at("top/mine")).unwrap();
    save(&at("top/mine/.gitignore"), "*\n!keep.txt");
    assert_fresh(&disk, &snapshots, "it was made anew").await;
    save(&at("top/mine/keep.txt"), "new");
    assert_fresh(&disk, &snapshots, "its rules no longer hide all of it").await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_request_opens_only_what_changed_and_writes_nothing() {
    use notify::{EventKind, RecursiveMode::NonRecursive, Watcher};

    let project = folder(&[("a/x.txt", "one"), ("b/y.txt", "one")]);
    let root = project.path().canonicalize().unwrap();
    let (_disk, snapshots) = serve(&root);
    let first = snapshots.local(&cx(), "mine").await.unwrap();
    let (sender, events) = std::sync::mpsc::channel();
    let mut watcher = notify::recommended_watcher(sender).unwrap();
    ["", "a", "b"].iter().for_each(|folder| watcher.watch(&root.join(folder), NonRecursive).unwrap());
    assert!(Arc::ptr_eq(&first, &snapshots.local(&cx(), "mine").await.unwrap()));

    save(&root.join("a/x.txt"), "two");
    assert_eq!(snapshots.local(&cx(), "mine").await.unwrap().text("a/x.txt").unwrap().unwrap().text, "two");
    watcher.watch(&root, NonRecursive).unwrap();
    let (edited, others): (Vec<_>, Vec<_>) =
        events.try_iter().map(Result::unwrap).partition(|event| event.paths == [root.join("a/x.txt")]);
    assert!(!edited.is_empty());
    assert!(
        others.iter().all(|it| matches!(it.kind, EventKind::Access(_)) && it.paths == [root.clone()]),
        "{others:?}"
    );
}
