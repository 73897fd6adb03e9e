//! `POST /v1/compare` and `sluice compare`.

use axum::Json;
use axum::response::IntoResponse;
use serde_json::{Value, json};
use sluice::internal::tokens;

use crate::diff::assert_applies;
use crate::fake::github::FakeGitHub;
use crate::fake::pulls::{REPO, with};
use crate::fake::world::{File, Files, files};
use crate::harness::{CART, Sluice, each};
use crate::mcp::call;

/// With the tags `v1` and `v2`.
async fn scene(base: Files, head: Files) -> (FakeGitHub, Sluice) {
    let github = FakeGitHub::start().await;
    github.edit(REPO, |repo| (repo.push("v1", base), repo.push("v2", head)));
    github.route(|_, call| {
        let commit = |n| json!({"sha": format!("{n:040}"), "commit": {"message": format!("Step {n}")}});
        let compared = json!({"ahead_by": 2, "behind_by": 0, "commits": [commit(1), commit(2)]});
        call.path.contains("/compare/").then(|| Json(compared).into_response())
    });
    let sluice = Sluice::start(&github, &[]).await;
    (github, sluice)
}

async fn ask(sluice: &Sluice, more: Value) -> Value {
    sluice.post("/v1/compare", with(json!({"repo": REPO, "base": "v1", "head": "v2"}), more)).await.ok()
}

fn interface(reply: &Value) -> Vec<String> {
    let changes = &reply["api_changes"];
    each(changes, "change")
        .into_iter()
        .zip(each(changes, "name"))
        .map(|(change, name)| format!("{change} {name}"))
        .collect()
}

#[tokio::test]
async fn the_diffs_turn_one_tree_into_the_other_and_show_no_secret() {
    let mut base =
        files(&[("cart.py", CART), ("gone.txt", "gone\n"), ("run.sh", "true\n"), ("bom.txt", "\u{feff}a\n")]);
    let mut head = files(&[("shop/cart.py", &*CART.replace("floor", "ceil")), ("bom.txt", "\u{feff}b\n")]);
    head.insert("run.sh".into(), File { mode: "100755", ..File::new("true\n") });
    let (_github, sluice) = scene(base.clone(), head.clone()).await;
    let reply = ask(&sluice, json!({})).await;
    assert_eq!((&reply["outcome"], each(&reply["commits"], "subject")), (&json!("ok"), vec!["Step 2", "Step 1"]));
    assert_applies(&each(&reply["file_changes"], "diff").concat(), &base, &head);
    assert!(each(&reply["file_changes"], "previous_path").contains(&"cart.py"));
    assert_eq!(ask(&sluice, json!({})).await["usage"]["github_calls"], 0);
    assert_eq!(ask(&sluice, json!({"head": "v1"})).await["outcome"], "no_hit");

    base.extend(files(&[(".env", "A=Kettle\n"), ("db.py", "def open(password = \"Plum7$Kettle9*Road\"): pass\n")]));
    let (_github, sluice) = scene(base, head).await;
    let reply = ask(&sluice, json!({})).await;
    assert!(each(&reply["file_changes"], "reason").contains(&"withheld") && !reply.to_string().contains("Kettle"));
}

