use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use proptest::prelude::*;

use super::*;
use crate::syntax::any_text::{ENDINGS, code, seeded};

const LINK_MODE: u32 = 0o120000;

fn options(context_lines: usize) -> Options<'static> {
    Options { context_lines, stop: &|| false, mask: false }
}

fn edit(path: &str, old: &[u8], new: &[u8]) -> Change {
    Change { old: Some(FileVersion::of(path, old)), new: Some(FileVersion::of(path, new)), copied: false }
}

fn diff(path: &str, old: &str, new: &str) -> Diff {
    edit(path, old.as_bytes(), new.as_bytes()).diff(old.as_bytes(), new.as_bytes(), &options(1))
}

fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new("git");
    command.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
    let output = command.arg("-C").arg(folder).args(arguments).output().expect("git is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn save(folder: &Path, entry: &FileVersion, bytes: &[u8]) {
    let path = folder.join(&entry.path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    if entry.mode == LINK_MODE {
        return std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(bytes), path).unwrap();
    }
    std::fs::write(&path, bytes).unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(entry.mode & 0o777)).unwrap();
}

/// Few kinds of line, so that they repeat, and among them those that look like a patch's own.
fn random_line(random: &mut fastrand::Rng) -> &'static str {
    let lines = [
        "\n",
        "\n",
        "}\n",
        "def f():\n",
        "    x\n",
        "x\r\n",
        "\r",
        "é\u{2028}\n",
        "-- a/x\n",
        "++ b/x\n",
        "@@ -1 +1 @@\n",
        "\\ No newline at end of file\n",
        "\u{feff}",
        " \t\n",
        "end",
    ];
    if random.u8(..) == 0 { "\0" } else { lines[random.usize(..lines.len())] }
}

#[test]
fn git_apply_turns_any_base_into_its_head() {
    let names = ["a.py", "with space.txt", "é/日本.rs", "quo\"te\\.md", "tab\there\n.js", "end ", "-x b/y"];
    let mut random = fastrand::Rng::with_seed(7);
    for context_lines in [0, 1, 3, 10] {
        let (folder, mut patches, mut heads) = (tempfile::tempdir().unwrap(), String::new(), Vec::new());
        git(folder.path(), &["init", "-q"]);
        for case in 0..400 {
            let base: Vec<_> = (0..random.usize(..40)).map(|_| random_line(&mut random)).collect();
            let mut head = base.clone();
            for _ in 0..random.usize(..6) {
                let start = random.usize(..=head.len());
                let added: Vec<_> = (0..random.usize(..4)).map(|_| random_line(&mut random)).collect();
                head.splice(start..head.len().min(start + random.usize(..4)), added);
            }
            let mut texts = [base.concat(), head.concat()];
            let path = format!("{case}/{}", names[case % names.len()]);
            let mut change = edit(&path, texts[0].as_bytes(), texts[1].as_bytes());
            match random.u8(..12) {
                0 => (change.old, texts[0]) = (None, String::new()),
                1 => (change.new, texts[1]) = (None, String::new()),
                2 => change.new.as_mut().unwrap().path.push_str(" moved"),
                3 => change.new.as_mut().unwrap().mode = 0o100755,
                _ => {}
            }
            let steps = std::cell::Cell::new(if case % 5 == 0 { random.i32(0..3) } else { i32::MAX });
            let options = Options { stop: &|| steps.replace(steps.get() - 1) <= 0, ..options(context_lines) };
            let mut patch = change.diff(texts[0].as_bytes(), texts[1].as_bytes(), &options).patch;
            if case % 2 == 0 {
                patch.hunks = patch.hunks.iter().flat_map(|hunk| hunk.split(random.usize(..30))).collect();
            }
            patches += &patch.to_string();
            change.old.iter().for_each(|old| save(folder.path(), old, texts[0].as_bytes()));
            heads.push((change, texts));
        }
        std::fs::write(folder.path().join("all.patch"), patches).unwrap();
        git(folder.path(), &["apply", if context_lines == 0 { "--unidiff-zero" } else { "-q" }, "all.patch"]);
        for (change, [_, head]) in heads {
            let found = std::fs::read_to_string(folder.path().join(change.path())).ok();
            assert_eq!(found, change.new.is_some().then_some(head), "{change:?}");
        }
    }
}

