use super::*;

/// Each definition as `Kind name comment_line/start_line-end_line`, after one `>` for each that encloses it.
fn outline(path: &str, text: &str) -> String {
    let line = |it: Definition| {
        let nesting = ">".repeat(it.depth as usize);
        format!("{nesting}{:?} {} {}/{}-{}", it.kind, it.name, it.comment_line, it.start_line, it.end_line)
    };
    definitions(path, text).into_iter().map(line).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_language_gives_its_definitions() {
    for (path, text, expected) in [
        (
            "a.rs",
            "/// Doc\n#[derive(Debug)]\nstruct A;\nimpl<T> Tr for B<T> {\n    fn go() {}\n}\n",
            "Type A 1/3-3, Implementation B 4/4-6, >Method go 5/5-5",
        ),
        (
            "a.py",
            "MAX = 1\nclass A:\n    x = 1\n    # why\n    @cached\n    def go(self):\n        y = 2\n",
            "Constant MAX 1/1-1, Class A 2/2-7, >Method go 4/5-7",
        ),
        (
            "a.js",
            "const fs = require('fs');\n/**\n Doc\n */\napp.use = function () {\n  const x = 1;\n};\n",
            "Function use 2/5-7",
        ),
        (
            "a.ts",
            "// Doc\nexport const go = () => 1;\ninterface I { run(): void }\n",
            "Function go 1/2-2, Interface I 3/3-3, >Method run 3/3-3",
        ),
        (
            "a.go",
            "package a\n// Doc\ntype T struct{}\nfunc (t *T) Go() {}\nconst (\n\tA = 1\n)\n",
            "Type T 2/3-3, Method Go 4/4-4, Constant A 6/6-6",
        ),
        ("A.java", "class A {\n  /** Doc */\n  @Override\n  void go() {}\n}\n", "Class A 1/1-5, >Method go 2/3-4"),
        (
            "a.c",
            "#include <a.h>\nstatic char *go(struct s *p) {\n}\n#define N 1\ntypedef int (*cb)(void);\n",
            "Function go 2/2-3, Macro N 4/4-4, Type cb 5/5-5",
        ),
        ("a.cc", "namespace n {\ntemplate <class T>\nT& A::go() {}\n}\n", "Module n 1/1-4, >Function go 2/2-3"),
        ("A.cs", "class A {\n  /// Doc\n  public int Go() => 1;\n}\n", "Class A 1/1-4, >Method Go 2/3-3"),
        (
            "a.rb",
            "class M::A\n  N = 1\n  def self.go?\n  end\nend\n",
            "Class A 1/1-5, >Constant N 2/2-2, >Method go? 3/3-4",
        ),
        ("a.php", "<?php\ntrait T {\n  function go() {}\n}\n", "Interface T 2/2-4, >Method go 3/3-3"),
        (
            "a.kt",
            "class A { val x = 1 }\n/** Doc */\nfun List<A>.go() = 1\ninterface I { fun run() }\n",
            "Class A 1/1-1, Function go 2/3-3, Interface I 4/4-4, >Method run 4/4-4",
        ),
        (
            "a.swift",
            "struct A {\n  init() {}\n}\nextension A {\n  var size: Int { 1 }\n}\n",
            "Type A 1/1-3, >Method init 2/2-2, Implementation A 4/4-6, >Method size 5/5-5",
        ),
        ("a.scala", "object A {\n  val x = 1\n  def go = 1\n}\n", "Class A 1/1-4, >Method go 3/3-3"),
        (
            "a.scala",
            "object A {\n  def one =\n    1\n\n  /** Doc */\n  def two =\n    \"\"\"\n    \"\"\"\n  def go = 3\n}\n",
            "Class A 1/1-10, >Method one 2/2-3, >Method two 5/6-8, >Method go 9/9-9",
        ),
        ("a.swift", "public macro go(_ a: Int) = #externalMacro(module: \"A\", type: \"B\")\n", "Macro go 1/1-1"),
        (
            "a.dart",
            "/// Doc\nint go() {\n}\nclass A {\n  A.of();\n  @override\n  int get size => 1;\n}\n",
            "Function go 1/2-3, Class A 4/4-8, >Method of 5/5-5, >Method size 6/6-7",
        ),
        (
            "a.ex",
            "defmodule M.A do\n  @doc \"\"\"\n  def no\n  \"\"\"\n  def go?(a) when a > 1, do: a\nend\n",
            "Module A 1/1-6, >Function go? 2/5-5",
        ),
        ("a.sh", "N=1\n# Doc\ngo() {\n  x=1\n}\n", "Constant N 1/1-1, Function go 2/3-5"),
        ("bin/deploy", "#!/usr/bin/env bash\nfunction go-on { :; }\n", "Function go-on 2/2-2"),
        (
            "a.sql",
            "-- Doc\nCREATE TABLE s.\"t\" (\n  a int\n);\ncreate function f() as $$\ncreate table no;\n$$;\n\
             CREATE PROC [dbo].[p] AS BEGIN\n  SELECT 'create view no';\nEND\nGO\n",
            "Type t 1/2-4, Function f 5/5-7, Function p 8/8-11",
        ),
        (
            "a.tf",
            "resource \"vpc\" \"main\" {\n  a = 1\n}\nlocals {\n  n = 1\n}\n",
            "Resource main 1/1-3, Constant n 5/5-5",
        ),
        (
            "a.proto",
            "message M {}\nservice S {\n  rpc Go(M) returns (M);\n}\n",
            "Type M 1/1-1, Interface S 2/2-4, >Method Go 3/3-3",
        ),
        (
            "a.vue",
            "<p>é function no() {}</p>\n<script lang=\"ts\">\nfunction go() {}\n</script>\n",
            "Function go 3/3-3",
        ),
        (
            "a.svelte",
            "<!-- <script>let no</script> -->\n<script>\nconst go = () => 1\n</script>\n",
            "Function go 3/3-3",
        ),
        ("a.rs", "cfg_net! {\n    pub fn go() {\n    }\n}\n", "Function go 2/2-3"),
    ] {
        assert_eq!(outline(path, text), expected, "{path}");
    }
}

#[test]
fn what_a_grammar_fails_on_is_recovered_or_marked() {
    for (path, text) in [
        ("a.ts", "function open() {\n  if (a) {\n}\n\nexport const lost = make(1)\n"),
        ("a.c", "int open(void) {\n  if (a) {\n}\n\nint lost(void) {\n}\n"),
        ("a.py", "def open():\n    f(\n\nlost = 1\n"),
        ("a.go", "package a\nfunc open() {\n\tif a {\n}\n\nvar lost = 1\n"),
    ] {
        let structure = Structure::unpack(&Structure::of(path, text, true).pack()).unwrap();
        let line = text.lines().position(|line| line.contains("lost")).unwrap() as u32 + 1;
        let is_found = structure.definitions.iter().any(|it| it.name == "lost");
        assert!(is_found && structure.doubt(line..=line).is_some(), "{path}: {structure:?}");
    }
    let confined = Structure::of("a.js", "function f() {\n  a = = 1;\n}\n", true);
    assert_eq!((confined.definitions.len(), confined.misread), (1, vec![]));
}

#[test]
fn macros_and_conditions_do_not_derail_c() {
    for text in [
        "class SHOP_API Till : public Device { int total() const { return 1; } };",
        "struct ALIGNED(16) SHOP_API Till final { SHOP_INLINE int total() { return 1; } };",
        "SHOP_BEGIN\nclass Till {\n  Q_OBJECT\npublic slots:\n  int WINAPI total() const NOTHROW LOCKS(mu) { }\n};",
        "class Till {\n  SHOP_API(int) total() {\n#if A\n    if (a) {\n#else\n    if (b) {\n#endif\n    }\n  }\n};",
    ] {
        let structure = Structure::of("a.h", &format!("{text}\nint last() {{}}\n"), true);
        let names = Vec::from_iter(structure.definitions.iter().map(|it| structure.full_name(it)));
        assert_eq!(names, ["Till", "Till.total", "last"], "{text}");
    }
}

#[test]
fn comments_and_strings_hold_no_references_but_the_code_inside_strings_does() {
    for (path, text) in [
        ("a.py", "def f():\n    'no'\n    g(f'no {yes}')  # no\n"),
        ("a.ts", "/* no */ f(`no ${yes('no')}`, /no/)"),
        ("a.rs", "/// no\nfn f() { g!(r#\"no\"#, yes /* no */); }"),
        ("a.go", "package a\nvar a = f(`no`, yes) // no"),
        ("a.rb", "f(%w[no], <<~A)\n  no #{yes}\nA\n"),
        ("a.php", "no <?php f(\"no {$a->yes()}\"); # no"),
        ("a.kt", "val a = f(\"no ${yes()}\") // no\n"),
        ("a.swift", "let a = f(\"no \\(yes)\") // no\n"),
        ("a.scala", "val a = f(s\"no $yes\") // no\n"),
        ("a.dart", "/// no\nvar a = f('no $yes');"),
        ("a.ex", "f(~s(no), \"no #{yes}\") # no\n"),
        ("a.sh", "f 'no' \"no $(yes)\" # no\n"),
        ("a.sql", "select 'no''no', yes /* no */ -- no"),
        ("a.tf", "a = \"no ${yes}\" # no\n"),
        ("a.vue", "<p class=\"no\" :a=\"yes\">no</p><style>p { no: 1 }</style><script>// no</script>"),
        ("a.svelte", "<p>no {yes}</p><!-- {no} -->"),
    ] {
        let structure = Structure::unpack(&Structure::of(path, text, true).pack()).unwrap();
        let names = structure.uses(text, 0..text.len()).map(|it| it.name).filter(|name| matches!(*name, "yes" | "no"));
        assert_eq!(Vec::from_iter(names), ["yes"], "{path}");
    }
}

#[test]
fn imports_know_what_the_file_calls_them() {
    for (path, text, expected) in [
        ("a.py", "from .a import b as c\nimport os.path\n", ".a.b c, os.path os"),
        ("a.js", "import d, { a as b } from './x';\nconst { p } = require('m');", "./x d b, m p"),
        ("a.go", "package a\nimport (\n\tj \"a/json\"\n\t\"x/yaml/v2\"\n)\n", "a/json j, x/yaml/v2 yaml"),
        ("a.rs", "use a::{self, b as c, d::*};", "a a, a::b c, a::d::* *"),
        ("a.kt", "import a.B as C\nimport a.d.*\n", "a.B C, a.d.* *"),
        ("a.ex", "alias A.{B, C}\nalias D, as: E\n", "A.B B, A.C C, D E"),
    ] {
        let line = |it: &Import| [it.path.as_str()].into_iter().chain(it.names()).collect::<Vec<_>>().join(" ");
        assert_eq!(Vec::from_iter(Structure::of(path, text, true).imports.iter().map(line)).join(", "), expected);
    }
}

#[test]
fn a_signature_is_one_line_without_annotations_comments_or_body() {
    for (path, text, expected) in [
        ("a.py", "@cached(\n 1)\ndef go(\n  a,  # why\n  b='#',\n) -> X:\n    pass\n", "def go(a, b='#') -> X"),
        ("a.ts", "export const go = async (a: A) => {\n};", "export const go = async (a: A)"),
        ("a.c", "static int\ngo(void) {\n}", "static int go(void)"),
        ("a.kt", "val size: Int\n  get() = 1\n", "val size: Int"),
    ] {
        let structure = Structure::of(path, text, true);
        assert_eq!(structure.signature(&structure.definitions[0], text), expected);
    }
}

#[test]
fn without_a_grammar_a_changed_line_belongs_to_the_definition_above_it() {
    for text in [
        "class Cart {\n    fun other() = 0\n    fun pay(): Int {\n        if (a) {\n            V\n        }\n    }\n}\n",
        "other() {\n  :\n}\npay() {\n  echo V\n}\n",
        "class Cart {\n  Future<int> pay(Cart cart) async {\n    while(a) {\n      V;\n    }\n  }\n}\n",
        "pay <- function(cart) {\n  V\n}\n",
    ] {
        let symbols = diff::symbols_by_words(&text.replace('V', "1"), &text.replace('V', "2"));
        let names = Vec::from_iter(symbols.changed.iter().map(|symbol| symbol.name.as_str()));
        assert_eq!((names, symbols.added.len(), symbols.removed.len()), (vec!["pay"], 0, 0), "{text}");
    }
}

#[test]
fn only_require_is_an_import() {
    let text = "const db = connect('db');\nconst fs = require('fs');\n";
    assert_eq!(outline("a.js", text), "Constant db 1/1-1");
    assert_eq!(outline("a.py", "LOG = getattr('a')\n"), "Constant LOG 1/1-1");
}

#[test]
fn an_attribute_on_one_definitions_line_is_no_comment_on_the_next() {
    let text = "class A {\n  @Test void a() {}\n  @Test void b() {}\n}\n";
    assert_eq!(outline("A.java", text), "Class A 1/1-4, >Method a 2/2-2, >Method b 3/3-3");
}

#[test]
fn text_that_costs_far_more_than_its_size_is_not_parsed_and_leaves_nothing_behind() {
    for (path, start, repeated, times) in [
        ("a.cpp", "", "a<b,", 5000),
        ("a.cpp", "", "a<b,{},", 20_000),
        ("a.h", "", "1, 2, 3, 4,\n", 2000),
        ("a.c", "|", "*/\n!", 3000),
        ("a.c", "", "*// a\nb?>", 10_000),
        ("a.ts", "a", "// a\n<a>", 10_000),
        ("a.py", "def a():\n    pass\n", "    # a\n", 10_000),
    ] {
        assert!(parse(path, &format!("{start}{}", repeated.repeat(times))).is_none(), "{path}: {repeated}");
        assert_eq!(outline("a.c", "int go() {}\n"), "Function go 1/1-1");
    }
}

#[test]
fn what_is_repeated_or_never_closed_hides_nothing_before_it() {
    for (path, start, repeated, end) in [
        ("a.js", "function go() {}\n", "require('a')+", "1;"),
        ("a.rs", "fn go() {}\n", "a!{}", ""),
        ("a.c", "int go() {\n}\nchar *a = \"", "\\\" ABC ", ""),
        ("a.vue", "<script>\nfunction go() {}\n</script>", "<script '<!---->", ""),
        ("A.java", "class go { public int a", ", a", "; }"),
    ] {
        let text = format!("{start}{}{end}", repeated.repeat(20_000));
        assert_eq!(Structure::of(path, &text, true).definitions[0].name, "go", "{path}");
    }
}

#[test]
fn a_quote_as_a_character_opens_no_string() {
    assert_eq!(outline("a.cpp", "char q = '\"'; class API Till {};\n").matches("Till").count(), 1);
}

#[test]
fn long_dense_code_with_a_few_errors_keeps_its_parse() {
    let text = format!("{}@@\n", "int f(int a){return a+1;}\n".repeat(100)).repeat(20);
    assert_eq!(definitions("a.c", &text).len(), 2000);
}

#[test]
fn deep_nesting_and_other_languages_give_nothing() {
    assert_eq!(outline("a.js", &format!("{}1{}", "(".repeat(50_000), ")".repeat(50_000))), "");
    assert!(parse("a.zig", "fn main() {}").is_none());
}
