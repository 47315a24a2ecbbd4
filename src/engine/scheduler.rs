//! Making sessions, and letting those of several models share one set of cores.

use std::sync::Arc;

use super::time_slicer::TimeSlicer;
use super::{Model, Session};
use crate::error::Result;
use crate::options::SessionOptions;

/// More than this many must be asked for.
const DEFAULT_MAX_THREADS: usize = 32;

/// Makes sessions that divide the cores among them, as a server with several models needs.
///
/// A session that is busy alone has all the cores. Streams and short recordings go first, even within
/// another's encoder.
pub struct Scheduler {
    options: SessionOptions,
    time_slicer: Arc<TimeSlicer>,
}

impl Scheduler {
    /// `options.threads` is for all its sessions together.
    pub fn new(options: &SessionOptions) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let threads = if options.threads == 0 { DEFAULT_MAX_THREADS } else { options.threads };
        Self { options: options.clone(), time_slicer: Arc::new(TimeSlicer::new(threads.min(cores))) }
    }

    /// A session for `model`. It can outlive the scheduler.
    pub fn session(&self, model: &Model) -> Result<Session> {
        Session::new(model, &self.options, self.time_slicer.clone())
    }
}

impl Model {
    /// A session with the default options.
    pub fn session(&self) -> Result<Session> {
        self.session_with(&SessionOptions::default())
    }

    /// A session with its own threads.
    pub fn session_with(&self, options: &SessionOptions) -> Result<Session> {
        Scheduler::new(options).session(self)
    }
}
