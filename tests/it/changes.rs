//! A new commit costs its changed files, equals a fresh build, and keeps no caller waiting.

use std::sync::Arc;

use axum::response::IntoResponse;
use serde_json::{Value, json};
use sluice::internal::{Filter, Question, Services, Snapshot};

use crate::fake::github::{FakeGitHub, Fault};
use crate::fake::world::{File, Files, Repo, files};
use crate::harness::{CART, SERVICE_TOKEN, Sluice, eventually, shop};
use crate::snapshots::cx;

const ALWAYS_ASKS: (&str, &str) = ("github.freshness_secs", "0");
const FOLDERS: [&str; 5] = ["", "src/", "src/deep/", "tests/", ".aws/"];
const NAMES: [&str; 9] = ["a.py", "b.py", "a.md", "a.reg", "logo.png", "run.bat", "credentials", ".env", "lib.d"];

async fn open(services: &Services, repo: &str) -> Arc<Snapshot> {
    let catalog = &services.catalog;
    catalog.snapshot(&cx(), &catalog.locate(&cx(), &catalog.parse(repo).unwrap()).await.unwrap().origin).await.unwrap()
}

/// With the archive that git would make of them.
fn commit(repo: &mut Repo, branch: &str, files: &Files) {
    let attributes = files.get(".gitattributes").map_or("", |file| str::from_utf8(&file.bytes).unwrap());
    let exported = files.iter().filter_map(|(path, file)| match attributes {
        "tests export-ignore" if path.starts_with("tests/") => Some((path.clone(), None)),
        "*.bat eol=crlf" if path.ends_with(".bat") && file.mode.starts_with("100") => {
            Some((path.clone(), Some(File::new(str::from_utf8(&file.bytes).ok()?.replace('\n', "\r\n")))))
        }
        _ => None,
    });
    repo.exported = exported.collect();
    repo.push(branch, files.clone());
}

async fn assert_as_fresh(github: &FakeGitHub, services: &Services, built: &Snapshot, files: &Files) {
    let name = format!("acme/fresh{}", github.world().repos.len());
    github.edit(&name, |repo| commit(repo, "main", files));
    let fresh = open(services, &name).await;
    assert_eq!(built.entries(), fresh.entries());
    assert!(built.entries().iter().map(|entry| &entry.path).eq(files.keys()));
    files.keys().for_each(|path| assert_eq!(built.text(path).unwrap(), fresh.text(path).unwrap(), "{path}"));
    let search = |it: &Snapshot| it.search(&Question::new(&"deep coupon fee".into()), &Filter::default(), 50).unwrap();
    assert_eq!(search(built), search(&fresh));
    assert!(!search(built).is_empty());
}

fn change(random: &mut fastrand::Rng, files: &mut Files) {
    let [folder, other] = [(); 2].map(|()| FOLDERS[random.usize(..FOLDERS.len())]);
    let (path, number) = (format!("{folder}{}", NAMES[random.usize(..NAMES.len())]), random.u8(..5));
    let old = random.choice(files.keys()).cloned().unwrap();
    let utf16 = "\u{feff}coupon\n".encode_utf16().flat_map(u16::to_le_bytes);
    let file = match random.u8(..16) {
        0 => return files.retain(|path, _| folder.is_empty() || !path.starts_with(folder)),
        1 | 2 => {
            let moved = |(path, file): (String, File)| {
                (path.strip_prefix(folder).map_or(path.clone(), |it| format!("{other}{it}")), file)
            };
            return *files = std::mem::take(files).into_iter().map(moved).collect();
        }
        3 => {
            let rule = ["tests export-ignore", "*.bat eol=crlf", ""][random.usize(..3)];
            return drop(files.insert(".gitattributes".into(), File::new(rule)));
        }
        4 if old.ends_with(".py") && files[&old].bytes.starts_with(b"def") => {
            return files.get_mut(&old).unwrap().mode = ["100755", "100644", "120000"][random.usize(..3)];
        }
        5 => files.remove(&old).unwrap(),
        6 => File::symlink(&old),
        7 => File::submodule(&number.to_string().repeat(40)),
        8 => File::new([0x89, 0, 0, number]),
        9 => File::new(utf16.collect::<Vec<_>>()),
        10 => File::new(
            [&b"coupon f\xfcr\n"[..], b"", b"version https://git-lfs.github.com/spec/v1\nsize 9\n"][random.usize(..3)],
        ),
        _ => File::new(format!("def fee_{number}(coupon): return coupon * {}\n", random.u8(..3))),
    };
    files.insert(path, file);
}

