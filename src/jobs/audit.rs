//! The audit log: a line of JSON for each job, with who asked about which repositories, and never what they asked.

use std::collections::BTreeSet;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use prometheus::IntCounter;
use serde::Serialize;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use crate::config::{AuditSettings, SettingsError};
use crate::report::Outcome;
use crate::runtime::telemetry::Metrics;

/// Each takes a thread, so a disk that hangs must not be given more.
const MAX_WRITES: usize = 128;
/// In each line, because one file can hold those of several releases. A new field does not raise it.
pub const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Audit {
    path: Arc<PathBuf>,
    writes: Arc<Semaphore>,
    unsent: IntCounter,
}

#[derive(Serialize)]
pub struct Line<'a> {
    pub version: u32,
    pub time: Timestamp,
    pub request_id: &'a str,
    pub key: &'a str,
    pub job: &'a str,
    pub repos: BTreeSet<String>,
    pub status: u16,
    pub outcome: Outcome,
}

impl Audit {
    /// `None` when there is no `audit.path`.
    pub fn new(settings: &AuditSettings, metrics: &Metrics) -> Result<Option<Self>, SettingsError> {
        let Some(path) = &settings.path else { return Ok(None) };
        open(path).map_err(|cause| SettingsError::value("audit.path", format!("{}: {cause}", path.display())))?;
        let (writes, unsent) = (Arc::new(Semaphore::new(MAX_WRITES)), metrics.unsent.with_label_values(&["audit"]));
        Ok(Some(Self { path: Arc::new(path.clone()), writes, unsent }))
    }

    /// A line that the file cannot take goes to the log, so that none is lost and no job fails.
    pub fn write(&self, line: &Line) -> Option<JoinHandle<()>> {
        let (audit, line) = (self.clone(), serde_json::to_string(line).expect("its keys are text") + "\n");
        let (Ok(permit), Ok(runtime)) =
            (self.writes.clone().try_acquire_owned(), tokio::runtime::Handle::try_current())
        else {
            self.log(&line, &"the disk is too slow");
            return None;
        };
        Some(runtime.spawn_blocking(move || {
            // Opened for each line, so that the file can be rotated with no signal.
            if let Err(cause) = open(&audit.path).and_then(|mut file| file.write_all(line.as_bytes())) {
                audit.log(&line, &cause);
            }
            drop(permit);
        }))
    }

    fn log(&self, line: &str, cause: &dyn std::fmt::Display) {
        self.unsent.inc();
        tracing::error!(%cause, line = %line.trim_end(), "could not write to `audit.path`");
    }
}

fn open(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.append(true).create(true).open(path)
}
