//! What a reply holds from the cursor on, as two queues, and the page that any choice from them makes.
//!
//! One queue has the lists' items, taken from each list in turn so that none crowds out the others. The other has the
//! files' hunks. The cursor records how far a page got in both, so the pages together hold everything once.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::diffs::Diffed;
use super::paged::{Item, Paged, Parts};
use super::position::{Position, Sent};
use super::reply::{FILE_CHANGES, FileChange, NEXT_PAGE, Omitted, TOO_LARGE};
use crate::jobs::paging::Pages;
use crate::report::{Gap, Outcome, Reason, Report};
use crate::syntax::diff::{Analysis, Hunk};
use crate::text::Masked;

/// The size of the parts that a hunk is cut into when no page can hold it.
const PIECE_BYTES: usize = 600;
/// It has no sentence, because a page can hold it ten times.
const OVER_BUDGET: Report = Report::bare(Outcome::Partial, Some(Reason::MaxTokens));

pub struct Unsent<'a, R: Paged> {
    /// What every page has: the reply without its description, lists and files.
    pub(super) frame: R,
    pub(super) description: Option<Masked>,
    items: Vec<Queued<R::Item>>,
    pieces: Vec<Piece<'a>>,
    /// At least as many as a page can hold.
    files: &'a [Arc<Diffed>],
    /// Of every file.
    paths: &'a [String],
    pages: Pages,
    position: Position<R::Options>,
}

#[derive(Clone, Copy)]
pub enum Queue {
    Items,
    Pieces,
}

/// What goes on a page.
#[derive(Clone, Default)]
pub struct Choice {
    /// From each [`Queue`].
    pub taken: [Range<usize>; 2],
    pub has_description: bool,
    /// How many of the files that are left out are named.
    pub names: usize,
}

struct Queued<T> {
    list: usize,
    /// Its list's position once it is sent.
    sent: Sent,
    /// `None` if it is too large.
    item: Option<T>,
}

/// A file has at least one, even if it has no hunks.
#[derive(Clone)]
struct Piece<'a> {
    file: usize,
    /// Which bytes of the file's hunks it is.
    bytes: Range<usize>,
    hunk: Option<Cow<'a, Hunk>>,
    has_analysis: bool,
    /// Set if it stands for the rest of its file, which is too large.
    needs_tokens: Option<usize>,
}

impl<'a, R: Paged> Unsent<'a, R> {
    /// `frame` comes with its lists whole. `files` and `paths` start at `position`.
    pub fn new(
        mut frame: R,
        files: &'a [Arc<Diffed>],
        paths: &'a [String],
        pages: Pages,
        mut position: Position<R::Options>,
    ) -> Self {
        let description = frame.parts().description.0.take().filter(|_| position.is_first_page());
        position.lists.resize(R::LISTS.len(), Sent::default());
        let mut items = Vec::new();
        for (list, all) in frame.take_lists().into_iter().enumerate() {
            let (start, mut sent) = (&mut position.lists[list], Sent::default());
            let mut all = Vec::from_iter(all.into_iter().map(|item| {
                sent = sent.and(&item.id());
                Queued { list, sent, item: Some(item) }
            }));
            // A position means nothing in a list whose start has changed, or could not be read.
            if start.count > 0 && all.get(start.count - 1).is_none_or(|last| last.sent != *start) {
                *start = Sent::default();
                let gap = Gap::new(Reason::ListChanged, "the list has changed since that `cursor`, and starts again");
                frame.parts().add_gap(R::LISTS[list], gap);
            }
            items.extend(all.drain(start.count..));
        }
        items.sort_by_key(|it| (it.list >= R::LEADING_LISTS, it.sent.count - position.lists[it.list].count));

        // A diff that ran out of time can come out differently the next time. Its file is then sent again from the top.
        position.cut.take_if(|(sent, hunks)| files.first().is_none_or(|it| it.digest != *hunks || *sent >= it.bytes));
        let mut pieces: Vec<_> = files.iter().enumerate().flat_map(|(at, file)| Piece::all(at, file)).collect();
        if let Some((sent, _)) = position.cut {
            let at = pieces.iter().take_while(|piece| piece.bytes.end <= sent).count();
            let parts = if pieces[at].bytes.start < sent { pieces[at].split() } else { vec![pieces[at].clone()] };
            pieces.splice(..=at, parts.into_iter().filter(|piece| piece.bytes.end > sent));
        }
        Self { frame, description, items, pieces, files, paths, pages, position }
    }

