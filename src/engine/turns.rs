//! Sharing the cores between models: one computes at a time, for a short turn.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const TURN: Duration = Duration::from_millis(20);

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
    since: Option<Instant>,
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
        if state.issued > state.serving + 1 && state.since.is_some_and(|since| since.elapsed() > TURN) {
            self.pass(&mut state);
            self.queue_up(state);
        }
    }

    fn queue_up(&self, mut state: MutexGuard<State>) {
        let ticket = state.issued;
        state.issued += 1;
        let mut state = self
            .passed
            .wait_while(state, |state| state.serving != ticket)
            .unwrap_or_else(PoisonError::into_inner);
        state.since = Some(Instant::now());
    }

    fn pass(&self, state: &mut State) {
        state.serving += 1;
        self.passed.notify_all();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.pass(&mut self.0.lock());
    }
}
