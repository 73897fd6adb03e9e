//! A repository's own word on roles, laid over the stored ones when a snapshot is opened. What is stored goes on
//! depending on a file's path and text alone, so a commit that changes only `.gitattributes` indexes nothing else again.

use std::sync::Arc;

use super::Snapshot;
use super::manifest::{Manifest, Place};
use super::segment::Segment;
use crate::rank::Layout;
use crate::text::role::{Attributes, Declared, Role};

impl Snapshot {
    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// With what the repository declares.
    pub fn role(&self, path: &str) -> Role {
        match self.position(path).map(|index| &self.manifest.places[index]) {
            Some(&Place::Stored { segment, file }) => role(&self.attributes, &self.segments[segment], file),
            _ => Role::given(self.attributes.of(path), path, ""),
        }
    }
}

pub fn attributes(manifest: &Manifest, segments: &[Arc<Segment>]) -> Attributes {
    let files = manifest.entries.iter().zip(&manifest.places).filter(|(entry, _)| Attributes::is_file(&entry.path));
    Attributes::new(files.filter_map(|(entry, place)| {
        let &Place::Stored { segment, file } = place else { return None };
        Some((entry.path.as_str(), text(&segments[segment], file)))
    }))
}

/// The stored layout, with the role that the file has in this snapshot.
pub fn layout(attributes: &Attributes, segment: &Segment, file: usize) -> Arc<Layout> {
    let (stored, role) = (&segment.files[file].layout, role(attributes, segment, file));
    if role == stored.role { stored.clone() } else { Arc::new(Layout { role, ..Layout::clone(stored) }) }
}

fn role(attributes: &Attributes, segment: &Segment, file: usize) -> Role {
    let record = &segment.files[file];
    let declared = attributes.of(&record.path);
    if declared == Declared::default() {
        return record.layout.role;
    }
    Role::given(declared, &record.path, text(segment, file))
}

fn text(segment: &Segment, file: usize) -> &str {
    segment.text(segment.files[file].text.clone()).unwrap_or_default()
}
