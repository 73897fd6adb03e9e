//! What a search of a snapshot could not see. Grep and retrieve tell it alike.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::{Entry, EntryKind, Snapshot};
use crate::report::{Code, Gap, Outcome, Reason, Report};
use crate::text::Filter;

const MAX_NAMED_FILES: usize = 3;
/// These bound the search for the nearest folder.
const MAX_FOLDERS: usize = 5000;
const MAX_COMPARED_BYTES: usize = 80;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Unsearched {
    /// They make any reply `partial`.
    pub gaps: Vec<Gap>,
    /// Text that no search sees, such as one huge generated file. Many repositories have some, so it spoils only a reply
    /// that found nothing.
    pub minor: Vec<Gap>,
}

impl Unsearched {
    /// What a search for `words` may have missed in these files of [`Snapshot::unread`].
    pub fn among(unread: &[(EntryKind, impl Display)], words: &str) -> Self {
        let of = |kind| unread.iter().filter(move |(its, _)| *its == kind).map(|(_, path)| path);
        let unread = |kind, reason: Reason, why: &str| gap(reason, "not searched", why, of(kind));
        let minor = [
            unread(EntryKind::TooLarge, Code::TooLarge.into(), "too large for `snapshot.max_file_mb`"),
            unread(EntryKind::Binary, Reason::NotText, "taken for binary, but may be text such as UTF-16"),
            unread(EntryKind::Lfs, Reason::Lfs, "kept in Git LFS"),
            unread(EntryKind::Withheld, Reason::Unreadable, "not readable by the service"),
        ];
        let mut unsearched = Self { gaps: Vec::new(), minor: minor.into_iter().flatten().collect() };
        if !words.is_ascii() {
            // A question that was pasted with curly quotes still has only ASCII words.
            let is_word = words.chars().any(|letter| !letter.is_ascii() && letter.is_alphanumeric());
            let list = if is_word { &mut unsearched.gaps } else { &mut unsearched.minor };
            list.extend(gap(
                Reason::NotUtf8,
                "not UTF-8",
                "what is not ASCII could not match there",
                of(EntryKind::Text),
            ));
        }
        unsearched
    }

    pub fn in_repo(self, repo: &str) -> Self {
        let [gaps, minor] = [self.gaps, self.minor].map(|gaps| gaps.into_iter().map(|gap| gap.in_repo(repo)).collect());
        Self { gaps, minor }
    }

    /// Call it last. A report that is still `ok` stays so, and tells of the minor gaps in its `detail`.
    pub fn add_to(self, report: Report) -> Report {
        let report = report.with(self.gaps);
        if report.outcome != Outcome::Ok || self.minor.is_empty() {
            return report.with(self.minor);
        }
        let details: Vec<_> = report.detail.into_iter().chain(self.minor.into_iter().map(|gap| gap.detail)).collect();
        Report { detail: Some(details.join("; ")), ..report }
    }
}

impl Snapshot {
    /// The files under `filter` in which a search for `words` may have missed something.
    pub fn unsearched(&self, filter: &Filter, words: &str) -> Unsearched {
        let lossy = (!words.is_ascii()).then(|| self.lossy()).into_iter().flatten();
        let unread: Vec<_> = self.left_unread().chain(lossy).filter(|(_, path)| filter.allows(path)).collect();
        let mut unsearched = Unsearched::among(&unread, words);
        if let Some(shortfall) = &self.manifest.shortfall {
            let why = format!("not in GitHub's archive as committed, and not fetched: {}", shortfall.detail);
            let paths = unread.iter().filter(|(kind, _)| *kind == EntryKind::Unavailable).map(|(_, path)| path);
            let unavailable = gap(Reason::Unreadable, "not searched", &why, paths).map(|gap| shortfall.gap(gap.detail));
            unsearched.gaps.splice(..0, self.unlisted().into_iter().chain(unavailable));
        }
        unsearched
    }

    /// The files that have, or may have, text which no search sees. Those of kind `Text` are not UTF-8.
    pub fn unread(&self) -> impl Iterator<Item = (EntryKind, &str)> {
        self.left_unread().chain(self.lossy())
    }

