use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::syntax::any_text::{damaged, seeded};

/// A file in which `V` stands for a version's last digit, and what moving that from 7 to 8 changes.
const SAMPLES: &[(&str, &str, &str)] = &[
    ("Cargo.toml", "[package]\nversion = '1.V'\n[dependencies.a]\nversion = '1.V'\n", "dependencies a: 1.V"),
    (
        "Cargo.toml",
        "[dependencies]\nb = { package = 'a', git = 'https://h/a', tag = 'vV' }",
        "dependencies a: https://h/a#vV",
    ),
    ("Cargo.toml", "[dependencies]\na = { version = '1', git = 'https://h/aV' }", "dependencies a: 1 @ https://h/aV"),
    ("Cargo.toml", "[target.unix.dev_dependencies]\na.path = '../V'", "target.unix.dev-dependencies a: ../V"),
    (
        "Cargo.toml",
        "[workspace.dependencies]\na = { version = '1', registry = 'rV' }",
        "workspace.dependencies a: 1 @ rV",
    ),
    (
        "Cargo.lock",
        "version = 4\n\n[[package]]\nname = 'a'\nversion = '0.9'\n\n[[package]]\nname = 'a'\nversion = '1.V'\n",
        "locked a: 1.V",
    ),
    (
        "Cargo.lock",
        "[[package]]\nname = 'a'\nversion = '1'\nsource = 'git+https://h/a#V'",
        "locked a: 1 @ git+https://h/a#V",
    ),
    ("package.json", r#"{"version": "V", "devDependencies": {"@s/a": "^V"}}"#, "devDependencies @s/a: ^V"),
    ("package.json", r#"{"pnpm": {"overrides": {"a": "github:o/a#V"}}}"#, "pnpm.overrides a: github:o/a#V"),
    (
        "package-lock.json",
        r#"{"packages": {"": {"version": "V"}, "node_modules/b/node_modules/@s/a":
            {"version": "1.0.V", "resolved": "https://npm.test/@s/a/-/a-1.0.V.tgz"}}}"#,
        "locked @s/a: 1.0.V",
    ),
    (
        "package-lock.json",
        r#"{"packages": {"node_modules/a": {"version": "1", "resolved": "https://hV/a/-/a-1.tgz"}}}"#,
        "locked a: 1 @ hV",
    ),
    (
        "npm-shrinkwrap.json",
        r#"{"dependencies": {"b": {"version": "1", "resolved": false, "dependencies": {"a": {"version": "V"}}}}}"#,
        "locked a: V",
    ),
    ("pnpm-lock.yaml", "lockfileVersion: 5.4\npackages:\n  /@s/a_b/1.V_c@2:\n    dev: true\n", "locked @s/a_b: 1.V"),
    (
        "pnpm-lock.yaml",
        "lockfileVersion: '6.0'\npackages:\n  /a@1.V(c@2):\n    resolution: {integrity: x}\n",
        "locked a: 1.V",
    ),
    (
        "pnpm-lock.yaml",
        "---\nlockfileVersion: '9.0'\n---\nlockfileVersion: '9.0'\npackages:\n  'a@git+https://h/a#V':\n    \
         resolution: {commit: V, repo: https://h/a, type: git}\n    version: 1.10\n",
        "locked a: 1.10 @ https://h/a#V",
    ),
    ("pnpm-workspace.yaml", "packages: [a]\ncatalog:\n  a: ^1.V\n", "catalog a: ^1.V"),
    (
        "yarn.lock",
        "\"@s/a@^1\", \"@s/a@~1\":\n  version \"1.V\"\n  resolved \"https://registry.yarnpkg.com/@s/a/-/a-1.V.tgz#0\"\n",
        "locked @s/a: 1.V",
    ),
    (
        "yarn.lock",
        "# a\n\n__metadata:\n  version: 8\n\n\"a@npm:^1\":\n  version: 1.V\n  resolution: \"a@npm:1.V\"\n  linkType: hard\n",
        "locked a: 1.V",
    ),
    ("go.mod", "module m\ngo 1.21 // x\nrequire ()\nrequire (\n\th/a v1.V // indirect\n\n)\n", "require h/a: v1.V"),
    ("go.mod", "module m\nreplace h/a v1 => ../V\nretract [v1, v2]\n", "replace h/a: ../V"),
    ("go.sum", "h/a v1.V h1:x=\nh/a v1.V/go.mod h1:y=\nh/b v0.V/go.mod h1:z=\n", "locked h/a: v1.V"),
    ("requirements/dev.txt", "# V\nA_b.C [x] == 0.V \\\n  --hash=sha256:V\n", "requirements a-b-c: 0.V"),
    ("requirements.txt", "a>=V, <9;python_version<'3.9'  # why\n", "requirements a: >=V,<9"),
    ("requirements.txt", "git+https://h/o/a.git@fix/V\n", "requirements a: git+https://h/o/a.git@fix/V"),
    ("requirements.txt", "-e git+ssh://git@h/b@V#egg=a\n", "requirements a: git+ssh://git@h/b@V"),
    ("requirements.txt", "a @ https://${HOME}@h/V.zip ; os_name == 'nt'\n", "requirements a: https://${HOME}@h/V.zip"),
    ("requirements.txt", "./wheels/a-1.V-py3-none-any.whl\n", "requirements a: ./wheels/a-1.V-py3-none-any.whl"),
    ("pyproject.toml", "[project.optional-dependencies]\nx = ['a (>=V)']", "optional-dependencies.x a: >=V"),
    ("pyproject.toml", "[dependency-groups]\nx = ['a>=V', {include-group = 'y'}]", "dependency-groups.x a: >=V"),
    ("pyproject.toml", "[tool.poetry.group.x.dependencies]\nA = {version = '>=V'}", "poetry.x a: >=V"),
    ("pyproject.toml", "[tool.uv.sources]\na = {git = 'https://h/a', rev = 'V'}", "uv.sources a: https://h/a#V"),
    ("Pipfile", "[requires]\npython_version = 'V'\n[dev-packages]\na = '==V'", "dev-packages a: V"),
    ("Pipfile.lock", r#"{"_meta": {"hash": {"a": "V"}}, "default": {"a": {"version": "==V"}}}"#, "locked a: V"),
    ("setup.cfg", "[options]\nzip_safe = V\ninstall_requires =\n  b\n  a>=V\n", "install_requires a: >=V"),
    ("setup.py", "setup(version='V', install_requires=[\n 'b[c]', # it's ]\n \"a>=V\"])", "install_requires a: >=V"),
    ("setup.py", "x = ['b']\nx.append('a>=V')\nx += x\nsetup(tests_require=x + y())", "tests_require a: >=V"),
    ("setup.py", "setup(version='V', extras_require={'vV': ['b'], 'c': ['a>=V']})", "extras_require a: >=V"),
    ("uv.lock", "[[package]]\nname = 'a'\nversion = '3.V'\nsource = { registry = 'https://h' }\n", "locked a: 3.V"),
    (
        "poetry.lock",
        "[[package]]\nname = 'A'\nversion = '1'\n[package.source]\ntype = 'git'\nurl = 'https://h/a'\n\
         resolved_reference = 'V'\n[metadata]\ncontent-hash = 'V'\n",
        "locked a: 1 @ https://h/a#V",
    ),
    ("Gemfile", "source 'https://rubygems.org'\ngem 'a', '~> V', '< 9', require: false\n", "default a: ~> V, < 9"),
    (
        "Gemfile",
        "group :dev, :test do\n  gem \"a\", :git => 'https://h/a', ref: 'V'\nend\n",
        "dev,test a: https://h/a#V",
    ),
    (
        "a.gemspec",
        "Gem::Specification.new do |s|\n  s.version = 'V'\n  s.add_dependency 'a', ['>= V']\nend\n",
        "runtime a: >= V",
    ),
    (
        "Gemfile.lock",
        "GEM\n  remote: https://rubygems.org/\n  specs:\n    a (1.V)\n    a (1.V-java)\n      b (>= V)\n\nBUNDLED WITH\n   V\n",
        "locked a: 1.V",
    ),
    ("Gemfile.lock", "GIT\n  remote: https://h/a\n  revision: V\n  specs:\n    a (1)\n", "locked a: 1 @ https://h/a#V"),
    (
        "pom.xml",
        "<?xml version='1.0'?><project xmlns='x'><version>V</version><properties><a.version>1.V</a.version></properties>\
         <dependencies><dependency><groupId>g</groupId><artifactId>a</artifactId><version>${a.version}</version>\
         <scope>test</scope></dependency></dependencies></project>",
        "dependencies.test g:a: 1.V",
    ),
    (
        "pom.xml",
        "<project><parent><groupId>g</groupId><artifactId>a</artifactId><version>V</version></parent></project>",
        "parent g:a: V",
    ),
    ("pom.xml", "<project><properties><a.version>V</a.version></properties></project>", "properties a.version: V"),
    (
        "build.gradle",
        "version = '1.V'\ndef x = '1.V'\ndependencies {\n  api \"g:a:$x\"\n  api libs.b\n}\n",
        "api g:a: 1.V",
    ),
    ("build.gradle.kts", "dependencies {\n  api(platform(\"g:a:V\")) {\n    exclude(\"b\")\n  }\n}\n", "api g:a: V"),
    ("build.gradle.kts", "plugins { id(\"a\") version \"1.V\" }\n", "plugins a: 1.V"),
    (
        "gradle/libs.versions.toml",
        "[versions]\nx = 'V'\n[libraries]\na = { module = 'g:a', version.ref = 'x' }",
        "libraries g:a: V",
    ),
    ("gradle.lockfile", "# x\ng:a:V=compile\nempty=\n", "locked g:a: V"),
    ("composer.json", r#"{"require-dev": {"o/a": "^V"}}"#, "require-dev o/a: ^V"),
    (
        "composer.lock",
        r#"{"packages": [{"name": "o/a", "version": "V", "source": {"url": "h", "reference": "V"}}]}"#,
        "locked o/a: V",
    ),
];

fn with_digit(sample: &str, digit: &str) -> String {
    sample.replace('V', digit).replace(&format!("lockfile{digit}"), "lockfileV")
}

fn read(path: &str, old: &str, new: &str) -> (Vec<String>, bool) {
    let Changes { found, is_whole } = Manifest::of(path).unwrap().changes(path, [old, new], &|| false);
    let show = |change: DependencyChange| {
        let [old, new] = [change.old_version, change.new_version].map(|version| version.unwrap_or("-".into()));
        format!("{} {}: {old} > {new}", change.group, change.package)
    };
    (found.into_iter().map(show).collect(), is_whole)
}

#[test]
fn every_format_gives_the_one_package_that_moved() {
    for (path, text, change) in SAMPLES {
        let (package, version) = change.split_once(": ").unwrap();
        let expected = format!("{package}: {} > {}", version.replace('V', "7"), version.replace('V', "8"));
        for line_end in ["\n", "\r\n"] {
            let [old, new] = ["7", "8"].map(|digit| with_digit(text, digit).replace('\n', line_end));
            assert_eq!(read(path, &old, &new), (vec![expected.clone()], true), "{path}: {text}");
        }
    }
}

#[test]
fn packages_come_and_go_and_groups_are_kept_apart() {
    let (old, new) = (r#"{"dependencies": {"a": "1"}}"#, r#"{"devDependencies": {"a": "1"}}"#);
    assert_eq!(read("package.json", old, new).0, ["dependencies a: 1 > -", "devDependencies a: - > 1"]);
    let new = "-r base.txt\n--extra-index-url https://h\na==1; os_name=='nt'\na==2; os_name!='nt'\nb\n";
    let added =
        ["include base.txt: - > *", "index https://h: - > *", "requirements a: - > 1 || 2", "requirements b: - > *"];
    assert_eq!(read("requirements.txt", "", new).0, added);
    assert_eq!(
        read("setup.cfg", "", "[options.extras_require]\nx = a\n"),
        (vec!["extras_require.x a: - > *".into()], true)
    );
    assert!(Manifest::of("docs/notes.txt").is_none());
}

#[test]
fn code_from_another_place_is_named_whatever_else_changes() {
    let lock = |name: &str, version: &str, address: &str| {
        let package = format!(r#"{{"version": "{version}", "resolved": "https://{address}"}}"#);
        format!(r#"{{"packages": {{"node_modules/{name}": {package}}}}}"#)
    };
    let old = lock("a", "1", "registry.npmjs.org/a/-/a-1.tgz");
    for (name, version, address, shown) in [
        ("a", "2", "registry.yarnpkg.com/a/-/a-2.tgz", "> 2"),
        ("a", "2", "h/a/-/a-2.tgz", "> 2 @ h"),
        ("b", "1", "h/b/-/b-1.tgz", "> 1 @ h"),
        ("a", "1", "registry.npmjs.org/b/-/b-1.tgz", "/b/-/b-1.tgz"),
        ("a", "1", "registry.npmjs.org/a/-/a-0.tgz", "/a-0.tgz"),
        ("a", "1", "registry.npmjs.org/@b/a/-/a-1.tgz", "/@b/a/-/a-1.tgz"),
        ("a", "1", "registry.npmjs.org/a/../b/-/b-1.tgz", "/b-1.tgz"),
    ] {
        let found = read("package-lock.json", &old, &lock(name, version, address)).0;
        assert!(found.last().is_some_and(|change| change.ends_with(shown)), "{address}: {found:?}");
    }
    let uv = "[[package]]\nname = 'a'\nversion = '1'\nsource.registry = 'https://pypi.org/simple'\nsdist.url = 'https://H/a'";
    let [old, new] = ["files.pythonhosted.org", "h"].map(|host| uv.replace('H', host));
    assert_eq!(read("uv.lock", &old, &new).0, ["locked a: 1 > 1 @ https://h/a"]);
    for (path, new) in
        [("pyproject.toml", "[[tool.uv.index]]\nurl = 'https://h'"), ("requirements.txt", "--extra https://h")]
    {
        assert_eq!(read(path, "", new).0, ["index https://h: - > *"]);
    }
}

#[test]
fn a_change_that_is_not_understood_never_looks_like_none() {
    let programs = [
        ("setup.py", "pins = ['a>=V']\nsetup(install_requires=[pin for pin in pins])"),
        ("setup.py", "setup(install_requires=[f'a>=V.{minor}'])"),
        ("Gemfile", "wanted = 'V'\ngem 'a', wanted\n"),
        ("build.gradle", "dependencies {\n  api libs.aV\n}\n"),
        ("build.gradle", "ext {\n  aVersion = '1.V'\n}\n"),
        ("requirements.txt", "a = V\n"),
        ("Podfile.lock", "V"),
        ("App.csproj", "V"),
    ];
    for (path, text) in programs {
        assert_eq!(read(path, &text.replace('V', "7"), &text.replace('V', "8")), (Vec::new(), false), "{text}");
    }
    for (path, text, _) in SAMPLES.iter().filter(|(path, ..)| !path.contains(".gradle") && *path != "setup.cfg") {
        assert!(!read(path, text, &format!("<<<<<<< ours\n{text}\n=======\n>>>>>>> theirs\n")).1, "{path}");
    }
}

#[test]
fn what_would_cost_far_more_than_its_size_is_refused() {
    let aliases: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    let packages: String = (0..5000).map(|n| format!("    a{n} (1)\n")).collect();
    let attributes: String = (0..50_000).map(|n| format!(" a{n}=''")).collect();
    let costly = [
        ("pnpm-lock.yaml", format!("lockfileVersion: 9\na0: &a0 x\n{aliases}")),
        ("pnpm-lock.yaml", format!("lockfileVersion: 9\na: {}", "[".repeat(100_000))),
        ("package.json", format!(r#"{{"a": [{}0]}}"#, r#"{"":0},"#.repeat(200_000))),
        ("package-lock.json", r#"{"dependencies": {"a": "#.repeat(10_000)),
        ("Cargo.lock", format!("a = [{}]", "{},".repeat(200_000))),
        ("Cargo.toml", format!("{} = 1", ["a"; 30_000].join("."))),
        ("pom.xml", format!("<project>{}", "<a b='/>'><!--</a>-->".repeat(4000))),
        ("pom.xml", format!("<project{attributes}/>")),
        ("pom.xml", "<!DOCTYPE project [<!ENTITY a 'b'>]><project>&a;</project>".into()),
        ("Gemfile.lock", format!("GIT\n  remote: {}\n  specs:\n{packages}", "a".repeat(100_000))),
        ("requirements.txt", "a-==1\n".into()),
        ("requirements.txt", "a[b-]\n".into()),
    ];
    for (path, text) in costly {
        assert_eq!(read(path, "", &text), (Vec::new(), false), "{path}: {text:.60}");
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn damaged_files_never_panic_and_equal_ones_never_differ(
        (path, text) in select(SAMPLES).prop_flat_map(|(path, text, _)| (Just(path), damaged(with_digit(text, "7")))),
    ) {
        prop_assert_eq!(read(path, &text, &text).0, [""; 0]);
    }
}
