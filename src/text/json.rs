//! JSON that somebody else wrote: what it may cost to read, and what to say when it is wrong.

use regex::{Captures, regex};
use serde::de::DeserializeOwned;

use super::Masked;

/// About what a parsed value takes in memory beyond its text, and what a list or an object takes on top of that.
const VALUE_BYTES: usize = 128;
const CONTAINER_BYTES: usize = 384;
/// Parsed, a text may take this many times its size. Real replies, lock files and notebooks stay well below it.
const MAX_GROWTH: usize = 16;
/// Any text may take this much, so that no small one is refused for being dense.
const FREE_BYTES: usize = 8 << 20;
const MAX_QUOTED_CHARS: usize = 80;

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error("it holds too many small values for its size")]
    TooDense,
    #[error("{}", complaint(.0))]
    Malformed(#[from] serde_json::Error),
}

/// Refuses a text that would take many times its size in memory, before anything is built.
pub fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, JsonError> {
    check_density(text, MAX_GROWTH)?;
    Ok(serde_json::from_slice(text)?)
}

/// `max_growth` is how many times its size the text may take once it is parsed.
pub fn check_density(text: &[u8], max_growth: usize) -> Result<(), JsonError> {
    let (mut bytes, mut parsed, mut in_string) = (text.iter(), 0, false);
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => drop(bytes.next()),
            b',' if !in_string => parsed += VALUE_BYTES,
            b'[' | b'{' if !in_string => parsed += CONTAINER_BYTES,
            _ => {}
        }
    }
    if parsed > FREE_BYTES + text.len() * max_growth { Err(JsonError::TooDense) } else { Ok(()) }
}

/// serde's message in the words of JSON instead of Rust's, with whatever it quotes cut short.
pub fn complaint(error: &impl ToString) -> String {
    let rust_words = regex!(
        r"(?x) expected\ (u(?:8|16|32|64|size)|i(?:32|64)|f(?:32|64)|a\ sequence|a\ map|(?:struct|enum)\ \w+|string\ or\ map)\b
          | \b(sequence|map|floating\ point|unit\ value|variant)(\ `|,)"
    );
    let in_json_words = |message: &str| {
        let reword = |found: &Captures| match (found.get(1), found.get(2)) {
            (Some(expected), _) => format!("expected {}", json_word(expected.as_str())),
            (_, given) => format!("{}{}", json_word(given.map_or("", |given| given.as_str())), &found[3]),
        };
        rust_words.replace_all(message, reword).into_owned()
    };
    let message = Masked::new(error.to_string());
    let quoted = regex!(r#"(?s)^((?:unknown \w+|invalid \w+: string) [`"])(.*)([`"], (?:expected|there are) .*)$"#);
    let Some(parts) = quoted.captures(&message) else { return in_json_words(&message) };
    let cut = if parts[2].chars().nth(MAX_QUOTED_CHARS).is_some() { "…" } else { "" };
    format!("{}{:.MAX_QUOTED_CHARS$}{cut}{}", in_json_words(&parts[1]), &parts[2], in_json_words(&parts[3]))
}

fn json_word(rust: &str) -> &'static str {
    match rust {
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "i32" | "i64" => "a whole number",
        "f32" | "f64" => "a number",
        "a sequence" => "a list",
        "sequence" => "list",
        "map" => "object",
        "floating point" => "number",
        "unit value" => "null",
        "variant" => "value",
        _ if rust.starts_with("enum") || rust.starts_with("string") => "a string",
        _ => "an object",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_dense_text_is_refused_and_the_same_inside_a_string_is_not() {
        let dense = format!("[{}0]", r#"{"":0},"#.repeat(100_000));
        assert!(matches!(parse::<Value>(dense.as_bytes()), Err(JsonError::TooDense)));
        assert_eq!(parse::<String>(Value::from(&*dense).to_string().as_bytes()).unwrap(), dense);
    }

    #[test]
    fn complaints_speak_json_and_quote_little() {
        let of = |text: &str| parse::<Vec<usize>>(text.as_bytes()).unwrap_err().to_string();
        assert!(of("{}").starts_with("invalid type: object, expected a list"));
        assert!(of("[1.5]").starts_with("invalid type: number `1.5`, expected a whole number, 0 or more"));
        let long = of(&format!(r#"["{}"]"#, "map,".repeat(1000)));
        assert!(long.len() < 200 && long.contains("map,map,…\", expected a whole number"), "{long}");
    }
}
