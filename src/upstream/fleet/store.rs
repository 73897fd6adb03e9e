//! Content that replicas share: replies and archives, within `cache.shared_max_mb`.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use uuid::Uuid;

use super::Fleet;
use super::link::{key, millis, script};
use crate::config::MB;

/// A file goes in pieces, so that neither side holds it in memory or blocks on it.
const PIECE_BYTES: u64 = MB;
/// Content takes longer to move than a command.
const PATIENCE: u32 = 8;

static STORE: LazyLock<Script> = LazyLock::new(|| script(include_str!("store.lua")));

impl Fleet {
    pub fn shares(&self, private: bool) -> bool {
        self.link.as_ref().is_some_and(|link| !private || link.settings.share_private)
    }

    pub async fn load(&self, name: impl Display) -> Option<Vec<u8>> {
        let link = self.link.as_ref()?;
        let (mut content, get) = (link.connections()?.content, redis::Cmd::get(key(name)));
        link.or_lose(link.in_time(PATIENCE, get.query_async(&mut content)).await)?
    }

    pub(in crate::upstream) fn store_later(&self, name: String, value: Vec<u8>, keep_for: Duration) -> Option<()> {
        let size = u32::try_from(value.len()).ok()?;
        let room = self.link.as_ref()?.pending_writes.clone().try_acquire_many_owned(size).ok()?;
        let fleet = self.clone();
        tokio::spawn(async move {
            let _room = room;
            fleet.store(name, &value, keep_for).await
        });
        Some(())
    }

    pub async fn store(&self, name: impl Display, value: &[u8], keep_for: Duration) -> Option<()> {
        let link = self.link.as_ref()?;
        let mut content = link.connections()?.content;
        let keep_for = keep_for.min(Duration::from_secs(link.settings.shared_ttl_secs));
        let mut call = STORE.key(key(name));
        call.key(key("ages")).key(key("sizes")).arg(value).arg(millis(keep_for)).arg(link.settings.shared_max_mb * MB);
        match link.in_time(PATIENCE, call.invoke_async(&mut content)).await {
            // A server that has no memory for content may still keep the leases.
            Err(cause) if !cause.is_io_error() => link.metrics.fleet_errors.inc(),
            result => return link.or_lose(result),
        }
        None
    }

    /// Does nothing with a file over `cache.shared_archive_max_mb`.
    pub async fn store_file(&self, name: &str, file: &mut File) -> Option<()> {
        let size = file.metadata().await.ok()?.len();
        if size > self.link.as_ref()?.settings.shared_archive_max_mb * MB {
            return None;
        }
        // Two downloads of one commit can differ in their compressed bytes, so their pieces must never mix.
        let (upload, pieces) = (Uuid::new_v4(), size.div_ceil(PIECE_BYTES));
        for number in 0..pieces {
            let mut piece = Vec::new();
            (&mut *file).take(PIECE_BYTES).read_to_end(&mut piece).await.ok()?;
            self.store(format!("piece:{upload}:{number}"), &piece, Duration::MAX).await?;
        }
        self.store(name, format!("{upload} {pieces}").as_bytes(), Duration::MAX).await
    }

    /// `None` unless the whole file was there.
    pub async fn load_file(&self, name: &str, file: &mut File) -> Option<()> {
        let listing = String::from_utf8(self.load(name).await?).ok()?;
        let (upload, pieces) = listing.split_once(' ')?;
        for number in 0..pieces.parse::<u64>().ok()? {
            file.write_all(&self.load(format!("piece:{upload}:{number}")).await?).await.ok()?;
        }
        file.flush().await.ok()
    }
}
