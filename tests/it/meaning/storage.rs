//! Vectors are made once, and kept within their room.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::*;

fn files(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("vectors")).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn a_commit_a_restart_and_damage_each_cost_only_what_is_missing() {
    let (github, server, cache) = (shop().await, server().await, TempDir::new().unwrap());
    let settings = [("cache.dir", cache.path().to_str().unwrap())];
    let sluice = start(&github, &server, &settings).await;
    until_embedded(&sluice, "acme/shop").await;
    server.take_calls();

    let commit = github.push("acme/shop", &[("src/cart.py", CART), ("src/ship.py", "def courier():\n    pass\n")]);
    until_embedded(&sluice, &format!("acme/shop@{commit}")).await;
    assert_eq!(headings(&server), ["src/ship"]);

    let reply = ask(&start(&github, &server, &settings).await, PLAIN).await;
    assert_eq!((share(&reply), each(&reply["contexts"], "path")[0]), (Some(1.0), "src/cart.py"));
    assert_eq!(headings(&server), [""; 0]);

    // The first vector is spoilt, and the last is cut short.
    let mut bytes = fs::read(&files(cache.path())[0]).unwrap();
    assert_eq!(bytes.len(), 2 + 5 * (4 + 12));
    bytes[2 + 16 + 9] ^= 1;
    fs::write(&files(cache.path())[0], &bytes[..bytes.len() - 3]).unwrap();
    until_embedded(&start(&github, &server, &settings).await, "acme/shop").await;
    assert_eq!(headings(&server), ["src/cart", "src/ship"]);
}

#[tokio::test]
async fn another_model_under_the_same_name_starts_over() {
    let (github, cache) = (shop().await, TempDir::new().unwrap());
    let settings = [("cache.dir", cache.path().to_str().unwrap())];
    until_embedded(&start(&github, &server().await, &settings).await, "acme/shop").await;

    let other = FakeWeb::start(|call| embeddings(call, [SUBJECTS[1], SUBJECTS[0], SUBJECTS[3], SUBJECTS[2]])).await;
    let sluice = start(&github, &other, &settings).await;
    // The new vectors may come in time for it. By the old ones, it would be about shipping.
    let reply = ask(&sluice, PLAIN).await;
    assert!(reply["reason"] == "not_embedded" || reply["contexts"][0]["path"] == "src/cart.py", "{reply}");
    assert!(!each(&reply["contexts"], "path").contains(&"src/ship.py"), "{reply}");
    until_embedded(&sluice, "acme/shop").await;
    assert_eq!(headings(&other), ["src/cart", "src/ship", "README"]);
    assert_eq!(each(&ask(&sluice, PLAIN).await["contexts"], "path")[0], "src/cart.py");
}

#[tokio::test]
async fn a_watched_repository_is_embedded_and_followed_with_no_request() {
    let (github, server) = (shop().await, server().await);
    let sluice = start(&github, &server, &crate::watching::WATCHING).await;
    eventually("it is embedded", async || sluice.metric("sluice_embedded_chunks_total").await == 3.0).await;
    github.push("acme/shop", &[("src/cart.py", CART), ("src/ship.py", "def courier():\n    pass\n")]);
    eventually("the push is", async || sluice.metric("sluice_embedded_chunks_total").await == 4.0).await;
}

#[tokio::test]
async fn vectors_that_cannot_be_read_leave_the_words() {
    let (github, cache) = (shop().await, crate::harness::folder(&[("vectors", "a file")]));
    let sluice = start(&github, &server().await, &[("cache.dir", cache.path().to_str().unwrap())]).await;
    assert_eq!(ask(&sluice, PLAIN).await["reason"], "internal");
    assert_eq!(ask(&sluice, "apply_discount").await["outcome"], "ok");
}

/// Twenty vectors of this server fill the room that one megabyte leaves them.
#[tokio::test]
async fn vectors_stay_within_their_room() {
    let (github, cache) = (FakeGitHub::start().await, TempDir::new().unwrap());
    let wide = |call: &Call| {
        let data = (0..inputs(call).len()).map(|index| json!({"index": index, "embedding": vec![0.125; 10_000]}));
        (200, json!({"data": data.collect::<Value>()}))
    };
    let push = |repo: &str, version: usize, count: usize| {
        let texts: Vec<_> = (0..count).map(|n| (format!("f{n}.py"), format!("x = {version}\n"))).collect();
        let texts: Vec<_> = texts.iter().map(|(path, text)| (path.as_str(), text)).collect();
        format!("{repo}@{}", github.push(repo, &texts))
    };
    let settings = [("cache.dir", cache.path().to_str().unwrap()), ("cache.max_disk_mb", "1")];
    let sluice = start(&github, &FakeWeb::start(wide).await, &settings).await;
    // Its own old vectors make room, and then another repository's.
    for repo in [push("acme/a", 1, 12), push("acme/a", 2, 12), push("acme/b", 1, 12)] {
        until_embedded(&sluice, &repo).await;
        let sizes: Vec<_> = files(cache.path()).iter().map(|file| file.metadata().unwrap().len()).collect();
        assert_eq!(sizes, [2 + 13 * 10_012]);
    }
    let large = push("acme/c", 1, 25);
    let is_refused = |reply: Value| reply["reason"] == "too_large" && reply.to_string().contains("cache.max_disk_mb");
    eventually("it is refused", async || is_refused(ask_of(&sluice, &[&large], PLAIN).await)).await;
}
