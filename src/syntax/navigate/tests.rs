use super::*;
use crate::syntax::Structure;

/// Looks for `name`. Lines that end in `YES` must be its references, and those that end in `NO` must not.
fn check(name: &str, files: &[(&str, &str)]) {
    let packed = Vec::from_iter(files.iter().map(|(path, text)| Structure::of(path, text, true).pack()));
    let files = Vec::from_iter(files.iter().enumerate().map(|(number, &(path, text))| File {
        number,
        repo: "acme/shop",
        path,
        text,
        packed: &packed[number],
        role: Role::of(path, text),
        is_redacted: false,
    }));
    let places = find(&Symbol::parse("it", name).unwrap(), &files, &Filter::default(), &|| false).unwrap();
    let line = |place: &Place| files[place.file as usize].line_at(place.byte as usize).1.to_string();
    let mut found = Vec::from_iter(places.references.iter().map(|(place, _)| line(place)));
    let lines = files.iter().flat_map(|file| file.text.lines().map(str::trim));
    let mut expected = Vec::from_iter(lines.filter(|line| line.ends_with("YES")));
    found.sort();
    expected.sort();
    assert!(!places.definitions.is_empty() && !expected.is_empty(), "{name}");
    assert_eq!(found, expected, "{name}");
}

#[test]
fn a_variable_hides_a_name_only_in_its_own_block() {
    let user = "import {price} from './a' // YES\nfunction f(x) {\n  if (x) {\n    const price = '}' // NO\n\
        use(price) // NO\n  }\n  price(x) // YES\n  if (x) {\n    var price = 1 // NO\n  }\n  use(price) // NO\n}\n";
    check("price", &[("a.js", "export function price() {}"), ("b.js", user)]);

    let code = "fn config() {}\nfn f() {\n  { let config = 2; } // NO\n  config(); // YES\n}\n";
    check("config", &[("src/lib.rs", code)]);

    let code = "def render(x): pass\ndef f(xs):\n    a = [1 for render in xs] # NO\n    render(a) # YES\n    \
        for render in xs: # NO\n        pass\n    render(a) # NO\n";
    check("render", &[("a.py", code)]);
}

#[test]
fn a_value_that_may_be_of_several_types_uses_the_members_of_each() {
    let code = "class Card:\n    def charge(self): pass\nclass Cash:\n    def charge(self): pass\n\
        def e(o: Cash | Card):\n    o.charge() # YES\ndef f(o: Cash | None):\n    o.charge() # NO\n\
        def g(x):\n    if x:\n        p = Card()\n    else:\n        p = Cash()\n    p.charge() # YES\n";
    check("Card.charge", &[("a.py", code)]);

    let code = "package a\ntype Cart struct{}\nfunc (c *Cart) Close() {}\ntype Till struct{}\nfunc (t *Till) Close() {}\n\
        func f() {\n\tc := NewCart()\n\tlater(c.Close) // YES\n\tlog(reply.Close) // NO\n}\n";
    check("Cart.Close", &[("a.go", code)]);
}

#[test]
fn a_call_counts_in_every_form_and_a_field_has_its_own_types_type() {
    let types = "class Lock { func put(_ f: () -> Void) {} }\nclass Box { func put(_ d: Data) {} }\n";
    check("Lock.put", &[("a.swift", types), ("b.swift", "func a() {\n  state.put { 1 } // YES\n}\n")]);
    let user = "struct Done {\n  let item: Box\n  func f() { item.put(d) } // NO\n}\n\
        struct Token {\n  weak var item: Lock?\n  func f() { item?.put(g) } // YES\n}\n";
    check("Lock.put", &[("a.swift", types), ("b.swift", user)]);
    let types = "export class Lock { put<T>() {} }\nexport class Box { put() {} }\n";
    check("Lock.put", &[("a.ts", types), ("b.ts", "make().put<Item[]>() // YES\n")]);
}

