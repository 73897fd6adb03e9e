//! How many texts a server takes in one call, and how long each may be, as far as its refusals have shown.

use http::StatusCode;

use crate::upstream::Refusal;

/// More than a model's window holds, and less than any does.
const MAX_TEXT_BYTES: usize = 16 << 10;
const MIN_TEXT_BYTES: usize = 512;
const TOO_LONG: [&str; 6] = ["too long", "too large", "context length", "context size", "tokens", "characters"];
const TOO_MANY: [&str; 5] = ["batch size", "too many", "number of documents", "length limit", "payload"];

#[derive(Clone, Copy)]
pub struct Limits {
    pub texts: usize,
    pub text_bytes: usize,
}

impl Limits {
    pub fn of(texts: usize) -> Self {
        Self { texts, text_bytes: MAX_TEXT_BYTES }
    }

    /// Lower ones that may avoid this refusal of a call with so many `texts`. Each halves a limit, so they come to an end.
    pub fn after(self, refusal: &Refusal, texts: usize, longest_bytes: usize) -> Option<Self> {
        // llama.cpp answers 500 to a long text, and speaks of its "physical batch size".
        let is_too_long = refusal.mentions(&TOO_LONG) && !refusal.mentions(&["payload", "entity"]);
        let is_too_many = refusal.mentions(&TOO_MANY) || refusal.status == StatusCode::PAYLOAD_TOO_LARGE;
        match refusal.status.as_u16() {
            400 | 413 | 422 | 500 if is_too_long && longest_bytes > MIN_TEXT_BYTES => {
                Some(Self { text_bytes: (longest_bytes / 2).max(MIN_TEXT_BYTES), ..self })
            }
            400 | 413 | 422 if is_too_many && texts > 1 => Some(Self { texts: texts.div_ceil(2), ..self }),
            _ => None,
        }
    }
}
