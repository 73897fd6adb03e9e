//! A job's progress as server-sent events, ending in exactly one `done` or `error`.

use std::convert::Infallible;
use std::time::Duration;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, StreamExt, stream};
use serde::Serialize;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::problem::Problem;
use crate::error::{Error, Result};

/// Well inside the idle limit of any proxy.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// Sending never waits, so a slow reader holds up no model call. What can pile up is one reply, which is bounded by the
/// model's output limit and the job's.
pub struct Events(UnboundedSender<Event>);

impl Events {
    pub fn send(&self, name: &str, data: impl Serialize) {
        // It fails only when the reader has gone, and the job is about to be ended.
        let _ = self.0.send(event(name, data));
    }
}

/// The job runs as a task of its own, which ends when the reply's body is dropped.
pub fn respond<T, F>(job: impl FnOnce(Events) -> F) -> Response
where
    T: Serialize + Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let (sender, mut receiver) = unbounded_channel();
    let task = AbortOnDropHandle::new(tokio::spawn(job(Events(sender)).in_current_span()));
    let last = task.map(|ended| match ended.unwrap_or_else(|_| Err(Error::internal("finish a job", "it panicked"))) {
        Ok(reply) => event("done", reply),
        Err(error) => event("error", Problem::from(&error)),
    });
    let events = stream::poll_fn(move |context| receiver.poll_recv(context)).chain(last.into_stream());
    let body = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    // Without it, nginx holds events back.
    ([("x-accel-buffering", "no")], body).into_response()
}

fn event(name: &str, data: impl Serialize) -> Event {
    Event::default().event(name).json_data(data).expect("replies have only text keys")
}
