//! The diffs, and the sections made from them.

use serde_json::json;

use super::{NO_TOKEN, Scene, file, modules, section};
use crate::diff::assert_applies;
use crate::fake::github::{Fault, complaint};
use crate::fake::pulls::REPO;
use crate::fake::world::{File, Files, files};
use crate::harness::{CART, each};

fn numbered(lines: usize) -> String {
    (1..=lines).map(|n| format!("line_{n} = {n}\n")).collect()
}

#[tokio::test]
async fn a_moved_file_keeps_its_old_path_and_does_not_look_new() {
    for settings in [&[], NO_TOKEN] {
        let base = files(&[("a.py", CART), ("c.py", &numbered(9))]);
        let scene =
            Scene::new(base, files(&[("b.py", CART), ("d.py", &numbered(9).replace("= 5", "= 0"))]), settings).await;
        scene.pull.edit().renames = vec![("a.py", "b.py"), ("c.py", "d.py")];
        let reply = scene.whole().await;
        assert_eq!(each(&reply["file_changes"], "previous_path"), ["a.py", "c.py"]);
        assert_eq!(each(&reply["file_changes"], "change_type"), ["renamed"; 2]);
        let pure = "diff --git a/a.py b/b.py\nsimilarity index 100%\nrename from a.py\nrename to b.py\n";
        assert_eq!(file(&reply, "b.py")["diff"], pure);
        assert_eq!((&file(&reply, "d.py")["additions"], &file(&reply, "d.py")["deletions"]), (&json!(1), &json!(1)));
        scene.assert_applies(&reply);
    }
}

#[tokio::test]
async fn later_work_on_the_base_branch_is_not_in_the_diff() {
    let scene =
        Scene::new(files(&[("m.py", numbered(49))]), files(&[("m.py", numbered(49).replace("= 2\n", "= 0\n"))]), &[])
            .await;
    let tip = scene.github.push(REPO, &[("m.py", numbered(50))]);
    scene.pull.edit().base = tip;
    let reply = scene.whole().await;
    let diff = file(&reply, "m.py")["diff"].as_str().unwrap();
    assert!(diff.contains("@@ -1,12 +1,12 @@") && !diff.contains("line_50"), "{diff}");
    assert_eq!(reply["pr_metadata"]["merge_base_sha"], scene.pull.edit().merge_base);
    scene.assert_applies(&reply);
}

#[tokio::test]
async fn modes_line_endings_and_odd_names_apply() {
    for settings in [&[], NO_TOKEN] {
        let base = files(&[("run.sh", "go\n"), ("é \"x\".cs", "\u{feff}a\r\nb\r\n"), ("end", "a\n"), ("gone", "a\n")]);
        let mut head = files(&[("é \"x\".cs", "\u{feff}a\r\nc\r\n"), ("end", "a"), ("empty", "")]);
        head.insert("run.sh".into(), File { mode: "100755", ..File::new("go\n") });
        let scene = Scene::new(base, head, settings).await;
        let reply = scene.whole().await;
        assert_eq!(reply["outcome"], "ok");
        scene.assert_applies(&reply);
    }
}

#[tokio::test]
async fn what_is_not_plain_text_says_what_it_is() {
    let mut base = files::<&[u8]>(&[("logo.png", b"\0a"), ("old.txt", b"caf\xe9\n")]);
    let mut head =
        files::<&[u8]>(&[("logo.png", b"\0b"), ("old.txt", b"caf\xe9!\n"), ("big.sql", &vec![b'\n'; 3 << 20])]);
    base.insert("lib".into(), File::submodule(&"a".repeat(40)));
    head.extend([("lib".into(), File::submodule(&"b".repeat(40))), ("link".into(), File::symlink("../outside"))]);
    let reply = Scene::new(base, head, &[]).await.whole().await;
    let diff = |path| file(&reply, path)["diff"].as_str().unwrap();
    assert!(
        diff("logo.png").ends_with("Binary files a/logo.png and b/logo.png differ\n")
            && file(&reply, "logo.png")["binary"] == true
    );
    assert!(
        diff("lib").contains(" 160000\n") && diff("lib").ends_with(&format!("+Subproject commit {}\n", "b".repeat(40)))
    );
    assert!(diff("link").contains("new file mode 120000\n") && diff("link").contains("+../outside\n"));
    assert_eq!(file(&reply, "old.txt")["lossy"], true);
    assert_eq!(
        (&file(&reply, "big.sql")["diff"], &file(&reply, "big.sql")["reason"]),
        (&json!(null), &json!("too_large"))
    );
    assert_eq!((&reply["outcome"], section(&reply, "file_changes")), (&json!("partial"), ("partial", "too_large")));
}

