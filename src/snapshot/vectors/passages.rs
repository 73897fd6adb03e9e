//! The texts that stand for a snapshot's chunks, and which of them have a vector.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use super::files::{Digest, Files, digest};
use crate::rank::{Corpus, title};
use crate::report::{Error, Result};
use crate::runtime::{Cpu, RequestContext};
use crate::snapshot::Snapshot;
use crate::snapshot::segment::Record;
use crate::text::Masked;
use crate::text::role::Role;

/// In which order files are embedded. Generated ones never are.
const ROLES: [Role; 6] = [Role::Source, Role::Docs, Role::Example, Role::Test, Role::Config, Role::Vendored];

#[derive(Default)]
pub struct Passages {
    /// Each text once.
    pub list: Vec<Passage>,
    /// Places in `list`: in the order to embed them, by digest, and for each chunk of each of the catalog's files.
    pub order: Vec<u32>,
    places: HashMap<Digest, u32>,
    pub of_files: Vec<Vec<u32>>,
    pub state: Mutex<State>,
}

#[derive(Clone, Copy)]
pub struct Passage {
    pub digest: Digest,
    file: u32,
    chunk: u32,
}

#[derive(Default)]
pub struct State {
    pub coverage: Coverage,
    /// Of the last try to embed more.
    pub failure: Option<Error>,
}

/// Which passages had a vector, when the repository's file had this `length`.
#[derive(Default)]
pub struct Coverage {
    pub has: Vec<bool>,
    pub count: usize,
    pub length: u64,
}

impl Passages {
    pub async fn of(cpu: &Cpu, cx: &RequestContext, snapshot: Arc<Snapshot>) -> Result<Self> {
        let (mut files, mut by_role) = (0..snapshot.stored.len(), ROLES.map(|_| Vec::new()));
        let mut passages = Self { of_files: vec![Vec::new(); files.len()], ..Self::default() };
        let step = move || {
            let Some(file) = files.next() else {
                return Ok(Some(Self { order: by_role.concat(), ..std::mem::take(&mut passages) }));
            };
            let Record { path, layout, .. } = record(&snapshot, file);
            let (role, heading) = (snapshot.role(path), heading(path));
            let Some(role) = ROLES.iter().position(|it| *it == role) else { return Ok(None) };
            for (chunk, measured) in (0..).zip(&layout.chunks) {
                let digest = digest(&[&heading, Corpus::text(&*snapshot, file, measured.span.bytes())?]);
                let place = *passages.places.entry(digest).or_insert(passages.list.len() as u32);
                if place as usize == passages.list.len() {
                    passages.list.push(Passage { digest, file: file as u32, chunk });
                    by_role[role].push(place);
                }
                passages.of_files[file].push(place);
            }
            Ok(None)
        };
        cpu.run_sliced(cx, step).await
    }

    /// Reads the repository's file, and gives `visit` the place and the vector of each passage that it has. A file
    /// whose signature is not expected counts as empty.
    pub async fn scan<T: Send + 'static>(
        self: &Arc<Self>,
        cpu: &Cpu,
        cx: &RequestContext,
        (files, origin): (Arc<Files>, String),
        is_expected: impl Fn(&[u8]) -> bool + Send + 'static,
        start: T,
        mut visit: impl FnMut(&mut T, usize, &[u8]) + Send + 'static,
    ) -> Result<(T, Coverage)> {
        let unreadable = |cause| Error::internal("read the vectors", cause);
        let (passages, mut opened) = (self.clone(), None);
        let mut found = Some((start, Coverage { has: vec![false; self.list.len()], ..Coverage::default() }));
        let step = move || {
            if opened.is_none() {
                opened = files.read(&origin).map_err(unreadable)?.filter(|reader| is_expected(&reader.signature));
            }
            let (Some(reader), Some((value, coverage))) = (&mut opened, &mut found) else { return Ok(found.take()) };
            let has_more = reader.step(|digest, vector| {
                if let Some(place) = passages.places.get(&digest).map(|it| *it as usize).filter(|it| coverage.add(*it))
                {
                    visit(value, place, vector);
                }
            });
            coverage.length = reader.length;
            Ok(if has_more.map_err(unreadable)? { None } else { found.take() })
        };
        cpu.run_sliced(cx, step).await
    }
}

impl Passage {
    pub fn text(&self, snapshot: &Snapshot) -> Result<Masked> {
        let (file, Record { path, layout, .. }) = (self.file as usize, record(snapshot, self.file as usize));
        let text = Corpus::text(snapshot, file, layout.chunks[self.chunk as usize].span.bytes())?;
        Ok(Masked::new(format!("{}\n{text}", heading(path))))
    }
}

impl Coverage {
    /// Whether it is new.
    pub fn add(&mut self, place: usize) -> bool {
        let is_new = !std::mem::replace(&mut self.has[place], true);
        self.count += usize::from(is_new);
        is_new
    }
}

/// Of one of the catalog's files.
pub fn record(snapshot: &Snapshot, file: usize) -> &Record {
    let (segment, file) = snapshot.stored[file];
    &snapshot.segments[segment].files[file]
}

/// A file's name and its last folder say what it is about. A move further up then changes no passage.
fn heading(path: &str) -> String {
    match title(path) {
        ("", name) => name.into(),
        (folders, name) => format!("{}/{name}", folders.rsplit('/').next().unwrap_or_default()),
    }
}