#[tokio::test]
async fn any_history_gives_what_a_fresh_build_gives() {
    let github = FakeGitHub::start().await;
    // The default branch is the only one.
    github.route(|world, call| {
        let name = call.path.strip_prefix("/repos/")?.strip_suffix("/commits/HEAD")?;
        Some(world.repo(call, name)?.refs.values().next()?.clone().into_response())
    });
    let (_sluice, services) = Sluice::start_with_services(&github, &[ALWAYS_ASKS]).await;
    for seed in 0..3 {
        let (mut random, name) = (fastrand::Rng::with_seed(seed), format!("acme/r{seed}"));
        let mut history = vec![files(&[("cart.py", CART), ("src/a.py", CART), ("tests/a.py", CART)])];
        github.edit(&name, |repo| commit(repo, "main", &history[0]));
        open(&services, &name).await;
        let mut archives = 0;
        for _ in 0..20 {
            let is_forced = random.u8(..5) == 0;
            let mut files = history[if is_forced { random.usize(..history.len()) } else { history.len() - 1 }].clone();
            for _ in 0..random.usize(1..6) {
                change(&mut random, &mut files);
                files.insert("cart.py".into(), File::new(CART));
            }
            github.edit(&name, |repo| {
                repo.refs.clear();
                commit(repo, ["main", "trunk"][random.usize(..2)], &files);
            });
            github.take_calls();
            let built = open(&services, &name).await;
            archives += github.count("/tarball/");
            assert_as_fresh(&github, &services, &built, &files).await;
            history.push(files);
        }
        assert_eq!(archives, 0);
    }
}

#[tokio::test]
async fn a_push_costs_the_calls_of_its_changes_or_else_the_archive() {
    let github = FakeGitHub::start().await;
    let (_sluice, services) = Sluice::start_with_services(&github, &[ALWAYS_ASKS, ("snapshot.max_file_mb", "1")]).await;
    let many = |count: usize, path: &str, text: &str| -> Files {
        let file = |number: usize| (path.replace('#', &number.to_string()), File::new(format!("{text} {number}\n")));
        (0..count).map(file).collect()
    };
    let mut files = many(150, "old/#.txt", "coupon");
    github.edit("acme/shop", |repo| commit(repo, "main", &files));
    open(&services, "acme/shop").await;
    for (what, removed, added, calls, archives) in [
        ("one file", "none", many(1, "cart.py", CART), 4, 0),
        ("a folder moves", "old/", many(150, "new/#.txt", "coupon"), 3, 0),
        ("a picture", "none", many(1, "#.png", "\0"), 5, 0),
        ("most of it", "none", many(150, "new/#.txt", "fee"), 5, 1),
        ("many pictures", "none", many(11, "more#.png", "\0\0"), 6, 1),
        ("too large to index", "new/", many(1, "big.dat", &"\0".repeat(1 << 20)), 4, 0),
    ] {
        files.retain(|path, _| !path.starts_with(removed));
        files.extend(added);
        github.edit("acme/shop", |repo| commit(repo, "main", &files));
        github.take_calls();
        let built = open(&services, "acme/shop").await;
        assert_eq!((github.count("/tarball/"), github.take_calls().len()), (archives, calls), "{what}");
        if removed == "new/" {
            assert_as_fresh(&github, &services, &built, &files).await;
        }
    }
}

