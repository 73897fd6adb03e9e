//! One file of a job: its text, read when it is needed, or why it has none to send.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::notebook::{without_outputs, without_pictures};
use super::touched::Touched;
use crate::report::{Code, Error, Reason};
use crate::snapshot::Snapshot;
use crate::snapshot::walk::{Contents, Found, Walker};
use crate::text::content::{Content, classify};
use crate::text::language::Language;
use crate::text::{Masked, decode};

/// The endings of files that do not run, with a place and the bytes that such a file has there.
const MEDIA: [(&str, usize, &[u8]); 16] = [
    ("png", 0, b"\x89PNG"),
    ("jpg", 0, b"\xff\xd8\xff"),
    ("jpeg", 0, b"\xff\xd8\xff"),
    ("gif", 0, b"GIF8"),
    ("webp", 8, b"WEBP"),
    ("avif", 4, b"ftyp"),
    ("ico", 0, b"\0\0\x01\0"),
    ("woff", 0, b"wOFF"),
    ("woff2", 0, b"wOF2"),
    ("ttf", 0, b"\0\x01\0\0"),
    ("otf", 0, b"OTTO"),
    ("wav", 8, b"WAVE"),
    ("mp3", 0, b"ID3"),
    ("ogg", 0, b"OggS"),
    ("mp4", 4, b"ftyp"),
    ("ds_store", 4, b"Bud1"),
];
/// Opens the `._` files in which macOS keeps a file's attributes, as in every zip that it makes.
const APPLE_DOUBLE: &[u8] = b"\0\x05\x16\x07";

#[derive(Clone)]
pub struct File {
    /// As the reply names it.
    pub path: String,
    /// From the root of its repository, however it was named. The model, fingerprints and SARIF have this one.
    pub repo_path: String,
    pub body: Body,
    /// It was named by itself, so no preset leaves it out.
    pub is_named: bool,
    pub is_of_skill: bool,
    /// What it was before a pull request, unless it is new.
    pub before: Option<Bytes>,
    touched: OnceLock<Touched>,
}

#[derive(Clone)]
pub enum Body {
    Bytes(Bytes),
    Stored(Arc<Snapshot>),
    Disk(Arc<Walker>, Found),
    /// It seems binary, and only its bytes can tell whether it matters.
    Unfetched {
        sha: String,
        size: u64,
    },
    Skipped(Skip),
}

pub struct Text {
    pub masked: Masked,
    /// Some bytes were not UTF-8.
    pub lossy: bool,
}

/// Why a file is not sent to the model.
#[derive(Debug, Clone)]
pub enum Skip {
    /// It has no text, and cannot run.
    Inert(Reason),
    /// It has no text, but may run, or lead to something that does.
    Opaque(Reason),
    /// The preset has no use for it.
    LeftOut(Reason),
    /// It has text, or may have, that goes unseen.
    Unseen(Reason, String),
    /// It could not be fetched.
    Failed(Error),
}

pub fn has_media_name(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, extension)| MEDIA.iter().any(|it| it.0.eq_ignore_ascii_case(extension)))
}

impl File {
    pub fn new(path: impl Into<String>, body: Body) -> Self {
        let path = path.into();
        Self {
            repo_path: path.clone(),
            path,
            body,
            is_named: false,
            is_of_skill: false,
            before: None,
            touched: OnceLock::new(),
        }
    }

    pub fn at(self, repo_path: impl Into<String>) -> Self {
        Self { repo_path: repo_path.into(), ..self }
    }

    /// The whole file is masked before it is cut, since a piece of a key does not look like one. This blocks.
    pub fn read(&self) -> Result<Text, Skip> {
        let Text { masked, lossy } = match &self.body {
            Body::Bytes(bytes) => Text::of(&self.repo_path, bytes)?,
            Body::Disk(walker, found) => Text::on_disk(&self.repo_path, walker, found)?,
            Body::Stored(snapshot) => {
                let stored = snapshot.text(&self.repo_path).map_err(Skip::Failed)?;
                let stored = stored.ok_or_else(|| Skip::unreadable("its text is not in the snapshot"))?;
                Text { masked: stored.text, lossy: stored.lossy }
            }
            Body::Unfetched { .. } => {
                let detail = "too many files seem binary to look into them all; narrow the job with `paths`";
                return Err(Skip::Unseen(Reason::ListCapped, detail.into()));
            }
            Body::Skipped(why) => return Err(why.clone()),
        };
        if masked.trim().is_empty() {
            return Err(Skip::Inert(Reason::Empty));
        }
        let shorten = if self.is_of_skill { without_pictures } else { without_outputs };
        Ok(Text { masked: if self.repo_path.ends_with(".ipynb") { masked.map(shorten) } else { masked }, lossy })
    }

