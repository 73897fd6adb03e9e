//! The lists inside threads: comments, reviews and replies. A list within a list would be charged for each place that it
//! could have, so those are asked for afterwards, a hundred to a point, with whatever did not fit its first page.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Aliased, Connection, Remark, ThreadFeed, WholeThread, add_node, connection};
use crate::github::thread::ThreadKind;
use crate::github::transport::Batch;
use crate::report::{Code, Result};
use crate::runtime::RequestContext;

const MAX_REMARKS: usize = 5000;
const MAX_THREAD_BYTES: usize = 1 << 20;

pub struct List {
    owner: &'static str,
    field: &'static str,
    selection: &'static str,
    /// The one that each of its items has.
    inner: Option<&'static List>,
}

const SAID: &str = "url body createdAt";
const REVIEWED: &str = "url body createdAt state";
const REVIEW_COMMENTS: List = List::of("PullRequestReviewThread", "comments", REVIEWED);
const REPLIES: List = List::of("DiscussionComment", "replies", SAID);
/// For each kind of thread.
const LISTS: [&[List]; 3] = [
    &[List::of("Issue", "comments", SAID)],
    &[
        List::of("PullRequest", "comments", SAID),
        List::of("PullRequest", "reviews", REVIEWED),
        List { inner: Some(&REVIEW_COMMENTS), ..List::of("PullRequest", "reviewThreads", "id") },
    ],
    &[List { inner: Some(&REPLIES), ..List::of("Discussion", "comments", "id url body createdAt") }],
];

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Item {
    id: String,
    url: String,
    body: Option<String>,
    created_at: Option<Timestamp>,
    state: Option<String>,
}

/// Threads, and the lists of theirs that are still to be read.
#[derive(Default)]
pub struct Reading {
    threads: Vec<(WholeThread, Tally)>,
    unread: VecDeque<Unread>,
}

#[derive(Default)]
struct Tally {
    items: usize,
    bytes: usize,
}

struct Unread {
    thread: usize,
    list: &'static List,
    id: String,
    after: Option<String>,
}

impl List {
    const fn of(owner: &'static str, field: &'static str, selection: &'static str) -> Self {
        Self { owner, field, selection, inner: None }
    }
}

/// Selects the first page of each list of a thread, in the order that [`Reading::add`] takes them.
pub fn first_pages(kind: ThreadKind, count: usize) -> String {
    let first = |list: &List| connection(list.field, &format!("first: {count}"), list.selection);
    LISTS[kind as usize].iter().map(first).collect::<Vec<_>>().join(" ")
}

impl Reading {
    pub fn add(&mut self, kind: ThreadKind, id: &str, thread: WholeThread, lists: [Option<Connection<Item>>; 3]) {
        self.threads.push((thread, Tally::default()));
        for (list, page) in LISTS[kind as usize].iter().zip(lists) {
            let unread = Unread { thread: self.threads.len() - 1, list, id: id.into(), after: None };
            // A wide query can come back with its inner lists cut short, and no error.
            match page.filter(|it| it.next().is_some() || it.page.nodes.len() >= it.total_count) {
                Some(page) => self.take(unread, page),
                None => self.unread.push_back(unread),
            }
        }
    }

    fn take(&mut self, from: Unread, page: Connection<Item>) {
        let ((thread, tally), next) = (&mut self.threads[from.thread], page.next());
        // A pending review is a draft, which GitHub shows to its author alone.
        for item in page.page.nodes.into_iter().filter(|item| item.state.as_deref() != Some("PENDING")) {
            let Item { id, url, body, created_at, .. } = item;
            let body = body.unwrap_or_default();
            (tally.items, tally.bytes) = (tally.items + 1, tally.bytes + body.len());
            thread.is_cut |= tally.items > MAX_REMARKS || tally.bytes > MAX_THREAD_BYTES;
            if thread.is_cut {
                return;
            }
            if !body.trim().is_empty() {
                let anchor = url.find('#').map_or("", |at| &url[at..]).into();
                thread.remarks.push(Remark { created_at, anchor, body });
            }
            self.unread.extend(from.list.inner.map(|list| Unread { thread: from.thread, list, id, after: None }));
        }
        self.unread.extend(next.map(|after| Unread { after: Some(after), ..from }));
    }
}

impl ThreadFeed {
    pub(super) async fn finish(&self, cx: &RequestContext, mut reading: Reading) -> Result<Vec<WholeThread>> {
        while !reading.unread.is_empty() {
            let (mut batch, size) = (Batch::new("ThreadLists", 'l', ""), self.lists.get());
            let asked: Vec<_> = reading.unread.drain(..size.min(reading.unread.len())).collect();
            for Unread { list, id, after, .. } in &asked {
                let after = after.as_deref().map(|it| format!(", after: {}", batch.variable('a', "String", it)));
                let arguments = format!("first: {}{}", size.max(20), after.unwrap_or_default());
                add_node(&mut batch, id, list.owner, &connection(list.field, &arguments, list.selection));
            }
            for (from, page) in asked.into_iter().zip(self.ask(cx, batch, &self.lists).await?) {
                match page {
                    Ok(Aliased { it: Some(page) }) => reading.take(from, page),
                    Err(error) if error.code != Code::NotFound => return Err(error),
                    // It was deleted meanwhile.
                    _ => {}
                }
            }
            reading.unread.retain(|unread| !reading.threads[unread.thread].0.is_cut);
        }
        let mut threads: Vec<_> = reading.threads.into_iter().map(|(thread, _)| thread).collect();
        threads.iter_mut().for_each(|thread| thread.remarks.sort());
        Ok(threads)
    }
}
