//! Whole threads of one kind: a page of a repository's, or some by their numbers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::lists::{Item, Reading, first_pages};
use super::{Aliased, Connection, HomeId, ThreadFeed, WholeThread, add_node, connection, fields};
use crate::github::Listed;
use crate::github::thread::{ThreadKind, ThreadState};
use crate::github::transport::Batch;
use crate::report::{Error, Result};
use crate::runtime::RequestContext;

/// A poll seldom finds more that have changed.
const FIRST_CHANGED: usize = 10;

#[derive(Clone, Copy)]
pub enum Order {
    /// Oldest first, so that new threads shift no page.
    Created,
    /// The last changed first, down to this time.
    UpdatedSince(Timestamp),
}

pub struct Page {
    pub threads: Vec<WholeThread>,
    /// Of all pages.
    pub total: usize,
    /// When any of these last changed.
    pub newest: Option<Timestamp>,
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    id: String,
    number: u32,
    title: String,
    body: Option<String>,
    closed: bool,
    #[serde(default)]
    merged: bool,
    updated_at: Timestamp,
    repository: HomeId,
    comments: Option<Connection<Item>>,
    reviews: Option<Connection<Item>>,
    review_threads: Option<Connection<Item>>,
}

impl ThreadFeed {
    /// `Conflict` if GitHub does not take `after`.
    pub async fn page(
        &self,
        cx: &RequestContext,
        repo: &Listed,
        kind: ThreadKind,
        order: Order,
        after: Option<&str>,
    ) -> Result<Page> {
        let (mut batch, size) = (Batch::new("ThreadPage", 'p', ""), &self.pages[kind as usize]);
        let (by, since, most) = match order {
            Order::Created => ("CREATED_AT, direction: ASC", Timestamp::MIN, usize::MAX),
            Order::UpdatedSince(since) => ("UPDATED_AT, direction: DESC", since, after.map_or(FIRST_CHANGED, |_| 100)),
        };
        let after = after.map(|it| format!(", after: {}", batch.variable('a', "String", it))).unwrap_or_default();
        let arguments = format!("first: {}, orderBy: {{field: {by}}}{after}", size.get().min(most));
        let threads = connection(fields(kind).1, &arguments, &selection(kind, size.get()));
        add_node(&mut batch, &repo.node_id, "Repository", &threads);

        let answer = self.ask::<Connection<Node>>(cx, batch, size).await?.pop().transpose()?;
        let page = answer.and_then(|answer| answer.it).ok_or_else(|| Error::upstream("GitHub sent no threads"))?;
        let times = || page.page.nodes.iter().map(|node| node.updated_at);
        let (newest, next) = (times().max(), page.next().filter(|_| times().all(|time| time >= since)));
        let nodes = page.page.nodes.into_iter().filter(|node| node.updated_at >= since).collect();
        Ok(Page { threads: self.whole(cx, repo, kind, nodes).await?, total: page.total_count, newest, next })
    }

    /// Of `numbers`, as many as one call takes, and those of them that are still there: not deleted or transferred.
    pub async fn numbered<'a>(
        &self,
        cx: &RequestContext,
        repo: &Listed,
        kind: ThreadKind,
        numbers: &'a [u32],
    ) -> Result<(&'a [u32], Vec<WholeThread>)> {
        let size = &self.pages[kind as usize];
        let (mut batch, numbers) = (Batch::new("NumberedThreads", 't', ""), &numbers[..size.get().min(numbers.len())]);
        for number in numbers {
            let thread = format!("{}(number: {number}) {{ {} }}", fields(kind).0, selection(kind, size.get()));
            add_node(&mut batch, &repo.node_id, "Repository", &thread);
        }
        let answers: Vec<Aliased<Node>> = self.ask(cx, batch, size).await?.into_iter().collect::<Result<_>>()?;
        let nodes = answers.into_iter().filter_map(|answer| answer.it).collect();
        Ok((numbers, self.whole(cx, repo, kind, nodes).await?))
    }

    async fn whole(
        &self,
        cx: &RequestContext,
        repo: &Listed,
        kind: ThreadKind,
        nodes: Vec<Node>,
    ) -> Result<Vec<WholeThread>> {
        let mut reading = Reading::default();
        // One that was transferred may now be where this repository's readers may not look.
        for node in nodes.into_iter().filter(|node| node.repository.database_id == repo.repo.id) {
            let Node { id, number, title, body, closed, merged, comments, reviews, review_threads, .. } = node;
            let state = if merged { ThreadState::Merged } else { ThreadState::of(!closed) };
            let thread =
                WholeThread { number, title, state, body: body.unwrap_or_default(), remarks: vec![], is_cut: false };
            reading.add(kind, &id, thread, [comments, reviews, review_threads]);
        }
        self.finish(cx, reading).await
    }
}

/// The lists shrink with the page, so that even one very long thread can be had.
fn selection(kind: ThreadKind, size: usize) -> String {
    let merged = if kind == ThreadKind::PullRequest { "merged" } else { "" };
    let lists = first_pages(kind, size.clamp(5, 50));
    format!("id number title body closed {merged} updatedAt repository {{ databaseId }} {lists}")
}
