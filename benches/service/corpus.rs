//! Real code to index: the text files under `CORPUS`, or else the sources of the crates that cargo has fetched.

use std::path::{Path, PathBuf};

use crate::fake::world::{File, Files};

/// Larger files are mostly generated tables.
const MAX_FILE_BYTES: u64 = 100_000;

/// They are about no one project, as a question across a company is. Model-written.
pub const QUESTIONS: [&str; 12] = [
    "where are failed requests retried with a back-off?",
    "how is a configuration file parsed and validated",
    "Which code closes idle connections in the pool?",
    "escape special characters in a URL query string",
    "how are log messages formatted and written to a file?",
    "fix a race when a cache entry expires while it is being read",
    "where is the password hashed before it is stored?",
    "parse a date with a time zone offset",
    "How does the command line report an unknown option to the user?",
    "limit the size of a request body",
    "read_to_string",
    "temporary directory is not removed after an error",
];

/// In the order of their paths.
pub struct Corpus(Vec<(String, File)>);

impl Corpus {
    /// Up to `most` files, taken evenly from all that there are.
    pub fn load(most: usize) -> Self {
        let cargo = std::env::var_os("CARGO_HOME").map_or_else(|| dirs::home_dir().unwrap().join(".cargo"), Into::into);
        let root = std::env::var_os("CORPUS").map_or_else(|| cargo.join("registry/src"), PathBuf::from);
        let walk =
            ignore::WalkBuilder::new(&root).standard_filters(false).hidden(true).sort_by_file_path(Ord::cmp).build();
        let is_small =
            |entry: &ignore::DirEntry| entry.metadata().is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        let paths: Vec<_> = walk.flatten().filter(is_small).map(ignore::DirEntry::into_path).collect();
        let read = |path: &PathBuf| {
            let text = std::fs::read_to_string(path).ok().filter(|text| !text.contains('\0'))?;
            Some((path.strip_prefix(&root).ok()?.to_str()?.to_owned(), File::new(text)))
        };
        Self(paths.iter().step_by((paths.len() / most).max(1)).filter_map(read).take(most).collect())
    }

    /// Runs of equally many files.
    pub fn cut(&self, repos: usize) -> Vec<Files> {
        self.0.chunks_exact(self.0.len() / repos).take(repos).map(|files| files.iter().cloned().collect()).collect()
    }
}

pub fn text_bytes(repos: &[Files]) -> usize {
    repos.iter().flat_map(Files::values).map(|file| file.bytes.len()).sum()
}

pub fn check_out(repos: &[Files], folder: &Path) {
    for (path, file) in repos.iter().flatten() {
        std::fs::create_dir_all(folder.join(path).parent().unwrap()).unwrap();
        std::fs::write(folder.join(path), &file.bytes).unwrap();
    }
}