#[tokio::test]
async fn behind_a_push_callers_get_the_commit_before_and_a_sha_never_does() {
    let github = shop().await;
    github.make_private("acme/shop", &[SERVICE_TOKEN]);
    let sluice = Sluice::start(&github, &[ALWAYS_ASKS, ("auth.allowed_repos", "acme/*")]).await;
    let grep = async |repo: &str| sluice.post("/v1/grep", json!({"repo": repo, "pattern": "coupon"})).await;
    let before = grep("acme/shop").await.ok()["commit"].clone();
    let state = |reply: &Value| json!([reply["outcome"], reply["reason"], reply["commit"]]);

    github.fail("/repos/acme/shop/git/trees", 2, Fault::Hang);
    github.take_calls();
    let mut newest = String::new();
    for number in 0..3 {
        newest = github.push("acme/shop", &[("a.py", format!("coupon = {number}"))]);
        assert_eq!(state(&grep("acme/shop").await.ok()), json!(["partial", "stale", before]));
    }
    let asked = json!({"query": "coupon", "repos": ["acme/shop"], "sources": ["code"]});
    let found = sluice.post("/v1/retrieve", asked).await.ok();
    assert_eq!([&found["reason"], &found["contexts"][0]["commit"]], [&json!("stale"), &before]);
    assert_eq!(github.count("/git/trees/"), 1, "a branch has one build at a time");

    let by_sha = json!({"repo": format!("acme/shop@{newest}"), "pattern": "coupon", "deadline_ms": 4000});
    sluice.post("/v1/grep", by_sha).await.problem(503, "indexing");
    let outsider = [("x-github-token", "outsider")];
    sluice
        .post_with(&outsider, "/v1/grep", json!({"repo": "acme/shop", "pattern": "a"}))
        .await
        .problem(404, "not_found");
}

#[tokio::test]
async fn after_a_restart_a_service_gives_the_commit_before_and_a_command_waits() {
    let (github, cache) = (shop().await, tempfile::tempdir().unwrap());
    let settings = [("cache.dir", cache.path().to_str().unwrap())];
    let asked = json!({"repo": "acme/shop", "pattern": "coupon", "deadline_ms": 6000});
    let before = Sluice::start(&github, &settings)
        .await
        .post("/v1/grep", json!({"repo": "acme/shop", "pattern": "a"}))
        .await
        .ok();
    github.push("acme/shop", &[("a.py", "coupon")]);
    github.fail("/repos/acme/shop/git/trees", 1, Fault::Hang);

    let (sluice, services) = Sluice::start_with_services(&github, &settings).await;
    sluice.post("/v1/grep", asked.clone()).await.problem(503, "indexing");
    services.catalog.keep_pins(|_| false).await.unwrap();
    let reply = sluice.post("/v1/grep", asked).await.ok();
    assert_eq!([&reply["reason"], &reply["commit"]], [&json!("stale"), &before["commit"]]);
}

#[tokio::test]
async fn a_push_that_could_not_be_fetched_is_stale_until_it_can() {
    let github = shop().await;
    let sluice = Sluice::start(&github, &[ALWAYS_ASKS]).await;
    let grep = async || sluice.post("/v1/grep", json!({"repo": "acme/shop", "pattern": "coupon"})).await.ok();
    grep().await;
    let newest = github.push("acme/shop", &[("a.py", "coupon")]);
    for prefix in ["/graphql", "/repos/acme/shop/git/blobs", "/codeload"] {
        github.fail(prefix, usize::MAX, Fault::Status(502));
    }
    assert_eq!(grep().await["reason"], "stale");
    github.mend();
    eventually("it catches up", async || grep().await["commit"] == newest).await;
    assert_eq!(grep().await["outcome"], "ok");
}
