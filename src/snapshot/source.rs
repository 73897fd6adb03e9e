//! What a build reads, one entry at a time, and the limits on it.

use std::sync::Arc;

use super::shortfall::Shortfall;
use super::{EntryKind, Object, Snapshot};
use crate::config::{MB, SnapshotSettings};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

/// Of a file that is too large, enough to tell whether it is text.
pub const HEAD_BYTES: u64 = 8 << 10;
const NOT_TEXT: &str = "png jpg jpeg gif webp bmp tif tiff ico icns psd ai exr heic mp3 mp4 mov avi mkv webm wav ogg flac \
    pdf doc docx xls xlsx ppt pptx zip gz tgz bz2 xz zst 7z rar tar jar war whl apk dmg iso exe dll so dylib a o lib bin \
    wasm ttf otf woff woff2 db sqlite parquet npy npz pkl pt pth ckpt h5 onnx safetensors gguf fbx glb blend \
    class pyc mo phar der";
/// An entry counts once more for each this many bytes of its path, so that paths alone cannot fill memory.
const PATH_BYTES_PER_ENTRY: usize = 512;

/// Gives a source for each try at a build.
pub trait Supplier: Send + 'static {
    type Source: Source;

    fn start(
        &mut self,
        cx: &RequestContext,
        earlier: Option<Arc<Snapshot>>,
    ) -> impl Future<Output = Result<Self::Source>> + Send;

    /// Downloads nothing large. The snapshot will hold at least this much text.
    fn least_bytes(&mut self, _: &RequestContext) -> impl Future<Output = Result<u64>> + Send {
        async { Ok(0) }
    }

    /// About how much text the snapshot will hold, as far as that is known.
    fn text_bytes(&self) -> u64;
}

pub trait Source: Send + Sized + 'static {
    /// Reads a little, which may add an item. False once it has nothing more at hand. This blocks.
    fn step(&mut self, items: &mut Vec<Item>) -> Result<bool>;

    /// Fetches more to read. False if there is no more.
    fn refill(&mut self, _: &RequestContext) -> impl Future<Output = bool> + Send {
        async { false }
    }

    /// Why what it gave is not all that it should have been.
    fn end(self) -> Option<Shortfall>;
}

pub struct Item {
    pub path: String,
    pub size: u64,
    pub body: Body,
    pub object: Option<Object>,
    pub stamp: u64,
}

pub enum Body {
    Bytes(Vec<u8>),
    Symlink(Vec<u8>),
    /// With its first bytes, if they are at hand.
    TooLarge(Vec<u8>),
    Unread(EntryKind),
    Unreadable,
    /// The earlier snapshot has the same file, as the entry with this number.
    Earlier(usize),
}

/// For a file whose bytes were not all seen.
pub fn may_be_text(path: &str) -> bool {
    path.rsplit_once('.').is_none_or(|(_, ending)| !NOT_TEXT.split(' ').any(|it| it.eq_ignore_ascii_case(ending)))
}

/// For a file that git takes for binary, as it does any in UTF-16.
pub fn may_be_utf16(path: &str, size: u64) -> bool {
    size.is_multiple_of(2) && may_be_text(path)
}

/// Counts what has been seen against the limits of `[snapshot]`.
pub struct Budget {
    limits: SnapshotSettings,
    files: usize,
    bytes: u64,
}

impl Budget {
    pub fn new(limits: &SnapshotSettings) -> Self {
        Self { limits: limits.clone(), files: 0, bytes: 0 }
    }

    pub fn max_file_bytes(&self) -> u64 {
        self.limits.max_file_mb.saturating_mul(MB)
    }

    pub fn count_file(&mut self, path: &str) -> Result<()> {
        self.files += 1 + path.len() / PATH_BYTES_PER_ENTRY;
        if self.files > self.limits.max_files {
            let detail = format!("the repository has more than {} files (`snapshot.max_files`)", self.limits.max_files);
            return Err(Error::new(Code::TooLarge, detail));
        }
        Ok(())
    }

    pub fn count_bytes(&mut self, bytes: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(bytes);
        let most = self.limits.max_unpacked_mb;
        if self.bytes > most.saturating_mul(MB) {
            let detail = format!("the repository's files take more than {most} MB (`snapshot.max_unpacked_mb`)");
            return Err(Error::new(Code::TooLarge, detail));
        }
        Ok(())
    }
}
