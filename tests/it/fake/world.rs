//! The repositories that the fake GitHub serves.

use std::collections::BTreeMap;

use sluice::internal::blob_sha;

pub type Files = BTreeMap<String, File>;

#[derive(Clone, Debug)]
pub struct File {
    pub mode: &'static str,
    pub bytes: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Repo {
    pub id: u64,
    pub name: String,
    /// The tokens that may read it, if it is private.
    pub readers: Option<Vec<String>>,
    /// Tokens, each with a part that is not proved for it: `code`, `issues`, `pulls` or `discussions`.
    pub refusals: Vec<(&'static str, &'static str)>,
    pub stars: u64,
    pub former_name: Option<String>,
    pub description: Option<String>,
    pub is_fork: bool,
    pub is_archived: bool,
    pub is_deleted: bool,
    /// Fields of its listing beside the usual ones, such as `has_issues`.
    pub features: Vec<(&'static str, bool)>,
    /// Listings skip it, as they do when their pages shift.
    pub is_unlisted: bool,
    pub refs: BTreeMap<String, String>,
    pub commits: BTreeMap<String, Files>,
    pub issues: Vec<Issue>,
    /// By number. Only the index of threads sees these.
    pub threads: BTreeMap<usize, super::threads::Thread>,
    /// What archives have in place of these paths, as `.gitattributes` can make them.
    pub exported: BTreeMap<String, Option<File>>,
}

#[derive(Clone)]
pub struct Issue {
    pub title: String,
    pub body: Option<String>,
    pub comments: Vec<String>,
}

impl File {
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self { mode: "100644", bytes: bytes.as_ref().into() }
    }

    pub fn symlink(target: &str) -> Self {
        Self { mode: "120000", ..Self::new(target) }
    }

    pub fn submodule(commit: &str) -> Self {
        Self { mode: "160000", ..Self::new(commit) }
    }

    pub fn sha(&self) -> String {
        if self.mode == "160000" { String::from_utf8(self.bytes.clone()).unwrap() } else { blob_sha(&self.bytes) }
    }
}

pub fn files<T: AsRef<[u8]>>(texts: &[(&str, T)]) -> Files {
    texts.iter().map(|(path, text)| (path.to_string(), File::new(text))).collect()
}

/// `prefix` ends in a slash.
pub fn folder_sha(files: &Files, prefix: &str) -> String {
    let inside = files.iter().filter_map(|(path, file)| Some((path.strip_prefix(prefix)?, file.mode, file.sha())));
    blob_sha(format!("{:?}", inside.collect::<Vec<_>>()).as_bytes())
}

impl Repo {
    /// Makes these files the whole of a new commit on `branch`, and gives its SHA.
    pub fn push(&mut self, branch: &str, files: Files) -> String {
        let sha = blob_sha(format!("{} {}", self.name, self.commits.len()).as_bytes());
        self.commits.insert(sha.clone(), files);
        self.refs.insert(branch.into(), sha.clone());
        sha
    }

    /// Issues are numbered from 1.
    pub fn open_issue(&mut self, title: &str, body: Option<&str>, comments: &[&str]) {
        let comments = comments.iter().map(ToString::to_string).collect();
        self.issues.push(Issue { title: title.into(), body: body.map(Into::into), comments });
    }

    pub fn commit(&self, git_ref: &str) -> Option<(&String, &Files)> {
        let git_ref = if git_ref == "HEAD" { "main" } else { git_ref };
        self.commits.get_key_value(self.refs.get(git_ref).map_or(git_ref, String::as_str))
    }

    /// By a blob's SHA, or by `REF:PATH`.
    pub fn file(&self, expression: &str) -> Option<&File> {
        match expression.split_once(':') {
            Some((git_ref, path)) => self.commit(git_ref)?.1.get(path),
            None => self.commits.values().flat_map(Files::values).find(|file| file.sha() == expression),
        }
    }

    /// By its SHA: the files of a commit that has it, and its prefix there.
    pub fn folder(&self, sha: &str) -> Option<(&Files, String)> {
        self.commits.values().find_map(|files| {
            let mut prefixes = files.keys().flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..=end]));
            Some((files, prefixes.find(|prefix| folder_sha(files, prefix) == sha)?.into()))
        })
    }

    pub fn is_visible_to(&self, token: Option<&str>) -> bool {
        !self.is_deleted
            && self.readers.as_ref().is_none_or(|readers| readers.iter().any(|reader| Some(reader.as_str()) == token))
    }

    pub fn url(&self) -> String {
        format!("https://github.com/{}", self.name)
    }

    /// As `git archive` lays it out.
    pub fn tarball(&self, commit: &str) -> Option<Vec<u8>> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
        for (path, file) in self.commit(commit)?.1 {
            let Some(file) = self.exported.get(path).map_or(Some(file), Option::as_ref) else { continue };
            let (mut header, path) = (tar::Header::new_gnu(), format!("top/{path}"));
            let (kind, bytes) = match file.mode {
                "120000" => (tar::EntryType::Symlink, &[][..]),
                "160000" => (tar::EntryType::Directory, &[][..]),
                _ => (tar::EntryType::Regular, &file.bytes[..]),
            };
            header.set_entry_type(kind);
            header.set_size(bytes.len() as u64);
            match kind {
                tar::EntryType::Symlink => archive.append_link(&mut header, path, str::from_utf8(&file.bytes).unwrap()),
                _ => archive.append_data(&mut header, path, bytes),
            }
            .unwrap();
        }
        Some(archive.into_inner().unwrap().finish().unwrap())
    }
}