#[test]
fn an_anonymous_classs_override_does_not_hide_what_is_inherited() {
    let code = "trait Sink { def fill(a: Int): Unit }\nabstract class Cell extends Sink\nobject Cell {\n  \
        def wrap(c: Cell): Cell = new Cell {\n    def fill(a: Int): Unit = ()\n  }\n}\n";
    check("Cell.fill", &[("Cell.scala", code), ("Use.scala", "def go(c: Cell) = c.fill(1) // YES\n")]);
}

#[test]
fn a_name_is_reached_in_each_languages_own_ways() {
    let store = "package store\nfunc New() *Db {}\nfunc (d *Db) List() {}\nfunc (c *Cache) List() {}\n";
    let main = "package main\nimport \"example.com/shop/store\"\nfunc f() {\n\tstore := store.New() // A\n\
        \tstore.List() // B\n\tserve(store.List) // B\n}\n";
    for (name, mark) in [("New", "// A"), ("Db.List", "// B")] {
        check(name, &[("backend/store/s.go", store), ("backend/main.go", &main.replace(mark, "// YES"))]);
    }
    let types =
        "class Cart { public int Count { get; set; } }\nstatic class Ext { static int Weigh(this Cart c) {} }\n";
    check("Cart.Count", &[("A.cs", types), ("B.cs", "class B {\n  Cart F() => new Cart { Count = 1 }; // YES\n}\n")]);
    check("Ext.Weigh", &[("A.cs", types), ("B.cs", "class B {\n  int F(Cart c) => c.Weigh(); // YES\n}\n")]);
    let user = "class B {\n  void f() {\n    Unit.GRAM.convert(); // YES\n    Size.BIG.convert(); // NO\n  }\n}\n";
    check("Unit.convert", &[("Unit.java", "enum Unit { GRAM; void convert() {} }"), ("B.java", user)]);
    let user = "<?php\nuse function Store\\helper; // YES\nhelper(); // YES\n";
    check("helper", &[("helpers.php", "<?php\nnamespace Store;\nfunction helper() {}\n"), ("b.php", user)]);
    let user = "defmodule U do\n  alias Shop.Cart, as: C\n  def f, do: C.total() # YES\nend\n";
    check("Cart.total", &[("cart.ex", "defmodule Shop.Cart do\n  def total, do: 1\nend\n"), ("u.ex", user)]);
}

#[test]
fn a_constructors_parameter_may_be_a_field() {
    for (ending, declared, used) in [
        ("java", "record Line(int qty) {}", "class B { int f(Line l) { return l.qty(); } }"),
        ("cs", "record Line(int qty);", "class B { int F(Line l) => l.qty; }"),
        ("ts", "export class Line {\n  constructor(\n    public qty: number) {}\n}", "new Line(1).qty"),
        ("php", "<?php class Line { function __construct(public int $qty) {} }", "<?php $line->qty;"),
        ("php", "<?php class Line { public int $qty; }", "<?php $line->qty;"),
    ] {
        check("Line.qty", &[(&format!("a.{ending}"), declared), (&format!("b.{ending}"), &format!("{used} // YES\n"))]);
    }
    check("useGet", &[("api.ts", "export const { useGet } = api\n"), ("b.ts", "useGet() // YES\n")]);
}

#[test]
fn members_are_found_however_briefly_they_are_declared() {
    check("Color.Red", &[("a.ts", "enum Color { Red, Blue = 2 }\nf(Color.Red) // YES\n")]);
    check("T.B", &[("a.go", "package a\ntype T struct { A, B int }\nfunc f(t T) {\n\tg(t.B) // YES\n}\n")]);
    let ruby = "class Reply\n  attr_accessor :body, :status\n  def kind=(k)\n  end\nend\n";
    check("Reply#status", &[("a.rb", ruby), ("b.rb", "Reply.new.status # YES\n")]);
    check("Reply#kind=", &[("a.rb", ruby), ("b.rb", "Reply.new.kind = 1 # YES\n")]);
    check("Page::$title", &[("a.php", "<?php\nclass Page { static $title; }\necho Page::$title; // YES\n")]);
    let rust =
        "const MOST: u8 = 1;\nfn f() {\n  println!(\"{MOST:3}\"); // YES\n  println!(\"{{MOST}} MOST\"); // NO\n}\n";
    check("MOST", &[("src/lib.rs", rust)]);
}

