//! Staying safe across `fork`, which copies our locks and none of our threads.
//!
//! A child loads its models anew, and never touches its parent's handles. If work was running at the fork, even
//! a global lock may be held for good, so the child refuses everything.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use transcribe::{Error, Result};

static BUSY: AtomicUsize = AtomicUsize::new(0);
static WAS_FORKED_BUSY: AtomicBool = AtomicBool::new(false);

/// For the child to call.
#[pyfunction]
pub fn after_fork() {
    WAS_FORKED_BUSY.store(BUSY.load(SeqCst) > 0, SeqCst);
}

pub fn check() -> Result<()> {
    let reason = "this process was forked while work was in progress, such as segments that were not all read; \
        finish or close that first, or use multiprocessing's spawn or forkserver";
    if WAS_FORKED_BUSY.load(SeqCst) { Err(Error::Runtime(reason.into())) } else { Ok(()) }
}

/// Held while other threads may be working.
pub struct Busy(());

impl Busy {
    pub fn new() -> Result<Self> {
        check()?;
        BUSY.fetch_add(1, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}

/// A value that has threads. A child leaks it, since dropping it would wait for those.
pub struct Threaded<T> {
    value: Option<T>,
    process: u32,
}

impl<T> Threaded<T> {
    pub fn new(value: T) -> Self {
        Self { value: Some(value), process: std::process::id() }
    }

    pub fn get(&self) -> Result<&T> {
        check()?;
        let own = self.value.as_ref().filter(|_| self.process == std::process::id());
        own.ok_or_else(|| {
            Error::Runtime("this handle belongs to the process that this one was forked from".into())
        })
    }
}

impl<T> Drop for Threaded<T> {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.value.take());
        }
    }
}

/// The handle on a job, a batch or a stream, until it is closed.
pub struct Handle<T>(Threaded<Mutex<Option<T>>>);

impl<T> Handle<T> {
    pub fn new(handle: T) -> Self {
        Self(Threaded::new(Mutex::new(Some(handle))))
    }

    /// Call it without the GIL, since another thread may be waiting within it.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> Result<R> {
        let mut open = self.0.get()?.lock().unwrap_or_else(PoisonError::into_inner);
        open.as_mut().map(work).ok_or_else(|| Error::Unsupported("the stream or iterator is closed".into()))
    }

    pub fn close(&self) {
        if let Ok(open) = self.0.get() {
            open.lock().unwrap_or_else(PoisonError::into_inner).take();
        }
    }
}
