//! The one form of cursor. It holds a position and digests only, so any replica can go on from it, and it grants
//! nothing: every page passes the access check again.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use sha2::{Digest as _, Sha256};

use crate::report::{Code, Error, Result};

/// Raise it when any job's position changes its fields.
const FORMAT: u8 = 4;

/// Short, because a cursor counts against `max_tokens`.
pub type Digest = [u8; 4];

/// The pages of one request.
#[derive(Debug, Clone, Copy)]
pub struct Pages(Digest);

impl Pages {
    /// `request` is the job's name, with every field that a position depends on.
    pub fn of(request: impl Serialize) -> Self {
        Self(digest([json!([FORMAT, request]).to_string()]))
    }

    /// Where to go on, or `None` for the first page.
    pub fn position<P: DeserializeOwned>(self, cursor: Option<&str>) -> Result<Option<P>> {
        let Some(cursor) = cursor.map(str::trim).filter(|cursor| !cursor.is_empty()) else { return Ok(None) };
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
        let intact = bytes.split_last_chunk().filter(|(position, seal)| **seal == self.seal(position));
        let position = intact.and_then(|(position, _)| postcard::from_bytes(position).ok());
        position.map(Some).ok_or_else(|| {
            Error::invalid(
                "`cursor` is not from this request; send it with the same fields, or leave it out to start again",
            )
        })
    }

    pub fn cursor(self, position: &impl Serialize) -> String {
        let mut bytes = postcard::to_stdvec(position).expect("a position is plain data");
        bytes.extend(self.seal(&bytes));
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    /// Catches a mistyped cursor and another request's alike. It is no signature: a position is still a caller's input.
    fn seal(self, position: &[u8]) -> Digest {
        digest([&self.0, position])
    }
}

/// For a cursor whose position means nothing any more. `what` has changed.
pub fn outdated(what: &str) -> Error {
    Error::new(Code::Conflict, format!("{what} has changed since that `cursor`; start again without it"))
}

pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Digest {
    let hash = parts.into_iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update([0])).finalize();
    std::array::from_fn(|at| hash[at])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_cursor_of_the_same_request_is_read() {
        let (pages, position) = (Pages::of(("grep", "cart")), (300_u32, "main".to_owned()));
        let cursor = pages.cursor(&position);
        assert_eq!(pages.position(Some(&format!(" {cursor}\n"))), Ok(Some(position.clone())));
        assert_eq!(pages.position::<u32>(Some("")), Ok(None));
        let others = Pages::of(("grep", "ship")).cursor(&position);
        for broken in
            ["é", "7", &cursor[..cursor.len() - 4], &format!("{cursor}AAAA"), &format!("A{}", &cursor[1..]), &others]
        {
            assert_eq!(
                pages.position::<(u32, String)>(Some(broken)).unwrap_err().code,
                Code::InvalidRequest,
                "{broken}"
            );
        }
    }
}
