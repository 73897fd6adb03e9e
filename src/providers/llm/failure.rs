//! Names a provider's error reply, and says whether another attempt could help.

use std::time::Duration;

use http::StatusCode;
use serde_json::Value;

use crate::report::{Code, Error};
use crate::upstream::{Failure, Headers, Refusal, Service};

const MAX_WAIT_SECS: f64 = 3600.0;
/// In an error's codes or message. These arrive as 400 or 429, and no pause mends them.
const EXHAUSTED: [&str; 9] = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_limit_exceeded",
    "exceeded_current_quota_error",
    "arrearage",
    "insufficient balance",
    "credit balance is too low",
    "specified api usage limits",
];
const FILTERED: [&str; 3] = ["content_filter", "content_policy_violation", "data_inspection_failed"];
pub const OVERFLOWED: [&str; 5] =
    ["context_length", "context length", "context size", "context window", "prompt is too long"];
pub const DECLINED: &str = "the model, or its provider's content filter, declined the request";

pub fn broken_stream(cause: &str) -> Failure {
    let detail = format!("the model's stream ended before its reply did ({cause})");
    Failure::transient(Error::new(Code::ModelStreamBroken, detail))
}

/// Whether it was the request's own content that was refused.
pub fn is_about_the_request(refusal: &Refusal) -> bool {
    // Some servers answer 500 to a field that they cannot read.
    matches!(refusal.status.as_u16(), 400 | 404 | 413 | 415 | 422 | 500 | 501) && named(refusal).is_none()
}

pub fn from_reply(refusal: &Refusal) -> Failure {
    if let Some(error) = named(refusal) {
        return error.into();
    }
    if is_about_the_request(refusal) && refusal.mentions(&OVERFLOWED) {
        let meaning = "the prompt is over the model's window; lower `llm.context_tokens`";
        return refusal.error(Code::UpstreamError, meaning).into();
    }
    // OpenAI's and Groq's words for a call that is over a whole minute's limit by itself.
    if matches!(refusal.status.as_u16(), 413 | 429) && refusal.mentions(&["request too large"]) {
        let meaning = "the call is over the provider's limit by the minute; set `llm.tokens_per_minute` to that limit";
        return refusal.error(Code::RateLimited, meaning).into();
    }
    let Failure { mut error, transient } = refusal.failure(Service::Llm);
    let header = |name| refusal.headers.get(name).and_then(|value| value.to_str().ok());
    let millis = header("retry-after-ms").and_then(|millis| seconds(millis, 0.001));
    error.retry_after = millis.or(error.retry_after).or_else(|| retry_delay(&refusal.body));
    Failure { error, transient: header("x-should-retry").and_then(|told| told.parse().ok()).unwrap_or(transient) }
}

/// An error that came after a status of 200, if `body` is one. A gateway gives the status that it met as its code.
pub fn within_reply(body: &Value, sent: &Headers, streamed: bool) -> Option<Failure> {
    let places = ["/error", "/0/error", "/choices/0/error"];
    let error = places.iter().find_map(|place| body.pointer(place).filter(|error| !error.is_null()))?;
    let status = error["code"].as_u64().and_then(|code| StatusCode::from_u16(code.try_into().ok()?).ok());
    let status = status.filter(StatusCode::is_client_error);
    let refusal = Refusal::of(status.unwrap_or(StatusCode::OK), serde_json::json!({"error": error}), &sent.now());
    Some(match streamed {
        _ if status.is_some() || named(&refusal).is_some() => from_reply(&refusal),
        true => Failure::transient(refusal.error(Code::ModelStreamBroken, "the model's stream ended in an error")),
        false => Failure::transient(refusal.error(Code::UpstreamError, "the model's provider reported an error")),
    })
}

fn named(refusal: &Refusal) -> Option<Error> {
    let error = &refusal.body["error"];
    let codes = [&error["type"], &error["code"], &error["details"]["error_code"]];
    let codes = codes.map(|code| code.as_str().unwrap_or_default().to_lowercase());
    let is_coded = |signs: &[&str]| codes.iter().any(|code| signs.iter().any(|sign| code.contains(sign)));
    if is_coded(&EXHAUSTED) || refusal.mentions(&EXHAUSTED) {
        let meaning = "the account at the model's provider has no credit left, or has reached its spending limit";
        return Some(refusal.error(Code::AccountExhausted, meaning));
    }
    is_coded(&FILTERED).then(|| refusal.error(Code::ModelRefused, DECLINED))
}

/// Google gives the wait among the error's details, as `37s`.
fn retry_delay(body: &Value) -> Option<Duration> {
    let delay = body["error"]["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    seconds(delay.strip_suffix('s')?, 1.0)
}

fn seconds(number: &str, unit: f64) -> Option<Duration> {
    let number: f64 = number.parse().ok().filter(|&number| number >= 0.0)?;
    Some(Duration::from_secs_f64((number * unit).min(MAX_WAIT_SECS)))
}
