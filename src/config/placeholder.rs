//! Tells a value from text that only stands for one. Taken as written, `${BOT_KEY}` would be a key that anybody can guess.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('“', '”'), ('‘', '’')];

/// What a shell or a template would have replaced. The short forms count only as a whole word, since a random password
/// or an escape in an address can hold their like.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\$\{.*\} | \$\(.*\) | \{\{.*\}\} | <%.*%> | \#\{.*\} | ^`.*`$ | (?i:^\$?env[:.]\w+$)
        | (^|[\s:/\\@=]) ( \$([A-Za-z_]+|[A-Z_][A-Z0-9_]*|[a-z_][a-z0-9_]*) | \$env:\w+ | %[A-Za-z_]\w+% | <[\w\s.'/-]+>
                         | \{[A-Za-z_]+\} ) ($|[\s:/\\@.])",
    )
});

/// What examples show in a secret's place, what a failed look-up prints, and other tools' ways to point at a secret.
static STAND_IN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i: (^|[\W_]) (change|replace)[\s_-]?(me|it|this|with) ($|[\W_]|\d+$)
             | (^|[\s_-]) your[\s_-]?([a-z]+[\s_-]){0,3}(api)?(key|token|secret|password|pat)([\s_-]?here)?$
             | (key|token|secret|password)[\s_-](goes[\s_-])?here$
             | ^\W*(todo|tbd|fixme|placeholder|redacted|null|nil|undefined)\W*$ | ^([a-z]+[_-]){0,3}(x{3,}|\*{3,})$
             | ^(env|file|secret|vault|op|keyring|ssm|sm|cmd|exec): | ^(os\.environ|process\.env|arn:aws:|ref\+|@Microsoft\.) )
        | ^None$ | (\.\.\.|…)$ | ^\[[\w\s-]+\]$ | ^__[A-Z_]+__$ | ^@[A-Z_]+@$ | ^ENC\[
        | ^(export\s)?[A-Z][A-Z_]*_(KEY|TOKEN|SECRET|PASSWORD|URL)($|\s*=)",
    )
});

/// Base64 has slashes too, but hardly ever only small letters between them.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^@?(~|\.\.?|[A-Za-z]:)[/\\] | ^@?/([a-z]{3,}|Users)/[^+=]+$ | ^(secrets?|keys?|config|\.[a-z]+)/[\w./-]+$
        | ^[\w./\\-]+\.(pem|key|txt|token|secret|env)$",
    )
});

fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?x){source}")).expect("a valid pattern")
}

/// Without the space and the quotes around it, which `docker --env-file` and Windows's `set` and `echo` leave on.
pub fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inner = QUOTES.iter().find_map(|&(open, close)| text.strip_prefix(open)?.strip_suffix(close));
    inner.map_or(text, str::trim)
}

pub fn holds_variable(text: &str) -> bool {
    VARIABLE.is_match(text)
}

pub fn looks_like_a_path(text: &str) -> bool {
    PATH.is_match(text)
}

/// Why this cannot be the secret that its writer meant. `beside` is the settings file's folder.
pub fn secret_fault(text: &str, beside: Option<&Path>) -> Option<&'static str> {
    if text.is_empty() {
        Some("the secret is empty")
    } else if text.contains([char::REPLACEMENT_CHARACTER, '\0']) {
        Some("it is not UTF-8")
    } else if holds_variable(text) {
        Some("it holds a placeholder, and Sluice expands no variables")
    } else if STAND_IN.is_match(text) {
        Some("it is a placeholder, not a secret")
    } else if looks_like_a_path(text) || beside.into_iter().chain([Path::new("")]).any(|it| it.join(text).is_file()) {
        Some("it is a path, not a secret")
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};

    use super::*;

    #[test]
    fn real_secrets_pass() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let bytes: Vec<u8> = (0..24).map(|_| random.u8(..)).collect();
            for secret in [BASE64_STANDARD.encode(&bytes), BASE64_URL_SAFE_NO_PAD.encode(&bytes), hex::encode(&bytes)] {
                assert_eq!(secret_fault(&secret, None), None, "{secret}");
            }
        }
        for secret in [
            "bot-key",
            "EMPTY",
            "team/app",
            "pa$$w0rd",
            "$k3Jd9xQ",
            "$2b$12$abcDEF",
            "50%off%now",
            "correct horse battery staple",
            "redis://:p%C3%A9%2Fss@valkey:6379/0",
            "unix:///run/valkey.sock",
            "-----BEGIN KEY-----\nAb/+\n-----END KEY-----",
        ] {
            assert_eq!(secret_fault(secret, None), None, "{secret}");
        }
    }
}
