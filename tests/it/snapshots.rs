//! Snapshots on disk: what survives, what is reused, and what damage and hostile archives cost.

use std::fs::{self, File};
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;
use sluice::internal::{
    Caller, Cpu, EntryKind, Filter, Hit, Key, Metrics, Mode, Object, Question, Remote, RequestContext, Settings,
    Snapshot, Snapshots, Tree, TreeFile, blob_sha,
};
use sluice::{Code, Error};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::harness::{CART, eventually, folder};

/// A cache folder, which outlives the processes that a test starts on it.
pub struct Disk {
    folder: TempDir,
    pub settings: Settings,
}

impl Disk {
    pub fn new() -> Self {
        let (folder, mut settings) = (TempDir::new().unwrap(), Settings::default());
        settings.cache.dir = Some(folder.path().join("cache"));
        Self { folder, settings }
    }

    pub fn start(&self) -> Snapshots {
        let metrics = Metrics::new();
        Snapshots::new(&self.settings, Cpu::new(&metrics), &metrics).unwrap()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = ignore::WalkBuilder::new(self.folder.path()).standard_filters(false).build();
        entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect()
    }

    /// Snapshots and drafts.
    fn folders(&self) -> usize {
        fs::read_dir(self.root()).unwrap().filter(|it| it.as_ref().unwrap().path().is_dir()).count()
    }

    pub fn root(&self) -> PathBuf {
        fs::read_dir(self.settings.cache.dir()).unwrap().next().unwrap().unwrap().path()
    }
}

/// A commit whose archive is exact.
#[derive(Default)]
pub struct Commit {
    files: Vec<(String, Object)>,
    archive: Option<File>,
    /// How the next downloads fail.
    pub failure: Mutex<Vec<Code>>,
    pub downloads: AtomicUsize,
}

impl Remote for Commit {
    fn has_token(&self, _: &RequestContext) -> bool {
        true
    }

    async fn tree(&self, _: &RequestContext) -> Result<Tree, Error> {
        let file = |(path, object): &(String, Object)| TreeFile {
            path: path.clone(),
            mode: Mode::File,
            object: object.clone(),
        };
        Ok(Tree { files: self.files.iter().map(file).collect(), cut: None })
    }

    async fn archive(&self, _: &RequestContext) -> Result<File, Error> {
        self.downloads.fetch_add(1, Relaxed);
        match (self.failure.lock().await.pop(), &self.archive) {
            (None, Some(archive)) => Ok(archive.try_clone().unwrap()),
            (code, _) => Err(Error::new(code.unwrap_or(Code::UpstreamError), "it broke")),
        }
    }

    async fn blobs(&self, _: &RequestContext, _: &[&TreeFile]) -> Vec<Result<Option<Vec<u8>>, Error>> {
        panic!("the archive has every file")
    }
}

pub fn cx() -> RequestContext {
    RequestContext::new(Caller::operator(), Duration::from_secs(60))
}

pub fn key(repo_id: u64, sha: &str) -> Key {
    Key { repo_id, name: format!("acme/r{repo_id}"), private: false, sha: sha.into() }
}

/// Paths are written as they are, where the tar library would refuse a hostile one.
pub fn archive<T: AsRef<[u8]>>(files: &[(&str, T)]) -> Commit {
    let mut tar = tar::Builder::new(GzEncoder::new(tempfile::tempfile().unwrap(), flate2::Compression::fast()));
    for (path, bytes) in files {
        let (mut header, path) = (tar::Header::new_gnu(), format!("top/{path}"));
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(bytes.as_ref().len() as u64);
        header.set_cksum();
        tar.append(&header, bytes.as_ref()).unwrap();
    }
    let mut file = tar.into_inner().unwrap().finish().unwrap();
    file.rewind().unwrap();
    let object = |bytes: &[u8]| Object { sha: blob_sha(bytes), size: bytes.len() as u64 };
    let listed = files.iter().filter(|(path, _)| !path.starts_with("..") && !path.starts_with('/'));
    let mut files: Vec<_> = listed.map(|(path, bytes)| (path.to_string(), object(bytes.as_ref()))).collect();
    files.sort_by(|a, b| a.0.cmp(&b.0));
    Commit { files, archive: Some(file), ..Commit::default() }
}

