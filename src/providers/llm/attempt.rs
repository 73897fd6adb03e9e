//! One attempt at a model call. It takes several turns if the server asks for other terms or a slower pace.

use std::time::Duration;

use http::StatusCode;

use super::reply::{Listener, Reply};
use super::terms::{Room, Terms};
use super::trimming::Trim;
use super::{Prompt, Session, failure};
use crate::report::{Code, Error, Result};
use crate::runtime::gate::Permit;
use crate::upstream::{Attempt, Charge, Failure, Lease, Refusal};

/// A longer pause is still obeyed by the call that was told of it, but others may try their luck.
const MAX_SHARED_PAUSE: Duration = Duration::from_secs(60);
/// Enough for every change of terms, and for a slowdown to outlast a limit by the minute.
const MAX_TURNS: usize = 20;
/// Few replies come near their limit, so a call sets aside at most this part of a minute's tokens for its own.
const REPLY_PART: u64 = 8;

/// A failed turn, with what another turn could mend.
struct Setback(Failure, Option<Remedy>);

enum Remedy {
    Wait,
    Change(Box<Refusal>),
    MoreRoom,
    Lengthen,
}

impl<F: Into<Failure>> From<F> for Setback {
    fn from(failure: F) -> Self {
        Self(failure.into(), None)
    }
}

impl Session {
    pub(super) async fn attempt(&self, prompt: &Prompt, listener: Option<Listener<'_>>) -> Attempt<String> {
        let (profile, learnt) = (&self.llm.profile, &self.llm.learnt);
        let (mut changed, mut cut_off, mut turns) = (None::<(Terms, Terms)>, None, 0);
        let mut lengthened = None;
        loop {
            let prompt = lengthened.as_ref().unwrap_or(prompt);
            let wanted =
                changed.map_or_else(|| learnt.terms(prompt), |(_, terms)| terms).output_tokens(profile, prompt);
            let reservation = self.reserve(prompt, wanted).await?;
            let (charge, _turn) = Box::pin(self.turn(prompt)).await?;
            // Read after the wait, during which another call may have learnt something.
            let known = learnt.terms(prompt);
            let (first, terms) = changed.unwrap_or((known, known));
            if self.budget.is_some() && terms.output_tokens(profile, prompt) > wanted {
                charge.unused();
                continue;
            }
            let Setback(failure, remedy) = match self.exchange(charge, terms, &reservation.prompt, listener).await {
                Ok(text) => {
                    learnt.note_success(first, terms, profile, prompt);
                    return Ok(text);
                }
                Err(setback) => setback,
            };
            reservation.close(&failure.error)?;
            turns += 1;
            let next = match remedy.filter(|_| turns < MAX_TURNS) {
                Some(Remedy::Wait) => continue,
                Some(Remedy::Lengthen) if lengthened.is_none() => {
                    lengthened = Some(prompt.lengthened());
                    continue;
                }
                Some(Remedy::MoreRoom) if cut_off.is_none() => terms.with_room(Room::Thinking, profile, prompt),
                Some(Remedy::Change(refusal)) => {
                    let next = terms.without(&refusal, profile, prompt);
                    if let Some(cut_off) = cut_off.take_if(|_| next.is_some_and(|next| next.room != terms.room)) {
                        return Err(cut_off);
                    }
                    if next.is_some_and(|next| next.format != terms.format) {
                        learnt.note_refusal(&refusal, prompt);
                    }
                    next
                }
                _ => None,
            };
            let Some(next) = next else { return Err(failure) };
            changed = Some((first, next));
            cut_off = cut_off.or(Some(failure).filter(|failure| failure.error.code == Code::ModelCutOff));
        }
    }

    async fn turn(&self, prompt: &Prompt) -> Result<(Charge, (Lease, Permit))> {
        let (llm, cx) = (&self.llm, &self.cx);
        let paused = |wait| Error::new(Code::RateLimited, "the model's provider asked for a pause").retry_after(wait);
        let for_reply = llm.learnt.terms(prompt).output_tokens(&llm.profile, prompt) as u64;
        let for_reply = for_reply.min(llm.profile.settings.tokens_per_minute.unwrap_or(0) / REPLY_PART);
        let tokens = llm.profile.own_tokens(prompt.tokens()) as u64 + for_reply;
        loop {
            let (charge, turn) =
                llm.upstream.fleet.admit_after(cx, &llm.gate, "llm", llm.rate.turn(cx, tokens)).await?;
            let charge = charge?;
            // Asked after the wait for the gate, during which a pause may have begun.
            if llm.pause.remaining().await.is_none() {
                return Ok((charge, turn));
            }
            charge.unused();
            drop(turn);
            llm.pause.sit_out(cx, paused).await?;
        }
    }

    async fn exchange(
        &self,
        mut charge: Charge,
        terms: Terms,
        prompt: &Prompt,
        listener: Option<Listener<'_>>,
    ) -> Result<String, Setback> {
        let profile = &self.llm.profile;
        let cx = self.cx.within(Duration::from_millis(profile.settings.timeout_ms));
        let timed = |mut failure: Failure| {
            if failure.error.code == Code::DeadlineExceeded && cx.deadline < self.cx.deadline {
                failure.error.detail = "the model did not finish within `llm.timeout_ms`".into();
                failure.transient = true;
            }
            failure
        };
        let exchange = self.send(&cx, terms, prompt, listener.is_some()).await.map_err(timed)?;
        if !exchange.status().is_success() {
            charge.tokens = 0;
            return Err(self.refused(&charge, Refusal::read(exchange, &profile.headers.now()).await).await);
        }
        charge.accepted();
        let mut reply = Reply::new(&cx, &self.llm.upstream.metrics.llm_tokens, charge, prompt, listener);
        let received = self.receive(&cx, exchange, terms.output_tokens(profile, prompt), &mut reply).await;
        received.and_then(|()| reply.finish(&profile.headers.now())).map_err(timed).map_err(|mut failure| {
            // What the reader has seen cannot be taken back.
            let is_unseen = !reply.was_heard();
            failure.transient &= is_unseen;
            let was_thinking = failure.error.code == Code::ModelCutOff && reply.has_thought();
            let remedy = match reply.trim() {
                Some(Trim::Possible) => Some(Remedy::Lengthen),
                _ => was_thinking.then_some(Remedy::MoreRoom),
            };
            Setback(failure, remedy.filter(|_| is_unseen))
        })
    }

    async fn refused(&self, charge: &Charge, refusal: Refusal) -> Setback {
        let failure = failure::from_reply(&refusal);
        if refusal.status != StatusCode::TOO_MANY_REQUESTS || failure.error.code != Code::RateLimited {
            return Setback(failure, failure::is_about_the_request(&refusal).then(|| Remedy::Change(refusal.into())));
        }
        let wait = failure.error.retry_after.unwrap_or_default();
        if !wait.is_zero() {
            self.llm.pause.extend(wait.min(MAX_SHARED_PAUSE)).await;
        } else if failure.transient {
            charge.refused();
        }
        // From a provider that takes other calls, this is no failure of this one, and uses up none of its attempts.
        let may_wait = failure.transient && self.llm.rate.is_serving() && wait <= MAX_SHARED_PAUSE;
        Setback(failure, (may_wait && self.cx.can_wait(wait)).then_some(Remedy::Wait))
    }
}
