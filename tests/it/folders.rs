//! Which files of a local folder are seen, with git itself as the judge.

use std::fs;
use std::path::Path;
use std::process::Command;

use sluice::internal::{Contents, Settings, Show, Walker};

use crate::harness::folder;

pub fn git(folder: &Path, arguments: &str) -> String {
    let mut git = Command::new("git");
    git.env_clear().env("PATH", env!("PATH")).current_dir(folder).args(["-c", "user.name=a", "-c", "user.email=a@b.c"]);
    let output = git.args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn walk(root: &Path, show: Show) -> Vec<String> {
    let mut paths: Vec<_> = Walker::new(&Settings::default()).walk(root, show).unwrap().map(|it| it.path).collect();
    paths.sort();
    paths
}

#[test]
fn a_checkout_shows_what_git_shows_in_every_format_of_its_index() {
    for (hash, index) in [
        ("sha1", "--index-version=2"),
        ("sha1", "--index-version=4"),
        ("sha1", "--split-index"),
        ("sha256", "--index-version=2"),
    ] {
        let long = format!("build/{}.sh", "é".repeat(100));
        let plain =
            ["src/a.py", "src/a.log", "src/keep.log", "build/setup.sh", "build/out.o", "old.log", "mine", &long];
        let mut files = plain.map(|path| (path, &b"x"[..])).to_vec();
        files.extend([(".gitignore", &b"\xef\xbb\xbfbuild/\r\n# \xfc\n*.log\n"[..]), ("src/.gitignore", b"!keep.log")]);
        let project = folder(&files);
        let root = project.path();
        git(root, &format!("init --object-format={hash}"));
        fs::write(root.join(".git/info/exclude"), "mine\n").unwrap();
        git(root, &format!("add -f src/a.py build/setup.sh old.log {long}"));
        git(root, "commit -m first");
        git(root, "worktree add .claude/worktrees/task");
        git(root, &format!("update-index {index}"));
        git(root, "-c splitIndex.maxPercentChange=100 rm --cached old.log");
        git(root, "-c splitIndex.maxPercentChange=100 add -N -f src/a.log");

        for inside in ["", "src", ".claude/worktrees/task"] {
            let listed = git(&root.join(inside), "ls-files -z --cached --others --exclude-standard");
            let mut expected: Vec<_> = listed.split_terminator('\0').filter(|path| !path.ends_with('/')).collect();
            expected.sort();
            assert!(expected.len() > 3);
            assert_eq!(walk(&root.join(inside).join("."), Show::AsGit), expected, "{hash} {index} {inside}");
        }
        // The worktree has four files, and one called `.git`.
        assert_eq!(walk(root, Show::Everything).len(), files.len() + 5);
    }
}

#[test]
fn a_rule_with_endless_wildcards_spoils_no_other() {
    let rules = format!("{}\n*.log\n", "*?".repeat(400_000));
    let project = folder(&[(".gitignore", rules.as_str()), ("a.log", ""), ("a.py", "")]);
    assert_eq!(walk(project.path(), Show::AsGit), [".gitignore", "a.py"]);
}

#[test]
fn a_folder_that_was_named_is_not_hidden() {
    let project = folder(&[
        (".git/HEAD", ""),
        (".gitignore", "node_modules/\ndist/\ndata/*\n!.gitkeep\n"),
        (".venv/.gitignore", "*\n"),
        (".venv/lib/ferry/.gitignore", "*.pyc\n"),
        (".venv/lib/ferry/a.py", ""),
        (".venv/lib/ferry/a.pyc", ""),
        ("node_modules/pad/dist/a.js", ""),
        ("data/.gitkeep", ""),
        ("data/a.csv", ""),
    ]);
    let seen = |inside| walk(&project.path().join(inside), Show::AsGit).join(" ");
    assert_eq!(seen("."), ".gitignore data/.gitkeep");
    assert_eq!(seen(".venv/lib/ferry"), ".gitignore a.py");
    assert_eq!(seen(".venv"), ".gitignore lib/ferry/.gitignore lib/ferry/a.py");
    assert_eq!(seen("node_modules/pad"), "dist/a.js");
    assert_eq!(seen("data"), ".gitkeep a.csv");
}

#[test]
fn the_services_own_secrets_are_withheld_under_any_name() {
    let project = folder(&[
        ("sluice.toml", "[log]\nlevel = 'info'\n"),
        ("sluice.toml.bak", "[log]\nlevel = 'info'\n"),
        ("notes.md", "curl -H 'Authorization: Bearer correct-horse-battery'"),
        ("short", "ollama\n"),
        ("a.py", "import ollama\n"),
    ]);
    let root = project.path().canonicalize().unwrap();
    fs::hard_link(root.join("sluice.toml"), root.join("linked")).unwrap();
    let utf16 = "\u{feff}token: correct-horse-battery".encode_utf16().flat_map(u16::to_le_bytes);
    fs::write(root.join("windows.txt"), Vec::from_iter(utf16)).unwrap();
    fs::write(root.join("core"), b"\xff\0correct-horse-battery\xfe").unwrap();
    let written = serde_json::json!({"github": {"token": "correct-horse-battery"}, "llm": {"api_key": "ollama"}});
    let settings = Settings { own_files: vec![root.join("sluice.toml")], ..serde_json::from_value(written).unwrap() };
    let walker = Walker::new(&settings);
    let all = walker.walk(&root, Show::Everything).unwrap();
    let shown = all.filter(|found| !matches!(walker.read(found).unwrap().1, Contents::Withheld));
    assert_eq!(shown.map(|found| found.path).collect::<Vec<_>>(), ["a.py"]);
}
