//! Token counts, in OpenAI's o200k encoding.

use tiktoken::CoreBpe;

/// The encoder's cost grows faster than a run of one kind of character does. Real text has no such runs.
const MAX_RUN_BYTES: usize = 2048;

/// Builds the tables now, so that the first request does not wait for them.
pub fn load() {
    encoder();
}

fn encoder() -> &'static CoreBpe {
    tiktoken::get_encoding("o200k_base").expect("the vocabulary is compiled in")
}

pub fn count(text: &str) -> usize {
    let encoder = encoder();
    if text.len() <= MAX_RUN_BYTES {
        return encoder.count(text);
    }
    let (mut total, mut start, mut run_start, mut in_space) = (0, 0, 0, false);
    for (at, character) in text.char_indices() {
        if character.is_whitespace() != in_space {
            (run_start, in_space) = (at, !in_space);
        } else if at - run_start >= MAX_RUN_BYTES {
            // One more, because a cut can save a token, and a budget must hold for the uncut text.
            total += encoder.count(&text[start..at]) + 1;
            (start, run_start) = (at, at);
        }
    }
    total + encoder.count(&text[start..])
}

/// Where a word stands in the vocabulary, which is in order of frequency. `None` if it takes several tokens.
pub fn place_of_word(word: &str) -> Option<u32> {
    if let [only] = encoder().encode(&format!(" {word}"))[..] { Some(only) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn special_markers_count_as_text_and_long_runs_end() {
        assert_eq!(count("hello world"), 2);
        assert!(count("<|endoftext|>") > 1);
        assert!(count(&" ".repeat(100_000)) > 100);
        assert!((12_500..13_000).contains(&count(&"a".repeat(100_000))));
    }
}
