//! Sharing the cores between models: one computes at a time, for a short turn.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_millis(20);
/// A thread that keeps its turn this long is reading or analysing audio, on one core, and loses it.
const STALLED: Duration = Duration::from_millis(50);

/// A lock that is granted in the order in which it was asked for.
#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    passed: Condvar,
}

#[derive(Default)]
struct State {
    issued: u64,
    serving: u64,
    /// Who has the turn, and since when.
    holder: Option<(ThreadId, Instant)>,
}

impl State {
    /// For how long this thread has had the turn, if it has.
    fn held(&self) -> Option<Duration> {
        self.holder.filter(|holder| holder.0 == thread::current().id()).map(|holder| holder.1.elapsed())
    }
}

/// The cores, until it is dropped.
pub struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn wait(&self) -> Turn<'_> {
        self.queue_up(self.lock());
        Turn(self)
    }

    /// For whoever has the turn: if that is used up and others wait, lets them go first.
    pub fn share(&self) {
        let mut state = self.lock();
        match state.held() {
            Some(held) if held < TURN || state.issued == state.serving + 1 => return,
            Some(_) => self.pass(&mut state),
            None => {}
        }
        self.queue_up(state);
    }

    fn queue_up(&self, mut state: MutexGuard<State>) {
        let ticket = state.issued;
        state.issued += 1;
        while state.serving != ticket {
            let (woken, wait) =
                self.passed.wait_timeout(state, STALLED).unwrap_or_else(PoisonError::into_inner);
            state = woken;
            if wait.timed_out() && state.holder.is_some_and(|holder| holder.1.elapsed() >= STALLED) {
                self.pass(&mut state);
            }
        }
        state.holder = Some((thread::current().id(), Instant::now()));
    }

    fn pass(&self, state: &mut State) {
        (state.serving, state.holder) = (state.serving + 1, None);
        self.passed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        if state.held().is_some() {
            self.0.pass(&mut state);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_thread_loses_its_turn_and_gets_another() {
        let turns = Turns::default();
        let _stalled = turns.wait();
        thread::scope(|scope| drop(scope.spawn(|| drop(turns.wait()))));
        assert!(turns.lock().held().is_none());
        turns.share();
        assert!(turns.lock().held().is_some());
    }
}
