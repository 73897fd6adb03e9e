//! When each repository next needs some work. It holds one task for each, however often it is told.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Mutex, MutexGuard};

use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

/// The threads past these are found by their times, or by the next sweep.
const MAX_NUMBERS: usize = 200;

#[derive(Default)]
pub struct Agenda {
    tasks: Mutex<HashMap<u64, (Instant, Task)>>,
    changed: Notify,
}

#[derive(Default)]
pub struct Task {
    /// Threads that events have named.
    pub numbers: BTreeSet<u32>,
    /// Others may have changed too.
    pub is_general: bool,
    /// In a row.
    pub failures: u32,
}

impl Agenda {
    /// If the repository has a task already, the two become one, at the earlier time.
    pub fn add(&self, repo: u64, at: Instant, more: Task) {
        let mut tasks = self.tasks();
        let (due, task) = tasks.entry(repo).or_insert((at, Task::default()));
        let room = MAX_NUMBERS - task.numbers.len();
        task.is_general |= more.is_general || more.numbers.len() > room;
        task.numbers.extend(more.numbers.into_iter().take(room));
        (*due, task.failures) = (at.min(*due), more.failures.max(task.failures));
        self.changed.notify_waiters();
    }

    pub fn names_threads_of(&self, repo: u64) -> bool {
        self.tasks().get(&repo).is_some_and(|(_, task)| !task.numbers.is_empty())
    }

    /// Waits until some are due, and gives those that have been for longest.
    pub async fn take(&self, most: usize) -> Vec<(u64, Task)> {
        loop {
            let changed = self.changed.notified();
            let next = {
                let (mut tasks, now) = (self.tasks(), Instant::now());
                let mut due: Vec<_> =
                    tasks.iter().map(|(repo, (at, _))| (*at, *repo)).filter(|it| it.0 <= now).collect();
                if !due.is_empty() {
                    due.sort_unstable();
                    return due
                        .iter()
                        .take(most)
                        .filter_map(|(_, repo)| Some((*repo, tasks.remove(repo)?.1)))
                        .collect();
                }
                tasks.values().map(|(at, _)| *at).min()
            };
            match next {
                Some(next) => drop(timeout_at(next, changed).await),
                None => changed.await,
            }
        }
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<u64, (Instant, Task)>> {
        self.tasks.lock().expect("no holder panics")
    }
}
