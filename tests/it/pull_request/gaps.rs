//! Files that are easy to miss, and how every way in tells of what was missed.

use serde_json::{Value, json};
use sluice::internal::tokens;

use super::{NO_TOKEN, Scene, file, section};
use crate::fake::pulls::{NUMBER, REPO};
use crate::fake::world::{File, Files, files};
use crate::harness::{command, each};

async fn tool(scene: &Scene, max_tokens: usize) -> String {
    let arguments = json!({"repo": REPO, "number": NUMBER, "max_tokens": max_tokens});
    let params = json!({"name": "pull_request", "arguments": arguments});
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
    scene.sluice.post("/mcp", call).await.ok()["result"]["content"][0]["text"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_lock_file_over_the_limit_on_files_is_still_read() {
    let lock = |version: &str| {
        let packages = json!({"node_modules/padder": {"version": version}, "node_modules/b": {"version": "1"}});
        files(&[("package-lock.json", format!("{:#}", json!({"a": "x ".repeat(600_000), "packages": packages})))])
    };
    let reply = Scene::new(lock("1.0.0"), lock("1.0.7"), &[("snapshot.max_file_mb", "1")]).await.whole().await;
    let expected = json!({"file_path": "package-lock.json", "ecosystem": "npm", "package": "padder", "group": "locked",
                          "change": "changed", "old_version": "1.0.0", "new_version": "1.0.7"});
    assert_eq!((&reply["dependency_changes"], &reply["outcome"]), (&json!([expected]), &json!("ok")));
}

#[tokio::test]
async fn gaps_add_up_and_every_way_in_tells_them_all_within_the_budget() {
    let mut head: Files = (0..20).map(|n| (format!("p{n:02}/package.json"), File::new("{"))).collect();
    head.extend(files::<&[u8]>(&[
        ("Podfile.lock", b"PODS:\n"),
        ("a.ps1", b"a\0b\0"),
        ("b.yml", &vec![b'\n'; 3 << 20]),
    ]));
    let scene = Scene::new(Files::new(), head, &[]).await;
    scene.pull.edit().checks_forbidden = true;
    let reply = scene.whole().await;
    let reasons = |report: &Value| each(&report["gaps"], "reason").join(" ");
    assert_eq!(reasons(&reply["sections"]["dependency_changes"]), "malformed_manifest malformed_manifest");
    assert_eq!(reasons(&reply), "too_large not_text permission_denied malformed_manifest malformed_manifest");

    let folder = tempfile::tempdir().unwrap();
    let printed = command(&scene.github, folder.path(), &[]).args(["pr", "acme/shop#50"]).output().await.unwrap();
    let (page, text) = (scene.ask(json!({"max_tokens": 1200})).await, tool(&scene, 700).await);
    assert!(tokens::count(&page.text) <= 1200 && tokens::count(&text) <= 700 && printed.status.code() == Some(3));
    for told in [page.text, text, String::from_utf8(printed.stderr).unwrap()] {
        assert!(each(&reply["gaps"], "detail").iter().all(|detail| told.contains(detail)), "{told}");
    }
}

#[tokio::test]
async fn the_tool_runs_the_job_once_and_keeps_to_its_characters() {
    let text = format!("x{}= 1\n", " ".repeat(40)).repeat(100);
    let scene = Scene::new(Files::new(), (0..12).map(|n| (format!("{n}.py"), File::new(&text))).collect(), &[]).await;
    let page = tool(&scene, 10_000).await;
    assert!((30_000..38_000).contains(&page.len()) && page.contains("cursor"), "{}", page.len());
    assert_eq!(scene.github.count("pulls/50"), 1);
}

#[tokio::test]
async fn a_change_in_utf16_shows_its_line() {
    let little = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let big = |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes));
    let (old, new) = ("a\r\nrun é\r\n", format!("a\r\nrun ghp_{}\r\n", "a1B2".repeat(9)));
    for settings in [&[], NO_TOKEN] {
        let base = files(&[("a.ps1", little(old)), ("b.reg", big(old)), ("c.sql", old.into()), ("d.sql", old.into())]);
        let head =
            files(&[("a.ps1", little(&new)), ("b.reg", big(&new)), ("c.sql", little(&new)), ("d.sql", big(old))]);
        let reply = Scene::new(base, head, settings).await.whole().await;
        for changed in ["a.ps1", "b.reg", "c.sql"].map(|path| file(&reply, path)) {
            assert!(changed["diff"].as_str().unwrap().ends_with(" a\r\n-run é\r\n+run [REDACTED]\r\n"), "{changed}");
            assert!(changed["lossy"] == true && changed["binary"].is_null());
        }
        let converted = file(&reply, "d.sql");
        assert!(converted["binary"] == true && converted["encoding"] == "UTF-16BE" && reply["outcome"] == "ok");
    }
}

#[tokio::test]
async fn related_code_in_a_language_with_no_grammar_goes_by_words_and_says_so() {
    let side = |rate: u32| {
        let cart = format!("class Cart {{\n    fun total(): Int {{\n        return {rate}\n    }}\n}}\n");
        files(&[("src/Cart.groovy", cart), ("src/Pay.groovy", "fun pay(cart: Cart) = cart.total()\n".into())])
    };
    let reply = Scene::new(side(1), side(2), &[]).await.ask(json!({"related_code": true})).await.ok();
    let code = &reply["related_code"];
    assert_eq!((each(code, "symbol"), each(&code[0]["usages"], "path")), (vec!["total"], vec!["src/Pay.groovy"]));
    assert_eq!(section(&reply, "related_code"), ("partial", "no_grammar"));
}

#[tokio::test]
async fn a_text_of_nothing_but_line_ends_is_not_diffed() {
    let text = "\n".repeat(1_000_001);
    let scene = Scene::new(Files::new(), files(&[("yarn.lock", &text)]), &[]).await;
    let reply = scene.whole().await;
    assert_eq!(["file_changes", "dependency_changes"].map(|name| section(&reply, name)), [("partial", "too_large"); 2]);
    scene.sluice.post("/v1/diff", json!({"path": "a", "head": text})).await.problem(413, "too_large");
}