#[tokio::test]
async fn the_interface_has_what_users_can_call_in_each_language() {
    let long = "method: str, url: str, params: dict = None, headers: dict = None, cookies: dict = None";
    let base = files(&[
        ("shop/__init__.py", "from ._api import get\nfrom .cart import Cart, total\n".to_owned()),
        ("shop/_api.py", format!("def get({long}, proxies=None, timeout=5): pass\ndef helper(): pass\n")),
        ("shop/cart.py", "class Cart:\n    def add(self): pass\n    def _sum(self): pass\ndef total(): pass\n".into()),
        ("tests/test_cart.py", "def test_add(): pass\n".into()),
        ("a.go", "package a\nfunc (c *Cart) Pay() {}\nfunc pay() {}\n".into()),
        ("a.rs", "pub struct Till;\nimpl Till { pub fn open() {} pub(crate) fn shut() {} }\n".into()),
        ("a.ts", "export class Old { go() {} }\nfunction inner() {}\n".into()),
        ("A.java", "public class A { public void f(int a) {} public void f() {} void g() {} }\n".into()),
    ]);
    let head = files(&[
        ("shop/__init__.py", "from ._api import get\nfrom .cart import Cart\n".to_owned()),
        ("shop/_api.py", format!("def get({long}, timeout=5): pass\n")),
        ("shop/base.py", "class Bag:\n    def add(self): pass\n".into()),
        ("shop/cart.py", "class Cart(Bag):\n    pass\ndef total(): return 1\n".into()),
        ("a.go", "package a\nfunc (c *Cart) Pay(now bool) {}\n".into()),
        ("a.rs", "pub struct Till;\n".into()),
        ("a.ts", "export {};\n".into()),
        ("A.java", "public class A { @Override public void f() {} }\n".into()),
    ]);
    let (_github, sluice) = scene(base, head).await;
    let reply = ask(&sluice, json!({})).await;
    let expected = "removed A.f, removed Till.open, removed Old, removed total, signature Cart.Pay, signature get, \
        signature Cart, added Bag";
    assert_eq!(interface(&reply).join(", "), expected);
    let get = &reply["api_changes"][5];
    assert_eq!((&get["before"], &get["after"]), (&json!("def get(…, proxies=None, …)"), &json!("def get(…)")));
    assert_eq!(interface(&ask(&sluice, json!({"paths": "*.go"})).await), ["signature Cart.Pay"]);
}

#[tokio::test]
async fn pages_lead_with_the_interface_and_the_changelog_and_hold_each_file_once() {
    let tree = |name: &str, log: &str| {
        let mut tree = files(&[("CHANGELOG.md", log), (".gitattributes", "api/* linguist-generated\n")]);
        tree.extend((0..310).map(|n| (format!("data/{n}.txt"), File::new(name))));
        tree.extend(["api/a.py", "src/a.py"].map(|path| (path.into(), File::new(format!("def {name}(): pass\n")))));
        tree
    };
    let (github, sluice) =
        scene(tree("pay", "# 1\nFirst.\n"), tree("settle", "# 2\nRenamed pay.\n\n# 1\nFirst.\n")).await;
    let link = "https://github.com/acme/shop/compare/v1...v2";
    let text = call(&sluice, "compare", json!({"repo": link, "max_tokens": 600})).await;
    let opening = "## Interface\nremoved pay (src/a.py)\n  - def pay()\nadded settle (src/a.py)\n  + def settle()\n\
        ## Changelog\n> # 2\n> Renamed pay.\n## Commits";
    assert!(text.contains(opening) && tokens::count(&text) <= 600, "{text}");

    let (mut request, mut seen) = (json!({"url": link, "max_tokens": 16_000}), Vec::new());
    loop {
        let page = sluice.post("/v1/compare", request.clone()).await;
        assert!(tokens::count(&page.text) <= 16_000);
        let page = page.ok();
        assert_eq!(page["changelog"].is_string(), seen.is_empty());
        seen.extend(each(&page["file_changes"], "file_path").into_iter().map(String::from));
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        request["cursor"] = cursor.into();
    }
    assert_eq!((seen.len(), &*seen[0], &*seen[312]), (313, "src/a.py", "api/a.py"));

    github.edit(REPO, |repo| repo.push("v2", files(&[("a", "")])));
    Sluice::start(&github, &[]).await.post("/v1/compare", request).await.problem(409, "conflict");
    github.make_private(REPO, &["another"]);
    Sluice::start(&github, &[]).await.post("/v1/compare", json!({"url": link})).await.problem(404, "not_found");
    sluice.post("/v1/compare", json!({"repo": REPO})).await.problem(400, "invalid_request");
}

