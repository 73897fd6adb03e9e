//! How the processes that share a store take turns at changing it, and learn what the others changed without listing it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::table::Name;
use crate::snapshot::disk::locked;

const FILE: &str = "journal";
/// Then it starts anew, and every process lists the store once.
const MAX_BYTES: usize = 64 << 10;
/// For what nobody notes, such as a folder that was deleted by hand or the draft of a process that died.
const LIST_EVERY: Duration = Duration::from_secs(600);

/// A line that tells it from earlier journals, and then a line for each snapshot that came, changed or went.
pub struct Journal {
    path: PathBuf,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    text: Vec<u8>,
    listed_at: Option<Instant>,
}

/// While it lasts, no other thread or process changes the store.
pub struct Turn<'a> {
    file: File,
    seen: MutexGuard<'a, Seen>,
}

impl Journal {
    pub fn new(root: &Path) -> Self {
        Self { path: root.join(FILE), seen: Mutex::default() }
    }

    /// With what others have changed since the last turn, or `None` if that may be anything.
    pub fn turn(&self) -> io::Result<(Turn<'_>, Option<Vec<Name>>)> {
        let seen = locked(&self.seen);
        let file = File::options().read(true).append(true).create(true).open(&self.path)?;
        file.lock()?;
        let mut text = Vec::new();
        (&file).take(MAX_BYTES as u64).read_to_end(&mut text)?;
        let is_usable = (1..MAX_BYTES).contains(&text.len());
        let is_recent = seen.listed_at.is_some_and(|at| at.elapsed() < LIST_EVERY);
        let new = text.strip_prefix(&seen.text[..]).filter(|_| is_usable && is_recent);
        let changed = new.map(|new| String::from_utf8_lossy(new).lines().filter_map(Name::parse).collect());
        let mut turn = Turn { file, seen };
        turn.seen.text = if is_usable { text } else { Vec::new() };
        if !is_usable {
            turn.file.set_len(0)?;
            turn.note(&uuid::Uuid::new_v4().simple());
        }
        if changed.is_none() {
            turn.seen.listed_at = Some(Instant::now());
        }
        Ok((turn, changed))
    }

    pub fn list_at_next_turn(&self) {
        locked(&self.seen).listed_at = None;
    }
}

impl Turn<'_> {
    /// It comes before the change, so that a process which dies in between hides nothing. A full disk must not stop an
    /// eviction, so a failure passes.
    pub fn note(&mut self, name: &impl std::fmt::Display) {
        let line = format!("{name}\n");
        let _ = self.file.write_all(line.as_bytes());
        self.seen.text.extend(line.bytes());
    }
}
