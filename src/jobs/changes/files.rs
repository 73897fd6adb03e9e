//! One changed file, and what is known of its two versions.

use bytes::Bytes;

use crate::github::pull::{ListedFile, Located};
use crate::report::{Reason, Report};
use crate::syntax::diff::{Change, FILE_MODE, FileVersion};
use crate::syntax::manifests::{Kind, Manifest};
use crate::text::content::{self, classify, is_secret_path, may_be_key};
use crate::text::role::{Attributes, Declared, Role};
use crate::upstream::Key;

/// Any other file is read to find out, because git also takes UTF-16 for binary.
const BINARY_EXTENSIONS: &str = "png jpg jpeg gif webp avif heic bmp tif tiff ico icns psd pdf zip gz tgz bz2 xz zst 7z \
    tar jar war aar apk whl gem nupkg woff woff2 ttf otf eot mp3 mp4 m4a mov webm ogg wav flac wasm so dylib dll exe a \
    o class pyc bin mo docx xlsx pptx parquet npy npz pkl onnx sqlite db glb lockb";

pub struct File {
    pub listed: ListedFile,
    pub change: Change,
    pub content: Content,
    pub role: Role,
    declared: Declared,
    /// What its name makes it at the base and at the head.
    pub manifests: [Option<Manifest>; 2],
    /// GitHub says that a version of it is binary.
    pub seems_binary: bool,
}

#[derive(Clone)]
pub enum Content {
    /// At the base and at the head. An absent side is empty.
    Texts([Bytes; 2]),
    /// It is binary or has not changed, so the patch has no hunks.
    NotNeeded,
    Withheld,
    Unread(Report),
}

/// The tree's entry for each side of a file that has that side.
pub type Sides = [Option<Located>; 2];

impl File {
    /// A file whose texts are worth fetching starts with two empty ones. `unlocated` says why a side may be missing.
    pub fn new(listed: ListedFile, sides: &Sides, unlocated: &Report, attributes: &Attributes) -> Self {
        let paths = listed.paths();
        let [old, new] = [0, 1].map(|side| {
            let (mode, id) = sides[side].as_ref().map_or((FILE_MODE, None), |it| (it.mode, Some(it.oid.clone())));
            Some(FileVersion { path: paths[side]?.to_owned(), mode, id })
        });
        let is_located = [&old, &new].into_iter().flatten().all(|entry| entry.id.is_some());
        let change = Change { old, new, copied: listed.status == "copied" };
        let manifests = paths.map(|path| Manifest::of(path?));
        let is_named_binary = has_binary_name(&listed.filename);
        // Without a token there are only GitHub's counts, and it counts no lines in a text that is too large either.
        let has_no_lines = is_named_binary && listed.additions + listed.deletions == 0;
        let seems_binary = sides.iter().flatten().any(|it| it.is_binary().unwrap_or(has_no_lines && it.size > 0));
        let content = if change.keeps_content() {
            Content::NotNeeded
        } else if paths.into_iter().flatten().any(is_secret_path) {
            Content::Withheld
        } else if !is_located {
            Content::Unread(unlocated.clone())
        } else if seems_binary && is_named_binary && !change.changes_kind() {
            // A link that replaces a binary file still has a target to show.
            Content::NotNeeded
        } else {
            Content::Texts(Default::default())
        };
        let declared = attributes.of(&listed.filename);
        Self {
            role: Role::given(declared, &listed.filename, ""),
            declared,
            listed,
            change,
            content,
            manifests,
            seems_binary,
        }
    }

    /// A key, or a generator's notice, shows only in the text.
    pub fn examine(&mut self) {
        let path = &self.listed.filename;
        match &self.content {
            Content::Texts([old, new]) => {
                let old_path = self.listed.previous_filename.as_ref().unwrap_or(path);
                let sides = [classify(old_path, old), classify(path, new)];
                if let content::Content::Text(decoded) = &sides[usize::from(self.change.new.is_some())] {
                    self.role = Role::given(self.declared, path, &decoded.text);
                }
                if sides.contains(&content::Content::Withheld) {
                    self.content = Content::Withheld;
                }
            }
            // Hunks can show the middle of a key, which does not look like one.
            Content::Unread(_) => {
                let mut lines = self.listed.patch.iter().flat_map(|patch| patch.lines().skip(1).take(1));
                let opens_key = lines.any(|line| {
                    classify(path, line.as_bytes().get(1..).unwrap_or_default()) == content::Content::Withheld
                });
                if opens_key || may_be_key(path) {
                    self.content = Content::Withheld;
                }
            }
            _ => {}
        }
    }

    pub fn skip(&mut self, reason: impl Into<Reason>, detail: &str) {
        self.content = Content::Unread(Report::skipped(reason, detail));
    }

    /// The order in which a reviewer should read.
    pub fn rank(&self) -> u8 {
        match self.role {
            Role::Source => 0,
            Role::Test => 1,
            Role::Config => 2,
            Role::Example | Role::Docs => 3,
            Role::Generated | Role::Vendored => 4,
        }
    }

    pub fn is_bulky(&self) -> bool {
        matches!(self.role, Role::Generated | Role::Vendored)
    }

    pub fn lock_file(&self) -> Option<Manifest> {
        self.manifests.into_iter().flatten().find(|manifest| manifest.kind == Kind::Lock)
    }

    /// Everything that a result made from it depends on. Texts are named by their blobs' ids, which they were checked
    /// against when they were read.
    fn identity(&self) -> String {
        let ListedFile { status, additions, deletions, patch, .. } = &self.listed;
        let content = match &self.content {
            Content::Texts(_) => "texts".into(),
            Content::NotNeeded => "none".into(),
            Content::Withheld => format!("withheld {additions} {deletions}"),
            Content::Unread(why) => format!("{why:?} {additions} {deletions} {}", patch.as_deref().unwrap_or_default()),
        };
        format!("{:?} {status} {} {:?} {content}", self.change, self.seems_binary, self.role)
    }
}

pub fn has_binary_name(path: &str) -> bool {
    let extension = path.rsplit_once('.').unwrap_or_default().1;
    BINARY_EXTENSIONS.split_whitespace().any(|it| it.eq_ignore_ascii_case(extension))
}

/// For the result of the work called `name` on these files, with these options.
pub fn key(name: &'static str, options: &str, files: &[File]) -> Key {
    let identities: Vec<_> = files.iter().map(File::identity).collect();
    Key::new(name, &Vec::from_iter(identities.iter().map(String::as_str).chain([options])))
}
