//! Sends one request to the model, and reads its reply.

use bytes::Bytes;
use http::Method;
use http::header::CONTENT_TYPE;

use super::profile::Profile;
use super::reply::{Piece, Reply};
use super::terms::Terms;
use super::{Prompt, Session, anthropic, failure, openai};
use crate::config::LlmProvider;
use crate::report::{Code, Error};
use crate::runtime::RequestContext;
use crate::text::json;
use crate::upstream::{
    Attempt, Event, Events, Exchange, Failure, MAX_INLINE_BYTES, Service, body, read_bytes, unreadable,
};

const MAX_BODY_BYTES: usize = 2 << 20;
/// Some gateways send a whole reply as one event.
const MAX_EVENT_BYTES: usize = 1 << 20;
/// An event takes a few hundred bytes to carry one token.
const MAX_STREAM_BYTES_PER_TOKEN: usize = 1024;

impl Session {
    pub(super) async fn send(
        &self,
        cx: &RequestContext,
        terms: Terms,
        prompt: &Prompt,
        stream: bool,
    ) -> Attempt<Exchange> {
        let (profile, pool) = (&self.llm.profile, &self.llm.upstream.pool);
        let body = if profile.provider == LlmProvider::Anthropic { anthropic::request } else { openai::request };
        let request = pool.request(Method::POST, profile.url.clone()).headers(profile.headers.now());
        let slot = pool.slot(cx, Service::Llm).await?;
        cx.costs.llm_calls.add(1);
        slot.send(request.json(&body(profile, terms, prompt, stream))).await
    }

    /// Adds a successful reply to `reply`, until it is whole.
    pub(super) async fn receive(
        &self,
        cx: &RequestContext,
        exchange: Exchange,
        output_tokens: usize,
        reply: &mut Reply<'_>,
    ) -> Attempt<()> {
        if !exchange.headers().get(CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let (llm, bytes) = (self.llm.clone(), body(exchange, MAX_BODY_BYTES).await?);
            reply.add(read_bytes(&self.llm.cpu, cx, bytes, move |bytes| llm.profile.piece(bytes, false)).await??);
            let unread = "the model's reply is not of this provider's form; check `llm.provider` and `llm.base_url`";
            return if reply.is_complete { Ok(()) } else { Err(Error::upstream(unread).into()) };
        }
        let mut events =
            Events::new(exchange, MAX_EVENT_BYTES, MAX_BODY_BYTES + output_tokens * MAX_STREAM_BYTES_PER_TOKEN);
        loop {
            match events.next().await {
                Ok(Some(Event { data, .. })) if data == "[DONE]" => return Ok(()),
                Ok(Some(Event { data, .. })) => reply.add(self.event(data).await?),
                // At worst the token counts are lost.
                Ok(None) | Err(_) if reply.is_complete => return Ok(()),
                Ok(None) => return Err(failure::broken_stream("the connection was closed")),
                Err(Failure { error, transient }) if error.code == Code::UpstreamError => {
                    return Err(Failure { transient, ..failure::broken_stream(&error.detail) });
                }
                Err(failure) => return Err(failure),
            }
            if reply.written_bytes() > MAX_BODY_BYTES {
                return Err(failure::broken_stream("its text is longer than any reply").error.into());
            }
        }
    }

    /// The stream holds `http`, so a long event must not wait for `cpu`. The `llm` gate bounds how many are read at once.
    async fn event(&self, data: Bytes) -> Attempt<Piece> {
        if data.len() <= MAX_INLINE_BYTES {
            return self.llm.profile.piece(&data, true);
        }
        let llm = self.llm.clone();
        let piece = tokio::task::spawn_blocking(move || llm.profile.piece(&data, true)).await;
        piece.map_err(|cause| Error::internal("read the model's stream", cause))?
    }
}

impl Profile {
    fn piece(&self, bytes: &[u8], streamed: bool) -> Attempt<Piece> {
        let body = json::parse(bytes).map_err(|fault| match fault {
            json::JsonError::Malformed(_) if streamed => failure::broken_stream("an event is not JSON"),
            _ => unreadable(Service::Llm, &fault).into(),
        })?;
        if let Some(failure) = failure::within_reply(&body, &self.headers, streamed) {
            return Err(failure);
        }
        Ok(if self.provider == LlmProvider::Anthropic { anthropic::read(&body) } else { openai::read(&body) })
    }
}
