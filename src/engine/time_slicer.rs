//! Dividing the cores among the workers that are busy, over all the models of a scheduler.
//!
//! A worker asks for its threads before each graph, and before each node of a long one. One worker
//! alone gets all the cores, and several get equal parts. Urgent workers go first, and the others
//! wait if no core is left.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

/// Urgent work takes this many cores from other work, or half of them if that is more.
const URGENT_CORES: usize = 4;
/// A worker that has waited this much longer than it has run gets an urgent worker's share, until it
/// has run as long.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Priority {
    /// Live speech, or a short recording that someone waits for.
    Urgent,
    /// A long recording, or one of many.
    Bulk,
}

pub struct TimeSlicer {
    pub cores: usize,
    state: Mutex<State>,
    /// Signalled when a worker stops needing cores.
    freed: Condvar,
}

#[derive(Default)]
struct State {
    workers: BTreeMap<u64, Entry>,
    next_id: u64,
}

struct Entry {
    priority: Priority,
    is_busy: bool,
    /// The time that it has waited, less the time that it has run since.
    lost: Duration,
    is_starved: bool,
    last_asked: Instant,
}

/// One worker's place in a [`TimeSlicer`]. Clones stand for the same worker.
#[derive(Clone)]
pub struct CoreShare {
    slicer: Arc<TimeSlicer>,
    id: u64,
}

impl TimeSlicer {
    pub fn new(cores: usize) -> Self {
        Self { cores, state: Mutex::default(), freed: Condvar::new() }
    }

    pub fn add_worker(self: &Arc<Self>) -> CoreShare {
        let mut state = self.lock();
        let id = state.next_id;
        state.next_id += 1;
        let entry = Entry {
            priority: Priority::Bulk,
            is_busy: false,
            lost: Duration::ZERO,
            is_starved: false,
            last_asked: Instant::now(),
        };
        state.workers.insert(id, entry);
        CoreShare { slicer: self.clone(), id }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn entry(&mut self, id: u64) -> Result<&mut Entry> {
        self.workers.get_mut(&id).ok_or(Error::Cancelled)
    }

    /// The threads of the busy worker `id`; none if it has to wait.
    fn threads_of(&self, id: u64, cores: usize) -> usize {
        let busy = self.workers.iter().filter(|(_, entry)| entry.is_busy);
        let has_urgent_work = busy.clone().any(|(_, entry)| entry.priority == Priority::Urgent);
        // Without urgent work, a starved worker would only starve its equals.
        let goes_first =
            |entry: &Entry| entry.priority == Priority::Urgent || entry.is_starved && has_urgent_work;
        let (urgent, bulk): (Vec<_>, Vec<_>) = busy.partition(|(_, entry)| goes_first(entry));
        let urgent_cores = match (urgent.len(), bulk.len()) {
            (0, _) => 0,
            (_, 0) => cores,
            (count, _) => cores.min(URGENT_CORES.max(cores / 2).max(count)),
        };
        let part = |group: &[(&u64, &Entry)], cores: usize| {
            let rank = group.iter().position(|(other, _)| **other == id)?;
            Some(cores / group.len() + usize::from(rank < cores % group.len()))
        };
        // Where equals outnumber the cores, each has one thread, and the system shares the cores out.
        match part(&urgent, urgent_cores) {
            Some(threads) => threads.max(1),
            None if urgent.is_empty() => part(&bulk, cores).unwrap_or(0).max(1),
            None => part(&bulk, cores - urgent_cores).unwrap_or(0),
        }
    }
}

impl CoreShare {
    /// How many threads the worker may use now. It waits while that is none, and fails once the worker
    /// has been removed.
    pub fn threads(&self) -> Result<usize> {
        let mut state = self.slicer.lock();
        let entry = state.entry(self.id)?;
        entry.is_busy = true;
        entry.lost = entry.lost.saturating_sub(entry.last_asked.elapsed());
        entry.is_starved &= !entry.lost.is_zero();
        loop {
            let threads = state.threads_of(self.id, self.slicer.cores);
            let entry = state.entry(self.id)?;
            entry.last_asked = Instant::now();
            if threads > 0 {
                return Ok(threads);
            }
            let patience = LONGEST_WAIT.saturating_sub(entry.lost);
            (state, _) =
                self.slicer.freed.wait_timeout(state, patience).unwrap_or_else(PoisonError::into_inner);
            let entry = state.entry(self.id)?;
            entry.lost += entry.last_asked.elapsed();
            entry.is_starved = entry.lost >= LONGEST_WAIT;
        }
    }

    pub fn set_priority(&self, priority: Priority) {
        if let Ok(entry) = self.slicer.lock().entry(self.id) {
            entry.priority = priority;
        }
    }

    /// Leaves the cores to the others, until the worker asks again.
    pub fn rest(&self) {
        if let Ok(entry) = self.slicer.lock().entry(self.id) {
            entry.is_busy = false;
        }
        self.slicer.freed.notify_all();
    }

    pub fn remove(&self) {
        self.slicer.lock().workers.remove(&self.id);
        self.slicer.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::Priority::{Bulk, Urgent};
    use super::*;

    fn busy_workers(cores: usize, priorities: &[Priority]) -> Vec<CoreShare> {
        let slicer = Arc::new(TimeSlicer::new(cores));
        let add = |&priority| {
            let share = slicer.add_worker();
            share.set_priority(priority);
            slicer.lock().entry(share.id).unwrap().is_busy = true;
            share
        };
        priorities.iter().map(add).collect()
    }

    #[test]
    fn cores_are_divided_evenly_and_urgent_workers_go_first() {
        let threads = |cores, priorities: &[Priority]| {
            let of = |share: &CoreShare| share.slicer.lock().threads_of(share.id, cores);
            Vec::from_iter(busy_workers(cores, priorities).iter().map(of))
        };
        assert_eq!(threads(16, &[Bulk]), [16]);
        assert_eq!(threads(16, &[Urgent]), [16]);
        assert_eq!(threads(16, &[Bulk; 3]), [6, 5, 5]);
        assert_eq!(threads(16, &[Bulk, Urgent, Bulk]), [4, 8, 4]);
        assert_eq!(threads(2, &[Bulk; 3]), [1, 1, 1]);
        assert_eq!(threads(2, &[Bulk, Bulk, Urgent]), [0, 0, 2]);
        assert_eq!(threads(2, &[Urgent, Urgent, Urgent, Bulk]), [1, 1, 1, 0]);
    }

    #[test]
    fn a_worker_is_not_starved_and_gets_the_cores_back() {
        let workers = busy_workers(2, &[Bulk, Urgent, Bulk]);
        let rest_of_wait = Duration::from_millis(200);
        {
            let mut state = workers[0].slicer.lock();
            let entry = state.entry(workers[0].id).unwrap();
            entry.lost = LONGEST_WAIT - rest_of_wait;
            entry.last_asked = Instant::now();
        }
        let started = Instant::now();
        assert_eq!(workers[0].threads().unwrap(), 1);
        assert!(started.elapsed() >= rest_of_wait);
        workers[1].rest();
        assert_eq!(workers[0].threads().unwrap(), 1, "it takes the other bulk worker's core");
        workers[2].rest();
        assert_eq!(workers[0].threads().unwrap(), 2);
        workers[0].remove();
        assert!(matches!(workers[0].threads(), Err(Error::Cancelled)));
    }
}