    /// What a pull request touches in it. Unmasked texts are compared, so that one credential differs from another.
    pub fn touched(&self) -> &Touched {
        self.touched.get_or_init(|| match (&self.before, &self.body) {
            (Some(before), Body::Bytes(after)) => {
                Touched::between(&self.repo_path, &decode(before).text, &decode(after).text)
            }
            _ => Touched::Everything,
        })
    }
}

impl Text {
    fn on_disk(path: &str, walker: &Walker, found: &Found) -> Result<Self, Skip> {
        Err(match walker.read(found).map_err(Skip::unreadable)?.1 {
            Contents::Bytes(bytes) => return Self::of(path, &bytes),
            Contents::TooLarge(head) => Skip::oversized(path, &head),
            Contents::Symlink(_) => Skip::Opaque(Reason::Symlink),
            Contents::Special => Skip::Opaque(Reason::Special),
            Contents::Withheld => Skip::withheld(),
        })
    }

    fn of(path: &str, bytes: &[u8]) -> Result<Self, Skip> {
        match classify(path, bytes) {
            Content::Text(decoded) => Ok(Self { masked: Masked::new(decoded.text), lossy: decoded.lossy }),
            Content::Binary => Err(Skip::binary(path, Some(bytes))),
            Content::Lfs { .. } => Err(Skip::lfs()),
            Content::Withheld => Err(Skip::withheld()),
        }
    }
}

impl Skip {
    /// For a file with a NUL byte. A script runs in spite of one, so it must not pass for a picture. Without its `bytes`,
    /// any file with no extension may be a script, and no file is known to be a picture.
    pub fn binary(path: &str, bytes: Option<&[u8]>) -> Self {
        let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
        if name.starts_with("._") && bytes.is_some_and(|bytes| bytes.starts_with(APPLE_DOUBLE)) {
            return Self::Inert(Reason::Binary);
        }
        let extension = name.rsplit_once('.').map(|(_, extension)| extension);
        if bytes.map_or(extension.is_none(), |bytes| bytes.starts_with(b"#!")) || Language::of_path(path).is_some() {
            return Self::unreadable("it may be source text, but it holds a NUL byte and was not read");
        }
        let has = |at: usize, mark| bytes.and_then(|bytes| bytes.get(at..)).is_some_and(|it| it.starts_with(mark));
        let is_media = MEDIA.iter().any(|&(ending, at, mark)| extension == Some(ending) && has(at, mark));
        if is_media { Self::Inert(Reason::Binary) } else { Self::Opaque(Reason::Binary) }
    }

    /// For a file over `snapshot.max_file_mb`, which starts with `head`.
    pub fn oversized(path: &str, head: &[u8]) -> Self {
        if classify(path, head) == Content::Binary { Self::binary(path, Some(head)) } else { Self::too_large() }
    }

    /// `None` if no text was missed.
    pub fn into_error(self) -> Option<Error> {
        match self {
            Self::Inert(_) | Self::Opaque(_) | Self::LeftOut(_) => None,
            Self::Unseen(Reason::Withheld, detail) => Some(Error::new(Code::Forbidden, detail)),
            Self::Unseen(Reason::Unreadable, detail) => Some(Error::invalid(detail)),
            Self::Unseen(_, detail) => Some(Error::new(Code::TooLarge, detail)),
            Self::Failed(error) => Some(error),
        }
    }

    pub fn withheld() -> Self {
        Self::Unseen(Reason::Withheld, "files that hold secrets are never sent to the model".into())
    }

    pub fn too_large() -> Self {
        Self::Unseen(Code::TooLarge.into(), "the file is over `snapshot.max_file_mb`".into())
    }

    pub fn lfs() -> Self {
        Self::Unseen(Reason::Lfs, "the file's content is in Git LFS".into())
    }

    pub fn unreadable(cause: impl ToString) -> Self {
        Self::Unseen(Reason::Unreadable, cause.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nul_byte_hides_neither_source_text_nor_a_program() {
        for (path, bytes, kind) in [
            ("run.js", Some(&b"eval(x) //\0"[..]), "Unseen"),
            ("SKILL.md", None, "Unseen"),
            ("tool.dat", Some(b"#!/bin/sh\n\0"), "Unseen"),
            ("v1.0/tool", None, "Unseen"),
            ("tool", Some(b"\x7fELF\0"), "Opaque"),
            ("tool.pyc", None, "Opaque"),
            ("logo.png", Some(b"\x7fELF\0"), "Opaque"),
            ("Logo.PNG", Some(b"\x89PNG\0"), "Inert"),
            ("logo.png", None, "Opaque"),
            ("__MACOSX/._run.sh", Some(b"\0\x05\x16\x07\0"), "Inert"),
        ] {
            assert!(format!("{:?}", Skip::binary(path, bytes)).starts_with(kind), "{path}");
        }
    }
}