    fn left_unread(&self) -> impl Iterator<Item = (EntryKind, &str)> {
        self.entries().iter().filter(|entry| entry.has_unread_text).map(|entry| (entry.kind, &*entry.path))
    }

    fn lossy(&self) -> impl Iterator<Item = (EntryKind, &str)> {
        let files = self.stored.iter().map(|&(segment, file)| &self.segments[segment].files[file]);
        files.filter(|file| file.layout.lossy).map(|file| (EntryKind::Text, &*file.path))
    }

    /// Set if there may be files that are not even among the entries.
    pub fn unlisted(&self) -> Option<Gap> {
        let shortfall = self.manifest.shortfall.as_ref().filter(|shortfall| shortfall.is_unlisted)?;
        let what = "GitHub's archive could not be checked against the commit, so files may be missing or differ";
        Some(shortfall.gap(format!("{what}: {}", shortfall.detail)))
    }

    /// A sentence for `detail`, if `filter` leaves no text to search. `paths` are the globs that it was made from.
    pub fn unmatched(&self, filter: &Filter, paths: &[String]) -> Option<String> {
        let fields = match (paths.is_empty(), filter.languages().is_empty()) {
            (true, true) => return None,
            (false, true) => "`paths`",
            (true, false) => "`languages`",
            (false, false) => "both `paths` and `languages`",
        };
        let mut allowed = self.entries().iter().filter(|entry| filter.allows(&entry.path)).peekable();
        if let Some(first) = allowed.peek().copied() {
            let has_text = allowed.any(|entry| entry.kind == EntryKind::Text);
            return (!has_text).then(|| format!("what matches {fields}, such as `{}`, is not searched", first.path));
        }
        let nearest =
            paths.iter().find_map(|glob| plain_start(glob)).and_then(|it| nearest_folder(self.entries(), &it));
        let hint = nearest.map(|folder| format!("; the nearest folder is `{folder}`")).unwrap_or_default();
        Some(format!("no file matches {fields}{hint}"))
    }
}

/// Names the first few of some files. `None` if there are none.
pub fn gap(reason: Reason, state: &str, why: &str, mut paths: impl Iterator<Item = impl Display>) -> Option<Gap> {
    let named: Vec<_> = paths.by_ref().take(MAX_NAMED_FILES).map(|path| format!("`{path}`")).collect();
    let (files, more) = match (named.len(), paths.count()) {
        (0, _) => return None,
        (1, _) => ("1 file was".into(), String::new()),
        (count, 0) => (format!("{count} files were"), String::new()),
        (count, more) => (format!("{} files were", count + more), format!(" and {more} more")),
    };
    Some(Gap::new(reason, format!("{files} {state} ({why}): {}{more}", named.join(", "))))
}

/// The folders that an including glob names before its first wildcard.
fn plain_start(glob: &str) -> Option<String> {
    let names = glob.trim().split(['/', '\\']).skip_while(|name| matches!(*name, "" | "." | "**"));
    let plain: Vec<_> = names.take_while(|name| !name.is_empty() && !name.contains(['*', '?', '{'])).collect();
    (!plain.is_empty() && !glob.trim().starts_with('!')).then(|| plain.join("/"))
}

fn nearest_folder<'a>(entries: &'a [Entry], typed: &str) -> Option<&'a str> {
    let folders = entries.iter().flat_map(|Entry { path, .. }| {
        path.match_indices('/').enumerate().map(|(depth, (end, _))| (depth, &path[..end]))
    });
    let folders: BTreeSet<_> = folders.collect();
    let tail =
        |path: &str| path[path.ceil_char_boundary(path.len().saturating_sub(MAX_COMPARED_BYTES))..].to_lowercase();
    let wanted = tail(typed);
    let likeness = |folder: &str| {
        let name = folder.rsplit('/').next().unwrap_or_default();
        let [whole, last] = [folder, name].map(|it| strsim::normalized_damerau_levenshtein(&wanted, &tail(it)));
        std::cmp::Reverse((whole.max(last) * 1000.0) as u32)
    };
    let nearest = folders.into_iter().take(MAX_FOLDERS).map(|(_, folder)| folder).min_by_key(|it| likeness(it));
    nearest.filter(|folder| *folder != typed)
}
