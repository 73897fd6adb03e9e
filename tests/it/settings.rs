//! Settings: their layers, their mistakes, and the example file.

use serde_json::{Value, json};
use sluice::internal::{Settings, load};

use crate::harness::{command, folder, shop};

const EXAMPLE: &str = include_str!("../../config/sluice.toml");

fn from(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Result<Settings, String> {
    let folder = folder(&[("sluice.toml", file)]);
    let variables = variables.iter().map(|(name, value)| (name.to_string(), value.to_string()));
    load(Some(&folder.path().join("sluice.toml")), variables, &[]).map_err(|error| error.to_string())
}

#[test]
fn the_example_file_is_the_defaults_and_names_every_key() {
    let defaults = json!(Settings::default());
    assert_eq!(json!(from(EXAMPLE, &[]).unwrap()), defaults);
    for (section, keys) in
        defaults.as_object().unwrap().iter().filter_map(|(name, keys)| Some((name, keys.as_object()?)))
    {
        let text = EXAMPLE.split_once(&format!("\n[{section}]")).unwrap().1.split("\n[").next().unwrap();
        for (key, default) in keys {
            let start = if *default == Value::Null { "\n# " } else { "\n" };
            assert!(text.contains(&format!("{start}{key} = ")), "{section}.{key} is not in the example");
        }
    }
}

#[test]
fn settings_keep_their_names_and_defaults() {
    insta::assert_json_snapshot!(Settings::default());
}

#[test]
fn each_layer_overrides_the_one_before() {
    let file = "[server]\nmax_concurrent = 1\nmax_queued = 2\n[github]\ntoken = 'from-file'";
    let variables = [
        ("SLUICE_SERVER__MAX_QUEUED", "3"),
        ("SLUICE_SERVER__MAX_CONCURRENT", ""),
        ("SLUICE_AUTH__ALLOWED_REPOS", "acme/*, local:x"),
        ("SLUICE_PORT", "tcp://set-by-kubernetes"),
        ("GITHUB_TOKEN", "usual"),
    ];
    let settings = from(file, &variables).unwrap();
    assert_eq!((settings.server.max_concurrent, settings.server.max_queued), (1, 3));
    assert_eq!(["Acme/Shop", "local:x"].map(|repo| settings.auth.allowed_repos.allows(repo)), [Some(true); 2]);
    assert_eq!(settings.github.token.unwrap().expose(), "from-file");
    assert_eq!(from("", &variables).unwrap().github.token.unwrap().expose(), "usual");

    let listen = |address: &str| ("server.listen".to_owned(), address.to_owned());
    let variables = [("SLUICE_SERVER__LISTEN".to_owned(), "127.0.0.1:1".to_owned())];
    assert_eq!(load(None, variables, &[listen("localhost:2")]).unwrap().server.listen.port(), 2);
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let text = "\u{feff}[server]\r\nmax_queued = 7\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        assert_eq!(from(bytes, &[]).unwrap().server.max_queued, 7);
    }
}

#[test]
fn another_encoding_is_refused_where_it_would_change_a_value() {
    assert_eq!(from(b"# Gr\xf6\xdfe\nserver.max_queued = 7 # gr\xf6\xdfer", &[]).unwrap().server.max_queued, 7);
    assert!(from(b"\ncache.dir = '/tmp/gr\xf6\xdfe'", &[]).unwrap_err().contains("line 2: it is not UTF-8"));
    let secrets = folder(&[("latin", &b"gr\xf6\xdfe"[..]), ("wide", b"k\x001\x00")]);
    for name in ["latin", "wide"] {
        let path = secrets.path().join(name).display().to_string();
        assert!(from("", &[("SLUICE_GITHUB__TOKEN__FILE", &path)]).unwrap_err().contains("not UTF-8"), "{name}");
    }
}

#[test]
fn a_secret_can_come_from_a_file() {
    let secrets = folder(&[("token", "s3cret\r\n")]);
    let path = secrets.path().join("token").display().to_string();
    let settings = from(
        format!("auth.keys = [{{ name = 'a', key = {{ file = '{path}' }} }}]"),
        &[("SLUICE_GITHUB__TOKEN__FILE", &path)],
    )
    .unwrap();
    assert_eq!([settings.github.token.unwrap().expose(), settings.auth.keys[0].key.expose()], ["s3cret"; 2]);
}

