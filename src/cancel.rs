//! Stopping work from another thread.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

/// Stops the calls, jobs and streams that were given its [`Options`](crate::Options). Clones are one switch.
///
/// A recording that it stops is incomplete, and keeps what was done. The options can be used again: work
/// that starts later is not stopped. To end a loop of calls, look for a gap of the kind `Cancelled`.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    token: CancellationToken,
    /// Each [`CancelScope`] holds a clone.
    running: Arc<()>,
    /// Whether the cancellation has reached some work, so that later work is free of it.
    is_spent: bool,
}

impl Cancel {
    /// Stops the work that is running. If there is none, it stops the next work to start. A job or a stream
    /// counts as running until its handle has reported its end, or is dropped.
    pub fn cancel(&self) {
        let mut state = self.lock();
        state.is_spent = Arc::strong_count(&state.running) > 1;
        state.token.cancel();
    }

    /// Whether [`Cancel::cancel`] has been called. It stays true until new work starts after what it stopped.
    pub fn is_cancelled(&self) -> bool {
        self.lock().token.is_cancelled()
    }

    /// For work that starts now.
    pub(crate) fn scope(&self) -> CancelScope {
        let mut state = self.lock();
        if state.is_spent {
            *state = State::default();
        }
        state.is_spent = state.token.is_cancelled();
        CancelScope { token: state.token.child_token(), running: state.running.clone() }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Held for as long as one call, job or stream runs. Dropping it cancels that work, and no other.
pub(crate) struct CancelScope {
    pub token: CancellationToken,
    running: Arc<()>,
}

impl CancelScope {
    /// For a part of this work.
    pub fn child(&self) -> Self {
        Self { token: self.token.child_token(), running: self.running.clone() }
    }
}

impl Drop for CancelScope {
    fn drop(&mut self) {
        self.token.cancel();
    }
}
