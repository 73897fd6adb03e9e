//! Two ways to offer requests, and how to sum up their answers.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{sleep, sleep_until, timeout_at};

/// A caller who was not served waits this long before asking again.
const BACK_OFF: Duration = Duration::from_millis(250);

/// Requests that are timed have a thread of their own, so that they do not wait for the fakes or for the crowd.
static TIMED: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

pub struct Answer {
    /// The outcome and its reason, or the error's code.
    pub end: String,
    pub has_code: bool,
    pub began: Instant,
    pub ended: Instant,
}

impl Answer {
    pub fn is_whole(&self) -> bool {
        matches!(self.end.as_str(), "ok" | "no_hit")
    }
}

/// At a fixed rate, however the service fares.
pub async fn at_rate<F>(rate: f64, length: Duration, ask: impl Fn() -> F) -> Vec<Answer>
where
    F: Future<Output = Answer> + Send + 'static,
{
    let (began, mut asked) = (Instant::now(), Vec::new());
    for n in 0..(rate * length.as_secs_f64()) as usize {
        sleep_until((began + Duration::from_secs_f64(n as f64 / rate)).into()).await;
        asked.push(TIMED.spawn(ask()));
    }
    join_all(asked).await.into_iter().map(Result::unwrap).collect()
}

/// Each caller asks again when answered, and all hang up at the end.
pub async fn crowd<F: Future<Output = Answer>>(callers: usize, length: Duration, ask: impl Fn() -> F) -> Vec<Answer> {
    let end = (Instant::now() + length).into();
    let caller = async |_| {
        let mut answers = Vec::new();
        while let Ok(answer) = timeout_at(end, ask()).await {
            if !answer.is_whole() {
                sleep(BACK_OFF).await;
            }
            answers.push(answer);
        }
        answers
    };
    join_all((0..callers).map(caller)).await.into_iter().flatten().collect()
}

/// In milliseconds.
pub fn percentile(answers: &[Answer], part: f64) -> f64 {
    let mut times: Vec<_> = answers.iter().map(|answer| answer.ended - answer.began).collect();
    times.sort();
    let at = (times.len() as f64 * part).ceil() as usize;
    times.get(at.saturating_sub(1)).map_or(0.0, |time| time.as_secs_f64() * 1000.0)
}

pub fn tally<'a>(answers: impl IntoIterator<Item = &'a Answer>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    answers.into_iter().for_each(|answer| *counts.entry(&answer.end).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(end, count)| format!("{count} {end}")).collect();
    if counts.is_empty() { "none".into() } else { counts.join(", ") }
}