#[tokio::test]
async fn secrets_are_withheld_or_masked_wherever_the_hunks_come_from() {
    let token = format!("ghp_{}", "a".repeat(36));
    let key = format!("-----BEGIN {0}-----\nmarker\n-----END {0}-----\n", "PRIVATE KEY");
    let head = files(&[
        (".env", "PASSWORD=marker\n".to_owned()),
        ("deploy", key),
        ("ci.yml", format!("token: {token}\n")),
        ("requirements.txt", format!("tool @ git+https://{token}@example.test/tool\n")),
    ]);
    for has_blobs in [true, false] {
        let scene = Scene::new(files(&[(".env", "PASSWORD=old-marker\n")]), head.clone(), &[]).await;
        scene.github.route(move |_, call| {
            (!has_blobs && call.body.to_string().contains("query Files")).then(|| complaint(502, ""))
        });
        let reply = scene.whole().await;
        assert!(!reply.to_string().contains("marker") && !reply.to_string().contains(&token), "{reply}");
        assert_eq!([&file(&reply, ".env")["reason"], &file(&reply, "deploy")["reason"]], ["withheld"; 2]);
        assert!(head.keys().all(|path| file(&reply, path)["redacted"] == true));
    }
}

#[tokio::test]
async fn without_a_token_a_few_files_are_read_and_the_rest_get_githubs_hunks() {
    let scene = Scene::new(modules(40, 1), modules(40, 2), NO_TOKEN).await;
    let reply = scene.whole().await;
    scene.assert_applies(&reply);
    assert_eq!(each(&reply["file_changes"], "reason"), [vec![""; 8], vec!["no_token"; 32]].concat());
    assert_eq!(section(&reply, "file_changes"), ("partial", "no_token"));
    assert!(scene.github.count("graphql") == 0 && scene.github.take_calls().len() <= 30);
}

#[tokio::test]
async fn when_graphql_fails_rest_still_brings_diffs_that_apply() {
    let scene = Scene::small(&[]).await;
    scene.github.fail("/graphql", usize::MAX, Fault::Status(502));
    let reply = scene.whole().await;
    scene.assert_applies(&reply);
    assert_eq!(section(&reply, "file_changes"), ("ok", ""));
    scene.github.mend();
    assert_eq!(scene.whole().await["outcome"], "ok");
}

#[tokio::test]
async fn githubs_cap_on_files_is_reported() {
    let scene = Scene::new(modules(0, 0), modules(3001, 1), &[]).await;
    let reply = scene.ask(json!({"paths": "src/m2999.py", "deadline_ms": 120_000})).await.ok();
    assert_eq!(each(&reply["file_changes"], "file_path"), ["src/m2999.py"]);
    assert_eq!(reply["sections"]["file_changes"]["detail"], "only the first 3000 of 3001 files are listed");
}

#[tokio::test]
async fn dependencies_and_configuration_have_sections_of_their_own() {
    let base = files(&[("Cargo.toml", "[dependencies]\nserde = '1.0'\n"), ("web/package.json", "{}")]);
    let head = files(&[
        ("Cargo.toml", "[dependencies]\nserde = '1.1'\n"),
        ("web/package.json", "{"),
        (".github/workflows/ci.yml", "on: push\n"),
        ("app/settings.py", "DEBUG = True\n"),
        ("app/words.json", "[]"),
    ]);
    let reply = Scene::new(base, head, &[]).await.whole().await;
    let expected = json!({"file_path": "Cargo.toml", "ecosystem": "cargo", "package": "serde", "group": "dependencies",
                          "change": "changed", "old_version": "1.0", "new_version": "1.1"});
    assert_eq!(reply["dependency_changes"], json!([expected]));
    assert_eq!(section(&reply, "dependency_changes"), ("partial", "malformed_manifest"));
    assert_eq!(each(&reply["config_changes"], "content"), ["DEBUG = True\n", "on: push\n"]);
}

#[tokio::test]
async fn a_manifest_nested_as_deep_as_its_parser_allows_is_read() {
    let (key, wanted) = (format!("{}a", "a.".repeat(78)), "[dependencies]\nserde = '1.1'\n");
    let deep = format!("{wanted}[{key}]\n{}a = 1{}\n", format!("{key} = {{").repeat(78), "}".repeat(78));
    let reply = Scene::new(files(&[("Cargo.toml", "")]), files(&[("Cargo.toml", &deep)]), &[]).await.whole().await;
    assert_eq!(each(&reply["dependency_changes"], "package"), ["serde"]);
}