pub async fn build(snapshots: &Snapshots, key: Key, commit: Commit) -> Result<Arc<Snapshot>, Error> {
    snapshots.commit(&cx(), key, commit.into()).await
}

pub async fn without_download(snapshots: &Snapshots, key: Key) -> Result<Arc<Snapshot>, Error> {
    build(snapshots, key, Commit::default()).await
}

fn search(snapshot: &Snapshot, question: &str) -> Vec<Hit> {
    snapshot.search(&Question::new(&question.into()), &Filter::default(), 10).unwrap()
}

fn paths(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.entries().iter().map(|entry| entry.path.as_str()).collect()
}

#[tokio::test]
async fn snapshots_survive_a_restart_and_are_shared_between_processes() {
    let disk = Disk::new();
    let (first, beside) = (disk.start(), disk.start());
    for key in [key(1, "a"), key(1, "b"), key(2, "c")] {
        build(&first, key, archive(&[("cart.py", CART)])).await.unwrap();
    }
    assert_eq!(search(&without_download(&beside, key(2, "c")).await.unwrap(), "discount")[0].path, "cart.py");

    let restarted = disk.start();
    assert_eq!(restarted.held(9, |_| true), [key(2, "c"), key(1, "b")]);
    without_download(&restarted, Key { private: true, ..key(1, "a") }).await.unwrap();
    assert_eq!(disk.start().held(9, |_| true), [Key { private: true, ..key(1, "a") }, key(2, "c")]);
    assert!(restarted.is_held(1, "a") && !restarted.is_held(2, "a"));
}

#[tokio::test]
async fn a_new_commit_indexes_only_what_changed_and_ranks_as_a_cold_build_does() {
    let commit = |number: usize| {
        let changed = format!("def discount_{number}(coupon):\n    return coupon\n");
        let mut files = vec![("cart.py", CART.repeat(20)), ("rates.py", changed)];
        files.extend((number == 0).then(|| ("gone.py", "coupon = discount\n".into())));
        archive(&files)
    };
    let (warm, cold) = (Disk::new(), Disk::new());
    let snapshots = warm.start();
    build(&snapshots, key(1, "0"), commit(0)).await.unwrap();
    let next = build(&snapshots, key(1, "1"), commit(1)).await.unwrap();
    let texts = warm.files().into_iter().filter(|path| path.ends_with("text")).map(|path| fs::read(path).unwrap());
    // Only its structure lies behind it.
    let changed = next.text("rates.py").unwrap().unwrap().text;
    assert!(texts.into_iter().any(|text| text.starts_with(changed.as_bytes()) && text.len() < changed.len() + 100));

    let fresh = build(&cold.start(), key(1, "1"), commit(1)).await.unwrap();
    assert_eq!(search(&next, "coupon discount"), search(&fresh, "coupon discount"));
    assert_eq!(search(&next, "gone"), []);
}

#[tokio::test]
async fn many_commits_leave_few_segments() {
    let (disk, mut files) = (Disk::new(), vec![("cart.py".to_owned(), CART)]);
    let snapshots = disk.start();
    for number in 0..20 {
        files.push((format!("{number}.py"), CART));
        let files: Vec<_> = files.iter().map(|(path, text)| (path.as_str(), text)).collect();
        build(&snapshots, key(1, &number.to_string()), archive(&files)).await.unwrap();
    }
    let segments = fs::read_dir(disk.root().join("1-19")).unwrap().filter(|it| it.as_ref().unwrap().path().is_dir());
    assert!(segments.count() <= 10);
}

