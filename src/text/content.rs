//! What a file's bytes are, and their text if they have one.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::language::Language;

/// How much of a file git itself looks at to call it binary.
const SNIFFED_BYTES: usize = 8000;

const SECRET_ENDINGS: &str = "netrc pgpass pypirc htpasswd p12 pfx jks keystore ppk kdbx keytab tfstate kubeconfig \
    dockercfg s3cfg git-credentials vault-token vault_pass vault_password";
const SECRET_FILES: &str = "id_rsa id_dsa id_ecdsa id_ed25519 _netrc .my.cnf .dev.vars master.key terraform.tfstate.backup \
    application_default_credentials.json .aws/credentials .gem/credentials .cargo/credentials .cargo/credentials.toml \
    .docker/config.json .kube/config";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Some bytes were not valid, and became U+FFFD; or the file [`may_hide_text`].
    pub lossy: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Content<'a> {
    Text(Decoded<'a>),
    Binary,
    /// A Git LFS pointer, with the size of the object it stands for.
    Lfs {
        size: u64,
    },
    /// A file whose purpose is to hold secrets.
    Withheld,
}

/// UTF-8, unless a byte-order mark says UTF-16. Encodings are never guessed.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, lossy) = UTF_8.decode(bytes);
    Decoded { text, lossy }
}

pub fn classify<'a>(path: &str, bytes: &'a [u8]) -> Content<'a> {
    if is_secret_path(path) {
        return Content::Withheld;
    }
    if is_binary(path, &decode(&bytes[..bytes.len().min(SNIFFED_BYTES)]).text) {
        return Content::Binary;
    }
    let decoded = decode(bytes);
    if is_private_key(path, &decoded.text) {
        return Content::Withheld;
    }
    let lossy = decoded.lossy || may_hide_text(path, bytes);
    lfs_size(&decoded.text).map_or(Content::Text(Decoded { lossy, ..decoded }), |size| Content::Lfs { size })
}

/// `UTF-16LE` or `UTF-16BE`, if a byte-order mark says so.
pub fn utf16(bytes: &[u8]) -> Option<&'static str> {
    Encoding::for_bom(bytes).filter(|(encoding, _)| *encoding != UTF_8).map(|(encoding, _)| encoding.name())
}

/// A shell, PHP and an agent pass over UTF-16's mark and read the bytes, which decoding turns into other characters.
pub fn may_hide_text(path: &str, bytes: &[u8]) -> bool {
    let is_read_as_bytes = || match Language::of_path(path).map(Language::name) {
        Some(language) => matches!(language, "Shell" | "Batchfile" | "PHP" | "Markdown"),
        None => !path.rsplit('/').next().unwrap_or_default().contains('.'),
    };
    let hides = |unit: &u16| *unit > 0xff && unit.to_be_bytes().iter().all(|it| matches!(it, 0 | 9..=13 | b' '..=b'~'));
    utf16(bytes).is_some()
        && (is_read_as_bytes() || !bytes.contains(&0))
        && decode(bytes).text.encode_utf16().filter(hides).nth(3).is_some()
}

/// Whether the name alone says that the file holds secrets. Templates such as `.env.example` do not.
pub fn is_secret_path(path: &str) -> bool {
    let path = path.to_lowercase();
    let name = path.rsplit('/').next().unwrap_or_default();
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_template =
        name.split(['.', '-', '_']).any(|part| matches!(part, "example" | "sample" | "template" | "dist"));
    let is_env = name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_']))
        || extension == "env"
        || name == ".envrc";
    let is_whole_name = |tail| path.strip_suffix(tail).is_some_and(|folder| folder.is_empty() || folder.ends_with('/'));
    // Rails keeps a bare key for each environment.
    let is_rails_key = extension == "key" && path.contains("config/credentials/");
    (is_env && !is_template)
        || is_rails_key
        || SECRET_ENDINGS.split(' ').any(|ending| ending == extension)
        || SECRET_FILES.split(' ').any(is_whole_name)
}

