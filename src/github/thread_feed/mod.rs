//! Every thread of a repository, and which have changed, for an index of them. It needs a token: only GraphQL has
//! discussions, and brings many threads with their comments in one call. Nothing here is cached.

mod changes;
mod lists;
mod pages;
mod size;

pub use changes::{Glance, Updated};
use jiff::Timestamp;
pub use pages::{Order, Page};
use serde::{Deserialize, Serialize};

use self::size::Size;
use super::thread::{ThreadKind, ThreadState};
use super::transport::{Batch, Nodes, Part, Transport, Wire};
use crate::report::{Code, Error, Result};
use crate::runtime::RequestContext;

pub struct ThreadFeed {
    transport: Transport,
    /// Threads to a call, for each kind.
    pages: [Size; 3],
    lists: Size,
    glances: Size,
}

/// A thread with all that was said in it, not yet masked.
pub struct WholeThread {
    pub number: u32,
    pub title: String,
    pub state: ThreadState,
    pub body: String,
    /// Comments, reviews and replies, oldest first.
    pub remarks: Vec<Remark>,
    /// It is too long to have been read to its end.
    pub is_cut: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Remark {
    created_at: Option<Timestamp>,
    /// What follows the thread's own link, such as `#issuecomment-7`. A repository's new name does not change it.
    pub anchor: String,
    pub body: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "T: Deserialize<'de>"))]
struct Connection<T> {
    total_count: usize,
    page_info: PageInfo,
    #[serde(flatten)]
    page: Nodes<T>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
    end_cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Aliased<T> {
    it: Option<T>,
}

/// The repository that a thread is in now.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct HomeId {
    database_id: u64,
}

impl ThreadFeed {
    pub(super) fn new(transport: &Transport) -> Self {
        Self {
            transport: transport.clone(),
            // The most are those that cost one point.
            pages: [100, 49, 100].map(|most| Size::new(25, most)),
            lists: Size::new(50, 100),
            glances: Size::new(33, 49),
        }
    }

    /// One result for each field. Only a refusal, or a node that is gone, fails one alone.
    async fn ask<T: Wire>(&self, cx: &RequestContext, batch: Batch, size: &Size) -> Result<Vec<Result<Aliased<T>>>> {
        let read = |Part { data, failure }: Part<Aliased<T>>| match failure {
            Some(failure) if failure.is_denial() => Ok(Err(failure.to_error())),
            Some(failure) if failure.kind == "INVALID_CURSOR_ARGUMENTS" => {
                Err(Error::new(Code::Conflict, "GitHub no longer knows where its list was left"))
            }
            Some(failure) => Err(failure.to_error()),
            None => Ok(data.ok_or_else(|| Error::not_found("GitHub no longer shows it"))),
        };
        size.adapt(async { batch.ask_uncached(&self.transport, cx).await?.into_iter().map(read).collect() }).await
    }
}

impl<T> Connection<T> {
    fn next(&self) -> Option<String> {
        self.page_info.end_cursor.clone().filter(|_| self.page_info.has_next_page)
    }
}

/// Selects a [`Connection`].
fn connection(field: &str, arguments: &str, selection: &str) -> String {
    format!("{field}({arguments}) {{ totalCount pageInfo {{ hasNextPage endCursor }} nodes {{ {selection} }} }}")
}

/// Adds a field that reads as [`Aliased`]. Repositories go by id too, so no name is sent, and a new one does no harm.
fn add_node(batch: &mut Batch, id: &str, owner: &str, field: &str) {
    let id = batch.variable('i', "ID", id);
    batch.field(&format!("node(id: {id}) {{ ... on {owner} {{ it: {field} }} }}"));
}

/// A repository's fields for one thread of a kind, and for all.
fn fields(kind: ThreadKind) -> (&'static str, &'static str) {
    [("issue", "issues"), ("pullRequest", "pullRequests"), ("discussion", "discussions")][kind as usize]
}