#[tokio::test]
async fn the_interface_follows_names_that_are_not_plain_definitions() {
    let lazy = |test: &str| format!("def __getattr__(name):\n    if name {test}:\n        return 1\n");
    let alias = |last: &str| format!("export type Mode =\n  | 'a'\n  | '{last}'\nexport const N = 1\n");
    let base = files(&[
        ("shop/old.py", lazy("in ('escape', 'Markup')") + "def tare(): pass\n"),
        ("src/index.ts", "export const pick = make()\n".into()),
        ("src/mode.ts", alias("b")),
        ("src/over.ts", "export function f(a: A) {}\nexport function f(b: B) {}\nexport const M = 1\n".into()),
        ("a.rs", "pub enum Message { Text(String), Ping(u8) }\npub struct Id(u8);\n".into()),
    ]);
    let mut head = files(&[
        ("shop/old.py", lazy("== 'Markup'") + "    if name == \"tare\":\n        return 2\n"),
        ("src/index.ts", "export { pick } from 'picker'\n".into()),
        ("src/mode.ts", alias("c")),
        ("src/over.ts", "export const M = 1\n".into()),
        ("a.rs", "pub enum Message { Text(Bytes), Ping(u8) }\npub struct Id(u16);\n".into()),
        ("vite.config.js", "export const config = 1\n".into()),
    ]);
    let (_github, sluice) = scene(base.clone(), head.clone()).await;
    let reply = ask(&sluice, json!({})).await;
    assert_eq!(interface(&reply).join(", "), "removed escape, removed f, signature Message.Text, signature Mode");
    assert_eq!(reply["outcome"], "ok");

    head.insert("shop/old.py".into(), File::new(lazy("in TABLE")));
    let (_github, sluice) = scene(base, head).await;
    assert_eq!(ask(&sluice, json!({})).await["sections"]["api_changes"]["outcome"], "partial");
}

#[tokio::test]
async fn what_users_can_no_longer_reach_is_removed_whatever_is_named_like_it() {
    let config = |members: &str| format!("class Config:\n    def keep(self): pass\n{members}");
    let client =
        |members: &str| format!("class _Base:\n    def keep(self): pass\n{members}class Client(_Base): pass\n");
    let save = "    def save(self): pass\n";
    // Each file as it was, and as it is.
    let cases: [(&[[&str; 3]], &str); 12] = [
        (
            &[
                ["v1/c/a.go", "package c\nfunc New() {}\n", "package c\n"],
                ["v2/c/b.go", "package c\n", "package c\nfunc New() {}\n"],
            ],
            "removed New",
        ),
        (&[["pk/a.py", "def load(): pass\n", "json.load(1)\n"], ["pk/b.py", "", "def load(): pass\n"]], "removed load"),
        (&[["pk/a.py", "def load(): pass\n", "from .b import load\n"], ["pk/b.py", "", "def load(): pass\n"]], ""),
        (
            &[["pk/a.py", &config(save), &config("")], ["pk/b.py", &config(""), &config(save)]],
            "removed Config.save, added Config.save",
        ),
        (&[["pk/a.py", &client(save), &client("")]], "removed _Base.save"),
        (
            &[[
                "pk/a.py",
                &client(save).replace("(_Base)", "(metaclass=_Base)"),
                "class Client(metaclass=_Base): pass\n",
            ]],
            "",
        ),
        (
            &[
                [
                    "pk/a.py",
                    &config(save),
                    "from .b import Config as Plain\nclass Config(Plain):\n    def keep(self): pass\n",
                ],
                ["pk/b.py", "", &config(save)],
            ],
            "signature Config, added Config, added Config.keep",
        ),
        (
            &[
                ["a/src/x/mod.rs", "pub use h::Host;\n", ""],
                ["a/src/x/h.rs", "pub struct Host;\n", ""],
                ["b/src/x/mod.rs", "", "pub use h::Host;\n"],
                ["b/src/x/h.rs", "", "pub struct Host;\n"],
            ],
            "removed Host, added Host",
        ),
        (&[["src/x/mod.rs", "pub mod a;\npub use b::{A, B};\n", "mod a;\npub use b::A;\n"]], "removed B, removed a.*"),
        (&[["src/e.ts", "export enum E { A, B }\n", "export enum E { A }\n"]], "removed E.B"),
        (&[["lib/a.rb", "class A\n  attr_reader :x, :y\nend\n", "class A\n  attr_reader :x\nend\n"]], "removed A.y"),
        (&[["A.java", "public class A { public int x, y; }\n", "public class A { public int x; }\n"]], "removed A.y"),
    ];
    for (changed, expected) in cases {
        let [base, head] = [1, 2].map(|side| files(&Vec::from_iter(changed.iter().map(|file| (file[0], file[side])))));
        let (_github, sluice) = scene(base, head).await;
        assert_eq!(interface(&ask(&sluice, json!({})).await).join(", "), expected, "{changed:?}");
    }
}