    pub fn len(&self, queue: Queue) -> usize {
        [self.items.len(), self.pieces.len()][queue as usize]
    }

    /// How many items come before everything else.
    pub fn leading(&self) -> usize {
        self.items.partition_point(|it| it.list < R::LEADING_LISTS)
    }

    /// How many pieces come before those of lock files and generated or vendored files.
    pub fn written_by_people(&self) -> usize {
        self.pieces.partition_point(|piece| !self.files[piece.file].is_bulky)
    }

    pub fn everything(&self) -> Choice {
        Choice { taken: [0..self.items.len(), 0..self.pieces.len()], has_description: true, names: self.paths.len() }
    }

    /// For an entry that no page can hold. It is made smaller, or at last marked as too large; then this gives false.
    /// `tokens` gives the budget that a page needs.
    pub fn shrink(&mut self, queue: Queue, at: usize, tokens: impl Fn(&R) -> usize) -> bool {
        if let Queue::Items = queue {
            let item = &mut self.items[at].item;
            return item.as_mut().is_some_and(|item| item.shorten()) || item.take().is_some();
        }
        let piece = &mut self.pieces[at];
        if matches!(piece.hunk, Some(Cow::Borrowed(_))) {
            let parts = piece.split();
            self.pieces.splice(at..=at, parts);
        } else if piece.has_analysis && piece.bytes.start == 0 {
            piece.has_analysis = false;
        } else if piece.needs_tokens.is_none() {
            let piece = piece.clone();
            let mut alone = self.page(&Choice::default());
            alone.parts().file_changes.push(self.file_change(&Piece::all(piece.file, &self.files[piece.file])));
            let needs_tokens = Some(tokens(&alone));
            let end = self.pieces.partition_point(|other| other.file <= piece.file);
            self.pieces.splice(at..end, [Piece { hunk: None, has_analysis: false, needs_tokens, ..piece }]);
        } else {
            return false;
        }
        true
    }

    pub fn page(&self, choice: &Choice) -> R {
        let (mut reply, mut position) = (self.frame.clone(), self.position.clone());
        self.add_files(choice, reply.parts(), &mut position);
        let items = choice.taken[Queue::Items as usize].clone();
        for Queued { list, sent, item } in &self.items[items.clone()] {
            position.lists[*list] = *sent;
            match item {
                Some(item) => item.clone().add_to(&mut reply),
                None => count_omitted(reply.parts().omitted, R::LISTS[*list], TOO_LARGE),
            }
        }
        let Parts { report, sections, description, omitted, next_cursor, .. } = reply.parts();
        *description.0 = self.description.as_ref().filter(|_| choice.has_description).cloned();
        self.items[items.end..].iter().for_each(|it| count_omitted(omitted, R::LISTS[it.list], NEXT_PAGE));

        for omitted in omitted.iter() {
            if let Some(report) = sections.get_mut(&omitted.section).filter(|report| report.is_complete()) {
                *report = OVER_BUDGET;
            }
        }
        *report = report.clone().with(advice(omitted));
        *next_cursor = omitted.iter().any(|omitted| omitted.reason == NEXT_PAGE).then(|| self.pages.cursor(&position));
        reply
    }

