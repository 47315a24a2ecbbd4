//! Blocking a thread until a future is ready. The engine's channels are futures, so that one handle
//! serves plain threads and async servers alike.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Lets the thread that made it sleep until its waker is woken.
pub struct Sleeper(Arc<Signal>);

struct Signal {
    thread: Thread,
    /// Other code on the thread may park too, and use up the unpark; this stays set.
    is_woken: AtomicBool,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Release);
        self.thread.unpark();
    }
}

impl Sleeper {
    pub fn new() -> Self {
        Self(Arc::new(Signal { thread: thread::current(), is_woken: AtomicBool::new(false) }))
    }

    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    /// Whether it has been woken since this was last asked.
    pub fn take_wake(&self) -> bool {
        self.0.is_woken.swap(false, Ordering::Acquire)
    }

    pub fn sleep(&self) {
        while !self.take_wake() {
            thread::park();
        }
    }

    /// False if the deadline came first.
    fn sleep_until(&self, deadline: Instant) -> bool {
        while !self.take_wake() {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { return false };
            thread::park_timeout(left);
        }
        true
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let sleeper = Sleeper::new();
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&sleeper.waker())) {
            Poll::Ready(value) => return value,
            Poll::Pending => sleeper.sleep(),
        }
    }
}

/// `None` if the future is not ready within `timeout`. It is polled at least once.
pub fn block_for<T>(timeout: Duration, future: impl Future<Output = T>) -> Option<T> {
    let Some(deadline) = Instant::now().checked_add(timeout) else { return Some(block_on(future)) };
    let sleeper = Sleeper::new();
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&sleeper.waker())) {
            Poll::Ready(value) => return Some(value),
            Poll::Pending if sleeper.sleep_until(deadline) => {}
            Poll::Pending => return None,
        }
    }
}