#[tokio::test]
async fn traits_setters_and_fields_types_are_of_the_interface_and_bodies_are_not() {
    let rust = |more: &str| format!("pub struct Cart;\nstruct Till;\ntrait Own {{}}\n{more}\n");
    let dart = |kind: &str, value: &str| format!("class P {{\n  final {kind} width;\n  P(a) : width = {value};\n}}\n");
    let ruby = |members: &str| format!("class A\n  {members}\nend\n");
    for (path, before, after, expected) in [
        ("a.rs", rust("impl fmt::Display for Cart {}"), rust(""), "removed Cart.Display"),
        ("a.rs", rust("impl<F: for<'a> Fn() -> u8> From<F> for Cart {}"), rust(""), "removed Cart.From"),
        ("a.rs", rust("impl<T> Pay for Cart {}"), rust("impl<T: Sync> Pay for Cart {}"), "signature Cart.Pay"),
        ("a.rs", rust("impl Own for Cart {}\nimpl Clone for Till {}\nimpl Cart {}"), rust(""), ""),
        (
            "a.rs",
            rust("#[derive(\n  Clone,\n  serde::Serialize,\n)]\n/// #[derive(Eq)] {\npub enum Mode { A }"),
            rust("#[derive(Clone)] pub enum Mode { A }"),
            "removed Mode.Serialize",
        ),
        ("a.rs", rust("#[derive(Clone)]\npub struct Id;\nimpl Copy for Id {}"), rust(""), "removed Id"),
        (
            "a.rb",
            ruby("attr_accessor :x,\n    :y"),
            ruby("attr_reader :x\n  attr_writer :y"),
            "removed A.x=, removed A.y",
        ),
        (
            "a.swift",
            "public enum M { case a, b(Int) }\nextension M: Equatable {}\nenum N {}\nextension N: Hashable {}\n".into(),
            "public enum M { case b(Int) }\n".into(),
            "removed M.a, removed M.Equatable",
        ),
        ("a.dart", dart("int", "a"), dart("double", "a + 1"), "signature P.width"),
        ("a.rb", ruby("def x\n  end\n  def x=(new)\n  end"), ruby("attr_accessor :x"), ""),
    ] {
        let (_github, sluice) = scene(files(&[(path, &before)]), files(&[(path, &after)])).await;
        assert_eq!(interface(&ask(&sluice, json!({})).await).join(", "), expected, "{before}");
    }
    let (_github, sluice) =
        scene(files(&[("A.vue", "<script>defineProps(['a'])</script>")]), files(&[("A.vue", "")])).await;
    assert_eq!(ask(&sluice, json!({})).await["sections"]["api_changes"]["outcome"], "partial");
}

