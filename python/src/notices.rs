//! The library's notices, on their way to `logging`. They wait in a queue for a Python thread, so that no
//! worker needs the GIL.

use std::io;
use std::sync::{Mutex, Once, PoisonError};

use pyo3::prelude::*;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static QUEUE: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The subscriber writes each notice at once.
struct Enqueue;

impl io::Write for Enqueue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let notice = String::from_utf8_lossy(bytes).trim().to_owned();
        QUEUE.lock().unwrap_or_else(PoisonError::into_inner).push(notice);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Not done on import, since the command line has a subscriber of its own.
pub fn collect() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let plain = tracing_subscriber::fmt().without_time().with_target(false).with_level(false);
        let ours = Targets::new().with_target("transcribe", Level::INFO);
        let _ = plain.with_writer(|| Enqueue).finish().with(ours).try_init();
    });
}

pub fn log(py: Python<'_>) -> PyResult<()> {
    let notices = std::mem::take(&mut *QUEUE.lock().unwrap_or_else(PoisonError::into_inner));
    for notice in notices {
        py.import("logging")?
            .call_method1("getLogger", ("transcribe",))?
            .call_method1("warning", ("%s", notice))?;
    }
    Ok(())
}
