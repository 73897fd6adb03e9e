//! Files' roles, as conventions suggest them and `.gitattributes` declares them.

use serde_json::{Value, json};

use crate::fake::github::FakeGitHub;
use crate::fake::pulls::{FakePull, NUMBER, REPO};
use crate::fake::world::files;
use crate::harness::{Sluice, each, folder};

const REFUND: &str = "def refund_order(order):\n    return order.total\n";

async fn ranked(sluice: &Sluice, repo: &str) -> Value {
    let request = json!({"query": "refund_order", "repos": [repo], "sources": ["code"], "explain": true});
    sluice.post("/v1/retrieve", request).await.ok()["contexts"].take()
}

#[tokio::test]
async fn a_change_to_gitattributes_alone_ranks_as_a_fresh_build_does() {
    let other = REFUND.replace("total", "paid");
    let with = |rules| [("api/.gitattributes", rules), ("api/orders.py", REFUND), ("vendor/x/orders.py", &*other)];
    let (github, declared) = (FakeGitHub::start().await, "*.py linguist-generated\n");
    let mut tree = with("").to_vec();
    let before = github.push(REPO, &tree);
    tree = [&with(declared)[..], &[(".gitattributes", "vendor/** -linguist-vendored\n")]].concat();
    github.push(REPO, &tree);

    let local = folder(&tree);
    let sluice = Sluice::start(&github, &[("local.shop", local.path().to_str().unwrap())]).await;
    assert_eq!(each(&ranked(&sluice, &format!("{REPO}@{before}")).await, "path")[0], "api/orders.py");
    let after = ranked(&sluice, REPO).await;
    assert_eq!(each(&after, "path")[0], "vendor/x/orders.py");
    assert_eq!(after, ranked(&Sluice::start(&github, &[]).await, REPO).await);
    assert_eq!(each(&ranked(&sluice, "local:shop").await, "path"), each(&after, "path"));
}

#[tokio::test]
async fn a_pull_request_leads_with_what_people_wrote_and_finds_its_users() {
    let tree = |version: u32| {
        let generated = String::from_iter((0..400).map(|n| format!("def call_{n}():\n    return {version}\n")));
        files(&[
            ("api/.gitattributes", "generated/** linguist-generated=true\n".to_owned()),
            ("api/generated/a.py", generated.clone()),
            ("api/generated/b.py", generated + "to_cents(1)\n"),
            ("app/vendors/payout.py", "from src.pay import to_cents\n\nto_cents(2)\n".into()),
            ("src/pay.py", format!("def to_cents(price):\n    return price * {version}\n")),
        ])
    };
    let github = FakeGitHub::start().await;
    FakePull::open(&github, tree(10), tree(100));
    for settings in [&[][..], &[("github.token", "")]] {
        let request = json!({"repo": REPO, "number": NUMBER, "max_tokens": 4000, "related_code": true});
        let reply = Sluice::start(&github, settings).await.post("/v1/pull-request", request).await.ok();
        assert_eq!(reply["file_changes"][0]["file_path"], "src/pay.py");
        assert_eq!(each(&reply["related_code"], "symbol"), ["to_cents"]);
        let mut users = each(&reply["related_code"][0]["usages"], "path");
        users.dedup();
        assert_eq!(users, ["app/vendors/payout.py"]);
    }
}