#[tokio::test]
async fn each_language_has_its_own_ways_to_break_its_users() {
    // `«old¦new»` is what differs.
    for (path, text, expected) in [
        ("a.proto", "message M {\n  string id = «1¦5»;\n}\n", "signature M.id"),
        (
            "a.tf",
            "variable \"a\" {\n  type = list(\n  «string¦number»\n  )\n  description = \"x\"\n}\n",
            "signature var.a",
        ),
        ("a.tf", "variable \"a\" {\n«  default = 1\n¦»}\nvariable \"b\" {\n  default = «1¦2»\n}\n", "signature var.a"),
        ("A.cs", "public class A {\n  public int N { get; «¦private »set; }\n}\n", "removed A.N.set"),
        (
            "A.cs",
            "public class A {\n«  public event H E;\n  public int this[int i] => 1;\n¦»}\n",
            "removed A.E, removed A.this",
        ),
        (
            "A.cs",
            "public class A {\n  public int N => «1¦2»;\n  public A() : base(«1¦2») {}\n  public int M { get; } = «1¦2»;\n}\n",
            "",
        ),
        ("a.php", "<?php\nclass A {\n  public «int¦string» $a;\n  private int $«b¦c»;\n}\n", "signature A.a"),
        ("a.ts", "export interface I {\n  mode:\n    | 'a'\n«    | 'b'\n¦»}\n", "signature I.mode"),
        (
            "a.go",
            "package a\ntype I interface {\n«\tio.Closer\n¦»}\ntype S struct {\n«\t*Base\n¦»}\n",
            "removed I.Closer, removed S.Base",
        ),
        ("A.cs", "public class A {\n  public int N { get;\n «¦// Why.\n [Old] »set; }\n}\n", ""),
        ("a.rs", "«¦#[derive(Default)]\n»pub struct A;\n«impl Default for A {}¦»\nimpl «fmt::¦»Display for A {}\n", ""),
        ("a.rs", "#[derive(\n  Clone,«¦ // why»\n  Debug,\n)]\npub struct A;\n", ""),
        ("a.rs", "pub struct E;\nimpl Error for E {}\nimpl TryFrom<u8> for E {\n«¦  type Error = E;\n»}\n", ""),
        ("a.swift", "public enum M«¦: Equatable» { case a }\n«extension M: Equatable {}¦»\n", "signature M"),
        ("a.rb", "«begin\n  Jar = CGI::Jar\nrescue\n¦»class Jar\nend\n«end\n¦»", ""),
        ("a.h", "class A {\npublic: // API\n«  void f();\n¦»private: // state\n  «int¦long» n;\n};\n", "removed A.f"),
    ] {
        let side =
            |kept: &str| files(&[(path, regex::regex!("(?s)«(.*?)¦(.*?)»").replace_all(text, kept).into_owned())]);
        let (_github, sluice) = scene(side("$1"), side("$2")).await;
        assert_eq!(interface(&ask(&sluice, json!({})).await).join(", "), expected, "{text}");
    }
}

#[tokio::test]
async fn a_module_that_is_no_longer_passed_on_whole_is_removed() {
    let tree =
        |index| files(&[("shop/__init__.py", index), ("shop/_api.py", "def get(): pass\n"), ("shop/_cart.py", CART)]);
    let (_github, sluice) =
        scene(tree("from ._api import *\nfrom ._cart import *\n"), tree("from ._api import *\n")).await;
    assert_eq!(interface(&ask(&sluice, json!({})).await), ["removed _cart.*"]);
}

#[tokio::test]
async fn no_file_comes_while_some_of_the_interface_waits() {
    let long = |n| format!("def f{n}({}): pass\n", "first_name, second_name, ".repeat(6));
    let head = files(&[("a.py", "#\n".to_owned()), ("b.py", (0..40).map(long).collect())]);
    let (_github, sluice) = scene(files(&[("a.py", "")]), head).await;
    for max_tokens in (600..660).step_by(10) {
        let text = call(&sluice, "compare", json!({"repo": REPO, "base": "v1..v2", "max_tokens": max_tokens})).await;
        assert!(text.contains("of api_changes on later pages") && !text.contains("## a.py"), "{text}");
    }
}

#[tokio::test]
async fn a_commit_alone_is_compared_with_its_parent() {
    let (github, sluice) = scene(files(&[("a.py", "")]), files(&[("a.py", "def pay(): pass\n")])).await;
    let [base, head] = ["v1", "v2"].map(|tag| github.edit(REPO, |repo| repo.refs[tag].clone()));
    github.edit(REPO, |repo| repo.refs.insert(format!("{head}^"), base.clone()));
    let link = format!("https://github.com/acme/shop/commit/{head}");
    for request in [json!({"repo": REPO, "head": head}), json!({"url": link})] {
        let reply = sluice.post("/v1/compare", request).await.ok();
        assert_eq!((&reply["base"], interface(&reply).join("")), (&json!(base), "added pay".into()));
    }
    sluice.post("/v1/compare", json!({"repo": REPO, "head": "v2"})).await.problem(400, "invalid_request");
}