#[test]
fn a_name_of_another_package_or_owner_is_no_reference() {
    let context = "package shop\ntype Context struct{}\nfunc (c *Context) Copy() {}\n\
        type Page struct{}\nfunc (p Page) Copy() {}\n";
    let user = "package shop\nimport (\n\"bytes\"\n\"io\"\n)\nfunc f(c *Context, p Page, b *bytes.Buffer) {\n\
        c.Copy() // YES\nio.Copy(a, b) // NO\np.Copy() // NO\nb.Copy() // NO\nf(\"c.Copy()\") // NO\n}\n";
    check("Context.Copy", &[("context.go", context), ("use.go", user)]);

    let user = "import shutil\nfrom shop import files\nfrom shop.files import copy # YES\n\
        def f(a):\n    copy(a) # YES\n    files.copy(a) # YES\n    shutil.copy(a) # NO\n    a.copy() # NO\n\
        def g(copy): # NO\n    return h(copy) # NO\n";
    let other = "from copy import copy # NO\ncopy(1) # NO\n";
    check("copy", &[("shop/files.py", "def copy(a):\n    pass\n"), ("app/a.py", user), ("app/b.py", other)]);

    let module = "class Shop:\n    def open(self):\n        pass\ndef open():\n    pass\n";
    let user = "import shop\ndef f(my_shop):\n    my_shop.open() # YES\n    shop.open() # NO\n";
    check("Shop.open", &[("shop.py", module), ("a.py", user)]);

    let base = "class Cart {\n  static int max(int a) { return a; }\n}\nclass Big extends Cart {}\n";
    let user = "class Use {\n  void f(Cart c, Other o) {\n    c.max(1); // YES\n    Big.max(1); // YES\n\
        Math.max(1, 2); // NO\n    o.max(1); // NO\n  }\n}\n";
    check("Cart.max", &[("Cart.java", base), ("Use.java", user)]);

    let user = "use std::io;\nfn f(c: &Cart) {\n  c.copy(); // YES\n  io::copy(); // NO\n  let copy = 1; // NO\n}\n";
    check("Cart::copy", &[("src/cart.rs", "impl Cart { fn copy(&self) {} }"), ("src/a.rs", user)]);

    let user = "void f(Cart* c) {\n  c->copy(); // YES\n  std::copy(a, b); // NO\n}\n";
    check("Cart::copy", &[("cart.cc", "void Cart::copy() {}"), ("a.cc", user)]);

    let user = "import path from 'path'\nimport * as t from './text'\nt.join(a) // YES\npath.join(a) // NO\n";
    check("join", &[("text.ts", "export function join() {}"), ("a.ts", user)]);
}

#[test]
fn a_name_is_followed_through_the_import_that_renames_it() {
    let user = "from cart import pay as settle # YES\nfrom .bank import wire as pay # NO\nsettle() # YES\npay() # NO\n\
        till.settle() # NO\ndef f(settle): # NO\n    settle() # NO\n";
    check("pay", &[("cart.py", "def pay():\n    pass\n"), ("a.py", user)]);
    let module = "import { pay as settle } from './cart' // YES\nsettle(1) // YES\n";
    let script = "const { pay: settle } = require('./cart') // YES\nsettle(2) // YES\n";
    check("pay", &[("cart.ts", "export function pay() {}"), ("a.ts", module), ("b.js", script)]);
    let user = "use super::cart::pay as settle; // YES\nfn f() {\n  settle(); // YES\n}\n";
    check("pay", &[("src/cart.rs", "pub fn pay() {}"), ("src/a.rs", user)]);
    let user = "using Basket = Shop.Cart; // YES\nclass U {\n  Basket b; // YES\n}\n";
    check("Cart", &[("Cart.cs", "namespace Shop { class Cart {} }"), ("U.cs", user)]);

    let user = "from cart import Cart as Basket\ndef f(b: Basket):\n    b.pay() # YES\n    Basket.pay(b) # YES\n";
    check("Cart.pay", &[("cart.py", "class Cart:\n    def pay(self):\n        pass\n"), ("a.py", user)]);
}

