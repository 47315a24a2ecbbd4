//! Waiting without the GIL, and without becoming deaf to Ctrl-C.

use std::sync::mpsc::channel;
use std::time::Duration;

use pyo3::prelude::*;
use transcribe::{Error, Result, catch_panic};

use crate::errors::exception;
use crate::fork::Busy;
use crate::notices;

/// Signals and notices wait at most this long.
const SLICE: Duration = Duration::from_millis(40);

/// Calls `poll` with a timeout until it gives a value.
pub fn wait<T: Send>(
    py: Python<'_>,
    mut poll: impl FnMut(Duration) -> Result<Option<T>> + Send,
) -> PyResult<T> {
    loop {
        py.check_signals()?;
        let polled = py.detach(|| poll(SLICE));
        crate::fork::check().map_err(exception)?;
        notices::log(py)?;
        if let Some(value) = polled.map_err(exception)? {
            return Ok(value);
        }
    }
}

/// Runs work that cannot be cancelled on a thread of its own, which Ctrl-C leaves behind.
pub fn interruptibly<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> PyResult<T> {
    let busy = Busy::new().map_err(exception)?;
    notices::collect();
    let (sender, receiver) = channel();
    let thread = std::thread::Builder::new().spawn(move || {
        let result = catch_panic(work);
        drop(busy);
        let _ = sender.send(result);
    });
    thread.map_err(|error| exception(Error::Runtime(format!("cannot start a thread: {error}"))))?;
    wait(py, move |timeout| receiver.recv_timeout(timeout).ok().transpose())
}