/// Whether only the whole text can tell that the file is not a private key.
pub fn may_be_key(path: &str) -> bool {
    path.rsplit_once('.')
        .is_some_and(|(_, extension)| ["pem", "key"].iter().any(|it| it.eq_ignore_ascii_case(extension)))
}

/// Git takes any NUL for binary, but a script, a template or a log may have one in a string.
fn is_binary(path: &str, start: &str) -> bool {
    let is_odd = |it: &char| *it == char::REPLACEMENT_CHARACTER || (it.is_control() && !it.is_whitespace());
    // The start may end inside a character.
    let is_garbled = || start.trim_end_matches(char::REPLACEMENT_CHARACTER).contains(char::REPLACEMENT_CHARACTER);
    start.contains('\0')
        && (Language::of_path(path).is_none() && is_garbled()
            || start.chars().filter(is_odd).count() * 16 > start.len())
}

/// A key file. Source code that embeds a key is shown, with the key masked.
fn is_private_key(path: &str, text: &str) -> bool {
    let opens_key = |line: &str| line.starts_with("-----BEGIN ") && line.contains("PRIVATE KEY");
    let lines_to_read = if may_be_key(path) { usize::MAX } else { 1 };
    text.trim_start().lines().take(lines_to_read).any(opens_key)
}

fn lfs_size(text: &str) -> Option<u64> {
    let pointer = text.strip_prefix("version https://git-lfs.github.com/spec/").filter(|rest| rest.len() < 1024)?;
    pointer.lines().find_map(|line| line.strip_prefix("size ")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_nuls_do_not_make_text_binary_under_any_name() {
        let script = "#!/bin/sh\n# Splits the records.\necho \"\0\"\n";
        for path in ["bin/tool", "a.sh", "a.erb", "a.log"] {
            assert_eq!(classify(path, script.as_bytes()), text(script, false), "{path}");
        }
        assert_eq!(classify("bin/tool", &[b"\xff", script.as_bytes()].concat()), Content::Binary);
    }

    fn text(text: &str, lossy: bool) -> Content<'_> {
        Content::Text(Decoded { text: text.into(), lossy })
    }

    #[test]
    fn byte_order_marks_are_honoured_and_nothing_is_guessed() {
        assert_eq!(classify("a.ps1", b"\xff\xfeh\0i\0"), text("hi", false));
        assert_eq!(classify("a.cs", b"\xef\xbb\xbfhi\r\n"), text("hi\r\n", false));
        assert_eq!(classify("a.java", b"\x90\xbf hi"), text("\u{fffd}\u{fffd} hi", true));
        assert_eq!(classify("a.png", b"\x89PNG\0\0"), Content::Binary);
    }

    #[test]
    fn a_pointer_gives_the_size_of_its_object() {
        let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 52428800\n";
        assert_eq!(classify("data.csv", pointer), Content::Lfs { size: 52_428_800 });
    }

    #[test]
    fn secret_files_are_withheld_and_their_templates_are_not() {
        for path in [
            ".env",
            ".env-production",
            ".env_local",
            "api/.env.production",
            "prod.env",
            "home/.ssh/id_rsa",
            "a/.aws/credentials",
            ".netrc",
            "config/master.key",
            "config/credentials/production.key",
            "infra/prod.tfstate",
        ] {
            assert_eq!(classify(path, b"x"), Content::Withheld, "{path}");
        }
        for path in [
            ".env.example",
            ".env-sample",
            ".environment",
            "sample.env",
            "src/env.rs",
            "bin/env",
            "id_rsa.pub",
            "cert.pem",
            "webmaster.key",
        ] {
            assert_eq!(classify(path, b"x"), text("x", false), "{path}");
        }
        assert_eq!(classify("notes.txt", b"-----BEGIN EC PRIVATE KEY-----\nAAAA\n"), Content::Withheld);
        assert_eq!(classify("both.pem", b"Bag Attributes\n-----BEGIN PRIVATE KEY-----\nAAAA\n"), Content::Withheld);
    }
}