#[test]
fn a_member_is_reached_only_through_what_can_have_it() {
    let cart = "class Cart(Bag):\n    def pop(self):\n        super().pop() # NO\nclass Bag:\n    def pop(self):\n        pass\n";
    let user = "import queue\nfrom cart import Cart\nclass Big(Cart):\n    def f(self, a: Any, **options):\n        \
        super().pop(1) # YES\n        a.pop() # YES\n        options.pop() # NO\n        ''.pop() # NO\n\
        class Line(queue.Queue):\n    def f(self):\n        self.pop() # NO\n        super().pop() # NO\n";
    check("Cart.pop", &[("cart.py", cart), ("a.py", user)]);

    let stub = "def test():\n    class Stub:\n        def pop(self):\n            pass\n    Stub().pop() # YES\n";
    check("Stub.pop", &[("cart.py", cart), ("test_a.py", stub), ("b.py", "thing.pop() # NO\n")]);
    let users = [("a.py", "open(1) # NO\n"), ("b.py", "from anywhere import *\nopen(2) # YES\n")];
    check("open", &[&users[..], &[("files.py", "def open(a):\n    pass\n")]].concat());
}

#[test]
fn references_cross_the_languages_that_share_names() {
    let vue = "<template>\n{{ showPrice(1) }} YES\nshowPrice NO\n</template>\n";
    let svelte = "<script>\nimport { showPrice } from '$lib/price' // YES\n</script>\n";
    let files = [("price.ts", "export function showPrice() {}"), ("A.vue", vue), ("B.svelte", svelte)];
    check("showPrice", &[&files[..], &[("a.py", "showPrice() # NO")]].concat());
    let (tax, groovy) = ("class Tax { static int vatOf() {} }", "// Tax.vatOf() NO\nTax.vatOf() // YES");
    check("vatOf", &[("Tax.java", tax), ("a.kt", "val a = Tax.vatOf() // YES\n"), ("b.groovy", groovy)]);
}

#[test]
fn each_language_has_its_own_idea_of_a_name() {
    check("gift_cards", &[("a.sql", "create table shop.gift_cards (a int);\nSELECT a FROM GIFT_CARDS; -- YES\n")]);
    check("up", &[("a.sh", "up() { :; }\nup now # YES\nset-up # NO\n")]);
    check("Cart#paid?", &[("a.rb", "class Cart\n  def paid?; end\nend\ncart.paid? # YES\ncart.paid # NO\n")]);
    let user = "defmodule U do\n  def f do\n    Shop.Cart.get(1) # YES\n    Map.get(1) # NO\n  end\nend\n";
    check("Shop.Cart.get/1", &[("cart.ex", "defmodule Shop.Cart do\n  def get(a), do: a\nend\n"), ("u.ex", user)]);
    let blocks = "resource \"vpc\" \"main\" {}\nlocals {\n  a = vpc.main.id # YES\n  b = net.main.id # NO\n}\n";
    check("vpc.main", &[("a.tf", blocks)]);
}

#[test]
fn a_line_with_too_many_uses_to_judge_is_not_called_unrelated() {
    let others = "io.Copy(); ".repeat(MAX_USES_IN_LINE);
    let code =
        format!("package a\nimport \"io\"\nfunc Copy() {{}}\nfunc f() {{\n{others}// NO\n{others}Copy() // YES\n}}\n");
    check("Copy", &[("a.go", &code)]);
}

#[test]
fn a_name_is_read_as_people_paste_it() {
    let forms =
        ["Cart.pay", " `shop::Cart<T>::pay()` ", "Cart#pay", "(*Cart).pay", "Cart->pay($a, 1)", "Shop\\Cart::pay"];
    for typed in forms.into_iter().chain(["func (c *Cart) pay(", "Cart.pay/2", "Cart.pay(...)"]) {
        assert_eq!(Symbol::parse("it", typed).unwrap().to_string(), "Cart.pay", "{typed}");
    }
    assert_eq!(Symbol::parse("it", "Cart.#pay").unwrap().name, "#pay");
    assert!(["", " ", "::", "how to pay"].iter().all(|typed| Symbol::parse("it", typed).is_err()));
}
