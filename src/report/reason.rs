//! The stable words for why something is missing. `docs/api.md` lists each, in the sentence that it has here.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumMessage, IntoEnumIterator};

use super::Code;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, EnumIter, EnumMessage)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// A repository was read at the last commit seen, because the newest could not be had.
    Stale,
    /// An outside search timed out, or only a part of what there is could be seen.
    Incomplete,
    /// A list or a text reached its limit.
    Truncated,
    /// It needs a GitHub token.
    NoToken,
    /// The file holds secrets, and is never shown or sent.
    Withheld,
    /// Some files are not UTF-8, so words that are not ASCII could not be matched or analysed in them.
    NotUtf8,
    /// Words matched badly, and not all of the repository can be searched by meaning yet.
    NotEmbedded,

    /// A list is longer than GitHub gives, or than Sluice follows.
    ListCapped,
    /// A list has changed since the `cursor`, and starts again.
    ListChanged,
    /// The rest did not fit `max_tokens`.
    MaxTokens,
    /// The request did not ask for this section.
    NotRequested,
    /// A manifest or lock file was not understood.
    MalformedManifest,
    /// A file that should be text is not.
    NotText,
    /// The file's text was not at hand.
    NoContent,
    /// The language has no grammar, so definitions were found by words.
    NoGrammar,

    /// The file has no text, or the repository no commits.
    Empty,
    /// The file is binary.
    Binary,
    /// It is a symlink, which is never followed.
    Symlink,
    /// It is a submodule.
    Submodule,
    /// It is a socket or a pipe.
    Special,
    /// The file's content is in Git LFS.
    Lfs,
    /// The file could not be read.
    Unreadable,
    /// It is a lock file, which the `security` preset leaves out.
    LockFile,
    /// It is prose in which nothing was masked, which the `security` preset leaves out.
    Prose,

    /// A step failed with this error.
    #[serde(untagged)]
    #[strum(disabled)]
    Failed(Code),
}

impl Reason {
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter().chain(Code::iter().map(Self::Failed))
    }
}

impl From<Code> for Reason {
    fn from(code: Code) -> Self {
        Self::Failed(code)
    }
}

impl std::fmt::Display for Reason {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_docs_list_every_reason() {
        let docs = std::fs::read_to_string("docs/api.md").unwrap();
        for reason in Reason::all() {
            let row = match reason {
                Reason::Failed(code) => format!("`{code}`"),
                _ => format!("| `{reason}` | {} |", reason.get_documentation().unwrap()),
            };
            assert!(docs.contains(&row), "docs/api.md lacks: {row}");
        }
    }
}
