//! SIGHUP: keys and secrets change while the service runs, and a bad file changes nothing.

use serde_json::json;
use tempfile::TempDir;

use crate::fake::github::FakeGitHub;
use crate::fake::model::{FakeModel, say};
use crate::harness::{Sluice, eventually, folder, shop};
use crate::watching::{WATCHING, add, list, until_states};

struct Running {
    sluice: Sluice,
    files: TempDir,
}

impl Running {
    async fn start(github: &FakeGitHub, files: &[(&str, &str)], more: &[(&str, &str)]) -> Self {
        let files = folder(files);
        let [root, config] = ["", "sluice.toml"].map(|name| files.path().join(name).display().to_string());
        let own = [("SLUICE_CONFIG", config.as_str()), ("local.etc", root.as_str())];
        Self { sluice: Sluice::spawn(github, &[&own, more].concat()).await, files }
    }

    /// Whether the service took them.
    async fn reload(&self, files: &[(&str, &str)]) -> bool {
        files.iter().for_each(|(name, text)| std::fs::write(self.files.path().join(name), text).unwrap());
        let readings = || self.sluice.log().lines().filter(|line| line.contains(" reload")).count();
        let before = readings();
        self.sluice.signal("HUP").await;
        eventually("it is read", async || readings() > before).await;
        self.sluice.metric("sluice_reload_failed").await == 0.0
    }

    async fn status(&self, headers: &[(&str, &str)]) -> u16 {
        self.sluice.post_with(headers, "/v1/tree", json!({"repo": "acme/shop"})).await.status
    }

    async fn statuses<const N: usize>(&self, keys: [&str; N]) -> Vec<u16> {
        let each = keys.map(async |key| self.status(&[("authorization", key)]).await);
        futures::future::join_all(each).await
    }
}

fn key(name: &str, rest: &str) -> String {
    format!("[[auth.keys]]\nname = \"{name}\"\nkey = \"the-key-of-{name}\"\n{rest}\n")
}

#[tokio::test]
async fn keys_come_and_go_and_a_bad_file_changes_nothing() {
    let github = shop().await;
    let running = Running::start(&github, &[("sluice.toml", &key("ann", ""))], &[]).await;
    let all = ["the-key-of-ann", "the-key-of-bob", ""];
    assert_eq!(running.statuses(all).await, [200, 401, 401]);

    assert!(running.reload(&[("sluice.toml", &(key("ann", "repos = [\"other/*\"]") + &key("bob", "")))]).await);
    assert_eq!(running.statuses(all).await, [404, 200, 401]);

    for bad in ["[[auth.keys", &key("ann", "share = 7"), &(key("ann", "") + &key("ann", ""))] {
        assert!(!running.reload(&[("sluice.toml", bad)]).await, "{bad}");
        assert_eq!(running.statuses(all).await, [404, 200, 401]);
    }

    // As an editor leaves it for a moment.
    assert!(running.reload(&[("sluice.toml", "")]).await);
    assert_eq!(running.statuses(all).await, [401, 401, 401]);

    assert!(running.reload(&[("sluice.toml", &format!("server.max_queued = 5\n{}", key("bob", "")))]).await);
    assert_eq!(running.statuses(all).await, [401, 200, 401]);
    let log = running.sluice.log();
    assert!(log.contains("need a restart: server.max_queued") && !log.contains("the-key-of"), "{log}");
}

#[tokio::test]
async fn a_new_github_token_is_used_and_the_old_one_opens_nothing() {
    let github = shop().await;
    github.make_private("acme/shop", &["the-second-token"]);
    let config = "github.token = { file = \"token\" }\nauth.allowed_repos = [\"acme/*\"]";
    let files = [("sluice.toml", config), ("token", "the-first-token\n")];
    let running = Running::start(&github, &files, &[("github.token", "")]).await;
    assert_eq!(running.status(&[]).await, 404);
    assert!(running.reload(&[("token", "the-second-token\n")]).await);
    assert_eq!([running.status(&[]).await, running.status(&[("x-github-token", "the-first-token")]).await], [200, 404]);
}

#[tokio::test]
async fn what_one_github_token_was_shown_of_watched_repositories_opens_nothing_to_the_other() {
    let github = shop().await;
    add(&github, "acme/vault");
    github.make_private("acme/shop", &["the-first-token"]);
    github.make_private("acme/vault", &["the-first-token", "the-second-token"]);
    let files = [("sluice.toml", "github.token = { file = \"token\" }"), ("token", "the-first-token")];
    let rarely = [("github.token", ""), ("watch.poll_secs", "3600")];
    let start = async |freshness| {
        let settings = [&WATCHING[..], &rarely, &[("github.freshness_secs", freshness)]].concat();
        let running = Running::start(&github, &files, &settings).await;
        until_states(&running.sluice, &["acme/shop ready", "acme/vault ready", "local:etc ready"]).await;
        running
    };
    let running = start("3600").await;
    assert_eq!(running.status(&[]).await, 200);
    assert!(running.reload(&[("token", "the-second-token")]).await);
    assert_eq!(running.status(&[]).await, 404);

    // With the poll too old, a request has the service's own listing renewed in the background.
    let running = start("2").await;
    let period = async || tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    period().await;
    list(&running.sluice, &[]).await;
    github.make_private("acme/vault", &["the-second-token"]);
    assert!(running.reload(&[("token", "the-second-token")]).await);
    period().await;
    assert!(!list(&running.sluice, &[("x-github-token", "the-first-token")]).await.to_string().contains("vault"));
}

#[tokio::test]
async fn a_providers_new_key_goes_only_to_the_address_that_it_was_given_for() {
    let (github, model) = (shop().await, FakeModel::start(|_| say("Yes [1].")).await);
    let config = |url: &str| format!("[llm]\nbase_url = \"{url}\"\napi_key = {{ file = \"key\" }}");
    let files = [("sluice.toml", &*config(&model.url)), ("key", "the-first-key")];
    let running = Running::start(&github, &files, &model.settings(&[("llm.base_url", ""), ("llm.api_key", "")])).await;
    let key_sent = async |query: &str| {
        running.sluice.post("/v1/answer", json!({"query": query, "contexts": [{"content": "a"}]})).await.ok();
        model.take_calls()[0].headers["authorization"].clone()
    };
    assert!(running.reload(&[("key", "the-second-key")]).await);
    assert_eq!(key_sent("one").await, "Bearer the-second-key");
    assert!(running.reload(&[("key", "the-third-key"), ("sluice.toml", &config("http://127.0.0.1:1"))]).await);
    assert_eq!(key_sent("two").await, "Bearer the-second-key");
    assert!(running.sluice.log().contains("need a restart: llm.api_key, llm.base_url"));
}

#[tokio::test]
async fn a_new_keys_file_is_not_served_from_a_folder() {
    let github = shop().await;
    let config = key("ann", "repos = [\"local:etc\"]");
    let running = Running::start(&github, &[("sluice.toml", &config), ("bob.txt", "walnut table lamp")], &[]).await;
    let found = async || {
        let grep = json!({"repo": "local:etc", "pattern": "walnut"});
        running.sluice.post_with(&[("authorization", "the-key-of-ann")], "/v1/grep", grep).await.ok()["total"].clone()
    };
    assert_eq!(found().await, 1);
    let config = config + "[[auth.keys]]\nname = \"bob\"\nkey = { file = \"bob.txt\" }";
    assert!(running.reload(&[("sluice.toml", &config)]).await);
    assert_eq!(found().await, 0);
}