#[test]
fn patches_are_spelt_as_git_spells_them() {
    type File<'a> = Option<(&'a str, u32, &'a str)>;
    let file = |path, text| Some((path, FILE_MODE, text));
    let cases: [(File, File); 13] = [
        (file("a", "1\n2\n"), file("a", "1\n3")),
        (file("a", "1\r\n2\r\n"), file("a", "1\r\n2\n")),
        (None, file("new file", "1\n")),
        (None, file("empty", "")),
        (file("é \"q\"\t", "1\n"), None),
        (file("a", "1\n"), Some(("a", 0o100755, "1\n"))),
        (file("a", "1\n"), Some(("a", 0o100755, "2\n"))),
        (file("a", "1\n"), file("dir/b c", "1\n")),
        (file("a", "1\n2\n3\n4\n5\n6\n"), file("é", "1\n2\n3\n4\n5\n77\n")),
        (file("a", "\0a"), file("a", "\0b")),
        (None, file("a", "\0")),
        (file("a", "1\n"), Some(("a", LINK_MODE, "target"))),
        (file("a", "1\n\n@x\n2\n\n@x\n3\n"), file("a", "1\n\n@x\n2\n\n@x\n4\n\n@x\n3\n")),
    ];
    for (old, new) in cases {
        let folder = tempfile::tempdir().unwrap();
        git(folder.path(), &["init", "-q"]);
        let [(old, old_bytes, old_tree), (new, new_bytes, new_tree)] = [old, new].map(|side| {
            let bytes = side.map_or("", |(_, _, text)| text).as_bytes();
            let entry = side.map(|(path, mode, _)| FileVersion { mode, ..FileVersion::of(path, bytes) });
            entry.iter().for_each(|entry| save(folder.path(), entry, bytes));
            git(folder.path(), &["add", "-A"]);
            entry.iter().for_each(|entry| std::fs::remove_file(folder.path().join(&entry.path)).unwrap());
            (entry, bytes, git(folder.path(), &["write-tree"]))
        });
        let full_index = if new_bytes.contains(&0) { "--full-index" } else { "--abbrev=7" };
        let expected = git(folder.path(), &["diff", "-M", full_index, old_tree.trim(), new_tree.trim()]);
        let diff = Change { old, new, copied: false }.diff(old_bytes, new_bytes, &Options { mask: true, ..options(3) });
        assert_eq!(diff.patch.to_string(), expected);
    }
}

#[test]
fn a_hunk_names_the_innermost_definition_around_its_change() {
    let heading = |path, old: &str, from, to| {
        let patch = diff(path, old, &old.replace(from, to)).patch.hunks[0].to_string();
        patch.lines().next().unwrap().rsplit("@@").next().unwrap().trim().to_owned()
    };
    let class =
        "class A:\n    def f(self):\n        pass\n\n    @g.setter\n    def g(self):\n        x = 1\n\nprint(2)\n";
    assert_eq!(heading("a.py", class, "1", "3"), "def g(self):");
    assert_eq!(heading("a.py", class, "pass\n", "pass\n\n    def h(self): ...\n"), "class A:");
    assert_eq!(heading("a.py", class, "2", "3"), "");
    assert_eq!(heading("a.kt", "fun f() {\n  a\n  b\n  1\n}\n", "1", "2"), "fun f() {");
}

#[test]
fn a_search_that_runs_out_of_time_says_so() {
    let mut random = fastrand::Rng::with_seed(1);
    let [old, new] = [(); 2].map(|()| (0..100).map(|_| format!("{}\n", random.u8(..9))).collect::<String>());
    let change = edit("a.py", old.as_bytes(), new.as_bytes());
    let late = change.diff(old.as_bytes(), new.as_bytes(), &Options { stop: &|| true, ..options(3) });
    assert!(late.coarse && late.additions > diff("a.py", &old, &new).additions);
    assert_eq!(late.analysis.analysis_skipped, Some(crate::report::Code::DeadlineExceeded.into()));
}

#[test]
fn a_parse_is_given_up_when_its_caller_leaves() {
    let text = "def f():\n    pass\n".repeat(200);
    assert_eq!(
        [false, true].map(|has_left| outline::Outline::of("a.py", &text, &|| has_left).is_some()),
        [true, false]
    );
}

#[test]
fn masks_and_losses_are_marked_only_where_they_show() {
    let masked = |old: &[u8], new: &[u8]| edit("a", old, new).diff(old, new, &Options { mask: true, ..options(0) });
    let [first, second] = ["a", "b"].map(|letter| format!(" key = ghp_{}\n", letter.repeat(36)));
    let rotated = masked(first.as_bytes(), second.as_bytes());
    assert_eq!(rotated.patch.hunks[0].body(), "- key = [REDACTED]\n+ key = [REDACTED]\n");
    assert!(rotated.redacted && !rotated.lossy);
    assert!(!masked(format!("{first}1\n").as_bytes(), format!("{first}2\n").as_bytes()).redacted);
    assert!(masked(b"\xe9\n", b"\xe8\n").lossy);
    assert!(!masked(b"\xe9\n1\n", b"\xe9\n2\n").lossy);
}