#[tokio::test]
async fn damage_to_any_file_costs_a_rebuild_and_never_a_wrong_answer() {
    let flip = |path: &Path| {
        let mut bytes = fs::read(path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 0x55;
        fs::write(path, bytes).unwrap();
    };
    let harms: [&dyn Fn(&Path); 3] =
        [&flip, &|path| fs::write(path, "").unwrap(), &|path| fs::remove_file(path).unwrap()];
    let disk = Disk::new();
    let get = async |snapshots: &Snapshots, sha| {
        search(&build(snapshots, key(1, sha), archive(&[("cart.py", CART)])).await.unwrap(), "discount")
    };
    let expected = get(&disk.start(), "a").await;
    for (number, harm) in (0..disk.files().len()).flat_map(|number| harms.map(|harm| (number, harm))) {
        fs::remove_dir_all(disk.root()).unwrap();
        let running = disk.start();
        get(&running, "a").await;
        let mut files = disk.files();
        files.sort_by_key(|path| (path.extension().map(ToOwned::to_owned), path.clone()));
        if fs::metadata(&files[number]).unwrap().len() == 0 {
            continue;
        }
        // Past a step of the file clock, so that the change shows.
        tokio::time::sleep(Duration::from_millis(10)).await;
        harm(&files[number]);
        for (snapshots, sha) in [(&running, "b"), (&running, "a"), (&disk.start(), "a")] {
            assert_eq!(get(snapshots, sha).await, expected, "{:?}", files[number]);
        }
    }
}

#[tokio::test]
async fn what_a_killed_build_left_is_cleared_and_a_live_build_is_not() {
    let disk = Disk::new();
    disk.start();
    let [(dead, _), (live, lock)] = ["draft-dead", "draft-live"].map(|name| {
        let draft = disk.root().join(name);
        fs::create_dir(&draft).unwrap();
        let lock = File::create(draft.join("lock")).unwrap();
        File::open(&draft).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        (draft, lock)
    });
    lock.lock().unwrap();
    disk.start();
    assert!(!dead.exists() && live.exists());
}

#[tokio::test]
async fn the_least_recently_used_is_evicted_and_one_too_large_is_refused() {
    let mut disk = Disk::new();
    disk.settings.cache.max_disk_mb = 1;
    let (snapshots, text) = (disk.start(), |kb: usize| [("a.txt", " ".repeat(kb << 10))]);
    for id in [1, 2, 1, 3] {
        build(&snapshots, key(id, "a"), archive(&text(380))).await.unwrap();
    }
    let refusal = build(&snapshots, key(4, "a"), archive(&text(1100))).await.err().unwrap();
    assert!(refusal.code == Code::TooLarge && refusal.detail.contains("cache.max_disk_mb"));
    assert_eq!(snapshots.held(9, |_| true), [key(3, "a"), key(1, "a")]);
    assert!(!snapshots.is_held(2, "a"));
    assert!(disk.files().iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>() < 1 << 20);
}

#[tokio::test]
async fn an_archive_can_neither_write_outside_nor_unpack_without_bound() {
    let mut disk = Disk::new();
    let limits = &mut disk.settings.snapshot;
    (limits.max_files, limits.max_file_mb, limits.max_unpacked_mb) = (3, 1, 3);
    let (snapshots, zeros) = (disk.start(), vec![0; 2 << 20]);
    let hostile = archive(&[("../../../../out", &b"x"[..]), ("/abs", b"x"), ("big", &zeros), ("ok", b"x")]);
    let snapshot = build(&snapshots, key(1, "a"), hostile).await.unwrap();
    assert_eq!((paths(&snapshot), snapshot.left_out()), (vec!["big", "ok"], [(EntryKind::TooLarge, 1)].into()));
    assert!(disk.files().iter().all(|file| file.starts_with(disk.root().join("1-a")) || file.ends_with("journal")));

    let cut = archive(&[("cart.py", CART)]);
    cut.archive.iter().for_each(|file| file.set_len(file.metadata().unwrap().len() - 6).unwrap());
    for (sha, archive, words) in [
        ("b", archive(&[("a", &zeros), ("b", &zeros)]), "snapshot.max_unpacked_mb"),
        ("c", archive(&["a", "b", "c", "d"].map(|path| (path, ""))), "snapshot.max_files"),
        ("d", cut, "damaged"),
        ("../e", archive(&[("a", "")]), "no SHA"),
    ] {
        assert!(build(&snapshots, key(1, sha), archive).await.err().unwrap().detail.contains(words), "{words}");
    }
    assert_eq!(without_download(&snapshots, key(1, "b")).await.err().unwrap().code, Code::TooLarge);
    assert_eq!(disk.folders(), 1);
}

#[tokio::test]
async fn a_failure_that_nobody_waited_for_is_told_once() {
    let disk = Disk::new();
    let (snapshots, failing) = (disk.start(), Arc::new(Commit::default()));
    let (hasty, stall) = (cx().within(Duration::from_millis(1)), failing.failure.lock().await);
    let waiting = snapshots.commit(&hasty, key(1, "a"), failing.clone()).await.err().unwrap();
    assert!(waiting.code == Code::Indexing && waiting.retry_after.is_some());
    assert_eq!(snapshots.progress()[0].name, "acme/r1");

    drop(stall);
    eventually("the build ends", async || snapshots.progress().is_empty()).await;
    let again = async || build(&snapshots, key(1, "a"), archive::<&str>(&[])).await;
    assert_eq!(again().await.err().unwrap().detail, "it broke");
    assert_eq!(search(&again().await.unwrap(), "anything"), []);
}

#[tokio::test]
async fn a_cache_that_cannot_be_written_is_a_clear_error_until_it_is_mended() {
    let disk = Disk::new();
    let (snapshots, cache) = (disk.start(), disk.settings.cache.dir());
    fs::remove_dir_all(&cache).unwrap();
    fs::write(&cache, "").unwrap();
    let again = async || build(&snapshots, key(1, "a"), archive(&[("cart.py", CART)])).await;
    assert!(again().await.err().unwrap().detail.contains("cache.dir"));
    fs::remove_file(&cache).unwrap();
    assert_eq!(paths(&again().await.unwrap()), ["cart.py"]);
}

#[tokio::test]
async fn a_local_folder_is_rebuilt_only_when_it_changes() {
    let files = [(".gitignore", "*.log\n"), (".ci/run", "x"), ("a.log", "x"), ("sub/.git/HEAD", "x"), ("a.py", "old")];
    let (mut disk, project) = (Disk::new(), folder(&files));
    disk.settings.local.insert("mine".into(), project.path().into());
    disk.settings.cache.dir = Some(project.path().join("cache"));
    let snapshots = disk.start();
    let first = snapshots.local(&cx(), "mine").await.unwrap();
    assert_eq!(paths(&first), [".ci/run", ".gitignore", "a.py"]);
    assert!(Arc::ptr_eq(&first, &snapshots.local(&cx(), "mine").await.unwrap()));

    File::create(project.path().join("a.py")).unwrap().write_all(b"new").unwrap();
    let second = snapshots.local(&cx(), "mine").await.unwrap();
    assert_eq!((search(&second, "old").len(), search(&second, "new").len(), search(&first, "old").len()), (0, 1, 1));
    assert_eq!(disk.folders(), 1);

    drop(project);
    assert!(snapshots.local(&cx(), "mine").await.err().unwrap().detail.contains("`local:mine` cannot be read"));
}

#[tokio::test]
async fn an_archive_is_checked_against_a_tree_of_sha_256_too() {
    let disk = Disk::new();
    let files = vec![(
        "a.txt".into(),
        Object { sha: "f8625e43f9e04f24291f77cdbe4c71b3c2a3b0003f60419b3ed06a058d766c8b".into(), size: 2 },
    )];
    let snapshot = build(&disk.start(), key(1, "a"), Commit { files, ..archive(&[("a.txt", "a\n")]) }).await;
    assert_eq!(snapshot.unwrap().text("a.txt").unwrap().unwrap().text, "a\n");
}
