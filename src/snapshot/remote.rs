//! What a build asks of the place that a commit comes from.

use std::fs::File;

use super::Object;
use super::source::{Body, HEAD_BYTES};
use crate::github::blob_id;
use crate::report::{Error, Result};
use crate::runtime::RequestContext;

/// One commit. Whoever makes one has checked the caller's access.
pub trait Remote: Send + Sync + 'static {
    fn has_token(&self, cx: &RequestContext) -> bool;

    /// The commit that the ref which led here was at before.
    fn before(&self) -> Option<&str> {
        None
    }

    fn tree(&self, cx: &RequestContext) -> impl Future<Output = Result<Tree>> + Send;

    /// A `.tar.gz`, as `git archive` makes it.
    fn archive(&self, cx: &RequestContext) -> impl Future<Output = Result<File>> + Send;

    /// The bytes of all these files, whatever their kind. `None` if they cannot be had for about what the archive costs.
    fn changed(&self, _: &RequestContext, _: &[&TreeFile]) -> impl Future<Output = Option<Vec<Vec<u8>>>> + Send {
        async { None }
    }

    /// For each file its committed bytes, or `None` if git takes it for binary.
    fn blobs(
        &self,
        cx: &RequestContext,
        files: &[&TreeFile],
    ) -> impl Future<Output = Vec<Result<Option<Vec<u8>>>>> + Send;
}

#[derive(Default)]
pub struct Tree {
    /// Everything but folders, sorted by path.
    pub files: Vec<TreeFile>,
    /// Why they may not be all.
    pub cut: Option<Error>,
}

pub struct TreeFile {
    pub path: String,
    pub mode: Mode,
    pub object: Object,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    File,
    Symlink,
    Submodule,
}

impl TreeFile {
    /// From its committed bytes.
    pub(super) fn body(&self, bytes: Vec<u8>, max_file_bytes: u64) -> Body {
        match self.mode {
            Mode::Symlink => Body::Symlink(bytes),
            _ if self.object.size > max_file_bytes => {
                Body::TooLarge(bytes[..bytes.len().min(HEAD_BYTES as usize)].into())
            }
            _ => Body::Bytes(bytes),
        }
    }
}

impl Object {
    /// `sha` is any of the repository's, and tells which hash it uses.
    pub(super) fn of_blob(bytes: &[u8], sha: &str) -> Self {
        Self { sha: blob_id(bytes, sha), size: bytes.len() as u64 }
    }

    pub(super) fn is_blob(&self, bytes: &[u8]) -> bool {
        self.size == bytes.len() as u64 && *self == Self::of_blob(bytes, &self.sha)
    }
}
