//! `/v1/symbol` and `/v1/outline`, and what else reads the stored structure of files.

use serde_json::{Value, json};
use sluice::internal::tokens;

use crate::fake::github::FakeGitHub;
use crate::harness::{Sluice, each};

const CART: &str = "class Cart:\n    def pay(self, card):\n        \"\"\"Calls pay.\"\"\"\n        return card\n\n\
    def unused():\n    pass\n";
const TILL: &str = "import stripe\nfrom shop.cart import Cart\n\nclass Till:\n    def close(self, cart: Cart):\n        \
    stripe.pay()\n        cart.pay(1)  # pay\n";

async fn serving(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> (FakeGitHub, Sluice) {
    let github = FakeGitHub::start().await;
    github.push("acme/shop", &Vec::from_iter(files.iter().map(|(path, text)| (path.as_ref(), text.as_ref()))));
    let sluice = Sluice::start(&github, &[]).await;
    (github, sluice)
}

async fn symbol(sluice: &Sluice, name: &str) -> Value {
    sluice.post("/v1/symbol", json!({"repo": "acme/shop", "name": name})).await.ok()
}

fn names(outline: &Value) -> Vec<&str> {
    outline["files"].as_array().unwrap().iter().flat_map(|file| each(&file["symbols"], "name")).collect()
}

#[tokio::test]
async fn a_definition_that_is_not_listed_is_pointed_to() {
    let files = [("cart.py", CART), ("till.py", TILL), ("price-tag.vue", "<b/>"), ("Page.vue", "<PriceTag/>")];
    let (_github, sluice) = serving(&files).await;
    let elsewhere = json!({"repo": "acme/shop", "name": "Cart.pay", "paths": "till.py"});
    assert_eq!(sluice.post("/v1/symbol", elsewhere).await.ok()["detail"], "`Cart.pay` is defined outside `paths`");
    assert!(symbol(&sluice, "PriceTag").await["detail"].as_str().unwrap().ends_with("the component price-tag.vue"));
}

#[tokio::test]
async fn a_symbol_has_its_definition_and_its_users() {
    let (_github, sluice) = serving(&[("shop/cart.py", CART), ("shop/till.py", TILL), ("README.md", "pay")]).await;
    let reply = symbol(&sluice, "Cart.pay").await;
    let (definition, reference) = (&reply["definitions"][0], &reply["references"][0]);
    assert_eq!(json!([reply["outcome"], reply["total"], reply["unrelated"]]), json!(["ok", 1, 1]));
    assert_eq!(
        json!(["path", "start_line", "end_line", "kind", "signature"].map(|field| &definition[field])),
        json!(["shop/cart.py", 2, 4, "method", "def pay(self, card)"])
    );
    assert!(definition["context"].as_str().unwrap().ends_with("return card"));
    assert_eq!(
        json!([reference["line"], reference["within"], reference["confidence"]]),
        json!([7, "Till.close", "high"])
    );
    assert!(reference["url"].as_str().unwrap().contains("shop/till.py#L7"));

    let other = symbol(&sluice, "Till.Pay").await;
    assert_eq!(other["outcome"], "no_hit");
    assert!(other["detail"].as_str().unwrap().ends_with("there is `Cart.pay`"));
    let grep = sluice.post("/v1/grep", json!({"repo": "acme/shop", "pattern": "stripe"})).await.ok();
    assert_eq!(json!([grep["matches"][0]["within"], grep["matches"][1]["within"]]), json!([null, "Till.close"]));
}

#[tokio::test]
async fn pages_hold_every_reference_once_and_stay_on_their_commit() {
    let users = format!("from cart import pay\n{}", "pay()\n".repeat(6));
    let (github, sluice) = serving(&[("cart.py", "def pay():\n    pass\n"), ("use.py", &users)]).await;
    let (mut lines, mut cursor) = (Vec::new(), Value::Null);
    for _ in 0..3 {
        let request = json!({"repo": "acme/shop", "name": "pay", "limit": 3, "cursor": cursor});
        let page = sluice.post("/v1/symbol", request).await.ok();
        lines.extend(page["references"].as_array().unwrap().iter().map(|it| it["line"].as_u64().unwrap()));
        cursor = page["next_cursor"].clone();
        github.push("acme/shop", &[("cart.py", "")]);
    }
    assert_eq!((lines, cursor), (vec![2, 3, 4, 5, 6, 7, 1], Value::Null));
}

#[tokio::test]
async fn a_language_with_no_grammar_goes_by_words_and_says_so() {
    let (_github, sluice) =
        serving(&[("a.lua", "function Cart.pay(a)\nend\n-- pay\nCart.pay(1)\n"), ("b.odin", "pay :: proc")]).await;
    let reply = symbol(&sluice, "pay").await;
    assert_eq!(json!([reply["outcome"], reply["reason"], reply["total"]]), json!(["partial", "no_grammar", 1]));
    assert_eq!(reply["definitions"][0]["parent"], "Cart");
    let outline = sluice.post("/v1/outline", json!({"repo": "acme/shop"})).await.ok();
    assert_eq!((&outline["reason"], names(&outline)), (&json!("no_grammar"), vec!["pay"]));
    let unknown = sluice.post("/v1/outline", json!({"repo": "acme/shop", "path": "b.odin"})).await.ok();
    assert_eq!((&unknown["reason"], names(&unknown)), (&json!("no_grammar"), vec![]));
}

#[tokio::test]
async fn a_definition_that_a_syntax_error_hides_is_recovered_and_the_reply_says_so() {
    let broken = "function open() {\n  if (ready) {\n}\n\nexport const lost = make(1)\n";
    let (_github, sluice) = serving(&[("a.ts", broken), ("b.ts", "export function whole() {}\n")]).await;
    let reply = symbol(&sluice, "lost").await;
    assert_eq!(json!([reply["reason"], reply["definitions"][0]["start_line"]]), json!(["incomplete", 5]));
    assert_eq!(symbol(&sluice, "whole").await["outcome"], "ok");
    let outline = sluice.post("/v1/outline", json!({"repo": "acme/shop", "path": "a.ts"})).await.ok();
    assert!(outline["reason"] == "incomplete" && names(&outline).contains(&"lost"), "{outline}");
}

#[tokio::test]
async fn a_name_that_is_passed_on_under_another_says_which() {
    let index = "export { pay as settle } from './cart'\n";
    let (_github, sluice) = serving(&[("cart.ts", "export function pay() {}\n"), ("index.ts", index)]).await;
    let reply = symbol(&sluice, "pay").await;
    assert!(reply["reason"] == "incomplete" && reply["detail"].as_str().unwrap().contains("`settle`"), "{reply}");
}

#[tokio::test]
async fn an_outline_that_cannot_hold_everything_keeps_what_is_used_most() {
    let filler = |prefix: &str| (0..60).map(|n| format!("def {prefix}_{n}(a, b):\n    pass\n")).collect::<String>();
    let files = [("a_test.py", filler("test")), ("b.py", filler("spare")), ("shop/cart.py", CART.into())];
    let (_github, sluice) = serving(&[&files[..], &[("shop/till.py", TILL.into())]].concat()).await;
    let ask = async |more: Value| {
        let request = json!({"repo": "acme/shop", "path": more["path"], "max_tokens": more["max_tokens"]});
        sluice.post("/v1/outline", request).await
    };
    let whole = ask(json!({"path": "./shop/"})).await.ok();
    assert_eq!((&whole["outcome"], names(&whole)), (&json!("ok"), vec!["Cart", "pay", "unused", "Till", "close"]));
    for max_tokens in [400, 2000] {
        let reply = ask(json!({"max_tokens": max_tokens})).await;
        assert!((max_tokens / 2..=max_tokens).contains(&tokens::count(&reply.text)), "{}", reply.text);
        let (cut, kept) = (&reply.body, names(&reply.body));
        assert_eq!(json!([cut["reason"], cut["omitted"]]), json!(["max_tokens", 125 - kept.len()]));
        assert!(kept.contains(&"Cart") && kept.contains(&"pay") && !kept.contains(&"test_0"), "{kept:?}");
    }
    ask(json!({"path": "sho"})).await.problem(404, "not_found");
}

#[tokio::test]
async fn a_definition_comes_before_its_uses_in_any_language() {
    let cases = [
        ("gift_cards", "sql", "CREATE TABLE shop.gift_cards (\n  id int\n);", "SELECT gift_cards.id FROM gift_cards;"),
        ("netWeight", "dart", "int netWeight() {\n  return 1;\n}", "var a = netWeight() + netWeight();"),
        ("sumFares", "kt", "fun List<Ticket>.sumFares() = 1", "val a = b.sumFares() + c.sumFares()"),
        ("retry_upload", "sh", "retry_upload() {\n  :\n}", "retry_upload a\nretry_upload b"),
        ("rinse_pot", "lua", "local function rinse_pot(a)\nend", "rinse_pot(1)\nrinse_pot(2)"),
    ];
    let mut files = Vec::new();
    for (_, ending, definition, usage) in cases {
        files.push((format!("z.{ending}"), format!("{definition}\n")));
        files.extend((0..4).map(|n| (format!("a{n}.{ending}"), format!("{usage}\n{}", "\n".repeat(n)))));
    }
    let (_github, sluice) = serving(&files).await;
    for (name, ending, ..) in cases {
        let reply =
            sluice.post("/v1/retrieve", json!({"query": name, "repos": ["acme/shop"], "sources": ["code"]})).await;
        assert_eq!(reply.ok()["contexts"][0]["path"], format!("z.{ending}"));
    }
}

#[tokio::test]
async fn an_inherited_member_is_found_through_its_heir() {
    let heirs = "class Sack(Bag):\n    pass\nclass Big(Sack):\n    pass\nclass Rack(list[Bag]):\n    pass\n";
    let go = "package a\ntype Group struct{}\nfunc (g *Group) Mount() {}\ntype Engine struct {\n\tGroup\n}\n\
        func f() {\n\te := New()\n\te.Mount()\n}\n";
    let java =
        "class Base { void ring() {} }\nclass Bell\n    extends Base {}\nclass U { void f(Bell b) { b.ring(); } }\n";
    let bag = "class Bag:\n    def weigh(self):\n        pass\n\ndef f(it):\n    it.weigh()\n";
    let (_github, sluice) = serving(&[("bag.py", bag), ("heirs.py", heirs), ("a.go", go), ("A.java", java)]).await;
    for (name, base) in [("Big.weigh", "Bag"), ("Engine.Mount", "Group"), ("Bell.ring", "Base")] {
        let reply = symbol(&sluice, name).await;
        assert_eq!((each(&reply["definitions"], "parent"), &reply["total"]), (vec![base], &json!(1)), "{reply}");
    }
    // A value of no known type is not plainly another's.
    let reply = symbol(&sluice, "Rack.weigh").await;
    assert_eq!((&reply["total_definitions"], each(&reply["references"], "confidence")), (&json!(0), vec!["low"]));
}