#[test]
fn a_mistake_is_named_and_no_secret_is_shown() {
    for (file, variable, named) in [
        ("[server]\nmax_concurent = 1", None, "max_concurent"),
        ("[sever]\nx = 1", None, "sever"),
        ("[server]\nmax_concurrent = 0", None, "server.max_concurrent"),
        ("[server]\nmax_concurrent = -1", None, "server.max_concurrent"),
        ("[server]\nmax_concurrent = 1.5", None, "server.max_concurrent"),
        ("[server]\nlisten = '8080'", None, "server.listen"),
        ("[github]\napi_url = 'localhost:8900'", None, "github.api_url"),
        ("[github]\ntoken = s3cret", None, "line 2"),
        ("[auth]\nkeys = ['s3cret']", None, "auth.keys"),
        ("[auth]\nkeys = [{ name = 'a', key = 's3cret', share = 2 }]", None, "share"),
        ("[local]\ndemo = '/no/such/folder'", None, "local.demo"),
        ("", Some(("SLUICE_HTTP__ATTEMPTS", "many")), "http.attempts"),
        ("", Some(("SLUICE_HTTP__ATEMPTS", "2")), "atempts"),
        ("", Some(("SLUICE_HTTP_ATTEMPTS", "2")), "SLUICE_HTTP__ATTEMPTS"),
        ("", Some(("SLUICE_AUTH__KEYS", "s3cret")), "auth.keys"),
        ("", Some(("SLUICE_AUTH__KEYS", r#"[{"key": s3cret}]"#)), "malformed"),
        ("", Some(("SLUICE_HTTP__ATTEMPTS", "s3cret")), "a whole number"),
        ("", Some(("SLUICE_GITHUB__TOKEN__FILE", "s3cret")), "github.token"),
        ("", Some(("SLUICE_LLM__BASE_URL", "https://me:s3cret@host:port")), "llm.base_url"),
        ("", Some(("SLUICE_LLM__BASE_URL", "//me:s3cret@host")), "llm.base_url"),
        ("github.token.file = '/run/no/token'", None, "cannot read /run/no/token"),
        ("github.token = 'sluice.toml'", None, "it is a path"),
        ("", Some(("SLUICE_LLM__PROVIDER", "s3cret")), "one of openai, azure"),
        ("", Some(("SLUICE_LLM__MODEL", "${MODEL}")), "placeholder"),
        ("auth.allowed_repos = ['https://me:s3cret@github.com/acme']", None, "matches no repository"),
        ("server.max_queued = true", None, "a whole number"),
        ("auth.open = 2", None, "true or false"),
        ("cache.max_disc_mb = 2", None, "did you mean `max_disk_mb`"),
        ("log.level = “info”", None, "straight quotes"),
        ("watch.quota_share = 20", None, "at most 1"),
        ("repos = ['~/code/shop']", None, "is a path"),
        ("repos = ['local:shop']", None, "names no folder"),
        ("cache.dir = '$HOME/cache'", None, "write the whole path"),
        ("cache.dir = '~ada/cache'", None, "write the whole path"),
        ("cache.dir = \"C:\\temp\"", None, "single quotes"),
    ] {
        let message = from(file, variable.as_slice()).err().unwrap_or_default();
        assert!(message.contains(named) && !message.contains("s3cret"), "{file} {variable:?}: {message}");
    }
}

#[test]
fn what_stands_for_a_secret_is_refused_wherever_one_belongs() {
    let stand_ins = "${BOT_KEY}|$BOT_KEY|$(cat key)|{{ key }}|${{ secrets.KEY }}|<your key>|%BOT_KEY%|env:BOT_KEY|BOT_KEY|\
        changeme|CHANGE_ME|your-api-key|YOUR_TOKEN_HERE|...|sk-...|ghp_xxxx|null|op://vault/bot|\"$KEY\"|KEY_${N}|\
        /run/secrets/bot|~/key|./key|secrets/bot|app.pem|file:/key|GITHUB_TOKEN=abc|redis://:$PASSWORD@valkey";
    for text in stand_ins.split('|') {
        let files = folder(&[("key", text)]);
        let file = files.path().join("key").display().to_string();
        for (result, named) in [
            (from(format!("auth.keys = [{{ name = 'a', key = '{text}' }}]"), &[]), "`auth.keys[0].key`"),
            (from("", &[("SLUICE_AUTH__KEYS", &json!([{"name": "a", "key": text}]).to_string())]), "{ file = "),
            (from("", &[("SLUICE_CACHE__REDIS_URL", text)]), "`cache.redis_url`"),
            (from("", &[("SLUICE_LLM__API_KEY__FILE", &file)]), "`llm.api_key`"),
            (from("", &[("GITHUB_TOKEN", text)]), "`GITHUB_TOKEN`"),
        ] {
            let message = result.err().unwrap_or_default();
            assert!(message.contains(named), "{text}: {message}");
        }
    }
}

#[test]
fn a_value_may_be_spelt_as_people_spell_it() {
    let variables = [
        ("GITHUB_TOKEN", "\"s3cret\""),
        ("SLUICE_SERVER__MAX_QUEUED", "'7'"),
        ("SLUICE_AUTH__OPEN", "True"),
        ("SLUICE_AUTH__KEYS", r#"'[{"name": "a", "key": "k", "share": "0.5"}]'"#),
        ("SLUICE_AUTH__ALLOWED_REPOS", "acme/*, !acme/{hr,payroll}"),
        ("SLUICE_REPOS", "https://me:s3cret@github.com/acme/shop"),
    ];
    let settings = from("log.format = 'JSON'\nllm.anthropic_version = 2023-06-01", &variables).unwrap();
    assert_eq!(settings.github.token.as_ref().unwrap().expose(), "s3cret");
    assert_eq!(settings.auth.allowed_repos.allows("acme/payroll"), Some(false));
    let read = "/log/format /llm/anthropic_version /server/max_queued /auth/open /auth/keys/0/share /repos/0";
    let read: Vec<_> = read.split(' ').map(|pointer| json!(settings).pointer(pointer).cloned()).collect();
    assert_eq!(json!(read), json!(["json", "2023-06-01", 7, true, 0.5, "https://github.com/acme/shop"]));
}

#[test]
fn a_relative_path_in_the_file_must_be_in_one_place() {
    // The tests run in the project's folder, which has `docs` and `src`.
    let files = folder(&[("keys/bot", "k"), ("code/a.py", ""), ("src/a.py", "")]);
    let (root, here) = (files.path().canonicalize().unwrap(), std::env::current_dir().unwrap());
    let read = |text: &str, variables: &[(String, String)]| {
        std::fs::write(root.join("sluice.toml"), text).unwrap();
        load(Some(&root.join("keys/../sluice.toml")), variables.to_vec(), &[]).map_err(|error| error.to_string())
    };
    let text = "local = { a = 'code', b = 'docs', c = 'src' }\nauth.keys = [{ name = 'a', key.file = 'keys/bot' }]";
    assert!(read(text, &[]).unwrap_err().contains("`local.c`: both"));
    assert!(read("cache.dir = 'not-yet'", &[]).unwrap_err().contains("neither exists"));

    let settings = read(text, &[("SLUICE_LOCAL__C".into(), "./src".into())]).unwrap();
    assert_eq!(Vec::from_iter(settings.local.into_values()), [root.join("code"), here.join("docs"), "./src".into()]);
    assert_eq!(settings.own_files, [root.join("sluice.toml"), root.join("keys/bot")]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_tilde_is_the_home_folder_in_every_path() {
    let text = "cache.dir = '~/cache'\nlocal.a = '~/code'\ngithub.token.file = '~/token'";
    let home = folder(&[("sluice.toml", text), ("token", "t"), ("code/a.py", ""), ("other/code/b.py", "")]);
    let (github, working) = (shop().await, tempfile::tempdir().unwrap());
    let check = async |flags: &[&str]| {
        let unset = [("cache.dir", ""), ("github.token", ""), ("SLUICE_CONFIG", "~/sluice.toml")];
        let mut command = command(&github, working.path(), &unset);
        let ended = command.env("HOME", home.path()).current_dir(&working).arg("check").args(flags).output().await;
        String::from_utf8(ended.unwrap().stderr).unwrap()
    };
    assert_eq!(check(&["--local=my.home=~"]).await, "");
    assert_eq!(check(&["--config=~/sluice.toml"]).await, "");
    assert!(home.path().join("cache").is_dir() && working.path().read_dir().unwrap().count() == 0);
    assert!(check(&["--local=~/code", "--local=~/other/code"]).await.contains("both called `code`"));

    let ended = command(&github, working.path(), &[]).env("HOME", home.path()).args(["score", "~/none"]).output().await;
    assert!(String::from_utf8(ended.unwrap().stderr).unwrap().contains(home.path().join("none").to_str().unwrap()));
}

#[tokio::test]
async fn it_will_not_listen_beyond_loopback_unguarded() {
    let (github, scratch) = (shop().await, tempfile::tempdir().unwrap());
    let ended = command(&github, scratch.path(), &[]).args(["serve", "--listen", "0.0.0.0:0"]).output().await.unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("auth.open"));
}
