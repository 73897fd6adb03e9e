//! Credentials that are given a name: in code, in settings, in a connection string or in a sentence.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::value::{Needs, credential_at, is_about_credentials, is_random, pattern};
use crate::text::terms;

const MAX_NAME_BYTES: usize = 64;
const MAX_LINK_BYTES: usize = 100;
/// Of an element's value that has a `<`.
const MAX_LOOSE_ELEMENT_BYTES: usize = 512;

/// What stands before `key` in the name of a secret one.
const SECRET_KEYS: &str = "access account admin api app application auth client consumer decryption deploy encryption hmac \
    jwt license licence master private service shared signing subscription write";
/// A name with one of these holds something that is about a credential, or is public.
const NOT_SECRET: &str = "address cache checksum commit digest file fingerprint foreign hash id idempotency ids name \
    partition path primary pub public publishable sha site sort type uri url";

/// From the word that matters to the name's end. It is for text in lower case, which is searched several times quicker.
static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:pass|pwd?\b|psk\b|secret|token|key|cred|auth|sess|\bsig\b)[\w-]*"));

/// What ties a name to its value.
static LINK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)^(?:
            (?<pairs> \\*["']?(?:,?\ |,?\r?\n[\ +-]*)\\*["']?value\\*["']?[:=]\ * )
          | (?<passes> \\*["'],\ * | (?:\ *=\ *)?\(["'][\w.@-]*["'],\ * | \( | (?:\\*["'][\])])?\ *(?:[=!]==?|\|\||\?\?|or\ )\ * )
          | (?<equals> (?:\\*["']\]?|\[\d*\]|\*\*|`)?
                (?: (?:[\ \t]*:\ *[&\w\[][\w\ '&<>\[\]|?.]*? | \ string)? [\ \t]*(?::=|\?=|=>|=|<-) | [\ \t]*:(?:\*\*|-)? | \xEF\xBC\x9A ) [\ \t]* )
          | (?<tags> > )
          | ,
          | \ *\|\ + | (?: [\ \t]+ (?i: (?:(?:for|of|on)\ (?:[\w.@-]+\ ){1,3}?)? (?:is|was|to):?\ (?:(?:now|still|set\ to)\ )? )? )
        )"#,
    )
});

pub fn find(text: &str) -> Vec<Range<usize>> {
    let (lower_case, mut done) = (text.to_ascii_lowercase(), 0);
    let secrets = NAME.find_iter(lower_case.as_bytes()).filter_map(|word| {
        let secret = Named::at(text, Some(word.range()).filter(|word| word.start >= done)?)?;
        done = secret.end;
        Some(secret)
    });
    secrets.collect()
}

/// A credential's name with its link to a value.
struct Named<'a> {
    text: &'a str,
    before: &'a str,
    name: &'a str,
    link: &'a str,
    /// Where the value starts.
    start: usize,
    needs: Needs,
}

impl<'a> Named<'a> {
    fn at(text: &'a str, word: Range<usize>) -> Option<Range<usize>> {
        let is_in_name = |it: &&u8| it.is_ascii_alphanumeric() || b"_-".contains(it);
        let earlier = text.as_bytes()[..word.start].iter().rev().take(MAX_NAME_BYTES).take_while(is_in_name).count();
        // The `n` of `\ntoken` is no part of the name.
        let first = word.start - earlier + usize::from(earlier > 0 && text[..word.start - earlier].ends_with('\\'));
        let (before, name) = (&text[..first], Some(&text[first..word.end]).filter(|it| it.len() <= MAX_NAME_BYTES)?);
        let ahead = &text.as_bytes()[word.end..text.len().min(word.end + MAX_LINK_BYTES)];
        let link = &text[word.end..][..LINK.find(ahead)?.end()];
        let opens_line = before.strip_suffix('"').unwrap_or(before).bytes().next_back().is_none_or(|it| it == b'\n');
        let is_row = opens_line && matches!(link, "," | "\",");
        if !is_row && link == "," {
            return None;
        }
        let named = Self { text, before, name, link, start: word.end + link.len(), needs: needs(name)? };
        // Finding the groups is slow, and most names have been dropped by now.
        let groups = LINK.captures(ahead)?;
        match ["pairs", "equals", "passes", "tags"].map(|kind| groups.name(kind).is_some()) {
            _ if is_row => named.in_row(),
            [true, ..] | [_, true, ..] => named.assigned(),
            [.., true, _] => named.passed(),
            [.., true] => named.tagged(),
            _ => named.said(),
        }
    }

    fn assigned(&self) -> Option<Range<usize>> {
        let Self { before, name, link, needs, .. } = *self;
        let in_query = link == "=" && before.ends_with(['?', '&']);
        let in_connection =
            link == "=" && (before.trim_end_matches(' ').ends_with(';') || matches!(name, "Password" | "Pwd"));
        let if_bare = |value: &str, after: &str| {
            let in_environment = self.is_capitals() && link == "=" && !after.starts_with([',', ')', ';', '}']);
            if in_query || in_connection || in_environment || self.is_flag() {
                let is_constant = value.bytes().all(|it| it.is_ascii_uppercase() || it == b'_');
                return (!is_constant && !is_expression(value)).then_some(needs);
            }
            // After a quoted name, a value with no quotes is a number or code.
            let is_data = !link.starts_with(['"', '\'', '\\']) || link.contains("value");
            let is_last = after.is_empty() || after.starts_with(['\r', '\n']);
            let in_yaml = self.is_capitals() && link == ": " && is_last && !value.contains(char::is_uppercase);
            (is_data && !is_code(value, after)).then_some(if in_yaml { needs } else { needs.max(Needs::Mixed) })
        };
        let ends = if in_query {
            "&#"
        } else if in_connection {
            ";"
        } else {
            ""
        };
        let is_ternary = link.contains(" :") && before.trim_end_matches(['"', '\'']).ends_with("? ");
        credential_at(self.text, self.start, if is_ternary { Needs::Random } else { needs }, ends, if_bare)
    }

    /// An argument, a default or the other side of a comparison.
    fn passed(&self) -> Option<Range<usize>> {
        let is_in_list = self.link.starts_with(['"', '\'', '\\'])
            && self.link.contains(',')
            && !self.before.trim_end_matches(['"', '\'', '\\']).ends_with('(');
        credential_at(self.text, self.start, self.needs.max(Needs::Mixed), "", |_, _| None).filter(|_| !is_in_list)
    }

    /// In CSV, as `name,value`. With more cells it may be a heading, so that takes a random value.
    fn in_row(&self) -> Option<Range<usize>> {
        let needs = self.needs.max(Needs::Mixed);
        let secret =
            credential_at(self.text, self.start, needs, ",", |it, after| (!is_code(it, after)).then_some(needs))?;
        let is_last = self.text[secret.end..].trim_start_matches('"').chars().next().is_none_or(char::is_control);
        Some(secret).filter(|secret| is_last || is_random(&self.text[secret.clone()]))
    }

    fn tagged(&self) -> Option<Range<usize>> {
        let in_element = |_: &str, _: &str| self.before.ends_with('<').then_some(self.needs);
        let start = self.text.len() - self.text[self.start..].trim_start_matches("<![CDATA[").len();
        let value = |text, ends| credential_at(text, start, Needs::Random, ends, in_element);
        let is_closed = |secret: &Range<usize>| self.text[secret.end..].starts_with("</");
        let near = &self.text[..self.text.floor_char_boundary(start + MAX_LOOSE_ELEMENT_BYTES)];
        let secret = (value(near, "").filter(is_closed))
            .or_else(|| value(self.text, "<").filter(|it| is_closed(it) || is_random(&self.text[it.clone()])))?;
        Some(secret.start..secret.start + self.text[secret].trim_end_matches("]]>").len())
    }

    /// In a sentence or a table, or after a flag or a directive such as `#define`.
    fn said(&self) -> Option<Range<usize>> {
        let is_directive = self.is_flag() || (self.is_capitals() && self.link.trim().is_empty());
        // A sentence about a token, a key or a pass can go on with any name.
        let is_clear = is_directive
            || (self.needs <= Needs::Mixed && !self.name.to_lowercase().replace("requirepass", "").ends_with("pass"));
        let in_sentence = if is_clear { self.needs.max(Needs::Mixed) } else { Needs::Random };
        let if_bare = |value: &str, after: &str| (!is_code(value, after)).then_some(in_sentence);
        let secret =
            credential_at(self.text, self.start, if is_directive { self.needs } else { in_sentence }, "", if_bare)?;
        // Markdown quotes code in the same way.
        Some(secret)
            .filter(|secret| !self.text[..secret.start].ends_with('`') || !is_code(&self.text[secret.clone()], ""))
    }

    fn is_flag(&self) -> bool {
        self.name.starts_with("--")
    }

    fn is_capitals(&self) -> bool {
        !self.name.contains(char::is_lowercase)
    }
}

/// What a name asks of its value, or `None` if it is not a credential's.
fn needs(name: &str) -> Option<Needs> {
    let words =
        name.split('-').flat_map(terms::parts).map(|word| word.trim_end_matches(char::is_numeric).to_ascii_lowercase());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let is_in = |list: &str, word: &str| list.split(' ').any(|listed| listed == word);
    let ends_in = |list: &str, word: &str| list.split(' ').any(|listed| word.ends_with(listed));
    let (last, rest) = words.split_last()?;
    let is_password = |word: &str| ends_in("password passwd passphrase passcode secret secretkey", word);
    let qualifier =
        last.strip_suffix("key").map(|own| if own.is_empty() { rest.last().map_or("", |it| it) } else { own });
    Some(match last.as_str() {
        _ if is_password(last) || qualifier == Some("secret") => Needs::Chosen,
        "pass" | "pwd" | "pw" if !rest.is_empty() && !name.contains(char::is_lowercase) => Needs::Chosen,
        "pass" | "pwd" | "pw" | "psk" | "requirepass" | "masterauth" | "storepass" | "keypass" | "sshpass"
        | "dbpass" => Needs::Mixed,
        _ if is_in(NOT_SECRET, last) => return None,
        _ if qualifier.is_some_and(|it| is_in(SECRET_KEYS, it)) => Needs::MixedWord,
        _ if ends_in("token credential credentials creds authorization", last) || last == "auth" => Needs::MixedWord,
        _ if rest.iter().any(|word| is_in(NOT_SECRET, word)) => return None,
        _ if rest.iter().any(|word| is_password(word)) => Needs::MixedWord,
        _ if words.iter().any(|word| is_in("key token auth session sessionid jsessionid phpsessid sig", word)) => {
            Needs::Random
        }
        _ => return None,
    })
}

/// Whether a value with no quotes is more likely a variable, a type or an expression than a setting's text.
fn is_code(value: &str, after: &str) -> bool {
    let is_name =
        value.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_') && !value.starts_with(char::is_numeric);
    let goes_on = [")", ";", ",\n", ",\r", " {", " }", " ="].iter().any(|next| after.starts_with(next));
    let is_snake_case =
        value.contains('_') && !(value.contains(char::is_uppercase) && value.contains(char::is_lowercase));
    is_expression(value) || (is_name && !is_random(value) && (goes_on || is_snake_case || is_about_credentials(value)))
}

fn is_expression(value: &str) -> bool {
    static EXPRESSION: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?x) ^[-&*!@$:+]*[A-Za-z_][\w.]*(?:[?!]?[(\[<{]|::|->|[?!]\.)   # a call, an index or a generic type
              | ^[&*!@$:]*[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+!?$ | ^[&*@$:][a-z_]\w*$   # a field or a reference
              | ^[(\[{<|/=-] | ^0x | ^\w+\*$ | [,;][\w.$]+[=:,(] | &&|\|\|",
        )
    });
    EXPRESSION.is_match(value.as_bytes()) && !is_random(value)
}