#[tokio::test]
async fn related_code_finds_the_users_and_tests_of_what_changed() {
    let base = files(&[
        ("src/cart.py", CART),
        ("src/a_other.py", "def use(x):\n    x.apply_discount()\n"),
        (
            "src/pay.py",
            "import cart\n\n# apply_discount rounds\ndef pay(c):\n    cart.add_item(c, 1)\n    return cart.apply_discount(c, 0)\n",
        ),
        ("tests/test_cart.py", "def test_coupon():\n    apply_discount([], 0)\n    apply_discounts()\n"),
        ("README.md", "Call apply_discount.\n"),
    ]);
    let mut head = base.clone();
    head.insert("src/cart.py".into(), File::new(CART.replace("floor", "ceil").replace("add_item", "put_item")));
    let scene = Scene::new(base, head, &[]).await;
    assert_eq!(
        (section(&scene.whole().await, "related_code"), scene.github.count("tarball")),
        (("skipped", "not_requested"), 0)
    );

    let reply = scene.ask(json!({"related_code": true})).await.ok();
    let code = &reply["related_code"];
    assert_eq!(each(code, "symbol"), ["apply_discount", "add_item", "put_item"]);
    assert_eq!(
        (each(&code[0]["usages"], "within"), each(&code[0]["tests"], "within")),
        (vec!["pay", "use"], vec!["test_coupon"])
    );
    assert_eq!(
        (&code[1]["change"], &code[1]["usages"][0]["line"], &code[2]["total"]),
        (&json!("removed"), &json!(5), &json!(0))
    );
}

#[tokio::test]
async fn githubs_hunks_do_not_show_the_middle_of_a_key() {
    let rows = format!("{}\n", "MIIEvQ+/".repeat(8)).repeat(9);
    let side =
        |n| files(&[("k.go", format!("K = `-----BEGIN {0}-----\n{rows}-----END {0}-----`\nn = {n}\n", "PRIVATE KEY"))]);
    let scene = Scene::new(side(1), side(2), &[]).await;
    scene.github.route(|_, call| call.body.to_string().contains("query Files").then(|| complaint(502, "")));
    let reply = scene.whole().await;
    assert!(
        file(&reply, "k.go")["diff"].as_str().unwrap().contains(" [REDACTED]\n") && !reply.to_string().contains("MIIE")
    );
}

#[tokio::test]
async fn utf16_manifests_are_read_and_unread_settings_are_reported() {
    let utf16 = |text: &str| Vec::from_iter(format!("\u{feff}{text}\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    for settings in [&[], NO_TOKEN] {
        let head = files(&[
            ("requirements.txt", utf16("flask==3.1")),
            ("a.yml", utf16("a: 1")),
            ("b.yml", vec![b'\n'; 3 << 20]),
        ]);
        let reply = Scene::new(files(&[("requirements.txt", utf16("flask==3.0"))]), head, settings).await.whole().await;
        assert_eq!(each(&reply["dependency_changes"], "new_version"), ["3.1"]);
        assert_eq!(reply["config_changes"][0]["content"], "a: 1\r\n");
        assert_eq!(section(&reply, "config_changes"), ("partial", "too_large"));
    }
}

#[tokio::test]
async fn a_binary_file_that_becomes_a_link_is_removed_and_added() {
    for settings in [&[], NO_TOKEN] {
        let base = files(&[("logo.png", "\0a"), ("real.png", "\0a")]);
        let mut head = base.clone();
        head.insert("logo.png".into(), File::symlink("real.png"));
        let reply = Scene::new(base.clone(), head, settings).await.whole().await;
        let diff = file(&reply, "logo.png")["diff"].as_str().unwrap();
        assert!(diff.contains("deleted file mode 100644\n") && diff.contains("new file mode 120000\n"), "{diff}");
        // Read through the link, the files are as they were.
        assert_applies(diff, &base, &base);
    }
}

#[tokio::test]
async fn without_a_token_a_large_text_is_not_taken_for_binary() {
    let head =
        files(&[("a.dump", "row\n".repeat(20_000)), ("b.dump", "row\n".repeat(600_000)), ("c.png", "\0".into())]);
    let reply = Scene::new(Files::new(), head, NO_TOKEN).await.whole().await;
    assert_eq!(file(&reply, "a.dump")["additions"], 20_000);
    assert_eq!(file(&reply, "b.dump")["reason"], "too_large");
    assert_eq!(["a.dump", "b.dump", "c.png"].map(|path| file(&reply, path)["binary"] == true), [false, false, true]);
}
