//! Reads a value that may be a credential, and tells one from a placeholder, a label or code.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::text::terms;

/// A value is judged by its start, which bounds the work on one that is not masked.
const JUDGED_BYTES: usize = 64;
const MIN_MIXED_BYTES: usize = 6;
const MIN_RANDOM_BYTES: usize = 16;

/// Words of samples, schemas and messages. A value that has one is not taken for a password made of words.
const ORDINARY_WORDS: &str = "a admin an and any are bar baz be bearer blank bool boolean bytes can change changeit changeme \
    config default demo different dev development disabled dummy empty enabled encrypted env error example fake false field foo foobar for \
    from guest hash hashed here hidden in include inherit input invalid is it key masked me missing must my mysql name new \
    nil no none not null nullable number object of off old omit on optional or origin other placeholder plain postgres \
    private prompt public read redacted replace required root same sample should some something str string temp test \
    testing text the this to todo true undefined unknown unset user username value varchar with write wrong yes your";
const SAMPLE_WORDS: &str = "access api basic db mypassword oauth pass passwd password pw pwd secret token x";
/// These are followed by a number in the names of types, algorithms and variables.
const NUMBERED_WORDS: &str = "aes arg argon base blake bytes chacha crc ec ed es f float hmac hs http i int ipv latin md oauth \
    p param pbkdf pkcs poly rfc rs rsa s secp sha str string tls tmp u uint utf v val value var win x";

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) \$\{ | \$\( | \{\{ | \{% | <% | <\? | \#\{ | \\\( | \{[\w.:\[\]]*\} | %\(\w+\) | ^%\w+%$ | ^%[-+\d.]*[a-z]$ | %s\b # templates
        | ^\$(?:[A-Z_][A-Z\d_]*|[A-Za-z_][A-Za-z_.:]*\d?|\d)(?:$|[/:$-]) | ^[<\[{(].*[>\]})]$ | ^__\w+__$ | ^@\w+@$ | ^:[a-z_]+$
        | \*\*\* | \.\.\. | \xE2\x80[\xA2\xA6] | (?i:xxxx|^your|redacted|placeholder|^change_?me)
        | ^[~^<>=v\ ]*\d+\.[\dx*]+(?:$|[.,\ -]) | ^sha\d+[-:] | ^\d{4}-\d\d-\d\d | ^\#[[:xdigit:]]{3,8}$     # versions, digests, dates, colours
        | ^[\w+]+:// | ^arn: | ^(?:\.\.?|~|[A-Z]:)[/\\] | ^/[a-z_.-]+(?:/|$)                               # addresses and paths
        | \.(?:pem|key|crt|pub|txt|json|ya?ml|toml|xml|html?|md|rst|[jt]sx?|py|rb|go|rs|php|png|svg)$
        | ^\*.*\*$ | ^\d\*[a-z]+$ | ^\^ | \[\w-\w | ^[a-z_]+\|[a-z_]{3}                                                            # rules of validation",
    )
});

/// What a value must be like to count as a credential. The less its context says, the more is asked of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// Anything but a sample.
    Any,
    /// Anything that a person might choose, plain words too.
    Chosen,
    /// Letters with digits or symbols.
    Mixed,
    /// A word of letters and digits.
    MixedWord,
    Random,
}

/// Classes such as `\w` are ASCII, which builds many times faster.
pub fn pattern(source: &str) -> Regex {
    Regex::new(&format!("(?-u){source}")).expect("a valid pattern")
}

/// The credential that starts at `start`, if there is one. `if_bare` is what it needs if it has no quotes, given its
/// start and the text after that; and a bare one stops at any of `ends`.
pub fn credential_at(
    text: &str,
    start: usize,
    if_quoted: Needs,
    ends: &str,
    if_bare: impl FnOnce(&str, &str) -> Option<Needs>,
) -> Option<Range<usize>> {
    let rest = &text[start..];
    if let Some(inside) = quoted(rest) {
        return if_quoted.is_met_by(&rest[inside.clone()]).then(|| start + inside.start..start + inside.end);
    }
    let length = |text: &str| {
        let is_end =
            |it: char| it.is_whitespace() || it.is_control() || "\"'`\\“”‘’，。".contains(it) || ends.contains(it);
        let end = text.char_indices().find(|&(at, it)| is_end(it) || text[at..].starts_with("</"));
        text[..end.map_or(text.len(), |(at, _)| at)].trim_end_matches(['.', ',', ';', ':', '?', ')', ']', '}']).len()
    };
    let (bare, after) = rest.split_at(length(judged(rest)));
    if_bare(bare, after)?.is_met_by(bare).then(|| start..start + length(rest))
}

/// The inside of the string that opens `text`, which may itself be inside a string and have its quotes escaped.
fn quoted(text: &str) -> Option<Range<usize>> {
    static OPENING: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?:[bruLN@]?(\\{0,3}["'])|(`)|\xE2\x80[\x98\x9C])(?:""|'')?"#));
    let opening = OPENING.captures(text.as_bytes())?;
    let start = opening.get_match().end();
    let (inside, mark) = (&text[start..], opening.iter().skip(1).flatten().next().map(|mark| &text[mark.range()]));
    let mut is_escaped = false;
    let end = inside.char_indices().find(|&(at, next)| {
        let closes = mark.map_or("”’“‘".contains(next), |mark| inside[at..].starts_with(mark));
        let stops = next == '\n' || (!is_escaped && closes);
        is_escaped = !is_escaped && next == '\\';
        stops
    });
    // A string that was cut short still gives away its start.
    let closed = end.map(|(end, _)| end).filter(|end| !inside[*end..].starts_with('\n'));
    let unclosed =
        || inside.find(|it: char| !it.is_ascii_alphanumeric() && !"+/=_-".contains(it)).unwrap_or(inside.len());
    let end = closed.or_else(|| Some(unclosed()).filter(|end| is_random(&inside[..*end])))?;
    let value = &inside[..end];
    // In `"password=" + password + "&"`, the first quote closes a string.
    let joins = |mark| value.starts_with(mark) && (value.ends_with(mark) || value.contains([' ', '(', ')']));
    let is_between_strings = value.starts_with([' ', ',', ')', ']', '}', ';', ':'])
        || ['+', '.', '&', '|', '<'].into_iter().any(joins)
        || ["\",", "\":", "\"}", "\"]"].iter().any(|it| value.contains(it));
    (!is_between_strings).then_some(start..start + end)
}

fn judged(value: &str) -> &str {
    &value[..value.floor_char_boundary(JUDGED_BYTES)]
}

impl Needs {
    pub fn is_met_by(self, whole: &str) -> bool {
        let value = judged(whole);
        let is_like_one = match self {
            Self::Any => !is_sample(value),
            Self::Chosen => is_mixed(value) || is_plain(value),
            Self::Mixed => is_mixed(value),
            Self::MixedWord => is_token(value) && value.split(['_', '-', '.', '/', ':']).any(has_letters_and_digits),
            Self::Random => false,
        };
        (is_like_one || is_random(value)) && !PLACEHOLDER.is_match(value.as_bytes())
    }
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Whether it speaks of a credential, as a variable's or a setting's name does.
pub fn is_about_credentials(value: &str) -> bool {
    let value = value.to_ascii_lowercase();
    ["pass", "pwd", "secret", "token", "credential", "key"].iter().any(|word| value.contains(word))
}

fn is_token(value: &str) -> bool {
    !value.contains([' ', '(', '<', '[', ',', '\\']) && value.is_ascii()
}

fn is_mixed(value: &str) -> bool {
    let has_symbol =
        value.chars().skip(1).any(|it| "!@#$%^&*".contains(it)) && value.contains(|it: char| it.is_ascii_alphabetic());
    !value.contains(' ') && (has_letters_and_digits(value) || (has_symbol && value.len() >= MIN_MIXED_BYTES))
}

/// Apart from the digits of words such as `sha256`.
fn has_letters_and_digits(value: &str) -> bool {
    let is_digit = |it: char| it.is_ascii_digit();
    let is_unusual =
        |part: &str| part.contains(is_digit) && !is_listed(part.trim_end_matches(is_digit), NUMBERED_WORDS);
    value.len() >= MIN_MIXED_BYTES
        && value.contains(is_digit)
        && value.contains(|it: char| it.is_ascii_alphabetic())
        && terms::words(value).flat_map(|(_, word)| terms::parts(word)).any(is_unusual)
}

/// Such as `pass`, `my_password` or `GITHUB_TOKEN`.
fn is_sample(value: &str) -> bool {
    let is_stock = |part| is_listed(part, ORDINARY_WORDS) || is_listed(part, SAMPLE_WORDS);
    value.len() < 4
        || value.bytes().all(|it| it.is_ascii_uppercase() || it == b'_')
        || terms::words(value).flat_map(|(_, word)| terms::parts(word)).all(is_stock)
}

/// A number, or words that are no label, name or message.
fn is_plain(value: &str) -> bool {
    let is_label =
        value.starts_with(char::is_uppercase) && (value.contains([' ', '_']) || terms::parts(value).len() == 1);
    let is_ordinary = |(_, word)| terms::parts(word).into_iter().any(|part| is_listed(part, ORDINARY_WORDS));
    value.len() >= 5
        && value.bytes().all(|it| it.is_ascii_alphanumeric() || b" -_".contains(&it))
        && value.bytes().any(|it| it != value.as_bytes()[0])
        && !matches!(value.matches(' ').count(), 1 | 2)
        && !is_label
        && (!is_about_credentials(value) || (value.len() >= 12 && value.bytes().all(|it| it.is_ascii_lowercase())))
        && !terms::words(value).any(is_ordinary)
}

/// Names keep to one kind of character for a word at a time. Generated text changes at every second or third.
pub fn is_random(value: &str) -> bool {
    let bytes = judged(value).as_bytes();
    if bytes.len() < MIN_RANDOM_BYTES
        || !bytes.iter().all(|it| it.is_ascii_alphanumeric() || b"+/=_.~%:|-".contains(it))
    {
        return false;
    }
    let changes = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    let lower_case = bytes.iter().filter(|it| it.is_ascii_lowercase()).count();
    let is_wordy = lower_case * 3 > bytes.len() * 2 && bytes.iter().filter(|it| it.is_ascii_digit()).count() < 3;
    let capitals = bytes.iter().filter(|it| it.is_ascii_uppercase()).count();
    let bytes_per_change =
        if bytes.iter().any(u8::is_ascii_digit) && capitals * 3 >= bytes.len() && lower_case * 4 >= bytes.len() {
            8
        } else {
            5
        };
    bytes.windows(2).filter(changes).count() * bytes_per_change >= bytes.len() && !is_wordy
}
