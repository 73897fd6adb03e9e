//! Refuses at the door a job that would spend its time in queues.
//!
//! A job takes several turns at the gates. Without this, once the queues outlast the deadline, every job takes its
//! first turn and expires before its last: the service is fully busy and answers nobody.

use std::time::Duration;

use crate::error::Result;
use crate::gate::Wait;
use crate::job::Job;
use crate::services::Services;

/// The rest is for the work itself, and for a forecast that falls short.
const MOST_SPENT_WAITING: f64 = 2.0 / 3.0;

/// `name` is that of a route or of a tool. A job that has been admitted has no `inbound` wait.
pub fn check(services: &Services, job: &Job, name: &str, uses_model: bool, inbound: Option<Wait>) -> Result<()> {
    let slow_turns = match name {
        "grep" => 1,
        "pull-request" | "pull_request" => 4,
        _ => 0,
    };
    // Retrieval searches and then packs. With a model, it first plans and later judges.
    let model_turns = if name == "retrieve" { 2 } else { 1 };
    let mut waits = vec![services.cpu.expected_wait().times(2), services.cpu.expected_slow_wait().times(slow_turns)];
    waits.extend(services.llm.iter().filter(|_| uses_model).map(|llm| llm.expected_wait(job).times(model_turns)));
    waits.extend(inbound);
    let total: Duration = waits.iter().map(|wait| wait.time).sum();
    match waits.iter().max_by_key(|wait| wait.time) {
        Some(longest) if total > job.remaining().mul_f64(MOST_SPENT_WAITING) => Err(longest.gate.too_slow(total)),
        _ => Ok(()),
    }
}