#[test]
fn hunks_from_elsewhere_get_a_header_unless_they_are_cut_short() {
    let change = edit("a", b"1\n2\n", b"1\n3\n");
    let expected = diff("a", "1\n2\n", "1\n3\n").patch.to_string();
    assert_eq!(change.with_hunks("@@ -1,2 +1,2 @@\n 1\n-2\n+3").unwrap().patch.to_string(), expected);
    assert!(change.with_hunks("@@ -1,2 +1,2 @@\n 1\n-2").is_none());
}

#[test]
fn every_language_gives_its_definitions_and_imports() {
    let languages = [
        (
            "a.py",
            "import os.path as p\nfrom . import b\nfrom c import (d, e as f)\n",
            "def N(): return V\n",
            "os.path .b c.d c.e",
        ),
        (
            "a.rs",
            "use a::{self, b::{c, d as e}, f::*};\nextern crate g;\n",
            "fn N() { V; }\n",
            "a a::b::c a::b::d a::f::* g",
        ),
        (
            "a.js",
            "import a from 'a';\nconst b = require('b');\nexport * from './c';\n",
            "function N() { V }\n",
            "a b ./c",
        ),
        ("a.ts", "import type { A } from 'a';\nimport b = require('b');\n", "const N = () => V;\n", "a b"),
        ("a.go", "import (\n\t\"fmt\"\n\tx \"a/b\"\n)\n", "func N() { f(V) }\n", "fmt a/b"),
        ("A.java", "import a.B;\nimport static c.D.*;\n", "class N { int x = V; }\n", "a.B c.D.*"),
        ("a.c", "#include <a.h>\n#include \"b.h\"\n", "int N() { return V; }\n", "a.h b.h"),
        ("a.cpp", "#include <vector>\n", "int N() { return V; }\n", "vector"),
        ("A.cs", "using A.B;\nusing C = D.E;\n", "class N { int x = V; }\n", "A.B D.E"),
        ("a.rb", "require 'a'\nrequire_relative \"b\"\n", "def N() = V\n", "a b"),
        (
            "a.php",
            "use A\\B as C;\nuse D\\{E, F};\nrequire_once 'g.php';\n",
            "function N() { return V; }\n",
            "A\\B D\\E D\\F g.php",
        ),
    ];
    for (path, imports, template, expected) in languages {
        let start = if path.ends_with(".php") { "<?php\n" } else { "" };
        let define = |name, value| template.replace('N', name).replace('V', value);
        let old = [start, &define("moved", "1"), &define("gone", "2"), &define("edited", "3")].concat();
        let new = [start, imports, &define("edited", "4"), &define("fresh", "5"), &define("moved", "1")].concat();
        let Analysis { symbols, imports, .. } = diff(path, &old, &new).analysis;
        let names = [symbols.added, symbols.removed, symbols.changed]
            .map(|list| Vec::from_iter(list.into_iter().map(|it| it.name)));
        assert_eq!(names, [["fresh"], ["gone"], ["edited"]], "{path}");
        assert_eq!((imports.added.join(" "), imports.removed.len()), (expected.into(), 0), "{path}");
    }
}

#[test]
fn a_change_where_the_grammar_failed_says_so() {
    let old = "int whole() {\n  return 1;\n}\n\n) ] @ 2\n";
    let skipped = |digit| diff("a.c", old, &old.replace(digit, "3")).analysis.analysis_skipped;
    assert_eq!([skipped("1"), skipped("2")], [None, Some(crate::report::Reason::Incomplete)]);
}

#[test]
fn a_change_belongs_to_the_right_overload_and_not_to_its_class() {
    let old = "class A {\n  void f() {}\n\n  void f(int a) { one(); }\n}\n";
    let new = "class A {\n  void f(int a) { two(); }\n\n  void f() {}\n}\nclass B {}\n";
    let analysis = diff("A.java", old, new).analysis;
    let changed = Symbol { name: "f".into(), kind: crate::syntax::Kind::Method, parent: Some("A".into()), line: 2 };
    assert_eq!(analysis.symbols.changed, [changed]);
    assert_eq!(analysis.change_categories, ["function_changed", "class_added"]);
    assert_eq!(diff("a.md", "def a():\n", "def b():\n").analysis.change_categories, ["general_change"]);
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn damaged_code_and_hunks_never_panic(old in code(25), new in code(25), shared in code(25), ending in ENDINGS) {
        let (old, new, path) = (old + &shared, new + &shared, format!("a.{ending}"));
        let (change, found) = (edit(&path, b"", b"a"), diff(&path, &old, &new));
        let hunks = change.with_hunks(&old).into_iter().flat_map(|diff| diff.patch.hunks);
        prop_assert!(hunks.chain(found.patch.hunks).all(|hunk| !hunk.split(1).is_empty()));
        symbols_by_words(&old, &new);
        prop_assert!(found.binary || old.lines().count() + found.additions - found.deletions == new.lines().count());
    }
}