    fn add_files(&self, choice: &Choice, reply: Parts, position: &mut Position<R::Options>) {
        let taken = choice.taken[Queue::Pieces as usize].clone();
        let mut finished = 0;
        for pieces in self.pieces[taken.clone()].chunk_by(|a, b| a.file == b.file) {
            let (mut change, last) = (self.file_change(pieces), &pieces[pieces.len() - 1]);
            (finished, position.cut) = (last.file + 1, None);
            if let needs_tokens @ Some(_) = last.needs_tokens {
                let paths = vec![change.file_path.clone()];
                reply.omitted.push(Omitted { needs_tokens, ..Omitted::new(FILE_CHANGES, TOO_LARGE, 1, paths) });
            } else if self.pieces.get(taken.end).is_some_and(|next| next.file == last.file) {
                (finished, position.cut) = (last.file, Some((last.bytes.end, self.files[last.file].digest)));
            }
            if (last.needs_tokens.is_some() || position.cut.is_some()) && change.report.is_complete() {
                change.report = OVER_BUDGET;
            }
            reply.file_changes.extend(pieces[0].needs_tokens.is_none().then_some(change));
        }
        position.files_sent += finished;
        if let rest @ [_, ..] = &self.paths[finished..] {
            let (count, paths) = (rest.len(), rest.iter().take(choice.names).cloned().collect());
            reply.omitted.push(Omitted::new(FILE_CHANGES, NEXT_PAGE, count, paths));
        }
    }

    /// From neighbouring pieces of one file. Its analysis comes with the first only.
    fn file_change(&self, pieces: &[Piece]) -> FileChange {
        let mut change = self.files[pieces[0].file].change.clone();
        change.continued = pieces[0].bytes.start > 0;
        if change.continued || !pieces[0].has_analysis {
            let empty = Analysis::skipped(&change.file_path, Reason::MaxTokens);
            let analysis_skipped = empty.analysis_skipped.filter(|_| !change.continued);
            change.analysis =
                Analysis { change_categories: change.analysis.change_categories, analysis_skipped, ..empty };
            change.related_modules.clear();
        }
        let hunks: String = pieces.iter().filter_map(|piece| piece.hunk.as_deref()).map(Hunk::to_string).collect();
        change.diff = change.diff.map(|header| Masked::stored(&format!("{header}{hunks}"), change.redacted));
        change
    }
}

impl<'a> Piece<'a> {
    fn all(file: usize, diffed: &'a Diffed) -> Vec<Self> {
        let bare = Self { file, bytes: 0..0, hunk: None, has_analysis: true, needs_tokens: None };
        if diffed.hunks.is_empty() { vec![bare] } else { bare.with_each(diffed.hunks.iter().map(Cow::Borrowed)) }
    }

    fn split(&self) -> Vec<Self> {
        self.with_each(self.hunk.iter().flat_map(|hunk| hunk.split(PIECE_BYTES)).map(Cow::Owned))
    }

    /// One like it for each hunk, end to end from where it starts.
    fn with_each(&self, hunks: impl Iterator<Item = Cow<'a, Hunk>>) -> Vec<Self> {
        let mut end = self.bytes.start;
        let piece = |hunk: Cow<'a, Hunk>| {
            let bytes = end..end + hunk.body().len();
            end = bytes.end;
            Self { bytes, hunk: Some(hunk), ..*self }
        };
        hunks.map(piece).collect()
    }
}

fn count_omitted(all: &mut Vec<Omitted>, section: &str, reason: &str) {
    match all.iter_mut().find(|it| it.section == section && it.reason == reason) {
        Some(known) => known.count += 1,
        None => all.push(Omitted::new(section, reason, 1, Vec::new())),
    }
}

/// How to get each kind of thing that is left out. The cursor passes over what is too large.
fn advice(omitted: &[Omitted]) -> Option<Gap> {
    let way = |omitted: &Omitted| match (omitted.reason.as_str(), omitted.needs_tokens) {
        (NEXT_PAGE, _) => "send `next_cursor` as `cursor`",
        (_, Some(_)) => "for a `too_large` file, send its `paths`, its `needs_tokens` as `max_tokens`, and no `cursor`",
        (_, None) => "raise `max_tokens` for a `too_large` item",
    };
    let ways = Vec::from_iter(omitted.iter().map(way).collect::<BTreeSet<_>>()).join("; ");
    (!omitted.is_empty()).then(|| Gap::new(Reason::MaxTokens, format!("`omitted` lists the rest; {ways}")))
}
