//! How much to ask for in one call. GitHub stops a query after ten seconds and charges extra for it, so a size that
//! failed is halved and grows back slowly.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use tokio::time::Instant;

use crate::report::{Code, Result};

/// After a call that took longer, the size stays as it is.
const QUICK: Duration = Duration::from_secs(3);

pub struct Size {
    now: AtomicUsize,
    most: usize,
}

impl Size {
    pub fn new(first: usize, most: usize) -> Self {
        Self { now: first.into(), most }
    }

    pub fn get(&self) -> usize {
        self.now.load(Relaxed)
    }

    pub async fn adapt<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let (size, began) = (self.get(), Instant::now());
        let result = call.await;
        match result.as_ref().map_err(|error| error.code) {
            Ok(_) if began.elapsed() < QUICK => self.now.store((size + size.div_ceil(10)).min(self.most), Relaxed),
            Err(Code::UpstreamError | Code::DeadlineExceeded | Code::TooLarge) => {
                self.now.store(size.div_ceil(2), Relaxed);
            }
            _ => {}
        }
        result
    }
}
