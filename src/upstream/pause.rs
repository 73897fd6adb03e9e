//! "Do not call before then", once a service has said so, for this replica and the fleet.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use super::Fleet;

pub struct Pause {
    name: String,
    until: Mutex<Instant>,
    fleet: Fleet,
}

impl Pause {
    pub fn new(name: &str, fleet: &Fleet) -> Self {
        Self { name: format!("pause:{name}"), until: Mutex::new(Instant::now()), fleet: fleet.clone() }
    }

    /// A pause is never shortened.
    pub async fn extend(&self, wait: Duration) {
        self.extend_here(wait);
        self.fleet.set_timer(&self.name, wait).await;
    }

    pub async fn remaining(&self) -> Option<Duration> {
        let elsewhere = self.fleet.timer(&self.name).await;
        Some(self.extend_here(elsewhere.unwrap_or_default())).filter(|wait| !wait.is_zero())
    }

    fn extend_here(&self, wait: Duration) -> Duration {
        let (mut until, now) = (self.until.lock().expect("no holder panics"), Instant::now());
        *until = (*until).max(now + wait);
        *until - now
    }
}
