//! GitHub finds an issue by any of its comments, and does not say which. So a thread is read until the words have come.

use futures::future::join_all;

use super::run::{Found, Searches};
use crate::github::thread::{FIRST_COMMENTS, Thread};
use crate::github::threads::{COMMENTS_A_PAGE, MAX_COMMENT_PAGES};
use crate::github::transport::Bucket;
use crate::report::{Gap, Reason, Result};
use crate::runtime::RequestContext;

/// Threads whose comments take calls of their own.
const MAX_READ_FURTHER: usize = 8;
const MAX_READ_FURTHER_WITHOUT_TOKEN: usize = 2;
/// Past this, a comment is kept only if it brings a word. Pasted logs would push that one out of what is ranked.
const MAX_EARLY_BYTES: usize = 32 << 10;

/// A thread, and the words by which GitHub found it.
pub type Match = (Thread, Vec<String>);

#[derive(Clone)]
struct Reading {
    thread: Thread,
    words: Vec<String>,
    /// Whether a word has yet to come.
    lacks_a_word: bool,
    /// How many of its comments have been seen.
    seen: usize,
}

impl Searches {
    pub(super) async fn with_matching_comments(
        &self,
        cx: &RequestContext,
        hits: Vec<Match>,
        spare_calls: usize,
    ) -> Result<Found<Thread>> {
        let bytes = hits.iter().map(|(thread, _)| size(thread)).sum();
        let begin = |(thread, words): Match| Reading { seen: thread.comments.len(), thread, words, lacks_a_word: true };
        let sift = move || hits.into_iter().map(begin).map(Reading::sifted).collect::<Vec<_>>();
        let mut readings = self.transport.compute(cx, bytes, sift).await?;

        let mut unfinished: Vec<_> = readings.iter_mut().filter(|reading| reading.wants_more()).collect();
        unfinished.sort_by_key(|reading| !reading.lacks_a_word);
        let most = self.transport.by_quota(cx, MAX_READ_FURTHER, MAX_READ_FURTHER_WITHOUT_TOKEN);
        // REST's search brings no comments at all, so its threads are read whatever is spare.
        let spare_calls = if unfinished.iter().any(|reading| reading.seen == 0) { usize::MAX } else { spare_calls };
        unfinished.truncate(if self.may_spend(cx, Bucket::Core) { most.min(spare_calls) } else { 0 });
        let pages = MAX_COMMENT_PAGES.min(spare_calls / unfinished.len().max(1));
        let reads: Vec<_> = unfinished.into_iter().map(|reading| self.read_on(cx, reading, pages)).collect();
        let mut gaps: Vec<_> = join_all(reads).await.iter().filter_map(|it| it.as_ref().err()).map(Gap::from).collect();
        if readings.iter().any(|reading| reading.lacks_a_word && reading.wants_more()) {
            gaps.push(Gap::new(Reason::Truncated, "GitHub matched some issues by comments that were not read; name their repository in `repos`, or read the issue"));
        }
        Ok(Found { hits: readings.into_iter().map(|reading| reading.thread).collect(), ..Found::none(gaps) })
    }

    async fn read_on(&self, cx: &RequestContext, reading: &mut Reading, pages: usize) -> Result<()> {
        for number in 1..=pages {
            let mut page = self.threads.comments(cx, &reading.thread, number).await?;
            let (mut next, is_last) = (reading.clone(), page.len() < COMMENTS_A_PAGE);
            if number == 1 {
                next.thread.comments.clear();
            }
            next.thread.comments.append(&mut page);
            next.seen = if is_last { usize::MAX } else { number * COMMENTS_A_PAGE };
            *reading = self.transport.compute(cx, size(&next.thread), || next.sifted()).await?;
            if !reading.wants_more() {
                break;
            }
        }
        Ok(())
    }
}

impl Reading {
    /// REST's search brings no comments, and an issue's answer is in them.
    fn wants_more(&self) -> bool {
        self.seen < self.thread.comment_count && (self.lacks_a_word || self.seen == 0)
    }

    /// Keeps the first comments, and each that brings a word.
    fn sifted(mut self) -> Self {
        let mut lacking: Vec<_> = self.words.iter().map(|word| stem(word)).collect();
        let mut brings_a_word = |text: &str| {
            let (before, text) = (lacking.len(), text.to_lowercase());
            lacking.retain(|word| !text.contains(word));
            lacking.len() < before
        };
        brings_a_word(&self.thread.title);
        brings_a_word(&self.thread.opening.body);
        let (mut count, mut bytes) = (0, self.thread.opening.body.len());
        self.thread.comments.retain(|post| {
            (count, bytes) = (count + 1, bytes + post.body.len());
            brings_a_word(&post.body) || (count <= FIRST_COMMENTS && bytes <= MAX_EARLY_BYTES)
        });
        self.lacks_a_word = !lacking.is_empty();
        self
    }
}

/// GitHub matches other forms of a word too, so a long word's ending is not looked for.
fn stem(word: &str) -> &str {
    ["ing", "ed", "es", "s"]
        .iter()
        .find_map(|ending| word.strip_suffix(ending))
        .filter(|it| it.len() >= 4)
        .unwrap_or(word)
}

fn size(thread: &Thread) -> usize {
    thread.posts().map(|post| post.body.len()).sum()
}
