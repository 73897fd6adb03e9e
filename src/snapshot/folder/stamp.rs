//! What shows that a local file was written to, without reading it.

use std::fs::{self, Metadata};
use std::path::Path;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

/// File times move in steps, and two writes within one step can leave the same stamp.
pub const CLOCK_STEP: Duration = Duration::from_millis(10);
/// Of a file system that keeps no fractions of a second.
const COARSE_CLOCK_STEP: Duration = Duration::from_secs(2);

/// All zero for a file that is not there.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Stamp {
    pub size: u64,
    /// With its device.
    pub inode: (u64, u64),
    pub is_linked: bool,
    modified_at: Duration,
    /// It catches tools that put a file's old modification time back.
    changed_at: Duration,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        fs::symlink_metadata(path).map(Self::new).unwrap_or_default()
    }

    /// Through a symlink.
    pub fn of_target(path: &Path) -> Self {
        fs::metadata(path).map(Self::new).unwrap_or_default()
    }

    fn new(metadata: Metadata) -> Self {
        let modified_at = metadata.modified().map(since_1970).unwrap_or_default();
        #[cfg(unix)]
        let (inode, is_linked, changed_at) = {
            use std::os::unix::fs::MetadataExt;
            let changed_at = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            ((metadata.dev(), metadata.ino()), metadata.is_file() && metadata.nlink() > 1, changed_at)
        };
        #[cfg(not(unix))]
        let (inode, is_linked, changed_at) = ((0, 0), false, modified_at);
        Self { size: metadata.len(), inode, is_linked, modified_at, changed_at }
    }

    /// How long until any write is sure to change it.
    pub fn settles_in(&self) -> Duration {
        let step = if self.changed_at.subsec_nanos() == 0 { COARSE_CLOCK_STEP } else { CLOCK_STEP };
        self.changed_at.saturating_add(step).saturating_sub(since_1970(SystemTime::now())).min(step)
    }

    /// The same in every process. A device's number is not, after a reboot.
    pub fn digest(&self, salt: &[u8]) -> u64 {
        let numbers = [self.size.into(), self.inode.1.into(), self.modified_at.as_nanos(), self.changed_at.as_nanos()];
        let digest =
            Sha256::new_with_prefix(salt).chain_update(numbers.map(u128::to_le_bytes).as_flattened()).finalize();
        u64::from_le_bytes(std::array::from_fn(|at| digest[at]))
    }
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
